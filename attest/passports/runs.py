"""Reading the runs that a passport's evidence names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from attest.core.common import limits
from attest.core.common.codes import Reason
from attest.core.decision.passport import Evidence
from attest.core.formats.run import Run
from attest.passports.store import DAMAGED, Store


class _Parts(Protocol):
    store: Store
    problems: list[Reason]

    def attachment(self, digest: str, model: type[Run], prefix: str) -> Run | None: ...


def with_runs(reader: _Parts, pieces: Sequence[Evidence], prefix: str) -> tuple[Evidence, ...]:
    size = sum(size for name, size in reader.store.sizes.items() if "/attachments/" in name)
    digests = sorted({piece.entry.run for piece in pieces if piece.entry.run})
    size += sum(reader.store.sizes.get(f"attachments/{digest}", 0) for digest in digests)
    limits.check_size("The size of all runs", size, limits.ALL_RECORDS_BYTES)
    runs = {digest: reader.attachment(digest, Run, prefix) for digest in digests}
    found = tuple(replace(piece, run=runs.get(piece.entry.run or "")) for piece in pieces)
    for piece in found:
        if piece.run and not piece.run.ties(piece.entry.original):
            name = f"{prefix}attachments/{piece.entry.run}"
            reader.problems.append(
                DAMAGED(f"{name} is no run that wrote {piece.entry.file}.", name)
            )
    return found
