"""Checking an RFC 3161 timestamp over a signature against the roots that the verifier chose."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from asn1crypto.tsp import TimeStampResp
from cryptography import x509
from rfc3161_client import VerificationError, VerifierBuilder, decode_timestamp_response

from attest.authentic.bundle import Bundle
from attest.core.common import limits
from attest.core.common.codes import Code
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import decode, shorten
from attest.disk.paths import StrPath, as_path
from attest.disk.reading import read_bytes

BAD_TIMESTAMP = Code(
    "timestamp-invalid",
    "invalid",
    "A bundle has a timestamp, and no chosen root vouches for it over that signature.",
    "Pass the root of the authority that the signer used, or leave out --tsa-root.",
)


def sort_certificates(reply: bytes) -> bytes:
    """Put a reply's certificates in DER's order. No signature covers that order.

    OpenSSL lists them leaf first, and rfc3161-client reads only a sorted set.
    """
    try:
        listed = TimeStampResp.load(reply)["time_stamp_token"]["content"]["certificates"]
        return reply.replace(listed.contents, b"".join(sorted(cert.dump() for cert in listed)), 1)
    except (ValueError, TypeError, KeyError):
        return reply  # A refusal has no token. Anything else is for the real parser to judge.


def load_roots(paths: Iterable[StrPath]) -> tuple[x509.Certificate, ...]:
    """Every certificate in these files, each of them DER, PEM or a PEM chain."""
    found: list[x509.Certificate] = []
    for given in paths:
        path = as_path(given, "--tsa-root")
        data = read_bytes(path, limits.KEY_BYTES)
        try:
            if data.startswith(b"\x30\x82"):
                found.append(x509.load_der_x509_certificate(data))
            else:
                found += x509.load_pem_x509_certificates(decode(data, str(path)).encode())
        except (ValueError, x509.InvalidVersion, InputError):
            raise InputError(
                f"{path} holds no certificate.",
                "Give --tsa-root the authority's root certificate, as PEM or DER.",
            ) from None
    return tuple(dict.fromkeys(found))


def verify(bundle: Bundle, roots: Sequence[x509.Certificate]) -> datetime:
    """The earliest time at which one of `roots` vouches that the bundle's signature existed."""
    times, problem = [], "it has none"
    for token in bundle.timestamps:
        try:
            times.append(_time_of(token, bundle.signature, roots))
        except VerificationError as error:
            problem = _plainly(str(error))
        except (ValueError, x509.InvalidVersion, x509.DuplicateExtension):
            problem = "it is malformed"
    if not times:
        raise NotAuthentic(
            BAD_TIMESTAMP(f"The timestamp in {bundle.name} does not verify: {problem}.")
        )
    return min(times)


def _time_of(token: bytes, signature: bytes, roots: Sequence[x509.Certificate]) -> datetime:
    response = decode_timestamp_response(sort_certificates(token))
    VerifierBuilder(roots=list(roots)).build().verify_message(response, signature)
    return response.tst_info.gen_time.astimezone(UTC)


def _plainly(problem: str) -> str:
    if "Mismatch between messages" in problem:
        return "it was made for another signature"
    if "certificate verify error" in problem:
        return "no --tsa-root vouches for its authority at the time that it states"
    if "verifying certificates" in problem:
        return "the authority's signature on it does not hold"
    return shorten(problem.rstrip("."), 200)
