"""A finished verification, together with the passport and the policy that it used."""

import io
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import NotAuthentic
from attest.core.decision.case import Case
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item, Verification
from attest.core.formats.passport import DAMAGED, Passport
from attest.disk.passport_layout import ENDORSEMENTS
from attest.disk.paths import os_errors
from attest.disk.reading import digest_stream, open_regular
from attest.disk.settings import PolicyFile
from attest.passports.packing import to_carry, zipped
from attest.passports.private import find_originals
from attest.sources.source import Source

WEIGHTS_NOT_CHECKED = Code(
    "weights-not-checked",
    "note",
    "The weights were not checked (--skip-model).",
    in_report="restated",
)


def original_name(item: Item) -> str:
    """The name that a piece's original has in a passport."""
    folder = f"{ENDORSEMENTS}/{item.endorsement}/" if item.endorsement else ""
    return f"{folder}evidence/{item.sha256}"


@dataclass(frozen=True)
class Audit:
    """A verification with what it was made from, for reports and receipts."""

    result: Verification
    case: Case
    judged: tuple[Judged, ...]
    policy: PolicyFile
    # Where the passport's files lie.
    source: Source
    # The private originals that were found elsewhere, by the names that they have in a passport.
    originals: Mapping[str, Path] = field(default_factory=dict)
    # By name, the verification of each component under its part of the policy.
    components: Mapping[str, "Audit"] = field(default_factory=dict)

    def tree(self, prefix: str = "") -> Iterator[tuple[str, "Audit"]]:
        """It under an empty name, and each component at any depth under its full name."""
        yield prefix, self
        for name, component in self.components.items():
            yield from component.tree(posixpath.join(prefix, name))

    @property
    def passport(self) -> Passport:
        """What was signed."""
        return self.case.passport

    @property
    def notes(self) -> list[Reason]:
        """The result's notes. Unlike their texts, these can be given without their places."""
        raised = {note.message: note for note in self.case.notes}
        return [raised.get(note.message, note) for note in self.result.coded_notes()]

    @cached_property
    def _added(self) -> dict[str, bytes]:
        """The log's endorsements, and each component's passport with all that it has gained."""
        copies = (component.packed() for component in self.components.values())
        return {**self.case.logged_files, **{f"attachments/{sha256(one)}": one for one in copies}}

    def packed(self) -> bytes:
        """Its passport as a system's would carry it."""
        return zipped(to_carry(self.passport, self.parts), self.size, self.copy)

    @property
    def parts(self) -> dict[str, str]:
        """The digest of each file that can be read: the passport's, the log's and private ones."""
        logged = {name: sha256(data) for name, data in self._added.items()}
        return {**self.passport.parts, **logged, **{name: name[-64:] for name in self.originals}}

    def with_originals(self, folders: Sequence[Path]) -> "Audit":
        """The same, with those of its private originals that lie in these folders."""
        absent = [piece.entry for piece in self.passport.all_evidence() if piece.withheld]
        found = find_originals([entry for entry in absent if entry.private], folders)
        items = (item for item in self.result.evidence if item.private and item.withheld)
        paths = {original_name(item): found[item.sha256] for item in items if item.sha256 in found}
        return replace(self, originals=paths)

    def has_original(self, item: Item) -> bool:
        """Whether a piece's original can be read."""
        return not item.withheld or original_name(item) in self.originals

    def size(self, name: str) -> int:
        """The size of one of `parts`."""
        if path := self.originals.get(name):
            with os_errors("read", path):
                return path.stat().st_size
        return len(self._added.get(name, b"")) or self.source.size(name)

    def copy(self, name: str, target: IO[bytes]) -> None:
        """Write out a file of the passport. Raises if it is no longer as it was verified."""
        if data := self._added.get(name):
            target.write(data)
            return
        path = self.originals.get(name)
        with open_regular(path) if path else self.source.open(name) as stream:
            if digest_stream(stream, target) != (name[-64:] if path else self.passport.parts[name]):
                raise NotAuthentic(DAMAGED(f"{name} changed after it was verified.", name))

    def read(self, name: str, limit: int) -> bytes:
        """A file of the passport, as it was verified."""
        limits.check_size(f"{self.source.label}/{name}", self.size(name), limit)
        self.copy(name, data := io.BytesIO())
        return data.getvalue()
