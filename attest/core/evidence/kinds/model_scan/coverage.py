"""Which of the files that can run code the scans examined in full."""

from collections.abc import Iterator, Sequence

from attest.core.common.base import Severity
from attest.core.common.codes import Code, Reason
from attest.core.evidence.kinds.model_scan.flaws import UNEXAMINED, reason_for
from attest.core.evidence.kinds.model_scan.imports import against_files
from attest.core.evidence.kinds.model_scan.report import IMPORT, SCAN_AGAIN, ScanReport, Scope
from attest.core.formats.file_names import type_from_name
from attest.core.formats.filetypes import runs_code, suffix_of
from attest.core.formats.manifest import Manifest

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
    manifest: Manifest,
    allow_imports: Sequence[str] = (),
    fail_at: Severity = "high",
) -> list[Reason]:
    files = manifest.files
    done = {path for record in records for path in covered(record, manifest)}
    done = {path for path in done if files[path].type not in _NEVER_COVERED}
    # What a scan holds against a file already blocks, until someone waives it. A second reason
    # would only need a second waiver.
    stated: set[tuple[str, str | None]] = set()
    for record in records:
        beyond = {("code", path) for path in record.unexamined}
        beyond |= {(flaw.kind, flaw.path) for flaw in record.flaws if flaw.is_code}
        for kind, path in beyond:
            if path in files and record.file_digests.get(path) == files[path].sha256:
                stated.add((kind, path))
                done.add(path)
        lists_imports = (record.rules_version or 0) > 1
        stated |= {
            (one.detail, one.path)
            for one in record.findings
            if (lists_imports if one.rule == IMPORT else one.severity == "critical")
        }
    unstated = [
        flaw
        for flaw in manifest.flaws
        if flaw.is_code
        and (flaw.detail if flaw.kind in ("danger", "import") else flaw.kind, flaw.path)
        not in stated
    ]
    reasons = [reason_for(flaw) for flaw in unstated if flaw.kind != "import"]
    if named := [flaw for flaw in unstated if flaw.kind == "import"]:
        reasons += against_files(named, allow_imports, fail_at)
    return reasons + [
        UNCOVERED(
            f"{path} ({kind}) can run code and no scan covers it.",
            path,
            UNEXAMINED.remedy if kind in _NEVER_COVERED else None,
        )
        for path in manifest.code_files
        if path not in done and runs_code(kind := files[path].type)
    ]


def covered(scan: ScanReport, manifest: Manifest) -> set[str]:
    """The model files that this scan examined in full."""
    if scan.files_scanned == 0:
        return set()
    paths = _by_count(scan.scope, scan.files_scanned, manifest) if scan.scope else set()
    for reported in scan.examined.keys() - {*scan.not_searched, *scan.partial, *scan.skipped}:
        digest = scan.file_digests.get(reported)
        if digest is not None:
            # By content, so that renamed files and a hub cache's blobs are found. Source code
            # is told by its name alone, so no scan of the same bytes speaks for it.
            named = manifest.resolve(reported)
            paths.update(
                path
                for path in manifest.by_digest.get(digest, ())
                if path == named or manifest.files[path].type != "python"
            )
        elif (named := manifest.resolve(reported)) and not manifest.may_be_left_out(
            reported, named
        ):
            paths.add(named)
    return paths - {manifest.resolve(path) for path in (*scan.partial, *scan.skipped)}


def _by_count(scope: Scope, count: int, manifest: Manifest) -> set[str]:
    def picked(path: str) -> bool:
        if scope.suffixes is None:
            return manifest.files[path].type in scope.types
        return suffix_of(path) in scope.suffixes

    counted = [path for path in manifest.files if scope.counts == "all" or picked(path)]
    if count < len(counted):
        return set()
    # The members of one archive could make up the count for a file that was passed over.
    packed = any(manifest.files[path].type in ("numpy", "archive") for path in counted)
    if scope.counts == "members" and packed and len(counted) > 1:
        return set()
    return {
        path
        for path in counted
        if picked(path)
        and manifest.files[path].type in scope.types
        and not (scope.exact_case and scope.suffixes and not path.endswith(scope.suffixes))
        and set(path.split("/")[:-1]).isdisjoint(scope.skipped_folders)
    }


def partly_examined(paths: Sequence[str], manifest: Manifest | None) -> Iterator[Reason]:
    for path in paths:
        resolved = manifest.resolve(path) if manifest else None
        if manifest and resolved:
            risky = runs_code(manifest.files[resolved].type)
        else:
            risky = runs_code(type_from_name(path)) or suffix_of(path) == ".bin"
        if risky:
            yield PARTIAL(f"Only part of {path} was examined, and it can run code.", path)
