"""Judging the imports that a scan listed, by today's list and the verifier's own."""

import json
import re
from collections.abc import Sequence

from attest.core.common.base import Severity, rank
from attest.core.common.codes import Code, Reason
from attest.core.common.text import shorten, some
from attest.core.evidence.kinds.model_scan.allowed import is_allowed, is_dangerous
from attest.core.evidence.kinds.model_scan.flaws import reason_for
from attest.core.evidence.kinds.model_scan.report import IMPORT, IMPORT_NAME, Finding
from attest.core.formats.manifest import Flaw

UNLISTED = Code(
    "scan-import-unlisted",
    "fail",
    "Loading a file would import a name that neither attest nor the policy lists.",
    "If you trust the name, add it to allow_imports under [model-scan] in the policy.",
)
_MOST_SUGGESTED = 200


def rate(name: str) -> Severity:
    """The severity of importing a name: info if it is listed, critical if it is dangerous."""
    return "info" if is_allowed(name) else "critical" if is_dangerous(name) else "high"


def rejudge(findings: Sequence[Finding], allowed: Sequence[str]) -> list[Finding]:
    """Rate each import by today's list, and drop the listed ones. A critical one stays critical."""
    kept = [finding for finding in findings if finding.rule != IMPORT]
    for finding in findings:
        name = finding.detail
        if finding.rule != IMPORT or name in allowed or (severity := rate(name)) == "info":
            continue
        if "critical" in (severity, finding.severity):
            rule, detail = shorten(name.replace(":", "."), 200), "Dangerous import"
            kept.append(Finding(rule=rule, severity="critical", path=finding.path, detail=detail))
        else:
            kept.append(finding.model_copy(update={"severity": severity}))
    return kept


def unlisted(findings: Sequence[Finding], allowed: Sequence[str], bar: Severity) -> list[Reason]:
    """One reason for each name, however many files import it."""
    paths: dict[str, list[str]] = {}
    for finding in findings:
        if finding.rule == IMPORT and rank(finding.severity) >= rank(bar):
            paths.setdefault(finding.detail, []).append(finding.path or "The model")
    plain = [name for name in sorted(paths) if re.fullmatch(IMPORT_NAME, name, re.ASCII)]
    line = f"allow_imports = {json.dumps([*allowed, *plain[:_MOST_SUGGESTED]], ensure_ascii=False)}"
    paste = f"If you trust these names, put this line under [model-scan] in the policy: {line}"
    return [
        UNLISTED(
            f"Loading {some(files, 3)} would import {shorten(name, 200)}, which is not listed.",
            name,
            paste if name in plain else "No policy can list such a name. Save the file without it.",
            severity="high",
        )
        for name, files in sorted(paths.items())
    ]


def against_files(flaws: Sequence[Flaw], allowed: Sequence[str], bar: Severity) -> list[Reason]:
    """For imports that were seen at signing, and that no scan in the passport lists."""
    rated = [(flaw, rate(flaw.detail)) for flaw in flaws if flaw.detail not in allowed]
    findings = [
        Finding(rule=IMPORT, severity=severity, path=flaw.path, detail=flaw.detail)
        for flaw, severity in rated
        if severity == "high"
    ]
    dangers = [reason_for(flaw) for flaw, severity in rated if severity == "critical"]
    return dangers + unlisted(findings, allowed, bar)
