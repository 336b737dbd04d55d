"""What a section on one piece of evidence is made of: charts, tables and named figures."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from attest.core.common.text import some
from attest.core.decision.results import Item
from attest.reporting.wording import fit

MOST_ROWS = 20


# A chart's width, the ends of its axis and the height of a row, in SVG units.
_WIDTH, _LEFT, _RIGHT, _ROW = 660, 215, 520, 19
# SVG text does not wrap. The table under a chart has each name in full.
_LABEL_EMS = 19


@dataclass(frozen=True)
class Datum:
    """One row to chart. `text` is printed beside it, so no reading depends on colour or axis."""

    label: str
    value: float | None
    text: str
    tone: str = "plain"
    interval: tuple[float, float] | None = None
    thresholds: Sequence[float] = ()


@dataclass(frozen=True)
class Row:
    """A datum with its numbers turned into positions."""

    label: str
    text: str
    tone: str
    y: float
    x: float | None
    interval: tuple[float, float] | None
    thresholds: list[float]


@dataclass(frozen=True)
class Chart:
    """The geometry of labelled rows on one axis. A template draws it as SVG."""

    caption: str
    bars: bool
    rows: list[Row]
    ticks: list[tuple[float, str]]
    zero: float
    line: tuple[float, str] | None
    top: int
    bottom: int
    width: int = _WIDTH
    left: int = _LEFT
    right: int = _RIGHT

    @property
    def in_words(self) -> str:
        """The text alternative, for a reader who cannot see the chart."""
        rows = [f"{row.label}: {row.text}" for row in self.rows]
        return "Chart. " + "; ".join([*rows, *([self.line[1]] if self.line else [])]) + "."


def chart(
    caption: str,
    data: Sequence[Datum],
    line: tuple[float, str] | None = None,
    bars: bool = True,
    reach: Sequence[float] = (),
) -> Chart:
    """Lay out a chart. The axis takes in `reach` and all that is drawn. Bars start from zero."""
    values = [*reach, *([0.0] if bars else ()), *(line[:1] if line else ())]
    for datum in data:
        values += [*(datum.interval or ()), *datum.thresholds]
        values += [] if datum.value is None else [datum.value]
    ticks = _ticks(min(values, default=0), max(values, default=0))
    low, high = ticks[0], ticks[-1]

    def x(value: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * ((_bounded(value) - low) / (high - low)), 1)

    top = 18 if line else 4
    rows = [
        Row(
            label=fit(datum.label, _LABEL_EMS),
            text=datum.text,
            tone=datum.tone,
            y=top + _ROW * (position + 0.5),
            x=None if datum.value is None else x(datum.value),
            interval=(x(datum.interval[0]), x(datum.interval[1])) if datum.interval else None,
            thresholds=[x(threshold) for threshold in datum.thresholds],
        )
        for position, datum in enumerate(data)
    ]
    return Chart(
        caption=caption,
        bars=bars,
        rows=rows,
        ticks=[(x(tick), f"{tick:,.6g}") for tick in ticks],
        zero=x(0),
        line=(x(line[0]), line[1]) if line else None,
        top=top,
        bottom=top + _ROW * len(rows),
    )


def _bounded(value: float) -> float:
    return max(-1e300, min(1e300, value))


def _ticks(low: float, high: float) -> list[float]:
    """About five round values that span this range."""
    low, high = _bounded(low), _bounded(high)
    if high - low < 1e-4 * max(abs(low), abs(high), 1e-8):
        low, high = min(low, 0), max(high, 0)
        high += high - low < 1e-12
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(size * unit for size in (1, 2, 5, 10, 20) if size * unit >= (high - low) / 5.001)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [count * step for count in range(first, last + 1)]


@dataclass(frozen=True)
class Table:
    """Rows of text. `columns` maps each heading to its share of the width."""

    columns: Mapping[str, int]
    rows: Sequence[Sequence[str]]
    left_out: int = 0
    noun: str = "row"
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """What a report shows of one piece of evidence, beyond its verdict and its reasons."""

    about: str = ""
    # Each has a name and a value, which is None if the evidence does not record it.
    figures: Sequence[tuple[str, str | None]] = ()
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    limits: Sequence[str] = ()
    # One line of figures, shown wherever a provision cites the evidence as context.
    digest_line: str = ""
    # Whether the short Markdown report shows its tables too.
    in_brief: bool = False


def table(
    columns: Mapping[str, int],
    rows: Iterable[Sequence[str]],
    total: int,
    noun: str,
    caption: str = "",
) -> list[Table]:
    """The first rows of a table that is in order, worst first. No rows make no table."""
    shown = list(islice(rows, MOST_ROWS))
    return [Table(columns, shown, total - len(shown), noun, caption)] if shown else []


def figure(item: Item, name: str) -> float | None:
    """A number that the rules recomputed, or None if they have none by this name."""
    value = item.facts.get(name)
    return float(value) if isinstance(value, int | float) else None


def pairs(values: Mapping[str, str]) -> str | None:
    """The first few settings as `name = value`, or None if there are none."""
    return some([f"{name} = {values[name]}" for name in sorted(values)], 12) or None
