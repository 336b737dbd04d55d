"""`azurekms://HOST/KEY[/VERSION]`: Azure Key Vault. Not tested against the real service."""

from cryptography.hazmat.primitives.asymmetric import ec

from attest.core.common.errors import InputError
from attest.signing.key_file import Password
from attest.signing.kms import library, parts
from attest.signing.services import service
from attest.signing.signing_key import SigningKey

_URI = r"([\w.:-]+)/([\w-]+)(?:/(\w+))?/?"
_FORM = "azurekms://NAME.vault.azure.net/KEY[/VERSION]"
_CURVES = {"P-256": ec.SECP256R1(), "P-384": ec.SECP384R1()}
_FIX = "Check the Azure credentials, and that they may get that key and sign. Nothing was written."


def open_key(uri: str, password: Password) -> SigningKey:
    """The key that the URI names, in its current version unless the URI gives one."""
    host, name, version = parts(uri, _URI, _FORM)
    keys, identity = library("azure.keyvault.keys"), library("azure.identity")
    with service(f"Azure Key Vault gave no public key for {uri}", _FIX):
        vault = keys.KeyClient(f"https://{host}", identity.DefaultAzureCredential())
        found = vault.get_key(name, version or None)
        if found.key.crv not in _CURVES or "sign" not in found.key_operations:
            raise InputError(
                f"{uri} is not a key that signs digests with ECDSA.",
                "Use an EC key on P-256 or P-384 that is permitted to sign.",
            )
        x, y = int.from_bytes(found.key.x), int.from_bytes(found.key.y)
        public_key = ec.EllipticCurvePublicNumbers(x, y, _CURVES[found.key.crv]).public_key()
        client = vault.get_cryptography_client(name, key_version=found.properties.version)

    def sign(digest: bytes) -> bytes:
        with service(f"Azure Key Vault did not sign with {uri}", _FIX):
            return bytes(client.sign(f"ES{8 * len(digest)}", digest).signature)

    return SigningKey(public_key, sign)
