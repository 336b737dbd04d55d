"""The values of a configuration, each with its keys, whichever syntax it is written in."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from attest.scanning.formats.documents import Object

_KEYS_KEPT = 6
_WORD = re.compile(r"[A-Z]?[a-z][a-z0-9]*|[A-Z]+(?![a-z])")
_SECTION = re.compile(r"\[+([\w. -]+)\]+")
_ASSIGNMENT = re.compile(r"""["']?([\w.@/-]+)["']?\s*(?:=|:\s)(.*)""")
_QUOTED = re.compile(r"""(?:["']?([\w-]{1,99}+)["']?\s?[=:]\s?)?["']([^"'\s]+)["']""")


class Setting(NamedTuple):
    """One text value. `beside` is the mapping that holds it, and None in a list."""

    keys: tuple[str, ...]
    value: str
    beside: Mapping[str, object] | None

    @property
    def key(self) -> str:
        """The nearest key."""
        return self.keys[-1] if self.keys else ""


@lru_cache(maxsize=1024)
def words_of(key: str) -> tuple[str, ...]:
    """The words of a key or a name, in lower case."""
    return tuple(word.lower() for word in _WORD.findall(key[-200:]))


def in_json(document: object) -> Iterator[Setting]:
    """Every text in a document, except the plain words of a list, such as a vocabulary."""
    waiting: list[tuple[tuple[str, ...], object]] = [((), [document])]
    while waiting:
        keys, holder = waiting.pop()
        if isinstance(holder, Object):
            for key, value in holder.pairs:
                if isinstance(value, str):
                    yield Setting((*keys, key), value, holder)
                elif isinstance(value, dict | list):
                    waiting.append(((*keys[-_KEYS_KEPT:], key), value))
        elif isinstance(holder, list):
            for value in holder:
                if isinstance(value, str):
                    if not value.isalnum():
                        yield Setting(keys, value, None)
                elif isinstance(value, dict | list):
                    waiting.append((keys, value))


def in_lines(text: str, file: str) -> Iterator[Setting]:
    """The values of INI, TOML and the like. A file of one value has its own name as the key."""
    if len(text.split(maxsplit=1)) == 1:
        yield Setting((file.rpartition(".")[0] or file,), text.strip(), {})
    section: tuple[str, ...] = ()
    open_list = "names"
    beside: dict[str, object] = {}
    for line in map(str.strip, text.splitlines()):
        if heading := _SECTION.fullmatch(line):
            section, beside = (heading[1],), {}
        elif assignment := _ASSIGNMENT.fullmatch(line):
            key, value = assignment[1], re.split(r"\s[#;]", assignment[2])[0].strip().rstrip(",")
            open_list = key if value in ("", "[") else "names"
            if value.startswith(("[", "{")):
                for inner, item in _QUOTED.findall(value):
                    keys = (*section, key, inner) if inner else (*section, key)
                    yield Setting(keys, item, {} if inner else None)
            else:
                beside[key] = value = value.strip("\"'")
                yield Setting((*section, key), value, beside)
        elif "." in line or ":" in line:
            yield Setting((*section, open_list), line.rstrip(",").strip("\"'"), None)
