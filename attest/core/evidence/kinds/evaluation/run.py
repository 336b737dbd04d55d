"""One evaluation run: whether it is whole, and how it stands to the policy and the baseline."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, Self

from pydantic import JsonValue
from typing_extensions import override

from attest.core.common.base import Count, Frozen, added
from attest.core.common.codes import Code, Reason
from attest.core.common.spellings import plain
from attest.core.common.text import plural, shorten, some
from attest.core.evidence.kinds.evaluation import groups
from attest.core.evidence.kinds.evaluation.score import Score
from attest.core.evidence.kinds.evaluation.thresholds import (
    INCOMPLETE,
    EvaluationRules,
    Threshold,
    misses,
    token_limits,
)
from attest.core.evidence.record import (
    CHECK_INSTRUMENT,
    STAND_IN,
    Baseline,
    Context,
    Judgement,
    Record,
)
from attest.core.measure.baseline import UNMEASURED, VANISHED, Figure, Tracked, lost

UNMATCHED = Code(
    "threshold-unmatched",
    "deny",
    "A threshold of the policy matches no metric in the passport, so it checked nothing.",
    "Attach that evaluation, or correct the threshold's task and metric.",
)
TESTS_FAILED = Code(
    "evaluation-tests-failed",
    "fail",
    "A test of a test suite failed, or ended in an error.",
    "Fix the cause, and run the whole suite again.",
)
# How a record's settings name one task's number of examples.
_SHOTS_OF = "shots of "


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

    def _with_thresholds(self, rules: EvaluationRules) -> groups.Judged:
        return [
            (score, thresholds) for score in self.scores if (thresholds := rules.applying_to(score))
        ]

    @override
    def judge(self, context: Context) -> Judgement:
        judged = self._with_thresholds(EvaluationRules.of(context.policy))
        shown = judged or [(score, ()) for score in self.scores]
        if any(score.group for score, _ in shown):
            shown = groups.worst_first(shown, ())
            judged = shown if judged else ()
        reasons, limited, tracked = self._against(judged, context)
        reasons += self._omissions(context)

        summary = plural(len(self.scores), "score")
        if worst := groups.worst_group(self.scores, judged):
            summary += f"; worst group {worst[1].name} {worst[1].value:.4g}"
        first = next((score for score, _ in shown if not score.group), None)
        if first and first.value is not None:
            summary += f"; {first.name} {first.value:.4g}"
        if self.tests:
            reasons += self.tests.reasons()
            summary, limited = self.tests.summary, limited or self.tests.passed > 0
        elif not limited:
            summary += "; not compared with a baseline" if tracked else "; no threshold applies"
        facts: dict[str, JsonValue] = {"model": self.model, "judged": len(judged)}
        del judged, shown  # On a long table, this frees memory before the facts are built.
        facts["scores"] = [
            {**score.model_dump(), "interval": list(score.interval or ()) or None}
            for score in self.scores
        ]
        unopposed: Literal["pass", "recorded"] = "pass" if limited else "recorded"
        return Judgement(summary, facts, reasons, unopposed, tracked=tracked)

    def _against(self, judged: groups.Judged, context: Context) -> tuple[list[Reason], bool, bool]:
        """The reasons, whether it could have missed a limit, and whether max_regression counts."""

        def pairs() -> Iterator[tuple[Score, Threshold]]:
            return ((score, threshold) for score, thresholds in judged for threshold in thresholds)

        reasons, missed = misses(judged)
        all_missed = len(judged) > 1 and all(score.name in missed for score, _ in judged)
        if all_missed and all(reason.effect == "fail" for reason in reasons):
            reasons.append(CHECK_INSTRUMENT("Every score with a threshold misses it."))
        # Even a limit that looks too wide is applied: a percentage may have fallen to under 1.
        figures = [
            Tracked(
                self._figure(score, score.value),
                threshold.max_regression,
                threshold.higher_is_better,
            )
            for score, threshold in (pairs() if context.baseline else ())
            if score.value is not None and threshold.max_regression is not None
        ]
        compared, regressions = (
            context.baseline.compare(self, figures) if context.baseline else (0, [])
        )
        spreads = groups.spreads(judged)
        tracked = any(threshold.can_regress(score) for score, threshold in pairs())
        limited = (
            bool(tracked and compared)
            or any(threshold.can_miss(score) for score, threshold in pairs())
            or any(spread.binds for spread in spreads)
        )
        missed |= {reason.subject for reason in regressions}
        tokens = token_limits(
            (score, threshold) for score, threshold in pairs() if score.name not in missed
        )
        return [*groups.gaps(spreads, judged), *reasons, *regressions, *tokens], limited, tracked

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
            score.higher_is_better,
            score.completed,
            settings,
            dataset=score.dataset,
            scale=score.scale(),
        )

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        passed = max((run.tests.passed for run in later if run.tests), default=0)
        if self.tests and self.tests.ran > passed:
            return [f"its {plural(self.tests.ran, 'test')}"]
        # A smaller run does not replace a large one that broke off, nor does one on other data.
        sizes = {_identity(score): score.total or 0 for score in self.scores}
        whole = [
            score
            for run in later
            for score in run.scores
            if score.value is not None and (score.completed or 0) >= sizes.get(_identity(score), 0)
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
            yield INCOMPLETE(shorten(problem), problem)
        if all(score.value is None for score in self.scores):
            yield INCOMPLETE("The run produced no score.", "scores")
        short = {
            score.name if score.group else score.task: score
            for score in self.scores
            if score.value is not None or not score.group  # A group may well be empty.
            if 0 in (score.completed, score.total)
            or (None not in (score.completed, score.total) and score.completed != score.total)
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
        if context.baseline:
            reasons += cls._lost_since(context.baseline, records, judged, rules)
        return reasons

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
        seen = {plain(score.name) for score, _ in judged} | {plain(old.name) for old, _ in before}
        reasons += [
            VANISHED(f"The baseline has {name}, and this release does not.", name)
            for name in dict.fromkeys(
                score.name for _, score, _ in earlier if score.group and score.value is not None
            )
            if plain(name) not in seen
        ]
        met = {threshold for _, thresholds in judged for threshold in thresholds}
        known = {threshold for _, thresholds in before for threshold in thresholds}
        return reasons + [
            UNMEASURED(
                f"No evaluation that counts in the baseline has {_asked(threshold)}.",
                threshold.label,
            )
            for threshold in tracked
            if threshold in met and threshold not in known
        ]


def _identity(score: Score) -> tuple[str, str, str | None]:
    return score.task, score.metric, score.group


def _asked(threshold: Threshold) -> str:
    group = f" for a group {threshold.group!r}" if threshold.group else ""
    return f"task {threshold.task!r} with metric {threshold.metric!r}{group}"


def _unmatched(rules: EvaluationRules, judged: groups.Judged) -> Iterator[Reason]:
    overall = {
        threshold for score, thresholds in judged if not score.group for threshold in thresholds
    }
    divided = {threshold for score, thresholds in judged if score.group for threshold in thresholds}
    for threshold in rules.thresholds:
        if threshold in overall or threshold in divided:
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
