"""Asking an RFC 3161 authority for a timestamp over a signature."""

import base64
import time
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import Request, urlopen

from rfc3161_client import (
    HashAlgorithm,
    PKIStatus,
    TimeStampRequest,
    TimestampRequestBuilder,
    decode_timestamp_response,
)

from attest.authentic.timestamps import sort_certificates
from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.signing.services import SERVICE_FAILED
from attest.sources.retries import TRANSIENT, Retries

SECONDS_TO_ANSWER = 20.0
# Sectigo asks for 15 seconds between requests.
SECONDS_TO_WAIT = 15
_BUSY = (429, 503)
_REPLY_BYTES = 256 * 1024


def check_url(url: str) -> SplitResult:
    """The parts of an authority's URL. Anything but HTTP or HTTPS is refused."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise InputError(
        "--tsa is not an http:// or https:// address.",
        "Give the URL of an RFC 3161 timestamp authority.",
    )


def request(url: str, signature: bytes) -> bytes:
    """The authority's whole reply for `signature`. Whether to trust it is for a verifier to say."""
    parts = check_url(url)
    # Neither a password before the host nor a key in the query belongs in a message.
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    query = TimestampRequestBuilder().hash_algorithm(HashAlgorithm.SHA256).data(signature).build()
    try:
        reply = sort_certificates(_post_patiently(parts, query.as_bytes()))
        _check_reply(query, reply)
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"The timestamp authority {shown} gave no timestamp: {shorten(str(error))}.",
            "Check the address and try again, or use another authority. Nothing was written.",
            SERVICE_FAILED,
        ) from None
    return reply


def _post_patiently(parts: SplitResult, body: bytes) -> bytes:
    """A busy authority is asked again, since giving up costs another pass over the weights."""
    retries = Retries()
    while True:
        try:
            return _post(parts, body)
        except HTTPError as error:
            error.close()
            headers = {name.lower(): value for name, value in error.headers.items()}
            usual = SECONDS_TO_WAIT if error.code in _BUSY else 0
            if error.code not in TRANSIENT or not retries.wait(headers, usual):
                raise


def _post(parts: SplitResult, body: bytes) -> bytes:
    post = Request(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), body)
    post.add_unredirected_header("Content-Type", "application/timestamp-query")
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
        post.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login).decode()}")
    deadline, reply = time.monotonic() + SECONDS_TO_ANSWER, b""
    with urlopen(post, timeout=SECONDS_TO_ANSWER) as response:
        while chunk := response.read1(_REPLY_BYTES):
            reply += chunk
            if len(reply) > _REPLY_BYTES:
                raise ValueError("its reply is too long")
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
    return reply


def _check_reply(query: TimeStampRequest, reply: bytes) -> None:
    try:
        response = decode_timestamp_response(reply)
        status = PKIStatus(response.status)
        info = response.tst_info if status == PKIStatus.GRANTED else None
    except ValueError:
        raise ValueError("its reply is not an RFC 3161 response") from None
    if info is None:
        said = " ".join(response.status_string or ()).rstrip(".")
        raise ValueError(f"it answered {status.name}" + (f" ({said})" if said else ""))
    asked, given = query.message_imprint, info.message_imprint
    if (given.hash_algorithm, given.message) != (asked.hash_algorithm, asked.message):
        raise ValueError("its reply is for other data")
    if info.nonce != query.nonce:
        raise ValueError("its reply does not repeat the request's nonce")
