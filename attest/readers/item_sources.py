"""The items of a file, whether it holds predictions or is a tool's log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from attest.core.formats.items import ScoredItem
from attest.core.formats.release import Offer
from attest.readers import item_logs, predictions
from attest.readers.predictions.columns import SPELLINGS, layout_of
from attest.readers.predictions.files import tables
from attest.readers.report_file import ReportFile
from attest.readers.table import bare

# A data frame turns whole numbers into floats on the way.
_WHOLE = re.compile(r"(\d+)\.0+")


@dataclass(frozen=True)
class Items:
    """A file's items, which are read anew each time that they are asked for."""

    path: Path
    # How to read a file of predictions. A log has none.
    offer: Offer | None = None
    has_ids: bool = True
    has_labels: bool = True
    # Whether a grader says what is correct. If not, it is a prediction that equals its label.
    is_graded: bool = True

    @property
    def is_log(self) -> bool:
        """Whether a tool wrote it, so that its predictions are whole replies."""
        return self.offer is None

    def __iter__(self) -> Iterator[ScoredItem]:
        if self.offer is None:
            return item_logs.items(ReportFile(self.path))
        found = predictions.items(self.path, self.offer)
        if self.has_labels:
            return found
        return (item._replace(label=None, correct=None) for item in found)


def id_of(item: ScoredItem) -> str:
    """An item's id, in the form in which two files are matched."""
    return whole[1] if "." in item.id and (whole := _WHOLE.fullmatch(item.id)) else item.id


def items_in(path: Path, offer: Offer) -> Items:
    """The items of a file. A summary has none."""
    source = ReportFile(path, offer=offer.model_copy(update={"by": ()}))
    if not predictions.claims(source):
        return Items(path)
    roles = layout_of(source).roles
    return Items(path, source.offer, has_ids="id" in roles, is_graded="correct" in roles)


def answers_in(path: Path, signed: Offer) -> Items:
    """The items of a retest. It may use the signed file's headings, and needs no labels."""
    names = " ".join(SPELLINGS["prediction"]).split()
    for table in tables(ReportFile(path)):
        columns = {role: name for role, name in signed.columns.items() if name in table.headings}
        if not (found := items_in(path, Offer(columns=columns))).is_log:
            return found
        usual = next((name for name in table.headings if bare(name) in names), None)
        if heading := columns.get("prediction", usual):
            # The reader wants labels, so the predictions stand in for them and are then left out.
            offer = Offer(columns={**columns, "prediction": heading, "label": heading})
            return Items(path, offer, items_in(path, offer).has_ids, False, is_graded=False)
    return Items(path)
