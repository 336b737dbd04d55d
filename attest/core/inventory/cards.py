"""The keys in a model card's front matter, which some loaders act on.

The small verifier has no YAML parser. So this reads only a mapping whose keys are written plainly,
one to a line, and says so of anything else: an escape, an alias or a merge could spell any key.
"""

import re
from collections.abc import Container
from posixpath import basename, dirname, join

from attest.core.common.text import some
from attest.core.inventory.names import any_of, tables

# Parsers differ on which `---` closes the block, so only one that follows a key ends it early.
_BLOCK = re.compile(r"\s*---[ \t]*[\r\n](.*)[\r\n]---[ \t]*(?:[\r\n]|\Z)", re.DOTALL)
_LINE_END = re.compile(r"[\r\n\x85\u2028\u2029]")
_KEY = re.compile(r"""(["']?)(\w[\w .()/-]*)\1 *:(?:[ \t]|\Z)""")
_ITEM = re.compile(r"-(?:[ \t]|\Z)")


def loader() -> str:
    """The loader that acts on a card."""
    return str(tables("loaders")["card"]["loader"])


def is_card(path: str) -> bool:
    """Whether loaders take this file for the card of its folder."""
    return basename(path).lower() == "readme.md"


def is_parsed(path: str, signed: Container[str]) -> bool:
    """Whether the loader of this card's folder parses it."""
    names = tables("loaders")["card"]["parsed_beside"]
    return any(join(dirname(path), name) in signed for name in names)


def keys_of(card: bytes) -> list[str] | None:
    """The top-level keys of the front matter, or None if they are not written plainly."""
    block = _BLOCK.match(card.decode("utf-8-sig", "replace"))
    if not block or not re.search(r"[:?]", block[1]):
        return []
    keys: list[str] = []
    margin = 0
    for line in _LINE_END.split(block[1]):
        if keys and line.rstrip(" \t") == "---":
            break
        text = line.lstrip(" ")
        indent = len(line) - len(text)
        is_inside = keys and (indent > margin or _ITEM.match(text))
        if is_inside or text.strip(" \t")[:1] in ("", "#") or line.rstrip(" \t") == "---":
            continue
        if key := _KEY.match(text):
            margin = margin if keys else indent
            keys.append(key[2].rstrip())
        elif not keys and text[0].isalnum() and ":" not in text:
            break  # It begins as prose, so YAML finds no mapping.
        elif not keys or ":" in text or text.startswith("?"):
            return None
    return keys


def loading_keys(card: bytes) -> list[str]:
    """The keys in a card that make a loader fetch another model."""
    return [key for key in keys_of(card) or () if key in tables("loaders")["card"]["loading"]]


def objection_to_card(path: str, card: bytes, signed: Container[str]) -> str | None:
    """Why a card that nobody signed could decide what loads, as a clause. None if it could not."""
    keys = keys_of(card)
    if keys is None:
        return "its front matter is not plain `key: value` lines"
    if loading := loading_keys(card):
        return f"its front matter has the key {some(loading)}, which names a model to load"
    describing = any_of(tables("loaders")["card"]["describing"])
    if is_parsed(path, signed) and (others := [k for k in keys if not describing.fullmatch(k)]):
        return f"a pipeline's loader parses its front matter, and may act on {some(others)}"
    return None
