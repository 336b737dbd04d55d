"""Judging evidence by itself, with no key and no model."""

from collections.abc import Sequence

from attest.authentic.embedded import check_embedded
from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common.codes import Reason
from attest.core.common.errors import InputError
from attest.core.decision.judging import judge
from attest.core.decision.results import Check, noted
from attest.core.evidence.kinds.evaluation import Evaluation
from attest.core.evidence.record import Baseline, Context
from attest.core.formats.release_file import declared
from attest.disk.paths import StrPath, as_path, several
from attest.disk.settings import PolicyFile, load_policy
from attest.operations.clock import now
from attest.operations.lineage import is_first_release
from attest.operations.pairing import for_check
from attest.readers.evidence_files import EvidenceFile
from attest.readers.offers import read_evidence
from attest.readers.secrets import SECRET, secrets_of


def check(
    files: StrPath | Sequence[StrPath],
    *,
    policy: StrPath | None = None,
    trusted_root: StrPath | None = None,
    tsa_root: StrPath | Sequence[StrPath] | None = None,
    model_name: str | Sequence[str] = (),
    samples: int | None = None,
    by: str | Sequence[str] = (),
    baseline: StrPath | None = None,
    dataset: str | None = None,
) -> Check:
    """Judge reports, or folders of them. Raises only if one cannot be read.

    `by` names the columns that give groups in a file of predictions.
    `baseline` is the last release or one of its reports, and is not verified.
    The roots are for the signed plan inside a reward-plan result.
    """
    paths = [as_path(file, "the evidence") for file in several(files)]
    if not paths:
        raise InputError("There is no evidence to check.", "Name at least one file.")
    policy_file = load_policy(policy)
    offer = declared(several(model_name), samples, by=several(by), dataset=dataset)
    pieces, notes = read_evidence((path, offer) for path in paths)
    for piece in pieces:
        if fields := secrets_of(piece):
            name = piece.origin or piece.original
            text = f"{name!s} holds a secret in {fields[0]}, so `attest sign` will refuse it."
            notes.append(SECRET(text))
    runs = [run for piece in pieces if isinstance(run := piece.evidence.record, Evaluation)]
    notes += Evaluation.unchecked(runs, Context(policy_file.policy))
    roots = TrustOptions(trusted_root=trusted_root, tsa_roots=several(tsa_root))
    if baseline is None or is_first_release(baseline):
        return check_evidence(pieces, policy_file, notes=notes, roots=roots)
    earlier, changes = for_check(pieces, baseline, offer, policy_file.policy)
    notes += changes.notes
    result = check_evidence(pieces, policy_file, notes=notes, roots=roots, baseline=earlier)
    return result.model_copy(update={"evidence": changes.shown_in(result.evidence)})


def check_evidence(
    pieces: Sequence[EvidenceFile],
    policy: PolicyFile,
    *,
    notes: Sequence[Reason] = (),
    roots: TrustOptions | None = None,
    baseline: Baseline | None = None,
) -> Check:
    """Judge evidence that has been read."""
    records = [piece.evidence.record for piece in pieces]
    embedded = {}
    # The policy's keys are read only for a signed plan, since `check` otherwise needs none.
    if any(record.embedded() for record in records):
        embedded = check_embedded(Trust(roots or TrustOptions(), policy.signers), records)
    context, at = Context(policy.policy, embedded=embedded, baseline=baseline), now()
    items = [judge(piece.evidence, context, at).item for piece in pieces]
    passed = all(item.verdict in ("pass", "recorded") for item in items)
    return Check(passed=passed, evidence=tuple(items), **noted(notes))
