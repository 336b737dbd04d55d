"""What a cell of a file of predictions means."""

import math
from functools import lru_cache

from attest.core.common.base import sha256

# A number, the name of a class, or None for a blank.
Value = float | str | None

# What pandas, R, spreadsheets and databases write for no value. `None` may well be a class.
_BLANK = frozenset(["", "nan", "NaN", "NA", "<NA>", "N/A", "#N/A", "null", "NULL"])
_TRUTH = {"true": 1.0, "false": 0.0}
_FLAGS: dict[Value, bool] = {1.0: True, "yes": True, "y": True, 0.0: False, "no": False, "n": False}
# The square of a larger number could overflow.
_LARGEST = 1e50
_LONGEST = 100


@lru_cache(maxsize=4096)
def value_of(cell: str, has_decimal_comma: bool = False) -> Value:
    """What is equal for all spellings of one answer: `1`, `1.0` and `True` are the same."""
    text = cell.strip()
    number = score_of(text, has_decimal_comma)
    # Python reads 1_000 as a number, and a float would round a long run of digits.
    if (
        abs(number) < _LARGEST
        and "_" not in text
        and not (len(text) > 15 and text.lstrip("-").isdigit())
    ):
        return number
    return None if text in _BLANK else _TRUTH.get(text.lower(), name_of(text))


def name_of(cell: str) -> str:
    """A cell as the name of a class, a task or a group. Long text is known by its digest."""
    text = cell.strip()
    return text if len(text) <= _LONGEST else f"[text {sha256(text.encode())[:16]}]"


def shown(value: Value) -> str:
    """A class as the record names it."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def flag_of(value: Value) -> bool | None:
    """Yes or no, or None for anything else."""
    return _FLAGS.get(value.lower() if isinstance(value, str) else value)


def is_flag_or_blank(cell: str) -> bool:
    """Whether a cell could say if an answer is correct."""
    return (value := value_of(cell)) is None or flag_of(value) is not None


def score_of(cell: str, has_decimal_comma: bool) -> float:
    """A score, or NaN for a cell that holds no number."""
    try:
        return float(cell.replace(",", ".") if has_decimal_comma else cell)
    except ValueError:
        return math.nan
