"""Which store a URL names. Nothing else is imported until one is opened."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from attest.core.common.errors import MISSING_DEPENDENCY, InputError
from attest.core.common.optional import install_hint

if TYPE_CHECKING:
    from attest.sources.remote import Remote

# Each module has `connect(url)` and `releases(url)`.
_STORES = {"hf://": "hub", "s3://": "s3", "models:/": "mlflow", "oci://": "oci"}


def is_url(text: object) -> bool:
    """Whether this is a string that names a store. A `Path` never does."""
    return isinstance(text, str) and text.startswith(tuple(_STORES))


def open_remote(url: str) -> "Remote":
    """Pin the URL to one revision and list its files."""
    remote: Remote = _store(url).connect(url)
    return remote


def releases_below(url: str) -> list[str]:
    """URLs that may hold passports: repositories, versions or tags, or S3's passport folders."""
    found: list[str] = _store(url).releases(url)
    return found


def _store(url: str) -> Any:
    for scheme, module in _STORES.items():
        if url.startswith(scheme):
            try:
                return import_module(f"attest.sources.{module}")
            except ImportError as error:
                raise InputError(
                    f"{scheme} URLs need {error.name}, which is not installed.",
                    install_hint("stores"),
                    MISSING_DEPENDENCY,
                ) from None
    raise InputError("That is not a store's URL.", f"Begin it with {', '.join(_STORES)}.")
