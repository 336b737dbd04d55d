"""One model's scores, from numbers whose meanings are known."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from attest.core.common.errors import InputError
from attest.core.common.spellings import plain, usual_spellings
from attest.core.common.text import shorten
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.evidence.record import matches_to_rounding
from attest.core.measure.metric import as_share
from attest.core.measure.size import FEWEST_SAMPLES
from attest.readers.credentials import hide
from attest.readers.logged_names import TRAINING_DATA, is_training_split
from attest.readers.model_rows import OTHER_MODELS, pick_model
from attest.readers.plain import names
from attest.readers.plain.meanings import HELD, SETTING, Meaning, likeliest_scores
from attest.readers.plain.values import Part
from attest.readers.report_file import ReportFile
from attest.readers.tally import Tally

# Names of one split.
_SAME_SPLIT = {"valid": "val", "validation": "val", "testing": "test"}


def evaluation_of(meanings: Sequence[Meaning], source: ReportFile) -> Evaluation:
    """The record. The task of a score that names none is the file's name."""
    model = _keep_one_model(meanings, source)
    kept = [meaning for meaning in meanings if not meaning.aside]
    counts = _Counts(meanings)
    spelt = usual_spellings(text for m in kept for text in (m.metric, m.text("task", "/")) if text)
    scores: dict[tuple[str, ...], tuple[Score, Meaning]] = {}
    for meaning in (meaning for meaning in kept if not meaning.is_count):
        number, task = meaning.number, meaning.text("task", "/")
        count = counts.of(meaning) if number.measured is None else len(number.rows)
        variant = (meaning.text("split"), meaning.text("variant"), meaning.average)
        score = Score(
            task=spelt[task] if task else source.stem,
            metric=spelt[meaning.metric],
            variant=", ".join(filter(None, variant)) or None,
            group=meaning.text("group"),
            value=number.value,
            completed=count if number.measured is None else number.measured,
            total=count,
            per_cent=number.per_cent,
        )
        key = (*map(plain, (score.task, score.metric, score.group or "", score.variant or "")),)
        scores[key] = _either(scores[key], (score, meaning)) if key in scores else (score, meaning)
    _account(meanings, source.tally)
    whose = [m for m in meanings if m.aside not in (OTHER_MODELS, TRAINING_DATA)]
    problems = {meaning.number.problem for meaning in whose}
    problems.update(_lost(whose, [score for score, _ in scores.values()]))
    if not scores:
        problems.add("It holds only training's own numbers, and nothing on held-out data.")
    return Evaluation(
        producer="plain-results",
        model=model and hide(model),
        scores=tuple(scores[key][0] for key in sorted(scores)),
        problems=tuple(sorted(filter(None, problems))),
    )


def _lost(meanings: Sequence[Meaning], scores: Sequence[Score]) -> Iterator[str]:
    """What says that samples got no score. Failures that a score counts are wrong answers."""
    lost = [m for m in meanings if names.is_lost(m.metric) and m.aside in (None, SETTING)]
    if not lost or any("passed" in names.words(meaning.metric) for meaning in meanings):
        return
    wrong = {
        round(part * score.total)
        for score in scores
        if score.is_proportion and score.total and score.value is not None
        for part in (as_share(score.value), 1 - as_share(score.value))
    }
    for meaning in lost:
        count = meaning.number.value or 0.0
        if count > 0 and count.is_integer() and count not in wrong:
            yield f"The results give {meaning.metric} as {count:g}, so some samples have no score."


def _keep_one_model(meanings: Sequence[Meaning], source: ReportFile) -> str | None:
    """Set other models' numbers aside. Returns the model's name, if the file gives one."""
    named = None
    for role in ("model", "run"):
        known = likeliest_scores(meanings)
        # The innermost name is the number's own.
        found = [meaning.said[role][-1] for meaning in known if meaning.said.get(role)]
        spelt = usual_spellings(found)
        models = list(dict.fromkeys(spelt[name] for name in found))
        picked = pick_model(models, source)
        named = named or (picked if role == "model" or len(models) > 1 else None)
        for meaning in meanings if picked and len(models) > 1 else ():
            own = meaning.said.get(role)
            if plain(own[-1]) != plain(picked or "") if own else not meaning.is_count:
                meaning.aside = OTHER_MODELS
    return named


def _either(first: tuple[Score, Meaning], second: tuple[Score, Meaning]) -> tuple[Score, Meaning]:
    """One of two numbers for the same score. They must agree, as a summary and its samples do."""
    claim, mean = sorted((first, second), key=lambda pair: pair[1].number.measured is not None)
    said, found = claim[0].value, mean[0].value
    if claim[0] == mean[0] or (
        claim[1].number.measured is None
        and mean[1].number.measured is not None
        and None not in (said, found)
        and matches_to_rounding(said or 0, found or 0)
    ):
        return mean
    raise InputError(
        f"{second[1].number.place}: it gives {shorten(second[0].name, 120)} again, after "
        f"{first[1].number.place}.",
        "Keep one of them, or say what the rows are in a column: model, task, group, epoch, or "
        "sample_id for a row per sample.",
    )


class _Counts:
    """The numbers of samples that a file states."""

    def __init__(self, meanings: Sequence[Meaning]) -> None:
        self._stated: dict[object, dict[str | None, list[int]]] = defaultdict(dict)
        self._beside: dict[tuple[Part, ...], list[int]] = defaultdict(list)
        # A count among the settings may be of something else, so it can deny but not vouch.
        self._configured = [
            int(meaning.number.value or 0)
            for meaning in meanings
            if meaning.aside in (HELD, SETTING) and 0 < (meaning.number.value or 0) < FEWEST_SAMPLES
            if (meaning.number.value or 0) % 1 == 0
            if names.is_count(name := meaning.metric.removeprefix("max_"))
            if len(names.words(name)) > 1 and not is_training_split(_split(meaning) or "")
        ]
        for meaning in meanings:
            value = meaning.number.value
            if meaning.is_count and value is not None and meaning.aside in (None, TRAINING_DATA):
                split = "train" if meaning.aside else _split(meaning)
                self._stated[_scope(meaning)].setdefault(split, []).append(int(value))
                if not split:
                    self._beside[meaning.number.parts[:-1]].append(int(value))

    def of(self, meaning: Meaning) -> int | None:
        """The least of the counts that could be this score's."""
        *above, last = meaning.number.parts or (Part(""),)
        if last.text != meaning.metric and (own := self._beside.get(tuple(above))):
            return min(own)  # It is one metric's own, as in `accuracy: {value: 0.9, n: 200}`.
        stated, split = self._stated.get(_scope(meaning), {}), _split(meaning)
        held_out = [n for key, own in stated.items() if key not in (None, "train") for n in own]
        # Beside other splits' counts, one that names no split may be that of all the data.
        whole = stated[None] if set(stated) == {None} else []
        if split:
            fitting = stated.get(split, whole)
        else:
            fitting = held_out + stated.get(None, []) if held_out else whole
        return min(fitting or self._configured, default=None)


def _scope(meaning: Meaning) -> tuple[str | None, ...]:
    return (*map(meaning.text, ("task", "group", "variant")),)


def _split(meaning: Meaning) -> str | None:
    split = meaning.text("split") or next(filter(names.is_split, names.words(meaning.metric)), None)
    return split and _SAME_SPLIT.get(plain(split), plain(split))


def _account(meanings: Sequence[Meaning], tally: Tally) -> None:
    """Count the rows from which nothing was read, and name the numbers that were not."""
    read: set[int] = set()
    aside: dict[int, str] = {}
    for meaning in meanings:
        if meaning.aside is None:
            read.update(meaning.number.rows)
            continue
        aside |= {row: meaning.aside for row in meaning.number.rows if row not in aside}
        if meaning.aside != OTHER_MODELS:
            tally.unread[meaning.name] = meaning.aside
    tally.aside.update(why for row, why in aside.items() if row not in read)
