"""What each number is: a score, a count or neither, and of which model, task, split and group."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from attest.core.common.spellings import plain
from attest.readers.logged_names import (
    EVERYONE,
    TRAINING_DATA,
    is_training,
    is_training_split,
    split_of,
)
from attest.readers.model_rows import declared_among
from attest.readers.plain import names
from attest.readers.plain.values import NO_NUMBER, TEXT, Number, Part
from attest.readers.report_file import ReportFile

SETTING = "settings"
HELD = "keys that hold no scores"
_SPREADS = "spreads"

# The columns of scikit-learn's classification report.
_REPORT = ("precision", "recall", "f1-score", "support")
_AVERAGE = re.compile(r"(?:macro|micro|weighted)(?:[ _](?:avg|average))?|samples avg")
_VALUE = ("value", "values", "mean", "avg", "average", "score", "result")
_WHEN = ("final", "best", "last")
_FOLD = re.compile(r"(?:fold|seed)[ _-]?\d+|cv|cross[ _-]?validation")
_PAIR = re.compile(r"([^:=]+)=(.+)|(\w+):(\w+)")
_BY = re.compile(r"(?:(.+)[_ ])?(?:by|per)[_ ]([^_ ]+)(?:[_ ](.+))?", re.IGNORECASE)


@dataclass
class Meaning:
    """A number, with what its parts say of it."""

    number: Number
    metric: str = ""
    is_count: bool = False
    # Why it is no score, if it is none.
    aside: str | None = None
    # Whether a key above it says that it is a result.
    is_result: bool = False
    average: str | None = None
    # Texts by role: model, run, task, split, variant and group.
    said: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # Parts whose role only the other numbers can tell, and whether each comes after the metric.
    labels: list[tuple[Part, bool]] = field(default_factory=list)

    def text(self, role: str, joint: str = ", ") -> str | None:
        """All that was said in one role."""
        return joint.join(dict.fromkeys(self.said.get(role, ()))) or None

    @property
    def name(self) -> str:
        """The keys that lead to it, for a note."""
        return "/".join(part.text for part in self.number.parts if part.role is None) or "value"


def meanings_of(numbers: Sequence[Number], source: ReportFile) -> list[Meaning]:
    """The meaning of each number, in the light of all the others."""
    reports = _classification_reports(numbers)
    found = [_meaning(number, _with_classes(number, reports)) for number in numbers]
    _release_tasks(found)
    _settle_labels(found, source)
    _mark_unmeasured(found)
    _mark_training(found)
    return found


def likeliest_scores(meanings: Sequence[Meaning]) -> list[Meaning]:
    """The scores that have a metric's name, or all the scores if none has."""
    scores = [meaning for meaning in meanings if not meaning.aside and not meaning.is_count]
    return [meaning for meaning in scores if names.may_be_metric(meaning.metric)] or scores


def _around_report(parts: Sequence[Part]) -> tuple[str | None, tuple[Part, ...]]:
    at = next((n for n in reversed(range(len(parts))) if plain(parts[n].text) in _REPORT), None)
    return (None, ()) if at is None else (plain(parts[at].text), (*parts[:at], *parts[at + 1 :]))


def _classification_reports(numbers: Sequence[Number]) -> set[tuple[Part, ...]]:
    """The parts that lead to each row of a classification report."""
    columns = defaultdict(set)
    for number in numbers:
        column, rest = _around_report(number.parts)
        columns[rest].add(column)
    return {rest for rest, own in columns.items() if rest and own >= set(_REPORT)}


def _with_classes(number: Number, reports: set[tuple[Part, ...]]) -> Sequence[Part]:
    """The parts, with a classification report's row marked as a class, whatever its name."""
    column, rest = _around_report(number.parts)
    if column is None or rest not in reports or rest[-1].role not in (None, "class"):
        return number.parts
    *above, row = rest
    if plain(row.text) == "accuracy":
        # A data frame repeats the accuracy along its row, and a printed report leaves blanks.
        is_count = column == "support" and (number.value or 0) > 1
        spare = [TEXT] * (number.value is None)
        return [*above, Part("support" if is_count else "accuracy"), *spare]
    is_average = _AVERAGE.fullmatch(plain(row.text))
    return [*above, Part(row.text, None if is_average else "class"), Part(column)]


def _with_roles(parts: Sequence[Part]) -> list[Part]:
    """Give the key below `by_sex`, `per_class` or `models` the role that this tells."""
    found: list[Part] = []
    role = heading = None
    for at, part in enumerate(parts):
        is_key = part.role is None and part.heading is None
        if role and is_key and not names.is_metric(part.text) and not names.is_count(part.text):
            part, is_key = Part(part.text, role, heading), False
        role = heading = None
        if is_key and at + 1 < len(parts):
            plural = names.role_of(part.text[:-1]) if part.text.endswith("s") else None
            if by := _BY.fullmatch(part.text):
                role, heading = names.role_of(by[2]) or "group", by[2]
                found += [Part(own) for own in (by[1], by[3]) if own]
                continue
            if plural in ("model", "run", "task", "split", "group", "class"):
                role, heading = plural, part.text[:-1]
                continue
        found.append(part)
    return found


def _meaning(number: Number, given: Sequence[Part]) -> Meaning:
    meaning, parts = Meaning(number), _with_roles(given)
    keys = [at for at, part in enumerate(parts) if part.role is None and part.heading is None]
    own = _metric_among(parts, keys)
    for at, part in enumerate(parts):
        if at == own:
            meaning.metric = part.text
        elif at in keys:
            _add_key(meaning, part, is_last=at == keys[-1], after=own is not None and at > own)
        else:
            _add_label(meaning, part)
    metric = meaning.metric = meaning.metric or "score"
    value = number.value
    if names.is_count(metric) and (value is None or (value >= 0 and value.is_integer())):
        meaning.is_count = True
    elif names.is_progress(metric) or names.is_progress(meaning.name):
        meaning.aside = meaning.aside or "times and marks of progress"
    elif names.is_setting(metric) or (
        names.words(metric)[:1] in (("n",), ("num",)) and not names.may_be_metric(metric)
    ):
        meaning.aside = meaning.aside or SETTING
    elif names.has(metric, "spread"):
        meaning.aside = meaning.aside or _SPREADS
    return meaning


def _metric_among(parts: Sequence[Part], keys: Sequence[int]) -> int | None:
    """The last key that is a count or a metric, or else the last that says anything."""
    telling = [at for at in keys if plain(parts[at].text) not in _VALUE]
    if telling and names.is_count(parts[telling[-1]].text):
        return telling[-1]
    inner = [at for at in telling if at == keys[-1] or not names.is_wrapper(parts[at].text)]
    known = [at for at in inner if names.may_be_metric(parts[at].text)]
    if not known and keys and plain(parts[keys[-1]].text) == "score":
        return keys[-1]
    rest = [at for at in inner if not names.is_split(plain(parts[at].text))]
    counts = [at for at in rest if names.is_count(parts[at].text)]
    counts = [at for at in counts if plain(parts[at].text) not in EVERYONE]
    return next(reversed(known or counts or rest), None)


def _add_key(meaning: Meaning, part: Part, *, is_last: bool, after: bool) -> None:
    key = plain(part.text)
    own = [word for word in names.words(part.text) if not names.is_wrapper(word)]
    meaning.is_result |= names.has(part.text, "results") and not is_last
    if names.is_split(key):
        meaning.said["split"].append(key)
    elif key in _VALUE or key in EVERYONE or names.is_wrapper(part.text):
        meaning.said["everyone"] += [key] * (key in EVERYONE or key in ("mean", "average", "avg"))
    elif _AVERAGE.fullmatch(key):
        meaning.average = key
    elif pair := _PAIR.fullmatch(part.text):
        meaning.said["group"].append("=".join(side.strip() for side in pair.groups() if side))
    elif after and (
        names.has(key, "spread") or key in ("min", "max", "lower", "upper", "low", "high")
    ):
        meaning.aside = _SPREADS
    elif (
        key.startswith("_") or names.has(part.text, "holders") or (after and names.is_setting(key))
    ):
        meaning.aside = HELD
        meaning.labels.append((part, after))
    elif key in _WHEN or _FOLD.fullmatch(key):
        meaning.said["variant"].append(key)
    elif len(own) == 1 and names.is_split(own[0]):
        meaning.said["split"].append(own[0])
    else:
        meaning.labels.append((part, after))


def _add_label(meaning: Meaning, part: Part) -> None:
    role, text = part.role, plain(part.text)
    if part == TEXT:
        meaning.aside = NO_NUMBER
    elif role in (None, "task", "split") and names.is_split(text):
        meaning.said["split"].append(text)
    elif role in ("model", "run", "task", "split"):
        meaning.said[role].append(part.text)
    elif role == "variant":
        meaning.said[role].append(f"{part.heading} {part.text}")
    elif _AVERAGE.fullmatch(text):
        meaning.average = text
    elif text in EVERYONE:
        meaning.said["everyone"].append(text)
    elif role in ("group", "class"):
        attribute = "class" if role == "class" else part.heading
        named = attribute and names.role_of(attribute) != "group"
        meaning.said["group"].append(f"{attribute}={part.text}" if named else part.text)
    else:
        meaning.labels.append((part, False))


def _release_tasks(meanings: Sequence[Meaning]) -> None:
    """`world_history` is a task, whatever its name, where other tasks beside it have its metric."""
    shapes = {(m.metric, len(m.labels)) for m in meanings if m.labels and not m.aside}
    for meaning in meanings:
        if meaning.aside == HELD and (meaning.metric, len(meaning.labels)) in shapes:
            meaning.aside = None


def _settle_labels(meanings: Sequence[Meaning], source: ReportFile) -> None:
    """Take labels for models, groups or tasks. As tasks, a threshold judges every one of them."""
    known = likeliest_scores(meanings)
    axes: dict[object, dict[str, None]] = defaultdict(dict)
    for meaning in known:
        for depth, (part, _) in enumerate(meaning.labels):
            axes[part.heading or depth][part.text] = None
    has_models = any(meaning.text("model") or meaning.text("run") for meaning in known)
    models = {
        axis
        for axis, texts in axes.items()
        if declared_among(list(texts), source)
        or (len(texts) > 1 and any(names.has(text, "models") for text in texts))
        if not has_models or axis == 0
    }
    has_overall = any(meaning.text("everyone") for meaning in known)
    for meaning in meanings:
        for depth, (part, after) in enumerate(meaning.labels):
            if (part.heading or depth) in models:
                meaning.said["run"].append(part.text)
            elif part.heading:
                meaning.said["group"].append(f"{part.heading}={part.text}")
            elif names.words(part.text) == ("baseline",):
                meaning.aside = HELD
            else:
                meaning.said["group" if after or has_overall else "task"].append(part.text)


def _mark_unmeasured(meanings: Sequence[Meaning]) -> None:
    """A metric with only text, a list or a spread under it is a score that was not measured."""

    def whose(meaning: Meaning) -> tuple[str | None, ...]:
        return meaning.metric, *map(meaning.text, ("model", "run", "task", "split", "group"))

    scored = {whose(m) for m in meanings if not m.aside and not m.is_count}
    metrics = {metric for metric, *_ in scored}
    for meaning in meanings:
        if meaning.aside not in (NO_NUMBER, _SPREADS) or whose(meaning) in scored:
            continue
        keys = [part.text for part in meaning.number.parts]
        above = keys[: keys.index(meaning.metric) + 1] if meaning.metric in keys else keys
        held = any(names.has(key, "holders") or names.has(key, "spread") for key in above)
        is_metric = names.is_metric(meaning.metric) and not names.is_choice(meaning.metric)
        if not held and (is_metric or meaning.metric in metrics):
            meaning.aside, meaning.number = None, replace(meaning.number, value=None)


def _mark_training(meanings: Sequence[Meaning]) -> None:
    """Keras and training loops give training's numbers no prefix, and log `loss` among them."""
    bare = {m.metric for m in meanings if not m.text("split") and not m.aside}
    held_out = any(m.text("split") or split_of(m.metric) for m in meanings if not m.is_count)
    for meaning in meanings:
        splits, metric = meaning.said.get("split", ()), meaning.metric
        if any(map(is_training_split, splits)):
            trained = not split_of(metric)
        elif splits or split_of(metric):
            trained = False
        elif meaning.is_count or metric != "loss":
            keras = "loss" in bare and ("val_loss" in bare or meaning.number.logged)
            trained = is_training(metric, bare if keras else ())
            trained |= keras and meaning.number.logged and not held_out and not meaning.is_count
        else:
            alone = not meaning.is_result and not meaning.text("variant")
            trained = meaning.number.logged or (alone and (held_out or bare == {"loss"}))
        if trained:
            meaning.aside = meaning.aside or TRAINING_DATA
