"""Scanning a model into a file of evidence, and judging that."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from attest.authentic.workers import Progress
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError
from attest.core.common.text import plural
from attest.core.decision.results import Check
from attest.core.evidence.kinds.model_scan.scan import ModelScan
from attest.core.formats import exclusions
from attest.core.formats.release_file import signed_exclusions
from attest.disk.paths import StrPath, as_path, inside, several
from attest.disk.settings import load_policy
from attest.disk.writing import write_whole
from attest.models.hashed import hash_model
from attest.operations.check import check_evidence
from attest.readers.evidence_files import check_record_place, from_record
from attest.scanning.examining import TYPE_CHECK
from attest.scanning.model import TIMEOUT, examine_model

WRITTEN = Code("written", "note", "The evidence was written to a file.")
SCANNERS_USED = Code("scanners-used", "note", "These examiners read the model's files.")
TYPE_CHECK_ONLY = Code(
    "type-check-only", "note", "Some files cannot run code, and had only a check of type."
)


def scan(
    model: StrPath,
    *,
    out: StrPath,
    exclude: str | Sequence[str] = (),
    policy: StrPath | None = None,
    jobs: int | None = None,
    timeout: float = TIMEOUT,
    progress: Progress | None = None,
) -> Check:
    """Scan a model, write the evidence to `out` whatever it says, and judge it."""
    root, target = as_path(model, "the model"), as_path(out, "--out")
    if not (math.isfinite(timeout) and timeout > 0):
        raise InputError(f"--timeout is {timeout:g}.", "Give a number of seconds above 0.")
    patterns = signed_exclusions(several(exclude))
    policy_file = load_policy(policy)
    _check_target(target, root, patterns)
    check_record_place(target, "model-scan")
    hashed = hash_model(root, patterns, None, jobs, progress)
    model_files = map(hashed.listing.source.path_of, hashed.listing.files)
    if target.exists() and any(map(target.samefile, model_files)):
        raise InputError(f"{target} is one of the model's files.", "Give --out another name.")
    examined = examine_model(hashed, scan=True, timeout=timeout)
    record = cast(ModelScan, examined.scan)
    hashed.check_unchanged()
    piece = from_record(record, target.name)
    write_whole(target, cast(bytes, piece.original))
    return check_evidence([piece], policy_file, notes=[*_notes(record, target), *examined.notes])


def _check_target(target: Path, root: Path, patterns: Sequence[str]) -> None:
    name = inside(target, root) if root.is_dir() and not target.is_dir() else None
    if name is None:
        return
    in_passport = name.startswith(f"{exclusions.PASSPORT_FOLDER}/")
    if in_passport or not exclusions.Exclusions(patterns).leaves_out(name):
        raise InputError(
            f"{target} lies inside the model, so writing it would change what was scanned.",
            "Write it outside the model's folder, or let `attest sign` do both steps.",
        )


def _notes(record: ModelScan, target: Path) -> list[Reason]:
    notes = [WRITTEN(f"Written to {target}.")]
    used = {label for labels in record.examined.values() for label in labels.split(", ")}
    if used := used - {TYPE_CHECK}:
        notes.append(SCANNERS_USED(f"Examiners used: {', '.join(sorted(used))}."))
    if inert := len(record.not_searched):
        text = f"{plural(inert, 'file')} cannot run code, and had only a check of type."
        notes.append(TYPE_CHECK_ONLY(text))
    return notes
