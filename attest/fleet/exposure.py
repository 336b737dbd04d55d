"""Whether a release has a package, or a known flaw.

One mention is enough for a yes. A no needs evidence that would have mentioned it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from attest.core.common.errors import InputError
from attest.core.common.packages import (
    Package,
    is_among,
    is_build_of,
    with_name,
    with_similar_name,
)
from attest.core.common.text import plural, shorten
from attest.core.decision.results import Item
from attest.core.evidence.kinds.dependency_scan import NOTHING_EXAMINED, DependencyScan, Flaw
from attest.core.evidence.kinds.sbom import Sbom
from attest.fleet.packages import PUNCTUATION
from attest.fleet.results import Answer

_FINDING = re.compile(r"(?!cve(?!-\d{4}-\d+$)|\d{4}-\d+$|.*://)\w[\w.:/@+-]*")
_CVE_YEAR = re.compile(r"cve-(\d{4})-\d+")


@dataclass(frozen=True)
class Report:
    """A dependency scan or a bill of materials. An untrusted one can only lead to `unknown`."""

    item: Item
    record: DependencyScan | Sbom
    # The latest that it can have been made.
    made: datetime
    # Every package that its original lists, and why there may be more.
    inventory: Sequence[Package] = ()
    unread: str = ""
    # The component whose evidence it is. That can show what a system has, and not what it lacks.
    component: str = ""

    @property
    def trusted(self) -> bool:
        """Whether its signer is trusted."""
        return self.item.standing != "untrusted"

    @property
    def flaws(self) -> Sequence[Flaw]:
        """Its findings, with those that the tool was told to ignore."""
        ignored = self.record.ignored if isinstance(self.record, DependencyScan) else ()
        return (*self.record.findings, *ignored)

    @property
    def packages(self) -> Iterable[Package]:
        """Every package that it mentions, in its original or in its signed record."""
        named = [
            Package(flaw.package, flaw.installed_version) for flaw in self.flaws if flaw.package
        ]
        if isinstance(self.record, Sbom) and not self.inventory:
            parts = (name.rpartition(" ") for name in self.record.names)
            named += [Package(a, b) if a else Package(b, None) for a, _, b in parts]
        return [*self.inventory, *named]

    @property
    def listed(self) -> list[Package]:
        """The packages that its original lists, less the subject of a bill of materials."""
        return [package for package in self.inventory if not package.is_subject]

    @property
    def label(self) -> str:
        """Its file's name, with its standing unless it simply counts."""
        standing = self.item.standing
        file = self.item.file + f" of {self.component}" * bool(self.component)
        return file + ("" if standing == "counted" else f", {standing}")


def parse_finding(text: str) -> str:
    """The identifier that a value of --finding asks for, in lower case."""
    # Advisories on the web print their hyphens as dashes.
    bare = re.sub("[\u2010-\u2015\u2212]", "-", text.strip(PUNCTUATION)).casefold()
    if not _FINDING.fullmatch(bare):
        raise InputError(
            f"--finding {shorten(text, 80)!r} is not one identifier.",
            "Give one, such as CVE-2020-1747. Repeat --finding for more.",
        )
    return bare


def _vouching(reports: Iterable[Report]) -> list[Report]:
    """The reports that can support a no: current, real, and about this model's packages."""
    return [
        report
        for report in reports
        if report.item.counts
        and not report.component
        and report.item.binding != "mismatch"
        and not report.item.sample
        and (isinstance(report.record, Sbom) or report.record.packages != 0)
        and all(reason.code != NOTHING_EXAMINED.name for reason in report.item.reasons)
    ]


def _gaps(report: Report) -> Iterator[str]:
    if isinstance(scan := report.record, DependencyScan) and (scan.skipped or scan.errors):
        yield f"{report.label} is incomplete: {shorten([*scan.skipped, *scan.errors][0], 120)}"
    if report.item.stale:
        yield f"{report.label} is older than the policy allows"


def has_package(reports: Sequence[Report], wanted: Sequence[Package]) -> Answer:
    """Whether a release's reports show that it has any of the wanted packages."""
    found: list[str] = []
    doubts: list[str] = []
    for report in reports:
        for asked in wanted:
            for listed in with_similar_name(asked, report.packages):
                if not asked.version or is_build_of(asked.version, listed.version or ""):
                    is_sure = report.trusted and any(with_name(asked, [listed]))
                    (found if is_sure else doubts).append(f"{listed} ({report.label})")
                elif not listed.is_exact:
                    doubts.append(f"{report.label} gives no exact version: {listed}")
    if found:
        return Answer(filter="package", match="yes", details=_distinct(found))

    vouching = _vouching(reports)
    lists = [report for report in vouching if any(package.is_exact for package in report.listed)]
    doubts += [f"{report.label}: {report.unread}" for report in vouching if report.unread]
    # A bill of materials is of the whole release. Without one, each scan speaks for its own part.
    if not any(isinstance(report.record, Sbom) and not report.item.stale for report in lists):
        for report in vouching:
            doubts += _gaps(report)
            if isinstance(report.record, DependencyScan) and not (report.listed or report.unread):
                doubts.append(f"{report.label} does not list the packages that it examined")
    if not (lists or doubts):
        doubts.append("it has no inventory of packages that counts")
    return Answer(filter="package", match="unknown" if doubts else "no", details=_distinct(doubts))


def _database(name: str) -> str:
    return name.partition("-")[0]


class Advisories:
    """The flaws asked about, with all that the scans of every release know of them."""

    def __init__(self, wanted: Sequence[str], reports: Iterable[Report]) -> None:
        trusted = [report for report in reports if report.trusted]
        flaws = {flaw for report in trusted for flaw in report.flaws}
        self._same_flaw: dict[str, set[str]] = defaultdict(set)
        for flaw in flaws:
            for name in flaw.names:
                self._same_flaw[name] |= flaw.names
        self._wanted = [self._aliases(name) for name in wanted]
        self._names = set[str]().union(*self._wanted)
        self._affected: dict[str, set[str | None]] = defaultdict(set)
        for flaw in flaws:
            if flaw.package and flaw.names & self._names:
                self._affected[flaw.package].add(flaw.installed_version)
        # For each flaw, the first day on which any report names it. None if none does.
        self._known_since = [
            min(
                (
                    report.made.date()
                    for report in trusted
                    if any(flaw.names & names for flaw in report.flaws)
                ),
                default=None,
            )
            for names in self._wanted
        ]

    def _aliases(self, name: str) -> set[str]:
        reached, frontier = set[str](), {name}
        while frontier:
            reached |= frontier
            frontier = {
                alias for known in frontier for alias in self._same_flaw.get(known, ())
            } - reached
        return reached

    def answer(self, reports: Sequence[Report]) -> Answer:
        """Whether a release's reports show any of the flaws, under any of their names."""
        found: list[str] = []
        doubts: list[str] = []
        for report in reports:
            (found if report.trusted else doubts).extend(
                " in ".join(filter(None, (flaw.id, flaw.place))) + f" ({report.label})"
                for flaw in report.flaws
                if flaw.names & self._names
            )
        if found:
            return Answer(filter="finding", match="yes", details=_distinct(found))
        scans = [
            report for report in _vouching(reports) if isinstance(report.record, DependencyScan)
        ]
        examined = [package for scan in scans for package in scan.packages if package.is_exact]
        for report in reports:
            doubts += self._suspects(report, examined)
        for scan in scans:
            doubts += self._doubts(scan, scans)
        if not scans:
            doubts.append("it has no scan of packages that counts")
        if not doubts and (unseen := [s for s in scans if not self._would_name(s, scans)]):
            dates = (
                f"{scan.label} of {scan.made:%Y-%m-%d}{'' if scan.record.created else ' or before'}"
                for scan in unseen
            )
            return Answer(
                filter="finding", match="unknown", not_seen=True, details=_distinct(dates)
            )
        return Answer(
            filter="finding", match="unknown" if doubts else "no", details=_distinct(doubts)
        )

    def _would_name(self, scan: Report, scans: Sequence[Report]) -> bool:
        """Whether a scan's silence is a no: the flaw was known then, or it lacks the package."""
        days = [day for day in self._known_since if day]
        if len(days) < len(self._wanted):
            return False
        affected = (Package(name, None) for name in self._affected)
        has_package = any(any(with_similar_name(package, scan.listed)) for package in affected)
        lacks_package = bool(self._affected and scan.listed) and not (has_package or scan.unread)
        return lacks_package or _latest(scan, scans).date() >= max(days)

    def _suspects(self, report: Report, examined: Sequence[Package]) -> Iterator[str]:
        """Packages that have the flaw elsewhere, unless a scan has cleared another version here."""
        for name, versions in sorted(self._affected.items()):
            for listed in with_similar_name(Package(name, None), report.packages):
                has = f"it has {listed} ({report.label})"
                if any(
                    is_build_of(version, listed.version or "") for version in versions if version
                ):
                    yield f"{has}, in which another release's scan found it"
                elif report.item.standing != "superseded" and not is_among(listed, examined):
                    yield f"{has}, and no scan shows that it examined that"

    def _doubts(self, report: Report, scans: Sequence[Report]) -> Iterator[str]:
        yield from _gaps(report)
        scan = report.record
        if isinstance(scan, DependencyScan) and (unnamed := scan.suppressed - len(scan.ignored)):
            yield f"{report.label} sets aside {plural(unnamed, 'finding')} unnamed"
        if isinstance(scan, DependencyScan) and scan.alerts:
            yield f"{report.label} warns of {shorten(scan.alerts[0], 80)}"
        latest = _latest(report, scans)
        for names in self._wanted:
            years = [int(found[1]) for found in map(_CVE_YEAR.fullmatch, names) if found]
            if years and latest.year < min(years):
                yield f"{report.label} dates from {latest:%Y-%m-%d}, before a CVE of {min(years)}"
            # One database gives a flaw one name, but another database may call it something else.
            databases = set(map(_database, names))
            for flaw in report.flaws:
                known = map(_database, self._aliases(flaw.id.casefold()))
                if flaw.category == "vulnerability" and databases.isdisjoint(known):
                    yield f"{report.label} has {flaw.id}, which may be it under another name"
                    break


def _latest(report: Report, scans: Sequence[Report]) -> datetime:
    """When what this report examined was last scanned."""
    return max(other.made for other in scans if _target(other) == _target(report))


def _target(report: Report) -> object:
    """What a later scan must share with an earlier one to bring it up to date."""
    return getattr(report.record, "sources", ()) or report.record.producer


def _distinct(details: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(details))
