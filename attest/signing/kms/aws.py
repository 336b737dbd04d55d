"""`awskms://[HOST]/KEY`: AWS Key Management Service."""

import os

from cryptography.hazmat.primitives.serialization import load_der_public_key

from attest.authentic import public_keys
from attest.core.common.errors import InputError
from attest.signing.key_file import Password
from attest.signing.kms import library, parts
from attest.signing.services import service
from attest.signing.signing_key import SigningKey

_URI = r"([\w.:-]*)/((?:arn:[\w-]+:kms:([\w-]+):\d{12}:)?(?:alias/[\w:/-]+|(?:key/)?[\w-]+))"
_FORM = "awskms:///ID, awskms:///alias/NAME or awskms:///ARN, with three slashes"
_ALGORITHMS = {"ECDSA_SHA_256", "ECDSA_SHA_384"}
_FIX = (
    "Check the AWS credentials and region, and that they allow kms:GetPublicKey and kms:Sign on "
    "that key. Nothing was written."
)


def open_key(uri: str, password: Password) -> SigningKey:
    """The key that the URI names. An alias is resolved once, here."""
    host, key_id, region = parts(uri, _URI, _FORM)
    if host == "alias":  # Two slashes, which would send the request to a machine of that name.
        raise InputError("The key's URI lacks a slash.", f"Write it as {_FORM}.")
    session = library("boto3").Session
    with service(f"AWS KMS gave no public key for {uri}", _FIX):
        # cosign reads AWS_REGION, and boto3 does not.
        client = session(region_name=region or os.environ.get("AWS_REGION") or None).client(
            "kms", endpoint_url=f"https://{host}" if host else None
        )
        found = client.get_public_key(KeyId=key_id)
        algorithms = _ALGORITHMS.intersection(found.get("SigningAlgorithms") or ())
        if found["KeyUsage"] != "SIGN_VERIFY" or not algorithms:
            raise InputError(
                f"{uri} is not a key that signs digests with ECDSA.",
                "Use an ECC_NIST_P256 or ECC_NIST_P384 key whose usage is SIGN_VERIFY.",
            )
        public_key = public_keys.supported(load_der_public_key(found["PublicKey"]), uri)

    def sign(digest: bytes) -> bytes:
        with service(f"AWS KMS did not sign with {uri}", _FIX):
            reply = client.sign(
                KeyId=found["KeyId"],  # Not the alias, which can move.
                Message=digest,
                MessageType="DIGEST",
                SigningAlgorithm=f"ECDSA_SHA_{8 * len(digest)}",
            )
            return bytes(reply["Signature"])

    return SigningKey(public_key, sign)
