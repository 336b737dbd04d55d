"""Grype's JSON. Its own severity is used, even where the CVSS score beside it disagrees."""

from pydantic import Field

from attest.core.evidence.kinds.dependency_scan import DependencyScan, Flaw
from attest.readers.report_file import ReportFile
from attest.readers.shapes import (
    CamelShape,
    Many,
    Moment,
    distinct,
    parse_shape,
    severity_from_word,
)

_KERNELS = ("kernel", "linux", "linux.*")


class _Fix(CamelShape):
    versions: Many[str] = []


class _Vulnerability(CamelShape):
    id: str
    severity: str | None = None
    fix: _Fix = _Fix()
    fixed_in_version: str | None = None  # Early releases wrote this in place of `fix`.


class _Artifact(CamelShape):
    name: str
    version: str | None = None


class _Match(CamelShape):
    vulnerability: _Vulnerability
    related_vulnerabilities: Many[_Vulnerability] = []
    artifact: _Artifact


class _RulePackage(CamelShape):
    upstream: str = Field("", alias="upstream-name")


class _Rule(CamelShape):
    vex_status: str = Field("", alias="vex-status")
    match_type: str = Field("", alias="match-type")
    package: _RulePackage | None = None

    @property
    def says_harmless(self) -> bool:
        """Whether it is a VEX statement, or Grype's own rule that headers lack a kernel's flaws."""
        of_kernel = self.package is not None and self.package.upstream in _KERNELS
        indirect = self.match_type == "exact-indirect-match"
        return self.vex_status in ("not_affected", "fixed") or (of_kernel and indirect)


class _Ignored(CamelShape):
    vulnerability: _Vulnerability | None = None
    related_vulnerabilities: Many[_Vulnerability] = []
    artifact: _Artifact | None = None
    applied_ignore_rules: Many[_Rule] = []


class _Image(CamelShape):
    user_input: str = ""
    path: str = ""


class _Source(CamelShape):
    type: str = ""
    target: str | _Image | None = None


class _Descriptor(CamelShape):
    version: str | None = None
    timestamp: Moment = None


class _Alert(CamelShape):
    type: str = "unnamed"


class _Alerts(CamelShape):
    alerts: Many[_Alert] = []


class _Report(CamelShape):
    matches: Many[_Match]
    ignored_matches: Many[_Ignored] = []
    alerts_by_package: Many[_Alerts] = []
    source: _Source | None = None
    descriptor: _Descriptor = _Descriptor()


def claims(source: ReportFile) -> bool:
    """Whether it is a report with `matches`, or the bare list of them that early releases wrote."""
    return (
        source.has_keys("matches", "descriptor")
        or source.has_keys("matches", "source", "distro")
        or source.lists_objects_with("vulnerability", "artifact", under="matches")
        or source.lists_objects_with("vulnerability", "artifact")
    )


def read(source: ReportFile) -> DependencyScan:
    """A finding for each match. Grype does not list the packages that it found clean."""
    data = {"matches": source.json} if isinstance(source.json, list) else source.json
    report = parse_shape(_Report, data, source.name, "Grype")
    scanned = report.source or _Source()
    target = scanned.target
    name = target.user_input or target.path if isinstance(target, _Image) else target
    return DependencyScan(
        producer="grype",
        producer_version=report.descriptor.version,
        created=report.descriptor.timestamp,
        sources=() if "unknown" in (scanned.type, name) else distinct([name]),
        findings=tuple(
            _flaw(match.vulnerability, match.related_vulnerabilities, match.artifact)
            for match in report.matches
        ),
        ignored=tuple(
            _flaw(match.vulnerability, match.related_vulnerabilities, match.artifact)
            for match in report.ignored_matches
            if match.vulnerability and match.artifact
            if not any(rule.says_harmless for rule in match.applied_ignore_rules)
        ),
        suppressed=len(report.ignored_matches),
        alerts=distinct(
            alert.type for package in report.alerts_by_package for alert in package.alerts
        ),
    )


def _flaw(flaw: _Vulnerability, related: list[_Vulnerability], artifact: _Artifact) -> Flaw:
    return Flaw(
        id=flaw.id,
        # An advisory that relates to several flaws is a bundle of them, not another name.
        aliases=distinct({other.id for other in related} - {flaw.id}) if len(related) == 1 else (),
        severity=severity_from_word(flaw.severity),
        package=artifact.name,
        installed_version=artifact.version,
        fixed_version=", ".join(flaw.fix.versions) or flaw.fixed_in_version or None,
    )
