"""Rewrite known/python.txt: what can be called or imported in the modules that are also words.

Names that the file already has are kept, so run it on each supported Python.
"""

import importlib
import pkgutil
import warnings
from pathlib import Path
from types import ModuleType

from attest.scanning.formats import named_code
from attest.scanning.formats.named_code import words

TARGET = Path(named_code.__file__).parent / "known" / "python.txt"


def names_in(name):
    try:
        module = importlib.import_module(name)
    except ImportError:  # This Python lacks it.
        return
    if name != "test":  # Its submodules are Python's own tests.
        yield from (found.name for found in pkgutil.iter_modules(getattr(module, "__path__", [])))
    for attribute, value in vars(module).items():
        if callable(value) or isinstance(value, ModuleType) or attribute in ("modules", "environ"):
            yield attribute


def main():
    warnings.simplefilter("ignore", DeprecationWarning)
    names = set(TARGET.read_text().splitlines()[1:]) | {"os.startfile", "test.support"}
    for module in words("packages", "also-words") - {"this"}:  # That one prints a poem.
        names |= {f"{module}.{name}" for name in names_in(module) if not name.startswith("_")}
    TARGET.write_text("\n".join(["# Written by scripts/python_names.py.", *sorted(names), ""]))


if __name__ == "__main__":
    main()
