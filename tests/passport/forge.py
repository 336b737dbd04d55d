"""Passports that are validly signed, but that `attest sign` would never write."""

import base64
import json

from attest.authentic import public_keys
from attest.authentic.bundle import PAYLOAD_TYPE, pre_authentication_encoding
from attest.core.common.base import sha256
from attest.signing import key_file
from attest.signing.bundles import write_bundle
from attest.sources.remote import Remote


def statement(folder):
    bundle = json.loads((folder / "passport.sigstore.json").read_text())
    return json.loads(base64.b64decode(bundle["dsseEnvelope"]["payload"]))


def resign(ws, changed, payload_type=PAYLOAD_TYPE):
    payload = changed if isinstance(changed, bytes) else json.dumps(changed).encode()
    key = key_file.open_key(ws.key, None)
    signature = key.sign_message(pre_authentication_encoding(payload, payload_type))
    bundle = json.loads(write_bundle(payload, signature, public_keys.fingerprint(key.public_key)))
    bundle["dsseEnvelope"]["payloadType"] = payload_type
    (ws.passport / "passport.sigstore.json").write_text(json.dumps(bundle))


def swap_part(ws, folder, digest, change):
    """Rewrite a record or an attachment, and sign the result."""
    old = ws.passport / folder / digest
    content = json.loads(old.read_text())
    change(content)
    data = json.dumps(content).encode()
    old.unlink()
    (ws.passport / folder / sha256(data)).write_bytes(data)
    resign(ws, json.dumps(statement(ws.passport)).replace(digest, sha256(data)).encode())


def stored(files):
    """A store that holds these bytes by name."""
    sizes = {name: len(data) for name, data in files.items()}

    def fetch(name, start, stop):
        yield files[name][start:stop]

    return Remote("s3://bucket/model", "folder", sizes, fetch)
