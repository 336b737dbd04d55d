"""Looking under exclusions for files that can run code, or that a loader would pick up."""

from collections.abc import Collection
from typing import Any

from attest.authentic.model_files import Listing
from attest.core.common.codes import encodable
from attest.core.common.errors import InputError
from attest.core.formats.exclusions import normalise
from attest.core.formats.manifest import Hidden, runs_code
from attest.core.inventory import cards
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import role_of
from attest.models import programs
from attest.models.content_types import type_of
from attest.models.litter import READ_BYTES
from attest.sources.source import Source, Unsearchable


def find_hidden_code(
    listing: Listing[Any], inventory: Inventory, allowed: Collection[str] = ()
) -> tuple[Hidden, ...]:
    """For each exclusion, the first thing under it that may run code or would load.

    An excluded file is read only to find its type, and is never hashed. A broken link goes by
    its name alone. Whatever an exclusion in `allowed` covers is not opened at all.
    """
    trusted = {normalise(pattern) for pattern in allowed}
    found: dict[str, Hidden] = {}
    for name, patterns in sorted(listing.excluded.items()):
        if trusted.isdisjoint(map(normalise, patterns)) and patterns[0] not in found:
            path, loader = _first_hidden(listing.source, name, inventory)
            if path is not None:
                found[patterns[0]] = Hidden(
                    pattern=patterns[0], path=encodable(path), loader=loader
                )
    return tuple(found.values())


def _first_hidden(source: Source, top: str, inventory: Inventory) -> tuple[str | None, str | None]:
    """A path, and the loader that would pick it up if it is no code."""
    name = top
    try:
        for name in source.search(top):
            if source.is_file(name) and _may_run(source, name):
                return name, None
            loader = inventory.searches.loader_of(name) or _card_loader(source, name, inventory)
            # Where the model's own weights are excluded, that flaw already denies it.
            if loader and not (role_of(name) == "weights" and inventory.has_excluded_weights):
                return name, loader
    except Unsearchable as place:
        return str(place), None
    except InputError:
        if source.url:  # A store that fails says nothing about the model.
            raise
        return f"{name} (unreadable)", None
    return None, None


def _card_loader(source: Source, name: str, inventory: Inventory) -> str | None:
    if not cards.is_card(name) or ("/" in name and not cards.is_parsed(name, inventory.files)):
        return None
    # A card that cannot be read whole may say anything.
    if source.is_file(name) and source.size(name) <= READ_BYTES:
        card = source.head(name, READ_BYTES)
        return cards.objection_to_card(name, card, inventory.files) and cards.loader()
    return cards.loader()


def _may_run(source: Source, name: str) -> bool:
    with source.open(name) as stream:
        head = stream.read(programs.HEAD_BYTES)
        return bool(head and programs.program_kind(name, head)) or runs_code(type_of(name, stream))
