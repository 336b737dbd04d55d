"""RFC 7512 URIs. Any part of a mistyped one could be the PIN, so errors quote none of it."""

from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from attest.core.common.errors import InputError

_KNOWN = {
    *("token", "manufacturer", "serial", "model"),
    *("slot-id", "slot-description", "slot-manufacturer"),
    *("library-manufacturer", "library-description", "library-version"),
    *("object", "id", "type"),
    *("module-path", "module-name", "pin-value", "pin-source"),
}
_EXAMPLE = "Write it as 'pkcs11:token=LABEL;object=KEY?module-path=/path/to/module.so'."


@dataclass(frozen=True)
class Uri:
    attributes: dict[str, bytes] = field(repr=False)

    def text(self, name: str) -> str | None:
        value = self.attributes.get(name)
        return None if value is None else value.decode()


def parse(uri: str) -> Uri:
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
        if not equals or name not in _KNOWN:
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
    return Uri(attributes)


def _malformed(number: int, problem: str) -> InputError:
    return InputError(f"Attribute {number} of the pkcs11: URI {problem}.", _EXAMPLE)
