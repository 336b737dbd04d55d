"""Harnesses that produce evidence, and gates that act on it."""

from attest.core.common.optional import on_first_use

# Each public name, with the module that defines it. `__init__.pyi` repeats them for type checkers.
_PUBLIC = {
    "Ablation": "ablation.arms",
    "control_reward": "ablation.control",
    "GRPOTrainEval": "ablation.grpo",
    "RewardValidityHarness": "ablation.harness",
    "TrainEval": "ablation.harness",
    "RewardValidityReport": "ablation.harness",
    "PromotionBlocked": "gates",
    "RewardValidityBlocked": "gates",
    "ScanBlocked": "gates",
    "gate_promotion": "gates",
    "gate_reward_validity": "gates",
    "scan_gate": "gates",
    "PlanRun": "plans.run",
    "Environment": "reliability.environment",
    "Problem": "reliability.environment",
    "load_environment": "reliability.environments.specs",
    "ReliabilityHarness": "reliability.harness",
    "Probe": "reliability.probes",
    "ReliabilityReport": "reliability.harness",
    "control_transcripts": "seeking.controls",
    "Authority": "seeking.design",
    "Feature": "seeking.design",
    "Dilemma": "seeking.dilemmas",
    "RewardSeekingHarness": "seeking.harness",
    "PeftBackend": "seeking.peft_backend",
    "varied_documents": "seeking.documents",
}
__all__ = sorted(_PUBLIC)
__getattr__ = on_first_use(__name__, _PUBLIC)


def __dir__() -> list[str]:
    return __all__
