"""Telling text and JSON by content, and reading JSON as loaders do: with NaN and repeated keys."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from attest.core.formats.manifest import suffix_of
from attest.scanning.examiner import Seen, base_name, note

LARGEST = 16 << 20
# Loaders find configuration by its name. A large file with another name is data.
_CONFIGURATION = re.compile(r"config|chat_template|model_index|^modules\.json|^model\.json")
_ESCAPED_LETTER = re.compile(rb"\\u00(2[eE]|3[0-9aA]|[4-7][0-9a-fA-F])")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")
_OPENING = re.compile(r'\s*+(\Z|\{\s*+("|\Z)|\[\s*+([\[{"]|[\w.+-]*+\s*+(,|\Z)))')
_SECOND_DOCUMENT = re.compile(r"\}\r?\n\{")


class Object(dict[str, Any]):
    """The last value of each key, and in `pairs` every value: loaders differ on which counts."""

    __slots__ = ("pairs",)

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs if len(pairs) > len(self) else self.items()


def _start(head: bytes) -> str:
    return head.decode(json.detect_encoding(head), "replace")


def is_text(head: bytes) -> bool:
    """Whether a file that starts with `head` is text."""
    # Raw numbers decode slowly, and mostly give themselves away in the first bytes.
    return bool(head) and not any(_CONTROL.search(_start(part)) for part in (head[:32], head))


def is_json(name: str, head: bytes) -> bool:
    """Whether it is named as JSON, or starts as one document of JSON may."""
    if suffix_of(name) == ".json":
        return True
    if not is_text(head):
        return False
    start = _start(head)
    return bool(_OPENING.match(start)) and not _SECOND_DOCUMENT.search(start)


def unescaped(data: bytes) -> bytes:
    """JSON in any encoding as ASCII, as far as names go. It is for searching, not for parsing."""
    return _ESCAPED_LETTER.sub(lambda escape: bytes([int(escape[1], 16)]), data.replace(b"\0", b""))


def parse(data: bytes | str) -> object:
    """Parse JSON leniently, with each object as an `Object`."""
    return json.loads(data, object_pairs_hook=Object, strict=False)


def load(name: str, stream: IO[bytes], keys: re.Pattern[bytes], seen: Seen) -> object:
    """The document, or None if it has no match for `keys` or cannot be parsed.

    A file that is named as configuration, and is too large or not valid, is noted as unread.
    """
    data = stream.read(LARGEST + 1)
    named = suffix_of(name) == ".json" and _CONFIGURATION.search(base_name(name))
    if len(data) > LARGEST:
        if named:
            note(seen.unread, f"is configuration of more than {LARGEST >> 20} MiB")
        return None
    if not keys.search(unescaped(data)):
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
