"""A model that is one file, which may be renamed but not become a folder or another type."""

from attest.core.common.codes import Code, Note
from attest.core.common.errors import NotAuthentic
from attest.core.formats.filetypes import suffix_of
from attest.core.formats.manifest import Manifest

WRONG_SHAPE = Code(
    "model-shape",
    "invalid",
    "A folder was signed and a file given, or the reverse, or a file's extension changed.",
    "Give the model as it was signed.",
)


def signed_name(
    label: str, shape: str, name: str, manifest: Manifest, allow_missing: bool = False
) -> tuple[str, list[Note]]:
    """The name under which a lone file was signed. A folder keeps `name`."""
    if shape != manifest.shape:
        path, fix = manifest.resolve(name) if shape == "file" else None, None
        # Any other format is loaded with its neighbours, which would go unchecked.
        if path and manifest.files[path].type == "gguf":
            if allow_missing:
                return path, []
            fix = "To check this one file of the release, pass --allow-missing."
        elif path:
            fix = "Name the folder that holds it, with --allow-missing if that lacks the rest."
        text = f"{label} is a {shape}, but a {manifest.shape} was signed."
        raise NotAuthentic(WRONG_SHAPE(text, remedy=fix))
    if shape != "file" or name in manifest.files:
        return name, []
    signed = next(iter(manifest.files))
    if suffix_of(signed) != suffix_of(name):
        raise NotAuthentic(WRONG_SHAPE(f"{name} was signed as {signed}, another type."))
    text = f"{name} was signed as {signed}. A one-file model may be renamed."
    return signed, [Note("model-renamed", text)]
