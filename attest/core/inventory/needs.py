"""Which files a partial copy of a release needs, so that it behaves as the whole does.

Loaders fall back to defaults in silence when a file is absent. So every signed file is needed,
unless a rule here knows that nothing which is present reads it.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from posixpath import basename, dirname, join, normpath
from typing import Any, NamedTuple

from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.formats.exclusions import Exclusions
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import Role, decides, is_listed, is_prose, litter_of
from attest.core.inventory.variants import PIPELINE, Variant, missing_components
from attest.core.inventory.weights import is_fallback

# Gives the JSON object in a file that is present and as signed, and an empty one for any other.
Settings = Callable[[str], Mapping[str, Any]]

_LAYOUTS = ("config.json", "adapter_config.json", PIPELINE)
_GGUF_SETTINGS = "the settings that lie beside the GGUF file"
_WITH_TOKENIZER = ("processor_config.json", "chat_template.json")


class Needs(NamedTuple):
    """What a part of a release still lacks."""

    # Components that are there in no form, each with the variants that would do.
    components: list[list[Variant]]
    # Shards and companions of the weights that are there.
    pieces: list[str]
    # Configuration and code.
    settings: list[str]
    # What is absent as a whole, as when only the model was loaded, such as "the tokenizer".
    without: list[str]


def needs_of(part: Inventory, unasked: Callable[[str], bool] = lambda path: False) -> Needs:
    """What a part of a release lacks. `part` must come from `configured`.

    `unasked` says whether a file is absent only because nothing has tried to load it. Otherwise
    the tokenizer is needed too: Transformers makes up an empty one, and raises nothing.
    """
    variants, present = part.variants, part.present
    held = [variant for variant in variants if variant.is_in(present)]
    pieces = [
        p for variant in held for p in (*variant.weights, *variant.companions) if p not in present
    ]
    claimed = {path for variant in variants for path in (*variant.weights, *variant.companions)}
    governing = {"", *(folder for variant in held for folder in _upwards(variant.folder))}
    foreign = _foreign_folders(variants, present)
    roles = {
        path: part.role(path)
        for path in part.files
        if path not in claimed and not litter_of(path)
        if foreign.isdisjoint(_upwards(dirname(path)))
    }
    # A model's own code may read any file, and so may a loader that is not known here.
    has_code = any(_is_own_code(p, role) for p, role in roles.items() if p in present)
    spare: set[str] = set()
    without = []
    if is_known := not has_code and _has_known_loader(part, held):
        spare.update(_unread(roles, part, held))
        for name, group in _groups(roles, governing, held, present):
            is_idle = name == _GGUF_SETTINGS or all(map(unasked, group))
            if group and is_idle and not any(path in present for path in group):
                without += [name] * (not spare.issuperset(group))
                spare.update(group)
    settings = [
        path
        for path, role in roles.items()
        if path not in present and path not in spare
        if (not is_prose(path, role, has_code) if role == "document" else decides(role))
    ]
    components = missing_components(variants, present, any_format=bool(held) and not is_known)
    # No other variant can take the place of weights that the configuration names.
    chosen = [variant for variant in variants if variant.is_named and not variant.is_in(present)]
    components = [forms for forms in components if not any(variant in chosen for variant in forms)]
    components += [[variant] for variant in chosen]
    return Needs(components, pieces, settings, list(dict.fromkeys(without)))


def _foreign_folders(variants: Sequence[Variant], present: Collection[str]) -> set[str]:
    """The folders that serve only weights which the copy lacks."""
    governing = {
        folder
        for variant in variants
        if variant.is_in(present)
        for folder in _upwards(variant.folder)
    }
    return {folder for variant in variants for folder in _upwards(variant.folder)} - governing


def _upwards(folder: str) -> Iterator[str]:
    """A folder and each one above it, short of the top."""
    while folder:
        yield folder
        folder = dirname(folder)


def _is_own_code(path: str, role: Role) -> bool:
    return role == "code" and not is_listed("sample-code", path) and not path.endswith(".sh")


def _has_known_loader(part: Inventory, held: Sequence[Variant]) -> bool:
    def is_configured(variant: Variant) -> bool:
        folders = ("", *_upwards(variant.folder))
        return any(join(folder, name) in part.files for folder in folders for name in _LAYOUTS)

    known = all(variant.format == ".gguf" or is_configured(variant) for variant in held)
    return bool(held) and known and "MLmodel" not in part.files


def _unread(paths: Iterable[str], part: Inventory, held: Sequence[Variant]) -> Iterator[str]:
    # Mistral's and Meta's own loaders have their own files for what config.json and others say.
    native = any(basename(variant.weights[0]).startswith("consolidated") for variant in held)
    # A pipeline builds each tokenizer with a class that it names, and fetches all of its folder.
    native |= PIPELINE in part.files
    for path in paths:
        if path in part.named or part.searches.is_preferred(path):
            continue
        folder, name = dirname(path), basename(path)
        replaced = is_listed("vocabulary", name) and join(folder, "tokenizer.json") in part.present
        if (
            is_listed("unread", path)
            or is_listed("sample-code", path)
            or (name.endswith(".index.json") and is_fallback(path, part.files))
            or (not native and (replaced or name == "params.json"))
        ):
            yield path


def _groups(
    roles: Mapping[str, Role],
    governing: Collection[str],
    held: Sequence[Variant],
    present: Collection[str],
) -> Iterator[tuple[str, list[str]]]:
    """Groups of files that a separate call loads. A copy must have all of a group or none."""
    if all(variant.format == ".gguf" for variant in held):
        beside = [
            p for p, role in roles.items() if role == "configuration" or is_listed("beside-gguf", p)
        ]
        yield _GGUF_SETTINGS, beside
        if not any(path in present for path in beside):
            return
    if PIPELINE in roles or any("consolidated" in variant.weights[0] for variant in held):
        return  # These load all their parts in one call.
    inside: dict[str, dict[str, str]] = {folder: {} for folder in governing}
    for path in roles:
        for folder in {dirname(path), dirname(dirname(path))} & inside.keys():
            inside[folder][path[len(folder) :].lstrip("/")] = path
    for names in inside.values():
        embedder = _group(names, "embedder")
        tokenizer = _group(names, "vocabulary", "tokenizer")
        if any(path in present for path in embedder):
            continue
        yield "the Sentence Transformers settings, such as pooling", embedder
        yield "the processor", _group(names, "processor")
        if tokenizer and not any(names.get(name) in present for name in _WITH_TOKENIZER):
            yield "the tokenizer", tokenizer + _group(names, "chat-template")


def _group(names: Mapping[str, str], *lists: str) -> list[str]:
    return [path for name, path in names.items() if any(is_listed(key, name) for key in lists)]


def configured(inventory: Inventory, present: Collection[str], settings: Settings) -> Inventory:
    """The part that holds these files, with what its own configuration tells a loader to take."""
    foreign = _foreign_folders(inventory.variants, present)
    named = {}
    for path in sorted(present):
        if foreign.isdisjoint(_upwards(dirname(path))):
            for name in _named_by(path, inventory.files, settings):
                if name in inventory.files:
                    named[name] = path
    if not any(file.type == "python" for file in inventory.files.values()):
        for folder, loader in settings(PIPELINE).items():
            if isinstance(loader, list) and loader[:1] != [None]:
                named[f"{folder}/"] = PIPELINE
    return inventory.part(present, named)


def _named_by(path: str, signed: Iterable[str], settings: Settings) -> Iterator[str]:
    folder, name = dirname(path), basename(path)

    def paths(*values: object) -> list[str]:
        return [normpath(join(folder, value)) for value in values if isinstance(value, str)]

    if name not in ("config.json", "tokenizer_config.json"):
        return
    if _has_own_vocabulary(folder, settings):
        beside = (file for file in signed if dirname(file) == folder)
        yield from (file for file in beside if is_listed("vocabulary", basename(file)))
    if name == "config.json":
        # Transformers takes one of these in its place, by its own version.
        others = settings(path).get("configuration_files")
        for config in [path, *paths(*(others if isinstance(others, list) else ()))]:
            for weights in paths(settings(config).get("transformers_weights")):
                yield weights
                shards = settings(weights).get("weight_map") if weights.endswith(".json") else None
                yield from paths(*(shards.values() if isinstance(shards, dict) else ()))


def _has_own_vocabulary(folder: str, settings: Settings) -> bool:
    tokenizer = settings(join(folder, "tokenizer_config.json"))
    model = settings(join(folder, "config.json"))
    if name := tokenizer.get("tokenizer_class") or model.get("tokenizer_class"):
        return is_listed("tokenizer-with-own-vocabulary", str(name))
    return is_listed("model-with-own-vocabulary", str(model.get("model_type")))


def select(inventory: Inventory, globs: Sequence[str], settings: Settings) -> list[str]:
    """The signed files that the globs match, with all else that a copy of them needs.

    It never chooses among variants of the weights. If the globs leave a choice open, it raises.
    """
    chosen = set(filter(Exclusions(globs).excludes, inventory.files))
    if not chosen:
        fix = f"The release has {some(list(inventory.files), 20)}."
        raise InputError(f"No signed file matches {some(globs)}.", fix)
    while True:
        needs = needs_of(configured(inventory, chosen, settings))
        sole = [path for forms in needs.components if len(forms) == 1 for path in forms[0].weights]
        if not (more := {*needs.pieces, *needs.settings, *sole}):
            if needs.components:
                each = (
                    some([variant.weights[0] for variant in forms], 20)
                    for forms in needs.components
                )
                raise InputError(
                    f"--only {some(globs)} selects no whole model.",
                    f"Add --only for one of {'; and for one of '.join(each)}.",
                )
            return [name for name in inventory.files if name in chosen]
        chosen |= more
