"""Showing each file to the examiners that claim it, within a time limit."""

import io
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import import_module
from typing import IO, TYPE_CHECKING, cast

from typing_extensions import override

from attest.core.common.text import shorten
from attest.core.formats.manifest import FileType, runs_code
from attest.disk.paths import os_errors
from attest.disk.reading import READ_FLAGS
from attest.models.content_types import type_of
from attest.models.hashed import HashedModel
from attest.scanning import formats
from attest.scanning.examiner import HEAD_BYTES, Examiner, Seen
from attest.scanning.formats import appended, templates

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

EXAMINERS = (
    *("safetensors", "indexes", "pickles", "archives", "skops", "gguf", "onnx", "keras"),
    *("tensorflow", "templates", "configuration", "yaml_tags", "scripts", "boosters"),
    "appended",
)
# The type alone says that these are code, so there is nothing to look for.
ALL_CODE: dict[FileType, str] = {"python": "Python source", "native": "machine code"}
# A file that can run code must be claimed by an examiner for its type, which by default is one of
# these two. A claim by any other examiner is not enough.
_PACKED = {"pickles", "archives"}
_READERS: dict[FileType, set[str]] = {"keras": {"keras", "archives"}, "tensorflow": {"tensorflow"}}
TYPE_CHECK = "file type check"
#: Levels of archives that a scan opens
_MOST_NESTED = 6
# What macOS writes beside a file on a foreign disk, under that file's name and suffix.
_APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00"


class OutOfTime(BaseException):
    """The time is up. It is not an `Exception`, so that no examiner blames the file for it."""


@dataclass
class Examination:
    """One file, what was seen in it, and by which examiners, those of its members included."""

    name: str
    deadline: float
    examiners: set[str] = field(default_factory=set)
    _depth: int = 0

    def __post_init__(self) -> None:
        self.seen = Seen(self._inner, partial(_check_time, self.deadline))

    def examine(self, name: str, stream: IO[bytes], file_type: FileType) -> None:
        """Show the file, or a member of it, to each examiner that claims it."""
        _check_time(self.deadline)
        stream.seek(0)
        head = stream.read(HEAD_BYTES)
        is_fork = head.startswith(_APPLE_DOUBLE) and name.rpartition("/")[2].startswith("._")
        if is_fork and not appended.ends_in_zip(stream):
            # Its name is that of another file, so only its content says what it is. A loader of
            # templates, though, reads the header as text.
            name = name if templates.is_named(name) else ""
            file_type = type_of("", stream)
            self.examiners.add(TYPE_CHECK)
        claimants = [
            label for label, examiner in _examiners().items() if examiner.claims(name, head)
        ]
        if runs_code(file_type) and _READERS.get(file_type, _PACKED).isdisjoint(claimants):
            self.seen.unread.append(f"holds {file_type} content in a form that no examiner reads")
        # To reach the end of each member, a compressed archive would be expanded again and again.
        if (is_fork or not self._depth) and appended.is_found(name, head, stream):
            claimants.append("appended")
        self.examiners.update(claimants)
        for label in claimants:
            try:
                stream.seek(0)
                _examiners()[label].examine(name, stream, self.seen)
            except Exception as error:  # What was seen before the failure still stands.
                why = shorten(f"{type(error).__name__}: {error}", 150)
                self.seen.unread.append(f"could not be read as {label} ({why})")

    def _inner(self, name: str, stream: IO[bytes]) -> None:
        if self._depth >= _MOST_NESTED:
            self.seen.unread.append(f"is packed more than {_MOST_NESTED} levels deep")
            return
        file_type = type_of(name, stream)
        if file_type in ALL_CODE:
            self.seen.code.append(f"holds {ALL_CODE[file_type]} in {shorten(name, 80)}")
            return
        # The files that a member needs lie in its own archive, so they are not recorded.
        needs, self.seen.needs = self.seen.needs, {}
        self._depth += 1
        try:
            self.examine(name, stream, file_type)
        finally:
            self._depth -= 1
            self.seen.needs = needs


@cache
def _examiners() -> dict[str, Examiner]:
    return {name: cast(Examiner, import_module(f"{formats.__name__}.{name}")) for name in EXAMINERS}


def _check_time(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise OutOfTime


class _TimedFile(io.FileIO):
    """Checks the deadline on each read. A buffer above it makes that once a block."""

    tick: Callable[[], None]

    @override
    def readinto(self, buffer: "WriteableBuffer") -> int:
        self.tick()
        return super().readinto(buffer)


def examine_files(hashed: HashedModel, seconds: float) -> Iterator[Examination]:
    """Examine each file in turn. `OutOfTime` carries the examination that it cut short."""
    deadline = time.monotonic() + seconds
    for name, file in hashed.manifest.files.items():
        examination, path = Examination(name, deadline), hashed.listing.source.path_of(name)
        if file.type not in ALL_CODE:
            with os_errors("read", path):
                raw = _TimedFile(os.open(path, READ_FLAGS))
                raw.tick = partial(_check_time, deadline)
                with io.BufferedReader(raw, 64 * 1024) as stream:
                    try:
                        examination.examine(name, stream, file.type)
                    except OutOfTime:
                        raise OutOfTime(examination) from None
        yield examination


def catches_canaries(label: str) -> bool:
    """Whether an examiner flags each of its canaries, when they take any file's route."""
    canaries = _examiners()[label].canaries()
    for name, content in canaries.items():
        examination, stream = Examination(name, float("inf")), io.BytesIO(content)
        examination.examine(name, stream, type_of(name, stream))
        seen = examination.seen
        caught = seen.dangers or seen.code or "os:system" in seen.imports
        if label in ("safetensors", "indexes", "boosters"):  # These formats hold no code.
            caught = bool(seen.broken or seen.needs)
        if not caught or label not in examination.examiners:
            return False
    return bool(canaries)
