"""Drawing items from signed evidence, for someone else to run again."""

import csv
import io
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from attest.core.common.base import Frozen, sha256
from attest.core.common.codes import Code, encodable
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import some
from attest.core.decision.case import Case
from attest.core.evidence.kinds.retest import Retest
from attest.core.evidence.record import Evidence
from attest.core.formats.items import ScoredItem
from attest.disk.paths import StrPath, as_path, inside
from attest.disk.writing import check_replaceable, write_whole
from attest.operations.draws import Draw, remembered
from attest.operations.request import Request
from attest.operations.signed_items import as_signed, no_items, with_items
from attest.passports.locating import passport_of
from attest.passports.opening import open_unverified
from attest.passports.private import digest_of
from attest.sources.urls import open_sources

NOT_SIGNED = Code(
    "items-not-signed",
    "invalid",
    "The file to draw items from is not one that the passport names.",
    "Ask the provider for the very file that was signed. `attest sign` keeps it in MODEL.private.",
)


@dataclass(frozen=True, kw_only=True)
class SampleRequest(Request):
    """All that drawing takes. Without a seed, a random one is used."""

    model: StrPath | None
    evidence: StrPath
    out: StrPath
    n: int
    seed: str | None = None
    passport: StrPath | None = None


class Sampled(Frozen):
    """The result of `sample`. The passport's signature is not checked."""

    path: str
    # The digests of the record, which `endorse --retests` takes, and of the original.
    canonical_sha256: str
    sha256: str
    seed: str
    drawn: int
    total: int
    # Whether the signed file has no ids, so that each is the number of its row, from 1.
    numbered: bool


def sample(request: SampleRequest) -> Sampled:
    """Write the drawn items without their labels and results, and remember the draw."""
    draw = Draw.given(os.urandom(12).hex() if request.seed is None else request.seed, request.n)
    rows, out = as_path(request.evidence, "--evidence"), as_path(request.out, "--out")
    if out.suffix.lower() not in (".csv", ".jsonl"):
        cause = f"The name {out} does not say which format to write."
        raise InputError(cause, "End it in .csv or .jsonl.")
    places = open_sources((request.model, "the model"), (request.passport, "the passport"))
    for place in filter(None, places):
        if place.path and inside(out, place.path) is not None:
            cause = f"Writing {out} would change {place.path}, and publish test items."
            raise InputError(cause, "Give --out a place outside the model and its passport.")
    case = open_unverified(passport_of(*places))
    evidence = _signed(rows, case)
    digest = evidence.entry.original
    _refuse_known_seed(draw.seed, digest, case)

    with as_signed(evidence, rows) as items:
        tasks, total = set(), 0
        for item in items:
            tasks.add(item.task)
            total += 1
        if not total:
            raise no_items(evidence)
        positions = draw.positions(digest, total)
        drawn = [item for position, item in enumerate(items, 1) if position in positions]
    data = encodable("".join(_lines(drawn, len(tasks) > 1, out))).encode()
    own = {sha256(data), *(earlier.file for earlier in remembered(digest))}
    check_replaceable(out, "a sample that attest wrote", lambda path: digest_of(path) in own)
    draw.model_copy(update={"file": sha256(data)}).remember(digest)
    write_whole(out, data)
    return Sampled(
        path=encodable(str(out)),
        canonical_sha256=evidence.entry.record,
        sha256=digest,
        seed=draw.seed,
        drawn=len(drawn),
        total=total,
        numbered=not items.has_ids,
    )


def _signed(rows: Path, case: Case) -> Evidence:
    digest, candidates = digest_of(rows), with_items(case)
    for evidence in candidates:
        if evidence.entry.original == digest:
            return evidence
    known = some([f"{one.entry.file} ({one.entry.original[:12]})" for one in candidates], 10)
    text = f"{rows} has the digest {digest[:12]}, and the signed results are: {known or 'none'}."
    raise NotAuthentic(NOT_SIGNED(text))


def _refuse_known_seed(seed: str, digest: str, case: Case) -> None:
    """Whoever knows a seed before signing can try files until the draw suits them."""
    for later in case.passport.endorsements:
        for piece in later.evidence if later.carried else ():
            record = case.evidence(piece).record
            if isinstance(record, Retest) and record.seed == seed and record.original != digest:
                raise InputError(
                    "A retest of an earlier passport shows this seed, so the provider knew it.",
                    "Choose a new one, or leave out --seed.",
                )


def _lines(items: Sequence[ScoredItem], has_tasks: bool, out: Path) -> Iterator[str]:
    has_inputs = any(item.input is not None for item in items)
    names = [*["task"] * has_tasks, "id", *["input"] * has_inputs]
    rows = [{name: getattr(item, name) for name in names} for item in items]
    if out.suffix.lower() == ".jsonl":
        yield from (json.dumps(row) + "\n" for row in rows)
        return
    writer = csv.DictWriter(text := io.StringIO(), names)
    writer.writeheader()
    writer.writerows(rows)
    yield text.getvalue()
