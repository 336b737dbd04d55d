"""The earlier releases that bear on this one: its parent, its other ancestors and its baseline."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime

from attest.authentic.trusted import Trust, unchecked
from attest.authentic.workers import Progress
from attest.core.common.codes import Code, InReport, Reason
from attest.core.common.errors import AttestError, InputError, NotAuthentic
from attest.core.common.text import release_title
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
    check_model,
)
from attest.models.litter import LITTER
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
        fix = "Name the last release or its passport. For a first release, pass --baseline none."
        raise InputError(f"The baseline {path} does not exist.", fix)
    with _about(f"The baseline {place.label}"):
        if path and path.is_dir() and not has_passport(place) and not (path / BUNDLE).exists():
            fix = "If that lies elsewhere, name the passport itself."
            raise InputError("It has no passport.", fix)
        source = passport_at(place)
        case = open_case(source, trust.check_release, trust.check, allow_withheld=True)
        trust.check_not_revoked(case.passport.digest, case.passport.model_digest)
    return case, source


def withdrawals_of(
    ancestor: Case, policy: Policy, at: datetime, twins: Iterable[Case] = ()
) -> Iterator[Reason]:
    """What stands against a release's descendants. `twins` are other passports of its weights."""
    release = ancestor.passport.predicate.release
    title = release_title(release.name, release.version)
    own = [weigh(later, policy, at) for later in ancestor.passport.endorsements]
    others = [weigh(later, policy, at) for twin in twins for later in twin.passport.endorsements]
    waivers = [item.waiver for item in own if item.counts and item.waiver]
    mended = {waiver.subject for waiver in waivers if waiver.code == WEIGHTS_WITHDRAWN.name}
    mended -= {item.digest for item in own if not item.carried}
    for item, how in withdrawals((*own, *others)):
        if item.digest not in mended:
            text = f"It descends from {title}, which was withdrawn {how}"
            yield PARENT_WITHDRAWN(text, item.digest)


def withdrawals_at(parent: Source, trust: Trust, policy: Policy, at: datetime) -> Iterator[Reason]:
    """As `withdrawals_of`, for the parent that an argument names."""
    opened = open_case(passport_at(parent), unchecked, trust.check, allow_withheld=True)
    return withdrawals_of(opened, policy, at)


def with_ancestors(
    case: Case, parent: Source | None, trust: Trust, policy: Policy, at: datetime
) -> Case:
    """Check the link to `parent`, if one is given, and find what stands against the ancestors."""
    named, ancestors = case.passport.predicate.parent, case.passport.predicate.ancestors
    if parent is not None:
        ancestors += Case(_linked(case.passport, parent, passport_at(parent))).lineage()
        case = replace(case, elsewhere=tuple(withdrawals_at(parent, trust, policy, at)))
    revoked = {*trust.revoked_keys, *trust.revoked_passports}
    notes = case.notes
    if named and not ancestors and revoked:
        text = "The parent's model digest and key are not recorded here, so their revocation is "
        notes += (PARENT_UNCHECKED(f"{text}not checked. Pass --parent."),)
    ancestors = tuple(filter(None, dict.fromkeys([named, *ancestors])))
    return replace(
        case,
        parent_checked=parent is not None,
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
    with _about(f"The base {model.label}"):
        extent = check_model(model, base, source, leeway, jobs, progress)
    text = f"The base's files at {model.label} are as signed."
    notes = [BASE_CHECKED(f"{text} Load it from there, and not by its name.")]
    for note in extent.notes:
        notes.append(_OF_THE_BASE[note.code](note.message).about("The base", model.label))
    return replace(case, base=Base(model.label, extent), notes=(*case.notes, *notes))


def _linked(child: Passport, place: Source, source: Source) -> Passport:
    """The parent's passport. The child's signature covers its digest, so any signer will do."""
    given = open_unverified(source).passport
    if given.digest != (named := child.predicate.parent):
        link = f"names the parent {named}" if named else "names no parent"
        message = f"The passport {link}, but {place.label} has digest {given.digest}."
        raise NotAuthentic(WRONG_PARENT(message))
    return given


def _holds_passport_alone(place: Source) -> bool:
    """Whether a folder holds only the passport, because the base's files are stored elsewhere."""
    return bool(place.path and place.path.is_dir() and os.listdir(place.path) == [PASSPORT_FOLDER])


@contextmanager
def _about(whose: str) -> Iterator[None]:
    """Open the message of any error in the block by naming the release that it concerns."""
    try:
        yield
    except AttestError as error:
        AttestError.__init__(error, *(reason.about(whose) for reason in error.reasons))
        raise
