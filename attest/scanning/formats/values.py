"""Telling which values of a configuration are names to import, whatever their key.

Only the place where a model is loaded knows what Python can import there. So a name counts if it
starts with a known package, or is shaped like code. The words of its key settle what is left.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from attest.core.evidence.kinds.model_scan.imports import is_dangerous
from attest.scanning.examiner import Seen, known_names, quoted
from attest.scanning.formats import documents, fetched, named_code
from attest.scanning.formats.named_code import words
from attest.scanning.formats.settings import Setting, in_json, words_of

_NAME = re.compile(r"([^\W\d]\w*(?:\.\w+)*)(?::([^\W\d][\w.]*))?(\(.*\))?")
_REMOTE_CLASS = re.compile(r"[\w.-]+/[\w.-]+?--\w[\w./-]*\.\w+")
_RESOLVER = re.compile(r"""\$\{([\w.]+):\s*["']?([\w.:]+)""")
_CLASS = re.compile(r"[A-Z]\w*[a-z]\w*|[A-Z]{3,}")
_VERSION = re.compile(r"[vV]?\d\w*")
_COLUMN_KEYS = (("name",), ("target",), ("id",), ("key",), ("variable",), ("field",))
_LONGEST = 1000
_MOST_SIBLINGS = 50
# These keys name a file of the model, which the examiner of JSON holds to be signed.
_LOCAL_CODE = frozenset(["auto_map", "custom_pipelines"])


def judge(name: str, settings: Iterable[Setting], seen: Seen) -> None:
    """Note what the settings of the file `name` would import or fetch."""
    may_fetch = not fetched.is_record(name)
    for setting in settings:
        value = setting.value.strip()
        if setting.key == "_target_":  # Hydra calls whatever this is, after interpolation.
            named_code.judge_target(value, seen)
        elif not value or len(value) > _LONGEST:
            continue
        elif inner := [*_within(setting, value)]:
            judge(name, inner, seen)
        elif "/" in value and (what := _remote_code(setting, value)):
            seen.code.append(f"names {what}: {quoted(value)}")
        elif found := _NAME.fullmatch(value):
            if _LOCAL_CODE.isdisjoint(setting.keys):
                _judge_name(setting, found, seen)
        elif may_fetch and "/" in value:
            fetched.judge(setting, seen)


def _within(setting: Setting, value: str) -> Iterator[Setting]:
    """The values inside a value: those of JSON in a string, and the arguments of a resolver."""
    if setting.beside and value.startswith(('{"', '["')):
        with suppress(ValueError, RecursionError):
            yield from in_json(documents.parse(value))
    for resolver, argument in _RESOLVER.findall(value):
        yield Setting((*setting.keys, resolver), argument, None)


def _remote_code(setting: Setting, value: str) -> str | None:
    if "--" in value and (
        not _LOCAL_CODE.isdisjoint(setting.keys)
        or (_REMOTE_CLASS.fullmatch(value) and not _is_file(value))
    ):
        return "code to fetch from another repository"
    if any("implementation" in words_of(key) for key in setting.keys) and "://" not in value:
        return None if " " in value else "a kernel to fetch from another repository"
    return None


def _judge_name(setting: Setting, found: re.Match[str], seen: Seen) -> None:
    module, attribute, call = found.groups()
    path = f"{module}.{attribute}" if attribute else module
    if call:
        if path == "__import__" or (_is_dangerous(path) and _could_be_imported(setting, path)):
            named_code.judge_import(path, seen)
    elif members := _members_beside(setting, path):
        for member in members:
            named_code.judge_target(f"{path}.{member}", seen)
    elif _names_a_module(setting.key) and not attribute:
        named_code.judge_module(path, seen)
    elif "." in path and _could_be_imported(setting, path, bool(attribute) and "." in module):
        named_code.judge_target(path, seen)


def _subject(key: str) -> tuple[str, ...]:
    """A key's words, without those at its end that only say that the value is a name."""
    parts = words_of(key)
    while len(parts) > 1 and parts[-1] in ("name", "path", "info", "str"):
        parts = parts[:-1]
    return parts


def _names_a_module(key: str) -> bool:
    """Whether the key says a Python module, as `keras_module` does, and not a layer."""
    match _subject(key):
        case (*_, kind, "module"):
            return kind in ("loader", "import", "entry", "python", "pickle", "keras")
    return False


def _members_beside(setting: Setting, module: str) -> list[str]:
    """The names that other keys give, where one key gives only their module."""
    beside = setting.beside or {}
    if _subject(setting.key)[-1:] not in (("module",), ("library",), ("package",)):
        return []
    if len(beside) > _MOST_SIBLINGS or not ("." in module or is_package(module)):
        return []
    if "." in module and not is_package(module.partition(".")[0]) and _is_layer(module):
        return []
    return [
        member
        for key, member in beside.items()
        if isinstance(member, str) and member.isidentifier() and key != setting.key
        if _says_code(key) and _subject(key)[-1] != "module"
    ]


def _says_code(key: str) -> bool:
    return not words("keys", "code").isdisjoint(_subject(key)[-1:])


def is_package(name: str) -> bool:
    """Whether it is in the standard library, or is often installed beside a model."""
    return name in sys.stdlib_module_names or name in words("packages", "installed")


def _is_dangerous(path: str) -> bool:
    return "." in path and is_dangerous(":".join(path.rsplit(".", 1)))


def _is_file(path: str) -> bool:
    return path.rpartition(".")[2].lower() in words("values", "suffixes")


def _is_layer(path: str) -> bool:
    return any(
        part.isdigit() or part.endswith("_proj") or part in words("values", "layers")
        for part in path.lower().split(".")
    )


def _could_be_imported(setting: Setting, path: str, is_entry_point: bool = False) -> bool:
    root, *rest = path.split(".")
    last = rest[-1]
    if (_is_file(path) and last.islower()) or _VERSION.fullmatch(last):
        return False
    is_datum = _is_datum(setting)
    if not is_datum and _is_said_to_be_code(setting):
        # `TaskType.CAUSAL_LM` is a constant, and a class called `Iris.setosa` is a label.
        is_label = last.islower() and _subject(setting.key)[-1:] == ("class",)
        return is_package(root) or not (root[0].isupper() and (last.isupper() or is_label))
    if last in words("values", "endings") and len(rest) == 1:
        return False
    if root in words("packages", "also-words"):
        return rest[0].startswith("_") or f"{root}.{rest[0]}" in known_names("python.txt")
    if is_package(root):
        return last not in words("values", "endings") or _is_dangerous(path)
    if is_datum or not root.islower() or any(map(str.isdigit, rest)):
        return False
    if is_entry_point or (_CLASS.fullmatch(last) and (len(rest) > 1 or not last.isupper())):
        return last not in words("values", "layers-like-classes")
    # Columns have names such as `emp.var.rate`, and they stand in lists or under these keys.
    is_setting = setting.beside is not None and words_of(setting.key)[-1:] not in _COLUMN_KEYS
    is_other = _is_layer(path) or last in words("values", "endings")
    return is_setting and len(rest) > 1 and not is_other and not any(map(_VERSION.fullmatch, rest))


def _is_said_to_be_code(setting: Setting) -> bool:
    # Sentence Transformers gives each module's `type`, and a router's `types`.
    return _says_code(setting.key) or setting.key == "type" or "types" in setting.keys[-2:-1]


def _is_datum(setting: Setting) -> bool:
    """Whether its key, or the one above a number, says that it is a label or the like."""
    key = setting.keys[-2] if setting.key.isdigit() and len(setting.keys) > 1 else setting.key
    if _says_code(key):
        return not {"label", "positive", "predicted"}.isdisjoint(words_of(key))
    return not words("keys", "data").isdisjoint(words_of(key)[-1:])
