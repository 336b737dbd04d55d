"""The bytes of a passport, wherever they lie: a folder, a ZIP archive, a PDF or a URL."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeGuard

from attest.core.common import limits
from attest.core.common.codes import Code
from attest.disk.paths import os_errors
from attest.disk.reading import read_limited

if TYPE_CHECKING:
    from attest.passports.pdf import Pdf

DAMAGED = Code(
    "passport-changed",
    "invalid",
    "A file in the passport is changed, missing or malformed, or no statement names it.",
    "Fetch the passport again from its source.",
)


def is_url(place: object) -> TypeGuard[str]:
    """Whether an argument is written as a URL, of a store that we know or not. No `Path` is."""
    return isinstance(place, str) and bool(re.match(r"[A-Za-z]\w+://|models:/", place))


@dataclass(frozen=True)
class Store:
    """Named files with their sizes. Nothing here is checked yet."""

    path: Path
    sizes: Mapping[str, int]
    open: Callable[[str], AbstractContextManager[IO[bytes]]]
    # What the passport came in, if that is a PDF.
    pdf: "Pdf | None" = None
    # Set if the files are not on this disk. `path` then leads nowhere.
    url: str | None = None

    @property
    def label(self) -> str:
        return self.url or str(self.path)

    @property
    def folder(self) -> Path | None:
        """Only a folder whose every file was checked may be left out of a model as its passport."""
        return self.path if not self.url and self.path.is_dir() else None

    def read(self, name: str, limit: int) -> bytes:
        label = f"{self.label}/{name}"
        limits.check_size(label, self.sizes[name], limit)
        with os_errors("read", label), self.open(name) as stream:
            return read_limited(stream, label, limit)
