"""The frozen model and the field types that every record, statement and result is built from."""

import hashlib
import math
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field

# The largest integer that RFC 8785 can write exactly.
MAX_INTEGER = 2**53 - 1
MAX_MEASURED = 1e150

_UNMEASURED = frozenset(
    ["", "-", "n/a", "na", "nan", "none", "null", "inf", "-inf", "infinity", "-infinity"]
)


class Frozen(BaseModel):
    """An immutable model that converts no type and takes no unknown field."""

    # Validators are built on first use, so a command pays only for the models it touches.
    model_config = ConfigDict(
        frozen=True,
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        use_attribute_docstrings=False,
        protected_namespaces=(),
    )


def added(default: object) -> Any:
    """A field that came after version 1. It is left out when unset, so older releases can read
    what does not use it, and the same report keeps its digest."""
    return Field(default=default, exclude_if=lambda value: value == default)


def _none_if_unmeasured(value: object) -> object:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, str) and value.strip().lower() in _UNMEASURED:
        return None
    return value


def _to_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("the time is out of range") from None


# A number, or None where the producer wrote NaN, Infinity or "N/A". The bounds keep sums and
# squares of these numbers finite.
Measured = Annotated[
    Annotated[float, Field(ge=-MAX_MEASURED, le=MAX_MEASURED)] | None,
    BeforeValidator(_none_if_unmeasured),
]
Count = Annotated[int, Field(ge=0, le=MAX_INTEGER)]
Share = Annotated[float, Field(ge=0, le=1)]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Text = Annotated[str, Field(pattern=r"\S")]
Time = Annotated[AwareDatetime, AfterValidator(_to_utc)]

Severity = Literal["info", "low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


def rank(severity: Severity | None) -> int:
    """Order severities. An unrated finding counts as high."""
    return SEVERITIES.index(severity or "high")


def sha256(data: bytes) -> str:
    """The digest, in lower-case hex."""
    return hashlib.sha256(data).hexdigest()
