"""Reading a log as a story: a release's history, and what each deployment ran."""

import os
from collections.abc import Iterator
from datetime import datetime

from attest.authentic.public_keys import KeySource, fingerprint
from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common.base import Frozen, Time, sha256
from attest.core.common.errors import InputError
from attest.core.common.text import fold, release_title, some, utc
from attest.core.formats.identity import names_digest
from attest.core.formats.log_entries import (
    Announcement,
    Entry,
    LoggedEndorsement,
    LoggedPassport,
    LoggedReceipt,
    Rotation,
    Start,
)
from attest.disk.paths import StrPath
from attest.disk.settings import load_policy
from attest.log.reading import CHECKPOINT, Found, Log
from attest.log.releases import Releases
from attest.operations.clock import now
from attest.operations.history import log_named, log_trust
from attest.passports.opening import read_at
from attest.sources.urls import is_url


class Event(Frozen):
    """One entry. For an endorsement, `type` says which sort it is."""

    position: int
    time: Time
    type: str
    text: str
    passport_digest: str | None = None
    deployment: str | None = None


class ShownLog(Frozen):
    """The result of `log show`. `verified` is whether the log's key was given, and held."""

    verified: bool
    origin: str
    size: int
    key: str
    time: Time
    fresh_until: Time
    stale: bool
    events: tuple[Event, ...]


def show_log(
    place: StrPath | None,
    log_key: KeySource | None,
    policy: StrPath | None,
    release: str | None = None,
    deployment: str | None = None,
    at: datetime | None = None,
) -> ShownLog:
    """All that happened up to `at`, or one release's part in it, or what a deployment ran then."""
    policy_file = load_policy(policy)
    is_log = is_url(place) or os.path.isfile(os.path.join(place or "", CHECKPOINT))
    if place and release is None and policy_file.policy.log and not is_log:
        release, place = os.fspath(place), None
    if (storage := log_named(place, policy_file)) is None:
        raise InputError("No log is named.", "Name it, or pass a --policy that has [log].")
    if release is not None and deployment is not None:
        raise InputError("A release and --deployment are two questions.", "Ask one at a time.")
    log = Log(storage, demands := log_trust(log_key, policy_file))
    releases = Releases(log, Trust(TrustOptions(), policy_file.signers))
    passports = [found.entry for found in log.find(LoggedPassport, "release")]
    titles = {one.passport: release_title(one.name, one.version) for one in passports}
    entries: Iterator[tuple[int, Entry]] = log.tree.entries(range(log.tree.size))
    if deployment is not None:
        found = _ran(log, deployment, at or now())
        entries, at = iter([(found.position, found.entry)]), None
    elif release is not None:
        own = _named(release, passports)
        digests, weights = {one.passport for one in own}, {w for one in own for w in one.weights}
        entries = (
            (position, entry)
            for position, entry in entries
            if getattr(entry, "passport", None) in digests
            or (isinstance(entry, Announcement) and not weights.isdisjoint(entry.weights))
        )
    events = (
        Event(
            position=position,
            time=entry.time,
            type=kind,
            text=text,
            passport_digest=getattr(entry, "passport", None),
            deployment=getattr(entry, "deployment", None),
        )
        for position, entry in entries
        if at is None or entry.time <= at
        for kind, text in _told(entry, releases, titles)
    )
    return ShownLog(
        verified=demands.key is not None,
        origin=log.tree.checkpoint.origin,
        size=log.tree.size,
        key=fingerprint(log.keys[-1]),
        time=log.time,
        fresh_until=log.fresh_until,
        stale=log.fresh_until < now(),
        events=tuple(events),
    )


def _named(given: str, passports: list[LoggedPassport]) -> list[LoggedPassport]:
    """The releases that a name, a name with its version, a digest or a model's place means."""
    found = [
        one
        for one in passports
        if fold(given) in (fold(one.name or ""), fold(f"{one.name} {one.version}"))
        or any(names_digest(given, digest) for digest in (one.passport, one.model))
    ]
    if not found and (is_url(given) or os.path.exists(given)):
        model = read_at(given, "the release").passport.model_digest
        found = [one for one in passports if one.model == model]
    if not found:
        names = some(sorted({one.name or "" for one in passports}), 10)
        fix = f"Give a model, a digest or a name. The log has: {names or 'no releases'}."
        raise InputError(f"{given} is not in the log.", fix)
    return found


def _ran(log: Log, deployment: str, at: datetime) -> Found[LoggedReceipt]:
    running = log.deployments(at)
    if deployment not in running:
        cause = f"No receipt in the log allows anything in {deployment!r} by {utc(at)}."
        raise InputError(cause, f"By then the log has: {some(list(running), 10) or 'none'}.")
    return running[deployment]


def _told(entry: Entry, releases: Releases, titles: dict[str, str]) -> Iterator[tuple[str, str]]:
    """An entry's type and its words. A heartbeat has none."""
    digest = getattr(entry, "passport", "")
    title = f"{titles.get(digest, '')} (passport {digest[:12]})".strip()
    if isinstance(entry, Start | Rotation):
        yield entry.type, f"the log's key is {sha256(entry.key.encode())[:16]}"
    elif isinstance(entry, Announcement):
        yield entry.type, f"announced on the weights {some(entry.weights, 1)}"
    elif isinstance(entry, LoggedReceipt):
        where = f"{entry.deployment}, " * bool(entry.deployment) + entry.stage
        decision = "allowed" if entry.allowed else "denied"
        yield entry.type, f"{title} was {decision} in {where}, on {utc(entry.issued)}"
    elif isinstance(entry, LoggedPassport):
        yield entry.type, title
    elif isinstance(entry, LoggedEndorsement):
        for later in releases.endorsements_in(entry):
            signer = later.signer.label + ", unchecked" * (not later.signer.is_heard)
            yield later.predicate.carries, f"{title}, by {signer}: {later.predicate.summary}"
