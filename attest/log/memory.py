"""What this machine remembers of a log, so that it notices one that is shortened or forked."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code, encodable
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import decode
from attest.disk.reading import read_bytes
from attest.disk.writing import write_whole
from attest.log.notes import Checkpoint, entries, parse_checkpoint
from attest.log.tree import Tree

FORKED = Code(
    "log-forked",
    "invalid",
    "The log does not continue a checkpoint that was seen, pinned or cosigned before.",
    "Do not deploy: entries may have been taken out. Ask whoever keeps the log.",
)


class Earlier(NamedTuple):
    """A checkpoint that the log must continue, and the words for where it comes from."""

    checkpoint: Checkpoint
    origin: str
    remedy: str = FORKED.remedy

    def check(self, tree: Tree) -> None:
        """Raise unless the tree begins with this checkpoint's."""
        old, new = self.checkpoint, tree.checkpoint
        if old.origin != new.origin:
            how = f"is {new.origin}, and not {old.origin} as in"
        elif old.size > new.size:
            how = f"has {entries(new.size)}, fewer than the {old.size:,} in"
        elif tree.as_of(old.size) != old:
            how = f"differs in its first {entries(old.size)} from"
        else:
            return
        message = f"The log {tree.storage.label} {how} {self.origin}."
        raise NotAuthentic(FORKED(message, remedy=self.remedy))


def state_folder() -> Path:
    """Where checkpoints are remembered."""
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(home, "attest", "logs")


def state_file(suffix: str, *names: str) -> Path:
    """The file for whatever these names stand for together."""
    return state_folder() / f"{sha256(encodable(chr(0).join(names)).encode())[:32]}.{suffix}"


def saved_checkpoint(path: Path, fix: str) -> Checkpoint:
    """A checkpoint that the user's own file holds. Its signatures do not matter."""
    text = decode(read_bytes(path, limits.NOTE_BYTES), str(path))
    try:
        return parse_checkpoint("\n".join(text.split()) + "\n", str(path))
    except NotAuthentic:
        raise InputError(f"{path} is not a log's checkpoint.", fix) from None


class Memory:
    """The last checkpoint, kept in each of some files."""

    def __init__(self, *paths: Path) -> None:
        self._paths = paths
        self._known = {
            path: saved_checkpoint(path, "Restore it, or delete it to start afresh.")
            for path in paths
            if os.path.exists(path)
        }

    def earlier(self) -> Iterator[Earlier]:
        """What is remembered."""
        forget = f"If it was rightly started anew, delete {' and '.join(map(str, self._known))}."
        for checkpoint in self._known.values():
            yield Earlier(checkpoint, "what this machine last saw", f"{FORKED.remedy} {forget}")

    def keep(self, checkpoint: Checkpoint) -> None:
        """Remember a checkpoint that continues the earlier ones."""
        for path in self._paths:
            if self._known.get(path) != checkpoint:
                write_whole(path, checkpoint.text.encode())
