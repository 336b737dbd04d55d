"""Whether a release is a model, holds it or descends from it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.core.decision.case import Case
from attest.core.formats.identity import SHORTEST_PREFIX, bare_digest
from attest.core.formats.log_entries import SHORT_DIGITS, short_digests, weights_id
from attest.fleet.results import Answer


class Known(NamedTuple):
    """A model by all its digests."""

    passport: str
    model: str
    # As a log lists them.
    weights: tuple[str, ...]


class Holding(NamedTuple):
    """What a release, or one of its components, is and descends from."""

    # Empty for the release itself.
    component: str
    known: Known
    files: frozenset[str]
    ancestors: tuple[str, ...]
    # Whether it names a parent by its passport alone, as release 0.1.0 did.
    is_line_unknown: bool


def parse_digest(text: str) -> str:
    """The digest, or the start of one, that a value of --uses asks for."""
    if not re.fullmatch(f"[0-9a-f]{{{SHORTEST_PREFIX},64}}", digest := str(bare_digest(text))):
        raise InputError(
            f"--uses {shorten(text, 80)!r} is not a digest.",
            f"Give at least {SHORTEST_PREFIX} digits of the Model or Passport line that `attest "
            "show` prints, or of the SHA-256 of a file of weights.",
        )
    return digest


def holdings(case: Case) -> Iterator[Holding]:
    """One for the release, and one for each component at any depth."""
    for name, own in [("", case), *((name, part) for name, _, part in case.descendants())]:
        passport, inventory = own.passport, own.inventory
        yield Holding(
            name,
            Known(passport.digest, passport.model_digest, inventory.short_weights),
            frozenset(inventory.files[path].sha256 for path in inventory.weights),
            own.ancestors,
            bool(passport.predicate.parent and not passport.predicate.ancestors),
        )


class Wanted:
    """The models that were asked for, under every digest that the releases at hand give them.

    So the same weights are found under another passport, and among a release's plain files.
    """

    def __init__(self, digests: Sequence[str], seen: Sequence[Holding], logged: Iterable[Known]):
        asked = tuple(digests)
        files = {file for held in seen for file in held.files if file.startswith(asked)}
        files.update(digest for digest in digests if len(digest) >= SHORT_DIGITS)
        everything = (*(held.known for held in seen), *logged)
        models = {
            one
            for one in everything
            if one.passport.startswith(asked) or one.model.startswith(asked)
        }
        self._weights = {one.weights for one in models} | {short_digests([one]) for one in files}
        named = (digest for held in seen for digest in held.ancestors)
        is_seen = any(file.startswith(asked) for held in seen for file in held.files)
        # It may be one shard of an ancestor, which a lineage names only by all its weights.
        self._is_strange = not (models or is_seen or any(one.startswith(asked) for one in named))
        # An ancestor is named by all its weights, and one file of them may have been asked for.
        models.update(one for one in everything if self._is_among(one.weights))
        names = (digest for one in models for digest in (one.passport, one.model))
        self._names = (*asked, *names, *map(weights_id, self._weights))

    def _is_among(self, weights: Iterable[str]) -> bool:
        held = set(weights)
        return any(held.issuperset(wanted) for wanted in self._weights)

    def answer(self, release: Sequence[Holding]) -> Answer:
        """How a release uses any of the models."""
        found, doubts = [], []
        for held in release:
            who = f"its component {held.component}" if held.component else "it"
            known, files = held.known, (file[:SHORT_DIGITS] for file in held.files)
            if known.passport.startswith(self._names) or self._is_among((*known.weights, *files)):
                found.append(f"{who} holds those weights")
            elif any(digest.startswith(self._names) for digest in held.ancestors):
                found.append(f"{who} descends from that model")
            elif held.is_line_unknown:
                doubts.append(f"{who} names a parent, and not what that is or descends from")
            elif held.ancestors and self._is_strange:
                doubts.append(f"{who} has ancestors, and no release here has that digest")
        if found:
            return Answer(filter="uses", match="yes", details=tuple(found))
        return Answer(filter="uses", match="unknown" if doubts else "no", details=tuple(doubts))
