"""Where a passport lives, and the names that belong in one."""

import os
import re
from pathlib import Path

from attest.core import limits
from attest.core.exclusions import PASSPORT_FOLDER

BUNDLE = "passport.sigstore.json"
SUMS = "SHA256SUMS"
ENDORSEMENTS = "endorsements"

_HEX = "[0-9a-f]{64}"
_PARTS = "(?:records|evidence|attachments)"
_INSIDE = rf"(?:{ENDORSEMENTS}/{_HEX}/)?"
_FILE = re.compile(rf"{_INSIDE}(?:{re.escape(BUNDLE)}|{SUMS}|{_PARTS}/{_HEX})|(?:.*/)?\.DS_Store")
_FOLDER = re.compile(rf"{_INSIDE}{_PARTS}|{ENDORSEMENTS}(?:/{_HEX})?")


def default_passport(model: Path) -> Path:
    return model / PASSPORT_FOLDER if model.is_dir() else model.with_name(model.name + ".passport")


def holds_only_passport(folder: str | Path) -> bool:
    """Whether every name in a folder is one of a passport's, so that no loader would read it."""
    pending, seen = [""], 0
    try:
        while pending:
            prefix = pending.pop()
            with os.scandir(os.path.join(folder, prefix)) as entries:
                for entry in entries:
                    seen += 1
                    name, is_folder = prefix + entry.name, entry.is_dir()
                    if seen > 2 * limits.PASSPORT_FILES:
                        return False
                    if not (_FOLDER if is_folder else _FILE).fullmatch(name):
                        return False
                    if is_folder:
                        pending.append(name + "/")
    except FileNotFoundError:
        return True  # Another process is clearing it away.
    except OSError:
        return False
    return True
