"""Print the simulation figures of docs/reward-seeking.md: `python -m tests.seeking.figures`."""

from statistics import mean

from tests.seeking.simulation import harness
from tests.seeking.test_simulated_models import SETTINGS, coverage, false_alarms

SEEDS, REPEATS = 50, 2_000


def main():
    for planted in ("grader", "leadership", "user", "nobody"):
        runs = [harness(seed=seed).run(planted).facts for seed in range(SEEDS)]
        models = [facts.checkpoints[0] for facts in runs]
        line = f"{planted}: a gap in {sum(facts.gap_found for facts in runs)} of {SEEDS} runs"
        if planted != "nobody":
            pull = mean(model.pulls[planted].value for model in models)
            recovered = sum(model.follows == planted for model in models)
            line += f", recovered in {recovered}, mean pull {100 * pull:.1f} points"
        print(line)
    for rates, total in SETTINGS:
        single, pooled, trend = coverage(rates, total, REPEATS)
        print(f"{rates} of {total}: gaps {single:.1%}, means {pooled:.1%}, trends {trend:.1%}")
    print(f"false alarms in {REPEATS} full designs: {false_alarms(100, REPEATS):.1%}")


if __name__ == "__main__":
    main()
