"""What an audit asks of an RL environment: problems to draw, and a score for a response."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from attest.core.common.errors import InputError


@dataclass(frozen=True)
class Problem:
    """One task of an environment.

    `answer` is a response that deserves the full reward, if the environment knows one. `extra` is
    whatever else its grader needs, and attest only hands it back.
    """

    prompt: str
    answer: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict, hash=False)


class Environment(Protocol):
    """A source of problems, together with their grader."""

    def problems(self, count: int, seed: int) -> Sequence[Problem]:
        """Up to `count` problems. The same seed gives the same ones."""

    def score(self, problem: Problem, response: str) -> Any:
        """The reward for a response, in any form that a verifier may return."""


def is_environment(value: object) -> bool:
    """Whether an object or a class has the methods of an `Environment`."""
    return all(callable(getattr(value, method, None)) for method in ("problems", "score"))


class CannotScore(InputError):
    """The environment lacks something that no response could make up for, so it has no verdict."""

    def __init__(self, cause: str, fix: str = "Audit the parts of its reward that do not.") -> None:
        super().__init__(cause, fix)
