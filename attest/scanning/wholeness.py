"""From what was seen in the files to the model's flaws."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from posixpath import basename, dirname, join, normpath

from attest.core.common.codes import encodable
from attest.core.common.text import shorten, some
from attest.core.formats.manifest import Flaw, FlawKind
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import decides, role_of
from attest.core.inventory.weights import SHARD, absent_shards, is_fallback, is_main
from attest.models.hashed import HashedModel
from attest.scanning.descriptions import Descriptions
from attest.scanning.examiner import Seen
from attest.scanning.formats.indexes import PIPELINE, is_shard_index
from attest.sources.source import Unsearchable

_ABSOLUTE = re.compile(r"/|[A-Za-z][A-Za-z0-9+.-]*:/")
_MOST_DANGERS = 20
_MOST_WALKED = 10_000


def _flaw(kind: FlawKind, path: str, clauses: Sequence[str]) -> Flaw:
    distinct = list(dict.fromkeys(clauses))
    more = f"; and {len(distinct) - 3:,} more" if len(distinct) > 3 else ""
    detail = "; ".join(shorten(clause).rstrip(".") for clause in distinct[:3]) + more
    return Flaw(kind=kind, path=path, detail=encodable(detail))


def dangers_in(name: str, seen: Seen) -> list[tuple[str, Flaw]]:
    """The dangers that were seen in a file, as flaws, each with the name of its rule."""
    distinct = list(dict.fromkeys(seen.dangers))[:_MOST_DANGERS]
    return [(rule, _flaw("danger", name, [what])) for rule, what in distinct]


def flaws_in(name: str, seen: Seen) -> Iterator[Flaw]:
    """The flaws that were seen in a file, other than dangers. There is at most one of a kind."""
    if seen.mislabelled:
        yield _flaw("mislabelled", name, seen.mislabelled)
    elif seen.broken:
        yield _flaw("damaged", name, seen.broken)
    if seen.code:
        yield _flaw("code", name, seen.code)
    if seen.unread:
        yield _flaw("unread", name, seen.unread)


class Parts:
    """Checks that the files which each file needs are signed, and are large enough."""

    def __init__(self, hashed: HashedModel) -> None:
        self._manifest, self._excluded = hashed.manifest, hashed.listing.excluded
        self._inventory, self._source = Inventory(hashed.manifest), hashed.listing.source
        self._globs = self._inventory.exclusions
        self._flaws: list[Flaw] = []
        # Files that a list of parts covers. Gaps in their numbered names are not reported again.
        self._in_part_lists: set[str] = set()

    def add(self, name: str, needs: Mapping[str, int]) -> None:
        """Check what one file needs. `needs` maps each path, as written, to its least size."""
        files = self._manifest.files
        faults: dict[FlawKind, list[str]] = {}
        paths = {written: _resolve(name, written) for written in needs}
        for written, path in paths.items():
            if path is None:
                faults.setdefault("outside", []).append(written)
            elif written.endswith("/"):
                if not self._has_part(name, path):
                    hidden = (
                        self._globs.excludes(f"{path}/*") or path in self._folders_without_weights
                    )
                    faults.setdefault("excluded" if hidden else "missing", []).append(written)
            elif path not in files:
                hidden = self._globs.excludes(path)
                faults.setdefault("excluded" if hidden else "missing", []).append(written)
            elif needs[written] and not decides(role := self._inventory.role(path)):
                # Evidence stays tied when such a file changes, so it must not hold weights.
                named = "a document" if role == "document" else role.replace("-", " ")
                held = f"is named as {named}, and holds weights of {name}"
                self._flaws.append(_flaw("mislabelled", path, [held]))
            elif files[path].size < needs[written] and not is_shard_index(name):
                short = f"has {files[path].size:,} bytes, and {name} needs {needs[written]:,}"
                self._flaws.append(_flaw("damaged", path, [short]))
        parts = [path for path in paths.values() if path]
        if faults and "outside" not in faults and self._is_leftover(name, parts, faults):
            return
        self._in_part_lists.update(parts, [name])
        for kind, written_names in faults.items():
            clause = _NEEDS[kind].format(
                some([shorten(written, 80) for written in written_names], 3)
            )
            if kind == "missing" and self._manifest.shape == "file":
                clause += ": sign the folder that holds them all, and not this one file"
            self._flaws.append(_flaw(kind, name, [clause]))

    def flaws(self) -> list[Flaw]:
        """The flaws that were found, and those that the files' names alone show."""
        descriptions = Descriptions(self._inventory, self._source)
        flawed = {flaw.path for flaw in self._flaws}
        for name, described in descriptions.read():
            if name not in flawed:
                self.add(name, dict.fromkeys(described.needs, 0))
            if described.elsewhere:
                clause = _NEEDS["outside"].format(some(described.elsewhere, 3))
                self._flaws.append(_flaw("outside", name, [clause]))
        named = [
            flaw
            for flaw in self._inventory.flaws_in_names(self._excluded)
            if not self._is_reported(flaw)
        ]
        found = [*self._flaws, *(flaw for flaw in named if flaw.kind != "no-weights")]
        if not any(flaw.kind == "excluded" for flaw in found):
            found += [
                _flaw("excluded", names[0], ["is excluded, and no signed weights lie beside it"])
                for names in self._folders_without_weights.values()
            ]
        if named and not found:
            return named
        lacking = [flaw.path for flaw in found if flaw.kind in ("missing", "excluded")]
        return found + [
            _flaw("missing", name, ["describes a model whose weights the signed files lack"])
            for name in descriptions.without_weights()
            if not any(path.startswith(join(dirname(name), "")) for path in lacking)
        ]

    def _is_reported(self, found: Flaw) -> bool:
        if found.kind == "excluded":
            return any(flaw.kind == "excluded" for flaw in self._flaws)
        return found.path in self._in_part_lists

    def _has_part(self, name: str, folder: str) -> bool:
        if basename(name) == PIPELINE and join(folder, "config.json") in self._manifest.files:
            return folder in self._with_weights
        return folder == "." or any(path.startswith(f"{folder}/") for path in self._manifest.files)

    def _is_leftover(self, name: str, parts: list[str], faults: Mapping[FlawKind, object]) -> bool:
        """Whether this is the index of a checkpoint that is not shipped, beside one that is."""
        if not is_shard_index(name) or not all(map(SHARD.fullmatch, parts)):
            return False
        if all(is_fallback(path, self._manifest.files) for path in (name, *parts)):
            return True
        absent = not any(path in self._manifest.files for path in parts)
        names = [basename(path) for path in self._weights if dirname(path) == dirname(name)]
        beside = any(map(is_main, names))
        return absent and beside and "excluded" not in faults and not any(absent_shards(parts))

    @cached_property
    def _weights(self) -> list[str]:
        return list(filter(self._inventory.may_be_weights, self._inventory.with_role("weights")))

    @cached_property
    def _with_weights(self) -> set[str]:
        return set(map(dirname, self._weights))

    @cached_property
    def _folders_without_weights(self) -> dict[str, list[str]]:
        """Folders whose configuration is signed and all of whose weights are excluded.

        A stray file of no known format does not make up for weights that are known as such.
        """
        if not self._excluded:
            return {}
        held = self._with_weights | set(map(dirname, filter(is_main, self._inventory.weights)))
        found: dict[str, list[str]] = {}
        for name in sorted(self._excluded) if held else islice(self._all_excluded(), _MOST_WALKED):
            if role_of(name) == "weights":
                found.setdefault(dirname(name), []).append(encodable(name))
        if not held or not found:
            return dict(islice(found.items(), 1))
        configured = set(map(dirname, self._inventory.with_role("configuration")))
        return {folder: found[folder] for folder in sorted(found.keys() & configured - held)}

    def _all_excluded(self) -> Iterator[str]:
        for name in sorted(self._excluded):
            with suppress(Unsearchable):
                yield from self._source.search(name)


_NEEDS: dict[FlawKind, str] = {
    "outside": "refers to {}, outside the model",
    "excluded": "needs {}, which an exclusion leaves out",
    "missing": "needs {}, which the signed files lack",
}


def _resolve(name: str, written: str) -> str | None:
    """The model's name for what a file refers to, or None if that lies outside."""
    slashed = written.replace("\\", "/")
    # After a linked folder, `..` leads somewhere else than the text says.
    if _ABSOLUTE.match(slashed) or ".." in slashed.split("/"):
        return None
    return normpath(join(dirname(name), written))
