"""pip-audit's JSON: an object today, a bare list in early releases. It rates nothing."""

from attest.core.evidence.kinds.dependency_scan import DependencyScan, Flaw
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Many, Shape, distinct, parse_shape


class _Vulnerability(Shape):
    id: str
    fix_versions: Many[str] = []
    aliases: Many[str] = []


class _Dependency(Shape):
    name: str
    version: str | None = None
    vulns: list[_Vulnerability] | None = None
    skip_reason: str | None = None


class _Report(Shape):
    dependencies: list[_Dependency]


def claims(source: ReportFile) -> bool:
    """Whether it lists dependencies with their `vulns` or a `skip_reason`."""
    return source.has_keys("dependencies", "fixes") or any(
        source.lists_objects_with("name", key, under=under)
        for key in ("vulns", "skip_reason")
        for under in (None, "dependencies")
    )


def read(source: ReportFile) -> DependencyScan:
    """An unrated finding for each vulnerability, and the packages that were skipped."""
    data = {"dependencies": source.json} if isinstance(source.json, list) else source.json
    listed = parse_shape(_Report, data, source.name, "pip-audit").dependencies
    skipped = [
        dependency for dependency in listed if dependency.vulns is None or dependency.skip_reason
    ]
    return DependencyScan(
        producer="pip-audit",
        packages=len(listed) - len(skipped),
        findings=tuple(
            Flaw(
                id=flaw.id,
                aliases=distinct(flaw.aliases),
                package=dependency.name,
                installed_version=dependency.version,
                fixed_version=", ".join(flaw.fix_versions) or None,
            )
            for dependency in listed
            for flaw in dependency.vulns or ()
        ),
        skipped=distinct(
            f"{dependency.name} ({dependency.skip_reason or 'no result'})" for dependency in skipped
        ),
    )
