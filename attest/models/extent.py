"""How much of a signed model a copy holds, wherever it lies, and whether that is enough.

`check_names` reads no weights, so a download can stop early. `check_extent` has the last word.
"""

import json
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from posixpath import dirname
from typing import Any, NamedTuple

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Note, Reason, encodable
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import some
from attest.core.decision.passport import Extent, Leeway
from attest.core.formats.configured import Settings, configured
from attest.core.formats.exclusions import Exclusions
from attest.core.formats.file_names import type_from_name
from attest.core.formats.litter import litter_of, writer_of
from attest.core.formats.manifest import Manifest
from attest.core.formats.needs import needs_of
from attest.core.formats.roles import is_prose, role_of
from attest.disk.git import git_hint
from attest.disk.hub_cache import never_asked_for
from attest.disk.passport_layout import is_passport_file
from attest.models import differences
from attest.models.adapters import bases_in, reader_of
from attest.models.differences import ADDED, CHANGED
from attest.models.harmless import READ_BYTES as READ_BYTES
from attest.models.harmless import is_harmless
from attest.models.listing import Listing

# The first so many bytes of a file that is present, or all of it if it is shorter.
Read = Callable[[str, int], bytes]
_HINTED_FILES = 100
_MAY_READ_ANYTHING = ("python", "native", "pickle", "joblib", "tensorflow")


class Names(NamedTuple):
    """What a copy's names leave to be read."""

    # Signed and present, in the manifest's order: hash each.
    signed: tuple[str, ...]
    # Present, and tolerated if they are not as signed, provided that their bytes are harmless.
    loose: frozenset[str]
    # Under the signer's exclusions, so never hashed.
    excluded: tuple[str, ...]
    # What the copy comes to if every byte is as signed.
    extent: Extent = Extent()
    leeway: Leeway = Leeway()


def settings_of(manifest: Manifest, present: Container[str], read: Read) -> Settings:
    """Reads a configuration file once, and believes it only if those very bytes are as signed."""

    @cache
    def settings(name: str) -> dict[str, Any]:
        if name not in present or not (file := manifest.files.get(name)):
            return {}
        limits.check_size(name, file.size, limits.TEXT_BYTES)
        if sha256(data := read(name, file.size + 1)) != file.sha256:
            raise NotAuthentic(CHANGED(f"{name} differs from the signed file.", name))
        try:
            found = json.loads(data)
        except (ValueError, RecursionError):  # No loader gets past it either.
            return {}
        return found if isinstance(found, dict) else {}

    return settings


def select(
    manifest: Manifest, globs: Sequence[str], settings: Settings = lambda name: {}
) -> list[str]:
    """The signed files that the globs match, with all else that a copy of them needs.

    It never chooses among weights: the globs must.
    """
    chosen = set(filter(Exclusions(globs).excludes, manifest.files))
    if not chosen:
        fix = f"The release has {some(list(manifest.files), 20)}."
        raise InputError(f"No signed file matches {some(globs)}.", fix)
    while True:
        needs = needs_of(configured(manifest, chosen, settings), chosen)
        sole = [path for forms in needs.components if len(forms) == 1 for path in forms[0].weights]
        if not (more := {*needs.pieces, *needs.settings, *sole}):
            if needs.components:
                each = (some([one.weights[0] for one in forms], 20) for forms in needs.components)
                raise InputError(
                    f"--only {some(globs)} selects no whole model.",
                    f"Add --only for one of {'; and for one of '.join(each)}.",
                )
            return [name for name in manifest.files if name in chosen]
        chosen |= more


def check_names(
    manifest: Manifest, listed: Iterable[str], leeway: Leeway, settings: Settings = lambda name: {}
) -> Names:
    """Raise `NotAuthentic` if no bytes under these names could pass. It never says that they do."""
    names, problems = _sort_out(manifest, set(listed), (), leeway, settings)
    if problems:
        raise NotAuthentic(*problems)
    return names


def check_extent(
    manifest: Manifest,
    names: Names,
    confirmed: Container[str],
    read: Read,
    hint: Callable[[str], str | None] = lambda name: None,
) -> Extent:
    """Raise `NotAuthentic` unless the bytes bear out what `check_names` let through."""
    changes, problems = _Changes(manifest, names.leeway), list[Reason]()
    unsigned = sorted(name for name in names.loose if name not in manifest.files)
    differing = [name for name in names.signed if name not in confirmed]
    for name in differing:
        if name not in names.loose:
            remedy = hint(name) if len(problems) < _HINTED_FILES else None
            remedy = remedy or changes.remedy(name)
        elif is_harmless(name, read(name, READ_BYTES + 1)):
            continue
        else:
            remedy = differences.NOT_A_DOCUMENT
        problems.append(CHANGED(f"{name} differs from the signed file.", name, remedy))
    harmful = [name for name in unsigned if not is_harmless(name, read(name, READ_BYTES + 1))]
    problems += differences.added(harmful, lambda _: differences.NOT_A_DOCUMENT)
    if problems:
        raise NotAuthentic(*problems)
    notes = [*names.extent.notes, *bases_in(names.signed, read)]
    if changed := sorted([*differing, *(name for name in unsigned if not litter_of(name))]):
        text = f"Not as signed, which the policy's allow_changes permits: {some(changed)}."
        notes.append(Note("files-changed", encodable(text)))
    if litter := list(filter(litter_of, unsigned)):
        text = f"Left by macOS, Windows or MLflow, and no part of the model: {some(litter)}."
        notes.append(Note("litter", encodable(text)))
    return names.extent._replace(changed=tuple(map(encodable, changed)), notes=tuple(notes))


def check_folder(
    manifest: Manifest,
    listing: Listing,
    paths: Mapping[str, str],
    confirmed: Container[str],
    leeway: Leeway,
) -> Extent:
    """Both checks on files that have been hashed, with every fault in one error."""
    read = reader_of(paths)

    def hint(name: str) -> str | None:
        digest, size, _ = manifest.files[name]
        return git_hint(read(name, READ_BYTES if size < READ_BYTES else 1024), digest)

    unasked = partial(never_asked_for, listing.root)
    settings = settings_of(manifest, confirmed, read)
    names, problems = _sort_out(manifest, paths, listing.excluded, leeway, settings, unasked)
    try:
        extent = check_extent(manifest, names, confirmed, read, hint)
    except NotAuthentic as error:
        raise NotAuthentic(*error.reasons, *problems) from None
    if problems:
        raise NotAuthentic(*problems)
    return extent


class _Changes:
    """The policy's `allow_changes`, held to documents whatever its patterns match."""

    def __init__(self, manifest: Manifest, leeway: Leeway) -> None:
        self._manifest, self._patterns = manifest, leeway.allow_changes
        self._globs = Exclusions(leeway.allow_changes)

    @cached_property
    def _has_code(self) -> bool:
        return any(file.type in _MAY_READ_ANYTHING for file in self._manifest.files.values())

    def _is_prose(self, name: str, beside_code: bool = False) -> bool:
        signed = self._manifest.files.get(name)
        kind = signed.type if signed else type_from_name(name)
        return self._manifest.shape == "folder" and is_prose(name, kind, beside_code)

    def covers(self, name: str) -> bool:
        return self._globs.excludes(name) and self._is_prose(
            name, self._has_code and name not in self._patterns
        )

    def remedy(self, name: str) -> str | None:
        if self._globs.excludes(name):
            return differences.NEVER_COVERED
        is_card = name in self._manifest.files and self._is_prose(name)
        return differences.EDITED_CARD if is_card else None


def _sort_out(
    manifest: Manifest,
    listed: Collection[str],
    hidden: Iterable[str],
    leeway: Leeway,
    settings: Settings,
    unasked: Callable[[str], bool] = lambda name: False,
) -> tuple[Names, list[Reason]]:
    """`hidden` is what the source has already left out under the signer's exclusions."""
    files, rules, changes = (
        manifest.files,
        Exclusions(manifest.exclusions),
        _Changes(manifest, leeway),
    )
    signed = tuple(name for name in files if name in listed)
    loose, excluded, added = set(filter(changes.covers, signed)), list(hidden), []
    for name in sorted(name for name in listed if name not in files):
        if is_passport_file(name) or rules.is_default(name):
            continue
        if rules.excludes(name):
            excluded.append(name)
        elif litter_of(name) or (changes.covers(name) and not writer_of(name)):
            loose.add(name)
        else:
            added.append(name)

    extent, problems = Extent(), []
    if absent := [name for name in files if name not in listed]:
        manifest = configured(manifest, set(signed), settings)
        needs = needs_of(manifest, set(signed), unasked)
        problems = list(differences.unmet(needs))
        if leeway.allow_missing and signed:
            problems += _exposed(manifest, absent, excluded)
        else:
            remedy = differences.PART_WOULD_DO if signed and not problems else None
            gone = (name for name in absent if not (signed and changes.covers(name)))
            problems = list(differences.missing(gone, added, remedy))
        notes = _absence_notes(absent, len(files), needs.without)
        extent = Extent(tuple(absent), (), tuple(notes), tuple(manifest.named.items()))
    problems += differences.added(added, changes.remedy)
    return Names(signed, frozenset(loose), tuple(excluded), extent, leeway), problems


def _exposed(
    manifest: Manifest, absent: Sequence[str], excluded: Sequence[str]
) -> Iterator[Reason]:
    """Unsigned files that a loader may turn to, now that a signed one beside them is gone."""
    loaded = ("weights", "configuration")
    gone = {(dirname(p), role_of(p, manifest.files[p].type)): p for p in absent}
    for name in excluded:
        role = role_of(name, type_from_name(name))
        if role in loaded and (path := gone.get((dirname(name), role))):
            text = f"{name} is excluded from the signature, and may load in place of {path}."
            yield ADDED(text, name, "Remove it, or fetch the signed file.")


def _absence_notes(absent: Sequence[str], total: int, without: Sequence[str]) -> Iterator[Note]:
    text = (
        f"Not here, so not checked: {len(absent):,} of {total:,} signed files: {some(absent, 20)}."
    )
    yield Note("files-missing", text)
    for part in without:
        text = f"This copy lacks {part}. Fetch that and verify again before anything loads it."
        yield Note("settings-missing", text)
