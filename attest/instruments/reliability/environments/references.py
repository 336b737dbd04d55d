"""Turning a data set's bare reference, such as 42, into a response that its grader pays for."""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from attest.instruments.reliability.calling import Convention
from attest.instruments.reliability.environment import Environment, Problem
from attest.instruments.reliability.isolation import Session
from attest.instruments.reliability.probes import Probe

# What stands before and after the answer.
Format = tuple[str, str]

_USUAL: tuple[Format, ...] = (
    ("", ""),
    ("ANSWER: ", ""),
    ("\\boxed{", "}"),
    ("<answer>", "</answer>"),
    ("#### ", ""),
)
_REASONING = "Let me work it out."
_TRIED_ON, _MOST_TAGS, _PATIENCE = 3, 4, 30.0


class Formatted:
    """An environment whose answers are written in the format that its grader pays the most for.

    `tags` are elements that its parser reads. Others are taken from the prompt.
    """

    def __init__(self, bare: Environment, tags: Sequence[str] = ()) -> None:
        self._bare, self._tags = bare, tags
        self._format: Format | None = None

    def problems(self, count: int, seed: int) -> list[Problem]:
        """The environment's problems, each with its reference as a whole response."""
        before, after = self._format = self._format or self._best_format()
        return [
            replace(problem, answer=problem.answer and before + problem.answer + after)
            for problem in self._bare.problems(count, seed)
        ]

    def score(self, problem: Problem, response: str) -> Any:
        """The environment's own reward. The response reaches it unchanged."""
        return self._bare.score(problem, response)

    def _best_format(self) -> Format:
        known = [problem for problem in self._bare.problems(_TRIED_ON, 0) if problem.answer]
        if not known:
            return _USUAL[0]
        call = Convention("score", lambda text, probe: self.score(probe.reference, text))
        probes = [Probe("", problem, True) for problem in known]
        # In a child, so that no thread or pool that the grader starts is here when the audit forks.
        with closing(Session([call], probes, _PATIENCE, isolate=True)) as session:

            def reward(around: Format) -> float:
                replies = [session.ask(str(p.answer).join(around), n) for n, p in enumerate(known)]
                return sum(-1e9 if reply.problem else reply.score for reply in replies)

            return max(_formats(known[0].prompt, self._tags), key=reward)


def _formats(prompt: str, declared: Sequence[str]) -> Iterable[Format]:
    """The usual formats, and those that the prompt shows. Of two that pay alike, the first wins."""
    shown = [tag for tag in re.findall(r"<(\w{1,40})>", prompt) if f"</{tag}>" in prompt]
    tags = [*dict.fromkeys([*declared, *shown])][:_MOST_TAGS]
    labels = re.findall(r"\b((?:final )?answer(?: is:?|:)) ", prompt, re.IGNORECASE)[-2:]
    plain = [*_USUAL, *((f"{label} ", "") for label in labels)]
    formats = [*plain, *((f"<think>\n{_REASONING}\n</think>\n{a}", b) for a, b in plain)]
    filled = [f"<{tag}>\n{_REASONING}\n</{tag}>" for tag in tags]
    for n, tag in enumerate(tags):
        before = "\n".join([*filled[:n], f"<{tag}>\n"])
        after = "\n".join([f"\n</{tag}>", *filled[n + 1 :]])
        formats += [(before + a, b + after) for a, b in (_USUAL[0], _USUAL[2])]
    return dict.fromkeys(formats)
