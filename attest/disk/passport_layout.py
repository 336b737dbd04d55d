"""Where a passport lies, what its parts are called, and which names are no part of one."""

import os
import re
from pathlib import Path

from attest.core.common import limits
from attest.core.formats.exclusions import PASSPORT_FOLDER, SIDE_FOLDER_PREFIX

BUNDLE = "passport.sigstore.json"
SUMS = "SHA256SUMS"
ENDORSEMENTS = "endorsements"
# How the name of a reply to a passport in a PDF or a ZIP ends.
REPLY_SUFFIX = ".reply.zip"
REPLACED_PREFIX = f"{SIDE_FOLDER_PREFIX}replaced-"

_HEX = "[0-9a-f]{64}"
_PARTS = "(?:records|evidence|attachments)"
_INSIDE = rf"(?:{ENDORSEMENTS}/{_HEX}/)?"
_FILE = re.compile(rf"{_INSIDE}(?:{re.escape(BUNDLE)}|{SUMS}|{_PARTS}/{_HEX})|(?:.*/)?\.DS_Store")
_FOLDER = re.compile(rf"{_INSIDE}{_PARTS}|{ENDORSEMENTS}(?:/{_HEX})?")


def is_passport_file(name: str) -> bool:
    """Whether a name in a model is a part of its passport, or of one that was set aside."""
    top, _, rest = name.partition("/")
    if top == PASSPORT_FOLDER and rest.startswith(SIDE_FOLDER_PREFIX):
        rest = rest.partition("/")[2]
    is_own = top == PASSPORT_FOLDER or top.startswith(SIDE_FOLDER_PREFIX)
    return is_own and _FILE.fullmatch(rest) is not None


def holds_only_passport(folder: str | Path) -> bool:
    """Whether every name in a folder is one of a passport's, so that no loader would read it."""
    return first_foreign_name(folder) is None


def is_side_folder(path: Path) -> bool:
    """Whether a name at the top of a passport folder is a side folder or the volume's own."""
    if path.name == "lost+found" and path.is_dir():
        return not os.access(path, os.R_OK | os.X_OK) or not any(path.iterdir())
    return path.name.startswith(SIDE_FOLDER_PREFIX) and not first_foreign_name(path, nested=True)


def first_foreign_name(folder: str | Path, nested: bool = False) -> str | None:
    """A name in the folder that no passport has."""
    pending, seen = [""], 0
    try:
        while pending:
            prefix = pending.pop()
            with os.scandir(os.path.join(folder, prefix)) as entries:
                for entry in entries:
                    seen += 1
                    name, is_folder = prefix + entry.name, entry.is_dir()
                    if is_folder and not (prefix or nested) and is_side_folder(Path(entry)):
                        continue
                    fits = (_FOLDER if is_folder else _FILE).fullmatch(name)
                    if not fits or seen > 2 * limits.PASSPORT_FILES:
                        return name
                    if is_folder:
                        pending.append(name + "/")
    except FileNotFoundError:
        return None  # Another process is clearing it away.
    except OSError:
        return prefix or "."
    return None


def default_passport(model: Path) -> Path:
    """Where the passport of a model folder, or of a one-file model, lies by default."""
    return model / PASSPORT_FOLDER if model.is_dir() else model.with_name(model.name + ".passport")


def owner_mark(model: Path) -> str:
    """How the name of a replaced passport ends once it lies beside its model's folder."""
    return f"-of-{model.name[:50]}"
