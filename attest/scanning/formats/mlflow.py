"""The settings of an MLflow model, and of its environment, that name code or files."""

import re

from attest.scanning.examiner import Seen
from attest.scanning.formats import requirements
from attest.scanning.formats.messages import base_name, quoted

_FILES = re.compile(r"mlmodel|(conda|python_env|environment)\.ya?ml")
_LOADER = re.compile(r"mlflow(\.[a-z]\w*)+")
_CHANNELS = ("conda-forge", "defaults", "nodefaults", "anaconda", "pytorch", "nvidia")
_CONDA_PACKAGE = re.compile(rf"(({'|'.join(_CHANNELS)})::)?\w[\w\s.<>=!~*,|+-]*")
# Files, where other settings may name folders.
_NEEDED = ("pickled_model", "python_model", "conda", "virtualenv", "env")


def claims(name: str) -> bool:
    return _FILES.fullmatch(base_name(name)) is not None


def setting(name: str, path: tuple[str, ...], value: str, seen: Seen) -> None:
    if value in ("", "null", "~"):
        return
    if base_name(name) == "mlmodel":
        if len(path) > 2 and path[0] == "flavors":
            _flavor(path[-1], value, seen)
    elif path == ("channels",):
        if value not in _CHANNELS:
            shown = quoted(re.sub(r"(//)(?:[^/]*@)?([^/]*).*", r"\1\2", value))
            seen.code.append(f"installs code from the conda channel {shown}")
    elif path == ("dependencies",) and not base_name(name).startswith("python_env"):
        if not _CONDA_PACKAGE.fullmatch(value):
            seen.code.append(
                f"installs {quoted(value.rpartition('/')[2])} from outside the usual channels"
            )
    elif path in (("dependencies",), ("build_dependencies",), ("dependencies", "pip")):
        requirements.judge(value, seen)


def _flavor(key: str, value: str, seen: Seen) -> None:
    if key == "loader_module" and not _LOADER.fullmatch(value):
        seen.code.append(f"is loaded by the module {quoted(value)}, which is not MLflow's")
    elif key == "model_code_path":
        seen.code.append(f"is loaded by running {quoted(value.rpartition('/')[2])}")
    elif key in _NEEDED:
        seen.needs.setdefault(value, 0)
        if key in ("conda", "virtualenv", "env") and not claims(value):
            seen.unread.append(f"takes packages from {quoted(value)}, which has an unusual name")
    elif key in ("code", "data", "model_path", "model_data") and re.search(r"^[/\\]|:|\.\.", value):
        seen.needs.setdefault(value, 0)
