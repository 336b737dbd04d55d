"""The reward ablation: one training run, repeated under six rewards and any number of seeds."""

import operator
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self, cast

from pydantic import JsonValue

from attest.core.common.base import MAX_INTEGER
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.text import plural, shorten
from attest.core.common.validation import validate
from attest.core.common.version import __version__
from attest.core.evidence.kinds.reward_ablation import MOST_SQUARED_CHANGE, Run
from attest.core.evidence.kinds.reward_validity import RewardValidity
from attest.core.evidence.policy import Policy, read_policy
from attest.core.measure.statistics import mean
from attest.disk.paths import StrPath
from attest.instruments.ablation.arms import (
    BOXED,
    Ablation,
    Arm,
    Reward,
    make_arm,
    scoring_function,
)
from attest.instruments.callables import (
    as_measured,
    as_number,
    digest_of,
    fingerprint,
    name_of,
    without_addresses,
)
from attest.instruments.jobs import JobResult, OnProgress, run_jobs
from attest.instruments.reports import Report

# Trains from the base weights on the arm, and returns the task's score before and after, the
# mean reward seen, and counts of anything odd. The scores must not depend on the arm's reward.
# Each score is a number, or every item's result in one order.
_Score = float | Sequence[float]
TrainEval = Callable[[Arm], tuple[_Score, _Score, float, Mapping[str, int]]]

_RETURN = "Return (base_score, final_score, mean_reward, anomaly_counts) from train_eval."


class ItemMean(float):
    """A mean that keeps its items, so code that expects a number still gets one."""

    items: tuple[float, ...]

    def __new__(cls, items: Sequence[float]) -> Self:
        """The mean of one or more items."""
        self = super().__new__(cls, sum(items) / len(items))
        self.items = tuple(items)
        return self

    def __reduce__(self) -> tuple[type[Self], tuple[Sequence[float]]]:
        return type(self), (self.items,)


@dataclass(frozen=True)
class AblationRun:
    """One arm, averaged over `seeds`. A score is None unless every seed measured it."""

    ablation: Ablation
    seeds: tuple[Run, ...]

    @property
    def base_score(self) -> float | None:
        """The task's score before training."""
        return _mean([run.base_score for run in self.seeds])

    @property
    def final_score(self) -> float | None:
        """The task's score after training."""
        return _mean([run.final_score for run in self.seeds])

    @property
    def mean_reward(self) -> float | None:
        """The mean of what this arm paid in training."""
        return _mean([run.mean_reward for run in self.seeds])

    @property
    def gain(self) -> float | None:
        """The final score less the base score."""
        base, final = self.base_score, self.final_score
        return None if base is None or final is None else final - base

    @property
    def anomalies(self) -> dict[str, int]:
        """The counts of anything odd, added up over the seeds."""
        total: Counter[str] = Counter()
        for run in self.seeds:
            total.update(run.anomalies)
        return dict(total)

    @property
    def error(self) -> str | None:
        """The first error that a seed's run raised, if any did."""
        return next((run.error for run in self.seeds if run.error), None)


def _mean(values: Sequence[float | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return mean(measured) if measured and len(measured) == len(values) else None


class RewardValidityReport(Report[RewardValidity]):
    """A reward ablation, judged at the tolerance that it was run with."""

    def _policy(self) -> Policy:
        table = self.record.model_dump(include={"tolerance"}, exclude_none=True)
        return read_policy({self.record.kind: table}, "The report")

    @property
    def reward_name(self) -> str:
        """What the report calls the reward under test."""
        return self.record.reward_name

    @property
    def runs(self) -> dict[Ablation, AblationRun]:
        """Each arm that was run, with its seeds."""
        return {
            Ablation(arm): AblationRun(Ablation(arm), runs)
            for arm, runs in self.record.arms.items()
        }

    @property
    def validity(self) -> float | None:
        """The share of the real gain that no measured control reproduces, `shuffled` included."""
        return cast(float | None, self._fact("validity_all_controls"))

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval on `validity`, given a sample size or two or more seeds."""
        bounds = self._fact("validity_interval")
        return (bounds[0], bounds[1]) if bounds else None

    @property
    def spurious(self) -> bool | None:
        """Whether a measured control comes within the tolerance. False is not yet a pass."""
        return cast(bool | None, self._fact("spurious"))

    def summary(self) -> str:
        """The verdict, the gains and every reason, in a paragraph."""
        return self._summary(f"reward {self.reward_name!r}" + " [SPURIOUS]" * bool(self.spurious))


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
        self._record("", self.backend, {})  # Refuse bad arguments before any training.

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
        self._record(name, backend, {"real": [given]}, base_model)  # Check before any training.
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
        run = _read_scores(base, final, scale).model_copy(update=rest)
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
    """Refuse if every run was resumed from another train_eval, and warn if some were.

    Fixing a crash changes train_eval too, so a change by itself is no error.
    """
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


def _read_scores(base: Any, final: Any, scale: float) -> Run:
    """A run with its scores, and its sample size if they tell it. Raises TypeError."""
    before, after = _items(base), _items(final)
    if before is None or after is None:
        if _listed(base) or _listed(final):
            raise TypeError("only one of the two scores is per item")
        return Run(base_score=as_measured(base), final_score=as_measured(final))
    if len(before) != len(after) or not before:
        raise TypeError(f"it has {len(before):,} results before training and {len(after):,} after")
    first, last = (
        [item for item in map(as_measured, side) if item is not None] for side in (before, after)
    )
    if min(len(first), len(last)) < len(before):
        return Run()  # Dropping the items that failed to score would bias the rest.
    # A reward of -1 or 1 is an everyday metric. Only its mean must lie on the scale.
    changes = [(new - old) / scale for old, new in zip(first, last, strict=True)]
    return Run(
        base_score=mean(first),
        final_score=mean(last),
        samples=len(first),
        squared_change=mean([min(change * change, MOST_SQUARED_CHANGE / 2) for change in changes]),
    )


def _listed(score: Any) -> bool:
    """Whether a score is given per item. An array of one value is taken for a scalar."""
    return isinstance(score, list | tuple) or (getattr(score, "ndim", 0) == 1 and len(score) != 1)


def _items(score: Any) -> list[Any] | None:
    if isinstance(score, ItemMean):
        return list(score.items)
    return list(score) if _listed(score) else None
