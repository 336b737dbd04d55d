"""Judging a scan of a model's files: its findings, and where it fell short."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, JsonValue
from typing_extensions import override

from attest.core.common.base import SEVERITIES, added, rank
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, shorten
from attest.core.evidence.kinds.model_scan import imports, report
from attest.core.evidence.kinds.model_scan.coverage import uncovered
from attest.core.evidence.kinds.model_scan.gaps import gaps, left_open
from attest.core.evidence.policy import FailAt, Rules
from attest.core.evidence.record import CHECK_INSTRUMENT, CONTRADICTION, Context, Judgement

FINDING = Code(
    "scan-finding",
    "fail",
    "A model scan has a finding at or above fail_at.",
    "Remove or convert the file. If the finding is false, waive it with `attest endorse --waive`.",
)


class ModelScanRules(Rules):
    """The policy's `[model-scan]` table."""

    #: The lowest severity that fails.
    fail_at: FailAt = "high"
    #: Exact `module:name` pairs that a model may import, and URLs of models that it may fetch,
    #: besides those on attest's own list.
    allow_imports: tuple[Annotated[str, Field(pattern=report.IMPORT_NAME)], ...] = added(())

    @override
    def describe(self) -> str:
        also = f"; allows {', '.join(self.allow_imports)}" if self.allow_imports else ""
        return f"fails at {self.fail_at} or above{also}"


class ModelScan(report.ScanReport):
    """One run of a model scanner. Paths are those of files on disk, never of archive members."""

    heading = "Model scan"
    rules = ModelScanRules
    remedy = "Sign without --no-scan, or attach a scan with --evidence FILE."
    per_file = True

    @override
    def lists_every_file(self) -> bool:
        return self.whole_model

    @override
    def judge(self, context: Context) -> Judgement:
        rules, inventory = ModelScanRules.of(context.policy), context.inventory
        fail_at, findings, reasons = rules.fail_at, list(self.findings), []
        if self.lists_imports:
            findings = imports.rejudge(findings, rules.allow_imports)
            reasons = imports.unlisted_reasons(findings, rules.allow_imports, fail_at)
        worst_first = sorted(dict.fromkeys(findings), key=lambda finding: -rank(finding.severity))
        blocking = [finding for finding in worst_first if rank(finding.severity) >= rank(fail_at)]
        reasons += [
            FINDING(
                f"{finding.severity.capitalize()} finding {finding.rule}"
                + (f" in {finding.path}" if finding.path else "")
                + (f": {shorten(finding.detail).rstrip('.')}." if finding.detail else "."),
                finding.subject,
                severity=finding.severity,
            )
            for finding in blocking
            if not (self.lists_imports and finding.rule == report.IMPORT)
        ]
        reasons += [CONTRADICTION(claim, claim) for claim in self.contradictions]
        reasons += gaps(self, inventory)
        if 1 < self.files_scanned <= len({finding.path for finding in blocking}):
            reasons.append(CHECK_INSTRUMENT("Every scanned file has a blocking finding."))

        counts = Counter(finding.severity for finding in findings)
        facts: dict[str, JsonValue] = {
            "files_scanned": self.files_scanned,
            "pickles": self.pickles,
            "findings": len(findings),
            "by_severity": {level: counts[level] for level in reversed(SEVERITIES)},
            "blocking": len(blocking),
            "skipped": len(self.skipped),
            "errors": len(self.errors),
            "canary": self.canary,
            "fail_at": fail_at,
            "producer_hash": self.producer_hash,
        }
        found = plural(len(findings), "finding")
        if worst_first:
            found += f" (worst: {worst_first[0].severity})"
        summary = f"{plural(self.files_scanned, 'file')} scanned, {found}"
        return Judgement(summary, facts, reasons)

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> Sequence[str]:
        return left_open(self, reason, later, context.inventory) if context.inventory else ()

    @classmethod
    @override
    def judge_together(cls, records: Sequence[Self], context: Context) -> list[Reason]:
        inventory = context.inventory
        if inventory is None:
            return []
        rules = ModelScanRules.of(context.policy)
        return uncovered(records, inventory, rules.allow_imports, rules.fail_at)
