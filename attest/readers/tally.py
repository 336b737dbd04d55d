"""A reader's account of a table: the rows that it read, and all that it did not."""

from collections import Counter
from dataclasses import dataclass, field

from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, shorten, some
from attest.core.formats.rows import Rows

SET_ASIDE = Code(
    "rows-set-aside", "note", "Some rows, columns or keys of a table of results were not read."
)
_NAMES_SHOWN = 6


@dataclass
class Tally:
    """It stays out of the record, so that a title or a comment changes no record's digest."""

    rows: int = 0
    # How many of those rows were set aside, by the reason.
    aside: Counter[str] = field(default_factory=Counter)
    # The columns and keys that were not read, each with the reason.
    unread: dict[str, str] = field(default_factory=dict)
    # The first row that takes several lines, which two stray quotes can bring about.
    long_row: str | None = None
    # What else the reader has to say about the file.
    remarks: list[Reason] = field(default_factory=list)

    def skip(self, why: str, rows: int = 1) -> None:
        """Count rows that are set aside as soon as they are seen."""
        self.rows += rows
        self.aside[why] += rows

    def counts(self) -> Rows | None:
        """What a passport keeps of it. None if the report is no table."""
        aside = dict(sorted((+self.aside).items()))
        return Rows(read=self.rows - self.aside.total(), set_aside=aside) if self.rows else None

    def notes(self, name: str) -> list[Reason]:
        """A note that says what was not read, if anything was not, and the remarks."""
        parts = []
        for why in dict.fromkeys([*+self.aside, *self.unread.values()]):
            names = [shorten(key, 60) for key, own in self.unread.items() if own == why]
            rows = plural(self.aside[why], "row") if self.aside[why] else ""
            parts.append(f"{why} ({': '.join(filter(None, (rows, some(names, _NAMES_SHOWN))))})")
        said = [f"Set aside: {'; '.join(parts)}."] if parts else []
        if self.long_row:
            said.append(f"Quotes make one row of {self.long_row}.")
        return [SET_ASIDE(f"{name}: {' '.join(said)}"), *self.remarks] if said else self.remarks
