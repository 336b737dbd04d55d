"""How much of a table became evidence."""

from attest.core.common.base import Count, Frozen
from attest.core.common.text import plural


class Rows(Frozen):
    """The rows that were read, and those that were set aside, by the reason."""

    read: Count
    set_aside: dict[str, Count]

    @property
    def label(self) -> str:
        """The counts, for people."""
        return f"{plural(self.read, 'row')} read, {sum(self.set_aside.values()):,} set aside"
