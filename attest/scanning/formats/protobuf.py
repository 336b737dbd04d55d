"""Chosen fields of a Protocol Buffers message, binary or text. Others are stepped over."""

import codecs
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

from attest.scanning.examiner import Malformed, TooLarge
from attest.scanning.formats.streams import Window

# By message, then by field number: the field's name, and "text", "number" or another message.
Schema = Mapping[str, Mapping[int, tuple[str, str]]]
# Every value of each field, in order. Of a field that is not repeated, loaders take the last.
Message = dict[str, list[Any]]
# Is given each finished message and its kind, and returns what its parent keeps, if anything.
Fold = Callable[[str, Message], object]

DEEPEST = 200
LONGEST_TEXT = 16 << 20
MOST_VALUES = 1_000_000
_VARINT, _FIXED64, _BYTES, _GROUP, _GROUP_END, _FIXED32 = range(6)
_DAMAGED = "is cut short or damaged"

_LONGEST_LINE = 64 << 20
_TOKEN = re.compile(rb""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|#.*|[\w.+/-]++|[^\s:,;]""")


def last(message: Message, field: str, default: Any = "") -> Any:
    """A field's last value, which is the one that loaders use."""
    return message.get(field, (default,))[-1]


def _keep(message: Message, field: str, value: object) -> None:
    if value is not None:
        values = message.setdefault(field, [])
        values.append(value)
        if len(values) > MOST_VALUES:
            raise TooLarge(f"has more than {MOST_VALUES:,} values in one field")


def varint(block: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and where it ends."""
    value = 0
    for count, byte in enumerate(block[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value & (1 << 64) - 1, at + count + 1
    raise Malformed(_DAMAGED)


@functools.cache
def _run_of(tag: int) -> re.Pattern[bytes]:
    """Many short values of one field. A forest in ONNX has millions, each with its own tag."""
    value = {
        _VARINT: rb"[\x80-\xff]{0,9}[\x00-\x7f]",
        _FIXED64: rb".{8}",
        _FIXED32: rb".{4}",
        _BYTES: b"|".join(rb"\x%02x.{%d}" % (size, size) for size in range(32)),
    }[tag & 7]
    return re.compile(rb"(?:\x%02x(?:%b))*+" % (tag, value), re.DOTALL)


def read(window: Window, schema: Schema, root: str, fold: Fold) -> Message:
    """The fields of a binary message that `schema` names. `root` is the message's kind."""

    def message(kind: str, position: int, end: int, depth: int) -> Message:
        if depth > DEEPEST:
            raise TooLarge(f"is nested more than {DEEPEST} deep")
        wanted, groups, previous = schema[kind], 0, 0
        found: Message = {}
        while position < end:
            block, start = window.around(position, 20)
            tag = block[start]
            tag, at = (tag, start + 1) if tag < 0x80 else varint(block, start)
            wire, value = tag & 7, 0
            if wire in (_VARINT, _BYTES):
                value, at = varint(block, at)
            elif wire in (_FIXED64, _FIXED32):
                at += 8 if wire == _FIXED64 else 4
            else:
                groups += 1 if wire == _GROUP else -1
            body = position + at - start
            position = body + value if wire == _BYTES else body
            if position > end or wire > _FIXED32 or groups < 0 or not 8 <= tag < 1 << 32:
                raise Malformed(_DAMAGED)
            if groups or tag >> 3 not in wanted:
                if tag == previous and tag < 0x80 and wire not in (_GROUP, _GROUP_END):
                    block, start = window.around(position, 20)
                    run = _run_of(tag).match(block, start, min(start + end - position, len(block)))
                    position += run.end() - start if run else 0
                previous = tag
                continue
            field, inner = wanted[tag >> 3]
            if wire == _VARINT and inner == "number":
                _keep(found, field, value)
            elif wire != _BYTES:
                continue
            elif inner in schema:
                _keep(found, field, fold(inner, message(inner, body, position, depth + 1)))
            elif value > LONGEST_TEXT:
                raise TooLarge(f"has a name or setting of more than {LONGEST_TEXT >> 20} MiB")
            elif inner == "text":
                _keep(found, field, window.read(body, value).decode(errors="replace"))
            else:
                packed, at = window.read(body, value), 0
                while at < value:
                    number, at = varint(packed, at)
                    _keep(found, field, number)
        if groups:
            raise Malformed(_DAMAGED)
        return found

    return message(root, 0, window.size, 0)


def field(number: int, *parts: bytes) -> bytes:
    """Write a field of under 128 bytes, for a canary."""
    body = b"".join(parts)
    return bytes([number << 3 | _BYTES, len(body)]) + body


def _tokens(stream: IO[bytes]) -> Iterator[bytes]:
    while line := stream.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise TooLarge(f"has a line of more than {_LONGEST_LINE >> 20} MiB")
        for match in _TOKEN.finditer(line):
            if match[0] in (b'"', b"'"):
                raise Malformed(_DAMAGED)
            if not match[0].startswith(b"#"):
                yield match[0]


def read_text(stream: IO[bytes], schema: Schema, root: str, fold: Fold) -> Message:
    """The same as `read`, for a message in the text form."""
    by_name = {kind: dict(fields.values()) for kind, fields in schema.items()}
    stream.seek(0)
    tokens = _tokens(stream)
    ahead = next(tokens, b"")

    def take() -> bytes:
        nonlocal ahead
        if not ahead:
            raise Malformed(_DAMAGED)
        taken, ahead = ahead, next(tokens, b"")
        return taken

    def value(kind: str, depth: int) -> object:
        parts = [take()]
        if parts[0] in (b"{", b"<"):
            inner = message(kind, b"}" if parts[0] == b"{" else b">", depth + 1)
            take()
            return fold(kind, inner) if kind in schema else None
        if parts[0][:1] not in b"\"'":
            return None
        while ahead[:1] in (b'"', b"'"):  # Neighbouring strings are one string.
            parts.append(take())
        if kind != "text":
            return None
        escaped = b"".join(part[1:-1] for part in parts)
        return codecs.decode(escaped, "unicode_escape").encode("latin-1").decode(errors="replace")

    def message(kind: str, closing: bytes, depth: int) -> Message:
        if depth > DEEPEST:
            raise TooLarge(f"is nested more than {DEEPEST} deep")
        found: Message = {}
        while ahead != closing:
            name = take().decode("latin-1")
            if name == "[":  # The name of an extension.
                while take() != b"]":
                    pass
            elif not name.isidentifier():
                raise Malformed(_DAMAGED)
            inner = by_name.get(kind, {}).get(name, "")
            if ahead == b"[":
                take()
                while ahead != b"]":
                    _keep(found, name, value(inner, depth))
                take()
            else:
                _keep(found, name, value(inner, depth))
        return found

    return message(root, b"", 0)
