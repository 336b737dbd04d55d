"""The one policy for asking a service again: stores, timestamp authorities and Vault."""

import os
import random
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import sleep

ATTEMPTS = 6
FIRST_WAIT = 0.5
LONGEST_WAIT = 300.0
# The HTTP statuses after which another try may succeed.
TRANSIENT = (408, 429, 500, 502, 503, 504)
_ENVIRONMENT = threading.Lock()


class Retries:
    """Counts the failures in a row of one request."""

    def __init__(self) -> None:
        self.failures = 0

    def wait(self, headers: Mapping[str, str], usual: float = 0.0) -> bool:
        """Count a failure and wait before the next try. Returns False if there is to be none.

        `usual` is how long this service is known to want, if its headers do not say.
        """
        backoff = FIRST_WAIT * 2**self.failures * random.uniform(0.75, 1.25)
        self.failures += 1
        if self.failures >= ATTEMPTS:
            return False
        # The Hub says when its window ends in a `RateLimit` header.
        asked = re.fullmatch(r"\s*(\d+)\s*", headers.get("retry-after", "")) or re.search(
            r"\br=0; ?t=(\d+)", headers.get("ratelimit", "")
        )
        sleep(min(max(backoff, float(asked[1]) if asked else usual), LONGEST_WAIT))
        return True


@contextmanager
def mlflow_defaults(retries: int, timeout: int) -> Iterator[None]:
    """Stop MLflow's client from retrying a dead server for minutes, and from sending telemetry.

    It reads these settings from the environment. Those that the user has set are kept.
    """
    defaults = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": str(retries),
        "MLFLOW_HTTP_REQUEST_TIMEOUT": str(timeout),
        "MLFLOW_LOGGING_LEVEL": "ERROR",
    }
    with _ENVIRONMENT:
        unset = {name: value for name, value in defaults.items() if name not in os.environ}
        os.environ.update(unset)
        try:
            yield
        finally:
            for name in unset:
                os.environ.pop(name, None)
