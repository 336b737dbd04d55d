"""The rows of a file of predictions, one by one."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from attest.core.formats.items import ScoredItem
from attest.core.formats.release import Offer
from attest.readers.predictions.columns import layout_of
from attest.readers.predictions.loading import load, reading
from attest.readers.predictions.sample import Sample
from attest.readers.predictions.tasks import task_of
from attest.readers.predictions.values import flag_of
from attest.readers.report_file import ReportFile


def items(path: Path, offer: Offer) -> Iterator[ScoredItem]:
    """Each row in the file's order, with blank and repeated ones, and without training data.

    Its task is that of its scores. A blank prediction is not correct, and a blank label is neither.
    """
    layout = layout_of(ReportFile(path, offer=offer.model_copy(update={"by": ()})))
    # Only all the rows of a task show whether it is a regression.
    loaded, value = load(layout), reading(layout)
    blocks, spelt = [*loaded.blocks.values()], loaded.spellings(layout.roles.get("task"))
    tasks = {
        name: task_of(Sample([blocks[number] for number in numbers]).answered())
        for name, numbers in loaded.tasks().items()
    }
    del loaded, blocks
    scored = {f"score_{key}": at for key, at in layout.class_scores.items()}
    scored |= {"score": layout.roles["score"]} if "score" in layout.roles else {}
    for positions, batch in layout.batches():
        columns: dict[str, Sequence[str]] = {role: batch[at] for role, at in layout.roles.items()}
        for row, position in enumerate(positions):
            cells = {role: column[row] for role, column in columns.items()}
            task = spelt[cells.get("task", "")] or layout.source.stem
            label, prediction = cells.get("label"), cells.get("prediction")
            if "correct" in cells:
                correct = flag_of(value(cells["correct"]))
            elif tasks[task].has_accuracy and (right := value(label or "")) is not None:
                correct = right == value(prediction or "")
            else:
                correct = None
            name = cells.get("id", "").strip() or str(position)
            scores = tuple((key, batch[at][row]) for key, at in scored.items())
            yield ScoredItem(task, name, correct, label, prediction, cells.get("input"), scores)
