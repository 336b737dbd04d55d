"""Builds the small verifier from the source of the whole of attest."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ShipFromTheSource(BuildHookInterface):
    """Adds the paths that `ship` lists in pyproject.toml."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """The package lies two folders up in a clone, and in this folder in an sdist."""
        root = Path(self.root)
        package = root / "attest" if (root / "PKG-INFO").exists() else root.parents[1] / "attest"
        for name in self.config["ship"]:
            build_data["force_include"][str(package / name)] = f"attest/{name}"
