"""Keys that stay in a key service, named as cosign names them. One file per service.

Each `open_key` settles on one version of its key, so that a rotation while the weights are being
hashed changes nothing.
"""

import re
from importlib import import_module
from typing import Any

from attest.core.common.errors import InputError
from attest.core.common.optional import needs


def library(name: str) -> Any:
    """A key service's client, which the `stores` extra installs."""
    with needs("This key", "stores"):
        return import_module(name)


def parts(uri: str, pattern: str, form: str) -> tuple[str, ...]:
    """The groups of `pattern` in what follows the scheme.

    The error does not quote the URI, since a mistyped one may hold a secret.
    """
    found = re.fullmatch(pattern, uri.partition("://")[2], re.ASCII)
    if found is None:
        raise InputError("The key's URI is malformed.", f"Write it as {form}.")
    return found.groups("")
