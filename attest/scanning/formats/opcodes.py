"""A pickle's opcodes and their arguments. Long values are stepped over, not read."""

import codecs
import pickletools
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from attest.scanning.examiner import Unreadable
from attest.scanning.formats.picks import Texts

LONGEST_TEXT = 200
_HEAD_BYTES = 512
_LINE_BYTES = 65_536


class Invalid(Exception):
    """Every unpickler would stop here."""


class CutShort(Invalid):
    """The bytes end inside a pickle."""


@dataclass(slots=True, frozen=True)
class Long:
    """The first bytes of a value that is too long to keep."""

    head: bytes
    encoding: str | None


# A value that does not matter here.
OTHER = object()
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}


class Reader:
    """A position in a stream of pickles. Reading past the end raises `CutShort`."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.at, self.frame_end = stream, stream.tell(), 0

    def opcodes(self) -> Iterator[tuple[str, object]]:
        """Each opcode with its argument, up to STOP. One that only pushes a value is VALUE."""
        read = self.stream.read
        while True:
            start = self.at
            self.at += 1
            if (known := _OPCODES.get(byte := read(1))) is None:
                raise Invalid if byte else CutShort
            name, parse = known
            value = parse(self) if parse else None
            if start < self.frame_end and (self.at > self.frame_end or name == "FRAME"):
                raise Unreadable("has a pickle frame that unpicklers read differently")
            if name == "STOP":
                return self.leave_frame()
            if name == "FRAME" and isinstance(value, int):
                self.frame_end = self.at + value
            yield name, value

    def leave_frame(self) -> None:
        """Raise if a frame has bytes left, since unpicklers then go on at different places."""
        if self.at < self.frame_end:
            raise Unreadable("has a pickle frame that unpicklers read differently")

    def take(self, size: int) -> bytes:
        """Read exactly `size` bytes."""
        if len(data := self.stream.read(size)) < size:
            raise CutShort
        self.at += size
        return data

    def peek(self, size: int) -> bytes:
        """Up to `size` of the next bytes, without moving on."""
        data = self.stream.read(size)
        self.stream.seek(self.at)
        return data

    def skip(self, size: int) -> None:
        """Step over `size` bytes, which must all be there."""
        if size > 0:
            self.at += size - 1
            try:
                self.stream.seek(self.at)
            except (OSError, OverflowError, ValueError):  # Further than any file reaches.
                raise CutShort from None
            self.take(1)

    def number(self, size: int) -> int:
        """Read an unsigned little-endian integer of `size` bytes."""
        return int.from_bytes(self.take(size), "little")

    def line(self) -> bytes:
        """A line without its end, or the start of a very long one."""
        first = last = self.stream.readline(_LINE_BYTES)
        self.at += len(first)
        while not last.endswith(b"\n"):
            if not (last := self.stream.readline(_LINE_BYTES)):
                raise CutShort
            self.at += len(last)
        return first.removesuffix(b"\n")


def _decoded(data: bytes, encoding: str | None) -> object:
    if len(data) > LONGEST_TEXT:
        return Long(data[:_HEAD_BYTES], encoding)
    try:
        return data.decode(encoding, "surrogatepass") if encoding else data
    except UnicodeError:
        raise Invalid from None


def _counted(length_bytes: int, encoding: str | None) -> Callable[[Reader], object]:
    def parse(reader: Reader) -> object:
        size = reader.number(length_bytes)
        if size <= _HEAD_BYTES:
            return _decoded(reader.take(size), encoding)
        head = reader.take(_HEAD_BYTES)
        reader.skip(size - _HEAD_BYTES)
        return Long(head, encoding)

    return parse


def _long(length_bytes: int) -> Callable[[Reader], object]:
    def parse(reader: Reader) -> object:
        if (size := reader.number(length_bytes)) <= 8:
            return int.from_bytes(reader.take(size), "little", signed=True)
        reader.skip(size)
        return OTHER

    return parse


def _decimal(reader: Reader) -> object:
    # Unpicklers differ on any other spelling, so its value is not known.
    digits = reader.line().removesuffix(b"L")
    plain = digits.removeprefix(b"-")
    is_plain = plain.isdigit() and len(plain) < 20 and (plain[:1] != b"0" or len(plain) < 3)
    return int(digits) if is_plain else OTHER


def _slot(reader: Reader) -> int:
    if len(line := reader.line()) > LONGEST_TEXT:
        raise Unreadable("has a pickle with an overlong memo number")
    try:
        return int(line.partition(b"\0")[0])  # The C unpickler reads no further.
    except ValueError:
        raise Invalid from None


def _quoted(reader: Reader) -> object:
    if len(line := reader.line()) > LONGEST_TEXT:
        return Long(b"", None)
    try:
        with warnings.catch_warnings(action="ignore"):
            return codecs.escape_decode(line[1:-1])[0].decode("latin-1")
    except ValueError:
        raise Invalid from None


def _pair(reader: Reader) -> object:
    return _decoded(reader.line(), "utf-8"), _decoded(reader.line(), "utf-8")


def _ignored(read: Callable[[Reader], object]) -> Callable[[Reader], object]:
    return lambda reader: (read(reader), OTHER)[1]


def _entry(opcode: pickletools.OpcodeInfo) -> tuple[str, Callable[[Reader], object] | None]:
    name, size = opcode.name, opcode.arg.n if opcode.arg else 0
    if name in _VALUES:
        return "VALUE", _VALUES[name]
    if size in _LENGTH_BYTES:
        encoding = "utf-8" if "UNICODE" in name else "latin-1" if "STRING" in name else None
        return "VALUE", _counted(_LENGTH_BYTES[size], encoding)
    if name in ("GLOBAL", "INST"):
        return name, _pair
    name = name.removeprefix("LONG_").removeprefix("BIN")
    if size == pickletools.UP_TO_NEWLINE:
        return name, _slot
    return name, (lambda reader: reader.number(size)) if size else None


_VALUES: dict[str, Callable[[Reader], object] | None] = {
    "NONE": None,
    "NEWTRUE": lambda _: True,
    "NEWFALSE": lambda _: False,
    "EMPTY_TUPLE": lambda _: (),
    "EMPTY_DICT": lambda _: {},
    "EMPTY_LIST": lambda _: Texts(),
    **dict.fromkeys(["EMPTY_SET", "NEXT_BUFFER"], lambda _: OTHER),
    **dict.fromkeys(["FLOAT", "PERSID"], _ignored(Reader.line)),
    **dict.fromkeys(["INT", "LONG"], _decimal),
    "BINFLOAT": _ignored(lambda reader: reader.take(8)),
    "BININT": lambda reader: int.from_bytes(reader.take(4), "little", signed=True),
    "BININT1": lambda reader: reader.take(1)[0],
    "BININT2": lambda reader: reader.number(2),
    "LONG1": _long(1),
    "LONG4": _long(4),
    "STRING": _quoted,
    "UNICODE": lambda reader: _decoded(reader.line(), "raw-unicode-escape"),
}
_OPCODES = {opcode.code.encode("latin-1"): _entry(opcode) for opcode in pickletools.opcodes}


def is_opcode(byte: bytes) -> bool:
    """Whether a byte is an opcode in any pickle protocol."""
    return byte in _OPCODES
