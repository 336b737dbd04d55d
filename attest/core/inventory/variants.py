"""Which of a release's weights can stand in for each other, told by their signed names and types.

A variant is one component in one format and precision, with all its shards. Weights that are not
known to be another form of something are a component of their own, which every copy needs.
"""

import re
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from posixpath import dirname, join, split, splitext

from attest.core.formats.manifest import suffix_of
from attest.core.inventory.names import is_listed, listed

_PIECE = re.compile(r"-\d{5}-of-\d{5}|\.\d\d(?=\.pth$)|(?<=\.onnx)[._]data(_\d+)?$")
_FORMATS = {
    **dict.fromkeys((".safetensors", ".bin", ".pt", ".pth", ".ckpt"), "torch"),
    **dict.fromkeys((".pkl", ".pickle", ".joblib", ".skops"), "objects"),
    **dict.fromkeys((".npy", ".npz"), "arrays"),
}
MODEL = "model"
PIPELINE = "model_index.json"


@dataclass
class Variant:
    """One component of a model in one format and precision."""

    folder: str
    # Its folder and name, without the words for its format and its precision.
    component: tuple[str, str]
    format: str
    # The variants that one runtime loads together.
    family: str
    is_export: bool
    # A checkpoint or an add-on: nothing needs it, and it is not the model.
    is_extra: bool
    # The configuration says to load it, in place of the weights with the usual name.
    is_named: bool = False
    weights: list[str] = field(default_factory=list)
    # Its index of shards, or a graph's description.
    companions: list[str] = field(default_factory=list)

    @property
    def is_main(self) -> bool:
        """Whether it is the model itself, or one half of it such as an encoder."""
        name = self.component[1]
        return not self.is_extra and (name == MODEL or is_listed("half-model", name))

    def is_in(self, present: Container[str]) -> bool:
        """Whether a copy with these files holds any of its weights."""
        return any(path in present for path in self.weights)


def variants_of(
    files: Collection[str], weights: Sequence[str], named: Mapping[str, str]
) -> list[Variant]:
    """Group the weights among a model's files. `named` is what its configuration says to load."""
    only_checkpoints = all(map(listed("checkpoint").search, weights))
    found: dict[str, Variant] = {}
    for path in weights:
        if (whole := _PIECE.sub("", path)) not in found:
            found[whole] = variant = _variant(whole, PIPELINE in files)
            variant.is_extra |= (
                not only_checkpoints and listed("checkpoint").search(path) is not None
            )
        found[whole].weights.append(path)
    for path in set(files).difference(weights):
        if owner := next((found[name] for name in _owners(path) if name in found), None):
            owner.companions.append(path)
    # Beside a network, model.pkl is a head or a scaler, and not that network in another format.
    networks = {variant.component for variant in found.values() if variant.format == "torch"}
    for variant in found.values():
        if variant.format == "arrays" or (
            variant.format == "objects" and variant.component in networks
        ):
            variant.component = (variant.component[0], f"{variant.component[1]} {variant.format}")
    for variant in found.values():
        _follow_configuration(variant, named)
    return list(found.values())


def _follow_configuration(variant: Variant, named: Mapping[str, str]) -> None:
    own = (*variant.weights, *variant.companions)
    if config := next((named[path] for path in own if path in named), None):
        variant.is_named, variant.is_extra = True, False
        if not listed("not-the-model").search(variant.component[1]):
            variant.component = (dirname(config).lower(), MODEL)
    elif not variant.is_export and PIPELINE in named.values():
        # A folder that the pipeline does not name, such as a second VAE, is an extra. Exports are
        # left alone, since their runtimes use folders of their own.
        variant.is_extra |= f"{variant.folder.partition('/')[0]}/" not in named


@cache
def _tag() -> re.Pattern[str]:
    """The part of a file's name that gives its precision or its build."""
    words = f"{listed('precision').pattern}|{listed('build').pattern}"
    return re.compile(rf"[-_.]({words})(?![a-z0-9])")


def is_format_folder(name: str) -> bool:
    """Whether a folder, by its name in lower case, holds a model in one format or precision."""
    precision = listed("precision").pattern
    quantised = rf"(.*[-_.])?({precision})(_(k|\d|[smlx]{{1,3}}|nl|moe))*(\.gguf)?"
    return is_listed("format-folder", name) or re.fullmatch(quantised, name) is not None


def _variant(path: str, in_pipeline: bool) -> Variant:
    folder, name = split(path.lower())
    steps = folder.split("/")
    formats = [step for step in steps if is_format_folder(step)]
    suffix, stem = suffix_of(name), _tag().sub("", splitext(name)[0])
    form = "openvino" if name.startswith("openvino_") else _FORMATS.get(suffix, suffix)
    is_whole = form == ".gguf" and not listed("not-the-model").search(name)
    is_extra = listed("add-on").search(name) is not None
    if in_pipeline and form == "torch" and is_listed("whole-model", stem.partition(".")[0]):
        stem = MODEL  # Diffusers takes any word for a variant, such as `ema`.
    if not is_extra and (is_whole or stem == "consolidated" or is_listed("whole-model", stem)):
        stem = MODEL
    return Variant(
        folder=dirname(path),
        component=("/".join(step for step in steps if step not in formats), stem),
        format=form,
        family=" ".join([form, *formats[:1]]),
        is_export=bool(formats)
        or is_listed("export", form)
        or (form == ".onnx" and (in_pipeline or is_listed("half-model", stem))),
        # Diffusers loads the folders, so a file beside them is the same pipeline packed as one.
        is_extra=is_extra or (in_pipeline and not folder),
    )


def _owners(path: str) -> Iterator[str]:
    """The weights that a file of this name would go with."""
    folder, name = split(path)
    if index := re.fullmatch(r"(.+)(\.\w+)\.index(\.\w+)?\.json", name):
        yield join(folder, f"{index[1]}{index[3] or ''}{index[2]}")
    elif weights := described_by(name):
        yield join(folder, weights)


def described_by(name: str) -> str | None:
    """The weights beside it that a file of this name describes: OpenVINO's, or a Piper voice."""
    if name.startswith("openvino_") and name.endswith(".xml"):
        return f"{name.removesuffix('.xml')}.bin"
    return name.removesuffix(".json") if name.endswith(".onnx.json") else None


def missing_components(
    variants: Sequence[Variant], present: Collection[str], any_format: bool = False
) -> list[list[Variant]]:
    """For each component that the copy needs and has in no form, the variants that would do.

    `any_format` is for a loader that may use several runtimes, as a model's own code can.
    """
    held = [variant for variant in variants if variant.is_in(present) and not variant.is_extra]
    families, filled = {variant.family for variant in held}, {variant.component for variant in held}
    # An export may cut the model in two, such as an encoder and a decoder.
    filled |= {
        (variant.component[0], MODEL) for variant in held if variant.is_export and variant.is_main
    }
    components: dict[tuple[str, str], list[Variant]] = {}
    for variant in variants:
        if not variant.is_extra and variant.component not in filled:
            components.setdefault(variant.component, []).append(variant)
    needed = [
        forms
        for component, forms in components.items()
        if any_format
        or component == ("", MODEL)
        or any(not variant.is_export or variant.family in families for variant in forms)
    ]
    main = [variant for variant in variants if variant.is_main]
    if not needed and variants and not any(variant.is_in(present) for variant in main or held):
        return [main or list(variants)]
    return needed
