"""Scans of packages, images and configuration for known flaws."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import JsonValue
from typing_extensions import override

from attest.core.common.base import SEVERITIES, Count, Frozen, Severity, added, rank
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, shorten
from attest.core.evidence.policy import FailAt, Rules
from attest.core.evidence.record import VOUCHES_FOR_NOTHING, Context, Judgement, Record
from attest.core.measure.limit import NO_LIMIT

FINDING = Code(
    "dependency-finding",
    "fail",
    "A vulnerability, secret or misconfiguration is at or above fail_at. Unrated counts as high.",
    "Upgrade or fix it. If it does not apply, waive it with `attest endorse --waive`.",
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
SUPPRESSED = Code(
    "dependency-findings-suppressed",
    "warning",
    "The tool was told to ignore some findings, and they are not judged.",
    "Review its ignore list, or scan without one.",
)
ALERT = Code(
    "dependency-scan-alert",
    "warning",
    "The tool doubts its own data, as for a distribution that is past its end of life.",
    "Move to a supported release: flaws in one that is not are no longer published.",
)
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


class DependencyScanRules(Rules):
    """The policy's `[dependency-scan]`."""

    fail_at: FailAt = "high"

    @override
    def describe(self) -> str:
        return f"fails at {self.fail_at} or above"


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

    def distinct(self) -> list[Flaw]:
        """Each flaw once per place, under its worst rating, worst first. Aliases are one flaw."""
        # A union-find over (place, id), in which a flaw's aliases share its leader.
        leaders: dict[tuple[str, str], tuple[str, str]] = {}

        def leader(key: tuple[str, str]) -> tuple[str, str]:
            while leaders.setdefault(key, key) != key:
                leaders[key] = leaders[leaders[key]]
                key = leaders[key]
            return key

        for flaw in self.findings:
            for alias in flaw.aliases:
                leaders[leader((flaw.place, alias))] = leader((flaw.place, flaw.id))
        worst: dict[tuple[str, str], Flaw] = {}
        for flaw in sorted(self.findings, key=lambda flaw: (-rank(flaw.severity), flaw.id)):
            worst.setdefault(leader((flaw.place, flaw.id)), flaw)
        return list(worst.values())

    @override
    def judge(self, context: Context) -> Judgement:
        fail_at = DependencyScanRules.of(context.policy).fail_at
        flaws = self.distinct()
        blocking = [flaw for flaw in flaws if rank(flaw.severity) >= rank(fail_at)]
        reasons = [
            FINDING(
                f"{(flaw.severity or 'unrated').capitalize()} {flaw.category} {flaw.id}"
                + (f" in {flaw.place}" if flaw.place else "")
                + (f", fixed in {flaw.fixed_version}." if flaw.fixed_version else "."),
                f"{flaw.id} {flaw.place}",
                severity=flaw.severity,
            )
            for flaw in blocking
        ]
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
        if self.suppressed:
            reasons.append(SUPPRESSED(f"It sets aside {plural(self.suppressed, 'finding')}."))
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
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        # Records count packages and do not list them, so the source or the tool must agree.
        if self.sources:
            seen = {_last_part(source) for scan in later for source in scan.sources}
            if unseen := [source for source in self.sources if _last_part(source) not in seen]:
                return unseen
        elif self.packages or self.skipped or self.findings:
            later = [scan for scan in later if scan.producer == self.producer]
            if not later:
                return [f"the packages that {self.producer} was given"]
        listed = self.packages or 0
        short = all(scan.packages is not None and scan.packages < listed for scan in later)
        return [f"all {plural(listed, 'package')}"] if self.skipped and short else []


def _last_part(source: str) -> str:
    """A source's file name. The same lock file lies in another folder on another machine."""
    return source.replace("\\", "/").rstrip("/").rpartition("/")[2]
