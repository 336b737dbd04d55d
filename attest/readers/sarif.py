"""SARIF 2.1 from any tool. ModelAudit's is a model scan; every other is a dependency scan."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal
from urllib.parse import unquote

from pydantic import BeforeValidator, Field

from attest.core.common.base import Digest, Severity
from attest.core.evidence.kinds.dependency_scan import DependencyScan, Flaw
from attest.core.evidence.kinds.model_scan.scan import ModelScan
from attest.readers import modelaudit
from attest.readers.report_file import ReportFile, unknown_format
from attest.readers.shapes import (
    CamelShape,
    Many,
    Moment,
    Whole,
    distinct,
    parse_shape,
    severity_from_cvss,
    severity_from_word,
    whole,
    worst,
)

_Level = Literal["error", "warning", "note", "none"]

_MODELAUDIT_LEVELS: dict[_Level, modelaudit.Level] = {
    "error": "critical",
    "warning": "warning",
    "note": "info",
    "none": "debug",
}
# `warning` is SARIF's default, and OSV-Scanner gives it to every flaw, so it rates nothing.
_LEVELS: dict[_Level, Severity] = {"error": "high", "note": "low", "none": "info"}
_STATED_SEVERITY = re.compile(r"^Severity: (\w+)$", re.MULTILINE)
_PACKAGES = (
    re.compile(r"^Package: (.+)\n(?:Installed )?Version: (.*)$", re.MULTILINE),  # Trivy, Grype
    re.compile(r"^Package '(.+)@(.*?)' is vulnerable"),  # OSV-Scanner
)
_FIXED = re.compile(r"^Fix(?:ed)? Version: (.+)$", re.MULTILINE)
# Tools that examine only packages. Any other counts as a scan of packages only if it finds one.
_PACKAGE_TOOLS = re.compile(
    r"grype|osv-scanner|pip-audit|npm.audit|cargo-audit|govulncheck|dependency-check|docker scout"
    r"|snyk (open source|container)"
)
_ADVISORY = re.compile(r"(CVE|GHSA|PYSEC|RUSTSEC|GO|OSV)-")


class _Text(CamelShape):
    text: str = ""


class _Properties(CamelShape):
    security_severity: str | float | None = Field(None, alias="security-severity")
    severity: object = None
    issue_severity: object = Field(None, alias="issue_severity")
    original_severity: str | None = Field(None, alias="original_severity")
    tags: Many[str] = []
    type: object = None
    files_scanned: Whole | None = None
    total_checks: Whole | None = None
    incomplete_coverage: bool = False
    operational_errors: bool = False


class _Configuration(CamelShape):
    level: _Level = "warning"


class _Rule(CamelShape):
    id: str = ""
    name: str = ""
    deprecated_ids: Many[str] = []
    short_description: _Text = _Text()
    help: _Text = _Text()
    default_configuration: _Configuration | None = None
    properties: _Properties = _Properties()


class _Component(CamelShape):
    name: str
    version: str | None = None
    semantic_version: str | None = None
    rules: Many[_Rule] = []


class _Tool(CamelShape):
    driver: _Component
    extensions: Many[_Component] = []


class _Uri(CamelShape):
    uri: str = ""


class _Region(CamelShape):
    start_line: Whole | None = None


class _Physical(CamelShape):
    artifact_location: _Uri = _Uri()
    region: _Region = _Region()


class _Location(CamelShape):
    physical_location: _Physical = _Physical()


class _Suppression(CamelShape):
    status: str | None = None


class _Result(CamelShape):
    rule_id: str | None = None
    rule_index: Annotated[int, BeforeValidator(whole)] = -1
    rule: _Rule = _Rule()
    kind: Literal["fail", "open", "review", "pass", "notApplicable", "informational"] = "fail"
    level: _Level | None = None
    message: _Text = _Text()
    locations: Many[_Location] = []
    suppressions: Many[_Suppression] = []
    baseline_state: str | None = None
    properties: _Properties = _Properties()

    @property
    def place(self) -> _Physical:
        return self.locations[0].physical_location if self.locations else _Physical()


class _Notification(CamelShape):
    level: _Level = "warning"
    message: _Text = _Text()


class _Invocation(CamelShape):
    execution_successful: bool = True
    start_time_utc: Moment = None
    end_time_utc: Moment = None
    tool_execution_notifications: Many[_Notification] = []
    tool_configuration_notifications: Many[_Notification] = []
    properties: _Properties = _Properties()


class _Hashes(CamelShape):
    sha256: Digest | None = Field(None, alias="sha-256")


class _Artifact(CamelShape):
    location: _Uri = _Uri()
    hashes: _Hashes = _Hashes()
    properties: _Properties = _Properties()


class _Run(CamelShape):
    tool: _Tool
    # By the standard, a missing list means that the tool failed to start.
    results: list[_Result] | None = None
    invocations: Many[_Invocation] = []
    artifacts: Many[_Artifact] = []
    properties: _Properties = _Properties()


class _Log(CamelShape):
    version: Literal["2.1.0"]
    runs: Many[_Run]


def claims(source: ReportFile) -> bool:
    """Whether it is JSON with a `version` and `runs`."""
    return source.has_keys("version", "runs")


def read(source: ReportFile) -> ModelScan | DependencyScan:
    """One record for all the runs in the file, dated by the earliest."""
    runs = parse_shape(_Log, source.json, source.name, "a SARIF tool").runs
    names = distinct(run.tool.driver.name.lower() for run in runs)
    if "modelaudit" in names and len(runs) > 1:
        raise unknown_format(
            f"{source.name} merges a ModelAudit run with others.", "Pass each run's own file."
        )
    record = _model_scan(runs[0]) if "modelaudit" in names else _dependency_scan(runs)
    versions = distinct(run.tool.driver.version or run.tool.driver.semantic_version for run in runs)
    times = [call.start_time_utc or call.end_time_utc for run in runs for call in run.invocations]
    origin = {
        "producer": ", ".join(names) or "sarif",
        "producer_version": ", ".join(versions) or None,
        "created": min(filter(None, times), default=None),
    }
    return record.model_copy(update=origin)


def _errors(run: _Run) -> Iterator[str]:
    tool = run.tool.driver.name
    if run.results is None:
        yield f"{tool} produced no list of results"
    for call in run.invocations:
        flags = call.properties
        if not call.execution_successful or flags.incomplete_coverage or flags.operational_errors:
            yield f"{tool} calls the run unsuccessful"
        for note in (*call.tool_execution_notifications, *call.tool_configuration_notifications):
            if note.level == "error":
                yield note.message.text or f"{tool} met an error"


def _model_scan(run: _Run) -> ModelScan:
    artifacts = {unquote(artifact.location.uri): artifact for artifact in run.artifacts}
    counts = (call.properties.files_scanned for call in run.invocations)
    count = next((count for count in counts if count is not None), len(artifacts))
    # ModelAudit derives a result's `kind` from its level, so no result is left out by its kind.
    issues = [
        modelaudit.Issue(
            message=result.message.text,
            severity=_MODELAUDIT_LEVELS[result.level or "warning"],
            location=unquote(result.place.artifact_location.uri),
            rule_code=result.rule_id,
            details=modelaudit.Details(original_severity=result.properties.original_severity),
        )
        for result in run.results or ()
    ]
    return modelaudit.build(
        count if run.properties.total_checks != 0 else 0,
        {path: str(artifact.properties.type or "unknown") for path, artifact in artifacts.items()},
        {path: artifact.hashes.sha256 for path, artifact in artifacts.items()},
        issues,
        list(_errors(run)),
    )


def _dependency_scan(runs: Sequence[_Run]) -> DependencyScan:
    flaws: list[Flaw] = []
    suppressed: list[Flaw] = []
    of_packages = any(_PACKAGE_TOOLS.search(run.tool.driver.name.lower()) for run in runs)
    for run in runs:
        for result, rule in _with_rules(run):
            of_packages = of_packages or bool(_ADVISORY.match(rule.id))
            if result.kind not in ("fail", "open", "review") or result.baseline_state == "absent":
                continue
            if rule.name == "License":  # Trivy's inventory of licences.
                continue
            states = {suppression.status or "accepted" for suppression in result.suppressions}
            (suppressed if states == {"accepted"} else flaws).append(_flaw(result, rule))
    return DependencyScan(
        sources=distinct(
            unquote(artifact.location.uri) for run in runs for artifact in run.artifacts
        ),
        packages=None if of_packages or any(flaw.package for flaw in flaws) else 0,
        findings=tuple(flaws),
        suppressed=len(suppressed),
        ignored=tuple(flaw for flaw in suppressed if flaw.package or _ADVISORY.match(flaw.id)),
        errors=distinct(error for run in runs for error in _errors(run)),
    )


def _with_rules(run: _Run) -> Iterator[tuple[_Result, _Rule]]:
    driver = run.tool.driver
    by_id = {rule.id: rule for part in (*run.tool.extensions, driver) for rule in part.rules}
    for result in run.results or ():
        name = result.rule_id or result.rule.id
        if not name and 0 <= result.rule_index < len(driver.rules):
            yield result, driver.rules[result.rule_index]
        else:
            yield result, by_id.get(name) or _Rule(id=name)


def _flaw(result: _Result, rule: _Rule) -> Flaw:
    """Nothing of the message is kept but a package's name, since it may quote a secret."""
    labels = {label.lower() for label in (rule.name, *rule.properties.tags)}
    location = unquote(result.place.artifact_location.uri)
    if line := result.place.region.start_line:
        location += f":{line}"
    flaw = Flaw(
        id=rule.id or "unnamed",
        aliases=distinct(set(rule.deprecated_ids) - {rule.id}),
        severity=_severity(result, rule),
        location=location or None,
    )
    if "secret" in labels:
        return flaw.model_copy(update={"category": "secret"})
    known = {"title": rule.short_description.text}
    if "misconfiguration" in labels:
        return flaw.model_copy(update={**known, "category": "misconfiguration"})
    for text in (result.message.text, rule.help.text):
        if package := next(filter(None, (form.search(text) for form in _PACKAGES)), None):
            known |= {"package": package[1], "installed_version": package[2]}
            known["id"] = flaw.id.removesuffix(f"-{package[1]}")  # Grype appends the package.
            if fixed := _FIXED.search(text):
                known["fixed_version"] = fixed[1]
            break
    return flaw.model_copy(update=known)


def _severity(result: _Result, rule: _Rule) -> Severity | None:
    """The tool's own word, as its JSON would give it; failing that its score, then its level."""
    for text in (result.message.text, rule.help.text):
        if stated := _STATED_SEVERITY.search(text):
            return severity_from_word(stated[1])
    for properties in (result.properties, rule.properties):
        words = (properties.severity, properties.issue_severity)
        rated = [severity_from_word(word) for word in words if isinstance(word, str)]
        if severity := worst([*rated, severity_from_cvss(properties.security_severity)]):
            return severity
    default = rule.default_configuration or _Configuration()
    return _LEVELS.get(result.level or default.level)
