"""Typed shapes for a producer's JSON, and one spelling for its times, numbers and severities."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from attest.core.common.base import Count, Severity, rank
from attest.core.common.validation import explain
from attest.readers.report_file import unknown_format

_WORDS: dict[str, Severity] = {
    "critical": "critical",
    "high": "high",
    "important": "high",
    "medium": "medium",
    "moderate": "medium",
    "low": "low",
    "negligible": "info",
    "info": "info",
    "informational": "info",
    "none": "info",
}
_CVSS_BANDS: tuple[tuple[float, Severity], ...] = ((9, "critical"), (7, "high"), (4, "medium"))
# The colon that follows a drive letter or a URL's scheme does not lead into an archive.
_MEMBER = re.compile(r"(?<!^[A-Za-z]):(?!//)")


def moment(value: object) -> datetime | None:
    """An ISO 8601 time or Unix seconds. One without a zone is UTC; a blanked one is None.

    Any other raises ValueError: dropping it would let an old report pass for an undated one.
    """
    try:
        if isinstance(value, str) and re.search("[1-9]", value):
            found = datetime.fromisoformat(value.strip())
            found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
        elif isinstance(value, int | float):
            found = datetime.fromtimestamp(value, UTC)
        else:
            return None
    except (ValueError, OverflowError, OSError):
        raise ValueError("expected an ISO 8601 time, such as 2027-01-31T12:00:00Z") from None
    return found if found.year > 1970 else None


def whole(value: object) -> object:
    """A whole float as an int, since some tools write 6 back as 6.0. Other values are unchanged."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def number(value: object) -> float | None:
    """The value if it is a number, and None for anything else, a bool included."""
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def severity_from_word(word: str | None) -> Severity | None:
    """The severity that a tool's word means. None is unrated, which counts as high."""
    return _WORDS.get((word or "").strip().lower())


def severity_from_cvss(score: str | float | None) -> Severity | None:
    """CVSS v3's bands. Tools write 0, -1 or nothing for a flaw that has no score."""
    try:
        number = float("" if score is None else score)
    except (ValueError, OverflowError):
        return None
    if not 0 < number <= 10:
        return None
    return next((severity for floor, severity in _CVSS_BANDS if number >= floor), "low")


def worst(severities: Iterable[Severity | None]) -> Severity | None:
    """The highest of the ratings that were given."""
    return max(filter(None, severities), key=rank, default=None)


def split_member(path: str) -> tuple[str, str]:
    """Split `model.pt:archive/data.pkl` into the file on disk and the member inside it."""
    file, *member = _MEMBER.split(path, maxsplit=1)
    return file, "".join(member)


def distinct(texts: Iterable[str | None]) -> tuple[str, ...]:
    """The texts that are not blank, each once, sorted."""
    return tuple(sorted({text for text in texts if text}))


class Shape(BaseModel):
    """Fields that a reader does not name are ignored. Those it names must have their type."""

    model_config = ConfigDict(frozen=True, strict=True, defer_build=True, protected_namespaces=())


class CamelShape(Shape):
    """A shape whose keys are written in camelCase."""

    model_config = ConfigDict(alias_generator=to_camel)


_Shape = TypeVar("_Shape", bound=Shape)

_Item = TypeVar("_Item")

# Go writes an empty list as null.
Many = Annotated[list[_Item], BeforeValidator(lambda value: [] if value is None else value)]
Whole = Annotated[Count, BeforeValidator(whole)]
Moment = Annotated[datetime | None, BeforeValidator(moment)]


def parse_shape(shape: type[_Shape], data: object, name: str, tool: str) -> _Shape:
    """Validate `data`, or raise an error that names the file and the tool that wrote it."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        problem = explain(error, f"{name} looks like {tool}'s output, but in an unknown shape")
        raise unknown_format(
            problem.reasons[0].message, f"Write it again with a current {tool}, and do not edit it."
        ) from None
