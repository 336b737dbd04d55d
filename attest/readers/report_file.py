"""A report on disk, decoded on demand and within limits. All readers take their input here."""

import io
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from attest.core.common import limits
from attest.core.common.codes import Code, encodable
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json, parse_json_documents
from attest.core.common.text import as_text, decode
from attest.core.formats.release import Offer
from attest.disk.paths import os_errors
from attest.disk.reading import open_regular, read_bytes
from attest.readers.tally import Tally

UNKNOWN_FORMAT = Code(
    "unknown-format",
    "error",
    "A file is not a report that attest reads.",
    "Write the report in a supported format, or name it as a document in attest.toml.",
)

_HEAD_BYTES = 64 * 1024


def unknown_format(cause: str, fix: str = UNKNOWN_FORMAT.remedy) -> InputError:
    """The error for a file that attest cannot read as a report."""
    return InputError(cause, fix, UNKNOWN_FORMAT)


class ReportFile:
    """A report being read. Readers and plugins are given one as `source`.

    `head` and `head_text` are cheap, while `text`, `documents` and `json` load the whole file.
    `data` stands in for the file where `path` is a folder or an address. `aliases` are the names
    that the user declared for the model, and `offer` is what they said of this file. A reader of
    tables counts its rows in `tally`.
    """

    def __init__(
        self,
        path: Path,
        data: bytes | None = None,
        aliases: Sequence[str] = (),
        offer: Offer | None = None,
    ) -> None:
        self.path, self.data, self.aliases, self.offer = path, data, aliases, offer or Offer()
        self.name, self.tally = str(path), Tally()
        with self.open() as stream, os_errors("read", path):
            self.size = os.fstat(stream.fileno()).st_size if data is None else len(data)
            self.head = stream.read(_HEAD_BYTES)

    def open(self) -> BinaryIO:
        """A new stream of the file's bytes."""
        return open_regular(self.path) if self.data is None else io.BytesIO(self.data)

    @property
    def stem(self) -> str:
        """The file's name without its suffix: the task of results that name none."""
        return encodable(self.path.stem)

    @cached_property
    def head_text(self) -> str:
        """The first 64 KiB as text, with whatever cannot be decoded replaced."""
        return as_text(io.BytesIO(self.head), self.head, "replace").read().lstrip("\ufeff")

    @cached_property
    def text(self) -> str:
        """The whole file as text. One that is too large, or is not valid text, raises."""
        data = read_bytes(self.path, limits.TEXT_BYTES) if self.data is None else self.data
        return decode(data, self.name)

    @property
    def looks_like_json(self) -> bool:
        """Whether it begins as a JSON object or array does."""
        return self.head_text.lstrip().startswith(("{", "["))

    @cached_property
    def documents(self) -> list[Any]:
        """The JSON documents in the file, one after another."""
        return parse_json_documents(self.text, self.name)

    @property
    def json(self) -> Any:
        """The file's one JSON document."""
        if len(self.documents) > 1:
            return parse_json(self.text, self.name)  # Raises, with the advice.
        return self.documents[0]

    def has_keys(self, *keys: str) -> bool:
        """Whether the file is JSON whose first document is an object with all these keys."""
        first = self.documents[0] if self.looks_like_json else None
        return isinstance(first, dict) and all(key in first for key in keys)

    def lists_objects_with(self, *keys: str, under: str | None = None) -> bool:
        """Whether that document, or its value `under` a key, is a list of such objects.

        Only the first item is looked at.
        """
        found = self.documents[0] if self.looks_like_json else None
        if under is not None:
            found = found.get(under) if isinstance(found, dict) else None
        first = found[0] if isinstance(found, list) and found else None
        return isinstance(first, dict) and all(key in first for key in keys)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines, streamed."""
        with self.open() as raw, os_errors("read", self.path):
            stream = as_text(raw, self.head)
            number = 0
            try:
                while line := stream.readline(limits.LINE_BYTES + 1):
                    number += 1
                    limits.check_size(f"Line {number} of {self.name}", len(line), limits.LINE_BYTES)
                    yield number, line.lstrip("\ufeff").rstrip("\n")
            except UnicodeError:
                raise InputError(
                    f"{self.name} is not valid text after line {number}.", "Save it as UTF-8."
                ) from None
