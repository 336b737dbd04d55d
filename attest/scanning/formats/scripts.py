"""Scripts and programs. Nobody can judge them by reading, so each counts as code."""

import re
from typing import IO

from attest.core.formats.manifest import suffix_of
from attest.models.programs import program_kind
from attest.scanning.examiner import HEAD_BYTES, Seen

_PATH_IMPORT = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|[\n\r\v\f])import[ \t]")
_BINARY = (b"PK\x03\x04", b"\x80")
_LARGEST_PATH_FILE = 1 << 20


def claims(name: str, head: bytes) -> bool:
    """Whether it is a script or a program, by name or by content, or may be a path file."""
    # Python runs the import lines of a text file named .pth. torch uses the suffix too.
    return bool(program_kind(name, head)) or (
        suffix_of(name) == ".pth" and not head.startswith(_BINARY)
    )


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Note the file as code, unless it is empty or is a path file with no import."""
    head = stream.read(HEAD_BYTES)
    if kind := program_kind(name, head):
        if head:
            seen.code.append(f"is {kind}")
    elif _PATH_IMPORT.search(head + stream.read(_LARGEST_PATH_FILE)):
        seen.code.append("is a path file with an import, which Python runs as it starts")


def canaries() -> dict[str, bytes]:
    """A shell script with no suffix, and a path file with an import."""
    return {"canary": b"#!/bin/sh\n", "canary.pth": b"import os\n"}
