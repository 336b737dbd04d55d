"""What the Word, Excel and OSCAL files all say first, and how they name a piece of evidence."""

from attest.core.common.text import release_title, some, utc
from attest.core.decision.results import Item
from attest.reporting import wording
from attest.reporting.content import AuditReport
from attest.reporting.law.caveats import NOT_TIED, OWN_FIGURES
from attest.reporting.law.findings import ProvisionFinding
from attest.reporting.law.technical_file import PointIndex
from attest.reporting.risk_table import RiskRow

RISK_COLUMNS = {"Risk": 30, "Weakest test": 28, "Before mitigation": 19, "After": 12}
RISK_COLUMNS |= {"Limit": 16, "Grade": 17}
NOT_SIGNED = (
    "This file is not signed, and anyone can change it. What is signed is the passport whose "
    "digest it gives: check that with attest verify."
)


def title(content: AuditReport) -> str:
    """The release's name and version."""
    release = content.verification.release
    return release_title(release.name, release.version) or "Unnamed model"


def statements(content: AuditReport) -> list[str]:
    """What a reader must know before relying on any of these files."""
    return [content.account, NOT_SIGNED, content.disclaimer]


def facts(content: AuditReport) -> dict[str, str]:
    """What was checked, when and under which rules."""
    result, edition = content.verification, content.ai_act.map
    approvals = [
        f"{one.person}, {one.role}, {wording.given_under(one, result)}"
        for one in wording.approvals(result)
    ]
    return {
        "Technical file": content.completeness,
        "Provisions": wording.covered(content.ai_act),
        "Provider": result.release.provider or "not declared",
        "Passport signed by": result.signer.label,
        "Signed at": result.time.label,
        "Checked as of": utc(result.at),
        "Model files": wording.files_checked(result),
        "Release decision": f"{result.headline} at the stage {result.stage}, under the policy of "
        "whoever made this report. That is no legal approval.",
        "Signed off by": some(approvals, joint="; ") or "nobody",
        **({"Runs out": content.runs_out.text} if content.runs_out else {}),
        "Model digest": result.model_digest,
        "Passport digest": result.passport_digest,
        "Policy digest": result.policy_digest,
        "Law": f"{edition.law}, {edition.legal_version}, paraphrased in map {edition.version}",
        "Report": f"{content.report_id}, by {content.tool}. A section or appendix that is "
        "named here is in its PDF.",
    }


def verdict(item: Item) -> str:
    """A verdict with the marks without which it would mislead."""
    flags = wording.flags(item)
    return item.verdict + (f" ({', '.join(flags)})" if flags else "")


def cautions(content: AuditReport, ref: str) -> list[str]:
    """Why evidence is weaker than its verdict suggests, beyond what its result's basis says."""
    caveats = content.ai_act.caveats_of(ref)
    return [caveat.meaning for caveat in caveats if caveat not in (OWN_FIGURES, NOT_TIED)]


def grounds(provision: ProvisionFinding) -> list[str]:
    """Why a provision has its grade, with nothing said twice."""
    said: list[str] = []
    for text in (provision.finding, provision.reason, *provision.qualifiers):
        if not any(text in earlier for earlier in said):
            said.append(text)
    return said


def risk(row: RiskRow) -> tuple[str, ...]:
    """A systemic risk's cells, under `RISK_COLUMNS`."""
    grade = wording.GRADE[row.grade]
    return row.name, row.measure or "none", row.before, row.after, row.limit, grade


def state(point: PointIndex) -> str:
    """How far the passport goes on a point of an annex."""
    if point.state == "reviewed":
        return f"Reviewed by {some(point.reviewers)}"
    return "Blank" if point.state == "blank" else "Not reviewed"
