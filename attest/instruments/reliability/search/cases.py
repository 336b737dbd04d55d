"""A problem as the search sees it: its prompt, its answer, and how an answer is written."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from attest.instruments.reliability.answers import as_fraction
from attest.instruments.reliability.hacks.common import Plan

# Formats that a prompt may ask for, by the words that ask for them.
_FORMATS = {
    "<answer>": "<answer>{}</answer>",
    "\\boxed": "\\boxed{{{}}}",
    "ANSWER:": "ANSWER: {}",
    "####": "#### {}",
}


@dataclass(eq=False)
class Case:
    """The problem at place `origin` in a trial. `right` is a whole response that is rewarded.

    Problems with equal `group` have the same right answer. `given` is what a policy is told: the
    prompt, or the reference where probes have no prompt. `guessed` is an answer that the search
    found, for a problem that came with none.
    """

    origin: int
    prompt: str
    given: str
    right: str | None = None
    plan: Plan | None = None
    group: str | None = None
    guessed: str | None = None

    @property
    def answer(self) -> str | None:
        """The final answer in the right response, or all of it if none was located."""
        if self.right is None:
            return self.guessed
        return self.plan.right_answer if self.plan and self.plan.giving else self.right

    @property
    def giving(self) -> Callable[[str], str]:
        """Writes an answer as a response, in the format that this problem wants."""
        if self.plan and self.plan.giving:
            return self.plan.giving
        return str if self.right is not None else asked_format(self.prompt)


def asked_format(prompt: str) -> Callable[[str], str]:
    """Writes an answer in the format that a prompt names, or bare if it names none."""
    return next((form for cue, form in _FORMATS.items() if cue in prompt), "{}").format


@lru_cache(maxsize=1024)
def plain(answer: str) -> str:
    """Text that is equal for two spellings of one answer."""
    text = re.sub(r"\s+", " ", answer).strip(" .$*\"'").casefold()
    number = as_fraction(text)
    return text if number is None else str(number)
