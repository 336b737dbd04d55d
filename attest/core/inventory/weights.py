"""Sets of weights as their names show them: whole models, numbered shards and fallbacks."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from posixpath import basename, dirname, join

from attest.core.formats.exclusions import Exclusions
from attest.core.formats.manifest import Manifest, ModelFile, suffix_of
from attest.core.inventory.names import is_listed, listed, table

SHARD = re.compile(r"(.*-)(\d{5})-of-(\d{5})(\.safetensors|\.bin|\.gguf|)")
_VARIANT = re.compile(r"^consolidated|\.(fp16|bf16|fp32|non_ema)\b")
_TEXT = (".json", ".jsonl", ".txt", ".csv", ".tsv", ".yaml", ".yml", ".toml")


def weight_sets(
    files: Mapping[str, ModelFile], known: Sequence[str], others: Sequence[str]
) -> list[set[str]]:
    """Each set of files that is the model in one format. A helper such as `vad.onnx` is in none.

    `known` are the files whose role is weights, and `others` those with no known role.
    """
    known = [path for path in known if not listed("checkpoint").search(path)] or known
    forms: dict[tuple[str, str], set[str]] = {}
    for path in known:
        forms.setdefault(_form(path, files[path].type), set()).add(path)
    main = {form: paths for form, paths in forms.items() if any(map(is_main, paths))}
    if not main:
        large = {form: paths for form, paths in forms.items() if form[0] == "safetensors"}
        named = set(filter(is_main, others))
        main = large or {("", ""): {*known, *named} or set(others)}
    # A folder of one layer, such as 2_Dense, may hold it in another format than the model's.
    tops = {form: min(map(_depth, paths), default=0) for form, paths in main.items()}
    stacked = [form for form in main if form[0] in ("safetensors", "torch")]
    top = min((tops[form] for form in stacked), default=0)
    raw = [path for path in others if suffix_of(path) not in _TEXT]
    sets = []
    for form, paths in main.items():
        if form not in stacked and form[0] != "gguf":  # Its tensors may lie beside it as raw bytes.
            folders = set(map(dirname, paths))
            paths |= {path for path in raw if dirname(path) in folders}
        if paths and (form not in stacked or tops[form] == top):
            sets.append(paths)
    return sets


def _depth(path: str) -> int:
    return path.count("/")


def is_main(path: str) -> bool:
    """Whether it is named as libraries name a model's own weights."""
    return is_listed("main-weights", basename(path).lower())


def _form(path: str, kind: str) -> tuple[str, str]:
    if kind == "gguf":  # Each quantisation is the whole model.
        shard = SHARD.fullmatch(path)
        return kind, shard[1] if shard else path
    if kind == "data":
        kind = "onnx" if ".onnx" in path else "tensorflow" if ".data-" in path else suffix_of(path)
    variant = _VARIANT.search(basename(path))
    return kind, variant[0] if variant else ""


def _load_orders() -> Iterator[tuple[str, list[str]]]:
    """Each configuration file, with the weights and indexes that its loader tries in turn."""
    for row in table("load_orders"):
        yield row["beside"], [name + end for name in row["weights"] for end in ("", ".index.json")]


def is_fallback(path: str, signed: Container[str]) -> bool:
    """Whether this is part of a torch checkpoint that loaders pass over for signed safetensors."""
    folder, name = dirname(path), basename(path)
    return any(
        name.startswith(order[2].removesuffix(".bin"))
        and ".bin" in name
        and any(join(folder, first) in signed for first in order[:2])
        for _, order in _load_orders()
    )


def absent_shards(paths: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """For each numbered set with a gap, one part that is there and the parts that are not."""
    sets: dict[tuple[str, str, str], dict[int, str]] = {}
    for path in paths:
        if "-of-" in path and (shard := SHARD.fullmatch(path)):
            sets.setdefault((shard[1], shard[3], shard[4]), {})[int(shard[2])] = path
    for (stem, total, end), parts in sets.items():
        # TensorFlow counts from 0. So do a few others, and then the total may be the last number.
        numbers = range(int(total)) if 0 in parts else range(1, int(total) + 1)
        if absent := [f"{stem}{n:05}-of-{total}{end}" for n in numbers if n not in parts]:
            yield parts[min(parts)], absent


def loaded_first(manifest: Manifest, excluded: Container[str]) -> Iterator[str]:
    """Excluded names that a loader would try before any signed one, even if they do not exist."""
    globs = Exclusions(manifest.exclusions)
    for path in manifest.files:
        for config, order in _load_orders():
            if basename(path) == config:
                names = [join(dirname(path), name) for name in order]
                signed = [place for place, name in enumerate(names) if name in manifest.files]
                before = names[: signed[0]] if signed else [n for n in names if n in excluded]
                yield from [name for name in before if globs.excludes(name)][:1]
