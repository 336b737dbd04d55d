"""What was newly broken and newly fixed, wherever two releases' originals are both at hand."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, cast

from attest.core.common.codes import Code, Reason
from attest.core.common.errors import AttestError
from attest.core.common.spellings import plain
from attest.core.decision.assessing import as_baseline
from attest.core.decision.case import Case
from attest.core.decision.endorsements import standings_of
from attest.core.decision.judging import context_of
from attest.core.decision.results import Item
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Baseline, Evidence
from attest.core.formats.paired import Paired
from attest.core.formats.release import Offer
from attest.core.measure.paired import PairedChange
from attest.disk.passport_layout import BUNDLE
from attest.disk.paths import StrPath
from attest.disk.settings import load_policy
from attest.fleet.difference import Difference
from attest.operations.clock import now
from attest.operations.show import diff
from attest.operations.signed_items import KINDS_WITH_ITEMS, as_signed, find_original, with_items
from attest.passports.audit import Audit
from attest.passports.locating import has_passport, passport_at
from attest.passports.opening import read_at
from attest.passports.private import folders_of
from attest.readers.evidence_files import EvidenceFile
from attest.readers.offers import read_evidence
from attest.readers.pairing import pair_items
from attest.readers.redaction import Redactor
from attest.sources.urls import is_url, open_source

NOT_PAIRED = Code(
    "baseline-not-paired",
    "note",
    "Both releases have single items, but they could not be compared one by one.",
)


@dataclass(frozen=True)
class Original:
    """Evidence that has items, with its file or else the folders in which that may lie."""

    evidence: Evidence
    path: Path | None = None
    folders: Sequence[Path] = ()

    @property
    def tasks(self) -> set[str]:
        """The tasks, or the probes, of the figures that came from items."""
        fields = vars(self.evidence.record)
        figures = fields.get("scores") or fields.get("results") or ()
        is_whole = self.evidence.entry.recomputed
        own = (vars(one) for one in figures if is_whole or vars(one).get("recomputed"))
        return {plain(one.get("task") or one.get("probe", "")) for one in own}


class Changes(NamedTuple):
    """The comparisons, by the digest of the later record, and why any could not be made."""

    by_record: dict[str, tuple[PairedChange, ...]]
    notes: list[Reason]

    def shown_in(self, items: Iterable[Item]) -> tuple[Item, ...]:
        """The items with these comparisons, in place of any that were signed."""
        return tuple(
            item.model_copy(
                update={"paired": self.by_record.get(item.canonical_sha256, item.paired)}
            )
            for item in items
        )


def compare(earlier: Sequence[Original], later: Sequence[Original]) -> Changes:
    """Hold each later file against the earlier one that is most like it. This only informs."""
    changes = Changes({}, [])
    olds, news = ([one for one in side if one.tasks] for side in (earlier, later))
    for new in news:
        entry = new.evidence.entry
        alike = [old for old in olds if old.tasks & new.tasks] or olds * (
            len(olds) == len(news) == 1
        )
        old = max(alike, key=lambda old: old.evidence.entry.file == entry.file, default=None)
        if old is None or old.evidence.entry.original == entry.original:
            continue
        try:
            found, why = _paired(old, new)
        except AttestError as error:
            found, why = None, error.reasons[0].message
        if found is not None:
            changes.by_record[entry.record] = found
        if not found:
            text = f"{entry.file} was not compared with the baseline item by item. {why}"
            changes.notes.append(NOT_PAIRED(text))
    return changes


def _paired(old: Original, new: Original) -> tuple[tuple[PairedChange, ...] | None, str]:
    before, after = (one.path or find_original(one.evidence, one.folders) for one in (old, new))
    if before is None or after is None:
        whose = "The baseline's" if before is None else "Its"
        return None, f"{whose} original is in neither a passport nor a private folder here."
    with as_signed(old.evidence, before) as then, as_signed(new.evidence, after) as since:
        # A file of predictions with no column of tasks is named after itself.
        is_one_task = len(old.tasks) == len(new.tasks) == 1 and not (then.is_log or since.is_log)
        found = tuple(pair_items(then, since, old.evidence.entry.original, is_one_task))
    return found, "The two do not have the same items, each marked right or wrong."


def of_files(pieces: Iterable[EvidenceFile], folders: Sequence[Path] = ()) -> list[Original]:
    """The originals of evidence that was just read, or is carried forward."""
    return [
        Original(piece.evidence, None if piece.is_absent else piece.original, folders)
        for piece in pieces
        if piece.evidence.entry.kind in KINDS_WITH_ITEMS and isinstance(piece.original, Path)
        if not piece.evidence.entry.is_before_mitigation
    ]


def of_release(case: Case, policy: Policy, folders: Sequence[Path]) -> list[Original]:
    """The originals of a passport's evidence that counts and is about its weights."""
    items = (one.item for one, _ in standings_of(case, context_of(case, policy), now()).evidence)
    counted = {
        item.canonical_sha256
        for item in items
        if item.counts and item.binding != "mismatch" and not item.phase
    }
    return [Original(one, None, folders) for one in with_items(case) if one.entry.record in counted]


def _folders(place: StrPath | None) -> list[Path]:
    """Where the originals of the release that an argument names may lie on this disk."""
    if place is None or is_url(place):
        return folders_of(None, None)
    return folders_of(None, passport_at(open_source(place, "the release")).path)


def with_counts(
    pieces: Sequence[EvidenceFile], baseline: Case, place: StrPath | None, policy: Policy, own: Path
) -> tuple[list[EvidenceFile], list[Reason]]:
    """For `sign`: the pieces with the counts to sign, and notes. `own` is its private folder."""
    earlier = of_release(baseline, policy, [*_folders(place), own])
    found, notes = compare(earlier, of_files(pieces, [own]))

    def counts(change: PairedChange) -> Paired:
        fields = change.model_dump(include={*Paired.model_fields})
        return Paired.model_validate(fields | {"task": Redactor().text(change.task)})

    return [
        piece.changed(paired=tuple(map(counts, found.get(piece.evidence.entry.record, ()))))
        for piece in pieces
    ], notes


def for_check(
    pieces: Sequence[EvidenceFile], place: StrPath, offer: Offer, policy: Policy
) -> tuple[Baseline, Changes]:
    """For `check`: a baseline that nothing verifies, which is a release or else one report."""
    source = open_source(place, "--baseline")
    path = source.path
    # An Inspect log is a ZIP archive too, so the name tells a packed passport from a report.
    is_report = path and path.is_file() and not path.name.lower().endswith((".zip", ".pdf", BUNDLE))
    if path and is_report and not has_passport(source):
        reports, _ = read_evidence([(path, offer)])
        baseline = Baseline([report.evidence.record for report in reports], (), ())
        return baseline, compare(of_files(reports), of_files(pieces))
    case = read_at(place, "--baseline")
    changes = compare(of_release(case, policy, _folders(place)), of_files(pieces))
    return as_baseline(case, case.inventory, policy, now()), changes


def for_report(
    audited: Audit,
    place: StrPath | None,
    folders: Sequence[Path],
    recorded: Mapping[str, tuple[PairedChange, ...]],
) -> Audit:
    """For a `report` with a baseline: the counts as the originals give them, and no ids.

    `recorded` has those of a report that is being made again, whose originals need not be at hand.
    """
    baseline = cast(Case, audited.case.baseline)
    policy, own = audited.policy.policy, [*folders, *folders_of(None, audited.source.path)]
    earlier = of_release(baseline, policy, [*_folders(place), *own])
    found, _ = compare(earlier, of_release(audited.case, policy, own))
    no_ids = {"broken_ids": (), "fixed_ids": ()}
    public = {key: tuple(one.model_copy(update=no_ids) for one in found[key]) for key in found}
    evidence = Changes({**public, **recorded}, []).shown_in(audited.result.evidence)
    return replace(audited, result=audited.result.model_copy(update={"evidence": evidence}))


def diff_with_items(a: StrPath, b: StrPath, policy: StrPath | None) -> Difference:
    """What `diff` finds, with the items compared. B's signed counts stand in for absent files."""
    rules, folders = load_policy(policy).policy, [*_folders(a), *_folders(b)]
    earlier, later = (of_release(read_at(*side), rules, folders) for side in ((a, "A"), (b, "B")))
    found, _ = compare(earlier, later)
    known = {old.evidence.entry.original for old in earlier}
    paired = [
        change
        for entry in (new.evidence.entry for new in later)
        for change in found.get(entry.record, map(PairedChange.of, entry.paired))
        if change.baseline in known
    ]
    return diff(a, b, policy).model_copy(update={"paired": tuple(paired)})
