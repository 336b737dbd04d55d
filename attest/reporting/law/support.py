"""What one piece of evidence counts for, wherever it is cited."""

from collections.abc import Collection
from typing import Literal

from attest.core.decision.judging import STALE
from attest.core.decision.results import Item
from attest.core.evidence.record import VOUCHES_FOR_NOTHING, Record, record_type

# Only `supports` can make a provision's evidence present. `unjudged`: complete, with no threshold.
Bearing = Literal["adverse", "supports", "stale", "inconclusive", "unjudged", "not-counted"]


def reference(position: int) -> str:
    """How a report cites the evidence at this position in the verification."""
    return f"E{position + 1}"


def bearing(item: Item, incomplete: Collection[str] = ()) -> Bearing:
    """`incomplete` names kinds whose evidence, taken together, leaves something unexamined.

    A waiver lets a model through a gate. It does not change what was measured, so it changes
    nothing here.
    """
    if item.standing == "untrusted":
        return "not-counted"
    if item.verdict == "fail":
        return "adverse"
    if item.standing in ("not-permitted", "superseded"):
        return "not-counted"
    if item.verdict == "inconclusive":
        only_old = all(reason.code == STALE.name for reason in item.reasons)
        return "stale" if only_old else "inconclusive"
    if any(warning.code == VOUCHES_FOR_NOTHING.name for warning in item.warnings):
        return "inconclusive"
    if item.verdict == "recorded" and (record_type(item.kind) or Record).measures:
        return "unjudged"
    return "inconclusive" if item.kind in incomplete else "supports"
