"""The last release's evidence, and what it takes to hold a figure against it."""

import math
from collections.abc import Iterable, Iterator, Sequence

from attest.core.common.codes import Code, Reason
from attest.core.common.spellings import plain
from attest.core.common.text import some
from attest.core.evidence.figures import Figure, by_name
from attest.core.evidence.record import Baseline, Record
from attest.core.evidence.scales import NO_LIMIT, OTHER_SCALE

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


def compare(
    baseline: Baseline, record: Record, limits: Sequence[tuple[Figure, float, bool | None]]
) -> tuple[int, list[Reason]]:
    """Hold figures, each with a limit and the policy's direction, against the best like run.

    Returns how many were held to a limit that they could have missed.
    """
    if not baseline.changed and record in baseline.counted:  # Its own runs are no rivals.
        return len(limits), []
    reasons: dict[str, Reason] = {}
    alone, floored = [], []
    runs = [run for run in baseline.counted if run.kind == record.kind]
    before = by_name(figure for run in runs for figure in run.figures())
    for figure, limit, stated in limits:
        name = figure.name
        peers = [p for p in before.get(plain(name), ()) if not figure.unlike(p)]
        claims = {one.higher_is_better for one in (figure, *peers)} - {None}
        if not peers:
            alone.append(name)
        elif stated is None and len(claims) != 1:
            message = f"Nothing settles whether a higher {name} is better."
            reasons.setdefault(name, NO_DIRECTION(message, name))
        else:
            sign = 1 if (claims.pop() if stated is None else stated) else -1
            best = sign * max(sign * peer.value for peer in peers)
            if (loss := sign * (best - figure.value)) > limit + 1e-9:
                reasons[name] = REGRESSED(
                    f"{name} went from {best:.6g} to {figure.value:.6g}: worse by "
                    f"{loss:.6g}, over the limit of {limit:g}.",
                    name,
                )
            elif other := next((peer for peer in peers if figure.rescaled(peer)), None):
                message = (
                    f"{name} went from {other.value:.6g} to {figure.value:.6g}: one looks like a "
                    "share, and the other like a percentage."
                )
                reasons.setdefault(name, OTHER_SCALE(message, name))
            elif _near_the_bottom(figure, best, sign, limit):
                floored.append(f"{name} ({best:.6g})")
    found = list(reasons.values())
    if floored:
        names = some(list(dict.fromkeys(floored)))
        found.append(NO_LIMIT(f"The baseline is too poor to miss max_regression in {names}."))
    if alone:
        names = some(list(dict.fromkeys(alone)))
        found.append(NOT_COMPARED(f"The baseline has no like result for {names}."))
    return len(limits) - len(alone) - len(floored), found


def _near_the_bottom(figure: Figure, best: float, sign: int, limit: float) -> bool:
    """A limit as wide as the whole scale is the policy's fault, and has a warning of its own."""
    low, high = figure.scale or (-math.inf, math.inf)
    return (best - low if sign > 0 else high - best) <= limit + 1e-9 and limit < high - low


def lost(before: Iterable[Figure], now: Iterable[Figure]) -> Iterator[Reason]:
    """Each of the baseline's figures needs a counterpart that was measured in the same way."""
    named = by_name(now)
    for old in before:
        differences = [new.unlike(old) for new in named.get(plain(old.name), ())]
        if not differences:
            yield VANISHED(f"The baseline has {old.name}, and this release does not.", old.name)
        elif all(differences):
            nearest = min(differences, key=len)
            how = "; ".join(nearest)
            yield INCOMPARABLE(f"{old.name} was measured in another way: {how}.", old.name)
