"""Files that describe a model, and the weights that each of them needs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from posixpath import basename, dirname, join, normpath
from typing import NamedTuple

import yaml

from attest.core.common import limits
from attest.core.common.text import some
from attest.core.inventory import cards
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import is_listed, listed, litter_of
from attest.core.inventory.variants import described_by, is_format_folder
from attest.models.adapters import json_object, modelfile_sources
from attest.sources.source import Source

_CONFIGS = ("config.json", "adapter_config.json")
# Transformers, Diffusers, PEFT and timm write one of these.
_MODEL_KEYS = {"architectures", "model_type", "_class_name", "peft_type", "architecture"}
# The settings of MLflow's flavors that name a file or a folder of the model.
_MLFLOW_PATHS = ("model_binary", "peft_adaptor", "data", "model_data", "model_path")


class Described(NamedTuple):
    """What one file says that the model needs."""

    # Paths as the file writes them. That of a folder ends in a slash.
    needs: tuple[str, ...] = ()
    # Models that loading would fetch, or read from another place.
    elsewhere: tuple[str, ...] = ()


class Descriptions:
    """Reads the files of a model that say where its weights are."""

    def __init__(self, inventory: Inventory, source: Source) -> None:
        self._inventory, self._files, self._source = inventory, inventory.files, source

    def read(self) -> Iterator[tuple[str, Described]]:
        """Each such file, with what it says."""
        for path in self._files:
            name = path.rpartition("/")[2]
            if name == "MLmodel":
                yield path, self._mlflow(path)
            elif is_listed("modelfile", name.lower()):
                yield path, self._ollama(path)
            elif (weights := described_by(name)) and not litter_of(name):
                yield path, Described(needs=(weights,))
            elif (
                cards.is_card(name)
                and cards.is_parsed(path, self._files)
                and (keys := cards.loading_keys(self._head(path)))
            ):
                yield path, Described(elsewhere=(f"the model under its key {some(keys)}",))

    def without_weights(self) -> Iterator[str]:
        """The configuration files that describe a model of which there are no weights.

        Weights belong to the nearest configuration at or above them. A file describes a model if
        its keys say so, or if they are the keys of another that has weights.
        """
        configs = [path for path in self._files if path.rpartition("/")[2] in _CONFIGS]
        owners = {dirname(path) for path in configs if not _is_subordinate(dirname(path))}
        # A checkpoint's weights go with its own configuration, and no loader takes them for more.
        saved = {dirname(path) for path in configs if listed("checkpoint").search(path)}
        held = set()
        for path in filter(self._is_weights, self._files) if configs else ():
            if not saved.isdisjoint(_above(path)):
                continue
            held.add(next((folder for folder in _above(path) if folder in owners), None))
        bare = [p for p in configs if dirname(p) in owners - held and not self._is_listed_part(p)]
        whole = {self._keys(path) for path in configs if bare and dirname(path) in held}
        for path in bare:
            if (keys := self._keys(path)) and (keys & _MODEL_KEYS or keys in whole):
                yield path

    def _is_weights(self, path: str) -> bool:
        if not self._inventory.may_be_weights(path):
            return False
        is_text = is_listed("text", basename(path).lower()) or is_listed("unread", path)
        return self._inventory.role(path) == "weights" or not is_text

    def _is_listed_part(self, path: str) -> bool:
        """Whether it belongs to a pipeline, whose index says which parts it needs."""
        return any(join(folder, "model_index.json") in self._files for folder in _above(path))

    def _head(self, path: str) -> bytes:
        return self._source.head(path, limits.DESCRIPTION_BYTES)

    def _keys(self, path: str) -> frozenset[str]:
        return frozenset(json_object(self._head(path)))

    @cached_property
    def _folders(self) -> set[str]:
        return {folder for path in self._files for folder in _above(path)}

    def _place(self, describing: str, written: str) -> str:
        target = normpath(join(dirname(describing), written))
        return f"{written.rstrip('/')}/" if target in self._folders or target == "." else written

    def _ollama(self, path: str) -> Described:
        bases, adapters = modelfile_sources(self._head(path))
        # Ollama takes a base for a name in its registry if no such file exists.
        fetched = [
            base
            for base in bases
            if not base.startswith((".", "/")) and not base.lower().endswith(".gguf")
            if self._place(path, base) == base and join(dirname(path), base) not in self._files
        ]
        local = [self._place(path, name) for name in (*bases, *adapters) if name not in fetched]
        # The base of an adapter is named in a note, as PEFT's is.
        return Described(tuple(local), () if adapters else tuple(fetched))

    def _mlflow(self, path: str) -> Described:
        flavors: list[object] = []
        # The examiner of YAML reports a file that cannot be parsed.
        with suppress(yaml.YAMLError, RecursionError, ValueError, LookupError, TypeError):
            flavors = list(dict(yaml.safe_load(self._head(path))["flavors"]).values())
        needs, elsewhere = [], []
        for flavor in (flavor for flavor in flavors if isinstance(flavor, Mapping)):
            text = {key: value for key, value in flavor.items() if value and isinstance(value, str)}
            artifacts = flavor.get("artifacts")
            entries = artifacts.values() if isinstance(artifacts, Mapping) else ()
            written = [entry.get("path") for entry in entries if isinstance(entry, Mapping)]
            written += map(text.get, _MLFLOW_PATHS)
            needs += [self._place(path, place) for place in written if isinstance(place, str)]
            # With a revision, MLflow fetches the model even if weights lie here.
            is_fetched = "source_model_revision" in flavor or "local_base_model_path" in text
            is_bare = "source_model_name" in text and not any(written)
            if (is_fetched or is_bare) and "peft_adaptor" not in text:
                elsewhere.append(text.get("source_model_name", "another model"))
        return Described(tuple(needs), tuple(elsewhere))


def _above(path: str) -> Iterator[str]:
    """Each folder that a path lies in, from the nearest to the top."""
    while path:
        yield (path := dirname(path))


def _is_subordinate(folder: str) -> bool:
    """Whether a configuration in this folder is a copy of that of a model further up."""
    name = basename(folder).lower()
    is_checkpoint = listed("checkpoint").search(f"{folder}/") is not None
    is_form = any(map(is_format_folder, folder.lower().split("/")))
    return bool(folder) and (is_checkpoint or is_form or is_listed("settings-folder", name))
