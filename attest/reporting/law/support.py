"""How a report cites each piece of evidence, and what that evidence counts for."""

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Literal, Self, TypeVar, get_args

from pydantic import Field

from attest.core.common.base import Frozen, added
from attest.core.common.text import plural, shorten, some
from attest.core.decision.judging import STALE
from attest.core.decision.results import Item
from attest.core.evidence.record import VOUCHES_FOR_NOTHING, Record, record_type
from attest.reporting.law.caveats import CAVEATS, OTHER_MODEL, Caveat

T = TypeVar("T")

# The most important comes first. Only `supports` can make a provision's evidence present.
# `unjudged` is for a complete result that has no threshold.
Bearing = Literal[
    "adverse", "supports", "stale", "inconclusive", "unjudged", "before-mitigation", "not-counted"
]
_BEARINGS: tuple[Bearing, ...] = get_args(Bearing)
_CaveatName = Annotated[str, Field(json_schema_extra={"enum": [*CAVEATS]})]


def by_reference(evidence: Iterable[T]) -> dict[str, T]:
    """A verification's evidence under the numbers that a report cites it by: E1, E2 and so on."""
    return {f"E{number}": piece for number, piece in enumerate(evidence, 1)}


def bearing(item: Item, incomplete: Collection[str] = ()) -> Bearing:
    """What evidence counts for. A waiver changes nothing here, as it changes no measurement.

    `incomplete` names the kinds whose evidence, taken together, leaves something unexamined.
    """
    if item.standing == "untrusted":
        return "not-counted"
    if item.verdict == "fail":
        return "adverse"
    if item.standing in ("not-permitted", "outdated", "superseded"):
        return "not-counted"
    if item.verdict == "inconclusive":
        only_old = all(reason.code == STALE.name for reason in item.reasons)
        return "stale" if only_old else "inconclusive"
    if any(warning.code == VOUCHES_FOR_NOTHING.name for warning in item.warnings):
        return "inconclusive"
    if item.phase:
        return item.phase
    if item.verdict == "recorded" and (record_type(item.kind) or Record).measures:
        return "unjudged"
    return "inconclusive" if item.kind in incomplete else "supports"


class Link(Frozen):
    """Evidence under a provision. `E1` is the first item of the verification's `evidence`."""

    evidence: str
    bearing: Bearing
    # Why its support is too weak to rely on.
    caveats: tuple[_CaveatName, ...] = added(())

    @classmethod
    def of(cls, ref: str, bearing: Bearing, caveats: Iterable[Caveat]) -> Self:
        """A link that keeps its caveats only if it gives support."""
        names = tuple(caveat.name for caveat in caveats if bearing == "supports")
        return cls(evidence=ref, bearing=bearing, caveats=names)

    def has(self, *caveats: Caveat) -> bool:
        """Whether it has any of these caveats."""
        return any(caveat.name in self.caveats for caveat in caveats)

    @property
    def remark(self) -> str:
        """Its first caveat, in a few words."""
        return CAVEATS[self.caveats[0]].brief if self.caveats else ""


def distinct(links: Iterable[Link]) -> list[Link]:
    """Each piece of evidence once, with its most important bearing, and in that order."""
    kept: dict[str, Link] = {}
    for link in sorted(links, key=lambda link: _BEARINGS.index(link.bearing)):
        kept.setdefault(link.evidence, link)
    return list(kept.values())


def refs(links: Iterable[Link], bearing: Bearing) -> list[str]:
    """The numbers of the evidence that has this bearing, each once."""
    return list(dict.fromkeys(link.evidence for link in links if link.bearing == bearing))


class Shortfall(Frozen):
    """All the evidence that has one caveat, in a line for page one."""

    code: _CaveatName
    text: str
    evidence: tuple[str, ...]

    @property
    def caveat(self) -> Caveat:
        """The catalogue's entry for its code."""
        return CAVEATS[self.code]


def shortfalls(
    caveats: Mapping[str, Collection[Caveat]], items: Mapping[str, Item]
) -> tuple[Shortfall, ...]:
    """One line for each caveat that some evidence has, the most serious first."""
    lines = []
    for caveat in CAVEATS.values():
        if evidence := [ref for ref, own in caveats.items() if caveat in own]:
            shown = list(evidence)
            if caveat is OTHER_MODEL and (model := items[evidence[0]].model):
                shown[0] += f" ({shorten(model, 32)})"
            listed = some(shown, 3 if caveat is OTHER_MODEL else 5)
            text = f"{caveat.meaning.removesuffix('.')}: {listed}."
            lines.append(Shortfall(code=caveat.name, text=text, evidence=tuple(evidence)))
    return tuple(lines)


class Tied(Frozen):
    """The results on the model, by what says that they concern these weights."""

    by_digest: tuple[str, ...]
    declared: tuple[str, ...]
    mismatch: tuple[str, ...]
    text: str


def tied(items: Mapping[str, Item]) -> Tied:
    """Sort the results that count by how they are tied to the weights."""
    results = {
        ref: item.binding
        for ref, item in items.items()
        if item.kind not in ("document", "sbom", "attempt") and item.counts and not item.phase
    }
    by_digest, declared, mismatch = (
        tuple(ref for ref, binding in results.items() if binding in wanted)
        for wanted in (("digest",), ("declared", "unchecked"), ("mismatch",))
    )
    count = f"{len(by_digest)} of {plural(len(results), 'result')}"
    sentences = [f"Tied to these weights by digest: {count}."]
    if declared:
        sentences.append(f"On the signer's word alone: {some(declared, 4)}.")
    if mismatch:
        sentences.append(f"About other weights: {some(mismatch, 4)}.")
    text = " ".join(sentences) if results else "No result that counts is in the passport."
    return Tied(by_digest=by_digest, declared=declared, mismatch=mismatch, text=text)
