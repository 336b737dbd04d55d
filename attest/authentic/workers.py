"""How many threads to hash with, and running them so that Ctrl-C stops them at once."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from attest.core.common.errors import InputError

# Called with the bytes just read and the total to read.
Progress = Callable[[int, int], None]
Tick = Callable[[int], None]

_MOST_BY_DEFAULT = 32
_MOST = 256


def worker_count(jobs: int | None = None) -> int:
    """The number of hashing threads: `jobs` if it is given, and else the usable cores."""
    if jobs is not None:
        if not 1 <= jobs <= _MOST:
            raise InputError(f"--jobs is {jobs}.", f"Give a number from 1 to {_MOST}.")
        return jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, _MOST_BY_DEFAULT, *container_limits()))


def container_limits(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> Iterator[int]:
    """The CPU quota, in whole cores, of this process's control group and of each one above it."""
    groups = {Path()}
    with suppress(OSError, ValueError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[-1].lstrip("/"))
            groups |= {group, *group.parents}
    for group in groups:
        for files in (
            [root / group / "cpu.max"],
            [root / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")],
        ):
            with suppress(OSError, ValueError, ZeroDivisionError):  # "max" is no limit.
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    yield math.ceil(quota / period)


class _Stopped(Exception):
    pass


def run_all(
    tasks: Sequence[Callable[[Tick], None]], workers: int, total: int, progress: Progress | None
) -> None:
    """Run tasks in order on a few threads. A task can be stopped whenever it reports progress."""
    stop = threading.Event()
    failures: list[BaseException] = []
    queue = list(reversed(tasks))

    def tick(count: int) -> None:
        if stop.is_set():
            raise _Stopped
        if progress:
            progress(count, total)

    def work() -> None:
        try:
            while not stop.is_set():
                try:
                    task = queue.pop()
                except IndexError:
                    return
                task(tick)
        except _Stopped:
            pass
        except BaseException as error:
            failures.append(error)
            stop.set()

    threads = [threading.Thread(target=work, daemon=True) for _ in range(min(workers, len(tasks)))]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        stop.set()
    if failures:
        raise failures[0]
