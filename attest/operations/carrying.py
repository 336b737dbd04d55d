"""What `sign --force` takes over from the passport that it replaces, so that bad news stays."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple

from attest.authentic.reading import read_passport
from attest.authentic.trusted import Trust
from attest.core.common import limits
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import AttestError, InputError
from attest.core.common.text import plural, some
from attest.core.decision.assessing import as_baseline
from attest.core.decision.binding import bind
from attest.core.decision.case import Case
from attest.core.decision.datasets import on_training_data
from attest.core.decision.judging import REUSED, judge
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context
from attest.core.evidence.registry import is_own_scan
from attest.core.formats.datasets import Declared
from attest.core.formats.identity import Signer, names_digest
from attest.core.formats.passport import Endorsement, Passport, SignedEvidence
from attest.core.formats.release import Offer
from attest.core.formats.statement import Ancestor, CarriedEndorsement, Dropped, Earlier
from attest.core.inventory.inventory import Inventory
from attest.disk.passport_layout import BUNDLE, ENDORSEMENTS, SUMS
from attest.disk.reading import read_bytes
from attest.readers.evidence_files import EvidenceFile
from attest.readers.private_originals import mark_private
from attest.sources.local import Local

CARRIED = Code(
    "carried-forward", "note", "Reports were kept from the passport that `--force` replaced."
)
EVIDENCE_DROPPED = Code(
    "evidence-dropped",
    "note",
    "The passport that `--force` replaces has sign-offs or waivers, or is for other weights. The "
    "new one leaves that behind.",
)
STILL_JUDGED = Code(
    "phase-ignored",
    "note",
    "A report that was signed for these weights cannot later be marked as before mitigation.",
    "If it was a mistake, leave it out and sign with --force --drop FILE --reason TEXT. Then offer "
    "it again.",
)
# These speak for a release, and were given for the passport as it was.
_LEFT_BEHIND = ("sign-off", "review", "waiver")


class Drop(NamedTuple):
    """The reports that the signer takes back, and why."""

    names: Sequence[str]
    reason: str


@dataclass(frozen=True)
class Legacy:
    """What a new passport holds, once the one that it replaces has been taken into account."""

    pieces: Sequence[EvidenceFile]
    endorsements: tuple[Endorsement, ...] = ()
    # The files of those endorsements, by their paths in a passport.
    files: dict[str, bytes | Path] = field(default_factory=dict)
    dropped: tuple[Dropped, ...] = ()
    lineage: tuple[Ancestor, ...] = ()
    ancestors: tuple[str, ...] = ()
    log: str | None = None
    # What the replaced passport of these weights named as its baseline.
    baseline: str | None = None
    notes: Sequence[Reason] = ()


@dataclass(frozen=True)
class Replacement:
    """A new passport that is about to take the place of the one in `folder`."""

    folder: Path
    model: Inventory
    signer: Signer
    trust: Trust
    policy: Policy
    at: datetime
    publish_originals: bool
    rescanned: bool

    @cached_property
    def old(self) -> Case | None:
        """The passport to be replaced. One that is damaged may have lost its bad news."""
        return self._open()

    def legacy(
        self, offered: Sequence[EvidenceFile], drop: Drop, nearby: Mapping[Path, Passport]
    ) -> Legacy:
        """Join the offered evidence with what stays. `nearby` are passports of these weights."""
        old, endorsed = self.old, dict[Path, Endorsement]()
        legacy = Legacy(self._check_reuse(offered, old) if old else offered)
        is_same = old is not None and self._is_same(old.inventory)
        if old and is_same:
            legacy = self._with_earlier(legacy.pieces, old, drop)
            endorsed |= self._endorsements(self.folder, old.passport, with_evidence=True)
        else:
            _picked(drop.names, [], [])  # It raises for any name, as there is nothing to drop.
        # A refusal also comes back with weights that another release replaced in the meantime.
        for folder, passport in nearby.items():
            endorsed |= self._endorsements(folder, passport, with_evidence=False)
        # The first copy of each is kept.
        places = {later.digest: place for place, later in reversed(endorsed.items())}
        return replace(
            legacy,
            log=old.passport.predicate.log if old else None,
            endorsements=tuple(endorsed[place] for place in places.values()),
            files=dict(
                file for place in places.values() for file in _files_of(place, endorsed[place])
            ),
            notes=[*legacy.notes, *(_left_behind(old.passport, is_same) if old else ())],
        )

    def _with_earlier(self, offered: Sequence[EvidenceFile], old: Case, drop: Drop) -> Legacy:
        predicate = old.passport.predicate
        # Of two copies of a report, the one that is held to more is kept.
        earlier: dict[str, EvidenceFile] = {}
        for piece in self._own_evidence(old):
            record = piece.evidence.entry.record
            earlier[record] = max(piece, earlier.get(record, piece), key=_strictness)
        records = {_identity(piece): record for record, piece in earlier.items()}
        # A run's folder brings back what was taken back, so those reports are left out again,
        # unless they are now offered as from before mitigation.
        gone = {(dropped.original, dropped.run) for dropped in predicate.dropped if dropped.run}
        pieces, of_runs, notes = [], [], []
        for piece in offered:
            entry = piece.evidence.entry
            record = entry.record if entry.record in earlier else records.get(_identity(piece), "")
            twin = earlier.pop(record, None)
            if (entry.original, entry.run) not in gone or entry.is_before_mitigation:
                pieces.append(_offered_again(piece, twin))
                if entry.phase and not pieces[-1].evidence.entry.phase:
                    text = f"{entry.file} was signed as a result of these weights, and stays one."
                    text += f" {STILL_JUDGED.remedy}"
                    notes.append(STILL_JUDGED(text))
                if twin and entry.run and entry.run == twin.evidence.entry.run:
                    of_runs.append(pieces[-1])
        kept = [
            _no_longer_offered(piece)
            for piece in earlier.values()
            if not _is_renewed(piece, offered, self.rescanned)
        ]
        taken = _picked(drop.names, kept, of_runs)
        if names := [piece.evidence.entry.file for piece in kept if piece not in taken]:
            signer = old.passport.signer.label
            notes.append(CARRIED(f"Carried forward from the passport by {signer}: {some(names)}."))
        return Legacy(
            pieces=[piece for piece in (*pieces, *kept) if piece not in taken],
            dropped=(*predicate.dropped, *(self._dropped(piece, drop.reason) for piece in taken)),
            lineage=predicate.known_ancestors,
            ancestors=predicate.ancestors,
            baseline=predicate.baseline,
            notes=notes,
        )

    def _is_same(self, old: Inventory) -> bool:
        """Whether it has the same weights. Here a system's include those of all its models."""
        own, others = self.model.all_weights, old.all_weights
        is_system = self.model.manifest.is_system or old.manifest.is_system
        is_held = bool(is_system and own and others) and (own <= others or others <= own)
        return is_held or self.model.shares_weights(old)

    def _open(self) -> Case | None:
        if not (self.folder / BUNDLE).exists():
            return None
        source, check = Local(self.folder, "the passport"), self.trust.check
        try:
            return Case(
                read_passport(source, check, check, allow_withheld=True, objection=lambda _: None)
            )
        except AttestError as error:
            if (self.folder / SUMS).is_file():
                sums = source.read(SUMS, limits.LISTING_BYTES)
                own = self.model.deciding.values() if self.model.manifest.is_system else ()
                digests = (*self.model.all_weights, *own)
                if not any(digest.encode() in sums for digest in digests):
                    return None
            raise InputError(
                f"{self.folder} cannot be carried forward: {error.reasons[0].message}",
                "Restore it from a copy. If there is none, move that folder away, and sign again "
                "with all its evidence.",
            ) from None

    def _check_reuse(self, offered: Sequence[EvidenceFile], old: Case) -> list[EvidenceFile]:
        """Mark each report that the replaced passport held for a model that differs."""
        baseline = as_baseline(old, self.model, self.policy, self.at)
        if not baseline.changed:
            return list(offered)
        context = Context(self.policy, self.model, baseline=baseline)
        mark = Earlier(
            passport=old.passport.digest, signed_at=old.passport.time.claimed, about="other-model"
        )
        return [
            piece.changed(earlier=mark)
            if not piece.evidence.entry.earlier
            and any(
                r.code == REUSED.name for r in judge(piece.evidence, context, self.at).item.reasons
            )
            else piece
            for piece in offered
        ]

    def _is_own(self, endorsement: Endorsement, old: Passport) -> bool:
        """Whether it is evidence that a releaser added, and so is the signer's to take back."""
        is_by_releaser = any(map(endorsement.signer.is_same_as, (old.signer, self.signer)))
        return bool(endorsement.evidence) and is_by_releaser and not endorsement.carried

    def _own_evidence(self, old: Case) -> Iterator[EvidenceFile]:
        passport = old.passport
        first = Earlier(
            passport=passport.digest,
            signed_at=passport.time.claimed,
            about="this-model",
            datasets=passport.predicate.release.datasets,
        )
        for piece in passport.evidence:
            yield from self._carried(piece, old, piece.entry.earlier or first, "")
        for later in passport.endorsements:
            said = {"signed_at": later.time.claimed, "supersedes": later.predicate.supersedes}
            for piece in later.evidence if self._is_own(later, passport) else ():
                place = f"{ENDORSEMENTS}/{later.digest}"
                yield from self._carried(piece, old, first.model_copy(update=said), place)

    def _carried(
        self, piece: SignedEvidence, old: Case, first: Earlier, place: str
    ) -> Iterator[EvidenceFile]:
        evidence, release = old.evidence(piece), old.passport.predicate.release
        fitted, fits = (
            bind(evidence, model).status != "mismatch" for model in (old.inventory, self.model)
        )
        if not (fitted or fits or first.about == "other-files"):
            return  # Its digests show that it never was about these weights.
        if self.model.differs_from(old.inventory) or (fitted and not fits):
            first = first.model_copy(update={"about": "other-files"})
        # The names that the signer declared go with the reports that needed them.
        names = (*piece.entry.aliases, *release.aliases, *filter(None, [release.name]))
        aliases = tuple(dict.fromkeys(names)) if evidence.record.named_model else ()
        original = self.folder / place / "evidence" / piece.entry.original
        carried = EvidenceFile(evidence, piece.record, original, is_absent=piece.withheld)
        carried = carried.changed(earlier=first, aliases=aliases, private=piece.withheld)
        yield carried if piece.withheld else mark_private([carried], self.publish_originals)[0]

    def _endorsements(
        self, folder: Path, old: Passport, with_evidence: bool
    ) -> Iterator[tuple[Path, Endorsement]]:
        """Bad news, the replies to it, and others' reports, which a verifier's policy may fail."""
        for later in old.endorsements:
            is_wanted = (with_evidence and not self._is_own(later, old)) or not later.evidence
            if is_wanted and later.predicate.carries not in _LEFT_BEHIND:
                by_releaser = later.signer.is_same_as(old.signer) and not later.evidence
                carried = CarriedEndorsement(digest=later.digest, by_releaser=by_releaser)
                place = folder / ENDORSEMENTS / later.digest
                yield place, replace(later, carried=later.carried or carried)

    def _dropped(self, piece: EvidenceFile, reason: str) -> Dropped:
        entry = piece.evidence.entry
        item = judge(piece.evidence, Context(self.policy), self.at).item
        failure = next((found for found in item.reasons if found.effect == "fail"), None)
        said = f"it failed: {failure.message.removesuffix('.')}" if failure else item.summary
        return Dropped(
            file=entry.file,
            kind=entry.kind,
            record=entry.record,
            original=entry.original,
            run=entry.run,
            summary=f"a test of danger; {said}" if entry.risks else said,
            reason=encodable(reason),
            announced=piece.evidence.run.announced if piece.evidence.run else None,
        )


def _files_of(place: Path, endorsement: Endorsement) -> Iterator[tuple[str, bytes | Path]]:
    """An endorsement's files. Each part is checked against the digest in its name when copied."""
    inside = f"{ENDORSEMENTS}/{endorsement.digest}"
    yield f"{inside}/{BUNDLE}", read_bytes(place / BUNDLE, limits.BUNDLE_BYTES)
    for piece in endorsement.evidence:
        entry = piece.entry
        parts = [f"records/{entry.record}", *[f"attachments/{entry.run}"] * bool(entry.run)]
        parts += [f"evidence/{entry.original}"] * (not (piece.withheld or entry.private))
        yield from ((f"{inside}/{part}", place / part) for part in parts)


def _strictness(piece: EvidenceFile) -> tuple[bool, bool]:
    entry = piece.evidence.entry
    return not entry.is_before_mitigation, bool(entry.risks)


def _identity(piece: EvidenceFile) -> tuple[object, ...]:
    """What is the same about a report whose record has since lost private text or gained facts."""
    values = sorted(figure.value for figure in piece.evidence.record.figures())
    return piece.evidence.entry.original, *values


def _offered_again(piece: EvidenceFile, carried: EvidenceFile | None) -> EvidenceFile:
    """A report that was signed before keeps its date and its run, unless it has been run anew."""
    if carried is None:
        return piece
    # A new label must not take it out from under a limit, or turn a limit round.
    new, old = piece.evidence.entry, carried.evidence.entry
    if new.phase and not old.is_before_mitigation:
        return carried
    piece = piece.changed(risks=new.risks or old.risks)
    new = piece.evidence.entry
    is_outdated = new.earlier is not None and new.earlier.about == "other-files"
    if old.earlier is None or is_outdated or new.run not in (None, old.run):
        return piece
    if old.earlier.about == "other-files":  # It is now offered for the model as it is.
        reused = new.earlier or (piece.evidence.record.figures() and not new.run)
        about = "other-model" if reused else "this-model"
        return piece.changed(earlier=old.earlier.model_copy(update={"about": about}))
    said = {name: getattr(new, name) for name in Offer.model_fields}
    said["aliases"] = tuple(dict.fromkeys((*new.aliases, *old.aliases)))
    said["samples"] = new.samples or old.samples
    data = Declared(old.earlier.datasets, named=old.dataset)
    is_trained = any(on_training_data(data.behind(), data))  # No new name makes that untrue.
    said["dataset"] = old.dataset if is_trained else new.dataset or old.dataset
    kept = carried if old.run and not new.run else piece
    return kept.changed(earlier=old.earlier, packages=old.packages, **said)


def _no_longer_offered(piece: EvidenceFile) -> EvidenceFile:
    """A reused report stops claiming to be about this model. It stays, to be known again."""
    earlier = piece.evidence.entry.earlier
    if earlier is None or earlier.about != "other-model":
        return piece
    return piece.changed(earlier=earlier.model_copy(update={"about": "other-files"}))


def _is_renewed(piece: EvidenceFile, offered: Sequence[EvidenceFile], rescanned: bool) -> bool:
    """Whether a newer one takes its place: our own scan, or a document or clean SBOM by name."""
    entry, record = piece.evidence.entry, piece.evidence.record
    if record.measures or record.kind == "attempt" or vars(record).get("findings"):
        return rescanned and is_own_scan(record)
    if entry.kind == "document" and any(
        new.evidence.entry.original == entry.original for new in offered
    ):
        return True  # It may now be read as the report that it is.
    places = ((new.evidence.entry.kind, new.evidence.entry.file) for new in offered)
    return (entry.kind, entry.file) in places


def _picked(
    drop: Sequence[str], kept: Sequence[EvidenceFile], of_runs: Sequence[EvidenceFile]
) -> list[EvidenceFile]:
    """The reports that --drop names, each by its file's name or by its record's digest.

    `of_runs` were signed before and are offered again, as a run's folder is evidence as a whole.
    """

    def named(wanted: str, pieces: Sequence[EvidenceFile]) -> dict[str, EvidenceFile]:
        name = encodable(PurePath(wanted).name)
        entries = ((piece.evidence.entry, piece) for piece in pieces)
        return {e.record: p for e, p in entries if e.file == name or names_digest(wanted, e.record)}

    picked: dict[str, EvidenceFile] = {}
    for wanted in drop:
        if not (found := named(wanted, kept) or named(wanted, of_runs)):
            entries = [piece.evidence.entry for piece in (*kept, *of_runs)]
            known = some([f"{entry.file} ({entry.record[:12]})" for entry in entries], 10)
            raise InputError(
                f"--drop {wanted} names none of your own reports that would be carried forward: "
                f"{known or 'there are none'}.",
                "Name one of those. Leave a report out of --evidence and attest.toml to drop it. "
                "Another signer's report can only be waived.",
            )
        if len(found) > 1:
            digests = some([record[:12] for record in found], 10)
            raise InputError(
                f"--drop {wanted} names {len(found)} reports.",
                f"Name each by its record's digest, as `attest show` prints it: {digests}.",
            )
        picked |= found
    return list(picked.values())


def _left_behind(old: Passport, same_weights: bool) -> Iterator[Reason]:
    said = (endorsement.predicate for endorsement in old.endorsements)
    own = (one for one in said if not (one.follows or (one.waiver and one.waiver.file)))
    counts = Counter[str](one.carries for one in own)
    kinds = [*_LEFT_BEHIND]
    if not same_weights:
        counts["report"] = len(old.all_evidence())
        counts["parent"] = len(old.predicate.parents)
        kinds += ["refusal", "withdrawal", "incident", "finding", "report", "parent"]
    if left := [plural(counts[kind], kind) for kind in kinds if counts[kind]]:
        why = "" if same_weights else ", which is for other weights"
        yield EVIDENCE_DROPPED(f"Left with the earlier passport{why}: {', '.join(left)}.")
