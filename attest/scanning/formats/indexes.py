"""Files that list a model's parts: shard indexes, and the lists of a pipeline's folders."""

import json
from posixpath import basename
from typing import IO

from attest.core.common.limits import MIB
from attest.scanning.examiner import Seen

#: An index of shards
_MOST_BYTES = 64 * MIB
PIPELINE = "model_index.json"
_MODULES = "modules.json"
_KERAS = ".weights.json"


def is_shard_index(name: str) -> bool:
    """Whether the file is named as the index of a sharded checkpoint."""
    # A variant is written both ways: model.safetensors.index.fp16.json, model.fp16.safetensors…
    return name.endswith(".json") and ".index." in basename(name)


def claims(name: str, head: bytes) -> bool:
    """Whether it is named as one of the lists of a model's parts."""
    return is_shard_index(name) or basename(name) in (PIPELINE, _MODULES) or name.endswith(_KERAS)


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Note each shard or folder that the list names as needed."""
    data = stream.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        seen.unread.append(f"is over the limit of {_MOST_BYTES // MIB} MiB for an index")
        return
    of_weights = ".safetensors.index." in name or ".bin.index." in name
    try:
        listed = json.loads(data)
    except (ValueError, RecursionError):
        if of_weights or basename(name) == PIPELINE:
            seen.broken.append("is not valid JSON")
        return
    if isinstance(listed, list) and basename(name) == _MODULES:
        seen.needs.update((f"{module['path']}/", 0) for module in listed if _has_folder(module))
    elif isinstance(listed, dict) and basename(name) == PIPELINE:
        seen.needs.update((f"{key}/", 0) for key, part in listed.items() if _is_part(key, part))
    elif shards := _weight_map(listed):
        for named in shards.values():  # Keras may spread one layer over several.
            seen.needs.update(
                (str(shard), 1) for shard in (named if isinstance(named, list) else [named])
            )
    elif of_weights:
        seen.broken.append("has no weight_map that names a shard")


def _weight_map(index: object) -> dict[str, object]:
    shards = index.get("weight_map") if isinstance(index, dict) else None
    return shards if isinstance(shards, dict) else {}


def _has_folder(module: object) -> bool:
    """Whether a module needs its folder. Normalize saves nothing, so it seldom has one."""
    if not isinstance(module, dict) or not module.get("path"):
        return False
    return not str(module.get("type")).endswith("Normalize")


def _is_part(key: str, part: object) -> bool:
    """Whether an entry names a library and a class. A part that is not used is two nulls."""
    return isinstance(part, list) and list(map(type, part)) == [str, str] and key[:1] != "_"


def canaries() -> dict[str, bytes]:
    """An index that names a shard outside the model."""
    return {"model.safetensors.index.json": b'{"weight_map": {"w": "../outside.safetensors"}}'}
