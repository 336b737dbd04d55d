"""attest's own published schemas: the file is the record."""

from typing import Any

from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.core.common.validation import validate
from attest.core.evidence.record import Record, record_type
from attest.readers.credentials import hide, without_secret
from attest.readers.report_file import ReportFile, unknown_format
from attest.readers.shapes import whole


def claims(source: ReportFile) -> bool:
    """Whether it is JSON with a `kind` and a `version`."""
    return source.has_keys("kind", "version")


def read(source: ReportFile) -> Record:
    """The record, checked against its kind's schema, with secrets in its settings hidden."""
    data = {key: _whole_numbers(value) for key, value in source.json.items() if key != "$schema"}
    kind, version = data["kind"], data["version"]
    if kind == "document":
        raise InputError(
            f"{source.name} is the record of a document, not the document.",
            "Name the document itself under [[documents]] in attest.toml.",
        )
    model = record_type(kind) if isinstance(kind, str) else None
    if model is None or version != model.model_fields["version"].default:
        raise unknown_format(
            f"{source.name} has kind {shorten(repr(kind), 60)} and version "
            f"{shorten(repr(version), 20)}, which this release does not know.",
            "Check them against schemas/, or upgrade attest.",
        )
    if isinstance(data.get("model"), str):
        data["model"] = hide(data["model"])
    if isinstance(data.get("settings"), dict):
        data["settings"] = {
            name: without_secret(name, value) if isinstance(value, str) else value
            for name, value in data["settings"].items()
        }
    return validate(model, data, source.name).as_stated()


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(inner) for key, inner in value.items()}
    return list(map(_whole_numbers, value)) if isinstance(value, list) else whole(value)
