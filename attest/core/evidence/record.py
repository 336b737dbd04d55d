"""What every kind of evidence has in common, and what judging it yields."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar, Generic, Literal, Self, TypeVar

from pydantic import JsonValue, PrivateAttr, ValidationError
from typing_extensions import override

from attest.core.common.base import Digest, Frozen, Time
from attest.core.common.codes import CODES, Code, Reason
from attest.core.common.packages import Package
from attest.core.evidence.policy import Policy, Rules
from attest.core.evidence.registry import KINDS, load_kind
from attest.core.formats.datasets import Declared
from attest.core.formats.identity import Embedded, EmbeddedCheck
from attest.core.formats.release import Release
from attest.core.formats.run import Run
from attest.core.formats.statement import EvidenceEntry
from attest.core.inventory.inventory import Inventory
from attest.core.measure.baseline import Figure, Tracked, compare

Verdict = Literal["pass", "fail", "inconclusive", "recorded"]
# What the judged figures rest on. `recomputed`: attest worked them out from single items that it
# read, or measured them itself. `retested`: an auditor's own run of drawn items agrees as well.
Basis = Literal["stated", "recomputed", "retested"]

CONTRADICTION = Code(
    "report-contradicts-itself",
    "fail",
    "A report claims a figure or a flag that its own raw numbers do not give.",
    "Write the report again with its tool, and do not edit it.",
)
STAND_IN = Code(
    "stand-in-backend",
    "inconclusive",
    "The numbers come from a stand-in, not from the model or from real training.",
    "Run it for real. To judge these numbers anyway, list the backend in accept_backends.",
)
CHECK_INSTRUMENT = Code(
    "check-the-instrument",
    "warning",
    "Every item failed, which more often means a broken gauge than a result.",
    "Try the tool on an input whose answer you know.",
)
VOUCHES_FOR_NOTHING = Code(
    "evidence-vouches-for-nothing",
    "warning",
    "The evidence covers nothing of what its kind is about, so it does not satisfy the policy.",
    "Attach a report that does.",
    voids=True,
)
UNKNOWN_RECORD = Code(
    "unknown-record",
    "inconclusive",
    "A signed record has a kind, version or shape that this release does not know.",
    "Please upgrade attest.",
    waivable=False,
)


@dataclass(frozen=True)
class Baseline:
    """An authentic earlier passport, as the rules see it."""

    # Its evidence that is trusted, complete and about its weights. Only this sets a bar.
    counted: Sequence["Record"]
    # All its evidence, each with the digest of its original. None of it is about other weights.
    offered: Sequence[tuple[str, "Record"]]
    # The files that differ between the two models, other than documents and training state.
    changed: Sequence[str]

    def compare(self, record: "Record", tracked: Sequence[Tracked]) -> tuple[int, list[Reason]]:
        """Hold a record's figures against this release's, as `baseline.compare` does."""
        # The weights are unchanged, so do not compare a report with itself.
        if not self.changed and record in self.counted:
            return len(tracked), []
        runs = [run for run in self.counted if run.kind == record.kind]
        return compare((figure for run in runs for figure in run.figures()), tracked)


@dataclass(frozen=True)
class Context:
    """All that a rule may look at besides its record. `inventory` is None under `check`."""

    policy: Policy
    inventory: Inventory | None = None
    embedded: Mapping[Embedded, EmbeddedCheck] = field(default_factory=dict)
    # When the record was signed, if it has been.
    signed: datetime | None = None
    baseline: Baseline | None = None
    release: Release | None = None
    # The digests of the reports of runs that the passport holds, which are therefore not lost.
    held: Container[str] = ()
    # The number of samples that the record's signer declares. A count in the record prevails.
    samples: int | None = None


@dataclass(frozen=True)
class Judgement:
    """A record under a policy. `reasons` holds warnings too; the verdict follows from them."""

    summary: str
    facts: Mapping[str, JsonValue] = field(default_factory=dict)
    reasons: Sequence[Reason] = ()
    # The verdict if no reason stands against it. It is "recorded" if it could not have failed.
    unopposed: Literal["pass", "recorded"] = "pass"
    # Whether max_regression applies. That satisfies `require` in a first release too.
    tracked: bool = False
    # Whether the record shows that every judged figure was worked out from single items.
    recomputed: bool = False

    @property
    def void(self) -> Reason | None:
        """The warning that says why it vouches for nothing, if there is one."""
        return next((reason for reason in self.reasons if CODES[reason.code].voids), None)

    @property
    def verdict(self) -> Verdict:
        """The worst effect among the reasons or, with only warnings, `unopposed`."""
        effects = {reason.effect for reason in self.reasons}
        if "fail" in effects:
            return "fail"
        unopposed = "recorded" if self.void else self.unopposed
        return "inconclusive" if effects - {"warning"} else unopposed


_Kind = TypeVar("_Kind", bound="Record")


@dataclass(frozen=True)
class Later(Generic[_Kind]):
    """A pass that supersedes other evidence, with the packages that its endorsement lists."""

    record: _Kind
    packages: Sequence[Package] = ()


class Record(Frozen):
    """One piece of evidence in attest's own schema: raw numbers and claims, never a verdict.

    Subclasses pin `kind` and `version` to literals.
    """

    # What reports call the kind, and what to do when it is required and missing.
    heading: ClassVar[str] = ""
    remedy: ClassVar[str | None] = None
    # Its table in the policy, if it has one.
    rules: ClassVar[type[Rules] | None] = None
    # False for what is only kept and listed. That satisfies `require`, and does not age by default.
    measures: ClassVar[bool] = True
    # False for a measurement that stays true, as one of data that is named by digest does.
    ages: ClassVar[bool] = True
    # Whether it speaks of single files, and so is bound by naming any of them.
    per_file: ClassVar[bool] = False

    kind: str
    version: int
    producer: str = "unknown"
    producer_version: str | None = None
    created: Time | None = None
    # Illustrative numbers. Every output labels them, and they are a stand-in.
    sample: bool = False
    # What the producer examined, where it says so: the whole model, or files by path.
    model_digest: Digest | None = None
    file_digests: dict[str, Digest] = {}
    # No part of the record: its passport says this.
    _data: Declared = PrivateAttr(Declared())

    def on(self, data: Declared) -> Self:
        """The record, with figures that know which of the declared data they rest on."""
        copy = self.model_copy()
        copy._data = data
        return copy

    def for_risks(self, policy: Policy) -> Self:
        """The record as a test of a systemic risk, in which a higher score may well be worse."""
        return self

    def limited(self, policy: Policy) -> set[str]:
        """The names of its figures that are under a limit which could be missed."""
        return set()

    def judge(self, context: Context) -> Judgement:
        """Recompute the result from the raw numbers, under the policy."""
        raise NotImplementedError

    def as_stated(self) -> Self:
        """It without any claim that attest read its items, which only a reader may make."""
        return self

    @classmethod
    def judge_together(cls, records: Sequence[Self], context: Context) -> list[Reason]:
        """Rules over all of a passport's evidence of this kind that counts."""
        return []

    def is_put_right(self, reason: Reason, later: Sequence[Later[Self]]) -> bool:
        """Whether `later` shows that what failed has been replaced, and not just measured again."""
        return False

    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> Sequence[str]:
        """The subjects of `reason` that the `later` records, which supersede this, leave out."""
        return ()

    def figures(self) -> Sequence[Figure]:
        """What it measured on the weights. A kind that has none may serve several releases."""
        return ()

    @property
    def named_model(self) -> str | None:
        """What the report calls the model that it is about."""
        return getattr(self, "model", None)

    def lists_every_file(self) -> bool:
        """Whether `file_digests` claims to be the whole model."""
        return False

    def embedded(self) -> Sequence[Embedded]:
        """Signed statements inside this record. Their checks arrive in `Context.embedded`."""
        return ()


class UnknownRecord(Record):
    """A signed record that this release cannot read."""

    problem: str

    @override
    def judge(self, context: Context) -> Judgement:
        return Judgement("Not understood by this release", reasons=[UNKNOWN_RECORD(self.problem)])


@dataclass(frozen=True)
class Evidence:
    """One piece of evidence with its record parsed, ready to be judged."""

    entry: EvidenceEntry
    record: Record
    withheld: bool = False
    run: Run | None = None

    @property
    def tied_by(self) -> Run | None:
        """The run that wrote it, if that run tied it to the weights."""
        return self.run if self.run and self.run.ties(self.entry.original) else None


def record_type(kind: str) -> type[Record] | None:
    """The class of a kind's records, or None for a kind that this release does not know."""
    return load_kind(kind) if kind in KINDS else None


def parse_record(kind: str, data: bytes) -> Record:
    """Read a signed record. One that this release does not know can never pass."""
    model = record_type(kind)
    if model is None:
        problem = f"This release does not know the kind {kind!r}."
    else:
        try:
            record = model.model_validate_json(data)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"])) or "shape"
            problem = f"This release does not know this {kind} record's {place}."
        else:
            if {"kind", "version"} <= record.model_fields_set:
                return record
            problem = "The record does not name its kind and version."
    return UnknownRecord(kind=kind, version=0, problem=problem)


def matches_to_rounding(claimed: float, recomputed: float) -> bool:
    """Whether a claim could be the recomputed figure, printed with two or more decimals."""
    slack = 0.005 if round(claimed, 2) == claimed else 0.001
    return abs(claimed - recomputed) <= slack + 1e-9
