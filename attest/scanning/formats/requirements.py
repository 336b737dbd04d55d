"""Packages that serving a model installs. One named in the usual index is ordinary."""

import re
from typing import IO

from attest.core.common.text import decode
from attest.scanning.examiner import Seen
from attest.scanning.formats.messages import base_name, quoted

_LARGEST = 1 << 20
_LIST = re.compile(r".*(requirements|constraints).*\.txt")
_BY_NAME = re.compile(r"[A-Za-z0-9][\w.-]*\s*(\[[\w\s,.-]*\])?\s*([(<>=!~][\w\s<>=!~,.*+()-]*)?")
_ARCHIVE = re.compile(
    r".*\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma)(\[.*\])?", re.IGNORECASE
)
_HASH = re.compile(r"\s--hash[=\s]\S+")
_INCLUDE = re.compile(r"(?:-[rc]\s*|--(?:requirement|constraint)[=\s]\s*)(\S+)")
_HARMLESS = re.compile(
    r"--(pre|prefer-binary|require-hashes|no-deps|(only|no)-binary[=\s]\s*[\w:,.-]+)"
    r"|(-i|--(extra-)?index-url)[=\s]\s*https://"
    r"(pypi\.org/simple|download\.pytorch\.org/whl(/(nightly/)?\w[\w.]*)?)/?"
)


def is_list(name: str) -> bool:
    return _LIST.fullmatch(base_name(name)) is not None


def examine(stream: IO[bytes], seen: Seen) -> None:
    data = stream.read(_LARGEST + 1)
    if len(data) > _LARGEST:
        seen.unread.append(f"is a list of packages of more than {_LARGEST >> 20} MiB")
    else:
        judge(decode(data, "it"), seen)


def judge(text: str, seen: Seen) -> None:
    # As pip does: a comment ends at its line, even after a backslash.
    lines = ("" if line.lstrip().startswith("#") else line for line in text.splitlines())
    for line in "\n".join(lines).replace("\\\n", "").split("\n"):
        line = _HASH.sub("", re.split(r"\s#", line)[0]).strip()
        if not line or _HARMLESS.fullmatch(line):
            continue
        include, package = _INCLUDE.fullmatch(line), line.partition(";")[0].strip()
        if include and ":" not in include[1]:
            follow(include[1], seen)
        elif not _BY_NAME.fullmatch(package) or _ARCHIVE.fullmatch(package):
            # A URL may hold a password, and this text is signed and shipped.
            shown = quoted(re.sub(r"(?<=//)[^/\s]*@|\?\S*", "", line))
            seen.code.append(f"installs code from outside the package index: {shown}")


def follow(file: str, seen: Seen) -> None:
    seen.needs.setdefault(file, 0)
    if not is_list(file):
        seen.unread.append(
            f"takes packages from {quoted(file)}, which is not named requirements*.txt"
        )
