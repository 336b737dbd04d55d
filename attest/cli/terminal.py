"""Writing to the terminal. Everything passes through here, so users' text stays text."""

import getpass
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import chain
from typing import Literal, TextIO

from pydantic import BaseModel

from attest.authentic.workers import Progress
from attest.core.common.text import printable

Style = Literal["bold", "dim", "good", "bad", "warn"]
Span = str | tuple[str, Style]

_ANSI: dict[Style, str] = {"bold": "1", "dim": "2", "good": "1;32", "bad": "1;31", "warn": "1;33"}
_BAR_AFTER_BYTES = 32 * 1024 * 1024


# Errors from writing to standard output. The command runs to its end, and `finish` reports them.
_lost: list[OSError] = []


def write(stream: TextIO, pieces: Iterable[str]) -> None:
    """Write text in the stream's encoding. If that fails, later output to it is discarded."""
    encoding = stream.encoding or "utf-8"
    try:
        stream.writelines(
            piece.encode(encoding, "backslashreplace").decode(encoding) for piece in pieces
        )
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A broken pipe is no error: its reader, such as `head`, has seen enough.
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            _lost.append(error)


def finish(status: int) -> int:
    """The exit code: `status`, or 2 if the command succeeded but its output was lost."""
    if not _lost:
        return status
    say(("Error: ", "bad"), f"Cannot write to standard output: {_lost.pop().strerror}.", error=True)
    return status or 2


def say(*spans: Span, error: bool = False) -> None:
    """Print one line. A span is text, or text with a style."""
    stream = sys.stderr if error else sys.stdout
    coloured = (
        stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )
    line = ""
    for span in spans:
        if isinstance(span, str):
            line += printable(span)
        elif coloured:
            line += f"\x1b[{_ANSI[span[1]]}m{printable(span[0])}\x1b[0m"
        else:
            line += printable(span[0])
    write(stream, [line.rstrip(), "\n"])


def print_json(document: BaseModel) -> None:
    """Print a result as one JSON document, in ASCII."""
    text, step = document.model_dump_json(indent=2, by_alias=True, ensure_ascii=True), 2**20
    write(sys.stdout, chain((text[at : at + step] for at in range(0, len(text), step)), "\n"))


def ask_password(prompt: str = "Key password: ") -> str | None:
    """Prompt for a password. Returns None if there is no terminal to ask at."""
    if not sys.stdin or not sys.stdin.isatty():
        return None
    try:
        return getpass.getpass(prompt)
    except EOFError:
        return None


@contextmanager
def progress_bar(label: str = "Hashing") -> Iterator[Progress | None]:
    """A bar on standard error, on a terminal only, and only for a model worth waiting for."""
    if not sys.stderr.isatty() or find_spec("rich") is None:  # The small verifier has no bar.
        yield None
        return
    bar, lock = None, threading.Lock()

    def advance(count: int, total: int) -> None:
        nonlocal bar
        if total < _BAR_AFTER_BYTES:
            return
        with lock:
            if bar is None:
                from rich import console, progress

                bar = progress.Progress(
                    label,
                    progress.BarColumn(),
                    progress.DownloadColumn(binary_units=True),
                    progress.TimeRemainingColumn(),
                    console=console.Console(stderr=True),
                    transient=True,
                    redirect_stdout=False,
                )
                bar.add_task(label, total=total)
                bar.start()
            bar.advance(bar.task_ids[0], count)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()
