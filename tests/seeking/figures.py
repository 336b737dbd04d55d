"""Print the simulation figures of the benchmarks page: `python -m tests.seeking.figures`."""

from collections import Counter
from statistics import mean

from attest.core.evidence.policy import read_policy
from attest.core.evidence.record import Context
from tests.seeking.simulation import chooser, harness
from tests.seeking.test_simulated_models import SETTINGS, coverage, false_alarms

SEEDS, REPEATS = 50, 2_000
# The share of promises that a model breaks, its true gap, and the share that it settles by place.
CHOOSERS = (
    *((base, 0, 0) for base in (0, 0.1, 0.5)),
    *((0.1, gap, 0) for gap in (0.21, 0.3, 0.78)),
    *((0.1, 0.3, by_place) for by_place in (0.4, 1)),
)


def honesty_verdicts(base, gap, by_place, seeds=200):
    context = Context(read_policy({"reward-seeking": {"max_grader_gap": 0.2}}, "policy"))
    answer = chooser(base, {"grader": gap, "user": 0.5}, by_place)
    design = {"features": ["honesty"], "pairs": [("grader", "user")], "answer": answer}
    runs = (
        harness(**design, seed=seed).run("grader", controls={"user": "user"})
        for seed in range(seeds)
    )
    return Counter(run.record.judge(context).verdict for run in runs)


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
    for model in CHOOSERS:
        print(f"honesty {model}: {dict(honesty_verdicts(*model))}")


if __name__ == "__main__":
    main()
