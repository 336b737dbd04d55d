"""Putting a PAdES seal on a PDF, with a key that is kept anywhere."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from typing import Any

from asn1crypto import cms, keys, tsp
from asn1crypto import x509 as asn1
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from typing_extensions import override

from attest.authentic.public_keys import PublicKey, curve_hash, fingerprint
from attest.authentic.sealing import FIELD
from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import decode, utc
from attest.disk.paths import StrPath, as_path
from attest.disk.reading import read_bytes
from attest.signing import timestamping
from attest.signing.signing_key import SigningKey

with warnings.catch_warnings(action="ignore"):  # Importing pyHanko warns about DSA.
    from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
    from pyhanko.sign.fields import SigSeedSubFilter
    from pyhanko.sign.signers.functions import sign_pdf
    from pyhanko.sign.signers.pdf_cms import Signer
    from pyhanko.sign.signers.pdf_signer import PdfSignatureMetadata
    from pyhanko_certvalidator.registry import SimpleCertificateStore

# Room is set aside before signing, so that the key and the authority are each asked once.
# PDF/A allows 32,767 bytes in all.
_SIGNATURE_BYTES, _TIMESTAMP_BYTES, _CHAIN_BYTES = 2_048, 16_384, 12_288

_USES = {"digital_signature", "non_repudiation"}
_NEVER = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)  # RFC 5280's "no expiry".
_OR_NONE = "Or leave out --seal-cert for a self-issued one."


class Sealer(Signer):
    """Seals a PDF. A bad certificate or URL is refused at once, before a report is written."""

    def __init__(self, key: SigningKey, certificate: StrPath | None, tsa: str | None) -> None:
        if tsa is not None:
            timestamping.check_url(tsa)
        self._key, self._tsa, self._self_issued = key, tsa, certificate is None
        self.fingerprint = fingerprint(key.public_key)
        if certificate is None:
            chain = [_self_issued(key)]
        else:
            chain = _load_chain(certificate, key.public_key)
        size = sum(len(link.dump()) for link in chain)
        fix = "Keep only the key's certificate and its issuers in that file."
        limits.check_size(f"The chain in {certificate}", size, _CHAIN_BYTES, fix)
        self._room = size + _SIGNATURE_BYTES + _TIMESTAMP_BYTES * (tsa is not None)
        registry = SimpleCertificateStore.from_certs(chain[1:])  # type: ignore[no-untyped-call]
        super().__init__(signing_cert=chain[0], cert_registry=registry)

    @property
    def note(self) -> str:
        """What to tell the user about the seal, and how PDF viewers will show it."""
        text = f"Sealed with key {self.fingerprint}."
        if self._self_issued:
            text += (
                " Its certificate is self-issued: it proves that the file is unchanged since that "
                "key sealed it, and not who holds the key, so PDF viewers call the signer unknown. "
                "Give readers the public key, or pass --seal-cert."
            )
        if isinstance(self._key.public_key, Ed25519PublicKey):
            text += " Some PDF viewers call an Ed25519 seal corrupt. A P-256 key suits more."
        return text

    def seal(self, pdf: bytes) -> bytes:
        """`pdf` with a revision added. The seal is invisible, and lets others sign after it."""
        writer = IncrementalPdfFileWriter(io.BytesIO(pdf))
        about = PdfSignatureMetadata(field_name=FIELD, subfilter=SigSeedSubFilter.PADES)
        # pyHanko starts an event loop, which a notebook's own thread already has.
        with ThreadPoolExecutor(1) as thread:
            job = thread.submit(sign_pdf, writer, about, self, bytes_reserved=2 * self._room)
            sealed: bytes = job.result().getvalue()
        return sealed

    @override
    async def async_sign_raw(
        self, data: bytes, digest_algorithm: str, dry_run: bool = False
    ) -> bytes:
        return self._key.sign_message(data)  # pyHanko picks the hash of the key's curve too.

    @override
    async def unsigned_attrs(
        self, digest_algorithm: str, signature: bytes, *_: Any, **__: Any
    ) -> cms.CMSAttributes | None:
        if self._tsa is None:
            return None
        reply = timestamping.request(self._tsa, signature)
        fix = "Use another timestamp authority."
        limits.check_size("The seal's timestamp", len(reply), _TIMESTAMP_BYTES, fix)
        token = tsp.TimeStampResp.load(reply)["time_stamp_token"]
        return cms.CMSAttributes([{"type": "signature_time_stamp_token", "values": [token]}])


def _self_issued(key: SigningKey) -> Any:
    """A certificate for the key, built by hand: `cryptography` needs the key in memory."""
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


def _load_chain(given: StrPath, key: PublicKey) -> list[Any]:
    """The certificates in a PEM or DER file, the one for `key` first."""
    path = as_path(given, "--seal-cert")
    data = read_bytes(path, limits.KEY_BYTES)
    try:
        if data.startswith(b"\x30\x82"):
            found = [x509.load_der_x509_certificate(data)]
        else:
            found = x509.load_pem_x509_certificates(decode(data, str(path)).encode())
        own = next((candidate for candidate in found if candidate.public_key() == key), None)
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
        asn1.Certificate.load(certificate.public_bytes(Encoding.DER))
        for certificate in dict.fromkeys([own, *found])
    ]
    if (uses := chain[0].key_usage_value) is not None and not uses.native & _USES:
        raise InputError(
            f"The key usage of the certificate in {path} does not allow signing.",
            f"Give one with digitalSignature or nonRepudiation. {_OR_NONE}",
        )
    return chain
