"""Fitting the evidence that was read to the model that it is offered for."""

from collections.abc import Sequence
from pathlib import Path

from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.decision.binding import bind, compare_run
from attest.core.formats.passport import Passport
from attest.core.formats.statement import Earlier
from attest.core.inventory.inventory import Inventory
from attest.operations.model_names import named_on_disk
from attest.readers.evidence_files import EvidenceFile

OTHER_ATTEMPTS = Code(
    "attempts-on-other-weights",
    "note",
    "A run's folder also tells of runs on other weights or another configuration, which were "
    "passed over.",
)


def for_model(
    pieces: Sequence[EvidenceFile],
    inventory: Inventory,
    model: Path | None,
    endorsed: Passport | None = None,
) -> tuple[list[EvidenceFile], list[Reason]]:
    """The pieces to sign for a model, and notes. `model` is where it lies, if it is at hand.

    What a run's folder brought along is left out if it is about other weights, or if the
    `endorsed` passport was signed with it. An attempt on these weights from before another file
    changed is outdated, if a later one is about the model as it is.
    """
    signed = {(one.entry.record, one.entry.run) for one in endorsed.evidence} if endorsed else ()
    runs = filter(None, (piece.evidence.run for piece in pieces))
    is_rerun = endorsed is None and any(compare_run(run, inventory) is None for run in runs)
    weights = {*inventory.models.values(), *(inventory.files[p].sha256 for p in inventory.weights)}
    kept, others = [], []
    for piece in pieces:
        entry, run = piece.evidence.entry, piece.evidence.run
        differs = run is not None and compare_run(run, inventory) is not None
        if entry.is_before_mitigation:
            kept.append(piece)
        elif run and differs and is_rerun and weights <= {*run.files.values()}:
            earlier = Earlier(passport=None, signed_at=run.ended, about="other-files")
            kept.append(piece.changed(earlier=earlier))
        elif piece.brought and differs:
            others.append(entry.file)
        elif not (piece.brought and (entry.record, entry.run) in signed):
            kept.append(with_name_settled(piece, inventory, model) if model else piece)
    if pieces and not kept:
        raise InputError(
            "The evidence holds no report on these weights that is not yet signed.",
            "Check the path.",
        )
    text = f"Passed over, as of runs on other weights or another configuration: {some(others)}."
    return kept, [OTHER_ATTEMPTS(text)] * bool(others)


def with_name_settled(piece: EvidenceFile, inventory: Inventory, model: Path) -> EvidenceFile:
    """The piece with what its model's name refers to on this disk, which no verifier can see."""
    evidence = piece.evidence
    if not evidence.record.named_model or bind(evidence, inventory).status != "declared":
        return piece
    named = named_on_disk(evidence.record, model, inventory)
    # The run looked where the tool ran, and that path may mean nothing here.
    if evidence.run and evidence.run.objection(evidence.entry.original) == "other-model":
        named = "another" if named == "this" else named
    return piece.changed(named=named)
