"""Which paths are not part of a model: the defaults, and the signer's globs."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import starmap

PASSPORT_FOLDER = "passport"
# Passports being written, and replaced ones kept for their endorsements.
SIDE_FOLDER_PREFIX = ".passport-"

_DEFAULT_FOLDERS = (".git", ".cache/huggingface")
_DEFAULT_FILES = (".git", ".gitattributes", "model.sig")


def left_out_by_default(path: str, is_folder: bool) -> bool:
    """Whether this very path belongs to git, the Hub's client, macOS or `model_signing`."""
    if is_folder:
        return path in _DEFAULT_FOLDERS
    return path in _DEFAULT_FILES or path == ".DS_Store" or path.endswith("/.DS_Store")


def normalise(pattern: str) -> str:
    """One spelling for a glob, so that `./logs/` in a policy meets `logs` in a passport."""
    return pattern.removeprefix("./").rstrip("/")


class Exclusions:
    """Globs over whole paths from the model's top. `*` crosses `/`; a folder takes all inside."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._globs = [(p, {normalise(p), normalise(p).removeprefix("**/")}) for p in patterns]

    def matching(self, path: str, is_folder: bool) -> list[str]:
        """The patterns that exclude this very path."""
        names = (path, path + "/") if is_folder else (path,)
        return [
            pattern
            for pattern, globs in self._globs
            if (is_folder or not pattern.endswith("/"))
            and any(name == glob or fnmatchcase(name, glob) for name in names for glob in globs)
        ]

    def leaves_out(self, path: str) -> bool:
        """Whether a file is left out, by a default or a glob, itself or through a folder."""
        top, slash, _ = path.partition("/")
        if slash and (top == PASSPORT_FOLDER or top.startswith(SIDE_FOLDER_PREFIX)):
            return True
        return self.excludes(path) or self.is_default(path)

    @staticmethod
    def is_default(path: str) -> bool:
        """Whether a file is left out by default, itself or through a folder."""
        return any(starmap(left_out_by_default, _steps(path)))

    def excludes(self, path: str) -> bool:
        """Whether a glob takes a file, itself or through a folder."""
        return bool(self._globs) and any(starmap(self.matching, _steps(path)))

    def covering(self, path: str) -> list[str]:
        """The patterns that take a file, itself or through a folder."""
        return [pattern for step in _steps(path) for pattern in self.matching(*step)]


def _steps(path: str) -> list[tuple[str, bool]]:
    """Each folder on the way to a file, and the file, with whether it is a folder."""
    parts = path.split("/")
    return [("/".join(parts[:end]), end < len(parts)) for end in range(1, len(parts) + 1)]
