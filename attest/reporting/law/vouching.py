"""Who stands behind a piece of evidence, besides whoever released the model.

Only a signer whom the verifier's policy names can, since anyone can make a second key.
"""

from attest.core.decision.results import Item, Verification
from attest.core.formats.replies import Review


def other_party(item: Item, result: Verification) -> str | None:
    """The name of whoever supplied the evidence, if they are trusted and release no models."""
    signer = next(
        (one.signer for one in result.endorsements if one.digest == item.endorsement), None
    )
    if signer is None or not item.counts or "release" in signer.roles:
        return None
    return None if signer.is_same_as(result.signer) else signer.name


def reviews(item: Item, result: Verification) -> list[Review]:
    """The reviews of a document that count."""
    return [
        review
        for endorsement in result.endorsements
        if (review := endorsement.review) and endorsement.counts and endorsement.signer.name
        if item.kind == "document" and review.document == item.sha256
    ]


def as_reviewed(item: Item, result: Verification) -> Item:
    """The item, offered also for whatever it was reviewed for."""
    provisions, points = list(item.provisions), list(item.points)
    for review in reviews(item, result):
        provisions += review.provisions
        points += review.points
    offer = {"provisions": tuple(dict.fromkeys(provisions)), "points": tuple(dict.fromkeys(points))}
    return item.model_copy(update=offer)
