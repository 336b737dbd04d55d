"""Which entries have which keys. It is kept between runs, so that each entry is read once."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from weakref import finalize
from zlib import crc32

from attest.core.formats.log_entries import parse_entry
from attest.log.storage import Folder
from attest.log.tree import WIDTH, Tree

_TABLES = """
CREATE TABLE IF NOT EXISTS covered (size, root, latest);
CREATE TABLE IF NOT EXISTS keys (key, position, latest);
"""
# How many bundles are fetched at once.
_AHEAD = 8


class Index:
    """The index of one tree, in a file if that can be used, and otherwise in memory.

    It is only a cache. One that is damaged, or is of another history, is made again.
    """

    def __init__(self, tree: Tree, path: Path | None) -> None:
        self._tree, self._latest = tree, 0
        for file in (path, path) if path else ():
            with suppress(sqlite3.Error):
                self._open(file)
                return
            with suppress(OSError):
                file.unlink()
        self._open(":memory:")

    def _open(self, path: Path | str) -> None:
        tree, self._database = self._tree, sqlite3.connect(path, check_same_thread=False)
        finalize(self, self._database.close)
        self._database.executescript(_TABLES)
        covered = self._database.execute("SELECT * FROM covered").fetchone()
        size, root, self._latest = covered or (0, tree.as_of(0).root, 0)
        if size > tree.size or tree.as_of(size).root != root:
            raise sqlite3.DataError
        if size < tree.size:
            with self._database as database:
                database.executemany("INSERT INTO keys VALUES (?,?,?)", self._rows(size))
                database.execute("CREATE INDEX IF NOT EXISTS by_key ON keys (key)")
                database.execute("DELETE FROM covered")
                covered = tree.size, tree.checkpoint.root, self._latest
                database.execute("INSERT INTO covered VALUES (?,?,?)", covered)

    def _rows(self, start: int) -> Iterator[tuple[int, int, int]]:
        bundles = range(start // WIDTH, (self._tree.size + WIDTH - 1) // WIDTH)
        with ThreadPoolExecutor(_AHEAD) as pool:
            # Threads hide a network's delay, and only slow down the reading of a folder.
            each: Callable[..., Iterator[list[bytes]]]
            each = map if isinstance(self._tree.storage, Folder) else pool.map
            for first in bundles[::_AHEAD]:
                batch = range(first, min(first + _AHEAD, bundles.stop))
                for index, bundle in zip(batch, each(self._tree.bundle, batch), strict=True):
                    for position, data in enumerate(bundle, index * WIDTH):
                        entry = parse_entry(data, position)
                        self._latest = max(self._latest, int(entry.time.timestamp()))
                        if position >= start:
                            for key in entry.lookups():
                                yield _hash(key), position, self._latest

    def find(self, keys: Iterable[str]) -> dict[int, datetime]:
        """The positions that may have one of these keys, in order, each with its time.

        That is the latest time of any entry up to there, so that none can be dated back.
        """
        query = "SELECT position, latest FROM keys WHERE key = ? AND position < ?"
        asked = ((_hash(key), self._tree.size) for key in keys)
        rows = sorted(row for values in asked for row in self._database.execute(query, values))
        return {position: datetime.fromtimestamp(latest, UTC) for position, latest in rows}


def _hash(key: str) -> int:
    return crc32(key.encode(errors="replace"))
