"""An endorsement: a later signed statement about a passport."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from attest.core.common.base import Digest, Frozen, Time, added
from attest.core.formats.statement import (
    Carried,
    EvidenceEntry,
    Lift,
    Refusal,
    SignOff,
    Statement,
    Waiver,
    parse_statement,
)

ENDORSEMENT_TYPE = "urn:attest:endorsement:v1"
_SAYS_NO = re.compile(
    r"\W*(?:(?:I|we) )?(?:(?:not|do ?n[o'\u2019]t|can ?not|can't|will not|won't|never)\b"
    r"|(?:refuse|reject)\b|no[- ](?:go|approval|sign-off)\b|(?:un|dis)approved\b"
    r"|(?:approval )?(?:refused|rejected|denied|declined|withheld|blocked|no)"
    r"(?:\s*(?:[.:;,!(]|- |$)| (?:for|until|pending|because|due)\b))",
    re.IGNORECASE,
)


def says_no(scope: str) -> bool:
    """Whether a sign-off opens with a no, and not with what is approved."""
    return bool(_SAYS_NO.match(" ".join(scope.split())))


class EndorsementPredicate(Frozen):
    """What an endorser says about a passport."""

    signed_at: Time
    tool: str
    # Keeps apart two people who endorse the same thing in the same second.
    nonce: str
    evidence: tuple[EvidenceEntry, ...] = ()
    supersedes: tuple[Digest, ...] = ()
    sign_off: SignOff | None = None
    waiver: Waiver | None = None
    # A field of its own, so that a verifier which does not know it stops, and counts no approval.
    refusal: Refusal | None = added(None)
    lift: Lift | None = added(None)
    # The passport's endorsements that no other named yet. Each names those before it in turn.
    after: tuple[Digest, ...] = added(())

    @model_validator(mode="after")
    def _carries_one_thing(self) -> Self:
        carried = map(bool, (self.evidence, self.sign_off, self.waiver, self.refusal, self.lift))
        if sum(carried) != 1 or (self.supersedes and not self.evidence):
            raise ValueError(
                "an endorsement carries one of evidence, sign-off, refusal, lift, waiver"
            )
        return self

    @property
    def carries(self) -> Carried:
        """Which of the five things it holds."""
        if self.refusal or self.lift:
            return "refusal" if self.refusal else "lift"
        return "waiver" if self.waiver else "sign-off" if self.sign_off else "evidence"


class EndorsementStatement(Statement):
    """What an endorsement's signature covers. The subject is the passport digest."""

    predicate_type: Literal["urn:attest:endorsement:v1"] = Field(alias="predicateType")
    predicate: EndorsementPredicate


def parse_endorsement(payload: bytes, name: str) -> EndorsementStatement:
    """Read an endorsement's statement."""
    return parse_statement(payload, EndorsementStatement, ENDORSEMENT_TYPE, "passport", name)
