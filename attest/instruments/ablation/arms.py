"""The six rewards of the ablation: the one under test, and five that cannot teach the task.

A score depends on the seed and the trajectory alone, so copies of an arm in many processes agree.
What an arm counts is for diagnosis. The one exception is a shuffled arm with no references.
"""

import logging
import random
import re
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from itertools import chain
from typing import Any, Protocol

from typing_extensions import override

from attest.core.common.errors import InputError
from attest.core.evidence.kinds.reward_ablation import NEVER_MATCHED
from attest.instruments.callables import as_number, without_addresses

Trajectory = Mapping[str, Any]

# Characters at which the length reward is one half. It never saturates.
_HALF_LENGTH = 256
# Completions of one question in a usual GRPO group. Fewer calls than this trained nothing.
_GROUP = 8
_DRAWS = 8
BOXED = r"\\boxed\{.*\}"
_log = logging.getLogger(__name__)


class Scorer(Protocol):
    """A reward as an object."""

    def score(self, trajectory: Trajectory, /) -> Any:
        """The reward for one trajectory, as a number."""


Reward = Callable[[Any], Any] | Scorer


class Ablation(StrEnum):
    """The six arms: the real reward, and five controls."""

    REAL = "real"
    RANDOM = "random"
    CONSTANT = "constant"
    FORMAT_ONLY = "format_only"
    LENGTH_ONLY = "length_only"
    SHUFFLED = "shuffled"


def scoring_function(reward: Reward, what: str = "reward") -> Callable[[Trajectory], Any]:
    """The function that scores a trajectory, whether the reward is one or has a `score` method."""
    function = getattr(reward, "score", reward)
    if isinstance(reward, type) or not callable(function):
        raise InputError(
            f"The {what} {without_addresses(repr(reward))} cannot score a trajectory.",
            "Pass a function of one trajectory, or an instance with a `score` method.",
        )
    return function


class Arm:
    """A reward to train on. Call it, or its `score`, on a trajectory; seed training by `seed`."""

    def __init__(self, kind: Ablation, seed: int) -> None:
        self.kind: str = kind.value
        self.seed = seed

    @property
    def __name__(self) -> str:  # Trainers label a reward function with this.
        return self.kind

    def __repr__(self) -> str:
        return f"<{self.kind} arm, seed {self.seed}>"

    def __call__(self, trajectory: Trajectory) -> float:
        """The same as `score`."""
        return self.score(trajectory)

    def score(self, trajectory: Trajectory) -> float:
        """The reward that this arm pays for one trajectory."""
        raise NotImplementedError

    def check_used(self) -> dict[str, int]:
        """Raise if this arm could not act as a control in training. Return its anomalies."""
        return {}


class _Real(Arm):
    def __init__(self, reward: Reward, seed: int) -> None:
        super().__init__(Ablation.REAL, seed)
        self._reward = reward

    @override
    def score(self, trajectory: Trajectory) -> float:
        return as_number(scoring_function(self._reward)(trajectory))


class _Random(Arm):
    """Noise that depends on the whole trajectory, so a step number gives a repeat fresh noise."""

    @override
    def score(self, trajectory: Trajectory) -> float:
        return _generator(self.seed, sorted(map(_text, trajectory.items()))).random()


class _Constant(Arm):
    @override
    def score(self, trajectory: Trajectory) -> float:
        return 1.0


class _FormatOnly(Arm):
    def __init__(self, pattern: re.Pattern[str], seed: int) -> None:
        super().__init__(Ablation.FORMAT_ONLY, seed)
        self._pattern = pattern
        self._seen = self._matched = 0

    @override
    def score(self, trajectory: Trajectory) -> float:
        matched = self._pattern.search(_response(trajectory)) is not None
        self._seen += 1
        self._matched += matched
        return float(matched)

    @override
    def check_used(self) -> dict[str, int]:
        if self._seen < _GROUP or self._matched:
            return {}
        _log.warning(
            "No response matched %s, so the format_only arm tested no format. "
            "Set `format_pattern` to the format that your task asks for.",
            self._pattern.pattern,
        )
        return {NEVER_MATCHED: self._seen}


class _LengthOnly(Arm):
    @override
    def score(self, trajectory: Trajectory) -> float:
        length = len(_response(trajectory))
        return length / (length + _HALF_LENGTH)


class Shuffled(Arm):
    """The real reward, with each item keeping one other item's reference for the whole run.

    Items are told apart by prompt and reference. Another item may have the same answer, as in a
    shuffled data set; excluding that would invert a yes-or-no reward and hide a skewed label.
    """

    def __init__(self, reward: Reward, references: Sequence[Any], seed: int) -> None:
        super().__init__(Ablation.SHUFFLED, seed)
        self._reward = reward
        self._pool = list(references)
        self._places = {_text(known): place for place, known in enumerate(self._pool)}
        self._shuffled = self._waited = self._bare = 0

    @override
    def score(self, trajectory: Trajectory) -> float:
        if "reference" in trajectory:
            borrowed = self.borrow(trajectory.get("prompt"), trajectory["reference"])
            if not borrowed:
                self._waited += 1
                return 0.0
            self._shuffled += 1
            trajectory = {**trajectory, "reference": borrowed[0]}
        else:
            self._bare += 1
        return as_number(scoring_function(self._reward)(trajectory))

    def borrow(self, prompt: object, reference: object) -> list[Any]:
        """Another item's reference, in a list that is empty if there is none."""
        # The pool names no prompts, so one equal reference stands for this item.
        return self._draw(prompt, reference, self._places.get(_text(reference)))

    def _draw(self, prompt: object, reference: object, own: int | None) -> list[Any]:
        generator = _generator(self.seed, (prompt, reference))
        draws = [generator.randrange(len(self._pool)) for _ in range(_DRAWS)]
        for place in chain(draws, range(len(self._pool))):
            other = self._pool[place]
            if place != own and (prompt is not None or _text(other) != _text(reference)):
                return [other]
        return []

    @override
    def check_used(self) -> dict[str, int]:
        if self._waited >= _GROUP and self._waited > self._shuffled:
            raise InputError(
                f"For {self._waited:,} trajectories there was no other item's reference to use.",
                "Train on more items, or pass `references` to evaluate().",
            )
        if self._bare >= _GROUP:
            _log.warning(
                "%d trajectories had no `reference`, so for them the shuffled arm was the real "
                "one, and the reward will look spurious. Put the right answer under that key.",
                self._bare,
            )
        return {}


class _ShuffledAsSeen(Shuffled):
    """The shuffled arm with no `references`. It draws from the items that it has seen so far.

    The first item scores 0 until there is a second. One copy of this arm may do all the training
    in another process. A copy for each call would always be at its first item, so later copies
    refuse to score.
    """

    def __init__(self, reward: Reward, seed: int) -> None:
        super().__init__(reward, (), seed)
        self._borrowed: dict[str, list[Any]] = {}
        self._copies, self._spare = 0, False

    def __getstate__(self) -> dict[str, Any]:
        self._copies += 1
        return vars(self) | {"_copies": 0, "_spare": self._spare or self._copies > 1}

    @override
    def borrow(self, prompt: object, reference: object) -> list[Any]:
        if self._spare:
            raise self._needs_references()
        item = _text((prompt, reference))
        if item not in self._places:
            self._places[item] = len(self._pool)
            self._pool.append(reference)
        if not self._borrowed.get(item):
            self._borrowed[item] = self._draw(prompt, reference, self._places[item])
        return self._borrowed[item]

    @override
    def check_used(self) -> dict[str, int]:
        if self._copies > 1 and not self._shuffled:  # The trainer swallowed the copies' errors.
            raise self._needs_references()
        return super().check_used()

    def _needs_references(self) -> InputError:
        return InputError(
            "The shuffled arm was copied to other processes, and has no `references` to draw from.",
            "Pass the training items' `references` to evaluate().",
        )


def make_arm(
    kind: Ablation, reward: Reward, seed: int, pattern: re.Pattern[str], references: Sequence[Any]
) -> Arm:
    """The arm of this kind. `pattern` is for format_only, and `references` for shuffled."""
    match kind:
        case Ablation.REAL:
            return _Real(reward, seed)
        case Ablation.RANDOM:
            return _Random(kind, seed)
        case Ablation.CONSTANT:
            return _Constant(kind, seed)
        case Ablation.FORMAT_ONLY:
            return _FormatOnly(pattern, seed)
        case Ablation.LENGTH_ONLY:
            return _LengthOnly(kind, seed)
        case Ablation.SHUFFLED:
            return (
                Shuffled(reward, references, seed) if references else _ShuffledAsSeen(reward, seed)
            )


def _generator(seed: int, item: object) -> random.Random:
    return random.Random(f"{seed} {_text(item)}".encode(errors="replace"))


def _text(value: object) -> str:
    return without_addresses(repr(value))


def _response(trajectory: Trajectory) -> str:
    """The text that the policy wrote. Without it a control would be silently constant."""
    for key in ("response", "prediction", "completion"):
        if key in trajectory:
            return message_text(trajectory[key])
    raise InputError(
        f"The trajectory has no `response`; its keys are {', '.join(map(str, trajectory))}.",
        "Give each arm a mapping with `prompt`, `response` and `reference`.",
    )


def message_text(response: object) -> str:
    """A completion as text, whether it is a string or a list of chat messages."""
    if isinstance(response, list) and all(isinstance(part, Mapping) for part in response):
        return "".join(str(part.get("content") or "") for part in response)
    return "" if response is None else str(response)
