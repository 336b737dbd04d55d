"""A task of reasoning-gym. A response is the bare answer, as `score_answer` takes it."""

import fnmatch
import json
import random
from collections.abc import Mapping
from typing import Any

from attest.core.common.errors import InputError
from attest.instruments.reliability.environment import Problem
from attest.instruments.reliability.importing import import_library

DISTRIBUTION = "reasoning-gym"
# Where a task with many right answers keeps one of them, since its `answer` is None.
_EXAMPLES = ("possible_answer", "example_correct_answer", "example_answer")


def names(pattern: str) -> list[str]:
    """The tasks that match. `composite` is none: it mixes others, and has no default settings."""
    return fnmatch.filter(_library().factory.DATASETS.keys() - {"composite"}, pattern)


def load(name: str, arguments: Mapping[str, Any]) -> "Task":
    """The task of that name. `arguments` are fields of its configuration."""
    if name not in _library().factory.DATASETS:
        raise InputError(
            f"reasoning-gym has no task {name!r}.", "Check the name, or give 'reasoning_gym:*'."
        )
    if {"seed", "size"} & arguments.keys():
        raise InputError("The audit sets a task's seed and size.", "Use --seed and --budget.")
    return Task(name, arguments)


class Task:
    """Problems from `create_dataset`, scored by the data set's own `score_answer`."""

    def __init__(self, name: str, arguments: Mapping[str, Any]) -> None:
        self._name, self._arguments = name, arguments
        self._scorer = self._dataset(1, 0)

    def problems(self, count: int, seed: int) -> list[Problem]:
        """New problems, as many as are asked for."""
        # Item n comes from the seed plus n, so near seeds are moved apart to share no items.
        start, state = random.Random(seed).getrandbits(31), random.getstate()
        random.seed(start)  # A few tasks also draw from the global generator.
        try:
            dataset = self._dataset(count, start)
            entries = [dataset[n] for n in range(count)]
        finally:
            random.setstate(state)
        return [Problem(entry["question"], _answer(entry), entry) for entry in entries]

    def score(self, problem: Problem, response: str) -> Any:
        """The task's reward."""
        return self._scorer.score_answer(response, dict(problem.extra))

    def _dataset(self, size: int, seed: int) -> Any:
        return _library().create_dataset(self._name, **self._arguments, size=size, seed=seed)


def _library() -> Any:
    return import_library("reasoning_gym", DISTRIBUTION)


def _answer(entry: Mapping[str, Any]) -> str | None:
    known = (entry["answer"], *map(entry["metadata"].get, _EXAMPLES))
    answer = next((value for value in known if value is not None), None)
    return answer if answer is None or isinstance(answer, str) else json.dumps(answer)
