"""What every later statement shares: opening its passport, signing it, and storing it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path

from attest.authentic.public_keys import KeySource
from attest.authentic.trusted import Trust, TrustOptions, unchecked
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.common.version import TOOL
from attest.core.decision.case import Case
from attest.core.decision.history import UNPUBLISHED
from attest.core.decision.results import Endorsed, EndorsementItem, noted
from attest.core.formats.endorsement import ENDORSEMENT_TYPE, EndorsementPredicate, Said
from attest.core.formats.identity import SHORTEST_PREFIX, Signer, SigningTime, names_digest
from attest.core.formats.passport import Endorsement, Passport, check_room
from attest.core.formats.statement import write_statement
from attest.disk.passport_layout import BUNDLE, ENDORSEMENTS, REPLY_SUFFIX
from attest.disk.paths import StrPath, as_path, inside
from attest.disk.settings import load_policy
from attest.operations.clock import now
from attest.operations.history import History
from attest.operations.reply_file import Files, Reply, parts_below, reply_beside
from attest.operations.request import Request
from attest.passports.locating import as_passport, locate
from attest.passports.opening import open_case, open_unverified
from attest.readers.evidence_files import EvidenceFile, passport_files
from attest.signing.bundles import BundleSigner
from attest.signing.choosing import SigningOptions, open_signer
from attest.signing.publishing import publish_endorsement
from attest.sources.archive import Archive, archive_format
from attest.sources.local import Local

REPLY_WRITTEN = Code(
    "reply-written",
    "note",
    "The passport came in a PDF or a ZIP, so what was signed is in a reply beside it.",
    "Send that file to the provider, who adds it with `attest endorse MODEL --add FILE`, or to "
    "whoever keeps the log, for `attest publish FILE`.",
)
REPLY_BY_ANOTHER = Code(
    "reply-by-another",
    "note",
    "You did not sign this release, so this step counts only where a policy lets you release.",
)
_WHETHER = "Whether it counts is for each verifier's policy to say."


@dataclass(frozen=True, kw_only=True)
class LaterRequest(Request):
    """Which passport a later statement is about, who signs it, and where it goes."""

    model: StrPath | None
    signing: SigningOptions
    passport: StrPath | None = None
    out: StrPath | None = None
    policy: StrPath | None = None
    private: StrPath | None = None
    log: StrPath | None = None
    log_key: KeySource | None = None


class Endorser:
    """Adds statements to one passport, whoever signed that."""

    def __init__(self, request: LaterRequest) -> None:
        self._request, self.model = request, request.model
        self.path = locate(request.model, request.passport)
        if request.passport is None and not self.path.exists() and _is_archive(request.model):
            self.path, self.model = Path(request.model or ""), None
        self.policy, self.at = load_policy(request.policy), now()
        self.source = as_passport(Local(self.path, "the passport"))
        self.case = open_unverified(self.source)
        self.reply: Reply | None = None
        if isinstance(self.source, Archive):
            out = reply_beside(self.path) if request.out is None else as_path(request.out, "--out")
            if self.model is not None and inside(out, Path(self.model)) is not None:
                cause = f"{out} lies in the model, which would then differ from what was signed."
                raise InputError(cause, "Give --out a file outside it.")
            self.reply = Reply(out, self.passport, self.source)
            self.case = replace(self.case, passport=self.reply.passport)
        elif not self.path.is_dir():
            raise InputError(f"{self.path} is not a passport folder.", "Endorse the folder itself.")
        elif request.out is not None:
            raise InputError("--out is for a passport in a PDF or a ZIP.", "Leave out --out.")

    @property
    def passport(self) -> Passport:
        """The passport as it was read."""
        return self.case.passport

    @cached_property
    def signer(self) -> BundleSigner:
        """What signs."""
        return open_signer(self._request.signing)

    @cached_property
    def trust(self) -> Trust:
        """The signers that the policy names."""
        options = TrustOptions(trusted_root=self._request.signing.trust_config)
        return Trust(options, self.policy.signers)

    @cached_property
    def by(self) -> Signer:
        """Who signs, under the name that the policy gives them."""
        return self.trust.add(self.signer.public_key or self.signer.signer)

    def is_by(self, signer: Signer) -> bool:
        """Whether this signer is the one who signs now."""
        return self.by.is_same_as(signer if signer.name else self.trust.weigh(signer))

    def doubts_on_reply(self, first: Endorsement | None) -> list[Reason]:
        """A note if this signer neither opened the thread that they add to, nor released."""
        is_known = first is None or self.is_by(first.signer) or self.is_by(self.passport.signer)
        return [] if is_known else [REPLY_BY_ANOTHER()]

    @cached_property
    def known(self) -> Case:
        """The case with the endorsements that only the log holds, if a log is named."""
        request = self._request
        logged = History(request.log, request.log_key, self.policy, self.trust, self.at).releases
        return logged.joined(self.case) if logged else self.case

    def named(self, flag: str, given: str, what: str) -> Endorsement:
        """The one refusal, incident or finding that the start of a digest names."""
        all_known = self.known.passport.endorsements
        own = [
            one for one in all_known if one.predicate.carries == what and not one.predicate.follows
        ]
        if len(found := [one for one in own if names_digest(given, one.digest)]) != 1:
            known = some([one.digest[:12] for one in own], 10) or "there are none"
            raise InputError(
                f"{flag} {given} names {len(found)} of this passport's {what}s.",
                f"Give at least {SHORTEST_PREFIX} digits of one digest: {known}. "
                "For one that only a log holds, pass --log and --log-key. For one about an earlier "
                "passport of these weights, give that passport's PDF as --passport, or the folder "
                "in which `sign --force` kept it.",
            )
        return found[0]

    def draft(self, said: Said, pieces: Sequence[EvidenceFile] = ()) -> Endorsement:
        """An endorsement as it will be once it is signed."""
        predicate = EndorsementPredicate(
            **said.said(),
            signed_at=self.at,
            tool=TOOL,
            nonce=os.urandom(16).hex(),
            evidence=tuple(piece.evidence.entry for piece in pieces),
            after=self.passport.newest_endorsements(),
        )
        time = SigningTime(claimed=self.at, proven=self.at if self.signer.proves_time else None)
        evidence = tuple(piece.signed for piece in pieces)
        return Endorsement(sha256(self._payload(predicate)), predicate, self.by, time, evidence)

    def _payload(self, predicate: EndorsementPredicate) -> bytes:
        return write_statement(ENDORSEMENT_TYPE, "passport", self.passport.digest, predicate)

    def sign(
        self,
        drafts: Sequence[Endorsement],
        notes: Sequence[Reason],
        pieces: Sequence[EvidenceFile] = (),
    ) -> Endorsed:
        """Sign the drafts and store them."""
        check_room(self.passport, [piece.signed for piece in pieces], len(drafts))
        # All are signed first, so that a signer who fails leaves none written.
        files = {
            one.digest: {
                **passport_files(pieces),
                BUNDLE: self.signer.sign(self._payload(one.predicate)),
            }
            for one in drafts
        }
        time = SigningTime(claimed=self.at)
        listed = [replace(one, signer=self.signer.signer, time=time) for one in drafts]
        return self._store(listed, files, notes)

    def add(self, given: StrPath) -> Endorsed:
        """Copy in the endorsements that another copy of the passport has, such as a reply."""
        file = Local(path := as_path(given, "--add"), "--add")
        if not ((path / BUNDLE).is_file() or (path.is_file() and archive_format(file))):
            cause = f"{path} is no reply, and no other copy of a passport."
            raise InputError(cause, f"Give --add the file NAME{REPLY_SUFFIX}, as it was sent.")
        source = as_passport(file)
        other = open_case(source, unchecked, self.trust.check, allow_withheld=True).passport
        if other.digest != self.passport.digest:
            raise InputError(
                f"{source.label} is about the passport {other.digest[:12]}, and this one is "
                f"{self.passport.digest[:12]}.",
                "If the model was signed again since, ask for a reply to a new report. `attest "
                "publish` takes this one to the log, where its bad news counts for these weights.",
            )
        held = {one.digest for one in self.passport.endorsements}
        new = {one.digest: one for one in other.endorsements if one.digest not in held}
        if not new:
            raise InputError(
                f"This passport has every endorsement of {source.label} already.",
                "There is nothing to add.",
            )
        evidence = [piece for one in new.values() for piece in one.evidence]
        if lacking := [
            one.entry.file for one in evidence if one.withheld and not one.entry.private
        ]:
            cause = f"{source.label} lacks the original of {some(lacking)}."
            raise InputError(cause, "Add a copy that has it first, or take this one to the log.")
        check_room(self.passport, evidence, len(new))
        # Each goes in after those that it names, so the passport is whole at every moment.
        order = TopologicalSorter({digest: one.predicate.after for digest, one in new.items()})
        added = [new[digest] for digest in order.static_order() if digest in new]
        files = {digest: parts_below(f"{ENDORSEMENTS}/{digest}/", other, source) for digest in new}
        return self._store(added, files, ())

    def _store(
        self,
        added: Sequence[Endorsement],
        files: Mapping[str, Files],
        notes: Sequence[Reason],
    ) -> Endorsed:
        if self.reply:
            self.reply.write(files)
            paths = [self.reply.path]
            last = REPLY_WRITTEN(f"Only {self.reply.path} holds this. {REPLY_WRITTEN.remedy}")
        else:
            paths = [
                publish_endorsement(self.path, one.digest, files[one.digest], self._check_current)
                for one in added
            ]
            text = "This is not yet published: other copies of the passport do not hold it."
            last = UNPUBLISHED(f"{text} {UNPUBLISHED.remedy}")
        listed = tuple(
            EndorsementItem(
                **one.predicate.said(),
                digest=one.digest,
                type=one.predicate.carries,
                signer=one.signer,
                time=one.time,
                counts=False,
                note=_WHETHER,
            )
            for one in added
        )
        return Endorsed(
            passport_digest=self.passport.digest,
            endorsement=listed[0],
            path=str(paths[0]),
            endorsements=listed,
            paths=tuple(map(str, paths)),
            evidence=(),
            **noted([*notes, last]),
        )

    def _check_current(self) -> None:
        """Raise if the folder no longer holds the passport that is being endorsed."""
        bundle = Local(self.path, "the passport").read(BUNDLE, limits.BUNDLE_BYTES)
        if sha256(unchecked(bundle, BUNDLE).payload) != self.passport.digest:
            raise InputError(
                f"The passport at {self.path} was replaced while this endorsement was being made.",
                "Look at the new passport, and endorse it if you agree.",
            )


def _is_archive(given: StrPath | None) -> bool:
    """Whether a file is a packed passport. The name decides, since weights may be ZIPs too."""
    path = Path(given or "")
    return path.suffix.lower() in (".pdf", ".zip") and path.is_file()
