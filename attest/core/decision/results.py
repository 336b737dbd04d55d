"""What the commands return. `schemas/` describes each result."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any, Literal, Self, cast

from pydantic import JsonValue

from attest.core.common.base import Frozen, Time, added
from attest.core.common.codes import CODES, Reason, is_withdrawn
from attest.core.common.text import release_title
from attest.core.decision.binding import BindingStatus
from attest.core.decision.case import BaselineSource, LogView, Training
from attest.core.evidence.record import Basis, Verdict
from attest.core.formats.endorsement import Said
from attest.core.formats.identity import Signer, SigningTime
from attest.core.formats.release import Offer, Release
from attest.core.formats.replies import Category, Detail, Regime
from attest.core.formats.rows import Rows
from attest.core.formats.statement import Ancestor, Carried, Dropped, Earlier
from attest.core.measure.paired import PairedChange

# `counted`: the verdict stands. `waived` and `superseded`: nothing against it blocks any more.
# `not-permitted`: its supplier may not vouch for this kind, so it can deny but satisfies nothing.
# `outdated`: it was carried over from before the model's files changed, and counts in that way too.
# `untrusted`: listed, and counts for nothing.
Standing = Literal["counted", "waived", "superseded", "not-permitted", "outdated", "untrusted"]


class Item(Offer):
    """One piece of evidence under a policy. `verdict` is as measured, before any waiver."""

    file: str
    kind: str
    producer: str
    producer_version: str | None
    verdict: Verdict
    summary: str
    reasons: tuple[Reason, ...]
    warnings: tuple[Reason, ...]
    facts: dict[str, JsonValue]
    sha256: str
    canonical_sha256: str
    binding: BindingStatus
    basis: Basis = "stated"
    sample: bool
    created: Time | None
    standing: Standing = "counted"
    stale: bool = False
    withheld: bool = False
    # The signer keeps its original out of the passport. It is then `withheld` too, if it is absent.
    private: bool = added(False)
    endorsement: str | None = None
    # The model that the report itself names, and the `attest run` that wrote it.
    model: str | None = None
    run: dict[str, JsonValue] | None = None
    earlier: Earlier | None = added(None)
    rows: Rows | None = added(None)
    # Against the baseline, for each task that has the same items.
    paired: tuple[PairedChange, ...] = added(())

    @property
    def counts(self) -> bool:
        """Whether it comes from someone who may vouch for it, and has not been superseded."""
        return self.standing in ("counted", "waived")

    @property
    def unjudged(self) -> int:
        """How many of its results no limit judged."""
        return cast(int, self.facts.get("unjudged", 0))


class EndorsementItem(Said):
    """A later statement about the passport. If it does not count, `note` says why."""

    digest: str
    type: Carried
    signer: Signer
    time: SigningTime
    counts: bool
    note: str = ""
    # Whether it was made for a passport that this one replaced.
    carried: bool = added(False)

    def is_verified(self, releaser: Signer) -> bool:
        """Whether it counts by its own signer, or by a trusted releaser who carried it over."""
        return self.counts and (self.signer.is_heard or releaser.is_heard)


class Deadline(Frozen):
    """A report on a serious incident that is owed to an authority. Days are in UTC."""

    what: str
    # The last day on which it is in time.
    due: date
    # The day that the signer gives for it, and the day by which they had said so: that of a
    # timestamp or of the log, if either is known.
    met_at: date | None
    recorded_at: date | None
    # Its day is past, and nothing says that it was sent.
    overdue: bool
    # It is overdue, or was sent late, or is only said afterwards to have been in time.
    missed: bool

    @classmethod
    def of(
        cls, what: str, due: date, today: date, met: date | None = None, said: date | None = None
    ) -> Self:
        """A deadline as it stands today."""
        missed = (said or today) > due
        return cls(
            what=what,
            due=due,
            met_at=met,
            recorded_at=said,
            overdue=missed and not met,
            missed=missed,
        )

    @property
    def summary(self) -> str:
        """Where it stands, in a clause."""
        if self.overdue:
            return f"the {self.what} was due by {self.due}, and is overdue"
        if not self.met_at:
            return f"the {self.what} is due by {self.due}"
        said = f"the {self.what}, due by {self.due}, is said to date from {self.met_at}"
        if self.met_at > self.due:
            return f"{said}, which is late"
        return said + f", but that was first recorded on {self.recorded_at}" * self.missed


class IncidentItem(Frozen):
    """A serious incident, as its statements leave it. It is `closed` by its final report."""

    id: str
    title: str
    # The one with the shortest period, and each that any statement has given.
    category: Category
    categories: tuple[Category, ...]
    aware: date
    regimes: tuple[Regime, ...]
    state: Literal["open", "resolved", "closed"]
    resolved: date | None
    statements: tuple[EndorsementItem, ...]
    deadlines: tuple[Deadline, ...]
    # The details that its next report needs, and that no statement has given.
    blank: tuple[Detail, ...]
    # Whether a signer who counts speaks of it. If none does, all this is anybody's claim.
    verified: bool

    @property
    def overdue(self) -> bool:
        """Whether any report on it is overdue."""
        return any(deadline.overdue for deadline in self.deadlines)

    @property
    def summary(self) -> str:
        """What happened, and where it stands, in one line."""
        state = f"resolved on {self.resolved}" if self.resolved else "not resolved"
        reports = [one.summary for one in self.deadlines if one.missed or not one.met_at]
        harms = ", ".join(self.categories).replace("-", " ")
        what = f"{self.title} ({harms}; known since {self.aware})"
        return f"{what}: {'; '.join([state, *reports])}."


class FindingItem(Frozen):
    """A point that someone raised, as its replies leave it."""

    id: str
    text: str
    person: str
    signer: Signer
    time: SigningTime
    provision: str | None = added(None)
    # The `canonical_sha256` of the evidence that it is about.
    evidence: str | None = added(None)
    state: Literal["open", "answered", "closed"]
    replies: tuple[EndorsementItem, ...]
    # Whether its signer counts. If not, all this is anybody's claim.
    verified: bool

    @property
    def summary(self) -> str:
        """Who raised what, and where it stands, in one line."""
        state = {"open": "not answered", "answered": "answered, not closed", "closed": "closed"}
        about = f" on {self.provision}" * bool(self.provision)
        return f"{self.person} raised a point{about} ({state[self.state]}): {self.text}"


class ModelSummary(Frozen):
    """The signed files in figures."""

    shape: Literal["file", "folder"]
    files: int
    bytes: int
    code_files: int
    exclusions: tuple[str, ...]


class Relative(Ancestor):
    """An ancestor, and whether its passport and its files were given and checked."""

    checked: bool
    files_checked: bool

    @property
    def checks(self) -> str:
        """Its checks, for people."""
        if self.files_checked:
            return "link and files checked"
        return f"link {'checked' if self.checked else 'not checked'}"


class Lineage(Frozen):
    """The first parent's passport and how much of it was checked, and then every ancestor."""

    parent: str
    checked: bool
    # Whether the base's files were checked against its passport too.
    files_checked: bool = added(False)
    # The parents come first.
    ancestors: tuple[Relative, ...] = added(())


class Noted(Frozen):
    """A result with notes: things to know that change no decision."""

    notes: tuple[str, ...] = ()
    # The stable code of each note, in the same order.
    note_codes: tuple[str, ...] = ()

    def coded_notes(self) -> list[Reason]:
        """Each note together with its code."""
        return [CODES[code](text) for code, text in zip(self.note_codes, self.notes, strict=True)]


def noted(notes: Sequence[Reason]) -> dict[str, Any]:
    """The fields of `Noted`."""
    return {"notes": tuple(n.message for n in notes), "note_codes": tuple(n.code for n in notes)}


class Described(Noted):
    """What every view of a passport shows."""

    model_digest: str
    passport_digest: str
    release: Release
    model: ModelSummary
    signer: Signer
    time: SigningTime
    lineage: Lineage | None
    evidence: tuple[Item, ...]
    endorsements: tuple[EndorsementItem, ...]
    # The model's URL at the revision that was read, or the passport's if only that is one.
    source: str | None = added(None)
    dropped: tuple[Dropped, ...] = added(())
    training: Training = "reward"
    components: "tuple[ComponentItem, ...]" = added(())
    incidents: tuple[IncidentItem, ...] = added(())
    findings: tuple[FindingItem, ...] = added(())

    def tree(self, depth: int = 0) -> "Iterator[tuple[int, ComponentItem]]":
        """Each component at any depth, after the one that holds it."""
        for component in self.components:
            yield depth, component
            yield from component.tree(depth + 1)


class ComponentItem(Described):
    """One component of a system. Its reasons and its notes are also the system's."""

    name: str
    role: str
    # Its place in the system, or None if it lives elsewhere.
    path: str | None
    reasons: tuple[Reason, ...]
    waived: tuple[Reason, ...]

    @property
    def verdict(self) -> Literal["holds", "denied", "withdrawn"]:
        """What a protected stage makes of it, in one word."""
        return "withdrawn" if is_withdrawn(self.reasons) else "denied" if self.reasons else "holds"

    @property
    def origin(self) -> str:
        """Its release, its licence and where it came from, for people."""
        release = self.release
        said = [release_title(release.name, release.version), release.licence]
        if release.upstream:
            said.append(f"from {release.upstream.label}; training not known")
        elif self.training == "no-reward":
            said.append("no reward training, on its signer's word")
        return "; ".join(filter(None, said))


class Verification(Described):
    """The result of `verify`. At an open stage `reasons` may be listed beside `allowed`."""

    decision: Literal["allowed", "denied"]
    stage: str
    protected: bool
    # It speaks of files. The weights of the models in `release.hosted` can never be checked.
    weights_checked: bool
    at: Time
    policy_digest: str
    required: tuple[str, ...]
    reasons: tuple[Reason, ...]
    waived: tuple[Reason, ...]
    # The digest of the passport that it was compared with, or `none` for a first release.
    baseline: str | None = None
    # Where that comes from, unless the verifier named it. `signer` is the signer's own choice.
    baseline_from: BaselineSource | None = added(None)
    # Signed files that the copy lacks, and documents that are not as signed. With either,
    # `weights_checked` speaks for the other files: they are as signed, and hold whole weights.
    missing: tuple[str, ...] = added(())
    changed: tuple[str, ...] = added(())
    # How many results, of the evidence that counts, no limit of the policy judged.
    unjudged: int = added(0)
    # Set if this repeats a report's decision from the report's own inputs, and is not of today.
    as_reported: bool = added(False)
    # A withdrawn release is `denied`, at every stage.
    withdrawn: bool = added(False)
    # The log that was consulted, or `none` if the verifier chose to do without.
    log: LogView | Literal["none"] | None = added(None)

    @property
    def headline(self) -> str:
        """The decision in one word."""
        return "withdrawn" if self.withdrawn else self.decision


class Check(Noted):
    """The result of `check`. `passed` is false if any evidence fails or is inconclusive."""

    passed: bool
    evidence: tuple[Item, ...]


class Signed(Described):
    """The result of `sign`. `reasons` is what a protected stage would hold against it now."""

    passport: str
    reasons: tuple[Reason, ...]
    set_aside: str | None = None
    oms_signature: str | None = None
    # The folder in which private originals were kept, if there are any.
    private: str | None = added(None)


class Shown(Described):
    """The result of `show`: what a passport says of itself, under the default policy."""

    verified: Literal[False] = False


class Endorsed(Noted):
    """The result of `endorse`. Each waiver is an endorsement, and `endorsement` is the first."""

    passport_digest: str
    endorsement: EndorsementItem
    path: str
    evidence: tuple[Item, ...]
    endorsements: tuple[EndorsementItem, ...] = ()
    paths: tuple[str, ...] = ()
    # The thread that it opens or adds to, with every signer taken at their word.
    incident: IncidentItem | None = added(None)
    finding: FindingItem | None = added(None)
    private: str | None = added(None)


class Failure(Frozen):
    """What `--json` prints when a command could not finish."""

    decision: Literal["invalid", "denied"]
    exit_code: int
    reasons: tuple[Reason, ...]
    stage: str | None = None
    model_digest: None = None
    weights_checked: Literal[False] = False
    evidence: tuple[Item, ...] = ()
