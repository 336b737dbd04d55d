"""What a tracker's flat name for a number says: its split, its group, and whether it is a score."""

import re
from collections.abc import Collection

from attest.core.common.spellings import plain

# These mean the overall score, which would go unjudged if they were taken for a group's name.
EVERYONE = ("", "all", "overall", "total", "grand total", "(all)")
TRAINING_DATA = "training data"

_TRAINING = ("train", "training")
# `post_training_accuracy` says when it was measured, and not on what.
_WHEN = re.compile(r"(?<![a-z])(?:post|pre|after|before|non|no|without)[_. -]train(?:ing)?")
_HELD_OUT = ("val", "valid", "validation", "dev", "test", "eval", "holdout", "predict")
_COUNTS = ("n", "count", "samples", "support", "total", "example_count", "n_samples", "num_samples")
_GROUP_COUNTS = ("n", "count", "support")
_BOOKKEEPING = re.compile(
    r"(?:^|[_/. -])(?:runtime|per_second|(?:preparation|compilation|fit|score)_time"
    r"|mem_[cg]pu|total_flos|num_tokens|num_input_tokens_seen|grad_norm|learning_rate)"
    r"(?:$|[_/. -])|(?:^|[_/])lr$|^lr-|^epochs_|^system/"
    # Lightning's `val_acc_epoch` is a score.
    r"|^(?:(?:global|best|stopped|restored|current|last|num|max|total|eval)_)?(?:epoch|step)s?$"
)
# These words can follow a metric's name, as a group does, but are not groups.
_NO_GROUPS = {
    *_TRAINING,
    *_HELD_OUT,
    *("all", "overall", "mean", "avg", "median", "std", "stderr", "variance", "p50", "p90", "p95"),
    *("min", "max", "best", "worst", "gap", "diff", "difference", "ratio", "v1"),
    *("macro", "micro", "weighted"),
}
_PAIR = re.compile(r"([^:=]+)[:=](.+)")
# A folder store cannot hold both `accuracy` and `accuracy/x`, so groups come without slashes too.
_JOINED = (
    re.compile(r"(?P<metric>.+?)_by_group[_/](?P<group>.+)"),
    re.compile(r"(?P<metric>.+?)_by_(?P<attribute>[^/]+)/(?P<group>.+)"),
    re.compile(r"(?P<metric>.+?)_by_(?P<attribute>[^_]+)_(?P<group>.+)"),
    re.compile(r"(?P<metric>.+?)_group_(?P<group>.+)"),
    re.compile(r"group_(?P<group>[^_]+)_(?P<metric>.+)"),
)


def _words(name: str) -> list[str]:
    return re.split(r"[_/. -]+", name.lower())


def is_bookkeeping(name: str) -> bool:
    """Whether it is a timing, a size in memory or a mark of progress, and so no score."""
    return _BOOKKEEPING.search(name.lower()) is not None


def is_training(name: str, logged: Collection[str]) -> bool:
    """Whether it was measured on the training data. `logged` holds all of the run's names."""
    words = set(_words(_WHEN.sub("", name.lower())))
    if not words.isdisjoint(_HELD_OUT):
        return False
    # Keras gives training's numbers no prefix.
    keras = any(f"{to}_{name}" in logged for to in ("val", "validation"))
    return name == "loss" or keras or not words.isdisjoint(_TRAINING)


def is_training_split(split: str) -> bool:
    """Whether a table's name for a split means the training data."""
    return plain(split) in _TRAINING


def mentions_training(split: str) -> bool:
    """Whether a split such as `train_set` may be training data, and so must not be pooled."""
    words = re.findall("[a-z]+", _WHEN.sub("", plain(split)))
    trained = any(re.fullmatch("train(ing)?(set|data)?", word) for word in words)
    return trained and set(words).isdisjoint(_HELD_OUT)


def split_of(name: str) -> str | None:
    """The held-out split that the name mentions, if any."""
    return next((word for word in _words(name) if word in _HELD_OUT), None)


def is_count(name: str) -> bool:
    """Whether it is a number of samples."""
    return "_".join(word for word in _words(name) if word not in _HELD_OUT) in _COUNTS


def with_groups(logged: Collection[str]) -> dict[str, tuple[str, str | None]]:
    """Each name's metric and group.

    Once `f1_north` is known to be a group of `f1`, `f1_south` is one too, even with no count.
    """
    found = {name: metric_and_group(name, logged) for name in logged}
    divided = {metric for name, (metric, group) in found.items() if name == f"{metric}_{group}"}
    for name in [name for name, (_, group) in found.items() if group is None]:
        for gap in () if is_count(name) else re.finditer("_", name):
            if name[: gap.start()] in divided and _is_group(name[gap.end() :]):
                found[name] = name[: gap.start()], name[gap.end() :]
    return found


def metric_and_group(name: str, logged: Collection[str]) -> tuple[str, str | None]:
    """`sex:female/accuracy` and `accuracy_by_sex/female` are accuracy for `sex=female`."""
    return _marked(name) or _beside_overall(name, logged) or (name, None)


def _marked(name: str) -> tuple[str, str] | None:
    """The metric and group of a name that marks its group, as with `=`, `by_` or `group`."""
    rest, groups = [], []
    parts = iter(name.split("/"))
    for part in parts:
        if pair := _PAIR.fullmatch(part):
            groups.append(f"{pair[1].strip()}={pair[2].strip()}")
        elif (part == "group" or part.startswith("by_")) and (value := next(parts, None)):
            attribute = part.removeprefix("by_")
            groups.append(value if attribute == "group" else f"{attribute}={value}")
        else:
            rest.append(part)
    if groups and rest:
        return "/".join(rest), ", ".join(groups)
    for form in _JOINED:
        if (found := form.fullmatch(name)) and _is_group(group := found["group"]):
            named = found.groupdict().get("attribute")
            return found["metric"], f"{named}={group}" if named else group
    return None


def _beside_overall(name: str, logged: Collection[str]) -> tuple[str, str] | None:
    """The metric and group of a name with no mark, if the overall score is logged beside it."""
    path = name.split("/")
    readings = [(path[:-1], path[-1:]), (path[:-2], path[-2:]), (path[1:], path[:1])]
    for metric, group in (("/".join(parts), rest) for parts, rest in readings):
        if all(map(_is_group, group)) and (metric in logged or is_count(metric)):
            return metric, "=".join(group)
    # `f1_score` is no group of `f1`, but `f1_female` is one if `n_female` is logged too.
    for gap in () if is_count(name) else re.finditer("_", name):
        metric, rest = name[: gap.start()], name[gap.end() :]
        counted = any(f"{count}_{rest}" in logged for count in _GROUP_COUNTS)
        if counted and _is_group(rest) and (metric in logged or metric in _GROUP_COUNTS):
            return metric, rest
    return None


def _is_group(text: str) -> bool:
    return bool(text.strip()) and text.lower() not in _NO_GROUPS
