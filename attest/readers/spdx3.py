"""SPDX 3 as JSON-LD. It is an inventory only, of software, models and data sets."""

import re
from collections.abc import Iterator

from pydantic import AliasChoices, Field

from attest.core.evidence.kinds.sbom import Sbom
from attest.readers.report_file import ReportFile
from attest.readers.shapes import CamelShape, Moment, distinct, parse_shape

_CONTEXT = re.compile(r"spdx\.(?:org/rdf/|github\.io/spdx-spec/)v?3")
_PACKAGES = ("software_Package", "ai_AIPackage", "dataset_DatasetPackage")


class _Element(CamelShape):
    id: str = Field("", validation_alias=AliasChoices("spdxId", "@id"))
    name: str = ""
    version: str = Field("", alias="software_packageVersion")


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
    packages, tools, creations = [], [], []
    for node in nodes(source.json):
        kind = node.get("type", node.get("@type"))
        if kind in _PACKAGES:
            packages.append(parse_shape(_Element, node, source.name, "an SPDX tool"))
        elif kind == "Tool":
            tools.append(parse_shape(_Element, node, source.name, "an SPDX tool").name)
        elif kind == "CreationInfo":
            creations.append(parse_shape(_Creation, node, source.name, "an SPDX tool"))
    # An element may be written out wherever it is used.
    listed = {package.id or place: package for place, package in enumerate(packages)}.values()
    return Sbom(
        producer=min(filter(None, tools), default="spdx"),
        # Elements taken from earlier documents keep their own dates.
        created=max(filter(None, (creation.created for creation in creations)), default=None),
        format=f"SPDX {max((creation.spec_version for creation in creations), default='3')}",
        components=len(listed),
        names=distinct(f"{package.name} {package.version}".strip() for package in listed),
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
