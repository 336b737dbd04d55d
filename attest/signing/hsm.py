"""Signing with a key that stays in a PKCS#11 token."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from attest.authentic import public_keys
from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.optional import needs
from attest.core.common.text import decode, shorten, some
from attest.disk.paths import as_path
from attest.disk.reading import read_bytes
from attest.signing import key_file
from attest.signing.services import SERVICE_FAILED
from attest.signing.signing_key import SigningKey

with needs("A pkcs11: key", "pkcs11"):
    import pkcs11
    from asn1crypto.core import OctetString
    from pkcs11 import Attribute, KeyType, Mechanism, ObjectClass, TokenFlag

# CKA_EC_PARAMS: a curve's OID in DER, or for Ed25519 also its name.
_CURVES = {
    bytes.fromhex("06082a8648ce3d030107"): ec.SECP256R1(),
    bytes.fromhex("06052b81040022"): ec.SECP384R1(),
}
_ED25519 = (bytes.fromhex("06032b6570"), b"\x13\x0cedwards25519")

_URI_ATTRIBUTES = {
    *("token", "manufacturer", "serial", "model"),
    *("slot-id", "slot-description", "slot-manufacturer"),
    *("library-manufacturer", "library-description", "library-version"),
    *("object", "id", "type"),
    *("module-path", "module-name", "pin-value", "pin-source"),
}
_EXAMPLE = "Write it as 'pkcs11:token=LABEL;object=KEY?module-path=/path/to/module.so'."


@dataclass(frozen=True)
class _Uri:
    attributes: dict[str, bytes] = field(repr=False)

    def text(self, name: str) -> str | None:
        value = self.attributes.get(name)
        return None if value is None else value.decode()


def open_key(uri: str, password: key_file.Password) -> SigningKey:
    """The key that a `pkcs11:` URI names.

    Each signature opens its own session, since a token may drop one that is idle while a model is
    hashed.
    """
    parsed = _parse_uri(uri)
    with _token_errors():
        token = _find_token(parsed)
        pin = _pin(parsed, token, password)
        with token.open(user_pin=pin) as session:
            public_key = _public_key(session, _private_key(session, parsed))

    def sign(data: bytes) -> bytes:
        with _token_errors(), token.open(user_pin=pin) as session:
            return _sign(_private_key(session, parsed), public_key, data, pin)

    return SigningKey(public_key, sign)


@contextmanager
def _token_errors() -> Iterator[None]:
    try:
        yield
    except (pkcs11.PinIncorrect, pkcs11.PinInvalid, pkcs11.PinLenRange):
        raise InputError(
            "The token refused the PIN.",
            f"Check {key_file.PASSWORD_VARIABLE} or the URI's PIN. Tokens lock after a few tries.",
        ) from None
    except pkcs11.PKCS11Error as error:
        detail = f" ({shorten(str(error))})" if str(error) else ""
        raise InputError(
            f"The PKCS#11 module failed: {type(error).__name__}{detail}.",
            "Check module-path, the module's own settings and the token. Nothing was written.",
            SERVICE_FAILED,
        ) from None


def _find_token(uri: _Uri) -> Any:
    """The one token that matches. A PIN is never tried on several, which could lock them."""
    module = pkcs11.lib(str(as_path(uri.text("module-path") or "", "module-path")))
    labels, matching = [], []
    for slot in module.get_slots(token_present=True):
        try:
            token = slot.get_token()
        except (pkcs11.TokenNotPresent, pkcs11.TokenNotRecognised):
            continue
        if not token.flags & TokenFlag.TOKEN_INITIALIZED:
            continue
        facts = {
            "token": token.label,
            "manufacturer": token.manufacturer_id,
            "serial": token.serial.decode(errors="replace"),
            "model": token.model,
            "slot-id": str(slot.slot_id),
            "slot-description": slot.slot_description,
            "slot-manufacturer": slot.manufacturer_id,
            "library-manufacturer": module.manufacturer_id,
            "library-description": module.library_description,
            "library-version": "{}.{}".format(*module.library_version),
        }
        labels.append(token.label)
        if all(uri.text(name) in (None, fact.strip()) for name, fact in facts.items()):
            matching.append(token)
    if len(matching) != 1:
        raise InputError(
            f"The pkcs11: URI matches {len(matching)} tokens, not one.",
            f"Name one with token= or serial=. Present: {some(sorted(labels)) or 'none'}.",
        )
    return matching[0]


def _pin(uri: _Uri, token: Any, password: key_file.Password) -> object:
    if (value := uri.text("pin-value")) is not None:
        return value
    if (source := uri.text("pin-source")) is not None:
        try:
            data = read_bytes(Path(source.removeprefix("file:")), limits.KEY_BYTES)
            return decode(data, "pin-source").rstrip("\n")
        except (InputError, ValueError):
            raise InputError(
                "The file that pin-source names cannot be read as text.", "Check its path."
            ) from None
    has_pin_pad = token.flags & TokenFlag.PROTECTED_AUTHENTICATION_PATH
    if has_pin_pad or not token.flags & TokenFlag.LOGIN_REQUIRED:
        with suppress(InputError):  # A PIN that was given is used, but none is asked for.
            return key_file.resolve_password(None if callable(password) else password, "The token")
        return pkcs11.PROTECTED_AUTH if has_pin_pad else None
    return key_file.resolve_password(password, f"The token {token.label}")


def _private_key(session: Any, uri: _Uri) -> Any:
    wanted = {
        Attribute.CLASS: ObjectClass.PRIVATE_KEY,
        Attribute.LABEL: uri.text("object"),
        Attribute.ID: uri.attributes.get("id"),
    }
    found = list(
        session.get_objects({name: value for name, value in wanted.items() if value is not None})
    )
    if len(found) != 1:
        every = list(session.get_objects({Attribute.CLASS: ObjectClass.PRIVATE_KEY}))
        labels = some(sorted(key.label for key in every)) or "none"
        raise InputError(
            f"The pkcs11: URI matches {len(found)} private keys, not one.",
            f"Name one with object= or id=. On the token: {labels}.",
        )
    return found[0]


def _public_key(session: Any, private: Any) -> public_keys.PublicKey:
    name = f"The token's key {private.label}"
    is_curve = private.key_type in (KeyType.EC, KeyType.EC_EDWARDS)
    parameters = private[Attribute.EC_PARAMS] if is_curve else b""
    if parameters not in (*_CURVES, *_ED25519):
        raise InputError(f"{name} is of an unsupported type.", "Use P-256, P-384 or Ed25519.")
    if not private[Attribute.SIGN]:
        raise InputError(f"{name} may not sign.", "Use a key whose CKA_SIGN is true.")
    twin = {Attribute.ID: private.id} if private.id else {Attribute.LABEL: private.label}
    with suppress(ValueError):
        for kind in (ObjectClass.PUBLIC_KEY, ObjectClass.CERTIFICATE):
            found = list(session.get_objects({Attribute.CLASS: kind, **twin}))
            if len(found) > 1:
                found = [entry for entry in found if entry[Attribute.LABEL] == private.label]
            if found and kind == ObjectClass.PUBLIC_KEY:
                return _from_point(parameters, found[0][Attribute.EC_POINT])
            if found:
                certificate = x509.load_der_x509_certificate(found[0][Attribute.VALUE])
                return public_keys.supported(certificate.public_key(), name)
    raise InputError(
        f"{name} has no usable public key or certificate beside it.",
        "Store its public key on the token, under the same id.",
    )


def _from_point(parameters: bytes, point: bytes) -> public_keys.PublicKey:
    if len(point) not in (32, 65, 97):  # The standard wraps the point, and some tokens do not.
        point = OctetString.load(point, strict=True).native
    if parameters in _ED25519:
        return ed25519.Ed25519PublicKey.from_public_bytes(point)
    return ec.EllipticCurvePublicKey.from_encoded_point(_CURVES[parameters], point)


def _sign(private: Any, public_key: public_keys.PublicKey, data: bytes, pin: object) -> bytes:
    again = {}
    with suppress(pkcs11.AttributeTypeInvalid):
        if isinstance(pin, str) and private[Attribute.ALWAYS_AUTHENTICATE]:
            again["pin"] = pin
    edwards = isinstance(public_key, ed25519.Ed25519PublicKey)
    mechanism = Mechanism.EDDSA if edwards else Mechanism.ECDSA
    return bytes(private.sign(data, mechanism=mechanism, **again))


def _parse_uri(uri: str) -> _Uri:
    """Read an RFC 7512 URI. Any part of a mistyped one could be the PIN, so errors quote none."""
    path, _, query = uri.partition(":")[2].partition("?")
    attributes: dict[str, bytes] = {}
    for number, part in enumerate(filter(None, [*path.split(";"), *query.split("&")]), 1):
        name, equals, written = part.partition("=")
        try:
            value = unquote_to_bytes(written)
            if name != "id":
                value.decode()
        except UnicodeError:
            raise _malformed(number, "is not UTF-8") from None
        if not equals or name not in _URI_ATTRIBUTES:
            raise _malformed(number, "is not one that RFC 7512 defines")
        if name in attributes:
            raise _malformed(number, "repeats an earlier one")
        if name != "pin-value" and "pin-value" in written:
            raise _malformed(number, "runs into the next; use ; before the ? and & after it")
        attributes[name] = value
    if not attributes.get("module-path"):
        raise InputError("The pkcs11: URI has no module-path.", _EXAMPLE)
    if "pin-value" in attributes and "pin-source" in attributes:
        raise InputError("The pkcs11: URI has both pin-value and pin-source.", "Give one.")
    if attributes.get("type", b"private") != b"private":
        raise InputError("The pkcs11: URI does not name a private key.", "Use type=private.")
    return _Uri(attributes)


def _malformed(number: int, problem: str) -> InputError:
    return InputError(f"Attribute {number} of the pkcs11: URI {problem}.", _EXAMPLE)
