"""CycloneDX JSON from any tool: a dependency scan if it shows a search for flaws, else an SBOM."""

from collections.abc import Iterator, Sequence

from pydantic import Field

from attest.core.common.base import Severity
from attest.core.evidence.kinds.dependency_scan import DependencyScan, Flaw
from attest.core.evidence.kinds.sbom import Sbom
from attest.readers.report_file import ReportFile
from attest.readers.shapes import (
    CamelShape,
    Many,
    Moment,
    distinct,
    parse_shape,
    severity_from_cvss,
    severity_from_word,
    worst,
)

# Tools that always search for flaws. An empty list of flaws does not show that there was a search,
# since Trivy writes one into a plain inventory too.
_ALWAYS_SCAN = ("grype",)
_DOES_NOT_APPLY = ("not_affected", "false_positive", "resolved", "resolved_with_pedigree")


class _Hash(CamelShape):
    alg: str
    content: str


class _Property(CamelShape):
    name: str = ""
    value: str | None = None


class _Rating(CamelShape):
    severity: str | None = None
    score: float | None = None
    method: str | None = None


class _Reference(CamelShape):
    id: str = ""
    ref: str = ""


class _Analysis(CamelShape):
    state: str | None = None


class _Vulnerability(CamelShape):
    id: str = "unnamed"
    references: Many[_Reference] = []
    ratings: Many[_Rating] = []
    affects: Many[_Reference] = []
    analysis: _Analysis | None = None


class _Component(CamelShape):
    name: str = ""
    version: str | None = None
    type: str = ""
    ref: str = Field("", alias="bom-ref")
    hashes: Many[_Hash] = []
    properties: Many[_Property] = []
    components: Many["_Component"] = []
    # Before 1.4, an extension listed flaws under their component.
    vulnerabilities: Many[_Vulnerability] = []


class _Tools(CamelShape):
    components: Many[_Component] = []
    services: Many[_Component] = []


class _Metadata(CamelShape):
    timestamp: Moment = None
    tools: list[_Component] | _Tools | None = None
    component: _Component | None = None


class _Bom(CamelShape):
    bom_format: str = Field(pattern="^CycloneDX$")
    spec_version: str = Field(pattern=r"^1\.")
    metadata: _Metadata = _Metadata()
    components: Many[_Component] = []
    vulnerabilities: Many[_Vulnerability] = []


def claims(source: ReportFile) -> bool:
    """Whether it is JSON with a `bomFormat`."""
    return source.has_keys("bomFormat")


def read(source: ReportFile) -> DependencyScan | Sbom:
    """The scan or the bill of materials in a JSON file."""
    return read_bom(source.json, source.name)


def read_bom(data: object, name: str) -> DependencyScan | Sbom:
    """The record of a document in CycloneDX's JSON layout. `name` is the file's, for errors."""
    bom = parse_shape(_Bom, data, name, "a CycloneDX tool")
    subject, tools = bom.metadata.component, bom.metadata.tools
    components = list(_flat([*bom.components, *(subject.components if subject else ())]))
    tools = [*tools.components, *tools.services] if isinstance(tools, _Tools) else tools or []
    scanners = [tool for tool in tools if tool.name.lower() in _ALWAYS_SCAN]
    tool = next(iter(scanners or tools), _Component())
    producer, created = tool.name.lower() or "cyclonedx", bom.metadata.timestamp

    by_ref = {
        component.ref: component
        for component in (*components, subject)
        if component and component.ref
    }
    listed = [(flaw, [component]) for component in components for flaw in component.vulnerabilities]
    for flaw in bom.vulnerabilities:
        affected = [
            by_ref.get(target.ref) or _Component(name=target.ref) for target in flaw.affects
        ]
        listed.append((flaw, affected or [_Component()]))
    applying = [
        (flaw, affected)
        for flaw, affected in listed
        if not flaw.analysis or flaw.analysis.state not in _DOES_NOT_APPLY
    ]
    findings = tuple(
        Flaw(
            id=flaw.id,
            aliases=distinct({reference.id for reference in flaw.references} - {flaw.id}),
            severity=_severity(flaw.ratings),
            package=component.name or None,
            installed_version=component.version,
        )
        for flaw, affected in applying
        for component in affected
    )
    # An entry with an analysis is someone's statement on one flaw (VEX), and shows no search.
    if not scanners and all(flaw.analysis and flaw.analysis.state for flaw, _ in listed):
        return Sbom(
            producer=producer,
            producer_version=tool.version,
            created=created,
            format=f"CycloneDX {bom.spec_version}",
            components=len(components),
            names=distinct(
                f"{component.name} {component.version or ''}".strip() for component in components
            ),
            file_digests=dict(sorted(_weights(components))),
            findings=findings,
        )
    return DependencyScan(
        producer=producer,
        producer_version=tool.version,
        created=created,
        sources=distinct([subject.name if subject and scanners else None]),
        packages=len(components),
        findings=findings,
        suppressed=len(listed) - len(applying),
    )


def _flat(components: Sequence[_Component]) -> Iterator[_Component]:
    for component in components:
        yield component
        yield from _flat(component.components)


def _severity(ratings: Sequence[_Rating]) -> Severity | None:
    """The worst rating. Scores of other methods, such as EPSS, are not on CVSS's scale."""
    return worst(
        severity_from_word(rating.severity)
        or (severity_from_cvss(rating.score) if "CVSS" in (rating.method or "") else None)
        for rating in ratings
    )


def _weights(components: Sequence[_Component]) -> Iterator[tuple[str, str]]:
    """The digests of weights that ModelAudit lists. Other tools also hash base models."""
    for component in components:
        properties = {entry.name: entry.value for entry in component.properties}
        is_model = properties.get("ml:is_model") == "true"
        if "risk_score" in properties and (is_model or component.type == "machine-learning-model"):
            path = component.ref if component.ref.endswith(component.name) else component.name
            for digest in component.hashes:
                if digest.alg == "SHA-256" and digest.content:
                    yield path, digest.content.lower()
