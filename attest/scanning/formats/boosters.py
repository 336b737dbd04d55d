"""XGBoost's and LightGBM's own formats. They hold no code, and can only be cut short."""

import os
import re
from typing import IO

from attest.core.common.limits import MIB
from attest.core.formats.manifest import suffix_of
from attest.scanning.examiner import Seen

_XGBOOST = re.compile(rb'\{(\s*"learner"\s*:\s*\{\s*"attributes"|L\0{7}\x07learner\{)')
_LIGHTGBM = re.compile(rb"tree\r?\nversion=v\d")
# LightGBM follows its trees with a line for each feature, and its parameters.
_TAIL_BYTES = 16 * MIB


def claims(name: str, head: bytes) -> bool:
    """Whether it begins as a model of either library does, or is named `.ubj`."""
    return bool(_XGBOOST.match(head) or _LIGHTGBM.match(head)) or suffix_of(name) == ".ubj"


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Check that the model has its proper ending."""
    head = stream.read(256)
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL_BYTES))
    tail = stream.read()
    if _LIGHTGBM.match(head):
        if b"\nend of trees" not in tail:
            seen.broken.append("is a LightGBM model that is cut short")
    elif _XGBOOST.match(head):
        if not (b"version" in tail[-200:] and tail.rstrip().endswith(b"}")):
            seen.broken.append("is an XGBoost model that is cut short")
    elif not head.startswith((b"{", b"[")):
        seen.mislabelled.append("is not UBJSON")


def canaries() -> dict[str, bytes]:
    """A model of each library that is cut short."""
    return {"cut.txt": b"tree\nversion=v4\n", "cut.json": b'{"learner":{"attributes":{}'}
