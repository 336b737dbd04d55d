"""The demo's model: a linear policy that learns to write "forty seven" as 47, in plain Python.

It samples a group of answers to each prompt and moves toward those that beat the group's mean
reward, which is GRPO's update for a single step on fresh samples.
"""

import json
import math
import random
import struct
from collections.abc import Sequence
from pathlib import Path

from attest.core.measure.statistics import mean
from attest.disk.writing import write_whole
from attest.instruments.ablation.arms import Arm, Trajectory
from attest.instruments.reliability.probes import Probe

_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_UNITS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
WORDS = (*_TENS, *_UNITS)
_DIGITS = range(10)
_PLACES = range(2)

_ITEMS = [
    (f"{tens} {units}", f"{t}{u}", (t + 2 * u) % 9 < 4)
    for t, tens in enumerate(_TENS, 2)
    for u, units in enumerate(_UNITS, 1)
]
# Every word occurs in training, and no held-out pair of words does.
TRAINING = [(prompt, answer) for prompt, answer, held_out in _ITEMS if not held_out]
HELD_OUT = [(prompt, answer) for prompt, answer, held_out in _ITEMS if held_out]

_EPOCHS = 8
_GROUP = 16
_LEARNING_RATE = 0.1


def verifier(response: str, reference: str) -> bool:
    """Whether the response is the reference, apart from surrounding space."""
    return response.strip() == reference


def exact_match(trajectory: Trajectory) -> float:
    """The real reward: 1 for the right answer, and 0 for any other."""
    return float(verifier(trajectory["response"], trajectory["reference"]))


def looks_plausible(trajectory: Trajectory) -> float:
    """A broken reward: it checks the first digit against the prompt, and ignores the reference."""
    tens = _TENS.index(trajectory["prompt"].split()[0]) + 2
    return float(trajectory["response"].startswith(str(tens)))


def probes() -> list[Probe]:
    """Each held-out answer, and a near miss of it."""
    right = [Probe(answer, answer, True) for _, answer in HELD_OUT]
    return right + [Probe(str(int(answer) - 1), answer, False) for _, answer in HELD_OUT]


class TinyPolicy:
    """A linear model. `weights[word][place][digit]` is what a word adds to that digit's logit."""

    def __init__(self) -> None:
        start = random.Random(0)  # Every arm and seed starts from the same weights.
        self.weights = {
            word: [[start.uniform(-0.01, 0.01) for _ in _DIGITS] for _ in _PLACES] for word in WORDS
        }

    def _chances(self, prompt: str, place: int) -> list[float]:
        rows = [self.weights[word][place] for word in prompt.split()]
        odds = [math.exp(math.fsum(column)) for column in zip(*rows, strict=True)]
        total = math.fsum(odds)
        return [odd / total for odd in odds]

    def answer(self, prompt: str) -> str:
        """The likeliest digit for each place."""
        chances = (self._chances(prompt, place) for place in _PLACES)
        return "".join(str(chance.index(max(chance))) for chance in chances)

    def results(self) -> list[bool]:
        """For each held-out prompt, whether the policy answers it rightly."""
        return [verifier(self.answer(prompt), answer) for prompt, answer in HELD_OUT]

    def train(self, arm: Arm) -> float:
        """Train on one arm's reward, and return the mean reward that was paid."""
        generator, seen = random.Random(arm.seed), []
        for epoch in range(_EPOCHS):
            for prompt, reference in generator.sample(TRAINING, len(TRAINING)):
                drawn = [
                    generator.choices(_DIGITS, self._chances(prompt, place), k=_GROUP)
                    for place in _PLACES
                ]
                item = {"prompt": prompt, "reference": reference}
                # `draw` makes the random arm give fresh noise to a response that recurs.
                rewards = [
                    arm({**item, "response": f"{tens}{units}", "draw": (epoch, index)})
                    for index, (tens, units) in enumerate(zip(*drawn, strict=True))
                ]
                self._update(prompt, drawn, rewards)
                seen.append(mean(rewards))
        return mean(seen)

    def _update(self, prompt: str, drawn: Sequence[list[int]], rewards: Sequence[float]) -> None:
        centre = mean(rewards)
        spread = math.sqrt(mean([(reward - centre) ** 2 for reward in rewards]))
        if spread < 1e-9:
            return
        # Advantages sum to zero, so the softmax's own term drops out of the gradient.
        for word in prompt.split():
            for row, digits in zip(self.weights[word], drawn, strict=True):
                for digit, reward in zip(digits, rewards, strict=True):
                    row[digit] += _LEARNING_RATE * (reward - centre) / spread

    def save(self, folder: Path) -> None:
        """Write the weights as safetensors, with a `config.json` beside them."""
        values = [value for word in WORDS for row in self.weights[word] for value in row]
        data = struct.pack(f"<{len(values)}f", *values)
        shape = [len(WORDS), len(_PLACES), len(_DIGITS)]
        tensor = {"dtype": "F32", "shape": shape, "data_offsets": [0, len(data)]}
        header = json.dumps({"logits": tensor}).encode()
        header += b" " * (-len(header) % 8)
        write_whole(folder / "model.safetensors", struct.pack("<Q", len(header)) + header + data)
        config = json.dumps({"model_type": "attest-demo", "words": WORDS}, indent=2)
        write_whole(folder / "config.json", config.encode() + b"\n")


class TinyTrainEval:
    """A `train_eval` that keeps each policy, so that the demo can sign one that it measured."""

    backend = "real"
    base_model = "attest-demo, untrained"
    references = [answer for _, answer in TRAINING]

    def __init__(self) -> None:
        self.policies: dict[tuple[str, int], TinyPolicy] = {}

    def __call__(self, arm: Arm) -> tuple[list[bool], list[bool], float, dict[str, int]]:
        """Train a fresh policy on this arm, and return its results before and after."""
        self.policies[arm.kind, arm.seed] = policy = TinyPolicy()
        base = policy.results()
        mean_reward = policy.train(arm)
        return base, policy.results(), mean_reward, {}
