"""Whether a loader would pick up a file, by the searches in `loaders.toml`."""

import re
from bisect import bisect_left
from collections.abc import Collection, Container, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from attest.core.inventory.names import any_of, tables


class _Search(NamedTuple):
    """One row of `loaders.toml`, which explains the fields."""

    loader: str
    beside: re.Pattern[str]
    finds: re.Pattern[str]
    unless: re.Pattern[str]


@cache
def _searches(having: str) -> list[_Search]:
    """The rows that set this key."""
    return [
        _Search(
            row["loader"],
            any_of(row["beside"]),
            any_of(row["finds"], re.IGNORECASE),
            any_of(row.get("unless", [])),
        )
        for row in tables("loaders")["searches"]
        if row.get(having)
    ]


class Searches:
    """The searches that apply to a model with these signed files, of which a copy lacks some."""

    def __init__(self, signed: Collection[str], absent: Container[str] = ()) -> None:
        self._signed, self._absent = signed, absent
        self._known: dict[tuple[_Search, str], bool] = {}

    def loader_of(self, path: str, is_folder: bool = False) -> str | None:
        """A loader that would pick up a file, or a folder, at this path."""
        return next(self._loaders(path, "folders" if is_folder else "finds"), None)

    def is_preferred(self, path: str) -> bool:
        """Whether a loader takes this file first, and another in silence if it is absent."""
        return any(self._loaders(path, "preferred"))

    def _loaders(self, path: str, having: str) -> Iterator[str]:
        for start in (0, *(slash.end() for slash in re.finditer("/", path))):
            prefix, rest = path[:start], path[start:]
            for search in _searches(having):
                if search.finds.fullmatch(rest) and self._applies(search, prefix):
                    yield search.loader

    def _applies(self, search: _Search, prefix: str) -> bool:
        if (search, prefix) not in self._known:
            # In sorted names, a folder's files lie side by side. "0" is the character after "/".
            first = bisect_left(self._sorted, prefix)
            end = bisect_left(self._sorted, prefix[:-1] + "0") if prefix else None
            signed = [path[len(prefix) :] for path in self._sorted[first:end]]
            present = (name for name in signed if prefix + name not in self._absent)
            is_opened = any(map(search.beside.fullmatch, signed))
            ends_early = any(map(search.unless.fullmatch, present))
            self._known[search, prefix] = is_opened and not ends_early
        return self._known[search, prefix]

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._signed)
