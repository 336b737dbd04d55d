"""GGUF: that its tensors fit the file, its other parts, and its chat templates."""

import math
import re
import struct
from typing import IO

from attest.scanning.examiner import HEAD_BYTES, Malformed, Seen, TooLarge, quoted, why_not
from attest.scanning.formats import templates
from attest.scanning.formats.streams import Window

_MAGIC = b"GGUF"
_STRING, _ARRAY = 8, 9
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
#: Tensors or keys in a GGUF file
_MOST_ENTRIES = 1_000_000
#: Texts in a GGUF file
_MOST_ITEMS = 20_000_000
_DEEPEST = 16
_PART = re.compile(r"(.*)-(\d{5})-of-(\d{5})(\.gguf)", re.IGNORECASE | re.DOTALL)
# By ggml type: the elements in a block, and its bytes. Type 9 has had two sizes, and is left out.
_BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34),
    10: (256, 84), 11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210),
    15: (256, 292), 16: (256, 66), 17: (256, 74), 18: (256, 98), 19: (256, 50), 20: (32, 18),
    21: (256, 110), 22: (256, 82), 23: (256, 136), 24: (1, 1), 25: (1, 2), 26: (1, 4),
    27: (1, 8), 28: (1, 8), 29: (256, 56), 30: (1, 2), 34: (256, 54), 35: (256, 66),
    39: (32, 17), 40: (64, 36), 41: (128, 18),
}  # fmt: skip


class _Header:
    """A cursor over the header, in the file's byte order."""

    def __init__(self, window: Window) -> None:
        self.window, self.position, self._items = window, len(_MAGIC), 0
        self._order = ">" if window.read(4, 2) == b"\0\0" else "<"
        version = self.number("I")
        if version not in (1, 2, 3):
            raise TooLarge(f"is GGUF version {version}, and only versions 1 to 3 are read")
        self._count = "I" if version == 1 else "Q"

    def number(self, code: str) -> int:
        size = struct.calcsize(self._order + code)
        self.position += size
        value: int = struct.unpack(
            self._order + code, self.window.read(self.position - size, size)
        )[0]
        return value

    def count(self) -> int:
        """A number of things that follow, each of a byte or more."""
        count = self.number(self._count)
        if self.position + count > self.window.size:
            raise Malformed("is cut short in its header")
        return count

    def text(self) -> str:
        size = self.count()
        if size > templates.LONGEST:
            raise TooLarge(f"has a name or chat template of over {templates.LONGEST:,} bytes")
        self.position += size
        return self.window.read(self.position - size, size).decode(errors="replace")

    def shape(self) -> list[int]:
        rank = self.number("I")
        if rank > 255:
            raise Malformed(f"is damaged: a tensor has {rank:,} dimensions")
        return [self.number(self._count) for _ in range(rank)]

    def texts(self, kind: int) -> list[str]:
        start = self.position
        if kind == _ARRAY and self.number("I") == _STRING and (count := self.count()) < 1000:
            return [self.text() for _ in range(count)]
        if kind == _STRING:
            return [self.text()]
        self.position = start
        raise TooLarge("has a chat template that is not text")

    def skip(self, kind: int, count: int = 1, depth: int = 0) -> None:
        if kind in _SCALARS:
            self.position += count * struct.calcsize(self._order + _SCALARS[kind])
            return
        self._items += count
        if self._items > _MOST_ITEMS or depth > _DEEPEST:
            raise TooLarge(f"has over {_MOST_ITEMS:,} texts, or lists over {_DEEPEST} deep")
        if kind == _STRING:
            self._skip_texts(count)
        elif kind == _ARRAY:
            for _ in range(count):
                self.skip(self.number("I"), self.count(), depth + 1)
        else:
            raise Malformed(f"is damaged: its metadata has a value of type {kind}")

    def _skip_texts(self, count: int) -> None:
        length = struct.Struct(self._order + self._count)
        unpack, width = length.unpack_from, length.size
        while count:
            if self.position + width > self.window.size:
                raise Malformed("is cut short in its header")
            block, start = self.window.around(self.position, width)
            at, end = start, len(block) - width
            while count and at <= end:
                at += width + unpack(block, at)[0]
                count -= 1
            self.position += at - start


def claims(name: str, head: bytes) -> bool:
    """Whether it begins as GGUF does, or is named `.gguf`."""
    return (head.startswith(_MAGIC) and b"\0" in head[4:8]) or name.lower().endswith(".gguf")


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Read the header: judge its chat templates, and check its tensors and its other parts."""
    head = stream.read(HEAD_BYTES)
    if not head.startswith(_MAGIC):
        seen.mislabelled.append(why_not(head, "a GGUF file"))
        return
    try:
        header = _Header(Window(stream))
        tensors, entries = header.count(), header.count()
        if max(tensors, entries) > _MOST_ENTRIES:
            raise TooLarge(f"has more than {_MOST_ENTRIES:,} tensors or metadata keys")
        settings = _metadata(header, entries, seen)
        _need_parts(name.rpartition("/")[2], settings, seen)
        _check_tensors(header, tensors, settings.get("general.alignment", 32))
    except Malformed as error:
        seen.broken.append(str(error))
    except TooLarge as error:
        seen.unread.append(str(error))


def _metadata(header: _Header, entries: int, seen: Seen) -> dict[str, int]:
    settings = {}
    for _ in range(entries):
        key, kind = header.text(), header.number("I")
        if "chat_template" in key and kind in (_STRING, _ARRAY):
            for text in header.texts(kind):
                templates.judge(text, seen)
        elif key in ("general.alignment", "split.no", "split.count") and kind in _SCALARS:
            settings[key] = int(header.number(_SCALARS[kind]))
        else:
            header.skip(kind)
    return settings


def _need_parts(name: str, settings: dict[str, int], seen: Seen) -> None:
    count = settings.get("split.count", 0)
    if count < 2:  # Merging parts leaves a count of 0.
        return
    number = settings.get("split.no", 0) + 1
    part = _PART.fullmatch(name)
    if not part or (int(part[2]), int(part[3])) != (number, count):
        seen.mislabelled.append(
            f"is part {number} of {count}, so its name must end in -{number:05}-of-{count:05}.gguf"
        )
        return
    # The first part needs all the others, and they need it.
    for other in range(2, count + 1) if number == 1 else (1,):
        seen.needs[f"{part[1]}-{other:05}-of-{part[3]}{part[4]}"] = 24


def _check_tensors(header: _Header, count: int, alignment: int) -> None:
    if alignment < 1:
        raise Malformed("is damaged: its alignment is not a positive number")
    end, furthest = 0, ""
    for _ in range(count):
        name, elements = header.text(), math.prod(header.shape())
        kind, offset = header.number("I"), header.number("Q")
        # New types keep arriving. None takes less than a bit for each element.
        block, size = _BLOCKS.get(kind, (8, 1))
        end, furthest = max((end, furthest), (offset + elements * size // block, name))
    start = header.position + -header.position % alignment if end else header.position
    if start + end > header.window.size:
        what = f"tensor {quoted(furthest)}" if end else "its header"
        raise Malformed(
            f"is cut short: {what} ends at byte {start + end:,}, and it has {header.window.size:,}"
        )


def canaries() -> dict[str, bytes]:
    """A header whose chat template reaches Python's internals."""
    key, text = b"tokenizer.chat_template", templates.CANARY.encode()
    header = struct.pack("<IQQQ", 3, 0, 1, len(key)) + key + struct.pack("<IQ", _STRING, len(text))
    return {"canary.gguf": _MAGIC + header + text}
