"""A small log in memory, one file of which the fuzzer replaces."""

import io
import zipfile
from datetime import UTC, datetime
from functools import cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from attest.core.formats import log_entries as entries
from attest.log.memory import Memory
from attest.log.storage import Storage
from attest.log.writing import Writer
from attest.signing.key_file import signing_key

TIME = datetime(2027, 1, 1, tzinfo=UTC)
OLD, NEW, COSIGNER = (
    signing_key(Ed25519PrivateKey.from_private_bytes(bytes([number]) * 32)) for number in range(3)
)


class InMemory(Storage):
    label = address = "memory"

    def __init__(self, files):
        self.files = files

    def read(self, name, limit):
        return self.files.get(name)

    def write(self, name, data):
        self.files[name] = data

    def swap(self, name, data, old):
        return self.files.get(name) == old and not self.write(name, data)


class Forgetful(Writer):
    def _memory(self, checkpoint):
        return Memory()


@cache
def good_files():
    storage, digest = InMemory({}), "ab" * 32
    (writer := Forgetful(storage, OLD, lambda: TIME)).start("example.com/log", 24)
    writer.rotate(NEW)
    about = {"time": TIME, "passport": digest, "object": digest}
    model = {"model": digest, "name": "tiny", "version": "1", "weights": (digest[:16],)}
    Forgetful(storage, NEW, lambda: TIME).append(
        lambda *_: [
            entries.LoggedPassport(**about, **model, signatures=(digest,)),
            entries.LoggedEndorsement(**about, endorsement=digest, signatures=(digest,)),
            entries.LoggedReceipt(**about, deployment="eu", stage="dev", allowed=True, issued=TIME),
            entries.Announcement(time=TIME, run=digest, files=digest, weights=(digest[:16],)),
            entries.Heartbeat(time=TIME),
        ]
    )
    return storage.files


NAMES = ("checkpoint", "tile/0/000.p/7", "tile/entries/000.p/7")


def files_as_seeds():
    return [bytes([number]) + good_files()[name] for number, name in enumerate(NAMES)]


def entries_as_seeds():
    claims = (data for name, data in good_files().items() if name.startswith("claims/"))
    return [line for claim in claims for line in claim.split(b"\n") if line.startswith(b"{")]


def packed(passport):
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        for path in filter(lambda path: path.is_file(), sorted(passport.rglob("*"))):
            archive.write(path, path.relative_to(passport.parent))
    return output.getvalue()
