"""A number as a file gives it, with all the keys, headings and labels that lead to it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.readers.table import is_unmeasured

_NUMBER = re.compile(r"([+-]?(?:\d{1,400}(?:\.\d{0,60})?|\.\d{1,60})(?:[eE][+-]?\d{1,3})?) ?(%?)")


class Part(NamedTuple):
    """One key, heading or label."""

    text: str
    # One of the roles in names.toml, if the file says what it is.
    role: str | None = None
    # The heading of the column that it stands in.
    heading: str | None = None


TEXT = Part("", "text")
# Why the tally sets those aside.
NO_NUMBER = "text and lists"


@dataclass(frozen=True, slots=True)
class Number:
    """A value that may be a score."""

    parts: tuple[Part, ...]
    value: float | None
    # The file, with the line or the key.
    place: str
    # The rows that it comes from, each known by its number in the file's tally.
    rows: Sequence[int]
    # Where it is a mean of rows, how many of them have a value.
    measured: int | None = None
    # Why the run that gave it is not whole.
    problem: str | None = None
    # Whether it is the last of several steps' values.
    logged: bool = False
    # Whether it was written with a per cent sign.
    per_cent: bool = False

    def below(self, *parts: Part) -> "Number":
        """The same number, with more parts that lead to it."""
        return replace(self, parts=(*parts, *self.parts))

    def failing(self, problem: str) -> "Number":
        """The same number, from a run that did not end well."""
        return replace(self, problem=problem)


def no_number(parts: tuple[Part, ...], place: str, row: int, problem: str | None = None) -> Number:
    """Text or a list where a number could be. It is kept, since a score may be missing there."""
    return Number((*parts, TEXT), None, place, [row], problem=problem)


def is_plain_number(text: str) -> bool:
    """Whether text in JSON or YAML is a number as programs write one."""
    return _NUMBER.fullmatch(text.strip()) is not None


def number_in(text: str, what: str) -> float | None:
    """The number that text in JSON or YAML holds. 85% is 0.85, and a placeholder is None."""
    if is_unmeasured(text.strip()):
        return None
    if not (found := _NUMBER.fullmatch(text.strip())):
        raise not_a_number(text, what)
    value = float(Decimal(found[1]).scaleb(-2) if found[2] else found[1])
    return value if math.isfinite(value) else None


def not_a_number(text: str, what: str) -> InputError:
    """The error for text where a score belongs."""
    return InputError(
        f"{what} is {shorten(text, 40)!r}, which is not a number.",
        "Give one number with a decimal point, such as 0.85 or 85%.",
    )
