"""What a model is called on this disk, and what the name in a report refers to there."""

import os
from contextlib import suppress
from pathlib import Path

from attest.core.common.errors import InputError
from attest.core.decision.model_names import names_another, readings
from attest.core.evidence.record import Record
from attest.core.formats.statement import Named
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import role_of
from attest.disk.reading import digest_stream, open_regular


def own_name(model: Path) -> str:
    """The name of the model's folder or file, or of its repository if it is in the Hub's cache."""
    return cached_repository(model) or _whole(model).name


def cached_repository(model: Path) -> str | None:
    """The repository of a snapshot in the Hub's cache."""
    place = _whole(model)
    if place.parent.name == "snapshots" and place.parent.parent.name.startswith("models--"):
        return place.parent.parent.name.removeprefix("models--").replace("--", "/")
    return None


def _whole(model: Path) -> Path:
    return model.absolute() if model.name not in ("", "..") else model.resolve()


def named_on_disk(report: Record, model: Path, inventory: Inventory) -> Named | None:
    """Which model a report names, if this disk tells: by a path, or by the model's own name."""
    meant = readings(report)
    for reading in meant:
        # Windows would open a connection to look at a path that starts with two slashes.
        if reading.replace("\\", "/").startswith("//"):
            continue
        with suppress(OSError, ValueError, InputError):
            path = Path(os.path.expanduser(reading))
            if _refers_to(model, path):
                return "this"
            if _is_a_model(path):
                return "this" if _is_a_copy(path, inventory) else "another"
    names = [own_name(model), *([model.stem] if model.is_file() else [])]
    return "this" if meant and not names_another(report, names, inventory.weights) else None


def _refers_to(model: Path, path: Path) -> bool:
    """Whether a path is the model, or the folder of a one-file model, or a file at its top."""
    if path.samefile(model):
        return True
    if model.is_file():
        return path.samefile(model.parent)
    return path.is_file() and path.absolute().parent.samefile(model)


def _is_a_model(path: Path) -> bool:
    names = os.listdir(path) if path.is_dir() else [path.name]
    return any(role_of(name) == "weights" for name in names)


def _is_a_copy(path: Path, inventory: Inventory) -> bool:
    """Whether a folder holds a whole set of these weights, or a file is one of them."""

    def is_same(file: Path, name: str) -> bool:
        if not file.is_file() or file.stat().st_size != inventory.files[name].size:
            return False
        with open_regular(file) as stream:
            return digest_stream(stream) == inventory.files[name].sha256

    if path.is_dir():
        return any(all(is_same(path / n, n) for n in names) for names in inventory.weight_sets)
    return any(is_same(path, name) for names in inventory.weight_sets for name in names)
