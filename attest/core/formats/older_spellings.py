"""How earlier releases wrote what now has a field of its own. No other module knows these forms.

Signed bytes keep their spelling, since their digests name them. Only what is read from them is
brought up to date.
"""

import re

_ANCESTORS = " (ancestors "


def split_tool(tool: str) -> tuple[str, tuple[str, ...]]:
    """A statement's `tool`, and the ancestors that 0.2.0 listed after it."""
    name, _, listed = tool.partition(_ANCESTORS)
    return name, tuple(re.findall("[0-9a-f]{64}", listed))


def looked_for_flaws(tool: str) -> bool:
    """Whether the release that signed a passport examined the files. 0.1.0 did not."""
    return not tool.startswith("attest 0.1.")


def scan_rules(producer_version: str) -> int:
    """The rules version of a scan by 0.2.0, which wrote `0.2.0+rules.2`, or by 0.1.0."""
    number = producer_version.partition("+rules.")[2]
    return int(number[:9]) if number.isdecimal() else 1
