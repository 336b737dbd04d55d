"""CycloneDX XML, put into the layout of its JSON, so that both give the same record."""

import re
from xml.etree.ElementTree import Element

from attest.core.evidence.kinds.dependency_scan import DependencyScan
from attest.core.evidence.kinds.sbom import Sbom
from attest.readers import cyclonedx
from attest.readers.report_file import ReportFile, unknown_format
from attest.readers.xml import parse_xml, root_name

_NAMESPACE = re.compile(r"\{https?://cyclonedx\.org/schema/bom/([\d.]+)\}")


def claims(source: ReportFile) -> bool:
    """Whether it is XML with a `<bom>` at its root, and mentions CycloneDX's namespace."""
    return root_name(source) == "bom" and "cyclonedx.org/schema/bom" in source.head_text


def read(source: ReportFile) -> DependencyScan | Sbom:
    """The same record as the document's JSON form would give."""
    bom = parse_xml(source)
    version = _NAMESPACE.match(bom.tag)
    if not version:
        raise unknown_format(
            f"The <bom> of {source.name} is not in CycloneDX's namespace.",
            "Write it again with a CycloneDX tool, and do not edit it.",
        )
    kinds = ("tool", "components/component", "services/service")
    tools = [tool for kind in kinds for tool in _all(bom, f"metadata/tools/{kind}")]
    data = {
        "bomFormat": "CycloneDX",
        "specVersion": version[1],
        "metadata": {
            "timestamp": _text(bom, "metadata/timestamp"),
            "tools": [_component(tool) for tool in tools],
            "component": next(map(_component, _all(bom, "metadata/component")), None),
        },
        **_contents(bom),
    }
    return cyclonedx.read_bom(data, source.name)


def _all(element: Element, path: str) -> list[Element]:
    """The elements at a path, in any namespace. Before 1.4, flaws had that of an extension."""
    return element.findall("/".join(f"{{*}}{step}" for step in path.split("/")))


def _text(element: Element, path: str) -> str | None:
    return next(((child.text or "").strip() for child in _all(element, path)), None) or None


def _contents(element: Element) -> dict[str, object]:
    return {
        "components": [_component(child) for child in _all(element, "components/component")],
        "vulnerabilities": [
            _flaw(child) for child in _all(element, "vulnerabilities/vulnerability")
        ],
    }


def _component(element: Element) -> dict[str, object]:
    return {
        "name": _text(element, "name") or "",
        "version": _text(element, "version"),
        "type": element.get("type", ""),
        "bom-ref": element.get("bom-ref", ""),
        "hashes": [
            {"alg": digest.get("alg", ""), "content": (digest.text or "").strip()}
            for digest in _all(element, "hashes/hash")
        ],
        "properties": [
            {"name": entry.get("name", ""), "value": (entry.text or "").strip()}
            for entry in _all(element, "properties/property")
        ],
        **_contents(element),
    }


def _flaw(element: Element) -> dict[str, object]:
    targets = [_text(target, "ref") for target in _all(element, "affects/target")] or [
        element.get("ref")
    ]
    return {
        "id": _text(element, "id") or "unnamed",
        "references": [
            {"id": _text(reference, "id") or ""}
            for reference in _all(element, "references/reference")
        ],
        "ratings": [
            {
                "severity": _text(rating, "severity"),
                "method": _text(rating, "method"),
                "score": _number(_text(rating, "score") or _text(rating, "score/base")),
            }
            for rating in _all(element, "ratings/rating")
        ],
        "affects": [{"ref": ref} for ref in targets if ref],
        "analysis": {"state": _text(element, "analysis/state")},
    }


def _number(text: str | None) -> float | str | None:
    """Text that is not a number stays text, so that the shape's error names the field."""
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
