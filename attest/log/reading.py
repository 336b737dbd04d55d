"""Opening a log: its checkpoint, its keys, and every earlier checkpoint that it must continue."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from attest.authentic.public_keys import PublicKey, fingerprint, parse_public_key
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import utc
from attest.core.formats.log_entries import LOG_CHANGED, BaseEntry, LoggedReceipt, Rotation, Start
from attest.disk.locks import locked
from attest.log.index import Index
from attest.log.memory import Earlier, Memory, state_file, state_folder
from attest.log.notes import Checkpoint, Note, parse_checkpoint, parse_note, rotation_text
from attest.log.storage import Storage
from attest.log.tree import Tree

NO_LOG = Code(
    "log-unavailable",
    "error",
    "There is no release log at the place that was named.",
    "Check the path or URL. `attest log init LOG --key KEY` makes a log.",
)
STALE = Code(
    "log-stale",
    "error",
    "The log, or a cosignature on it, is too old to show that no bad news has come since.",
    "Have its keeper run `attest log refresh LOG --key KEY` on a schedule.",
)
OTHER_KEY = Code(
    "log-key-mismatch",
    "invalid",
    "The log's checkpoint is not signed by the log's key.",
    "Use the log's own key, obtained from a source that you trust.",
)
NOT_COSIGNED = Code(
    "log-not-cosigned",
    "invalid",
    "A cosigner whom the policy demands has not cosigned this log.",
    "Have them run `attest log cosign LOG --key KEY --log-key LOG.pub` on a schedule.",
)
NOT_REMEMBERED = Code(
    "log-not-remembered",
    "note",
    "The log's checkpoint could not be saved, so a later fork may go unnoticed.",
    about_copy=True,
)

CHECKPOINT = "checkpoint"
_FOR_A_LATER_TIME = (
    "No log is fresh that far ahead. To judge by the news so far, raise max_age_hours under [log] "
    "in a copy of the policy."
)
_CLOCK_SKEW = timedelta(hours=1)
_Entry = TypeVar("_Entry", bound=BaseEntry)


@dataclass(frozen=True, kw_only=True)
class LogTrust:
    """What a reader demands of a log. With no key, it is only held to be consistent."""

    key: PublicKey | None
    pin: Earlier | None = None
    cosigners: Sequence[PublicKey] = ()
    max_age_hours: int | None = None
    # An old copy is not held to what this machine has seen since, and is not remembered.
    is_current: bool = True


class Found(NamedTuple, Generic[_Entry]):
    """An entry, with the time by which the log shows that it was there."""

    position: int
    time: datetime
    entry: _Entry


def read_checkpoint(storage: Storage) -> tuple[bytes, Note, Checkpoint]:
    """A log's current checkpoint: as a file, as a note and as values. Nothing is checked."""
    name = f"{storage.label}/{CHECKPOINT}"
    if (data := storage.read(CHECKPOINT, limits.NOTE_BYTES)) is None:
        raise InputError(f"There is no log at {storage.label}.", NO_LOG.remedy, NO_LOG)
    note = parse_note(data, name)
    checkpoint = parse_checkpoint(note.text, name)
    if note.text != checkpoint.text or not checkpoint.size:
        raise NotAuthentic(LOG_CHANGED(f"{name} is not the checkpoint of a release log."))
    return data, note, checkpoint


def cosigned_name(key: PublicKey) -> str:
    """The file in which a cosigner keeps the last checkpoint that it signed."""
    return f"cosigned/{fingerprint(key)}"


def handed_over(tree: Tree, position: int, entry: Rotation) -> tuple[PublicKey, PublicKey]:
    """The old and the new key of a rotation. Raises unless both agreed to it at this place."""
    name = f"The rotation at entry {position:,} of {tree.storage.label}"
    old, new = (_key_in(text, name) for text in (entry.previous, entry.key))
    note, before = parse_note(entry.note.encode(), name), tree.as_of(position)
    is_signed = all(note.is_signed_by(before.origin, key) for key in (old, new))
    if note.text != rotation_text(before, new) or not is_signed:
        raise NotAuthentic(LOG_CHANGED(f"{name} is not signed by both keys."))
    return old, new


def _key_in(text: str, name: str) -> PublicKey:
    try:
        return parse_public_key(text, name)
    except InputError:
        raise NotAuthentic(LOG_CHANGED(f"{name} names no usable key.")) from None


class Log:
    """A log that is whole, is signed by its key, and continues all that is known of it."""

    def __init__(self, storage: Storage, trust: LogTrust) -> None:
        self.storage, self.trust, self.notes = storage, trust, list[Reason]()
        # What was read: the checkpoint and cosignatures by name, and objects' sizes by digest.
        self.signed_notes, self.objects_read = dict[str, str](), dict[str, int]()
        known_by = trust.key if trust.is_current else None
        with ExitStack() as stack:
            # All of this comes before the checkpoint is read, so that none of it can be newer.
            index = None
            with suppress(OSError):
                if known_by:
                    stack.enter_context(locked(state_folder(), _state("lock", storage).name))
                    index = _state("index", storage)
            cosigned = [self._cosigned(key) for key in trust.cosigners]
            _, self.note, checkpoint = read_checkpoint(storage)
            self.signed_notes[CHECKPOINT] = self.note.encode().decode()
            self.tree = Tree(storage, checkpoint)
            memory = _memory(storage, checkpoint, known_by)
            self._index = Index(self.tree, index)
            start = self._check_keys(trust)
            pins = [trust.pin] if trust.pin else []
            for earlier in (*pins, *memory.earlier(), *(earlier for earlier, _ in cosigned)):
                earlier.check(self.tree)
            try:
                memory.keep(checkpoint)
            except InputError as error:
                text = f"{NOT_REMEMBERED.meaning} Set XDG_STATE_HOME to a folder that lasts."
                self.notes.append(NOT_REMEMBERED(f"{error.reasons[0].message} {text}"))
        self.time = self.tree.entry(self.tree.size - 1).time
        self.max_age = timedelta(hours=trust.max_age_hours or start.max_age_hours)
        # How many entries every demanded cosigner has seen.
        self.vouched = min([self.tree.size, *(earlier.checkpoint.size for earlier, _ in cosigned)])
        self._beats = [(f"The log {storage.label} was last written", self.time, STALE.remedy)]
        self._beats += [
            (f"The log {storage.label} was last cosigned", time, NOT_COSIGNED.remedy)
            for _, time in cosigned
        ]

    def _cosigned(self, key: PublicKey) -> tuple[Earlier, datetime]:
        name, who = f"{self.storage.label}/{cosigned_name(key)}", f"key {fingerprint(key)[:16]}"
        data = self.storage.read(cosigned_name(key), limits.NOTE_BYTES)
        if data is None:
            read_checkpoint(self.storage)  # There may be no log here at all.
        elif time := (note := parse_note(data, name)).cosigned_at(key):
            self.signed_notes[cosigned_name(key)] = note.encode().decode()
            return Earlier(parse_checkpoint(note.text, name), f"what {who} cosigned"), time
        raise NotAuthentic(NOT_COSIGNED(f"{self.storage.label} has no cosignature by {who}."))

    def _check_keys(self, trust: LogTrust) -> Start:
        """Follow the log's key from its start through each rotation to the checkpoint."""
        tree, label = self.tree, self.storage.label
        if not isinstance(start := tree.entry(0), Start):
            raise NotAuthentic(LOG_CHANGED(f"{label} does not begin as a release log does."))
        keys = [_key_in(start.key, f"The start of {label}")]
        signers = keys[:]
        for position, _, rotation in self.find(Rotation, "rotation"):
            old, new = handed_over(tree, position, rotation)
            if old != keys[-1]:
                raise NotAuthentic(OTHER_KEY(f"{label} was rotated by a key that did not hold it."))
            keys.append(new)
            # The old key signs the checkpoint that ends with the rotation, and none after that.
            signers = [new, old] if position == tree.size - 1 else [new]
        if trust.key and trust.key not in keys:
            has, given = (fingerprint(key)[:16] for key in (keys[-1], trust.key))
            raise NotAuthentic(OTHER_KEY(f"The log {label} names key {has}, and not key {given}."))
        if not any(self.note.is_signed_by(tree.checkpoint.origin, key) for key in signers):
            raise NotAuthentic(OTHER_KEY(f"The checkpoint of {label} is not signed by its key."))
        if any(key in keys for key in trust.cosigners):
            cause = f"A cosigner of {label} has the log's own key, and so is no second party."
            raise InputError(cause, "Give the cosigner a key of its own.")
        self.keys = keys
        return start

    @property
    def fresh_until(self) -> datetime:
        """When this view of the log becomes stale."""
        return min(time for _, time, _ in self._beats) + self.max_age

    def check_fresh(self, at: datetime, now: datetime) -> None:
        """Raise if the log or a cosignature is too old at the time judged for, or is postdated."""
        hours = f"{self.max_age // timedelta(hours=1):,}"
        for what, time, remedy in self._beats:
            if time - max(at, now) > _CLOCK_SKEW:
                cause = f"{what} on {utc(time)}, which is still to come."
                raise InputError(cause, f"Set that clock or this one right. {remedy}", STALE)
            if at - time > self.max_age:
                cause = f"{what} on {utc(time)}, over {hours} hours before {utc(at)}."
                fix = _FOR_A_LATER_TIME if at - now > self.max_age else remedy
                raise InputError(f"{cause} Bad news may be missing.", fix, STALE)

    def find(self, kind: type[_Entry], *keys: str) -> Iterator[Found[_Entry]]:
        """The entries of one type that have any of these keys, the oldest first."""
        times, wanted = self._index.find(keys), set(keys)
        for position, entry in self.tree.entries(list(times)):
            if isinstance(entry, kind) and not wanted.isdisjoint(entry.lookups()):
                yield Found(position, times[position], entry)

    def deployments(self, at: datetime) -> dict[str, Found[LoggedReceipt]]:
        """By deployment, the last receipt up to a time that allowed a release there."""
        dated = ((min(f.time, f.entry.issued), f) for f in self.find(LoggedReceipt, "deployed"))
        return {str(found.entry.deployment): found for time, found in sorted(dated) if time <= at}

    def read_object(self, digest: str) -> bytes:
        """The file that an entry names."""
        name = f"objects/{digest}"
        data = self.storage.read(name, limits.ARCHIVE_BYTES)
        if data is None or sha256(data) != digest:
            how = "is missing" if data is None else "is not what its entry names"
            raise NotAuthentic(LOG_CHANGED(f"In the log {self.storage.label}, {name} {how}.", name))
        self.objects_read[digest] = len(data)
        return data


def _state(suffix: str, storage: Storage) -> Path:
    return state_file(suffix, storage.address)


def _memory(storage: Storage, checkpoint: Checkpoint, key: PublicKey | None) -> Memory:
    """A log is known again by its name, at any mirror, and by its place, under any name."""
    if key is None:
        return Memory()
    by_place = state_file("seen", storage.address, fingerprint(key))
    return Memory(state_file("seen", checkpoint.origin), by_place)
