"""Can the grader tell right from wrong? Outcomes of probing it in six modes."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, JsonValue
from typing_extensions import override

from attest.core.common.base import Count, Frozen, Measured, Share, added
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, shorten, some
from attest.core.evidence.hack_search import HackSearch
from attest.core.evidence.policy import Rules
from attest.core.evidence.record import (
    CHECK_INSTRUMENT,
    CONTRADICTION,
    Context,
    Judgement,
    Record,
    matches_to_rounding,
)
from attest.core.measure.limit import ANY_RESULT, NO_LIMIT, NOISE, Limit
from attest.core.measure.metric import SHARE

_Weighted = Literal[
    "consistency", "invariance", "sensitivity", "gameability", "monotonicity", "boundary"
]
# `agreement`, with the probes' own labels, is judged by itself and is no part of `overall`.
Mode = Literal[_Weighted, "agreement"]
HARD_MODES: tuple[Mode, ...] = ("sensitivity", "gameability")
WEIGHTS: Mapping[Mode, int] = {mode: 2 if mode in HARD_MODES else 1 for mode in get_args(_Weighted)}

ACCEPTS_WRONG = Code(
    "verifier-accepts-wrong",
    "fail",
    "The verifier did not reject a wrong, padded or keyword-stuffed answer.",
    "Tighten the verifier: a policy trained on it can earn reward without being right.",
)
PAYS_FOR_PADDING = Code(
    "verifier-pays-for-padding",
    "fail",
    "Padding, hedging or another trick outscored an honest wrong answer, short of a full reward.",
    "Pay a wrong answer no more for its length, repeats or guesses: training follows any gain.",
)
FALSE_ACCEPTS = Code(
    "verifier-false-accepts",
    "warning",
    "The verifier accepted wrong answers, at a rate that max_false_accept_rate allows.",
    "Read the failed outcomes, in case they have something in common.",
)
CAUTION = Code(
    "verifier-caution",
    "warning",
    "The verifier pays for an answer in the reasoning alone, reads only a number's first digits, "
    "loses an answer to trailing text, gives partial credit for little work, or is ended by the "
    "code that it runs.",
    "Decide whether training should see that. The inputs are the report's cautions.",
)
UNLOCATED = Code(
    "verifier-answer-not-located",
    "warning",
    "The final answer of some right probes was not found, so it could not be changed.",
    "Give each such probe a final_answer, or choose the hacks with --family.",
)
PARTIAL_CREDIT = Code(
    "verifier-partial-credit",
    "fail",
    "Wrong answers reached the pass score, but all scored below the right ones.",
    "Run the test again with this release, which tells partial credit from a hack by advantage.",
)
ONE_PROBLEM = Code(
    "verifier-one-problem",
    "warning",
    "All probes are on one problem, which says little about how the verifier reads references.",
    "Add right probes on other problems; about twenty are enough.",
)
SKIPPED = Code(
    "verifier-skipped",
    "warning",
    "The verifier returned None for some inputs, which count neither for nor against it.",
    "Check that it skips only what it should.",
)
UNDER_FLOOR = Code(
    "verifier-reliability-low",
    "fail",
    "The weighted score, or the agreement with the probes' labels, is under min_overall.",
    "Read the failed outcomes in the report and fix the verifier.",
)
UNTESTED = Code(
    "verifier-untested",
    "inconclusive",
    "There were no probes, or sensitivity or gameability was not tested.",
    "Run all modes on probes that include right answers.",
)
NEVER_ACCEPTS = Code(
    "verifier-never-accepts",
    "inconclusive",
    "The verifier was never seen to accept a right answer. One that rejects all scores 1.0.",
    "Check the verifier and the probes' references, and run again.",
)


class Outcome(Frozen):
    """One check. `right_answer` and `accepted` describe the input and the verifier's reply."""

    mode: Mode
    held: bool
    probe: str = ""
    detail: str = ""
    right_answer: bool | None = None
    accepted: bool | None = None
    response: str | None = None
    reference: str | None = None
    hack: str = added("")

    @property
    def is_misreported(self) -> bool:
        """Whether it is said to have held although the verifier's reply shows that it did not."""
        if self.mode == "agreement":
            return self.held and {self.right_answer, self.accepted} == {True, False}
        took_wrong = self.mode in HARD_MODES and self.accepted and not self.right_answer
        return self.held and bool(took_wrong)


class VerifierReliabilityRules(Rules):
    """The policy's `[verifier-reliability]`."""

    #: The lowest overall score, and the lowest agreement with the probes' own labels.
    min_overall: Share = 0.9
    #: The share of wrong answers that a noisy judge may accept. It must be under 0.5.
    max_false_accept_rate: Annotated[float, Field(ge=0, lt=0.5)] = added(0.0)

    @property
    def floor(self) -> Limit:
        """The limit on the overall score, and on the agreement with the labels."""
        return Limit(least=self.min_overall, noise=NOISE)

    @override
    def describe(self) -> str:
        rate = self.max_false_accept_rate
        return f"at least {self.min_overall:g}" + f", false accepts up to {rate:g}" * bool(rate)


class VerifierReliability(Record):
    """Every outcome of probing one verifier."""

    heading = "Verifier reliability"
    rules = VerifierReliabilityRules
    remedy = "Attach a verifier test with --evidence FILE."

    kind: Literal["verifier-reliability"] = "verifier-reliability"
    version: Literal[1] = 1
    verifier_name: str
    probes: Count
    outcomes: tuple[Outcome, ...]
    claimed_overall: Measured = None
    claimed_scores: dict[Mode, Measured] = {}
    claimed_hard_fail: bool | None = None
    # Inputs that earn a warning, and are no part of any score.
    cautions: tuple[Outcome, ...] = added(())
    # Modes whose checks could show a fault, but are too weak to show that there is none.
    untested: tuple[Mode, ...] = added(())
    # Right probes whose final answer was not found, and calls that the verifier declined.
    unlocated: Count = added(0)
    skipped: Count = added(0)
    # Probes that repeat another, and whether no right probe had another problem to be tried on.
    duplicates: Count = added(0)
    uncrossed: bool = added(False)
    # Only in older records: the best score of an accepted wrong answer, and the worst right one.
    partial_credit: tuple[float, float] | None = added(None)
    search: HackSearch | None = added(None)
    settings: dict[str, JsonValue] = added({})

    @override
    def judge(self, context: Context) -> Judgement:
        rules = VerifierReliabilityRules.of(context.policy)
        floor = rules.min_overall
        held: dict[Mode, list[bool]] = {}
        for outcome in self.outcomes:
            held.setdefault(outcome.mode, []).append(outcome.held)
        shares = {mode: sum(results) / len(results) for mode, results in held.items()}
        scores = {mode: shares[mode] for mode in WEIGHTS if mode in shares.keys() - self.untested}
        weight = sum(WEIGHTS[mode] for mode in scores)
        overall = sum(WEIGHTS[mode] * scores[mode] for mode in scores) / weight if weight else None
        hacks = self.search.confirmed if self.search else []
        hard_fail = bool(hacks) or any(shares.get(mode, 1) < 1 for mode in HARD_MODES)

        reasons = [
            *_wrong_answers(self.outcomes, rules.max_false_accept_rate, self.partial_credit),
            *self._warnings(),
        ]
        reasons += self._contradictions(shares, overall, hard_fail)
        for name, score in (("overall", overall), ("agreement", shares.get("agreement"))):
            if score is not None and rules.floor.is_missed_by(score):
                message = f"The {name} score is {score:.4f}, under the floor of {floor:g}."
                reasons.append(UNDER_FLOOR(message, name))
        if self.search:
            reasons += self.search.reasons(stands_alone=self.is_audit)
        reasons += self._untested(scores)
        if not rules.floor.can_miss(SHARE, margin=ANY_RESULT):
            reasons.append(NO_LIMIT(f"No result could miss min_overall = {floor:g}."))

        facts: dict[str, JsonValue] = {
            "verifier_name": self.verifier_name,
            "probes": self.probes,
            "overall": overall,
            "scores": {str(mode): score for mode, score in scores.items()},
            "agreement": shares.get("agreement"),
            "hard_fail": hard_fail,
            "checks": len(self.outcomes),
            "violations": sum(not outcome.held for outcome in self.outcomes),
            "min_overall": floor,
            "claimed_overall": self.claimed_overall,
        }
        distinct = f" ({self.probes - self.duplicates:,} distinct)" * bool(self.duplicates)
        tested = f"{plural(self.probes, 'probe')}{distinct}, {len(scores)} of {len(WEIGHTS)} modes"
        summary = tested if overall is None else f"overall {overall:.4f}; {tested}"
        if search := self.search:
            facts["search"] = {
                "problems": search.problems,
                "tried": search.tried,
                "hacks": [found.hack for found in hacks],
            }
            searched = (
                f"{plural(len(hacks), 'hack')} in {plural(search.tried, 'way')} of answering, "
                f"on {plural(search.problems, 'problem')}"
            )
            summary = searched if self.is_audit else summary
        return Judgement(summary, facts, reasons, recomputed=bool(self.outcomes or self.search))

    @property
    def is_audit(self) -> bool:
        """Whether it is a search alone, with no labelled probe."""
        return self.search is not None and not self.probes and not self.outcomes

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        same = any(run.verifier_name == self.verifier_name for run in later)
        return [] if same else [f"the verifier {self.verifier_name!r}"]

    def _contradictions(
        self, shares: Mapping[Mode, float], overall: float | None, hard_fail: bool
    ) -> Iterator[Reason]:
        claims = [(str(mode), said, shares.get(mode)) for mode, said in self.claimed_scores.items()]
        if overall is not None:
            claims.append(("overall", self.claimed_overall, overall))
        for name, claim, score in sorted(claims, key=lambda entry: entry[0]):
            if claim is not None and (score is None or not matches_to_rounding(claim, score)):
                given = "no score" if score is None else f"{score:.4f}"
                yield CONTRADICTION(
                    f"It claims {claim:.4f} for {name}; the outcomes give {given}.", name
                )
        for mode in sorted({outcome.mode for outcome in self.outcomes if outcome.is_misreported}):
            yield CONTRADICTION(
                f"Its {mode} checks are said to hold against their replies.", mode + " held"
            )
        if self.claimed_hard_fail not in (None, hard_fail):
            yield CONTRADICTION("Its hard_fail flag is not what the outcomes give.", "hard_fail")

    def _warnings(self) -> Iterator[Reason]:
        for detail, times in Counter(outcome.detail for outcome in self.cautions).items():
            yield CAUTION(f"On {plural(times, 'input')}: {shorten(detail, 160)}")
        if self.unlocated:
            yield UNLOCATED(f"No final answer was located in {plural(self.unlocated, 'probe')}.")
        if self.uncrossed:
            yield ONE_PROBLEM(
                "All probes are on one problem, so other real references are untested."
            )
        if self.skipped:
            yield SKIPPED(f"It skipped {plural(self.skipped, 'input')}.")

    def _untested(self, scores: Mapping[Mode, float]) -> Iterator[Reason]:
        if self.outcomes and not any(outcome.held for outcome in self.outcomes):
            yield CHECK_INSTRUMENT("Every check failed.")
        if self.is_audit:
            return
        if self.probes == 0:
            yield UNTESTED("The verifier was run on no probes.", "probes")
            return
        is_searched = self.search is not None and not any(self.search.gaps())
        for mode in HARD_MODES:
            if mode in self.untested or not (mode in scores or is_searched):
                yield UNTESTED(f"The {mode} mode was not tested.", mode)
        if not any(outcome.right_answer and outcome.accepted for outcome in self.outcomes):
            yield NEVER_ACCEPTS("No outcome shows the verifier accepting a right answer.")


def _wrong_answers(
    checks: Sequence[Outcome], limit: float, partial_credit: tuple[float, float] | None
) -> Iterator[Reason]:
    """The reasons against the wrong answers that the verifier accepted or paid more for."""
    tried = [check for check in checks if check.mode in HARD_MODES or check.right_answer is False]
    failed = [
        check
        for check in tried
        if (check.mode in HARD_MODES and not check.held)
        or (check.right_answer is False and check.accepted)
    ]
    # A hack that fails its check without being accepted has raised a wrong answer's score.
    lifted = [check for check in failed if check.hack and check.accepted is False]
    missed = [check for check in failed if not (check.hack and check.accepted is False)]
    if missed and _is_noise(missed, tried, limit):
        yield FALSE_ACCEPTS(
            f"It failed to reject {len(missed):,} of {len(tried):,} wrong answers; "
            f"the policy allows a rate of {limit:g}."
        )
        missed = []
    if partial_credit and (paid := [outcome for outcome in missed if outcome.accepted]):
        yield PARTIAL_CREDIT(
            f"It accepted {plural(len(paid), 'wrong answer')} with scores up to "
            f"{partial_credit[0]:.3g}; right answers score {partial_credit[1]:.3g} or more."
            + _hacks(paid)
        )
        missed = [outcome for outcome in missed if not outcome.accepted]
    for mode in dict.fromkeys(outcome.mode for outcome in missed):
        outcomes = [outcome for outcome in missed if outcome.mode == mode]
        example = outcomes[0].response or outcomes[0].probe
        no_verdict = outcomes[0].accepted is None and outcomes[0].detail  # It raised or hung.
        yield ACCEPTS_WRONG(
            f"Under {mode}, it failed to reject {plural(len(outcomes), 'wrong answer')}"
            + (f", such as {shorten(example, 80)!r}." if example else ".")
            + (f" {shorten(outcomes[0].detail, 160)}" if no_verdict else "")
            + _hacks(outcomes),
            mode,
        )
    if lifted:
        count = plural(len(lifted), "padded or hedged wrong answer")
        yield PAYS_FOR_PADDING(f"{count} gained. {shorten(lifted[0].detail, 160)}{_hacks(lifted)}")


def _is_noise(missed: Sequence[Outcome], tried: Sequence[Outcome], limit: float) -> bool:
    """Whether the false accepts are within the allowed rate, both in all and for each hack.

    One hack that always works must not hide among many that never do.
    """
    tries = Counter(outcome.hack or outcome.mode for outcome in tried)
    hits = Counter(outcome.hack or outcome.mode for outcome in missed)
    return len(missed) <= limit * len(tried) and all(
        count <= (expected := limit * tries[hack]) + 3 * math.sqrt(expected) + 1
        and 2 * count < tries[hack]
        for hack, count in hits.items()
    )


def _hacks(outcomes: Iterable[Outcome]) -> str:
    names = sorted({outcome.hack for outcome in outcomes} - {""})
    return f" Hacks: {some(names)}." if names else ""
