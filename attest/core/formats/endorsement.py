"""An endorsement: a later signed statement about a passport."""

import re
from typing import Literal, Self

from pydantic import Field, model_validator

from attest.core.common.base import Digest, Frozen, Time, added
from attest.core.formats.statement import (
    Carried,
    EvidenceEntry,
    Refusal,
    SignOff,
    Statement,
    Waiver,
    parse_statement,
)

ENDORSEMENT_TYPE = "urn:attest:endorsement:v1"
_SAYS_NO = re.compile(
    r"\W*(?:(?:I|we) (?:(?:do ?n[o'\u2019]t|can ?not|will not) (?:approve|accept|sign)"
    r"|refuse|reject)\b|(?:not approved|refused|rejected|denied|declined|no[- ]go|approval withheld"
    r"|do ?n[o'\u2019]t (?:approve|release|deploy|ship)(?: this| it)?)\s*(?:[.:;,!]|$))",
    re.IGNORECASE,
)


def says_no(scope: str) -> bool:
    """Whether a sign-off opens with a plain refusal. Any other wording is for people to read."""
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

    @model_validator(mode="after")
    def _carries_one_thing(self) -> Self:
        carried = map(bool, (self.evidence, self.sign_off, self.waiver, self.refusal))
        if sum(carried) != 1 or (self.supersedes and not self.evidence):
            raise ValueError("an endorsement carries evidence, a sign-off, a refusal or a waiver")
        return self

    @property
    def carries(self) -> Carried:
        """Which of the four things it holds."""
        if self.refusal:
            return "refusal"
        return "waiver" if self.waiver else "sign-off" if self.sign_off else "evidence"


class EndorsementStatement(Statement):
    """What an endorsement's signature covers. The subject is the passport digest."""

    predicate_type: Literal["urn:attest:endorsement:v1"] = Field(alias="predicateType")
    predicate: EndorsementPredicate


def parse_endorsement(payload: bytes, name: str) -> EndorsementStatement:
    """Read an endorsement's statement."""
    return parse_statement(payload, EndorsementStatement, ENDORSEMENT_TYPE, "passport", name)
