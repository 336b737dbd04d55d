"""What a new passport takes from earlier releases: its lineage, and reviews of unchanged code."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.errors import NotAuthentic
from attest.core.decision.case import Case
from attest.core.formats.manifest import Manifest
from attest.core.formats.passport import DAMAGED, Passport
from attest.core.formats.statement import Ancestor, CarriedEndorsement
from attest.disk.passport_layout import BUNDLE, ENDORSEMENTS
from attest.disk.paths import StrPath
from attest.operations.carrying import Legacy
from attest.passports.locating import passport_at
from attest.passports.opening import open_unverified
from attest.readers.model_card import read_card
from attest.sources.source import Source
from attest.sources.urls import open_source


class Parent(NamedTuple):
    """A release that --parent names. `place` is its model or its passport."""

    place: Source
    passport: Source
    case: Case

    @classmethod
    def at(cls, given: StrPath) -> "Parent":
        """The parent at a path or a URL, whoever signed it."""
        passport = passport_at(place := open_source(given, "--parent"))
        return cls(place, passport, open_unverified(passport))

    def lineage(self) -> Iterator[Ancestor]:
        """It and its own ancestors, as its child names them."""
        passport, release = self.case.passport, self.case.passport.predicate.release
        licence = release.licence or read_card(self.place, passport.manifest).licence
        said = release.model_dump(include={"name", "version"})
        yield Ancestor(passport=passport.digest, **said, licence=licence, generation=1)
        for ancestor in passport.predicate.known_ancestors:
            yield ancestor.model_copy(update={"generation": ancestor.generation + 1})


def with_parents(legacy: Legacy, parents: Sequence[Parent]) -> Legacy:
    """Naming other parents does not undo a descent that was signed before."""
    if not parents:
        return legacy
    named = (ancestor for parent in parents for ancestor in parent.lineage())
    former = (
        one.model_copy(update={"generation": max(one.generation, 2)}) for one in legacy.lineage
    )
    nearest: dict[str, Ancestor] = {}
    for ancestor in sorted((*named, *former), key=lambda ancestor: ancestor.generation):
        nearest.setdefault(ancestor.passport, ancestor)
    limits.check_count("The lineage", len(nearest), limits.ANCESTORS, "ancestors")
    digests = [digest for parent in parents for digest in parent.case.lineage()]
    ancestors = dict.fromkeys((*digests, *list(nearest)[1:], *legacy.ancestors))
    return replace(legacy, lineage=tuple(nearest.values()), ancestors=tuple(ancestors))


def with_reviews(
    legacy: Legacy, earlier: Iterable[tuple[Source, Passport]], model: Manifest, at: datetime
) -> Legacy:
    """Carry each waiver that names a file by its digest, if this model has that very file."""
    held, files = {later.digest: later for later in legacy.endorsements}, dict(legacy.files)
    for source, passport in earlier:
        # The reviewed code may be what it was withdrawn for.
        if any(later.predicate.withdrawal for later in passport.endorsements):
            continue
        for later in passport.endorsements:
            waiver, name = later.predicate.waiver, f"{ENDORSEMENTS}/{later.digest}/{BUNDLE}"
            if waiver and waiver.is_for(model.files) and waiver.expires > at and name not in files:
                files[name] = data = source.read(name, limits.BUNDLE_BYTES)
                if sha256(data) != passport.parts[name]:
                    raise NotAuthentic(DAMAGED(f"{name} changed after it was read.", name))
                carried = CarriedEndorsement(digest=later.digest, by_releaser=False)
                held[later.digest] = replace(later, carried=carried)
    return replace(legacy, endorsements=tuple(held.values()), files=files)
