"""A model's files: `SHA256SUMS`, and the signed sizes and types that go with it."""

import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from attest.core.common import limits
from attest.core.common.base import Count, Digest, Frozen, added, sha256
from attest.core.common.text import shorten
from attest.core.formats.exclusions import Exclusions
from attest.core.formats.filetypes import FileType, runs_code
from attest.core.formats.reported_paths import ReportedPaths, tails_of

# Nearly every line: no part of its path is empty, starts with a dot or needs an escape.
_PART = r"[^./\\\r\n\x00][^/\\\r\n\x00]*+"
_PLAIN_LINE = re.compile(rf"([0-9a-f]{{64}})  ({_PART}(?:/{_PART})*+)\n")
_Broken = Literal["no-weights", "excluded", "missing", "outside", "damaged", "mislabelled"]
_Code = Literal["code", "danger", "import", "unread"]
FlawKind = Literal[_Broken, _Code]


class ModelFile(NamedTuple):
    sha256: str
    size: int
    type: FileType


class Hidden(Frozen):
    """A file that can run code, or a place that could not be searched, under an exclusion."""

    pattern: str
    path: str


class Flaw(Frozen):
    """What a look inside the files showed, whatever a scan says. `detail` follows the path."""

    kind: FlawKind
    path: str
    detail: str

    @property
    def is_code(self) -> bool:
        return self.kind in get_args(_Code)


class FileTable(Frozen):
    """The `files` attachment. Sizes and types are in the order of `SHA256SUMS`."""

    version: Literal[1] = 1
    sizes: tuple[Count, ...]
    types: tuple[FileType, ...]
    hidden: tuple[Hidden, ...] = ()
    flaws: tuple[Flaw, ...] = added(())


class HashStates(Frozen):
    """The `hash-states` attachment: SHA-256's state after each segment, by file digest."""

    version: Literal[1] = 1
    segment_bytes: Count
    states: dict[Digest, tuple[Digest, ...]]


def parse_sums(data: bytes) -> Iterator[tuple[str, str]]:
    """Each path in `SHA256SUMS` with its digest. Raises ValueError for what we would not write."""
    limits.check_count("SHA256SUMS", data.count(b"\n"), limits.MODEL_FILES, "files")
    if not data.endswith(b"\n"):
        raise ValueError("it is empty or lacks its last line end")
    previous = ""
    for number, line in enumerate(map(bytes.decode, io.BytesIO(data)), 1):
        if plain := _PLAIN_LINE.fullmatch(line):
            digest, path = plain.groups()
        else:
            digest, path = read_line(line, number)
        if path <= previous:
            problem = "listed twice" if path == previous else "out of order"
            raise ValueError(f"{shorten(path)!r} is {problem}")
        yield path, digest
        previous = path


@dataclass(frozen=True)
class Manifest:
    """Everything known about a model's files. `files` is in the order of `SHA256SUMS`."""

    files: Mapping[str, ModelFile]
    shape: Literal["file", "folder"] = "folder"
    exclusions: tuple[str, ...] = ()
    flaws: tuple[Flaw, ...] = ()
    # Those of `files` that the copy which is being judged does not hold.
    absent: frozenset[str] = frozenset()
    # Each file, or `folder/`, that its configuration says to load, and the file that does.
    named: Mapping[str, str] = field(default_factory=dict)

    def sums(self) -> bytes:

        stream = io.BytesIO()
        for path in sorted(self.files):  # Sorting by code point is sorting by UTF-8 bytes.
            stream.write(write_line(path, self.files[path].sha256).encode())
        return stream.getvalue()

    @cached_property
    def digest(self) -> str:
        return sha256(self.sums())

    @cached_property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    @cached_property
    def code_files(self) -> tuple[str, ...]:
        found = {flaw.path for flaw in self.flaws if flaw.is_code}
        return tuple(p for p, file in self.files.items() if runs_code(file.type) or p in found)

    @cached_property
    def by_digest(self) -> Mapping[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path, file in self.files.items():
            paths.setdefault(file.sha256, []).append(path)
        return paths

    @cached_property
    def resolve(self) -> Callable[[str], str | None]:
        """The one model file that a report means by a path, from wherever its tool ran."""
        return ReportedPaths(self.files).resolve

    @cached_property
    def _exclusions(self) -> Exclusions:
        return Exclusions(self.exclusions)

    def may_be_left_out(self, reported: str, resolved: str) -> bool:
        """Whether a path that resolves to a model file could as well mean an excluded namesake."""
        tails = tails_of(reported.replace("\\", "/"))
        return any(len(tail) > len(resolved) and self._exclusions.excludes(tail) for tail in tails)

    def leaves_out(self, reported: str, root: str) -> bool:
        """Whether a path in a report, with the model at `root`, is left out of it on purpose."""
        path = reported.replace("\\", "/")
        name = path.removeprefix(root)
        return (
            path.startswith(root) and name not in self.files and self._exclusions.leaves_out(name)
        )


_LINE = re.compile(r"(\\?)([0-9a-f]{64})  (.+)\n")
_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\r": "\r"}
_UNSAFE_PATH = re.compile(r"(?:\A|/)\.{0,2}(?:/|\Z)|\x00")


def write_line(path: str, digest: str) -> str:
    escaped = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return f"{digest}  {path}\n" if escaped == path else f"\\{digest}  {escaped}\n"


def read_line(line: str, number: int) -> tuple[str, str]:
    match = _LINE.fullmatch(line)
    if match is None:
        raise ValueError(f"line {number} is not a digest and a name")
    escaped, digest, path = match.groups()
    if escaped:
        path = re.sub(r"\\.", lambda pair: _ESCAPES.get(pair.group(), ""), path)
    if write_line(path, digest) != line:
        raise ValueError(f"line {number} is not escaped as sha256sum escapes names")
    if _UNSAFE_PATH.search(path):
        raise ValueError(f"{shorten(path)!r} is not a plain path inside the model")
    return digest, path
