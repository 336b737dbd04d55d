"""What a metric's name says about it, by the table in `metrics.toml`.

It is also the home of every guess at whether a number is a share or a percentage.
"""

import math
import pkgutil
import re
import tomllib
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

from attest.core.common.spellings import plain

# Few real metrics change by this factor, but a share that is rewritten as a percentage does.
_RESCALING_FACTOR = 25


class Scale(NamedTuple):
    """The least and the most that a metric can be."""

    low: float
    high: float

    @property
    def span(self) -> float:
        """The distance between its ends, which may be infinite."""
        return self.high - self.low


SHARE = Scale(0.0, 1.0)
PERCENT = Scale(0.0, 100.0)
UNBOUNDED = Scale(-math.inf, math.inf)


@dataclass(frozen=True)
class Metric:
    """What is known of a metric from its name. It only supplies defaults."""

    # What all spellings of the name have in common.
    key: str
    # None if the name is not well known. For a share, see `scale_for`.
    scale: Scale | None
    # None unless the name leaves no doubt. `refusal_rate` leaves some.
    higher_is_better: bool | None
    # A guess at the direction that is always made. It orders output, and decides no verdict.
    usually_higher: bool
    # Whether it counts successes among all the samples. Recall counts among only some.
    is_proportion: bool

    @staticmethod
    @lru_cache(maxsize=1024)
    def named(name: str) -> "Metric":
        """Look a name up in the table, in any spelling."""
        words = _words(name)
        rows = [row for row in _table() if not words.isdisjoint(row["words"])]
        scale = next((Scale(*row["scale"]) for row in rows if "scale" in row), None)
        better = {row.get("better") for row in rows}
        proportion = {row["proportion"] for row in rows if "proportion" in row}
        higher = "lower" not in better
        return Metric(
            key=plain(name),
            scale=scale,
            higher_is_better=None if scale is None or "unclear" in better else higher,
            usually_higher=higher,
            is_proportion=scale == SHARE and proportion == {True},
        )

    def scale_for(self, *values: float) -> Scale | None:
        """The scale on which these values are written. A share over 1 is a percentage."""
        if self.scale and self.scale.high == SHARE.high < max(values):
            return Scale(self.scale.low, PERCENT.high)
        return self.scale


@cache
def _table() -> list[dict[str, Any]]:
    text = (pkgutil.get_data(__name__, "metrics.toml") or b"").decode()
    return list(tomllib.loads(text)["metrics"])


def _words(name: str) -> set[str]:
    """Split a name both with and without regard to capitals, for `ExactMatch` and for `mAP`."""
    at_capitals = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name)
    return set(re.split(r"[^a-z0-9]+", f"{name} {plain(name)} {at_capitals}".lower()))


def apparent_scale(*values: float) -> Scale | None:
    """The scale of a metric that is not well known: a share, if all its values could be one."""
    return SHARE if all(SHARE.low <= value <= SHARE.high for value in values) else None


def on_two_scales(values: tuple[float, float], scales: tuple[Scale | None, Scale | None]) -> bool:
    """Whether one of two values of a metric looks like a share and the other like a percentage."""
    if None not in scales:
        return scales[0] != scales[1]
    small, large = sorted(values)
    return 0 < small <= SHARE.high < large <= PERCENT.high and large >= _RESCALING_FACTOR * small


def as_share(value: float) -> float:
    """A value that is either a share or a percentage, as a share."""
    return value / PERCENT.high if value > SHARE.high else value
