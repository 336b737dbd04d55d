"""What a model is called, and whether a report names another. For `sign`, `run` and `init`."""

import os
import re
from pathlib import Path

from attest.core.decision.binding import names_another
from attest.core.evidence.record import Record

# These tools load the model that they name. For other tools, a bare name is only a label.
_LOAD_BY_NAME = ("lm-eval", "garak", "inspect-ai", "lighteval", "mteb", "promptfoo")
# Inspect writes one of these as the name when another argument gives the model's folder.
_NO_NAME = ("hf/local", "vllm/local", "sglang/local")


def own_name(model: Path) -> str:
    """The name of the model's folder or file, or of its repository if it is in the Hub's cache."""
    place = model.absolute() if model.name not in ("", "..") else model.resolve()
    if place.parent.name == "snapshots" and place.parent.parent.name.startswith("models--"):
        return place.parent.parent.name.removeprefix("models--").replace("--", "/")
    return place.name


def loads_another(report: Record, model: Path, alias: str | None) -> bool:
    """Whether a report plainly says that its tool loaded another model than the one at a path."""
    named = report.named_model
    backend = getattr(report, "settings", {}).get("backend")
    if not named or named in (backend, *_NO_NAME) or getattr(report, "stand_in", None):
        return False
    # garak and Inspect put the backend first: `huggingface gpt2`, `hf/gpt2`.
    readings = [named, *re.split("[ /]", named, maxsplit=1)[1:]]
    if alias in readings:
        return False
    for reading in readings:
        if os.path.exists(path := os.path.expanduser(reading)):
            return not _refers_to(model, Path(path))
    if not re.search(r"[/\\]", named) and report.producer not in _LOAD_BY_NAME:
        return False
    return names_another(named, [own_name(model), *([model.stem] if model.is_file() else [])])


def _refers_to(model: Path, path: Path) -> bool:
    """Whether a path is the model, one of its files, or the folder of a one-file model.

    A folder inside the model, such as a checkpoint, is another model.
    """
    if path.samefile(model):
        return True
    if model.is_file():
        return path.samefile(model.parent)
    return path.is_file() and any(map(model.samefile, path.absolute().parents))
