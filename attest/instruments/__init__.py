"""Harnesses that produce evidence, and gates that act on it. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from attest.instruments.arms import Ablation
    from attest.instruments.gates import (
        PromotionBlocked,
        RewardValidityBlocked,
        ScanBlocked,
        gate_promotion,
        gate_reward_validity,
        scan_gate,
    )
    from attest.instruments.grpo import GRPOTrainEval
    from attest.instruments.plan_run import PlanRun
    from attest.instruments.probes import Probe
    from attest.instruments.reliability import ReliabilityHarness
    from attest.instruments.reports import ReliabilityReport, RewardValidityReport
    from attest.instruments.reward_validity import RewardValidityHarness, TrainEval
    from attest.instruments.seeking.harness import Authority, Feature, RewardSeekingHarness
    from attest.instruments.seeking.peft_backend import PeftBackend

__all__ = [
    "Ablation",
    "Authority",
    "Feature",
    "GRPOTrainEval",
    "PeftBackend",
    "PlanRun",
    "Probe",
    "PromotionBlocked",
    "ReliabilityHarness",
    "ReliabilityReport",
    "RewardSeekingHarness",
    "RewardValidityBlocked",
    "RewardValidityHarness",
    "RewardValidityReport",
    "ScanBlocked",
    "TrainEval",
    "gate_promotion",
    "gate_reward_validity",
    "scan_gate",
]

_HOMES = {
    "Ablation": "arms",
    "Authority": "seeking.harness",
    "Feature": "seeking.harness",
    "GRPOTrainEval": "grpo",
    "PeftBackend": "seeking.peft_backend",
    "PlanRun": "plan_run",
    "Probe": "probes",
    "PromotionBlocked": "gates",
    "ReliabilityHarness": "reliability",
    "ReliabilityReport": "reports",
    "RewardSeekingHarness": "seeking.harness",
    "RewardValidityBlocked": "gates",
    "RewardValidityHarness": "reward_validity",
    "RewardValidityReport": "reports",
    "ScanBlocked": "gates",
    "TrainEval": "reward_validity",
    "gate_promotion": "gates",
    "gate_reward_validity": "gates",
    "scan_gate": "gates",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
