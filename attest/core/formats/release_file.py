"""`attest.toml`: the release description as its signer writes it."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self, get_args

from pydantic import AliasChoices, Field, field_validator, model_validator

from attest.core.common import limits
from attest.core.common.base import Frozen, Text, added
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.formats.datasets import Role
from attest.core.formats.exclusions import normalise
from attest.core.formats.release import MOST_SAMPLES, KnownGap, Offer, Phase, Release
from attest.core.formats.system import Hosted

_Article15 = Literal[
    "15(1)", "15(2)", "15(3)", "15(4)-1", "15(4)-2", "15(4)-3", "15(5)-1", "15(5)-2", "15(5)-3"
]
_Article53 = Literal["53(1)(a)", "53(1)(b)", "53(1)(c)", "53(1)(d)"]
_Article55 = Literal["55(1)(a)", "55(1)(b)", "55(1)(c)", "55(1)(d)", "55(2)", "55(3)"]
# What a signer may write. A signed statement holds any id, since later releases know more.
Provision = Literal[_Article15, _Article53, _Article55]
PROVISIONS: tuple[Provision, ...] = get_args(Provision)
# The four that the Code of Practice names, in its Appendix 1.4.
Risk = Literal["cbrn", "loss-of-control", "cyber-offence", "harmful-manipulation"]
# Annex and point. Annex XI has its section between them.
Point = Literal[
    "IV.1(a)", "IV.1(b)", "IV.1(c)", "IV.1(d)", "IV.1(e)", "IV.1(f)", "IV.1(g)", "IV.1(h)",
    "IV.2(a)", "IV.2(b)", "IV.2(c)", "IV.2(d)", "IV.2(e)", "IV.2(f)", "IV.2(g)", "IV.2(h)", "IV.3",
    "IV.4", "IV.5", "IV.6", "IV.7", "IV.8", "IV.9", "XI.1.1(a)", "XI.1.1(b)", "XI.1.1(c)",
    "XI.1.1(d)", "XI.1.1(e)", "XI.1.1(f)", "XI.1.2(a)", "XI.1.2(b)", "XI.1.2(c)", "XI.1.2(d)",
    "XI.1.2(e)", "XI.2.1", "XI.2.2", "XI.2.3", "XII.1(a)", "XII.1(b)", "XII.1(c)", "XII.1(d)",
    "XII.1(e)", "XII.1(f)", "XII.1(g)", "XII.1(h)", "XII.2(a)", "XII.2(b)", "XII.2(c)",
]  # fmt: skip

_MOVING_NAME = re.compile(r"(?<![a-z])(latest|auto)$")
# A version with no digit, a range or a blank, or a word that providers use for whatever is newest.
_MOVING_VERSION = re.compile(
    r"^\D*$|[^\w.:/@-]|[.-]x+(?![a-z0-9])|(?<![a-z])stable$"
    r"|(?<![a-z])(latest|newest|current|nightly|default|auto|main|master|head|prod(uction)?)(?![a-z])"
)


class _WrittenGap(KnownGap):
    provision: Provision


class OfferedEvidence(Offer):
    """An entry of `[[evidence]]`: a report, or a folder of them."""

    provisions: tuple[Provision, ...] = ()
    risks: tuple[Risk, ...] = added(())
    points: tuple[Point, ...] = added(())
    #: The file, or a folder of reports such as the `--out` of `attest run`.
    path: Text

    @model_validator(mode="after")
    def _has_risks_for_its_phase(self) -> Self:
        if self.phase and not self.risks:
            raise ValueError("`phase` is for a test of a systemic risk, so name its `risks`")
        return self


class OfferedDocument(OfferedEvidence):
    """An entry of `[[documents]]`: a file that is kept, and not judged unless it is a report."""

    #: Its title. By default that is its file name.
    title: Text | None = None


class OfferedDataset(Frozen):
    """An entry of `[[datasets]]`. What it leaves out comes from its Croissant file."""

    #: What the data was used for.
    role: Role
    #: A file or a folder. Its digest is signed, and neither its path nor its content.
    path: Text | None = None
    #: A Croissant file that describes it, beside `path` or in place of it.
    croissant: Text | None = None
    #: What evidence calls it. By default that is the last part of `path`, without its suffix.
    name: Text | None = None
    #: Where it comes from.
    source: Text | None = None
    #: On what terms it is used.
    licence: Text | None = None
    #: Another spelling of `licence`.
    license: Text | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not (self.path or self.croissant):
            raise ValueError("give the data's `path`, or a Croissant file as `croissant`")
        if self.licence and self.license:
            raise ValueError("give `licence` or `license`, and not both")
        return self


class OfferedComponent(Frozen):
    """An entry of `[[components]]`: a signed model elsewhere, or one in the system's folder."""

    #: The signed model's folder, file or URL.
    path: Text
    #: What policies call it. By default that is its path in the system, or the path's last part.
    name: Text | None = None
    #: What it does in the system.
    role: Text | None = None


class _WrittenHosted(Hosted):
    @field_validator("version", mode="before")
    @classmethod
    def _as_text(cls, version: object) -> object:
        return str(version) if type(version) is int else version

    @model_validator(mode="after")
    def _is_pinned(self) -> Self:
        name, version = self.name.strip().lower(), self.version.strip().lower()
        if _MOVING_NAME.search(name) or _MOVING_VERSION.search(version):
            raise ValueError(
                f"{self.label} is a moving alias or a range, and may come to mean another model. "
                "Give the dated or numbered version that was evaluated, such as 2024-08-06"
            )
        return self


class ReleaseFile(Release):
    """`attest.toml`. Paths are relative to the file."""

    #: The last release, by the path or URL of the model or its passport, or `none` for a first
    #: release. `--baseline` prevails.
    baseline: Text | None = None
    gaps: tuple[_WrittenGap, ...] = ()
    #: Globs, from the model's top folder, of files to leave unsigned.
    exclude: tuple[Text, ...] = ()
    evidence: tuple[OfferedEvidence, ...] = ()
    documents: tuple[OfferedDocument, ...] = ()
    datasets: tuple[OfferedDataset, ...] = ()  # type: ignore[assignment]
    components: Annotated[tuple[OfferedComponent, ...], Field(max_length=limits.COMPONENTS)] = ()
    hosted: Annotated[tuple[_WrittenHosted, ...], Field(max_length=limits.COMPONENTS)] = ()
    #: The source of a third party's model that is taken in unchanged, such as `hf://ORG/NAME`.
    upstream: Text | None = None  # type: ignore[assignment]
    licence: Text | None = Field(default=None, validation_alias=AliasChoices("licence", "license"))

    @model_validator(mode="after")
    def _has_each_model_once(self) -> Self:
        if len({model.label for model in self.hosted}) < len(self.hosted):
            raise ValueError("[[hosted]] lists one model twice; give all its roles in one entry")
        return self

    def release(self) -> Release:
        """The part that gets signed as the release description, less what signing looks up."""
        fields = Release.model_fields.keys() - {"datasets", "upstream"}
        said = {field: getattr(self, field) for field in fields}
        hosted = tuple(Hosted(**dict(model)) for model in self.hosted)
        said.update(hosted=hosted)
        return Release(**said)


def declared(
    names: Sequence[str],
    samples: int | None,
    provisions: Sequence[str] = (),
    by: Sequence[str] = (),
    *,
    dataset: str | None = None,
    risks: Sequence[str] = (),
    phase: Phase | None = None,
) -> Offer:
    """What --model-name, --samples, --provision and the like say about the reports."""
    if samples is not None and not 1 <= samples <= MOST_SAMPLES:
        raise InputError(f"--samples is {samples}.", f"Give a count from 1 to {MOST_SAMPLES:,}.")
    if not all(name.strip() for name in names):
        raise InputError("--model-name is empty.", "Give the name that the report uses.")
    if not all(column.strip() for column in by):
        raise InputError("--by is empty.", "Give the name of the column that holds the groups.")
    if dataset is not None and not dataset.strip():
        raise InputError("--dataset is empty.", "Give the name of a declared data set.")
    return Offer(
        aliases=tuple(map(encodable, names)),
        samples=samples,
        provisions=tuple(provisions),
        risks=tuple(risks),
        phase=phase,
        dataset=dataset and encodable(dataset),
        by=tuple(map(encodable, by)),
    )


def signed_exclusions(patterns: Sequence[str]) -> tuple[str, ...]:
    """The signer's globs as they are signed."""
    for pattern in patterns:
        if not normalise(pattern) or pattern.startswith("/") or ".." in pattern.split("/"):
            raise InputError(
                f"The exclusion {pattern!r} does not name anything inside the model.",
                "Write a glob relative to the model's folder, such as logs/ or *.tmp.",
            )
    return tuple(dict.fromkeys(patterns))
