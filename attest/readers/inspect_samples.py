"""The scores of an Inspect log's samples, reduced over epochs as Inspect reduces them."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median, mode
from typing import Annotated

from pydantic import BeforeValidator

from attest.readers.recounting import as_float
from attest.readers.shapes import Shape, Whole

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_PLAIN: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": fmean,
    "median": median,
    "mode": mode,
    "max": max,
    "min": min,
}
_COUNTING = re.compile(r"(at_least|pass_at|pass_k)_(\d{1,4})")


class Grade(Shape):
    """One scorer's score of one sample. `sample_id` is set on a score that was reduced."""

    value: object = None
    answer: object = None
    sample_id: object = None

    def part(self, key: str) -> object:
        """Its value, or the part under this key. None is unscored, which Inspect writes as NaN."""
        value = self.value.get(key, self.value) if isinstance(self.value, dict) else self.value
        return None if value == "NaN" or (isinstance(value, float) and math.isnan(value)) else value


class _Event(Shape):
    model: object = None


def _from_cache(events: object) -> list[object]:
    listed = events if isinstance(events, list) else ()
    return [event for event in listed if isinstance(event, dict) and event.get("cache") == "read"]


class Sample(Shape):
    """One epoch of one sample."""

    id: object = None
    epoch: Whole = 1
    scores: dict[str, Grade] | None = None
    error: object = None
    # Only the calls that Inspect's cache answered.
    events: Annotated[list[_Event], BeforeValidator(_from_cache)] = []


class _Output(Shape):
    completion: object = None


class WholeSample(Sample):
    """With its text, which only a draw of items needs."""

    input: object = None
    target: object = None
    output: _Output = _Output()


class Reduction(Shape):
    """A scorer's score of each sample over its epochs. Inspect logs these even with no samples."""

    scorer: str
    reducer: str | None = None
    samples: list[Grade] = []

    def by_sample(self, key: str) -> dict[str, object]:
        """The score of each sample that has one."""
        scores = {str(grade.sample_id): grade.part(key) for grade in self.samples}
        return {name: value for name, value in scores.items() if value is not None}


def to_float(value: object) -> float | None:
    """What Inspect makes of a score by default. None is for one that it cannot convert."""
    return _GRADES[value] if isinstance(value, str) and value in _GRADES else as_float(value)


def by_sample(samples: Iterable[Sample], scorer: str, key: str) -> dict[str, list[object]]:
    """The scores that each sample got in its epochs. An epoch that is repeated counts once."""
    found: dict[str, dict[int, object]] = defaultdict(dict)
    for sample in samples:
        grade = (sample.scores or {}).get(scorer)
        if grade and (value := grade.part(key)) is not None:
            found[str(sample.id)][sample.epoch] = value
    return {name: [epochs[epoch] for epoch in sorted(epochs)] for name, epochs in found.items()}


def reduced(scores: Iterable[Sequence[object]], reducer: str) -> list[float] | None:
    """One number for each sample. None if the reducer or any score is not one of Inspect's own."""
    counting, found = _COUNTING.fullmatch(reducer), []
    for epochs in scores:
        values = [value for value in map(to_float, epochs) if value is not None]
        if len(values) < len(epochs) or not (counting or reducer in _PLAIN):
            return None
        if not counting:
            found.append(_PLAIN[reducer](values))
            continue
        k, tries, right = int(counting[2]), len(values), sum(value >= 1 for value in values)
        if counting[1] == "at_least":
            found.append(float(right >= k))
        elif tries >= k and counting[1] == "pass_at":
            found.append(1 - math.comb(tries - right, k) / math.comb(tries, k))
        elif tries >= k:
            found.append(math.comb(right, k) / math.comb(tries, k))
    return found
