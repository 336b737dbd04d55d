"""When two names of a metric, a task or a group are the same name.

People type a name again for each row or test case. One row that says `Accuracy` must not slip past
the threshold on `accuracy`, so names are compared in their `plain` spelling.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice, permutations

from attest.core.common.text import fold

# Invisible parts of a pasted name: colour codes, control characters and zero-width marks.
_UNSEEN = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f\xad\u200b-\u200f\u2060\ufeff]")
_PADDED = re.compile(r" ?([=,;&]) ?")
# What joins the attributes of a crossing. The comma in `age=[18,25]` does not.
_CROSS = re.compile(r"[,;&](?=[^=,;&<>!]+=)")
_MOST_ORDERS = 120  # Every order of five attributes.


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """What all spellings of a name have in common."""
    folded = _PADDED.sub(r"\1", fold(unicodedata.normalize("NFKC", _UNSEEN.sub("", name))))
    return folded.rstrip(". ") or folded


def bare(name: str) -> str:
    """The plain spelling, without its spaces and punctuation.

    A plan compares metrics in this way, so that no respelling lets it hold out its own target. A
    threshold must not: `chrf++` is not `chrf`, and `pass^4` is not `pass@4`.
    """
    return "".join(char for char in plain(name) if unicodedata.category(char)[0] in "LNM")


@lru_cache(maxsize=4096)
def crossed(group: str) -> tuple[str, ...]:
    """The plain parts of a group such as `sex=f, age=old`, whose order makes no difference."""
    return tuple(sorted(_CROSS.split(plain(group))))


@lru_cache(maxsize=4096)
def matches(name: str, glob: str) -> bool:
    """Whether a glob matches a name in any spelling.

    Brackets in the glob may also be the name's own, as in `Correctness [GEval]`.
    """
    name_plain, glob_plain = plain(name), plain(glob)
    return (
        fnmatchcase(name, glob)
        or fnmatchcase(name_plain, glob_plain)
        or fnmatchcase(name_plain, glob_plain.replace("[", "[[]"))
    )


@lru_cache(maxsize=4096)
def matches_group(group: str, glob: str) -> bool:
    """Whether a glob matches a group, with the attributes of a crossing in any order."""
    orders = islice(permutations(crossed(group)), _MOST_ORDERS)
    return matches(group, glob) or any(matches(",".join(order), glob) for order in orders)


def commonest(uses: Mapping[str, int]) -> str:
    """The most used spelling. In a tie it is the shortest, then one in ASCII and in lower case."""
    return max(uses, key=lambda name: (uses[name], -len(name), name.isascii(), name))


def usual_spellings(names: Iterable[str]) -> dict[str, str]:
    """The commonest spelling of each name, by each of its spellings."""
    counted = Counter(names)
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    for name, count in counted.items():
        uses[plain(name)][unicodedata.normalize("NFC", name)] += count
    usual = {key: commonest(spellings) for key, spellings in uses.items()}
    return {name: usual[plain(name)] for name in counted}
