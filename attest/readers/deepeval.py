"""DeepEval's test runs. Every figure is counted from the test cases, and its totals must agree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from pydantic import AliasChoices, Field

from attest.core.common.base import Measured
from attest.core.common.spellings import usual_spellings
from attest.core.common.text import plural
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.evidence.recount import Recount
from attest.core.formats.items import ScoredItem
from attest.readers.credentials import as_settings, hide
from attest.readers.recounting import Recounts, as_float, as_text, numbered
from attest.readers.report_file import ReportFile, unknown_format
from attest.readers.shapes import CamelShape, Many, distinct, parse_shape, whole

_MODEL_KEYS = ("model", "model_name", "model name", "llm")
_RATE = "pass_rate"


class _Result(CamelShape):
    name: str = Field(validation_alias=AliasChoices("name", "metric"))
    score: Measured = None
    threshold: Measured = None
    success: bool | None = None
    error: str | None = None
    evaluation_model: str | None = None

    @property
    def value(self) -> float | None:
        return None if self.error else self.score


class _Classification(CamelShape):
    """A classifier's label for a test case. It has a verdict only where a label was expected."""

    name: str
    success: bool | None = None
    error: str | None = None
    evaluation_model: str | None = None


# Results by the place of their test case in the run.
_ByCase = dict[int, list[_Result]]


class _Part(CamelShape):
    """A test case, or a turn, trace or span inside one."""

    name: object = None
    input: object = None
    actual_output: object = None
    expected_output: object = None
    success: bool | None = None
    metrics_data: Many[_Result] = Field(
        [], validation_alias=AliasChoices("metricsData", "metricsMetadata")
    )
    classifications: Many[_Classification] = []
    turns: Many["_Part"] = Field([], validation_alias=AliasChoices("turns", "testCases"))
    trace: "_Trace | None" = None

    def results(self) -> Iterator[_Result]:
        yield from self.metrics_data
        for label in self.classifications:
            if label.success is not None or label.error:
                yield _Result(**label.model_dump(by_alias=True), score=float(bool(label.success)))
        # The trace's own results are repeated in its test case, so only its spans add any.
        spans = [span for _, kind in self.trace or () for span in kind]
        for part in (*self.turns, *spans):
            yield from part.results()


class _Trace(CamelShape):
    agent_spans: Many[_Part] = []
    base_spans: Many[_Part] = []
    llm_spans: Many[_Part] = []
    retriever_spans: Many[_Part] = []
    tool_spans: Many[_Part] = []


class _Totals(CamelShape):
    metric: object = None
    scores: Many[Measured] = []
    passes: object = None
    fails: object = None


class _Run(CamelShape):
    test_cases: Many[_Part] = []
    conversational_test_cases: Many[_Part] = []
    hyperparameters: dict[str, object] | None = None
    dataset_alias: str | None = None
    dataset_version: str | None = None
    test_passed: object = None
    test_failed: object = None
    metrics_scores: Many[_Totals] = []

    @property
    def cases(self) -> list[_Part]:
        return [*self.test_cases, *self.conversational_test_cases]

    @property
    def task(self) -> str:
        return (self.dataset_alias or "").strip() or "deepeval"


def claims(source: ReportFile) -> bool:
    """Whether it is a test run, or the file in which DeepEval links to its latest one."""
    return (
        source.has_keys("testRunData")
        or source.has_keys("testRunLink")
        or source.has_keys("testCases", "metricsScores")
        or source.has_keys("testCases", "conversationalTestCases")
    )


def read(source: ReportFile) -> Evaluation:
    """An overall pass rate, and a mean and a pass rate for each metric."""
    if source.has_keys("testRunLink") and not source.has_keys("testRunData"):
        raise unknown_format(
            f"{source.name} holds only a link to DeepEval's results.",
            "Set DEEPEVAL_RESULTS_FOLDER, run it again and pass the file that it writes there.",
        )
    run = _run(source)
    cases, task, source.tally.recomputed = run.cases, run.task, True
    metrics: dict[str, _ByCase] = defaultdict(dict)
    everything = [(place, result) for place, case in enumerate(cases) for result in case.results()]
    usual = usual_spellings(result.name for _, result in everything)
    for place, result in everything:
        metrics[usual[result.name]].setdefault(place, []).append(result)
    dataset = f"{task} @{run.dataset_version}" if run.dataset_version else run.dataset_alias
    named = as_settings(**{k.lower(): v for k, v in (run.hyperparameters or {}).items()})
    blank = Score(task=task, metric=_RATE, value=None, dataset=(dataset or "").strip() or None)
    settings = {"task": task}
    for name, by_case in sorted(metrics.items()):
        results = _all(by_case)
        limits = distinct(str(whole(result.threshold)) for result in results)
        settings[f"threshold of {name}"] = ", ".join(limits)
        if judges := distinct(result.evaluation_model for result in results):
            settings[f"judge of {name}"] = hide(", ".join(judges))
    return Evaluation(
        producer="deepeval",
        model=next((hide(named[key]) for key in _MODEL_KEYS if key in named), None),
        scores=tuple(_scores(blank, cases, metrics)),
        problems=tuple(_problems(run, cases, metrics)),
        settings=settings,
        recounts=_recounts(run),
    )


def items(source: ReportFile) -> Iterator[ScoredItem]:
    """Each test case, by its name. One that a metric could not judge has no verdict."""
    run = _run(source)
    return numbered(
        ScoredItem(
            run.task,
            as_text(case.name) or str(position),
            None if (passed := _passed([*case.results()])) is None else passed and case.success,
            as_text(case.expected_output),
            as_text(case.actual_output),
            as_text(case.input),
        )
        for position, case in enumerate(run.cases, 1)
    )


def _run(source: ReportFile) -> _Run:
    return parse_shape(_Run, source.json.get("testRunData", source.json), source.name, "DeepEval")


def _recounts(run: _Run) -> tuple[Recount, ...]:
    recounts, verdicts = Recounts(), [case.success for case in run.cases]
    recounts.hold("the tests passed", as_float(run.test_passed), verdicts.count(True))
    recounts.hold("the tests failed", as_float(run.test_failed), verdicts.count(False))
    # Whether a metric's totals take in turns and spans depends on the release.
    if not any(case.trace or case.turns for case in run.cases):
        by_name = defaultdict(list)
        for result in (result for case in run.cases for result in case.metrics_data):
            if result.score is not None and result.success is not None:
                by_name[result.name].append((result.score, result.success))
        for totals in run.metrics_scores:
            name, own = totals.metric, by_name[str(totals.metric)]
            passes = sum(success for _, success in own)
            recounts.hold(f"the passes of {name}", as_float(totals.passes), passes)
            recounts.hold(f"the failures of {name}", as_float(totals.fails), len(own) - passes)
            if (
                len(scores := [score for score in totals.scores if score is not None])
                == len(own)
                > 0
            ):
                recounts.hold(f"the mean of {name}", fmean(scores), fmean(s for s, _ in own))
    return recounts.differing


def _all(by_case: _ByCase) -> list[_Result]:
    return [result for results in by_case.values() for result in results]


def _able_to_fail(by_case: _ByCase) -> _ByCase:
    """The results that could have failed.

    Some metrics pass below their threshold and some above it. So a threshold of 0 is taken as
    impossible to miss only where other results show that higher is better.
    """
    results = _all(by_case)
    if all(result.success is None for result in results):
        return {}
    rises = any(
        result.success == (result.value > result.threshold)
        for result in results
        if result.value is not None
        and result.threshold is not None
        and result.value != result.threshold
    )

    def cannot_fail(result: _Result) -> bool:
        return bool(
            rises and result.success and result.threshold is not None and result.threshold <= 0
        )

    return {
        place: [result for result in own if not cannot_fail(result)]
        for place, own in by_case.items()
    }


def _scores(blank: Score, cases: Sequence[_Part], metrics: dict[str, _ByCase]) -> Iterator[Score]:
    def mean(samples: Sequence[Sequence[float | None]], **fields: object) -> Score:
        """A test case is one sample, however often the metric was applied in it."""
        known = [value for values in samples for value in values if value is not None]
        counts = {"completed": sum(None not in values for values in samples), "total": len(samples)}
        value = fmean(known) if known else None
        return blank.model_copy(update={"value": value, **counts, **fields})

    gates = {name: _able_to_fail(by_case) for name, by_case in metrics.items()}
    counted: _ByCase = defaultdict(list)
    for by_case in gates.values():
        for place, own in by_case.items():
            counted[place] += own
    # DeepEval may save no trace of a classifier but the test case's own verdict. If that fails
    # where no result does, every case with a verdict was judged.
    has_unseen_judge = any(
        case.success is False and _passed(list(case.results())) for case in cases
    )
    verdicts = [
        [_passed(counted[place]) and case.success is not False]
        for place, case in enumerate(cases)
        if counted[place] or case.success is False or (has_unseen_judge and case.success)
    ]
    if verdicts:
        yield mean(verdicts, higher_is_better=True)
    for name, by_case in sorted(metrics.items()):
        yield mean([[result.value for result in own] for own in by_case.values()], metric=name)
        passes = [
            [_passed(own)]
            for own in gates[name].values()
            if any(result.success is not None or result.value is None for result in own)
        ]
        if passes:
            yield mean(passes, variant=name, higher_is_better=True)


def _passed(results: Sequence[_Result]) -> bool | None:
    if any(result.value is None for result in results):
        return None
    return all(result.success is not False for result in results)


def _problems(run: _Run, cases: Sequence[_Part], metrics: dict[str, _ByCase]) -> Iterator[str]:
    if run.test_passed is None:
        yield "Nothing shows that the run finished: it has no count of tests passed."
    if unjudged := sum(not any(case.results()) for case in cases):
        yield f"No metric judged {plural(unjudged, 'test case')}."
    for name, by_case in sorted(metrics.items()):
        if lost := sum(result.value is None for result in _all(by_case)):
            yield f"{name} gave an error or no score {plural(lost, 'time')}."
