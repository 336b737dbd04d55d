"""cosign's own key files: PKCS#8 in a NaCl secretbox, under a key from scrypt."""

import base64
import hashlib
import json
import re

from attest.core.common import limits
from attest.core.common.errors import LIMIT_EXCEEDED, InputError

_PEM = re.compile(r"-----BEGIN ENCRYPTED (?:SIGSTORE|COSIGN) PRIVATE KEY-----([^-]*)-----END")
# cosign's strongest setting is N = 2^17, r = 8, p = 1, which takes 128 MiB.
_MOST_WORK = 256 * limits.MIB


def claims(text: str) -> bool:
    return _PEM.search(text) is not None


def decrypt(text: str, password: bytes, name: str) -> bytes | None:
    """The key as PKCS#8 DER, or None if the password is wrong."""
    from nacl.exceptions import CryptoError
    from nacl.secret import SecretBox

    try:
        sealed = json.loads(base64.b64decode(_PEM.findall(text)[0]))
        kdf, cipher = sealed["kdf"], sealed["cipher"]
        n, r, p = (kdf["params"][letter] for letter in "Nrp")
        salt, nonce, box = map(
            base64.b64decode, (kdf["salt"], cipher["nonce"], sealed["ciphertext"])
        )
        known = (kdf["name"], cipher["name"], len(nonce)) == ("scrypt", "nacl/secretbox", 24)
        if not known or not all(isinstance(one, int) and one > 0 for one in (n, r, p)):
            raise ValueError
        if 128 * n * r * p > _MOST_WORK:
            raise InputError(
                f"{name} asks scrypt for far more memory or time than cosign ever does.",
                "Use a key file as cosign wrote it.",
                LIMIT_EXCEEDED,
            )
        secret = hashlib.scrypt(password, salt=salt, n=n, r=r, p=p, maxmem=2 * _MOST_WORK, dklen=32)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{name} is a damaged cosign key.", "Use a key file as cosign wrote it."
        ) from None
    try:
        return SecretBox(secret).decrypt(box, nonce)
    except CryptoError:
        return None
