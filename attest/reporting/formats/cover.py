"""What the Word, Excel and OSCAL files all say first, and how they name a piece of evidence."""

from typing import NamedTuple

from attest.core.common.text import release_title, utc
from attest.core.decision.results import Item
from attest.reporting import wording
from attest.reporting.content import AuditReport
from attest.reporting.law.support import by_reference
from attest.reporting.law.technical_file import PointIndex

NOT_SIGNED = (
    "This file is not signed, and anyone can change it. What is signed is the passport whose "
    "digest it gives: check that with attest verify."
)


class Result(NamedTuple):
    """One test in words."""

    ref: str
    sentence: str
    limit: str = ""
    size: str = ""
    data: str = ""
    basis: str = ""


class OpenPoint(NamedTuple):
    """One thing that is open."""

    kind: str
    text: str
    step: str
    evidence: str | None = None
    provision: str | None = None


def account(content: AuditReport) -> str:
    """Whose account the report is."""
    return f"This is the own account of {content.verification.signer.label}, who released it."


def results(content: AuditReport) -> list[Result]:
    """Each test's result."""
    return [
        Result(ref, f"{item.summary}.", basis=wording.BASIS[item.basis])
        for ref, item in by_reference(content.verification.evidence).items()
        if item.kind not in ("document", "sbom")
    ]


def open_points(content: AuditReport) -> list[OpenPoint]:
    """What is open, worst first."""
    return [OpenPoint("reason", r.message, r.remedy) for r in content.verification.reasons] + [
        OpenPoint("provision", f"{p.citation}: {p.reason}", " ".join(p.steps), None, p.id)
        for p in content.ai_act.gaps
    ]


def title(content: AuditReport) -> str:
    """The release's name and version."""
    release = content.verification.release
    return release_title(release.name, release.version) or "Unnamed model"


def statements(content: AuditReport) -> list[str]:
    """What a reader must know before relying on any of these files."""
    return [account(content), NOT_SIGNED, content.disclaimer]


def facts(content: AuditReport) -> dict[str, str]:
    """What was checked, when and under which rules."""
    result, edition = content.verification, content.ai_act.map
    return {
        "Provider": result.release.provider or "not declared",
        "Passport signed by": result.signer.label,
        "Signed at": result.time.label,
        "Checked as of": utc(result.at),
        "Model files": wording.files_checked(result),
        "Release decision": f"{result.headline} at the stage {result.stage}, under the policy of "
        "whoever made this report. That is no legal approval.",
        "Model digest": result.model_digest,
        "Passport digest": result.passport_digest,
        "Policy digest": result.policy_digest,
        "Law": f"{edition.law}, {edition.legal_version}, paraphrased in map {edition.version}",
        "Report": f"{content.report_id}, by {content.tool}",
    }


def verdict(item: Item) -> str:
    """A verdict with the marks without which it would mislead."""
    flags = wording.flags(item)
    return item.verdict + (f" ({', '.join(flags)})" if flags else "")


def cautions(content: AuditReport, ref: str) -> list[str]:
    """Why a piece of evidence is weaker than its verdict suggests, the most serious first."""
    return [line.caveat.meaning for line in content.ai_act.shortfalls if ref in line.evidence]


def state(point: PointIndex) -> str:
    """How far the passport goes on a point of an annex."""
    return "Blank" if point.blank else "Not reviewed"
