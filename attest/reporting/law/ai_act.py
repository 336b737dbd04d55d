"""The map in `ai_act.toml`, as frozen types."""

from datetime import date
from functools import cache
from importlib.resources import files
from typing import Literal

from attest.core.common.base import Frozen
from attest.core.common.parsing import parse_toml
from attest.core.common.validation import validate
from attest.core.evidence.registry import Kind
from attest.core.formats.release import Classification, Threat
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
