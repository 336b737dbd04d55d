"""Scans of packages, images and configuration for known flaws."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, Self

from pydantic import JsonValue
from typing_extensions import override

from attest.core.common.base import SEVERITIES, Count, Frozen, Severity, added, rank
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.packages import Package, is_replaced
from attest.core.common.text import plural, shorten
from attest.core.evidence.policy import FailAt, Rules
from attest.core.evidence.record import VOUCHES_FOR_NOTHING, Context, Judgement, Later, Record
from attest.core.measure.limit import NO_LIMIT

FINDING = Code(
    "dependency-finding",
    "fail",
    "A vulnerability, secret or misconfiguration is at or above fail_at. Unrated counts as high.",
    "Upgrade the package, and add a scan that lists its new version with `attest endorse "
    "--evidence FILE --supersedes DIGEST`. If it does not apply, use `attest endorse --waive`.",
)
NOTHING_EXAMINED = Code(
    "dependency-scan-empty",
    "inconclusive",
    "The report names no source and lists no package, so it may have examined nothing.",
    "Point the tool at the lock file or image, and have it list the packages that it examined.",
)
INCOMPLETE = Code(
    "dependency-scan-incomplete",
    "inconclusive",
    "A dependency was skipped, or the tool reported an error.",
    "Pin the dependency to a published version or fix the error, and scan again.",
)
IGNORED = Code(
    "dependency-finding-ignored",
    "inconclusive",
    "The tool found a flaw at or above fail_at in a package, and was told to ignore it.",
    "Upgrade the package, or give the tool a VEX statement that the flaw does not apply. To accept "
    "the risk, waive it with `attest endorse --waive`.",
)
SUPPRESSED = Code(
    "dependency-findings-suppressed",
    "warning",
    "The tool set aside findings that are declared not to apply, are under fail_at, or are not "
    "about a package.",
    "Review its ignore list, or scan without one.",
)
ALERT = Code(
    "dependency-scan-alert",
    "inconclusive",
    "The tool has no current data on the system, as for one that is past its end of life.",
    "Move to a supported release and scan again: nobody publishes the flaws of one that is not. "
    "To accept the risk, waive it with `attest endorse --waive`.",
)
# What follows an image's name: its tag or digest, and in Trivy's targets the system inside it.
_IMAGE_VERSION = re.compile(r"(?:[:@]| \().*")
_IF_NO_PACKAGE = "Fix it. If it does not apply, waive it with `attest endorse --waive`."
_IF_SKIPPED = (
    "If it is your own package, scan only what it needs: `pip freeze --exclude-editable > FILE`, "
    "remove any line that names it, then `pip-audit -r FILE`. Pin any other to a published "
    "version, or waive it with `attest endorse --waive`."
)


class Flaw(Frozen):
    """One finding of a scanner: a vulnerability, a secret or a misconfiguration."""

    id: str
    aliases: tuple[str, ...] = ()
    category: Literal["vulnerability", "secret", "misconfiguration"] = "vulnerability"
    severity: Severity | None = None
    package: str | None = None
    installed_version: str | None = None
    fixed_version: str | None = None
    location: str | None = None
    title: str = ""

    @property
    def place(self) -> str:
        """The package and its version, or else the location."""
        package = " ".join(filter(None, (self.package, self.installed_version)))
        return package or self.location or ""

    @property
    def subject(self) -> str:
        """What reasons and waivers know it by."""
        return f"{self.id} {self.place}"

    @property
    def names(self) -> set[str]:
        """Its id and its aliases, in lower case."""
        return {name.casefold() for name in (self.id, *self.aliases)}


class DependencyScanRules(Rules):
    """The policy's `[dependency-scan]`."""

    #: The lowest severity that fails. A finding with no rating counts as high.
    fail_at: FailAt = "high"

    @override
    def describe(self) -> str:
        return f"fails at {self.fail_at} or above"


def _distinct(findings: Sequence[Flaw]) -> list[Flaw]:
    # A union-find over (place, id), in which a flaw's aliases share its leader.
    leaders: dict[tuple[str, str], tuple[str, str]] = {}

    def leader(key: tuple[str, str]) -> tuple[str, str]:
        while leaders.setdefault(key, key) != key:
            leaders[key] = leaders[leaders[key]]
            key = leaders[key]
        return key

    for flaw in findings:
        for alias in flaw.aliases:
            leaders[leader((flaw.place, alias))] = leader((flaw.place, flaw.id))
    worst: dict[tuple[str, str], Flaw] = {}
    for flaw in sorted(findings, key=lambda flaw: (-rank(flaw.severity), flaw.id)):
        worst.setdefault(leader((flaw.place, flaw.id)), flaw)
    return list(worst.values())


def blocking_reasons(code: Code, findings: Sequence[Flaw], context: Context) -> Iterator[Reason]:
    """A reason for each flaw at or above the policy's fail_at. Aliases are one flaw."""
    fail_at = DependencyScanRules.of(context.policy).fail_at
    for flaw in _distinct(findings):
        if rank(flaw.severity) >= rank(fail_at):
            yield code(
                f"{(flaw.severity or 'unrated').capitalize()} {flaw.category} {flaw.id}"
                + (f" in {flaw.place}" if flaw.place else "")
                + (f", fixed in {flaw.fixed_version}." if flaw.fixed_version else "."),
                flaw.subject,
                remedy=None if flaw.package else _IF_NO_PACKAGE,
                severity=flaw.severity,
            )


class DependencyScan(Record):
    """One run of a dependency scanner."""

    heading = "Dependency scan"
    rules = DependencyScanRules

    kind: Literal["dependency-scan"] = "dependency-scan"
    version: Literal[1] = 1
    sources: tuple[str, ...] = ()
    # 0 also for a tool that looks at other things: source code, configuration, secrets.
    packages: Count | None = None
    findings: tuple[Flaw, ...] = ()
    skipped: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    # Findings that the report lists as ignored, or as not applying.
    suppressed: Count = 0
    # Why the tool's data may miss flaws, in its own words, such as `distro-eol`.
    alerts: tuple[str, ...] = added(())
    # The suppressed flaws in packages that no statement declares harmless.
    ignored: tuple[Flaw, ...] = added(())

    def distinct(self) -> list[Flaw]:
        """Each flaw once per place, under its worst rating, worst first."""
        return _distinct(self.findings)

    @override
    def judge(self, context: Context) -> Judgement:
        fail_at = DependencyScanRules.of(context.policy).fail_at
        flaws = self.distinct()
        blocking = list(blocking_reasons(FINDING, self.findings, context))
        ignored = list(blocking_reasons(IGNORED, self.ignored, context))
        reasons = [*blocking, *ignored]
        if not (examined := any(map(str.strip, self.sources)) or self.packages or flaws):
            reasons.append(NOTHING_EXAMINED("Nothing shows that anything was examined."))
        if fail_at == "critical" and (unrated := sum(not flaw.severity for flaw in flaws)):
            reasons.append(
                NO_LIMIT(
                    f"It has {plural(unrated, 'unrated finding')}, which cannot reach fail_at.",
                    remedy='Use a scanner that rates its findings, or set fail_at = "high".',
                )
            )
        remedy = _IF_SKIPPED if self.producer == "pip-audit" else INCOMPLETE.remedy
        reasons += [
            INCOMPLETE(f"It skipped {shorten(name)}.", name, remedy=remedy) for name in self.skipped
        ]
        reasons += [
            ALERT(f"The tool warns of {shorten(alert)}, so it may have missed flaws.", alert)
            for alert in self.alerts
        ]
        reasons += [INCOMPLETE(f"The tool reported: {shorten(text)}", text) for text in self.errors]
        if (others := self.suppressed - len(ignored)) > 0:
            reasons.append(SUPPRESSED(f"It sets aside {plural(others, 'finding')}."))
        if examined and self.packages == 0 and not any(flaw.package for flaw in flaws):
            reasons.append(
                VOUCHES_FOR_NOTHING(
                    f"The report by {self.producer} examined no package, so it vouches for none.",
                    remedy="Also scan the lock file or image, as with pip-audit, Trivy or Grype.",
                )
            )

        counts: Counter[str] = Counter(flaw.severity or "unrated" for flaw in flaws)
        facts: dict[str, JsonValue] = {
            "sources": len(self.sources),
            "packages": self.packages,
            "findings": len(flaws),
            "by_severity": {level: counts[level] for level in (*reversed(SEVERITIES), "unrated")},
            "blocking": len(blocking),
            "skipped": len(self.skipped),
            "suppressed": self.suppressed,
            "fail_at": fail_at,
        }
        count, noun = (self.packages, "package") if self.packages else (len(self.sources), "source")
        summary = plural(len(flaws), "finding")
        if count or not flaws:
            summary = f"{plural(count, noun)} examined, {summary}"
        return Judgement(summary, facts, reasons)

    @override
    def is_put_right(self, reason: Reason, later: Sequence[Later[Self]]) -> bool:
        """Whether the flawed package is now at another version, in which no scan finds the flaw."""
        flaws = self._by_subject.get(reason.subject, [])
        names = set[str]().union(*(flaw.names for flaw in flaws))
        return (
            bool(flaws)
            and reason.code in (FINDING.name, IGNORED.name)
            and all(names.isdisjoint(scan.record._flaw_names) for scan in later)
            and all(self._is_upgraded(flaw, later) for flaw in flaws)
        )

    def _is_upgraded(self, flaw: Flaw, later: Sequence[Later[Self]]) -> bool:
        # Another lock file or image may well hold another version, and leave this one as it was.
        places = [flaw.location] if flaw.location in self.sources else self.sources
        wanted = {_source_name(place) for place in places if place}
        held = [
            package
            for scan in later
            if not scan.record.sources or wanted <= set(map(_source_name, scan.record.sources))
            if not (self.created and scan.record.created and scan.record.created < self.created)
            for package in (*scan.packages, *scan.record.flawed_packages)
        ]
        return is_replaced(Package(flaw.package or "", flaw.installed_version), held)

    @cached_property
    def _by_subject(self) -> dict[str, list[Flaw]]:
        found = defaultdict(list)
        for flaw in (*self.findings, *self.ignored):
            found[encodable(flaw.subject)].append(flaw)
        return found

    @cached_property
    def _flaw_names(self) -> set[str]:
        return {name for flaw in (*self.findings, *self.ignored) for name in flaw.names}

    @cached_property
    def flawed_packages(self) -> set[Package]:
        """The packages in which it found a flaw."""
        flaws = (*self.findings, *self.ignored)
        return {Package(flaw.package, flaw.installed_version) for flaw in flaws if flaw.package}

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        if reason.code == IGNORED.name:  # Hiding a flaw altogether does not settle it.
            return [f"another version of the package in {reason.subject}"]
        # Records count packages and do not list them, so the source or the tool must agree.
        if self.sources:
            seen = {_source_name(source) for scan in later for source in scan.sources}
            if unseen := [source for source in self.sources if _source_name(source) not in seen]:
                return unseen
        elif self.packages or self.skipped or self.findings:
            later = [scan for scan in later if scan.producer == self.producer]
            if not later:
                return [f"the packages that {self.producer} was given"]
        listed = self.packages or 0
        short = all(scan.packages is not None and scan.packages < listed for scan in later)
        return [f"all {plural(listed, 'package')}"] if self.skipped and short else []


def _source_name(source: str) -> str:
    """A file's name without its folder, or an image's without its tag. Both change over time."""
    return _IMAGE_VERSION.sub("", source.replace("\\", "/").rstrip("/").rpartition("/")[2])
