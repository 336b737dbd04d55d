"""The report that SWE-bench's harness writes after a run. It names no model and no data set."""

from collections.abc import Iterator

from attest.core.common.base import sha256
from attest.core.common.text import plural
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Shape, Whole, parse_shape


class _Report(Shape):
    total_instances: Whole
    submitted_instances: Whole | None = None
    completed_instances: Whole | None = None
    resolved_instances: Whole
    unresolved_instances: Whole
    empty_patch_instances: Whole = 0
    error_instances: Whole = 0
    infra_failure_instances: Whole = 0
    resolved_ids: list[str] | None = None
    unresolved_ids: list[str] = []
    empty_patch_ids: list[str] = []
    error_ids: list[str] = []
    incomplete_ids: list[str] = []

    @property
    def judged(self) -> int:
        """Instances with a result. An empty patch is one, but an error may be the harness's."""
        return self.resolved_instances + self.unresolved_instances + self.empty_patch_instances


def claims(source: ReportFile) -> bool:
    """Whether it counts `total_instances` and `resolved_instances`."""
    return source.has_keys("total_instances", "resolved_instances")


def read(source: ReportFile) -> Evaluation:
    """One score: the share of the whole data set that was resolved."""
    report = parse_shape(_Report, source.json, source.name, "SWE-bench")
    total = report.total_instances
    score = Score(
        task="swe-bench",
        metric="resolved_rate",
        # Of the whole data set, so that submitting only what was solved gains nothing.
        value=min(report.resolved_instances / total, 1.0) if total and report.judged else None,
        higher_is_better=True,
        completed=min(report.judged, total),
        total=total,
        dataset=_dataset(report),
    )
    return Evaluation(producer="swe-bench", scores=(score,), problems=tuple(_problems(report)))


def _dataset(report: _Report) -> str | None:
    """A name made from the instances' ids, which tells Lite, Verified and a selection apart."""
    ids = {*(report.resolved_ids or ()), *report.unresolved_ids, *report.empty_patch_ids}
    ids |= {*report.error_ids, *report.incomplete_ids}
    if not ids or len(ids) != report.total_instances:
        return None
    digest = sha256(" ".join(sorted(ids)).encode(errors="replace"))
    return f"{plural(len(ids), 'instance')}, {digest[:12]}"


def _problems(report: _Report) -> Iterator[str]:
    resolved, listed = report.resolved_instances, report.resolved_ids
    bounds = (report.submitted_instances, report.completed_instances)
    if (
        report.judged > report.total_instances
        or (listed is not None and len(set(listed)) != resolved)
        or any(bound is not None and resolved > bound for bound in bounds)
    ):
        yield "Its counts of instances do not agree with each other, or with its lists."
    if report.error_instances:
        yield f"{plural(report.error_instances, 'instance')} ended in an error."
    if count := report.infra_failure_instances:
        yield f"The harness blames its own environment for {plural(count, 'instance')}."
