"""A passport in memory: what was signed, and nothing that a verifier concluded from it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from attest.core.common.codes import Code
from attest.core.formats.endorsement import EndorsementPredicate
from attest.core.formats.identity import Signer, SigningTime
from attest.core.formats.manifest import HashStates, Hidden, Manifest
from attest.core.formats.run import Run
from attest.core.formats.statement import EvidenceEntry, PassportPredicate

DAMAGED = Code(
    "passport-changed",
    "invalid",
    "A file in the passport is changed, missing or malformed, or no statement names it.",
    "Fetch the passport again from its source.",
)


@dataclass(frozen=True)
class SignedEvidence:
    """One piece of evidence, with the bytes of its record. `withheld` if its original is absent."""

    entry: EvidenceEntry
    record: bytes
    withheld: bool = False
    run: Run | None = None


@dataclass(frozen=True)
class Endorsement:
    """A later statement about a passport, under a signature of its own."""

    digest: str
    predicate: EndorsementPredicate
    signer: Signer
    time: SigningTime
    evidence: tuple[SignedEvidence, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Passport:
    """A passport whose parts match its statement. Its signer is trusted only if it has roles."""

    digest: str
    model_digest: str
    predicate: PassportPredicate
    signer: Signer
    time: SigningTime
    manifest: Manifest
    evidence: tuple[SignedEvidence, ...]
    # The code that lay under the exclusions at signing.
    hidden: tuple[Hidden, ...] = ()
    hash_states: HashStates | None = None
    endorsements: tuple[Endorsement, ...] = ()
    has_unchecked_timestamp: bool = False
    # Each file of the passport, with the digest that it had when it was read.
    parts: Mapping[str, str] = field(default_factory=dict)

    def all_evidence(self) -> list[SignedEvidence]:
        """Its own evidence, and then that of its endorsements."""
        later = [piece for endorsement in self.endorsements for piece in endorsement.evidence]
        return [*self.evidence, *later]

    def lineage(self) -> tuple[str, ...]:
        """What a child of this passport descends from, besides the passport itself."""
        line = (self.model_digest, self.signer.key, self.predicate.parent)
        digests = (one for one in line if one and re.fullmatch("[0-9a-f]{64}", one))
        return tuple(dict.fromkeys((*digests, *self.predicate.ancestors)))
