"""The `attest` process: its signals, its standard streams and its exit code."""

import gc
import os
import signal
import sys
from typing import NoReturn

from attest.cli.main import main


def _terminate(number: int, frame: object) -> NoReturn:
    sys.exit(128 + number)  # Unwinds, so that scratch folders are removed.


def run() -> NoReturn:
    """The entry point of the `attest` command."""
    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _terminate)
    # If a standard stream is closed, the next file opened would take its number. So fill it with
    # the null device, which for standard output is read-only so that writing still fails.
    for name, access in (("stdin", os.O_RDWR), ("stdout", os.O_RDONLY), ("stderr", os.O_RDWR)):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, access), "r+"))
    # A command is short and makes little cyclic garbage, so collecting often only costs time.
    # `report` lays out its pages as very many objects, and needs them all until it ends.
    gc.set_threshold(2_000_000 if sys.argv[1:2] == ["report"] else 200_000)
    status = main(sys.argv[1:])
    # Python's last collection would go through every object, just before all memory is released.
    gc.freeze()
    sys.exit(status)
