"""Naming the base model that an adapter needs, and that its passport does not cover."""

import json
from collections.abc import Iterable, Mapping
from posixpath import basename
from typing import Any

from attest.core.common import limits
from attest.core.common.codes import Reason, encodable
from attest.core.common.text import shorten, some
from attest.core.decision.case import ADAPTER_BASE
from attest.sources.source import Source


def base_notes(model: Source, names: Iterable[str]) -> list[Reason]:
    """The note on the base models that the adapters among these files name, if there are any."""
    bases = set()
    for name in names:
        if basename(name) == "adapter_config.json":
            base = json_object(model.head(name, limits.SETTINGS_BYTES)).get(
                "base_model_name_or_path"
            )
            named = isinstance(base, str) and base.strip()
            bases.add(encodable(shorten(str(base), 200)) if named else "one that it does not name")
    text = (
        "The model holds an adapter. Its base model is not among these files, and was not checked"
    )
    return [ADAPTER_BASE(f"{text}: {some(sorted(bases))}.")] if bases else []


def json_object(data: bytes) -> Mapping[str, Any]:
    """A model's JSON file as its loader reads it. Empty if no loader would get past it."""
    try:
        found = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
