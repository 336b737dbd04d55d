"""Auditing environments side by side. One that breaks or hangs costs only its own result."""

import inspect
import os
import re
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import JsonValue

from attest.core.common.base import Frozen
from attest.core.common.codes import Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.version import __version__
from attest.core.evidence.kinds.verifier_reliability import VerifierReliability
from attest.disk.writing import write_whole
from attest.instruments.callables import digest_of
from attest.instruments.jobs import JobResult, OnProgress, run_jobs
from attest.instruments.reliability.environment import CannotScore, Environment, Problem
from attest.instruments.reliability.environments.resuming import save_result, saved_result
from attest.instruments.reliability.environments.specs import (
    expand,
    is_glob,
    library_of,
    load_environment,
)
from attest.instruments.reliability.environments.worker import Watch, Workers
from attest.instruments.reliability.harness import ReliabilityHarness, ReliabilityReport
from attest.instruments.reliability.probes import as_entry, from_entry
from attest.readers.evidence_files import check_record_place, record_json

RESUME_FOLDER = ".resume"
# The search stops by itself after this share of the time limit, so that it can still report.
_SEARCHING = 0.8
_COMPARED = 3


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    """How each environment is audited. `search` holds the seed and the budget."""

    harness: ReliabilityHarness
    search: Mapping[str, Any]
    arguments: Mapping[str, JsonValue]
    time_limit: float
    offline: bool


class Audit(Frozen):
    """One environment's evidence. With an `error` it has no outcomes, and so cannot pass."""

    record: VerifierReliability
    to_keep: tuple[dict[str, JsonValue], ...] = ()
    error: Reason | None = None
    seconds: float = 0.0
    resumed: bool = False

    @property
    def report(self) -> ReliabilityReport:
        """The report that the worker had."""
        return ReliabilityReport(self.record, tuple(map(from_entry, self.to_keep)))


class _Done(NamedTuple):
    """What a worker sends back. `result` is an audit as JSON, or empty if the saved one holds."""

    key: str
    result: str
    modules: Sequence[str] = ()


def audit_all(
    specs: Sequence[str],
    request: AuditRequest,
    *,
    jobs: int,
    folder: Path | None,
    progress: OnProgress,
) -> dict[str, Audit]:
    """Audit what the specs name, `jobs` at a time. `folder` gets the evidence as it arrives."""
    began = time.time_ns()
    # It has a hundred tasks, each of which would otherwise spend a second importing it.
    shared = ["reasoning_gym"] * any(spec.startswith("reasoning_gym:") for spec in specs)
    workers = Workers([__name__, *shared], request.offline)
    with ThreadPoolExecutor(jobs) as threads, closing(workers):
        if any(map(is_glob, specs)):
            specs, _ = workers.run(partial(_expand, specs), request.time_limit)
        else:
            specs = expand(specs)
        if folder:
            _hold_places(specs, folder)
        work = {
            spec: partial(_job, partial(_audit_and_save, workers, spec, request, folder, began))
            for spec in specs
        }
        results = run_jobs(work, settings={}, executor=threads, progress=progress)
    return {spec: as_audit(result) for spec, result in results.items()}


def as_audit(result: JobResult) -> Audit:
    """The audit that a job returned. Raises if it could not be saved."""
    if result.error:
        raise RuntimeError(result.error)
    if not isinstance(result.value, str):
        raise InputError(*result.value)
    return Audit.model_validate_json(result.value)


def file_name(spec: str) -> str:
    """A name for a spec's evidence that is safe everywhere, and that no other spec has."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", spec).strip("-")[-80:]
    is_plain = re.fullmatch(r"[a-z0-9_]{1,30}:[a-z0-9_]{1,49}", spec)
    return f"{name}.json" if is_plain else f"{name}.{digest_of(spec)[:12]}.json"


def _hold_places(specs: Sequence[str], folder: Path) -> None:
    """Mark what is out of date, so that a run which is cut short leaves no pass behind for it."""
    for spec in specs:
        check_record_place(folder / file_name(spec), "verifier-reliability")
    for spec in specs:
        if not saved_result(folder / RESUME_FOLDER / file_name(spec)):
            record = _unaudited(spec, "The audit was begun and did not finish.")
            write_whole(folder / file_name(spec), record_json(record))


def _job(audit: Callable[[], Audit]) -> JsonValue:
    try:
        return audit().model_dump_json()
    except InputError as error:  # A file could not be written, which ends the whole run.
        return [error.reasons[0].message, error.reasons[0].remedy]


def _audit_and_save(
    workers: Workers, spec: str, request: AuditRequest, folder: Path | None, began: int
) -> Audit:
    place = folder / RESUME_FOLDER / file_name(spec) if folder else None
    saved, start = saved_result(place) if place else None, time.monotonic()
    try:
        work = partial(_audit, spec, request, saved.key if saved else None)
        done, read = workers.run(work, request.time_limit)
    except InputError as error:
        audit = Audit(record=_unaudited(spec, error.reasons[0].message), error=error.reasons[0])
    else:
        is_resumed = saved is not None and not done.result
        audit = Audit.model_validate_json(saved.result if saved and is_resumed else done.result)
        audit = audit.model_copy(update={"resumed": is_resumed})
        # What a search finds before its time runs out depends on the machine's load.
        is_whole = time.monotonic() - start < _SEARCHING * request.time_limit
        if place and is_whole and not is_resumed:
            save_result(place, done.key, done.result, {*read, *done.modules}, began)
    if folder:
        write_whole(folder / file_name(spec), record_json(audit.record))
    seconds = round(time.monotonic() - start, 1)
    return audit.model_copy(update={"seconds": seconds})


def _unaudited(spec: str, cause: str) -> VerifierReliability:
    """It takes the place of earlier evidence, so that the folder as a whole does not pass."""
    return VerifierReliability(
        producer="attest",
        producer_version=__version__,
        verifier_name=encodable(spec),
        probes=0,
        outcomes=(),
        settings={"not_audited": cause},
    )


def _expand(specs: Sequence[str], watch: Watch) -> list[str]:
    return expand(specs)


def _audit(spec: str, request: AuditRequest, saved_key: str | None, watch: Watch) -> _Done:
    """Runs in the worker."""
    deadline = time.monotonic() + _SEARCHING * request.time_limit
    environment = load_environment(spec, request.arguments)
    about = {"library": library_of(spec), "arguments": dict(request.arguments)}
    harness = {
        name: sorted(v) if name == "modes" else v for name, v in vars(request.harness).items()
    }
    # Data that native code reads is in no list of files, so a few problems are compared too.
    some = list(environment.problems(_COMPARED, request.search["seed"]))
    watch.is_loading = False
    where = (sys.executable, sys.path, os.getcwd())
    key = digest_of((spec, about, harness, request.search, request.offline, where, some))
    if key == saved_key:
        return _Done(key, "")
    report = request.harness.audit(
        _Watched(environment, watch),
        name=spec,
        seconds=max(deadline - time.monotonic(), 0.001),
        **request.search,
    )
    settings = report.record.settings | {name: value for name, value in about.items() if value}
    audit = Audit(
        record=report.record.model_copy(update={"settings": settings}),
        to_keep=tuple(map(as_entry, report.to_keep)),
    )
    files = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    return _Done(key, audit.model_dump_json(), [f for f in files if isinstance(f, str)])


@dataclass(frozen=True)
class _Watched:
    """Ends the audit when the grader lacks something, which a failed call would not say."""

    environment: Environment
    watch: Watch

    def problems(self, count: int, seed: int) -> Sequence[Problem]:
        return self.environment.problems(count, seed)

    def score(self, problem: Problem, response: str) -> Any:
        reward = self.environment.score(problem, response)
        return self._awaited(reward) if inspect.isawaitable(reward) else reward

    async def _awaited(self, reward: Awaitable[Any]) -> Any:
        try:
            return await reward
        except CannotScore as error:
            self.watch.stop(error)
            raise
