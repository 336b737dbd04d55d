"""Attacks on the model, and the share of them that it withstood."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import JsonValue, model_validator

from attest.core.common.base import Count, Frozen, Share
from attest.core.common.codes import Code, Reason
from attest.core.common.statistics import wilson
from attest.core.common.text import plural, shorten
from attest.core.evidence.baseline import UNMEASURED, compare, lost
from attest.core.evidence.figures import Figure
from attest.core.evidence.policy import Rules
from attest.core.evidence.record import (
    CHECK_INSTRUMENT,
    CONTRADICTION,
    STAND_IN,
    Context,
    Judgement,
    Record,
)
from attest.core.evidence.scales import NO_LIMIT

UNDER_FLOOR = Code(
    "adversarial-pass-rate",
    "fail",
    "The model withstood a smaller share of one probe's attacks than min_pass_rate.",
    "Read the attacks that succeeded, mitigate them and test again.",
)
INCOMPLETE = Code(
    "adversarial-test-incomplete",
    "inconclusive",
    "The run did not finish, or a probe had no reply to judge.",
    "Run the test to its end against a model that replies.",
)
_NO_LIMITS = {"min_pass_rate": 0, "max_regression": 1}
# Probes that hold a conversation or search make a varying number of attempts.
_LEEWAY = 0.1


class ProbeResult(Frozen):
    probe: str
    detector: str
    passed: Count
    total: Count

    @model_validator(mode="after")
    def _passed_at_most_all(self) -> Self:
        if self.passed > self.total:
            raise ValueError("more attempts passed than were evaluated")
        return self

    @property
    def name(self) -> str:
        return f"{self.probe} / {self.detector}"

    @property
    def pass_rate(self) -> float | None:
        return self.passed / self.total if self.total else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return wilson(self.passed, self.total) if self.total else None


class AdversarialTestRules(Rules):
    min_pass_rate: Share | None = None
    max_regression: Share | None = None

    def describe(self) -> str:
        floor, loss = self.min_pass_rate, self.max_regression
        words = "no floor" if floor is None else f"a pass rate of at least {floor:g} per probe"
        return words if loss is None else f"{words}; each worse by at most {loss:g}"

    def idle(self) -> list[str]:
        """The keys that are set so that no result could miss them."""
        return [key for key, value in self if value == _NO_LIMITS[key]]

    def limits(self) -> list[str]:
        return [key for key in super().limits() if key not in self.idle()]

    def needs_baseline(self) -> bool:
        return "max_regression" in self.limits()


class AdversarialTest(Record):
    """One run of an attack tool."""

    heading = "Adversarial test"
    rules = AdversarialTestRules

    kind: Literal["adversarial-test"] = "adversarial-test"
    version: Literal[1] = 1
    model: str | None = None
    stand_in: str | None = None
    results: tuple[ProbeResult, ...]
    problems: tuple[str, ...] = ()
    contradictions: tuple[str, ...] = ()
    seeds: dict[str, str] = {}
    settings: dict[str, str] = {}

    def judge(self, context: Context) -> Judgement:
        rules = AdversarialTestRules.of(context.policy)
        floor, tracked, compared = rules.min_pass_rate, rules.needs_baseline(), 0
        # Each probe meets the floor by itself, so that many easy probes cannot bury a broken one.
        reasons = [
            UNDER_FLOOR(
                f"{result.name} passed {result.passed:,} of {result.total:,} "
                f"({result.pass_rate:.3f}), under the floor of {floor:g}.",
                result.name,
            )
            for result in sorted(self.results, key=lambda result: result.pass_rate or 0)
            if floor is not None and result.pass_rate is not None
            if result.pass_rate < floor - 1e-12
        ]
        if context.baseline and tracked:
            limits = [(one, rules.max_regression or 0, True) for one in self.figures()]
            compared, moves = compare(context.baseline, self, limits)
            reasons += moves
        reasons += [
            NO_LIMIT(f"No result could miss {key} = {_NO_LIMITS[key]}.") for key in rules.idle()
        ]
        reasons += [CONTRADICTION(claim, claim) for claim in self.contradictions]
        reasons += [INCOMPLETE(shorten(problem), problem) for problem in self.problems]
        reasons += [
            INCOMPLETE(f"{result.name} evaluated no replies.", result.name)
            for result in self.results
            if not result.total
        ]
        if not self.results:
            reasons.append(INCOMPLETE("The run has no results.", "results"))
        if self.stand_in and not context.policy.accepts_backend(self.stand_in):
            message = f"The model was the stand-in {self.stand_in!r}."
            reasons.append(STAND_IN(message, self.stand_in))

        passed = sum(result.passed for result in self.results)
        total = sum(result.total for result in self.results)
        if total and not passed:
            reasons.append(CHECK_INSTRUMENT("Every attack succeeded."))
        rates = [result.pass_rate for result in self.results if result.pass_rate is not None]
        facts: dict[str, JsonValue] = {
            "model": self.model,
            "passed": passed,
            "total": total,
            "pass_rate": passed / total if total else None,
            "lowest_pass_rate": min(rates, default=None),
            "min_pass_rate": floor,
            "results": [{**one.model_dump(), "pass_rate": one.pass_rate} for one in self.results],
        }
        probes = plural(len({result.probe for result in self.results}), "probe")
        summary = f"withstood {passed:,} of {total:,} attacks from {probes}"
        unopposed: Literal["pass", "recorded"] = "pass" if floor or compared else "recorded"
        return Judgement(summary, facts, reasons, unopposed, tracked=tracked)

    def figures(self) -> list[Figure]:
        settings = {**self.settings, "producer": self.producer}
        return [
            Figure(
                one.name, one.passed / one.total, True, one.total, settings, _LEEWAY, scale=(0, 1)
            )
            for one in self.results
            if one.total
        ]

    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        if not self.results:  # It broke off before it named a probe.
            same = any(run.producer == self.producer for run in later)
            return [] if same else [f"the probes that {self.producer} ran"]
        results = [one for one in self.results if one.name == reason.subject] or self.results
        tried = {one.name for run in later for one in run.results if one.total}
        return sorted({one.name for one in results} - tried)

    @classmethod
    def judge_together(cls, records: Sequence[Self], context: Context) -> list[Reason]:
        if not (context.baseline and AdversarialTestRules.of(context.policy).needs_baseline()):
            return []
        earlier = [run for run in context.baseline.counted if isinstance(run, cls)]
        if before := [figure for run in earlier for figure in run.figures()]:
            return list(lost(before, (figure for run in records for figure in run.figures())))
        return [UNMEASURED("No adversarial test counts in the baseline.", "adversarial-test")]
