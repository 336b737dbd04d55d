"""Whether a PDF is as it was sealed, and by which key. Nothing is fetched, and no name in a
certificate is believed: whom a key belongs to is for the verifier to say."""

import logging
import warnings
from dataclasses import dataclass
from typing import Any

from asn1crypto import tsp
from cryptography.hazmat.primitives.serialization import load_der_public_key

from attest.authentic import public_keys
from attest.core.common.codes import Code
from attest.core.common.errors import AttestError, NotAuthentic
from attest.core.common.text import shorten

FIELD = "AttestSeal"
BROKEN = Code(
    "seal-broken",
    "invalid",
    "A sealed PDF was changed after sealing, by more than added signatures.",
    "Get the PDF again from whoever sealed it. Do not annotate, print or re-save it.",
)
# Each is compared with the sealed one, object by object.
_MOST_REVISIONS = 30


@dataclass(frozen=True)
class Seal:
    """A seal that holds, by a key that may be anyone's."""

    key: public_keys.PublicKey
    signature: bytes
    timestamps: tuple[bytes, ...]
    later_signatures: int
    # Where in the file the sealed bytes end.
    length: int


def read_seal(pdf: bytes, label: str) -> Seal | None:
    """For a PDF that seems to have a seal. None if only something that it carries has one."""
    for name in ("pyhanko", "pyhanko_certvalidator"):
        logging.getLogger(name).addHandler(logging.NullHandler())
    try:
        with warnings.catch_warnings(action="ignore"):  # Importing pyHanko warns about DSA.
            return _read(pdf)
    except Exception as error:  # pyHanko raises all sorts on a damaged file.
        cause = error.reasons[0].message if isinstance(error, AttestError) else str(error)
        cause = shorten(cause.rstrip("."), 200)
        raise NotAuthentic(BROKEN(f"The seal of {label} does not hold: {cause}.")) from None


def _read(pdf: bytes) -> Seal | None:
    from pyhanko.sign.fields import enumerate_sig_fields
    from pyhanko.sign.validation.generic_cms import validate_sig_integrity
    from pyhanko.sign.validation.pdf_embedded import EmbeddedPdfSignature

    from attest.authentic.seal_reader import Reader

    reader = Reader(pdf)
    fields = list(enumerate_sig_fields(reader, filled_status=True))
    if not fields and reader.total_revisions == 1:
        return None
    own = [field for name, _, field in fields if name == FIELD]
    if len(own) != 1:
        raise ValueError("it was removed or repeated")
    if reader.total_revisions > _MOST_REVISIONS:
        raise ValueError(f"the file was saved more than {_MOST_REVISIONS} times")
    seal = EmbeddedPdfSignature(reader, own[0], FIELD)
    info, certificate = seal.signer_info, seal.signer_cert
    if not all(validate_sig_integrity(info, certificate, "data", seal.compute_digest())):
        raise ValueError("the sealed bytes were changed")
    _check_additions(seal)
    key = load_der_public_key(certificate.public_key.dump())
    return Seal(
        key=public_keys.supported(key, "its key"),
        signature=info["signature"].native,
        timestamps=tuple(
            tsp.TimeStampResp({"status": {"status": "granted"}, "time_stamp_token": token}).dump()
            for attribute in info["unsigned_attrs"] or ()
            if attribute["type"].native == "signature_time_stamp_token"
            for token in attribute["values"]
        ),
        later_signatures=len(fields) - 1,
        length=int(seal.byte_range[2] + seal.byte_range[3]),
    )


def _check_additions(seal: Any) -> None:
    """Only signatures, and what validates them, may follow a seal."""
    from pyhanko.sign.diff_analysis import DiffResult, ModificationLevel
    from pyhanko.sign.validation.status import SignatureCoverageLevel

    seal.compute_integrity_info()
    found = seal.diff_result
    level = found.modification_level if isinstance(found, DiffResult) else ModificationLevel.OTHER
    if level > ModificationLevel.FORM_FILLING:
        raise ValueError("its pages or attachments were changed after sealing")
    if level == ModificationLevel.NONE and seal.coverage != SignatureCoverageLevel.ENTIRE_FILE:
        raise ValueError("bytes were added after sealing")
