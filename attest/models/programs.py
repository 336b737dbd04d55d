"""Telling scripts and programs from data, by a file's name and its first bytes."""

import re

from attest.core.formats.manifest import suffix_of

# The scan and the search under exclusions both read this much, so that they agree on a file.
HEAD_BYTES = 4096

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


def program_kind(name: str, head: bytes) -> str | None:
    """What kind of script or program a file is, in words. None if it is neither."""
    header = int.from_bytes(head[60:64], "little")
    if head.startswith(_NATIVE) or (head[:2] == b"MZ" and head[header : header + 4] == b"PE\0\0"):
        return "native code"
    return _SUFFIXES.get(suffix_of(name)) or ("a script" if _SHEBANG.match(head) else None)
