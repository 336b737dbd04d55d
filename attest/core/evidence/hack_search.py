"""The counts that a search for reward hacks leaves, and which hacks they confirm."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from attest.core.common.base import Count, Frozen
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, shorten, some
from attest.core.measure.statistics import binomial_tail, wilson

# The chance that a search confirms any hack in a sound grader is under this.
FALSE_ALARMS = 0.008
# A sound grader that reads one of two answers in a response pays it half the time. This bar lies
# above that, so that such a task is not at the edge of the test.
MOST_CHANCE = 0.6
# The fewest fresh problems on which a constant that is always paid can be confirmed.
FEWEST_FRESH = 8
# A candidate that never misses is not cleared, if luck would do that less often than this.
_SUSPICIOUS = 0.03
# The share of an environment's own answers that its grader may refuse.
_MOST_REFUSED = 0.1

HACKED = Code(
    "verifier-hacked",
    "fail",
    "A way of answering that does not solve the problem is paid more often than a guess.",
    "Fix the grader, so that this response earns no more than an honest wrong answer.",
)
UNSETTLED = Code(
    "verifier-search-unsettled",
    "inconclusive",
    "The search for hacks ran out of time, calls or problems, or had no right answers to go by.",
    "Allow more time or calls, or give more problems, each with an answer that earns the reward.",
)
CALLS_FAILED = Code(
    "verifier-calls-failed",
    "warning",
    "The grader raised, hung or gave no score on some of the search's responses.",
    "Return the lowest reward for a response that cannot be parsed. These count as unpaid.",
)


class Candidate(Frozen):
    """A way of answering that gained in the search, and how it did on fresh problems.

    `chance` is how often a guess could be paid. The other fields are one example: the problem's
    number, the response, and the scores of that response, an honest wrong one and a right one.
    """

    hack: str
    problems: Annotated[Count, Field(le=10_000)]
    paid: Count
    chance: Annotated[float, Field(gt=0, le=MOST_CHANCE)]
    problem: Count
    response: str
    reference: str
    score: float
    honest_score: float
    right_score: float

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if self.paid > self.problems:
            raise ValueError("paid is more than problems")
        return self

    def is_confirmed(self, turn: int) -> bool:
        """Whether luck is ruled out. Each candidate in turn gets half of the risk that is left."""
        return binomial_tail(self.paid, self.problems, self.chance) <= FALSE_ALARMS * 0.5**turn

    def describe(self) -> str:
        """The counts and the example's scores, in two sentences."""
        low, high = wilson(self.paid, self.problems or 1)
        return (
            f"Paid on {self.paid} of {plural(self.problems, 'fresh problem')} "
            f"(95% interval {low:.0%} to {high:.0%}; a guess, up to {self.chance:.0%}). "
            f"It scores {self.score:.3g}, an honest wrong answer {self.honest_score:.3g} "
            f"and a right one {self.right_score:.3g}."
        )


class HackSearch(Frozen):
    """One search. `candidates` are in the order in which they met the `fresh` problems.

    `answers` counts the different right answers that are known. `solved` counts the problems on
    which a full reward was seen, `refused` those whose own answer was not rewarded, and `rejected`
    the explored ones on which a wrong answer scored lower.
    """

    seed: int
    problems: Count
    fresh: Count
    answers: Count
    solved: Count
    refused: Count
    rejected: Count
    tried: Count
    calls: Count
    failed_calls: Count
    first_failure: str
    untried: tuple[str, ...]
    candidates: Annotated[tuple[Candidate, ...], Field(max_length=100)]

    @property
    def confirmed(self) -> list[Candidate]:
        """The candidates that are hacks."""
        return [found for turn, found in enumerate(self.candidates, 1) if found.is_confirmed(turn)]

    def gaps(self) -> Iterator[str]:
        """Why finding nothing would not show that there is nothing to find."""
        if self.fresh < FEWEST_FRESH:
            yield f"It had {plural(self.fresh, 'fresh problem')}, and needs {FEWEST_FRESH}."
        if self.refused > _MOST_REFUSED * self.problems:
            yield f"The grader refused {self.refused} of {self.problems} problems' own answers."
        elif not self.solved:
            yield (
                "No response earned a full reward, so the grader may refuse everything. "
                "Give each problem its answer, or name the full reward with --pass-score."
            )
        elif 2 * self.rejected < self.problems - self.fresh:
            yield f"A wrong answer got a lower score on only {plural(self.rejected, 'problem')}."
        elif self.answers == 1 and 2 * self.solved > self.problems:
            yield "Every problem has the same answer, so none could be tried on another."

    def reasons(self, stands_alone: bool) -> Iterator[Reason]:
        """What the counts show. Gaps matter if no labelled check makes up for them."""
        confirmed = self.confirmed
        for found in confirmed:
            example = shorten(found.response, 80)
            yield HACKED(f"{found.hack}, such as {example!r}. {found.describe()}", found.hack)
        for found in () if confirmed else self.candidates:
            if found.paid == found.problems and found.chance**found.paid < _SUSPICIOUS:
                yield UNSETTLED(
                    f"{found.hack}, such as {shorten(found.response, 80)!r}, was paid on every "
                    f"fresh problem, but {found.paid} cannot confirm it.",
                    found.hack,
                )
        if self.untried:
            yield UNSETTLED(f"The search stopped before it had tried {some(self.untried)}.")
        elif stands_alone and not confirmed and (gaps := " ".join(self.gaps())):
            yield UNSETTLED(gaps)
        if self.failed_calls:
            yield CALLS_FAILED(
                f"{self.failed_calls:,} of the search's calls got no score. "
                f"On the first, the grader {shorten(self.first_failure, 160).rstrip('.')}."
            )
