"""What `attest run` writes down: which files a model had while a command wrote which reports."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from attest.core.common.base import Digest, Frozen, Time

RUN_FILES = "attest-run-*.json"


class Run(Frozen):
    """A run's file in its folder, and the attachment that an evidence entry names as `run`."""

    kind: Literal["attest-run"]
    version: Literal[1]
    tool: str
    command: tuple[str, ...]
    exit_status: int
    started: Time
    ended: Time
    # What the person who ran it said that the tool calls these weights.
    model_name: str | None = None
    files: Annotated[dict[str, Digest], Field(min_length=1)]
    # By path in the run's folder: the reports that are tied, and why each other new one is not.
    reports: dict[str, Digest]
    untied: dict[str, str] = {}

    def ties(self, original: str) -> bool:
        """Whether the run succeeded and wrote the report with this digest."""
        return self.exit_status == 0 and original in self.reports.values()

    def summary(self) -> dict[str, JsonValue]:
        """What results show of the run."""
        shown = {"command", "exit_status", "started", "ended", "model_name"}
        return self.model_dump(mode="json", include=shown)
