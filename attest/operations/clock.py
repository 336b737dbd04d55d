"""The clock by which every operation judges and signs. The core takes the time as an argument."""

from datetime import UTC, datetime


def now() -> datetime:
    """The present time in UTC, to the whole second."""
    return datetime.now(UTC).replace(microsecond=0)
