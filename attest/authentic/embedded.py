"""Checking a bundle that lies inside a record, such as an approved plan."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol

from cryptography.exceptions import UnsupportedAlgorithm

from attest.authentic import public_keys
from attest.authentic.bundle import BAD_SIGNATURE, Bundle, parse_bundle
from attest.authentic.trusted import Trust, claimed
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.formats.identity import Embedded, EmbeddedCheck, Signature, Signer


class Embedding(Protocol):
    """Something that may hold bundles, as a record does."""

    def embedded(self) -> Iterable[Embedded]:
        """The bundles in it."""


def check_embedded(trust: Trust, records: Iterable[Embedding]) -> dict[Embedded, EmbeddedCheck]:
    """Check each bundle that these records hold."""
    parts = {part for record in records for part in record.embedded()}
    return {part: _check(trust, part) for part in parts}


def _check(trust: Trust, part: Embedded) -> EmbeddedCheck:
    name = "The embedded bundle"
    try:
        signature = trust.check(part.bundle.encode(), name)
        if not signature.signer.roles:
            signature = _self_consistent(parse_bundle(part.bundle.encode(), name), part)
    except NotAuthentic as error:
        return EmbeddedCheck("invalid", problem=error.reasons[0].message)
    if "planner" in signature.signer.roles:
        return EmbeddedCheck("trusted", signature)
    weighed = trust.has_signers() or trust.is_revoked(signature.signer)
    return EmbeddedCheck("untrusted" if weighed else "unchecked", signature)


def _self_consistent(bundle: Bundle, part: Embedded) -> Signature:
    """Check a bundle against the key that came with it. That catches an edit, but not a forger."""
    signature = claimed(bundle)
    try:
        if bundle.certificate is None:
            key = public_keys.parse_public_key(part.public_key or "", "its key")
            signature = replace(signature, signer=Signer(key=public_keys.fingerprint(key)))
        else:
            from cryptography import x509

            certificate = x509.load_der_x509_certificate(bundle.certificate)
            key = public_keys.supported(certificate.public_key(), "")
    except (InputError, ValueError, UnsupportedAlgorithm):
        raise NotAuthentic(BAD_SIGNATURE(f"{bundle.name} comes with no usable key.")) from None
    if not public_keys.signature_holds(key, bundle.signature, bundle.signed_bytes):
        raise NotAuthentic(BAD_SIGNATURE(f"{bundle.name} changed after it was signed."))
    return signature
