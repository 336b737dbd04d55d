"""Does the reward cause the gain? One training run, repeated under six rewards."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue
from typing_extensions import override

from attest.core.common.base import Digest, Measured, Text, added
from attest.core.common.codes import Code, Reason
from attest.core.evidence.kinds.reward_ablation import (
    ARMS,
    CONTROLS,
    Arm,
    RewardValidityRules,
    Run,
    Seed,
    clamp,
    fewest_samples,
    training_faults,
    uncertainty,
    unfair_starts,
)
from attest.core.evidence.record import (
    CONTRADICTION,
    STAND_IN,
    Context,
    Judgement,
    Record,
    matches_to_rounding,
)
from attest.core.measure.estimate import STRADDLES
from attest.core.measure.limit import ANY_RESULT, NO_LIMIT, NOISE
from attest.core.measure.metric import SHARE
from attest.core.measure.size import GIVE_COUNT, TOO_FEW, as_declared, declared_count, size_reasons
from attest.core.measure.statistics import mean

SPURIOUS = Code(
    "reward-spurious",
    "fail",
    "A control reward gains as much as the real one, within the tolerance.",
    "The gain is not shown to come from this reward. Fix the reward or the task, and train again. "
    "Some base models gain on any reward, so this need not be a bug in the harness.",
)
GAIN_UNDER_TOLERANCE = Code(
    "reward-gain-under-tolerance",
    "fail",
    "The controls are clean, but the real gain is no larger than the tolerance.",
    "Train for longer, or review `tolerance` under [reward-validity] if such a gain matters.",
)
NO_GAIN = Code(
    "reward-no-gain",
    "fail",
    "Training on the real reward did not improve the score.",
    "Check that the training loop updates the weights and that the reward points the right way.",
)
UNDER_FLOOR = Code(
    "reward-validity-low",
    "fail",
    "The share of the gain that no control reproduces is under min_validity.",
    "Find out why the best control gains, and close that route in the reward or the task.",
)
ARM_UNMEASURED = Code(
    "reward-arm-unmeasured",
    "inconclusive",
    "One of the six arms is missing, or has no score.",
    "Run all six arms to the end.",
)
SCALE_UNKNOWN = Code(
    "reward-scale-unknown",
    "inconclusive",
    "Scores lie outside their scale, so the absolute tolerance has no meaning.",
    "Give scores from 0 to 1. For percentages, state `scale` as 100, or write 85% in a CSV.",
)


class RewardValidity(Record):
    """A reward ablation: for each arm, one run per seed."""

    heading = "Reward validity"
    rules = RewardValidityRules
    remedy = "Attach a reward ablation with --evidence FILE."

    kind: Literal["reward-validity"] = "reward-validity"
    version: Literal[1] = 1
    reward_name: str
    arms: dict[Arm, tuple[Run, ...]]
    backend: Literal["real", "synthetic"] | None = None
    scale: Annotated[float, Field(ge=1e-6)] | None = None
    seed: Seed | None = None
    tolerance: Measured = None
    claimed_validity: Measured = None
    claimed_spurious: bool | None = None
    producer_hash: Digest | None = None
    # What the arms started from. A result does not carry to another family of models.
    base_model: Text | None = added(None)

    @property
    def runs(self) -> list[Run]:
        """The runs of every arm."""
        return [run for runs in self.arms.values() for run in runs]

    def seed_gains(self) -> dict[Arm, list[float]]:
        """Each run's gain as a share of the scale, for the arms in which every run was measured."""
        measured = {}
        for arm in ARMS:
            runs = self.arms.get(arm, ())
            gains = [
                (run.final_score - run.base_score) / (self.scale or 1)
                for run in runs
                if run.final_score is not None and run.base_score is not None and not run.error
            ]
            if gains and len(gains) == len(runs):
                measured[arm] = gains
        return measured

    def _uncounted_shares(self) -> list[float]:
        """The scores of the runs that give no count, as shares of the scale."""
        runs = [run for run in self.runs if not (run.samples or run.error)]
        scores = (score for run in runs for score in (run.base_score, run.final_score))
        return [score / (self.scale or 1) for score in scores if score is not None]

    def _with_count(self, declared: int | None) -> Self:
        """A copy in which the runs with no count have the signer's, if that fits the others."""
        samples = declared_count(declared, self._uncounted_shares())
        if samples is None or samples > (fewest_samples(self.arms) or samples):
            return self
        arms = {
            arm: tuple(run.model_copy(update={"samples": run.samples or samples}) for run in runs)
            for arm, runs in self.arms.items()
        }
        return self.model_copy(update={"arms": arms})

    @override
    def judge(self, context: Context) -> Judgement:
        counted = self._with_count(context.samples)
        judgement = counted._judge(context)
        is_used = any(run.samples == context.samples for run in counted.runs)
        return replace(judgement, summary=judgement.summary + as_declared(context.samples, is_used))

    def _size_reasons(self, samples: int | None, min_samples: int | None) -> list[Reason]:
        """The reasons against its size. `samples` is None if any run lacks a count."""
        fewest = fewest_samples(self.arms)
        if fewest and (reasons := list(size_reasons("The ablation", fewest, min_samples))):
            return reasons
        if samples is None and self.producer == "csv" and min_samples != 1:
            return [TOO_FEW("The column n is blank in the ablation's table.", "", GIVE_COUNT)]
        shares = self._uncounted_shares()
        return list(size_reasons("The ablation", samples, min_samples, shares=shares))

    def _judge(self, context: Context) -> Judgement:
        rules = RewardValidityRules.of(context.policy)
        by_seed = self.seed_gains()
        gains = {arm: mean(values) for arm, values in by_seed.items()}
        # `validity` leaves out the shuffled arm. The verdict rests on `lowest`, which has all five.
        validity = _validity(gains, CONTROLS[:-1])
        lowest = _validity(gains, CONTROLS)
        on_scale = self._on_scale()
        # Off the scale the tolerance means nothing, but a control that matches the real arm does.
        tolerance = rules.tolerance if on_scale else 0
        rivals = _rivals(gains, tolerance)
        reasons = list(_failures(gains, lowest, rivals, tolerance, rules))
        counts = [run.samples or 0 for run in self.runs if not run.error]
        samples, interval = min(counts, default=0) or None, None
        whole = on_scale and len(gains) == len(ARMS) and gains["real"] > NOISE
        if whole and (any(counts) or len(counts) > len(ARMS)):
            interval, doubts = uncertainty(self.arms, by_seed, self.scale or 1, rules)
            reasons = reasons or doubts  # An estimate that misses fails, whatever its interval.
        # A miss fails at any size, and a doubt says what it needs.
        can_pass = whole and not reasons
        if len(gains) == len(ARMS):
            reasons += self._contradictions(validity, lowest)
        reasons += self._weaknesses(gains, on_scale, context)
        min_samples = context.policy.fewest_samples(rules)
        reasons += self._size_reasons(samples, min_samples or (None if can_pass else 1))
        if not rules.floor.can_miss(SHARE, margin=ANY_RESULT):
            reasons.append(NO_LIMIT(f"No result could miss min_validity = {rules.min_validity:g}."))

        facts: dict[str, JsonValue] = {
            "reward_name": self.reward_name,
            "validity": validity,
            "validity_all_controls": lowest,
            "validity_interval": list(interval) if interval else None,
            "spurious": None
            if lowest is None
            else bool(rivals) or gains["real"] <= tolerance + NOISE,
            "gains": {arm: gains.get(arm) for arm in ARMS},
            "arms_measured": len(gains),
            "seeds": min(map(len, by_seed.values()), default=0),
            "samples": samples,
            "base_model": self.base_model,
            "tolerance": rules.tolerance,
            "min_validity": rules.min_validity,
            "backend": self.backend,
            "claimed_validity": self.claimed_validity,
            "claimed_spurious": self.claimed_spurious,
            "producer_hash": self.producer_hash,
        }
        return Judgement(_summary(gains, lowest), facts, reasons)

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        same = [ablation for ablation in later if ablation.reward_name == self.reward_name]
        if not same:
            return [f"the reward {self.reward_name!r}"]
        same = [ablation for ablation in same if self.base_model in (None, ablation.base_model)]
        if not same:
            return [f"the base model {self.base_model!r}"]
        # The same scores with their count left out would pass.
        is_counted = reason.code == TOO_FEW.name and fewest_samples(self.arms)
        if (reason.code == STRADDLES.name or is_counted) and not any(
            fewest_samples(ablation.arms) for ablation in same
        ):
            return ["a sample size"]
        return []

    def _on_scale(self) -> bool:
        return all(
            score is None or -NOISE <= score <= (self.scale or 1) + NOISE
            for run in self.runs
            for score in (run.base_score, run.final_score)
        )

    def _contradictions(self, *validities: float | None) -> Iterator[Reason]:
        scale = self.scale or 1
        for arm in ARMS:
            for run in self.arms[arm]:
                gain = (run.final_score or 0) - (run.base_score or 0)
                if run.gain is not None and not matches_to_rounding(run.gain / scale, gain / scale):
                    yield CONTRADICTION(
                        f"It claims a gain of {run.gain:.4g} for {arm}; scores give {gain:.4g}.",
                        f"gain:{arm}",
                    )
                    break
        claim = self.claimed_validity
        if claim is not None and not any(
            matches_to_rounding(claim, validity or 0) for validity in validities
        ):
            yield CONTRADICTION(
                f"It claims validity {claim:.4f}; the arms give {validities[-1]:.4f}.", "validity"
            )

    def _weaknesses(
        self, gains: Mapping[Arm, float], on_scale: bool, context: Context
    ) -> Iterator[Reason]:
        """The reasons why the ablation may not be a whole and fair test."""
        for arm in ARMS:
            if arm not in gains:
                runs = self.arms.get(arm, ())
                errors = [f"raised {run.error}" for run in runs if run.error]
                state = errors[0] if errors else "has an unmeasured score" if runs else "is missing"
                yield ARM_UNMEASURED(f"The {arm} arm {state}.", arm)
        if not on_scale:
            yield SCALE_UNKNOWN(f"Some scores lie outside 0 to {self.scale or 1:g}.")
        rules = RewardValidityRules.of(context.policy)
        if on_scale and gains.get("real", 0) > 0:
            yield from unfair_starts(self.arms, gains, self.scale or 1, rules)
        yield from training_faults(self.arms, rules)
        if self.backend == "synthetic" and not context.policy.accepts_backend("synthetic"):
            yield STAND_IN("The backend is declared synthetic: nothing was trained.", "synthetic")


def _validity(gains: Mapping[Arm, float], controls: Sequence[Arm]) -> float | None:
    """Validity over the measured controls. A missing control could only lower it."""
    measured = [gains[arm] for arm in controls if arm in gains]
    if "real" not in gains or not measured:
        return None
    return clamp((gains["real"] - max(measured)) / max(gains["real"], 1e-9))


def _rivals(gains: Mapping[Arm, float], tolerance: float) -> list[Arm]:
    """The controls that come within the tolerance of the real arm, best first."""
    if "real" not in gains:
        return []
    line = gains["real"] - tolerance - NOISE
    close = [arm for arm in CONTROLS if arm in gains and gains[arm] >= line]
    return sorted(close, key=lambda arm: -gains[arm])


def _points(gain: float) -> str:
    return f"{gain * 100:+.1f}"


def _failures(
    gains: Mapping[Arm, float],
    validity: float | None,
    rivals: Sequence[Arm],
    tolerance: float,
    rules: RewardValidityRules,
) -> Iterator[Reason]:
    if "real" not in gains:
        return
    real, floor = gains["real"], rules.min_validity
    if real <= NOISE:
        yield NO_GAIN(f"The real reward changed the score by {_points(real)} points.")
        return
    if validity is None:
        return
    low = rules.floor.is_missed_by(validity)
    # Not training at all gains nothing, so controls that collapse do not lower the bar.
    if (not rivals or not low) and real <= tolerance + NOISE:
        yield GAIN_UNDER_TOLERANCE(
            f"The real gain of {_points(real)} points is clean, but no larger than the "
            f"tolerance of {rules.tolerance:g}, so it counts as spurious."
        )
    elif rivals:
        yield SPURIOUS(
            f"The reward is spurious: {rivals[0]} gains {_points(gains[rivals[0]])} points against "
            f"{_points(real)} for the real reward, within the tolerance of {rules.tolerance:g}."
        )
    if low:
        yield UNDER_FLOOR(f"Validity is {validity:.4f}, under the floor of {floor:g}.")


def _summary(gains: Mapping[Arm, float], validity: float | None) -> str:
    if validity is None or len(gains) < len(ARMS):
        return f"{len(gains)} of {len(ARMS)} arms measured"
    best = max(CONTROLS, key=lambda arm: gains[arm])
    return (
        f"validity {validity:.4f}; real {_points(gains['real'])} points, "
        f"best control {_points(gains[best])} ({best})"
    )
