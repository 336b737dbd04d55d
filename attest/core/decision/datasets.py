"""The rules on declared data: no score on training data, and who looked for overlap."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

from attest.core.common.codes import Code, Reason
from attest.core.common.text import some
from attest.core.evidence.record import VOUCHES_FOR_NOTHING, Record, UnknownRecord
from attest.core.formats.datasets import Dataset, Declared, Used, with_role
from attest.core.formats.release import Offer, Release
from attest.core.formats.statement import EvidenceEntry

if TYPE_CHECKING:  # A kind is loaded only when a passport holds it.
    from attest.core.evidence.kinds.data_overlap import DataOverlap
    from attest.core.evidence.kinds.evaluation import Evaluation

OVERLAP = "data-overlap"
_NAME_IT = "Declare its data under [[datasets]], and name that with `dataset` or --dataset."
_LOOK = "Run `attest overlap --train PATH --test PATH --out FILE` on the declared data."

ON_TRAINING_DATA = Code(
    "score-on-training-data",
    "inconclusive",
    "The result was measured on data that trained the model.",
    "Measure the model on data that it never saw, and declare that with the role test.",
)
TRAINING_SIZE = Code(
    "score-of-training-size",
    "inconclusive",
    "A score has as many samples as the training data has rows, or more than its test data has.",
    "Measure the model on the test data. If that is other data, declare it under [[datasets]] and "
    "name it with `dataset` or --dataset.",
)
UNDECLARED = Code(
    "dataset-not-declared",
    "inconclusive",
    "The evidence names a data set that the release does not declare.",
    _NAME_IT,
)
UNNAMED = Code(
    "dataset-not-named",
    "warning",
    "The release declares data sets, and the evaluation names none of them.",
    _NAME_IT,
)
NOBODY_LOOKED = Code(
    "overlap-not-checked",
    "note",
    "Nobody looked for the items of a declared test set in the declared training data.",
    _LOOK,
    in_report="doubt",
    brief="test data not checked for overlap",
    rank=3,
)
OVERLAP_PARTIAL = Code(
    "overlap-incomplete",
    "deny",
    "The policy requires data-overlap, and a declared test or training set was not examined.",
    _LOOK,
)


def declared_for(entry: EvidenceEntry, release: Release | None) -> Declared:
    """What is declared about the data behind a piece of evidence."""
    earlier = entry.earlier.datasets if entry.earlier else ()
    return Declared(release.datasets if release else (), earlier, entry.dataset)


def data_reasons(entry: EvidenceEntry, record: Record, release: Release | None) -> Iterator[Reason]:
    """What the declared data holds against one piece of evidence. `check` knows of none."""
    if release is None or isinstance(record, UnknownRecord):
        return
    data = declared_for(entry, release)
    if record.kind == OVERLAP:
        search = cast("DataOverlap", record)
        held_out = {dataset.sha256 for dataset in data.sets if dataset.role != "train"}
        training = {dataset.sha256 for dataset in with_role(data.sets, "train")}
        if search.test not in held_out or training.isdisjoint(search.train):
            yield VOUCHES_FOR_NOTHING(
                "It is about other data than the release declares.",
                remedy=f"Declare the training and test data under [[datasets]]. {_LOOK}",
            )
    elif entry.dataset and not data.called(entry.dataset):
        yield UNDECLARED(f"It names {entry.dataset!r}, which is not declared.", entry.dataset)
    elif record.kind == "adversarial-test":
        # It brings its own prompts unless it says otherwise, and extraction aims at training data.
        if entry.dataset and "confidentiality" not in entry.threats:
            yield from on_training_data(data.behind(), data)
    elif record.kind == "evaluation" and (data.sets or data.earlier):
        yield from dict.fromkeys(_of_scores(cast("Evaluation", record), data))


def _of_scores(record: "Evaluation", data: Declared) -> Iterator[Reason]:
    if record.tests and not data.named:  # Software tests rest on no data set.
        return
    training = with_role((*data.earlier, *data.sets), "train")
    # A group, or a metric such as recall, rests on only a part of its task's samples.
    sizes = Counter[tuple[str, str | None, str | None]]()
    for score in (score for score in record.scores if score.value is not None):
        key = score.task, score.dataset, score.variant
        sizes[key] = max(sizes[key], 0 if score.group else score.samples or 0)
    for label, split, samples in dict.fromkeys((*key[1:], size) for key, size in sizes.items()):
        used = data.behind(label, split)
        yield from (trained := list(on_training_data(used, data)))
        if not used.is_named:
            guess = f" It is taken to be {some([s.name for s in used.sets], joint=' or ')}."
            yield UNNAMED("It does not say which data set it used." + guess * bool(used.sets))
        # A tool that asks each item several times has a multiple of its test set's rows.
        repeats = any(record.settings.get(key, "1") != "1" for key in ("epochs", "generations"))
        if samples and not (trained or repeats):
            yield from _of_size(samples, used, training)


def _of_size(samples: int, used: Used, training: Sequence[Dataset]) -> Iterator[Reason]:
    """The reason against a score whose samples cannot be those of its test data."""
    rows = [dataset.rows or 0 for dataset in used.sets]
    if samples in (*rows, sum(rows)) or (used.is_named and not all(rows)):
        return
    for dataset in training:
        if dataset.rows and samples - dataset.rows in (0, sum(rows)):
            both = "" if samples == dataset.rows else " and the test data together"
            text = f"Its {samples:,} samples are as many as the rows of {dataset.name}{both}."
            yield TRAINING_SIZE(text, dataset.name)
            return
    # A row may give several samples, but then each gives as many.
    if used.is_named and samples > sum(rows) and samples % sum(rows):
        text = f"It has {samples:,} samples, and {used.label} has only {sum(rows):,} rows."
        yield TRAINING_SIZE(text, used.sets[0].name)


def on_training_data(used: Used, data: Declared) -> Iterator[Reason]:
    """A reason for each of the sets that is training data, by its role, its digest or a file."""
    everything = (*data.earlier, *data.sets)
    for dataset in used.sets:
        twins = [other for other in everything if other.sha256 == dataset.sha256]
        shared = {digest for twin in twins for digest in twin.shares_with}
        if dataset.role == "train":
            how = "is training data"
        elif same := with_role(twins, "train"):
            how = f"is the same data as the training set {same[0].name}"
        elif shared:
            names = dict.fromkeys(other.name for other in everything if other.sha256 in shared)
            how = f"has a file in common with the training set {some(list(names))}"
        else:
            continue
        was = "It was measured" if used.is_named else "It names no data set, so it may have been"
        yield ON_TRAINING_DATA(f"{was} on {dataset.name}, which {how}.", dataset.sha256)


def unexamined(
    sets: tuple[Dataset, ...], evidence: Sequence[tuple[Offer, Record]]
) -> list[Dataset]:
    """The test sets and scored validation sets that were not held against all training data."""
    known = [record for _, record in evidence if not isinstance(record, UnknownRecord)]
    scored = {
        dataset
        for offer, record in evidence
        if sets and record.kind == "evaluation" and record in known
        for labels in {(one.dataset, one.variant) for one in cast("Evaluation", record).scores}
        for dataset in Declared(sets, named=offer.dataset).behind(*labels).sets
    }
    searches = [cast("DataOverlap", record) for record in known if record.kind == OVERLAP]
    seen = {(train, search.test) for search in searches for train in search.train}
    training = with_role(sets, "train")
    return [
        test
        for test in sets
        if test.role == "test" or (test.role == "validation" and test in scored)
        if any((train.sha256, test.sha256) not in seen for train in training)
    ]


def overlap_reasons(
    release: Release, evidence: Sequence[tuple[Offer, Record]], required: bool
) -> Iterator[Reason]:
    """Say which test sets nobody examined. That denies if the policy requires the check."""
    for test in unexamined(release.datasets, evidence):
        text = f"Nobody looked for the items of {test.name} in all of the training data."
        yield OVERLAP_PARTIAL(text, test.sha256) if required else NOBODY_LOOKED(f"{text} {_LOOK}")
