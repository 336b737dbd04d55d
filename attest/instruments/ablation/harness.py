"""The reward ablation: one training run, repeated under six rewards and any number of seeds."""

import operator
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, Literal

from pydantic import JsonValue

from attest.core.common.base import MAX_INTEGER
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.text import plural, shorten
from attest.core.common.validation import validate
from attest.core.common.version import __version__
from attest.core.evidence.kinds.reward_validity import RewardValidity
from attest.disk.paths import StrPath
from attest.instruments.ablation.arms import (
    BOXED,
    Ablation,
    Arm,
    Reward,
    make_arm,
    scoring_function,
)
from attest.instruments.ablation.report import RewardValidityReport
from attest.instruments.ablation.scores import read_scores
from attest.instruments.callables import (
    as_measured,
    as_number,
    digest_of,
    fingerprint,
    name_of,
    without_addresses,
)
from attest.instruments.jobs import JobResult, OnProgress, run_jobs

# Trains from the base weights on the arm, and returns the task's score before and after, the
# mean reward seen, and counts of anything odd. The scores must not depend on the arm's reward.
# Each score is a number, or every item's result in one order.
_Score = float | Sequence[float]
TrainEval = Callable[[Arm], tuple[_Score, _Score, float, Mapping[str, int]]]

_RETURN = "Return (base_score, final_score, mean_reward, anomaly_counts) from train_eval."


class RewardValidityHarness:
    """Finds out whether a reward causes the gain that training on it shows.

    `seeds` is how many seeds each arm runs, counting up from `seed`, or the seeds themselves.
    `backend` declares whether `train_eval` really trains; `scale` is 100 for percentages.
    """

    def __init__(
        self,
        ablations: Iterable[Ablation | str] | None = None,
        tolerance: float = 0.1,
        seed: int = 0,
        format_pattern: str = BOXED,
        *,
        seeds: int | Iterable[int] = 1,
        backend: Literal["real", "synthetic"] | None = None,
        scale: float | None = None,
    ) -> None:
        try:
            chosen = set(map(Ablation, Ablation if ablations is None else ablations))
            self.ablations = tuple(arm for arm in Ablation if arm in chosen)
            self.tolerance = as_number(tolerance)
            self.seed = operator.index(seed)
            if not isinstance(seeds, Iterable):
                seeds = range(self.seed, self.seed + operator.index(seeds))
            self.seeds = tuple(sorted(map(operator.index, seeds)))
            self.format_pattern = re.compile(format_pattern, re.DOTALL)
            self.scale = None if scale is None else as_number(scale)
        except (TypeError, ValueError, re.error) as error:
            raise InputError(f"RewardValidityHarness: {error}.", "Correct that argument.") from None
        self.backend = backend
        if not 0 <= self.tolerance <= 1:
            raise InputError(
                f"The tolerance {self.tolerance:g} is not between 0 and 1.",
                "Give it as a share of the scale: 0.1 is ten points.",
            )
        distinct = len(set(self.seeds)) == len(self.seeds) > 0
        if not distinct or max(map(abs, self.seeds)) > MAX_INTEGER:
            raise InputError(
                "`seeds` is empty, repeats a seed, or has one beyond 2**53.",
                "Give a count of one or more, or distinct seeds: a repeat would fake precision.",
            )
        self._record("", self.backend, {})  # Refuses now what it would refuse after training.

    def evaluate(
        self,
        reward: Reward,
        train_eval: TrainEval,
        *,
        name: str | None = None,
        references: Iterable[Any] | None = None,
        executor: Executor | None = None,
        resume: StrPath | None = None,
        progress: OnProgress | None = None,
        samples: int | None = None,
        base_model: str | None = None,
    ) -> RewardValidityReport:
        """Call `train_eval` once for each arm and seed. One that raises is recorded as unmeasured.

        `references` are the training items' references, for the shuffled arm to draw from.
        `samples` is how many items a score is the mean of, unless it comes as per-item results.
        `train_eval` may supply `references`, `base_model`, `backend` and `settings` as attributes.
        """
        scoring_function(reward)
        if not callable(train_eval):
            raise InputError("train_eval is not callable.", "Call evaluate(reward, train_eval).")
        name = name_of(reward) if name is None else encodable(name)
        pool = list(getattr(train_eval, "references", ()) if references is None else references)
        backend = self.backend or getattr(train_eval, "backend", None)
        backend = backend if backend in ("real", "synthetic") else None
        trainer = fingerprint(train_eval)
        if base_model is None and isinstance(own := getattr(train_eval, "base_model", None), str):
            base_model = own.strip() or None
        given: dict[str, JsonValue] = {} if samples is None else {"samples": _whole(samples)}
        self._record(name, backend, {"real": [given]}, base_model)  # Refuses before any training.
        arms = {
            f"{kind}, seed {seed}": (kind, seed) for seed in self.seeds for kind in self.ablations
        }
        # Each arm is made where its job runs.
        makers = {
            job: partial(make_arm, kind, reward, seed, self.format_pattern, pool)
            for job, (kind, seed) in arms.items()
        }
        results = run_jobs(
            {
                job: partial(_train, train_eval, make, trainer, self.scale or 1)
                for job, make in makers.items()
            },
            settings={
                "harness": "reward-validity",
                "reward": [name, fingerprint(reward)],
                "train_eval.settings": digest_of(getattr(train_eval, "settings", None)),
                "references": digest_of(pool),
                "format_pattern": self.format_pattern.pattern,
                "backend": backend,
                "scale": self.scale,
            }
            if resume is not None
            else {},
            executor=executor,
            resume=resume,
            progress=progress,
        )
        _check_trainer(list(results.values()), trainer, resume)
        runs: dict[str, list[JsonValue]] = {}
        for job, (kind, seed) in arms.items():
            runs.setdefault(kind.value, []).append(_run(results[job], seed, given))
        return RewardValidityReport(self._record(name, backend, runs, base_model))

    def _record(
        self,
        name: str,
        backend: str | None,
        runs: Mapping[str, object],
        base_model: str | None = None,
    ) -> RewardValidity:
        record = {
            "producer": "attest",
            "producer_version": __version__,
            "reward_name": name,
            "arms": runs,
            "backend": backend,
            "scale": self.scale,
            "seed": self.seeds[0],
            "tolerance": self.tolerance,
            "base_model": base_model,
        }
        return validate(RewardValidity, record, "RewardValidityHarness")


def _whole(samples: int) -> int:
    try:
        return operator.index(samples)
    except TypeError:
        raise InputError(
            f"`samples` is {shorten(repr(samples), 40)}.", "Give the number of items scored."
        ) from None


def _train(train_eval: TrainEval, make: Callable[[], Arm], trainer: str, scale: float) -> JsonValue:
    arm = make()
    returned: Any = train_eval(arm)
    noticed = arm.check_used()
    try:
        if not isinstance(returned, tuple | list) or len(returned) != 4:
            raise TypeError("it is not four values")
        base, final, mean_reward, anomalies = returned
        rest = {"mean_reward": as_measured(mean_reward), "anomalies": _counts(anomalies) | noticed}
        run = read_scores(base, final, scale).model_copy(update=rest)
    except TypeError as error:
        shown = shorten(repr(returned), 80)
        raise InputError(f"train_eval returned {shown}: {error}.", _RETURN) from None
    return {"run": run.model_dump(mode="json"), "trainer": trainer}


def _counts(anomalies: object) -> dict[str, int]:
    if not isinstance(anomalies, Mapping | None):
        raise TypeError("the anomaly counts are not a mapping")
    counts = {encodable(str(key)): as_number(count) for key, count in (anomalies or {}).items()}
    if not all(count.is_integer() and 0 <= count <= MAX_INTEGER for count in counts.values()):
        raise TypeError("an anomaly count is not a whole number from 0 up")
    return {key: int(counts[key]) for key in sorted(counts)}


def _run(result: JobResult, seed: int, given: Mapping[str, JsonValue]) -> JsonValue:
    if result.error is not None:
        return {"seed": seed, "error": without_addresses(result.error).rstrip(".")}
    return {**given, **result.value["run"], "seed": seed}


def _check_trainer(results: Sequence[JobResult], trainer: str, resume: StrPath | None) -> None:
    """Mending a crash changes train_eval, so that alone is a warning. A borrowed report is not."""
    foreign = sum(result.resumed and result.value["trainer"] != trainer for result in results)
    if foreign and foreign == len(results):
        raise InputError(
            f"Every run in {resume} was made by another train_eval.",
            "Give `resume` another place, or restore that train_eval.",
        )
    if foreign:
        warnings.warn(
            f"{plural(foreign, 'run')} resumed from {resume} came from an earlier train_eval. "
            "If the change affects training or scoring, start again in another place.",
            stacklevel=3,
        )
