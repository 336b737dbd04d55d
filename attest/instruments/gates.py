"""Gates for a training pipeline: raise unless a report passes, wherever the stage is protected."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from attest.core.common.base import Frozen, Severity
from attest.core.common.codes import CODES
from attest.core.common.errors import Denied, InputError
from attest.core.common.text import fold
from attest.core.common.validation import validate
from attest.core.decision.judging import judge
from attest.core.evidence.kinds.reward_ablation import RewardValidityRules
from attest.core.evidence.kinds.reward_validity import RewardValidity
from attest.core.evidence.policy import Policy, in_full
from attest.core.evidence.record import Context, Record
from attest.core.evidence.registry import Kind
from attest.core.formats.release import Offer
from attest.disk.paths import StrPath, as_path, several
from attest.disk.settings import load_policy
from attest.readers.evidence_files import EvidenceFile, from_record
from attest.readers.offers import read_evidence


class _Serialisable(Protocol):
    def to_dict(self) -> Mapping[str, Any]: ...


# A harness's report, the path of any report that attest reads, or such a report's parsed JSON.
AnyReport = _Serialisable | Record | StrPath | Mapping[str, Any]
Names = Iterable[str] | None


class RewardValidityBlocked(Denied):
    """The reward ablation fails or is inconclusive."""


class PromotionBlocked(Denied):
    """The verifier's reliability test fails or is inconclusive."""


class ScanBlocked(Denied):
    """The model scan fails or is inconclusive."""


def gate_reward_validity(
    report: AnyReport,
    stage: str,
    *,
    min_validity: float | None = None,
    tolerance: float | None = None,
    policy: StrPath | None = None,
    protected_stages: Names = None,
    open_stages: Names = None,
) -> None:
    """Raise `RewardValidityBlocked` at a protected stage unless the ablation passes.

    Unless `tolerance` is given here, the stricter of the policy's and the report's applies.
    """
    rules = _policy(policy, protected_stages, open_stages)
    rules = _with(rules, "reward_validity", min_validity=min_validity, tolerance=tolerance)
    for piece in _evidence(report, "reward-validity", stage, rules):
        record, applied = piece.evidence.record, rules
        if tolerance is None and isinstance(record, RewardValidity):
            own = min(record.tolerance or 0, 1)
            stricter = max(own, RewardValidityRules.of(rules).tolerance)
            applied = _with(rules, "reward_validity", tolerance=stricter)
        _require_pass(piece, applied, RewardValidityBlocked)


def gate_promotion(
    report: AnyReport,
    stage: str,
    *,
    min_overall: float | None = None,
    policy: StrPath | None = None,
    protected_stages: Names = None,
    open_stages: Names = None,
) -> None:
    """Raise `PromotionBlocked` at a protected stage unless the verifier's test passes."""
    rules = _policy(policy, protected_stages, open_stages)
    rules = _with(rules, "verifier_reliability", min_overall=min_overall)
    for piece in _evidence(report, "verifier-reliability", stage, rules):
        _require_pass(piece, rules, PromotionBlocked)


def scan_gate(
    report: AnyReport,
    stage: str = "production",
    *,
    fail_at: Severity | None = None,
    policy: StrPath | None = None,
    protected_stages: Names = None,
    open_stages: Names = None,
) -> None:
    """Raise `ScanBlocked` at a protected stage unless the model scan passes.

    Whether scans cover every file of a model is judged only in its passport.
    """
    rules = _with(_policy(policy, protected_stages, open_stages), "model_scan", fail_at=fail_at)
    for piece in _evidence(report, "model-scan", stage, rules):
        _require_pass(piece, rules, ScanBlocked)


def _policy(path: StrPath | None, protected: Names, opened: Names) -> Policy:
    return _with(
        in_full(load_policy(path).policy),
        "stages",
        protected=None if protected is None else several(protected),
        open=None if opened is None else several(opened),
    )


def _with(policy: Policy, table: str, **given: object) -> Policy:
    """The policy with some keys of one table replaced, checked as a policy file's would be."""
    current: Frozen = getattr(policy, table)
    values = current.model_dump(exclude_unset=True)
    values |= {key: value for key, value in given.items() if value is not None}
    try:
        changed = validate(type(current), values, "The gate's arguments")
    except InputError as error:
        raise InputError(error.reasons[0].message, "Correct that argument.") from None
    return policy.model_copy(update={table: changed})


def _evidence(report: AnyReport, kind: Kind, stage: str, policy: Policy) -> list[EvidenceFile]:
    """What must pass at this stage: nothing at an open one. An unknown stage is protected."""
    if not isinstance(stage, str):
        raise InputError(f"The stage is a {type(stage).__name__}.", "Pass the stage's name.")
    stages = policy.stages
    if fold(stage) in {*map(fold, stages.open)} - {*map(fold, stages.protected)}:
        return []
    # Of what a run's folder brings along, this gate judges its own kind and any lost result.
    pieces = [
        p for p in _read(report) if not p.brought or p.evidence.entry.kind in (kind, "attempt")
    ]
    for piece in pieces:
        if (entry := piece.evidence.entry).kind != kind and not piece.brought:
            raise InputError(
                f"{entry.file} is {entry.kind} evidence, and this gate judges {kind}.",
                "Pass it to the gate for its own kind.",
            )
    return pieces


def _read(report: AnyReport) -> list[EvidenceFile]:
    if isinstance(report, Record):
        return [from_record(report.as_stated(), "The report").changed(recomputed=False)]
    if isinstance(report, str | os.PathLike):
        return read_evidence([(as_path(report, "the report"), Offer())])[0]
    data = report.to_dict() if hasattr(report, "to_dict") else report
    try:
        if not isinstance(data, Mapping):
            raise TypeError(f"it is a {type(report).__name__}")
        text = json.dumps(dict(data), default=_scalar)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The gate cannot read this report: {error}.",
            "Pass a harness's report, a report's path, or its JSON as a dict.",
        ) from None
    # Readers take files, and a dict must be read exactly as its file would be.
    with tempfile.TemporaryDirectory(prefix="attest-") as folder:
        path = Path(folder, "The report")
        path.write_text(text)
        try:
            return read_evidence([(path, Offer())])[0]
        except InputError as error:
            reason = error.reasons[0]
            message = reason.message.replace(str(path), path.name)
            raise InputError(message, reason.remedy, CODES[reason.code]) from None


def _scalar(value: Any) -> object:
    if hasattr(value, "item"):  # A NumPy or torch scalar.
        return value.item()
    raise TypeError(f"a {type(value).__name__} is not JSON")


def _require_pass(piece: EvidenceFile, policy: Policy, blocked: type[Denied]) -> None:
    item = judge(piece.evidence, Context(policy), datetime.now(UTC)).item
    if item.reasons or (item.verdict != "pass" and item.kind != "attempt"):
        raise blocked(*item.reasons)
