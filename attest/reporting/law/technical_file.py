"""An index of the technical file: what the passport holds on each point. It writes none of it."""

from collections.abc import Collection, Mapping
from typing import Literal

from attest.core.common.base import Frozen
from attest.core.decision.results import Item, Verification
from attest.core.formats.release import Release
from attest.core.formats.release_file import Point
from attest.reporting.law.ai_act import (
    Annex,
    AnnexPoint,
    Applicability,
    Law,
    applicability,
    exemption,
    has_systemic_risk,
)
from attest.reporting.law.caveats import NOT_THIS_MODEL, Caveat
from attest.reporting.law.support import bearing
from attest.reporting.law.vouching import reviews

# `unreviewed`: the passport holds something on the point, and nobody has signed for that.
State = Literal["blank", "unreviewed", "reviewed"]


class PointIndex(Frozen):
    """What the passport holds on one point. Whether that answers it is for a person to say."""

    id: Point
    title: str
    declared: tuple[str, ...]
    documents: tuple[str, ...]
    evidence: tuple[str, ...]
    blank: bool
    state: State
    reviewers: tuple[str, ...]
    # Evidence that is offered for it or is of its kind, but cannot be relied on.
    set_aside: tuple[str, ...]

    @property
    def label(self) -> str:
        """The point's id without its annex, such as `2(d)`."""
        return self.id.partition(".")[2]


class AnnexIndex(Frozen):
    """The points of one annex, with what the passport holds on each."""

    id: str
    title: str
    applicability: Applicability
    # Empty unless the annex applies.
    points: tuple[PointIndex, ...]

    def count(self, state: State) -> int:
        """How many of its points are in this state."""
        return sum(point.state == state for point in self.points)


def index_annexes(
    law: Law,
    result: Verification,
    evidence: Mapping[str, Item],
    caveats: Mapping[str, Collection[Caveat]],
) -> tuple[AnnexIndex, ...]:
    """Index each annex that applies. `caveats` has an entry for all evidence that counts."""
    items = {ref: item for ref, item in evidence.items() if ref in caveats}
    usable = {
        ref
        for ref, item in items.items()
        if NOT_THIS_MODEL.isdisjoint(caveats[ref])
        if bearing(item) not in ("inconclusive", "stale")
    }
    found = []
    for annex in law.annexes:
        applies = _applicability(law, annex, result)
        points = [
            _point(point, result, items, usable)
            for point in annex.points
            if applies.state == "applies"
            if has_systemic_risk(result.release.ai_act) or not point.systemic
        ]
        found.append(
            AnnexIndex(id=annex.id, title=annex.title, applicability=applies, points=tuple(points))
        )
    return tuple(found)


def _applicability(law: Law, annex: Annex, result: Verification) -> Applicability:
    article, duty = next(
        (article, duty)
        for article in law.articles
        for duty in article.provisions
        if duty.id == annex.with_provision
    )
    applies = applicability(article, result.release.ai_act, result.at.date())
    if applies.state == "undetermined":
        why = "Declare a role and a classification to have the annexes indexed."
        return Applicability(state="undetermined", explanation=why)
    if applies.state == "does-not-apply":
        why = f"It goes with Article {article.id}."
    else:
        why = exemption(duty, applies, result.release.ai_act)
    return Applicability(state="does-not-apply", explanation=why) if why else applies


def _point(
    point: AnnexPoint, result: Verification, items: Mapping[str, Item], usable: Collection[str]
) -> PointIndex:
    related = [
        ref
        for ref, item in items.items()
        if point.id in item.points
        or item.kind in point.kinds
        or (item.kind == "document" and not set(point.provisions).isdisjoint(item.provisions))
    ]
    held = [ref for ref in related if ref in usable]
    stated = _statements(result.release)
    declared = tuple(name for name in point.declared if stated[name])
    reviewers = [
        review.person
        for ref in held
        for review in reviews(items[ref], result)
        if point.id in review.points or not set(point.provisions).isdisjoint(review.provisions)
    ]
    return PointIndex(
        id=point.id,
        title=point.title,
        declared=declared,
        documents=tuple(ref for ref in held if items[ref].kind == "document"),
        evidence=tuple(ref for ref in held if items[ref].kind != "document"),
        blank=not (declared or held),
        state="reviewed" if reviewers else "unreviewed" if declared or held else "blank",
        reviewers=tuple(dict.fromkeys(reviewers)),
        set_aside=tuple(ref for ref in related if ref not in usable),
    )


def _statements(release: Release) -> dict[str, bool]:
    """Which keys of `attest.toml` the signer filled in."""
    texts = ("intended_purpose", "provider", "version", "base_model", "changes", "licence")
    figures = release.declared_accuracy
    return {
        **{name: bool((getattr(release, name) or "").strip()) for name in texts},
        "placed_on_market": bool(release.ai_act.placed_on_market),
        "datasets": bool(release.datasets),
        "declared_accuracy": bool(figures),
        "rationale": any((figure.rationale or "").strip() for figure in figures),
    }
