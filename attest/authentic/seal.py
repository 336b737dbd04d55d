"""Whether a PDF is as it was sealed, and by which key.

Nothing is fetched, and no name in a certificate is believed: the verifier says whose a key is.
"""

import io
import logging
import warnings
from dataclasses import dataclass
from typing import Any

from asn1crypto import tsp
from cryptography.hazmat.primitives.serialization import load_der_public_key

from attest.authentic import public_keys
from attest.authentic.seal_stamps import stamped_pages
from attest.core.common.codes import Code
from attest.core.common.errors import AttestError, NotAuthentic
from attest.core.common.text import shorten

with warnings.catch_warnings(action="ignore"):  # Importing pyHanko warns about DSA.
    from pyhanko.pdf_utils import generic
    from pyhanko.pdf_utils.reader import PdfFileReader
    from pyhanko.sign.diff_analysis import DiffResult, ModificationLevel
    from pyhanko.sign.fields import enumerate_sig_fields
    from pyhanko.sign.validation.generic_cms import validate_sig_integrity
    from pyhanko.sign.validation.pdf_embedded import EmbeddedPdfSignature
    from pyhanko.sign.validation.status import SignatureCoverageLevel

BROKEN = Code(
    "seal-broken",
    "invalid",
    "A sealed PDF was changed after sealing, by more than added signatures.",
    "Get the PDF again from whoever sealed it. Do not annotate, print or re-save it.",
)
# Revisions are limited, since each is compared with the sealed one, object by object.
#: Revisions of a sealed PDF
_MOST_REVISIONS = 30


@dataclass(frozen=True)
class Seal:
    """A valid seal. Nothing says yet that its key is trusted."""

    key: public_keys.PublicKey
    signature: bytes
    timestamps: tuple[bytes, ...]
    later_signatures: int
    # The pages on which a later signature is visible.
    stamped_pages: tuple[str, ...]


def read_seal(pdf: bytes, label: str, field: str) -> Seal | None:
    """The seal in a form field, or None if only one of the PDF's attachments has such a field."""
    for name in ("pyhanko", "pyhanko_certvalidator"):
        logging.getLogger(name).addHandler(logging.NullHandler())
    try:
        with warnings.catch_warnings(action="ignore"):
            return _read(pdf, label, field)
    except NotAuthentic:
        raise
    except Exception as error:  # pyHanko raises all sorts on a damaged file.
        cause = error.reasons[0].message if isinstance(error, AttestError) else str(error)
        cause = shorten(cause.rstrip("."), 200)
        raise NotAuthentic(BROKEN(f"The seal of {label} does not hold: {cause}.")) from None


def _read(pdf: bytes, label: str, field: str) -> Seal | None:
    reader = _Reader(pdf)
    fields = list(enumerate_sig_fields(reader, filled_status=True))
    if not fields and reader.total_revisions == 1:
        return None
    own = [value for name, _, value in fields if name == field]
    if len(own) != 1:
        raise ValueError("it was removed or repeated")
    if reader.total_revisions > _MOST_REVISIONS:
        raise ValueError(f"the file was saved more than {_MOST_REVISIONS} times")
    seal = EmbeddedPdfSignature(reader, own[0], field)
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
        stamped_pages=_drawn_on(pdf, int(seal.byte_range[2] + seal.byte_range[3]), label),
    )


def _check_additions(seal: Any) -> None:
    """Only signatures, and what validates them, may follow a seal."""
    seal.compute_integrity_info()
    found = seal.diff_result
    level = found.modification_level if isinstance(found, DiffResult) else ModificationLevel.OTHER
    if level > ModificationLevel.FORM_FILLING:
        raise ValueError("its pages or attachments were changed after sealing")
    if level == ModificationLevel.NONE and seal.coverage != SignatureCoverageLevel.ENTIRE_FILE:
        raise ValueError("bytes were added after sealing")


def _drawn_on(pdf: bytes, length: int, label: str) -> tuple[str, ...]:
    """The pages on which something was drawn after the first `length` bytes were sealed."""
    if length == len(pdf):
        return ()
    try:
        return tuple(map(str, stamped_pages(pdf, length)))
    except Exception as error:  # pypdf raises all sorts on a damaged file.
        fix = (
            "Have reviewers sign invisibly, or in the blank rows under Review of this report. "
            f"The PDF as it was sealed is the first {length} bytes of this one."
        )
        raise NotAuthentic(
            BROKEN(f"The seal of {label} does not hold: {error}.", "", fix)
        ) from None


class _Reader(PdfFileReader):
    """pyHanko's reader, with each object stream's index read only once.

    WeasyPrint puts thousands of objects in one, so comparing two revisions would take minutes.
    """

    def __init__(self, pdf: bytes) -> None:
        self._unpacked: dict[int, tuple[bytes, int, list[bytes]]] = {}
        super().__init__(io.BytesIO(pdf), strict=True)

    def _get_object_from_stream(self, idnum: int, stmnum: int, idx: int) -> Any:
        if stmnum not in self._unpacked:
            stream: Any = generic.Reference(stmnum, 0, self).get_object()
            data, first = stream.data, stream["/First"]
            self._unpacked[stmnum] = data, first, data[:first].split()[: 2 * stream["/N"]]
        data, first, index = self._unpacked[stmnum]
        number, offset = map(int, index[2 * idx : 2 * idx + 2])
        source = io.BytesIO(data)
        source.seek(first + offset)
        found = generic.read_object(source, generic.Reference(idnum, 0, self))
        if number != idnum or isinstance(found, generic.StreamObject | generic.IndirectObject):
            raise ValueError("an object stream is malformed")
        return found
