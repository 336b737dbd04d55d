"""The packages that a report lists. A scan's signed record only counts them.

Each function takes a report that its own reader has accepted, so only what that reader passes over
is described here.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import AliasChoices, Field

from attest.fleet.packages import Package, from_purl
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
    group: str | None = None
    type: str = Field("", validation_alias=AliasChoices("type", "primaryPackagePurpose"))
    purl: str | None = Field(None, validation_alias=AliasChoices("purl", "software_packageUrl"))
    references: list[dict[str, Any]] | None = Field(None, validation_alias="externalRefs")
    is_subject: bool = False

    def packages(self) -> Iterator[Package]:
        """Under its name, and under each other name that its package URL gives it."""
        name = f"{self.group}/{self.name}" if self.group else self.name
        urls = [self.purl, *(one.get("referenceLocator") for one in self.references or ())]
        others = [one for url in urls for one in from_purl(str(url))]
        own = Package(name, self.version or None)
        version = next((one.version for one in (own, *others) if one.is_exact), own.version)
        names = {one.name.casefold(): one.name for one in (*others, own) if one.name}
        return (Package(one, version, self.is_subject) for one in names.values())


class _Compositions(Shape):
    compositions: list[dict[str, Any]] | None = None


def read_inventory(source: ReportFile) -> tuple[Package, ...]:
    """Empty for a report that lists no packages, or only those with findings."""
    entries = (parse_shape(_Entry, one, source.name, "an inventory") for one in _entries(source))
    return tuple(
        package
        for one in entries
        if one.type.lower() not in _NOT_SOFTWARE
        for package in one.packages()
    )


def admits_gaps(source: ReportFile) -> bool:
    """Whether a bill of materials says that it is incomplete, or that it may be."""
    said: list[Any] = []
    if cyclonedx_xml.claims(source):
        found = parse_xml(source).iterfind("{*}compositions/{*}composition/{*}aggregate")
        said = [one.text for one in found]
    elif cyclonedx.claims(source):
        found_in = parse_shape(_Compositions, source.json, source.name, "an inventory")
        said = [one.get("aggregate") for one in found_in.compositions or ()]
    elif spdx3.claims(source):
        said = [one.get("completeness") for one in spdx3.nodes(source.json)]
    return any(str(one).strip().startswith(("incomplete", "unknown")) for one in said)


def _entries(source: ReportFile) -> list[Any]:
    if cyclonedx_xml.claims(source):
        bom, top = parse_xml(source), "{*}metadata/{*}component"
        fields = ("name", "version", "group", "purl")
        return [
            {key: (one.findtext(f"{{*}}{key}") or "").strip() for key in fields}
            | {"type": one.get("type", ""), "is_subject": path == top}
            for path in ("{*}components//{*}component", top + "//{*}component", top)
            for one in bom.iterfind(path)
        ]
    if cyclonedx.claims(source):
        subject = source.json.get("metadata", {}).get("component") or {}
        return [*_components(source.json), *_components(subject), {**subject, "is_subject": True}]
    if spdx.claims(source):
        return list(source.json.get("packages") or ())
    if spdx3.claims(source):
        nodes = spdx3.nodes(source.json)
        return [one for one in nodes if one.get("type", one.get("@type")) == "software_Package"]
    if pip_audit.claims(source):
        return list(_under(source, "dependencies"))
    if trivy.claims(source):
        results = _under(source, "Results")
        results = [one for one in results if one.get("Class") in (None, "os-pkgs", "lang-pkgs")]
        whole = all(one.get("Packages") for one in results)
        return [package for one in results for package in one["Packages"]] if whole else []
    if osv_scanner.claims(source):
        listed = [package for one in _under(source, "results") for package in one["packages"] or ()]
        # Only with --all-packages does it list a package against which it has nothing.
        whole = any(not (p.get("vulnerabilities") or p.get("license_violations")) for p in listed)
        return [one["package"] for one in listed] if whole else []
    return []


def _under(source: ReportFile, key: str) -> Any:
    return source.json if isinstance(source.json, list) else source.json.get(key) or ()


def _components(parent: Any) -> Iterator[Any]:
    for component in parent.get("components") or ():
        yield component
        yield from _components(component)
