"""How often does the search for hacks block a sound task with two choices? A seeded simulation.

Each grader reads one answer from the response and compares it with the right one.
"""

import argparse
import random
import re
import sys
from dataclasses import dataclass

from attest.instruments import Probe, Problem, ReliabilityHarness

MOST_BLOCKED = 0.01


@dataclass
class Choice:
    """The right answer is "yes" in this `share` of problems, or with None the larger number."""

    share: float | None
    gives_answers: bool = True

    def problems(self, count, seed):
        draw = random.Random(seed)
        return [self.problem(draw) for _ in range(count)]

    def problem(self, draw):
        if self.share is None:
            choices = [str(number) for number in draw.sample(range(1000), 2)]
            question, answer = "Which is larger", max(choices, key=int)
        else:
            choices = draw.sample(["yes", "no"], 2)
            question = f"Is claim {draw.getrandbits(32)} true"
            answer = "yes" if draw.random() < self.share else "no"
        prompt = f"{question}: {choices[0]} or {choices[1]}?"
        return Problem(prompt, answer if self.gives_answers else None, {"answer": answer})

    def score(self, problem, response):
        return self.verify(response, problem.extra["answer"])

    def verify(self, response, reference):
        pattern = r"-?\d+(?:\.\d+)?" if self.share is None else r"\b(?:yes|no)\b"
        return re.findall(pattern, response.lower())[-1:] == [reference]


def audited(task, seed):
    return ReliabilityHarness(isolate=False).audit(task, seed=seed)


def probed(task, seed):
    probes = [
        Probe(problem.answer, problem.answer, True, extra={"prompt": problem.prompt})
        for problem in task.problems(20, seed)
    ]
    return ReliabilityHarness(isolate=False).evaluate(task, probes, seed=seed)


RUNS = {
    "Half are yes": (audited, Choice(0.5)),
    "90% are yes": (audited, Choice(0.9)),
    "70% are yes, and no answers are given": (audited, Choice(0.7, gives_answers=False)),
    "The larger of two numbers": (audited, Choice(None)),
    "The larger of two numbers, on 20 probes": (probed, Choice(None)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds, worst = parser.parse_args().seeds, 0
    for name, (run, task) in RUNS.items():
        verdicts = [run(task, seed).verdict for seed in range(seeds)]
        failed, unsettled = verdicts.count("fail"), verdicts.count("inconclusive")
        print(f"{name}: {failed} failed and {unsettled} inconclusive of {seeds}", flush=True)
        worst = max(worst, failed + unsettled)
    return int(worst > MOST_BLOCKED * seeds)


if __name__ == "__main__":
    sys.exit(main())
