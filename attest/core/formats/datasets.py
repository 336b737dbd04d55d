"""The data sets that a release declares, and which of them a result was measured on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from attest.core.common.base import Count, Digest, Frozen, Text, added
from attest.core.common.spellings import plain
from attest.core.common.text import byte_size, plural

Role = Literal["train", "validation", "test"]


class Dataset(Frozen):
    """A data set as it is signed: its digest, and what the signer says of it."""

    name: Text
    role: Role
    sha256: Digest
    source: Text | None = added(None)
    licence: Text | None = added(None)
    # Both are None if the data was not at hand. The digest is then its Croissant file's word.
    files: Count | None = added(None)
    size: Count | None = added(None)
    # Its number of rows, if it is small and made of tables, pictures or recordings.
    rows: Count | None = added(None)
    # The digest of the Croissant file that describes it.
    croissant: Digest | None = added(None)
    # The digests of the training sets with which it has a file in common.
    shares_with: tuple[Digest, ...] = added(())

    @property
    def extent(self) -> str:
        """How much was hashed, for people."""
        if self.files is None or self.size is None:
            return "not hashed, digest from its Croissant file"
        count = plural(self.rows, "row") if self.rows else plural(self.files, "file")
        return f"{count}, {byte_size(self.size)}"


class Used(NamedTuple):
    """The data sets behind a figure. Unless `is_named`, it may rest on any of them."""

    sets: tuple[Dataset, ...] = ()
    is_named: bool = False

    @property
    def digests(self) -> set[str]:
        """What the data is known by, whatever its names."""
        return {dataset.sha256 for dataset in self.sets}

    @property
    def label(self) -> str:
        """Each name with the start of its digest."""
        return ", ".join(f"{dataset.name} ({dataset.sha256[:12]})" for dataset in self.sets)


@dataclass(frozen=True)
class Declared:
    """What is declared about the data behind one report."""

    sets: tuple[Dataset, ...] = ()
    # The sets of the passport that first held the report. A name keeps the meaning it had there.
    earlier: tuple[Dataset, ...] = ()
    # The name that the signer gave with the report.
    named: str | None = None

    def called(self, name: str | None) -> tuple[Dataset, ...]:
        """The set with this name or, failing that, those with this role."""
        wanted = plain(name or "")
        for sets in (self.earlier, self.sets):
            by_name = tuple(dataset for dataset in sets if plain(dataset.name) == wanted)
            if found := by_name or with_role(sets, wanted):
                return found
        return ()

    def behind(self, *labels: str | None) -> Used:
        """The data behind a figure that its report labels in these ways."""
        named = (dataset for name in (self.named, *labels) for dataset in self.called(name))
        if found := tuple(dict.fromkeys(named)):
            return Used(found, True)
        held_out = (
            with_role(sets, role)
            for sets in (self.earlier, self.sets)
            for role in ("test", "validation")
        )
        return Used(next(filter(None, held_out), ()))


def with_role(sets: Sequence[Dataset], role: str) -> tuple[Dataset, ...]:
    """Those of the sets that have this role."""
    return tuple(dataset for dataset in sets if dataset.role == role)
