"""What is said after a release: a review of a document, a serious incident, a finding."""

from datetime import date
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from attest.core.common.base import Digest, Frozen, Text, added

Category = Literal[
    "critical-infrastructure",
    "widespread-infringement",
    "cybersecurity",
    "death",
    "health",
    "fundamental-rights",
    "property",
    "environment",
]
CATEGORIES: tuple[Category, ...] = get_args(Category)
# Article 73 is for high-risk systems, and the Code of Practice for models with systemic risk.
Regime = Literal["article-73", "code-of-practice"]
# Measure 9.2 of that Code, in its order. Its fourth point, the model, is the passport's subject.
Detail = Literal[
    "dates", "harm", "events", "material", "response", "recommendation", "root-cause", "patterns"
]
DETAILS: tuple[Detail, ...] = get_args(Detail)
# The bounds leave room to add any period.
FIRST_DAY = date(1970, 1, 1)
Day = Annotated[date, Field(ge=FIRST_DAY, lt=date(9000, 1, 1))]


class Review(Frozen):
    """A named person has read a document, and holds that it answers these provisions and points."""

    person: Text
    role: Text
    # The SHA-256 of the document's bytes, and its file's name.
    document: Digest
    name: Text
    provisions: tuple[Text, ...] = added(())
    points: tuple[Text, ...] = added(())

    @property
    def summary(self) -> str:
        """What it says, in one line."""
        purposes = ", ".join((*self.provisions, *self.points))
        return f"{self.person}, {self.role}: reviewed {self.name} for {purposes}"


class Incident(Frozen):
    """One statement about a serious incident. All of it is public, and so it holds no details."""

    step: Literal["record", "update", "resolve", "final"]
    # The digest of the endorsement that recorded the incident, which is the incident's id.
    of: Digest | None = added(None)
    title: Text | None = added(None)
    category: Category | None = added(None)
    aware: Day | None = added(None)
    regimes: tuple[Regime, ...] = added(())
    # The day on which, as its signer says, a report went to the authority.
    reported: Day | None = added(None)
    resolved: Day | None = added(None)
    # The digest of the private file with the text of the details, and which of them it gives.
    account: Digest | None = added(None)
    details: tuple[Detail, ...] = added(())

    @model_validator(mode="after")
    def _fits_its_step(self) -> Self:
        is_first = self.step == "record"
        if is_first and not (self.title and self.category and self.aware and self.regimes):
            raise ValueError("the record of an incident has a title, category, aware and regimes")
        if is_first == bool(self.of) or (self.step == "resolve") != bool(self.resolved):
            raise ValueError("each later step has `of`, and only `resolve` has `resolved`")
        if (self.step == "final" and not self.reported) or bool(self.account) != bool(self.details):
            raise ValueError("`final` has `reported`, and `account` goes with `details`")
        return self

    @property
    def summary(self) -> str:
        """What it says, in one line."""
        report = "final report" if self.step == "final" else "report"
        said = [
            self.title,
            self.category,
            f"known since {self.aware}" * bool(self.aware),
            f"resolved on {self.resolved}" * bool(self.resolved),
            f"gives {', '.join(self.details)}" * bool(self.details),
            f"says that a {report} was sent on {self.reported}" * bool(self.reported),
        ]
        return f"on {(self.of or '')[:12]}: " * bool(self.of) + "; ".join(filter(None, said))


class Finding(Frozen):
    """A point that someone raises about a release, an answer to it, or its closing."""

    step: Literal["raise", "answer", "close"]
    # The digest of the endorsement that raised the finding, which is the finding's id.
    of: Digest | None = added(None)
    person: Text
    text: Text
    provision: Text | None = added(None)
    # The record of the evidence that it is about.
    evidence: Digest | None = added(None)

    @model_validator(mode="after")
    def _fits_its_step(self) -> Self:
        if (self.step == "raise") == bool(self.of):
            raise ValueError("an answer and a closing have `of`, and the finding itself has none")
        return self

    @property
    def summary(self) -> str:
        """What it says, in one line."""
        verb = {"raise": "raises", "answer": "answers", "close": "closes"}[self.step]
        about = (self.of or "")[:12] or "a point" + f" on {self.provision}" * bool(self.provision)
        return f"{self.person} {verb} {about}: {self.text}"
