"""One evaluation run: whether it is whole, and how it stands to the policy and the baseline."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from typing import Literal, Self

from pydantic import JsonValue
from typing_extensions import override

from attest.core.common.base import Count, Digest, Frozen, added
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, shorten, some
from attest.core.evidence.kinds.evaluation import groups
from attest.core.evidence.kinds.evaluation.declared import overclaims
from attest.core.evidence.kinds.evaluation.demands import (
    Demands,
    bounded,
    demands_on,
    token_limits,
    turned_by_wildcard,
)
from attest.core.evidence.kinds.evaluation.score import RiskScore, Score
from attest.core.evidence.kinds.evaluation.sizes import Sizes
from attest.core.evidence.kinds.evaluation.thresholds import INCOMPLETE, EvaluationRules, Threshold
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import (
    CHECK_INSTRUMENT,
    STAND_IN,
    Baseline,
    Context,
    Judgement,
    Record,
)
from attest.core.evidence.recount import ITEMS_MISSING, Recount, contradictions, partly_stated
from attest.core.measure.baseline import UNMEASURED, VANISHED, Figure, Tracked, lost
from attest.core.measure.size import as_declared

UNMATCHED = Code(
    "threshold-unmatched",
    "deny",
    "A threshold of the policy matches no metric in the passport, so it checked nothing.",
    "Attach that evaluation, or correct the threshold's task and metric.",
    absence=True,
)
NOT_CHECKED = Code(
    "threshold-not-checked",
    "note",
    "A threshold of the policy matches no score that `check` was given.",
)
TESTS_FAILED = Code(
    "evaluation-tests-failed",
    "fail",
    "A test of a test suite failed, or ended in an error.",
    "Fix the cause, and run the whole suite again.",
)
# How a record's settings name one task's number of examples.
_SHOTS_OF = "shots of "
_MOST_NOTES = 10


class Tests(Frozen):
    """How the tests of a suite ended. `failures` names the first that failed or had an error."""

    passed: Count
    failed: Count
    errored: Count
    skipped: Count
    failures: tuple[str, ...] = ()

    @property
    def ran(self) -> int:
        """How many were not skipped."""
        return self.passed + self.failed + self.errored

    @property
    def summary(self) -> str:
        """The counts in words."""
        return (
            f"{plural(self.ran + self.skipped, 'test')}: {self.passed:,} passed, "
            f"{self.failed:,} failed, {plural(self.errored, 'error')}, {self.skipped:,} skipped"
        )

    def reasons(self) -> Iterator[Reason]:
        """The reason against the suite, if any test did not pass."""
        if bad := self.failed + self.errored:
            names = f": {shorten(some(self.failures, 3))}" if self.failures else ""
            yield TESTS_FAILED(
                f"{bad:,} of {plural(self.ran, 'test')} did not pass{names}.", "tests"
            )


class Evaluation(Record):
    """One evaluation run."""

    heading = "Evaluation"
    rules = EvaluationRules

    kind: Literal["evaluation"] = "evaluation"
    version: Literal[1] = 1
    model: str | None = None
    # The backend's name, where it is known to be no model at all.
    stand_in: str | None = None
    scores: tuple[Score, ...]
    # Why the run is not whole: cancelled, errored, limited.
    problems: tuple[str, ...] = ()
    seeds: dict[str, str] = {}
    settings: dict[str, str] = {}
    tests: Tests | None = added(None)
    # Whether the tool took answers from a cache.
    cached: bool = added(False)
    # Where the report's summary and its items differ. A score then has the value of its items.
    recounts: tuple[Recount, ...] = added(())
    # By task, the digest of each file of items that was read beside the report, or None if lost.
    item_files: dict[str, Digest | None] = added({})

    @override
    def as_stated(self) -> Self:
        if not (self.item_files or any(score.recomputed for score in self.scores)):
            return self
        scores = tuple(score.model_copy(update={"recomputed": False}) for score in self.scores)
        return self.model_copy(update={"scores": scores, "item_files": {}})

    @override
    def for_risks(self, policy: Policy) -> Self:
        if self._is_suite:  # A test that passes is good, whatever it tests.
            return self
        declared = EvaluationRules.of(policy).declared_direction
        scores = tuple(RiskScore.of(score, declared(score)) for score in self.scores)
        return self.model_copy(update={"scores": scores})

    @override
    def limited(self, policy: Policy) -> set[str]:
        judged = self._with_thresholds(EvaluationRules.of(policy))
        return {
            score.name
            for (score, _), demand in zip(judged, demands_on(judged, None), strict=True)
            if demand.can_miss or demand.can_regress
        } | {score.name for score in self.scores if self._is_suite}

    def _with_thresholds(self, rules: EvaluationRules) -> groups.Judged:
        applying_to = rules.applying_to
        return [(score, thresholds) for score in self.scores if (thresholds := applying_to(score))]

    @override
    def judge(self, context: Context) -> Judgement:
        rules = EvaluationRules.of(context.policy)
        judged, sizes = self._with_thresholds(rules), Sizes(self.scores, context.samples)
        # A suite's tests are all that there is, and no sample of something larger.
        fewest = 1 if self._is_suite else context.policy.fewest_samples(rules)
        demands = demands_on(judged, fewest)
        reasons, compared = self._against(judged, demands, sizes, context)
        reasons = [*contradictions(self.recounts), *reasons, *self._omissions(context)]
        recomputed, warnings = self._basis([score for score, _ in judged])
        reasons += [*warnings, *turned_by_wildcard(judged)]
        tracked = any(demand.can_regress for demand in demands)
        held = sum(
            score.value is not None
            and (demand.can_miss or demand.can_lag or (demand.can_regress and compared > 0))
            for (score, _), demand in zip(judged, demands, strict=True)
        )
        unjudged = sum(score.value is not None for score in self.scores) - held

        summary, limited = self._summary(judged), held > 0
        if self.tests:
            reasons += self.tests.reasons()
            summary, limited = self.tests.summary, limited or self.tests.passed > 0
        elif not limited:
            summary += "; not compared with a baseline" if tracked else "; no threshold applies"
        if context.samples and not self.tests:
            counts = (sizes.of(score) for score in self.scores)
            summary += as_declared(context.samples, context.samples in counts)
        facts: dict[str, JsonValue] = {"model": self.model, "judged": len(judged)}
        del judged  # On a long table, this frees memory before the facts are built.
        facts["unjudged"] = 0 if self._is_suite else unjudged
        facts["scores"] = [score.facts() for score in self.scores]
        unopposed: Literal["pass", "recorded"] = "pass" if limited else "recorded"
        if self.item_files:
            facts["item_files"] = dict(self.item_files)
        return Judgement(summary, facts, reasons, unopposed, tracked, recomputed)

    def _basis(self, judged: Sequence[Score]) -> tuple[bool, list[Reason]]:
        """Whether the judged scores, or all if none is judged, are recomputed, and the warnings."""
        scores = [score for score in judged or self.scores if score.value is not None]
        stated = [score for score in scores if not score.recomputed]
        lost = [task for task, digest in self.item_files.items() if digest is None]
        warnings = (
            [ITEMS_MISSING(f"No samples of {shorten(some(lost))} were given.")] if lost else []
        )
        if stated and any(score.recomputed for score in self.scores):
            warnings += partly_stated([score.name for score in stated if score.task not in lost])
        return bool(scores) and not stated, warnings

    @property
    def _is_suite(self) -> bool:
        """Whether it is a test suite, with no score but the share of its tests that passed."""
        return self.tests is not None and [score.metric for score in self.scores] == ["pass_rate"]

    def _summary(self, judged: groups.Judged) -> str:
        summary = plural(len(self.scores), "score")
        shown = judged or [(score, ()) for score in self.scores]
        overall: groups.Judged = [pair for pair in shown if not pair[0].group]
        if len(overall) < len(shown):
            overall = groups.worst_first(overall, ())
        if worst := groups.worst_group(self.scores, judged):
            summary += f"; worst group {worst[1].name} {worst[1].value:.4g}"
        if overall and (first := overall[0][0]).value is not None:
            summary += f"; {first.name} {first.value:.4g}"
        return summary

    def _against(
        self, judged: groups.Judged, demands: Sequence[Demands], sizes: Sizes, context: Context
    ) -> tuple[list[Reason], int]:
        """The reasons from the thresholds, and how many scores were compared with the baseline."""
        misses = {
            id(score): miss
            for (score, _), demand in zip(judged, demands, strict=True)
            if (miss := demand.miss(score, sizes))
        }
        spreads, ordered = [] if misses else groups.spreads(judged), judged
        is_faulty = misses or context.baseline or any(spread.too_wide() for spread in spreads)
        if is_faulty and any(score.group for score, _ in judged):
            ordered = groups.worst_first(judged, ())
            spreads = groups.spreads(ordered)
        reasons = bounded(
            [(score, miss) for score, _ in ordered if (miss := misses.get(id(score)))]
        )
        if 1 < len(judged) == len(misses) and all(reason.effect == "fail" for reason in reasons):
            reasons.append(CHECK_INSTRUMENT("Every score with a threshold misses it."))
        compared, regressions = 0, list[Reason]()
        if context.baseline:
            compared, regressions = context.baseline.compare(self, self._tracked(ordered))
        worse = {reason.subject for reason in regressions}
        tokens = token_limits(
            (score, demand)
            for (score, _), demand in zip(judged, demands, strict=True)
            if id(score) not in misses and not (worse and score.name in worse)
        )
        return [*groups.gaps(spreads, ordered), *reasons, *regressions, *tokens], compared

    def _tracked(self, judged: groups.Judged) -> list[Tracked]:
        # Even a limit that looks too wide is applied: a percentage may have fallen to under 1.
        return [
            Tracked(
                replace(self._figure(score, score.value), scale=threshold.scale_of(score)),
                threshold.max_regression,
                threshold.higher_is_better,
                threshold.scale is not None,
            )
            for score, thresholds in judged
            for threshold in thresholds
            if score.value is not None and threshold.max_regression is not None
        ]

    @override
    def figures(self) -> list[Figure]:
        return [
            self._figure(score, score.value) for score in self.scores if score.value is not None
        ]

    @cached_property
    def _shared_settings(self) -> dict[str, str]:
        settings = {
            key: value for key, value in self.settings.items() if not key.startswith(_SHOTS_OF)
        }
        if version := settings.get("task_version"):  # Only its first part marks a break.
            settings["task_version"] = re.split(r"[.-]", version)[0]
        return {**settings, "producer": self.producer}

    def _figure(self, score: Score, value: float) -> Figure:
        settings = dict(self._shared_settings)
        if shots := self.settings.get(_SHOTS_OF + score.task):
            settings["shots"] = shots
        if score.completed is not None:  # The count of samples is compared in place of `limit`.
            settings.pop("limit", None)
        return Figure(
            score.name,
            value,
            score.direction,
            score.tested,
            settings,
            dataset=score.dataset,
            scale=score.scale(),
            key=score.key,
            data=self._data.behind(score.dataset, score.variant),
            is_of_risk=isinstance(score, RiskScore),
        )

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        passed = max((run.tests.passed for run in later if run.tests), default=0)
        if self.tests and self.tests.ran > passed:
            return [f"its {plural(self.tests.ran, 'test')}"]
        # A smaller run does not replace a large one that broke off, nor does one on other data.
        sizes = {_identity(score): score.rows or score.total or 0 for score in self.scores}
        whole = [
            score
            for run in later
            for score in run.scores
            if score.value is not None and (score.tested or 0) >= sizes.get(_identity(score), 0)
        ]
        if named := [score for score in self.scores if score.name == reason.subject]:
            measured = {(score.name, data) for score in whole for data in (score.dataset, None)}
            return [score.name for score in named if (score.name, score.dataset) not in measured]
        scores = [score for score in self.scores if score.task == reason.subject]
        wanted = {score.task for score in scores} or self._tasks()
        if not wanted:  # It broke off before it named a task.
            origins = {(run.producer, run.settings.get("dataset")) for run in later}
            dataset = self.settings.get("dataset")
            same = (self.producer, dataset) in origins
            return [] if same else [dataset or f"the task that {self.producer} ran"]
        scored = {(_identity(score), data) for score in whole for data in (score.dataset, None)}
        tasks = {score.task for score in whole}
        return sorted(wanted - tasks) + [
            score.name
            for score in scores or self.scores
            if score.value is not None and score.task in tasks
            if (_identity(score), score.dataset) not in scored
        ]

    def _tasks(self) -> set[str]:
        """Every task that the run took on, scored or not."""
        planned = [key for key in self.settings if key.startswith(_SHOTS_OF)]
        tasks = {key.removeprefix(_SHOTS_OF) for key in planned}
        tasks |= {score.task for score in self.scores}
        return tasks | ({self.settings["task"]} if "task" in self.settings else set())

    def _omissions(self, context: Context) -> Iterator[Reason]:
        """The reasons why this is not a whole run on the real model."""
        for problem in self.problems:
            mend = "Mend the file as that says." if self.producer == "predictions" else None
            yield INCOMPLETE(shorten(problem), problem, mend)
        if all(score.value is None for score in self.scores):
            yield INCOMPLETE("The run produced no score.", "scores")
        short = {
            score.name if score.group else score.task: score
            for score in self.scores
            if score.completed != score.total or score.total == 0
            if 0 in (score.completed, score.total) or None not in (score.completed, score.total)
            if score.value is not None or not score.group  # A group may well be empty.
        }
        for name, score in short.items():
            total = "its" if score.total is None else f"{score.total:,}"
            yield INCOMPLETE(
                f"{name} was scored on {score.completed or 0:,} of {total} samples.", name
            )
        if self.stand_in and not context.policy.accepts_backend(self.stand_in):
            yield STAND_IN(f"The model was the stand-in {self.stand_in!r}.", self.stand_in)

    @classmethod
    @override
    def judge_together(cls, records: Sequence[Self], context: Context) -> list[Reason]:
        rules = EvaluationRules.of(context.policy)
        runs = [run._with_thresholds(rules) for run in records]
        judged = [pair for run in runs for pair in run]
        reasons = [*_unmatched(rules, judged), *groups.gaps_between(runs)]
        if release := context.release:
            reasons += (
                r for run in records for r in overclaims(release.declared_accuracy, run.scores)
            )
        if context.baseline:
            reasons += cls._lost_since(context.baseline, records, judged, rules)
        return reasons

    @classmethod
    def unchecked(cls, records: Sequence[Self], context: Context) -> Iterator[Reason]:
        """Notes on the thresholds that match nothing here, which other evidence may yet meet."""
        rules = EvaluationRules.of(context.policy)
        judged = [pair for run in records for pair in run._with_thresholds(rules)]
        asked = {threshold.label: threshold.metric for threshold in rules.thresholds}
        metrics = {score.metric.lower(): score.metric for run in records for score in run.scores}
        reasons = list(_unmatched(rules, judged)) if metrics else []
        for reason in reasons[:_MOST_NOTES]:
            close = get_close_matches(asked.get(reason.subject, "").lower(), metrics, cutoff=0)
            near = some([repr(shorten(metrics[name], 60)) for name in close], 3)
            yield NOT_CHECKED(
                f"{reason.message} `verify` denies that. The nearest metrics are {near}."
            )
        if rest := len(reasons[_MOST_NOTES:]):
            yield NOT_CHECKED(f"The same goes for {plural(rest, 'more threshold')}.")

    @classmethod
    def _lost_since(
        cls,
        baseline: Baseline,
        records: Sequence[Self],
        judged: groups.Judged,
        rules: EvaluationRules,
    ) -> list[Reason]:
        """The reasons against what only one of the two releases has measured."""
        earlier = [
            (run, score, thresholds)
            for run in baseline.counted
            if isinstance(run, cls)
            for score, thresholds in run._with_thresholds(rules)
        ]
        tracked = [
            threshold for threshold in rules.thresholds if threshold.max_regression is not None
        ]
        before = [
            (run._figure(score, score.value), thresholds)
            for run, score, thresholds in earlier
            if score.value is not None
            if any(threshold.max_regression is not None for threshold in thresholds)
        ]
        now = (figure for run in records for figure in run.figures())
        reasons = list(lost((old for old, _ in before), now))
        # Leaving out the worst group must not be the way to meet a limit on groups.
        seen = {score.key for score, _ in judged} | {old.key for old, _ in before}
        reasons += [
            VANISHED(f"The baseline has {name}, and this release does not.", name)
            for name in dict.fromkeys(
                score.name
                for _, score, _ in earlier
                if score.group and score.value is not None and score.key not in seen
            )
        ]
        met = _identities(thresholds for _, thresholds in judged)
        known = _identities(thresholds for _, thresholds in before)
        return reasons + [
            UNMEASURED(
                f"No evaluation that counts in the baseline has {_asked(threshold)}.",
                threshold.label,
            )
            for threshold in tracked
            if threshold.identity in met and threshold.identity not in known
        ]


def _identity(score: Score) -> tuple[str, str, str | None]:
    return score.task, score.metric, score.group


def _asked(threshold: Threshold) -> str:
    group = f" for a group {threshold.group!r}" if threshold.group else ""
    return f"task {threshold.task!r} with metric {threshold.metric!r}{group}"


def _identities(lists: Iterable[Sequence[Threshold]]) -> set[tuple[object, ...]]:
    distinct = {id(thresholds): thresholds for thresholds in lists}
    return {threshold.identity for thresholds in distinct.values() for threshold in thresholds}


def _unmatched(rules: EvaluationRules, judged: groups.Judged) -> Iterator[Reason]:
    overall = _identities(thresholds for score, thresholds in judged if not score.group)
    divided = _identities(thresholds for score, thresholds in judged if score.group)
    for threshold in rules.thresholds:
        if threshold.identity in overall or threshold.identity in divided:
            continue
        # With no `group`, min, max and max_regression need the overall score.
        how = "" if threshold.group or not divided else " as an overall score"
        yield UNMATCHED(f"No evaluation has {_asked(threshold)}{how}.", threshold.label)
    for measure in groups.ungrouped(judged):
        yield UNMATCHED(
            f"{measure} is under max_group_gap, and no evaluation has it by group.",
            f"{measure} by group",
            "Attach its scores by group, or narrow the threshold's task and metric.",
        )
