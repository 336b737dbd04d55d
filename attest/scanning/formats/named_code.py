"""Code that configuration names: a dotted path to import and call, or a package to install."""

import re
import sys
import tomllib
from functools import cache
from importlib import resources
from typing import IO

from attest.core.common.text import decode
from attest.scanning.examiner import Seen, base_name, quoted
from attest.scanning.formats.unpickling import add_import

_CLASS = re.compile(r"((?:[A-Za-z]\w*\.)*)([A-Z]\w*)")
# Classes that a library's module may have imported for its own use, and so also offers.
_BORROWED = re.compile(r"Popen|\w*DLL|\w*Unpickler|(Code|Function)Type|\w*Path|\w+File\w*|Pool")
_DATA_TYPE = re.compile(
    r"(torch|numpy|jax\.numpy|tensorflow|mlx\.core|paddle)\."
    r"((b?float|q?u?int|complex)(\d\w*)?|bool_?|half|double|long|short|str_|object_|string)"
)
_OPERATOR = re.compile(r"torch\.ops\.aten\.(?!from_file|save|_print|__)\w+\.[a-zA-Z]\w*")
# These take a pickle as an argument. Only inside a pickle is that argument examined.
_TAKES_PICKLE = ("_load_from_bytes", "loads", "load")

_LARGEST_LIST = 1 << 20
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


@cache
def _lists() -> dict[str, dict[str, str]]:
    file = resources.files("attest.scanning.formats").joinpath("known", "configuration.toml")
    return tomllib.loads(file.read_text("utf-8"))


@cache
def words(table: str, key: str) -> frozenset[str]:
    """One of the lists in `known/configuration.toml`."""
    return frozenset(_lists()[table][key].split())


def _is_allowed(path: str) -> bool:
    """Whether configuration may name it, though a pickle may not."""
    module, _, name = path.rpartition(".")
    if path in words("allowed", "names") or path in words("allowed", "modules"):
        return True
    if module in words("allowed", "functions-of") and name[:1].islower():
        return name not in sys.stdlib_module_names
    for library in words("allowed", "classes-of"):
        if path.startswith(f"{library}.") and (rest := _CLASS.fullmatch(path[len(library) + 1 :])):
            modules = set(rest[1].split("."))
            if not (modules & sys.stdlib_module_names or _BORROWED.fullmatch(rest[2])):
                return True
    return bool(_DATA_TYPE.fullmatch(path) or _OPERATOR.fullmatch(path))


def judge_import(path: str, seen: Seen) -> None:
    """Record a dotted path as an import for the verifier to judge, or as code if it cannot."""
    module, _, name = path.rpartition(".")
    if name in _TAKES_PICKLE or not re.fullmatch(r"[\w.]{1,200}", path):
        seen.code.append(f"names {quoted(path)} as code to call")
    else:
        add_import(seen, f"{module or 'builtins'}:{name}")


def judge_target(path: str, seen: Seen) -> None:
    """Judge a path that a loader would call, unless any configuration may name it."""
    if path not in ("", "???") and not _is_allowed(path):
        judge_import(path, seen)


def judge_module(module: str, seen: Seen) -> None:
    """Judge a module that a loader would import. A policy lists it as `module:__init__`."""
    if module not in words("allowed", "modules"):
        judge_import(f"{module}.__init__", seen)


def is_requirements(name: str) -> bool:
    """Whether the file is named as pip's requirements or constraints."""
    return _LIST.fullmatch(base_name(name)) is not None


def examine_requirements(stream: IO[bytes], seen: Seen) -> None:
    """Judge a file of requirements, within a limit on its size."""
    data = stream.read(_LARGEST_LIST + 1)
    if len(data) > _LARGEST_LIST:
        seen.unread.append(f"is a list of packages of more than {_LARGEST_LIST >> 20} MiB")
    else:
        judge_requirements(decode(data, "it"), seen)


def judge_requirements(text: str, seen: Seen) -> None:
    """Note each requirement that is not simply a package's name in the usual index."""
    # As pip does: a comment ends at its line, even after a backslash.
    lines = ("" if line.lstrip().startswith("#") else line for line in text.splitlines())
    for line in "\n".join(lines).replace("\\\n", "").split("\n"):
        line = _HASH.sub("", re.split(r"\s#", line)[0]).strip()
        if not line or _HARMLESS.fullmatch(line):
            continue
        include, package = _INCLUDE.fullmatch(line), line.partition(";")[0].strip()
        if include and ":" not in include[1]:
            _need_included(include[1], seen)
        elif not _BY_NAME.fullmatch(package) or _ARCHIVE.fullmatch(package):
            # A URL may hold a password, and this text is signed and shipped.
            shown = quoted(re.sub(r"(?<=//)[^/\s]*@|\?\S*", "", line))
            seen.code.append(f"installs code from outside the package index: {shown}")


def _need_included(file: str, seen: Seen) -> None:
    seen.needs.setdefault(file, 0)
    if not is_requirements(file):
        seen.unread.append(
            f"takes packages from {quoted(file)}, which is not named requirements*.txt"
        )
