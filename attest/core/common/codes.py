"""The catalogue of codes. Everything that attest says about a release is a `Reason` with one.

A code is declared beside the rule that raises it, with its effect and its wording, and enters
`CODES` by that. `docs/reason-codes.md` is generated from the catalogue.
"""

from dataclasses import dataclass
from typing import Literal

from attest.core.common.base import Frozen, Severity

# A warning concerns one piece of evidence, and a note the release or the command. Neither denies.
Effect = Literal["fail", "inconclusive", "deny", "warning", "invalid", "error", "note"]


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

    def about(self, whose: str) -> "Reason":
        """The same reason, with a message that opens by naming what it concerns."""
        return self.model_copy(update={"message": encodable(f"{whose}: {self.message}")})


def encodable(text: str) -> str:
    """Spell out the stray bytes of a file name or argument that is not UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode()


CODES: dict[str, "Code"] = {}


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
    # Set on a note about the copy that was read. A report, which is about the release, omits it.
    about_copy: bool = False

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
