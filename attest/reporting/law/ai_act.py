"""The map in `ai_act.toml` as frozen types, and which of its articles and provisions apply."""

from datetime import date
from functools import cache
from importlib.resources import files
from typing import Literal

from attest.core.common.base import Frozen
from attest.core.common.parsing import parse_toml
from attest.core.common.validation import validate
from attest.core.evidence.registry import Kind
from attest.core.formats.release import AiAct, Classification, Threat
from attest.core.formats.release_file import Point, Provision, Risk

Declaration = Literal["learns_after_release", "verifier_in_system", "reward_in_system"]


class Part(Frozen):
    """One thing that a provision calls for, and the evidence that can bear on it."""

    name: str
    step: str
    # `kinds` always bear on it. `offered` do when the signer offers them for the provision.
    kinds: tuple[Kind, ...] = ()
    offered: tuple[Kind, ...] = ()
    # These kinds bear on it only if the signer declares all of these to be true.
    if_declared: dict[Kind, tuple[Declaration, ...]] = {}
    threat: Threat | None = None
    # These reason codes count against it, though a pass of their evidence shows nothing about it.
    findings: tuple[str, ...] = ()
    compares_accuracy: bool = False
    # Without it, no other part makes the provision's evidence present.
    essential: bool = False
    # Documents offered for a point of this annex bear on it, and no point may be blank.
    annex: str = ""
    # Only tests of a named systemic risk support it, and each risk needs two.
    before_and_after: bool = False

    @property
    def measurable(self) -> bool:
        """Whether a test could bear on it, so that a document alone does not cover it."""
        tests = {*self.kinds, *self.offered} - {"document"}
        return bool(tests or self.threat or self.compares_accuracy)


class Duty(Frozen):
    """One provision: what it asks, and the parts that its evidence falls into."""

    id: Provision
    citation: str
    title: str
    obligation: str
    cannot_show: str = ""
    parts: tuple[Part, ...] = ()
    context: tuple[Kind, ...] = ()
    context_note: str = ""
    annexes: tuple[str, ...] = ()
    code_of_practice: str = ""
    no_duty: str = ""
    optional: str = ""
    only_if_learning: bool = False
    unless_open: bool = False
    # A test counts only for the systemic risks that it is offered for.
    by_risk: bool = False
    # A deadline of a serious incident that was missed counts against it.
    incidents: bool = False


class Article(Frozen):
    """One article: whom it binds and from when, with its provisions."""

    id: str
    title: str
    binds: str
    note: str
    dates: str
    starts: dict[Classification, date]
    # Why it does not bind a classification that it might seem to.
    outside: dict[Classification, str] = {}
    older_models_from: date | None = None
    provisions: tuple[Duty, ...]


class AnnexPoint(Frozen):
    """One point of an annex, and what in a passport can bear on it."""

    id: Point
    title: str
    kinds: tuple[Kind, ...] = ()
    provisions: tuple[Provision, ...] = ()
    declared: tuple[str, ...] = ()
    # It is asked only of a model with systemic risk.
    systemic: bool = False


class Annex(Frozen):
    """An annex on documentation. It applies when the provision that it goes with does."""

    id: str
    title: str
    with_provision: Provision
    points: tuple[AnnexPoint, ...]


class Pointer(Frozen):
    """Where some kinds of evidence belong in the technical file, and in other frameworks."""

    topic: str
    kinds: tuple[Kind, ...]
    annex_iv: str
    annex_xi: str = ""
    iso_42001: str
    nist_ai_rmf: str


class Edition(Frozen):
    """Which map this is, and which text of the law it follows."""

    version: str
    law: str
    legal_version: str
    checked_on: date
    source: str
    standards: str
    retention_years: int
    technical_file: tuple[Pointer, ...]


class Law(Edition):
    """The whole map, from kinds of evidence to provisions and annexes."""

    on_a_threat: tuple[Kind, ...]
    left_out: tuple[str, ...]
    incomplete: dict[str, Kind]
    risks: dict[Risk, str]
    articles: tuple[Article, ...]
    annexes: tuple[Annex, ...]

    def edition(self) -> Edition:
        """The part of the map that a report repeats."""
        return Edition(**{field: getattr(self, field) for field in Edition.model_fields})


@cache
def load_law() -> Law:
    """Read and validate the map that ships with attest."""
    text = files("attest.reporting.law").joinpath("ai_act.toml").read_text("utf-8")
    return validate(Law, parse_toml(text, "ai_act.toml"), "ai_act.toml")


class Applicability(Frozen):
    """Whether an article or an annex applies to a release, and why."""

    state: Literal["applies", "does-not-apply", "undetermined"]
    explanation: str
    applies_from: date | None = None


def undeclared(declared: AiAct) -> str:
    """Which of the role and the classification the signer left out, or an empty string."""
    given = {"role": declared.role, "classification": declared.classification}
    return " or ".join(name for name, value in given.items() if not value)


def applicability(article: Article, declared: AiAct, today: date) -> Applicability:
    """Whether an article applies, and from when. This follows the signer's declarations alone."""
    if absent := undeclared(declared):
        return Applicability(
            state="undetermined",
            explanation=f"The signer declared no {absent}, so this report cannot say whether the "
            "article applies. It is shown in case it does.",
        )
    starts = [article.starts[name] for name in declared.classification if name in article.starts]
    if not starts:
        why = (article.outside[name] for name in declared.classification if name in article.outside)
        usual = f"It binds {article.binds}."
        return Applicability(state="does-not-apply", explanation=next(why, usual))
    if declared.role != "provider":
        return Applicability(
            state="does-not-apply",
            explanation=f"The signer declared the role of {declared.role}, and these duties fall "
            "on the provider. Rebranding or substantially changing a product can make one its "
            "provider.",
        )
    start, placed = min(starts), declared.placed_on_market
    if article.older_models_from and placed and placed < start:
        start = article.older_models_from
    when = f"has applied since {start}" if start <= today else f"will apply from {start}"
    return Applicability(
        state="applies",
        explanation=f"On the role and classification that the signer declared, it {when}.",
        applies_from=start,
    )


def exemption(duty: Duty, article: Applicability, declared: AiAct) -> str:
    """Why a provision asks nothing of this release, or an empty string if it does ask."""
    if duty.no_duty:
        return duty.no_duty
    if article.state == "does-not-apply":
        return "The article does not apply, on the signer's declaration."
    if duty.only_if_learning and declared.learns_after_release is False:
        return "The signer declared that the system does not learn after release."
    ordinary = "gpai" in declared.classification and not has_systemic_risk(declared)
    if duty.unless_open and declared.open_licence and ordinary:
        return "The signer declared an open licence and no systemic risk (Article 53(2))."
    return ""


def has_systemic_risk(declared: AiAct) -> bool:
    """Whether the signer declared a general-purpose model with systemic risk."""
    return "gpai-systemic-risk" in declared.classification


def retain_until(declared: AiAct, years: int) -> date | None:
    """When retention ends, counted from the later of marketing and putting into service."""
    placed = max(filter(None, (declared.placed_on_market, declared.put_into_service)), default=None)
    if placed is None or placed.year + years > date.max.year:
        return None
    if (placed.month, placed.day) == (2, 29):
        placed = date(placed.year, 3, 1)
    return placed.replace(year=placed.year + years)
