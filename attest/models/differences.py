"""The wording for a model that is not as signed: what differs, and what may have done that."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

from attest.authentic.model_files import ADDED, CHANGED, MISSING
from attest.core.common.codes import Reason
from attest.core.common.text import some
from attest.core.inventory.names import writer_of
from attest.core.inventory.needs import Needs
from attest.models.left_out import Stranger

NEVER_COVERED = (
    "allow_changes covers only documents, and never weights, code, configuration or a prompt. "
    "Beside a model's own code, a glob covers only cards and pictures. Fetch the signed file, or "
    "sign the model anew."
)
NOT_A_DOCUMENT = (
    "allow_changes names it, but it now holds code, weights, an archive or over 16 MiB. "
    "Fetch the signed file."
)
EDITED_CARD = "Fetch the signed file. To accept edits to it, name it in the policy's allow_changes."
PART_WOULD_DO = "Fetch it. If you meant to fetch only part of the release, pass --allow-missing."
_STRANGER = "Remove it. If it is part of the model, move it elsewhere in the folder and sign anew."
_NEEDED = "Fetch that too: --allow-missing takes one whole set of weights with its configuration."


def changed(name: str, remedy: str | None) -> Reason:
    """The reason against a file whose bytes differ."""
    return CHANGED(f"{name} differs from the signed file.", name, remedy)


def missing(names: Iterable[str], added: Iterable[str], remedy: str | None) -> Iterator[Reason]:
    """The reasons against absent files. One of `added` may be the same name, spelt otherwise."""
    respelt = {unicodedata.normalize("NFC", name) for name in added}
    for name in names:
        hint = remedy
        if unicodedata.normalize("NFC", name) in respelt:
            hint = (
                "It is there under another Unicode normalisation of its name, as macOS "
                "writes names. Rename it to the signed form."
            )
        yield MISSING(f"{name} was signed and is missing.", name, hint)


def added(names: Sequence[str], remedy: Callable[[str], str | None]) -> Iterator[Reason]:
    """The reasons against files that were not signed."""
    for name in names:
        yield ADDED(f"{name} was added after signing.", name, writer_of(name) or remedy(name))


def strangers(found: Iterable[Stranger]) -> Iterator[Reason]:
    """The reasons against what lies among the files that are left out by default."""
    return (ADDED(f"{name} {why}.", name, _STRANGER) for name, why in found)


def card_edit(clause: str) -> str:
    """The remedy for a card whose front matter could decide what loads."""
    return f"allow_changes names it, but {clause}. Undo that edit, or sign the model anew."


def unmet(needs: Needs) -> Iterator[Reason]:
    """The reasons against a part of a release that lacks something it needs."""
    for forms in needs.components:
        names = [variant.weights[0] for variant in forms]
        text = f"{names[0]} is missing" if len(names) == 1 else f"None of {some(names)} is here"
        yield MISSING(f"{text}, so the weights are not whole.", names[0], _NEEDED)
    for name in needs.pieces:
        yield MISSING(f"{name} is missing, and is part of weights that are here.", name, _NEEDED)
    for name in needs.settings:
        yield MISSING(f"{name} is missing, and may decide how the weights behave.", name, _NEEDED)
