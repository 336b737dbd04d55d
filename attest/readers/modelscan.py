"""modelscan's JSON report, in today's layout and in the flat one of 0.5 and earlier."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal

from attest.core.evidence.kinds.model_scan.report import Finding
from attest.core.evidence.kinds.model_scan.scan import ModelScan
from attest.core.formats.manifest import suffix_of
from attest.core.inventory.names import type_from_name
from attest.readers.report_file import ReportFile, unknown_format
from attest.readers.shapes import (
    Moment,
    Shape,
    Whole,
    distinct,
    parse_shape,
    severity_from_word,
    split_member,
)

_BANNERS = ("modelscan-settings.toml", "using modelscan.scanners.", '"modelscan_version"')
_TORCH_SUFFIXES = (".bin", ".pt", ".pth", ".ckpt")


class _Issue(Shape):
    description: str = ""
    operator: str = ""
    module: str = ""
    source: str
    severity: Literal["LOW", "MEDIUM", "HIGH", "CRITICAL"]


class _Note(Shape):
    category: str = ""
    description: str = ""
    source: str = ""


class _Scanned(Shape):
    total_scanned: Whole
    scanned_files: list[str] = []


class _Skipped(Shape):
    skipped_files: list[_Note | str] = []


class _Summary(Shape):
    modelscan_version: str
    total_issues: Whole
    total_issues_by_severity: dict[str, Whole] = {}
    input_path: str | None = None
    timestamp: Moment = None
    scanned: _Scanned
    skipped: _Skipped | None = None


class _Report(Shape):
    summary: _Summary
    issues: list[_Issue]
    errors: list[_Note | str]


def claims(source: ReportFile) -> bool:
    """Whether it is modelscan's JSON, or its console output, which `read` refuses with advice."""
    if not source.looks_like_json:
        return any(banner in source.head_text for banner in _BANNERS)
    if source.has_keys("modelscan_version", "summary"):
        return True
    summary = source.documents[0]["summary"] if source.has_keys("summary") else None
    return isinstance(summary, dict) and "modelscan_version" in summary


def read(source: ReportFile) -> ModelScan:
    """The scan, with its findings and its skipped members put down to the files on disk."""
    if not source.looks_like_json:
        raise unknown_format(
            f"{source.name} is modelscan's console output, which has a banner and broken lines.",
            "Run `modelscan -p MODEL -r json -o FILE --show-skipped`.",
        )
    report = parse_shape(_Report, _current_layout(source.json), source.name, "modelscan")
    summary = report.summary
    members: dict[str, list[str]] = {}
    for path in summary.scanned.scanned_files:
        file, member = split_member(path)
        members.setdefault(file, []).append(member)
    skips = [
        _Note(source=skip) if isinstance(skip, str) else skip
        for skip in (summary.skipped.skipped_files if summary.skipped else ())
    ]
    return ModelScan(
        producer="modelscan",
        producer_version=summary.modelscan_version,
        created=summary.timestamp,
        target=summary.input_path,
        files_scanned=len(members),
        findings=tuple(sorted(map(_finding, report.issues), key=lambda found: found.subject)),
        examined=dict.fromkeys(sorted(members), "modelscan"),
        not_searched=distinct(file for file in members if not _searched(file, members[file])),
        partial=distinct(split_member(skip.source)[0] for skip in skips if _leaves_code(skip)),
        skipped=distinct({split_member(skip.source)[0] for skip in skips} - members.keys()),
        errors=distinct(map(_error, report.errors)),
        contradictions=tuple(_contradictions(report)),
    )


def _current_layout(data: dict[str, Any]) -> dict[str, Any]:
    grouped, summary = data.get("issues_by_severity"), data["summary"]
    if not isinstance(grouped, dict) or not isinstance(summary, dict):
        return data
    issues = [
        {"severity": severity, **issue} if isinstance(issue, dict) else issue
        for severity, group in grouped.items()
        for issue in (group if isinstance(group, list) else [group])
    ]
    return {**data, "summary": {**data, **summary}, "issues": issues}


def _finding(issue: _Issue) -> Finding:
    return Finding(
        rule=".".join(filter(None, (issue.module, issue.operator))) or "unsafe-operator",
        severity=severity_from_word(issue.severity) or "high",
        path=split_member(issue.source)[0],
        detail=issue.description,
    )


def _error(error: _Note | str) -> str:
    if isinstance(error, str):
        return error or "an unnamed error"
    return ": ".join(filter(None, (error.source, error.description or error.category or "error")))


def _searched(file: str, members: list[str]) -> bool:
    if members == [""]:
        # A legacy checkpoint has five pickles, and modelscan reads only the first: a magic number.
        return suffix_of(file) not in _TORCH_SUFFIXES
    # In any other archive it picks members by name, and need not say which it passed over.
    is_torch = any(member.rpartition("/")[2] == "data.pkl" for member in members)
    return is_torch or suffix_of(file) in (".npz", ".keras")


def _leaves_code(skip: _Note) -> bool:
    member = split_member(skip.source)[1]
    unread = type_from_name(member) in ("pickle", "joblib", "torch", "python", "native")
    return unread or skip.category == "BAD_ZIP"


def _contradictions(report: _Report) -> Iterator[str]:
    summary, listed = report.summary, Counter[str](issue.severity for issue in report.issues)
    miscounted = any(listed[level] != n for level, n in summary.total_issues_by_severity.items())
    if summary.total_issues != len(report.issues) or miscounted:
        yield "Its totals of issues do not match the issues that it lists."
    if summary.scanned.total_scanned != len(summary.scanned.scanned_files):
        yield "Its count of scanned files does not match the files that it lists."
