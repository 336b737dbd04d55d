"""Trivy's JSON: schema 2, and the bare list of results that came before it."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_pascal

from attest.core.evidence.kinds.dependency_scan import DependencyScan, Flaw
from attest.readers.report_file import ReportFile
from attest.readers.shapes import (
    Many,
    Moment,
    Shape,
    Whole,
    distinct,
    parse_shape,
    severity_from_word,
)

# Results of these classes only list things, and do not show a search for flaws.
_INVENTORIES = ("license", "license-file", "custom")
_NOT_PACKAGES = ("config", "secret")
_DOES_NOT_APPLY = ("not_affected", "fixed")


class _Shape(Shape):
    model_config = ConfigDict(alias_generator=to_pascal)


class _Rated(_Shape):
    severity: str | None = None
    title: str = ""
    id: str

    def flaw(self, **fields: Any) -> Flaw:
        severity = severity_from_word(self.severity)
        return Flaw(id=self.id, severity=severity, title=self.title, **fields)


class _Vulnerability(_Rated):
    id: str = Field(alias="VulnerabilityID")
    vendor_ids: Many[str] = Field([], alias="VendorIDs")
    pkg_name: str | None = None
    installed_version: str | None = None
    fixed_version: str | None = None

    def found_in(self, target: str) -> Flaw:
        return self.flaw(
            # A distribution's advisory bundles several flaws. Only GitHub's name just one.
            aliases=distinct(name for name in self.vendor_ids if name.startswith("GHSA-")),
            package=self.pkg_name,
            installed_version=self.installed_version,
            fixed_version=self.fixed_version or None,
            location=target,
        )


class _Cause(_Shape):
    start_line: Whole | None = None


class _Misconfiguration(_Rated):
    id: str = Field(alias="ID")
    status: str = "FAIL"
    cause_metadata: _Cause = _Cause()


class _Secret(_Rated):
    id: str = Field(alias="RuleID")
    start_line: Whole | None = None


class _Modified(_Shape):
    """A finding that was set aside. Only --show-suppressed lists these."""

    status: str = ""
    # A failed check or a secret has another shape, and is only counted.
    finding: _Vulnerability | object = Field(None, union_mode="left_to_right")


class _Result(_Shape):
    target: str
    category: str = Field("", alias="Class")
    packages: list[object] | None = None
    vulnerabilities: Many[_Vulnerability] = []
    misconfigurations: Many[_Misconfiguration] = []
    secrets: Many[_Secret] = []
    experimental_modified_findings: Many[_Modified] = []


class _Tool(_Shape):
    version: str | None = None


class _System(_Shape):
    end_of_life: bool = Field(False, alias="EOSL")


class _Metadata(_Shape):
    system: _System | None = Field(None, alias="OS")


class _Report(_Shape):
    schema_version: Literal[2] = 2
    trivy: _Tool = _Tool()
    created_at: Moment = None
    metadata: _Metadata = _Metadata()
    results: Many[_Result] = []


def claims(source: ReportFile) -> bool:
    """Whether it has a `SchemaVersion` beside Trivy's own keys, or is a list of targets."""
    keys = ("ArtifactName", "ArtifactType", "Results")
    current = any(source.has_keys("SchemaVersion", key) for key in keys)
    return current or source.lists_objects_with("Target")


def read(source: ReportFile) -> DependencyScan:
    """A finding for each vulnerability, failed configuration check and secret."""
    data = {"Results": source.json} if isinstance(source.json, list) else source.json
    report = parse_shape(_Report, data, source.name, "Trivy")
    # ArtifactName is there even when Trivy recognised nothing in it, so only results count.
    searched = [result for result in report.results if result.category not in _INVENTORIES]
    lists = [result.packages for result in searched if result.packages is not None]
    # Without a list, only the class of a result tells whether it is about packages.
    only_files = bool(searched) and all(result.category in _NOT_PACKAGES for result in searched)
    excepted = sum(
        check.status == "EXCEPTION" for result in searched for check in result.misconfigurations
    )
    system = report.metadata.system or _System()
    return DependencyScan(
        producer="trivy",
        producer_version=report.trivy.version,
        created=report.created_at,
        sources=distinct(result.target for result in searched),
        packages=sum(map(len, lists)) if lists or only_files else None,
        findings=tuple(flaw for result in report.results for flaw in _flaws(result)),
        suppressed=excepted
        + sum(len(result.experimental_modified_findings) for result in searched),
        alerts=("distro-eol",) if system.end_of_life else (),
        ignored=tuple(
            modified.finding.found_in(result.target)
            for result in searched
            for modified in result.experimental_modified_findings
            if isinstance(modified.finding, _Vulnerability)
            and modified.status not in _DOES_NOT_APPLY
        ),
    )


def _flaws(result: _Result) -> Iterator[Flaw]:
    def at(line: int | None) -> str:
        return f"{result.target}:{line}" if line else result.target

    for found in result.vulnerabilities:
        yield found.found_in(result.target)
    for setting in result.misconfigurations:
        if setting.status not in ("PASS", "EXCEPTION"):
            line = setting.cause_metadata.start_line
            yield setting.flaw(category="misconfiguration", location=at(line))
    for secret in result.secrets:
        yield secret.flaw(category="secret", location=at(secret.start_line))
