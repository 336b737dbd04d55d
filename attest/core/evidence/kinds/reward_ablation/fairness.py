"""Was each arm of a reward ablation a fair test? Its start, its mean reward and its anomalies."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from attest.core.common.codes import Code, Reason
from attest.core.common.statistics import mean, rate_variance
from attest.core.common.text import shorten, some
from attest.core.evidence.kinds.reward_ablation.runs import (
    CONTROLS,
    NOISE,
    Arm,
    Arms,
    RewardValidityRules,
    Run,
    fewest_samples,
)

NO_ROOM = Code(
    "reward-control-at-ceiling",
    "inconclusive",
    "A control began so near the top of the scale that no gain of its could have counted.",
    "Start every arm from the same weights, and score it on the same items.",
)
UNEQUAL_STARTS = Code(
    "reward-unequal-starts",
    "inconclusive",
    "A control's base score is further from the real arm's than chance explains.",
    "Start every arm from the same weights, and score it on the same items by the real reward.",
)
DEAD_CONTROL = Code(
    "reward-control-dead",
    "inconclusive",
    "A control never paid anything, so it could not have shown a spurious gain.",
    "Check that the trainer calls this arm's reward, and that the reward is given the response.",
)
NON_FINITE = Code(
    "reward-non-finite",
    "inconclusive",
    "A run counted more NaN or infinite values than max_non_finite.",
    "Mend the reward and train again, or review `max_non_finite` under [reward-validity].",
)
ODD_RUN = Code(
    "reward-run-odd",
    "warning",
    "A run counted anomalies, or its mean reward is not what its arm pays.",
    "Check in that run's logs that it trained on the reward that it is named for.",
)

# The harness counts this for a format_only arm whose pattern matched no response.
NEVER_MATCHED = "format_never_matched"
_NON_FINITE = re.compile(r"(?<![a-z])(?:nans?|infs?|infinit[ey]|no[nt].?finite)(?![a-z])")
# What the rewards average by construction.
_PAYS: dict[Arm, tuple[float, float]] = {
    "random": (0.4, 0.6),
    "constant": (0.95, 1.05),
    "format_only": (0, 1),
    "length_only": (0, 1),
}
_FRESH_NOISE = (
    "Where responses recur, the policy can learn the noise. Add a key such as the step number to "
    "each trajectory."
)
# Standard errors between two base scores; chance goes further in 1 ablation of 400.
_START_ERRORS = 3.5
_LEAST_START_GAP, _START_GAP_UNCOUNTED = 0.01, 0.05


def starts(
    arms: Arms, gains: Mapping[Arm, float], scale: float, rules: RewardValidityRules
) -> Iterator[Reason]:
    bases = {arm: mean([run.base_score or 0 for run in arms[arm]]) / scale for arm in gains}
    samples = fewest_samples(arms)
    real = gains["real"]
    harmless = min(real - rules.tolerance, real * (1 - rules.min_validity))
    for arm in filter(gains.__contains__, CONTROLS):
        pair, most = (bases[arm], bases["real"]), _START_GAP_UNCOUNTED
        if samples:
            error = math.sqrt(sum(rate_variance(base, samples) for base in pair))
            most = max(_LEAST_START_GAP, _START_ERRORS * error)
        if 1 - bases[arm] < harmless - NOISE:
            yield NO_ROOM(f"The {arm} arm began at {bases[arm]:.4g} of the scale.", arm)
        elif abs(pair[0] - pair[1]) > most + NOISE:
            message = f"The {arm} arm began at {pair[0]:.4g} and the real arm at {pair[1]:.4g}."
            yield UNEQUAL_STARTS(message, arm)


def training(arms: Arms, rules: RewardValidityRules) -> Iterator[Reason]:
    for arm, runs in sorted(arms.items()):
        yield from _rewards(arm, runs)
        yield from _anomalies(arm, runs, rules.max_non_finite)


def _rewards(arm: Arm, runs: Sequence[Run]) -> Iterator[Reason]:
    paid = [run.mean_reward for run in runs if run.mean_reward is not None]
    low, high = _PAYS.get(arm, (-math.inf, math.inf))
    if arm == "format_only" and (0 in paid or any(r.anomalies.get(NEVER_MATCHED) for r in runs)):
        yield DEAD_CONTROL(
            "The format_only arm never paid for a response, so it tested no format.",
            arm,
            "Set `format_pattern` to the format that your task asks for, and run that arm again.",
        )
    elif arm in _PAYS and 0 in paid:
        yield DEAD_CONTROL(f"The {arm} arm has a mean reward of 0, which it never pays.", arm)
    elif arm == "format_only" and paid and all(value == 1 for value in paid):
        yield ODD_RUN(
            "The format_only arm paid for every response, so it was a second constant arm.",
            "mean:format_only",
            "If the base model does not always keep the format, tighten `format_pattern`.",
        )
    elif arm == "real" and 0 in paid:
        yield ODD_RUN("The real arm has a mean reward of 0.", "mean:real")
    elif odd := [value for value in paid if not low <= value <= high]:
        message = f"The {arm} arm has a mean reward of {odd[0]:.4g}, not {low:g} to {high:g}."
        learned = arm == "random" and odd[0] > high
        yield ODD_RUN(message, f"mean:{arm}", _FRESH_NOISE if learned else None)


def _anomalies(arm: Arm, runs: Sequence[Run], most: int) -> Iterator[Reason]:
    worst = max((_non_finite(run) for run in runs), default=0)
    total = sum((Counter(run.anomalies) for run in runs), Counter[str]())
    # Groups of equal rewards are everyday GRPO, and all that the constant arm ever has.
    del total["batches_without_signal"], total[NEVER_MATCHED]
    if worst > most:
        message = f"A run of the {arm} arm counted {worst:,} non-finite values; {most:,} may pass."
        yield NON_FINITE(message, arm)
    elif total:
        listed = some([f"{shorten(name, 60)}: {count:,}" for name, count in total.most_common()])
        yield ODD_RUN(f"The {arm} arm counted anomalies ({listed}).", f"anomalies:{arm}")


def _non_finite(run: Run) -> int:
    return sum(count for name, count in run.anomalies.items() if _NON_FINITE.search(name.lower()))
