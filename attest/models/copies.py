"""Whether a copy of a model is the signed one, as far as the verifier demands.

`authentic/` finds every difference. Here some are excused: litter, and on request absent variants
and edited documents. Any other raises `NotAuthentic`.
"""

import shlex
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from functools import cached_property
from posixpath import dirname
from typing import Any, NamedTuple

from attest.authentic.model_files import ADDED, WRONG_SHAPE, compare_names
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import some
from attest.core.decision.case import Case, Extent
from attest.core.evidence.policy import Policy
from attest.core.formats.exclusions import Exclusions
from attest.core.formats.manifest import Manifest, suffix_of
from attest.core.inventory.cards import is_card, objection_to_card
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import is_prose, litter_of, role_of, writer_of
from attest.core.inventory.needs import configured, needs_of, select
from attest.disk.git import git_hint
from attest.models import differences
from attest.models.adapters import base_notes, json_object
from attest.models.left_out import find_strangers
from attest.models.litter import LITTER, READ_BYTES, is_harmless
from attest.sources.local import Local
from attest.sources.source import Source

FILES_CHANGED = Code("files-changed", "note", "Documents that differ, as `allow_changes` permits.")
FILES_MISSING = Code("files-missing", "note", "Signed files that the copy lacks.")
SETTINGS_MISSING = Code(
    "settings-missing",
    "note",
    "The copy lacks a whole tokenizer, processor or other group of settings.",
    in_report="doubt",
    brief="absent settings files",
    rank=3,
)
MODEL_RENAMED = Code("model-renamed", "note", "A one-file model was signed under another name.")

_HINTED_FILES = 100
_MAY_READ_ANYTHING = ("python", "native", "pickle", "joblib", "tensorflow")


class Leeway(NamedTuple):
    """How far the verifier lets a copy differ from what was signed."""

    allow_missing: bool = False
    allow_changes: tuple[str, ...] = ()
    # The exclusions under which no code is looked for.
    allow_exclusions: tuple[str, ...] = ()
    # By name, that of each component.
    components: Mapping[str, "Leeway"] = {}
    must_be_whole: bool = False

    @classmethod
    def of(cls, policy: Policy, case: Case, allow_missing: bool = False) -> "Leeway":
        """What a policy allows for a release, and for each of its components."""
        parts = {e.name: cls.of(policy.for_component(e.name), part) for e, part in case.parts}
        return cls(allow_missing, policy.allow_changes, policy.allow_exclusions, parts)

    def strict(self) -> "Leeway":
        """The same for a system or its component, of which no file may be absent."""
        return self._replace(allow_missing=False, must_be_whole=True)


class Copy:
    """A model whose names have been compared with the signed ones. No weights are read here.

    `passport` is where its passport lies. With `only`, the copy is just the files that those globs
    match, and all that they need. `in_place` says that it will be loaded where it lies, with
    whatever lies among its files, and not from a download of the signed ones. `apart` are
    the paths of a system's components and of their passports.
    """

    def __init__(
        self,
        source: Source,
        manifest: Manifest,
        passport: Source | None,
        leeway: Leeway,
        only: Sequence[str] = (),
        in_place: bool = False,
        apart: Collection[str] = (),
    ) -> None:
        self.source, self.leeway, self.inventory = source, leeway, Inventory(manifest)
        self._changeable = Exclusions(leeway.allow_changes)
        self._notes: list[Reason] = []
        self._settings: dict[str, Mapping[str, Any]] = {}
        # Configuration that was read ahead of the hashing, and was not as signed.
        self._differing: set[str] = set()
        compared = compare_names(source, manifest, passport, self._signed_name(), apart)
        self.listing, added = compared.listing, compared.added
        # The signed files that are to be hashed.
        self.files = compared.present
        if only:
            self._select(only)
            added = []
        is_whole = len(self.files) == len(manifest.files)
        self._searches = (self.inventory if is_whole else self.inventory.part(self.files)).searches
        # Unsigned files that are excused if their bytes prove harmless.
        self._loose = [name for name in added if self._may_be_added(name)]
        added = sorted(set(added).difference(self._loose))
        globs = self.inventory.exclusions
        strangers = [] if only else find_strangers(self.listing, globs, self._searches, in_place)
        self._problems = [] if is_whole else self._absences(added)
        self._problems += differences.added(added, self._remedy)
        self._problems += differences.strangers(strangers)

    def resized(self) -> set[str]:
        """The signed files whose size alone shows that they differ."""
        return {name for name, file in self.files.items() if self.source.size(name) != file.size}

    def check_listing(self) -> Extent:
        """Raise if names and sizes show a fault. Else return what holds if every byte is right."""
        wrong = sorted(name for name in self.resized() if not self._may_change(name))
        resized = [differences.changed(name, self._remedy(name)) for name in wrong]
        if resized or self._problems:
            raise NotAuthentic(*resized, *self._problems)
        return Extent(self.inventory, notes=tuple(self._notes))

    def conclude(self, confirmed: Container[str], hashed: Source) -> Extent:
        """Raise unless every difference is excused. `hashed` holds the signed files as hashed."""
        problems: list[Reason] = []
        differing = [n for n in self.files if n not in confirmed or n in self._differing]
        for name in differing:
            if not self._may_change(name):
                hint = self._git_hint(name) if len(problems) < _HINTED_FILES else None
                problems.append(differences.changed(name, hint or self._remedy(name)))
            elif objection := self._objection(name, hashed):
                problems.append(differences.changed(name, objection))
        harmful = {n: why for n in self._loose if (why := self._objection(n, self.source))}
        problems += differences.added(list(harmful), harmful.get)
        if problems or self._problems:
            raise NotAuthentic(*problems, *self._problems)
        notes = [*self._notes, *base_notes(hashed, self.files)]
        if changed := sorted([*differing, *(name for name in self._loose if not litter_of(name))]):
            text = f"Not as signed, which the policy's allow_changes permits: {some(changed)}."
            notes.append(FILES_CHANGED(text))
        if litter := list(filter(litter_of, self._loose)):
            text = f"Left by macOS, Windows or MLflow, and no part of the model: {some(litter)}."
            notes.append(LITTER(text))
        return Extent(self.inventory, tuple(map(encodable, changed)), notes=tuple(notes))

    def _objection(self, name: str, source: Source) -> str | None:
        """The remedy, if the bytes of a file that is not as signed could decide what loads."""
        data = source.head(name, READ_BYTES + 1)
        if not is_harmless(name, data):
            return differences.NOT_A_DOCUMENT
        clause = objection_to_card(name, data, self.inventory.files) if is_card(name) else None
        return clause and differences.card_edit(clause)

    def _signed_name(self) -> str | None:
        """The name under which a lone file was signed. It may be renamed, but not change type."""
        source, manifest = self.source, self.inventory.manifest
        signed = next(iter(manifest.files), "")
        if source.shape == "folder":
            if manifest.shape == "folder":
                return None
            if source.url and signed in source.names():
                url = shlex.quote(f"{source.url.rstrip('/')}/{signed}")
                raise InputError(
                    f"{source.url} is a folder, but one file was signed.", f"Name it: {url}"
                )
            raise NotAuthentic(WRONG_SHAPE(f"{source.label} is a folder, but a file was signed."))
        name = source.path.name if source.path else source.names()[0]
        if manifest.shape == "folder":
            return self._file_of_folder(name)
        if suffix_of(signed) != suffix_of(name):
            raise NotAuthentic(WRONG_SHAPE(f"{name} was signed as {signed}, another type."))
        if name != signed:
            text = f"{name} was signed as {signed}. A one-file model may be renamed."
            self._notes.append(MODEL_RENAMED(text))
        return signed

    def _file_of_folder(self, name: str) -> str:
        path, fix = self.inventory.resolve(name), None
        # Any format but GGUF is loaded with its neighbours, which would go unchecked.
        if path and self.inventory.files[path].type == "gguf":
            if self.leeway.allow_missing:
                return path
            fix = "To check this one file of the release, pass --allow-missing."
        elif path:
            fix = "Name the folder that holds it, with --allow-missing if that lacks the rest."
        text = f"{self.source.label} is a file, but a folder was signed."
        raise NotAuthentic(WRONG_SHAPE(text, remedy=fix))

    def _select(self, only: Sequence[str]) -> None:
        chosen = select(self.inventory, only, self._read_settings)
        if (absent := [n for n in chosen if n not in self.files]) and not self.leeway.allow_missing:
            raise NotAuthentic(*differences.missing(absent, (), None))
        self.files = {name: self.files[name] for name in chosen if name in self.files}
        self.leeway = self.leeway._replace(allow_missing=True)
        self.listing.excluded.clear()  # Nothing but the chosen files is taken.

    def _read_settings(self, name: str) -> Mapping[str, Any]:
        """A configuration file, believed only if the very bytes that were read are as signed."""
        if name in self.files and name not in self._settings:
            digest, size, _ = self.files[name]
            limits.check_size(name, size, limits.TEXT_BYTES)
            if sha256(data := self.source.head(name, size + 1)) != digest:
                if self.source.url:  # Stop before the download.
                    raise NotAuthentic(differences.changed(name, None))
                self._differing.add(name)
            self._settings[name] = {} if name in self._differing else json_object(data)
        return self._settings.get(name, {})

    def _absences(self, added: Sequence[str]) -> list[Reason]:
        """The reasons that absent signed files give. This also adds the notes about them."""
        source = self.source
        self.inventory = part = configured(self.inventory, self.files.keys(), self._read_settings)
        needs = (
            needs_of(part, source.was_never_asked_for)
            if isinstance(source, Local)
            else needs_of(part)
        )
        absent, problems = sorted(part.absent), list(differences.unmet(needs))
        count = f"{len(absent):,} of {len(part.files):,} signed files"
        self._notes.append(FILES_MISSING(f"Not here, so not checked: {count}: {some(absent, 20)}."))
        for group in needs.without:
            text = f"This copy lacks {group}. Fetch that and verify again before anything loads it."
            self._notes.append(SETTINGS_MISSING(text))
        if self.leeway.allow_missing and self.files:
            return [*problems, *self._exposed(absent)]
        would_do = self.files and not problems and not self.leeway.must_be_whole
        remedy = differences.PART_WOULD_DO if would_do else None
        gone = (name for name in absent if not (self.files and self._may_change(name)))
        return list(differences.missing(gone, added, remedy))

    def _exposed(self, absent: Sequence[str]) -> Iterator[Reason]:
        """Unsigned files that a loader may turn to, now that a signed one beside them is gone."""
        gone = {(dirname(path), self.inventory.role(path)): path for path in absent}
        for name in self.listing.excluded:
            role = role_of(name)
            if role in ("weights", "configuration") and (path := gone.get((dirname(name), role))):
                text = f"{name} is excluded from the signature, and may load in place of {path}."
                yield ADDED(text, name, "Remove it, or fetch the signed file.")

    @cached_property
    def _has_code(self) -> bool:
        types = (file.type for file in self.inventory.files.values())
        return self.inventory.manifest.is_system or any(t in _MAY_READ_ANYTHING for t in types)

    def _is_prose(self, name: str, beside_code: bool = False) -> bool:
        role = self.inventory.role(name) if name in self.inventory.files else role_of(name)
        return self.inventory.manifest.shape == "folder" and is_prose(name, role, beside_code)

    def _may_change(self, name: str) -> bool:
        """Whether `allow_changes` covers a file. It covers only documents, whatever it matches."""
        is_named = name in self.leeway.allow_changes
        return (
            self._changeable.excludes(name)
            and self._is_prose(name, self._has_code and not is_named)
            and not self._searches.loader_of(name)
        )

    def _may_be_added(self, name: str) -> bool:
        if litter_of(name):
            return not self._searches.loader_of(name)
        return self._may_change(name) and not writer_of(name)

    def _remedy(self, name: str) -> str | None:
        if self._changeable.excludes(name):
            return differences.NEVER_COVERED
        return (
            differences.EDITED_CARD
            if name in self.inventory.files and self._is_prose(name)
            else None
        )

    def _git_hint(self, name: str) -> str | None:
        digest, size, _ = self.files[name]
        if self.source.url:  # A hint is not worth downloading the file again.
            return None
        return git_hint(self.source.head(name, READ_BYTES if size < READ_BYTES else 1024), digest)
