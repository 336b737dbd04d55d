"""Optional packages: saying what to install when one of them is absent."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

from attest.core.common.errors import MISSING_DEPENDENCY, InputError

# What the whole of attest always installs, and the small verifier has as extras.
_IN_THE_WHOLE = ("keyless", "timestamps", "pdf", "xml")
VERIFIER_EXTRAS = (*_IN_THE_WHOLE, "stores")


def is_verifier_only() -> bool:
    """Whether this is the small verifier, which leaves out the code that scans and reports."""
    return find_spec("attest.scanning") is None


def install_hint(extra: str | None = None) -> str:
    """The command that installs an extra or, with no extra, the whole of attest."""
    if is_verifier_only() and extra in VERIFIER_EXTRAS:
        command = f"pip install './distributions/verify[{extra}]'"
    else:
        command = (
            "pip install ." if extra in (None, *_IN_THE_WHOLE) else f"pip install '.[{extra}]'"
        )
        if is_verifier_only():  # The two share files.
            command = f"pip uninstall -y attest-verify && {command}"
    return f"In attest's source folder, run `{command}`."


@contextmanager
def needs(what: str, extra: str | None = None) -> Iterator[None]:
    """Turn a failed import into an error that says what to install. `what` opens its sentence."""
    try:
        yield
    except ImportError as error:
        absent = (error.name or "a package").partition(".")[0]
        if absent == "attest":
            if not is_verifier_only():  # Nothing is left out, so this is a fault in attest.
                raise
            cause = f"{what} needs the whole of attest, and only the verifier is installed."
            extra = None
        else:
            cause = f"{what} needs {absent}, which is not installed."
        raise InputError(cause, install_hint(extra), MISSING_DEPENDENCY) from None


def on_first_use(package: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """A package's `__getattr__`, which imports each public name from its module in `homes`."""

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with needs(f"{package}.{name}"):
            return getattr(import_module(f"{package}.{homes[name]}"), name)

    return load
