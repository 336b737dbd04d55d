"""From a spec, such as `reasoning_gym:countdown`, to the environments that it names."""

import fnmatch
import glob
from collections.abc import Iterable, Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Protocol

from attest.core.common.errors import InputError
from attest.instruments.reliability.environment import Environment, is_environment
from attest.instruments.reliability.environments import inspect_ai, reasoning_gym, verifiers
from attest.instruments.reliability.importing import import_object, import_own

_FORMS = "Write reasoning_gym:NAME, verifiers:ID, inspect:FILE@TASK or MODULE:OBJECT."


class _Library(Protocol):
    DISTRIBUTION: str

    def names(self, pattern: str) -> list[str]: ...

    def load(self, name: str, arguments: Mapping[str, Any]) -> Environment: ...


LIBRARIES: dict[str, _Library] = {
    "reasoning_gym": reasoning_gym,
    "verifiers": verifiers,
    "inspect": inspect_ai,
}


def is_glob(spec: str) -> bool:
    """Whether a spec may name several environments."""
    return glob.escape(spec) != spec


def expand(specs: Iterable[str]) -> list[str]:
    """The specs, with each glob replaced by its matches. One that matches nothing is an error."""
    found: list[str] = []
    for spec in specs:
        prefix, name = _parts(spec)
        if not is_glob(spec):
            found.append(spec)
            continue
        if prefix in LIBRARIES:
            matches = [f"{prefix}:{match}" for match in LIBRARIES[prefix].names(name)]
        else:
            files = glob.glob(prefix, recursive=True) if prefix.endswith(".py") else [prefix]
            matches = [f"{file}:{match}" for file in files for match in _own_names(file, name)]
        if not matches:
            raise InputError(f"No environment matches {spec}.", "Check the pattern.")
        found += sorted(matches)
    return [*dict.fromkeys(found)]


def load_environment(spec: str, arguments: Mapping[str, Any] | None = None) -> Environment:
    """The environment that `attest probe --env SPEC` audits. `arguments` are its `--env-arg`."""
    prefix, name = _parts(spec)
    if prefix in LIBRARIES:
        return LIBRARIES[prefix].load(name, arguments or {})
    found = import_object(spec, "object")
    if isinstance(found, type) or (callable(found) and not is_environment(found)):
        try:
            found = found(**arguments or {})
        except TypeError as error:
            raise InputError(
                f"Calling {spec} to make an environment failed: {error}.",
                "Give its arguments with --env-arg. A grader by itself takes PROBES, not --env.",
            ) from None
    elif arguments:
        raise InputError(f"{spec} takes no arguments.", "Name its class, or leave out --env-arg.")
    if not is_environment(found):
        raise InputError(
            f"{spec} is not an environment.",
            "Give it the methods problems(count, seed) and score(problem, response).",
        )
    environment: Environment = found
    return environment


def library_of(spec: str) -> str | None:
    """The library that a spec names, with its installed version."""
    library = LIBRARIES.get(_parts(spec)[0])
    try:
        return f"{library.DISTRIBUTION} {version(library.DISTRIBUTION)}" if library else None
    except PackageNotFoundError:
        return None


def _parts(spec: str) -> tuple[str, str]:
    prefix, _, name = spec.partition(":")
    if prefix not in LIBRARIES:
        prefix, _, name = spec.rpartition(":")
    if not prefix or not name:
        raise InputError(f"{spec!r} does not name an environment.", _FORMS)
    return prefix, name


def _own_names(module: str, pattern: str) -> list[str]:
    """A module's environments, and those of its own classes that it has no object of."""
    if not is_glob(pattern):
        return [pattern]
    try:
        loaded = import_own(module)
    except InputError:  # It gets a row of its own, which says why.
        return [pattern]
    held = {name: value for name, value in vars(loaded).items() if is_environment(value)}
    return [
        name
        for name in fnmatch.filter(held, pattern)
        if not name.startswith("_")
        and not (
            isinstance(held[name], type)
            and (
                held[name].__module__ != loaded.__name__
                or any(isinstance(other, held[name]) for other in held.values())
            )
        )
    ]
