"""Keyless bundles: whom a certificate names, and checking a bundle against a trusted root.

The sigstore package takes most of a second to import, so it loads only to check a trusted signer.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from asn1crypto.core import UTF8String
from cryptography import x509  # noqa: TID253 (this module is loaded on demand)
from cryptography.hazmat.primitives.serialization import Encoding

from attest.authentic.bundle import BAD_SIGNATURE, Bundle
from attest.core.common import limits
from attest.core.common.codes import Code
from attest.core.common.errors import MISSING_DEPENDENCY, InputError, NotAuthentic
from attest.core.common.optional import needs
from attest.core.common.parsing import parse_json
from attest.core.common.text import cause, decode
from attest.core.formats.identity import Signer
from attest.disk.reading import read_bytes

if TYPE_CHECKING:
    from sigstore.verify import Verifier

UNVOUCHED = Code(
    "keyless-invalid",
    "invalid",
    "A keyless bundle's signature, certificate, log entry or time fails against the trusted root.",
    "Fetch the passport again. If it was signed at a private Sigstore, or at the public one after "
    "its keys changed, pass that service's current root with --trusted-root.",
)

_ISSUER_RAW = x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.1")
_USERNAME = x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.7")
_ISSUER = x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.8")
_REPOSITORY = x509.ObjectIdentifier("1.3.6.1.4.1.57264.1.12")
_PUBLIC_INSTANCE = "https://tuf-repo-cdn.sigstore.dev"
_MALFORMED = (
    ValueError,
    x509.InvalidVersion,
    x509.DuplicateExtension,
    x509.ExtensionNotFound,
    x509.UnsupportedGeneralNameType,
)


def claimed_signer(bundle: Bundle) -> Signer:
    """Whom the bundle's certificate names. Nothing says yet that the certificate is real."""
    try:
        return named_in(x509.load_der_x509_certificate(bundle.certificate or b""))
    except _MALFORMED as error:
        raise NotAuthentic(
            BAD_SIGNATURE(f"{bundle.name} has no usable Sigstore certificate: {cause(error)}.")
        ) from None


def named_in(certificate: x509.Certificate) -> Signer:
    """The one identity and the one issuer in a Fulcio certificate, and where a workflow ran."""
    identities = []
    for name in certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value:
        if isinstance(name, x509.RFC822Name | x509.UniformResourceIdentifier):
            identities.append(name.value)
        elif isinstance(name, x509.OtherName) and name.type_id == _USERNAME:
            identities.append(UTF8String.load(name.value, strict=True).native)
    issuers, repository = set(), None
    for extension in certificate.extensions:
        if extension.oid == _ISSUER_RAW:
            issuers.add(extension.value.public_bytes().decode())
        elif extension.oid == _ISSUER:
            issuers.add(UTF8String.load(extension.value.public_bytes(), strict=True).native)
        elif extension.oid == _REPOSITORY:
            repository = UTF8String.load(extension.value.public_bytes(), strict=True).native
    if len(identities) != 1 or len(issuers) != 1 or not all([*identities, *issuers]):
        raise ValueError("it does not name exactly one identity and one issuer")
    return Signer(identity=identities[0], issuer=issuers.pop(), repository=repository or None)


def verify(bundle: Bundle, signer: Signer, trusted_root: Path | None) -> datetime | None:
    """Check, offline, that `signer` signed the bundle. Returns the earliest proven time."""
    return verify_with(_verifier(trusted_root), bundle, signer)


def verify_with(verifier: "Verifier", bundle: Bundle, signer: Signer) -> datetime:
    """As `verify`, with a verifier that is already made."""
    with internals():
        from sigstore import models

        # sigstore passes over a timestamp that fails, and has no public way to say which held.
        parse, check, times = (
            models.Bundle.from_json,
            verifier.verify_dsse,
            verifier._establish_time,
        )
    try:
        theirs = parse(bundle.text)
        verified = check(theirs, _Exactly(signer))
        # Two parsers have read the same text. What attest goes on to use must be what was checked.
        certificate = theirs.signing_certificate.public_bytes(Encoding.DER)
        if (*verified, certificate) != (bundle.payload_type, bundle.payload, bundle.certificate):
            raise ValueError("it can be read in two ways")
    except Exception as error:  # On a malformed bundle it raises far more than its own errors.
        raise NotAuthentic(UNVOUCHED(f"{bundle.name} does not verify: {_why(error)}.")) from None
    with internals():
        return min(source.time for source in times(theirs)).astimezone(UTC)


@contextmanager
def internals() -> Iterator[None]:
    """Wrap a use of sigstore's private names, so that a failure is not blamed on the passport."""
    try:
        yield
    except Exception as error:
        raise InputError(
            f"The installed sigstore package is not one that attest can use: {cause(error)}.",
            "Install attest again, which brings the version of sigstore that it needs.",
            MISSING_DEPENDENCY,
        ) from None


@dataclass(frozen=True)
class _Exactly:
    """A sigstore policy: this identity at this issuer, character for character."""

    signer: Signer

    def verify(self, cert: x509.Certificate) -> None:
        found = named_in(cert)
        if (found.identity, found.issuer) != (self.signer.identity, self.signer.issuer):
            raise ValueError(f"its certificate names {found.label}, not {self.signer.label}")


def _why(error: Exception) -> str:
    text = cause(error)
    if "not enough sources of verified time" in text:
        return "no timestamp authority in the trusted root vouches for its time"
    if "failed to build timestamp certificate chain" in text:
        return "no authority in the trusted root vouches for its certificate at the time of signing"
    return text


def read_json(path: Path) -> object:
    """A trusted root or a trust configuration, as parsed JSON."""
    return parse_json(decode(read_bytes(path, limits.SETTINGS_BYTES), str(path)), str(path))


def _embedded_root() -> object:
    # Not through sigstore's own loader, which copies the root to a cache and then trusts the cache.
    with internals():
        store = resources.files("sigstore") / "_store" / quote(_PUBLIC_INSTANCE, safe="")
        return json.loads((store / "trusted_root.json").read_bytes())


def _verifier(path: Path | None) -> "Verifier":
    with needs("A keyless signature", "keyless"):
        import sigstore  # noqa: F401
    with internals():
        from sigstore.errors import Error
        from sigstore.models import TrustedRoot
        from sigstore.verify import Verifier
        from sigstore_models.trustroot import v1

    root = _embedded_root() if path is None else read_json(path)
    if isinstance(root, dict):  # A trust config holds a root.
        root = root.get("trustedRoot", root)
    try:
        return Verifier(trusted_root=TrustedRoot(v1.TrustedRoot.from_json(json.dumps(root))))
    except (Error, ValueError) as error:
        raise InputError(
            f"{path} is not a usable Sigstore trusted root: {cause(error)}.",
            "Pass the trusted_root.json that the service's operator publishes.",
        ) from None
