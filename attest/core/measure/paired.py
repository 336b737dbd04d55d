"""What was newly broken and newly fixed since the baseline, as results show it."""

from collections.abc import Sequence
from typing import Self

from attest.core.common.base import added
from attest.core.common.text import plural, shorten
from attest.core.formats.paired import Paired
from attest.core.measure.estimate import Estimate


class PairedChange(Paired):
    """The counts, with the change in the share that is right and its paired 95% interval."""

    change: float
    interval: tuple[float, float]
    # The first few, where both originals are at hand. They are never signed or put in a report.
    broken_ids: tuple[str, ...] = added(())
    fixed_ids: tuple[str, ...] = added(())

    @classmethod
    def of(
        cls, counts: Paired, broken_ids: Sequence[str] = (), fixed_ids: Sequence[str] = ()
    ) -> Self:
        """Work out the change from the counts."""
        change = Estimate.of_pairs(counts.fixed, counts.broken, counts.items)
        return cls(
            **dict(counts),
            change=change.value,
            interval=(change.low, change.high),
            broken_ids=tuple(broken_ids),
            fixed_ids=tuple(fixed_ids),
        )

    @property
    def label(self) -> str:
        """The comparison, for people."""
        change, low, high = (f"{100 * share:+.3g}" for share in (self.change, *self.interval))
        return (
            f"{shorten(self.task, 120)}: {self.broken:,} newly broken and {self.fixed:,} newly "
            f"fixed, of {plural(self.items, 'item')} that the baseline has too; {change} points "
            f"(paired 95% interval {low} to {high})"
        ) + f"; {self.unpaired:,} more in only one of the two" * bool(self.unpaired)
