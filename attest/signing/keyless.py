"""Signing as an OIDC identity, with a certificate from Fulcio and an entry in Rekor."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from rfc3161_client import TimeStampResponse, decode_timestamp_response
from sigstore import dsse, oidc, sign
from sigstore.errors import Error
from sigstore.models import ClientTrustConfig, SigningConfig
from sigstore.verify import Verifier

from attest.authentic.bundle import parse_bundle
from attest.authentic.keyless import internals, named_in, read_json, verify_with
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import cause
from attest.core.formats.identity import Signer
from attest.disk.paths import StrPath, as_path
from attest.signing import timestamping
from attest.signing.services import SERVICE_FAILED, service

# The timestamp and the log entry must both fall within the certificate's ten minutes.
_MARGIN = timedelta(seconds=90)

TOKEN_VARIABLE = "SIGSTORE_ID_TOKEN"
_OTHER_WAYS = f"Pass --identity-token or set {TOKEN_VARIABLE}."


@dataclass(frozen=True)
class _Certified:
    session: sign.Signer
    signer: Signer
    expires: datetime


class KeylessSigner:
    """Signs as an OIDC identity.

    It gets its certificate when it is made, since only the certificate says who signs, and a
    refusal should come before the model is hashed.
    """

    public_key = None
    proves_time = True

    def __init__(self, token: str | None, trust_config: StrPath | None, tsa: str | None) -> None:
        self._given_token = token
        found = _unattended_token(self._given_token)
        config = _trust_config(trust_config)
        try:
            self._services = config.signing_config
            self._verifier = Verifier(trusted_root=config.trusted_root)
            self._context = _context(config, tsa)
        except (Error, ValueError) as error:
            raise _bad_config(trust_config, error) from None
        self._token = found or _browser_token(self._services)
        self._certified = self._certify(self._token)

    @property
    def signer(self) -> Signer:
        """The identity and the issuer that the certificate names."""
        return self._certified.signer

    def sign(self, payload: bytes) -> bytes:
        """A bundle with a log entry, verified locally. The certificate is renewed if need be."""
        if self._certified.expires - datetime.now(UTC) < _MARGIN:
            self._renew()
        with service("The transparency log (Rekor) gave no usable entry"):
            bundle = self._certified.session.sign_dsse(dsse.Statement(payload))
        data = json.dumps(json.loads(bundle.to_json()), indent=2).encode() + b"\n"
        try:
            verify_with(self._verifier, parse_bundle(data, "The new bundle"), self.signer)
        except NotAuthentic as error:
            raise InputError(
                error.reasons[0].message,
                "Check that the trusted root belongs to these services. Nothing was written.",
                SERVICE_FAILED,
            ) from None
        return data

    def _certify(self, token: oidc.IdentityToken) -> _Certified:
        # A workflow's identity is not its token's subject, and sigstore has no public way to see
        # the certificate before something is logged.
        with internals():
            certificate_of = sign.Signer._signing_cert
        with service("The certificate authority (Fulcio) gave no certificate"):
            session = sign.Signer(token, self._context)
            certificate = certificate_of(session)
            return _Certified(session, named_in(certificate), certificate.not_valid_after_utc)

    def _renew(self) -> None:
        """Get a new certificate. Hashing a large model can outlast it, and the token too."""
        if not self._token.in_validity_period():
            try:
                fresh = _unattended_token(self._given_token)
            except InputError as error:
                if self._certified.expires > datetime.now(UTC):
                    return  # The time that is left may be enough. The local check will show.
                raise InputError(
                    "The signing certificate expired while the model was being read. "
                    + error.reasons[0].message,
                    "Use a token that outlasts the hashing, or let attest fetch its own from the "
                    "CI system or a browser. Nothing was written.",
                    SERVICE_FAILED,
                ) from None
            self._token = fresh or _browser_token(self._services)
        renewed = self._certify(self._token)
        if renewed.signer != self.signer:
            raise InputError(
                f"Signing began as {self.signer.label}, and the renewed certificate is for "
                f"{renewed.signer.label}.",
                "Run the command again, and log in as the same identity each time.",
            )
        self._certified = renewed


@dataclass(frozen=True)
class _RequiredAuthority:
    """A timestamp client whose failure stops the signing, before anything is logged.

    sigstore only warns when one of its own clients fails.
    """

    url: str
    ask: Callable[[bytes], TimeStampResponse]

    def request_timestamp(self, signature: bytes) -> TimeStampResponse:
        with service(f"The timestamp authority {self.url} gave no timestamp"):
            return self.ask(signature)


def _context(config: ClientTrustConfig, tsa: str | None) -> sign.SigningContext:
    services = config.signing_config
    authorities: list[Any] = [
        _RequiredAuthority(client.url, client.request_timestamp)
        for client in services.get_tsas()
        if client.url != tsa
    ]
    if tsa is not None:
        authorities.append(
            _RequiredAuthority(
                tsa,
                lambda signature: decode_timestamp_response(timestamping.request(tsa, signature)),
            )
        )
    if authorities and not config.trusted_root.get_timestamp_authorities():
        raise InputError(
            "The trusted root names no timestamp authority, so no timestamped bundle could verify.",
            "Add the authority's chain to timestampAuthorities in the trust config.",
        )
    log = services.get_tlogs()[0]
    if not authorities and getattr(log, "url", "").endswith("/api/v2"):
        raise InputError(
            "Rekor v2 proves no time, and the trust config names no timestamp authority to use.",
            "Pass --tsa with an authority that is in the trusted root.",
        )
    return sign.SigningContext(
        fulcio=services.get_fulcio(),
        rekor=log,
        trusted_root=config.trusted_root,
        tsa_clients=authorities,
    )


def _trust_config(path: StrPath | None) -> ClientTrustConfig:
    if path is None:
        with service("The public Sigstore's settings could not be fetched"):
            return ClientTrustConfig.production()
    try:
        return ClientTrustConfig.from_json(json.dumps(read_json(as_path(path, "--trust-config"))))
    except (Error, ValueError) as error:
        raise _bad_config(path, error) from None


def _bad_config(path: StrPath | None, error: Exception) -> InputError:
    return InputError(
        f"{path or 'What the public Sigstore sent'} is not a usable trust config: {cause(error)}.",
        "Give --trust-config a Sigstore client trust config, with trustedRoot and signingConfig.",
    )


def _unattended_token(given: str | None) -> oidc.IdentityToken | None:
    """The token from the option, the variable or the CI system. None calls for a browser."""
    if given is not None:
        return _parse_token(given, "--identity-token")
    if variable := os.environ.get(TOKEN_VARIABLE):
        return _parse_token(variable, TOKEN_VARIABLE)
    try:
        ambient = oidc.detect_credential()
    except Exception as error:  # Each CI system's detector fails in its own way.
        raise InputError(
            f"The CI system gave no identity token: {cause(error)}.",
            f"On GitHub, give the job `permissions: id-token: write`. {_OTHER_WAYS}",
            SERVICE_FAILED,
        ) from None
    if ambient is not None:
        return _parse_token(ambient, "the CI system")
    if not person_is_present():
        raise InputError(
            "Keyless signing needs an identity token, and there is no terminal to log in from.",
            _OTHER_WAYS,
        )
    return None


def person_is_present() -> bool:
    """Whether someone is at a terminal and can log in through a browser."""
    terminal = all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))
    return terminal and os.environ.get("CI", "").lower() in ("", "0", "false")


def _browser_token(config: SigningConfig) -> oidc.IdentityToken:
    try:
        with redirect_stdout(sys.stderr):  # Its prompt must not land in --json output.
            return oidc.Issuer(config.get_oidc_url()).identity_token()
    except Exception as error:
        raise InputError(
            f"Logging in failed: {cause(error)}.", f"Try again. {_OTHER_WAYS}", SERVICE_FAILED
        ) from None


def _parse_token(token: str, source: str) -> oidc.IdentityToken:
    """Parse a token. No error ever quotes it."""
    try:
        return oidc.IdentityToken(token.strip())
    except (oidc.IdentityError, TypeError) as error:
        raise InputError(
            f"The token from {source} cannot be used: {cause(error.__cause__ or error)}.",
            "Give a fresh OIDC token whose audience is `sigstore`.",
        ) from None
