"""Publishing: appending a passport with its endorsements, or a receipt, to the release log."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial

from attest.authentic.bundle import parse_bundle
from attest.authentic.trusted import unchecked
from attest.core.common import limits
from attest.core.common.base import Frozen
from attest.core.common.errors import InputError
from attest.core.decision.case import Case
from attest.core.formats.log_entries import Entry, LoggedEndorsement, LoggedPassport, LoggedReceipt
from attest.core.formats.passport import SignedEvidence
from attest.disk.passport_layout import BUNDLE, ENDORSEMENTS
from attest.disk.paths import StrPath
from attest.log.reading import read_checkpoint
from attest.log.storage import open_storage
from attest.log.tree import Tree
from attest.log.writing import Writer
from attest.operations.clock import now
from attest.passports.components import locate_components, with_own_passports
from attest.passports.locating import has_passport, passport_at
from attest.passports.opening import open_unverified
from attest.passports.packing import pack
from attest.passports.receipts import receipt_at
from attest.signing.choosing import Key, open_key
from attest.signing.key_file import Password
from attest.sources.archive import archive_format
from attest.sources.source import Source
from attest.sources.urls import open_source

# What to call it, its file, and what makes its entry from a time and the file's digest.
_Item = tuple[str, bytes, Callable[..., Entry]]


class Published(Frozen):
    """The result of `publish`: what this call appended, and what the log already held."""

    origin: str
    size: int
    added: tuple[str, ...]
    already: tuple[str, ...]
    # The components whose own passports were not found, so later endorsements did not go in.
    as_signed: tuple[str, ...] = ()


def publish(model: StrPath, *, log: StrPath, key: Key, password: Password = None) -> Published:
    """Append a model's passport and endorsements, or a receipt, once each. `key` is the log's.

    A system's components go in with it. No original enters the log.
    Nothing is judged here: each verifier does that.
    """
    place, storage = open_source(model, "the model"), open_storage(log)
    origin, copies = read_checkpoint(storage)[2].origin, list[str]()
    if place.path and (found := receipt_at(place.path)):
        data, receipt = found
        said = receipt.model_dump(include={"deployment", "stage", "issued"})
        said |= {"passport": receipt.passport_digest, "allowed": receipt.decision == "allowed"}
        items: Iterable[_Item] = [("receipt", data, partial(LoggedReceipt, **said))]
    elif place.path and place.path.is_file() and not (has_passport(place) or archive_format(place)):
        cause = f"{place.label} is neither a whole receipt nor a model with a passport."
        raise InputError(cause, "Name a signed model, its passport's folder, or a receipt.")
    else:
        case = open_unverified(source := passport_at(place))
        where = locate_components(case, place if has_passport(place) else None, source)
        case = with_own_passports(case, where, unchecked, unchecked, may_withhold=True)
        releases = list(zip(case.tree(), where.tree(), strict=True))
        for own, _ in releases:
            if (named := own.passport.predicate.log) not in (None, origin):
                whose = "The passport" if own is case else f"The component {own.title}"
                cause = f"{whose} names the log {named}, and {storage.label} is {origin}."
                raise InputError(cause, "Publish it there, or sign it again with this --log.")
        copies += (own.title for own, at in releases[1:] if at.is_copy)
        # Components come first, so that no verifier finds a system without them.
        items = [one for own, at in reversed(releases) for one in _statements(own, at.passport)]
    writer = Writer(storage, open_key(key, password), now)
    writer.append(lambda *_: ())  # A wrong key stops here, before anything is stored.
    stored = list({data: (label, writer.store(data), make) for label, data, make in items}.values())
    added: list[str] = []

    def absent(tree: Tree, time: datetime) -> list[Entry]:
        new = [item for item in stored if writer.position_of(tree, item[1]) is None]
        added[:] = [label for label, _, _ in new]
        return [make(time=time, object=digest) for _, digest, make in new]

    size = writer.append(absent).size
    already = tuple(label for label, _, _ in stored if label not in added)
    return Published(
        origin=origin, size=size, added=tuple(added), already=already, as_signed=tuple(copies)
    )


def _statements(case: Case, source: Source) -> Iterator[_Item]:
    """The passport with what it carried over, and then each endorsement of its own."""
    passport, release = case.passport, case.passport.predicate.release

    def item(
        label: str, make: Callable[..., Entry], names: set[str], evidence: Iterable[SignedEvidence]
    ) -> _Item:
        found = [name for name in names if name.endswith(BUNDLE)]
        bundles = [source.read(name, limits.BUNDLE_BYTES) for name in sorted(found, reverse=True)]
        records = (case.evidence(piece).record for piece in evidence)
        bundles += (part.bundle.encode() for record in records for part in record.embedded())
        digests = [parse_bundle(bundle, label).signature_digest for bundle in bundles]
        said = {"passport": passport.digest, "signatures": tuple(digests[: limits.LOGGED_DIGESTS])}
        return label, pack(source, passport, names), partial(make, **said)

    held = (
        one
        for one in passport.endorsements
        if f"{ENDORSEMENTS}/{one.digest}/{BUNDLE}" in passport.parts
    )
    own = [later for later in held if not later.carried]
    parts = {
        later.digest: {n for n in passport.parts if n.startswith(f"{ENDORSEMENTS}/{later.digest}/")}
        for later in own
    }
    logged = partial(
        LoggedPassport,
        model=passport.model_digest,
        name=release.name,
        version=release.version,
        weights=case.inventory.short_weights,
    )
    rest = set(passport.parts).difference(*parts.values())
    yield item(f"passport {passport.digest[:12]}", logged, rest, passport.evidence)
    for later in own:
        label = f"{later.predicate.carries} {later.digest[:12]}"
        make = partial(LoggedEndorsement, endorsement=later.digest)
        yield item(label, make, parts[later.digest], later.evidence)
