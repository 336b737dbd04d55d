"""Opening the passport that an argument names, be it a path or a URL."""

from pathlib import Path

from attest.authentic.trusted import unchecked
from attest.core.decision.passport import Passport
from attest.core.formats.exclusions import PASSPORT_FOLDER
from attest.disk.passport_layout import BUNDLE
from attest.disk.paths import StrPath, as_path
from attest.passports import remote
from attest.passports.opening import locate, open_store, other_passports
from attest.passports.reading import read_passport
from attest.passports.store import Store, is_url


def passport_of(model: StrPath | None, passport: StrPath | None) -> Store:
    """The passport that is named, or else the model's own."""
    given = model if passport is None else passport
    if not is_url(given):
        return open_store(locate(model, passport))
    found = remote.remote_at(given)
    return remote.own_passport(found) if passport is None else remote.as_store(found)


def passport_at(place: StrPath, what: str) -> Store:
    """For an argument that may name a passport or the model that has one."""
    if not is_url(place):
        path = as_path(place, what)
        inner = locate(path, None)
        return open_store(inner if inner.is_dir() else path)
    found = remote.remote_at(place)
    itself = remote.is_archive(found) or BUNDLE in found.files
    return remote.as_store(found) if itself else remote.own_passport(found)


def has_passport(place: StrPath) -> bool:
    """Whether this is a model with its passport in the usual place, and not a passport."""
    if not is_url(place):
        return locate(place, None).is_dir()
    found = remote.remote_at(place)
    return not remote.is_archive(found) and BUNDLE not in found.files


def read_at(place: StrPath, what: str) -> Passport:
    return unverified(passport_at(place, what))


def unverified(store: Store) -> Passport:
    """A passport that is whole, without asking who signed it. It can decide nothing."""
    return read_passport(store, unchecked, unchecked, allow_withheld=True)[0]


def others_near(model: StrPath | None, used: Store) -> list[Path | Store]:
    """The model's passports that were set aside, and its own if another is used."""
    if not is_url(model):
        return [*other_passports(model, used.path)] if model else []
    found = remote.remote_at(model)
    folders = [found.below(one) for one in (*remote.set_aside(found), PASSPORT_FOLDER)]
    return [remote.as_store(one) for one in folders if BUNDLE in one.files and one.url != used.url]


def read_unverified(path: Path) -> Passport:
    """The passport at exactly this path, without asking who signed it. It can decide nothing."""
    return unverified(open_store(path))
