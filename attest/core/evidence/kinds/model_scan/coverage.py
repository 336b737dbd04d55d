"""Which of the files that can run code the scans examined in full."""

from collections.abc import Iterator, Sequence

from attest.core.common.base import Severity
from attest.core.common.codes import Code, Reason
from attest.core.evidence.kinds.model_scan.flaws import UNEXAMINED, reason_for
from attest.core.evidence.kinds.model_scan.imports import judge_signed_imports
from attest.core.evidence.kinds.model_scan.report import IMPORT, SCAN_AGAIN, ScanReport, Scope
from attest.core.formats.manifest import runs_code, suffix_of
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import type_from_name

PARTIAL = Code(
    "scan-partial",
    "inconclusive",
    "Only part of a file that can run code was examined.",
    SCAN_AGAIN,
)
UNCOVERED = Code(
    "scan-coverage",
    "deny",
    "A model file that can run code is covered by no scan.",
    SCAN_AGAIN,
)
_NEVER_COVERED = ("python", "native")


def uncovered(
    records: Sequence[ScanReport],
    inventory: Inventory,
    allow_imports: Sequence[str] = (),
    fail_at: Severity = "high",
) -> list[Reason]:
    """A reason for each file that can run code and that none of the scans accounts for."""
    files = inventory.files
    done = {path for record in records for path in covered(record, inventory)}
    done = {path for path in done if files[path].type not in _NEVER_COVERED}
    # A fault that a scan reports already denies the release until it is waived. Giving a second
    # reason for it here would only call for a second waiver.
    stated: set[tuple[str, str | None]] = set()
    for record in records:
        reported = {("code", path) for path in record.unexamined}
        reported |= {(flaw.kind, flaw.path) for flaw in record.flaws if flaw.is_code}
        for kind, path in reported:
            if path in files and record.file_digests.get(path) == files[path].sha256:
                stated.add((kind, path))
                done.add(path)
        stated |= {
            (finding.detail, finding.path)
            for finding in record.findings
            if (record.lists_imports if finding.rule == IMPORT else finding.severity == "critical")
        }
    unstated = [
        flaw
        for flaw in inventory.flaws
        if flaw.is_code
        and (flaw.detail if flaw.kind in ("danger", "import") else flaw.kind, flaw.path)
        not in stated
    ]
    reasons = [reason_for(flaw) for flaw in unstated if flaw.kind != "import"]
    if named := [flaw for flaw in unstated if flaw.kind == "import"]:
        reasons += judge_signed_imports(named, allow_imports, fail_at)
    return reasons + [
        UNCOVERED(
            f"{path} ({kind}) can run code and no scan covers it.",
            path,
            UNEXAMINED.remedy if kind in _NEVER_COVERED else None,
        )
        for path in inventory.code_files
        if path not in done and runs_code(kind := files[path].type)
    ]


def covered(scan: ScanReport, inventory: Inventory) -> set[str]:
    """The model files that this scan examined in full."""
    if scan.files_scanned == 0:
        return set()
    paths = _by_count(scan.scope, scan.files_scanned, inventory) if scan.scope else set()
    for reported in scan.examined.keys() - {*scan.not_searched, *scan.partial, *scan.skipped}:
        digest = scan.file_digests.get(reported)
        if digest is not None:
            # Match by content, so that renamed files and a hub cache's blobs are found. Python
            # source is known only by its name, so a scan under another name does not cover it.
            named = inventory.resolve(reported)
            paths.update(
                path
                for path in inventory.by_digest.get(digest, ())
                if path == named or inventory.files[path].type != "python"
            )
        elif (named := inventory.resolve(reported)) and not inventory.may_be_left_out(
            reported, named
        ):
            paths.add(named)
    return paths - {inventory.resolve(path) for path in (*scan.partial, *scan.skipped)}


def _by_count(scope: Scope, count: int, inventory: Inventory) -> set[str]:
    def picked(path: str) -> bool:
        if scope.suffixes is None:
            return inventory.files[path].type in scope.types
        return suffix_of(path) in scope.suffixes

    counted = [path for path in inventory.files if scope.counts == "all" or picked(path)]
    if count < len(counted):
        return set()
    # The members of one archive could make up the count for a file that was passed over.
    packed = any(inventory.files[path].type in ("numpy", "archive") for path in counted)
    if scope.counts == "members" and packed and len(counted) > 1:
        return set()
    return {
        path
        for path in counted
        if picked(path)
        and inventory.files[path].type in scope.types
        and not (scope.exact_case and scope.suffixes and not path.endswith(scope.suffixes))
        and set(path.split("/")[:-1]).isdisjoint(scope.skipped_folders)
    }


def partly_examined(paths: Sequence[str], inventory: Inventory | None) -> Iterator[Reason]:
    """A reason for each of these partly read files that can run code."""
    for path in paths:
        resolved = inventory.resolve(path) if inventory else None
        if inventory and resolved:
            risky = runs_code(inventory.files[resolved].type)
        else:
            risky = runs_code(type_from_name(path)) or suffix_of(path) == ".bin"
        if risky:
            yield PARTIAL(f"Only part of {path} was examined, and it can run code.", path)
