"""Whether evidence is about the weights that a part of a release holds."""

import re
from collections.abc import Collection, Iterable, Sequence
from posixpath import basename

from attest.core.common.codes import Code, Reason
from attest.core.common.text import some
from attest.core.evidence.binding import Binding
from attest.core.evidence.record import Record
from attest.core.formats.manifest import Manifest
from attest.core.formats.run import Run
from attest.core.formats.variants import Variant, unfilled, variants_of

OTHER_VARIANT = Code(
    "evidence-for-other-variant",
    "warning",
    "The evidence is about weights of this release that the copy lacks, so it vouches for nothing.",
    "Fetch those weights, or have evidence on these ones endorsed.",
)


def bind_to_part(
    record: Record, manifest: Manifest, run: Run | None, binding: Binding
) -> tuple[Binding, Reason | None]:
    """`binding` is to the whole release. What stands against the evidence still does."""
    variants = variants_of(manifest)
    present = manifest.files.keys() - manifest.absent
    if record.per_file or all(one.is_in(present) for one in variants):
        return binding, None
    digests = set(record.file_digests.values())
    named = [v for v in variants if any(manifest.files[p].sha256 in digests for p in v.weights)]
    if not named and record.figures():
        said = " ".join([record.named_model or "", *(run.command if run else ())])
        named = _mentioned(variants, said)
        if not named and binding == "digest":  # It saw all of them, and does not say which it ran.
            named = _defaults(variants)
            if not named or _hints_at_absent(said, variants, present):
                return "declared", None
    # The same bytes may be signed under two names.
    here = {path for one in named for path in one.weights if path in present}
    gone = [one.weights[0] for one in named if not one.is_in(present)]
    if gone and unfilled(named if here else variants, here):
        return "mismatch", OTHER_VARIANT(f"It is about {some(gone)}, which this copy lacks.")
    return binding, None


def _mentioned(variants: Sequence[Variant], said: str) -> list[Variant]:
    """By path where one is given, so that `onnx/model.onnx` does not also mean `model.onnx`."""
    words = set(re.split(r"[\s,=:'\"]+", said.replace("\\", "/")))
    owners = {path: one for one in variants for path in one.weights}
    found = []
    for word in sorted(words):
        namesakes = [path for path in owners if _is_called(basename(path), basename(word))]
        exact = [path for path in namesakes if f"/{word}".endswith(f"/{path}")]
        found += [owners[path] for path in ([max(exact, key=len)] if exact else namesakes)]
    return found


def _is_called(name: str, word: str) -> bool:
    """Servers call a GGUF file by its name without the suffix, or by its quantisation alone."""
    stem, word = name.lower().removesuffix(".gguf"), word.lower()
    is_tag = re.fullmatch(r"i?q\d\w*|b?f(16|32)", word) is not None
    return word in (name.lower(), stem) or (is_tag and stem.endswith(word))


def _hints_at_absent(said: str, variants: Sequence[Variant], present: Collection[str]) -> bool:
    """Whether a word such as `onnx` or `fp16` fits only weights that are not here."""

    def words(texts: Iterable[str]) -> set[str]:
        return {word for text in texts for word in re.findall(r"[a-z][a-z0-9]{2,}", text.lower())}

    gone = words(one.weights[0] for one in variants if not one.is_in(present))
    here = words(one.weights[0] for one in variants if one.is_in(present))
    return not words([said]).isdisjoint(gone - here - {"bin", "model"})


def _defaults(variants: Sequence[Variant]) -> list[Variant]:
    """Those that Transformers or Diffusers takes when given the folder."""
    chosen = [one for one in variants if one.is_named]
    taken = [one.component for one in chosen]
    return chosen + [one for one in variants if _is_plain(one) and one.component not in taken]


def _is_plain(variant: Variant) -> bool:
    name = basename(variant.weights[0])
    plain = re.fullmatch(r"(diffusion_pytorch_)?model(-\d{5}-of-\d{5})?\.safetensors", name)
    return plain is not None and not variant.is_export and not variant.is_extra
