"""A private key wherever it is kept. Every signature that one makes is checked here."""

import hashlib
from collections.abc import Callable

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

from attest.authentic import public_keys
from attest.core.common.errors import InputError
from attest.signing.services import SERVICE_FAILED


class SigningKey:
    """A public key, as PEM or a `cryptography` object, and a function that signs with its pair.

    With P-256 or P-384, `sign` is given a SHA-256 or SHA-384 digest, and returns the ECDSA
    signature as DER or as r‖s. With Ed25519 it is given the whole message.
    """

    def __init__(
        self, public_key: public_keys.PublicKey | str | bytes, sign: Callable[[bytes], bytes]
    ) -> None:
        name = "The signer's public key"
        if isinstance(public_key, bytes):
            public_key = public_keys.pem_text(public_key, name)
        if isinstance(public_key, str):
            public_key = public_keys.parse_public_key(public_key, name)
        self.public_key = public_keys.supported(public_key, name)
        self._sign = sign

    def sign_message(self, message: bytes) -> bytes:
        """A signature that the public key verifies: DER for ECDSA, and 64 bytes for Ed25519."""
        key = self.public_key
        if isinstance(key, ec.EllipticCurvePublicKey):
            return self.sign_digest(hashlib.new(public_keys.curve_hash(key).name, message).digest())
        return self._checked(self._sign(message), message)

    def sign_digest(self, digest: bytes) -> bytes:
        """An ECDSA signature as DER, over a digest that was made with the curve's own hash."""
        key = self.public_key
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise InputError("An Ed25519 key cannot sign a digest.", "Use a P-256 or P-384 key.")
        size = key.key_size // 8
        if len(digest) != size:
            raise InputError(
                f"A P-{key.key_size} key signs {size} bytes, and the digest has {len(digest)}.",
                f"Hash with SHA-{key.key_size}.",
            )
        signature = self._sign(digest)
        if isinstance(signature, bytes) and len(signature) == 2 * size:
            halves = signature[:size], signature[size:]
            signature = encode_dss_signature(*map(int.from_bytes, halves))
        return self._checked(signature, digest)

    def _checked(self, signature: object, signed: bytes) -> bytes:
        if not isinstance(signature, bytes) or not public_keys.signature_holds(
            self.public_key, signature, signed, prehashed=True
        ):
            raise InputError(
                "The key returned a signature that its own public key does not verify.",
                "Check that the public and private keys are a pair, and that the signer returns "
                "bytes and does not hash a digest again. Nothing was written.",
                SERVICE_FAILED,
            )
        return signature
