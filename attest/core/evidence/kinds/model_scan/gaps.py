"""Where a scan fell short, and what a later scan must examine to make up for it."""

from collections.abc import Iterator, Sequence

from attest.core.common.codes import Code, Reason
from attest.core.common.optional import install_hint
from attest.core.common.text import shorten
from attest.core.evidence.kinds.model_scan.coverage import PARTIAL, covered, partly_examined
from attest.core.evidence.kinds.model_scan.doubts import OLD_RULES
from attest.core.evidence.kinds.model_scan.flaws import SCANNER_ERROR, UNEXAMINED, reason_for
from attest.core.evidence.kinds.model_scan.report import SCAN_AGAIN, ScanReport
from attest.core.formats.filetypes import FileType
from attest.core.formats.manifest import Manifest

_UNREAD: dict[FileType, str] = {
    "python": "Python or TorchScript source",
    "native": "machine code",
    "archive": "packed files of unknown types",
}

NOTHING_SCANNED = Code(
    "scan-empty",
    "inconclusive",
    "The scanner examined no file. modelscan and picklescan skip safetensors.",
    SCAN_AGAIN,
)
NO_SCANNER = Code(
    "scan-needs-extra",
    "inconclusive",
    "A file can run code, and the scanner for its type is not installed.",
    f"{install_hint('scan')} Then scan again.",
)
CANARY_MISSED = Code(
    "scan-canary-missed",
    "inconclusive",
    "The scanner did not flag a file made to be flagged, so its silence means nothing.",
    "Reinstall the scanner and scan again.",
)


def gaps(scan: ScanReport, manifest: Manifest | None) -> Iterator[Reason]:
    # The remedy for an empty scan is `attest scan`, which gives its own reasons.
    told = scan.errors or scan.unexamined or scan.needs_scanner or scan.flaws
    if scan.files_scanned == 0 and not (scan.whole_model and (told or scan.canary == "missed")):
        yield NOTHING_SCANNED("The scanner examined no files.")
    for error in dict.fromkeys(scan.errors):
        yield SCANNER_ERROR(f"The scan is incomplete: {shorten(error).rstrip('.')}.", error)
    yield from partly_examined(scan.partial, manifest)
    # The passport gives the reason for a flaw in wholeness that it holds itself.
    signed = {(f.kind, f.path) for f in manifest.flaws if not f.is_code} if manifest else set()
    yield from (reason_for(flaw) for flaw in scan.flaws if (flaw.kind, flaw.path) not in signed)
    for path, kind in sorted(scan.unexamined.items()):
        what = _UNREAD.get(kind, f"{kind} content")
        yield UNEXAMINED(f"{path} holds {what}, which can run and no scanner judges.", path)
    for path, kind in sorted(scan.needs_scanner.items()):
        yield NO_SCANNER(f"{path} ({kind}) can run code, and needs the scan extra.", path)
    if scan.canary == "missed":
        yield CANARY_MISSED("The scanner called the canary clean.")


def left_open(
    scan: ScanReport, reason: Reason, later: Sequence[ScanReport], manifest: Manifest
) -> list[str]:
    """The files that `reason` concerns, and that none of the later scans makes up for."""
    # attest's own scan of the whole model says afresh whatever still holds.
    whole = [one.rules_version or 0 for one in later if one.whole_model or one.model_digest]
    if max(whole, default=0) >= max(scan.rules_version or 0, 2):
        return []
    if reason.code == OLD_RULES.name:
        return ["the model"]
    flawed = {reason_for(flaw).code for flaw in scan.flaws if flaw.path == reason.subject}
    if reason.code == UNEXAMINED.name or reason.code in flawed - {SCANNER_ERROR.name}:
        return [reason.subject or "the model"]
    if flawed or reason.code in (PARTIAL.name, NO_SCANNER.name):
        concerned = {reason.subject}
    elif reason.code == SCANNER_ERROR.name and scan.rules_version:
        concerned = set(scan.skipped)
    else:
        concerned = covered(scan, manifest) | set(manifest.code_files)
        if reason.code == SCANNER_ERROR.name:  # The error's text is all that names its file.
            named = (*scan.skipped, *scan.examined, *manifest.files)
            concerned |= {path for path in named if path in reason.subject}
    done = {path for one in later for path in covered(one, manifest)}
    return sorted({path for path in map(manifest.resolve, concerned) if path} - done)
