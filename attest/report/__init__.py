"""The audit report: PDF, HTML, Markdown, JSON and CycloneDX, all from one verification."""

from attest.report.writing import Reported, report

__all__ = ["Reported", "report"]
