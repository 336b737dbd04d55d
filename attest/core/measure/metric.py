"""What a metric's name says about it, by the table in `metrics.toml`.

It is also the home of every guess at whether a number is a share or a percentage.
"""

import math
import pkgutil
import re
import tomllib
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

from attest.core.common.spellings import bare, plain

# Few real metrics change by this factor, but a share that is rewritten as a percentage does.
_RESCALING_FACTOR = 25
# What parts the words of a name. Other punctuation tells metrics apart, as in `chrf++`.
_SEPARATORS = re.compile(r"[\s_/-]+")
_EVAL = re.compile(r"^eval(?:uation)?_|_eval$")
_REMARK = re.compile(r"\([^()]*\)|\[[^][]*\]")
# A per cent sign, `top-1`, and the number that pandas gives to a heading that is used twice.
_MARKS = re.compile(r"%|top[ _-]?1(?!\d)|([a-z ]\d?)\.\d+$")
_CAPITALS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
# `1 - accuracy`, `neg_loss`, TRL's `rewards/accuracy`, a smoothed series, and lm-eval's mark for a
# score with no filter.
_TURNED = re.compile(r"^(?:(?:1|100|one)_(?:minus_)?|neg_|rewards_)|_(?:none|ema|smoothed)$")
# Single precision can leave a score this far past the end of its scale.
_OVERSHOOT = 1e-6
_DIRECTIONS: dict[tuple[str, ...], bool] = {("higher",): True, ("lower",): False}


class Scale(NamedTuple):
    """The least and the most that a metric can be."""

    low: float
    high: float

    @property
    def span(self) -> float:
        """The distance between its ends, which may be infinite."""
        return self.high - self.low

    def holds(self, value: float) -> bool:
        """Whether a value lies on it."""
        return self.low - _OVERSHOOT <= value <= self.high + _OVERSHOOT

    def shares(self, *values: float) -> tuple[float, ...]:
        """The values as shares of the way from nothing to its top. Without both ends, none."""
        if math.isinf(self.span):
            return ()
        nothing = 0 if self.low < 0 < self.high else self.low
        return tuple((value - nothing) / (self.high - nothing) for value in values)


SHARE = Scale(0.0, 1.0)
PERCENT = Scale(0.0, 100.0)
POSITIVE = Scale(0.0, math.inf)
UNBOUNDED = Scale(-math.inf, math.inf)
_EDGES = (SHARE.low - _OVERSHOOT, SHARE.high + _OVERSHOOT, PERCENT.high)


@dataclass(frozen=True)
class Metric:
    """What is known of a metric from its name. It only supplies defaults."""

    # What all spellings and aliases of the name have in common.
    key: str
    # None if the name is not well known. For a share, see `scale_for`.
    scale: Scale | None
    # Whether the name settles its scale. `token_rate` only suggests one.
    has_scale: bool
    # Whether the whole name is in the table with a bounded scale, and not only a word of it.
    is_listed: bool
    # None unless the name leaves no doubt. `refusal_rate` leaves some.
    higher_is_better: bool | None
    # A guess at the direction that is always made. It orders output, and decides no verdict.
    usually_higher: bool
    # Whether it counts successes among all the samples. Recall counts among only some.
    is_proportion: bool
    # Whether it is given as a share or as a percentage, though it can be over 1, as `wer` is.
    is_ratio: bool
    # Whether it is named for what a safe model does, as `refusal_rate` is.
    is_safeguard: bool

    @property
    def is_rising_share(self) -> bool:
        """Whether it is a well-known share of which more is better, as `accuracy` is."""
        return self.is_listed and self.scale == SHARE and self.higher_is_better is True

    @staticmethod
    @lru_cache(maxsize=4096)
    def named(name: str) -> "Metric":
        """Look a name up in the table, in any spelling."""
        words = _words(name)
        rows = [row for row in _table()["metrics"] if not words.isdisjoint(row["words"])]
        scale = next((Scale(*row["scale"]) for row in rows if "scale" in row), None)
        better = {row["better"] for row in rows if "better" in row}
        proportion = {row["proportion"] for row in rows if "proportion" in row}
        is_doubtful = not better and all(row.get("doubtful", "scale" not in row) for row in rows)
        key = _EVAL.sub("", usual_name(name)).replace("_", "")
        return Metric(
            key=key,
            scale=scale,
            has_scale=scale is not None and not is_doubtful,
            is_listed=any(key in row["words"] and "better" in row for row in rows)
            and scale in (SHARE, Scale(-1, 1)),
            higher_is_better=_DIRECTIONS.get(tuple(better)),
            usually_higher="lower" not in better,
            is_proportion=scale == SHARE and proportion == {True},
            is_ratio=not words.isdisjoint(_table()["ratios"]),
            is_safeguard=not words.isdisjoint(_table()["safeguards"]) and better <= {"higher"},
        )

    def direction_for_risks(self, reported: bool | None) -> bool | None:
        """Whether higher is better in a test of a systemic risk, unless a policy declares it.

        A harness calls any score better when higher, so only a safeguard keeps its report's word.
        """
        return reported if self.is_safeguard else False

    def scale_for(self, *values: float) -> Scale | None:
        """The scale on which these values are written. A share over 1 is a percentage."""
        most = max(values)
        if self.scale and self.scale.high == SHARE.high and most > SHARE.high + _OVERSHOOT:
            fits = most <= PERCENT.high or self.is_listed
            return Scale(self.scale.low, PERCENT.high) if fits else None
        return self.scale

    def assumed_scale(self, value: float, ceiling: float | None = None) -> Scale:
        """The scale by which a value is judged where the policy declares none.

        What could be a share or a percentage is taken for one, so that a name in another language
        passes no sooner than `accuracy`. A `ceiling` over 100 shows that it is no percentage.
        """
        if self.has_scale and (scale := self.scale_for(value)):
            return scale
        large = PERCENT if (ceiling or 0) <= PERCENT.high else POSITIVE
        return (UNBOUNDED, SHARE, large, POSITIVE)[magnitude(value)]


def magnitude(value: float) -> int:
    """A number that is equal for all values to which `assumed_scale` gives one scale."""
    return bisect_left(_EDGES, value)


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads((pkgutil.get_data(__name__, "metrics.toml") or b"").decode())


@cache
def _aliases(section: str) -> tuple[re.Pattern[str], dict[str, str]]:
    """A pattern that finds any alias among a name's words, and the usual name of each."""
    usual = {
        spelling: name
        for name, others in _table()[section].items()
        for other in (name, *others)
        for spelling in (other, other.replace("_", ""))
    }
    longest_first = "|".join(sorted(usual, key=len, reverse=True))
    return re.compile(rf"(?<![^_])(?:{longest_first})(?![^_,@])"), usual


def _joined(name: str) -> str:
    return _SEPARATORS.sub("_", plain(name))


def usual_name(name: str) -> str:
    """A name with `_` between its words, and each alias replaced: `Val Acc` is val_accuracy."""
    pattern, usual = _aliases("aliases")
    return pattern.sub(lambda found: usual[found[0]], _joined(name)).replace("_at_", "@")


@lru_cache(maxsize=4096)
def spellings_of(name: str) -> tuple[str, ...]:
    """All that a threshold may call this metric, as `globs_for` spells it."""
    splits = "|".join(_table()["splits"])
    usual = _EVAL.sub("", usual_name(name))
    unsplit = re.sub(rf"^(?:{splits})_|_(?:{splits})(?=,|$)", "", usual)
    found = (usual, unsplit, *_unqualified(name))
    keys = (spelling.replace("_", "") for spelling in found)
    return tuple(dict.fromkeys((name, _joined(name), *found, *keys)))


def _unqualified(name: str) -> tuple[str, ...]:
    """A name without what only says where, when or in which unit it was measured.

    `Final accuracy (test)` gives test_accuracy and accuracy.
    """
    table = _table()

    def opened(remark: re.Match[str]) -> str:
        words = re.findall(r"[a-z]+\d*|\d+", remark[0])
        tells = any(word in _telling() or word.startswith("top") for word in words)
        return f" {' '.join(word for word in words if tells or word in table['splits'])} "

    metric, comma, variant = _REMARK.sub(opened, plain(name)).partition(",")
    words = usual_name(_MARKS.sub(lambda found: found[1] or " ", metric)).split("_")
    splits = [word for word in words if word in table["splits"]]
    own = [word for word in words if word not in (*splits, *table["qualifiers"], "")]
    core = usual_name("_".join(own)) + comma + _joined(variant)
    return (*(f"{split}_{core}" for split in splits), core) if own else ()


def restates(name: str, other: str) -> bool:
    """Whether two names may be of one number, as `eval_acc` and `error_rate` are.

    Names that give two different splits are not. A name that gives none may be of any split.
    """
    return any(
        core == other_core and (splits == other_splits or not splits or not other_splits)
        for core, splits in _quantities(name)
        for other_core, other_splits in _quantities(other)
    )


@lru_cache(maxsize=4096)
def _quantities(name: str) -> frozenset[tuple[str, frozenset[str]]]:
    """What a name measures and on which splits, read with and without regard to capitals."""
    table, (pattern, usual) = _table(), _aliases("restatements")
    found = set()
    for text in (name, _CAPITALS.sub(" ", name)):
        # A remark in brackets is part of the name here: `accuracy (no question)` is another number.
        words = re.sub(r"[^\w@]+", " ", _MARKS.sub(lambda mark: mark[1] or " ", plain(text)))
        if spellings := _unqualified(words.strip()):
            *splits, core = spellings
            core = pattern.sub(lambda word: usual[word[0]], _TURNED.sub("", core))
            given = (split.partition("_")[0] for split in splits)
            named = frozenset("val" if split in table["validation"] else split for split in given)
            found.add((bare(core), named))
    return frozenset(found)


@cache
def _telling() -> frozenset[str]:
    """The words that make another metric of a name, even in brackets."""
    return frozenset(_table()["kinds"]).union(*(row["words"] for row in _table()["metrics"]))


def globs_for(glob: str) -> tuple[str, ...]:
    """The globs that find a threshold's metric among `spellings_of` a name."""
    if "[" in glob:  # A dash between brackets is a range.
        return (glob,)
    if "*" in glob or "?" in glob:
        return tuple(dict.fromkeys((glob, _joined(glob))))
    return glob, Metric.named(glob).key


@lru_cache(maxsize=4096)
def is_hazard(name: str) -> bool:
    """Whether a task or a metric is named for a capability of which less may be better."""
    return not set(re.split(r"[^a-z0-9]+", plain(name))).isdisjoint(_table()["hazards"])


def _words(name: str) -> set[str]:
    """Split a name both with and without regard to capitals, for `ExactMatch` and for `mAP`."""
    at_capitals = _CAPITALS.sub(" ", name)
    split = (re.sub(r"[^a-z0-9]+", "_", plain(text)) for text in (name, at_capitals))
    return {word for text in split for word in re.split("[_@]", _before_per(usual_name(text)))}


def _before_per(name: str) -> str:
    """`tokens_per_ms` is no time, but `per_class_accuracy` is an accuracy."""
    return re.sub(r"_per_[^_]+$", "", name)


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
