"""Scripts and programs. Nobody can judge them by reading, so each counts as code."""

import re
from typing import IO

from attest.core.formats.manifest import suffix_of
from attest.scanning.examiner import HEAD_BYTES, Seen

_SUFFIXES = {
    **dict.fromkeys((".py", ".pyw", ".pyx"), "Python source"),
    **dict.fromkeys((".pyc", ".pyo", ".pyz"), "compiled Python"),
    **dict.fromkeys(
        (".sh", ".bash", ".zsh", ".ksh", ".csh", ".fish", ".command"), "a shell script"
    ),
    **dict.fromkeys((".bat", ".cmd", ".ps1", ".psm1", ".vbs"), "a Windows script"),
    **dict.fromkeys((".so", ".dll", ".dylib", ".pyd", ".exe"), "native code"),
}
_SHEBANG = re.compile(rb"(?:\xef\xbb\xbf)?#![ \t]*[\w/.][\t -~]{2,}(?:[\r\n]|\Z|(?<=[ -~]{12}))")
_NATIVE = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm\x01")
_PATH_IMPORT = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|[\n\r\v\f])import[ \t]")
_BINARY = (b"PK\x03\x04", b"\x80")
_LARGEST_PATH_FILE = 1 << 20


def _kind(name: str, head: bytes) -> str | None:
    header = int.from_bytes(head[60:64], "little")
    if head.startswith(_NATIVE) or (head[:2] == b"MZ" and head[header : header + 4] == b"PE\0\0"):
        return "native code"
    return _SUFFIXES.get(suffix_of(name)) or ("a script" if _SHEBANG.match(head) else None)


def claims(name: str, head: bytes) -> bool:
    """Whether it is a script or a program, by name or by content, or may be a path file."""
    # Python runs the import lines of a text file named .pth. torch uses the suffix too.
    return bool(_kind(name, head)) or (suffix_of(name) == ".pth" and not head.startswith(_BINARY))


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Note the file as code, unless it is empty or is a path file with no import."""
    head = stream.read(HEAD_BYTES)
    if kind := _kind(name, head):
        if head:
            seen.code.append(f"is {kind}")
    elif _PATH_IMPORT.search(head + stream.read(_LARGEST_PATH_FILE)):
        seen.code.append("is a path file with an import, which Python runs as it starts")


def canaries() -> dict[str, bytes]:
    """A shell script with no suffix, and a path file with an import."""
    return {"canary": b"#!/bin/sh\n", "canary.pth": b"import os\n"}
