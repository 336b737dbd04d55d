"""Reading where a release's incidents and findings stand, and what recording either shares."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from attest.authentic.trusted import Trust
from attest.core.common import limits
from attest.core.common.base import Frozen, Time, added, sha256
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import parse_time
from attest.core.decision.case import Case
from attest.core.decision.endorsements import Standings, standings_of
from attest.core.decision.judging import context_of
from attest.core.decision.results import FindingItem, IncidentItem
from attest.core.evidence.policy import Policy
from attest.core.formats.passport import Endorsement
from attest.disk.paths import StrPath, as_path
from attest.disk.reading import read_bytes
from attest.disk.settings import load_policy
from attest.operations.clock import now
from attest.operations.history import History
from attest.operations.nearby import INCIDENT_ELSEWHERE, UNSETTLED_ELSEWHERE
from attest.operations.verify import VerifyRequest
from attest.passports.locating import passport_at
from attest.passports.opening import open_case
from attest.passports.private import ORIGINAL_CHANGED, default_folders
from attest.sources.urls import open_source

_OF_THREADS = (INCIDENT_ELSEWHERE.name, UNSETTLED_ELSEWHERE.name)


class Threads(Frozen):
    """The result of `incident show` and `finding show`. It allows nothing: `verify` decides."""

    passport_digest: str
    title: str
    at: Time
    # Whether a log was consulted. Without one, only what this copy of the passport holds is seen.
    logged: bool
    incidents: tuple[IncidentItem, ...]
    findings: tuple[FindingItem, ...]
    # What other passports of these weights hold in the log, and this one lacks.
    elsewhere: tuple[str, ...]
    # By incident, the latest text of each detail whose private file is at hand.
    details: dict[str, dict[str, str]] = added({})


def show_threads(request: VerifyRequest, private: StrPath | None = None) -> Threads:
    """The incidents and findings of a release. Those of a signer who is trusted are `verified`."""
    if (given := request.passport or request.model) is None:
        raise InputError("No model or passport is named.", "Name a model, or pass --passport.")
    policy = load_policy(request.policy)
    at = now() if request.at is None else parse_time(request.at, "--at")
    trust = Trust(request.trust, policy.signers)
    history = History(request.log, request.log_key, policy, trust, at)
    source = passport_at(open_source(given, "the release"))
    case = history.complete(open_case(source, trust.check, trust.check, allow_withheld=True), ())
    standings = standings_of(case, context_of(case, policy.policy), at)
    model = Path(request.model) if request.model and Path(request.model) != source.path else None
    folders = default_folders(model, source.path)
    folders = folders if private is None else [as_path(private, "--private")]
    details = {incident.id: _details(incident, folders) for incident in standings.incidents}
    return Threads(
        passport_digest=case.passport.digest,
        title=case.title,
        at=at,
        logged=history.releases is not None,
        incidents=standings.incidents,
        findings=standings.findings,
        elsewhere=tuple(one.message for one in case.elsewhere if one.code in _OF_THREADS),
        details={incident: texts for incident, texts in details.items() if texts},
    )


def _details(incident: IncidentItem, folders: Sequence[Path]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for item in incident.statements:
        if item.incident and (digest := item.incident.account):
            for path in filter(Path.is_file, (folder / digest for folder in folders)):
                if sha256(data := read_bytes(path, limits.SETTINGS_BYTES)) != digest:
                    raise NotAuthentic(ORIGINAL_CHANGED(f"{path} differs from what was signed."))
                texts |= _read_account(data, path)
    return texts


class Account(Frozen):
    """The private file with an incident's details. The salt keeps its digest from being guessed."""

    salt: str
    details: dict[str, str]


def _read_account(data: bytes, path: Path) -> dict[str, str]:
    try:
        return Account.model_validate_json(data).details
    except ValueError:
        fix = "Give --private a folder without it."
        raise InputError(f"{path} is signed, and is no account of an incident.", fix) from None


def as_claimed(case: Case, at: datetime, *drafts: Endorsement) -> Standings:
    """Where things stand with these drafts added, if every signer is taken at their word."""
    nobody = {"name": None, "roles": (), "retired": None}
    claimed = (
        replace(later, signer=later.signer.model_copy(update=nobody), carried=None)
        for later in (*case.passport.endorsements, *drafts)
    )
    case = replace(case, passport=replace(case.passport, endorsements=tuple(claimed)))
    return standings_of(case, context_of(case, Policy()), at)


def checked_text(flag: str, text: str | None) -> str:
    """Text that has to be given, as it is signed."""
    if text is None or not text.strip():
        raise InputError(f"{flag} is missing or empty.", f"Pass {flag} with a value.")
    fix = "Shorten it, and add the rest with `attest endorse --document FILE`."
    limits.check_count(flag, len(text), limits.REPLY_CHARACTERS, "characters", fix)
    return encodable(text)


def check_choice(what: str, given: str | None, choices: Sequence[str]) -> None:
    """Raise unless a value is one of these."""
    if given not in choices:
        raise InputError(f"{what} cannot be {given!r}.", f"Give one of {', '.join(choices)}.")


def refuse_idle(step: str, given: dict[str, object]) -> None:
    """Raise if a value is given that this step does not take."""
    if idle := [flag for flag, value in given.items() if value is not None]:
        raise InputError(f"{idle[0]} does not go with `{step}`.", f"Leave out {idle[0]}.")
