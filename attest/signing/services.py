"""The error that every signing service, timestamp authority and hardware token gives."""

from collections.abc import Iterator
from contextlib import contextmanager

from attest.core.common.codes import Code
from attest.core.common.errors import AttestError, InputError
from attest.core.common.text import cause

SERVICE_FAILED = Code(
    "service-failed",
    "error",
    "A signing service, timestamp authority or hardware token did not do its part.",
    "Check the service and run the command again. Nothing was written.",
)


@contextmanager
def service(what: str, fix: str = SERVICE_FAILED.remedy) -> Iterator[None]:
    """Report any error from a service's client or the network. `what` opens its sentence."""
    try:
        yield
    except AttestError:
        raise
    except Exception as error:
        raise InputError(f"{what}: {cause(error)}.", fix, SERVICE_FAILED) from None
