"""The in-toto statement of a passport, and reading and writing any of attest's statements."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError

from attest.core.common import limits
from attest.core.common.base import Digest, Frozen, Text, Time, added
from attest.core.common.canonical import canonical
from attest.core.common.codes import Code
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.parsing import parse_json
from attest.core.common.text import release_title, shorten
from attest.core.common.validation import explain
from attest.core.common.version import TOOL
from attest.core.formats.datasets import Dataset
from attest.core.formats.identity import names_digest
from attest.core.formats.manifest import ModelFile
from attest.core.formats.older_spellings import split_tool
from attest.core.formats.paired import Paired
from attest.core.formats.release import Offer, Release
from attest.core.formats.rows import Rows
from attest.core.formats.run import Position
from attest.core.formats.system import Component

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PASSPORT_TYPE = "urn:attest:passport:v1"

Carried = Literal[
    "evidence", "sign-off", "waiver", "refusal", "lift", "withdrawal", "review", "incident",
    "finding",
]  # fmt: skip
Named = Literal["this", "another"]

TOO_NEW = Code(
    "passport-too-new",
    "error",
    "A signed statement or attachment uses something that this release of attest does not know.",
    "Please upgrade attest, and run the command again.",
)
NOT_A_PASSPORT = Code(
    "not-a-passport",
    "invalid",
    "The bundle's statement is of another type, or is malformed.",
    "Point --passport at what `attest sign` wrote.",
)


class Sha256(Frozen):
    """An in-toto digest set."""

    sha256: Digest


class Subject(Frozen):
    """What a statement is about."""

    name: str
    digest: Sha256


class Earlier(Frozen):
    """Where a piece of evidence comes from, if it was not made for the model as it is signed."""

    # The replaced passport that first held it. None for an earlier attempt in a run's folder.
    passport: Digest | None
    signed_at: Time
    # `other-files`: these weights, before another of the model's files changed.
    # `other-model`: it was signed for a model that differs, and is offered again for this one.
    about: Literal["this-model", "other-files", "other-model"]
    # The records that it superseded there, as one of the releaser's own endorsements.
    supersedes: tuple[Digest, ...] = ()
    # The data sets that were declared there.
    datasets: tuple[Dataset, ...] = added(())


class EvidenceEntry(Offer):
    """One piece of evidence in a statement: the digests of its record and of its original."""

    file: str
    kind: str
    record: Digest
    original: Digest
    # The attachment that tells of the `attest run` which wrote this report.
    run: Digest | None = added(None)
    # The signer keeps the original, so the passport is whole without it.
    private: bool = added(False)
    attempt: Position | None = added(None)
    # What the model's name in the report referred to on the signer's disk, if that could be told.
    named: Named | None = added(None)
    rows: Rows | None = added(None)
    # How its items fared since the release that `sign --baseline` named.
    paired: tuple[Paired, ...] = added(())
    # In a scan that supersedes: the names and versions that it lists of packages that had flaws.
    packages: tuple[tuple[str, str], ...] = added(())
    earlier: Earlier | None = added(None)
    # attest measured it while signing, or worked out all its figures from the original's items.
    recomputed: bool = added(False)

    def has_digest(self, given: str) -> bool:
        """Whether this is the digest of its record or of its original, or the start of one."""
        return names_digest(given, self.record) or names_digest(given, self.original)

    @property
    def is_before_mitigation(self) -> bool:
        """Whether its `phase` holds. On anything but a test of a systemic risk, it is ignored."""
        return bool(self.phase and self.risks) and self.kind in ("evaluation", "adversarial-test")

    @property
    def is_run(self) -> bool:
        """Whether its original is the run itself, as that of an attempt is."""
        return self.original == self.run


class Dropped(Frozen):
    """A report that the signer took back from a replaced passport, and why."""

    file: str
    kind: str
    record: Digest
    original: Digest
    run: Digest | None
    summary: str
    reason: Text
    # The id under which its run was announced in a log.
    announced: Digest | None = added(None)


class CarriedEndorsement(Frozen):
    """An endorsement of a replaced passport, which this one keeps."""

    digest: Digest
    # Whether it is by that passport's own signer, whose key a verifier may no longer list.
    by_releaser: bool


class Ancestor(Frozen):
    """A release that a model descends from, as its passport described it."""

    passport: Digest
    name: str | None = None
    version: str | None = None
    licence: str | None = None
    # 1 for a parent, 2 for a parent's parent or for a parent that only a replaced passport named.
    generation: Annotated[int, Field(ge=1, le=limits.ANCESTORS)]

    @property
    def label(self) -> str:
        """Its name, version and licence."""
        title = release_title(self.name, self.version) or "name not known"
        return f"{title}, licence {self.licence or 'not known'}"


class Attachments(Frozen):
    """The digests of the attachments that describe the model's files."""

    files: Digest
    hash_states: Digest | None = None


class PassportPredicate(Frozen):
    """What the signer of a passport says about the model."""

    release: Release
    signed_at: Time
    tool: str
    shape: Literal["file", "folder"]
    exclusions: tuple[str, ...] = ()
    evidence: tuple[EvidenceEntry, ...] = ()
    attachments: Attachments
    parent: Digest | None = None
    # The model digests, key fingerprints and further passport digests that it descends from.
    ancestors: tuple[Digest, ...] = added(())
    carried: tuple[CarriedEndorsement, ...] = added(())
    dropped: tuple[Dropped, ...] = added(())
    # The origin of the log that a verifier has to consult.
    log: Text | None = added(None)
    # The attachment that holds the last release's passport, or `none` for a first release.
    baseline: Digest | Literal["none"] | None = added(None)
    # The attachments that hold the other releases of this name that `sign` saw since the baseline.
    earlier: Annotated[tuple[Digest, ...], Field(max_length=limits.EARLIER_RELEASES)] = added(())
    # Every parent, of which `parent` is the first, and what their passports named in turn.
    lineage: tuple[Ancestor, ...] = added(())
    components: tuple[Component, ...] = added(())

    @property
    def carried_releases(self) -> tuple[str, ...]:
        """The attachments that hold earlier releases' passports, the baseline's first."""
        named = () if self.baseline is None or self.baseline == "none" else (self.baseline,)
        return *named, *self.earlier

    @property
    def known_ancestors(self) -> tuple[Ancestor, ...]:
        """The lineage. Where only `parent` was signed, nothing more is known of that."""
        if self.lineage or self.parent is None:
            return self.lineage
        return (Ancestor(passport=self.parent, generation=1),)

    @property
    def parents(self) -> tuple[str, ...]:
        """The passport digest of each parent."""
        return tuple(one.passport for one in self.known_ancestors if one.generation == 1)


class SignOff(Frozen):
    """A named person's approval of a release."""

    person: Text
    role: Text
    scope: Text
    # The SHA-256 of the policy's file that it was given under, or of no bytes for the built-in one.
    policy: Digest | None = added(None)


class Refusal(Frozen):
    """A named person's refusal of a release."""

    person: Text
    role: Text
    reason: Text


class Withdrawal(Frozen):
    """Ends a release for good."""

    reason: Text


class Lift(Frozen):
    """Ends the refusal that has this digest, if both have the same signer."""

    refusal: Digest
    reason: str | None = None


class Waiver(Frozen):
    """Excuses the one reason with this code and subject, on this record or on the passport."""

    code: Text
    subject: str
    evidence: Digest | None
    message: str
    justification: Text
    expires: Time
    # The file of code that was reviewed. The waiver then holds wherever that file is unchanged.
    file: Subject | None = added(None)

    def is_for(self, files: Mapping[str, ModelFile]) -> bool:
        """Whether it names a file of code that is among these, unchanged."""
        signed = self.file and files.get(self.file.name)
        return bool(self.file and signed and signed.sha256 == self.file.digest.sha256)


class Statement(Frozen):
    """An in-toto statement with one subject."""

    type: Literal["https://in-toto.io/Statement/v1"] = Field(alias="_type")
    subject: Annotated[tuple[Subject, ...], Field(min_length=1, max_length=1)]

    @property
    def subject_digest(self) -> str:
        """The digest of the one subject."""
        return self.subject[0].digest.sha256


class PassportStatement(Statement):
    """What a passport's signature covers. The subject is `SHA256SUMS`."""

    predicate_type: Literal["urn:attest:passport:v1"] = Field(alias="predicateType")
    predicate: PassportPredicate


_Parsed = TypeVar("_Parsed", bound=Statement)


def too_new(name: str, what: str) -> InputError:
    """The error for something that a later release wrote."""
    message = f"{name} is too new for {TOOL}, which does not know its {shorten(what, 120)}."
    return InputError(message, TOO_NEW.remedy, TOO_NEW)


def if_newer(error: ValidationError, name: str) -> InputError | None:
    """The error for a field or a value that a later release added, if that is what failed.

    It could be a condition on the release, so it is not passed over. Nor is it tampering.
    """
    for detail in error.errors():
        if detail["type"] in ("extra_forbidden", "literal_error") and detail["loc"] != ("_type",):
            return too_new(name, ".".join(map(str, detail["loc"])))
    return None


def parse_statement(
    payload: bytes, model: type[_Parsed], predicate_type: str, subject: str, name: str
) -> _Parsed:
    """Read a signed payload as a statement of one type. Raises if it is another, or too new."""

    def refusal(problem: str) -> NotAuthentic:
        what = "a passport" if predicate_type == PASSPORT_TYPE else f"a {predicate_type} statement"
        return NotAuthentic(NOT_A_PASSPORT(f"{name} is signed, but not {what}: {problem}"))

    try:
        data = parse_json(payload.decode(), "its statement")
    except UnicodeDecodeError:
        raise refusal("its payload is not text.") from None
    except InputError as error:
        raise refusal(error.reasons[0].message) from None
    found = data.get("predicateType") if isinstance(data, dict) else None
    if found != predicate_type:
        if re.fullmatch(predicate_type.removesuffix("1") + "[1-9][0-9]*", str(found)):
            raise too_new(name, f"format, {found}")
        raise refusal(f"its predicateType is {shorten(repr(found), 120)}.")
    try:
        statement = model.model_validate_json(json.dumps(data))
    except ValidationError as error:
        problem = explain(error, "its statement").reasons[0].message
        raise if_newer(error, name) or refusal(problem) from None
    if statement.subject[0].name != subject:
        raise refusal(f"its subject is not {subject}.")
    return statement


def parse_passport(payload: bytes, name: str) -> PassportStatement:
    """Read a passport's statement, of any release, into today's types."""
    statement = parse_statement(payload, PassportStatement, PASSPORT_TYPE, "SHA256SUMS", name)
    tool, ancestors = split_tool(statement.predicate.tool)
    ancestors = (*statement.predicate.ancestors, *ancestors)
    predicate = statement.predicate.model_copy(update={"tool": tool, "ancestors": ancestors})
    return statement.model_copy(update={"predicate": predicate})


def write_statement(predicate_type: str, name: str, digest: str, predicate: Any) -> bytes:
    """The payload for a statement with one subject. `predicate` is a model or plain JSON."""
    if isinstance(predicate, Frozen):
        predicate = predicate.model_dump(mode="json", by_alias=True)
    subject = [{"name": name, "digest": {"sha256": digest}}]
    header = {"_type": STATEMENT_TYPE, "subject": subject, "predicateType": predicate_type}
    return canonical({**header, "predicate": predicate})
