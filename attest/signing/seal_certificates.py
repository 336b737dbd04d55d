"""The certificate that a seal carries: the sealer's own, or one made on the spot."""

from datetime import UTC, datetime, timedelta
from typing import Any

from asn1crypto import keys
from asn1crypto import x509 as asn1
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from attest.authentic.public_keys import PublicKey, curve_hash, fingerprint
from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import decode, utc
from attest.disk.paths import StrPath, as_path
from attest.disk.reading import read_bytes
from attest.signing.signing_key import SigningKey

_USES = {"digital_signature", "non_repudiation"}
_NEVER = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # RFC 5280's "no expiry".
_OR_NONE = "Or leave out --seal-cert for a self-issued one."


def self_issued(key: SigningKey) -> Any:
    """Built by hand, since `cryptography` signs a certificate only with a key in memory."""
    public = key.public_key
    is_ec = isinstance(public, ec.EllipticCurvePublicKey)
    scheme = f"{curve_hash(public).name}_ecdsa" if is_ec else "ed25519"  # type: ignore[arg-type]
    name = asn1.Name.build({"common_name": f"Self-issued for key {fingerprint(public)[:16]}"})
    der = public.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)  # Clocks differ.
    body = asn1.TbsCertificate(
        {
            "version": "v3",
            "serial_number": x509.random_serial_number(),
            "signature": {"algorithm": scheme},
            "issuer": name,
            "subject": name,
            "validity": {"not_before": {"utc_time": start}, "not_after": {"general_time": _NEVER}},
            "subject_public_key_info": keys.PublicKeyInfo.load(der),
            "extensions": [{"extn_id": "key_usage", "critical": True, "extn_value": _USES}],
        }
    )
    whole = {
        "tbs_certificate": body,
        "signature_algorithm": {"algorithm": scheme},
        "signature_value": key.sign_message(body.dump()),
    }
    return asn1.Certificate.load(asn1.Certificate(whole).dump())


def load_chain(given: StrPath, key: PublicKey) -> list[Any]:
    """The certificates in a PEM or DER file, the one for `key` first."""
    path = as_path(given, "--seal-cert")
    data = read_bytes(path, limits.KEY_BYTES)
    try:
        if data.startswith(b"\x30\x82"):
            found = [x509.load_der_x509_certificate(data)]
        else:
            found = x509.load_pem_x509_certificates(decode(data, str(path)).encode())
        own = next((one for one in found if one.public_key() == key), None)
    except (ValueError, x509.InvalidVersion, UnsupportedAlgorithm, InputError):
        fix = f"Give --seal-cert an X.509 certificate, as PEM or DER. {_OR_NONE}"
        raise InputError(f"{path} holds no certificate.", fix) from None
    if own is None:
        raise InputError(
            f"No certificate in {path} is for the sealing key, {fingerprint(key)[:16]}.",
            f"Give the one that was issued for the key of --seal. {_OR_NONE}",
        )
    start, end = own.not_valid_before_utc, own.not_valid_after_utc
    if not start <= datetime.now(UTC) <= end:
        raise InputError(
            f"The certificate in {path} is valid only from {utc(start)} to {utc(end)}.",
            f"Give a current one. {_OR_NONE}",
        )
    chain = [
        asn1.Certificate.load(one.public_bytes(Encoding.DER))
        for one in dict.fromkeys([own, *found])
    ]
    if (uses := chain[0].key_usage_value) is not None and not uses.native & _USES:
        raise InputError(
            f"The key usage of the certificate in {path} does not allow signing.",
            f"Give one with digitalSignature or nonRepudiation. {_OR_NONE}",
        )
    return chain
