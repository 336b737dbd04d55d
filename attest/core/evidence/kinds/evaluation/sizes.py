"""How many samples each score of a report rests on, and whether that is enough for a pass."""

from collections.abc import Sequence
from functools import cached_property

from attest.core.evidence.kinds.evaluation.score import Miss, Score
from attest.core.measure.metric import Scale
from attest.core.measure.size import (
    FEW_SAMPLES,
    FEWEST_SAMPLES,
    GIVE_COUNT,
    could_give,
    declared_count,
    shortfall,
)

_COUNT_GROUPS = "Give each group's number of samples in the report."
_GIVE_COUNT = f"{GIVE_COUNT} For a figure that is no sample, set min_samples = 1 in its threshold."


class Sizes:
    """The counts of one report's scores, with the signer's count where the report has none."""

    def __init__(self, scores: Sequence[Score], declared: int | None) -> None:
        self._scores, self._declared = scores, declared

    @cached_property
    def _of_tasks(self) -> dict[tuple[str, str | None], int]:
        """The largest count that the report gives for each task as a whole."""
        counted = [score for score in self._scores if score.samples is not None and not score.group]
        counted.sort(key=lambda score: score.samples or 0)
        return {(score.task, score.dataset): score.samples or 0 for score in counted}

    def declared(self, score: Score) -> int | None:
        """The signer's count, if the score has none and nothing in the report speaks against it.

        It is the count of all the data, and so is no group's.
        """
        declared, value = self._declared, score.value
        if declared is None or value is None or score.group or score.samples is not None:
            return None
        if declared < FEWEST_SAMPLES:
            return declared
        if declared > self._of_tasks.get((score.task, score.dataset), declared):
            return None
        # A rounded standard error, or one that allows for clusters, implies somewhat fewer.
        if declared > 2 * (score.implied_samples or declared):
            return None
        shares = score.assumed_scale().shares(value)
        if score.is_proportion:
            return declared if could_give(declared, shares) else None
        return declared_count(declared, shares) if score.may_be_proportion else declared

    def of(self, score: Score) -> int | None:
        """The report's count for a score, or else the signer's."""
        return self.declared(score) if score.samples is None else score.samples

    def too_few(self, score: Score, scale: Scale, min_samples: int | None) -> Miss | None:
        """The miss of a score that rests, or could rest, on too few samples."""
        samples, value = self.of(score), score.value or 0
        if samples == 0:  # That is an incomplete run, and has its own reason.
            return None
        shares = scale.shares(value) if samples is None else ()
        why = shortfall(samples, min_samples, shares)
        if samples is None and min_samples is None and (implied := score.implied_samples):
            if implied < FEWEST_SAMPLES:
                why = f"{shortfall(implied, None, ())} (the count is from its standard error)"
            elif score.may_be_proportion:
                why = None
        if why is None:
            return None
        if samples is not None:
            return Miss(FEW_SAMPLES, f" {why}")
        if self._declared and not score.group:
            why += f". The declared {self._declared:,} do not fit the report's numbers"
        return Miss(FEW_SAMPLES, f" {why}", _COUNT_GROUPS if score.group else _GIVE_COUNT)
