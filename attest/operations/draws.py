"""Which items a seed draws, and the draws that were made on this machine."""

import heapq
from functools import partial
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from attest.core.common import limits
from attest.core.common.base import Digest, Frozen, Text, sha256
from attest.core.common.canonical import canonical
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import decode
from attest.core.common.validation import validate
from attest.disk.reading import read_bytes
from attest.disk.writing import write_whole
from attest.passports.private import data_folder
from attest.readers.drawing import rank


class Draw(Frozen):
    """A seed and a number of items. `file` is the digest of what `sample` wrote for them."""

    seed: Text
    n: Annotated[int, Field(ge=1, le=limits.RETEST_ITEMS)]
    file: Digest | None = None

    @classmethod
    def given(cls, seed: str, n: int) -> Self:
        """The draw that --seed and --n ask for."""
        if not (seed.strip() and seed.isprintable() and len(seed) <= limits.SEED_CHARACTERS):
            raise InputError(
                f"--seed is not one line of 1 to {limits.SEED_CHARACTERS} characters.",
                "Choose a short text that the provider could not have known.",
            )
        if not 1 <= n <= limits.RETEST_ITEMS:
            raise InputError(f"--n is {n}.", f"Give a count from 1 to {limits.RETEST_ITEMS:,}.")
        return cls(seed=seed, n=n)

    def positions(self, digest: str, total: int) -> set[int]:
        """The places, counted from 1, of the drawn items among the `total` in a file."""
        lot = partial(rank, digest, self.seed)
        return set(heapq.nsmallest(self.n, range(1, total + 1), key=lot))

    def remember(self, digest: str) -> None:
        """Keep it in the user's own folder, where a provider cannot plant a seed."""
        write_whole(_folder(digest) / f"{sha256(self.seed.encode())}.json", canonical(self))


def remembered(digest: str) -> list[Draw]:
    """The latest draw for each seed, from the file that has this digest."""
    found = []
    for path in sorted(_folder(digest).glob("*.json")):
        text = decode(read_bytes(path, limits.SETTINGS_BYTES), str(path))
        found.append(validate(Draw, parse_json(text, str(path)), str(path)))
    return found


def _folder(digest: str) -> Path:
    return data_folder() / "draws" / digest
