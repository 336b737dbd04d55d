"""Loads the system only if it is allowed, and answers each line of its input: serve.py SYSTEM."""

import sys
from pathlib import Path

import attest

folder = Path(sys.argv[1])
try:
    release = attest.verify(folder, policy="policy.toml", stage="production")
except attest.AttestError as error:
    print(f"Not loaded: {error}", file=sys.stderr)
    sys.exit(error.exit_code)

from assistant import Assistant  # noqa: E402

assistant = Assistant(folder)
print("Serving", ", ".join(component.name for component in release.components))
for line in sys.stdin:
    print(f"{line.strip()} -> {assistant.answer(line.strip())}", flush=True)
