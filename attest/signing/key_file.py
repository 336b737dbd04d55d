"""Private keys as PEM, in a file or not: making them, loading them and signing with them."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils

from attest.authentic import public_keys
from attest.authentic.public_keys import MAKE_ONE
from attest.core.common import limits
from attest.core.common.errors import LIMIT_EXCEEDED, InputError
from attest.core.common.optional import needs
from attest.disk.paths import StrPath
from attest.disk.writing import write_new
from attest.signing.signing_key import SigningKey

PrivateKey = ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey
# A password, or a function that is asked for one only if the key turns out to need it.
Password = str | bytes | Callable[[], str | None] | None
PASSWORD_VARIABLE = "ATTEST_KEY_PASSWORD"

_COSIGN_PEM = re.compile(
    r"-----BEGIN ENCRYPTED (?:SIGSTORE|COSIGN) PRIVATE KEY-----([^-]*)-----END"
)
# cosign's strongest setting is N = 2^17, r = 8, p = 1, which takes 128 MiB.
_MOST_SCRYPT_BYTES = 256 * limits.MIB


def open_key(source: StrPath | bytes, password: Password) -> SigningKey:
    """A key that can sign, from a PEM file, PEM itself or `env://NAME`."""
    return signing_key(load_private_key(source, password))


def signing_key(key: PrivateKey) -> SigningKey:
    """A `SigningKey` for a private key that is in memory."""

    def sign(data: bytes) -> bytes:
        if isinstance(key, ed25519.Ed25519PrivateKey):
            return key.sign(data)
        return key.sign(data, ec.ECDSA(utils.Prehashed(public_keys.curve_hash(key.public_key()))))

    return SigningKey(key.public_key(), sign)


def resolve_password(password: Password, name: str) -> str:
    """An explicit password, else the environment's, else the prompt's."""
    if isinstance(password, bytes):
        return os.fsdecode(password)
    found = password if isinstance(password, str) else os.environ.get(PASSWORD_VARIABLE)
    if found is None and callable(password):
        found = password()
    if found is None:
        raise InputError(
            f"{name} needs a password.", f"Set {PASSWORD_VARIABLE}, or run this on a terminal."
        )
    return found


def load_private_key(source: StrPath | bytes, password: Password = None) -> PrivateKey:
    """The private key in a PEM file, in PEM itself or in `env://NAME`."""
    return parse_private_key(*public_keys.read_pem(source), password)


def parse_private_key(text: str, name: str, password: Password) -> PrivateKey:
    """The key in PKCS#8, SEC1 or cosign's own PEM. `name` is its source, for errors."""
    if "PRIVATE KEY-----" not in text:
        if "PUBLIC KEY-----" in text:
            raise InputError(
                f"{name} is a public key, and signing needs the private one.", "Pass the .key file."
            )
        raise InputError(f"{name} is not a PEM private key.", MAKE_ONE)
    secret, problem = None, InputError(f"{name} is damaged, or not a PKCS#8 or SEC1 key.", MAKE_ONE)
    if re.search("BEGIN ENCRYPTED|4,ENCRYPTED", text):
        try:
            secret = os.fsencode(resolve_password(password, name))
            problem = InputError(
                f"The password for {name} is wrong.", f"Check {PASSWORD_VARIABLE}."
            )
        except InputError as missing:  # cosign and openssl encrypt even with an empty password.
            secret, problem = b"", missing
    try:
        if _COSIGN_PEM.search(text):
            opened = _decrypt_cosign_key(text, secret or b"", name)
            key = serialization.load_der_private_key(opened or b"", None)
        else:
            # cryptography takes an empty password for none. PKCS#8 puts it through HMAC, which
            # pads it with zeros, so one zero byte gives the same key.
            key = serialization.load_pem_private_key(
                text.encode(), b"\0" if secret == b"" else secret
            )
    except UnsupportedAlgorithm:
        raise InputError(f"{name} is a key of an unsupported type.", MAKE_ONE) from None
    except (ValueError, TypeError):
        raise problem from None
    public_keys.supported(key.public_key(), name)
    assert isinstance(key, PrivateKey)
    return key


def generate(
    prefix: Path, password: str | None = None, kind: str = "p256"
) -> tuple[Path, Path, str]:
    """Write a new P-256 or Ed25519 pair. Returns both paths and the fingerprint."""
    private, public = Path(f"{prefix}.key"), Path(f"{prefix}.pub")
    for path in (private, public):
        if os.path.lexists(path):
            raise InputError(
                f"{path} exists, and keys are never overwritten.", "Use another --out."
            )
    if password == "":
        raise InputError("The password is empty.", "Give one, or leave out --encrypt.")
    key: PrivateKey = ec.generate_private_key(ec.SECP256R1())
    if kind == "ed25519":
        key = ed25519.Ed25519PrivateKey.generate()
    encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
    if password is not None:
        encryption = serialization.BestAvailableEncryption(os.fsencode(password))
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )
    write_new(private, pem, 0o600)
    try:
        write_new(public, public_keys.public_pem(key.public_key()))
    except BaseException:
        private.unlink()
        raise
    return private, public, public_keys.fingerprint(key.public_key())


def _decrypt_cosign_key(text: str, password: bytes, name: str) -> bytes | None:
    """The key as PKCS#8 DER, or None if the password is wrong.

    cosign keeps it in a NaCl secretbox, under a key from scrypt.
    """
    with needs("An encrypted cosign key"):
        from nacl.exceptions import CryptoError
        from nacl.secret import SecretBox

    try:
        sealed = json.loads(base64.b64decode(_COSIGN_PEM.findall(text)[0]))
        kdf, cipher = sealed["kdf"], sealed["cipher"]
        n, r, p = (kdf["params"][letter] for letter in "Nrp")
        salt, nonce, box = map(
            base64.b64decode, (kdf["salt"], cipher["nonce"], sealed["ciphertext"])
        )
        known = (kdf["name"], cipher["name"], len(nonce)) == ("scrypt", "nacl/secretbox", 24)
        if not known or not all(isinstance(cost, int) and cost > 0 for cost in (n, r, p)):
            raise ValueError
        if 128 * n * r * p > _MOST_SCRYPT_BYTES:
            raise InputError(
                f"{name} asks scrypt for far more memory or time than cosign ever does.",
                "Use a key file as cosign wrote it.",
                LIMIT_EXCEEDED,
            )
        secret = hashlib.scrypt(
            password, salt=salt, n=n, r=r, p=p, maxmem=2 * _MOST_SCRYPT_BYTES, dklen=32
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{name} is a damaged cosign key.", "Use a key file as cosign wrote it."
        ) from None
    try:
        return SecretBox(secret).decrypt(box, nonce)
    except CryptoError:
        return None
