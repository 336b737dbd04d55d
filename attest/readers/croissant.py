"""What a Croissant file says of a data set. None of its URLs is opened."""

import re
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import decode
from attest.disk.reading import read_bytes


class Resource(NamedTuple):
    """An entry of `distribution`. A FileSet has neither a URL nor a digest."""

    url: str
    sha256: str | None
    # Whether it lies in another entry, such as an archive.
    is_contained: bool

    @property
    def file_name(self) -> str:
        """The last part of its URL."""
        return unquote(PurePosixPath(self.url.partition("?")[0]).name)


class Croissant(NamedTuple):
    """The parts of a Croissant file that a passport uses."""

    sha256: str
    name: str | None
    source: str | None
    licence: str | None
    resources: list[Resource]


def read_croissant(path: Path) -> Croissant:
    """Read version 0.8, 1.0 or 1.1, in the compact form that producers write."""
    data = read_bytes(path, limits.DESCRIPTION_BYTES)
    top = _fields(parse_json(decode(data, str(path)), str(path)))
    if "Dataset" not in (_term(str(kind)) for kind in _each(top.get("@type"))):
        raise InputError(
            f"{path} is not a Croissant file: its @type is not sc:Dataset.",
            "Name the data set's Croissant JSON, or give the data itself as `path`.",
        )
    resources = [
        Resource(
            _text(node.get("contentUrl")) or "",
            # Real files hold an MD5, a branch or a link here, and those say nothing of the bytes.
            digest if re.fullmatch("[0-9a-f]{64}", digest) else None,
            bool(node.get("containedIn")),
        )
        for node in map(_fields, _each(top.get("distribution")))
        for digest in [(_text(node.get("sha256")) or "").lower().removeprefix("sha256:")]
    ]
    name, source, licence = (_text(top.get(key)) for key in ("name", "url", "license"))
    return Croissant(sha256(data), name, source, licence, resources)


def _term(key: str) -> str:
    """A key or a type without its prefix or vocabulary."""
    return re.split("[:/]", key)[-1]


def _fields(node: object) -> dict[str, Any]:
    return {_term(key): value for key, value in node.items()} if isinstance(node, dict) else {}


def _each(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _text(value: object) -> str | None:
    """Text from a string, a list, a node such as a CreativeWork, or a map of languages."""
    if isinstance(value, dict):
        keys = (key for key in ("@value", "name", "url", "@id", "en", *value) if key in value)
        return _text(value.get(next(keys, "")))
    if isinstance(value, list):
        return ", ".join(filter(None, map(_text, value))) or None
    return (value.strip() or None) if isinstance(value, str) else None
