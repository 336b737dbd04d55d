"""A finished verification, together with the passport and the policy that it used."""

import io
from dataclasses import dataclass
from typing import IO

from attest.core.common import limits
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import NotAuthentic
from attest.core.decision.case import Case
from attest.core.decision.judging import Judged
from attest.core.decision.results import Verification
from attest.core.formats.passport import DAMAGED, Passport
from attest.disk.reading import digest_stream
from attest.disk.settings import PolicyFile
from attest.sources.source import Source

WEIGHTS_NOT_CHECKED = Code(
    "weights-not-checked",
    "note",
    "The weights were not checked (--skip-model).",
    in_report="restated",
)


@dataclass(frozen=True)
class Audit:
    """A verification with what it was made from, for reports and receipts."""

    result: Verification
    case: Case
    judged: tuple[Judged, ...]
    policy: PolicyFile
    # Where the passport's files lie.
    source: Source

    @property
    def passport(self) -> Passport:
        """What was signed."""
        return self.case.passport

    @property
    def notes(self) -> list[Reason]:
        """The result's notes. Unlike their texts, these can be given without their places."""
        raised = {note.message: note for note in self.case.notes}
        return [raised.get(note.message, note) for note in self.result.coded_notes()]

    def copy(self, name: str, target: IO[bytes]) -> None:
        """Write out a file of the passport. Raises if it is no longer as it was verified."""
        with self.source.open(name) as stream:
            if digest_stream(stream, target) != self.passport.parts[name]:
                raise NotAuthentic(DAMAGED(f"{name} changed after it was verified.", name))

    def read(self, name: str, limit: int) -> bytes:
        """A file of the passport, as it was verified."""
        limits.check_size(f"{self.source.label}/{name}", self.source.size(name), limit)
        self.copy(name, data := io.BytesIO())
        return data.getvalue()
