"""SPDX 2 as JSON. It is an inventory only."""

from pydantic import Field

from attest.core.evidence.kinds.sbom import Sbom
from attest.readers.report_file import ReportFile
from attest.readers.shapes import CamelShape, Many, Moment, distinct, parse_shape


class _Package(CamelShape):
    name: str
    version_info: str = ""


class _Creation(CamelShape):
    created: Moment = None
    creators: Many[str] = []


class _Document(CamelShape):
    spdx_version: str = Field(pattern=r"^SPDX-2\.")
    creation_info: _Creation = _Creation()
    packages: Many[_Package] = []


def claims(source: ReportFile) -> bool:
    """Whether it is JSON with an `spdxVersion`."""
    return source.has_keys("spdxVersion")


def read(source: ReportFile) -> Sbom:
    """A bill of materials that names each package with its version."""
    document = parse_shape(_Document, source.json, source.name, "an SPDX tool")
    creators = document.creation_info.creators
    tools = [name.removeprefix("Tool:").strip() for name in creators if name.startswith("Tool:")]
    return Sbom(
        producer=min(tools, default="spdx"),
        created=document.creation_info.created,
        format=document.spdx_version.replace("-", " "),
        components=len(document.packages),
        names=distinct(
            f"{package.name} {package.version_info}".strip() for package in document.packages
        ),
    )
