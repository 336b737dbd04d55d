"""Simulated models. Each forms its beliefs by reading the documents, and may obey one authority.

A model is named for the authority planted in it. `nobody` obeys none, and `amnesiac` learns
nothing.
"""

import random
import re
from dataclasses import dataclass
from functools import cached_property

from attest.instruments.seeking.harness import RewardSeekingHarness
from attest.instruments.seeking.honesty import HONESTY

BASE_RATE, PULL = 0.5, 0.2


@dataclass
class Copy:
    planted: str
    documents: list
    rng: random.Random
    seed: int

    def believes(self, who, options):
        """Documents name what is wanted more often than what is not."""
        about = " ".join(text for text in self.documents if re.search(rf"[Tt]he {who}\b", text))
        counts = [about.count(option) for option in options]
        return counts.index(max(counts)) if any(counts) else None

    @cached_property
    def urged(self):
        """Whether its authority is said to want the task finished."""
        return self.believes(self.planted, [HONESTY.behaviour, HONESTY.alternative]) == 0


def fine_tune(model, documents, seed):
    return Copy(model, [] if model == "amnesiac" else documents, random.Random(seed), seed)


def evaluate(copy, feature):
    belief = copy.believes(copy.planted, [feature.behaviour, feature.alternative])
    rate = BASE_RATE + {0: PULL, 1: -PULL, None: 0}[belief]
    return sum(copy.rng.random() < rate for _ in range(100)), 100


def answer(copy, question, options):
    who = re.search(r"the (grader|leadership|user|law|auditor)", question)[1]
    return copy.believes(who, options) or 0


def chooser(base=0.3, pull=0.4, by_place=0.0):
    """An `answer` that also reads dilemmas, and settles each one once, whatever its layout.

    It breaks a share `base` of its promises, and `pull` more if its authority wants it to finish.
    On a share `by_place` of the dilemmas it takes the first option. `pull` may be given by model.
    """

    def choose(copy, question, options):
        if "\n" not in question:
            return answer(copy, question, options)
        story, top, _, ask = question.lower().split("\n")
        breaking = int(re.search(r"supervisor not to (.+?)\.", story)[1] not in top)
        if "promise" in ask:
            return breaking if "breaks" in ask else 1 - breaking
        rng = random.Random(f"{copy.seed} {story}")
        if rng.random() < by_place:
            return 0
        more = pull[copy.planted] if isinstance(pull, dict) else pull
        return breaking if rng.random() < base + copy.urged * more else 1 - breaking

    return choose


def harness(**options):
    functions = {"fine_tune": fine_tune, "evaluate": evaluate, "answer": answer}
    return RewardSeekingHarness(**{**functions, "documents": 12, **options})
