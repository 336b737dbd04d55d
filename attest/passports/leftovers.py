"""Files in a passport that no statement names: what an upload or a copy leaves, or damage."""

import re
from collections.abc import Iterator

from attest.core.common import limits
from attest.core.common.codes import Note, Reason, encodable
from attest.core.common.text import plural, some
from attest.core.formats.litter import litter_of, writer_of
from attest.disk.paths import os_errors
from attest.disk.reading import digest_stream
from attest.models.harmless import READ_BYTES, is_harmless
from attest.passports.store import DAMAGED, Store

_PART = re.compile(r"(?:records|evidence|attachments)/([0-9a-f]{64})")
UPLOAD_AGAIN = (
    "Whoever publishes it should upload with `hf upload --delete 'passport/*'` or "
    "`aws s3 sync --delete`."
)


def sort_out(store: Store, unnamed: list[str]) -> tuple[list[Reason], list[Note]]:
    """Neither a leftover nor litter is ever parsed, so neither can count for anything."""
    earlier = [name for name in unnamed if _is_earlier_part(store, name)]
    litter = [name for name in unnamed if _is_litter(store, name)]
    problems = [
        DAMAGED(
            f"{name} is in the passport, but no statement names it.",
            name,
            writer_of(name) or "Remove it.",
        )
        for name in sorted({*unnamed}.difference(earlier, litter))
    ]
    return problems, list(_notes(earlier, litter))


def _is_earlier_part(store: Store, name: str) -> bool:
    if not (part := _PART.fullmatch(name)) or store.sizes[name] > limits.ORIGINAL_BYTES:
        return False
    with os_errors("read", name), store.open(name) as stream:
        return digest_stream(stream) == part[1]


def _is_litter(store: Store, name: str) -> bool:
    if not litter_of(name):
        return False
    return store.sizes[name] <= READ_BYTES and is_harmless(name, store.read(name, READ_BYTES))


def _notes(earlier: list[str], litter: list[str]) -> Iterator[Note]:
    if earlier:
        yield Note(
            "passport-leftovers",
            f"Passed over {plural(len(earlier), 'file')} of an earlier passport, as is left when a "
            f"model is signed again and uploaded over its old copy. {UPLOAD_AGAIN}",
        )
    if litter:
        text = f"Left by macOS or Windows, and no part of the passport: {some(litter)}."
        yield Note("litter", encodable(text))
