"""What a store's failure means, and trying again.

A client's or a server's own words are never quoted: they hold signed URLs, headers and passwords.
"""

import re
import socket
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from attest.core.common.codes import Code
from attest.core.common.errors import AttestError, InputError
from attest.sources.retries import TRANSIENT, Retries

STORE_UNAVAILABLE = Code(
    "store-unavailable",
    "error",
    "A store could not be reached, or kept failing. This says nothing about the model.",
    "Check the store's address and your connection, and try again.",
)
STORE_CHANGED = Code(
    "store-changed",
    "error",
    "A file in a store was replaced while attest was reading the release.",
    "Wait until the upload has finished, and try again.",
)

TIMEOUT = 60

T = TypeVar("T")


class Refusal(Exception):
    """An HTTP status other than success."""

    def __init__(self, status: int, headers: Mapping[str, str] | None = None) -> None:
        self.status, self.headers = status, headers or {}


class Broken(Exception):
    """A connection that failed. The argument is a few words of our own."""


class WebPage(Exception):
    """A web page came in place of the store's answer."""


def is_web_page(start: bytes) -> bool:
    """Whether a body begins as HTML does."""
    return bool(re.match(rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:!doctype html|!--|html|head|body)", start))


@dataclass(frozen=True)
class Service:
    """A kind of store, and how to understand its failures."""

    # Turns a client's error into one of those above or an `InputError`, if it knows the error.
    explain: Callable[[Exception], Exception | None]
    # Advice on where its credentials come from.
    credentials: str

    def call(self, what: str, action: Callable[[], T], verb: str = "read") -> T:
        """The result of an action, tried as often as the policy allows. `what` names its object."""
        attempts = Attempts(self, what, verb)
        while True:
            with attempts.one():
                return action()


class Attempts:
    """The tries of one request to a store."""

    def __init__(self, service: Service, what: str, verb: str = "read") -> None:
        self._service, self._what, self._failed = service, what, f"Cannot {verb} {what}"
        self.retries = Retries()

    @contextmanager
    def one(self) -> Iterator[None]:
        """Run one try. If it fails and another may help, wait and swallow the error."""
        try:
            yield
        except AttestError:
            raise
        except (Refusal, Broken, WebPage) as error:
            self._wait_or_raise(error)
        except Exception as error:  # Each client, transport and plugin has errors of its own.
            self._wait_or_raise(self._service.explain(error) or error)

    def _wait_or_raise(self, error: Exception) -> None:
        failed = self._failed
        if isinstance(error, InputError):
            raise error from None
        if isinstance(error, WebPage):
            raise InputError(
                f"{failed}: the answer is a web page, not what this kind of store sends.",
                "Check the store's address, and whether a proxy or a sign-in page is in the way.",
                STORE_UNAVAILABLE,
            ) from None
        if isinstance(error, Refusal):
            cause, headers = f"HTTP {error.status}", error.headers
            if error.status not in TRANSIENT:
                raise self._final(error.status) from None
        elif isinstance(error, Broken):
            cause, headers = str(error), {}
        else:
            raise InputError(
                f"{failed}: the store's client failed with {type(error).__name__}.",
                f"Check the client's settings. {self._service.credentials}",
            ) from None
        if not self.retries.wait(headers):
            raise InputError(
                f"{failed} after {self.retries.failures} tries: {cause}.",
                STORE_UNAVAILABLE.remedy,
                STORE_UNAVAILABLE,
            ) from None

    def _final(self, status: int) -> InputError:
        if status in (412, 416):
            return changed(self._what)
        cause = {401: "access is denied", 403: "access is denied", 404: "it is not there"}
        return InputError(
            f"{self._failed}: {cause.get(status, 'the store refused')} (HTTP {status}).",
            f"Check the URL. {self._service.credentials}",
        )


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those behind it. Clients wrap their transports' errors several times over."""
    for _ in range(20):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def in_transit(error: Exception, *kinds: type[Exception]) -> Exception | None:
    """What went wrong on the network, if anything did. `kinds` are the transport's own errors."""
    chain = list(causes(error))
    if any(isinstance(cause, ssl.SSLCertVerificationError) for cause in chain):
        return InputError(
            "The store's TLS certificate is not trusted.",
            "Check the address, or give the store's client your certificate authority.",
        )
    for kind, words in (
        (socket.gaierror, "its host name is unknown"),
        (ConnectionRefusedError, "the connection was refused"),
        (TimeoutError, "it did not answer in time"),
        (kinds, "the connection failed"),
    ):
        if any(isinstance(cause, kind) for cause in chain):
            return Broken(words)
    return None


def changed(what: str) -> InputError:
    """The error for a file that was replaced while it was read."""
    return InputError(f"{what} changed while it was read.", STORE_CHANGED.remedy, STORE_CHANGED)
