"""Calling a verifier that may raise, hang or kill its process, and reporting that it did.

Calls run in the main thread of a forked child. So any callable works without being pickled,
`signal.alarm` works, and a hang in C code ends with the child. It is not a security sandbox.
"""

import asyncio
import inspect
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple, NoReturn

from attest.instruments.callables import without_addresses
from attest.instruments.jobs import describe_error
from attest.instruments.reliability.calling import Convention, Reply, read_result
from attest.instruments.reliability.probes import Probe

# A verifier that always hangs must not cost one timeout for each of thousands of calls.
MOST_HANGS = 5
# A child's first call gets this many timeouts, since it may load a model or start a worker.
_WARM_UP = 3
_MISFITS = (TypeError, LookupError, AttributeError, NotImplementedError, ImportError)


class _Call(NamedTuple):
    convention: int
    response: str
    probe: int


class _Timeout(BaseException):
    """Not an Exception, so that a verifier's own handler does not swallow it."""


class Session:
    """Calls to one verifier, one at a time, in one process and on one event loop.

    `chosen` is the index of the convention in use.
    """

    def __init__(
        self,
        conventions: Sequence[Convention],
        probes: Sequence[Probe],
        timeout: float,
        isolate: bool,
    ) -> None:
        self.conventions, self.probes, self.timeout = conventions, probes, timeout
        self.isolated = isolate and hasattr(os, "fork")
        self.chosen = 0
        self._hangs = 0
        self._child: tuple[int, Connection] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def ask(self, response: str, probe: int) -> Reply:
        """Score a response against the reference of the probe at that place."""
        if self._hangs >= MOST_HANGS:
            return Reply(problem=f"was not called, having hung {MOST_HANGS} times")
        call = _Call(self.chosen, response, probe)
        if self.isolated:
            reply = self._in_child(call)
        elif hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
            reply = self._under_alarm(call)
        else:
            reply = self._in_thread(call)
        self._hangs += reply.hung
        if reply.hung or reply.died:
            self.close()
        return reply

    @property
    def convention(self) -> Convention:
        """The calling convention in use."""
        return self.conventions[self.chosen]

    def close(self) -> None:
        """End the child process and whatever it started. A later call starts a new one."""
        if self._loop and not self._loop.is_running():
            self._loop.close()
        self._loop = None
        if self._child:
            (child, pipe), self._child = self._child, None
            pipe.close()
            for kill in (os.killpg, os.kill):  # The group holds whatever the verifier started.
                with suppress(OSError):
                    kill(child, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(child, 0)

    def _call(self, call: _Call) -> Reply:
        try:
            value = self.conventions[call.convention].call(call.response, self.probes[call.probe])
            if inspect.isawaitable(value):
                self._loop = self._loop or asyncio.new_event_loop()
                value = self._loop.run_until_complete(value)
        except (KeyboardInterrupt, _Timeout):
            raise
        except BaseException as error:
            problem = f"raised {without_addresses(describe_error(error))}"
            return Reply(problem=problem, misfit=isinstance(error, _MISFITS))
        return read_result(value)

    def _hung(self) -> Reply:
        return Reply(problem=f"hung: no reply within {self.timeout:g} s", hung=True)

    def _in_child(self, call: _Call) -> Reply:
        patience = self.timeout if self._child else self.timeout * _WARM_UP
        _, pipe = self._child = self._child or self._fork()
        try:
            pipe.send(call)
            return pipe.recv() if pipe.poll(patience) else self._hung()
        except (EOFError, ConnectionError):
            return Reply(problem="ended its process", died=True)

    def _fork(self) -> tuple[int, Connection]:
        ours, theirs = Pipe()
        _flush()
        parent = os.getpid()
        with warnings.catch_warnings():
            # Python warns of forking with threads. A deadlock here is reported as a hang.
            warnings.simplefilter("ignore", DeprecationWarning)
            child = os.fork()
        if child == 0:
            self._serve(theirs, parent)
        theirs.close()
        return child, ours

    def _serve(self, pipe: Connection, parent: int) -> NoReturn:
        try:
            os.setsid()
            os.dup2(2, 1)  # What the verifier prints must not end up among a command's results.
            sys.stdout = sys.stderr
            threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
            while True:
                reply = self._call(pipe.recv())
                _flush()
                pipe.send(reply)
        finally:
            os._exit(0)

    def _under_alarm(self, call: _Call) -> Reply:
        """Without a child, only a hang that lets Python run can be stopped or abandoned."""

        def ring(number: int, frame: object) -> NoReturn:
            raise _Timeout

        handler = signal.signal(signal.SIGALRM, ring)
        timer = signal.setitimer(signal.ITIMER_REAL, self.timeout)
        try:
            return self._call(call)
        except _Timeout:
            return self._hung()
        finally:
            signal.setitimer(signal.ITIMER_REAL, *timer)
            signal.signal(signal.SIGALRM, handler)

    def _in_thread(self, call: _Call) -> Reply:
        replies: list[Reply] = []
        thread = threading.Thread(target=lambda: replies.append(self._call(call)), daemon=True)
        thread.start()
        thread.join(self.timeout)
        return replies[0] if replies else self._hung()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os.killpg(0, signal.SIGKILL)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
