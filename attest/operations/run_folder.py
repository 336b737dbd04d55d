"""A run's folder while a command works in it: what was there, what is new, and the runs' files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.evidence.record import Record
from attest.core.formats.release import Offer
from attest.core.formats.run import RUN_FILES, Objection, Run, Written
from attest.disk.paths import os_errors
from attest.disk.writing import write_whole
from attest.operations.clock import now
from attest.readers.attempts import by_model, numbers, result_digest
from attest.readers.detect import find_record
from attest.readers.evidence_files import digest_file, mlflow_run
from attest.readers.mlflow_runs import is_run, read_folder
from attest.readers.offers import files_in, redundant
from attest.readers.run_folders import is_run_file, runs_in
from attest.readers.secrets import redact_command


def recorded(text: str) -> str:
    """A name or a message as it may reach a passport."""
    return encodable(redact_command([text])[0])


@dataclass(frozen=True, eq=False)
class Found:
    """A report in the folder, or the error for one that attest knows and cannot read."""

    path: Path
    name: str
    original: str
    report: Record | InputError

    def written(self, objection: Objection | None) -> Written:
        """What a run's file keeps of it."""
        report = self.report
        result = result_digest(report, objection) if isinstance(report, Record) else None
        return Written(name=self.name, original=self.original, result=result, objection=objection)


class RunFolder:
    """The folder as it was when an attempt on the model with these `files` began."""

    def __init__(self, out: Path, files: Mapping[str, str], aliases: Sequence[str]) -> None:
        self._out, self._aliases = out, aliases
        with os_errors("read", out):
            self.stamps = {path: _stamp(path) for path in self._listed()}
            found = self._reports(list(self.stamps))
        self.originals = tuple(sorted({one.original for one in found}))
        self._earlier = runs_in(out)
        for name, run in self._earlier.items():
            if run.exit_status is None and run.written is None:
                # It was cut off. Note what it left, before this attempt can overwrite that.
                left = (one.written("failed") for one in found if one.original not in run.before)
                self._earlier[name] = run.model_copy(update={"written": (*left,), "before": ()})
                self._write(name, self._earlier[name])
        own = by_model(self._earlier).get(frozenset(files.items()), {}).values()
        self.attempt = max(numbers(own), default=0) + 1
        count = max(self.attempt, len(self._earlier) + 1)
        limits.check_count(str(out), count, limits.EVIDENCE_FILES, "runs", "Use a new folder.")
        # An earlier attempt's result may well come out again. Any other report is only a leftover.
        repeatable = {report.original for run in own for report in run.results}
        self._records = {
            sha256(canonical(one.report))
            for one in found
            if isinstance(one.report, Record) and one.original not in repeatable
        }
        self._name = RUN_FILES.replace("*", f"{now():%Y%m%dT%H%M%SZ}-{os.urandom(3).hex()}")

    def held(self, report: Record) -> bool:
        """Whether the same report was there before, and no attempt on these weights wrote it."""
        return sha256(canonical(report)) in self._records

    def new_reports(self) -> list[Found]:
        """The reports that were written since."""
        with os_errors("read", self._out):
            return self._reports([p for p in self._listed() if self.stamps.get(p) != _stamp(p)])

    def save(self, run: Run) -> None:
        """Write this attempt's file, and put back earlier ones if a tool has cleared the folder."""
        self._write(self._name, run)
        for name, earlier in self._earlier.items():
            if not os.path.lexists(self._out / name):
                self._write(name, earlier)

    def _write(self, name: str, run: Run) -> None:
        data = run.model_dump_json(indent=2).encode() + b"\n"
        limits.check_size("The list of the model's files", len(data), limits.RECORD_BYTES)
        write_whole(self._out / name, data)

    def _listed(self) -> list[Path]:
        found = files_in(self._out) if self._out.is_dir() else []
        found = [one for one in found if (one.is_file() or is_run(one)) and not is_run_file(one)]
        extras = redundant(found, [])
        return [path for path in found if path not in extras]

    def _reports(self, paths: Sequence[Path]) -> list[Found]:
        return [
            Found(path, recorded(path.relative_to(self._out).as_posix()), _digest(path), report)
            for path in paths
            if (report := self._report(path))
        ]

    def _report(self, path: Path) -> Record | InputError | None:
        try:
            piece = mlflow_run(path, Offer())
            return piece.evidence.record if piece else find_record(path, self._aliases, "written")
        except InputError as error:
            return error


def _digest(path: Path) -> str:
    """The digest of a report's original, or of nothing for one that cannot be an original."""
    try:
        return sha256(read_folder(path).to_bytes()) if path.is_dir() else digest_file(path)[0]
    except InputError:
        return sha256(b"")


def _stamp(path: Path) -> tuple[object, ...]:
    if path.is_dir():
        kept = [*path.glob("meta.yaml"), *path.glob("metrics/**/*"), *path.glob("params/**/*")]
        return tuple(_stamp(file) for file in sorted(kept) if file.is_file())
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
