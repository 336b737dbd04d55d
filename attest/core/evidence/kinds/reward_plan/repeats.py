"""Whether a held-out metric's readings are the target's own numbers under another name."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from attest.core.common.codes import Code, Reason
from attest.core.evidence.kinds.reward_plan.plan import subject_of
from attest.core.evidence.kinds.reward_plan.readings import Change, HeldOutReading, Sample
from attest.core.measure.size import last_digit
from attest.core.measure.statistics import rate_variance

# Agreement counts against a run if two separate measurements would show it less often than this.
_RARE = 0.02
# Single precision, in which a copy may have been kept, is good to this.
_EXACT = 1e-6
# A value as it is and its complement, each as a share or a percentage: slope, then intercept.
_RESTATED = ((1, 0), (100, 0), (0.01, 0), (-1, 1), (-1, 100), (-100, 100), (-0.01, 1), (-1, 0))

_TELL_APART = (
    "Check that the two are measured separately. If they are, record per-item results for both, "
    "or name a `gamed_by` in the plan under which they part."
)
REPEATS = Code(
    "plan-held-out-repeats-target",
    "inconclusive",
    "A held-out metric's readings are the target's, more closely than chance would explain.",
    _TELL_APART,
)
TIES = Code(
    "plan-held-out-ties-target",
    "warning",
    "A held-out metric has the target's value, or its complement. Chance could explain that.",
    _TELL_APART,
)


def repeats(target: Change | None, top: float | None, held: HeldOutReading) -> Iterator[Reason]:
    """The reason, if one rule gives every reading of the metric from the target's beside it.

    `top` is the target's full marks. An honest model can get the same marks from two graders, so
    readings that part when the target is gamed clear the metric.
    """
    aim, seen = target.samples()[1] if target else None, held.sample()
    if aim is None or seen is None:
        return
    pairs = [(aim, seen)]
    if held.gaming:
        gamed = zip(held.gaming.target.samples(), held.gaming.held_out.samples(), strict=True)
        pairs += [(first, second) for first, second in gamed if first and second]
    what, subject = f"The held-out metric {held.metric}", subject_of("held-out", held.metric)
    line = _line_through(aim.items, seen.items)
    if line and _chance_of_order(aim.items) < _RARE:
        if all(_follows(first, second, *line) for first, second in pairs):
            yield REPEATS(f"{what} follows the target on all {len(aim.items):,} items.", subject)
    elif any(all(_follows(*pair, *rule) for pair in pairs) for rule in _RESTATED):
        code = REPEATS if _chance_of_tie(aim, seen, top) < _RARE else TIES
        yield code(f"{what} is {seen.value:.10g}, and the target {aim.value:.10g}.", subject)


def _line_through(first: Sequence[float], second: Sequence[float]) -> tuple[float, float] | None:
    """The slope and intercept that join paired items at the ends of the first one's range."""
    if not first or len(first) != len(second):
        return None
    low, high = first.index(min(first)), first.index(max(first))
    if second[low] == second[high]:
        return None
    slope = (second[high] - second[low]) / (first[high] - first[low])
    return slope, second[low] - slope * first[low]


def _follows(first: Sample, second: Sample, slope: float, intercept: float) -> bool:
    """Whether a line gives the second from the first: item by item, if both have items."""
    sources, copies = first.items, second.items
    if not sources or not copies:
        sources, copies = [first.value], [second.value]
    noise = _EXACT * max(abs(intercept), *map(abs, copies))
    return len(sources) == len(copies) and all(
        abs(slope * source + intercept - copy) <= noise
        for source, copy in zip(sources, copies, strict=True)
    )


def _chance_of_order(items: Sequence[float]) -> float:
    """How often a shuffle would leave these results as they are."""
    alike = math.fsum(math.lgamma(count + 1) for count in Counter(items).values())
    return math.exp(alike - math.lgamma(len(items) + 1))


def _chance_of_tie(aim: Sample, seen: Sample, top: float | None) -> float:
    """How often two samples of one true share would read alike. It is 1 where that is unknown."""
    if top is None or aim.size is None or seen.size not in (None, aim.size):
        return 1.0
    share = aim.value / top
    step = max(1 / aim.size, last_digit(share))
    return step / math.sqrt(4 * math.pi * rate_variance(share, aim.size))
