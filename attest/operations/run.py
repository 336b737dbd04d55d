"""Tying reports to weights: hash the model, let a tool work, hash again, see what it wrote."""

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from attest.authentic.workers import Progress
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import AttestError, Denied, InputError
from attest.core.common.text import some
from attest.core.common.version import TOOL
from attest.core.decision import runs
from attest.core.decision.model_names import is_declared, names_another, readings
from attest.core.evidence.record import Record
from attest.core.formats.release_file import signed_exclusions
from attest.core.formats.run import Loaded, Objection, Run
from attest.core.inventory.inventory import COMPONENT, Inventory
from attest.core.inventory.names import listed
from attest.disk.opens import watching
from attest.disk.paths import StrPath, as_path, inside, os_errors, several
from attest.disk.run_lock import only_run_in
from attest.log.writing import Writer
from attest.models.hashed import HashedModel
from attest.operations.assembling import Description, Part, assemble
from attest.operations.clock import now
from attest.operations.log_keeping import announce, open_writer
from attest.operations.model_names import named_on_disk
from attest.operations.run_folder import Found, RunFolder, recorded
from attest.readers.mlflow_runs import read_folder
from attest.readers.run_folders import is_shared
from attest.readers.secrets import redact_command
from attest.signing.choosing import Key, open_key
from attest.signing.key_file import Password
from attest.sources.local import Local
from attest.sources.source import Source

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
NOT_OPENED = Code(
    "run-weights-not-opened",
    "error",
    "Nothing opened the weights while the command ran, so nothing that it wrote is tied.",
    "Point the tool at MODEL, and give --out a new folder. If a server that was started earlier "
    "or a job on another machine loads these very weights, pass --loaded-elsewhere.",
)
CACHED = Code(
    "run-answers-cached",
    "error",
    "The tool took answers from a cache, which another model may have filled.",
    runs.CACHED.remedy,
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

_OBJECTIONS: dict[str, Objection] = {
    FAILED.name: "failed",
    CHANGED.name: "model-changed",
    NOT_OPENED.name: "not-opened",
    CACHED.name: "cached",
    OTHER_MODEL.name: "other-model",
    NOT_NEW.name: "not-new",
    UNREADABLE.name: "unreadable",
}
# These tools load the model that they name. For other tools, a bare name is only a label.
_LOAD_BY_NAME = ("lm-eval", "garak", "inspect-ai", "lighteval", "mteb", "promptfoo")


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
    loaded_elsewhere: bool = False,
    log: StrPath | None = None,
    key: Key | None = None,
    password: Password = None,
    release: StrPath | None = None,
) -> Iterator[Ran]:
    """Tie the reports that the block writes under `out` to the model, as it is saved now.

    Raises `Denied` at the end if there is none, or if one of them could not be tied. With `log`,
    the run is first announced there, and `key` is the log's. `release` is the attest.toml of a
    system, which names its hosted models and its components elsewhere.
    """
    with Watch(
        model,
        out,
        sys.orig_argv,
        model_name=model_name,
        exclude=several(exclude),
        jobs=jobs,
        if_unopened="elsewhere" if loaded_elsewhere else "in-memory",
        log=log_for_run(log, key, password),
        release=release,
    ) as watch:
        ran, status, writes_none = Ran(watch.out), 1, sys.dont_write_bytecode
        sys.dont_write_bytecode = writes_none or watch.has_python
        try:
            yield ran
            status = 0
        except SystemExit as stop:
            status = int(stop.code not in (None, 0))
            raise
        finally:
            sys.dont_write_bytecode = writes_none
            ran.reports, reasons = watch.finish(status)
    if reasons:
        raise Denied(*reasons)


def log_for_run(log: StrPath | None, key: Key | None, password: Password) -> Writer | None:
    """The writer that will announce a run, once its log and its key are found to fit."""
    if log is None and key is None:
        return None
    if log is None or key is None:
        raise InputError("--log and --key go together.", "Give the log and its private key.")
    writer = open_writer(log, open_key(key, password))
    writer.head()
    return writer


class Watch:
    """One attempt: a model and a folder for reports, from before a tool starts until it ends.

    `if_unopened` is what to record if nothing here opens the weights.
    """

    def __init__(
        self,
        model: StrPath,
        out: StrPath,
        command: Sequence[str],
        *,
        model_name: str | None,
        exclude: Sequence[str],
        jobs: int | None,
        if_unopened: Loaded,
        log: Writer | None = None,
        progress: Progress | None = None,
        release: StrPath | None = None,
    ) -> None:
        # Paths are made absolute, since training code may change its working folder.
        self._model = as_path(model, "the model").absolute()
        self.out = as_path(out, "--out").absolute()
        self._described = Description.read(release and as_path(release, "--release").absolute())
        self._jobs = jobs
        self._exclusions = signed_exclusions([*self._described.file.exclude, *exclude])
        self._aliases, self._if_unopened = [model_name] if model_name else [], if_unopened
        if inside(self.out, self._model) is not None or inside(self._model, self.out) is not None:
            raise InputError(
                f"One of the model, {model}, and the folder for reports, {out}, holds the other.",
                "Give --out a folder of its own, beside the model.",
            )
        with ExitStack() as held:
            with os_errors("read the model", self._model):
                self._model.stat()
            self._take_folder(held)
            hashed, parts = self._hash(progress)
            self._inventory, self._stamps = Inventory(hashed.manifest), _stamps(hashed, parts)
            # A tool calls a hosted model by its provider's name for it.
            self._hosted = [
                name
                for own in (
                    hashed.manifest,
                    *(c.passport.manifest for p in parts for c in p.case.tree()),
                )
                for one in own.hosted
                for name in (one.version, f"{one.name}-{one.version}")
            ]
            if not self._inventory.deciding:
                raise InputError(f"{model} holds no weights.", "Name the model's folder or file.")
            self._folder = RunFolder(self.out, self._inventory.deciding, self._aliases)
            # Python would write its bytecode into the model, and so change it.
            inventories = (self._inventory, *(c.inventory for p in parts for c in p.case.tree()))
            self.has_python = any(name.endswith(".py") for one in inventories for name in one.files)
            self._unopened = held.enter_context(watching(_to_open(hashed, parts)))
            # Take the time from that file system, whose clock may differ from this machine's.
            with os_errors("write in", out), tempfile.TemporaryFile(dir=self.out) as mark:
                self._start_ns = os.fstat(mark.fileno()).st_mtime_ns
            self.record = self._begun(command, os.urandom(32).hex() if log else None)
            # It is written now, so that an attempt is on record even if attest is killed.
            self._folder.save(self.record)
            if log:
                announce(log, str(self.record.announced), self._inventory)
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._held.close()

    def _take_folder(self, held: ExitStack) -> None:
        with os_errors("write in", self.out):
            self.out.mkdir(parents=True, exist_ok=True)
            if is_shared(self.out):
                raise InputError(
                    f"Anyone may write in {self.out}, so a run's file there would not be read.",
                    f"Give --out a folder of its own, such as {self.out / 'results'}.",
                )
        held.enter_context(only_run_in(self.out))

    def _begun(self, command: Sequence[str], announced: str | None) -> Run:
        started = now()
        return Run(
            kind="attest-run",
            version=1,
            tool=TOOL,
            command=tuple(map(encodable, redact_command(command))),
            exit_status=None,
            started=started,
            ended=started,
            model_name=next(map(recorded, self._aliases), None),
            files=self._inventory.deciding,
            reports={},
            attempt=self._folder.attempt,
            loaded="unwatched",
            before=self._folder.originals,
            announced=announced,
        )

    def _hash(self, progress: Progress | None) -> tuple[HashedModel, list[Part]]:
        return assemble(self._model, self._described, self._exclusions, None, self._jobs, progress)

    def finish(
        self, status: int, progress: Progress | None = None
    ) -> tuple[list[Path], list[Reason]]:
        """Write the run's file. Returns the reports that it ties, and why any others are not."""
        # The watch is asked first, since hashing the weights opens them too.
        ended, unopened = now(), self._unopened and self._unopened()
        loaded = self._loaded(unopened)
        failure = FAILED(f"the command ended with status {status}") if status else None
        failure = failure or self._model_change(progress)
        found = self._folder.new_reports()
        if found and loaded == "never":
            failure = failure or NOT_OPENED(
                f"{some(unopened or (), joint=' and ')} were never opened"
            )
        untied = {one: why for one in found if (why := failure or self._objection(one))}
        tied = [one for one in found if one not in untied]
        self.record = self.record.model_copy(
            update={
                "exit_status": status,
                "ended": ended,
                "loaded": loaded,
                "reports": {one.name: one.original for one in tied},
                "untied": {one.name: recorded(why.message) for one, why in untied.items()},
                "written": (
                    *(one.written(None) for one in tied),
                    *(one.written(_OBJECTIONS[why.code]) for one, why in untied.items()),
                ),
                "before": (),
            }
        )
        self._folder.save(self.record)

        problems = {f"{one.name} is not tied": why for one, why in untied.items()}
        if failure or not found:
            absent = NO_REPORT(f"the command wrote no new report that attest reads in {self.out}")
            problems = {"No report is tied": failure or absent}
        return [one.path for one in tied], [
            reason.model_copy(update={"message": f"{what}: {reason.message}."})
            for what, reason in problems.items()
        ]

    def _loaded(self, unopened: Sequence[str] | None) -> Loaded:
        if self._if_unopened == "elsewhere":
            return "elsewhere"
        if unopened is None:
            return "unwatched"
        return self._if_unopened if unopened else "opened"

    def _model_change(self, progress: Progress | None) -> Reason | None:
        try:
            hashed, parts = self._hash(progress)
        except AttestError as error:
            return CHANGED(f"the model changed during the run ({error.reasons[0].message})")
        before = self._inventory.deciding
        files, stamps = Inventory(hashed.manifest).deciding, _stamps(hashed, parts)
        # Stamps show a file that was swapped for the run and then put back.
        changed = [
            path.lstrip("/")
            for path in sorted(files.keys() | before.keys())
            if (files.get(path), stamps.get(path)) != (before.get(path), self._stamps.get(path))
        ]
        return CHANGED(f"{some(changed)} changed during the run") if changed else None

    def _objection(self, found: Found) -> Reason | None:
        """Why this report cannot be tied to the model, if there is a reason."""
        path, report = found.path, found.report
        if isinstance(report, InputError):
            return UNREADABLE(
                report.reasons[0].message.rstrip("."), remedy=report.reasons[0].remedy
            )
        if runs.is_cached(report, self.record):
            return CACHED("the tool took its answers from a cache")
        if self._names_another(report):
            named = shlex.quote(report.named_model or "")
            remedy = f"Point the tool at MODEL or, if it is that model, pass --model-name {named}."
            return OTHER_MODEL(f"it names another model, {report.named_model}", remedy=remedy)
        if self._folder.held(report):
            return NOT_NEW("the same report was there before the run")
        if path.is_dir():
            # An MLflow run that is resumed or copied keeps values from before.
            began = (read_folder(path).start_time or 0) / 1000
            if path in self._folder.stamps or began < self.record.started.timestamp():
                return NOT_NEW("MLflow began it before the run")
        elif path.stat().st_mtime_ns < self._start_ns:
            return NOT_NEW("it was last written before the run began")
        return None

    def _names_another(self, report: Record) -> bool:
        """Whether a report plainly says that its tool loaded another model."""
        if not readings(report) or is_declared(report, self._aliases):
            return False
        called = {re.split("[:/ ]", reading)[-1] for reading in readings(report)}
        if not called.isdisjoint(self._hosted):
            return False
        if named := named_on_disk(report, self._model, self._inventory):
            return named == "another"
        is_path = re.search(r"[/\\]", report.named_model or "") is not None
        return (is_path or report.producer in _LOAD_BY_NAME) and names_another(
            report, self._aliases
        )


def _to_open(hashed: HashedModel, parts: Sequence[Part]) -> dict[str, list[str]]:
    """The groups of files that a run on all of a model opens, by what messages call them.

    A command that opens only one of a system's components has not measured the system.
    """
    releases: list[tuple[str, Inventory, Source | None]] = [
        ("", Inventory(hashed.manifest), hashed.listing.source)
    ]
    for part in parts:
        names = ["", *(f"/{name}" for name, _, _ in part.case.descendants())]
        for name, case, place in zip(names, part.case.tree(), part.place.tree(), strict=True):
            releases.append((f" of {part.entry.name}{name}", case.inventory, place.model))
    groups: dict[str, list[str]] = {}
    for whose, inventory, source in releases:
        if isinstance(source, Local):
            what, paths = "the weights", _weights(inventory)
            if inventory.manifest.is_system and not inventory.weights:
                what, paths = "the prompts and settings", [p for p in paths if p in inventory.files]
            groups |= {what + whose: list(map(source.path_of, paths))} if paths else {}
    return groups


def _weights(inventory: Inventory) -> list[str]:
    """The files of which a command opens at least one to load the model, and not a checkpoint."""
    known = {*inventory.weights, *(path for paths in inventory.weight_sets for path in paths)}
    own = [path for path in known if not listed("checkpoint").search(path)]
    return sorted(own or known or inventory.deciding)


def _stamps(hashed: HashedModel, parts: Sequence[Part]) -> dict[str, int]:
    """A stamp for each file, and one for all the deciding files of each component on this disk."""
    stamps = dict(zip(hashed.listing.files, hashed.stamps, strict=True))
    for part in parts:
        stamps[COMPONENT + part.entry.name] = hash(
            tuple(
                place.model.stamp(path)
                for case, place in zip(part.case.tree(), part.place.tree(), strict=True)
                for path in case.inventory.deciding
                if place.model and path in case.inventory.files
            )
        )
    return stamps
