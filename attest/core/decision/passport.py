"""A passport in memory, with every part checked against the digests in its statement."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from attest.core.common.codes import Note, Reason
from attest.core.evidence.record import Record
from attest.core.formats.identity import Embedded, EmbeddedCheck, Signer, SigningTime
from attest.core.formats.manifest import HashStates, Hidden, Manifest
from attest.core.formats.statement import EvidenceEntry, PassportPredicate

if TYPE_CHECKING:
    from attest.core.formats.endorsement import EndorsementPredicate
    from attest.core.formats.run import Run


@dataclass(frozen=True)
class Evidence:
    entry: EvidenceEntry
    record: Record
    withheld: bool = False
    run: "Run | None" = None


@dataclass(frozen=True)
class Endorsement:
    digest: str
    predicate: "EndorsementPredicate"
    signer: Signer
    time: SigningTime
    evidence: tuple[Evidence, ...] = ()


@dataclass(frozen=True)
class Passport:
    """Whole and consistent, but from a signer who may be anyone."""

    digest: str
    model_digest: str
    predicate: PassportPredicate
    signer: Signer
    time: SigningTime
    manifest: Manifest
    evidence: tuple[Evidence, ...]
    # Code under the exclusions: as found at signing, or as found now if the model was checked.
    hidden: tuple[Hidden, ...] = ()
    hash_states: HashStates | None = None
    endorsements: tuple[Endorsement, ...] = ()
    has_unchecked_timestamp: bool = False
    # A sentence for each ancestor that the verifier has revoked.
    revoked_ancestors: tuple[str, ...] = ()
    parent_files_checked: bool = False
    # Code under the base's exclusions, and what else stands against the base's files.
    parent_hidden: tuple[Hidden, ...] = ()
    parent_faults: tuple[Reason, ...] = ()
    # What lay in its folder and was passed over.
    notes: tuple[Note, ...] = ()
    embedded: Mapping[Embedded, EmbeddedCheck] = field(default_factory=dict)

    def all_evidence(self) -> list[Evidence]:
        later = [piece for endorsement in self.endorsements for piece in endorsement.evidence]
        return [*self.evidence, *later]


# The last release, or the verifier's word that there was none.
Previous = Passport | Literal["none"]


class Leeway(NamedTuple):
    """How far the verifier lets a copy differ from what was signed."""

    allow_missing: bool = False
    allow_changes: tuple[str, ...] = ()


class Extent(NamedTuple):
    """How much of a model was checked: every signed file but these."""

    missing: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    # The items of `Manifest.named`.
    named: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class VerifiedPassport:
    """A passport that a trusted signer signed. Only `attest.verify` makes one."""

    passport: Passport
    weights_checked: bool
    parent_checked: bool = False
    notes: tuple[Note, ...] = ()
    baseline: Previous | None = None
    extent: Extent = Extent()  # noqa: RUF009 (a tuple)
