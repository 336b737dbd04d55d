"""What a file's name and type say about it, by the tables in `names.toml`."""

import pkgutil
import re
import tomllib
from collections.abc import Sequence
from functools import cache
from posixpath import basename
from typing import Any, Literal

from attest.core.formats.manifest import FileType, suffix_of

# One of those in `names.toml`, or "other".
Role = str
Litter = Literal["apple-double", "thumbnails", "mlflow"]


def table(key: str) -> Any:
    """One of the tables in `names.toml`."""
    return tables("names")[key]


@cache
def tables(name: str) -> dict[str, Any]:
    """All the tables in one of this package's TOML files."""
    return tomllib.loads((pkgutil.get_data(__name__, f"{name}.toml") or b"").decode())


def any_of(patterns: Sequence[str], flags: int = 0) -> re.Pattern[str]:
    """A pattern for any of these. A path may hold a newline, so `.` matches that too."""
    return re.compile("|".join(patterns) or "(?!)", re.DOTALL | flags)


@cache
def listed(key: str) -> re.Pattern[str]:
    """A pattern for any entry of one of the lists in `names.toml`."""
    return re.compile("|".join(table("lists")[key]))


def is_listed(key: str, name: str) -> bool:
    """Whether the whole of a name matches an entry of that list."""
    return listed(key).fullmatch(name) is not None


@cache
def _types_by_suffix() -> dict[str, FileType]:
    return {suffix: kind for kind, suffixes in table("suffixes").items() for suffix in suffixes}


def type_from_name(path: str) -> FileType:
    """The type that a file's name implies, whatever it holds."""
    name = basename(path).lower()
    if is_listed("tensorflow", name):
        return "tensorflow"
    if name.endswith(".bin") and is_listed("torch", name):
        return "torch"
    return _types_by_suffix().get(suffix_of(name), "data")


@cache
def _roles() -> list[tuple[Role, list[str], re.Pattern[str]]]:
    return [
        (row["role"], row.get("types", []), re.compile("|".join(row.get("names", []))))
        for row in table("roles")
    ]


def role_of(path: str, file_type: FileType | None = None) -> Role:
    """What a file is for. Without a type, it goes by the one that the name implies."""
    name, file_type = basename(path).lower(), file_type or type_from_name(path)
    for role, types, names in _roles():
        if file_type in types or names.fullmatch(name):
            return role
    return "other"


def decides(role: Role) -> bool:
    """Whether files with this role may change how a model behaves."""
    return role not in table("roles_without_effect")


def is_prose(path: str, role: Role, beside_code: bool = False) -> bool:
    """Whether a file is only for people to read.

    A prompt never is. If the model has code, which may read any file, only a model card is.
    """
    if role != "document" or listed("prompt").search(path.lower()):
        return False
    return not beside_code or is_listed("card", basename(path).lower())


def litter_of(path: str) -> Litter | None:
    """The kind of litter that a name suggests. It is harmless only if its bytes agree."""
    name = basename(path)
    if name.startswith("._"):
        return "apple-double"
    if name == "Thumbs.db":
        return "thumbnails"
    return "mlflow" if path == "registered_model_meta" else None


def writer_of(path: str) -> str | None:
    """Advice on an unsigned file whose name shows which tool may have written it."""
    return next((fix for form, fix in table("writers").items() if re.fullmatch(form, path)), None)
