"""Raising a finding about a release, answering it and closing it."""

from dataclasses import dataclass
from typing import Literal, get_args

from attest.authentic.public_keys import KeySource
from attest.core.common.codes import Code
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.decision.results import Endorsed
from attest.core.formats.endorsement import Said
from attest.core.formats.identity import SHORTEST_PREFIX
from attest.core.formats.passport import Passport
from attest.core.formats.release_file import PROVISIONS
from attest.core.formats.replies import Finding
from attest.disk.paths import StrPath
from attest.operations.endorsing import Endorser, LaterRequest
from attest.operations.threads import as_claimed, check_choice, checked_text, refuse_idle
from attest.signing.choosing import Key, SigningOptions
from attest.signing.key_file import Password

TEXT_IS_PUBLIC = Code(
    "finding-text-public",
    "note",
    "Whoever can read the passport or the log will be able to read this text.",
)
Step = Literal["raise", "answer", "close"]


@dataclass(frozen=True, kw_only=True)
class FindingRequest(LaterRequest):
    """All that one step of a finding takes."""

    step: Step
    person: str
    text: str
    id: str | None = None
    provision: str | None = None
    evidence: str | None = None


def finding(
    step: Step,
    model: StrPath | None = None,
    *,
    person: str,
    text: str,
    key: Key | None = None,
    id: str | None = None,
    provision: str | None = None,
    evidence: str | None = None,
    passport: StrPath | None = None,
    out: StrPath | None = None,
    policy: StrPath | None = None,
    log: StrPath | None = None,
    log_key: KeySource | None = None,
    password: Password = None,
    sigstore: bool = False,
    identity_token: str | None = None,
    trust_config: StrPath | None = None,
    tsa: str | None = None,
) -> Endorsed:
    """Raise, answer or close a finding, as `attest finding` does. Its text is public.

    The result's `finding` has its id and its state, and so has `findings` in that of `verify`.
    """
    signing = SigningOptions(key, password, sigstore, identity_token, trust_config, tsa)
    return sign_finding(FindingRequest.of(locals(), signing=signing))


def sign_finding(request: FindingRequest) -> Endorsed:
    """Sign the step."""
    check_choice("The step", request.step, get_args(Step))
    endorser, first = Endorser(request), None
    if request.step == "raise":
        refuse_idle("raise", {"--id": request.id})
    else:
        refuse_idle(
            request.step, {"--provision": request.provision, "--evidence": request.evidence}
        )
        first = endorser.named("--id", checked_text("--id", request.id), "finding")
    if first and request.step == "close" and not endorser.is_by(first.signer):
        raise InputError(
            f"That finding is by {first.signer.label}, and only its signer can close it.",
            "Reply with `attest finding answer`. If both keys are one person's, pass a --policy "
            "that names them so.",
        )
    if request.provision is not None:
        check_choice("--provision", request.provision, PROVISIONS)
    said = Finding(
        step=request.step,
        of=first.digest if first else None,
        person=checked_text("--person", request.person),
        text=checked_text("--text", request.text),
        provision=request.provision,
        evidence=None
        if request.evidence is None
        else _record(request.evidence, endorser.known.passport),
    )
    draft = endorser.draft(Said(finding=said))
    findings = as_claimed(endorser.known if first else endorser.case, endorser.at, draft).findings
    (after,) = (one for one in findings if one.id == (said.of or draft.digest))
    notes = [TEXT_IS_PUBLIC(), *endorser.doubts_on_reply(first)]
    return endorser.sign([draft], notes).model_copy(update={"finding": after})


def _record(given: str, passport: Passport) -> str:
    """The record of the one piece of evidence that a digest or a file's name means."""
    entries = [piece.entry for piece in passport.all_evidence()]
    found = {entry.record for entry in entries if given == entry.file or entry.has_digest(given)}
    if len(found) != 1:
        known = some([f"{entry.record[:12]} ({entry.file})" for entry in entries], 10)
        raise InputError(
            f"--evidence {given} names {len(found)} pieces of this passport's evidence.",
            f"Give its name, or {SHORTEST_PREFIX} digits of a digest: {known or 'there is none'}.",
        )
    return found.pop()
