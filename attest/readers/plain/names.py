"""What a key, a heading or a file's name suggests, by the lists in `names.toml`."""

import pkgutil
import re
import tomllib
from functools import lru_cache

from attest.core.measure.metric import Metric
from attest.readers.logged_names import is_bookkeeping, split_of
from attest.readers.table import bare

_LISTS = tomllib.loads((pkgutil.get_data(__name__, "names.toml") or b"").decode())
WORDS: dict[str, frozenset[str]] = {key: frozenset(own) for key, own in _LISTS["words"].items()}
FOREIGN_KEYS: frozenset[str] = frozenset(_LISTS["keys"]["foreign"])
_ROLES: dict[str, str] = {name: role for role, names in _LISTS["columns"].items() for name in names}
_SPLITS = {"train", "training", "testing"}


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """A name's words, in order. `mAP` and `mIoU` are one word, and `valLoss` is two."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced.lower().replace("\u00b2", "2")))


def has(name: str, kind: str) -> bool:
    """Whether one of a name's words is in a list."""
    return not WORDS[kind].isdisjoint(words(name))


def role_of(heading: str) -> str | None:
    """What a column with this heading holds, if it is no number."""
    return _ROLES.get(bare(heading))


@lru_cache(maxsize=4096)
def is_metric(name: str) -> bool:
    """Whether it names a well-known metric, as no setting would."""
    own = set(words(name)) - WORDS["doubtful"]
    known = any(Metric.named(word).higher_is_better is not None for word in own)
    return (known or has(name, "metrics")) and not is_setting(name)


def may_be_metric(name: str) -> bool:
    """Whether it names a well-known metric, if perhaps as a setting would."""
    return is_metric(name) or (has(name, "doubtful") and not is_setting(name))


@lru_cache(maxsize=4096)
def is_setting(name: str) -> bool:
    """Whether it names something that was chosen. `f1_at_threshold` was measured."""
    own = words(name)
    own = own[: own.index("at")] if "at" in own[1:] else own
    bound = len(own) > 1 and own[0] in WORDS["bounds"] and "error" not in own
    return bound or not WORDS["settings"].isdisjoint(own)


def is_choice(name: str) -> bool:
    """Whether it tells how a metric was computed or shown, as `f1_average` does."""
    return not WORDS["choices"].isdisjoint(words(name)[-1:])


def is_progress(name: str) -> bool:
    """Whether it is a time, a size in memory or a tracker's own mark."""
    return name.startswith("_") or is_bookkeeping(name) or has(name, "bookkeeping")


@lru_cache(maxsize=4096)
def is_count(name: str) -> bool:
    """Whether it is a number of samples, such as `n`, `test_size` or `num_train_rows`."""
    own = [word for word in words(name) if not is_split(word)]
    alone = len(own) == len(words(name))
    if not own or (alone and own in (["size"], ["set"], ["no"], ["number"], ["sample"])):
        return False
    return WORDS["counts"].issuperset(own)


def is_lost(name: str) -> bool:
    """Whether it may be a number of samples that got no score, such as `n_failed`."""
    return has(name, "lost") and (WORDS["counts"] | WORDS["lost"]).issuperset(words(name))


def is_split(word: str) -> bool:
    """Whether a word names a part of the data."""
    return word in _SPLITS or split_of(word) == word


def is_wrapper(key: str) -> bool:
    """Whether a key adds nothing to what lies under it, as `metrics` does."""
    return (WORDS["results"] | WORDS["wrappers"]).issuperset(words(key)) and bool(words(key))


def is_settings_file(stem: str) -> bool:
    """Whether a file is named as a configuration is: `eval_config`, but not `config_results`."""
    telling = [word for word in words(stem) if word in WORDS["settings_files"] | WORDS["results"]]
    return bool(telling) and telling[-1] in WORDS["settings_files"]
