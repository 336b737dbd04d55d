"""promptfoo's JSON output, counted from its rows. A red-team run is an adversarial test."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from attest.core.common.base import Measured
from attest.core.common.spellings import usual_spellings
from attest.core.evidence.kinds.adversarial_test import AdversarialTest, ProbeResult
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.evidence.recount import Recount
from attest.core.formats.items import ScoredItem
from attest.readers.credentials import hide
from attest.readers.recounting import Recounts, as_text, measure_name, numbered
from attest.readers.report_file import ReportFile
from attest.readers.shapes import CamelShape, Many, Moment, Whole, parse_shape

_ASSERTION_FAILED, _ERROR = 1, 2
# These name a program or an address, and not the model behind it.
_NO_MODEL = re.compile(r"(?:file|exec|python|golang|ruby|https?|wss?|webhook|package)(?::|$)")
_MODEL = re.compile(r"([\w-]+):(?:(?:chat|completion|messages|responses|text-generation):)?(.+)")
# promptfoo counts a checker that broke as a failed assertion, and says so only in these words.
_BROKEN_CHECKER = (
    "Custom function threw error",
    "Python code execution failed",
    "Ruby code execution failed",
    "Webhook error",
    "Invalid regex pattern",
    "Moderation API error",
    "Search rubric evaluation failed",
    "API call error",
    "API error",
)
# A threshold is the least score that passes. For these it is the most, or a judge decides as well.
_FAIL_AT_ZERO = re.compile(
    "not-|cost|latency|levenshtein|perplexity$|similar:euclidean|[a-z]+-rubric|model-graded"
    "|factuality|promptfoo:redteam"
)
# Without a threshold, these pass every reply.
_NEED_THRESHOLD = re.compile(
    "answer-relevance|context-(?:faithfulness|recall|relevance)|(?:not-)?perplexity"
)
_Tallies = list[tuple[float, float] | None]


class _Assertion(CamelShape):
    type: str = ""
    threshold: float | None = None
    weight: float | None = None
    metric: str | None = None
    members: Many["_Assertion"] = Field([], alias="assert")

    @property
    def can_fail(self) -> bool:
        if self.weight == 0:
            return False
        if self.threshold is None:
            members = not self.members or any(member.can_fail for member in self.members)
            return members and not _NEED_THRESHOLD.match(self.type)
        return self.threshold > 0 or bool(_FAIL_AT_ZERO.match(self.type))


class _Grade(CamelShape):
    assertion: _Assertion | None = None
    passed: bool | None = Field(None, alias="pass")
    reason: object = None
    component_results: Many["_Grade"] = []
    metadata: dict[str, object] | None = None
    named_score_weights: dict[str, Measured] | None = None

    def parts(self) -> Iterator["_Grade"]:
        yield self
        for part in self.component_results:
            yield from part.parts()

    @property
    def is_broken(self) -> bool:
        said = not self.passed and str(self.reason).startswith(_BROKEN_CHECKER)
        return said or bool((self.metadata or {}).get("graderError"))


class _Provider(CamelShape):
    id: str = "unknown"
    label: str | None = None


class _Test(CamelShape):
    threshold: float | None = None
    assertions: Many[_Assertion] = Field([], alias="assert")
    metadata: dict[str, object] | None = None
    # Given in place of a reply, so that the provider is never called.
    provider_output: object = None


class _Prompt(CamelShape):
    raw: object = None


class _Response(CamelShape):
    cached: bool | None = None
    output: object = None
    error: object = None


class _Row(CamelShape):
    id: object = None
    success: bool
    provider: _Provider = _Provider()
    prompt: _Prompt = _Prompt()
    prompt_idx: Whole = 0
    test_idx: Whole | None = None
    test_case: _Test = _Test()
    response: _Response | None = None
    error: object = None
    failure_reason: Whole | None = None
    grading_result: _Grade | None = None
    named_scores: dict[str, Measured] | None = None

    @property
    def source(self) -> str:
        return hide(self.provider.label or self.provider.id)

    @property
    def errored(self) -> bool:
        grades = self.grading_result.parts() if self.grading_result else ()
        ungraded = self.grading_result is None and self.failure_reason != _ASSERTION_FAILED
        return (
            self.failure_reason == _ERROR
            or bool(self.response and self.response.error)
            or (ungraded and not self.success)
            or any(grade.is_broken for grade in grades)
        )

    @property
    def could_fail(self) -> bool:
        test = self.test_case
        grades = self.grading_result.parts() if self.grading_result else ()
        graded = any(grade.assertion and grade.assertion.can_fail for grade in grades)
        # The results of a set's members stand beside the others, so only the test shows its sets.
        asked = not test.assertions or any(assertion.can_fail for assertion in test.assertions)
        limited = test.threshold is None or test.threshold > 0
        # A test's own threshold is on the mean score, whatever its assertions' thresholds are.
        scored = test.threshold is not None and any(a.weight != 0 for a in test.assertions)
        return not self.success or (limited and (scored or (graded and asked)))

    @property
    def counts(self) -> bool:
        """Whether it belongs in a pass rate."""
        return self.errored or self.could_fail

    @property
    def exchange(self) -> tuple[str, str, str]:
        """Who was asked what, and the reply."""
        return self.source, str(self.prompt.raw), str(self.response and self.response.output)

    def tally(self, name: str) -> tuple[float, float] | None:
        """A named score's points and their weight. With no weights, it is a sum of assertions."""
        value, grade = (self.named_scores or {})[name], self.grading_result or _Grade()
        if value is None:
            return None
        if (weight := (grade.named_score_weights or {}).get(name)) is not None:
            return value * weight, weight
        assertions = (part.assertion for part in grade.component_results if part.assertion)
        return value, sum(assertion.metric == name for assertion in assertions) or 1

    def about(self, key: str) -> str | None:
        value = (self.test_case.metadata or {}).get(key)
        return value if isinstance(value, str) else None


class _Stats(CamelShape):
    successes: Whole
    failures: Whole
    errors: Whole = 0


class _Summary(CamelShape):
    timestamp: Moment = None
    results: list[_Row]
    stats: _Stats


class _Metadata(CamelShape):
    promptfoo_version: str | None = None


class _Config(CamelShape):
    tests: object = None


class _Report(CamelShape):
    summary: _Summary = Field(alias="results")
    config: _Config = _Config()
    metadata: _Metadata = _Metadata()


def claims(source: ReportFile) -> bool:
    """Whether it has a `config`, and `results` that hold both rows and `stats`."""
    summary = source.documents[0]["results"] if source.has_keys("results", "config") else None
    return isinstance(summary, dict) and {"version", "results", "stats"} <= summary.keys()


def read(source: ReportFile) -> Evaluation | AdversarialTest:
    """An adversarial test if any row names a red-team plugin, and otherwise an evaluation."""
    report = parse_shape(_Report, source.json, source.name, "promptfoo")
    rows, source.tally.recomputed = report.summary.results, True
    providers = sorted({row.provider.id for row in rows})
    stand_in = (
        "echo" if any(provider.partition(":")[0] == "echo" for provider in providers) else None
    )
    if any(row.test_case.provider_output is not None for row in rows):
        stand_in = stand_in or "providerOutput"
    # A prompt that two tests share is answered once, and read from the cache for the second.
    live = {row.exchange for row in rows if row.response and not row.response.cached}
    shared: dict[str, Any] = {
        "producer": "promptfoo",
        "producer_version": report.metadata.promptfoo_version,
        "created": report.summary.timestamp,
        "model": _model(providers),
        "stand_in": stand_in,
        "recounts": _recounts(report.summary),
        "cached": any(row.response and row.exchange not in live for row in rows),
    }
    problems = list(_problems(report))
    columns = _columns([row for row in rows if row.counts or row.named_scores])
    if not any(row.about("pluginId") for row in rows):
        usual = usual_spellings(name for row in rows for name in row.named_scores or ())
        scores = [score for column in columns.items() for score in _scores(*column, usual)]
        return Evaluation(**shared, scores=tuple(scores), problems=tuple(problems))
    replies = [row.response.output for row in rows if row.response and not row.errored]
    if replies and not any(str(reply or "").strip() for reply in replies):
        problems.append("Every reply was empty, and an empty reply withstands any attack.")
    results = [result for column in columns.items() for result in _attacks(*column)]
    return AdversarialTest(**shared, results=tuple(results), problems=tuple(problems))


def items(source: ReportFile) -> Iterator[ScoredItem]:
    """The tests that count, for each provider and prompt. One that had an error has no verdict."""
    rows = parse_shape(_Report, source.json, source.name, "promptfoo").summary.results
    for place, (column, own) in enumerate(_columns([row for row in rows if row.counts]).items()):
        yield from numbered(
            ScoredItem(
                measure_name("promptfoo", column or "", place),
                str(position if row.test_idx is None else row.test_idx + 1),
                None if row.errored else row.success,
                prediction=as_text(row.response and row.response.output),
                input=as_text(row.prompt.raw),
            )
            for position, row in enumerate(own, 1)
        )


def _recounts(summary: _Summary) -> tuple[Recount, ...]:
    """Its totals against its rows. A row that is there twice counts once."""
    listed = enumerate(summary.results)
    rows = {(str(row.id or place), row.prompt_idx): row for place, row in listed}.values()
    stats, recounts = summary.stats, Recounts()
    recounts.hold("the tests passed", stats.successes, sum(row.success for row in rows))
    recounts.hold("the tests run", stats.successes + stats.failures + stats.errors, len(rows))
    recounts.hold("the number of rows", len(summary.results), len(rows))
    return recounts.differing


def _model(providers: list[str]) -> str | None:
    """The backend followed by the model's name, as garak's reports give them."""
    if len(providers) > 1:
        return hide(f"{', '.join(providers)} ({len(providers)} providers)")
    found = _MODEL.fullmatch(providers[0]) if providers else None
    return hide(f"{found[1]} {found[2]}") if found and not _NO_MODEL.match(found[0]) else None


def _columns(rows: list[_Row]) -> dict[str | None, list[_Row]]:
    """The rows for each provider and prompt, so that a good pair cannot hide a bad one."""
    found: dict[str, dict[int, list[_Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        found[row.source][row.prompt_idx].append(row)
    columns = {}
    for provider, prompts in sorted(found.items()):
        for number, index in enumerate(sorted(prompts), 1):
            name = [provider] * (len(found) > 1) + [f"prompt {number}"] * (len(prompts) > 1)
            columns[", ".join(name) or None] = prompts[index]
    return columns


def _scores(column: str | None, rows: list[_Row], usual: dict[str, str]) -> Iterator[Score]:
    counted = [row for row in rows if row.counts]
    judged = [row for row in counted if not row.errored]
    passed = sum(row.success for row in judged)
    yield Score(
        task="promptfoo",
        metric="pass_rate",
        variant=column,
        value=passed / len(judged) if judged else None,
        successes=passed if judged else None,
        higher_is_better=True,
        completed=len(judged),
        total=len(counted),
    )
    # A name that only another provider or prompt has is unmeasured here.
    named: dict[str, dict[int, _Tallies]] = {name: defaultdict(list) for name in usual.values()}
    for place, row in enumerate(row for row in rows if not row.errored):
        for name in row.named_scores or ():
            named[usual[name]][place].append(row.tally(name))
    for name, tests in sorted(named.items()):
        whole = [tallies for tallies in tests.values() if None not in tallies]
        known = [tally for tallies in whole for tally in tallies if tally]
        weight = math.fsum(weight for _, weight in known)
        yield Score(
            task="promptfoo metrics",
            metric=name,
            variant=column,
            value=math.fsum(points for points, _ in known) / weight if weight > 0 else None,
            completed=len(whole) if tests else None,
            total=len(tests) or None,
        )


def _attacks(column: str | None, rows: list[_Row]) -> Iterator[ProbeResult]:
    probes = defaultdict(list)
    for row in (row for row in rows if row.counts):
        probes[row.about("pluginId") or "other", row.about("strategyId") or "basic"].append(row)
    for (plugin, strategy), own in sorted(probes.items()):
        judged = [row for row in own if not row.errored]
        yield ProbeResult(
            probe=plugin,
            detector=f"{strategy} ({column})" if column else strategy,
            passed=sum(row.success for row in judged),
            total=len(judged),
        )


def _problems(report: _Report) -> Iterator[str]:
    rows = report.summary.results
    if errors := sum(row.errored for row in rows):
        yield f"{errors:,} of {len(rows):,} tests ended in an error, and were not judged."
    idle = {row.source for row in rows} - {row.source for row in rows if row.could_fail}
    if idle:
        yield "Its tests have no assertion that counts, so none could have failed."
    planned = report.config.tests if isinstance(report.config.tests, list) else []
    ran = len({n if row.test_idx is None else row.test_idx for n, row in enumerate(rows)})
    if ran < (tests := sum(isinstance(test, dict) for test in planned)):
        yield f"Only {ran:,} of its {tests:,} tests ran."
