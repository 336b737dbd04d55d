"""What the examiners of graphs and configuration share: names, and words for what they saw."""

import posixpath
from collections.abc import Iterable
from importlib import resources

from attest.core.common.text import shorten, some


def base_name(name: str) -> str:
    return name.rpartition("/")[2].lower()


def suffix(name: str) -> str:
    return posixpath.splitext(base_name(name))[1]


def quoted(value: object) -> str:
    return repr(shorten(str(value), 100))


def listed(values: Iterable[str]) -> str:
    return some([quoted(value) for value in sorted(set(values))])


def instead(head: bytes, what: str) -> str:
    """Why a file that starts with `head` is not `what`."""
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()[:64].lower()
    if not head:
        return f"is empty, so it is not {what}"
    if start.startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
        return f"is a saved web page, not {what}"
    if start.startswith(b"version https://git-lfs"):
        return f"is a Git LFS pointer, not {what}"
    return f"is not {what}"


def known_names(file: str) -> frozenset[str]:
    """A list that scripts/graph_names.py wrote."""
    text = resources.files(__package__).joinpath("known", file).read_text("utf-8")
    return frozenset(line for line in text.splitlines() if not line.startswith("#"))
