"""The entries of a release log, and the keys under which a reader looks them up."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, TypeAdapter, ValidationError

from attest.core.common import limits
from attest.core.common.base import Digest, Frozen, Text, sha256
from attest.core.common.codes import Code
from attest.core.common.errors import NotAuthentic
from attest.core.common.text import fold
from attest.core.formats.statement import if_newer, too_new

LOG_CHANGED = Code(
    "log-changed",
    "invalid",
    "A file of the release log is edited, missing or malformed.",
    "Do not deploy. Tell whoever keeps the log, who can restore it from a copy.",
)

# The bounds leave room for any time zone and any maximum age.
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
_Moment = Annotated[AwareDatetime, Field(gt=_EARLIEST, lt=_LATEST)]
MOST_HOURS = 1_000_000
Hours = Annotated[int, Field(ge=1, le=MOST_HOURS)]
# A log and a lineage name weights by this many digits of each file's digest.
SHORT_DIGITS = 16
# The start of the digest of each file of weights. It only finds entries, and proves nothing.
Weights = tuple[Annotated[str, Field(pattern=f"^[0-9a-f]{{{SHORT_DIGITS}}}$")], ...]


def short_digests(digests: Iterable[str]) -> tuple[str, ...]:
    """Digests of weights as an entry lists them. The lowest are kept, so like models agree."""
    return tuple(sorted({digest[:SHORT_DIGITS] for digest in digests})[: limits.LOGGED_DIGESTS])


def weights_id(weights: Iterable[str]) -> str:
    """One digest for a model's short digests, which no change to another file alters."""
    return sha256(" ".join(weights).encode())


class BaseEntry(Frozen):
    """What every entry has."""

    # By the writer's clock.
    time: _Moment

    def lookups(self) -> Iterator[str]:
        """What a reader can find it by."""
        return iter(())


class Start(BaseEntry):
    """The first entry: the log's key as PEM, and how long the log stays fresh."""

    type: Literal["start"] = "start"
    key: str
    max_age_hours: Hours


class Heartbeat(BaseEntry):
    """Says only that the log was current at this time."""

    type: Literal["heartbeat"] = "heartbeat"


class Rotation(BaseEntry):
    """Hands the log to `key`. Both keys have signed `note`, which names the tree before it."""

    type: Literal["rotation"] = "rotation"
    previous: str
    key: str
    note: str

    def lookups(self) -> Iterator[str]:
        """What a reader can find it by."""
        yield "rotation"


class LoggedStatement(BaseEntry):
    """Something signed about the passport with this digest."""

    passport: Digest
    # The digest of the file in `objects/` that holds it.
    object: Digest
    # One for each bundle in it, which shows that the signature had been made by this time.
    signatures: tuple[Digest, ...]

    def lookups(self) -> Iterator[str]:
        """What a reader can find it by."""
        return (f"signature {digest}" for digest in self.signatures)


class LoggedPassport(LoggedStatement):
    """A passport, without its originals."""

    type: Literal["passport"] = "passport"
    model: Digest
    name: str | None
    version: str | None
    weights: Weights

    def lookups(self) -> Iterator[str]:
        """What a reader can find it by."""
        yield from ("release", f"release {self.passport}", f"release {self.model}")
        yield from (f"release {weights_id(self.weights)}", name_key(self.name))
        yield from (f"weights {digest}" for digest in self.weights)
        yield from super().lookups()


class LoggedEndorsement(LoggedStatement):
    """An endorsement of `passport`, without its originals."""

    type: Literal["endorsement"] = "endorsement"
    endorsement: Digest

    def lookups(self) -> Iterator[str]:
        """What a reader can find it by."""
        yield f"endorses {self.passport}"
        yield from super().lookups()


class Announcement(BaseEntry):
    """An `attest run` on these weights is about to start. Its run's file will name `run`."""

    type: Literal["run"] = "run"
    run: Digest
    weights: Weights
    # The digest of all the files that the run lists, configuration included.
    files: Digest

    def lookups(self) -> Iterator[str]:
        """What a reader can find it by."""
        return (f"run {digest}" for digest in self.weights)


class LoggedReceipt(BaseEntry):
    """A receipt of `verify`, with what it says of a deployment."""

    type: Literal["receipt"] = "receipt"
    object: Digest
    passport: Digest
    deployment: Text | None
    stage: str
    allowed: bool
    issued: _Moment

    def lookups(self) -> Iterator[str]:
        """What a reader can find it by."""
        yield from ["deployed"] * (self.allowed and self.deployment is not None)


Entry = (
    Start | Heartbeat | Rotation | LoggedPassport | LoggedEndorsement | Announcement | LoggedReceipt
)


def name_key(name: str | None) -> str:
    """The key of every release of this name."""
    return f"name {fold(name or '')}"


@cache
def entry_type() -> TypeAdapter[Entry]:
    """The validator of an entry of any type."""
    return TypeAdapter(Annotated[Entry, Field(discriminator="type")])


def parse_entry(data: bytes, position: int) -> Entry:
    """Read an entry. One that a later release wrote could be bad news, so it is not skipped."""
    try:
        return entry_type().validate_json(data)
    except ValidationError as error:
        name = f"Entry {position:,} of the log"
        if error.errors()[0]["type"] == "union_tag_invalid":
            raise too_new(name, "type") from None
        raise if_newer(error, name) or NotAuthentic(LOG_CHANGED(f"{name} is malformed.")) from None
