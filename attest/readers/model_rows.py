"""Picking one model's results from a file that compares several."""

from collections.abc import Sequence

from attest.core.common.errors import InputError
from attest.core.common.spellings import plain
from attest.core.common.text import shorten, some
from attest.readers.credentials import hide
from attest.readers.report_file import ReportFile

OTHER_MODELS = "other models"


def declared_among(names: Sequence[str], source: ReportFile) -> list[str]:
    """Those of the names that the user declared for the model: exactly, or else in any case."""
    declared = set(map(plain, source.aliases))
    exact = [name for name in names if name in source.aliases]
    return exact or [name for name in names if plain(name) in declared]


def pick_model(models: Sequence[str], source: ReportFile) -> str | None:
    """The only model, or the one that the user declared. Raises if that leaves a choice."""
    picked = declared_among(models, source) if len(models) > 1 else models
    if len(picked) == 1 or not models:
        return picked[0] if picked else None
    listed = some([repr(shorten(hide(model), 60)) for model in picked or models], 8)
    raise InputError(
        f"{source.name} holds the results of several models: {listed}.",
        "Name exactly one of them with --model-name, or save a file for each model.",
    )
