"""What a model is called, and whether a report plainly calls for another."""

import os
import re
from pathlib import Path

from attest.core.decision.binding import names_another
from attest.core.evidence.record import Record

# These load what they name, from a hub if it is no path. Elsewhere a bare name is only a label.
_LOAD_BY_NAME = ("lm-eval", "garak", "inspect-ai", "lighteval", "mteb", "promptfoo")
# Inspect's word for a folder that its other arguments give.
_NO_NAME = ("hf/local", "vllm/local", "sglang/local")


def own_name(model: Path) -> str:
    """Its folder's or file's name, or the repository's for a snapshot in the Hub's cache."""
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
            return not _is_or_holds(model, Path(path))
    if not re.search(r"[/\\]", named) and report.producer not in _LOAD_BY_NAME:
        return False
    return names_another(named, [own_name(model), *([model.stem] if model.is_file() else [])])


def _is_or_holds(model: Path, path: Path) -> bool:
    """The model, one of its files or a one-file model's folder. A checkpoint in it is another."""
    if path.samefile(model):
        return True
    if model.is_file():
        return path.samefile(model.parent)
    return path.is_file() and any(map(model.samefile, path.absolute().parents))
