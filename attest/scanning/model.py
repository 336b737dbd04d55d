"""Examining a model: the flaws that every passport signs, and the record of a scan."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from attest.core.common import limits
from attest.core.common.codes import Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.core.common.version import __version__
from attest.core.evidence.kinds.model_scan.imports import rate
from attest.core.evidence.kinds.model_scan.report import IMPORT, RULES_VERSION, Finding, Scope
from attest.core.evidence.kinds.model_scan.scan import ModelScan
from attest.core.formats.manifest import Flaw, Manifest, runs_code
from attest.models.adapters import base_notes
from attest.models.content_types import type_of
from attest.models.hashed import HashedModel
from attest.scanning import examining, wholeness
from attest.scanning.examining import ALL_CODE, TYPE_CHECK, Examination, OutOfTime

TIMEOUT = 1800.0
#: Findings in a scan
MOST_FINDINGS = 10_000
# It names os.system, and is never loaded.
_CANARY = b"\x80\x02cos\nsystem\nX\x04\x00\x00\x00echo\x85R."


@dataclass(frozen=True)
class Examined:
    """A model whose manifest now has its flaws, with notes and, if asked for, a scan."""

    hashed: HashedModel
    notes: Sequence[Reason]
    scan: ModelScan | None


@dataclass
class _Tally:
    """What has been seen so far. It keeps at most one entry for a file with no flaws."""

    flaws: list[Flaw] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    listed: set[str] = field(default_factory=set)
    examined: dict[str, str] = field(default_factory=dict)
    examiners: set[str] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)
    reached: int = 0

    def add(self, examination: Examination) -> None:
        name, seen = examination.name, examination.seen
        self.flaws += wholeness.flaws_in(name, seen)
        for rule, danger in wholeness.dangers_in(name, seen):
            self.flaws.append(danger)
            self._add_finding(
                Finding(rule=rule, severity="critical", path=name, detail=danger.detail)
            )
        if seen.imports:
            for imported in sorted(seen.imports - self.listed):
                if (severity := rate(imported)) == "info":
                    self.listed.add(imported)
                else:
                    detail = encodable(shorten(imported, 500))
                    self._add_finding(
                        Finding(rule=IMPORT, severity=severity, path=name, detail=detail)
                    )
        self.examiners |= examination.examiners

    def _add_finding(self, finding: Finding) -> None:
        if len(self.findings) < MOST_FINDINGS:
            self.findings.append(finding)
        elif not self.errors:
            self.errors.append(
                f"it found more than the limit of {MOST_FINDINGS:,} things to report"
            )


def examine_model(hashed: HashedModel, scan: bool, timeout: float = TIMEOUT) -> Examined:
    """Find a model's flaws and, with `scan`, make the record of a scan too.

    The caller must check afterwards that the files did not change.
    """
    files, tally, parts = hashed.manifest.files, _Tally(), wholeness.Parts(hashed)
    labels: dict[frozenset[str], str] = {}
    try:
        for examination in examining.examine_files(hashed, timeout):
            tally.add(examination)
            tally.reached += 1
            if examination.seen.needs:
                parts.add(examination.name, examination.seen.needs)
            if scan and examination.examiners and not examination.seen.unread:
                label = ", ".join(sorted(examination.examiners))
                tally.examined[examination.name] = labels.setdefault(
                    frozenset(examination.examiners), label
                )
    except OutOfTime as stop:
        (last,) = stop.args
        if not scan:
            raise InputError(
                f"Examining the model took over {timeout:g} seconds, and stopped at {last.name}.",
                "Unpack that file if it is compressed, or leave it out with --exclude.",
            ) from None
        tally.add(last)
        tally.errors.append(f"it ran out of time at {last.name}; --timeout sets the limit")
    own = {(flaw.kind, flaw.path) for flaw in tally.flaws}
    flaws = [flaw for flaw in parts.flaws() if (flaw.kind, flaw.path) not in own] + tally.flaws
    # A file that can run code and that we could not read is not signed as a flaw. The rule on
    # coverage denies it instead, until another scanner has read it.
    signed = [
        flaw for flaw in flaws if flaw.kind != "unread" or not runs_code(files[flaw.path].type)
    ]
    # No scan has to cover a file of an inert type, so what that would import is signed too.
    signed += [
        Flaw(kind="import", path=finding.path, detail=finding.detail)
        for finding in tally.findings
        if finding.rule == IMPORT and finding.path and not runs_code(files[finding.path].type)
    ]
    hashed = replace(hashed, manifest=replace(hashed.manifest, flaws=tuple(signed)))
    record = _record(hashed.manifest, tally, flaws) if scan else None
    return Examined(hashed, base_notes(hashed.listing.source, files), record)


def _record(manifest: Manifest, tally: _Tally, flaws: Sequence[Flaw]) -> ModelScan:
    files = manifest.files
    # A file that no examiner claims passes by its type alone, so the type check has a canary too.
    caught = runs_code(type_of("canary.safetensors", io.BytesIO(_CANARY))) and all(
        map(examining.catches_canaries, sorted(tally.examiners - {TYPE_CHECK}))
    )
    # After a missed canary the findings still count, but no file counts as examined.
    examined = tally.examined if caught else {}
    unread = {flaw.path for flaw in flaws if flaw.kind == "unread"}
    unexamined = {name: file.type for name, file in files.items() if file.type in ALL_CODE}
    skipped = [
        name
        for place, name in enumerate(files)
        if place >= tally.reached
        or name in unread
        or name in unexamined
        or (not caught and name in tally.examined)
    ]
    listed = [Finding(rule=IMPORT, severity="info", detail=name) for name in sorted(tally.listed)]
    scan = ModelScan(
        producer="attest",
        producer_version=__version__,
        rules_version=RULES_VERSION,
        created=datetime.now(UTC).replace(microsecond=0),
        files_scanned=len(files) - len(skipped),
        findings=(*tally.findings, *listed),
        unexamined=unexamined,
        skipped=tuple(skipped),
        errors=tuple(tally.errors),
        canary="caught" if caught else "missed",
        flaws=tuple(flaw for flaw in flaws if flaw.kind != "danger"),
    )
    if _too_many_to_list(files) and scan.files_scanned:
        risky = {name: by for name, by in examined.items() if runs_code(files[name].type)}
        return _by_model_digest(scan.model_copy(update={"examined": risky}), manifest)
    typed_only = sorted(files.keys() - examined.keys() - set(skipped))
    return scan.model_copy(
        update={
            "whole_model": True,
            "file_digests": {name: file.sha256 for name, file in files.items()},
            "examined": dict(sorted((dict.fromkeys(typed_only, TYPE_CHECK) | examined).items())),
            "not_searched": tuple(typed_only),
        }
    )


def _too_many_to_list(names: Iterable[str]) -> bool:
    # A line of SHA256SUMS has 67 bytes besides the name.
    return sum(len(name.encode()) + 67 for name in names) > limits.SCAN_LISTING_BYTES


def _by_model_digest(scan: ModelScan, manifest: Manifest) -> ModelScan:
    """Shorten the scan of a very large model: its digest binds the files that passed."""
    named = {*scan.unexamined, *(flaw.path for flaw in scan.flaws if flaw.is_code)}
    digests = {name: manifest.files[name].sha256 for name in sorted(named)}
    scan = scan.model_copy(update={"model_digest": manifest.digest, "file_digests": digests})
    if not _too_many_to_list(scan.examined):
        return scan
    # Even the files that can run code are too many to name, so the scan gives their types and
    # count. If a verifier finds more files of those types, the count covers none of them.
    types = {manifest.files[name].type for name in scan.examined}
    example = {scanner: name for name, scanner in scan.examined.items()}
    return scan.model_copy(
        update={
            "scope": Scope(types=tuple(sorted(types))),
            "files_scanned": sum(file.type in types for file in manifest.files.values()),
            "examined": {name: scanner for scanner, name in example.items()},
        }
    )
