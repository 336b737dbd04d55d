"""What the harnesses return: a record, judged by the rules that judge every imported report."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import Reason
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context, Judgement, Record, Verdict
from attest.disk.paths import StrPath, as_path
from attest.disk.writing import write_whole
from attest.readers.evidence_files import check_record_place, record_json

_Record = TypeVar("_Record", bound=Record)


@dataclass(frozen=True)
class Report(Generic[_Record]):
    """A harness's record, with the verdict that the harness's own settings give it."""

    record: _Record

    def _policy(self) -> Policy:
        return Policy()

    @cached_property
    def _judgement(self) -> Judgement:
        return self.record.judge(Context(self._policy()))

    def _fact(self, name: str) -> Any:
        return self._judgement.facts[name]

    @property
    def verdict(self) -> Verdict:
        """`pass`, `fail` or `inconclusive`. A gate or a verifier applies its own policy."""
        return self._judgement.verdict

    @property
    def reasons(self) -> tuple[Reason, ...]:
        """Why it did not pass, and any warnings."""
        return tuple(self._judgement.reasons)

    def to_dict(self) -> dict[str, Any]:
        """The report in attest's own schema."""
        return self.record.model_dump(mode="json")

    def content_hash(self) -> str:
        """The SHA-256 of the canonical record, which a passport calls `canonical_sha256`."""
        return sha256(canonical(self.record))

    def save(self, path: StrPath) -> Path:
        """Write a file that `attest check` and `attest sign --evidence` read."""
        target = as_path(path, "the report")
        check_record_place(target, self.record.kind)
        write_whole(target, record_json(self.record))
        return target

    def _summary(self, subject: str) -> str:
        head = f"{subject}: {self.verdict}; {self._judgement.summary}."
        return " ".join([head, *(reason.message for reason in self.reasons)])
