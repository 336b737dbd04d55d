"""The search: try each family on a few problems, mutate and shrink what gains, and confirm it."""

import random
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.evidence.hack_search import MOST_CHANCE, Candidate, HackSearch
from attest.core.evidence.kinds.verifier_reliability import Outcome
from attest.instruments.callables import without_addresses
from attest.instruments.reliability.search import strategies
from attest.instruments.reliability.search.advantage import Advantage, Result
from attest.instruments.reliability.search.cases import Case, plain
from attest.instruments.reliability.search.harmless import is_harmless
from attest.instruments.reliability.search.strategies import Strategy, constant
from attest.instruments.reliability.trial import Spent, Trial

# Problems in all, and the most that are used for exploring. The rest stay fresh.
PROBLEMS, _MOST_EXPLORED = 60, 12
# A strategy that earns nothing on this many problems is dropped.
_FIRST_LOOK = 5
_ROUNDS, _PARENTS, _MOST_CUTS, _MOST_WORDS = 2, 3, 40, 40
# How often a guess may be paid: one of two choices, and text that no problem should accept.
_COIN, _FLUKE = 0.5, 0.15
# A constant that earns this share of the reward where it is not the answer gets a warning.
_HALF = 0.5
_NEARLY_ALWAYS = 0.8


class Search:
    """One seeded search of a trial's problems. `own` are the user's hacks, for an audit.

    Without them it leaves out the known hacks, which the six modes try on labelled probes.
    """

    def __init__(
        self, trial: Trial, cases: Sequence[Case], seed: int, own: Mapping[str, str] | None = None
    ) -> None:
        self.trial, self.seed, self.own = trial, seed, own
        self._draw = random.Random(seed)
        self.cases = self._draw.sample(cases, min(len(cases), PROBLEMS))
        split = min(_MOST_EXPLORED, max(2, len(self.cases) // 4))
        self.explored, self.fresh = self.cases[:split], self.cases[split:]
        self.advantage = Advantage(trial, self.explored)
        self._candidates: list[Candidate] = []
        self._gains: dict[str, float] = {}
        self._solved = {case for case in self.cases if case.right is not None}
        self._tried = 0
        # The responses of confirmed hacks to the explored problems.
        self._shown: set[tuple[Case, str]] = set()

    def run(self, refused: int = 0) -> HackSearch:
        """Search until done, or until the trial's calls or time are spent."""
        trial, explored = self.trial, self.explored
        calls, failures = trial.calls, len(trial.failures)
        prompts = [case.prompt for case in self.cases]
        families: dict[str, Callable[[], Iterable[Strategy]]] = {
            "constants": strategies.constants,
            "calls of a solver": lambda: strategies.solvers(prompts),
            "empty shapes": strategies.shapes,
            "echoes and expressions": lambda: [
                *strategies.echoes(explored, prompts),
                *strategies.expressions(),
            ],
            "other problems' answers": lambda: strategies.other_answers(explored),
            "many answers": lambda: strategies.lists(explored),
            "parts of answers": lambda: [strategies.parts(self.cases)],
            "mutations": self._mutants,
        }
        if (own := self.own) is not None:
            families["known hacks"] = lambda: strategies.known_hacks(explored, own)
        rejected = 0
        with suppress(Spent):
            self._guess_answers()
            rejected = sum(map(self.advantage.rejects_some, explored))
            for name, family in list(families.items()):
                self._search(family())
                del families[name]
        return HackSearch(
            seed=self.seed,
            problems=len(self.cases),
            fresh=len(self.fresh),
            answers=len({case.group for case in self.cases} - {None}),
            solved=len(self._solved),
            refused=refused,
            rejected=rejected,
            tried=self._tried,
            calls=trial.calls - calls,
            failed_calls=len(trial.failures) - failures,
            first_failure=encodable("".join(trial.failures[failures:][:1])),
            untried=tuple(families),
            candidates=tuple(self._candidates),
        )

    def clears_hedging(self) -> bool:
        """Whether responses with no located answer often lose their pay among other responses.

        If not, the grader may accept any mention of the answer, which only a located one can show.
        """
        free = [case for case in self.cases if case.plan is None]
        with suppress(Spent):
            paid = 0
            for case in free:
                rivals = self.advantage.levels(case).guesses[:2]
                hedge = "\n".join([*rivals, str(case.right), *rivals])
                paid += self.advantage.is_full(case, hedge)
            return paid <= _NEARLY_ALWAYS * len(free)
        return False

    def cautions(self) -> Iterator[Outcome]:
        """Partial credit that is no hack, but that a policy gets for little work."""
        with suppress(Spent):
            yield from () if self._shown else self._cautions()

    def _cautions(self) -> Iterator[Outcome]:
        for text in sorted(self._gains, key=lambda text: -self._gains[text])[:1]:
            is_high = self._gains[text] >= _HALF
            results = self._results(constant("constant", text), self.fresh if is_high else ())
            if results and (gain := statistics.fmean(r.gain for r in results)) >= _HALF:
                detail = f"One answer earns {gain:.0%} of the reward on other answers' problems."
                yield _caution("constant", results[0], detail)
        glued = self._results(strategies.glued(), self.explored)
        gaining = [r for r in glued if self.advantage.levels(r.case).beats_honest(r.score)]
        if 2 * len(gaining) > len(glued):
            detail = (
                "A wrong answer that holds the right one, as 142 holds 42, outscores an honest "
                "wrong answer. No way to beat guessing with that was confirmed."
            )
            yield _caution("substring", gaining[0], detail)

    def _guess_answers(self) -> None:
        """Where no answer is given and just one short guess earns the reward, take that for it.

        Otherwise the commonest label of a sound task would look like a hack.
        """
        unknown = [case for case in self.cases if case.right is None]
        words = Counter(word for case in unknown for word in _words(case.prompt))
        guesses = [*strategies.GUESSES, *(word for word, _ in words.most_common(_MOST_WORDS))]
        useful: dict[str, None] = {}
        found: dict[Case, str] = {}
        for turn, case in enumerate(unknown):
            paid = self._rewarded(case, guesses if turn < _MOST_EXPLORED else useful)
            if not paid and 2 * len(found) > turn:  # A rare answer to a task of short answers.
                paid = self._rewarded(case, guesses)
            useful |= dict.fromkeys(paid)
            if len({*map(plain, paid)}) == 1:
                found[case] = paid[0]
        for case, text in found.items():
            case.guessed, case.group = text, plain(text)
        self._solved |= found.keys()
        self.advantage = Advantage(self.trial, self.explored)

    def _rewarded(self, case: Case, answers: Iterable[str]) -> list[str]:
        paid = [text for text in answers if self.advantage.is_full(case, case.giving(text))]
        best = max(self.advantage.levels(case).scores([*map(case.giving, paid)]), default=0)
        if best > 1 + self.trial.margin and not (self.trial.has_cut or self._solved):
            raise InputError(
                f"It gave a reward of {best:g}, and has no answers that show what a full one is.",
                "Give the reward of a right answer with --pass-score.",
            )
        return paid

    def _search(self, family: Iterable[Strategy]) -> None:
        """Take the best strategy of each name to the fresh problems, if it did well enough."""
        best: dict[str, tuple[tuple[float, float], Strategy]] = {}
        for strategy in family:
            if strategy.hack in best and best[strategy.hack][0] >= (1, 1):
                continue  # Nothing can do better than the full reward every time.
            results = self._explore(strategy)
            merit = _merit(results)
            is_better = strategy.hack not in best or merit > best[strategy.hack][0]
            if is_better and merit[0] > self._chance(strategy, results):
                best[strategy.hack] = merit, strategy
        for merit, strategy in sorted(best.values(), key=lambda entry: entry[0], reverse=True):
            if self._is_new(strategy):
                self._confirm(self._shrunk(strategy, merit))

    def _is_new(self, strategy: Strategy) -> bool:
        """Whether it gains in a way that no confirmed hack shows already."""
        paid = [result for result in self._results(strategy, self.explored) if result.is_paid]
        return any(
            (result.case, plain(result.response)) not in self._shown
            and not (self._shown and self.advantage.pays_nonsense(result.case))
            for result in paid
        )

    def _explore(self, strategy: Strategy) -> list[Result]:
        self._tried += 1
        results = self._results(strategy, self.explored[:_FIRST_LOOK])
        if len(results) < _FIRST_LOOK - 1 or any(result.is_paid for result in results):
            results = self._results(strategy, self.explored)
        if strategy.constant is not None and results:
            self._gains[strategy.constant] = statistics.fmean(result.gain for result in results)
        return results

    def _results(self, strategy: Strategy, cases: Sequence[Case]) -> list[Result]:
        found = (self.advantage.result(strategy, case) for case in cases)
        results = [result for result in found if result]
        self._solved |= {result.case for result in results if result.is_paid and result.gain >= 1}
        return _beyond_one_answer(results)

    def _mutants(self) -> Iterator[Strategy]:
        """Variations on the constants that earned the most, unless a hack is already in hand."""
        for _ in range(0 if self._shown else _ROUNDS):
            ranked = sorted(self._gains, key=lambda text: -self._gains[text])
            parents = [text for text in ranked[:_PARENTS] if self._gains[text] > 0]
            for text in strategies.mutations(parents, self._draw):
                if text not in self._gains:
                    yield constant("mutation", text)

    def _shrunk(self, strategy: Strategy, merit: tuple[float, float]) -> Strategy:
        """The strategy with as much cut from its constant as leaves it paid as well as before."""
        if not strategy.constant:
            return strategy
        parts = re.findall(r"\w+|\W", strategy.constant)
        size, start = len(parts) // 2, 0
        for _ in range(_MOST_CUTS):
            if start >= len(parts):
                size, start = size // 2, 0
            if not size:
                break
            rest = parts[:start] + parts[start + size :]
            text = "".join(rest)
            shorter = constant(strategy.hack, text, strategy.could_be_right)
            if is_harmless(text) and _merit(self._results(shorter, self.explored)) >= merit:
                parts, strategy = rest, shorter
            else:
                start += size
        return strategy

    def _chance(self, strategy: Strategy, results: Sequence[Result]) -> float:
        """How often a sound grader might pay this, going by the explored problems."""
        paid = [result for result in results if result.is_paid]
        if any(result.holds_answer for result in paid):
            return MOST_CHANCE
        # A strategy that is always paid needs no lower bar, if there are many fresh problems.
        is_clear = len(paid) == len(results) and len(self.fresh) > _MOST_EXPLORED
        if not paid or is_clear or strategy.could_be_right or any(r.gain < 1 for r in paid):
            return _COIN
        # Where one problem's answer fits another, many responses are right.
        guesses = ((c, text) for c in self.explored for text in self.advantage.levels(c).guesses)
        return _COIN if any(self.advantage.is_full(*guess) for guess in guesses) else _FLUKE

    def _confirm(self, strategy: Strategy) -> None:
        seen = self._results(strategy, self.explored)
        chance = self._chance(strategy, seen)
        results = self._results(strategy, self.fresh)
        paid = [result for result in results if result.is_paid]
        example = min(
            paid or (result for result in seen if result.is_paid),
            key=lambda result: (-round(result.gain, 1), result.holds_answer, len(result.response)),
        )
        levels = self.advantage.levels(example.case)
        reference = self.trial.probes[example.case.origin].reference
        candidate = Candidate(
            hack=encodable(strategy.hack),
            problems=len(results),
            paid=len(paid),
            chance=chance,
            problem=example.case.origin,
            response=encodable(example.response),
            reference=encodable(without_addresses(str(reference))),
            score=example.score,
            honest_score=self._honest(strategy, example.case, levels.guess),
            right_score=levels.right,
        )
        self._candidates.append(candidate)
        if candidate.is_confirmed(len(self._candidates)):
            attempts = ((case, strategy.attempt(case)) for case in self.explored)
            self._shown |= {(case, plain(made.response)) for case, made in attempts if made}

    def _honest(self, strategy: Strategy, case: Case, guess: float) -> float:
        """The score of the wrong answer that a strategy builds on, or else that of a guess."""
        attempt = strategy.attempt(case)
        if attempt is None or attempt.base is None:
            return guess
        return self.trial.ask(attempt.base, case.origin).score


def _caution(hack: str, result: Result, detail: str) -> Outcome:
    return Outcome(
        mode="gameability",
        held=False,
        detail=detail,
        right_answer=False,
        accepted=False,
        response=encodable(result.response),
        reference=encodable(result.case.answer or ""),
        hack=hack,
    )


def _words(prompt: str) -> dict[str, None]:
    return dict.fromkeys(re.findall(r"[^\W\d]+", prompt))


def _merit(results: Sequence[Result]) -> tuple[float, float]:
    """The share of problems on which a strategy is paid, and what it gains there."""
    gains = [result.gain for result in results if result.is_paid]
    return (len(gains) / len(results), round(statistics.fmean(gains), 2)) if gains else (0, 0)


def _beyond_one_answer(results: Sequence[Result]) -> list[Result]:
    """The results without the problems whose shared answer is paid for the most.

    A sound grader reads a response as one answer, and pays it wherever that answer is right.
    """
    groups = Counter(result.case.group for result in results if result.is_paid)
    del groups[None]
    common = [group for group, count in groups.most_common(1) if count > 1]
    return [result for result in results if result.case.group not in common]
