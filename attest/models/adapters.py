"""Naming the base model that an adapter needs, and that its passport does not cover."""

import json
import re
from collections.abc import Collection, Mapping
from posixpath import basename
from typing import Any

from attest.core.common import limits
from attest.core.common.codes import Reason, encodable
from attest.core.common.text import shorten, some
from attest.core.decision.case import ADAPTER_BASE
from attest.core.inventory.names import is_listed
from attest.sources.source import Source

_QUOTED = re.compile(r'""".*?"""', re.DOTALL)
_INSTRUCTION = re.compile(r"^[ \t]*(from|adapter)[ \t]+(.+)", re.IGNORECASE | re.MULTILINE)


def base_notes(model: Source, names: Collection[str]) -> list[Reason]:
    """The note on the base models that the adapters among these files name, if there are any."""
    bases = set()
    for name in names:
        if basename(name) == "adapter_config.json":
            base = json_object(model.head(name, limits.SETTINGS_BYTES)).get(
                "base_model_name_or_path"
            )
            named = isinstance(base, str) and base.strip()
            bases.add(encodable(shorten(str(base), 200)) if named else "one that it does not name")
        elif is_listed("modelfile", basename(name).lower()):
            sources, adapters = modelfile_sources(model.head(name, limits.DESCRIPTION_BYTES))
            fetched = (base for base in sources if adapters and not base.startswith("."))
            bases.update(encodable(shorten(base, 200)) for base in fetched if base not in names)
    text = (
        "The model holds an adapter. Its base model is not among these files, and was not checked"
    )
    return [ADAPTER_BASE(f"{text}: {some(sorted(bases))}.")] if bases else []


def modelfile_sources(data: bytes) -> tuple[list[str], list[str]]:
    """The models and the adapters that an Ollama Modelfile builds on, as it writes them."""
    text = data.decode("utf-8-sig", "replace").replace("\r", "\n")
    # Quoted text of several lines is a prompt or a licence, whatever its lines begin with.
    text = _QUOTED.sub(lambda quoted: '""' if "\n" in quoted[0] else quoted[0], text)
    found: dict[str, list[str]] = {"from": [], "adapter": []}
    for word, value in _INSTRUCTION.findall(text):
        found[word.lower()].append(value.strip().strip('"'))
    return found["from"], found["adapter"]


def json_object(data: bytes) -> Mapping[str, Any]:
    """A model's JSON file as its loader reads it. Empty if no loader would get past it."""
    try:
        found = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
