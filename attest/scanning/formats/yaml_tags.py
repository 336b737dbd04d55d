"""YAML: tags and Hydra targets that import code, and MLflow's files. Nothing is constructed."""

import re
from collections.abc import Iterator
from typing import IO

import yaml

from attest.core.formats.manifest import suffix_of
from attest.scanning.examiner import Seen, TooLarge, base_name, quoted
from attest.scanning.formats import named_code

_LARGEST = 16 << 20
_DEEPEST = 200
_PYTHON = "tag:yaml.org,2002:python/"
_PLAIN = (
    *("none", "bool", "str", "unicode", "bytes", "int", "long", "float", "complex"),
    *("list", "tuple", "dict"),
)
# The tags of HyperPyYAML, which SpeechBrain loads.
_HYPER = ("!new", "!name", "!apply", "!applyref", "!module")
# Every spelling of a tag or key that names code matches this, so other files need no parsing.
_WORTH_PARSING = re.compile(
    rb"!(?:[!<]|\w+:)|%TAG|!\S{0,99}%|_target_|\\(?:x|u00|U000000)[5-7]|[_targe]\\[\r\n]"
)

_MLFLOW_FILES = re.compile(r"mlmodel|(conda|python_env|environment)\.ya?ml")
_MLFLOW_LOADER = re.compile(r"mlflow(\.[a-z]\w*)+")
_CHANNELS = ("conda-forge", "defaults", "nodefaults", "anaconda", "pytorch", "nvidia")
_CONDA_PACKAGE = re.compile(rf"(({'|'.join(_CHANNELS)})::)?\w[\w\s.<>=!~*,|+-]*")
# These settings always name a file. Others may name a folder.
_MLFLOW_FILE_SETTINGS = ("pickled_model", "python_model", "conda", "virtualenv", "env")


def claims(name: str, head: bytes) -> bool:
    """Whether it is named as YAML, or as one of the files that describe an MLflow model."""
    return suffix_of(name) in (".yaml", ".yml") or _is_mlflow_file(name)


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Note the code that its tags and settings would import or install."""
    data = stream.read(_LARGEST + 1)
    is_mlflow = _is_mlflow_file(name)
    if len(data) > _LARGEST:
        while data and not is_mlflow and not _WORTH_PARSING.search(data.replace(b"\0", b"")):
            data = (more := stream.read(_LARGEST)) and data[-512:] + more
        if data:
            seen.unread.append(f"is YAML of more than {_LARGEST >> 20} MiB that may name code")
        return
    if not is_mlflow and not _WORTH_PARSING.search(data.replace(b"\0", b"")):
        return
    try:
        for path, value in _scalars(data, seen, follows_aliases=is_mlflow):
            if path[-1:] == ("_target_",):
                named_code.judge_target(value, seen)
            elif is_mlflow:
                _mlflow_setting(name, path, value, seen)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        seen.unread.append("is not valid YAML" + (f" (line {mark.line + 1})" if mark else ""))
    except TooLarge as error:
        seen.unread.append(str(error))


def _scalars(
    data: bytes, seen: Seen, follows_aliases: bool
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each value under the keys that lead to it. Tags are judged on the way."""
    anchors: dict[str | None, str] = {}
    # For each open collection: its keys, whether it is a mapping, and a key that awaits a value.
    stack: list[tuple[tuple[str, ...], bool, list[str]]] = [((), False, [])]
    for event in yaml.parse(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
        if not isinstance(event, yaml.NodeEvent):
            continue
        _tag(getattr(event, "tag", None) or "", seen)
        text = None
        if isinstance(event, yaml.ScalarEvent):
            text = anchors[event.anchor] = event.value
        elif isinstance(event, yaml.AliasEvent):
            text = anchors.get(event.anchor)
            if text is None and follows_aliases:
                raise TooLarge("repeats a list or mapping by a YAML alias, which is not followed")
        path, is_mapping, key = stack[-1]
        if is_mapping and not key:
            key.append(text or "")
        else:
            path += (key.pop(),) if key else ()
            if text is not None:
                yield tuple(part for part in path if part != "<<"), text
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append((path, isinstance(event, yaml.MappingStartEvent), []))
            if len(stack) > _DEEPEST:
                raise TooLarge(f"is nested more than {_DEEPEST} deep")


def _tag(tag: str, seen: Seen) -> None:
    kind, _, path = tag.removeprefix(_PYTHON).partition(":")
    if kind in _HYPER:
        named_code.judge_target(path, seen)
    elif kind == "!include" and path:
        seen.needs.setdefault(path, 0)
    elif not tag.startswith(_PYTHON) or kind in _PLAIN:
        return
    elif kind in ("name", "object", "object/new", "object/apply"):
        named_code.judge_import(path, seen)
    else:
        seen.code.append(f"has the YAML tag {quoted('!!python/' + tag.removeprefix(_PYTHON))}")


def canaries() -> dict[str, bytes]:
    """A tag that names os.system."""
    return {"canary.yaml": b"canary: !!python/name:os.system\n"}


def _is_mlflow_file(name: str) -> bool:
    return _MLFLOW_FILES.fullmatch(base_name(name)) is not None


def _mlflow_setting(name: str, path: tuple[str, ...], value: str, seen: Seen) -> None:
    """Judge one setting of an MLflow model, or of its environment."""
    if value in ("", "null", "~"):
        return
    if base_name(name) == "mlmodel":
        if len(path) > 2 and path[0] == "flavors":
            _mlflow_flavor(path[-1], value, seen)
    elif path == ("channels",):
        if value not in _CHANNELS:
            shown = quoted(re.sub(r"(//)(?:[^/]*@)?([^/]*).*", r"\1\2", value))
            seen.code.append(f"installs code from the conda channel {shown}")
    elif path == ("dependencies",) and not base_name(name).startswith("python_env"):
        if not _CONDA_PACKAGE.fullmatch(value):
            seen.code.append(
                f"installs {quoted(value.rpartition('/')[2])} from outside the usual channels"
            )
    elif path in (("dependencies",), ("build_dependencies",), ("dependencies", "pip")):
        named_code.judge_requirements(value, seen)


def _mlflow_flavor(key: str, value: str, seen: Seen) -> None:
    if key == "loader_module" and not _MLFLOW_LOADER.fullmatch(value):
        seen.code.append(f"is loaded by the module {quoted(value)}, which is not MLflow's")
    elif key == "model_code_path":
        seen.code.append(f"is loaded by running {quoted(value.rpartition('/')[2])}")
    elif key in _MLFLOW_FILE_SETTINGS:
        seen.needs.setdefault(value, 0)
        if key in ("conda", "virtualenv", "env") and not _is_mlflow_file(value):
            seen.unread.append(f"takes packages from {quoted(value)}, which has an unusual name")
    elif key in ("code", "data", "model_path", "model_data") and re.search(r"^[/\\]|:|\.\.", value):
        seen.needs.setdefault(value, 0)
