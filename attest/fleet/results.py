"""What `status` returns: a row for each release, and what shows only across all of them."""

from collections.abc import Iterable
from typing import Literal

from attest.core.common.base import Frozen, Time, added
from attest.core.common.codes import Reason
from attest.core.decision.results import Noted
from attest.core.formats.identity import Signer

# In the order of their exit codes.
Outcome = Literal["allowed", "denied", "error", "not-authentic"]
Match = Literal["yes", "no", "unknown"]


class Answer(Frozen):
    """What one release says to one filter. `unknown` is never `no`."""

    filter: Literal["package", "finding", "expiring", "uses"]
    match: Match
    details: tuple[str, ...] = ()
    # For `finding`: it is unknown only because the scans in `details` may be older than the flaw.
    not_seen: bool = False
    # For `expiring`: when the first thing lapses. None if it already has.
    when: Time | None = None


class Held(Frozen):
    """A component of a listed system, at any depth, or a hosted model that it calls."""

    name: str
    depth: int
    role: str | None
    release: str
    verdict: Literal["holds", "denied", "withdrawn", "hosted"]
    model_digest: str | None = None
    passport_digest: str | None = None


class Row(Frozen):
    """One passport, or one place that could not be searched. Only an authentic one is described."""

    location: str
    outcome: Outcome
    exit_code: int
    reasons: tuple[Reason, ...]
    name: str | None = None
    version: str | None = None
    model_digest: str | None = None
    passport_digest: str | None = None
    signer: Signer | None = None
    signed_at: Time | None = None
    waived: tuple[Reason, ...] = ()
    notes: tuple[str, ...] = ()
    note_codes: tuple[str, ...] = ()
    # None without a filter.
    match: Match | None = None
    answers: tuple[Answer, ...] = ()
    components: tuple[Held, ...] = added(())
    # A line for each incident, and for each finding that is not closed.
    threads: tuple[str, ...] = added(())


class StuckGauge(Frozen):
    """A measurement that gave one extreme reading on `models` of the `measured` that it was on."""

    kind: str
    producer: str
    name: str
    reading: str
    models: int
    measured: int
    locations: tuple[str, ...]


class Status(Noted):
    """The result of `status`. `exit_code` and `outcomes` cover all found, whatever the filters."""

    exit_code: int
    weights_checked: Literal[False] = False
    stage: str
    at: Time
    policy_digest: str
    outcomes: dict[Outcome, int]
    # How many releases the filters left out, since their evidence says no.
    left_out: int
    releases: tuple[Row, ...]
    gauges: tuple[StuckGauge, ...]


def all_of(answers: Iterable[Answer]) -> Match:
    """Whether a release meets every filter: `no` if any says so, or else `unknown` if any does."""
    found = {answer.match for answer in answers}
    return "no" if "no" in found else "unknown" if "unknown" in found else "yes"
