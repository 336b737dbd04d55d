"""RFC 8785, the one spelling of whatever gets hashed or signed."""

import json
from typing import Any

import rfc8785
from pydantic import BaseModel

from attest.core.common.base import MAX_INTEGER
from attest.core.common.errors import InputError

_ENCODE = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode
_TEXT = frozenset([str])
_ALIKE = frozenset([str, bool, type(None)])


class _SpeltOtherwise(Exception):
    pass


def canonical(value: Any) -> bytes:
    """The RFC 8785 form of a model or of plain JSON data."""
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json", by_alias=True)
    try:
        return _spelt(value)
    except (rfc8785.CanonicalizationError, UnicodeError) as error:
        raise InputError(
            f"A value has no canonical JSON form: {error}.", "Write it as plain text."
        ) from None


def _spelt(value: Any) -> bytes:
    """The library takes seconds on a long table, so Python's encoder is used where they agree."""
    try:
        return _ENCODE(_for_python(value)).encode()
    except (_SpeltOtherwise, UnicodeError):
        return rfc8785.dumps(value)


def _for_python(value: Any) -> Any:
    """The same data with whole floats as integers. Raises unless Python spells it as the RFC."""
    kind = type(value)
    if kind is int and abs(value) <= MAX_INTEGER:
        return value
    # Outside this range, Python writes an exponent where the RFC may not.
    if kind is float and (value == 0 or 1e-4 <= abs(value) <= MAX_INTEGER):
        return int(value) if value.is_integer() else value
    if kind is list:
        return [item if type(item) in _ALIKE else _for_python(item) for item in value]
    # The RFC sorts keys by UTF-16, and Python by code point.
    if kind is dict and _TEXT.issuperset(map(type, value)) and "".join(value).isascii():
        changed = {
            key: new
            for key, old in value.items()
            if type(old) not in _ALIKE and (new := _for_python(old)) is not old
        }
        return value | changed if changed else value
    raise _SpeltOtherwise
