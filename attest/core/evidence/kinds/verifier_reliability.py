"""Can the grader tell right from wrong? Outcomes of probing it in six modes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue

from attest.core.common.base import Count, Measured, Share, added
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural
from attest.core.evidence.kinds.verifier_findings import findings, warnings
from attest.core.evidence.kinds.verifier_outcomes import HARD_MODES, WEIGHTS, Mode, Outcome
from attest.core.evidence.policy import Rules
from attest.core.evidence.record import (
    CHECK_INSTRUMENT,
    CONTRADICTION,
    Context,
    Judgement,
    Record,
    matches_to_rounding,
)
from attest.core.evidence.scales import NO_LIMIT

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


class VerifierReliabilityRules(Rules):
    min_overall: Share = 0.9
    max_false_accept_rate: Annotated[float, Field(ge=0, lt=0.5)] = added(0.0)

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
    # The best score of a wrong answer that was accepted, if it is under the worst of a right one.
    partial_credit: tuple[float, float] | None = added(None)
    settings: dict[str, JsonValue] = added({})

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
        hard_fail = any(shares.get(mode, 1) < 1 for mode in HARD_MODES)

        reasons: list[Reason] = []
        took_wrong = any(one.accepted and one.right_answer is False for one in self.outcomes)
        gaps = (self.unlocated, self.skipped, self.uncrossed)
        if hard_fail or took_wrong or self.cautions or any(gaps):
            reasons += findings(self.outcomes, rules.max_false_accept_rate, self.partial_credit)
            reasons += warnings(self.cautions, *gaps)
        reasons += self._contradictions(shares, overall, hard_fail)
        for name, score in (("overall", overall), ("agreement", shares.get("agreement"))):
            if score is not None and score < floor - 1e-9:
                message = f"The {name} score is {score:.4f}, under the floor of {floor:g}."
                reasons.append(UNDER_FLOOR(message, name))
        reasons += self._gaps(scores)
        if not floor:
            reasons.append(NO_LIMIT("No result could miss min_overall = 0."))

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
        return Judgement(summary, facts, reasons)

    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        same = any(one.verifier_name == self.verifier_name for one in later)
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

    def _gaps(self, scores: Mapping[Mode, float]) -> Iterator[Reason]:
        if self.outcomes and not any(outcome.held for outcome in self.outcomes):
            yield CHECK_INSTRUMENT("Every check failed.")
        if self.probes == 0:
            yield UNTESTED("The verifier was run on no probes.", "probes")
            return
        for mode in HARD_MODES:
            if mode not in scores:
                yield UNTESTED(f"The {mode} mode was not tested.", mode)
        if not any(outcome.right_answer and outcome.accepted for outcome in self.outcomes):
            yield NEVER_ACCEPTS("No outcome shows the verifier accepting a right answer.")
