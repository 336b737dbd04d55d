"""Cutting text to one line, where it cannot wrap: on page one and in charts.

CSS could cut it, but WeasyPrint then records the hidden text as the meaning of the ellipsis, and
searching or copying the PDF finds that text at every other ellipsis too.
"""

import unicodedata

from attest.core.common.text import printable


def _ems(character: str) -> float:
    """About how wide Noto Sans draws it."""
    if character in " .,:;'|!ijlI()[]":
        return 0.28
    if character in "frt-/\\":
        return 0.38
    if character in "MWmw@%…":
        return 0.94
    if unicodedata.east_asian_width(character) in "WF":
        return 1.05
    return 0.7 if character.isupper() or not character.isascii() else 0.58


def width(text: str) -> float:
    return sum(map(_ems, text))


def fit(text: str, ems: float) -> str:
    """As much of the text as there is room for."""
    text = printable(text[:1_000])
    if width(text) <= ems:
        return text
    used = _ems("…")
    for position, character in enumerate(text):
        used += _ems(character)
        if used > ems:
            return text[:position].rstrip() + "…"
    return text


def gist(summary: str, ems: float) -> str:
    """As many of a summary's clauses as there is room for, and at least the first."""
    summary = summary[:1_000]
    while width(summary) > ems and "; " in summary:
        summary = summary.rpartition("; ")[0]
    return summary
