"""Putting a PAdES seal on a PDF, with a key that is kept anywhere."""

import io
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asn1crypto import cms, tsp
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pyhanko.pdf_utils.incremental_writer import IncrementalPdfFileWriter
from pyhanko.sign.fields import SigSeedSubFilter
from pyhanko.sign.signers.functions import sign_pdf
from pyhanko.sign.signers.pdf_cms import Signer
from pyhanko.sign.signers.pdf_signer import PdfSignatureMetadata
from pyhanko_certvalidator.registry import SimpleCertificateStore

from attest.authentic.public_keys import fingerprint
from attest.authentic.sealing import FIELD
from attest.core.common import limits
from attest.disk.paths import StrPath
from attest.signing import seal_certificates, timestamping
from attest.signing.signing_key import SigningKey

# Room is set aside before signing, so that the key and the authority are each asked once.
# PDF/A allows 32,767 bytes in all.
_SIGNATURE_BYTES, _TIMESTAMP_BYTES, _CHAIN_BYTES = 2_048, 16_384, 12_288


class Sealer(Signer):
    """Refuses a certificate or an address as it is made, and asks the key only in `seal`."""

    def __init__(self, key: SigningKey, certificate: StrPath | None, tsa: str | None) -> None:
        if tsa is not None:
            timestamping.check_url(tsa)
        self._key, self._tsa, self._self_issued = key, tsa, certificate is None
        if certificate is None:
            chain = [seal_certificates.self_issued(key)]
        else:
            chain = seal_certificates.load_chain(certificate, key.public_key)
        size = sum(len(one.dump()) for one in chain)
        fix = "Keep only the key's certificate and its issuers in that file."
        limits.check_size(f"The chain in {certificate}", size, _CHAIN_BYTES, fix)
        self._room = size + _SIGNATURE_BYTES + _TIMESTAMP_BYTES * (tsa is not None)
        registry = SimpleCertificateStore.from_certs(chain[1:])  # type: ignore[no-untyped-call]
        super().__init__(signing_cert=chain[0], cert_registry=registry)

    @property
    def note(self) -> str:
        text = f"Sealed with key {fingerprint(self._key.public_key)}."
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

    async def async_sign_raw(
        self, data: bytes, digest_algorithm: str, dry_run: bool = False
    ) -> bytes:
        return self._key.sign_message(data)  # pyHanko picks the hash of the key's curve too.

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
