"""The catalogue of codes. Everything that attest says about a release is a `Reason` with one.

A code is declared beside the rule that raises it, with its effect and its wording, and enters
`CODES` by that. `docs/reference/reason-codes.md` is generated from the catalogue.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from attest.core.common.base import Frozen, Severity, added

# A warning concerns one piece of evidence, and a note the release or the command. Neither denies.
Effect = Literal["fail", "inconclusive", "deny", "warning", "invalid", "error", "note"]
# How the audit report shows a code.
InReport = Literal[
    "listed",  # With the other reasons, warnings or notes.
    "restated",  # Not as a note, since the report says the same in its own words.
    "doubt",  # As a note, and in `brief` on a line of page one that all such notes share.
    "adverse",  # As a note and a notice. The decision is amber, and `remedy` is the next step.
    # Only the report raises these three: on the release, on a piece of evidence, on a provision.
    "notice",
    "caveat",
    "qualifier",
]


class Reason(Frozen):
    """One thing that stands in the way, or that a reader should know."""

    code: str
    message: str
    remedy: str
    effect: Effect
    # What tells this reason from others with its code: a finding, a file, a metric. Waivers
    # name it, so it must not depend on the policy or on the wording of the message.
    subject: str = ""
    evidence: str | None = None
    waiver_id: str | None = None
    waived: bool = False
    # For a scanner's finding that has a rating.
    severity: Severity | None = None
    # The component that it is against. Only an endorsement of that component can waive it.
    component: str | None = added(None)
    # The message without the path or URL that it names, where a report has to leave that out.
    placeless: str = Field(default="", exclude=True, repr=False)

    def about(self, whose: str, place: str = "") -> "Reason":
        """The same reason, with a message that opens by naming what it concerns, and where."""
        opening = f"{whose} {place}" if place else whose
        message = encodable(f"{opening}: {self.message}")
        placeless = encodable(f"{whose}: {self.message}") if place else ""
        placeless = encodable(f"{whose}: {self.placeless}") if self.placeless else placeless
        return self.model_copy(update={"message": message, "placeless": placeless})

    def without_place(self) -> "Reason":
        """The same reason, with a message that does not depend on where the files lie."""
        return self.model_copy(update={"message": self.placeless or self.message, "placeless": ""})


def encodable(text: str) -> str:
    """Spell out the stray bytes of a file name or argument that is not UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode()


CODES: dict[str, "Code"] = {}


def is_withdrawn(reasons: Iterable[Reason]) -> bool:
    """Whether any of these reasons withdraws a release."""
    return any(CODES[reason.code].withdraws for reason in reasons)


@dataclass(frozen=True)
class Code:
    """One entry of the catalogue. Call it with a message to get a `Reason`."""

    name: str
    effect: Effect
    meaning: str
    remedy: str = ""
    waivable: bool = True
    # Set on a warning that keeps its evidence from meeting any requirement of the policy.
    voids: bool = False
    # Set on a reason that denies at every stage, and makes the release WITHDRAWN.
    withdraws: bool = False
    # Set on a reason that a result is absent. A component owes only those asked of it by name.
    absence: bool = False
    # Set on a note about the copy that was read. A report, which is about the release, omits it.
    about_copy: bool = False
    in_report: InReport = "listed"
    # A few words that stand for it where a report has no room for a sentence.
    brief: str = ""
    # Page one gives doubts, and adverse notes, from the lowest rank to the highest.
    rank: int = 0

    def __post_init__(self) -> None:
        if CODES.setdefault(self.name, self) != self:
            raise ValueError(f"the reason code {self.name} is declared twice")

    @property
    def can_be_waived(self) -> bool:
        """Whether a signed waiver can excuse a reason with this code."""
        return self.waivable and self.effect in ("fail", "inconclusive", "deny")

    def __call__(
        self,
        message: str = "",
        subject: str = "",
        remedy: str | None = None,
        severity: Severity | None = None,
    ) -> Reason:
        """A reason with this code. The message and the remedy default to the code's own."""
        return Reason(
            code=self.name,
            message=encodable(message or self.meaning),
            remedy=encodable(remedy or self.remedy),
            effect=self.effect,
            subject=encodable(subject),
            severity=severity,
        )
