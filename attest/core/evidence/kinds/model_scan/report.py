"""What a scan of a model says: its findings, and which files it examined."""

from typing import Literal

from attest.core.common.base import Count, Digest, Frozen, Severity, added, sha256
from attest.core.evidence.record import Record
from attest.core.formats import older_spellings
from attest.core.formats.manifest import FileType, Flaw

SCAN_AGAIN = "Run `attest scan MODEL --out scan.json`, or sign without --no-scan."
# Raise it whenever `attest scan` learns to find more.
RULES_VERSION = 3
# The rule of a finding whose detail is a name that loading would import, or a model that it
# would fetch, as a URL.
IMPORT = "import"
IMPORT_NAME = r"^([\w.]+:[\w.]+|[\w+-]+://[\w./:@%~+=-]+)$"


class Finding(Frozen):
    """One thing that a scanner flagged."""

    rule: str
    severity: Severity
    path: str | None = None
    detail: str = ""

    @property
    def subject(self) -> str:
        """What a waiver of this finding names."""
        return f"{self.rule} {self.path or ''} {sha256(self.detail.encode())[:32]}"


class Scope(Frozen):
    """For a report that only counts: what its tool examines, and what the count is a count of.

    A file is examined if its type is in `types`, its name ends in one of `suffixes` (any name, if
    None) and it lies in none of `skipped_folders`. `counts` is `all` where the tool also counts
    the files that it does not examine, and `members` where it counts each one in an archive.
    """

    types: tuple[FileType, ...]
    suffixes: tuple[str, ...] | None = None
    skipped_folders: tuple[str, ...] = ()
    counts: Literal["examined", "all", "members"] = "examined"
    # Whether the tool passes over MODEL.PKL when it looks for .pkl.
    exact_case: bool = False


class ScanReport(Record):
    """What a scanner said. `ModelScan` adds the rules that judge it."""

    kind: Literal["model-scan"] = "model-scan"
    version: Literal[1] = 1
    target: str | None = None
    files_scanned: Count
    findings: tuple[Finding, ...] = ()
    # Each file that the report names as examined, with what examined it.
    examined: dict[str, str] = {}
    # Those of them that were not searched for code. They never count as covered.
    not_searched: tuple[str, ...] = ()
    # Files that can run code, of a type that no scanner reads, or that no installed one does.
    unexamined: dict[str, FileType] = {}
    needs_scanner: dict[str, FileType] = {}
    # How many pickles were examined, where the report counts those and not files.
    pickles: Count | None = None
    scope: Scope | None = None
    partial: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    contradictions: tuple[str, ...] = ()
    canary: Literal["caught", "missed"] | None = None
    whole_model: bool = False
    producer_hash: Digest | None = None
    flaws: tuple[Flaw, ...] = added(())
    # The RULES_VERSION under which attest made the scan.
    rules_version: Count | None = added(None)

    @property
    def own_rules(self) -> int | None:
        """The rules version of a scan that attest made, and None for any other tool's."""
        if self.producer != "attest" or self.producer_version is None:
            return None
        return self.rules_version or older_spellings.scan_rules(self.producer_version)

    @property
    def lists_imports(self) -> bool:
        """Whether its `import` findings are names for the verifier to judge, as from rules 2."""
        return (self.own_rules or 0) > 1
