"""Reading a passport's files, each against the digest that names it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from pydantic import ValidationError

from attest.core.common import limits
from attest.core.common.base import Frozen, sha256
from attest.core.common.codes import Reason
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.decision.passport import Evidence
from attest.core.evidence.record import Record, parse_record
from attest.core.formats.identity import Signature
from attest.core.formats.statement import EvidenceEntry, if_newer
from attest.disk.git import git_hint
from attest.disk.paths import os_errors
from attest.disk.reading import digest_stream
from attest.passports.runs import with_runs
from attest.passports.store import DAMAGED, Store

# Takes a bundle's bytes and its name. Raises unless the payload may be read.
CheckBundle = Callable[[bytes, str], Signature]
_Attachment = TypeVar("_Attachment", bound=Frozen)


class PartReader:
    """Gathers problems instead of stopping, so that the user hears of all that changed."""

    def __init__(self, store: Store, allow_withheld: bool) -> None:
        self.store = store
        self._allow_withheld = allow_withheld
        self._record_bytes = 0
        self._bundle_bytes = 0
        self._pieces = 0
        self.named: set[str] = set()
        self.digests: dict[str, str] = {}
        self.problems: list[Reason] = []
        self.too_new: InputError | None = None

    def bundle(self, name: str) -> bytes:
        self.named.add(name)
        data = self.store.read(name, limits.BUNDLE_BYTES)
        if data.startswith(b"version "):
            if hint := git_hint(data, ""):
                raise NotAuthentic(DAMAGED(f"{name} holds no signature.", name, hint))
        self._bundle_bytes += len(data)
        limits.check_size("The size of all bundles", self._bundle_bytes, limits.ALL_RECORDS_BYTES)
        self.digests[name] = sha256(data)
        return data

    def _present(self, name: str, remedy: str | None = None) -> bool:
        self.named.add(name)
        if name not in self.store.sizes:
            self.problems.append(DAMAGED(f"{name} is missing from the passport.", name, remedy))
        return name in self.store.sizes

    def _matches(self, name: str, found: str, signed: str, what: str = "") -> bool:
        if found == signed:
            self.digests[name] = found
            return True
        hint = None
        if self.store.sizes[name] < 16 * limits.MIB:
            hint = git_hint(self.store.read(name, 16 * limits.MIB), signed)
        self.problems.append(DAMAGED(f"{name}{what} differs from what was signed.", name, hint))
        return False

    def signed(self, name: str, digest: str, limit: int, what: str = "") -> bytes | None:
        if not self._present(name):
            return None
        data = self.store.read(name, limit)
        return data if self._matches(name, sha256(data), digest, what) else None

    def attachment(
        self, digest: str, model: type[_Attachment], prefix: str = ""
    ) -> _Attachment | None:
        name = f"{prefix}attachments/{digest}"
        data = self.signed(name, digest, limits.RECORD_BYTES)
        try:
            return None if data is None else model.model_validate_json(data)
        except ValidationError as error:
            if newer := if_newer(error, name):
                self.too_new = newer
            else:
                self.problems.append(DAMAGED(f"{name} is signed but malformed.", name))
            return None

    def evidence(self, entries: Sequence[EvidenceEntry], prefix: str) -> tuple[Evidence, ...]:
        self._pieces += len(entries)
        limits.check_count(
            "The passport", self._pieces, limits.EVIDENCE_FILES, "pieces of evidence"
        )
        found = []
        for entry in entries:
            record = self._record(entry, prefix)
            withheld = self._original_is_withheld(entry, prefix)
            if record is not None:
                found.append(Evidence(entry, record, withheld))
        if any(entry.run for entry in entries):
            return with_runs(self, found, prefix)
        return tuple(found)

    def _record(self, entry: EvidenceEntry, prefix: str) -> Record | None:
        name, what = f"{prefix}records/{entry.record}", f" (the record of {entry.file})"
        data = self.signed(name, entry.record, limits.RECORD_BYTES, what)
        if data is None:
            return None
        self._record_bytes += len(data)
        limits.check_size("The size of all records", self._record_bytes, limits.ALL_RECORDS_BYTES)
        return parse_record(entry.kind, data)

    def _original_is_withheld(self, entry: EvidenceEntry, prefix: str) -> bool:
        name = f"{prefix}evidence/{entry.original}"
        if self._allow_withheld and name not in self.store.sizes:
            return True
        remedy = "Fetch the passport again. If originals are withheld, pass --allow-withheld."
        if name not in self.digests and self._present(name, remedy):
            limits.check_size(name, self.store.sizes[name], limits.ORIGINAL_BYTES)
            with os_errors("read", name), self.store.open(name) as stream:
                found = digest_stream(stream)
            self._matches(name, found, entry.original, f" (the original of {entry.file})")
        return False
