"""An endorsement: a later signed statement about a passport."""

import re
from typing import Any, Literal, Self, get_args

from pydantic import Field, model_validator

from attest.core.common.base import Digest, Frozen, Time, added, sha256
from attest.core.common.text import utc
from attest.core.formats.replies import Finding, Incident, Review
from attest.core.formats.statement import (
    Carried,
    EvidenceEntry,
    Lift,
    Refusal,
    SignOff,
    Statement,
    Waiver,
    Withdrawal,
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


def policy_label(digest: str) -> str:
    """A policy by its digest, for people."""
    return "the built-in policy" if digest == sha256(b"") else f"the policy {digest[:12]}"


class Said(Frozen):
    """What an endorsement says, besides any evidence."""

    supersedes: tuple[Digest, ...] = ()
    sign_off: SignOff | None = None
    waiver: Waiver | None = None
    # A field of its own, so that a verifier which does not know it stops, and counts no approval.
    refusal: Refusal | None = added(None)
    lift: Lift | None = added(None)
    withdrawal: Withdrawal | None = added(None)
    review: Review | None = added(None)
    incident: Incident | None = added(None)
    finding: Finding | None = added(None)

    @property
    def follows(self) -> str | None:
        """The id of the incident or finding that it adds to."""
        return step.of if (step := self.incident or self.finding) else None

    @property
    def is_adverse(self) -> bool:
        """Whether it can only speak against the release."""
        opens = (self.incident or self.finding) and not self.follows
        return bool(self.refusal or self.withdrawal or opens)

    def said(self) -> dict[str, Any]:
        """These fields alone."""
        return {name: getattr(self, name) for name in Said.model_fields}

    @property
    def summary(self) -> str:
        """What it says, in one line."""
        if reply := self.review or self.incident or self.finding:
            return reply.summary
        if sign_off := self.sign_off:
            under = f" (under {policy_label(sign_off.policy)})" if sign_off.policy else ""
            return f"{sign_off.person}, {sign_off.role}: {sign_off.scope}{under}"
        if refusal := self.refusal:
            return f"{refusal.person}, {refusal.role}: {refusal.reason}"
        if self.withdrawal:
            return self.withdrawal.reason
        if lift := self.lift:
            return ": ".join(filter(None, (f"ends the refusal {lift.refusal[:12]}", lift.reason)))
        if waiver := self.waiver:
            file = waiver.file
            code = waiver.code + (f" in {file.name} ({file.digest.sha256[:12]})" if file else "")
            return f"{code} until {utc(waiver.expires)}: {waiver.justification}"
        replaced = ", ".join(digest[:12] for digest in self.supersedes)
        return "later evidence" + f", superseding {replaced}" * bool(replaced)


class EndorsementPredicate(Said):
    """What an endorser says about a passport."""

    signed_at: Time
    tool: str
    # Keeps apart two people who endorse the same thing in the same second.
    nonce: str
    evidence: tuple[EvidenceEntry, ...] = ()
    # The passport's endorsements that no other named yet. Each names those before it in turn.
    after: tuple[Digest, ...] = added(())

    @model_validator(mode="after")
    def _carries_one_thing(self) -> Self:
        if sum(map(bool, self._things().values())) != 1 or (self.supersedes and not self.evidence):
            raise ValueError(f"an endorsement carries one of {', '.join(self._things())}")
        return self

    def _things(self) -> dict[Carried, object]:
        return {name: getattr(self, name.replace("-", "_")) for name in get_args(Carried)}

    @property
    def carries(self) -> Carried:
        """Which sort of thing it holds."""
        return next(name for name, thing in self._things().items() if thing)


class EndorsementStatement(Statement):
    """What an endorsement's signature covers. The subject is the passport digest."""

    predicate_type: Literal["urn:attest:endorsement:v1"] = Field(alias="predicateType")
    predicate: EndorsementPredicate


def parse_endorsement(payload: bytes, name: str) -> EndorsementStatement:
    """Read an endorsement's statement."""
    return parse_statement(payload, EndorsementStatement, ENDORSEMENT_TYPE, "passport", name)
