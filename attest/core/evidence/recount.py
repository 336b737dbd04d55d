"""A report's summary held against its own single items, and what the judged figures rest on."""

import math
from collections.abc import Iterable, Iterator, Sequence

from attest.core.common.base import Frozen
from attest.core.common.codes import Code, Reason
from attest.core.common.text import shorten, some
from attest.core.evidence.record import CONTRADICTION, matches_to_rounding

PARTLY_STATED = Code(
    "figure-not-recomputed",
    "warning",
    "A figure cannot be worked out from the report's items, so it is taken at the report's word.",
    "Judge a metric that is a mean over the items, or give the predictions as evidence.",
)
ITEMS_MISSING = Code(
    "items-missing",
    "warning",
    "The tool logged every item, but they are not with its summary, which is taken at its word.",
    "Give the whole log, or keep lm-eval's samples_*.jsonl beside its results.",
)


class Recount(Frozen):
    """A figure on which a report's summary and its items differ, if only by rounding."""

    name: str
    stated: float
    found: float

    @property
    def is_rounding(self) -> bool:
        """Whether both are one figure, written with fewer digits or summed in single precision."""
        is_whole = self.stated.is_integer() and self.found.is_integer()
        is_near = not is_whole and math.isclose(self.stated, self.found, rel_tol=1e-5)
        return is_near or matches_to_rounding(self.stated, self.found)


def contradictions(recounts: Iterable[Recount]) -> Iterator[Reason]:
    """A reason for each figure that its items do not give."""
    for recount in recounts:
        if not recount.is_rounding:
            yield CONTRADICTION(
                f"The report gives {recount.stated:.10g} for {shorten(recount.name)}, "
                f"but its own items give {recount.found:.10g}.",
                recount.name,
            )


def partly_stated(names: Sequence[str]) -> list[Reason]:
    """The warning on these judged figures, which are stated in a report that has items."""
    return [PARTLY_STATED(f"Not recomputed: {shorten(some(names))}.")] if names else []
