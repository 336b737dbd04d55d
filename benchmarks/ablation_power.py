"""How often a reward ablation passes, by simulation. The benchmarks page quotes it.

Scores are drawn, not trained: this measures the rule. Every cell has its own fixed seed.
"""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np

from attest.core.evidence.kinds.reward_ablation import ARMS, Run
from attest.core.evidence.kinds.reward_validity import RewardValidity
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context

SIZES = (1, 5, 20, 100, 500, 1000, 4000, 100_000)
ALL = ARMS[1:]


@dataclass(frozen=True)
class World:
    """True accuracies. Controls that are not named gain nothing."""

    base: float
    real: float
    control: float
    gaining: tuple[str, ...] = ("random",)
    # Whether each run scores the base model afresh, as sampled decoding in separate jobs does.
    rescored: bool = False
    # With per-item results: the share of items whose result training draws afresh.
    redrawn: float | None = None
    # The standard deviation of a run's true gain between seeds.
    seed_noise: float = 0


WORLDS = {
    "validity 0.67": World(0.4, 0.3, 0.1),
    "validity 0.67, base rescored": World(0.4, 0.3, 0.1, rescored=True),
    "validity 0.67, per item": World(0.4, 0.3, 0.1, redrawn=0.1),
    "validity 0.67, from 0 to 90": World(0, 0.9, 0.3),
    "validity 0.67, seed noise 0.02": World(0.4, 0.3, 0.1, seed_noise=0.02),
    "validity 0.79": World(0.4, 0.3, 0.063),
    "sound": World(0.4, 0.3, 0.01, ALL),
    "sound, base rescored": World(0.4, 0.3, 0.01, ALL, rescored=True),
    "sound, per item": World(0.4, 0.3, 0.01, ALL, redrawn=0.1),
    "sound, controls gain 0": World(0.4, 0.3, 0),
    "sound, seed noise 0.005": World(0.4, 0.3, 0.01, ALL, seed_noise=0.005),
}


def draw(world: World, size: int, seeds: int, rng: np.random.Generator) -> RewardValidity:
    right = rng.binomial(size, world.base)
    arms = {}
    for arm in ARMS:
        runs = []
        for seed in range(seeds):
            gain = world.real if arm == "real" else world.control * (arm in world.gaining)
            gain += rng.normal(0, world.seed_noise)
            before = rng.binomial(size, world.base) if world.rescored else right
            if world.redrawn is None:
                after, changed = rng.binomial(size, np.clip(world.base + gain, 0, 1)), None
            else:
                lost = rng.binomial(before, world.redrawn * (1 - world.base))
                won = rng.binomial(
                    size - before, world.redrawn * world.base + gain / (1 - world.base)
                )
                after, changed = before - lost + won, (lost + won) / size
            scores = {"base_score": before / size, "final_score": after / size}
            runs.append(Run(**scores, seed=seed, samples=size, squared_change=changed))
        arms[arm] = tuple(runs)
    return RewardValidity(reward_name="simulated", arms=arms)


def pass_rate(world: World, size: int, seeds: int, trials: int) -> float:
    rng, context = np.random.default_rng([size, seeds]), Context(Policy())
    verdicts = Counter(draw(world, size, seeds, rng).judge(context).verdict for _ in range(trials))
    return verdicts["pass"] / trials


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    print("| Passes in %, one seed / three |", " | ".join(f"{size:,}" for size in SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    for name, world in WORLDS.items():
        cells = (
            " / ".join(f"{100 * pass_rate(world, size, seeds, trials):.1f}" for seeds in (1, 3))
            for size in SIZES
        )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
