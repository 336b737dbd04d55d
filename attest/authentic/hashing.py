"""Confirming that files have their signed digests. Every byte is read, every time."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import IO, NamedTuple, Protocol

from attest.authentic import resumable
from attest.authentic.workers import Progress, Tick, run_all, worker_count
from attest.core.common.errors import InputError
from attest.core.formats.manifest import HashStates, ModelFile
from attest.sources.source import Source

# Smaller chunks have threads waiting on each other for the interpreter lock.
CHUNK_BYTES = 1024 * 1024
SMALL_BYTES = 64 * 1024
# A connection to a store mostly waits, so their number does not follow the cores.
CONNECTIONS = 8


class Hash(Protocol):
    """A running SHA-256."""

    def update(self, data: memoryview, /) -> None:
        """Hash more bytes."""

    def hexdigest(self) -> str:
        """The digest, in hex."""


class Changed(InputError):
    """A file was written to while it was read, so its digest would mean nothing."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} changed while it was being hashed.",
            "Wait until nothing writes to the model, and run the command again.",
        )


class Span(NamedTuple):
    """A file, or one segment of it, with the state that SHA-256 must have at either end."""

    name: str
    # The signed size of the whole file.
    size: int
    start: int
    stop: int
    before: str | None
    after: str

    @classmethod
    def whole(cls, name: str, file: ModelFile) -> "Span":
        """The span of all of a file."""
        return cls(name, file.size, 0, file.size, None, file.sha256)

    def begin(self) -> Hash:
        """A hash in the state that it must have at `start`."""
        if self.stop - self.start == self.size:
            return hashlib.sha256()
        library = resumable.load()
        assert library is not None  # Without it, `segments` gives none.
        return resumable.Sha256(library, self.before, self.start)

    def ends_as_signed(self, digest: Hash) -> bool:
        """Whether a hash that has reached `stop` is in the state that was signed."""
        if self.stop == self.size:
            return digest.hexdigest() == self.after
        return isinstance(digest, resumable.Sha256) and digest.state() == self.after


# Reads a span, and says whether it is as signed.
CheckSpan = Callable[[Span, Tick], bool]


def segments(name: str, file: ModelFile, states: HashStates | None) -> list[Span]:
    """The segments of a file, or none unless the states that were saved at signing fit it."""
    if not (states and (saved := states.states.get(file.sha256))):
        return []
    length = states.segment_bytes
    fit = length and not length % resumable.BLOCK_BYTES and len(saved) == (file.size - 1) // length
    if not (fit and resumable.load()):
        return []
    ends = zip(range(0, file.size, length), (None, *saved), (*saved, file.sha256), strict=True)
    return [
        Span(name, file.size, start, min(start + length, file.size), before, after)
        for start, before, after in ends
    ]


def check_span(source: Source, span: Span, tick: Tick) -> bool:
    """Whether these bytes of a source are as signed."""
    name = span.name
    if span.size <= SMALL_BYTES and span.stop - span.start == span.size:
        data = source.head(name, span.size + 1)
        tick(span.size)
        return len(data) == span.size and hashlib.sha256(data).hexdigest() == span.after
    stamp, digest = source.stamp(name), span.begin()
    if source.size(name) != span.size:
        return False
    with source.open(name, span.start, span.stop) as stream:
        feed(digest, stream, span.stop - span.start, name, tick)
        has_grown = span.stop == span.size and stream.read(1)
    if has_grown or source.stamp(name) != stamp:
        raise Changed(name)
    return span.ends_as_signed(digest)


def confirm(
    source: Source,
    files: Mapping[str, ModelFile],
    states: HashStates | None,
    jobs: int | None,
    progress: Progress | None,
    check: CheckSpan | None = None,
    check_again: CheckSpan | None = None,
) -> set[str]:
    """The names of those files that were read and found to have their signed digest.

    A download passes its own `check`, which keeps the bytes, and `check_again` for what it kept.
    """
    check = check or partial(check_span, source)
    workers = worker_count(CONNECTIONS if source.url and jobs is None else jobs)
    confirmed: set[str] = set()
    chains: dict[str, list[Span]] = {}
    held: set[Span] = set()

    def whole(how: CheckSpan, names: Sequence[str], tick: Tick) -> None:
        confirmed.update(name for name in names if how(Span.whole(name, files[name]), tick))

    def segment(span: Span, tick: Tick) -> None:
        if check(span, tick):
            held.add(span)

    def for_large(name: str) -> list[Callable[[Tick], None]]:
        if workers > 1 and (spans := segments(name, files[name], states)):
            chains[name] = spans
            return [partial(segment, span) for span in spans]
        return [partial(whole, check, [name])]

    sizes = {name: file.size for name, file in files.items()}
    lanes = workers if source.url else disk_lanes(workers)
    # The files of one compressed stream are read by one task, in their order there.
    streams: dict[str, list[str]] = {}
    for name in sorted(sizes.keys() & source.packed.keys(), key=source.packed.__getitem__):
        streams.setdefault(source.packed[name][0], []).append(name)
    apart = {name: size for name, size in sizes.items() if name not in source.packed}
    tasks = schedule(apart, lanes, partial(whole, check), for_large)
    in_order = [partial(whole, check, names) for names in streams.values()]
    run_all([*in_order, *tasks], workers, sum(sizes.values()), progress)
    confirmed.update(name for name, spans in chains.items() if held.issuperset(spans))
    # A broken chain may be the fault of a saved state, so the whole file has the last word.
    broken = [name for name in chains if name not in confirmed]
    run_all([partial(whole, check_again or check, [name]) for name in broken], workers, 0, None)
    return confirmed


def feed(digest: Hash, stream: IO[bytes], size: int, name: str, tick: Tick) -> None:
    """Hash exactly the next `size` bytes."""
    buffer = memoryview(bytearray(min(size, CHUNK_BYTES)))
    read_into = stream.readinto  # type: ignore[attr-defined]
    while size:
        count = read_into(buffer[:size])
        if not count:
            raise Changed(name)
        digest.update(buffer[:count])
        size -= count
        tick(count)


def disk_lanes(workers: int) -> int:
    """How many threads should read small files. More would only fight over the interpreter lock."""
    return max(1, workers // 4)


def schedule(
    sizes: Mapping[str, int],
    lanes: int,
    for_small: Callable[[Sequence[str], Tick], None],
    for_large: Callable[[str], Sequence[Callable[[Tick], None]]],
) -> list[Callable[[Tick], None]]:
    """Tasks for a set of files, longest first. The small files are shared among `lanes` tasks."""
    small = [name for name, size in sizes.items() if size <= SMALL_BYTES]
    large = sorted((n for n, size in sizes.items() if size > SMALL_BYTES), key=lambda n: -sizes[n])
    tasks: list[Callable[[Tick], None]] = [
        partial(for_small, small[lane::lanes]) for lane in range(min(lanes, len(small)))
    ]
    return tasks + [task for name in large for task in for_large(name)]
