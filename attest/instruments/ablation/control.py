"""One arm of the ablation inside the user's own verl or TRL job, chosen by the environment."""

import inspect
import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from attest.core.common.errors import InputError
from attest.core.common.text import fold, shorten
from attest.instruments.ablation.arms import BOXED, Ablation, Arm, Shuffled, make_arm, message_text
from attest.instruments.callables import name_of

Function = Callable[..., Any]
Row = dict[str, Any]

_log = logging.getLogger(__name__)
_VERL = ("data_source", "solution_str", "ground_truth", "extra_info")
_SPLITS = {"train": False, "training": False}
_SPLITS |= dict.fromkeys(["test", "val", "valid", "validation", "eval", "dev"], True)


def control_reward(
    reward: Function,
    *,
    references: Iterable[Any],
    format_pattern: str = BOXED,
    reference_column: str = "reference",
    is_validation: Callable[[Mapping[str, Any]], bool] | None = None,
) -> Function:
    """`reward` as the arm that `ATTEST_ARM` names, seeded by `ATTEST_SEED`.

    `reward` is written for verl or for TRL, and the result is called in the same way. Validation
    always gets `reward`, and so does everything when `ATTEST_ARM` is `real` or unset.
    `references` are the training items' right answers, for the shuffled arm to draw from; TRL
    passes an item's own in `reference_column`. `is_validation` is given one item's arguments.
    """
    if not callable(reward) or isinstance(reward, type):
        raise InputError("The reward is not a function.", "Pass the one that you give the trainer.")
    try:
        pattern = re.compile(format_pattern, re.DOTALL)
        pool = [] if isinstance(references, str | bytes) else list(references)
    except (TypeError, re.error) as error:
        raise InputError(f"control_reward: {error}.", "Correct that argument.") from None
    if len(pool) < 2:
        raise InputError(
            "`references` has fewer than two items, so there is nothing to shuffle.",
            "Pass the right answer of every training item, as a list.",
        )
    kind, seed = _chosen()
    if "ATTEST_ARM" in os.environ:  # In the job's log, it shows that a worker got the variables.
        _log.warning("Training on the %s arm, seed %d.", kind, seed)
    if kind is Ablation.REAL:
        return reward
    arm = make_arm(kind, reward, seed, pattern, pool)
    control = _Control(reward, arm, reference_column, is_validation)
    if not any(map(inspect.iscoroutinefunction, (reward, type(reward).__call__))):
        return control

    # Both trainers ask `inspect` whether to await, and it knows only plain functions.
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        real, finish = control.prepare(args, kwargs)
        return finish(await real() if real else None)

    awaited.__name__ = control.__name__
    return awaited


def _chosen() -> tuple[Ablation, int]:
    """The arm and the seed that the environment names."""
    arm, seed = os.environ.get("ATTEST_ARM", "real"), os.environ.get("ATTEST_SEED", "0")
    if fold(arm) not in tuple(Ablation):
        raise InputError(
            f"ATTEST_ARM is {shorten(arm, 40)!r}.", f"Set it to one of {', '.join(Ablation)}."
        )
    if not re.fullmatch(r"[0-9]{1,15}", seed.strip()):
        raise InputError(f"ATTEST_SEED is {shorten(seed, 40)!r}.", "Set it to 0, 1, 2 and so on.")
    return Ablation(fold(arm)), int(seed)


class _Control:
    """A control arm, called as the user's reward is. It is a class so that verl can pickle it."""

    def __init__(
        self,
        reward: Function,
        arm: Arm,
        column: str,
        is_validation: Callable[[Mapping[str, Any]], bool] | None,
    ) -> None:
        self._reward, self._arm = reward, arm
        self._column, self._is_validation = column, is_validation
        self.__name__ = name_of(reward)  # TRL logs by this name, the same in each arm.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        real, finish = self.prepare(args, kwargs)
        return finish(real() if real else None)

    def prepare(
        self, args: Sequence[Any], kwargs: Row
    ) -> tuple[Callable[[], Any] | None, Callable[[Any], Any]]:
        """The call of the real reward, if one is needed, and what turns its result into ours."""
        if "completions" in kwargs or "solution_strs" in kwargs:
            return self._batch(args, kwargs)
        row = dict(zip(_VERL, args, strict=False)) | kwargs
        if not {"solution_str", "ground_truth"} <= row.keys():
            raise InputError(
                "The control reward was not called as verl or TRL calls a reward.",
                "Pass solution_str and ground_truth, or prompts and completions, by keyword.",
            )
        if not self._validates(row):
            trajectory = _from_verl(row)
            if not isinstance(self._arm, Shuffled):
                return None, lambda _: self._arm(trajectory)
            borrowed = _borrow(self._arm, trajectory)
            if "ground_truth" in kwargs:
                kwargs = kwargs | {"ground_truth": borrowed}
            else:
                args = [*args[:2], borrowed, *args[3:]]
        return partial(self._reward, *args, **kwargs), lambda result: result

    def _batch(
        self, args: Sequence[Any], kwargs: Row
    ) -> tuple[Callable[[], Any] | None, Callable[[Any], Any]]:
        if "completions" in kwargs:
            column, rows = self._column, _rows(kwargs, len(kwargs["completions"]))
            step = getattr(kwargs.get("trainer_state"), "global_step", 0)
            trajectories = [self._from_trl(row, (step, n)) for n, row in enumerate(rows)]
        else:  # verl's batch manager, which puts the four names in the plural.
            column, rows = "ground_truths", _rows(kwargs, len(kwargs["solution_strs"]))
            rows = [{name: row.get(f"{name}s") for name in _VERL} for row in rows]
            trajectories = [_from_verl(row) for row in rows]
        training = {n: trajectories[n] for n, row in enumerate(rows) if not self._validates(row)}
        scores: dict[int, float] = {}
        if not isinstance(self._arm, Shuffled):
            scores = {n: self._arm(trajectory) for n, trajectory in training.items()}
            if len(scores) == len(rows):
                return None, lambda _: list(scores.values())
        elif training:
            if column not in kwargs:
                raise InputError(
                    f"The data set has no column {column!r}, so the shuffled arm cannot swap it.",
                    "Give control_reward the column of right answers as `reference_column`.",
                )
            swapped = [
                _borrow(self._arm, training[n]) if n in training else own
                for n, own in enumerate(kwargs[column])
            ]
            kwargs = kwargs | {column: swapped}
        real = partial(self._reward, *args, **kwargs)
        return real, lambda results: [scores.get(n, result) for n, result in enumerate(results)]

    def _from_trl(self, row: Row, draw: tuple[int, int]) -> Row:
        return {
            "prompt": row.get("prompts"),
            "response": message_text(row["completions"]),
            "reference": row.get(self._column),
            "draw": draw,
        }

    def _validates(self, row: Row) -> bool:
        """Whether an item is for validation. It never guesses, which would spoil the run."""
        if self._is_validation is not None:
            return bool(self._is_validation(row))
        # TRL passes a method of the trainer, and tells its own two modes apart in this way.
        model = getattr(getattr(row.get("log_metric"), "__self__", None), "model", None)
        if isinstance(training := getattr(model, "training", None), bool):
            return not training
        split = row.get("split", _extra(row).get("split"))
        if fold(str(split)) not in _SPLITS:
            raise InputError(
                f"The control reward cannot tell training from validation: the item's split is "
                f"{shorten(repr(split), 40)}.",
                'Give every item a `split` of "train" or "test" (for verl, in extra_info), or '
                "pass `is_validation` to control_reward.",
            )
        return _SPLITS[fold(str(split))]


def _rows(kwargs: Row, size: int) -> list[Row]:
    """Each item's arguments: its place in every column, and whatever is not a column."""
    columns = {
        name: values
        for name, values in kwargs.items()
        if (isinstance(values, list | tuple) or getattr(values, "ndim", None))
        and len(values) == size
    }
    return [kwargs | {name: values[n] for name, values in columns.items()} for n in range(size)]


def _extra(row: Row) -> Mapping[str, Any]:
    extra = row.get("extra_info")
    return extra if isinstance(extra, Mapping) else {}


def _from_verl(row: Row) -> Row:
    """verl passes no prompt. Its data scripts number the items, which tells them apart."""
    index = _extra(row).get("index")
    return {
        "prompt": None if index is None else f"{row.get('data_source')} {index}",
        "response": row["solution_str"],
        "reference": row["ground_truth"],
    }


def _borrow(arm: Shuffled, trajectory: Row) -> Any:
    if not (borrowed := arm.borrow(trajectory["prompt"], trajectory["reference"])):
        raise InputError(
            "Every one of `references` is this item's own, so there is nothing to shuffle.",
            "Pass the right answer of every training item.",
        )
    return borrowed[0]
