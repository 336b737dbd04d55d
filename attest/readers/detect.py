"""Finding the reader for a file. A shape that no reader knows is refused, never guessed."""

from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from pydantic import ValidationError

from attest.core.errors import UNKNOWN_FORMAT, InputError
from attest.core.parsing import explain
from attest.core.record import Record
from attest.core.text import shorten, some
from attest.readers.source import Source

# In the order in which they are asked. Readers that stream come before any that load the file.
BUILT_IN = ("provenir", "native")


class Reader(Protocol):
    def claims(self, source: Source) -> bool: ...
    def read(self, source: Source) -> Record: ...


def read_record(path: Path) -> Record:
    source = Source(path)
    if not source.head_text.strip() and source.size == len(source.head):
        raise InputError(f"{path} is empty.", "Run the tool that writes it again.")
    for module in BUILT_IN:
        reader = cast(Reader, import_module(f"attest.readers.{module}"))
        if reader.claims(source):
            try:
                return reader.read(source)
            except ValidationError as error:
                raise explain(error, source.name) from None
    seen = ""
    if source.has_keys():
        seen = f" Its top-level keys: {shorten(some(list(source.documents[0]), 8), 200) or 'none'}."
    raise InputError(
        f"{path} is in an unknown format, not a report that attest reads.{seen}",
        UNKNOWN_FORMAT.remedy,
        UNKNOWN_FORMAT,
    )
