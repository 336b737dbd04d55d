"""Signed notes, checkpoints and cosignatures, as C2SP specifies them."""

import hashlib
import re
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from attest.authentic.public_keys import PublicKey, der_digest, fingerprint, signature_holds
from attest.core.common import limits
from attest.core.common.errors import NotAuthentic
from attest.core.formats.log_entries import LOG_CHANGED

ORIGIN = r"[!-*,-~]{1,200}"
_BASE64 = "(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_SIGNATURE = re.compile(rf"\u2014 ([^\s+]+) ({_BASE64})")
_CHECKPOINT = re.compile(rf"({ORIGIN})\n(0|[1-9][0-9]{{0,17}})\n([A-Za-z0-9+/]{{43}}=)\n")
_ED25519, _COSIGNATURE = b"\x01", b"\x04"
_LAST_SECOND = 253_402_300_799  # The end of the year 9999.


class Checkpoint(NamedTuple):
    """A log's name, its number of entries and the root of its tree."""

    origin: str
    size: int
    root: bytes

    @property
    def text(self) -> str:
        """The three lines that get signed."""
        return f"{self.origin}\n{self.size}\n{b64encode(self.root).decode()}\n"


class Note(NamedTuple):
    """A text, and its signatures by name. Each signature opens with its key's id."""

    text: str
    signatures: tuple[tuple[str, bytes], ...] = ()

    def encode(self) -> bytes:
        """The note as a file."""
        lines = (f"\u2014 {name} {b64encode(data).decode()}\n" for name, data in self.signatures)
        return f"{self.text}\n{''.join(lines)}".encode()

    def signed(self, origin: str, key: PublicKey, signature: bytes) -> "Note":
        """The note with one more signature over its text."""
        return self._with(origin, _key_id(origin, key, _ED25519) + signature)

    def is_signed_by(self, origin: str, key: PublicKey) -> bool:
        """Whether this key, under the log's name, has signed the text."""
        found = self._by(origin, _key_id(origin, key, _ED25519))
        return any(signature_holds(key, signature, self.text.encode()) for signature in found)

    def to_cosign(self, seconds: int) -> bytes:
        """What a cosigner signs, at this Unix time."""
        return f"cosignature/v1\ntime {seconds}\n{self.text}".encode()

    def cosigned(self, key: PublicKey, seconds: int, signature: bytes) -> "Note":
        """The note with a signature over `to_cosign`."""
        name = cosigner_name(key)
        return self._with(name, _key_id(name, key, _COSIGNATURE) + seconds.to_bytes(8) + signature)

    def cosigned_at(self, key: PublicKey) -> datetime | None:
        """When this key cosigned the text, if it did."""
        name = cosigner_name(key)
        for data in self._by(name, _key_id(name, key, _COSIGNATURE)):
            seconds = int.from_bytes(data[:8])
            if seconds <= _LAST_SECOND and signature_holds(key, data[8:], self.to_cosign(seconds)):
                return datetime.fromtimestamp(seconds, UTC)
        return None

    def _with(self, name: str, data: bytes) -> "Note":
        return Note(self.text, (*self.signatures, (name, data)))

    def _by(self, name: str, key_id: bytes) -> list[bytes]:
        return [data[4:] for by, data in self.signatures if (by, data[:4]) == (name, key_id)]


def cosigner_name(key: PublicKey) -> str:
    """A cosigner goes by its key, so a policy needs to give no name."""
    return f"cosigner/{fingerprint(key)[:16]}"


def _key_id(name: str, key: PublicKey, kind: bytes) -> bytes:
    if isinstance(key, Ed25519PublicKey):
        return hashlib.sha256(f"{name}\n".encode() + kind + key.public_bytes_raw()).digest()[:4]
    return der_digest(key)[:4]


def parse_note(data: bytes, name: str) -> Note:
    """Split a note into its text and its signatures, none of them checked."""
    text, blank, rest = data.decode(errors="replace").rpartition("\n\n")
    *lines, end = rest.split("\n", limits.NOTE_SIGNATURES)
    found = [match for line in lines if (match := _SIGNATURE.fullmatch(line))]
    if end or not blank or not 0 < len(found) == len(lines):
        raise NotAuthentic(LOG_CHANGED(f"{name} is not a signed note."))
    return Note(text + "\n", tuple((match[1], b64decode(match[2])) for match in found))


def parse_checkpoint(text: str, name: str) -> Checkpoint:
    """The checkpoint with which a text begins."""
    if not (lines := _CHECKPOINT.match(text)):
        raise NotAuthentic(LOG_CHANGED(f"{name} is not a checkpoint."))
    limits.check_count(name, int(lines[2]), limits.LOG_ENTRIES, "entries", "Start a new log.")
    return Checkpoint(lines[1], int(lines[2]), b64decode(lines[3]))


def rotation_text(before: Checkpoint, key: PublicKey) -> str:
    """What both keys sign to hand over a log. No origin has spaces, so it is no checkpoint."""
    return f"attest log rotation v1\n{before.text}{fingerprint(key)}\n"


def entries(count: int) -> str:
    """A log's size in words."""
    return "1 entry" if count == 1 else f"{count:,} entries"
