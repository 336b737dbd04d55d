"""Keeping a log: starting it, its heartbeat, its key, announcing a run, and cosigning."""

import os
import re
from dataclasses import replace
from datetime import timedelta

from attest.authentic.public_keys import KeySource
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.errors import InputError
from attest.core.formats.log_entries import MOST_HOURS, Announcement, Heartbeat, Start
from attest.core.inventory.inventory import Inventory
from attest.disk.paths import StrPath
from attest.disk.settings import load_policy
from attest.log.memory import Earlier
from attest.log.notes import ORIGIN, Checkpoint, parse_checkpoint, parse_note
from attest.log.reading import Log, cosigned_name
from attest.log.storage import open_storage
from attest.log.writing import Writer
from attest.operations.clock import now
from attest.operations.history import log_trust
from attest.signing.signing_key import SigningKey

DEFAULT_HOURS = 7 * 24


def open_writer(log: StrPath, key: SigningKey) -> Writer:
    """A writer to the log at a path or URL."""
    return Writer(open_storage(log), key, now)


def start(writer: Writer, origin: str | None, max_age_hours: int) -> Checkpoint:
    """Make a log. Its name is signed into passports, so by default it says nothing of the place."""
    if origin is not None and not re.fullmatch(ORIGIN, origin):
        fix = "Give up to 200 ASCII characters with no space or +, such as example.com/models."
        raise InputError("--origin cannot be a log's name.", fix)
    if not 1 <= max_age_hours <= MOST_HOURS:
        raise InputError("--max-age-hours is out of range.", f"Give 1 to {MOST_HOURS:,}.")
    return writer.start(origin or f"attest-log/{os.urandom(8).hex()}", max_age_hours)


def refresh(writer: Writer) -> tuple[Checkpoint, timedelta]:
    """Append a heartbeat. Also returns how long that keeps the log fresh."""
    checkpoint = writer.append(lambda _, time: [Heartbeat(time=time)])
    first = writer.head().tree.entry(0)
    return checkpoint, timedelta(hours=first.max_age_hours if isinstance(first, Start) else 0)


def rotate(writer: Writer, new: SigningKey) -> Writer:
    """Hand the log to a new key, and return the writer that has it."""
    if new.public_key == writer.key.public_key:
        raise InputError("--new-key is the log's present key.", "Make one with `attest keygen`.")
    writer.rotate(new)
    return Writer(writer.storage, new, now)


def announce(writer: Writer, run: str, model: Inventory) -> None:
    """Say in the log that a run on these weights is about to start."""
    weights, files = model.short_weights, sha256(canonical(model.deciding))
    writer.append(lambda _, time: [Announcement(time=time, run=run, weights=weights, files=files)])


def cosign(place: StrPath, key: SigningKey, log_key: KeySource) -> Checkpoint:
    """Sign the log's checkpoint, if it continues all that this cosigner has seen or signed."""
    storage, name = open_storage(place), cosigned_name(key.public_key)
    demands = log_trust(log_key, load_policy(None))
    if (data := storage.read(name, limits.NOTE_BYTES)) is not None:
        note = parse_note(data, f"{storage.label}/{name}")
        if note.cosigned_at(key.public_key):
            last = Earlier(parse_checkpoint(note.text, name), "what this key last cosigned")
            demands = replace(demands, pin=last)
    log = Log(storage, demands)
    if log.notes:
        cause = "A cosigner must remember what it signs, and the checkpoint could not be saved."
        raise InputError(cause, "Set XDG_STATE_HOME to a folder that lasts and can be written to.")
    if key.public_key in log.keys:
        raise InputError("That is the log's own key.", "A second party cosigns, with its own key.")
    log.check_fresh(moment := now(), moment)
    seconds = int(moment.timestamp())
    signature = key.sign_message(log.note.to_cosign(seconds))
    storage.write(name, log.note.cosigned(key.public_key, seconds, signature).encode())
    return log.tree.checkpoint
