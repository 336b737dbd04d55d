"""Appending to a log, with several writers at once and any of them killed at any point.

A writer claims the next position by creating a file that holds its entries. The tiles and the
checkpoint follow from that file alone, so whoever finds a claim can finish it. No checkpoint is
signed before its claim is won, so a writer that loses has signed no fork.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from attest.authentic.public_keys import fingerprint, public_pem
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.formats.log_entries import LOG_CHANGED, Entry, Rotation, Start, parse_entry
from attest.log.memory import Memory, state_file
from attest.log.notes import Checkpoint, Note, parse_checkpoint, parse_note, rotation_text
from attest.log.reading import CHECKPOINT, OTHER_KEY, handed_over, read_checkpoint
from attest.log.storage import Storage
from attest.log.tree import EMPTY_ROOT, WIDTH, Tree, tile_name
from attest.signing.signing_key import SigningKey

_CLAIM = "attest log claim v1\n"
# Each round finishes some writer's claim. This many in a row that do not mean a faulty store.
_IDLE_ROUNDS = 20


class Head(NamedTuple):
    """The log as a writer found it. `file` is its checkpoint, which a new log lacks."""

    tree: Tree
    file: bytes | None


class Writer:
    """Appends with the log's key. It reads only the edge of the tree, whatever the log's size."""

    def __init__(self, storage: Storage, key: SigningKey, clock: Callable[[], datetime]) -> None:
        self.storage, self.key, self._clock = storage, key, clock

    def start(self, origin: str, max_age_hours: int) -> Checkpoint:
        """Make a new log, or finish making one."""
        storage = self.storage
        if storage.read(CHECKPOINT, limits.NOTE_BYTES) is not None:
            raise InputError(f"{storage.label} holds a log already.", "Name a new place.")
        key = public_pem(self.key.public_key).decode()
        entry = Start(time=self._clock(), key=key, max_age_hours=max_age_hours)
        claim = self._claim(Checkpoint(origin, 0, EMPTY_ROOT), [entry])
        storage.swap("claims/0", claim, None)
        claim = storage.read("claims/0", limits.CLAIM_BYTES) or b""
        if storage.swap("claims/0", claim, None):
            cause = f"{storage.label} ignores If-None-Match, so two writers could fork the log."
            raise InputError(cause, "Use a store that has conditional writes, or a folder.")
        text = parse_note(claim, f"{storage.label}/claims/0").text.removeprefix(_CLAIM)
        empty = Checkpoint(parse_checkpoint(text, storage.label).origin, 0, EMPTY_ROOT)
        return self._finish(Head(Tree(storage, empty), None), claim)

    def append(self, entries_for: Callable[[Tree, datetime], Sequence[Entry]]) -> Checkpoint:
        """Append what a function gives for the tree as it then is, all together or not at all."""
        idle, size = 0, 0
        while idle < _IDLE_ROUNDS:
            head = self.head()
            tree, name = head.tree, f"claims/{head.tree.size}"
            idle, size = idle + 1 if tree.size == size else 0, tree.size
            if (claim := self.storage.read(name, limits.CLAIM_BYTES)) is not None:
                self._finish(head, claim)
            elif not (entries := entries_for(tree, self._clock())):
                return tree.checkpoint
            elif self.storage.swap(name, claim := self._claim(tree.checkpoint, entries), None):
                done = self._finish(head, claim)
                if read_checkpoint(self.storage)[2].size >= done.size:
                    return done
        cause = f"The checkpoint of {self.storage.label} cannot be replaced."
        raise InputError(cause, "Use a store that has conditional writes, or a folder.")

    def rotate(self, new: SigningKey) -> None:
        """Hand the log to another key. This one can then append no more."""

        def rotation(tree: Tree, time: datetime) -> list[Entry]:
            note = Note(rotation_text(tree.checkpoint, new.public_key))
            for key in (self.key, new):
                note = _signed(note, tree.checkpoint.origin, key)
            previous, pem = (public_pem(key.public_key).decode() for key in (self.key, new))
            return [Rotation(time=time, previous=previous, key=pem, note=note.encode().decode())]

        self.append(rotation)

    def store(self, data: bytes) -> str:
        """Keep a file for an entry to name, and return its digest."""
        limits.check_size("What is to be logged", len(data), limits.ARCHIVE_BYTES)
        self.storage.write(f"objects/{(digest := sha256(data))}", data)
        return digest

    def position_of(self, tree: Tree, digest: str) -> int | None:
        """Where the entry that names this object is, if there is one. The hint is checked."""
        hint = self.storage.read(f"positions/{digest}", limits.NOTE_BYTES) or b""
        if not hint.isdigit() or len(hint) > 18 or (position := int(hint)) >= tree.size:
            return None
        return position if getattr(tree.entry(position), "object", None) == digest else None

    def head(self) -> Head:
        """The log as it is now. Raises unless it is this key's, and has lost nothing."""
        storage, own = self.storage, self.key.public_key
        # What is remembered is read before the checkpoint, so that it cannot be the newer.
        memory = self._memory(read_checkpoint(storage)[2])
        file, note, checkpoint = read_checkpoint(storage)
        tree, signers = Tree(storage, checkpoint), [own]
        if isinstance(last := tree.entry(tree.size - 1), Rotation):
            old, new = handed_over(tree, tree.size - 1, last)
            signers = [old, new] if new == own else []
        if not any(note.is_signed_by(checkpoint.origin, key) for key in signers):
            cause = f"The checkpoint of {storage.label} is not by key {fingerprint(own)[:16]}."
            fix = "Pass the log's private key or, if that was rotated, the new one."
            raise NotAuthentic(OTHER_KEY(cause, remedy=fix))
        # A checkpoint that was put back heals, as its claims are finished again.
        if storage.read(f"claims/{tree.size}", limits.CLAIM_BYTES) is None:
            for earlier in memory.earlier():
                earlier.check(tree)
        return Head(tree, file)

    def _memory(self, checkpoint: Checkpoint) -> Memory:
        return Memory(state_file("written", self.storage.address, checkpoint.origin))

    def _claim(self, before: Checkpoint, entries: Sequence[Entry]) -> bytes:
        limits.check_count("The log", before.size + len(entries), limits.LOG_ENTRIES, "entries")
        lines = list(map(canonical, entries))
        limits.check_count("An entry", max(map(len, lines)), limits.LOG_ENTRY_BYTES, "bytes")
        text = _CLAIM + before.text + b"\n".join(lines).decode() + "\n"
        claim = _signed(Note(text), before.origin, self.key).encode()
        limits.check_size("What is to be logged", len(claim), limits.CLAIM_BYTES)
        return claim

    def _finish(self, head: Head, claim: bytes) -> Checkpoint:
        """Write all that follows from a claim, and the checkpoint last."""
        storage, tree, before = self.storage, head.tree, head.tree.checkpoint
        name, opening = f"{storage.label}/claims/{tree.size}", _CLAIM + before.text
        note = parse_note(claim, name)
        if not (
            note.text.startswith(opening) and note.is_signed_by(before.origin, self.key.public_key)
        ):
            cause = f"{name} was not written with this key, for the log as it is."
            raise NotAuthentic(LOG_CHANGED(cause, remedy="Find out who wrote it, and delete it."))
        lines = note.text.removeprefix(opening).encode().split(b"\n")[:-1]
        after, files = tree.grown(lines)
        for position, line in enumerate(lines, tree.size):
            if digest := getattr(parse_entry(line, position), "object", None):
                files[f"positions/{digest}"] = str(position).encode()
        for path, data in files.items():
            storage.write(path, data)
        signed = _signed(Note(after.text), after.origin, self.key)
        if storage.swap(CHECKPOINT, signed.encode(), head.file):
            memory = self._memory(after)
            with suppress(InputError):
                if all(earlier.checkpoint.size < after.size for earlier in memory.earlier()):
                    memory.keep(after)
            if (index := tree.size // WIDTH) < after.size // WIDTH:
                widths = range(1, WIDTH)
                storage.discard([tile_name(at, index, n) for at in ("entries", 0) for n in widths])
        return after


def _signed(note: Note, origin: str, key: SigningKey) -> Note:
    return note.signed(origin, key.public_key, key.sign_message(note.text.encode()))
