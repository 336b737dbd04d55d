"""Listing every release below some places: each is verified without its weights, then filtered."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import get_args

from attest.core.common import limits
from attest.core.common.codes import Code, encodable
from attest.core.common.errors import MISSING_DEPENDENCY, AttestError, InputError
from attest.core.common.packages import Package
from attest.core.common.text import release_title
from attest.core.decision.results import Described, Item, Verification, noted
from attest.core.evidence.kinds.dependency_scan import DependencyScan
from attest.core.evidence.kinds.sbom import Sbom
from attest.core.evidence.record import UnknownRecord
from attest.disk.paths import StrPath
from attest.fleet import exposure, uses
from attest.fleet.expiry import expiring
from attest.fleet.gauges import Gauges
from attest.fleet.packages import parse_package
from attest.fleet.results import Answer, Held, Outcome, Row, Status, all_of
from attest.operations.status_search import Found, Search
from attest.operations.verify import Verifier, VerifyRequest
from attest.passports.audit import WEIGHTS_NOT_CHECKED, Audit, original_name
from attest.passports.private import default_folders
from attest.readers.inventory import admits_gaps, read_inventory
from attest.readers.report_file import ReportFile
from attest.sources.archive import Archive
from attest.sources.urls import is_url

MOST_DAYS = 36_500
_OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

_NO_WEIGHTS = "Only passports were checked. Run `attest verify` on a model before you use it."
_AS_SCANNED = Code(
    "as-scanned",
    "note",
    "A scan that lacks a finding may have run before that finding was published. To find the "
    "releases that hold the affected package, ask with --package NAME.",
)
_NO_AGES = Code(
    "no-age-limits", "note", "The policy sets no max_age_days, so only waivers can expire."
)


@dataclass(frozen=True, kw_only=True)
class Filters:
    """A release must meet each filter that is given, by any one of its values."""

    packages: Sequence[str] = ()
    findings: Sequence[str] = ()
    expiring: int | None = None
    uses: Sequence[str] = ()


@dataclass
class _Release:
    row: Row
    answers: list[Answer] = field(default_factory=list)
    reports: Sequence[exposure.Report] = ()
    holdings: Sequence[uses.Holding] = ()
    # The passports of the components in its folder, which are shown under it and not beside it.
    inside: Sequence[str] = ()


def status(places: Sequence[StrPath], request: VerifyRequest, filters: Filters) -> Status:
    """List the releases. A fault in a place or a passport is a row; only bad arguments raise."""
    packages = list(map(parse_package, filters.packages))
    findings = list(map(exposure.parse_finding, filters.findings))
    digests = list(map(uses.parse_digest, filters.uses))
    search, gauges, inventories = Search(), Gauges(), _Inventories()
    verifier = Verifier(replace(request, skip_model=True), search.with_digest)
    policy, until = verifier.policy, _horizon(verifier.at, filters.expiring)
    for place in places:
        search.add(place)
    deployed = {} if places else _deployed(verifier)

    def examine(found: Found) -> _Release:
        if isinstance(found.open, AttestError):
            raise found.open
        source = found.open()
        stage = deployed[found.location][0] if deployed else None
        audited = verifier.conclude(verifier.open(source, bool(deployed)), source, stage)
        release = _Release(_row(found.location, audited.result))
        release.inside = list(_inside(audited))
        release.holdings = list(uses.holdings(audited.case)) if digests else ()
        if packages or findings:
            reports = [
                replace(report, component=name)
                for name, own in audited.tree()
                for report in inventories.reports(
                    own.with_originals(default_folders(None, own.source.path))
                )
            ]
            release.answers += [exposure.has_package(reports, packages)] if packages else []
            release.reports = reports if findings else ()
        if until:
            release.answers.append(expiring(audited.case, policy, verifier.at, until))
        gauges.add(release.row.location, audited.case, audited.judged)
        return release

    releases = []
    everything = [*search.found.values(), *(found for _, found in deployed.values())]
    for found in sorted(everything, key=lambda found: found.location):
        try:
            releases.append(examine(found))
        except Exception as error:  # No fault in one passport may keep the others off the list.
            releases.append(_Release(_failed(found.location, error)))
    inside = {location for release in releases for location in release.inside}
    releases = [one for one in releases if _identity(one.row.location) not in inside]
    if digests:
        seen = [held for release in releases for held in release.holdings]
        wanted = uses.Wanted(digests, seen, _logged(verifier, digests))
        for release in releases:
            release.answers.append(wanted.answer(release.holdings))
    if findings:
        reports = (report for release in releases for report in release.reports)
        advisories = exposure.Advisories(findings, reports)
        for release in releases:
            release.answers.append(advisories.answer(release.reports))

    has_filter = packages or findings or until or digests
    rows = [_filtered(release) if has_filter else release.row for release in releases]
    notes = [WEIGHTS_NOT_CHECKED(_NO_WEIGHTS)]
    if findings:
        notes.append(_AS_SCANNED())
    if until and not policy.max_age_days:
        notes.append(_NO_AGES())
    return Status(
        exit_code=max((row.exit_code for row in rows), default=InputError.exit_code),
        stage=request.stage.strip().lower(),
        at=verifier.at,
        policy_digest=verifier.policy_file.digest,
        outcomes={outcome: sum(row.outcome == outcome for row in rows) for outcome in _OUTCOMES},
        left_out=sum(row.match == "no" for row in rows),
        releases=tuple(row for row in rows if row.match != "no"),
        gauges=tuple(gauges.stuck()),
        **noted([*notes, *dict.fromkeys(search.notes)]),
    )


def _deployed(verifier: Verifier) -> dict[str, tuple[str, Found]]:
    """Each deployment in the log, with the stage and the passport that it was last allowed."""
    if (releases := verifier.history.releases) is None:
        raise InputError("No place is named.", "Name one or, for all that is deployed, pass --log.")
    if not (running := releases.log.deployments(verifier.at)):
        fix = "Verify with --receipt and --deployment, and publish the receipt. Or name a place."
        raise InputError("The log holds no receipt that allows a deployment.", fix)
    return {
        name: (entry.stage, Found(name, partial(releases.best_copy, entry.passport)))
        for name, (_, _, entry) in running.items()
    }


def _logged(verifier: Verifier, digests: Sequence[str]) -> Iterator[uses.Known]:
    releases = verifier.history.releases
    for _, _, entry in releases.with_digest(*digests) if releases else ():
        yield uses.Known(entry.passport, entry.model, entry.weights)


def _inside(system: Audit) -> Iterator[str]:
    for entry in system.passport.predicate.components:
        own = system.components[entry.name]
        if entry.path and not isinstance(own.source, Archive):
            yield from (_identity(own.source.label), *_inside(own))


def _identity(location: str) -> str:
    return location.rstrip("/") if is_url(location) else os.path.realpath(location)


def _tree(result: Described, depth: int = 0) -> Iterator[Held]:
    for part in result.components:
        said = {
            name: getattr(part, name) for name in Held.model_fields.keys() - {"depth", "release"}
        }
        yield Held(
            **said, depth=depth, release=release_title(part.release.name, part.release.version)
        )
        yield from _tree(part, depth + 1)
    for model in result.release.hosted:
        yield Held(
            name=model.name, depth=depth, role=model.role, release=model.label, verdict="hosted"
        )


def _horizon(at: datetime, days: int | None) -> datetime | None:
    if days is None:
        return None
    if not 0 <= days <= min(MOST_DAYS, (datetime.max.replace(tzinfo=UTC) - at).days):
        raise InputError(f"--expiring {days} is out of range.", f"Give 0 to {MOST_DAYS:,} days.")
    return at + timedelta(days=days)


def _row(location: str, result: Verification) -> Row:
    return Row(
        location=encodable(location),
        outcome=result.decision,
        exit_code=_OUTCOMES.index(result.decision),
        reasons=result.reasons,
        name=result.release.name,
        version=result.release.version,
        model_digest=result.model_digest,
        passport_digest=result.passport_digest,
        signer=result.signer,
        signed_at=result.time.proven or result.time.claimed,
        waived=result.waived,
        components=tuple(_tree(result)),
        threads=tuple(_threads(result)),
        **noted([note for note in result.coded_notes() if note.code != WEIGHTS_NOT_CHECKED.name]),
    )


def _threads(result: Verification) -> Iterator[str]:
    findings = [finding for finding in result.findings if finding.state != "closed"]
    for name, threads in (("Incident", result.incidents), ("Finding", findings)):
        for thread in threads:
            unverified = ", unverified" * (not thread.verified)
            yield f"{name} {thread.id[:12]}{unverified}: {thread.summary}"


def _failed(location: str, error: Exception) -> Row:
    if not isinstance(error, AttestError):
        cause = f"{location} could not be checked: {type(error).__name__}: {error}."
        error = InputError(cause, "Run `attest verify --skip-model --passport` on it.")
    code = error.exit_code
    return Row(
        location=encodable(location), outcome=_OUTCOMES[code], exit_code=code, reasons=error.reasons
    )


def _filtered(release: _Release) -> Row:
    """The row with its answers. An unverified passport is unknown, so no filter leaves it out."""
    if release.row.passport_digest is None:
        return release.row.model_copy(update={"match": "unknown"})
    update = {"match": all_of(release.answers), "answers": tuple(release.answers)}
    return release.row.model_copy(update=update)


class _Inventories:
    """The packages that original reports list. Releases often share one, so each is read once."""

    def __init__(self) -> None:
        self._read: dict[str, tuple[Sequence[Package], str]] = {}

    def reports(self, audited: Audit) -> Iterator[exposure.Report]:
        passport = audited.passport
        times = {endorsement.digest: endorsement.time for endorsement in passport.endorsements}
        for judged in audited.judged:
            item, record = judged.item, judged.record
            if isinstance(record, UnknownRecord) and item.kind in ("dependency-scan", "sbom"):
                record = DependencyScan(errors=(record.problem,))
            if isinstance(record, DependencyScan | Sbom):
                time = times.get(item.endorsement or "", passport.time)
                made = min(filter(None, (record.created, time.claimed, time.proven)))
                yield exposure.Report(item, record, made, *self._inventory(audited, item))

    def _inventory(self, audited: Audit, item: Item) -> tuple[Sequence[Package], str]:
        """The packages that a report lists, and why that list may be incomplete, if it may."""
        if item.standing == "untrusted":
            return (), "its signer is not trusted"
        if not audited.has_original(item):
            return (), f"its original is {'private' if item.private else 'withheld'}"
        if item.sha256 not in self._read:
            name = original_name(item)
            try:
                source = ReportFile(Path(item.file), audited.read(name, limits.TEXT_BYTES))
                gap = "it says that its list is not known to be complete" * admits_gaps(source)
                self._read[item.sha256] = read_inventory(source), gap
            except InputError as error:
                (reason, *_) = error.reasons
                is_curable = reason.code == MISSING_DEPENDENCY.name
                return (), f"{reason.message} {reason.remedy}" if is_curable else reason.message
        return self._read[item.sha256]
