"""The record of a file of predictions: scores and counts, and what speaks against the rows."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from attest.core.common import limits
from attest.core.common.base import MAX_MEASURED
from attest.core.common.codes import Code
from attest.core.common.errors import LIMIT_EXCEEDED, InputError
from attest.core.common.text import plural, shorten, some
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.measure.metric import Metric
from attest.core.measure.size import FEWEST_SAMPLES
from attest.readers import plain
from attest.readers.credentials import hide
from attest.readers.logged_names import TRAINING_DATA
from attest.readers.plain.names import is_metric
from attest.readers.predictions.columns import layout_of
from attest.readers.predictions.loading import FEWER_NAMES, Loaded, load
from attest.readers.predictions.metrics import Outcome, Rate, Undefined, measure
from attest.readers.predictions.sample import Sample
from attest.readers.predictions.tasks import ROWS_TO_A_NAME, Task, task_of
from attest.readers.predictions.values import shown
from attest.readers.report_file import ReportFile

PRODUCER = "predictions"
HOW_SCORED = Code(
    "predictions-scored",
    "note",
    "A file of predictions does not give some metric, or gives it in a way that is worth knowing.",
)
_BLANK_GROUP = "(blank)"
# Real test sets hold a few items twice.
_REPEATED_INPUTS = 0.05
_MOST_NOTES = 5
_MOST_NAMES, _MOST_PARTS = 1_000, 10_000


def read(source: ReportFile) -> Evaluation:
    """Score each task, as a whole and by group."""
    layout = layout_of(source)
    loaded = load(layout)
    blocks, tasks = [*loaded.blocks.values()], loaded.tasks()
    everything = Sample(blocks)
    if not everything.size:
        if source.tally.aside[TRAINING_DATA]:
            problem = "Every row is of the training split, and none of held-out data."
            return Evaluation(producer=PRODUCER, scores=(), problems=(problem,))
        raise InputError(f"{source.name} has a header and no rows.", "Add a row per test item.")
    model = _model(loaded)
    _check_names(len(tasks), "task", everything.size, source)
    groupings = [_groups(loaded, places, everything.size) for places in layout.groups]
    parts = sum(len({groups[n] for n in own}) for own in tasks.values() for groups in groupings)
    limits.check_count(source.name, parts, _MOST_PARTS, "groups in all its tasks", FEWER_NAMES)

    scores, problems, notes = list[Score](), [*_too_easy(loaded, everything)], list[str]()
    if 0 < loaded.repeated_inputs <= _REPEATED_INPUTS * everything.size:
        notes.append(f"{_repeat(loaded.repeated_inputs)} an input, and all are counted.")
    for name, numbers in tasks.items():
        sample = Sample([blocks[number] for number in numbers])
        task = task_of(answered := sample.answered())
        samples: dict[str | None, Sample] = {None: answered}
        for groups in groupings:
            members = defaultdict(list)
            for number in numbers:
                members[groups[number]].append(blocks[number])
            samples |= {group: Sample(members[group]).answered() for group in sorted(members)}
        problems += _against(name, task, sample.size, answered.size)
        remarks = [*_remarks(task, answered)]
        scores += _scores(name, task, samples, remarks)
        notes += (f"In {name}, {remark}" for remark in remarks)
    if stated := _other_metrics(source, scores):
        scores += stated.scores
        problems += stated.problems
    if notes:
        source.tally.remarks.append(HOW_SCORED(f"{source.name}: {some(notes, _MOST_NOTES, ' ')}"))
    return Evaluation(
        producer=PRODUCER, model=model, scores=tuple(scores), problems=tuple(problems)
    )


def _other_metrics(source: ReportFile, ours: Sequence[Score]) -> Evaluation | None:
    """The means of columns such as `bleu`, as plain results give them. Ours prevail."""
    known = {Metric.named(score.metric).key for score in ours}
    wanted = {Metric.named(name).key: name for name in source.tally.unread if is_metric(name)}
    if not wanted.keys() - known:
        return None
    again = ReportFile(source.path, source.data, source.aliases)
    try:
        found = plain.evaluation_of(plain.find_results(again, named=True) or [], again)
    except InputError:  # Such columns may be the model's inputs. A note says that they are unread.
        return None
    keys = {score: Metric.named(score.metric).key for score in found.scores}
    scores = [score for score, key in keys.items() if key in wanted and key not in known]
    for score in scores:
        source.tally.unread.pop(wanted[keys[score]], None)
    return found.model_copy(update={"scores": tuple(scores)}) if scores else None


def _scores(
    name: str, task: Task, samples: Mapping[str | None, Sample], remarks: list[str]
) -> Iterator[Score]:
    """A task's scores. Adds a remark on whatever has none."""
    undefined = defaultdict(list)
    for group, sample in samples.items():
        # A few gaps in a column must not make a group that is too small to pass.
        if group and f"={_BLANK_GROUP}" in group and sample.size < FEWEST_SAMPLES:
            remarks.append(
                f"{group} is too small for scores of its own, with {plural(sample.size, 'row')}."
            )
            continue
        for metric, variant, outcome in measure(sample, task):
            numbers = _numbers(outcome, sample.size)
            score = Score(
                task=name, metric=metric, variant=variant, group=group, recomputed=True, **numbers
            )
            if isinstance(outcome, Undefined):
                undefined[outcome.why].append(score.name.removeprefix(f"{name} "))
            yield score
    remarks += (f"{why}, so these are undefined: {some(own)}." for why, own in undefined.items())


def _numbers(outcome: Outcome, rows: int) -> dict[str, Any]:
    if isinstance(outcome, Undefined):
        return {"value": None}
    if isinstance(outcome, Rate):
        count = outcome.total
        numbers: dict[str, Any] = {
            "value": outcome.successes / count,
            "successes": outcome.successes,
        }
    else:
        count, value = outcome.samples or 0, outcome.value
        numbers = {"value": value}
        # Rounded, so that no machine's last digit changes the record.
        ends = [float(f"{end:.9g}") for end in (outcome.low, outcome.high)]
        if all(abs(end) <= MAX_MEASURED for end in ends):
            numbers["bounds"] = min(ends[0], value), max(ends[1], value)
    return numbers | {"completed": count, "total": count, "rows": rows}


def _model(loaded: Loaded) -> str | None:
    """The one model that the rows name. A column that gives groups is of something else."""
    layout = loaded.layout
    place = layout.roles.get("model")
    if any(place in places for places in layout.groups):
        return None
    models = sorted({*loaded.names(place)} - {""})
    if len(models) > 1:
        raise InputError(
            f"{layout.source.name} holds the predictions of several models: {some(models)}.",
            "Save each model's rows in a file of its own. If the column named model is about "
            "something else, rename it.",
        )
    return hide(models[0]) if models else None


def _check_names(count: int, heading: str, rows: int, source: ReportFile) -> None:
    """The record names each task and group, so a column that tells rows apart is refused."""
    most = min(_MOST_NAMES, max(ROWS_TO_A_NAME, rows // ROWS_TO_A_NAME))
    if count > most:
        raise InputError(
            f"{source.name} has {count:,} values of {shorten(heading, 60)} in "
            f"{plural(rows, 'row')}, over the limit of {most:,}. The record would name each.",
            FEWER_NAMES,
            LIMIT_EXCEEDED,
        )


def _groups(loaded: Loaded, places: Sequence[int], rows: int) -> list[str]:
    """Each block's group, such as `sex=female`."""
    headings = [loaded.layout.table.headings[place] for place in places]
    columns = [
        [f"{heading}={name or _BLANK_GROUP}" for name in loaded.names(place)]
        for heading, place in zip(headings, places, strict=True)
    ]
    groups = [*map(", ".join, zip(*columns, strict=True))]
    _check_names(len({*groups}), ",".join(headings), rows, loaded.layout.source)
    return groups


def _repeat(count: int) -> str:
    return "1 row repeats" if count == 1 else f"{count:,} rows repeat"


def _too_easy(loaded: Loaded, sample: Sample) -> Iterator[str]:
    """The ways in which a file could score well with a bad model."""
    if loaded.repeated_ids:
        yield (
            f"{_repeat(loaded.repeated_ids)} an id, and all are counted. Keep one row for each "
            "item. If the ids are not those of items, rename their column."
        )
    elif loaded.repeated_inputs > _REPEATED_INPUTS * sample.size:
        yield (
            f"{_repeat(loaded.repeated_inputs)} an input, and all are counted. Keep one row for "
            "each item. If the column is not the whole input, rename it."
        )
    if sample.has_labels and sample.size > 1:
        if _is_constant(sample.labels()):
            yield (
                "Every label is the same, so a model with one answer would get all right. Test "
                "on every class, or give only the column correct."
            )
        elif _is_constant(sample.predictions()):
            yield "Every prediction is the same, so the scores show only how the labels are spread."


def _is_constant(values: Iterator[object]) -> bool:
    given = (value for value in values if value is not None)
    first = next(given, None)
    return first is not None and all(value == first for value in given)


def _against(name: str, task: Task, size: int, answered: int) -> Iterator[str]:
    if answered < size:
        yield (
            f"{name} was scored on {answered:,} of {plural(size, 'row')}; the rest have a blank "
            "label, prediction or mark. Fill them in. Where the model gave no answer, write a "
            "word such as none, which counts as wrong."
        )
    if task.strays:
        yield (
            f"{name} has two classes but for {plural(task.strays, 'row')}, so its scores are macro "
            "averages in which those weigh as much as a class. Mend their labels, or test that "
            "class on more rows."
        )
    if task.contradictions:
        yield (
            f"{name} marks {plural(task.contradictions, 'row')} as correct whose prediction is "
            "another class than its label. Mend the column correct, or leave it out."
        )


def _remarks(task: Task, sample: Sample) -> Iterator[str]:
    if task.is_graded and sample.has_labels and not task.has_errors:
        yield "correct is not just whether prediction equals label, so it gives only accuracy."
    if not task.has_accuracy and {*islice(sample.labels(), 1000)} == {0.0, 1.0}:
        yield (
            "the predictions are fractions, and are scored as a regression. For accuracy, put "
            "them under score, and the predicted class under prediction."
        )
    if task.is_binary:
        known = {*task.classes, task.positive} - {None}
        if others := sample.size - sum(sample.counts[1][name] for name in known):
            yield f"{others:,} of the predictions are no label's class, and count as wrong."
    if task.is_binary and task.positive is None:
        yield (
            "nothing says which class is positive, so a threshold holds for both. To pick one, "
            f'write metric = "recall,{shown(task.classes[-1])}".'
        )
    if len(task.classes) > 2 and None in sample.scored and not sample.scored >= {*task.classes}:
        yield "with more than two classes, roc_auc needs a column score_CLASS for each."
