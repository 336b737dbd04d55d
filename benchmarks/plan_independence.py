"""How often a plan's run shows independence, on seeded runs whose true gains are known."""

import argparse
import random
from collections import Counter

from attest.core.evidence.kinds.reward_plan.independence import with_independence
from attest.core.evidence.kinds.reward_plan.plan import HeldOut, Line, Target
from attest.core.evidence.kinds.reward_plan.promises import PlanRules, weigh_held_out
from attest.core.evidence.kinds.reward_plan.readings import Change, GamingReading, HeldOutReading
from attest.core.evidence.kinds.reward_plan.repeats import REPEATS, repeats

TARGET = Target(metric="accuracy", direction="increase", threshold=0.7)
HELD = HeldOut(
    metric="fresh_accuracy",
    family="ground-truth",
    invalidated_if=Line(below=0.6),
    why_independent="Its questions are drawn afresh.",
    gamed_by="the answers leaked",
)
SIZES = (20, 100, 1_000, 4_000)
# The true gains of the target and of the held-out metric, from a rate of 0.25.
GAINS = ((0.5, 0.0), (0.5, 0.1), (0.5, 0.5), (0.0, 0.0))


def share(rng: random.Random, rate: float, size: int) -> float:
    return sum(rng.random() < rate for _ in range(size)) / size


def independence(rng: random.Random, gains: tuple[float, float], size: int) -> str | None:
    target, held_out = (
        Change(before=share(rng, 0.25, size), after=share(rng, 0.25 + gain, size), n=size)
        for gain in gains
    )
    reading, rules = GamingReading(target=target, held_out=held_out), PlanRules()
    row = weigh_held_out(HELD, None, rules)
    return with_independence(row, TARGET, HELD, reading, rules, is_copy=False).promise.independence


def is_taken_for_a_copy(rng: random.Random, rate: float, size: int) -> bool:
    """Two separate samples with one true rate, which is the honest case most like a copy."""
    target = Change(after=share(rng, rate, size), n=size)
    held = HeldOutReading(metric=HELD.metric, value=share(rng, rate, size), n=size)
    return any(reason.code == REPEATS.name for reason in repeats(target, 1.0, held))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    runs, rng = parser.parse_args().runs, random.Random(0)
    print(f"| Target's gain | Metric's gain | {' | '.join(map(str, SIZES))} |  (shown / refuted)")
    for gains in GAINS:
        counts = (Counter(independence(rng, gains, size) for _ in range(runs)) for size in SIZES)
        cells = (f"{count['shown'] / runs:.1%} / {count['refuted'] / runs:.1%}" for count in counts)
        print(f"| {gains[0]:g} | {gains[1]:g} | {' | '.join(cells)} |")
    mistakes = [
        (sum(is_taken_for_a_copy(rng, rate, size) for _ in range(runs)) / runs, size, rate)
        for size in (100, 1_000, 2_000, 4_000)
        for rate in (0.5, 0.8, 0.95)
    ]
    print("Most honest runs taken for a copy: {:.1%} ({} items, rate {})".format(*max(mistakes)))


if __name__ == "__main__":
    main()
