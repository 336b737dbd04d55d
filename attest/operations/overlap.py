"""Searching training data for a test set's items, and writing the result as evidence."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import cast

from attest.authentic.workers import Progress, worker_count
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.common.version import __version__
from attest.core.decision.results import Check
from attest.core.evidence.kinds.data_overlap import (
    LONGEST_NGRAM,
    NGRAM,
    SHORTEST_NGRAM,
    DataOverlap,
)
from attest.core.formats.manifest import ModelFile
from attest.disk.datasets import digest_of_files, files_of, hash_files
from attest.disk.paths import StrPath, as_path, inside, several
from attest.disk.settings import load_policy
from attest.disk.writing import check_replaceable, holds, write_whole
from attest.operations.check import check_evidence
from attest.operations.scan import WRITTEN
from attest.readers.evidence_files import check_record_place, from_record
from attest.readers.table import bare
from attest.scanning.overlap import corpus
from attest.scanning.overlap.corpus import Shard
from attest.scanning.overlap.search import Found, Request, index_of, search


def overlap(
    train: StrPath | Sequence[StrPath],
    test: StrPath,
    *,
    out: StrPath,
    policy: StrPath | None = None,
    ngram: int = NGRAM,
    id: str | Sequence[str] | None = None,
    matches: StrPath | None = None,
    jobs: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Check:
    """Search `train` for the items of `test`, write the evidence to `out`, and judge it.

    The workers of an `executor` must find both sets at the same paths. `id` names the columns that
    identify what a row is about, or is "none". `matches` gets the position of each item seen.
    """
    sources = [as_path(path, "--train") for path in several(train)]
    held_out, target = as_path(test, "--test"), as_path(out, "--out")
    listing = None if matches is None else as_path(matches, "--matches")
    policy_file = load_policy(policy)
    for written in filter(None, (target, listing)):
        if any(inside(written, path) for path in (*sources, held_out)):
            raise InputError(f"Writing {written} would change the data.", "Name another place.")
    check_record_place(target, "data-overlap")
    if listing:
        check_replaceable(listing, "a list of matches", partial(holds, rb'\A\{"seen_file": '))
    ids = None if id is None else tuple(name for name in several(id) if name != "none")
    record, seen = _measure(sources, held_out, ngram, ids, jobs, executor, progress)
    piece = from_record(record, target.name)
    write_whole(target, cast(bytes, piece.original))
    if listing:
        lines = (json.dumps({"seen_file": str(file), "item": item}) + "\n" for file, item in seen)
        write_whole(listing, "".join(lines).encode())
    return check_evidence([piece], policy_file, notes=[WRITTEN(f"Written to {target}.")])


def measure(train: Sequence[Path], test: Path) -> DataOverlap:
    """The record of a search with the default settings, in this process."""
    return _measure(train, test, NGRAM, None, 1, None, None)[0]


def _measure(
    train: Sequence[Path],
    test: Path,
    ngram: int,
    ids: tuple[str, ...] | None,
    jobs: int | None,
    executor: Executor | None,
    progress: Progress | None,
) -> tuple[DataOverlap, list[tuple[Path, int]]]:
    """The record, and the file and number of each test item that was seen."""
    if not train:
        raise InputError("There is no training data to search.", "Give --train a file or folder.")
    if not SHORTEST_NGRAM <= ngram <= LONGEST_NGRAM:
        fix = f"Give a number of words from {SHORTEST_NGRAM} to {LONGEST_NGRAM}."
        raise InputError(f"--ngram is {ngram}.", fix)
    workers, before = worker_count(jobs), _stamps([*train, test])
    hashed = {path: hash_files(path) for path in (test, *train)}
    (tested, odd), (trained, others) = _data_files([test], hashed), _data_files(train, hashed)
    whole = tuple(Shard(path, file.size) for path, file in tested.items())
    request = Request(whole, digest_of_files(hashed[test]), ngram, ids)
    are_many = len(trained) > corpus.COMPRESSED_SHARDS
    batches = _jobs([shard for path in trained for shard in corpus.shards_of(path, are_many)])
    found, empty, size = Found(), [], sum(file.size for file in trained.values())
    try:
        index = index_of(request)
        for job, (more, blank) in _run(request, batches, workers, executor):
            found.add(more)
            empty += blank
            if progress:
                progress(sum(shard.size for shard in job), size)
    finally:
        index_of.cache_clear()
    if _stamps([*train, test]) != before:
        raise InputError("The data changed while it was read.", "Let its writer finish first.")
    if not found.items:
        names = some([*map(str, train)])
        raise InputError(f"{names} holds no training items.", "Name the training data's files.")
    if absent := [name for name in ids or () if bare(name) not in found.id_columns]:
        fix = "Give --id a column that both sets have."
        raise InputError(f"The training data has no column {absent[0]!r}.", fix)

    # A whole file that is in both sets is no accident, however common its rows are.
    copied = {file.sha256 for file in trained.values()}
    found.seen.update(*(index.spans[path] for path in tested if tested[path].sha256 in copied))
    items, is_media = index.sort_out(found), corpus.format_of(next(iter(tested))) == "media"
    record = DataOverlap(
        producer="attest",
        producer_version=__version__,
        train=tuple(sorted({digest_of_files(hashed[path]) for path in train})),
        test=request.digest,
        methods=("files",) if is_media else index.methods(found),
        ngram=ngram,
        id_columns=tuple(sorted(found.id_columns)),
        train_items=found.items,
        train_bytes=size,
        empty_files=len(empty),
        unread_files=odd + others,
        canaries_planted=found.planted,
        canaries_found=found.canaries,
        items=index.size,
        **{name: len(group) for name, group in items.items()},  # type: ignore[arg-type]
    )
    spans = index.spans.items()
    return record, [
        (f, n) for f, span in spans for n, i in enumerate(span, 1) if i in items["seen"]
    ]


def _stamps(paths: Sequence[Path]) -> list[tuple[Path, int, int]]:
    files = [file for path in paths for file in files_of(path) if file.exists()]
    return [(file, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]


def _data_files(
    paths: Sequence[Path], hashed: Mapping[Path, Mapping[str, ModelFile]]
) -> tuple[dict[Path, ModelFile], int]:
    """The files to read, by paths that also hold in another worker, and how many cannot be."""
    files: dict[Path, ModelFile] = {}
    for top in paths:
        wanted = set(corpus.holding_items(hashed[top]))
        named = zip(files_of(top), hashed[top].items(), strict=True)
        files |= {path.absolute(): file for path, (name, file) in named if name in wanted}
    if not files:
        raise InputError(f"{paths[0]} holds no data.", "Name the data set's file or folder.")
    known = {path: file for path, file in files.items() if corpus.format_of(path) != "unknown"}
    if not known:
        cause = "is not UTF-8 text, CSV, JSON or Parquet, so it cannot be searched."
        raise InputError(f"{next(iter(files))} {cause}", "Unpack or convert it.")
    return known, len(files) - len(known)


def _jobs(shards: Sequence[Shard]) -> list[list[Shard]]:
    """The shards, with small ones put together."""
    jobs, size = list[list[Shard]](), corpus.SHARD_BYTES
    for shard in shards:
        if size * 2 >= corpus.SHARD_BYTES:
            jobs.append([])
            size = 0
        jobs[-1].append(shard)
        size += shard.size
    return jobs


def _run(
    request: Request, jobs: list[list[Shard]], workers: int, executor: Executor | None
) -> Iterator[tuple[list[Shard], tuple[Found, list[Path]]]]:
    workers = min(workers, len(jobs))
    if executor is not None:
        # Dask would answer a call that it has seen before from its cache.
        pending = {executor.submit(search, request, job, os.urandom(8).hex()): job for job in jobs}
        try:
            for future in as_completed(pending):
                yield pending.pop(future), future.result()
        except BrokenExecutor:
            fix = "Each worker holds the test set in memory, so try fewer with --jobs."
            raise InputError("A worker died during the search.", fix) from None
        finally:
            for future in pending:
                future.cancel()
    elif workers > 1:
        with ProcessPoolExecutor(workers) as pool:
            yield from _run(request, jobs, workers, pool)
    else:
        yield from ((job, search(request, job)) for job in jobs)
