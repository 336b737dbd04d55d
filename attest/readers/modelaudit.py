"""ModelAudit's JSON report. What it examined is taken from its assets, not its count of files."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from attest.core.common.base import Digest, Severity
from attest.core.evidence.kinds.model_scan.report import Finding
from attest.core.evidence.kinds.model_scan.scan import ModelScan
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Many, Moment, Shape, Whole, distinct, parse_shape, split_member

Level = Literal["critical", "error", "warning", "info", "debug"]

# Early releases called the top level `error`.
_SEVERITIES: dict[Level, Severity] = {
    "critical": "critical",
    "error": "critical",
    "warning": "medium",
    "info": "info",
}
_NO_SCANNER = ("unknown", "error", "skipped", "scanner_selection", "directory")
_TEXT_SCANNERS = ("manifest", "metadata", "text", "jinja2_template")
_POSITION = re.compile(r" \([^()]*\)$")
_ABOUT_SECRET = re.compile(r"secret|credential|password|api[ _]?key|private key", re.IGNORECASE)


class Details(Shape):
    """The part of an issue's details that bears on its severity."""

    # It lowers findings to `info` in models that it takes for well-known ones.
    original_severity: str | None = None


class Issue(Shape):
    """One thing that ModelAudit reports, as its JSON has it. Its SARIF is put into this form."""

    message: str
    severity: Level
    location: str | None = None
    rule_code: str | None = None
    type: str | None = None
    details: Details | None = None


class _Check(Shape):
    status: str
    message: str = ""
    severity: Level | None = None
    location: str | None = None
    rule_code: str | None = None


class _Asset(Shape):
    path: str
    type: str


class _Hashes(Shape):
    sha256: Digest | None = None


class _Metadata(Shape):
    file_hashes: _Hashes | None = None
    analysis_incomplete: bool | None = None
    scan_outcome: str | None = None


class _Report(Shape):
    issues: list[Issue]
    checks: Many[_Check] = []
    files_scanned: Whole
    assets: Many[_Asset] = []
    file_metadata: dict[str, _Metadata] = {}
    has_errors: bool = False
    success: bool = True
    total_checks: Whole | None = None
    start_time: Moment = None


def claims(source: ReportFile) -> bool:
    """Whether it has `issues`, and ModelAudit's counts of files and bytes."""
    return source.has_keys("issues", "files_scanned", "bytes_scanned")


def read(source: ReportFile) -> ModelScan:
    """The scan, with each file that ModelAudit says it did not finish marked as partial."""
    report = parse_shape(_Report, source.json, source.name, "ModelAudit")
    # A failed check is an issue too, and counts even if the list of issues has lost it.
    levels = {issue.severity for issue in report.issues}
    issues = report.issues + [
        Issue(**check.model_dump(exclude={"status"}))
        for check in report.checks
        if check.status == "failed" and check.severity in {"critical", "warning"} - levels
    ]
    errors = ["ModelAudit reported errors"] if report.has_errors else []
    if not report.success:
        errors.append("ModelAudit calls the run unsuccessful")
    metadata = report.file_metadata
    scan = build(
        report.files_scanned if report.total_checks != 0 else 0,
        {asset.path: asset.type for asset in report.assets},
        {path: data.file_hashes.sha256 for path, data in metadata.items() if data.file_hashes},
        issues,
        errors,
    )
    partial = distinct(
        _file_of(path, scan.examined)
        for path, data in metadata.items()
        if data.analysis_incomplete or data.scan_outcome == "inconclusive"
    )
    return scan.model_copy(update={"created": report.start_time, "partial": partial})


def build(
    count: int,
    assets: Mapping[str, str],
    digests: Mapping[str, str | None],
    issues: Sequence[Issue],
    errors: Sequence[str],
) -> ModelScan:
    """The scan, from JSON or SARIF. `assets` maps each path to the scanner that read it."""
    files = {
        path: scanner
        for path, scanner in sorted(assets.items())
        if (split := split_member(path))[1] == "" or split[0] not in assets
    }
    examined = {path: scanner for path, scanner in files.items() if scanner not in _NO_SCANNER}
    failed = [f"it could not scan {path}" for path, scanner in files.items() if scanner == "error"]
    findings = filter(None, (_finding(issue, files) for issue in issues))
    return ModelScan(
        producer="modelaudit",
        # It counts the files for which it has no scanner too.
        files_scanned=count if examined or not files else 0,
        findings=tuple(sorted(findings, key=lambda finding: finding.subject)),
        examined={path: f"modelaudit ({scanner})" for path, scanner in examined.items()},
        not_searched=tuple(path for path in examined if not _searches_for_code(examined[path])),
        skipped=tuple(path for path in files if path not in examined),
        file_digests={
            path: digest
            for path, scanner in examined.items()
            if _searches_for_code(scanner) and (digest := digests.get(path))
        },
        errors=distinct([*errors, *failed]),
    )


def _searches_for_code(scanner: str) -> bool:
    return scanner not in (*_NO_SCANNER, *_TEXT_SCANNERS)


def _finding(issue: Issue, files: Collection[str] = ()) -> Finding | None:
    original = ((issue.details and issue.details.original_severity) or "").lower()
    level = next((name for name in _SEVERITIES if name == original), issue.severity)
    if level not in _SEVERITIES:
        return None
    rule = issue.rule_code or issue.type or "issue"
    # Its S7 rules find secrets, and their messages may quote them.
    secret = rule.startswith("S7") or _ABOUT_SECRET.search(issue.message)
    return Finding(
        rule=rule,
        severity=_SEVERITIES[level],
        path=_file_of(issue.location, files) if issue.location else None,
        detail="It concerns a secret; the original has the text" if secret else issue.message,
    )


def _file_of(location: str, files: Collection[str]) -> str:
    if location in files:
        return location
    path = _POSITION.sub("", location)
    return path if path in files else split_member(path)[0]
