"""The kinds of evidence. To add one, write its record in `kinds/` and name it here."""

from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import AfterValidator, Field

_IN = "attest.core.evidence.kinds"
# Each record's class, which is imported when it is first needed.
KINDS = {
    "reward-validity": f"{_IN}.reward_validity:RewardValidity",
    "verifier-reliability": f"{_IN}.verifier_reliability:VerifierReliability",
    "model-scan": f"{_IN}.model_scan.scan:ModelScan",
    "dependency-scan": f"{_IN}.dependency_scan:DependencyScan",
    "evaluation": f"{_IN}.evaluation:Evaluation",
    "adversarial-test": f"{_IN}.adversarial_test:AdversarialTest",
    "sbom": f"{_IN}.sbom:Sbom",
    "document": f"{_IN}.document:Document",
    "reward-plan": f"{_IN}.reward_plan.result:RewardPlan",
    "reward-seeking": f"{_IN}.reward_seeking.measurement:RewardSeeking",
    "attempt": f"{_IN}.attempt:Attempt",
    "retest": f"{_IN}.retest:Retest",
    "data-overlap": f"{_IN}.data_overlap:DataOverlap",
}
# What the default policy requires of every model, and of one that was trained on a reward.
SCAN, REWARD_TESTS = "model-scan", ("reward-validity", "verifier-reliability")


def load_kind(kind: str) -> Any:
    """Import the class of a kind's records. `record.record_type` gives it with its type."""
    return resolve_name(KINDS[kind])


def is_own_scan(record: Any) -> bool:
    """Whether a record is of a scan that attest made."""
    return bool(record.kind == SCAN and record.producer == "attest")


def _registered(name: str) -> str:
    if name not in KINDS:
        raise ValueError(f"expected one of {', '.join(map(repr, KINDS))}")
    return name


Kind = Annotated[str, AfterValidator(_registered), Field(json_schema_extra={"enum": [*KINDS]})]
