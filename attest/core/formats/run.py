"""What `attest run` writes down: which files a model had while a command wrote which reports."""

import re
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from attest.core.common import limits
from attest.core.common.base import Digest, Frozen, Time, added

RUN_FILES = "attest-run-*.json"

# What shows that the command loaded the weights. `opened` and `never` are what the watch saw. The
# others are the runner's word: declared, held by the Python process, or on a system with no watch.
Loaded = Literal["opened", "never", "elsewhere", "in-memory", "unwatched"]
# Why a report that a command wrote is not tied.
Objection = Literal[
    "failed", "model-changed", "not-opened", "cached", "other-model", "not-new", "unreadable"
]
AttemptNumber = Annotated[int, Field(ge=1, le=limits.EVIDENCE_FILES)]


class Position(Frozen):
    """Where a run stands among the attempts on the same weights that its folder held at signing."""

    number: AttemptNumber
    of: AttemptNumber


class Written(Frozen):
    """A report that a run's command wrote, whether or not it is tied."""

    name: str
    original: Digest
    # The digest of its record without the date, which a rerun with the same figures shares.
    result: Digest | None = None
    objection: Objection | None = None


class Run(Frozen):
    """A run's file in its folder, and the attachment that an evidence entry names as `run`."""

    kind: Literal["attest-run"]
    version: Literal[1]
    tool: str
    command: tuple[str, ...]
    # None if attest did not live to see the command end.
    exit_status: int | None
    started: Time
    ended: Time
    # What the person who ran it said that the tool calls these weights.
    model_name: str | None = None
    # For a system, its components and hosted models are among them, under names that begin with /.
    files: Annotated[dict[str, Digest], Field(min_length=1)]
    # By path in the run's folder: the reports that are tied, and why each other new one is not.
    reports: dict[str, Digest]
    untied: dict[str, str] = {}
    # Its number among the runs on these weights in its folder, so that a deleted one leaves a gap.
    attempt: AttemptNumber | None = added(None)
    loaded: Loaded | None = added(None)
    written: tuple[Written, ...] | None = added(None)
    # Until `written` is known: the reports that the folder held when the command started.
    before: tuple[Digest, ...] = added(())
    # The id under which it was announced in a log before it started.
    announced: Digest | None = added(None)

    @property
    def results(self) -> tuple[Written, ...]:
        """The readable reports that it is known to have written."""
        if self.written is None:
            return tuple(Written(name=name, original=one) for name, one in self.reports.items())
        return tuple(report for report in self.written if report.result)

    @property
    def uses_cache(self) -> bool:
        """Whether the command has lm-eval take answers from a cache."""
        text = " ".join(self.command)
        return bool(re.search(r"lm[-_]eval", text) and re.search(r"--use_cache\b", text))

    def ties(self, original: str) -> bool:
        """Whether the run succeeded and wrote the report with this digest."""
        return self.exit_status == 0 and original in self.reports.values()

    def objection(self, original: str) -> Objection | None:
        """Why the report with this digest is not tied, if the run wrote it or may have."""
        failed: Objection | None = None if self.exit_status == 0 else "failed"
        if self.written is None:
            return None if original in self.before else failed
        return next(
            (failed or one.objection for one in self.written if one.original == original), None
        )

    def summary(self, position: Position | None) -> dict[str, JsonValue]:
        """What results show of the run."""
        shown = {"command", "exit_status", "started", "ended", "model_name"}
        return self.model_dump(mode="json", include=shown) | {
            "loaded": self.loaded or "unwatched",
            "attempt": position.number if position else None,
            "attempts": position.of if position else None,
        }
