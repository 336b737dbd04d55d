"""Holding figures against the last release's: whether two can be compared, and which is worse."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from attest.core.common.codes import Code, Reason
from attest.core.common.spellings import plain
from attest.core.common.text import shorten, some
from attest.core.formats.datasets import Used
from attest.core.measure.limit import ANY_RESULT, BAD_MODEL, NO_LIMIT, NOISE, OTHER_SCALE, Limit
from attest.core.measure.metric import PERCENT, SHARE, Scale, on_two_scales

REGRESSED = Code(
    "baseline-regression",
    "fail",
    "A score or a pass rate is worse than the baseline's by more than max_regression.",
    "Improve the model, or accept the loss with `attest endorse --waive`.",
)
VANISHED = Code(
    "baseline-metric-vanished",
    "deny",
    "The baseline has a metric or a probe under max_regression, or a group under any threshold, "
    "and this release does not.",
    "Measure it again, or retire it with `attest endorse --waive`.",
    absence=True,
)
INCOMPARABLE = Code(
    "baseline-incomparable",
    "deny",
    "A metric or a probe under max_regression was measured in another way than the baseline's.",
    "Also run it with the baseline's settings, or accept the change with `attest endorse --waive`.",
)
UNMEASURED = Code(
    "baseline-unmeasured",
    "deny",
    "The baseline has no trusted, complete result for a max_regression rule to compare with.",
    "Measure the baseline and add the report to it with `attest endorse --evidence`, or waive "
    "this for the first release that is measured.",
    absence=True,
)
NO_DIRECTION = Code(
    "baseline-direction-unknown",
    "inconclusive",
    "Neither the policy nor the reports settle whether a higher score is better.",
    "Set higher_is_better beside max_regression in the policy.",
    waivable=False,
)
NOT_COMPARED = Code(
    "baseline-not-compared",
    "warning",
    "A figure under max_regression has no counterpart in the baseline.",
    "If it is new, the next release is held against it. If not, use the baseline's settings.",
)


# Settings that say what was measured, or where. They differ between any two releases.
_INCIDENTAL = re.compile(
    r"(model|checkpoint|run|git)([_ -].*)?|(.*[_ -])?(seed|date|time)|(?!task|data).*version"
    r"|revision|commit|backend|device|dtype|batch_size"
)
# Tools leave these out when they are at their default, so that absence is a value too.
_DEFAULTED = (
    *("shots", "limit", "dataset", "epochs", "temperature", "generations"),
    *("generation", "system_prompt", "chat_template"),
)


@dataclass(frozen=True, slots=True)
class Figure:
    """One number that was measured on the weights, and how."""

    name: str
    value: float
    higher_is_better: bool | None = None
    samples: int | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    # The share by which the number of samples varies between like runs.
    leeway: float = 0.0
    dataset: str | None = None
    # The least and the most that it can be, where that is known.
    scale: Scale | None = None
    # Its name with the metric's aliases resolved, where it has a metric.
    key: str = ""
    # The declared data sets behind it. `dataset` is only the report's own label.
    data: Used = field(default_factory=Used)
    # Whether it tests a systemic risk.
    is_of_risk: bool = False

    def unlike(self, before: "Figure") -> list[str]:
        """The differences in how the two were measured that make them incomparable."""
        found = []
        if before.data.sets and before.data.digests != self.data.digests:
            found.append(shorten(f"data {before.data.label} then, {self.data.label or 'none'} now"))
        # Where both name their declared data, its digest decides, and what they call it does not.
        labels = {"dataset"} if self.data.is_named and before.data.is_named else set()
        for key in sorted((self.settings.keys() | before.settings.keys()) - labels):
            old, new = before.settings.get(key), self.settings.get(key)
            stated = key in _DEFAULTED or None not in (old, new)
            if stated and not _INCIDENTAL.fullmatch(key.lower()) and _setting(old) != _setting(new):
                found.append(shorten(f"{key} {old or 'unset'} then, {new or 'unset'} now", 120))
        if not labels and before.dataset and plain(before.dataset) != plain(self.dataset or ""):
            found.append(shorten(f"data set {before.dataset} then, {self.dataset or 'unset'} now"))
        count = before.samples
        if count and abs((self.samples or 0) - count) > self.leeway * count:
            found.append(f"{count:,} samples then, {self.samples or 'an unknown number'} now")
        return found

    def rescaled(self, before: "Figure") -> bool:
        """Whether one looks like a share and the other like a percentage."""
        values = self.value, before.value
        # Zero is the same on both scales.
        return 0 not in values and on_two_scales(values, (self.scale, before.scale))


def direction_of(*figures: Figure) -> bool | None:
    """Whether to show higher as better. A figure that tests a risk overrules the others."""
    deciding = [figure for figure in figures if figure.is_of_risk] or figures
    claims = {figure.higher_is_better for figure in deciding} - {None}
    return claims.pop() if len(claims) == 1 else None


def _setting(setting: str | None) -> str | None:
    """A setting in the form in which it is compared, where 5.0 is 5."""
    return setting and re.sub(r"^(\d+)\.0+$", r"\1", setting.strip())


def by_name(figures: Iterable[Figure]) -> dict[str, list[Figure]]:
    """The figures, grouped by the plain spelling of their names."""
    named = defaultdict(list)
    for figure in figures:
        named[plain(figure.name)].append(figure)
    return dict(named)


class Named:
    """Finds figures by any spelling of their name or, failing that, by an alias of their metric."""

    def __init__(self, figures: Iterable[Figure]) -> None:
        figures = list(figures)
        self._by_name = by_name(figures)
        self._by_key: dict[str, list[Figure]] = defaultdict(list)
        for figure in figures:
            if figure.key:
                self._by_key[figure.key].append(figure)

    def like(self, figure: Figure) -> list[Figure]:
        """Those that have this figure's name."""
        return self._by_name.get(plain(figure.name)) or self._by_key.get(figure.key, [])


class Tracked(NamedTuple):
    """A figure under `max_regression`, with what the policy declares of its metric."""

    figure: Figure
    max_regression: float
    higher_is_better: bool | None
    is_scale_declared: bool = False


def compare(baseline: Iterable[Figure], tracked: Sequence[Tracked]) -> tuple[int, list[Reason]]:
    """Hold each figure against the best of the baseline's that were measured in the same way.

    Returns how many were held to a limit that they could have missed, and the reasons.
    """
    reasons: dict[str, Reason] = {}
    unmatched, too_poor = [], []
    before = Named(baseline)
    for figure, most, stated, is_scale_declared in tracked:
        name = figure.name
        peers = [peer for peer in before.like(figure) if not figure.unlike(peer)]
        claims = {run.higher_is_better for run in (figure, *peers)} - {None}
        if not peers:
            unmatched.append(name)
        # Where they disagree, a label on one of the two could turn a loss into a gain.
        elif stated is None and len(claims) != 1:
            message = f"Nothing settles whether a higher {name} is better."
            reasons.setdefault(name, NO_DIRECTION(message, name))
        else:
            sign = 1 if (claims.pop() if stated is None else stated) else -1
            best = sign * max(sign * peer.value for peer in peers)
            if Limit.on_difference(most).is_missed_by(loss := sign * (best - figure.value)):
                reasons[name] = REGRESSED(
                    f"{name} went from {best:.6g} to {figure.value:.6g}: worse by "
                    f"{loss:.6g}, over the limit of {most:g}.",
                    name,
                )
            elif not is_scale_declared and (other := _across_one(figure, peers)):
                message = (
                    f"{name} went from {other.value:.6g} to {figure.value:.6g}: one looks like a "
                    "share, and the other like a percentage."
                )
                reasons.setdefault(name, OTHER_SCALE(message, name))
            elif _is_too_poor(best, sign, most, figure.scale):
                too_poor.append(f"{name} ({best:.6g})")
    found = list(reasons.values())
    if too_poor:
        names = some(list(dict.fromkeys(too_poor)))
        found.append(NO_LIMIT(f"The baseline is too poor to miss max_regression in {names}."))
    if unmatched:
        names = some(list(dict.fromkeys(unmatched)))
        found.append(NOT_COMPARED(f"The baseline has no like result for {names}."))
    return len(tracked) - len(unmatched) - len(too_poor), found


def _across_one(figure: Figure, peers: Iterable[Figure]) -> Figure | None:
    """A peer that is a share where the figure is a percentage, or the reverse."""
    if not figure.value or not figure.scale or figure.scale.high not in (SHARE.high, PERCENT.high):
        return None
    is_share = figure.scale.high == SHARE.high
    # Zero is the same on both scales.
    return next(
        (peer for peer in peers if peer.value and SHARE.holds(max(peer.value, 0)) != is_share), None
    )


def _is_too_poor(best: float, sign: int, most: float, scale: Scale | None) -> bool:
    """Whether the baseline is so near the bad end of its scale that nothing could regress."""
    if not Limit.on_difference(most).can_miss(scale, margin=BAD_MODEL):
        return (
            False  # A limit near the scale's width is the policy's fault, and has its own warning.
        )
    least, greatest = (best - most, None) if sign > 0 else (None, best + most)
    return not Limit(least, greatest, NOISE).can_miss(scale, margin=ANY_RESULT)


def lost(before: Iterable[Figure], now: Iterable[Figure]) -> Iterator[Reason]:
    """A reason for each of the baseline's figures that was not measured again in the same way."""
    named = Named(now)
    for old in before:
        differences = [new.unlike(old) for new in named.like(old)]
        if not differences:
            yield VANISHED(f"The baseline has {old.name}, and this release does not.", old.name)
        elif all(differences):
            nearest = min(differences, key=len)
            how = "; ".join(nearest)
            yield INCOMPARABLE(f"{old.name} was measured in another way: {how}.", old.name)
