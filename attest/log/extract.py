"""A log as one decision saw it, for a report to carry. It never stands for the log as it is now."""

from collections.abc import Mapping

from typing_extensions import override

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.log.notes import Checkpoint
from attest.log.reading import Log
from attest.log.storage import Storage
from attest.log.tree import EMPTY_ROOT, WIDTH, Tree
from attest.sources.source import Source

_FOLDER = "log/"


def extract_of(log: Log) -> dict[str, bytes] | None:
    """Every entry, since only all of them show that none is left out, and the objects read.

    None if that is too much for a report. The checkpoint is kept apart, so that these files, once
    unpacked, are no log.
    """
    tree = log.tree
    if tree.size > limits.EXTRACT_ENTRIES:
        return None
    entries = [entry for index in range(-(-tree.size // WIDTH)) for entry in tree.bundle(index)]
    _, files = Tree(log.storage, Checkpoint(tree.checkpoint.origin, 0, EMPTY_ROOT)).grown(entries)
    size = sum(map(len, files.values())) + sum(log.objects_read.values())
    if size > limits.EXTRACT_BYTES or len(log.objects_read) > limits.EXTRACT_OBJECTS:
        return None
    files |= {f"objects/{digest}": log.read_object(digest) for digest in sorted(log.objects_read)}
    return {_FOLDER + name: data for name, data in files.items()}


class Extract(Storage):
    """A report's checkpoint and cosignatures, over its own entries or else those of `rest`."""

    def __init__(self, notes: Mapping[str, str], files: Source, rest: Storage | None) -> None:
        self.label = self.address = "in the report"
        self._notes, self._files, self._rest = notes, files, rest
        self._names = {name for name in files.names() if name.startswith(_FOLDER)}
        if not (self._names or rest):
            cause = "The report holds its log's checkpoint, but the log was too large to attach."
            raise InputError(cause, "Say where the log is with --log LOG.")

    @override
    def read(self, name: str, limit: int) -> bytes | None:
        if not name.startswith(("tile/", "objects/")):
            return self._notes[name].encode(errors="replace") if name in self._notes else None
        if _FOLDER + name in self._names:
            return self._files.read(_FOLDER + name, limit)
        return self._rest.read(name, limit) if self._rest else None
