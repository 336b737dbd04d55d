"""What every signer does, and the bundle that a signer with a key writes."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from attest.authentic import public_keys
from attest.authentic.bundle import MEDIA_TYPE, PAYLOAD_TYPE, pre_authentication_encoding
from attest.core.common.optional import needs
from attest.core.formats.identity import Signer
from attest.signing.signing_key import SigningKey


class BundleSigner(Protocol):
    """Whatever can sign a statement: a key, or a keyless identity."""

    @property
    def signer(self) -> Signer:
        """Who will sign. It has no name or roles: those are a verifier's to give."""

    @property
    def public_key(self) -> public_keys.PublicKey | None:
        """The key that verifies its signatures, or None when signing is keyless."""

    @property
    def proves_time(self) -> bool:
        """Whether its bundles carry a timestamp or a log entry."""

    def sign(self, payload: bytes) -> bytes:
        """A whole bundle over an in-toto statement, already checked locally."""


@dataclass(frozen=True)
class KeySigner:
    """Signs with a key, and gets a timestamp if `tsa` is an authority's URL."""

    key: SigningKey
    tsa: str | None = None

    @property
    def public_key(self) -> public_keys.PublicKey:
        """The key that verifies its signatures."""
        return self.key.public_key

    @property
    def signer(self) -> Signer:
        """The signer, known by the key's fingerprint."""
        return Signer(key=public_keys.fingerprint(self.public_key))

    @property
    def proves_time(self) -> bool:
        """Whether a timestamp authority was named."""
        return self.tsa is not None

    def sign(self, payload: bytes) -> bytes:
        """A bundle over an in-toto statement, with a timestamp if one was asked for."""
        signature = self.key.sign_message(pre_authentication_encoding(payload))
        tokens = []
        if self.tsa is not None:
            with needs("--tsa", "timestamps"):
                from attest.signing import timestamping
            tokens.append(timestamping.request(self.tsa, signature))
        return write_bundle(payload, signature, public_keys.fingerprint(self.public_key), tokens)


def write_bundle(
    payload: bytes, signature: bytes, hint: str, timestamps: Sequence[bytes] = ()
) -> bytes:
    """A Sigstore bundle for a signature by a key. `hint` is the key's fingerprint."""
    material: dict[str, Any] = {"publicKey": {"hint": hint}, "tlogEntries": []}
    if timestamps:
        tokens = [{"signedTimestamp": _base64(token)} for token in timestamps]
        material["timestampVerificationData"] = {"rfc3161Timestamps": tokens}
    envelope = {
        "payload": _base64(payload),
        "payloadType": PAYLOAD_TYPE,
        "signatures": [{"sig": _base64(signature)}],
    }
    bundle = {"mediaType": MEDIA_TYPE, "verificationMaterial": material, "dsseEnvelope": envelope}
    return json.dumps(bundle, indent=2).encode() + b"\n"


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
