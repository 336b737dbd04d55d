"""OSV-Scanner's JSON. A group is one flaw under all its names."""

from collections.abc import Iterator

from attest.core.common.base import Severity
from attest.core.evidence.kinds.dependency_scan import DependencyScan, Flaw
from attest.readers.report_file import ReportFile
from attest.readers.shapes import (
    Many,
    Shape,
    distinct,
    parse_shape,
    severity_from_cvss,
    severity_from_word,
    worst,
)

# Early releases wrote `results` alone, so a clean run is just this.
_CLEAN: tuple[object, ...] = ({"results": []}, {"results": None})


class _Database(Shape):
    severity: object = None


class _Vulnerability(Shape):
    id: str
    aliases: Many[str] = []
    summary: str = ""
    database_specific: _Database | None = None

    @property
    def rating(self) -> Severity | None:
        word = self.database_specific and self.database_specific.severity
        return severity_from_word(word) if isinstance(word, str) else None


class _Group(Shape):
    ids: Many[str]
    aliases: Many[str] = []
    max_severity: str | float | None = None


class _Name(Shape):
    name: str = ""
    version: str = ""
    commit: str = ""


class _Package(Shape):
    package: _Name
    vulnerabilities: Many[_Vulnerability] = []
    groups: Many[_Group] = []


class _Origin(Shape):
    path: str


class _Result(Shape):
    source: _Origin
    packages: Many[_Package]


class _Report(Shape):
    results: Many[_Result]
    # What its detectors find outside packages. Their layout is not settled, so they are unrated.
    experimental_generic_findings: Many[object] = []


def claims(source: ReportFile) -> bool:
    """Whether its `results` list sources with their packages, or are those of a clean run."""
    if source.has_keys("results", "experimental_config"):
        return True
    bare = source.has_keys("results") and source.documents[0] in _CLEAN
    return bare or source.lists_objects_with("source", "packages", under="results")


def read(source: ReportFile) -> DependencyScan:
    """A finding for each group of advisories in each package."""
    report = parse_shape(_Report, source.json, source.name, "OSV-Scanner")
    results = report.results
    flaws = [
        flaw
        for result in results
        for package in result.packages
        for flaw in _flaws(package, result.source.path)
    ]
    for index in range(len(report.experimental_generic_findings)):
        flaws.append(Flaw(id=f"experimental_generic_findings[{index}]"))
    return DependencyScan(
        producer="osv-scanner",
        sources=distinct(result.source.path for result in results if result.packages),
        packages=sum(len(result.packages) for result in results),
        findings=tuple(flaws),
    )


def _flaws(package: _Package, location: str) -> Iterator[Flaw]:
    by_id = {flaw.id: flaw for flaw in package.vulnerabilities}
    grouped = {name for group in package.groups for name in group.ids}
    alone = [_Group(ids=[name]) for name in by_id if name not in grouped]
    for group in (*package.groups, *alone):
        members = [by_id[name] for name in sorted(group.ids) if name in by_id]
        name = min(group.ids, default="unnamed")
        names = {
            *group.ids,
            *group.aliases,
            *(alias for member in members for alias in member.aliases),
        }
        yield Flaw(
            id=name,
            aliases=distinct(names - {name}),
            severity=severity_from_cvss(group.max_severity)
            or worst(member.rating for member in members),
            package=package.package.name or None,
            installed_version=package.package.version or package.package.commit or None,
            location=location,
            title=next((member.summary for member in members if member.summary), ""),
        )
