"""Which reasons `endorse --waive` means: by id, code, file name, or a flaw's id or alias."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from typing_extensions import override

from attest.authentic.trusted import Trust, unchecked
from attest.core.common.codes import CODES, Reason
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.decision.assessing import assess
from attest.core.decision.case import Case
from attest.core.evidence.kinds.dependency_scan import DependencyScan
from attest.core.evidence.kinds.model_scan.coverage import UNCOVERED
from attest.core.evidence.kinds.model_scan.flaws import UNEXAMINED
from attest.core.evidence.kinds.model_scan.scan import FINDING, ModelScan
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Evidence
from attest.core.formats.identity import Role, Signature, names_digest
from attest.core.formats.statement import Sha256, Subject

# The reasons that depend on nothing but the bytes of one file.
_AGAINST_CODE = {code.name for code in (FINDING, UNCOVERED, UNEXAMINED)}


class AnyonesWord(Trust):
    """Believes every signer, only to find the reasons that some verifier could hold."""

    @override
    def check(self, data: bytes, name: str) -> Signature:
        signature = unchecked(data, name)
        roles = {"roles": ("release", "evidence")}
        return replace(signature, signer=signature.signer.model_copy(update=roles))


def trusting(case: Case, *roles: Role) -> Case:
    """The case as it would be for a verifier who gives every endorser these roles."""
    endorsements = [
        replace(endorsement, signer=endorsement.signer.model_copy(update={"roles": roles}))
        for endorsement in case.passport.endorsements
    ]
    return replace(case, passport=replace(case.passport, endorsements=tuple(endorsements)))


def select_reasons(
    selectors: Sequence[str], case: Case, policy: Policy, at: datetime
) -> list[tuple[Reason, Subject | None]]:
    """The reasons that the selectors name, each once, with the file if a digest named that.

    Raises if a selector names none or is ambiguous.
    """
    # Whom the verifier will trust is not known here, so look both with and without later evidence.
    baselines = [baseline := case.baseline]
    if isinstance(baseline, Case) and baseline.passport.endorsements:
        baselines.append(trusting(baseline, "evidence"))
    views = [trusting(case, "evidence"), case]
    if any(later.predicate.follows for later in case.passport.endorsements):
        views.append(trusting(case, "evidence", "release"))  # Then every step of a thread counts.
    reasons = {
        reason.waiver_id: reason
        for view in views
        for previous in baselines
        # It may be a component of a system for which this policy is written.
        for rules in (policy, *map(policy.for_component, policy.components))
        for reason in assess(replace(view, baseline=previous), rules, at).reasons
        if reason.waiver_id
    }
    own = [reason for reason in reasons.values() if not reason.component]
    chosen: dict[str | None, tuple[Reason, Subject | None]] = {}
    for selector in map(str.strip, selectors):
        if (reason := reasons.get(selector)) and reason.component:
            cause = f"{selector} is a reason against the component {reason.component}."
            raise InputError(cause, "Endorse that component. The system's signature stays valid.")
        if selector.lower().startswith("sha256:"):
            chosen |= {one.waiver_id: (one, file) for one, file in _reviewed(selector, own, case)}
        else:
            chosen = {one.waiver_id: (one, None) for one in _picked(selector, own, case)} | chosen
    return list(chosen.values())


def _reviewed(
    digest: str, reasons: Sequence[Reason], case: Case
) -> Iterator[tuple[Reason, Subject]]:
    """The reasons against the code in each file that has this digest."""
    inventory = case.inventory
    digests = {path: inventory.files[path].sha256 for path in inventory.code_files}
    found = [
        (reason, Subject(name=path, digest=Sha256(sha256=digests[path])))
        for path in digests
        if names_digest(digest, digests[path])
        for reason in _in_file(path, reasons, case)
        if reason.code in _AGAINST_CODE
    ]
    if not found:
        known = some([f"sha256:{one[:12]} ({path})" for path, one in digests.items()], 10)
        raise InputError(
            f"--waive {digest} is no file of this model whose code has a reason against it.",
            f"Give the SHA-256 of the file that you reviewed: {known or 'it has no code'}."
            + " For a component's file, endorse that component." * bool(case.components),
        )
    yield from found


def _in_file(wanted: str, reasons: Sequence[Reason], case: Case) -> list[Reason]:
    """The reasons that concern a model's file, or a flaw by any of its ids."""
    about = {
        (piece.entry.record, subject)
        for piece in map(case.evidence, case.passport.all_evidence())
        for subject in _subjects(wanted, piece, case)
    }
    path = _in_model(wanted, case)
    return [r for r in reasons if (r.evidence, r.subject) in about or r.subject == path]


def _picked(wanted: str, reasons: Sequence[Reason], case: Case) -> list[Reason]:
    # The codes of notes name no reason, so a model's file may have such a name.
    codes = {name: code for name, code in CODES.items() if code.effect != "note"}
    code = codes.get(wanted)
    if code is not None and not code.can_be_waived:
        raise InputError(f"{wanted} can never be waived.", code.remedy)
    found = [reason for reason in reasons if wanted in (reason.waiver_id, reason.code)]
    # Look for a file only if this is no code, so that a file named like one selects nothing.
    if not found and wanted.partition(":")[0] not in codes:
        if named := _in_file(wanted, reasons, case):
            return named
        entries = (piece.entry for piece in case.passport.all_evidence())
        records = {entry.record for entry in entries if entry.file == wanted}
        found = [reason for reason in reasons if reason.evidence in records]
    if len(found) != 1:
        choices = some([str(reason.waiver_id) for reason in found or reasons], 10)
        raise InputError(
            f"--waive {wanted} matches {len(found)} of the reasons that can be waived, not one. "
            "Nothing is waived.",
            "Give an id as `attest verify` prints it, with its --policy and --baseline: "
            f"{choices or 'none'}.",
        )
    return found


def _in_model(name: str, case: Case) -> str | None:
    path = name.replace("\\", "/").removeprefix("./")
    return path if path in case.inventory.files else None


def _subjects(wanted: str, piece: Evidence, case: Case) -> list[str]:
    """The subjects of a report's findings that are in this file, or are this flaw."""
    record = piece.record
    if isinstance(record, ModelScan):
        path = _in_model(wanted, case)
        return [
            finding.subject
            for finding in record.findings
            if finding.path
            and (case.inventory.resolve(finding.path) or finding.path) == (path or wanted)
        ]
    if not isinstance(record, DependencyScan):
        return []
    # A flaw has several ids, which may be spread over findings, so follow aliases to the end.
    flaws = [
        (finding, {(finding.place, name.upper()) for name in (finding.id, *finding.aliases)})
        for finding in record.findings
    ]
    known = {(finding.place, wanted.upper()) for finding in record.findings}
    while more := {name for _, names in flaws if names & known for name in names} - known:
        known |= more
    return [f"{finding.id} {finding.place}" for finding, names in flaws if names & known]
