"""Finished audits, kept so that a later run repeats only those whose inputs have changed."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path

from attest.core.common import limits
from attest.core.common.base import Frozen
from attest.core.common.errors import InputError
from attest.disk.reading import read_bytes
from attest.disk.writing import write_whole
from attest.instruments.callables import digest_of

_NOT_FILES = ("/proc/", "/sys/", "/dev/")


class Saved(Frozen):
    """`key` is a digest of the settings, and `stamp` one of the state of `files`."""

    key: str
    files: tuple[str, ...]
    stamp: str
    result: str


def saved_result(path: Path) -> Saved | None:
    """What was saved there, if no file that it depends on has changed since."""
    with suppress(InputError, OSError, ValueError):
        saved = Saved.model_validate_json(read_bytes(path, limits.TEXT_BYTES))
        if saved.stamp == digest_of(_states(saved.files)):
            return saved
    return None


def save_result(path: Path, key: str, result: str, read: Iterable[str], began: int) -> None:
    """Save a result, unless a file changed after `began`, when it may have been read already."""
    files = sorted({_source(file) for file in read if not file.startswith(_NOT_FILES)})
    states = _states(files)
    if all(state is None or state[-1] < began for state in states):
        saved = {"key": key, "files": files, "stamp": digest_of(states), "result": result}
        write_whole(path, json.dumps(saved).encode())


def _source(file: str) -> str:
    with suppress(ValueError):
        return source_from_cache(file) if file.endswith(".pyc") else file
    return file


def _states(files: Iterable[str]) -> list[tuple[int, int, int] | None]:
    return [_state(file) for file in files]


def _state(file: str) -> tuple[int, int, int] | None:
    """No tool can set the last of these back, as `cp -p` does the time of modification."""
    with suppress(OSError):
        if os.path.isfile(file):
            found = os.stat(file)
            return found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None
