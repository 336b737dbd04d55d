"""Running an environment's code in a process of its own, with a time limit and no network.

It guards against accidents, and is not a security sandbox: it sees only what Python does.
"""

import math
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from typing import Any, NoReturn, TypeVar, cast

from attest.core.common.errors import InputError
from attest.instruments.callables import without_addresses
from attest.instruments.jobs import describe_error

_Result = TypeVar("_Result")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname")
_CONTACTS = ("socket.connect", "socket.sendto")
_OFFLINE = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE")
_ALLOW = "Pass --allow-network to let it, or fetch what it needs first."
# How often a waiting thread looks up, and how long a process gets to end its own children.
_TICK, _GRACE = 0.2, 2.0


class Watch:
    """What a worker does: the files that it reads and the hosts that it asks for.

    Its forked children report through the same pipe.
    """

    def __init__(self, pipe: Connection, offline: bool) -> None:
        self._pipe, self._offline = pipe, offline
        self._read: set[str] = set()
        self.refused: str | None = None
        # While loading, a library may try the network and then fall back on its cache.
        self.is_loading = True
        self.is_over = False

    def stop(self, error: InputError) -> None:
        """Have the work ended with this error, even if the environment would catch it."""
        self._pipe.send(("error", error))

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        """The audit hook."""
        if event in ("open", "sqlite3.connect"):
            is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL)
            if not is_written:
                self._reads(arguments[0])
        elif self._offline and event in _LOOKUPS and arguments[0]:
            self._refuse(os.fsdecode(arguments[0]))
        elif self._offline and event in _CONTACTS and arguments[0].family != socket.AF_UNIX:
            self._refuse(str(arguments[1][0]))

    def install(self) -> None:
        """Start to watch. Asking whether a file exists raises no audit event, so it is wrapped."""
        sys.addaudithook(self)
        stat = os.stat

        def watched(path: Any, **options: Any) -> os.stat_result:
            self._reads(path)
            return stat(path, **options)

        for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            able.add(watched)
        os.stat = watched

    def _reads(self, file: object) -> None:
        if not isinstance(file, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(file))
        if path not in self._read and not self.is_over:
            self._read.add(path)
            with suppress(OSError):  # The environment may have closed every descriptor.
                self._pipe.send(("read", path))

    def _refuse(self, host: str) -> NoReturn:
        self.refused = host
        if not self.is_loading:
            cause = f"It needs a network to score, for a model or another service at {host}."
            self.stop(InputError(cause, _ALLOW))
        raise ConnectionRefusedError(f"attest opens no connection to {host}")


class Workers:
    """Starts worker processes, from any thread. `preload` are modules that they all need."""

    def __init__(self, preload: Sequence[str], offline: bool) -> None:
        if not hasattr(os, "fork"):
            raise InputError("--env needs Linux or macOS.", "Call ReliabilityHarness.audit here.")
        self._offline, self._closed = offline, threading.Event()
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload([*preload])
        # Some tasks draw from sets of strings, so a seed alone would not fix their problems.
        seed = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or "0"}
        # The server would otherwise import from the current folder, whatever this process does.
        paths = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
        self._variables = {**os.environ, **dict.fromkeys(_OFFLINE if offline else (), "1")}
        before = dict(os.environ)
        os.environ.update(seed | paths)
        try:
            forkserver.ensure_running()
        finally:
            _set_variables(before)

    def close(self) -> None:
        """End all work that is under way."""
        self._closed.set()

    def run(self, work: Callable[[Watch], _Result], seconds: float) -> tuple[_Result, set[str]]:
        """What `work` returns, and the files that it read. Any failure is an `InputError`."""
        ours, theirs = self._context.Pipe(duplex=False)
        arguments = (work, theirs, self._offline, self._variables, seconds)
        process = self._context.Process(target=_serve, args=arguments)
        with ours, theirs:
            process.start()
            theirs.close()
            try:
                return self._outcome(ours, process, seconds)
            finally:
                process.terminate()
                process.join(_GRACE)
                with suppress(OSError):  # The group holds whatever the environment started.
                    os.killpg(cast(int, process.pid), signal.SIGKILL)
                process.kill()
                process.join()

    def _outcome(self, pipe: Connection, process: Any, seconds: float) -> tuple[Any, set[str]]:
        deadline, read = time.monotonic() + seconds, set[str]()
        while time.monotonic() < deadline and not self._closed.is_set():
            try:
                has_ended = process.exitcode is not None
                if not pipe.poll(_TICK):
                    if has_ended:  # A child that it left behind holds the pipe open.
                        raise EOFError
                    continue
                kind, value = pipe.recv()
            except (EOFError, OSError):
                process.join(_GRACE)
                raise InputError(
                    f"It ended its process, with status {process.exitcode}.",
                    "Load it and draw a problem by itself, to see why.",
                ) from None
            if kind == "done":
                return value, read
            if kind == "error":
                raise value
            read.add(value)
        if self._closed.is_set():  # No error, or it would replace an earlier run's evidence.
            raise KeyboardInterrupt
        raise InputError(f"It did not finish within {seconds:g} s.", "Raise --time-limit.")


def _serve(
    work: Callable[[Watch], object],
    pipe: Connection,
    offline: bool,
    variables: dict[str, str],
    seconds: float,
) -> NoReturn:
    try:
        os.setsid()
        os.dup2(2, 1)  # What the environment prints must not end up among a command's results.
        _set_variables(variables)
        # The environment's own pools start as they would in a trainer.
        multiprocessing.set_start_method(None, force=True)
        for number in (signal.SIGTERM, signal.SIGALRM):
            signal.signal(number, _unwind)
        signal.alarm(math.ceil(seconds + 2 * _GRACE))  # In case the command itself is killed.
        watch = Watch(pipe, offline)
        watch.install()
        result = _attempt(work, watch)
        watch.is_over = True
        pipe.send(result)
    finally:
        os._exit(0)


def _set_variables(variables: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(variables)


def _unwind(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt  # So that the child that calls the grader is ended too.


def _attempt(work: Callable[[Watch], object], watch: Watch) -> tuple[str, object]:
    try:
        return "done", work(watch)
    except (Exception, SystemExit) as error:
        said = without_addresses(describe_error(error)).rstrip(".")
        if watch.is_loading and (watch.refused or "offline" in str(error).lower()):
            return "error", InputError(f"It needs a network to load: {said}.", _ALLOW)
        if isinstance(error, InputError):
            return "error", error
        return "error", InputError(f"It raised {said}.", "Fix it, or give --env-arg what it needs.")
