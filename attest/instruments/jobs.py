"""Running named jobs, here or on an executor, with errors kept per job and a journal to resume."""

import json
import logging
import os
import traceback
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import Executor, Future, as_completed
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from attest.core.common import limits
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.common.text import shorten, some
from attest.disk.paths import StrPath, as_path, os_errors
from attest.disk.reading import read_bytes
from attest.disk.writing import write_whole

# A job returns plain JSON data. To cross a process boundary it must pickle, as a
# `functools.partial` of a module's function does.
Job = Callable[[], JsonValue]

JOURNAL = "attest-jobs.jsonl"
_HEADER = b'{"attest-jobs": 1, "settings": '
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobResult:
    """What a job returned, or the error that it raised. `resumed` if an earlier run did it."""

    name: str
    value: Any = None
    error: str | None = None
    resumed: bool = False


@dataclass(frozen=True)
class JobProgress:
    """One more job has ended. It prints as one line, so `progress=print` works."""

    result: JobResult
    done: int
    total: int

    def __str__(self) -> str:
        state = "resumed" if self.result.resumed else "done"
        return f"[{self.done}/{self.total}] {self.result.name}: {self.result.error or state}"


OnProgress = Callable[[JobProgress], object]


def run_jobs(
    jobs: Mapping[str, Job],
    *,
    settings: Mapping[str, JsonValue],
    executor: Executor | None = None,
    resume: StrPath | None = None,
    progress: OnProgress | None = None,
) -> dict[str, JobResult]:
    """Run every job, and return the results in the order of `jobs`.

    `settings` is whatever a result depends on besides its job's name. `resume` is a folder, or a
    file if it has a suffix: each result is saved there as it arrives, and a later call with the
    same settings runs only what failed or is missing. Other settings are an `InputError`.
    """
    if progress is not None and not callable(progress):
        raise InputError("`progress` is not callable.", "Pass a function, such as print.")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError("`executor` has no submit method.", "Pass a concurrent.futures.Executor.")
    journal = None if resume is None else _Journal(as_path(resume, "resume"), settings)
    saved = journal.open() if journal else {}
    results: dict[str, JobResult] = {}

    def keep(result: JobResult) -> JobResult:
        if journal and result.error is None:
            journal.add(result)
        return result

    def count(arriving: Iterable[JobResult]) -> None:
        for result in arriving:
            results[result.name] = result
            if progress is not None:
                progress(JobProgress(result, len(results), len(jobs)))

    count(JobResult(name, saved[name], resumed=True) for name in jobs if name in saved)
    left = {name: job for name, job in jobs.items() if name not in saved}
    if executor is None:
        count(keep(_attempt(name, job)) for name, job in left.items())
    else:
        with closing(_on_executor(left, executor, keep)) as arriving:
            count(arriving)
    return {name: results[name] for name in jobs}


def describe_error(error: BaseException) -> str:
    """An exception as one short line, fit for a record."""
    line = " ".join("".join(traceback.format_exception_only(error)).split())
    return encodable(shorten(line))


def _attempt(name: str, job: Job, nonce: str = "") -> JobResult:
    """Runs where the job does, so that an exception that cannot be pickled still comes back."""
    try:
        # Through JSON and back, so that a fresh result is exactly what a resumed one would be.
        return JobResult(name, json.loads(json.dumps(job())))
    except Exception as error:
        _log.warning("The job %s raised.", name, exc_info=True)
        return JobResult(name, error=describe_error(error))


def _on_executor(
    jobs: Mapping[str, Job], executor: Executor, keep: Callable[[JobResult], JobResult]
) -> Generator[JobResult]:
    pending: dict[Future[JobResult], str] = {}
    try:
        refused = []
        for name, job in jobs.items():
            try:
                # Dask would answer a call that it has seen before from its cache.
                pending[executor.submit(_attempt, name, job, os.urandom(8).hex())] = name
            except Exception as error:
                refused.append(JobResult(name, error=describe_error(error)))
        yield from refused
        for future in as_completed(list(pending)):
            yield keep(_collect(pending.pop(future), future))
    finally:  # When interrupted, start nothing more and keep what has ended.
        for future, name in pending.items():
            if not future.cancel() and future.done() and future.exception() is None:
                keep(_collect(name, future))


def _collect(name: str, future: Future[JobResult]) -> JobResult:
    try:
        return future.result()
    except (Exception, SystemExit) as error:  # Its worker died, or it could not be sent there.
        return JobResult(name, error=describe_error(error))


class _Journal:
    """A line of settings, then a line for each finished job. A torn line costs only that job."""

    def __init__(self, place: Path, settings: Mapping[str, JsonValue]) -> None:
        is_file = place.is_file() or (bool(place.suffix) and not place.is_dir())
        self.path = place if is_file else place / JOURNAL
        self.header = _HEADER + json.dumps(dict(settings), sort_keys=True).encode() + b"}"

    def open(self) -> dict[str, JsonValue]:
        """The saved results by job. A journal that is absent or empty is started."""
        with os_errors("read", self.path):
            data = read_bytes(self.path, limits.TEXT_BYTES) if self.path.exists() else b""
        if self.header.startswith(data):
            write_whole(self.path, self.header + b"\n")
            return {}
        header, *lines = data.splitlines()
        if header != self.header:
            raise self._refusal(header)
        entries = map(_entry, lines)
        return {str(e["job"]): e["value"] for e in entries if e.keys() == {"job", "value"}}

    def _refusal(self, header: bytes) -> InputError:
        theirs, ours = _entry(header).get("settings"), _entry(self.header)["settings"]
        if not (header.startswith(_HEADER) and isinstance(theirs, dict) and isinstance(ours, dict)):
            return InputError(
                f"{self.path} is not a journal of attest's jobs.",
                "Give `resume` a folder or a new file.",
            )
        changed = [key for key in sorted({*theirs, *ours}) if theirs.get(key) != ours.get(key)]
        return InputError(
            f"{self.path} holds results from other settings: {some(changed)} changed.",
            "Restore those settings, or give `resume` another place.",
        )

    def add(self, result: JobResult) -> None:
        line = json.dumps({"job": result.name, "value": result.value}).encode()
        with os_errors("write", self.path), self.path.open("ab") as stream:
            stream.write(b"\n" + line)  # The line break first, in case the last write was torn.
            stream.flush()
            os.fsync(stream.fileno())


def _entry(line: bytes) -> dict[str, JsonValue]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}
