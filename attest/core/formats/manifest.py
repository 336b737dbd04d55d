"""A model's files: `SHA256SUMS`, and the signed sizes and types that go with it."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from attest.core.common import limits
from attest.core.common.base import Count, Digest, Frozen, added, sha256
from attest.core.common.text import shorten
from attest.core.formats.system import Component, Hosted, path_in_system

_LINE = re.compile(r"(\\?)([0-9a-f]{64})  (.+)\n")
_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\r": "\r"}
_UNSAFE_PATH = re.compile(r"(?:\A|/)\.{0,2}(?:/|\Z)|\x00")

_RunsCode = Literal[
    "pickle", "torch", "joblib", "numpy", "keras", "tensorflow", "python", "native", "archive"
]
_Inert = Literal["safetensors", "gguf", "onnx", "data"]
FileType = Literal[_RunsCode, _Inert]
_INERT = frozenset(get_args(_Inert))
_Broken = Literal["no-weights", "excluded", "missing", "outside", "damaged", "mislabelled"]
_Code = Literal["code", "danger", "import", "unread"]
FlawKind = Literal[_Broken, _Code]


def runs_code(file_type: FileType) -> bool:
    """Whether loading a file of this type can run code."""
    return file_type not in _INERT


def suffix_of(path: str) -> str:
    """The last suffix of a file's name in lower case, with its dot. Empty if it has none."""
    stem, dot, suffix = path.rpartition("/")[2].rpartition(".")
    return (dot + suffix).lower() if stem else ""


class ModelFile(NamedTuple):
    """What is signed about one file."""

    sha256: str
    size: int
    type: FileType


class Hidden(Frozen):
    """A file that can run code or would load, or an unsearchable place, under an exclusion."""

    pattern: str
    path: str
    # Set for a file that runs no code: the loader that would pick it up.
    loader: str | None = added(None)


class Flaw(Frozen):
    """What a look inside the files showed, whatever a scan says. `detail` follows the path."""

    kind: FlawKind
    path: str
    detail: str

    @property
    def is_code(self) -> bool:
        """Whether it concerns code that would run, and not whether the model is whole."""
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
        digest, path = _read_line(line, number)
        if path <= previous:
            problem = "listed twice" if path == previous else "out of order"
            raise ValueError(f"{shorten(path)!r} is {problem}")
        yield path, digest
        previous = path


@dataclass(frozen=True)
class Manifest:
    """What is signed about a model's files. `files` is in the order of `SHA256SUMS`.

    For a system, `files` are its own, and `inside` those of the components in its folder.
    """

    files: Mapping[str, ModelFile]
    shape: Literal["file", "folder"] = "folder"
    exclusions: tuple[str, ...] = ()
    flaws: tuple[Flaw, ...] = ()
    # False if the signer's release did not look for flaws, so that only names can show them.
    examined: bool = True
    components: tuple[Component, ...] = ()
    hosted: tuple[Hosted, ...] = ()
    inside: Mapping[str, ModelFile] = field(default_factory=dict)

    @property
    def is_system(self) -> bool:
        """Whether it depends on a component or a hosted model."""
        return bool(self.components or self.hosted)

    @cached_property
    def folders(self) -> tuple[str, ...]:
        """The paths of the components that lie in it."""
        return tuple(component.path for component in self.components if component.path)

    def is_inside_component(self, path: str) -> bool:
        """Whether a path belongs to one of those components."""
        return any(f"{path}/".startswith(f"{folder}/") for folder in self.folders)

    @cached_property
    def listed(self) -> Mapping[str, ModelFile]:
        """All the files in `SHA256SUMS`, in its order."""
        return dict(sorted({**self.files, **self.inside}.items())) if self.inside else self.files

    def placed_at(self, path: str) -> dict[str, ModelFile]:
        """Its files under the names that they have in a system, where it lies at this path."""
        return {path_in_system(path, self.shape, name): file for name, file in self.listed.items()}

    def sums(self) -> bytes:
        """The text of `SHA256SUMS`."""

        stream = io.BytesIO()
        for path in sorted(self.listed):  # Sorting by code point is sorting by UTF-8 bytes.
            stream.write(_write_line(path, self.listed[path].sha256).encode())
        return stream.getvalue()

    @cached_property
    def digest(self) -> str:
        """The model digest."""
        return sha256(self.sums())

    @cached_property
    def size(self) -> int:
        """The size of all files, in bytes."""
        return sum(file.size for file in self.listed.values())


def _write_line(path: str, digest: str) -> str:
    """One line of `SHA256SUMS`, with the escapes that GNU sha256sum uses."""
    escaped = path.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return f"{digest}  {path}\n" if escaped == path else f"\\{digest}  {escaped}\n"


def _read_line(line: str, number: int) -> tuple[str, str]:
    match = _LINE.fullmatch(line)
    if match is None:
        raise ValueError(f"line {number} is not a digest and a name")
    escaped, digest, path = match.groups()
    if escaped:
        path = re.sub(r"\\.", lambda pair: _ESCAPES.get(pair.group(), ""), path)
    if _write_line(path, digest) != line:
        raise ValueError(f"line {number} is not escaped as sha256sum escapes names")
    if _UNSAFE_PATH.search(path):
        raise ValueError(f"{shorten(path)!r} is not a plain path inside the model")
    return digest, path
