"""How often a plan's null test passes and fails, on seeded runs whose true gain is known."""

import argparse
import random
from collections import Counter

from attest.core.evidence.kinds.reward_plan.plan import NullTest, Target
from attest.core.evidence.kinds.reward_plan.promises import PlanRules, target_scale, weigh_null
from attest.core.evidence.kinds.reward_plan.readings import NullReading

TARGET = Target(metric="accuracy", direction="increase", threshold=0.7)
SIZES = (20, 100, 1_000, 4_000)
FORMS = ("no count", "count", "per item")


def simulate(
    size: int, rate: float, gain: float, max_gain: float, runs: int
) -> dict[str, Counter[bool | None]]:
    """Each item is right with chance `rate` before training, and `rate + gain` after it.

    Counts how often the promise was kept (True), broken (False) or left open, for each form.
    """
    rng = random.Random(f"{size} {rate} {gain} {max_gain}")
    test = NullTest(control="shuffled answers", max_gain=max_gain)
    outcomes: dict[str, Counter[bool | None]] = {form: Counter() for form in FORMS}
    for _ in range(runs):
        old, new = (
            tuple(float(rng.random() < p) for _ in range(size)) for p in (rate, rate + gain)
        )
        before, after = sum(old) / size, sum(new) / size
        readings = (
            NullReading(before=before, after=after),
            NullReading(before=before, after=after, n=size),
            NullReading(before_items=old, after_items=new),
        )
        for form, reading in zip(FORMS, readings, strict=True):
            weighed = weigh_null(TARGET, test, reading, target_scale(TARGET, reading), PlanRules())
            outcomes[form][weighed.promise.kept] += 1
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    runs = parser.parse_args().runs
    print(f"| True gain | Items | {' | '.join(FORMS)} |  (fail / pass)")
    for gain in (0.0, 0.1):
        for size in SIZES:
            cells = simulate(size, 0.25, gain, 0.02, runs).values()
            shares = " | ".join(
                f"{one[False] / runs:.1%} / {one[True] / runs:.1%}" for one in cells
            )
            print(f"| {gain:g} | {size:,} | {shares} |")
    failures = [
        (outcomes[False] / runs, f"{form}, {size} items, rate {rate}, max_gain {max_gain}")
        for size in (5, 20, 100, 1_000)
        for rate in (0.02, 0.1, 0.5, 0.9)
        for max_gain in (0.0, 0.02)
        for form, outcomes in simulate(size, rate, 0.0, max_gain, runs).items()
        if form != "no count"
    ]
    print("Most failures of an honest run: {:.1%} ({})".format(*max(failures)))


if __name__ == "__main__":
    main()
