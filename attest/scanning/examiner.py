"""What every examiner of a file format offers, what it writes down, and the words for that."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from typing import IO, Protocol

from attest.core.common.text import shorten, some
from attest.models import programs

HEAD_BYTES = programs.HEAD_BYTES


class Malformed(Exception):
    """The bytes are not valid in their format. The text follows the file's name."""


class TooLarge(Exception):
    """A parser met one of its own limits. The text follows the file's name."""


class Unreadable(Exception):
    """A loader might get further than we can. The text follows the file's name.

    Only `allowance` handles it, so it passes through the parsers of an archive's members.
    """


@dataclass
class Seen:
    """What was seen in one file of a model, its archive members included.

    Texts are short clauses that follow the file's name, such as "has a Lambda layer".
    """

    # Call it with the name and a seekable stream of something packed inside the file. That is
    # then examined by its own type, into this same `Seen`, to a bounded depth.
    inner: Callable[[str, IO[bytes]], None]
    # Raises once the time is up. Reading the file calls it, and so must work that reads little.
    check_time: Callable[[], None] = lambda: None
    # Every name that loading would import, as `module:name`. The verifier's policy judges them.
    imports: set[str] = field(default_factory=set)
    # What is known to be dangerous: a short stable rule name, and what was found.
    dangers: list[tuple[str, str]] = field(default_factory=list)
    # Code that would run and that nobody can judge, such as a script or a custom operator.
    code: list[str] = field(default_factory=list)
    # Bytes that a loader may act on and that were not read: a limit, an unknown compression.
    unread: list[str] = field(default_factory=list)
    # Why the file is cut short or damaged.
    broken: list[str] = field(default_factory=list)
    # Why the file is not what its name says.
    mislabelled: list[str] = field(default_factory=list)
    # The files that loading it needs, each with the least size that it must have. The paths are as
    # the file spells them, so they may lead outside the model.
    needs: dict[str, int] = field(default_factory=dict)


class Examiner(Protocol):
    """A module in `formats/`. It never imports, loads or runs what it reads."""

    def claims(self, name: str, head: bytes) -> bool:
        """Whether it examines a file of this name or these first bytes. Several may claim one."""

    def examine(self, name: str, stream: IO[bytes], seen: Seen) -> None:
        """Read `stream` from its start. If it raises, the file counts as unread."""

    def canaries(self) -> dict[str, bytes]:
        """Inert files by name, in each of which it must see a danger, code or `os:system`."""


def note(notes: list[str], text: str) -> None:
    """Add a text to one of the lists in `Seen`, unless it is there already."""
    if text not in notes:
        notes.append(text)


def base_name(name: str) -> str:
    """The last part of a path, in lower case."""
    return name.rpartition("/")[2].lower()


def quoted(value: object) -> str:
    """A value from a file, shortened and in quotes, for a message."""
    return repr(shorten(str(value), 100))


def listed(values: Iterable[str]) -> str:
    """The first few distinct values, quoted, for a message."""
    return some([quoted(value) for value in sorted(set(values))])


def why_not(head: bytes, what: str) -> str:
    """Why a file that starts with `head` is not `what`."""
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()[:64].lower()
    if not head:
        return f"is empty, so it is not {what}"
    if start.startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
        return f"is a saved web page, not {what}"
    if start.startswith(b"version https://git-lfs"):
        return f"is a Git LFS pointer, not {what}"
    return f"is not {what}"


@cache
def known_names(file: str) -> frozenset[str]:
    """A list that scripts/graph_names.py wrote."""
    text = resources.files("attest.scanning.formats").joinpath("known", file).read_text("utf-8")
    return frozenset(line for line in text.splitlines() if not line.startswith("#"))
