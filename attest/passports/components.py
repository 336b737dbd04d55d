"""Finding and opening the passports of a system's components.

A system's passport carries a copy of each. The component's own passport is read too wherever it
can be found, since that is where later endorsements go.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from posixpath import join

from attest.authentic.parts import CheckBundle, list_parts
from attest.authentic.trusted import unchecked
from attest.authentic.workers import Progress
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code
from attest.core.common.errors import AttestError, InputError, NotAuthentic, about
from attest.core.common.text import some
from attest.core.decision.case import Case
from attest.core.formats.exclusions import PASSPORT_FOLDER
from attest.core.formats.system import Component, passport_path
from attest.disk.passport_layout import BUNDLE
from attest.models.copies import Leeway
from attest.models.systems import check_model, part_of
from attest.passports.locating import has_passport, owner_of, passport_of
from attest.passports.opening import carried_copy, open_case
from attest.passports.packing import unpack
from attest.sources.archive import Archive
from attest.sources.local import Local
from attest.sources.source import Source

SWAPPED = Code(
    "component-swapped",
    "invalid",
    "A component is not the one that the system was signed with, or its passport is gone.",
    "Put back the signed component with its passport. If the change is meant, sign again each "
    "system that holds it, the innermost first.",
)
NOT_FOUND = Code(
    "component-not-found",
    "error",
    "A component lives elsewhere, and is not where it lay when the system was signed.",
    "Say where it is with --component NAME=PLACE.",
)
AS_SIGNED = Code(
    "component-as-signed",
    "note",
    "A component's own passport was not at hand, so the copy in the system's was read. Only a log "
    "can show what was endorsed since.",
    about_copy=True,
)


@dataclass(frozen=True)
class Place:
    """Where a release lies. `model` is None where only its passport is at hand."""

    model: Source | None
    passport: Source
    components: Mapping[str, "Place"] = field(default_factory=dict)

    @property
    def is_copy(self) -> bool:
        """Whether its passport is a packed copy, which gains no later endorsement."""
        return isinstance(self.passport, Archive)

    def tree(self) -> Iterator["Place"]:
        """It, and the place of each component at any depth."""
        yield self
        for place in self.components.values():
            yield from place.tree()


def locate_components(
    case: Case,
    model: Source | None,
    passport: Source,
    given: Mapping[str, Source] = {},
    must_find: bool = False,
    at_hand: Callable[[str], Source | None] = lambda digest: None,
) -> Place:
    """The places of a release and its components. `given` are those that the user named.

    `at_hand` looks for a passport by its digest, where the component's files are not found.
    """
    names = [name for name, entry, _ in case.descendants() if not entry.path]
    if unknown := sorted(given.keys() - names):
        raise InputError(
            f"--component names {some(unknown)}, and no such component lives elsewhere.",
            f"Name one of {some(names, 20)}." if names else "Leave out --component.",
        )

    def place_of(system: Case, model: Source | None, passport: Source, prefix: str) -> Place:
        places = {}
        for entry, part in system.parts:
            name, shape = join(prefix, entry.name), part.passport.manifest.shape
            with about(f"Component {entry.name}"):
                files, own = _find(entry, shape, model, given.get(name))
                if must_find and own is None:
                    raise _absent(name, entry)
                own = own or at_hand(entry.passport) or _latest_copy(system, passport, entry)
                places[entry.name] = place_of(part, files, own, name)
        return Place(model, passport, places)

    return place_of(case, model or (_model_of(passport) if case.parts else None), passport, "")


def with_own_passports(
    case: Case, place: Place, check_passport: CheckBundle, check: CheckBundle, may_withhold: bool
) -> Case:
    """The case with each component as its own passport has it. Raises if that is another."""
    components = []
    for entry, carried in case.parts:
        found = place.components[entry.name]
        with about(f"Component {entry.name}"):
            if (other := passport_digest(found.passport)) != entry.passport:
                title = carried.title
                text = f"It has the passport {other[:12]}, and the system was signed with {title}, "
                raise NotAuthentic(SWAPPED(f"{text}passport {entry.passport[:12]}.", entry.name))
            own = open_case(found.passport, check_passport, check, may_withhold or not found.model)
            # An endorsement that the system's signer saw cannot be deleted afterwards.
            own = replace(own, passport=own.passport.joined(carried.passport.endorsements))
            own = replace(own, notes=(*own.notes, *[AS_SIGNED()] * found.is_copy))
            components.append(with_own_passports(own, found, check_passport, check, may_withhold))
    return replace(case, components=tuple(components))


def with_components_elsewhere(
    case: Case, place: Place, leeway: Leeway, jobs: int | None, progress: Progress | None
) -> Case:
    """Hash each component that lives outside its system's folder, and so was not hashed with it."""
    components = []
    for entry, part in case.parts:
        found, own = place.components[entry.name], leeway.components[entry.name].strict()
        with about(f"Component {entry.name}"):
            if entry.path is None:
                assert found.model is not None
                extent = check_model(found.model, part, found.passport, own, jobs, progress)
                part = replace(part, extent=extent)
            components.append(with_components_elsewhere(part, found, own, jobs, progress))
    return replace(case, components=tuple(components))


def own_passport(component: Source) -> Source:
    """The passport of a component that the user named."""
    if component.path and not has_passport(component):
        raise InputError(
            f"{component.label} has no passport in the usual place.",
            "Sign it without --out, or copy its passport there. From the Hub, download it with "
            "--local-dir first.",
        )
    return passport_of(component, None)


def _find(
    entry: Component, shape: str, system: Source | None, given: Source | None
) -> tuple[Source, Source] | tuple[None, None]:
    """A component's files and its own passport, if both are at hand."""
    if given:
        return given, own_passport(given)
    path, folder = entry.path, system
    if path is None:  # A signed path is never followed in a store, which the user did not name.
        home = system and not system.url and system.path
        path, folder = entry.beside, Local(home.resolve().parent, "the model") if home else None
    if path and folder and folder.shape == "folder":
        files, passport = part_of(folder, path), part_of(folder, passport_path(path, shape))
        if files and passport:
            return files, passport
    return None, None


def _absent(name: str, entry: Component) -> AttestError:
    if entry.path:
        return NotAuthentic(SWAPPED(f"{entry.path} or its passport is missing.", name))
    where = f"is not at ../{entry.beside}" if entry.beside else "lives elsewhere"
    return InputError(f"It {where}.", NOT_FOUND.remedy.replace("NAME", name), NOT_FOUND)


def _model_of(passport: Source) -> Source | None:
    """The model that a passport belongs to, if it lies in its usual place."""
    if isinstance(passport, Archive) or not passport.path:
        return owner_of(passport)
    path = passport.path.absolute()
    if path.name == PASSPORT_FOLDER:
        return Local(path.parent, "the model")
    file = path.with_suffix("")
    is_beside = path.suffix == f".{PASSPORT_FOLDER}" and file.is_file()
    return Local(file, "the model") if is_beside else None


def _latest_copy(system: Case, passport: Source, entry: Component) -> Source:
    """The copy that a report added, which has later endorsements, or else the signed one."""
    spare = list_parts(passport).keys() - system.passport.parts.keys()
    for name in sorted(spare)[: limits.COMPONENTS] if isinstance(passport, Archive) else ():
        with suppress(AttestError):
            copy = unpack(passport.read(name, limits.ARCHIVE_BYTES), name)
            if passport_digest(copy) == entry.passport:
                return copy
    return carried_copy(passport, entry)


def passport_digest(source: Source) -> str:
    """The digest of a passport, whoever signed it and whatever state its parts are in."""
    if BUNDLE not in list_parts(source):
        raise NotAuthentic(SWAPPED(f"{source.label} has no {BUNDLE}."))
    return sha256(unchecked(source.read(BUNDLE, limits.BUNDLE_BYTES), BUNDLE).payload)
