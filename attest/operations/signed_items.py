"""The items of signed evidence, read only from files that have the signed digests."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.core.decision.case import Case
from attest.core.evidence.record import Evidence
from attest.disk.paths import os_errors
from attest.passports.private import digest_of, find_originals
from attest.readers.item_sources import Items, items_in
from attest.readers.lm_eval_samples import sample_files

KINDS_WITH_ITEMS = ("evaluation", "adversarial-test")
# lm-eval's results and samples belong together by a date in their names. Any will do.
_DATE = "2000-01-01T00-00-00"


def with_items(case: Case) -> list[Evidence]:
    """The passport's evidence of the kinds that can have items."""
    pieces = case.passport.all_evidence()
    return [case.evidence(piece) for piece in pieces if piece.entry.kind in KINDS_WITH_ITEMS]


def no_items(evidence: Evidence) -> InputError:
    """The error for a summary."""
    return InputError(
        f"{evidence.entry.file} was signed without single items, so none can be run again.",
        "Have the provider sign a file of predictions, or the tool's whole log with its samples.",
    )


def find_original(evidence: Evidence, folders: Sequence[Path]) -> Path | None:
    """Its original, if that lies in one of the folders."""
    return find_originals([evidence.entry], folders).get(evidence.entry.original)


def item_files(evidence: Evidence, original: Path) -> dict[str, Path | None]:
    """By task, the signed files of items that lie beside an original, by digest or as written."""
    signed: dict[str, str | None] = getattr(evidence.record, "item_files", {})
    written = sample_files(original, signed) if signed else {}
    found = {}
    for task, digest in signed.items():
        if digest:
            paths = filter(Path.is_file, (original.with_name(digest), written.get(task, Path())))
            found[task] = next((path for path in paths if digest_of(path) == digest), None)
    return found


@contextmanager
def as_signed(evidence: Evidence, original: Path) -> Iterator[Items]:
    """The items under the name that their file was signed by, which may be that of their task."""
    beside = item_files(evidence, original)
    name = f"results_{_DATE}.json" if beside else evidence.entry.file
    files = {name: original}
    for task, path in beside.items():
        if path is None:
            raise InputError(
                f"The samples of {shorten(task, 120)} that were signed are not beside {original}.",
                "Get that samples_*.jsonl from the provider, as lm-eval wrote it.",
            )
        files[f"samples_{task}_{_DATE}.jsonl"] = path
    with tempfile.TemporaryDirectory() as folder:
        links = {own: Path(folder, re.sub(r"[/\\\0]", "_", own)) for own in files}
        with os_errors("read", original):
            for own, link in links.items():
                link.symlink_to(files[own].absolute())
        yield items_in(links[name], evidence.entry)
