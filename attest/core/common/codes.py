"""Reasons, and the stable codes that they carry.

A code is declared beside the rule that raises it. `docs/reason-codes.md` is generated from them.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from attest.core.common.base import Frozen, Severity

Effect = Literal["fail", "inconclusive", "deny", "warning", "invalid", "error"]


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


class Note(NamedTuple):
    """Something to know that changes no decision. Programs go by the code, never by the text."""

    code: str
    text: str


def encodable(text: str) -> str:
    """Spell out the stray bytes of a file name or argument that is not UTF-8."""
    return text.encode("utf-8", "backslashreplace").decode()


CODES: dict[str, "Code"] = {}


@dataclass(frozen=True)
class Code:
    name: str
    effect: Effect
    meaning: str
    remedy: str
    waivable: bool = True

    def __post_init__(self) -> None:
        if CODES.setdefault(self.name, self) != self:
            raise ValueError(f"the reason code {self.name} is declared twice")

    @property
    def can_be_waived(self) -> bool:
        return self.waivable and self.effect in ("fail", "inconclusive", "deny")

    def __call__(
        self,
        message: str,
        subject: str = "",
        remedy: str | None = None,
        severity: Severity | None = None,
    ) -> Reason:
        return Reason(
            code=self.name,
            message=encodable(message),
            remedy=encodable(remedy or self.remedy),
            effect=self.effect,
            subject=encodable(subject),
            severity=severity,
        )
