"""The Sigstore bundle (v0.3) around a DSSE envelope with one signature."""

import base64
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from attest.core.common.base import Frozen, sha256
from attest.core.common.codes import Code
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.parsing import parse_json
from attest.core.common.text import decode, shorten
from attest.core.common.validation import explain

MEDIA_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
_OLDER_MEDIA_TYPES = tuple(
    f"application/vnd.dev.sigstore.bundle+json;version=0.{minor}" for minor in (1, 2, 3)
)

BAD_SIGNATURE = Code(
    "signature-invalid",
    "invalid",
    "A bundle is malformed, or its signature does not match its statement.",
    "Fetch the passport again from its source, and do not edit it.",
)


@dataclass(frozen=True)
class Bundle:
    """A bundle's parts, none of them checked. It has a key `hint` or a DER `certificate`."""

    name: str
    text: str
    payload: bytes
    payload_type: str
    signature: bytes
    hint: str | None
    certificate: bytes | None
    timestamps: tuple[bytes, ...]

    @property
    def signed_bytes(self) -> bytes:
        """The bytes that the signature covers."""
        return pre_authentication_encoding(self.payload, self.payload_type)

    @property
    def signature_digest(self) -> str:
        """What a log records, to show that this very signature had been made."""
        return sha256(self.signed_bytes + self.signature)


def pre_authentication_encoding(payload: bytes, payload_type: str = PAYLOAD_TYPE) -> bytes:
    """DSSE's encoding of a payload and its type, which is what gets signed."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def _from_base64(value: object) -> bytes:
    """Base64 in its one canonical spelling, so that no edit to it goes unnoticed."""
    text = value.replace("\n", "") if isinstance(value, str) else ""
    data = base64.b64decode(text, validate=True)
    if not data or base64.b64encode(data).decode() != text:
        raise ValueError("it is not base64")
    return data


_Base64 = Annotated[bytes, BeforeValidator(_from_base64)]


class _Part(Frozen):
    model_config = ConfigDict(alias_generator=to_camel)


class _Signature(_Part):
    sig: _Base64
    keyid: object = None


class _Envelope(_Part):
    payload: _Base64
    payload_type: str
    signatures: list[_Signature] = Field(min_length=1, max_length=1)


class _Key(_Part):
    hint: str


class _Certificate(_Part):
    raw_bytes: _Base64


class _Chain(_Part):
    certificates: list[_Certificate] = Field(min_length=1, max_length=32)


class _Timestamp(_Part):
    signed_timestamp: _Base64


class _Timestamps(_Part):
    rfc3161_timestamps: list[_Timestamp] = Field(default=[], max_length=32)


class _Material(_Part):
    public_key: _Key | None = None
    certificate: _Certificate | None = None
    chain: _Chain | None = Field(default=None, alias="x509CertificateChain")
    tlog_entries: object = None
    timestamp_verification_data: _Timestamps | None = None


class _Document(_Part):
    media_type: str
    verification_material: _Material
    dsse_envelope: _Envelope


def parse_bundle(data: bytes, name: str) -> Bundle:
    """Split a bundle into its parts. Raises if it is malformed, and checks no signature."""

    def malformed(why: str) -> NotAuthentic:
        return NotAuthentic(BAD_SIGNATURE(f"{name} is not a well-formed signature bundle: {why}"))

    try:
        text = decode(data, "it")
        document = _Document.model_validate(parse_json(text, "it"))
    except ValidationError as error:
        raise malformed(explain(error, "its JSON").reasons[0].message) from None
    except InputError as error:
        raise malformed(error.reasons[0].message) from None
    material, envelope = document.verification_material, document.dsse_envelope
    key, times = material.public_key, material.timestamp_verification_data or _Timestamps()
    leaf = material.chain.certificates[0] if material.chain else material.certificate
    named = material.model_fields_set & {"public_key", "certificate", "chain"}
    if len(named) != 1 or not (key or leaf):
        raise malformed("it needs one public key or one certificate.")
    if document.media_type not in (MEDIA_TYPE, *(_OLDER_MEDIA_TYPES if leaf else ())):
        raise malformed(f"its mediaType is {shorten(repr(document.media_type), 80)}.")
    return Bundle(
        name=name,
        text=text,
        payload=envelope.payload,
        payload_type=envelope.payload_type,
        signature=envelope.signatures[0].sig,
        hint=key.hint if key else None,
        certificate=leaf.raw_bytes if leaf else None,
        timestamps=tuple(stamp.signed_timestamp for stamp in times.rfc3161_timestamps),
    )
