"""SPDX 3 as JSON-LD. An inventory of software, models and data sets, with its VEX statements."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic import AliasChoices, Field

from attest.core.evidence.kinds.dependency_scan import Flaw
from attest.core.evidence.kinds.sbom import Sbom
from attest.readers.report_file import ReportFile
from attest.readers.shapes import (
    CamelShape,
    Many,
    Moment,
    distinct,
    parse_shape,
    severity_from_word,
    worst,
)

_CONTEXT = re.compile(r"spdx\.(?:org/rdf/|github\.io/spdx-spec/)v?3")
_PACKAGES = ("software_Package", "ai_AIPackage", "dataset_DatasetPackage")
_ASSESSMENT = re.compile(r"security_(\w+)VulnAssessmentRelationship")


class _Element(CamelShape):
    id: str = Field("", validation_alias=AliasChoices("spdxId", "@id"))
    name: str = ""
    version: str = Field("", alias="software_packageVersion")


class _Identifier(CamelShape):
    identifier: str = ""


class _Vulnerability(_Element):
    external_identifier: Many[_Identifier] = []


class _Assessment(CamelShape):
    type: str = Field(validation_alias=AliasChoices("type", "@type"))
    flaw: str | _Element = Field(alias="from")
    to: Many[str | _Element] = []
    severity: str | None = Field(None, alias="security_severity")

    @property
    def pairs(self) -> set[tuple[str, str]]:
        """The ids of its flaw and of each element that it speaks of."""
        flaw, *elements = (end if isinstance(end, str) else end.id for end in (self.flaw, *self.to))
        return {(flaw, element) for element in elements}


class _Creation(CamelShape):
    spec_version: str = Field(pattern=r"^3\.")
    created: Moment = None


def claims(source: ReportFile) -> bool:
    """Whether its `@context` is that of SPDX 3."""
    return source.has_keys("@context") and bool(
        _CONTEXT.search(str(source.documents[0]["@context"]))
    )


def read(source: ReportFile) -> Sbom:
    """A bill of materials that names each package, model and data set once."""
    packages, tools, creations, flaws, assessments = [], [], [], [], []
    for node in nodes(source.json):
        kind = node.get("type", node.get("@type"))
        if kind in _PACKAGES:
            packages.append(parse_shape(_Element, node, source.name, "an SPDX tool"))
        elif kind == "Tool":
            tools.append(parse_shape(_Element, node, source.name, "an SPDX tool").name)
        elif kind == "CreationInfo":
            creations.append(parse_shape(_Creation, node, source.name, "an SPDX tool"))
        elif kind == "security_Vulnerability":
            flaws.append(parse_shape(_Vulnerability, node, source.name, "an SPDX tool"))
        elif _ASSESSMENT.fullmatch(str(kind)):
            assessments.append(parse_shape(_Assessment, node, source.name, "an SPDX tool"))
    # An element may be written out wherever it is used.
    listed = {package.id or place: package for place, package in enumerate(packages)}.values()
    return Sbom(
        producer=min(filter(None, tools), default="spdx"),
        # Elements taken from earlier documents keep their own dates.
        created=max(filter(None, (creation.created for creation in creations)), default=None),
        format=f"SPDX {max((creation.spec_version for creation in creations), default='3')}",
        components=len(listed),
        names=distinct(f"{package.name} {package.version}".strip() for package in listed),
        findings=tuple(_findings(assessments, flaws, packages)),
    )


def _findings(
    assessments: Sequence[_Assessment],
    flaws: Sequence[_Vulnerability],
    packages: Sequence[_Element],
) -> Iterator[Flaw]:
    """The flaws that are declared to apply, or to be under study, and not also to be settled."""
    said: dict[str, set[tuple[str, str]]] = defaultdict(set)
    ratings = defaultdict(list)
    for assessment in assessments:
        said[_ASSESSMENT.sub(r"\1", assessment.type)] |= assessment.pairs
        for flaw, _ in assessment.pairs:
            ratings[flaw].append(severity_from_word(assessment.severity))
    names = {
        flaw.id: flaw.name or next((known.identifier for known in flaw.external_identifier), "")
        for flaw in flaws
    }
    by_id = {package.id: package for package in packages}
    open_ = said["VexAffected"] | said["VexUnderInvestigation"]
    for flaw, element in sorted(open_ - said["VexNotAffected"] - said["VexFixed"]):
        package = by_id.get(element) or _Element(name=element)
        yield Flaw(
            id=names.get(flaw) or flaw,
            severity=worst(ratings[flaw]),
            package=package.name or None,
            installed_version=package.version or None,
        )


def nodes(document: object) -> Iterator[dict[str, object]]:
    """Every object, whether it is in `@graph` or inside another."""
    waiting = [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
