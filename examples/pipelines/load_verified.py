"""Load a model's tensors only if its passport allows it in production.

Usage: python load_verified.py MODEL KEY.pub [POLICY]
"""

import sys
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

import attest


def load(model: Path, key: Path, policy: Path | None = None) -> dict[str, Any]:
    """`model` must be a folder that nobody else can write to between the check and the read."""
    # This raises unless the model is allowed, so there is no result to forget to check.
    passport = attest.verify(model, key=key, policy=policy, stage="production")
    # A signer may leave files out, and nothing vouches for those.
    if passport.model.exclusions:
        raise PermissionError(f"The passport leaves out {', '.join(passport.model.exclusions)}.")
    return load_file(model / "model.safetensors")


def main(arguments: list[str]) -> int:
    if len(arguments) not in (2, 3):
        print(__doc__, file=sys.stderr)
        return 2
    try:
        tensors = load(*map(Path, arguments))
    except (attest.AttestError, PermissionError) as error:
        print(f"Not loaded: {error}", file=sys.stderr)
        return getattr(error, "exit_code", 1)
    print("Loaded", ", ".join(tensors))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
