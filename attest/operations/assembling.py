"""Putting a system together for `sign`, `run` and `init`: its own files, and its components."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import basename, join

from attest.authentic.parts import CheckBundle
from attest.authentic.trusted import unchecked
from attest.authentic.workers import Progress
from attest.core.common.base import sha256
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError, NotAuthentic, about
from attest.core.common.validation import validate
from attest.core.decision.case import Case
from attest.core.evidence.policy import Policy
from attest.core.formats.exclusions import (
    PASSPORT_FOLDER,
    SIDE_FOLDER_PREFIX,
    Exclusions,
    left_out_by_default,
)
from attest.core.formats.release_file import OfferedComponent, ReleaseFile
from attest.core.formats.system import Component, passport_path
from attest.disk.passport_layout import BUNDLE, SUMS
from attest.disk.paths import StrPath, as_path, beside, inside
from attest.disk.settings import read_toml
from attest.models.copies import Leeway
from attest.models.hashed import HashedModel, hash_model
from attest.models.systems import check_model
from attest.operations.model_names import own_name
from attest.passports.components import Place, locate_components, own_passport, with_own_passports
from attest.passports.opening import check_nesting, open_case
from attest.passports.packing import pack
from attest.sources.local import Local
from attest.sources.source import Source
from attest.sources.urls import is_url, open_remote

_AS_SIGNED = (
    "Restore the component as it was signed, or sign it again. A folder with a passport of its own "
    "is a component, unless --exclude leaves the whole folder out."
)


@dataclass(frozen=True)
class Description:
    """`attest.toml` with where it lies, or an empty one."""

    file: ReleaseFile
    path: Path | None

    @classmethod
    def read(cls, given: StrPath | None) -> "Description":
        """The file that --release names."""
        if given is None:
            return cls(ReleaseFile(), None)
        path = as_path(given, "--release")
        return cls(validate(ReleaseFile, read_toml(path)[0], str(given)), path)


@dataclass(frozen=True)
class Part:
    """A component whose files were found to be as signed."""

    entry: Component
    case: Case
    place: Place
    # Its passport, as the system's will carry it.
    packed: bytes


def assemble(
    model: Path,
    described: Description,
    exclusions: Sequence[str],
    passport: Path | None,
    jobs: int | None,
    progress: Progress | None,
    check: CheckBundle = unchecked,
    policy: Policy | None = None,
) -> tuple[HashedModel, list[Part]]:
    """Hash a model or a system. Each component's files are checked against its own passport."""
    found = dict(_signed_parts(model, Exclusions(exclusions), passport))
    offers, parts = _offers(model, described, found), list[Part]()
    for name, (offer, source, place) in offers.items():
        with about(f"Component {name}"):
            own = (policy or Policy()).for_component(name)
            case, where = _opened(source, check)
            try:
                leeway = Leeway.of(own, case).strict()
                extent = check_model(source, case, where.passport, leeway, jobs, progress)
            except NotAuthentic as error:
                raise InputError(error.reasons[0].message, _AS_SIGNED) from None
        signed = case.passport
        packed = pack(where.passport, signed)
        said = {
            "name": name,
            "role": offer.role or basename(name),
            "passport": signed.digest,
            "model": signed.model_digest,
            "deciding": case.inventory.deciding_digest,
            "attachment": sha256(packed),
        }
        entry = validate(Component, said | place, f"The component {name}")
        parts.append(Part(entry, replace(case, extent=extent), where, packed))
        check_nesting(sum(len(part.case.tree()) for part in parts), _depth(case) + 1)
    apart = {*found, *found.values()}
    hashed = hash_model(model, exclusions, passport, jobs, progress, apart)
    placed = (part.case.passport.manifest.placed_at(p) for part in parts if (p := part.entry.path))
    manifest = replace(
        hashed.manifest,
        components=tuple(part.entry for part in parts),
        hosted=described.file.release().hosted,
        inside={path: file for files in placed for path, file in files.items()},
    )
    return replace(hashed, manifest=manifest), parts


def holds_components(folder: Path) -> bool:
    """Whether a folder other than the working one is a system, by the passports at its top."""
    return inside(Path(), folder) is None and any(folder.glob(f"*/{PASSPORT_FOLDER}/{BUNDLE}"))


def _signed_parts(model: Path, globs: Exclusions, own: Path | None) -> Iterator[tuple[str, str]]:
    """The outermost folders and files that have a passport of their own, each with its path."""
    # A link that leads up, or back to a folder, is not followed. Listing the model refuses it.
    seen = set(map(str, (model.resolve(), *model.resolve().parents)))
    own_place = own and inside(own, model)
    for top, folders, files in os.walk(model, followlinks=True):
        here = Path(top).relative_to(model).as_posix().removeprefix("." * (top == str(model)))
        entered = []
        for name in sorted(folders):
            path, stem = join(here, name), name.removesuffix(f".{PASSPORT_FOLDER}")
            if name.startswith(SIDE_FOLDER_PREFIX) or path == PASSPORT_FOLDER:
                continue
            part, shape = (join(here, stem), "file") if stem in files else (path, "folder")
            if left_out_by_default(path, True) or globs.matching(part, shape == "folder"):
                continue
            place = passport_path(part, shape)
            if place != own_place and _is_signed(model / part, model / place):
                yield part, place
            elif (real := os.path.realpath(model / path)) not in seen:
                seen.add(real)
                entered.append(name)
        folders[:] = entered


def _is_signed(part: Path, passport: Path) -> bool:
    """A damaged passport counts. One that lies alone in its folder is only a kept copy."""
    is_passport = any(os.path.lexists(passport / name) for name in (BUNDLE, SUMS))
    return is_passport and (part.is_file() or os.listdir(part) != [PASSPORT_FOLDER])


# What the signer says of a component, its files, and the fields that give its place.
_Offer = tuple[OfferedComponent, Source, dict[str, str]]


def _offers(model: Path, described: Description, found: dict[str, str]) -> dict[str, _Offer]:
    """By name, the components that `[[components]]` lists, and then the others in the folder."""
    listed: list[tuple[str, _Offer]] = []
    for offer in described.file.components:
        if is_url(offer.path):
            name = basename(offer.path.rstrip("/"))
            listed.append((offer.name or name, (offer, open_remote(offer.path), {})))
            continue
        path = beside(described.path, offer.path)
        if (inner := inside(path, model)) is not None and inner not in found:
            raise InputError(
                f"{described.path}: the component {offer.path} is in the system's folder, and is "
                "excluded, lies in another component or has no passport of its own.",
                "Sign it by itself first. Paths are relative to that file.",
            )
        near = inside(path, model.resolve().parent)
        place = {"path": inner} if inner else {"beside": near} if near not in (None, ".") else {}
        name = offer.name or inner or encodable(basename(own_name(path)))
        listed.append((name, (offer, Local(path, "the component"), place)))
    named = {place.get("path") for _, (_, _, place) in listed}
    for name in sorted(found.keys() - named):
        source = Local(model / name, "the component")
        listed.append((name, (OfferedComponent(path=name), source, {"path": name})))
    offers = dict(listed)
    if len(offers) < len(listed):
        cause = f"{described.path} gives two components one name."
        raise InputError(cause, "List each once, with a `name` of its own.")
    return offers


def _opened(source: Source, check: CheckBundle) -> tuple[Case, Place]:
    passport = own_passport(source)
    case = open_case(passport, check, check, allow_withheld=True)
    place = locate_components(case, source, passport)
    return with_own_passports(case, place, check, check, may_withhold=True), place


def _depth(case: Case) -> int:
    return max((_depth(part) + 1 for part in case.components), default=0)
