"""What a later scan shows of the packages in which an earlier one found flaws.

A scan's record only counts its packages, and a verifier reads no original. So the endorsement that
supersedes with it signs the versions that matter.
"""

from collections.abc import Sequence

from attest.core.common.packages import with_similar_name
from attest.core.decision.case import Case
from attest.core.evidence.kinds.dependency_scan import DependencyScan
from attest.readers.evidence_files import EvidenceFile
from attest.readers.inventory import read_inventory
from attest.readers.report_file import ReportFile


def with_versions(pieces: Sequence[EvidenceFile], case: Case) -> list[EvidenceFile]:
    """The pieces, each scan with the versions that it lists of the passport's flawed packages."""
    earlier = (case.evidence(piece).record for piece in case.passport.all_evidence())
    scans = (record for record in earlier if isinstance(record, DependencyScan))
    flawed = {package.name: package for scan in scans for package in scan.flawed_packages}

    def listing(piece: EvidenceFile) -> EvidenceFile:
        is_scan = isinstance(piece.evidence.record, DependencyScan)
        if not (flawed and is_scan) or isinstance(piece.original, bytes):
            return piece
        listed = [
            held for held in read_inventory(ReportFile(piece.original)) if not held.is_subject
        ]
        versions = {
            (held.name, held.version or "")
            for package in flawed.values()
            for held in with_similar_name(package, listed)
        }
        return piece.changed(packages=tuple(sorted(versions)))

    return list(map(listing, pieces))
