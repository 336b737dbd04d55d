"""What a passport descends from: its ancestors' passport digests, model digests and key ids.

They follow the tool's name in the statement's `tool`. A field of their own would make every
passport that has a parent too new for version 0.1.0, which reads `tool` as free text.
"""

import re
from collections.abc import Iterable

_DIGEST = re.compile("[0-9a-f]{64}")
_OPENING = " (ancestors "


def with_ancestors(tool: str, digests: Iterable[str]) -> str:
    listed = " ".join(dict.fromkeys(filter(_DIGEST.fullmatch, digests)))
    return f"{tool}{_OPENING}{listed})" if listed else tool


def ancestors_in(tool: str) -> list[str]:
    return _DIGEST.findall(tool.partition(_OPENING)[2])
