"""The table of formats: which one a name asks for, what writes it, and what it may replace."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.disk.reading import read_bytes
from attest.disk.writing import check_replaceable, holds, write_whole
from attest.passports.audit import Audit
from attest.reporting.content import AuditReport
from attest.reporting.formats import cyclonedx, office, oscal, pdf
from attest.reporting.formats.attachments import Attached
from attest.reporting.formats.templating import Templates
from attest.sources.archive import ATTACHMENT_NAME
from attest.sources.pdf import Pdf

Format = Literal["pdf", "html", "markdown", "docx", "xlsx", "cyclonedx", "oscal", "json"]
_ENDINGS: dict[str, Format] = {
    ".pdf": "pdf",
    ".html": "html",
    ".md": "markdown",
    ".docx": "docx",
    ".xlsx": "xlsx",
    ".cdx.json": "cyclonedx",
    ".oscal.json": "oscal",
    ".json": "json",
}
# The other formats have no place for drawn samples. A template may show them in Markdown.
WITH_SAMPLES: tuple[Format, ...] = ("pdf", "html", "markdown", "json")
# People type into these.
_EDITABLE = ("docx", "xlsx")
_OWN_JSON = r'\A\{\n  "format": "urn:attest:report:'
_SIGNATURE = "<!-- written by attest report -->"
# Only an earlier report may be replaced. These patterns recognise one. A PDF is recognised by
# the passport that is attached to it.
_MARKS = {
    "html": f'<meta name="generator" content="attest |{_SIGNATURE}',
    "markdown": f"is not signed: check the passport with `attest verify`|{_SIGNATURE}",
    "cyclonedx": '"name": "attest:decision"',
    "oscal": rf'"name": "generator",\s+"ns": "{oscal.NAMESPACE}"|{_OWN_JSON}',
    "json": _OWN_JSON,
}


@dataclass(frozen=True)
class Material:
    """What a report is written from. The functions are called only by formats that need them."""

    content: AuditReport
    audited: Audit
    templates: Templates
    context: Callable[[], Mapping[str, object]]
    attachments: Callable[[], Sequence[Attached]]


def format_of(out: Path) -> Format:
    """The format that a file's name asks for."""
    for ending, form in _ENDINGS.items():
        if out.name.lower().endswith(ending):
            return form
    raise InputError(
        f"The name {out} does not say which format to write.",
        f"End it in one of {', '.join(_ENDINGS)}.",
    )


def render(form: Format, material: Material) -> tuple[bytes, list[str]]:
    """The report's bytes, and notes for whoever made it."""
    content, audited, templates = material.content, material.audited, material.templates
    match form:
        case "pdf":
            return pdf.render(templates, material.context(), material.attachments(), content)
        case "html":
            return _marked(templates.html(material.context()), form), []
        case "markdown":
            return _marked(templates.markdown(material.context()), form), []
        case "cyclonedx":
            return _json(cyclonedx.export(content, audited.judged, audited.passport.manifest)), []
        case "docx":
            from attest.reporting.formats import word

            return word.export(content, audited.judged)
        case "xlsx":
            from attest.reporting.formats import workbook

            return workbook.export(content, audited.judged), []
        case "oscal":
            return _json(oscal.export(content)), []
        case "json":
            return _json(content.model_dump(mode="json", by_alias=True)), []


def check_is_earlier_report(out: Path) -> None:
    """Raise if writing a report here would replace anything but an earlier one."""
    if format_of(out) in _EDITABLE:
        check_replaceable(out, "an unedited report that attest wrote", office.is_unedited)
    else:
        check_replaceable(out, "a report that attest wrote", _is_report)


def save(out: Path, data: bytes) -> None:
    """Write the report, unless someone saved their edits there while the model was being read."""
    if format_of(out) in _EDITABLE:
        check_is_earlier_report(out)
    write_whole(out, data)


def _json(document: object) -> bytes:
    return (json.dumps(document, indent=2, allow_nan=False) + "\n").encode()


def _marked(text: str, form: Format) -> bytes:
    """The page, with a mark that shows it to be a report if its template left that out."""
    return (text if re.search(_MARKS[form], text) else f"{text}\n{_SIGNATURE}\n").encode()


def _is_report(path: Path) -> bool:
    if (form := format_of(path)) != "pdf":
        return holds(_MARKS[form].encode(), path)
    try:
        return bool(Pdf(read_bytes(path, limits.PDF_BYTES), str(path)).attachment(ATTACHMENT_NAME))
    except InputError:
        return False
