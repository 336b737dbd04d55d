"""YAML: tags that import code, its values, and MLflow's files. Nothing is constructed."""

import io
import re
from collections.abc import Iterator
from typing import IO

import yaml

from attest.core.common.text import as_text
from attest.core.formats.manifest import suffix_of
from attest.scanning.examiner import Seen, TooLarge, base_name, quoted
from attest.scanning.formats import named_code, values
from attest.scanning.formats.settings import Setting, in_lines

#: YAML in a model
_LARGEST = 16 << 20
_DEEPEST = 200
_PYTHON = "tag:yaml.org,2002:python/"
_PLAIN = (
    *("none", "bool", "str", "unicode", "bytes", "int", "long", "float", "complex"),
    *("list", "tuple", "dict"),
)
# The tags of HyperPyYAML, which SpeechBrain loads.
_HYPER = ("!new", "!name", "!apply", "!applyref", "!module")
# Every spelling of a tag or key that names code matches this.
_NAMES_CODE = re.compile(
    rb"!(?:[!<]|\w+:)|%TAG|!\S{0,99}%|_target_|\\(?:x|u00|U000000)[5-7]|[_targe]\\[\r\n]"
)

_NULL = ("", "null", "~")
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
        while data and not is_mlflow and not _NAMES_CODE.search(data.replace(b"\0", b"")):
            data = (more := stream.read(_LARGEST)) and data[-512:] + more
        if data:
            seen.unread.append(f"is YAML of more than {_LARGEST >> 20} MiB that may name code")
        return
    try:
        found = settings(data, seen, follows_aliases=is_mlflow)
    except (yaml.YAMLError, TooLarge) as error:
        if is_mlflow or _NAMES_CODE.search(data.replace(b"\0", b"")):
            mark = getattr(error, "problem_mark", None)
            invalid = "is not valid YAML" + (f" (line {mark.line + 1})" if mark else "")
            seen.unread.append(str(error) if isinstance(error, TooLarge) else invalid)
        # Another parser may get further, or the file may be a template for YAML.
        text = as_text(io.BytesIO(data), data, "replace").read()
        values.judge(name, in_lines(text, base_name(name)), seen)
        return
    if is_mlflow:
        found = [setting for setting in found if not _mlflow_setting(name, setting, seen)]
    values.judge(name, found, seen)


def settings(data: bytes, seen: Seen, follows_aliases: bool = False) -> list[Setting]:
    """Each value under the keys that lead to it. Tags are judged on the way."""
    return list(_scalars(data, seen, follows_aliases))


def _scalars(data: bytes, seen: Seen, follows_aliases: bool) -> Iterator[Setting]:
    anchors: dict[str | None, str] = {}
    # For each open collection: its keys, its values if it is a mapping, and a key that awaits one.
    stack: list[tuple[tuple[str, ...], dict[str, object] | None, list[str]]] = [((), None, [])]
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
        path, mapping, key = stack[-1]
        if mapping is not None and not key:
            key.append(text or "")
        else:
            if mapping is not None and (own := key.pop()) != "<<":
                path += (own,)
                mapping[own] = text
            if text is not None:
                yield Setting(path, text, mapping)
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append((path, {} if isinstance(event, yaml.MappingStartEvent) else None, []))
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


def _mlflow_setting(name: str, setting: Setting, seen: Seen) -> bool:
    """Judge a setting of an MLflow model or its environment. False if MLflow's rules omit it."""
    path, value = setting.keys, setting.value
    if base_name(name) == "mlmodel" and len(path) > 2 and path[0] == "flavors":
        return _mlflow_flavor(setting, seen)
    if value in _NULL or base_name(name) == "mlmodel":
        return False
    if path == ("channels",):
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
    else:
        return False
    return True


def _mlflow_flavor(setting: Setting, seen: Seen) -> bool:
    key, value = setting.key, setting.value
    if value in _NULL:
        return True
    if key == "loader_module":
        if not _MLFLOW_LOADER.fullmatch(value):
            seen.code.append(f"is loaded by the module {quoted(value)}, which is not MLflow's")
    elif setting.keys[1] == "transformers" and key.endswith(("_name", "_model_path")):
        pass  # These say where the model came from. `descriptions` tells if it would be fetched.
    elif key == "model_code_path":
        seen.code.append(f"is loaded by running {quoted(value.rpartition('/')[2])}")
    elif key in _MLFLOW_FILE_SETTINGS:
        seen.needs.setdefault(value, 0)
        if key in ("conda", "virtualenv", "env") and not _is_mlflow_file(value):
            seen.unread.append(f"takes packages from {quoted(value)}, which has an unusual name")
    elif key in ("code", "data", "model_path", "model_data") and re.search(r"^[/\\]|:|\.\.", value):
        seen.needs.setdefault(value, 0)
    else:
        return False
    return True
