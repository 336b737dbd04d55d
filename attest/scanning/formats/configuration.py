"""Configuration that names code to fetch or import, and lists of packages to install."""

import re
from typing import IO

from attest.core.formats.manifest import suffix_of
from attest.scanning.examiner import Seen, base_name, quoted
from attest.scanning.formats import documents, named_code
from attest.scanning.formats.documents import Object

_KEYS = re.compile(
    rb'"(?:auto_map|custom_pipelines|auto_mapping|_target_|_class_name|model_file'
    rb'|_?(?:attn|experts)_implementation\w*)"\s*:\s*["\[{]'
)
_ANYTHING = re.compile(rb"[\[{]")
# Parsed even if they name no code, so that one that is cut short is seen.
_ESSENTIAL = ("config.json", "tokenizer_config.json", "adapter_config.json")
_MODULE_LISTS = ("modules.json", "router_config.json")
_PIPELINE_INDEXES = ("model_index.json", "modular_model_index.json")
_LIBRARIES = ("diffusers", "transformers")
# Modules of diffusers.pipelines, which an index names as it does a library.
_PIPELINES = re.compile(
    r"(stable_(diffusion|cascade|audio)|alt_diffusion|latent_diffusion|deepfloyd_if|kandinsky"
    r"|wuerstchen|audioldm|unclip|paint_by_example|versatile_diffusion|vq_diffusion|shap_e"
    r"|blip_diffusion|unidiffuser|spectrogram_diffusion|kolors|ltx|controlnet|flux|cosmos)\w*"
)


def claims(name: str, head: bytes) -> bool:
    """Whether it is named as JSON or as a list of packages."""
    return suffix_of(name) == ".json" or named_code.is_requirements(name)


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Note the code that the file would fetch, import or install, and the files that it needs."""
    if suffix_of(name) != ".json":
        named_code.examine_requirements(stream, seen)
        return
    file = base_name(name)
    keys = _ANYTHING if file in _ESSENTIAL + _MODULE_LISTS + _PIPELINE_INDEXES else _KEYS
    document = documents.load(name, stream, keys, seen)
    for entry in documents.objects(document):
        for key, value in entry.pairs:
            # A part's own configuration is a copy from its source, and loaders do not follow it.
            if entry is document or key not in ("auto_map", "custom_pipelines"):
                _setting(key, value, seen)
            elif "config" in file:
                _remote_only(value, seen)
            if file in _MODULE_LISTS and key in ("type", "types"):
                for path in documents.texts(value):
                    _module(path, seen)
    if file == "config.json" and isinstance(document, Object):
        # Transformers loads this file in place of the usual one.
        seen.needs.update(
            (weights, 1) for weights in documents.texts(document.get("transformers_weights"))
        )
    if file in _PIPELINE_INDEXES and isinstance(document, Object):
        _components(document, seen)


def _setting(key: str, value: object, seen: Seen) -> None:
    if key == "auto_map":
        for reference in documents.texts(value):
            _class(reference, seen)
    elif key == "custom_pipelines":
        for pipeline in documents.objects(value):
            for reference in documents.texts(pipeline.get("impl")):
                _class(reference, seen)
    elif re.fullmatch(r"_?(attn|experts)_implementation\w*", key):
        for kernel in documents.texts(value):
            if "/" in kernel:
                seen.code.append(f"names a kernel to fetch from the repository {quoted(kernel)}")
    elif key == "auto_mapping" and isinstance(value, Object):
        path = f"{value.get('parent_library')}.{value.get('base_model_class')}"
        named_code.judge_target(path, seen)
    elif key == "_target_" and isinstance(value, str):
        named_code.judge_target(value, seen)
    elif key == "model_file" and isinstance(value, str) and value.endswith(".py"):
        seen.needs.setdefault(value, 0)
    elif key == "_class_name" and isinstance(value, list) and value:
        seen.needs.setdefault(f"{value[0]}.py", 0)


def _remote_only(value: object, seen: Seen) -> None:
    for reference in documents.texts(value):
        if "--" in reference:
            _class(reference, seen)


def _class(reference: str, seen: Seen) -> None:
    """`module.Class` lies beside the file, and `owner/repository--module.Class` is fetched."""
    if "--" in reference:
        seen.code.append(f"names code to fetch from another repository: {quoted(reference)}")
    else:
        seen.needs.setdefault(f"{reference.rpartition('.')[0] or reference}.py", 0)


def _module(path: str, seen: Seen) -> None:
    if "--" in path:
        _class(path, seen)
    else:
        named_code.judge_target(path, seen)


def _components(index: Object, seen: Seen) -> None:
    for key, value in index.pairs:
        match value:
            case [str(library), str(name), *_] if not key.startswith("_"):
                if library not in _LIBRARIES and not _PIPELINES.fullmatch(library):
                    named_code.judge_target(f"{library}.{name}", seen)


def canaries() -> dict[str, bytes]:
    """Configuration that fetches a class, and a package that is installed from a URL."""
    return {
        "config.json": b'{"auto_map": {"AutoModel": "example/canary--modeling.Model"}}',
        "requirements.txt": b"canary @ https://example.invalid/canary.zip\n",
    }
