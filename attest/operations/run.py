"""Tying reports to weights: hash the model, let a tool work, hash again, see what it wrote."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from attest.authentic.workers import Progress
from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import AttestError, Denied, InputError
from attest.core.common.text import some
from attest.core.common.version import TOOL
from attest.core.evidence.record import Record
from attest.core.formats.release import Offer
from attest.core.formats.release_file import signed_exclusions
from attest.core.formats.run import RUN_FILES, Run
from attest.core.inventory.inventory import Inventory
from attest.disk.paths import StrPath, as_path, inside, os_errors, several
from attest.disk.writing import write_new
from attest.models.hashed import HashedModel, hash_model
from attest.operations.clock import now
from attest.operations.model_names import loads_another
from attest.readers.detect import find_record
from attest.readers.evidence_files import digest_file, files_in, mlflow_run
from attest.readers.garak import hit_logs
from attest.readers.mlflow_runs import is_run, read_folder
from attest.readers.secrets import redact_command

FAILED = Code(
    "run-failed",
    "error",
    "The command under `attest run` failed or was interrupted, so nothing that it wrote is tied.",
    "Fix the cause, and run it again.",
)
CHANGED = Code(
    "run-model-changed",
    "error",
    "The model's files changed while the command ran, so nothing that it wrote is tied.",
    "Save the model before the run, and have the tool write elsewhere.",
)
OTHER_MODEL = Code(
    "run-other-model",
    "error",
    "A report names another model than the one that `attest run` hashed.",
    "Point the tool at MODEL. If that is its name for these very weights, as a server's alias "
    "or a path in a container is, pass it as --model-name.",
)
NOT_NEW = Code(
    "run-report-not-new",
    "error",
    "A report was there before the command started.",
    "Give --out an empty folder, and have the tool write its report there.",
)
UNREADABLE = Code(
    "run-report-unreadable",
    "error",
    "The command wrote a report that attest knows and cannot read.",
    "Fix the cause, and run it again.",
)
NO_REPORT = Code(
    "run-no-report",
    "error",
    "The command wrote no report that attest reads into the run's folder.",
    "Point the tool's own output option at that folder, in a format that attest reads.",
)


@dataclass
class Ran:
    """What `run` gives. `reports` is filled when the block ends."""

    out: Path
    reports: list[Path] = field(default_factory=list)


@contextmanager
def run(
    model: StrPath,
    *,
    out: StrPath,
    model_name: str | None = None,
    exclude: str | Sequence[str] = (),
    jobs: int | None = None,
) -> Iterator[Ran]:
    """Tie the reports that the block writes under `out` to the model, as it is saved now.

    Raises `Denied` at the end if there is none, or if one of them could not be tied.
    """
    watch = Watch(model, out, model_name=model_name, exclude=several(exclude), jobs=jobs)
    ran, status = Ran(watch.out), 1
    try:
        yield ran
        status = 0
    except SystemExit as stop:
        status = int(stop.code not in (None, 0))
        raise
    finally:
        ran.reports, reasons = watch.finish(sys.orig_argv, status)
    if reasons:
        raise Denied(*reasons)


class Watch:
    """A model and a folder for reports, as they were before a tool started."""

    def __init__(
        self,
        model: StrPath,
        out: StrPath,
        *,
        model_name: str | None,
        exclude: Sequence[str],
        jobs: int | None,
        progress: Progress | None = None,
    ) -> None:
        # Paths are made absolute, since training code may change its working folder.
        self._model = as_path(model, "the model").absolute()
        self.out = as_path(out, "--out").absolute()
        self._name, self._jobs, self._exclusions = model_name, jobs, signed_exclusions(exclude)
        self._aliases = [model_name] if model_name else []
        if inside(self.out, self._model) is not None or inside(self._model, self.out) is not None:
            raise InputError(
                f"One of the model, {model}, and the folder for reports, {out}, holds the other.",
                "Give --out a folder of its own, beside the model.",
            )
        hashed = self._hash(progress)
        self._files, self._stamps = Inventory(hashed.manifest).deciding, _stamps(hashed)
        if not self._files:
            raise InputError(f"{model} holds no weights.", "Name the model's folder or file.")
        with os_errors("write in", out):
            self.out.mkdir(parents=True, exist_ok=True)
            self._before = {path: _stamp(path) for path in self._listed()}
            reports = (_report(path, self._aliases) for path in self._before)
            self._records = {_digest(report) for report in reports if isinstance(report, Record)}
            # Take the time from that file system, whose clock may differ from this machine's.
            with tempfile.TemporaryFile(dir=self.out) as mark:
                self._start_ns = os.fstat(mark.fileno()).st_mtime_ns
        self._started = now()

    def _hash(self, progress: Progress | None) -> HashedModel:
        return hash_model(self._model, self._exclusions, None, self._jobs, progress)

    def _listed(self) -> list[Path]:
        found = files_in(self.out) if self.out.is_dir() else []
        found = [
            path for path in found if (path.is_file() or is_run(path)) and not path.match(RUN_FILES)
        ]
        logs = hit_logs(found)
        return [path for path in found if path not in logs]

    def finish(
        self, command: Sequence[str], status: int, progress: Progress | None = None
    ) -> tuple[list[Path], list[Reason]]:
        """Write the run's file. Returns the reports that it ties, and why any others are not."""
        ended = now()
        failure = FAILED(f"the command ended with status {status}") if status else None
        failure = failure or self._model_change(progress)
        tied: dict[Path, str] = {}
        untied: dict[Path, Reason] = {}
        with os_errors("read", self.out):
            for path in self._listed():
                if self._before.get(path) == _stamp(path):
                    continue
                if report := _report(path, self._aliases):
                    if reason := failure or self._objection(path, report):
                        untied[path] = reason
                    else:
                        tied[path] = _original_digest(path)
        record = Run(
            kind="attest-run",
            version=1,
            tool=TOOL,
            command=tuple(map(encodable, redact_command(command))),
            exit_status=status,
            started=self._started,
            ended=ended,
            model_name=self._name and encodable(self._name),
            files=self._files,
            reports={self._name_of(path): digest for path, digest in tied.items()},
            untied={self._name_of(path): reason.message for path, reason in untied.items()},
        )
        data = record.model_dump_json(indent=2).encode() + b"\n"
        limits.check_size("The list of the model's files", len(data), limits.RECORD_BYTES)
        name = RUN_FILES.replace("*", f"{ended:%Y%m%dT%H%M%SZ}-{os.urandom(3).hex()}")
        write_new(self.out / name, data)

        problems = {f"{self._name_of(path)} is not tied": reason for path, reason in untied.items()}
        if failure or not (tied or untied):
            absent = NO_REPORT(f"the command wrote no new report that attest reads in {self.out}")
            problems = {"No report is tied": failure or absent}
        return list(tied), [
            reason.model_copy(update={"message": f"{what}: {reason.message}."})
            for what, reason in problems.items()
        ]

    def _name_of(self, path: Path) -> str:
        return encodable(path.relative_to(self.out).as_posix())

    def _model_change(self, progress: Progress | None) -> Reason | None:
        try:
            hashed = self._hash(progress)
        except AttestError as error:
            return CHANGED(f"the model changed during the run ({error.reasons[0].message})")
        files, stamps = Inventory(hashed.manifest).deciding, _stamps(hashed)
        # Stamps show a file that was swapped for the run and then put back.
        changed = [
            path
            for path in sorted(files.keys() | self._files.keys())
            if (files.get(path), stamps.get(path))
            != (self._files.get(path), self._stamps.get(path))
        ]
        return CHANGED(f"{some(changed)} changed during the run") if changed else None

    def _objection(self, path: Path, report: Record | InputError) -> Reason | None:
        """Why this report cannot be tied to the model, if there is a reason."""
        if isinstance(report, InputError):
            return UNREADABLE(
                report.reasons[0].message.rstrip("."), remedy=report.reasons[0].remedy
            )
        if _digest(report) in self._records:
            return NOT_NEW("the same report was there before the run")
        if path.is_dir():
            # An MLflow run that is resumed or copied keeps values from before.
            began = (read_folder(path).start_time or 0) / 1000
            if path in self._before or began < self._started.timestamp():
                return NOT_NEW("MLflow began it before the run")
        elif path.stat().st_mtime_ns < self._start_ns:
            return NOT_NEW("it was last written before the run began")
        if loads_another(report, self._model, self._name):
            return OTHER_MODEL(f"it names another model, {report.named_model}")
        return None


def _report(path: Path, aliases: Sequence[str]) -> Record | InputError | None:
    """The record in a file, the error if it is a broken report, or None if it is no report."""
    try:
        piece = mlflow_run(path, Offer())
        return piece.evidence.record if piece else find_record(path, aliases, "written")
    except InputError as error:
        return error


def _digest(record: Record) -> str:
    return sha256(canonical(record))


def _original_digest(path: Path) -> str:
    return sha256(read_folder(path).to_bytes()) if path.is_dir() else digest_file(path)[0]


def _stamp(path: Path) -> tuple[object, ...]:
    if path.is_dir():
        kept = [*path.glob("meta.yaml"), *path.glob("metrics/**/*"), *path.glob("params/**/*")]
        return tuple(_stamp(file) for file in sorted(kept) if file.is_file())
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _stamps(hashed: HashedModel) -> dict[str, int]:
    return dict(zip(hashed.listing.files, hashed.stamps, strict=True))
