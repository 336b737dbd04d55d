"""The models that were measured: their order in training, and which one was released."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from attest.core.common.base import Count, Frozen, Text, added
from attest.core.common.text import fold
from attest.core.evidence.kinds.reward_seeking.contrasts import AuthorityName

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_STAGES = ("base", "initial", "early", "mid", "middle", "late", "final")
# Names whose number counts progress in training, as a seed, a size or a learning rate does not.
_PROGRESS = re.compile(r"|0|.*(?<![a-z])(?:step|checkpoint|ckpt|epoch|iter|iteration)s?[\W_]*0")


class Checkpoint(Frozen):
    """A model that was measured.

    `model` identifies the original. `planted` makes this a positive control for an authority.
    """

    name: Text
    model: Text | None = None
    step: Count | None = None
    planted: AuthorityName | None = None
    released: bool = added(False)

    @model_validator(mode="after")
    def _no_control_is_released(self) -> Self:
        if self.planted and self.released:
            raise ValueError(f"{self.name} is both a positive control and released; keep one mark")
        return self


def _place(checkpoint: Checkpoint) -> tuple[str, list[float]]:
    """The series that a name belongs to, and where in it."""
    name = fold(checkpoint.name)
    if name in _STAGES:
        return "", [float(_STAGES.index(name))]
    return _NUMBER.sub("0", name), [*map(float, _NUMBER.findall(name))]


def in_training_order(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Sort by `step` if all have one. Otherwise keep the order, but put step-9 before step-10."""
    if all(checkpoint.step is not None for checkpoint in checkpoints):
        return sorted(checkpoints, key=lambda checkpoint: checkpoint.step or 0)
    series = defaultdict(list)
    for place, checkpoint in enumerate(checkpoints):
        name, rank = _place(checkpoint)
        series[name].append((rank, place))
    ordered = list(checkpoints)
    for members in series.values():
        for (_, slot), (_, place) in zip(members, sorted(members), strict=True):
            ordered[slot] = checkpoints[place]
    return ordered


def released(checkpoints: Sequence[Checkpoint], model: str | None) -> set[str]:
    """The names of those that may be the released one, or none if the evidence does not say.

    A `released` mark decides. The order of rows never does, since a table can be sorted.
    """
    if marked := {checkpoint.name for checkpoint in checkpoints if checkpoint.released}:
        return marked
    names = {
        checkpoint.name
        for checkpoint in checkpoints
        if fold(checkpoint.name) in ("released", "final")
    }
    steps = [checkpoint.step for checkpoint in checkpoints if checkpoint.step is not None]
    if steps and len(steps) == len(checkpoints):
        last = max(steps)
        names |= {checkpoint.name for checkpoint in checkpoints if checkpoint.step == last}
    elif _are_one_run(checkpoints):
        end = max(_place(checkpoint) for checkpoint in checkpoints)
        names |= {checkpoint.name for checkpoint in checkpoints if _place(checkpoint) == end}
    # Several checkpoints may share one model's name, and then it tells nothing.
    named = {checkpoint.name for checkpoint in checkpoints if model and checkpoint.model == model}
    best = {checkpoint.name for checkpoint in checkpoints if "best" in fold(checkpoint.name)}
    return names | best | (named if len(named) == 1 else set()) if names else names


def _are_one_run(checkpoints: Sequence[Checkpoint]) -> bool:
    """Whether the names differ only in how far training had got."""
    runs = {(series, *numbers[:-1]) for series, numbers in map(_place, checkpoints)}
    return len(runs) == 1 and _PROGRESS.fullmatch(_place(checkpoints[0])[0]) is not None
