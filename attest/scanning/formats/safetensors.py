"""Whether a file is well-formed safetensors. Only its header is read."""

import math
import os
from typing import IO

from pydantic import ValidationError

from attest.core.common.base import Count
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import shorten
from attest.core.formats.manifest import suffix_of
from attest.readers.shapes import Shape
from attest.scanning.examiner import Seen

# The format's own limit.
_HEADER_BYTES = 100_000_000
_ILL_FORMED = "is not well-formed safetensors"
_MOST_DIMENSIONS = 255
_BITS = {
    **dict.fromkeys(("BOOL", "U8", "I8", "F8_E5M2", "F8_E4M3", "F8_E8M0"), 8),
    **dict.fromkeys(("U16", "I16", "F16", "BF16"), 16),
    **dict.fromkeys(("U32", "I32", "F32"), 32),
    **dict.fromkeys(("U64", "I64", "F64", "C64"), 64),
}


class _Tensor(Shape):
    dtype: str
    shape: list[Count]
    data_offsets: list[Count]


def claims(name: str, head: bytes) -> bool:
    """Whether it is named `.safetensors`, or begins with a header's length and its first key."""
    return suffix_of(name) == ".safetensors" or head[4:10] == b'\0\0\0\0{"'


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Check that the header is valid, and that its tensors fill the rest of the file exactly."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    length = int.from_bytes(stream.read(8), "little")
    opens = stream.read(256).lstrip().startswith(b"{")
    stream.seek(8)
    if not (opens and 2 <= length <= _HEADER_BYTES):
        seen.mislabelled.append(f"{_ILL_FORMED}: it does not start with a header and its length")
    elif length > size - 8:
        seen.broken.append(f"{_ILL_FORMED}: it ends inside its header")
    elif flaw := _flaw(stream.read(length), size - 8 - length):
        seen.broken.append(f"{_ILL_FORMED}: {flaw}")


def canaries() -> dict[str, bytes]:
    """A file whose tensor is cut short."""
    header = b'{"w": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}}'
    return {"cut.safetensors": len(header).to_bytes(8, "little") + header + b"1"}


def _flaw(raw: bytes, held: int) -> str | None:
    try:
        header = parse_json(raw.decode(), "its header")
    except UnicodeError:
        return "its header is not UTF-8"
    except InputError as error:
        return error.reasons[0].message.rstrip(".")
    if not isinstance(header, dict):
        return "its header is not an object"
    header.pop("__metadata__", None)
    if not header:
        return "it holds no tensor"
    spans = []
    for name, entry in header.items():
        span = _span(entry)
        if span is None:
            return f"the type, shape and offsets of {shorten(name, 80)!r} do not agree"
        spans.append(span)
    position = 0
    for start, end in sorted(spans):
        if start != position:
            return "its tensors overlap or leave a gap"
        position = end
    if position != held:
        return f"its tensors take {position:,} bytes, and it holds {held:,}"
    return None


def _span(entry: object) -> tuple[int, int] | None:
    try:
        tensor = _Tensor.model_validate(entry)
    except ValidationError:
        return None
    if len(tensor.data_offsets) != 2 or len(tensor.shape) > _MOST_DIMENSIONS:
        return None
    start, end = tensor.data_offsets
    # New types keep arriving. For one that is not listed, the offsets alone are checked.
    bits = _BITS.get(tensor.dtype)
    if end < start or (bits and math.prod(tensor.shape) * bits != (end - start) * 8):
        return None
    return start, end
