"""Strict JSON and TOML, within limits."""

import json
import re
import tomllib
from itertools import islice
from typing import Any

from attest.core.common import limits
from attest.core.common.errors import LIMIT_EXCEEDED, InputError
from attest.core.common.text import shorten

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# All up to the next separator outside a string. It matches anywhere, so no search starts over.
_VALUE = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^",:\[{]++)*+.?', re.DOTALL)
_HIGH_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89abAB]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class _DuplicateKey(Exception):
    pass


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise _DuplicateKey(key)
            seen.add(key)
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_without_duplicates)
_BLANK = re.compile(r"[ \t\r\n]*")


def too_deep(name: str) -> InputError:
    """The error for a document that is nested beyond the limit."""
    return InputError(
        f"{name} is nested over the limit of {limits.NESTING} levels.",
        "Check that it is the file that its tool wrote.",
        LIMIT_EXCEEDED,
    )


def check_nesting(value: object, name: str) -> None:
    """Raise if parsed JSON or TOML is nested beyond the limit."""
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise too_deep(name)


def _skip_blank(text: str, position: int) -> int:
    match = _BLANK.match(text, position)
    return match.end() if match else position


def parse_json_documents(text: str, name: str) -> list[Any]:
    """Parse JSON documents that follow one another. NaN and Infinity stay floats."""
    if len(text) > limits.JSON_VALUES:
        _check_memory(text, name)
    documents = []
    position = _skip_blank(text, 0)
    if position == len(text):
        raise InputError(f"{name} is empty.", "Run the tool that writes it again.")
    try:
        while position < len(text):
            document, end = _DECODER.raw_decode(text, position)
            check_nesting(document, name)
            if _SURROGATE_ESCAPE.search(text, position, end):
                document = _mended(document)
            documents.append(document)
            limits.check_count(name, len(documents), limits.MODEL_FILES, "JSON documents")
            position = _skip_blank(text, end)
    except _DuplicateKey as error:
        raise InputError(
            f"{name} has the duplicate key {shorten(str(error), 80)!r}, so it is ambiguous.",
            "Remove one of them, or write the file again with its tool.",
        ) from None
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) - 8 or error.msg.startswith("Unterminated")
        problem = "is truncated or not valid JSON" if cut else "is not valid JSON"
        raise InputError(
            f"{name} {problem}: {error.msg.removesuffix(' at')} at line {error.lineno}, "
            f"column {error.colno}.",
            "Write it again with the tool's own output option, and let the tool finish.",
        ) from None
    except RecursionError:
        raise too_deep(name) from None
    except ValueError:
        raise InputError(
            f"{name} holds a number too long to read.", "Write the file again with its tool."
        ) from None
    return documents


def parse_json(text: str, name: str) -> Any:
    """Parse a text that holds exactly one JSON document."""
    documents = parse_json_documents(text, name)
    if len(documents) > 1:
        raise InputError(
            f"{name} holds {len(documents):,} JSON documents where one belongs.",
            "Save each report in a file of its own.",
        )
    return documents[0]


def _check_memory(text: str, name: str) -> None:
    """Bound the memory that parsing takes, before any is spent."""
    if len(text) > limits.WIDE_CHARACTERS and _is_wide(text):
        things = "characters for JSON with emoji or other characters above U+FFFF"
        limits.check_count(name, len(text), limits.WIDE_CHARACTERS, things)
    # Counting every separator is far quicker than telling which are in strings, and mostly enough.
    if sum(map(text.count, ",:[{")) > limits.JSON_VALUES:
        found = islice(_VALUE.finditer(text), limits.JSON_VALUES + 1)
        limits.check_count(name, sum(1 for _ in found), limits.JSON_VALUES, "JSON values")


def _is_wide(text: str) -> bool:
    """One such character makes Python spend four bytes on every other in the same string."""
    return bool(_HIGH_SURROGATE_ESCAPE.search(text) or re.search("[\U00010000-\U0010ffff]", text))


def _mended(value: Any) -> Any:
    """Put `?` in place of half a surrogate pair, which is legal JSON but cannot be UTF-8."""
    if isinstance(value, dict):
        return _without_duplicates([(_mended(key), _mended(inner)) for key, inner in value.items()])
    if isinstance(value, list):
        return [_mended(inner) for inner in value]
    return _SURROGATE.sub("?", value) if isinstance(value, str) else value


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """Parse TOML. An error names the usual slips, such as curly quotes."""
    # The parser's time and memory grow with the square of a dotted key's length.
    if any(line.count(".") > 10 * limits.NESTING for line in re.split(r"[\n=,]", text)):
        raise too_deep(name)
    try:
        data = tomllib.loads(text + "\n")  # So that an error on the last line names it.
    except RecursionError:
        raise too_deep(name) from None
    except ValueError as error:
        fix = "Correct that line."
        if re.search("[\u2018\u2019\u201c\u201d]", text):
            fix = "Correct that line. The file has curly quotes, and TOML needs straight ones."
        elif "\u00a0" in text:
            fix = "Correct that line. The file has no-break spaces, and TOML needs plain ones."
        elif "\\" in str(error) or "hex value" in str(error):
            fix = "Write a Windows path in single quotes or with forward slashes."
        raise InputError(f"{name} is not valid TOML: {error}.", fix) from None
    check_nesting(data, name)
    return data
