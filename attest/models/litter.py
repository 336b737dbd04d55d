"""Whether bytes that nobody signed are what their name says, and nothing that a loader runs."""

import io
import re
import zipfile

from attest.core.common import limits
from attest.core.common.codes import Code
from attest.core.inventory.names import Litter, litter_of
from attest.models.content_types import type_of

#: A file of litter, or a document under `allow_changes`
READ_BYTES = 16 * limits.MIB

_BEGINNINGS: dict[Litter, re.Pattern[bytes]] = {
    "apple-double": re.compile(rb"\x00\x05\x16\x07\x00\x02\x00\x00"),
    "thumbnails": re.compile(rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
    "mlflow": re.compile(rb"(model_(name|version): [^\s!&*|>][^\r\n]*\r?\n){2}\Z"),
}
# HDF5 may begin anywhere in a file, as a ZIP may.
_HDF5 = b"\x89HDF\r\n\x1a\n"

LITTER = Code(
    "litter",
    "note",
    "Files that a system or a tool left are no part of the model or the passport.",
    about_copy=True,
)


def is_harmless(name: str, data: bytes) -> bool:
    """Whether the bytes are plain data and, for litter, begin as that kind does."""
    if len(data) > READ_BYTES or ((kind := litter_of(name)) and not _BEGINNINGS[kind].match(data)):
        return False
    return is_plain_data(data)


def is_plain_data(data: bytes) -> bool:
    """Whether the bytes are no code, no weights and no archive."""
    if data.startswith(b"#!") or _HDF5 in data or zipfile.is_zipfile(io.BytesIO(data)):
        return False
    # Give no name, so that `._model.pkl` is judged by what it holds.
    return type_of("", io.BytesIO(data)) == "data"
