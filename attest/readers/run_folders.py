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


def runs_in(folder: Path) -> dict[str, Run]:
    """The runs of a folder by the names of their files, in the order in which they began."""
    with suppress(OSError):
        if not is_shared(folder):
            found = sorted(folder.glob(RUN_FILES))
            limits.check_count(str(folder), len(found), limits.EVIDENCE_FILES, "runs")
            runs = [(path.name, _read(path)) for path in found]
            return dict(sorted(runs, key=lambda pair: (pair[1].started, pair[1].attempt or 0)))
    return {}


def is_shared(folder: Path) -> bool:
    """Whether it is a folder like /tmp, where anyone could have put a run's file."""
    return bool(folder.stat().st_mode & stat.S_ISVTX)


class Runs:
    """The runs around the files of one command. Each folder is read once."""

    def __init__(self) -> None:
        # By its real path, each folder that was looked at.
        self.by_folder: dict[Path, dict[str, Run]] = {}
        self._real = cache(Path.resolve)

    def _runs_in(self, folder: Path) -> dict[str, Run]:
        real = self._real(folder)
        if real not in self.by_folder:
            self.by_folder[real] = runs_in(real)
        return self.by_folder[real]

    def folders_around(self, path: Path) -> Iterator[tuple[Path, str]]:
        """Each run's folder that holds a path, nearest first, and the path's name there."""
        for place in dict.fromkeys((Path(os.path.abspath(path)), Path(os.path.realpath(path)))):
            for folder in place.parents:
                if self._runs_in(folder):
                    yield self._real(folder), encodable(place.relative_to(folder).as_posix())

    def around(self, path: Path) -> Iterator[tuple[Run, str]]:
        """Each run whose folder holds the file, nearest and latest first, and its name there."""
        for folder, name in self.folders_around(path):
            yield from ((run, name) for run in reversed(self._runs_in(folder).values()))

    def wrote(self, path: Path) -> list[Run]:
        """The runs that wrote a report at this path, or were cut off and may have."""
        return [
            run
            for run, name in self.around(path)
            if name in run.reports or name in run.untied or run.exit_status is None
        ]

    def writer(self, path: Path, digest: str) -> Run | None:
        """The run that wrote these bytes. If several did, the one that says most about them."""
        found = [
            run
            for run, name in self.around(path)
            if run.ties(digest) or run.objection(digest)
            # A failed run from before `written` was recorded knows its reports only by name.
            if run.loaded or not run.exit_status or name in run.untied
        ]
        return max(found, key=lambda run: weight(run, digest), default=None)

    def why_untied(self, path: Path) -> Reason | None:
        """A note on why a report in a run's folder is not tied."""
        around = list(self.around(path))
        for run, name in around:
            if name in run.untied:
                return _untied(path, run.untied[name])
            if name in run.reports:
                why = "its bytes changed after the run, as an edit or a change of line ends does"
                return _untied(path, why)
        return _untied(path, "no run in its folder tied it") if around else None


def weight(run: Run | None, digest: str) -> int:
    """How much a run says about a report. A tie outweighs a reason against it."""
    if run is None:
        return 0
    return 3 if run.ties(digest) else 1 if run.objection(digest) in ("not-new", "unreadable") else 2


def _untied(path: Path, why: str) -> Reason:
    return REPORT_UNTIED(f"{path} is not tied to the weights: {why}.")
