"""The reason for each flaw in a model's files."""

from attest.core.common.codes import Code, Reason
from attest.core.formats.manifest import Flaw

_FETCH = "Save or download it again, in full, and sign anew. If nothing loads it, remove it."

NO_WEIGHTS = Code(
    "model-no-weights",
    "deny",
    "The model is only configuration, documents or training state.",
    "Put the weights in the folder, take away any --exclude that hides them, and sign anew.",
)
EXCLUDED = Code(
    "model-weights-excluded",
    "deny",
    "Weights that would load are left out of the signature, so anyone could swap them.",
    "Sign without that exclusion. If the weights are not to ship, move them out of the folder.",
)
PART_MISSING = Code(
    "model-part-missing",
    "deny",
    "A signed file needs another that is not signed: a shard, a split part or external data.",
    "Put every part in one folder, and sign that folder. If nothing loads the file, remove it.",
)
OUTSIDE = Code(
    "model-refers-outside",
    "deny",
    "A signed file refers to a place outside the model, which no signature covers.",
    "Save the model again with all its parts in its own folder, and sign anew.",
)
DAMAGED = Code("model-file-damaged", "deny", "A model file is cut short or damaged.", _FETCH)
MISLABELLED = Code(
    "model-file-mislabelled",
    "deny",
    "A model file is not what its name says, such as an empty file or a saved web page.",
    _FETCH,
)
SCANNER_ERROR = Code(
    "scan-error",
    "inconclusive",
    "The scanner reported an error, or did not finish.",
    "Fix the cause and scan again.",
)
UNEXAMINED = Code(
    "scan-unexamined",
    "inconclusive",
    "A file holds or fetches code that no scanner can judge, such as Python source or TorchScript.",
    "Remove the file if the model loads without it. Otherwise read it, sign, and record your "
    "review with `attest endorse --waive ID`; sign and verify print the ID. With `--waive "
    "sha256:DIGEST`, the review also holds for later releases in which that file is unchanged.",
)
_CODES = {
    "no-weights": NO_WEIGHTS,
    "excluded": EXCLUDED,
    "missing": PART_MISSING,
    "outside": OUTSIDE,
    "damaged": DAMAGED,
    "mislabelled": MISLABELLED,
    "unread": SCANNER_ERROR,
    "code": UNEXAMINED,
    "danger": UNEXAMINED,
    "import": UNEXAMINED,
}


def reason_for(flaw: Flaw) -> Reason:
    """The reason that a flaw gives for denying the release."""
    # A file may have several dangers or imports, so their subject includes the detail.
    separator = {"danger": ": ", "import": " would import "}.get(flaw.kind)
    message = f"{flaw.path or 'The model'}{separator or ' '}{flaw.detail}."
    return _CODES[flaw.kind](message, f"{flaw.path} {flaw.detail}" if separator else flaw.path)
