"""`python -m attest`."""

from attest.cli.process import run

run()
