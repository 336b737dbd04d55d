"""Choosing a signer from a command's options."""

import os
from dataclasses import dataclass, field
from importlib import import_module

from attest.authentic.public_keys import scheme_of
from attest.core.common.errors import InputError
from attest.core.common.optional import needs
from attest.disk.paths import StrPath
from attest.signing import key_file
from attest.signing.bundles import BundleSigner, KeySigner
from attest.signing.signing_key import SigningKey

# From a key URI's scheme to the module here with its `open_key(uri, password) -> SigningKey`.
SCHEMES = {
    "awskms": "kms.aws",
    "azurekms": "kms.azure",
    "env": "key_file",
    "gcpkms": "kms.gcp",
    "hashivault": "kms.vault",
    "pkcs11": "hsm",
}

# A path, a URI, PEM text or bytes, or the caller's own key.
Key = StrPath | bytes | SigningKey | key_file.PrivateKey


@dataclass(frozen=True)
class SigningOptions:
    """Who signs and how, as the flags of the same names give it."""

    key: Key | None = field(default=None, repr=False)
    password: key_file.Password = field(default=None, repr=False)
    sigstore: bool = False
    identity_token: str | None = None
    trust_config: StrPath | None = None
    tsa: str | None = None


def open_signer(options: SigningOptions) -> BundleSigner:
    """The signer that the options name. Options that contradict each other are refused."""
    if options.sigstore == (options.key is not None):
        raise InputError(
            "Signing needs a key or a keyless identity, and only one of them.",
            "Pass --key KEY or --sigstore. `attest keygen --out NAME` makes a key.",
        )
    if options.tsa is not None:
        with needs("--tsa", "timestamps"):
            from attest.signing import timestamping
        timestamping.check_url(options.tsa)
    if options.key is None:
        with needs("Keyless signing", "keyless"):
            from attest.signing.keyless import KeylessSigner
        return KeylessSigner(options.identity_token, options.trust_config, options.tsa)
    if options.identity_token is not None or options.trust_config is not None:
        raise InputError(
            "--identity-token and --trust-config belong to keyless signing.",
            "Pass --sigstore instead of --key, or leave them out.",
        )
    return KeySigner(open_key(options.key, options.password), options.tsa)


def open_key(key: Key, password: key_file.Password = None) -> SigningKey:
    """A key that can sign, from any of the forms that `Key` allows."""
    if isinstance(key, SigningKey):
        return key
    if isinstance(key, key_file.PrivateKey):
        return key_file.signing_key(key)
    if not isinstance(key, str | bytes | os.PathLike):
        raise InputError(
            f"The key is of the type {type(key).__name__}, which cannot sign here.",
            "Pass a path, a URI, PEM, a P-256, P-384 or Ed25519 key, or an attest.SigningKey.",
        )
    if (scheme := scheme_of(key)) is None:
        return key_file.open_key(key, password)
    if scheme not in SCHEMES:
        raise InputError(
            f"attest knows no keys of the scheme {scheme}.",
            f"Use a key file, or a URI of one of these: {', '.join(SCHEMES)}.",
        )
    module = import_module(f"attest.signing.{SCHEMES[scheme]}")
    opened: SigningKey = module.open_key(os.fspath(key), password)
    return opened


def from_command_line(key: StrPath | None) -> StrPath | None:
    """The key's path or URI. Its text is refused, since others can read a command line."""
    if key is not None and not scheme_of(key) and "-----BEGIN" in os.fspath(key):
        raise InputError(
            "The text of a key was given on the command line, not a path.",
            "Give its file, or put it in a variable and pass env://NAME.",
        )
    return key
