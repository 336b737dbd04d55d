"""Sections on scans: of the model's files, of its dependencies and of its training data."""

from collections import Counter
from collections.abc import Iterable

from attest.core.common.base import SEVERITIES, Severity, rank
from attest.core.common.text import some
from attest.core.decision.results import Item
from attest.core.evidence.kinds.data_overlap import DataOverlap
from attest.core.evidence.kinds.dependency_scan import DependencyScan, DependencyScanRules
from attest.core.evidence.kinds.model_scan.scan import ModelScan, ModelScanRules
from attest.core.evidence.policy import Policy
from attest.reporting.sections.elements import Chart, Datum, Section, chart, table
from attest.reporting.wording import number

_CANARY = {
    "caught": "The scanner flagged a file made to be flagged.",
    "missed": "The scanner missed a file made to be flagged.",
    None: "Not tested, so nothing shows that the scanner could have flagged anything.",
}


def _by_severity(found: Iterable[Severity | None], fail_at: Severity) -> list[Chart]:
    counts = Counter(found)
    levels: list[Severity | None] = [*reversed(SEVERITIES)]
    if counts[None]:
        levels.insert(2, None)
    data = []
    for level in levels:
        fails = counts[level] > 0 and rank(level) >= rank(fail_at)
        text = f"{counts[level]:,}" + (", failing" if fails else "")
        label = (level or "unrated").capitalize()
        data.append(Datum(label, counts[level], text, "bad" if fails else "plain"))
    caption = f"Findings by severity. The policy fails a scan at {fail_at} or above."
    return [chart(caption, data, reach=[5])] if set(counts) - {"info"} else []


def model_scan(record: ModelScan, item: Item, policy: Policy) -> Section:
    """The scan's findings by severity, and what it skipped."""
    fail_at = ModelScanRules.of(policy).fail_at
    findings = sorted(record.findings, key=lambda finding: -rank(finding.severity))
    rows = (
        (finding.severity.capitalize(), finding.rule, finding.path or "", finding.detail)
        for finding in findings
    )
    figures = [("Canary", _CANARY[record.canary])]
    figures += [("Skipped", some(record.skipped))] * bool(record.skipped)
    figures += [("Examined in part", some(record.partial))] * bool(record.partial)
    figures += [("Producer's hash", record.producer_hash or "")] * bool(record.producer_hash)
    columns = {"Severity": 10, "Rule": 20, "File": 33, "Detail": 37}
    return Section(
        about="Can loading these files run someone else's code? A scanner looks for known "
        "dangerous patterns.",
        figures=figures,
        charts=_by_severity((finding.severity for finding in findings), fail_at),
        tables=table(columns, rows, len(findings), "finding"),
        limits=[
            "A clean scan does not mean a safe model. It cannot see a backdoor in the weights."
        ],
    )


def dependency_scan(record: DependencyScan, item: Item, policy: Policy) -> Section:
    """The distinct flaws in the packages, by severity."""
    flaws, fail_at = record.distinct(), DependencyScanRules.of(policy).fail_at
    rows = (
        (
            (flaw.severity or "unrated").capitalize(),
            flaw.id,
            flaw.place,
            flaw.fixed_version or "",
            flaw.title or flaw.category,
        )
        for flaw in flaws
    )
    columns = {"Severity": 11, "Identifier": 23, "Where": 22, "Fixed in": 11, "What": 33}
    return Section(
        about="Do the packages around the model have known flaws? Aliases of one flaw count once.",
        figures=[
            ("Sources", some(record.sources) or "none named"),
            ("Packages", "not counted" if record.packages is None else number(record.packages)),
        ],
        charts=_by_severity((flaw.severity for flaw in flaws), fail_at),
        tables=table(columns, rows, len(flaws), "finding"),
        limits=["It knows only the flaws that had been published when it ran."],
    )


def data_overlap(record: DataOverlap, item: Item, policy: Policy) -> Section:
    """What was searched for, in what and how."""
    canaries = f"{record.canaries_found:,} of {record.canaries_planted:,} planted items were found."
    return Section(
        about="Was the model tested on data that it was trained on?",
        figures=[
            ("Test set's digest", record.test),
            ("Training sets' digests", some(record.train)),
            ("Compared by", some(record.methods)),
            ("Canary", canaries),
        ],
        limits=["It covers the declared sets, and does not find an item that was reworded."],
    )
