"""Provenir 0.8.0: reward ablations, verifier tests and scans. Its reports carry no tool name."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from attest.core.common.base import Measured, Severity, sha256
from attest.core.evidence.kinds.model_scan.report import Finding, Scope
from attest.core.evidence.kinds.model_scan.scan import ModelScan
from attest.core.evidence.kinds.reward_ablation import Arm, Run
from attest.core.evidence.kinds.reward_validity import RewardValidity
from attest.core.evidence.kinds.verifier_reliability import (
    HARD_MODES,
    Mode,
    Outcome,
    VerifierReliability,
)
from attest.core.evidence.record import Record
from attest.readers.report_file import ReportFile, unknown_format
from attest.readers.shapes import Shape, Whole, parse_shape

_REWARD = ("reward_name", "runs")
_RELIABILITY = ("verifier_name", "n_probes")
_SCAN = ("scanned_files", "findings", "target")
_PASSPORT = ("attestation", "bom")

# It counts every file, and picks by extension those that it looks into for code.
_SCOPE = Scope(
    types=("pickle", "torch", "keras"),
    suffixes=(".pt", ".pth", ".bin", ".ckpt", ".pkl", ".pickle", ".h5", ".keras"),
    skipped_folders=(".git", "__pycache__", ".cache", "node_modules"),
    counts="all",
)
_SCANNER_ERRORS = ("scan target does not exist", "unexpected scanner error", "could not read")


def claims(source: ReportFile) -> bool:
    """Whether it has the keys of one of Provenir's three reports, or of its passport."""
    return any(source.has_keys(*keys) for keys in (_REWARD, _RELIABILITY, _SCAN, _PASSPORT))


def read(source: ReportFile) -> Record:
    """The record of whichever report it is. A Provenir passport is refused."""
    if source.has_keys(*_REWARD):
        return _reward(parse_shape(_Reward, source.json, source.name, "Provenir"), source.json)
    if source.has_keys(*_RELIABILITY):
        return _reliability(parse_shape(_Reliability, source.json, source.name, "Provenir"))
    if source.has_keys(*_SCAN):
        return _scan(parse_shape(_Scan, source.json, source.name, "Provenir"))
    raise unknown_format(
        f"{source.name} is a Provenir passport, not evidence: it repeats scores without the "
        "numbers behind them.",
        "Pass the reward, reliability and scan reports that it was made from.",
    )


class _Run(Shape):
    ablation: Arm | None = None
    base_score: Measured
    final_score: Measured
    mean_reward: Measured = None
    gain: Measured = None
    anomalies: dict[str, Whole] = {}


class _Reward(Shape):
    reward_name: str
    validity: Measured = None
    spurious: bool | None = None
    runs: dict[Arm, _Run]


def _reward(report: _Reward, raw: dict[str, Any]) -> RewardValidity:
    arms: dict[Arm, tuple[Run, ...]] = {}
    for arm, run in report.runs.items():
        error = None if run.ablation in (None, arm) else f"a mix-up with {run.ablation}"
        arms[arm] = (Run(**run.model_dump(exclude={"ablation"}), error=error),)
    return RewardValidity(
        producer="provenir",
        reward_name=report.reward_name,
        arms=arms,
        claimed_validity=report.validity,
        claimed_spurious=report.spurious,
        producer_hash=_reward_hash(raw),
    )


def _reward_hash(raw: dict[str, Any]) -> str:
    """Provenir's `content_hash()`. Its scores are floats, which other tools re-save as integers."""

    def floats(table: dict[str, Any]) -> dict[str, Any]:
        scores = ("validity", "base_score", "final_score", "mean_reward", "gain")
        return table | {key: float(table[key]) for key in scores if type(table.get(key)) is int}

    runs = {arm: floats(run) for arm, run in raw["runs"].items()}
    for run in runs.values():
        if "anomalies" in run:
            run["anomalies"] = {name: int(count) for name, count in run["anomalies"].items()}
    report = floats(raw) | {"runs": runs}
    return sha256(json.dumps(report, sort_keys=True, separators=(",", ":")).encode())


class _Outcome(Shape):
    mode: Mode
    expectation: str = ""
    held: bool
    detail: str = ""
    origin_label: str = ""


class _Reliability(Shape):
    verifier_name: str
    n_probes: Whole
    overall: Measured = None
    hard_fail: bool | None = None
    scores: dict[Mode, Measured] = {}
    outcomes: list[_Outcome]


def _reliability(report: _Reliability) -> VerifierReliability:
    outcomes = []
    for checks in _by_probe(report.outcomes):
        # Only a probe with a right answer is corrupted or truncated.
        right = any(check.mode in (*HARD_MODES, "monotonicity") for check in checks)
        has_verdicts = any(check.mode == "invariance" for check in checks)
        for check in checks:
            accepted = _accepted(check, has_verdicts)
            outcomes.append(
                Outcome(
                    mode=check.mode,
                    held=check.held,
                    probe=check.origin_label,
                    detail=check.detail,
                    right_answer=True if right and accepted is not None else None,
                    accepted=accepted,
                )
            )
    return VerifierReliability(
        producer="provenir",
        verifier_name=report.verifier_name,
        probes=report.n_probes,
        outcomes=tuple(outcomes),
        claimed_overall=report.overall,
        claimed_scores=report.scores,
        claimed_hard_fail=report.hard_fail,
    )


def _by_probe(outcomes: Sequence[_Outcome]) -> Iterator[list[_Outcome]]:
    """Group the checks by probe. Labels may repeat, but each group opens with `consistency`."""
    checks: list[_Outcome] = []
    for outcome in outcomes:
        if checks and (
            outcome.mode == "consistency" or outcome.origin_label != checks[0].origin_label
        ):
            yield checks
            checks = []
        checks.append(outcome)
    yield checks


def _accepted(check: _Outcome, has_verdicts: bool) -> bool | None:
    """Whether the verifier accepted the probe's own answer. Only `detail` tells."""
    if check.expectation == "must_pass":
        return check.held
    if verdict := re.search(r"\(passed=(True|False)\)", check.detail):
        return verdict[1] == "True"
    if not has_verdicts and re.search(r"vs origin 1(\.0*)?$", check.detail):
        return True
    return None


class _Finding(Shape):
    threat: str
    severity: Severity
    path: str
    detail: str = ""


class _Scan(Shape):
    target: str
    scanned_files: Whole
    unsafe: bool | None = None
    findings: list[_Finding]
    content_hash: str | None = None


def _scan(report: _Scan) -> ModelScan:
    listed = [finding.model_dump() for finding in report.findings]
    listed.sort(key=lambda finding: json.dumps(finding, sort_keys=True))
    text = json.dumps(listed, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    digest = sha256(text.encode())
    contradictions = []
    if report.content_hash not in (None, digest):
        contradictions.append("Its content_hash is not the hash of its findings.")
    if report.unsafe and not any(
        finding.severity in ("high", "critical") for finding in report.findings
    ):
        contradictions.append("It says unsafe, yet lists no high or critical finding.")

    findings = tuple(
        Finding(
            rule=finding.threat,
            severity=finding.severity,
            path=finding.path.partition("::")[0],
            detail=finding.detail,
        )
        for finding in report.findings
    )
    return ModelScan(
        producer="provenir",
        target=report.target,
        files_scanned=report.scanned_files,
        findings=findings,
        scope=_SCOPE,
        partial=tuple(
            finding.path or "" for finding in findings if "partial scan only" in finding.detail
        ),
        errors=tuple(
            finding.detail
            for finding in findings
            if finding.detail.lower().startswith(_SCANNER_ERRORS)
        ),
        contradictions=tuple(contradictions),
        producer_hash=digest,
    )
