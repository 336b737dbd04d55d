"""The map in `ai_act.toml`, as frozen types."""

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
    kinds: tuple[Kind, ...] = ()
    offered: tuple[Kind, ...] = ()
    # Kinds that bear on it only if the signer declares all of these to be true.
    if_declared: dict[Kind, tuple[Declaration, ...]] = {}
    threat: Threat | None = None
    # Reasons that count against it, from evidence whose pass would show nothing about it.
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
        tests = {*self.kinds, *self.offered} - {"document"}
        return bool(tests or self.threat or self.compares_accuracy)


class Duty(Frozen):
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


class Article(Frozen):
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
    id: Point
    title: str
    kinds: tuple[Kind, ...] = ()
    provisions: tuple[Provision, ...] = ()
    declared: tuple[str, ...] = ()
    # Asked only of a model with systemic risk.
    systemic: bool = False


class Annex(Frozen):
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
    on_a_threat: tuple[Kind, ...]
    incomplete: dict[str, Kind]
    risks: dict[Risk, str]
    articles: tuple[Article, ...]
    annexes: tuple[Annex, ...]

    def edition(self) -> Edition:
        return Edition(**{field: getattr(self, field) for field in Edition.model_fields})


@cache
def load_law() -> Law:
    text = files("attest.reporting.law").joinpath("ai_act.toml").read_text("utf-8")
    return validate(Law, parse_toml(text, "ai_act.toml"), "ai_act.toml")


class Applicability(Frozen):
    state: Literal["applies", "does-not-apply", "undetermined"]
    explanation: str
    applies_from: date | None = None


def undeclared(declared: AiAct) -> str:
    """What the signer left out that applicability turns on, or nothing."""
    given = {"role": declared.role, "classification": declared.classification}
    return " or ".join(name for name, value in given.items() if not value)


def applicability(article: Article, declared: AiAct, today: date) -> Applicability:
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
    """Why a provision asks nothing of this release, or nothing if it does ask."""
    if duty.no_duty:
        return duty.no_duty
    if article.state == "does-not-apply":
        return "The article does not apply, on the signer's declaration."
    if duty.only_if_learning and declared.learns_after_release is False:
        return "The signer declared that the system does not learn after release."
    plain = "gpai" in declared.classification and not systemic(declared)
    if duty.unless_open and declared.open_licence and plain:
        return "The signer declared an open licence and no systemic risk (Article 53(2))."
    return ""


def systemic(declared: AiAct) -> bool:
    return "gpai-systemic-risk" in declared.classification


def retain_until(declared: AiAct, years: int) -> date | None:
    """From the later of its placing on the market and its putting into service."""
    placed = max(filter(None, (declared.placed_on_market, declared.put_into_service)), default=None)
    if placed is None or placed.year + years > date.max.year:
        return None
    if (placed.month, placed.day) == (2, 29):
        placed = date(placed.year, 3, 1)
    return placed.replace(year=placed.year + years)
