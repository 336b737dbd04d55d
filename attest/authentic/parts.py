"""Reading a passport's files, each against the digest that names it."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from pydantic import ValidationError

from attest.core.common import limits
from attest.core.common.base import Frozen, sha256
from attest.core.common.codes import Reason
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.formats.exclusions import SIDE_FOLDER_PREFIX
from attest.core.formats.identity import Signature
from attest.core.formats.passport import DAMAGED, SignedEvidence
from attest.core.formats.run import Run
from attest.core.formats.statement import EvidenceEntry, if_newer
from attest.disk.git import git_hint
from attest.disk.passport_layout import BUNDLE, is_passport_file, is_side_folder
from attest.disk.reading import digest_stream
from attest.sources.local import Local
from attest.sources.source import Source, Unhashable

# Takes a bundle's bytes and its name. Raises unless the payload may be read.
CheckBundle = Callable[[bytes, str], Signature]
_Attachment = TypeVar("_Attachment", bound=Frozen)


_DEEPEST = 4


def list_parts(passport: Source) -> dict[str, int]:
    """The size of each file in a passport, by name. A lone file is taken for its bundle."""
    if passport.shape == "file":
        return {BUNDLE: passport.size(BUNDLE)}

    def keep(name: str, is_folder: bool) -> bool:
        if not is_folder:
            is_aside = name.startswith(SIDE_FOLDER_PREFIX) and is_passport_file(name)
            return not is_aside and name.rpartition("/")[2] != ".DS_Store"
        if name.count("/") >= _DEEPEST:
            raise Unhashable(f"{name} is a folder that no passport has.", "Remove it.")
        # A writer may be filling or removing a side folder at this moment.
        if "/" not in name and isinstance(passport, Local) and is_side_folder(passport.path / name):
            return False
        return not passport.is_system_folder(name)

    try:
        return {name: passport.size(name) for name in passport.names(keep, limits.PASSPORT_FILES)}
    except Unhashable as error:
        raise NotAuthentic(DAMAGED(f"In {passport.label}, {error.reasons[0].message}")) from None


class PartReader:
    """Reads a passport's parts. It gathers problems, so that the user hears of all that changed."""

    def __init__(self, source: Source, allow_withheld: bool) -> None:
        self.source, self.sizes = source, list_parts(source)
        self._allow_withheld = allow_withheld
        self._record_bytes = 0
        self._bundle_bytes = 0
        self._run_bytes = 0
        self._pieces = 0
        self.named: set[str] = set()
        self.digests: dict[str, str] = {}
        self.problems: list[Reason] = []
        self.too_new: InputError | None = None

    def bundle(self, name: str) -> bytes:
        """The bytes of a bundle, which its own signature vouches for."""
        self.named.add(name)
        data = self.source.read(name, limits.BUNDLE_BYTES)
        if data.startswith(b"version ") and (hint := git_hint(data, "")):
            raise NotAuthentic(DAMAGED(f"{name} holds no signature.", name, hint))
        self._bundle_bytes += len(data)
        limits.check_size("The size of all bundles", self._bundle_bytes, limits.ALL_RECORDS_BYTES)
        self.digests[name] = sha256(data)
        return data

    def _present(self, name: str, remedy: str | None = None) -> bool:
        self.named.add(name)
        if name not in self.sizes:
            self.problems.append(DAMAGED(f"{name} is missing from the passport.", name, remedy))
        return name in self.sizes

    def _matches(self, name: str, found: str, signed: str, what: str = "") -> bool:
        if found == signed:
            self.digests[name] = found
            return True
        hint = None
        if self.sizes[name] < 16 * limits.MIB:
            hint = git_hint(self.source.read(name, 16 * limits.MIB), signed)
        self.problems.append(DAMAGED(f"{name}{what} differs from what was signed.", name, hint))
        return False

    def signed(self, name: str, digest: str, limit: int, what: str = "") -> bytes | None:
        """The bytes of a part, or None if it is missing or lacks its signed digest."""
        if not self._present(name):
            return None
        data = self.source.read(name, limit)
        return data if self._matches(name, sha256(data), digest, what) else None

    def attachment(
        self, digest: str, model: type[_Attachment], prefix: str = ""
    ) -> _Attachment | None:
        """An attachment as a model, or None if something is wrong with it."""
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

    def evidence(self, entries: Sequence[EvidenceEntry], prefix: str) -> tuple[SignedEvidence, ...]:
        """The evidence that a statement names. `prefix` is the folder of its parts."""
        self._pieces += len(entries)
        limits.check_count(
            "The passport", self._pieces, limits.EVIDENCE_FILES, "pieces of evidence"
        )
        runs, found = self._runs(entries, prefix), []
        for entry in entries:
            record, run = self._record(entry, prefix), runs.get(entry.run or "")
            withheld = self._original_is_withheld(entry, prefix)
            if (
                run
                and not entry.is_run
                and not (run.ties(entry.original) or run.objection(entry.original))
            ):
                name = f"{prefix}attachments/{entry.run}"
                self.problems.append(DAMAGED(f"{name} is no run that wrote {entry.file}.", name))
            if record is not None:
                found.append(SignedEvidence(entry, record, withheld, run))
        return tuple(found)

    def _runs(self, entries: Sequence[EvidenceEntry], prefix: str) -> dict[str, Run | None]:
        digests = sorted({entry.run for entry in entries if entry.run})
        self._run_bytes += sum(self.sizes.get(f"{prefix}attachments/{run}", 0) for run in digests)
        limits.check_size("The size of all runs", self._run_bytes, limits.ALL_RECORDS_BYTES)
        return {digest: self.attachment(digest, Run, prefix) for digest in digests}

    def _record(self, entry: EvidenceEntry, prefix: str) -> bytes | None:
        name, what = f"{prefix}records/{entry.record}", f" (the record of {entry.file})"
        data = self.signed(name, entry.record, limits.RECORD_BYTES, what)
        if data is None:
            return None
        self._record_bytes += len(data)
        limits.check_size("The size of all records", self._record_bytes, limits.ALL_RECORDS_BYTES)
        return data

    def _original_is_withheld(self, entry: EvidenceEntry, prefix: str) -> bool:
        name = f"{prefix}evidence/{entry.original}"
        if (entry.private or self._allow_withheld) and name not in self.sizes:
            return True
        remedy = "Fetch the passport again. If originals are withheld, pass --allow-withheld."
        if name not in self.digests and self._present(name, remedy):
            limits.check_size(name, self.sizes[name], limits.ORIGINAL_BYTES)
            with self.source.open(name) as stream:
                found = digest_stream(stream)
            self._matches(name, found, entry.original, f" (the original of {entry.file})")
        return False
