"""The single items in a tool's log, whichever tool wrote it."""

from collections.abc import Iterator

from attest.core.formats.items import ScoredItem
from attest.readers import deepeval, garak, inspect_ai, lm_eval, promptfoo
from attest.readers.report_file import ReportFile


def items(source: ReportFile) -> Iterator[ScoredItem]:
    """Each item once, in the log's order. There are none in a summary, or in another format.

    A task's first measure has the task's own name, and any other is `TASK (MEASURE)`.
    lm-eval's are in the files beside `source`, whose digests are the record's `item_files`.
    """
    for reader in (garak, inspect_ai, deepeval, promptfoo, lm_eval):
        if reader.claims(source):
            yield from reader.items(source)
            return
