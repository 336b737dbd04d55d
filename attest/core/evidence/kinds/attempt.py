"""An `attest run` on these weights that its reports do not account for. attest makes these."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self

from pydantic import JsonValue
from typing_extensions import override

from attest.core.common.base import Count, Digest
from attest.core.common.codes import Code, Reason
from attest.core.common.text import plural, shorten, some
from attest.core.evidence.record import Context, Judgement, Record

RESULT_LOST = Code(
    "result-lost",
    "inconclusive",
    "A run on these weights wrote a result that was then overwritten, edited or deleted.",
    "Put the file back in the run's folder as it was written, under any name, and sign again. If "
    "it is gone for good, say why with `attest endorse --waive ID`. Have each attempt "
    "write a file of its own.",
)


class Attempt(Record):
    """A run that left no report of its own, or of which something is lost."""

    heading = "Attempt"
    remedy = "Give the folder of an `attest run` as evidence."
    measures = False

    kind: Literal["attempt"] = "attempt"
    version: Literal[1] = 1
    run: Digest
    exit_status: int | None
    # The name of each report that it wrote and that is gone, by the digest of its bytes.
    lost: dict[Digest, str] = {}
    # How many attempts just before it have no run's file any more.
    missing_before: Count = 0

    @override
    def judge(self, context: Context) -> Judgement:
        lost = {digest: name for digest, name in self.lost.items() if digest not in context.held}
        ending = {None: "was cut off", 0: "succeeded"}.get(self.exit_status)
        summary = f"The command {ending or f'ended with status {self.exit_status}'}; "
        summary += f"lost: {shorten(some(sorted(lost.values())))}" if lost else "no result is lost"
        facts: dict[str, JsonValue] = {
            "exit_status": self.exit_status,
            "lost": [*sorted(lost.values())],
            "missing_before": self.missing_before,
        }
        return Judgement(summary, facts, list(self._reasons(lost)), unopposed="recorded")

    def _reasons(self, lost: dict[str, str]) -> Iterator[Reason]:
        for digest, name in lost.items():
            text = f"This attempt wrote {shorten(name)}, which was overwritten, edited or deleted."
            yield RESULT_LOST(text, digest)
        if self.missing_before:
            count = plural(self.missing_before, "attempt")
            yield RESULT_LOST(f"The folder lacks the run's file of {count} before this.", "runs")

    @override
    def left_open(self, reason: Reason, later: Sequence[Self], context: Context) -> list[str]:
        # A lost result may have been a failure, and nothing retires one of those.
        return ["the lost result"]
