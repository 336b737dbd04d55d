"""Who signed, what the verifier lets them do, and when they signed."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from attest.core.common.base import Digest, Frozen, Text, Time, added
from attest.core.common.text import fold, utc

SHORTEST_PREFIX = 8

# A signer with the role `component` may release what goes into a system, and nothing by itself.
Role = Literal["release", "evidence", "approver", "waiver", "planner", "component"]


class Signer(Frozen):
    """A key, by the SHA-256 of its PEM form, or a keyless identity with its issuer.

    `name` and `roles` come from the verifier, never from the passport. A signer whom the
    verifier does not trust has no roles, and its key or identity is only a claim.
    `repository` is where a workflow ran: for a reusable one, its caller.
    """

    key: str | None = None
    identity: str | None = None
    issuer: str | None = None
    name: str | None = None
    roles: tuple[Role, ...] = ()
    repository: str | None = added(None)
    # What is not shown to be signed before this time has no roles, and can only speak against.
    retired: Time | None = added(None)

    @property
    def is_heard(self) -> bool:
        """Whether bad news from this signer counts."""
        return bool(self.roles or self.retired)

    def is_same_as(self, other: "Signer") -> bool:
        """Whether two signers are one person: by credential, or by the name in the policy."""
        if self.name and other.name:
            return fold(self.name) == fold(other.name)
        credential = {"key", "identity", "issuer", "repository"}
        return self.model_dump(include=credential) == other.model_dump(include=credential)

    @property
    def label(self) -> str:
        """The signer, for people."""
        credential = f"key {self.key[:16]}" if self.key else f"{self.identity} via {self.issuer}"
        if not self.key and not self.identity:
            credential = "an unknown signer"
        if self.repository:  # First, so that it is still there when a long label is cut short.
            credential = f"{self.repository} running {credential}"
        return f"{self.name} ({credential})" if self.name else credential


class SigningTime(Frozen):
    """`claimed` is the signer's word. `proven` comes from a timestamp or log that checked out."""

    claimed: Time
    proven: Time | None = None

    @property
    def label(self) -> str:
        """The time for people, and whether it is proven."""
        return f"{utc(self.proven)} (proven)" if self.proven else f"{utc(self.claimed)} (claimed)"


@dataclass(frozen=True)
class Signature:
    """What checking one bundle showed. `payload` is the very bytes that were checked."""

    payload: bytes
    signer: Signer
    proven_time: Time | None = None
    has_unchecked_timestamp: bool = False


@dataclass(frozen=True)
class Embedded:
    """A bundle inside a record, such as an approved plan, with the key that it says signed it."""

    bundle: str
    public_key: str | None = None


@dataclass(frozen=True)
class EmbeddedCheck:
    """`unchecked`: the signature holds, but no trust was given to weigh its signer against."""

    state: Literal["trusted", "unchecked", "untrusted", "invalid"]
    signature: Signature | None = None
    problem: str = ""


def bare_digest(value: object) -> object:
    """A digest as people paste it, in lower case and without `sha256:`."""
    return value.strip().lower().removeprefix("sha256:") if isinstance(value, str) else value


def names_digest(given: str, digest: str) -> bool:
    """Whether what a user typed is the start of this digest, and long enough to mean it."""
    prefix = str(bare_digest(given))
    return len(prefix) >= SHORTEST_PREFIX and digest.startswith(prefix)


_Digest = Annotated[Digest, BeforeValidator(bare_digest)]


def _start_of_day(value: object) -> object:
    """A date is its first moment in UTC, and a time without a zone is in UTC."""
    if not isinstance(value, str):
        return value
    moment = datetime.fromisoformat(value)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


class NamedSigner(Frozen):
    """A key or a keyless identity. Entries that share a name are one person."""

    #: What the output calls this signer.
    name: Text
    #: What this signer may sign.
    roles: Annotated[tuple[Role, ...], Field(min_length=1)]
    #: A public key: a file, relative to the policy, or PEM text.
    key: Text | None = None
    #: A keyless identity, in place of `key`.
    identity: Text | None = None
    #: The OIDC issuer of that identity.
    issuer: Text | None = None
    #: In place of `identity`, a pattern in which `*` is any text without `/` or `@`. It must begin
    #: with a host and an owner.
    identity_pattern: Text | None = None
    #: The repository that must have called the workflow. Set it for a reusable workflow.
    repository: Text | None = None
    #: From this date, the key vouches only for what a log or a timestamp shows to be earlier.
    retired: Annotated[Time | None, BeforeValidator(_start_of_day)] = added(None)

    @model_validator(mode="after")
    def _names_one_credential(self) -> Self:
        given = [one for one in (self.key, self.identity, self.identity_pattern) if one]
        if len(given) != 1 or bool(self.key) == bool(self.issuer) or (self.key and self.repository):
            raise ValueError(
                "a signer has either a key, or an identity together with its issuer; "
                "identity_pattern takes the place of identity, and repository goes with either"
            )
        return self


class Revoked(Frozen):
    """The keys, passports and models that a verifier no longer trusts."""

    #: Public keys, as files, PEM text or fingerprints. Nothing that they signed counts.
    keys: tuple[Text, ...] = ()
    #: Passport digests, or model digests, which cover every passport of exactly those files.
    passports: tuple[_Digest, ...] = ()


@dataclass(frozen=True)
class PolicySigners:
    """Whom a policy trusts and revokes. Paths of keys are relative to its file, at `path`."""

    named: tuple[NamedSigner, ...] = ()
    revoked: Revoked = field(default_factory=Revoked)
    path: str | None = None
    # The PEM of each key that has been read, by the name that the policy gives it.
    keys: dict[str, str] = field(default_factory=dict)
    # False for a policy out of a report, which must not have this machine's files read.
    names_files: bool = True
