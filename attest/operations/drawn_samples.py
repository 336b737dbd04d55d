"""A few single items of each test, drawn from its original for a report to show."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.decision.results import Item
from attest.core.evidence.record import Evidence
from attest.core.formats.items import DrawnSample
from attest.operations.signed_items import KINDS_WITH_ITEMS, as_signed, item_files, with_items
from attest.passports.audit import Audit, original_name
from attest.readers.drawing import draw_samples


def drawn_samples(
    audited: Audit, wanted: Callable[[Item], bool] = lambda item: True
) -> dict[str, tuple[DrawnSample, ...]]:
    """By its original's digest, the samples of each wanted test whose original is at hand.

    A summary has none, and nor has a file that is over a limit or can no longer be read. The seed
    is the passport's digest, which is not known until the originals are settled.
    """
    signed = {(one.entry.record, one.entry.original): one for one in with_items(audited.case)}
    found = {}
    for item in audited.result.evidence:
        is_at_hand = item.kind in KINDS_WITH_ITEMS and audited.has_original(item)
        if is_at_hand and item.sha256 not in found and wanted(item):
            evidence = signed[item.canonical_sha256, item.sha256]
            try:
                found[item.sha256] = _draw(audited, item, evidence)
            except (InputError, ValidationError):
                found[item.sha256] = ()
    return found


def _draw(audited: Audit, item: Item, evidence: Evidence) -> tuple[DrawnSample, ...]:
    name = original_name(item)
    size = audited.size(name)
    limits.check_size(item.file, size, limits.DRAWN_FROM_BYTES)
    limits.check_count(
        item.file, item.rows.read if item.rows else 0, limits.DRAWN_FROM_ITEMS, "rows"
    )
    with tempfile.TemporaryDirectory() as folder:
        if (original := audited.originals.get(name)) is None:
            with (original := Path(folder, item.sha256)).open("wb") as copy:
                audited.copy(name, copy)
        # lm-eval keeps its items in other files, which lie beside a private original.
        beside = filter(None, item_files(evidence, original).values())
        size += sum(path.stat().st_size for path in beside)
        limits.check_size(item.file, size, limits.DRAWN_FROM_BYTES)
        with as_signed(evidence, original) as items:
            return draw_samples(items, item.sha256, audited.passport.digest)
