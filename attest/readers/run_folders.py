"""Finding the `attest run` that wrote a report, from the run's file in a folder above it."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from attest.core.common import limits
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import decode
from attest.core.common.validation import explain
from attest.core.formats.run import RUN_FILES, Run
from attest.core.formats.statement import if_newer
from attest.disk.reading import read_bytes

REPORT_UNTIED = Code(
    "report-untied", "note", "A report in a run's folder is not tied to the weights."
)


def is_run_file(path: Path) -> bool:
    """Whether this is the file in which `attest run` recorded a run."""
    return path.match(RUN_FILES)


def _read(path: Path) -> Run:
    fields = parse_json(decode(read_bytes(path, limits.RECORD_BYTES), str(path)), str(path))
    try:
        return Run.model_validate_json(json.dumps(fields))
    except ValidationError as error:
        cause = explain(error, str(path)).reasons[0].message
        fix = "Copy it again as `attest run` wrote it, or run the command again."
        raise if_newer(error, str(path)) or InputError(cause, fix) from None


class Runs:
    """The runs around the files of one command. Each folder is read once."""

    def __init__(self) -> None:
        self._runs_in = cache(self._read_folder)

    @staticmethod
    def _read_folder(folder: Path) -> list[Run]:
        with suppress(OSError):
            if not folder.stat().st_mode & stat.S_ISVTX:  # In /tmp, anyone could have put it there.
                found = sorted(folder.glob(RUN_FILES))
                limits.check_count(str(folder), len(found), limits.EVIDENCE_FILES, "runs")
                return sorted(map(_read, found), key=lambda run: run.ended, reverse=True)
        return []

    def around(self, path: Path) -> Iterator[tuple[Run, str]]:
        """Each run whose folder holds the file, nearest and latest first, and its name there."""
        path = Path(os.path.abspath(path))
        for folder in path.parents:
            for run in self._runs_in(folder):
                yield run, encodable(path.relative_to(folder).as_posix())

    def tie(self, path: Path, digest: str) -> Run | Reason | None:
        """The run that wrote these bytes, or a note on why a file in a run's folder has none."""
        around = list(self.around(path))
        if tied := next((run for run, _ in around if run.ties(digest)), None):
            return tied
        for run, name in around:
            if name in run.untied:
                return _untied(path, run.untied[name])
            if name in run.reports:
                why = "its bytes changed after the run, as an edit or a change of line ends does"
                return _untied(path, why)
        return _untied(path, "no run in its folder wrote it") if around else None

    def lost(self, folder: Path, found: set[str]) -> Iterator[str]:
        """The reports that a run in this folder wrote, and that are no longer there."""
        for run in self._runs_in(Path(os.path.abspath(folder))):
            for name, digest in run.reports.items():
                if digest not in found and not (folder / name).exists():
                    yield str(folder / name)


def _untied(path: Path, why: str) -> Reason:
    return REPORT_UNTIED(f"{path} is not tied to the weights: {why}.")
