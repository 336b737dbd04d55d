"""Naming the base model that an adapter needs, and that its passport does not cover."""

import json
from collections.abc import Callable, Iterable, Mapping
from posixpath import basename

from attest.core.common import limits
from attest.core.common.codes import Note, encodable
from attest.core.common.text import shorten, some
from attest.disk.paths import os_errors
from attest.disk.reading import open_regular


def reader_of(paths: Mapping[str, str]) -> Callable[[str, int], bytes]:
    """Gives the first so many bytes of a model's file, by its name."""

    def read(name: str, count: int) -> bytes:
        with open_regular(paths[name]) as stream, os_errors("read", paths[name]):
            return stream.read(count)

    return read


def _settings(data: bytes) -> object:
    """A small JSON file of the model's, read as its loader reads it. None if that fails."""
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def base_notes(paths: Mapping[str, str]) -> list[Note]:
    return bases_in(paths, reader_of(paths))


def bases_in(names: Iterable[str], read: Callable[[str, int], bytes]) -> list[Note]:
    bases = set()
    for name in names:
        if basename(name) == "adapter_config.json":
            settings = _settings(read(name, limits.SETTINGS_BYTES))
            base = settings.get("base_model_name_or_path") if isinstance(settings, dict) else None
            named = isinstance(base, str) and base.strip()
            bases.add(encodable(shorten(str(base), 200)) if named else "one that it does not name")
    text = (
        "The model holds an adapter. Its base model is not among these files, and was not checked"
    )
    return [Note("adapter-base", f"{text}: {some(sorted(bases))}.")] if bases else []
