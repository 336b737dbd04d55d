"""From a spec, such as `reasoning_gym:countdown`, to the environment that it names."""

from collections.abc import Mapping
from typing import Any

from attest.instruments.reliability.environment import Environment
from attest.instruments.reliability.environments import reasoning_gym
from attest.instruments.reliability.importing import import_object


def load_environment(spec: str, arguments: Mapping[str, Any] | None = None) -> Environment:
    """The environment that `attest probe --env` would audit."""
    library, _, name = spec.partition(":")
    if library == "reasoning_gym":
        return reasoning_gym.load(name, arguments or {})
    found: Environment = import_object(spec, "object")
    return found
