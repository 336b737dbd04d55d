"""Importing the user's own code, and the libraries that they installed."""

import os
import sys
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from attest.core.common.errors import MISSING_DEPENDENCY, InputError
from attest.instruments.jobs import describe_error


def import_object(target: str, what: str = "function") -> Any:
    """Import `module:name` or `file.py:name`. `what` says what the name should be."""
    module, _, attribute = target.rpartition(":")
    if not module or not attribute:
        raise InputError(f"{target!r} does not name a {what}.", f"Write it as module:{what}.")
    loaded = import_own(module)
    try:
        return reduce(getattr, attribute.split("."), loaded)
    except AttributeError:
        raise InputError(f"{module} has no {attribute}.", f"Check the {what}'s name.") from None


def import_own(module: str) -> Any:
    """Import a .py file, or a module that is installed or in the current folder."""
    folder, file = Path.cwd(), None
    if module.endswith(".py"):
        file = Path(module).absolute()
        if not file.is_file():
            raise InputError(f"There is no file {module}.", "Check the path.")
        folder, module = file.parent, file.stem
    sys.path.insert(0, os.fspath(folder))
    try:
        loaded = import_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Importing {module} raised {describe_error(error).rstrip('.')}.",
            "Run this from the module's folder, with its dependencies installed beside attest.",
        ) from None
    if file and not (getattr(loaded, "__file__", None) and file.samefile(str(loaded.__file__))):
        raise InputError(f"Another module is already called {module}.", f"Rename {file.name}.")
    return loaded


def import_library(module: str, distribution: str) -> Any:
    """Import a module of a library that attest does not depend on."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"Importing {module} raised {describe_error(error).rstrip('.')}.",
            f"Run `pip install {distribution}` where attest is installed.",
            MISSING_DEPENDENCY,
        ) from None
