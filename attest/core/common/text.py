"""Users' text: decoding it, comparing it, and showing it so that it stays text."""

import io
import json
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import IO

from attest.core.common.errors import InputError

# Control characters, line separators, direction overrides, lone surrogates and non-characters.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]",
)


def as_text(stream: IO[bytes], head: bytes, errors: str = "strict") -> io.TextIOWrapper:
    """The one place where users' bytes become text. `head` is how the stream begins."""
    return io.TextIOWrapper(stream, json.detect_encoding(head), errors)


def decode(data: bytes, name: str) -> str:
    """A text file in UTF-8, UTF-16 or UTF-32, without a BOM, and with `\\n` for line ends."""
    try:
        return as_text(io.BytesIO(data), data).read().lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name} is not valid {error.encoding.upper()} text (line {line}).",
            'Save it as UTF-8. In a spreadsheet, that is "CSV UTF-8".',
        ) from None


def plural(count: int, noun: str) -> str:
    """A count with its noun, as in "1 file" and "2 files"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def some(names: Sequence[str], most: int = 5, joint: str = ", ") -> str:
    """List the first few names and count the rest."""
    shown = joint.join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def release_title(name: str | None, version: str | None) -> str:
    """A release's name and version, as far as it has them."""
    return " ".join(filter(None, (name, version)))


def shorten(text: str, most: int = 300) -> str:
    """The text, cut to `most` characters with an ellipsis."""
    return text if len(text) <= most else text[: most - 1] + "…"


def utc(moment: datetime) -> str:
    """A time as messages show it."""
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def parse_time(value: str | date, name: str) -> datetime:
    """Read an ISO 8601 date or time. One without a zone is taken as UTC."""
    try:
        moment = datetime.fromisoformat(str(value).strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"{name}: {value!r} is not a time.", "Write it as 2027-01-31 or 2027-01-31T12:00:00Z."
        ) from None


def fold(name: str) -> str:
    """The form in which names of stages and of people are compared."""
    return " ".join(name.casefold().split())


def printable(text: str) -> str:
    """Spell out every character that could move a cursor or reorder a line."""
    return _UNSAFE.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def escaped(document: str) -> str:
    """JSON or TOML with the same values, and with what `printable` spells out written as `\\u`."""
    return _UNSAFE.sub(lambda c: c[0] if c[0] < " " else f"\\u{ord(c[0]):04x}", document)


def byte_size(size: int) -> str:
    """A size in the largest binary unit that fits."""
    for unit, scale in (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return plural(size, "byte")


def cause(error: BaseException) -> str:
    """What a library's error says, on one line."""
    text = str(error) or str(error.__cause__ or "") or type(error).__name__
    return shorten(" ".join(text.split())).rstrip(".")
