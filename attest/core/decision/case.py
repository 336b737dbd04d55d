"""A passport together with what the verifier found out about it. The rules look at nothing else."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from attest.core.common.base import Frozen, Time
from attest.core.common.codes import Code, Reason
from attest.core.common.text import release_title, utc
from attest.core.evidence.record import Evidence, Record, parse_record
from attest.core.formats.identity import Embedded, EmbeddedCheck
from attest.core.formats.log_entries import weights_id
from attest.core.formats.manifest import Hidden
from attest.core.formats.passport import Passport, SignedEvidence
from attest.core.formats.system import Component
from attest.core.inventory.inventory import Inventory

ADAPTER_BASE = Code(
    "adapter-base", "note", "The model holds an adapter, whose base model was not checked."
)

# `in-components`: a system with no weights of its own. `not-known`: a third party's model.
Training = Literal["reward", "no-reward", "not-known", "in-components"]
# `earlier`: a release that `sign` saw, and that the signer's choice passes over.
BaselineSource = Literal["signer", "earlier", "log"]


class Extent(NamedTuple):
    """How much of the signed model a copy holds. Every other signed file is as signed."""

    # Its `absent` lists the signed files that the copy lacks.
    inventory: Inventory
    # Documents that are not as signed, which the policy allows.
    changed: tuple[str, ...] = ()
    # The code that lies under the exclusions now.
    hidden: tuple[Hidden, ...] = ()
    notes: tuple[Reason, ...] = ()
    # By name, the extent of each component that lies in it.
    components: Mapping[str, "Extent"] = {}


class LaterRelease(Frozen):
    """The newest release of the same name that this verifier would allow."""

    passport_digest: str
    version: str | None
    logged_at: Time


class LogView(Frozen):
    """The log as it was consulted: its checkpoint, and where this release stands in it."""

    origin: str
    size: int
    root: str
    # When its last entry was written.
    time: Time
    fresh_until: Time
    # How many entries every cosigner has seen, if the policy names any.
    cosigned: int | None
    position: int | None
    logged_at: Time | None
    replaced_by: LaterRelease | None

    @property
    def label(self) -> str:
        """The checkpoint and the passport's place, for people."""
        where = "NOT IN" if self.position is None else f"entry {self.position:,} of"
        return f"{where} {self.origin}, which held {self.size:,} on {utc(self.time)}"


@dataclass(frozen=True)
class Case:
    """What is to be decided. Each step of a verification fills in what it found."""

    passport: Passport
    # The checks of the signed statements inside its records, such as approved plans.
    embedded: Mapping[Embedded, EmbeddedCheck] = field(default_factory=dict)
    # None unless the model's files were looked at. `pull` has it before it reads any weights.
    extent: Extent | None = None
    weights_checked: bool = False
    # The parents whose link was checked, and those of them whose files were too.
    checked_parents: tuple[str, ...] = ()
    bases: "tuple[Base, ...]" = ()
    # One for each component that the passport names, in its order.
    components: "tuple[Case, ...]" = ()
    # The digests of all that it descends from, and of those that the verifier has revoked.
    ancestors: tuple[str, ...] = ()
    revoked_ancestors: tuple[str, ...] = ()
    baseline: "Previous | None" = None
    # Where it comes from, unless the verifier named it. Or else why the signer's cannot be used.
    baseline_from: BaselineSource | None = None
    baseline_fault: Reason | None = None
    # For a baseline from the log, the earlier passports of the same release, the newest first.
    signed_before: "tuple[Case, ...]" = ()
    # The log that was consulted, or the verifier's word to do without one.
    log: LogView | Literal["none"] | None = None
    # The files of the endorsements that only the log holds, by their names in a passport.
    logged_files: Mapping[str, bytes] = field(default_factory=dict)
    # By its digest, when the log first held each endorsement.
    logged_at: Mapping[str, datetime] = field(default_factory=dict)
    # What other passports and the log hold against these weights, and this passport lacks.
    elsewhere: tuple[Reason, ...] = ()
    notes: tuple[Reason, ...] = ()
    # By kind and digest, the records that have been parsed so far.
    parsed: dict[tuple[str, str], Record] = field(default_factory=dict)

    @cached_property
    def inventory(self) -> Inventory:
        """The signed files, and which of them the copy lacks."""
        return self.extent.inventory if self.extent else Inventory(self.passport.manifest)

    @property
    def hidden(self) -> tuple[Hidden, ...]:
        """The code under the exclusions: as found now if the files were seen, else at signing."""
        return self.extent.hidden if self.extent else self.passport.hidden

    @property
    def title(self) -> str:
        """The release's name and version."""
        release = self.passport.predicate.release
        return release_title(release.name, release.version)

    @property
    def training(self) -> Training:
        """What is known of how its own weights were trained."""
        release = self.passport.predicate.release
        if release.upstream:
            return "not-known"
        if self.passport.manifest.is_system and not self.inventory.weights:
            return "in-components"
        return "reward" if release.reward_trained else "no-reward"

    @cached_property
    def parts(self) -> "list[tuple[Component, Case]]":
        """Each component, with what was found of its files and the one that it replaces."""
        extents, parts = self.extent.components if self.extent else {}, []
        for entry, case in zip(self.passport.predicate.components, self.components, strict=True):
            extent = extents.get(entry.name, case.extent)
            found = replace(case, extent=extent, weights_checked=self.weights_checked)
            parts.append((entry, replace(found, baseline=self._baseline_of(entry))))
        return parts

    def _baseline_of(self, entry: Component) -> "Previous | None":
        if not isinstance(self.baseline, Case):
            return self.baseline
        earlier = (pair for pair in self.baseline.parts if pair[0].name == entry.name)
        return next((case for old, case in earlier if old.deciding != entry.deciding), "none")

    def descendants(self) -> "Iterator[tuple[str, Component, Case]]":
        """Each component at any depth, by its full name, as in `search/embedder`."""
        for entry, case in self.parts:
            yield entry.name, entry, case
            for name, inner, part in case.descendants():
                yield f"{entry.name}/{name}", inner, part

    def tree(self) -> "list[Case]":
        """It, and each component at any depth."""
        return [self, *(case for _, _, case in self.descendants())]

    def lineage(self) -> tuple[str, ...]:
        """What a child descends from. Its weights are named too, as the rest may yet be edited."""
        own = *self.passport.lineage(), weights_id(self.inventory.short_weights)
        parts = (one for part in self.components for one in (part.passport.digest, *part.lineage()))
        return *own, *parts

    def evidence(self, signed: SignedEvidence) -> Evidence:
        """A piece of the passport's evidence, with its record parsed."""
        key = signed.entry.kind, signed.entry.record
        if key not in self.parsed:
            self.parsed[key] = parse_record(signed.entry.kind, signed.record)
        return Evidence(signed.entry, self.parsed[key], signed.withheld, signed.run)

    def records(self) -> list[Record]:
        """The record of each piece of evidence, endorsed ones included."""
        return [self.evidence(signed).record for signed in self.passport.all_evidence()]


class Base(NamedTuple):
    """The files of a parent model, which were checked against its passport."""

    passport: str
    place: str
    extent: Extent


# The last release, or the verifier's word that there was none.
Previous = Case | Literal["none"]
