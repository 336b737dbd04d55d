"""`hashivault://KEY`: the transit engine of HashiCorp Vault."""

import base64
import os

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from attest.core.common.errors import InputError
from attest.signing.key_file import Password
from attest.signing.kms import library, parts
from attest.signing.services import service
from attest.signing.signing_key import SigningKey
from attest.sources import retries

# By type of key, how the path for signing ends. It is cosign's, so the same Vault policy serves.
_HASHES = {"ecdsa-p256": "/sha2-256", "ecdsa-p384": "/sha2-384", "ed25519": ""}


def open_key(uri: str, password: Password) -> SigningKey:
    """The latest version of the key that the URI names, on the server at VAULT_ADDR."""
    (name,) = parts(uri, r"(\w(?:[\w.-]*\w)?)", "hashivault://KEY, with the server in VAULT_ADDR")
    hvac, retry = library("hvac"), library("urllib3").Retry
    address = os.environ.get("VAULT_ADDR", "").strip()
    if not address:
        raise InputError(f"{uri} needs VAULT_ADDR, which is not set.", "Set it to Vault's URL.")
    token = (hvac.utils.get_token_from_env() or "").strip()
    if not (token.isascii() and token.isprintable()):  # The HTTP client's error would quote it.
        raise InputError("The Vault token is not one line of text.", "Check VAULT_TOKEN.")
    mount = os.environ.get("TRANSIT_SECRET_ENGINE_PATH", "").strip("/") or "transit"

    def fix(right: str) -> str:
        return (
            f"Check VAULT_ADDR, VAULT_CACERT for a private CA, and that VAULT_TOKEN may {right}. "
            "Nothing was written."
        )

    with service(f"Vault gave no public key for {uri}", fix(f"read {mount}/keys/{name}")):
        client = hvac.Client(address, token, namespace=os.environ.get("VAULT_NAMESPACE") or None)
        client.session.get_adapter(address).max_retries = retry(
            total=retries.ATTEMPTS - 1,
            connect=1,
            backoff_factor=retries.FIRST_WAIT,
            status_forcelist=retries.TRANSIENT,
            allowed_methods=None,
            raise_on_status=False,
        )
        reply = client.read(f"{mount}/keys/{name}")
        if reply is None:
            raise InputError(
                f"Vault has no key {name} under {mount}/.",
                "Check the name, and set TRANSIT_SECRET_ENGINE_PATH if the engine lies elsewhere.",
            )
        found = reply["data"]
        if found["type"] not in _HASHES or found.get("derived"):
            raise InputError(
                f"{uri} is a key of an unsupported type ({found['type']}).",
                "Use an ecdsa-p256, ecdsa-p384 or ed25519 key that is not derived.",
            )
        version, ending = found["latest_version"], _HASHES[found["type"]]
        public_key = found["keys"][str(version)]["public_key"]
        if found["type"] == "ed25519":
            public_key = Ed25519PublicKey.from_public_bytes(base64.b64decode(public_key))

    def sign(data: bytes) -> bytes:
        encoded = base64.b64encode(data).decode()
        asked = {"input": encoded, "prehashed": bool(ending), "key_version": version}
        path = f"{mount}/sign/{name}{ending}"
        with service(f"Vault did not sign with {uri}", fix(f"update {path}")):
            signed = client.write_data(path, data=asked)
            return base64.b64decode(signed["data"]["signature"].rpartition(":")[2])

    return SigningKey(public_key, sign)
