"""The Merkle tree of a checkpoint, read from tiles. Whatever it returns is under that root."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import count
from typing import TypeVar

from attest.core.common import limits
from attest.core.common.errors import NotAuthentic
from attest.core.formats.log_entries import LOG_CHANGED, Entry, parse_entry
from attest.log.notes import Checkpoint
from attest.log.storage import Storage

WIDTH, _HASH = 256, 32
EMPTY_ROOT = sha256().digest()
_Items = TypeVar("_Items", bytes, list[bytes])


def _leaf(entry: bytes) -> bytes:
    return sha256(b"\0" + entry).digest()


def _root_of(hashes: list[bytes]) -> bytes:
    while len(hashes) > 1:
        pairs = zip(hashes[::2], hashes[1::2], strict=False)
        odd = hashes[len(hashes) & ~1 :]
        hashes = [sha256(b"\1" + left + right).digest() for left, right in pairs] + odd
    return hashes[0]


def _root_over(edge: Sequence[list[bytes]]) -> bytes:
    """The root of a tree from the partial tile of each level, the lowest first."""
    below: list[bytes] = []
    for hashes in edge:
        below = [_root_of(hashes + below)] if hashes else below
    return below[0] if below else EMPTY_ROOT


def _chunks(items: _Items, size: int) -> list[_Items]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def tile_name(level: int | str, index: int, width: int = WIDTH) -> str:
    """Where a tile lies. The level of a bundle of entries is `entries`."""
    *upper, last = (digits.zfill(3) for digits in f"{index:,}".split(","))
    name = "/".join(["tile", str(level), *(f"x{digits}" for digits in upper), last])
    return name if width == WIDTH else f"{name}.p/{width}"


def _unframed(data: bytes) -> list[bytes]:
    """The entries in a bundle. One that is cut short, or is one too many, fails its hash."""
    entries: list[bytes] = []
    start = 0
    while start < len(data) and len(entries) <= WIDTH:
        end = start + 2 + int.from_bytes(data[start : start + 2])
        entries.append(data[start + 2 : end] if end <= len(data) else b"")
        start = end
    return entries


class Tree:
    """The entries under one checkpoint. Nothing here asks who signed that."""

    def __init__(self, storage: Storage, checkpoint: Checkpoint) -> None:
        self.storage, self.checkpoint, self.size = storage, checkpoint, checkpoint.size
        self._tiles: dict[tuple[int, int], list[bytes]] = {}
        # This checks every partial tile. Each full one is then checked against the tile above it.
        if self.as_of(self.size) != checkpoint:
            raise self._changed("tile/", "does not give the root of the checkpoint")

    def as_of(self, size: int) -> Checkpoint:
        """The checkpoint that the log had at this size."""
        edge = [self._edge(level, size) for level in range((size.bit_length() + 7) // 8)]
        return Checkpoint(self.checkpoint.origin, size, _root_over(edge))

    def bundle(self, index: int) -> list[bytes]:
        """Up to 256 entries, from position `index` times 256."""
        hashes = self._tile(0, index)
        name, data, is_wider = self._read("entries", index, len(hashes), 2 + limits.LOG_ENTRY_BYTES)
        entries = _unframed(data)[: len(hashes) if is_wider else None]
        if list(map(_leaf, entries)) != hashes:
            raise self._changed(name)
        return entries

    def entries(self, positions: Sequence[int]) -> Iterator[tuple[int, Entry]]:
        """The entries at these positions, which are in order."""
        index, bundle = -1, list[bytes]()
        for position in positions:
            if position // WIDTH != index:
                bundle = self.bundle(index := position // WIDTH)
            yield position, parse_entry(bundle[position % WIDTH], position)

    def entry(self, position: int) -> Entry:
        """The entry at one position."""
        return next(self.entries([position]))[1]

    def grown(self, entries: list[bytes]) -> tuple[Checkpoint, dict[str, bytes]]:
        """The checkpoint after these entries are appended, and the tiles that it needs."""
        first, width = divmod(self.size, WIDTH)
        bundles = _chunks((self.bundle(first) if width else []) + entries, WIDTH)
        files = {
            tile_name("entries", index, len(bundle)): b"".join(
                len(entry).to_bytes(2) + entry for entry in bundle
            )
            for index, bundle in enumerate(bundles, first)
        }
        new, edge, size = list(map(_leaf, entries)), [], self.size + len(entries)
        for level in count():
            if not size >> 8 * level:
                break
            tiles = _chunks(self._edge(level, self.size) + new, WIDTH)
            for index, tile in enumerate(tiles if new else (), self.size >> 8 * (level + 1)):
                files[tile_name(level, index, len(tile))] = b"".join(tile)
            new = [_root_of(tile) for tile in tiles if len(tile) == WIDTH]
            edge.append(tiles[-1] if len(tiles) > len(new) else [])
        return Checkpoint(self.checkpoint.origin, size, _root_over(edge)), files

    def _edge(self, level: int, size: int) -> list[bytes]:
        index, width = divmod(size >> 8 * level, WIDTH)
        return self._tile(level, index)[:width] if width else []

    def _tile(self, level: int, index: int) -> list[bytes]:
        if (level, index) not in self._tiles:
            width = min(WIDTH, (self.size >> 8 * level) - index * WIDTH)
            name, data, is_wider = self._read(level, index, width, _HASH)
            if len(data) != _HASH * (WIDTH if is_wider else width):
                raise self._changed(name)
            hashes = _chunks(data, _HASH)[:width]
            above, place = divmod(index, WIDTH)
            if width == WIDTH and _root_of(hashes) != self._tile(level + 1, above)[place]:
                raise self._changed(name)
            self._tiles[level, index] = hashes
        return self._tiles[level, index]

    def _read(self, level: int | str, index: int, width: int, each: int) -> tuple[str, bytes, bool]:
        """A tile's name and bytes, and whether that is the full one that replaced a partial one."""
        wanted = tile_name(level, index, width)
        for name in dict.fromkeys((wanted, tile_name(level, index))):
            if (data := self.storage.read(name, WIDTH * each + limits.MIB)) is not None:
                return name, data, name != wanted
        raise self._changed(wanted, "is missing")

    def _changed(self, name: str, how: str = "is not what the checkpoint covers") -> NotAuthentic:
        return NotAuthentic(LOG_CHANGED(f"In the log {self.storage.label}, {name} {how}.", name))
