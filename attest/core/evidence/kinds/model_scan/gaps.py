"""Where a scan falls short, and what a later scan must examine to make up for it."""

from collections.abc import Iterator, Sequence

from attest.core.common.codes import Code, Reason
from attest.core.common.optional import install_hint
from attest.core.common.text import shorten, some
from attest.core.evidence.kinds.model_scan.coverage import PARTIAL, covered, partly_examined
from attest.core.evidence.kinds.model_scan.flaws import SCANNER_ERROR, UNEXAMINED, reason_for
from attest.core.evidence.kinds.model_scan.report import RULES_VERSION, SCAN_AGAIN, ScanReport
from attest.core.formats.manifest import FileType
from attest.core.inventory.inventory import Inventory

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
OLD_RULES = Code(
    "scan-rules-old",
    "warning",
    "The scan was made under older rules than this release has, which find more.",
    "Renew it: `attest scan MODEL --out scan.json`, with the --exclude patterns that were signed, "
    "then `attest endorse MODEL --key KEY --evidence scan.json --supersedes DIGEST`.",
)
OTHER_FILES = Code(
    "scan-of-other-files",
    "warning",
    "The scan names only files that the model lacks, so it vouches for nothing.",
    SCAN_AGAIN,
    voids=True,
)


def gaps(scan: ScanReport, inventory: Inventory | None) -> Iterator[Reason]:
    """Every way in which a scan falls short of vouching for the whole model."""
    # An empty scan by attest itself says why it is empty, and needs no second reason.
    explains_itself = scan.errors or scan.unexamined or scan.needs_scanner or scan.flaws
    is_bare = inventory is not None and not inventory.files  # A system of components alone.
    if scan.files_scanned == 0 and not (
        scan.whole_model and (explains_itself or is_bare or scan.canary == "missed")
    ):
        yield NOTHING_SCANNED("The scanner examined no files.")
    for error in dict.fromkeys(scan.errors):
        yield SCANNER_ERROR(f"The scan is incomplete: {shorten(error).rstrip('.')}.", error)
    yield from partly_examined(scan.partial, inventory)
    # A missing or damaged part that is signed in the passport has its own rule.
    signed = (
        {(flaw.kind, flaw.path) for flaw in inventory.flaws if not flaw.is_code}
        if inventory
        else set()
    )
    yield from (reason_for(flaw) for flaw in scan.flaws if (flaw.kind, flaw.path) not in signed)
    for path, kind in sorted(scan.unexamined.items()):
        what = _UNREAD.get(kind, f"{kind} content")
        yield UNEXAMINED(f"{path} holds {what}, which can run and no scanner judges.", path)
    for path, kind in sorted(scan.needs_scanner.items()):
        yield NO_SCANNER(f"{path} ({kind}) can run code, and needs the scan extra.", path)
    if scan.canary == "missed":
        yield CANARY_MISSED("The scanner called the canary clean.")
    if inventory and scan.examined and not _names_a_signed_file(scan, inventory):
        names = some(sorted(scan.examined))
        yield OTHER_FILES(f"It names only files that the model lacks: {names}.")
    if scan.own_rules and scan.own_rules < RULES_VERSION:
        yield OLD_RULES(
            f"It used scan rules {scan.own_rules}, and this release has {RULES_VERSION}."
        )


def _names_a_signed_file(scan: ScanReport, inventory: Inventory) -> bool:
    return any(
        ((signed := inventory.resolve(path)) and not inventory.may_be_left_out(path, signed))
        or scan.file_digests.get(path) in inventory.by_digest
        for path in scan.examined
    )


def left_open(
    scan: ScanReport, reason: Reason, later: Sequence[ScanReport], inventory: Inventory
) -> list[str]:
    """The files that `reason` concerns, and that none of the later scans makes up for."""
    # A later scan of the whole model by attest reports again every fault that remains.
    whole = [newer.own_rules or 0 for newer in later if newer.whole_model or newer.model_digest]
    if max(whole, default=0) >= max(scan.own_rules or 0, 2):
        return []
    if reason.code == OLD_RULES.name:
        return ["the model"]
    flawed = {reason_for(flaw).code for flaw in scan.flaws if flaw.path == reason.subject}
    if reason.code == UNEXAMINED.name or reason.code in flawed - {SCANNER_ERROR.name}:
        return [reason.subject or "the model"]
    if flawed or reason.code in (PARTIAL.name, NO_SCANNER.name):
        concerned = {reason.subject}
    elif reason.code == SCANNER_ERROR.name and scan.own_rules:
        concerned = set(scan.skipped)
    else:
        concerned = covered(scan, inventory) | set(inventory.code_files)
        if reason.code == SCANNER_ERROR.name:  # The error's text is all that names its file.
            named = (*scan.skipped, *scan.examined, *inventory.files)
            concerned |= {path for path in named if path in reason.subject}
    done = {path for newer in later for path in covered(newer, inventory)}
    return sorted({path for path in map(inventory.resolve, concerned) if path} - done)
