"""The earlier releases that bear on this one: its parent, its other ancestors and its baseline."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from attest.authentic.trusted import Trust, unchecked
from attest.authentic.workers import Progress
from attest.core.common.codes import Code, InReport, Reason
from attest.core.common.errors import InputError, NotAuthentic, about
from attest.core.common.text import some
from attest.core.decision.case import ADAPTER_BASE, Base, Case
from attest.core.decision.endorsements import weigh
from attest.core.decision.history import PARENT_WITHDRAWN, WEIGHTS_WITHDRAWN, withdrawals
from attest.core.evidence.policy import Policy
from attest.core.formats.exclusions import PASSPORT_FOLDER
from attest.core.formats.passport import Passport
from attest.disk.passport_layout import BUNDLE
from attest.disk.paths import StrPath
from attest.models.copies import (
    FILES_CHANGED,
    FILES_MISSING,
    MODEL_RENAMED,
    SETTINGS_MISSING,
    Leeway,
)
from attest.models.litter import LITTER
from attest.models.systems import check_model
from attest.passports.locating import has_passport, passport_at
from attest.passports.opening import open_case, open_unverified
from attest.sources.source import Source

WRONG_PARENT = Code(
    "parent-mismatch",
    "invalid",
    "The passport given as --parent is not the one that this passport names.",
    "Give the passport of the base model as it was when this one was signed.",
)
PARENT_UNCHECKED = Code(
    "parent-unchecked",
    "note",
    "The policy revokes something, and the passport does not record its parent's model digest and"
    " key.",
    in_report="doubt",
    brief="an unchecked parent",
    rank=5,
)
BASE_CHECKED = Code("base-checked", "note", "The base's files are as signed.", about_copy=True)


def _twin(note: Code, in_report: InReport = "listed", brief: str = "", rank: int = 0) -> Code:
    name, meaning = f"base-{note.name}", f"As `{note.name}`, for the base."
    return replace(note, name=name, meaning=meaning, in_report=in_report, brief=brief, rank=rank)


# Each note on a copy of a model has a twin for the base model.
_OF_THE_BASE = {
    FILES_MISSING.name: _twin(FILES_MISSING, "doubt", "absent base files", rank=8),
    FILES_CHANGED.name: _twin(FILES_CHANGED, "doubt", "changed base files", rank=9),
    **{note.name: _twin(note) for note in (ADAPTER_BASE, LITTER, MODEL_RENAMED, SETTINGS_MISSING)},
}


def is_first_release(baseline: StrPath | None) -> bool:
    """Whether `--baseline` is the word `none`."""
    return baseline == "none"


def read_baseline(place: Source, trust: Trust) -> tuple[Case, Source]:
    """The last release's passport, under the same trust. It needs no weights and no originals."""
    path = place.path
    if path and not path.exists():
        fix = "Name the last release or its passport. For a first release, the baseline is `none`."
        raise InputError(f"The baseline {path} does not exist.", fix)
    with about(f"The baseline {place.label}"):
        if path and path.is_dir() and not has_passport(place) and not (path / BUNDLE).exists():
            fix = "If that lies elsewhere, name the passport itself."
            raise InputError("It has no passport.", fix)
        source = passport_at(place)
        return open_release(source, trust), source


def open_release(source: Source, trust: Trust) -> Case:
    """An earlier release. Raises unless its signer is trusted to release, and it is not revoked."""
    case = open_case(source, trust.check_release, trust.check, allow_withheld=True)
    trust.check_not_revoked(case.passport.digest, case.passport.model_digest)
    return case


def withdrawals_of(
    ancestor: Case, policy: Policy, at: datetime, twins: Iterable[Case] = ()
) -> Iterator[Reason]:
    """What stands against a release's descendants. `twins` are other passports of its weights."""
    own = [weigh(later, policy, at) for later in ancestor.passport.endorsements]
    others = [weigh(later, policy, at) for twin in twins for later in twin.passport.endorsements]
    waivers = [item.waiver for item in own if item.counts and item.waiver]
    mended = {waiver.subject for waiver in waivers if waiver.code == WEIGHTS_WITHDRAWN.name}
    mended -= {item.digest for item in own if not item.carried}
    for item, how in withdrawals((*own, *others)):
        if item.digest not in mended:
            text = f"It descends from {ancestor.title}, which was withdrawn {how}"
            yield PARENT_WITHDRAWN(text, item.digest)


def withdrawals_at(parent: Source, trust: Trust, policy: Policy, at: datetime) -> Iterator[Reason]:
    """As `withdrawals_of`, for the parent that an argument names."""
    opened = open_case(passport_at(parent), unchecked, trust.check, allow_withheld=True)
    return (reason for one in opened.tree() for reason in withdrawals_of(one, policy, at))


def with_parent(case: Case, parent: Source, trust: Trust, policy: Policy, at: datetime) -> Case:
    """Check the link to a parent that the verifier named, and read what that one holds."""
    linked = _linked(case.passport, parent, passport_at(parent))
    return replace(
        case,
        checked_parents=(*case.checked_parents, linked.passport.digest),
        ancestors=(*case.ancestors, *linked.lineage()),
        elsewhere=(*case.elsewhere, *withdrawals_at(parent, trust, policy, at)),
    )


def with_ancestors(case: Case, trust: Trust) -> Case:
    """Gather all that a release descends from, and find which of that the verifier has revoked."""
    predicate, revoked = case.passport.predicate, {*trust.revoked_keys, *trust.revoked_passports}
    ancestors, notes = (*predicate.ancestors, *case.ancestors), case.notes
    if predicate.parent and not ancestors and revoked:
        text = "The parent's model digest and key are not recorded here, so their revocation is "
        notes += (PARENT_UNCHECKED(f"{text}not checked. Pass --parent."),)
    ancestors = tuple(dict.fromkeys((*predicate.parents, *ancestors)))
    return replace(
        case,
        ancestors=ancestors,
        revoked_ancestors=tuple(digest for digest in ancestors if digest in revoked),
        notes=notes,
    )


def with_base(
    case: Case,
    parent: Source,
    parent_model: Source | None,
    leeway: Leeway,
    jobs: int | None,
    progress: Progress | None,
) -> Case:
    """Check the base model's files against its passport, if the verifier named them."""
    if parent_model is None and (not has_passport(parent) or _holds_passport_alone(parent)):
        return case
    source, model = passport_at(parent), parent_model or parent
    base = _linked(case.passport, parent, source)
    with about(f"The base {model.label}"):
        extent = check_model(model, base, source, leeway, jobs, progress)
    text = f"The base's files at {model.label} are as signed."
    notes = [BASE_CHECKED(f"{text} Load it from there, and not by its name.")]
    for note in extent.notes:
        notes.append(_OF_THE_BASE[note.code](note.message).about("The base", model.label))
    checked = Base(base.passport.digest, model.label, extent)
    return replace(case, bases=(*case.bases, checked), notes=(*case.notes, *notes))


def _linked(child: Passport, place: Source, source: Source) -> Case:
    """A parent's passport. The child's signature covers its digest, so any signer will do."""
    given = open_unverified(source)
    if (digest := given.passport.digest) not in (named := child.predicate.parents):
        link = f"names the parent {some(named, joint=' and ')}" if named else "names no parent"
        raise NotAuthentic(
            WRONG_PARENT(f"The passport {link}, but {place.label} has digest {digest}.")
        )
    return given


def _holds_passport_alone(place: Source) -> bool:
    """Whether a folder holds only the passport, because the base's files are stored elsewhere."""
    return bool(place.path and place.path.is_dir() and os.listdir(place.path) == [PASSPORT_FOLDER])
