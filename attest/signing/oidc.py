"""Finding the OIDC token that says who is signing. No message ever holds a token."""

import os
import sys
from contextlib import redirect_stdout

from sigstore import oidc
from sigstore.models import SigningConfig

from attest.core.common.errors import InputError
from attest.core.common.text import cause
from attest.signing.services import SERVICE_FAILED

TOKEN_VARIABLE = "SIGSTORE_ID_TOKEN"
_OTHER_WAYS = f"Pass --identity-token or set {TOKEN_VARIABLE}."


def unattended_token(given: str | None) -> oidc.IdentityToken | None:
    """The option's, the variable's or the CI system's token. None leaves it to a browser."""
    if given is not None:
        return _parse(given, "--identity-token")
    if variable := os.environ.get(TOKEN_VARIABLE):
        return _parse(variable, TOKEN_VARIABLE)
    try:
        ambient = oidc.detect_credential()
    except Exception as error:  # Each CI system's detector fails in its own way.
        raise InputError(
            f"The CI system gave no identity token: {cause(error)}.",
            f"On GitHub, give the job `permissions: id-token: write`. {_OTHER_WAYS}",
            SERVICE_FAILED,
        ) from None
    if ambient is not None:
        return _parse(ambient, "the CI system")
    if not person_is_present():
        raise InputError(
            "Keyless signing needs an identity token, and there is no terminal to log in from.",
            _OTHER_WAYS,
        )
    return None


def person_is_present() -> bool:
    terminal = all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))
    return terminal and os.environ.get("CI", "").lower() in ("", "0", "false")


def browser_token(config: SigningConfig) -> oidc.IdentityToken:
    try:
        with redirect_stdout(sys.stderr):  # Its prompt must not land in --json output.
            return oidc.Issuer(config.get_oidc_url()).identity_token()
    except Exception as error:
        raise InputError(
            f"Logging in failed: {cause(error)}.", f"Try again. {_OTHER_WAYS}", SERVICE_FAILED
        ) from None


def _parse(token: str, source: str) -> oidc.IdentityToken:
    try:
        return oidc.IdentityToken(token.strip())
    except (oidc.IdentityError, TypeError) as error:
        raise InputError(
            f"The token from {source} cannot be used: {cause(error.__cause__ or error)}.",
            "Give a fresh OIDC token whose audience is `sigstore`.",
        ) from None
