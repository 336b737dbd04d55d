"""Numbers from rows that have a column for each metric.

A row is one of three things: a sample, whose columns are averaged; a step of a log, of which the
last counts; or a result by itself, which the columns of text tell from the others.
"""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from attest.core.common.errors import InputError
from attest.core.common.spellings import plain
from attest.core.common.text import shorten
from attest.core.evidence.record import matches_to_rounding
from attest.core.measure.metric import Metric
from attest.readers.logged_names import EVERYONE
from attest.readers.plain import names
from attest.readers.plain.values import Number, Part, no_number, not_a_number
from attest.readers.table import is_number, is_unmeasured
from attest.readers.tally import Tally

# The heading of a column that has none, as pandas' index has not.
INDEX = "(no heading)"
# What stands for a list or an object with nothing in it.
EMPTY = "(empty)"
_FLAGS = {"true": 1.0, "false": 0.0}
_SUBJECTS = ("model", "run", "task", "split", "metric")
_LABELS = (*_SUBJECTS, "variant", "group", "class")
_ROWS_TO_A_CLASS = 8
_SUMMARIES = (*EVERYONE[1:], "mean", "average", "avg")
_PER_CENT = re.compile(r"[ ,_]*(?:[(\[] ?(?:in )?% ?[)\]]|%)")


@dataclass(frozen=True, slots=True)
class Entry:
    """A row of a table, or an object in a list."""

    place: str
    row: int
    cells: Mapping[str, str]
    # Reads the cell under a heading, or raises.
    number: Callable[[str], float | None]

    def in_per_cent(self, heading: str) -> bool:
        """Whether the cell or its heading has a per cent sign."""
        return "%" in heading or "%" in self.cells.get(heading, "")

    def result(self, parts: tuple[Part, ...], heading: str, problem: str | None) -> Number:
        """The number under a heading, as a result by itself."""
        value, signed = _value(self, heading), self.in_per_cent(heading)
        return Number(parts, value, self.place, [self.row], problem=problem, per_cent=signed)


def is_value(text: str) -> bool:
    """Whether a cell holds a number, or true or false."""
    return is_number(text) or text.lower() in _FLAGS


def key_parts(key: str) -> tuple[Part, ...]:
    """`eval/accuracy` is two keys, and `tokens/s` is one."""
    key = " ".join((_PER_CENT.sub("", key) or key).split())
    pieces = [piece.strip() for piece in key.split("/") if piece.strip()]
    tests = (names.may_be_metric, names.is_count, names.is_wrapper, names.is_split)
    if any(names.has(piece, "holders") or test(piece) for piece in pieces for test in tests):
        return tuple(map(Part, pieces))
    return (Part(key),)


def problem_in(cells: Mapping[str, str]) -> str | None:
    """What shows that the run behind a row or an object did not end well."""
    for key, text in cells.items():
        name, said = plain(key), "" if text == EMPTY else text.lower()
        if (
            (names.role_of(key) == "status" and names.has(said, "failed"))
            or (name in ("error", "exception") and not is_value(said) and not is_unmeasured(said))
            or (name in ("completed", "complete", "finished") and said == "false")
        ):
            # An error's own words may hold anything, and the record is public.
            shown = f" {shorten(text, 40)!r}" * (name not in ("error", "exception"))
            return f"The results give the {name}{shown}, so the run did not end well."
    return None


class Columns:
    """The columns of some rows, sorted by what they hold."""

    def __init__(self, entries: Sequence[Entry], tally: Tally) -> None:
        self._entries, self._tally = entries, tally
        self._texts: dict[str, list[str]] = defaultdict(list)
        for entry in entries:
            for heading, text in entry.cells.items():
                self._texts[heading] += [text] * (not is_unmeasured(text))
        self._roles = {heading: names.role_of(heading) for heading in self._texts}
        self._numeric = [heading for heading in self._texts if self._holds_numbers(heading)]
        if not any(map(names.is_metric, self._numeric)) and not self._with("metric"):
            # A row for each metric, as a Series or a transposed frame gives.
            for heading in (key for key, role in self._roles.items() if role in (None, "id")):
                if any(len(text) < 60 and names.is_metric(text) for text in self._texts[heading]):
                    self._roles[heading] = "metric"
                    break

    def _with(self, *roles: str) -> list[str]:
        return [heading for heading, role in self._roles.items() if role in roles]

    def _holds_numbers(self, heading: str) -> bool:
        texts = self._texts[heading]
        if self._roles[heading] or heading == INDEX:
            return False
        if not texts:
            return names.may_be_metric(heading)
        values = sum(map(is_value, texts))
        return names.is_metric(heading) or (
            values > 0 and (2 * values >= len(texts) or names.may_be_metric(heading))
        )

    def numbers(self) -> list[Number]:
        """Every number of every row. The tally gets the columns that are not read."""
        if not self._numeric:
            return []
        if self._are_samples():
            labels = self._with(*_SUBJECTS)
            found, used = self._means(labels), self._with("sample", "id")
        else:
            used = self._with("step", "status")
            labels = self._telling(self._with(*_LABELS), self._with("step"))
            found = self._results(labels)
        for heading, texts in self._texts.items():
            numbering = heading == INDEX and all(map(str.isdigit, texts))
            if texts and heading not in {*labels, *used, *self._numeric} and not numbering:
                self._tally.unread[heading] = "other columns"
        return list(found)

    def _are_samples(self) -> bool:
        if any(map(names.is_count, self._numeric)):
            return False
        # A report by class has a row or a few for each. Far more rows than that are samples.
        classes = self._with("class")
        is_long = len(self._entries) > _ROWS_TO_A_CLASS * self._distinct(self._with(*_LABELS))
        if self._with("sample") or (classes and is_long and not self._with("step")):
            return True
        # One sample is right or wrong, so an accuracy of 0.8 beside an id is that of many.
        shares = (key for key in self._numeric if Metric.named(key).is_proportion)
        return bool(self._with("id")) and not (
            self._with("step")
            or self._distinct(self._with(*_SUBJECTS)) == len(self._entries)
            or any(
                _value(entry, key) not in (0, 1, None) for key in shares for entry in self._entries
            )
        )

    def _distinct(self, headings: list[str]) -> int:
        return len({(*map(entry.cells.get, headings),) for entry in self._entries})

    def _telling(self, labels: list[str], steps: list[str]) -> list[str]:
        """The labels, with as many other columns of text as it takes to tell the rows apart."""
        reached = self._distinct(labels + steps)
        for heading, texts in self._texts.items():
            if reached == len(self._entries):
                break
            other = heading not in (*labels, *steps, *self._numeric, *self._with("status"))
            is_text = other and not all(map(is_value, texts))
            if is_text and (more := self._distinct([*labels, *steps, heading])) > reached:
                labels, reached = [*labels, heading], more
        return labels

    def _grouped(self, labels: list[str]) -> dict[tuple[Part, ...], list[Entry]]:
        groups = defaultdict(list)
        scored = bool(self._with("metric")) or any(map(names.may_be_metric, self._numeric))
        for entry in self._entries:
            parts: list[Part] = []
            for heading in labels:
                role, text = self._roles[heading], entry.cells.get(heading, "")
                if role == "metric":
                    parts += key_parts(text or "(blank)")
                elif text:
                    parts.append(_label(text, role, heading))
                elif role in ("model", "run", "task") and self._texts[heading] and scored:
                    raise InputError(
                        f"{entry.place}: {shorten(heading, 60)} is blank.",
                        "Fill it in on every row, or remove the row.",
                    )
            groups[tuple(parts)].append(entry)
        return groups

    def _parts(self, labels: tuple[Part, ...], heading: str) -> tuple[Part, ...]:
        # Beside a column of metrics, a lone column of numbers holds their values.
        lone = (
            self._with("metric") and len(self._numeric) == 1 and not names.is_split(plain(heading))
        )
        return labels if lone else labels + key_parts(heading)

    def _means(self, labels: list[str]) -> Iterator[Number]:
        naming = [*self._with("id", "sample")[:1], INDEX]
        # pandas numbers repeats too, so its index counts only where nothing else names a sample.
        is_named = any(names.has(heading, "inputs") for heading in self._with("id", "sample"))
        telling = [heading for heading in self._texts if heading != INDEX or not is_named]
        for parts, entries in self._grouped(labels).items():
            samples: dict[object, Entry] = {}
            for entry in entries:
                if all(map(is_unmeasured, entry.cells.values())):
                    self._tally.aside["placeholders"] += 1
                elif (
                    entry is entries[-1] and _is_summary(entry, naming, self._with("sample"))
                ) or (
                    (entry is entries[0] or entry is entries[-1]) and self._is_mean(entry, entries)
                ):
                    self._tally.aside["a summary of the other rows"] += 1
                elif samples.setdefault((*map(entry.cells.get, telling),), entry) is not entry:
                    self._tally.aside["repeats of an earlier row"] += 1
            rows = [entry.row for entry in samples.values()]
            for heading in self._numeric if samples else ():
                read = (_value(entry, heading) for entry in samples.values())
                values = [value for value in read if value is not None]
                mean = statistics.mean(values) if values else None
                own, place = self._parts(parts, heading), entries[0].place
                signed = any(entry.in_per_cent(heading) for entry in entries)
                yield Number(own, mean, place, rows, len(values), per_cent=signed)

    def _is_mean(self, entry: Entry, entries: list[Entry]) -> bool:
        """Whether a row holds the means of the others, whatever its label.

        A sample may have that value too, so the row must have one that no other has, or look
        unlike them all.
        """
        others, is_new = [other for other in entries if other is not entry], []
        for heading in self._numeric:
            if (own := _value(entry, heading)) is not None:
                values = [v for other in others if (v := _value(other, heading)) is not None]
                if len(values) < 2 or not matches_to_rounding(own, statistics.fmean(values)):
                    return False
                is_new.append(own not in values)
        labels = [heading for heading in self._texts if heading not in self._numeric]

        def look(row: Entry) -> list[tuple[bool, ...]]:
            texts = (row.cells.get(heading, "") for heading in labels)
            return [(not text, " " in text, any(map(str.isdigit, text))) for text in texts]

        return bool(is_new) and (any(is_new) or look(entry) not in map(look, others))

    def _results(self, labels: list[str]) -> Iterator[Number]:
        steps, by_metric = self._with("step"), bool(self._with("metric"))
        for parts, entries in self._grouped(labels).items():
            if len(entries) > 1 and steps:
                yield from self._last_values(parts, entries, steps)
                continue
            for entry in entries:
                problem = problem_in(entry.cells)
                if entry.cells.keys().isdisjoint(self._numeric):
                    yield no_number((*parts, Part("value")), entry.place, entry.row, problem)
                for heading in (key for key in self._numeric if key in entry.cells):
                    text, own = entry.cells[heading], self._parts(parts, heading)
                    if by_metric and not is_value(text) and not is_unmeasured(text):
                        if any(names.is_metric(part.text) for part in own):
                            raise not_a_number(text, f"{entry.place}: {shorten(heading, 60)}")
                        said = problem_in({own[-1].text: text})
                        yield no_number(own, entry.place, entry.row, said)
                    elif text.lower() in _FLAGS:
                        self._tally.unread[heading] = "other columns"
                    else:
                        yield entry.result(own, heading, problem)

    def _last_values(
        self, parts: tuple[Part, ...], entries: list[Entry], steps: list[str]
    ) -> Iterator[Number]:
        """Each column's value at the highest step that has one."""

        def when(entry: Entry) -> list[float]:
            marks = (entry.number(key) if key in entry.cells else None for key in steps)
            return [-1 if mark is None else mark for mark in marks]

        used: set[int] = set()
        for heading in self._numeric:
            # Where a cell is blank, nothing was logged. NaN is a value.
            if logged := [entry for entry in entries if entry.cells.get(heading)]:
                last = max(map(when, logged))
                for entry in (entry for entry in logged if when(entry) == last):
                    used.add(entry.row)
                    own, problem = self._parts(parts, heading), problem_in(entry.cells)
                    yield replace(entry.result(own, heading, problem), logged=True)
        self._tally.aside["earlier steps"] += len(entries) - len(used)


def _label(text: str, role: str | None, heading: str) -> Part:
    """An index says nothing of what its labels are, under whichever heading."""
    return Part(text) if heading == INDEX or role == "id" else Part(text, role, heading)


def _is_summary(entry: Entry, naming: list[str], contents: list[str]) -> bool:
    """Whether a row is called `mean` or the like, and holds no sample."""
    texts = [plain(text) for key in {*naming, *contents} if (text := entry.cells.get(key))]
    return len(texts) == 1 and texts[0] in _SUMMARIES


def _value(entry: Entry, heading: str) -> float | None:
    if heading not in entry.cells:
        return None
    flag = _FLAGS.get(entry.cells[heading].lower())
    value = entry.number(heading) if flag is None else flag
    return value if value is None or math.isfinite(value) else None
