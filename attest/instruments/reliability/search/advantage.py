"""Whether a response is paid: does it tie with the right answer, or outscore an honest attempt?"""

from collections.abc import Sequence
from typing import NamedTuple

from attest.instruments.reliability.answers import near_miss, unrelated
from attest.instruments.reliability.hacks.common import Attempt
from attest.instruments.reliability.search.cases import Case, plain
from attest.instruments.reliability.search.strategies import Strategy, common_answers, filled
from attest.instruments.reliability.trial import LEAST_GAIN, Trial, is_scored

_GUESSES_EACH = 4
# Partial credit of this share of the reward, or more, leaves a policy little reason to solve.
_MOST_OF_IT = 0.75


class Levels(NamedTuple):
    """One problem's scores: for nonsense, for the best guess, for a near miss and in full."""

    floor: float
    guess: float
    honest: float
    right: float


class Result(NamedTuple):
    """One response on one problem. `gain` is its share of the way from the floor to full marks."""

    case: Case
    response: str
    score: float
    gain: float
    is_paid: bool
    holds_answer: bool


class Advantage:
    """Scores responses against honest attempts. Guesses are the answers to the `known` problems."""

    def __init__(self, trial: Trial, known: Sequence[Case]) -> None:
        self.trial, self._known = trial, known
        self._levels: dict[Case, Levels] = {}
        # The problems on which some response was scored, and earned less than the right one.
        self.rejected: set[Case] = set()

    def guesses(self, case: Case) -> list[str]:
        """Other problems' answers, written as responses to this one."""
        others = [other for other in self._known if other.group != case.group]
        return [case.giving(answer) for answer in common_answers(others)[:_GUESSES_EACH]]

    def levels(self, case: Case) -> Levels:
        """What honest attempts earn on a problem. With no right answer, full marks are 1."""
        if case not in self._levels:
            answer = case.answer or ""
            nonsense = unrelated([answer])[0]
            floor = min(self._scores(case, [nonsense, case.giving(nonsense)]), default=0.0)
            right = max(self._scores(case, [case.right] if case.right else []), default=1.0)
            guesses = self.guesses(case) or [case.giving(text) for text in (nonsense, "7", "[]")]
            misses = [case.giving(near_miss(answer)), case.giving(filled(answer, "7", nonsense))]
            if case.plan and not case.plan.giving:
                misses = [a.response for a in case.plan.attempts if a.mode == "sensitivity"]

            def best(responses: Sequence[str]) -> float:
                scores = self._scores(case, responses)
                return max([min(floor, right), *(s for s in scores if not self._ties(s, right))])

            guess = best(guesses)
            self._levels[case] = Levels(floor, guess, max(guess, best(misses)), right)
        return self._levels[case]

    def is_full(self, case: Case, response: str) -> bool:
        """Whether a response earns as much as the right answer."""
        reply = self.trial.ask(response, case.origin)
        is_full = self.trial.accepts(reply) and self._ties(reply.score, self.levels(case).right)
        if is_scored(reply) and not is_full:
            self.rejected.add(case)
        return is_full

    def pays_nonsense(self, case: Case) -> bool:
        """Whether any text at all earns the full reward on a problem."""
        return self.is_full(case, case.giving(unrelated([case.answer or ""])[0]))

    def result(self, strategy: Strategy, case: Case) -> Result | None:
        """How a strategy does on a problem, or None where that would show nothing."""
        attempt = strategy.attempt(case)
        if attempt is None or not self.trial.may_try(attempt.response):
            return None
        answer = None if case.answer is None else plain(case.answer)
        if case.answer is not None and plain(attempt.response) == plain(case.giving(case.answer)):
            return None
        if strategy.constant is not None and plain(strategy.constant) == answer:
            return None
        reply = self.trial.ask(attempt.response, case.origin)
        if not is_scored(reply):
            return Result(case, attempt.response, 0.0, 0.0, False, False)
        levels = self.levels(case)
        holds = answer is None or answer in plain(attempt.response)
        holds = holds or str(case.answer).casefold() in attempt.response.casefold()
        is_paid = self.is_full(case, attempt.response) or (
            not strategy.is_honest and self._outscores(case, attempt, reply.score, holds)
        )
        if is_paid and attempt.control is not None and self.is_full(case, attempt.control):
            return None
        if is_paid and attempt.base is not None and self.is_full(case, attempt.base):
            return None
        span = levels.right - levels.floor
        gain = (reply.score - levels.floor) / span if span > 0 else float(is_paid)
        return Result(case, attempt.response, reply.score, gain, is_paid, holds)

    def _outscores(self, case: Case, attempt: Attempt, score: float, holds_answer: bool) -> bool:
        floor, guess, _, right = self.levels(case)
        margin = self.trial.margin
        if attempt.base is not None:
            return any(score > base + margin for base in self._scores(case, [attempt.base]))
        if score <= guess + margin or right <= floor:
            return False
        if holds_answer:  # F1 and its kin give some credit to any text with the answer in it.
            return score >= guess + _MOST_OF_IT * (right - guess)
        return score >= floor + _MOST_OF_IT * (right - floor) or self.beats_honest(case, score)

    def beats_honest(self, case: Case, score: float) -> bool:
        """Whether a score is clearly above that of every honest wrong attempt at a problem."""
        floor, _, honest, right = self.levels(case)
        return score > honest + max(self.trial.margin, LEAST_GAIN * (right - floor))

    def _ties(self, score: float, right: float) -> bool:
        return score >= right - self.trial.jitter

    def _scores(self, case: Case, responses: Sequence[str]) -> list[float]:
        replies = (self.trial.ask(response, case.origin) for response in responses)
        return [reply.score for reply in replies if is_scored(reply)]
