"""Recording a serious incident, and each later step. No authority is notified."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, cast, get_args

from attest.authentic.public_keys import KeySource
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError
from attest.core.common.text import parse_time
from attest.core.decision.incidents import regimes_of
from attest.core.decision.results import Endorsed, IncidentItem
from attest.core.formats.endorsement import Said
from attest.core.formats.replies import CATEGORIES, DETAILS, FIRST_DAY, Category, Incident
from attest.disk.paths import StrPath
from attest.operations.endorsing import Endorser, LaterRequest
from attest.operations.private import keep, private_folder
from attest.operations.threads import Account, as_claimed, check_choice, checked_text, refuse_idle
from attest.signing.choosing import Key, SigningOptions
from attest.signing.key_file import Password

NOBODY_NOTIFIED = Code(
    "no-authority-notified",
    "note",
    "attest notifies no authority. Send each report yourself, and then say so with --reported.",
)
DETAILS_PRIVATE = Code(
    "incident-details-private",
    "note",
    "An incident's details are signed by digest, and kept in the private folder.",
)
Step = Literal["record", "update", "resolve", "final"]


@dataclass(frozen=True, kw_only=True)
class IncidentRequest(LaterRequest):
    """All that one step of an incident takes."""

    step: Step
    id: str | None = None
    title: str | None = None
    category: str | None = None
    aware: date | str | None = None
    reported: date | str | None = None
    resolved: date | str | None = None
    details: Mapping[str, str] = field(default_factory=dict)


def incident(
    step: Step,
    model: StrPath | None = None,
    *,
    key: Key | None = None,
    id: str | None = None,
    title: str | None = None,
    category: str | None = None,
    aware: date | str | None = None,
    reported: date | str | None = None,
    resolved: date | str | None = None,
    details: Mapping[str, str] | None = None,
    passport: StrPath | None = None,
    out: StrPath | None = None,
    private: StrPath | None = None,
    policy: StrPath | None = None,
    log: StrPath | None = None,
    log_key: KeySource | None = None,
    password: Password = None,
    sigstore: bool = False,
    identity_token: str | None = None,
    trust_config: StrPath | None = None,
    tsa: str | None = None,
) -> Endorsed:
    """Sign one step of a serious incident, as `attest incident` does. No authority is notified.

    `details` gives text by the name of its flag, as in `{"harm": ..., "root-cause": ...}`. The
    result's `incident` has the deadlines, and so has `incidents` in the result of `verify`.
    """
    signing = SigningOptions(key, password, sigstore, identity_token, trust_config, tsa)
    return sign_incident(IncidentRequest.of(locals(), signing=signing, details=details or {}))


def sign_incident(request: IncidentRequest) -> Endorsed:
    """Sign the step, and keep the text of its details in the private folder."""
    _check_usage(request)
    endorser, is_first = Endorser(request), request.step == "record"
    today = endorser.at.date()
    texts = {name: checked_text(f"--{name}", text) for name, text in request.details.items()}
    account = canonical(Account(salt=os.urandom(16).hex(), details=texts))
    first = (
        None if is_first else endorser.named("--id", checked_text("--id", request.id), "incident")
    )
    resolved = request.resolved or (today if request.step == "resolve" else None)
    said = Incident(
        step=request.step,
        of=first.digest if first else None,
        title=checked_text("--title", request.title) if is_first else None,
        category=cast(Category | None, request.category),
        aware=_day("--aware", request.aware, today),
        regimes=regimes_of(endorser.passport.predicate.release) if is_first else (),
        reported=_day("--reported", request.reported, today),
        resolved=_day("--resolved", resolved, today),
        account=sha256(account) if texts else None,
        details=tuple(name for name in DETAILS if name in texts),
    )
    draft = endorser.draft(Said(incident=said))
    incidents = as_claimed(endorser.known if first else endorser.case, endorser.at, draft).incidents
    (after,) = (one for one in incidents if one.id == (said.of or draft.digest))
    _check_step(said, after)

    notes: list[Reason] = [NOBODY_NOTIFIED()]
    if said.account:
        folder = private_folder(request.private, endorser.model, endorser.path)
        keep(folder, {said.account: account})
        text = f"The details are kept in {folder}, and only their digest is signed."
        notes.append(DETAILS_PRIVATE(f"{text} The title, the category and the days are public."))
    notes += endorser.doubts_on_reply(first)
    return endorser.sign([draft], notes).model_copy(update={"incident": after})


def _check_usage(request: IncidentRequest) -> None:
    step = request.step
    check_choice("The step", step, get_args(Step))
    refuse_idle(step, {"--id": request.id} if step == "record" else {"--title": request.title})
    refuse_idle(step, {} if step == "resolve" else {"--resolved": request.resolved})
    for name in request.details:
        check_choice("The detail", name, DETAILS)
    if step == "record" or request.category is not None:
        check_choice("--category", request.category, CATEGORIES)
    needs = {"record": ("--aware", request.aware), "final": ("--reported", request.reported)}
    if step in needs and needs[step][1] is None:
        raise InputError(f"`{step}` needs {needs[step][0]}.", "Give the day.")


def _day(flag: str, given: date | str | None, today: date) -> date | None:
    if given is None:
        return None
    if not FIRST_DAY <= (day := parse_time(given, flag).date()) <= today:
        raise InputError(
            f"{flag} is {day}, and today is {today} in UTC.",
            f"Give a day from {FIRST_DAY} up to today.",
        )
    return day


def _check_step(said: Incident, after: IncidentItem) -> None:
    """Raise if a step says nothing, or would not do what its signer means it to."""
    if not (said.category or said.aware or said.reported or said.resolved or said.details):
        raise InputError("The update says nothing.", "Give --reported, or a detail such as --harm.")
    if said.aware and said.aware > after.aware:
        cause = f"It is on record as known since {after.aware}, and no update moves that later."
        raise InputError(cause, "Leave out --aware, and explain the correction with --dates.")
    if said.reported and said.reported < after.aware:
        cause = f"--reported is before {after.aware}, when the incident became known."
        raise InputError(cause, "Give the day on which the report was sent, or correct --aware.")
    if said.step == "resolve" and not after.resolved:
        raise InputError("Nothing says what was done about it.", "Say so with --response TEXT.")
    if said.step == "final" and not (
        after.resolved and said.reported and after.resolved <= said.reported
    ):
        cause = f"The final report follows the resolution, and there is none by {said.reported}."
        raise InputError(cause, "Run `attest incident resolve` first, or correct --reported.")
    if said.step == "final" and after.blank:
        flags = ", ".join(f"--{name}" for name in after.blank)
        raise InputError("The final report covers every detail.", f"Give {flags} too.")
