"""Opening a passport as a case to decide, and passing over what an upload or a copy left in it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from attest.authentic.embedded import check_embedded
from attest.authentic.parts import CheckBundle
from attest.authentic.reading import UPLOAD_AGAIN, read_passport
from attest.authentic.trusted import Trust, unchecked
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import NotAuthentic, about
from attest.core.common.text import plural, some
from attest.core.decision.case import Case
from attest.core.evidence.record import Record
from attest.core.formats.manifest import ModelFile
from attest.core.formats.passport import DAMAGED
from attest.core.formats.system import Component
from attest.core.inventory.names import litter_of, role_of, writer_of
from attest.disk.paths import StrPath
from attest.disk.reading import digest_stream
from attest.models.litter import LITTER, READ_BYTES, is_harmless
from attest.passports.locating import as_passport, passport_at
from attest.passports.packing import unpack
from attest.sources.archive import Archive
from attest.sources.local import Local
from attest.sources.source import Source
from attest.sources.urls import open_source

PASSPORT_LEFTOVERS = Code(
    "passport-leftovers", "note", "Parts of an earlier passport were passed over.", about_copy=True
)
_PART = re.compile(r"(?:records|evidence|attachments)/([0-9a-f]{64})")


def open_case(
    source: Source,
    check_passport: CheckBundle,
    check_endorsement: CheckBundle,
    allow_withheld: bool,
) -> Case:
    """Raise unless the passport is as signed. Leftovers and litter in it become notes.

    A system's components are as its passport carries them, whoever signed those.
    """
    case = _open_alone(source, check_passport, check_endorsement, allow_withheld)
    return with_components(case, source, check_endorsement)


def with_components(system: Case, passport: Source, check: CheckBundle) -> Case:
    """The case with the components whose passports it carries, at any depth."""
    opened = count(1)

    def completed(case: Case, source: Source, depth: int) -> Case:
        components = []
        for entry in case.passport.predicate.components:
            check_nesting(next(opened), depth)
            with about(f"Component {entry.name}"):
                copy = carried_copy(source, entry)
                part = _open_alone(copy, check, check, allow_withheld=True)
                components.append(completed(part, copy, depth + 1))
        _check_components(case := replace(case, components=tuple(components)))
        return case

    return completed(system, passport, 1)


def check_nesting(components: int, depth: int) -> None:
    """Raise if a system has more components, or more levels of them, than a verifier opens."""
    fix = "Sign some of the parts together, as one model."
    limits.check_count("The system", components, limits.COMPONENTS, "components", fix)
    limits.check_count("The system", depth, limits.COMPONENT_DEPTH, "levels of components", fix)


def carried_copy(system: Source, entry: Component) -> Source:
    """A component's passport, as it was when the system was signed."""
    name = f"attachments/{entry.attachment}"
    if sha256(data := system.read(name, limits.ARCHIVE_BYTES)) != entry.attachment:
        raise NotAuthentic(DAMAGED(f"{name} changed after it was read.", name))
    return unpack(data, f"the passport of {entry.name}")


def _check_components(system: Case) -> None:
    """Raise unless what a system's passport says of its components is what theirs say."""
    inside, manifest = dict[str, ModelFile](), system.passport.manifest
    for entry, part in system.parts:
        own = part.passport
        said = entry.passport, entry.model, entry.deciding
        if said != (own.digest, own.model_digest, part.inventory.deciding_digest):
            raise _malformed(f"gives other digests for {entry.name} than its passport does")
        inside |= own.manifest.placed_at(entry.path) if entry.path else {}
    if inside != manifest.inside:
        raise _malformed("lists other files for its components than their passports do")
    if len({entry.name for entry in manifest.components}) < len(manifest.components):
        raise _malformed("gives two components one name")


def _malformed(fault: str) -> NotAuthentic:
    return NotAuthentic(DAMAGED(f"The system's passport {fault}.", remedy="Sign the system anew."))


def _open_alone(
    source: Source,
    check_passport: CheckBundle,
    check_endorsement: CheckBundle,
    allow_withheld: bool,
) -> Case:
    earlier: list[str] = []
    litter: list[str] = []

    def objection(name: str) -> Reason | None:
        if _is_earlier_part(source, name):
            earlier.append(name)
        elif _is_litter(source, name):
            litter.append(name)
        else:
            text = f"{name} is in the passport, but no statement names it."
            return DAMAGED(text, name, writer_of(name) or "Remove it.")
        return None

    passport = read_passport(
        source,
        check_passport,
        check_endorsement,
        allow_withheld=allow_withheld,
        objection=objection,
    )
    if isinstance(source, Archive) and passport.predicate.components:
        earlier.clear()  # They are a report's later copies of the components' passports.
    return Case(passport, notes=tuple(_notes(earlier, litter)))


def open_unverified(source: Source) -> Case:
    """A passport that is whole, without asking who signed it. It can allow nothing."""
    return open_case(source, unchecked, unchecked, allow_withheld=True)


def read_at(place: StrPath, what: str) -> Case:
    """As `open_unverified`, for an argument that names a passport or the model that has one."""
    return open_unverified(passport_at(open_source(place, what)))


def read_exactly(path: Path) -> Case:
    """As `open_unverified`, for the passport at exactly this path."""
    return open_unverified(as_passport(Local(path, "the passport")))


def with_embedded(case: Case, trust: Trust, others: Iterable[Record] = ()) -> Case:
    """Check the signed statements inside the case's records, and inside `others`."""
    components = tuple(with_embedded(part, trust) for part in case.components)
    embedded = check_embedded(trust, [*case.records(), *others])
    return replace(case, embedded=embedded, components=components)


def _is_litter(source: Source, name: str) -> bool:
    # A passport usually lies in its model, and loaders search all of that for weights.
    if not litter_of(name) or role_of(name) == "weights":
        return False
    return is_harmless(name, source.head(name, READ_BYTES + 1))


def _is_earlier_part(source: Source, name: str) -> bool:
    if not (part := _PART.fullmatch(name)) or source.size(name) > limits.ORIGINAL_BYTES:
        return False
    with source.open(name) as stream:
        return digest_stream(stream) == part[1]


def _notes(earlier: list[str], litter: list[str]) -> Iterator[Reason]:
    if earlier:
        yield PASSPORT_LEFTOVERS(
            f"Passed over {plural(len(earlier), 'file')} of an earlier passport, as is left when a "
            f"model is signed again and uploaded over its old copy. {UPLOAD_AGAIN}",
        )
    if litter:
        text = f"Left by macOS or Windows, and no part of the passport: {some(litter)}."
        yield LITTER(text)
