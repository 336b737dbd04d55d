"""The passports and endorsements in a log, each judged under the reader's own trust."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from attest.authentic.bundle import BAD_SIGNATURE, Bundle
from attest.authentic.reading import read_endorsements
from attest.authentic.trusted import Trust, unchecked
from attest.core.common import limits
from attest.core.common.errors import Denied, NotAuthentic
from attest.core.decision.case import Case
from attest.core.decision.history import NOT_LOGGED
from attest.core.formats.identity import Signature
from attest.core.formats.log_entries import (
    LoggedEndorsement,
    LoggedPassport,
    LoggedStatement,
    name_key,
)
from attest.core.formats.passport import Endorsement
from attest.disk.passport_layout import ENDORSEMENTS
from attest.log.reading import Found, Log
from attest.passports.opening import open_case
from attest.passports.packing import unpack
from attest.sources.source import Source


class Releases:
    """A log's releases. Making one also lets `trust` date signatures by the log."""

    def __init__(self, log: Log, trust: Trust) -> None:
        self.log, self._trust = log, trust
        trust.logged_at = self._logged_at

    def _logged_at(self, bundle: Bundle) -> datetime | None:
        found = self.log.find(LoggedStatement, f"signature {bundle.signature_digest}")
        return min((one.time for one in found if one.position < self.log.vouched), default=None)

    def with_digest(self, *digests: str) -> list[Found[LoggedPassport]]:
        """The passports that have one of these digests, or whose model or weights have."""
        return list(self.log.find(LoggedPassport, *(f"release {digest}" for digest in digests)))

    def named(self, name: str | None) -> list[list[Found[LoggedPassport]]]:
        """The releases of this name in the order of their first entries, each with its passports.

        Signing the same weights again under the same version makes no new release.
        """
        releases: dict[object, list[Found[LoggedPassport]]] = {}
        for found in self.log.find(LoggedPassport, name_key(name)):
            releases.setdefault((found.entry.weights, found.entry.version), []).append(found)
        return list(releases.values())

    def of_same_weights(self, case: Case) -> Iterator[tuple[Source, Case]]:
        """The other passports of a case's weights, the newest first."""
        keys = [f"weights {digest}" for digest in case.inventory.short_weights]
        for _, _, entry in reversed(list(self.log.find(LoggedPassport, *keys))):
            if entry.passport != case.passport.digest:
                source, other = self.source(entry), self.open(entry)
                if case.inventory.shares_weights(other.inventory):
                    yield source, other

    def source(self, entry: LoggedStatement) -> Source:
        """The files that an entry names."""
        return unpack(self.log.read_object(entry.object), f"{entry.passport[:12]} in the log")

    def open(self, entry: LoggedPassport) -> Case:
        """A logged passport with all its logged endorsements. Its signer may be anyone."""
        return self.joined(self._alone(entry))

    def _alone(self, entry: LoggedPassport) -> Case:
        return open_case(self.source(entry), self._check, self._check, allow_withheld=True)

    def released(self, passports: Sequence[Found[LoggedPassport]]) -> Iterator[Case]:
        """Those of these passports whose signer may release, the newest first."""
        cases = (self.open(found.entry) for found in reversed(passports))
        return (case for case in cases if "release" in case.passport.signer.roles)

    def best_copy(self, digest: str) -> Source:
        """The files of the logged passport with this digest, under a good signature if any is."""
        if not (copies := [found.entry for found in self.with_digest(digest)]):
            raise Denied(NOT_LOGGED(f"The passport {digest[:12]} is not in the log."))
        return self.source(max(copies, key=lambda one: self._alone(one).passport.signer.roles))

    def joined(self, case: Case) -> Case:
        """The case with the endorsements that the log holds for its passport, and it lacks."""
        passport, files = case.passport, dict(case.logged_files)
        logged_at = dict(case.logged_at)
        for later, source, time in self._endorsements(case):
            logged_at[later.digest] = min(time, logged_at.get(later.digest, time))
            if (fuller := passport.joined([later])) is not passport:
                own = (name for name in source.names() if f"{ENDORSEMENTS}/{later.digest}" in name)
                files |= {name: source.read(name, limits.RECORD_BYTES) for name in own}
                passport = fuller
        return replace(case, passport=passport, logged_files=files, logged_at=logged_at)

    def _endorsements(self, case: Case) -> Iterator[tuple[Endorsement, Source, datetime]]:
        digest = case.passport.digest
        # Those that were carried over lie with the passport itself.
        if any(later.carried for later in case.passport.endorsements):
            for _, time, own in self.with_digest(digest):
                carried, source = self._alone(own).passport.endorsements, self.source(own)
                yield from ((later, source, time) for later in carried)
        for _, time, entry in self.log.find(LoggedEndorsement, f"endorses {digest}"):
            source = self.source(entry)
            yield from ((later, source, time) for later in self.endorsements_in(entry, source))

    def endorsements_in(
        self, entry: LoggedEndorsement, source: Source | None = None
    ) -> tuple[Endorsement, ...]:
        """The endorsement that an entry names."""
        return read_endorsements(source or self.source(entry), entry.passport, self._check)

    def _check(self, data: bytes, name: str) -> Signature:
        """Nothing can be taken out of a log, so a bad signature there is only nobody's."""
        try:
            return self._trust.check(data, name)
        except NotAuthentic as error:
            if error.reasons[0].code != BAD_SIGNATURE.name:
                raise
            return unchecked(data, name)
