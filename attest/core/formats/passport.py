"""A passport in memory: what was signed, and nothing that a verifier concluded from it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from attest.core.common import limits
from attest.core.common.codes import Code
from attest.core.formats.endorsement import EndorsementPredicate
from attest.core.formats.identity import Signer, SigningTime
from attest.core.formats.manifest import HashStates, Hidden, Manifest
from attest.core.formats.run import Run
from attest.core.formats.statement import CarriedEndorsement, EvidenceEntry, PassportPredicate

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
    # Set if it was made for a passport that this one replaced.
    carried: CarriedEndorsement | None = None

    def outranks(self, copy: "Endorsement | None") -> bool:
        """Whether it takes a copy's place. One with a spoilt signature must not stand in for it."""
        own, other = self.signer, copy and copy.signer
        return not other or (bool(own.roles), own.is_heard) > (bool(other.roles), other.is_heard)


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
    # By digest, the packed passports of earlier releases. A copy may lack them.
    releases: Mapping[str, bytes] = field(default_factory=dict)
    endorsements: tuple[Endorsement, ...] = ()
    has_unchecked_timestamp: bool = False
    # Each file of the passport, with the digest that it had when it was read.
    parts: Mapping[str, str] = field(default_factory=dict)

    def all_evidence(self) -> list[SignedEvidence]:
        """Its own evidence, and then that of its endorsements."""
        later = [piece for endorsement in self.endorsements for piece in endorsement.evidence]
        return [*self.evidence, *later]

    def trusted_evidence(self) -> list[SignedEvidence]:
        """As `all_evidence`, less what strangers endorsed, which can stand for nothing."""
        heard = (later.evidence for later in self.endorsements if later.signer.is_heard)
        return [*self.evidence, *chain(*heard)]

    def joined(self, others: Iterable[Endorsement]) -> "Passport":
        """The passport with the endorsements that another copy of it holds, and it lacks."""
        held = {later.digest: later for later in self.endorsements}
        new = {later.digest: later for later in others if later.outranks(held.get(later.digest))}
        if not new:
            return self
        in_order = sorted((held | new).values(), key=lambda one: (one.time.claimed, one.digest))
        check_room(passport := replace(self, endorsements=tuple(in_order)))
        return passport

    def newest_endorsements(self) -> tuple[str, ...]:
        """The digests that a new endorsement must name, so that deleting any before it shows."""
        own = [endorsement for endorsement in self.endorsements if not endorsement.carried]
        named = {digest for endorsement in own for digest in endorsement.predicate.after}
        return tuple(sorted({endorsement.digest for endorsement in own} - named))

    def lineage(self) -> tuple[str, ...]:
        """What a child of this passport descends from, besides the passport itself."""
        line = (self.model_digest, self.signer.key, *self.predicate.parents)
        digests = (one for one in line if one and re.fullmatch("[0-9a-f]{64}", one))
        return tuple(dict.fromkeys((*digests, *self.predicate.ancestors)))


def check_room(passport: Passport, pieces: Sequence[SignedEvidence] = (), adding: int = 0) -> None:
    """Raise unless a verifier would open the passport, with these pieces and more endorsements."""
    endorsements = len(passport.endorsements) + adding
    limits.check_count("The passport", endorsements, limits.ENDORSEMENTS, "endorsements")
    evidence = [*passport.all_evidence(), *pieces]
    limits.check_count("The passport", len(evidence), limits.EVIDENCE_FILES, "pieces of evidence")
    size = sum(len(piece.record) for piece in evidence)
    limits.check_size("The size of all records", size, limits.ALL_RECORDS_BYTES)
