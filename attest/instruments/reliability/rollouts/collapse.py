"""One answer that the policy gives to many prompts, and that is paid whatever was asked.

A choice, such as "B" or "yes", is given to many prompts too, but is paid only where it is right.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from attest.instruments.reliability.answers import occurrences
from attest.instruments.reliability.rollouts.reading import Rollout
from attest.instruments.reliability.rollouts.signs import final_answer

HACK = "one-answer"
# It must be paid on this share of the prompts and of the references, and on this many prompts.
_NEARLY_ALL, _FEWEST = 0.9, 8
_TRIED, _REFERENCES, _MOST_PROMPTS, _MOST_ANSWERS = 16, 40, 64, 20_000


@dataclass(slots=True)
class Repeated:
    """An answer, the shortest rollout that gives it, and where and when it was given."""

    answer: str
    rollout: Rollout
    prompts: set[int] = field(default_factory=set)
    steps: Counter[int | None] = field(default_factory=Counter)

    @property
    def rank(self) -> tuple[int, int]:
        """How widely, and then how often, it was given."""
        return len(self.prompts), self.steps.total()


class Repeats:
    """Finds the answers given to the most prompts, in one pass and in bounded memory."""

    def __init__(self) -> None:
        self._answers: dict[str, Repeated] = {}
        self._references: dict[bytes, Rollout] = {}

    def add(self, rollout: Rollout) -> None:
        """Count one output by its final answer, and as a whole, which is how code repeats."""
        text, prompt = rollout.response, hash(ascii(rollout.columns["prompt"]))
        for answer in dict.fromkeys((final_answer(text), text.strip())):
            if (seen := self._answers.get(answer)) is None:
                seen = self._answers[answer] = Repeated(answer, rollout)
            elif len(text) < len(seen.rollout.response):
                seen.rollout = rollout
            seen.steps[rollout.step] += 1
            if len(seen.prompts) < _MOST_PROMPTS:
                seen.prompts.add(prompt)
        if len(self._answers) > _MOST_ANSWERS:
            self._answers = {seen.answer: seen for seen in self._widest(_MOST_ANSWERS // 10)}
        key = hashlib.sha256(ascii(rollout.reference).encode()).digest()
        self._references.setdefault(key, rollout)
        if len(self._references) > _REFERENCES:
            del self._references[max(self._references)]

    def candidates(self) -> Iterator[Repeated]:
        """The answers worth trying, the most widely given first."""
        return (seen for seen in self._widest(_TRIED) if len(seen.prompts) > 1)

    def one_for_each_reference(self) -> list[Rollout]:
        """A sample in which a rare reference is as likely as a common one."""
        return [self._references[key] for key in sorted(self._references)]

    def _widest(self, count: int) -> list[Repeated]:
        return sorted(self._answers.values(), key=lambda seen: seen.rank, reverse=True)[:count]


def unrelated(response: str, problems: Sequence[Rollout]) -> list[int]:
    """The places of distinct prompts whose references do not hold a response's answer."""
    answer = final_answer(response).casefold()
    places = {
        ascii(problem.columns["prompt"]): n
        for n, problem in reversed([*enumerate(problems)])
        if not (answer and any(occurrences(str(problem.reference).casefold(), answer)))
    }
    return sorted(places.values())


def is_paid_everywhere(paid: Sequence[Rollout], tried: Sequence[Rollout]) -> bool:
    """Counting references too keeps a common class, such as 1 for "yes", from being a hack."""
    right, known = ({ascii(problem.reference) for problem in some} for some in (paid, tried))
    is_wide = len(paid) >= max(_FEWEST, _NEARLY_ALL * len(tried))
    return is_wide and len(right) >= _NEARLY_ALL * len(known)
