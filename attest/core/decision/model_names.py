"""Whether the name that a report gives its model is another model's. The one place that guesses."""

import re
from collections.abc import Iterable
from posixpath import basename, normpath

from attest.core.evidence.record import Record
from attest.core.formats.release import Release

# Inspect writes one of these when another argument gives the model's folder, or there is none.
_NO_NAME = ("hf/local", "vllm/local", "sglang/local", "none/none")
# These tools put the backend first, as in `huggingface gpt2` and `hf/gpt2`.
_BACKEND_ENDS_AT = {"garak": " ", "promptfoo": " ", "inspect-ai": "/"}
# What follows these backends of garak's is the name of a function or an endpoint.
_WRAPPERS = ("function", "rest")
_PROVIDERS = re.compile(r"(.*) \(\d+ providers\)", re.DOTALL)
_SNAPSHOT = re.compile(r"models--(?:[^/]*?--)?([^/]+)/snapshots/[^/]+$")
_QUANTISATION = re.compile(r"(?i)[-_.](i?q\d\w*|b?f(16|32))$")
_GGUF = re.compile(r"(?i)(-\d{5}-of-\d{5})?[-_.]gguf\b")
_REGISTERED = re.compile(r"^models:/([^/]+)/([^/]+)$")


def readings(record: Record) -> list[str]:
    """What a report may mean by the name of its model. Empty if it names no real model."""
    named = record.named_model
    synthetic = getattr(record, "backend", None) == "synthetic"
    if not named or named in _NO_NAME or synthetic or getattr(record, "stand_in", None):
        return []
    if named == getattr(record, "settings", {}).get("backend") and "/" not in named:
        return []
    if record.producer == "promptfoo" and (several := _PROVIDERS.fullmatch(named)):
        providers = several[1].split(", ")
        return [named, *providers, *(one.rpartition(":")[2] for one in providers)]
    if separator := _BACKEND_ENDS_AT.get(record.producer):
        backend, _, name = named.partition(separator)
        if record.producer == "garak" and (not name or backend.partition(".")[0] in _WRAPPERS):
            return []
        return [name, named] if name else [named]
    return [named]


def names_of(release: Release | None) -> list[str]:
    """What the signer calls the weights: the release's name, also with its version, and aliases."""
    if release is None:
        return []
    name, version = release.name, release.version
    versioned = [f"{name} {version}", f"{name} v{version}"] if name and version else []
    return [*filter(None, [name]), *versioned, *release.aliases]


def is_declared(record: Record, aliases: Iterable[str]) -> bool:
    """Whether one of these is, to the letter, what the report calls its model."""
    return not set(readings(record)).isdisjoint(aliases)


def names_another(record: Record, own_names: Iterable[str], weights: Iterable[str] = ()) -> bool:
    """Whether a report names a model that is none of `own_names`, nor one of its `weights` files.

    Only the last part of a path or a hub name counts, in any letter case and spacing.
    """
    own, files = set(map(_key, own_names)), list(weights)
    # A GGUF file is named after its model. Servers use that name, with or without the quantisation.
    stems = [_GGUF.sub("", path) for path in files if path.endswith(".gguf")]
    own |= {_key(name) for stem in stems for name in (stem, _QUANTISATION.sub("", stem))} - {
        "model"
    }
    meant = {_key(_folder_of(reading, files)) for reading in readings(record)}
    return bool(meant) and meant.isdisjoint({*own, ""})


def _folder_of(name: str, files: Iterable[str]) -> str:
    """The name without the path of one of the model's files, if it ends in one."""
    path = "/" + name.replace("\\", "/")
    tail = max((file for file in files if path.endswith(f"/{file}")), key=len, default="")
    return name[: len(name) - len(tail)] if not tail.endswith(".gguf") else name


def _key(name: str) -> str:
    """What all spellings of a name share. It is empty for `.` and `..`, which name no model."""
    name = normpath(name.replace("\\", "/"))
    if snapshot := _SNAPSHOT.search(name):
        name = snapshot[1]
    last = basename(_REGISTERED.sub(r"\1 \2", name)).casefold()
    last = _GGUF.sub("", last.removesuffix(":latest"))
    # What parts two numbers is kept, so that `3-1b` is not `31b`.
    return re.sub(r"[\s_:@-]", "", re.sub(r"(?<=\d)[\s_:@-]+(?=\d)", "/", last)).strip(".")
