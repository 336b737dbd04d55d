"""What the harnesses need to know about users' functions: a name, a fingerprint, a number."""

import math
import re
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

from attest.core.common.base import MAX_MEASURED, sha256
from attest.core.common.codes import encodable

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_METHODS = ("__call__", "score", "verify")
_DEPTH = 6


def name_of(function: object) -> str:
    """The name that a report gives to a function or a callable object."""
    if isinstance(function, partial):
        return name_of(function.func)
    names = (getattr(function, attribute, None) for attribute in ("name", "__name__"))
    return encodable(next((n for n in names if isinstance(n, str)), type(function).__name__))


def without_addresses(text: str) -> str:
    """Text without memory addresses, which would give the same result another hash."""
    return _ADDRESS.sub("", text)


def as_number(value: Any) -> float:
    """A Python, NumPy or torch scalar as a float. None is NaN. Anything else is a TypeError."""
    if value is None:
        return math.nan
    if not isinstance(value, str | bytes | bytearray):
        try:
            return float(value.item() if hasattr(value, "item") else value)
        except OverflowError:
            return math.inf
        except (TypeError, ValueError, RuntimeError):
            pass
    raise TypeError(f"a {type(value).__name__} is not a number")


def as_measured(value: Any) -> float | None:
    """As `as_number`, but None for a number that no record can hold."""
    number = as_number(value)
    return number if math.isfinite(number) and abs(number) <= MAX_MEASURED else None


def digest_of(value: object) -> str:
    """A digest of how a value prints, the same in every process."""
    return sha256(encodable(without_addresses(repr(value))).encode())


def fingerprint(function: object) -> str:
    """A digest of a callable's own code and of the plain values bound to it.

    It is the same in every process. It does not see globals, files or mutable containers.
    """
    return sha256(encodable(repr(_outline(function, _DEPTH))).encode())[:16]


def _outline(value: object, depth: int) -> object:
    if value is None or isinstance(value, str | bytes | int | float | PurePath | re.Pattern):
        return value
    if depth == 0:
        return None
    parts: list[object]
    if isinstance(value, frozenset):
        return sorted(repr(_outline(part, depth - 1)) for part in value)
    if isinstance(value, tuple):
        parts = list(value)
    elif isinstance(value, CodeType):
        parts = [value.co_code, value.co_names, *value.co_consts]
    elif isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or () if _filled(cell)]
        keywords = (value.__kwdefaults__ or {}).values()
        parts = [value.__code__, *(value.__defaults__ or ()), *keywords, *cells]
    elif isinstance(value, MethodType):
        parts = [value.__func__, value.__self__]
    elif isinstance(value, partial):
        parts = [value.func, *value.args, *sorted(value.keywords.items())]
    else:
        methods = [getattr(type(value), name, None) for name in _METHODS]
        parts = [
            type(value).__name__,
            *(method for method in methods if isinstance(method, FunctionType)),
        ]
        if len(parts) > 1:
            parts += sorted(getattr(value, "__dict__", {}).items())
    return [_outline(part, depth - 1) for part in parts]


def _filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is not None
    except ValueError:
        return False
