"""Fickling's --json-output: one document per pickle, appended, with no file name."""

from typing import Literal

from attest.core.common.base import Severity
from attest.core.evidence.kinds.model_scan.report import Finding, Scope
from attest.core.evidence.kinds.model_scan.scan import ModelScan
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Shape, parse_shape

_Rating = Literal[
    "LIKELY_SAFE",
    "POSSIBLY_UNSAFE",
    "SUSPICIOUS",
    "LIKELY_UNSAFE",
    "LIKELY_OVERTLY_MALICIOUS",
    "OVERTLY_MALICIOUS",
]
_SEVERITIES: dict[_Rating, Severity] = {
    "POSSIBLY_UNSAFE": "low",
    "SUSPICIOUS": "medium",
    "LIKELY_UNSAFE": "high",
    "LIKELY_OVERTLY_MALICIOUS": "critical",
    "OVERTLY_MALICIOUS": "critical",
}


class _Result(Shape):
    severity: _Rating
    analysis: str


def claims(source: ReportFile) -> bool:
    """Whether it is JSON with a `severity` and an `analysis`."""
    return source.has_keys("severity", "analysis")


def read(source: ReportFile) -> ModelScan:
    """A scan of one file, with a finding for each pickle that is not rated likely safe."""
    results = [
        parse_shape(_Result, document, source.name, "Fickling") for document in source.documents
    ]
    return ModelScan(
        producer="fickling",
        # Several documents need not mean several files: one file may hold many pickles.
        files_scanned=1,
        pickles=len(results),
        findings=tuple(
            Finding(
                rule=result.severity,
                severity=_SEVERITIES[result.severity],
                detail=" ".join(result.analysis.split()),
            )
            for result in results
            if result.severity != "LIKELY_SAFE"
        ),
        scope=Scope(types=("pickle",)),
    )
