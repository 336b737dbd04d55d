"""JSON configuration, read as loaders read it: with NaN, escapes and repeated keys."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from attest.scanning.examiner import Seen, base_name, note

LARGEST = 16 << 20
# Loaders find configuration by its name. A large file with another name is data.
_CONFIGURATION = re.compile(r"config|chat_template|model_index|^modules\.json|^model\.json")
_ESCAPED_LETTER = re.compile(rb"\\u00([4-7][0-9a-fA-F])")


class Object(dict[str, Any]):
    """The last value of each key, and in `pairs` every value: loaders differ on which counts."""

    __slots__ = ("pairs",)

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs if len(pairs) > len(self) else self.items()


def parse(data: bytes | str) -> object:
    """Parse JSON leniently, with each object as an `Object`."""
    return json.loads(data, object_pairs_hook=Object, strict=False)


def load(name: str, stream: IO[bytes], keys: re.Pattern[bytes], seen: Seen) -> object:
    """The document, or None if it has no match for `keys` or cannot be parsed.

    A file that is named as configuration, and is too large or not valid, is noted as unread.
    """
    data = stream.read(LARGEST + 1)
    named = _CONFIGURATION.search(base_name(name))
    if len(data) > LARGEST:
        if named:
            note(seen.unread, f"is configuration of more than {LARGEST >> 20} MiB")
        return None
    # Without its zero bytes, a key in UTF-16 or UTF-32 is the key in ASCII.
    plain = _ESCAPED_LETTER.sub(
        lambda escape: bytes([int(escape[1], 16)]), data.replace(b"\0", b"")
    )
    if not keys.search(plain):
        return None
    try:
        return parse(data)
    except (ValueError, RecursionError) as error:
        if named:
            note(seen.unread, f"is not valid JSON ({error})")
        return None


def _values(document: object) -> Iterator[object]:
    waiting = [document]
    while waiting:
        yield (value := waiting.pop())
        if isinstance(value, Object):
            waiting += (inner for _, inner in value.pairs)
        elif isinstance(value, list):
            waiting += value


def objects(document: object) -> Iterator[Object]:
    """Every object in a document, at any depth."""
    return (value for value in _values(document) if isinstance(value, Object))


def texts(document: object) -> Iterator[str]:
    """Every string value in a document, at any depth."""
    return (value for value in _values(document) if isinstance(value, str))
