"""Whether evidence is tied to this model by digests, or only by the signer's word."""

from typing import TYPE_CHECKING, Literal

from attest.core.common.codes import Code, Reason
from attest.core.evidence.named_files import compare
from attest.core.evidence.record import Record
from attest.core.formats.manifest import Manifest

if TYPE_CHECKING:
    from attest.core.formats.run import Run

Binding = Literal["digest", "declared", "mismatch", "unchecked"]

OTHER_MODEL = Code(
    "evidence-for-other-model",
    "fail",
    "The evidence names digests that are not this model's.",
    "Produce the evidence again from these very files.",
    waivable=False,
)
PREDATES = Code(
    "report-predates-run",
    "warning",
    "A report's own date is earlier than the `attest run` that ties it, so it may be a copy.",
    "Look at the run's command.",
)


def bind(
    record: Record, manifest: Manifest | None, run: "Run | None" = None
) -> tuple[Binding, Reason | None]:
    """`unchecked` is for `check`, which sees digests but has no model to hold them against."""
    if not (run or record.model_digest or record.file_digests or record.lists_every_file()):
        return "declared", None
    if manifest is None:
        return "unchecked", None
    bound, difference = compare(record, manifest)
    if difference := difference or (run.difference(manifest) if run else None):
        return "mismatch", OTHER_MODEL(difference)
    if run and record.created and (run.started - record.created).days > 0:
        # A day's grace, since some tools write local time with no zone.
        return "digest", PREDATES(f"It is dated {record.created:%Y-%m-%d}, before its run began.")
    return ("digest" if bound or run else "declared"), None
