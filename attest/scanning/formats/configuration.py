"""Configuration in JSON and in small text files, and lists of packages to install."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import yaml

from attest.core.common.text import as_text
from attest.core.formats.manifest import suffix_of
from attest.core.inventory.names import role_of
from attest.models.programs import program_kind
from attest.scanning.examiner import HEAD_BYTES, Seen, TooLarge, base_name
from attest.scanning.formats import (
    documents,
    keras,
    named_code,
    settings,
    templates,
    values,
    yaml_tags,
)
from attest.scanning.formats.documents import Object
from attest.scanning.formats.settings import Setting, words_of

SMALL_TEXT = 256 << 10
_ANYTHING = re.compile(rb'[\[{"]')
_QUOTED_NAME = re.compile(rb'"([A-Za-z_]\w{0,99}+(?:[.:]\w{1,99}+){1,20}+)"(?!\s{0,9}:)')
_PIPELINE_INDEXES = ("model_index.json", "modular_model_index.json")
_ESSENTIAL = (
    *("config.json", "tokenizer_config.json", "adapter_config.json", "modules.json"),
    *("router_config.json", *_PIPELINE_INDEXES),
)


def claims(name: str, head: bytes) -> bool:
    """Whether it is named as JSON or as a list of packages, or is text that no other reads."""
    if suffix_of(name) == ".json" or named_code.is_requirements(name):
        return True
    is_taken = yaml_tags.claims(name, head) or templates.is_named(name) or program_kind(name, head)
    return not is_taken and documents.is_text(head)


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Note what the file would fetch, import or install, and the files that it needs."""
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    if named_code.is_requirements(name):
        named_code.examine_requirements(stream, seen)
        return
    if base_name(name) == "schema.json" and b'"__loader__"' in head:
        return  # The examiner of skops reads it.
    if documents.is_json(name, head):
        # These are no use to a loader unless they can be parsed.
        faults = seen if base_name(name) in _ESSENTIAL else Seen(seen.inner)
        if (document := documents.load(name, stream, _ANYTHING, faults)) is not None:
            _json(name, document, seen)
            return
        values.judge(name, _quoted_names(stream), seen)
        stream.seek(0)
    _text(name, stream.read(SMALL_TEXT + 1), seen)


def _json(name: str, document: object, seen: Seen) -> None:
    file = base_name(name)
    if isinstance(document, Object):
        if suffix_of(name) == ".ipynb" and "nbformat" in document:
            return  # Its values are the lines of its cells.
        _local_code(document, seen)
        if file == "config.json":
            # Transformers loads this file in place of the usual one.
            named = documents.texts(document.get("transformers_weights"))
            seen.needs.update((weights, 1) for weights in named)
        if file in _PIPELINE_INDEXES:
            _components(document, seen)
    values.judge(name, keras.without_own(document, settings.in_json(document)), seen)


def _local_code(document: Object, seen: Seen) -> None:
    """Need the modules that lie beside the file. Loaders do not follow a part's own settings."""
    for key, value in document.pairs:
        references: list[str] = []
        if key == "auto_map":
            references += documents.texts(value)
        elif key == "custom_pipelines":
            for pipeline in documents.objects(value):
                references += documents.texts(pipeline.get("impl"))
        elif key == "model_file" and isinstance(value, str) and value.endswith(".py"):
            seen.needs.setdefault(value, 0)
        elif key == "_class_name" and isinstance(value, list) and value:
            seen.needs.setdefault(f"{value[0]}.py", 0)
        for reference in references:
            if "--" not in reference or "/" not in reference:
                seen.needs.setdefault(f"{reference.rpartition('.')[0] or reference}.py", 0)


def _components(index: Object, seen: Seen) -> None:
    """Judge each pair of a library and a class in the index of a Diffusers pipeline."""
    pipeline = str(index.get("_class_name"))
    for key, value in index.pairs:
        match value:
            case [str(library), str(name), *_] if not key.startswith("_"):
                if not _is_pipeline_module(library, name, pipeline):
                    named_code.judge_target(f"{library}.{name}", seen)


def _is_pipeline_module(library: str, name: str, pipeline: str) -> bool:
    """Diffusers names each of its modules after the pipeline or the classes that it holds."""
    if not re.fullmatch(r"[a-z]\w+", library) or values.is_package(library):
        return False
    if f"{library}.{name}" in named_code.words("allowed", "components"):
        return True
    first = re.split(r"[_\d]", library)[0]
    return name[:1].isupper() and any(
        owner.lower().startswith(first) or library.split("_")[-1] in words_of(owner)[:1]
        for owner in (name, pipeline)
        if len(first) > 1
    )


def _quoted_names(stream: IO[bytes]) -> Iterator[Setting]:
    """The dotted names in JSON that is too large or too faulty to parse, without their keys."""
    stream.seek(0)
    tail = b""
    while block := stream.read(documents.LARGEST):
        for found in set(_QUOTED_NAME.findall(documents.unescaped(tail + block))):
            yield Setting(("names",), found.decode(), None)
        tail = block[-HEAD_BYTES:]


def _text(name: str, data: bytes, seen: Seen) -> None:
    """Read text of no declared format as each thing that a loader could take it for."""
    text = as_text(io.BytesIO(data), data, "replace").read()
    is_document = role_of(name) == "document"
    if len(data) > SMALL_TEXT:
        return
    found = _as_yaml(data, seen) if not is_document or "!" in text else []
    if is_document:
        return
    values.judge(name, [setting for setting in found if setting.keys], seen)
    values.judge(name, settings.in_lines(text, base_name(name)), seen)
    if "{{" in text or "{%" in text:
        templates.judge(text, as_template := Seen(seen.inner))
        seen.dangers += as_template.dangers


def _as_yaml(data: bytes, seen: Seen) -> list[Setting]:
    """Its settings, if it is valid YAML. Only then do its tags count."""
    with suppress(yaml.YAMLError, TooLarge):
        found = yaml_tags.settings(data, tags := Seen(seen.inner))
        seen.imports |= tags.imports
        seen.code += tags.code
        return found
    return []


def canaries() -> dict[str, bytes]:
    """Configuration that fetches a class or names os.system, and a package from a URL."""
    return {
        "config.json": b'{"auto_map": {"AutoModel": "example/canary--modeling.Model"}}',
        "settings": b'{"canary": "os.system"}',
        "settings.ini": b"canary = os.system\n",
        "requirements.txt": b"canary @ https://example.invalid/canary.zip\n",
    }
