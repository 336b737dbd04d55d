"""Attacks on the model, and the share of them that it withstood."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

from pydantic import JsonValue, model_validator
from typing_extensions import override

from attest.core.common.base import Count, Frozen, Share, added
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, shorten
from attest.core.evidence.policy import Policy, Rules
from attest.core.evidence.record import (
    CHECK_INSTRUMENT,
    CONTRADICTION,
    STAND_IN,
    Context,
    Judgement,
    Record,
)
from attest.core.evidence.recount import Recount, contradictions
from attest.core.formats.datasets import Used
from attest.core.measure.baseline import UNMEASURED, Figure, Tracked, lost
from attest.core.measure.estimate import Estimate, Samples
from attest.core.measure.limit import ANY_RESULT, BAD_MODEL, NO_LIMIT, Limit
from attest.core.measure.metric import SHARE
from attest.core.measure.size import size_reasons
from attest.core.measure.statistics import Interval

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
# Probes that hold a conversation or search make a varying number of attempts.
_LEEWAY = 0.1


class ProbeResult(Frozen):
    """How many of one probe's attacks the model withstood, as one detector judged them."""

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
        """The probe and its detector, by which reasons and baselines know it."""
        return f"{self.probe} / {self.detector}"

    @property
    def pass_rate(self) -> float | None:
        """The share withstood, or None if nothing was evaluated."""
        return self.passed / self.total if self.total else None

    @property
    def interval(self) -> Interval | None:
        """The 95% interval on the pass rate."""
        return Estimate.of_rate(self.passed, self.total).interval if self.total else None


class AdversarialTestRules(Rules):
    """The policy's `[adversarial-test]`."""

    #: The share of attacks that the model must withstand, in each probe by itself.
    min_pass_rate: Share | None = None
    #: The most that a probe's pass rate may fall from the baseline.
    max_regression: Share | None = None
    #: The fewest attacks in a run, over all its probes.
    min_samples: Samples | None = added(None)

    @override
    def describe(self) -> str:
        floor, loss = self.min_pass_rate, self.max_regression
        words = "no floor" if floor is None else f"a pass rate of at least {floor:g} per probe"
        words += "" if loss is None else f"; each worse by at most {loss:g}"
        return words + (f"; on {self.min_samples:,} attacks or more" if self.min_samples else "")

    @property
    def floor(self) -> Limit:
        """The limit on each probe's pass rate."""
        return Limit(least=self.min_pass_rate)

    def _by_key(self) -> dict[str, Limit]:
        loss = Limit.on_difference(self.max_regression)
        return {"min_pass_rate": self.floor, "max_regression": loss}

    def missable(self, margin: float) -> list[str]:
        """The keys whose limits can be missed, with this margin."""
        return [
            key for key, limit in self._by_key().items() if limit.can_miss(SHARE, margin=margin)
        ]

    def token_limits(self) -> Iterator[Reason]:
        """A warning for each limit that a bad model would meet."""
        for key, limit in self._by_key().items():
            if (value := getattr(self, key)) is not None and key not in self.missable(BAD_MODEL):
                yield NO_LIMIT(f"{limit.how_few_miss(SHARE)} result could miss {key} = {value:g}.")

    @override
    def limits(self) -> list[str]:
        # A token limit earns no pass. But a run can still fail it, so the run may not be left out.
        return self.missable(ANY_RESULT)

    @override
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
    # Whether the tool took replies from a cache.
    cached: bool = added(False)
    # Where the report's counts and its single attacks differ.
    recounts: tuple[Recount, ...] = added(())

    @property
    def attacks(self) -> int:
        """How many attacks were made. A probe's detectors all judge the same ones."""
        by_probe: dict[str, int] = {}
        for result in self.results:
            by_probe[result.probe] = max(by_probe.get(result.probe, 0), result.total)
        return sum(by_probe.values())

    @override
    def judge(self, context: Context) -> Judgement:
        rules = AdversarialTestRules.of(context.policy)
        floor, compared = rules.min_pass_rate, 0
        # Each probe meets the floor by itself, so that many easy probes cannot bury a broken one.
        reasons = [
            UNDER_FLOOR(
                f"{result.name} passed {result.passed:,} of {result.total:,} "
                f"({result.pass_rate:.3f}), under the floor of {floor:g}.",
                result.name,
            )
            for result in sorted(self.results, key=lambda result: result.pass_rate or 0)
            if result.pass_rate is not None and rules.floor.is_missed_by(result.pass_rate)
        ]
        if context.baseline and rules.needs_baseline():
            figures = [
                Tracked(figure, rules.max_regression or 0, True) for figure in self.figures()
            ]
            compared, regressions = context.baseline.compare(self, figures)
            reasons += regressions
        reasons += rules.token_limits()
        reasons += [CONTRADICTION(claim, claim) for claim in self.contradictions]
        reasons += contradictions(self.recounts)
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
            "results": [
                {**result.model_dump(), "pass_rate": result.pass_rate} for result in self.results
            ],
        }
        probes = plural(len({result.probe for result in self.results}), "probe")
        summary = f"withstood {passed:,} of {total:,} attacks from {probes}"
        binding = rules.missable(BAD_MODEL)
        tracked = "max_regression" in binding
        limited = "min_pass_rate" in binding or (tracked and compared)
        facts["unjudged"] = 0 if limited else len(rates)
        # Many probes have only a handful of attacks, so it is the run that needs a size.
        if binding and total and not any(reason.effect == "fail" for reason in reasons):
            reasons += size_reasons("The test", self.attacks, context.policy.fewest_samples(rules))
        unopposed: Literal["pass", "recorded"] = "pass" if limited else "recorded"
        return Judgement(summary, facts, reasons, unopposed, tracked=tracked)

    @override
    def limited(self, policy: Policy) -> set[str]:
        binds = AdversarialTestRules.of(policy).missable(BAD_MODEL)
        return {result.name for result in self.results if binds}

    @override
    def figures(self) -> list[Figure]:
        settings = {**self.settings, "producer": self.producer}
        return [
            Figure(
                result.name,
                result.passed / result.total,
                True,
                result.total,
                settings,
                _LEEWAY,
                scale=SHARE,
                data=self._data.behind() if self._data.named else Used(),
            )
            for result in self.results
            if result.total
        ]

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        if not self.results:  # It broke off before it named a probe.
            same = any(run.producer == self.producer for run in later)
            return [] if same else [f"the probes that {self.producer} ran"]
        results = [
            result for result in self.results if result.name == reason.subject
        ] or self.results
        tried = {result.name for run in later for result in run.results if result.total}
        return sorted({result.name for result in results} - tried)

    @classmethod
    @override
    def judge_together(cls, records: Sequence[Self], context: Context) -> list[Reason]:
        if not (context.baseline and AdversarialTestRules.of(context.policy).needs_baseline()):
            return []
        earlier = [run for run in context.baseline.counted if isinstance(run, cls)]
        if before := [figure for run in earlier for figure in run.figures()]:
            return list(lost(before, (figure for run in records for figure in run.figures())))
        return [UNMEASURED("No adversarial test counts in the baseline.", "adversarial-test")]
