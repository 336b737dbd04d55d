"""The earlier releases that `sign` puts in a passport: its baseline, and any that it sees since.

A verifier cannot see what was replaced on the signer's disk, so the passport brings it along.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from attest.authentic.trusted import Trust
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError
from attest.core.common.text import fold, some
from attest.core.decision.case import Case, Previous
from attest.core.formats.passport import Passport
from attest.core.inventory.inventory import Inventory
from attest.disk.paths import StrPath, beside, inside
from attest.operations import lineage
from attest.operations.assembling import Description
from attest.passports.opening import open_unverified
from attest.passports.packing import pack, unpack
from attest.sources.source import Source
from attest.sources.urls import is_url, open_source

EARLIER_CARRIED = Code(
    "earlier-releases-carried",
    "note",
    "`sign` saw releases of this name that the baseline passes over, and carries their records.",
)


class Named(NamedTuple):
    """The baseline that the signer names: as it is written, opened, and its passport's files."""

    place: StrPath | None = None
    release: Previous | None = None
    source: Source | None = None


def named_baseline(
    given: StrPath | None, description: Description, target: Path, trust: Trust
) -> Named:
    """The baseline that --baseline names, or else attest.toml. `target` is the new passport."""
    written = description.file.baseline if given is None else None
    place = written or given
    if place is None or lineage.is_first_release(place):
        return Named(place, None if place is None else "none")
    if written and not is_url(written):
        place = beside(description.path, written)
    case, source = lineage.read_baseline(open_source(place, "the baseline"), trust)
    if written and source.path and inside(source.path, target) is not None:
        raise InputError(
            f"The baseline in {description.path} is the passport that signing replaces, so each "
            "attempt would be compared with the one before it.",
            "Copy the last release's passport to another folder, and name that.",
        )
    return Named(place, case, source)


class Carried(NamedTuple):
    """The predicate's `baseline` and `earlier`, and by digest the attachments that they name."""

    baseline: str | None
    earlier: tuple[str, ...]
    packed: dict[str, bytes]
    notes: Sequence[Reason]


def to_be_carried(
    named: Named,
    inherited: str | None,
    seen: Sequence[tuple[Source, Passport]],
    name: str | None,
    model: Inventory,
) -> Carried:
    """What a new passport carries. `seen` are its parents and what it replaces, the oldest first.

    `inherited` is the baseline of the replaced passport, if that was for these weights.
    """
    packed = {digest: data for _, passport in seen for digest, data in passport.releases.items()}
    word, last = "none" if named.release else inherited, None
    if named.source and isinstance(named.release, Case):
        data = pack(named.source, named.release.passport)
        packed[word := sha256(data)] = data
    if word is None or (word != "none" and word not in packed):
        return Carried(None, (), {}, ())
    if word != "none":
        last = _opened(packed[word])[1]

    rivals = _since(last, list(_releases(seen, name, model)))
    rivals = rivals[:1] + rivals[1:][1 - limits.EARLIER_RELEASES :]
    copies = [pack(source, passport) for source, passport in rivals]
    earlier = {sha256(data): data for data in copies}
    notes = []
    if rivals:
        digests = some([passport.digest[:12] for _, passport in rivals])
        text = "The baseline passes over earlier passports of this name, with other weights: "
        text += f"{digests}. Their records are carried too, and this release must hold up against"
        text += " them. Name the last release as the baseline or, if they were never released,"
        notes.append(EARLIER_CARRIED(f"{text} move this passport and the replaced ones away."))
    own = {word: packed[word]} if last else {}
    return Carried(word, tuple(earlier), own | earlier, notes)


def _opened(packed: bytes) -> tuple[Source, Passport]:
    source = unpack(packed, "an earlier release")
    return source, open_unverified(source).passport


def _releases(
    seen: Sequence[tuple[Source, Passport]], name: str | None, model: Inventory
) -> Iterator[tuple[Source, Passport]]:
    """The releases of this name and of other weights, among these and those that they carry."""
    for source, passport in seen:
        for one in (*map(_opened, passport.releases.values()), (source, passport)):
            is_namesake = fold(one[1].predicate.release.name or "") == fold(name or "")
            if is_namesake and not model.shares_weights(Inventory(one[1].manifest)):
                yield one


def _since(
    last: Passport | None, releases: Sequence[tuple[Source, Passport]]
) -> list[tuple[Source, Passport]]:
    """Those that were signed after the baseline, in order, with one passport for each model."""
    newest: dict[str, tuple[Source, Passport]] = {}
    for source, passport in sorted(releases, key=lambda one: one[1].time.claimed):
        if last and passport.digest == last.digest:
            newest.clear()  # Times are whole seconds, so the order in which they were seen decides.
        elif last is None or passport.time.claimed >= last.time.claimed:
            newest[Inventory(passport.manifest).deciding_digest] = source, passport
    return list(newest.values())
