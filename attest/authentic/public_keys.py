"""Public keys: loading them, naming them, and the signature scheme that goes with each type."""

import base64
import hashlib
import os
import re
from contextlib import suppress
from typing import cast, get_args

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils
from cryptography.hazmat.primitives.asymmetric.types import PublicKeyTypes
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import decode
from attest.disk.paths import StrPath, as_path, os_errors
from attest.disk.reading import read_limited

PublicKey = ec.EllipticCurvePublicKey | ed25519.Ed25519PublicKey
KeySource = StrPath | bytes | PublicKey

_CURVE_HASHES = {"secp256r1": hashes.SHA256, "secp384r1": hashes.SHA384}
_GIVEN = "The key that was given"
MAKE_ONE = "Use a P-256, P-384 or Ed25519 key; `attest keygen --out NAME` makes one."


def public_pem(key: PublicKey) -> bytes:
    """The key as a `.pub` file holds it."""
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def fingerprint(key: PublicKey) -> str:
    """The SHA-256 of the key's PEM form: what `sha256sum` prints for the `.pub` file."""
    return hashlib.sha256(public_pem(key)).hexdigest()


def der_digest(key: PublicKey) -> bytes:
    """The SHA-256 of the key's DER form, which other tools print as its fingerprint."""
    der = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(der).digest()


def hints(key: PublicKey) -> tuple[str, str]:
    """How a bundle may name this key: as attest and model-signing do, or as cosign does."""
    return fingerprint(key), base64.b64encode(der_digest(key)).decode()


def curve_hash(key: ec.EllipticCurvePublicKey) -> hashes.HashAlgorithm:
    """The hash that ECDSA uses on this key's curve."""
    return _CURVE_HASHES[key.curve.name]()


def signature_holds(key: PublicKey, signature: bytes, data: bytes, prehashed: bool = False) -> bool:
    """Whether this key made the signature.

    With `prehashed`, ECDSA takes `data` as the digest. Ed25519 always takes the message.
    """
    try:
        if isinstance(key, ed25519.Ed25519PublicKey):
            key.verify(signature, data)
        else:
            scheme = utils.Prehashed(curve_hash(key)) if prehashed else curve_hash(key)
            key.verify(signature, data, ec.ECDSA(scheme))
    except InvalidSignature:
        return False
    return True


def supported(key: object, name: str) -> PublicKey:
    """The key, if it is P-256, P-384 or Ed25519. Raises for any other."""
    if isinstance(key, ed25519.Ed25519PublicKey):
        return key
    if isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name in _CURVE_HASHES:
        return key
    curve = isinstance(key, ec.EllipticCurvePublicKey) and f"curve {key.curve.name}"
    kind = curve or type(key).__name__.removesuffix("PublicKey")
    raise InputError(f"{name} is a key of an unsupported type ({kind}).", MAKE_ONE)


def scheme_of(key: object) -> str | None:
    """The scheme of a key that is named by a URI."""
    text = os.fspath(key) if isinstance(key, str | os.PathLike) else ""
    found = re.match(r"pkcs11(?=:)|[a-z][a-z0-9]+(?=://)", text, re.IGNORECASE | re.ASCII)
    return found[0].lower() if found else None


def read_pem(key: KeySource) -> tuple[str, str]:
    """A key's text and what to call it, from a file, a pipe, `env://NAME` or the key itself."""
    if isinstance(key, str | os.PathLike) and not (scheme_of(key) or "-----BEGIN" in str(key)):
        name = str(as_path(key, "the key"))
        with os_errors("read", name), open(name, "rb") as stream:
            data = read_limited(stream, name, limits.KEY_BYTES)
    else:
        data, name = _key_bytes(key, scheme_of(key))
    if "-----\n" not in (text := pem_text(data, name)):
        _refuse_mangled(text, name)
    return text, name


def pem_text(data: bytes, name: str) -> str:
    """A key file as text, without the indentation that a secret store may add."""
    limits.check_size(name, len(data), limits.KEY_BYTES)
    try:
        return "\n".join(line.strip() for line in decode(data, name).splitlines())
    except InputError:
        fix = "Convert a DER key with `openssl pkey -inform DER`."
        raise InputError(f"{name} is not a PEM key.", fix) from None


def parse_public_key(text: str, name: str) -> PublicKey:
    """The one public key in a PEM text."""
    pem = "\n".join(line.strip() for line in text.strip().splitlines())
    if "PRIVATE KEY-----" not in text and text.count("-----BEGIN") == 1:
        with suppress(ValueError, UnsupportedAlgorithm):
            return supported(load_pem_public_key(pem.encode()), name)

    raise _not_public(text, name, MAKE_ONE)


def _key_bytes(key: object, scheme: str | None) -> tuple[bytes, str]:
    """The key, and what to call it."""
    if not isinstance(key, str | bytes | os.PathLike):
        return _public_pem(key), _GIVEN
    if scheme is None:
        text = os.fspath(key)
        return text if isinstance(text, bytes) else text.encode(errors="replace"), _GIVEN
    if scheme != "env":
        raise InputError(
            f"A {scheme}: URI is for signing, and verifying needs a public key file.",
            "Run `attest pubkey URI > release.pub` once, and pass that file.",
        )
    variable = os.fsdecode(key).partition("://")[2]
    if not re.fullmatch(r"\w{1,100}", variable, re.ASCII):
        raise InputError("env:// is not followed by a variable's name.", "Leave out any $.")
    if not (text := os.environ.get(variable, "")).strip():
        raise InputError(f"env://{variable} is empty or not set.", "Export the key's PEM in it.")
    return os.fsencode(text), f"env://{variable}"


def _public_pem(key: object) -> bytes:
    if not isinstance(key, get_args(PublicKeyTypes)):
        raise InputError(
            f"{_GIVEN} is of type {type(key).__name__}, and not a public key.",
            "Pass a path, PEM text or a `cryptography` public key, such as `private.public_key()`.",
        )
    return cast(PublicKeyTypes, key).public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def _refuse_mangled(text: str, name: str) -> None:
    """Name what happened to a key on its way through a secret store or a shell, if that shows."""
    if not text.strip():
        raise InputError(f"{name} is empty.", "If it is a pipe, check the command that feeds it.")
    if re.search(r"-----\\+[rn]", text):
        raise InputError(
            f"{name} has a literal \\n in place of each line break.",
            "Store the key with real line breaks, or pass it through `printf %b`.",
        )
    if text.lstrip().startswith("LS0tLS1CRUdJT"):  # -----BEGIN
        raise InputError(f"{name} is a PEM key in base64.", "Decode it first, with `base64 -d`.")
    if re.fullmatch(r"M[A-Za-z0-9+/=\s]{40,}", text.strip()):
        raise InputError(
            f"{name} is base64 without PEM's BEGIN and END lines.", "Give the whole PEM text."
        )


def _not_public(text: str, name: str, fix: str) -> InputError:
    """The error for a text that is no single public key."""
    if "PRIVATE KEY-----" in text:
        return InputError(
            f"{name} is a private key, and verifying needs the public one.",
            "Pass the .pub file; `attest pubkey KEY` prints one.",
        )
    if text.count("-----BEGIN") > 1:
        return InputError(f"{name} holds several keys.", "Give each in a file of its own.")
    return InputError(f"{name} is not a PEM public key.", fix)
