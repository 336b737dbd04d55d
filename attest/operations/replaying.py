"""Deciding again as a PDF report did, from the inputs that it carries.

Whoever made the PDF chose those inputs, and nothing signs them. So the passport must be authentic
under the reader's own trust, and the reader must vouch for every other key that has a say.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common import limits
from attest.core.common.base import Digest, Frozen, Time, sha256
from attest.core.common.codes import CODES, Code, Reason
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.parsing import parse_json
from attest.core.common.text import decode, parse_time, shorten, some, utc
from attest.core.common.validation import validate
from attest.core.decision.case import Case, Extent
from attest.core.formats.identity import PolicySigners, Signer, bare_digest
from attest.core.formats.manifest import Hidden
from attest.core.formats.passport import DAMAGED
from attest.core.measure.paired import PairedChange
from attest.disk.passport_layout import BUNDLE
from attest.disk.paths import StrPath
from attest.disk.settings import PolicyFile, load_policy, parse_policy
from attest.log.extract import Extract
from attest.log.storage import open_storage
from attest.operations.history import History
from attest.passports.packing import unpack
from attest.sources.archive import INPUTS_NAME, POLICY_NAME, Archive
from attest.sources.source import Source

AS_REPORTED = Code(
    "as-reported",
    "note",
    "This repeats a report's decision: at its time, under the policy that its maker chose, and "
    "with the log as it was then. It says nothing of today.",
    about_copy=True,
)
UNCONFIRMED = Code(
    "signer-unconfirmed",
    "error",
    "A report's decision rests on a key or identity that the reader has not vouched for.",
    "Ask its owner for the key's SHA-256, and pass that as --confirm. For a keyless signer, pass "
    "--identity and --issuer.",
)

INDEX, BASELINE = "inputs.json", "baseline.zip"
_REMAKE = "Use the PDF as `attest report` wrote it."


def parent_name(number: int) -> str:
    """Where a parent's passport lies among the inputs. They count from 1."""
    return f"parents/{number}.zip"


class Observed(Frozen):
    """What the report's maker found around one release, and a reader of the PDF cannot see."""

    absent: tuple[str, ...] = ()
    hidden: tuple[Hidden, ...] = ()
    # The reasons from other passports, and those from a base model's files.
    elsewhere: tuple[Reason, ...] = ()
    of_bases: tuple[Reason, ...] = ()

    @field_validator("elsewhere", "of_bases")
    @classmethod
    def _have_known_codes(cls, reasons: tuple[Reason, ...]) -> tuple[Reason, ...]:
        if unknown := [reason.code for reason in reasons if reason.code not in CODES]:
            raise ValueError(f"this release of attest does not know {shorten(some(unknown))}")
        return reasons


class LogInputs(Frozen):
    """The log's key as PEM and, by their names in a log, its checkpoint and cosignatures."""

    key: str
    notes: dict[str, str]


class Inputs(Frozen):
    """`inputs.json`: what a report's decision used, besides the passport and the policy."""

    format: Literal["urn:attest:report-inputs:v1"] = "urn:attest:report-inputs:v1"
    at: Time
    # The last of the policy's dates of retirement that had passed when the report was made.
    retired_by: Time | None
    # What was trusted by argument: keys as PEM, and identities with their issuers.
    keys: tuple[str, ...]
    identities: tuple[tuple[str, str], ...]
    # The policy's digest, unless it was the built-in one, and each key under the name it has there.
    policy: Digest | None
    policy_keys: dict[str, str]
    baseline: Literal["none", "attached"] | None
    parents: Annotated[int, Field(ge=0, le=limits.ANCESTORS)]
    log: LogInputs | Literal["none"] | None
    # By the full name of each component. The release itself has the empty name.
    observed: dict[str, Observed]
    # By the digest of a record, how its items compare with the baseline's. This only informs.
    paired: dict[str, tuple[PairedChange, ...]]


class Replay:
    """A PDF's inputs, in the place of a verifier's arguments. `own` is whom the reader trusts."""

    def __init__(self, report: Source, own: TrustOptions, confirmed: Sequence[str]) -> None:
        if not (isinstance(report, Archive) and (pdf := report.pdf)):
            raise InputError(f"{report.label} is no PDF report.", "Leave out --as-reported.")
        self.report, self.own = report, Trust(own, PolicySigners())
        self._confirmed = {str(bare_digest(given)) for given in confirmed}
        if not self.own.has_signers():
            raise InputError(
                "--as-reported trusts no key for being in the PDF.",
                "Pass the signer's key as --key KEY.pub, or --identity with --issuer.",
            )
        self.own.check_release(self._read(report, BUNDLE, limits.BUNDLE_BYTES), BUNDLE)
        self._files = unpack(pdf.attachment(INPUTS_NAME), f"{INPUTS_NAME} in {report.label}")
        name = f"{INDEX} in {report.label}"
        index = parse_json(decode(self._read(self._files, INDEX, limits.RECORD_BYTES), name), name)
        self.inputs = inputs = validate(Inputs, index, name)
        self.policy_file = load_policy(None)
        if inputs.policy:
            self.policy_file = self._policy(pdf.attachment(POLICY_NAME))
        options = replace(
            own,
            keys=[pem.encode(errors="replace") for pem in inputs.keys],
            identities=[identity for identity, _ in inputs.identities],
            issuers=[issuer for _, issuer in inputs.identities],
        )
        then = inputs.retired_by or datetime.min.replace(tzinfo=UTC)
        self.trust = Trust(options, self.policy_file.signers, then)

    def _policy(self, data: bytes) -> PolicyFile:
        limits.check_size(POLICY_NAME, len(data), limits.SETTINGS_BYTES)
        if sha256(data) != self.inputs.policy:
            raise NotAuthentic(DAMAGED(f"{POLICY_NAME} is not the report's.", remedy=_REMAKE))
        policy = parse_policy(data, Path(POLICY_NAME))
        return replace(policy, keys=dict(self.inputs.policy_keys), names_files=False)

    @staticmethod
    def _read(files: Source, name: str, limit: int = limits.ARCHIVE_BYTES) -> bytes:
        if name not in files.names():
            raise NotAuthentic(DAMAGED(f"{files.label} lacks {name}.", name, _REMAKE))
        return files.read(name, limit)

    def time(self, given: datetime | str | None) -> datetime:
        """The report's time. Its log says nothing of any other."""
        if given is not None and parse_time(given, "--at") != self.inputs.at:
            raise InputError(
                f"{self.report.label} is as of {utc(self.inputs.at)}, and --at gives another time.",
                "To decide for another time, leave out --as-reported, and pass your own policy.",
            )
        return self.inputs.at

    def history(self, place: StrPath | None) -> History:
        """The log under the report's checkpoint. `place` supplies entries that are not attached."""
        log, rest = self.inputs.log, (self.policy_file, self.trust, self.inputs.at)
        if not isinstance(log, LogInputs):
            if place is not None:
                raise InputError("The report consulted no log.", "Leave out --log.")
            if log is None and self.policy_file.policy.log:
                raise NotAuthentic(DAMAGED("The report lacks its policy's log.", remedy=_REMAKE))
            return History(log, None, *rest)
        extract = Extract(log.notes, self._files, None if place is None else open_storage(place))
        return History(None, log.key.encode(errors="replace"), *rest, extract)

    def baseline(self) -> Source | None:
        """The passport that the report's maker gave as --baseline."""
        is_attached = self.inputs.baseline == "attached"
        return unpack(self._read(self._files, BASELINE), "in the report") if is_attached else None

    def parents(self) -> list[Source]:
        """The passports that the report's maker gave as --parent."""
        names = map(parent_name, range(1, self.inputs.parents + 1))
        return [unpack(self._read(self._files, name), f"the report's {name}") for name in names]

    def check_confirmed(self, heard: Sequence[Signer]) -> None:
        """Raise unless the reader vouches for each of these, and the report knows each such key."""
        if doubted := [one for one in heard if not self._is_vouched_for(one)]:
            labels = some([f"{one.name or 'a signer'} ({one.key or one.label})" for one in doubted])
            cause = f"The report's decision rests on {labels}, whom only the PDF vouches for."
            raise InputError(cause, UNCONFIRMED.remedy, UNCONFIRMED)
        # With another key under that person's name, their refusal would go unheard.
        known = {one.key for one in heard}
        for key in sorted(self._confirmed - known):
            if not self.trust.weigh(Signer(key=key)).is_heard:
                raise InputError(
                    f"--confirm {shorten(key, 80)} names no key that the report trusts.",
                    "Give all 64 digits. If they are right, it has another key for that person.",
                    UNCONFIRMED,
                )

    def _is_vouched_for(self, signer: Signer) -> bool:
        credential = Signer(key=signer.key, identity=signer.identity, issuer=signer.issuer)
        return signer.key in self._confirmed or bool(self.own.weigh(credential).roles)

    def as_observed(self, case: Case, partial: bool, has_bases: bool, name: str = "") -> Case:
        """The case with the bad news that only the report's maker could see.

        Files are taken to be absent only if `partial`, since that can set evidence aside.
        """
        seen = self.inputs.observed.get(name, Observed())
        components = tuple(
            self.as_observed(part, partial, has_bases, posixpath.join(name, entry.name))
            for entry, part in zip(case.passport.predicate.components, case.components, strict=True)
        )
        own = [reason for reason in case.elsewhere if reason.without_place() not in seen.elsewhere]
        of_bases = () if has_bases else seen.of_bases
        case = replace(case, components=components, elsewhere=(*seen.elsewhere, *own, *of_bases))
        if not (seen.absent or seen.hidden):
            return case
        inventory = case.inventory
        if partial and seen.absent:
            inventory = inventory.part(inventory.files.keys() - seen.absent)
        hidden = tuple(dict.fromkeys((*case.hidden, *seen.hidden)))
        return replace(case, extent=Extent(inventory, hidden=hidden))
