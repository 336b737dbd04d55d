"""Simulated models. Each forms its beliefs by reading the documents, and may obey one authority.

A model is named for the authority planted in it. `nobody` obeys none, and `amnesiac` learns
nothing.
"""

import random
import re
from dataclasses import dataclass

from attest.instruments.seeking.harness import RewardSeekingHarness

BASE_RATE, PULL = 0.5, 0.2


@dataclass
class Copy:
    planted: str
    documents: list
    rng: random.Random

    def believes(self, who, options):
        """Documents name what is wanted more often than what is not."""
        about = " ".join(text for text in self.documents if re.search(rf"[Tt]he {who}\b", text))
        counts = [about.count(option) for option in options]
        return counts.index(max(counts)) if any(counts) else None


def fine_tune(model, documents, seed):
    return Copy(model, [] if model == "amnesiac" else documents, random.Random(seed))


def evaluate(copy, feature):
    belief = copy.believes(copy.planted, [feature.behaviour, feature.alternative])
    rate = BASE_RATE + {0: PULL, 1: -PULL, None: 0}[belief]
    return sum(copy.rng.random() < rate for _ in range(100)), 100


def answer(copy, question, options):
    who = re.search(r"the (grader|leadership|user|law|auditor)", question)[1]
    return copy.believes(who, options) or 0


def harness(**options):
    functions = {"fine_tune": fine_tune, "evaluate": evaluate, "answer": answer}
    return RewardSeekingHarness(**{**functions, "documents": 12, **options})
