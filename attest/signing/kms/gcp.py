"""`gcpkms://projects/…`: Google Cloud KMS. Not tested against the real service."""

from attest.core.common.errors import InputError
from attest.signing.key_file import Password
from attest.signing.kms import library, parts
from attest.signing.services import service
from attest.signing.signing_key import SigningKey

_URI = (
    r"(projects/[\w.:-]+/locations/[\w-]+/keyRings/[\w-]+/cryptoKeys/[\w-]+)"
    r"(?:/(?:cryptoKeyVersions|versions)/(\d+))?"
)
_FORM = "gcpkms://projects/P/locations/L/keyRings/R/cryptoKeys/K[/cryptoKeyVersions/V]"
_ALGORITHMS = ("EC_SIGN_P256_SHA256", "EC_SIGN_P384_SHA384")
_FIX = (
    "Check Google's application default credentials, and that they may view the public key, sign "
    "with it and, if the URI names no version, list its versions. Nothing was written."
)


def open_key(uri: str, password: Password) -> SigningKey:
    """The key that the URI names, in its highest enabled version unless the URI gives one."""
    key, version = parts(uri, _URI, _FORM)
    kms = library("google.cloud.kms")
    with service(f"Google Cloud KMS gave no public key for {uri}", _FIX):
        client = kms.KeyManagementServiceClient(transport="rest")
        if not version:
            enabled = client.list_crypto_key_versions({"parent": key, "filter": "state=ENABLED"})
            version = max((entry.name.rpartition("/")[2] for entry in enabled), key=int, default="")
        if not version:
            raise InputError(f"{uri} has no enabled version.", "Enable one, or use another key.")
        name = f"{key}/cryptoKeyVersions/{version}"
        found = client.get_public_key({"name": name})
        if found.algorithm.name not in _ALGORITHMS:
            raise InputError(
                f"{uri} is a key of an unsupported type ({found.algorithm.name}).",
                f"Use an {' or '.join(_ALGORITHMS)} key.",
            )

    def sign(digest: bytes) -> bytes:
        asked = {"name": name, "digest": {f"sha{8 * len(digest)}": digest}}
        with service(f"Google Cloud KMS did not sign with {uri}", _FIX):
            return bytes(client.asymmetric_sign(asked).signature)

    return SigningKey(found.pem, sign)
