"""The last values of one MLflow metric: one for each data set and model that it was logged for."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import field_validator

from attest.core.common.base import MAX_MEASURED
from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Shape

# A data set's name and digest.
DataId = tuple[str, str]


def finite(value: float | None) -> float | None:
    """The value, or None for NaN and for infinity, which a database holds as the largest float."""
    return value if value is not None and abs(value) <= MAX_MEASURED else None


class Row(NamedTuple):
    """One logged value."""

    step: int
    time: int
    value: float
    dataset: DataId | None = None

    @classmethod
    def of(cls, metric: Any) -> "Row":
        """The row for one of the client's metrics."""
        dataset = (
            (metric.dataset_name, metric.dataset_digest or "") if metric.dataset_name else None
        )
        return cls(metric.step, metric.timestamp, metric.value, dataset)

    @property
    def order(self) -> tuple[int, int, float]:
        """Its place in the order of MLflow's database: step, time, value (NaN as 0)."""
        return self.step, self.time, 0 if math.isnan(self.value) else self.value


class Series(Shape):
    """The last value that a metric has for one data set and one model, where those are known."""

    value: float | None
    dataset_name: str | None = None
    dataset_digest: str | None = None
    model: str | None = None
    # Whether another value was logged at the same step.
    overwrote: bool = False

    _finite = field_validator("value")(finite)

    @property
    def dataset(self) -> DataId | None:
        """The data set that it was logged for."""
        return (self.dataset_name, self.dataset_digest or "") if self.dataset_name else None


@dataclass
class _Last:
    row: Row | None = None
    overwrote: bool = False

    def add(self, row: Row) -> None:
        if self.row is None or row.step > self.row.step:
            self.row, self.overwrote = row, False
        elif row.step == self.row.step:
            self.overwrote |= finite(row.value) != finite(self.row.value)
            self.row = max(self.row, row, key=lambda found: found.order)


def series_of(rows: Iterable[Row], by_model: Mapping[str, Sequence[Row]]) -> list[Series]:
    """A metric's series, from the run's rows and those that MLflow also files under a model."""
    found: dict[DataId | None, dict[str | None, _Last]] = defaultdict(lambda: defaultdict(_Last))
    # The run's own copy of a row has no model, and in a database no data set either.
    filed = {(row.time, finite(row.value)) for own in by_model.values() for row in own}
    for model, own in by_model.items():
        for row in own:
            found[row.dataset][model].add(row)
    for row in rows:
        if (row.time, finite(row.value)) not in filed:
            found[row.dataset][None].add(row)
    return [
        series
        for dataset in sorted(found, key=lambda dataset: dataset or ())
        for series in _by_model(dataset, found[dataset])
    ]


def _by_model(dataset: DataId | None, lasts: Mapping[str | None, _Last]) -> Iterator[Series]:
    rows = {model: last.row for model, last in lasts.items() if last.row}
    models = sorted(filter(None, rows))
    values = {finite(rows[model].value) for model in models}
    kept: list[str | None] = [*models, None]
    if len(values) == 1:
        # Logging a model files the values of step 0 under it, though training went on from there.
        went_on = None in rows and all(rows[None].step > rows[model].step for model in models)
        if went_on:
            kept = [None]
        elif None not in rows or finite(rows[None].value) in values:
            kept = [models[0]]
    name, digest = dataset or (None, None)
    for model in (model for model in kept if model in rows):
        yield Series(
            value=rows[model].value,
            dataset_name=name,
            dataset_digest=digest,
            model=model,
            overwrote=lasts[model].overwrote,
        )


def rows_in(source: ReportFile, run_id: str | None = None) -> Iterator[Row]:
    """The rows in a metric's file. With `run_id`, it is a model's, whose rows each name a run."""
    for number, line in source.lines():
        if not line.strip():
            continue
        try:
            time, value, *rest = line.split()
            if run_id is not None and rest.pop(1) != run_id:
                continue
            dataset = (" ".join(rest[1:-1]), rest[-1]) if len(rest) > 2 else None
            yield Row(int(rest[0]) if rest else 0, int(time), float(value), dataset)
        except (ValueError, IndexError):
            raise InputError(
                f"Line {number} of {source.name} is not a time, a value and a step: "
                f"{shorten(line, 60)!r}.",
                "Copy the file again as MLflow wrote it.",
            ) from None
