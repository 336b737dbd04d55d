"""Warnings about a scan with nothing against it: older rules, or another model's files."""

from attest.core.common.codes import Code, Reason
from attest.core.common.text import some
from attest.core.evidence.kinds.model_scan.report import RULES_VERSION, SCAN_AGAIN, ScanReport
from attest.core.formats.manifest import Manifest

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
)


def doubts(scan: ScanReport, manifest: Manifest | None) -> tuple[list[Reason], Reason | None]:
    """Every warning, and the one that keeps the scan from satisfying `require`."""
    lacks = _other_files(scan, manifest) if manifest and scan.examined else None
    warnings = [lacks] if lacks else []
    if scan.rules_version and scan.rules_version < RULES_VERSION:
        text = f"It used scan rules {scan.rules_version}, and this release has {RULES_VERSION}."
        warnings.append(OLD_RULES(text))
    return warnings, lacks


def _other_files(scan: ScanReport, manifest: Manifest) -> Reason | None:
    for path in scan.examined:
        resolved = manifest.resolve(path)
        if resolved and not manifest.may_be_left_out(path, resolved):
            return None
        if scan.file_digests.get(path) in manifest.by_digest:
            return None
    return OTHER_FILES(f"It names only files that the model lacks: {some(sorted(scan.examined))}.")
