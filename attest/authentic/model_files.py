"""Which files a model has, which are left out, and how their names differ from the signed ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from posixpath import dirname
from typing import Generic, TypeVar

from attest.core.common.codes import Code
from attest.core.common.errors import NotAuthentic
from attest.core.formats.exclusions import (
    PASSPORT_FOLDER,
    SIDE_FOLDER_PREFIX,
    Exclusions,
    left_out_by_default,
)
from attest.core.formats.manifest import Manifest, ModelFile
from attest.disk.passport_layout import holds_only_passport, is_passport_file
from attest.sources.source import Source, Unhashable

_FETCH_AGAIN = "Fetch the model again from its source. If the change is meant, sign it anew."
CHANGED = Code("file-changed", "invalid", "A model file is not what was signed.", _FETCH_AGAIN)
MISSING = Code("file-missing", "invalid", "A signed model file is gone.", _FETCH_AGAIN)
ADDED = Code(
    "file-added",
    "invalid",
    "The model holds something that was not signed.",
    "Remove it: an added file can change what loads. If it is meant, sign the model anew.",
)
WRONG_SHAPE = Code(
    "model-shape",
    "invalid",
    "A folder was signed and a file given, or the reverse, or a file's extension changed.",
    "Give the model as it was signed.",
)

_Source = TypeVar("_Source", bound=Source)


@dataclass
class Listing(Generic[_Source]):
    """The files of a model, and what lies among them but is no part of it."""

    source: _Source
    files: Collection[str] = ()
    # Left out by default, and by the signer's globs, each with the globs that match it.
    left_out: list[str] = field(default_factory=list)
    excluded: dict[str, list[str]] = field(default_factory=dict)
    # The folders that the listing met, whether it entered them or not.
    folders: list[str] = field(default_factory=list)


def list_model(
    model: _Source,
    exclusions: Sequence[str],
    passport: Source | None,
    components: Collection[str] = (),
) -> Listing[_Source]:
    """List a model. Its `passport` and the `components` at these paths have their own checks."""
    listing, globs = Listing(model), Exclusions(exclusions)
    own = model.place_of(passport) if passport else None
    # A replaced passport is set aside in the folder that holds its model.
    holders = {"", dirname(own or ""), *map(dirname, components)}

    def is_passport(name: str) -> bool:
        parent, _, last = name.rpartition("/")
        is_aside = parent in holders and last.startswith(SIDE_FOLDER_PREFIX)
        is_usual = name == PASSPORT_FOLDER or is_aside
        return name == own or bool(
            is_usual and model.path and holds_only_passport(model.path / name)
        )

    def keep(name: str, is_folder: bool) -> bool:
        if name in components:
            return False
        if is_folder:
            listing.folders.append(name)
        is_apart = is_folder and (is_passport(name) or model.is_system_folder(name))
        if is_apart or left_out_by_default(name, is_folder):
            listing.left_out.append(name)
        elif exclusions and (patterns := globs.matching(name, is_folder)):
            listing.excluded[name] = patterns
        else:
            return True
        return False

    listing.files = dict.fromkeys(model.names(keep))
    listing.left_out.sort()
    return listing


@dataclass(frozen=True)
class Comparison:
    """A model's names against the signed ones. No bytes have been read."""

    listing: Listing[Source]
    # The signed files that are there, in the order of the manifest.
    present: dict[str, ModelFile]
    added: list[str]


def compare_names(
    model: Source,
    manifest: Manifest,
    passport: Source | None,
    signed_as: str | None = None,
    components: Collection[str] = (),
) -> Comparison:
    """Tell the signed files from added ones. `signed_as` is a one-file model's signed name."""
    try:
        listing = list_model(model, manifest.exclusions, passport, components)
    except Unhashable as error:  # Signing refuses such an entry, so it was added later.
        raise NotAuthentic(ADDED(error.reasons[0].message)) from None
    signed = manifest.files
    names = listing.files if signed_as is None else [signed_as]
    present = {
        name: file for name, file in signed.items() if name in names or name in model.markers
    }
    holders = {"", *(f"{dirname(path)}/" for path in components)}

    def is_of_passport(name: str) -> bool:
        return any(is_passport_file(name[len(top) :]) for top in holders if name.startswith(top))

    return Comparison(
        listing,
        present,
        added=[name for name in names if name not in signed and not is_of_passport(name)],
    )
