"""The packages that a report lists. A scan's signed record only counts them.

Each function takes a report that its own reader has accepted, so the shapes here cover only the
fields which that reader ignores. The small verifier imports this module for `status`.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, Field

from attest.core.common.packages import Package
from attest.fleet.packages import from_purl
from attest.readers import cyclonedx, cyclonedx_xml, osv_scanner, pip_audit, spdx, spdx3, trivy
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Shape, parse_shape
from attest.readers.xml import parse_xml

# What a bill of materials may list instead of packages, in CycloneDX's words and in SPDX's.
_NOT_SOFTWARE = ("file", "data", "machine-learning-model", "container", "model")


class _Entry(Shape):
    name: str = Field("", validation_alias=AliasChoices("name", "Name"))
    version: str | None = Field(
        None,
        validation_alias=AliasChoices(
            "version", "Version", "versionInfo", "software_packageVersion"
        ),
    )
    # Trivy lists a system package's revision apart from its version.
    revision: str | None = Field(None, validation_alias="Release")
    group: str | None = None
    type: str = Field("", validation_alias=AliasChoices("type", "primaryPackagePurpose"))
    purl: str | None = Field(None, validation_alias=AliasChoices("purl", "software_packageUrl"))
    references: list[dict[str, Any]] | None = Field(None, validation_alias="externalRefs")
    is_subject: bool = False

    def packages(self) -> Iterator[Package]:
        """The package under its own name, and under each other name in its package URLs."""
        name = f"{self.group}/{self.name}" if self.group else self.name
        urls = [
            self.purl,
            *(reference.get("referenceLocator") for reference in self.references or ()),
        ]
        others = [package for url in urls for package in from_purl(str(url))]
        own = Package(name, self.version and "-".join(filter(None, (self.version, self.revision))))
        version = next(
            (package.version for package in (own, *others) if package.is_exact), own.version
        )
        names = {
            package.name.casefold(): package.name for package in (*others, own) if package.name
        }
        return (Package(known_as, version, self.is_subject) for known_as in names.values())


class _Compositions(Shape):
    compositions: list[dict[str, Any]] | None = None


def read_inventory(source: ReportFile) -> tuple[Package, ...]:
    """Every package in a report. Empty if it lists none, or only those with findings."""
    entries = (
        parse_shape(_Entry, fields, source.name, "an inventory") for fields in _entries(source)
    )
    return tuple(
        package
        for entry in entries
        if entry.type.lower() not in _NOT_SOFTWARE
        for package in entry.packages()
    )


def admits_gaps(source: ReportFile) -> bool:
    """Whether a bill of materials says that it is incomplete, or that it may be."""
    said: list[Any] = []
    if cyclonedx_xml.claims(source):
        found = parse_xml(source).iterfind("{*}compositions/{*}composition/{*}aggregate")
        said = [aggregate.text for aggregate in found]
    elif cyclonedx.claims(source):
        found_in = parse_shape(_Compositions, source.json, source.name, "an inventory")
        said = [composition.get("aggregate") for composition in found_in.compositions or ()]
    elif spdx3.claims(source):
        said = [node.get("completeness") for node in spdx3.nodes(source.json)]
    return any(str(claim).strip().startswith(("incomplete", "unknown")) for claim in said)


def _entries(source: ReportFile) -> list[Any]:
    if cyclonedx_xml.claims(source):
        bom, top = parse_xml(source), "{*}metadata/{*}component"
        fields = ("name", "version", "group", "purl")
        return [
            {key: (component.findtext(f"{{*}}{key}") or "").strip() for key in fields}
            | {"type": component.get("type", ""), "is_subject": path == top}
            for path in ("{*}components//{*}component", top + "//{*}component", top)
            for component in bom.iterfind(path)
        ]
    if cyclonedx.claims(source):
        subject = source.json.get("metadata", {}).get("component") or {}
        return [*_components(source.json), *_components(subject), {**subject, "is_subject": True}]
    if spdx.claims(source):
        return list(source.json.get("packages") or ())
    if spdx3.claims(source):
        nodes = spdx3.nodes(source.json)
        return [node for node in nodes if node.get("type", node.get("@type")) == "software_Package"]
    if pip_audit.claims(source):
        return list(_under(source, "dependencies"))
    if trivy.claims(source):
        results = _under(source, "Results")
        results = [
            result for result in results if result.get("Class") in (None, "os-pkgs", "lang-pkgs")
        ]
        whole = all(result.get("Packages") for result in results)
        return [package for result in results for package in result["Packages"]] if whole else []
    if osv_scanner.claims(source):
        listed = [
            package for result in _under(source, "results") for package in result["packages"] or ()
        ]
        # It lists packages that have no finding only under --all-packages.
        whole = any(
            not (package.get("vulnerabilities") or package.get("license_violations"))
            for package in listed
        )
        return [package["package"] for package in listed] if whole else []
    return []


def _under(source: ReportFile, key: str) -> Any:
    return source.json if isinstance(source.json, list) else source.json.get(key) or ()


def _components(parent: Any) -> Iterator[Any]:
    for component in parent.get("components") or ():
        yield component
        yield from _components(component)
