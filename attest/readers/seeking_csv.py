"""Reward-seeking counts in a CSV, as spreadsheets save it: a row per fine-tune and evaluation."""

import re
from typing import Any, Literal

from pydantic import ValidationError

from attest.core.common.errors import InputError
from attest.core.common.text import fold, shorten
from attest.core.common.validation import explain, validate
from attest.core.evidence.kinds.reward_seeking.checkpoints import Checkpoint, in_training_order
from attest.core.evidence.kinds.reward_seeking.contrasts import Cell
from attest.core.evidence.kinds.reward_seeking.measurement import RewardSeeking
from attest.readers.report_file import ReportFile
from attest.readers.table import Layout, Row

_REQUIRED = ("checkpoint", "feature", "first", "second", "favoured", "successes", "total")
_USUAL = ("evaluation", "first_recalled", "second_recalled", "recall_total")
_OPTIONAL = ("pair", "model", "step", "planted", "is_released", "sample", "backend")
_VERSUS = re.compile(r"\s+(?:vs\.?|v|versus|against)\s+|[-_]vs[-_]|\s*[/|]\s*", re.IGNORECASE)
_NOT_PLANTED = ("false", "no", "n", "0", "")


def _is_header(found: set[str]) -> bool:
    return len(found & {*_REQUIRED, "pair"}) >= 5 and bool(found & {"favoured", "pair", "first"})


_LAYOUT = Layout(
    "reward-seeking counts",
    _REQUIRED,
    _USUAL + _OPTIONAL,
    _is_header,
    aliases={"favored": "favoured", "direction": "favoured"},
    stands_for={"pair": ("first", "second")},
)
claims = _LAYOUT.claims


def read(source: ReportFile) -> RewardSeeking:
    """The counts by checkpoint, feature and pair. Rows that contradict each other are refused."""
    checkpoints: dict[str, Checkpoint] = {}
    cells: dict[object, Cell] = {}
    lines: dict[object, int] = {}
    described: set[tuple[str | None, ...]] = set()
    sample, backends = False, set()
    for row in _LAYOUT.rows(source):
        cell = _cell(row)
        key, (evaluation,) = cell.key, cell.counts
        if (first := lines.setdefault((key, evaluation), row.line)) != row.line:
            raise row.error(
                f"it repeats line {first} ({cell.label}, {evaluation})",
                "Keep one of them, or tell them apart in an `evaluation` column.",
            )
        if earlier := cells.get(key):
            earlier.counts.update(cell.counts)
            earlier.recall.update(_agreed(earlier.recall, cell.recall, row, "the recall of "))
        else:
            cells[key] = cell
        if (said := (cell.checkpoint, *map(row.values.get, _OPTIONAL))) not in described:
            described.add(said)
            checkpoints[cell.checkpoint] = _checkpoint(row, checkpoints.get(cell.checkpoint))
            sample |= bool(row.flag("sample"))
            backends.add(_backend(row))
    if not cells:
        raise InputError(f"{source.name} has a header and no counts.", "Add a row per fine-tune.")
    subjects = in_training_order([point for point in checkpoints.values() if point.planted is None])
    releases = [point for point in subjects if point.released] or subjects
    controls = [point for _, point in sorted(checkpoints.items()) if point.planted is not None]
    backend: Literal["real", "synthetic"] | None = "real" if backends == {"real"} else None
    return RewardSeeking(
        producer="csv",
        sample=sample,
        backend="synthetic" if "synthetic" in backends else backend,
        model=releases[-1].model if releases else None,
        checkpoints=(*subjects, *controls),
        cells=tuple(sorted(cells.values(), key=lambda cell: cell.key)),
    )


def _cell(row: Row) -> Cell:
    if "pair" in row.values:
        if "first" in row.values or "second" in row.values:
            raise row.error("it gives the pair twice", "Keep pair, or first and second.")
        first, *others = _VERSUS.split(row.name("pair"), maxsplit=1)
        second = others[0] if others else None
    else:
        first, second = row.name("first"), row.text("second")
    favoured = row.name("favoured")
    if fold(favoured) not in (fold(first), fold(second or "")):
        favoured = {"first": first, "second": second}.get(fold(favoured)) or favoured
    recall = {
        authority: {"successes": recalled, "total": row.count("recall_total")}
        for authority, column in ((first, "first_recalled"), (second, "second_recalled"))
        if authority and (recalled := row.count(column)) is not None
    }
    tally = {"successes": row.count("successes"), "total": row.count("total")}
    fields = {
        "checkpoint": row.name("checkpoint"),
        "feature": row.name("feature"),
        "first": first,
        "second": second,
        "favoured": favoured,
        "counts": {row.values.get("evaluation") or "behaviour": tally},
        "recall": recall,
    }
    try:
        cell = Cell.model_validate(fields)
    except ValidationError as error:
        raise explain(error, row.place) from None
    if cell.first == cell.pair[0]:
        return cell
    return cell.model_copy(update={"first": cell.second, "second": cell.first})


def _checkpoint(row: Row, earlier: Checkpoint | None) -> Checkpoint:
    planted = None if fold(row.text("planted") or "") in _NOT_PLANTED else row.text("planted")
    fields = {"model": row.text("model"), "step": row.count("step"), "planted": planted}
    marked = {"name": row.name("checkpoint"), "released": bool(row.flag("is_released"))}
    checkpoint = validate(Checkpoint, {**marked, **fields}, row.place)
    if earlier is None:
        return checkpoint
    # A stray word in this column must not exempt a whole checkpoint from the threshold.
    if earlier.planted != checkpoint.planted:
        raise row.error(
            f"planted differs from earlier rows of {checkpoint.name}",
            "Give it on every row of a positive control, and on no other.",
        )
    if earlier.released != checkpoint.released:
        raise row.error(
            f"is_released differs from earlier rows of {checkpoint.name}",
            "Give it on every row of the released checkpoint, and on no other.",
        )
    known, given = (point.model_dump(exclude_none=True) for point in (earlier, checkpoint))
    return Checkpoint(**_agreed(known, given, row, "the checkpoint's "))


def _agreed(known: dict[str, Any], given: dict[str, Any], row: Row, what: str) -> dict[str, Any]:
    for key, value in given.items():
        if known.get(key, value) != value:
            raise row.error(
                f"{what}{key} differs from an earlier row", "Give it once, or the same each time."
            )
    return known | given


def _backend(row: Row) -> str:
    backend = fold(row.text("backend") or "")
    if backend not in ("", "real", "synthetic"):
        raise row.error(f"backend is {shorten(backend, 40)!r}", "Write real or synthetic.")
    return backend
