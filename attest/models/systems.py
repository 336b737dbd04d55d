"""Checking a copy of a release with the components that lie in it. Each byte is hashed once."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from attest.authentic.hashing import confirm
from attest.authentic.model_files import MISSING
from attest.authentic.workers import Progress
from attest.core.common.errors import InputError, NotAuthentic, about
from attest.core.decision.case import Case, Extent
from attest.core.formats.manifest import HashStates, ModelFile
from attest.core.formats.system import passport_path, path_in_system
from attest.models.copies import Copy, Leeway
from attest.models.hidden_code import find_hidden_code
from attest.sources.remote import Absent
from attest.sources.source import Source

_WHOLE = "Fetch all of it. A system's evidence is about the whole, so no file may be left out."


def check_model(
    model: Source,
    case: Case,
    passport: Source,
    leeway: Leeway,
    jobs: int | None,
    progress: Progress | None,
) -> Extent:
    """Hash a model, and raise `NotAuthentic` unless it is the signed one within `leeway`."""
    copy = WholeCopy(model, case, passport, leeway, in_place=True)
    # For a store, stop at a fault in the listing, which saves the download. On disk, hash the
    # files anyway, so that all faults are reported together.
    if model.url:
        copy.check_listing()
    return copy.conclude(confirm(model, copy.files, copy.hash_states, jobs, progress), model)


def part_of(system: Source, path: str) -> Source | None:
    """The file or the folder at a path in a system, if there is one."""
    try:
        found = system.at(path)
    except Absent:
        return None
    return found if found.path is None or found.path.exists() else None


class _Inner(NamedTuple):
    """A component in a system's folder, and what the system calls each of its files."""

    path: str
    copy: "WholeCopy"
    names: Mapping[str, str]


class WholeCopy:
    """As `Copy`, for a release together with the components in its folder.

    `files` are those of all of them, so that they can be hashed side by side.
    """

    def __init__(
        self,
        source: Source,
        case: Case,
        passport: Source | None,
        leeway: Leeway,
        only: Sequence[str] = (),
        in_place: bool = False,
    ) -> None:
        manifest, self.source, self._in_place = case.passport.manifest, source, in_place
        if manifest.is_system:
            if only:
                raise InputError("--only cannot be used with a system.", _WHOLE)
            leeway = leeway.strict()
        inside = [(entry.name, entry.path, part) for entry, part in case.parts if entry.path]
        apart = {passport_path(path, part.passport.manifest.shape) for _, path, part in inside}
        apart.update(manifest.folders)
        self.own = Copy(source, manifest, passport, leeway, only, in_place, apart)
        self.files: dict[str, ModelFile] = {**self.own.files} if inside else self.own.files
        self.hash_states = case.passport.hash_states
        self._inner: dict[str, _Inner] = {}
        for name, path, part in inside:
            with about(f"Component {name}"):
                self._add(name, path, part, leeway.components.get(name, leeway))

    def _add(self, name: str, path: str, part: Case, leeway: Leeway) -> None:
        shape = part.passport.manifest.shape
        if (source := part_of(self.source, path)) is None:
            raise NotAuthentic(MISSING(f"{path} was signed and is missing.", path, _WHOLE))
        passport = part_of(self.source, passport_path(path, shape))
        copy = WholeCopy(source, part, passport, leeway.strict(), in_place=self._in_place)
        names = {own: path_in_system(path, shape, own) for own in copy.files}
        self._inner[name] = _Inner(path, copy, names)
        self.files |= {names[own]: file for own, file in copy.files.items()}
        self.hash_states = _joined(self.hash_states, copy.hash_states)

    def resized(self) -> set[str]:
        """The signed files whose size alone shows that they differ."""
        inner = (one.names[name] for one in self._inner.values() for name in one.copy.resized())
        return self.own.resized().union(inner)

    def check_listing(self) -> Extent:
        """Raise if names and sizes show a fault. Else return what holds if every byte is right."""
        extent, components = self.own.check_listing(), {}
        for name, inner in self._inner.items():
            with about(f"Component {name}"):
                components[name] = inner.copy.check_listing()
        return extent._replace(components=components)

    def conclude(self, confirmed: Container[str], hashed: Source) -> Extent:
        """Raise unless every difference is excused. `hashed` holds the signed files as hashed."""
        own, components = self.own, {}
        for name, inner in self._inner.items():
            held = {file for file, listed in inner.names.items() if listed in confirmed}
            with about(f"Component {name}"):
                components[name] = inner.copy.conclude(held, hashed.at(inner.path))
        extent = own.conclude(confirmed, hashed)._replace(components=components)
        if not self._in_place:  # A download holds no excluded file.
            return extent
        hidden = find_hidden_code(own.listing, own.inventory, own.leeway.allow_exclusions)
        return extent._replace(hidden=hidden)


def _joined(first: HashStates | None, second: HashStates | None) -> HashStates | None:
    """The saved states of two passports. A file without any is hashed from its start."""
    if not (first and second) or first.segment_bytes != second.segment_bytes:
        return first or second
    return first.model_copy(update={"states": first.states | second.states})
