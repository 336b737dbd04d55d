"""A model's files, classified once. Every rule that asks what a file is for asks here."""

from collections.abc import Collection, Container, Iterator, Mapping
from functools import cached_property
from posixpath import basename

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.text import some
from attest.core.formats.exclusions import Exclusions
from attest.core.formats.log_entries import short_digests
from attest.core.formats.manifest import Flaw, Manifest, runs_code
from attest.core.inventory.names import Role, decides, is_listed, is_prose, litter_of, role_of
from attest.core.inventory.searches import Searches
from attest.core.inventory.variants import Variant, variants_of
from attest.core.inventory.weights import absent_shards, is_fallback, loaded_first, weight_sets

# How `Inventory.deciding` names a system's models.
COMPONENT, HOSTED = "/component ", "/hosted "


class Inventory:
    """The signed files of a model with their roles, and which of them the copy at hand lacks.

    The files of a system's components are not among them. Each component has its own inventory.
    """

    def __init__(self, manifest: Manifest) -> None:
        self.manifest, self.files = manifest, manifest.files
        self.exclusions = Exclusions(manifest.exclusions)
        self.absent: frozenset[str] = frozenset()
        # Each file or `folder/` that the copy's configuration says to load, and which file says so.
        self.named: Mapping[str, str] = {}
        self._roles: dict[str, Role] = {}

    def part(self, present: Collection[str], named: Mapping[str, str] | None = None) -> "Inventory":
        """The inventory of a copy that holds only these files."""
        part = Inventory(self.manifest)
        part.absent, part.named = frozenset(self.files.keys() - present), named or {}
        part._roles = self._roles
        return part

    @cached_property
    def present(self) -> set[str]:
        """The signed files that the copy holds."""
        return self.files.keys() - self.absent

    @cached_property
    def searches(self) -> Searches:
        """What loaders would look for in the copy."""
        return Searches(self.files, self.absent)

    def role(self, path: str) -> Role:
        """What a signed file is for."""
        if path not in self._roles:
            self._roles[path] = role_of(path, self.files[path].type)
        return self._roles[path]

    def with_role(self, role: Role) -> list[str]:
        """The signed files that have this role."""
        return [path for path in self.files if self.role(path) == role]

    @cached_property
    def weights(self) -> list[str]:
        """The files in a known format of weights or, if there are none, all that could be."""
        return self.with_role("weights") or self._unknown

    @cached_property
    def _unknown(self) -> list[str]:
        """The files of no known role that may be weights. In a system they are prompts or data."""
        return [] if self.manifest.is_system else self.with_role("other")

    @cached_property
    def weight_sets(self) -> list[set[str]]:
        """Each set of files that is the whole model in one format."""
        return weight_sets(self.files, self.with_role("weights"), self._unknown)

    @cached_property
    def variants(self) -> list[Variant]:
        """Each component of the model in each format and precision."""
        weights = [path for path in self.with_role("weights") if not litter_of(path)]
        return variants_of(self.files, weights, self.named)

    @cached_property
    def deciding(self) -> dict[str, str]:
        """The digests of the weights, and of every other file that may decide how they behave."""
        has_code, is_system = bool(self.with_role("code")), self.manifest.is_system
        # Whatever runs a system may read any of its files, such as a page that it retrieves.
        return self.models | {
            path: file.sha256
            for path, file in self.files.items()
            if self.manifest.shape == "file"
            or decides(role := self.role(path))
            or (is_system and not is_prose(path, role, beside_code=True) and not litter_of(path))
            or (path.lower().endswith((".md", ".rst")) and not is_prose(path, role, has_code))
        }

    @cached_property
    def models(self) -> dict[str, str]:
        """A digest for each of a system's models, under a name that no file can have."""
        manifest = self.manifest
        return {
            **{f"{COMPONENT}{one.name}": one.deciding for one in manifest.components},
            **{f"{HOSTED}{one.label}": one.digest for one in manifest.hosted},
        }

    @cached_property
    def deciding_digest(self) -> str:
        """One digest for all the deciding files. A one-file model's name is no part of it."""
        is_file = self.manifest.shape == "file"
        return sha256(canonical(sorted(self.deciding.values()) if is_file else self.deciding))

    @cached_property
    def short_weights(self) -> tuple[str, ...]:
        """Its weights as a log's entries list them."""
        own = [self.files[path].sha256 for path in self.weights]
        return short_digests(own or self.deciding.values())

    @cached_property
    def all_weights(self) -> set[str]:
        """The digests of its weights, and of whatever stands for those of a system's models."""
        manifest, own = self.manifest, (self.files[path].sha256 for path in self.weights)
        inside = (f.sha256 for p, f in manifest.inside.items() if role_of(p, f.type) == "weights")
        apart = (one.deciding for one in manifest.components if not one.path)
        return {*own, *inside, *apart, *(one.digest for one in manifest.hosted)}

    def differs_from(self, other: "Inventory") -> list[str]:
        """The deciding files that only one of two models has. If none, they are the same weights.

        Files are compared by content, so renaming one is no change.
        """
        shared = set(self.deciding.values()) & set(other.deciding.values())
        both = (*self.deciding.items(), *other.deciding.items())
        return sorted({path for path, digest in both if digest not in shared})

    def shares_weights(self, other: "Inventory") -> bool:
        """Whether one model holds all the other's weights, or a loader can take the same from both.

        What became of their other files does not matter. A system has only its own weights, so one
        with another prompt is another system, and none is the same as its component.
        """
        own, others = (
            {model.files[path].sha256 for path in model.weights} for model in (self, other)
        )
        return (
            not self.differs_from(other)
            or (bool(own and others) and (own <= others or others <= own))
            or not self.loadable.isdisjoint(other.loadable)
        )

    @cached_property
    def loadable(self) -> set[frozenset[str]]:
        """The digests of each whole set. One that lies only in folders may be a common part."""
        return {
            frozenset(self.files[path].sha256 for path in paths)
            for paths in self.weight_sets
            if any("/" not in path for path in paths)
        }

    @cached_property
    def by_digest(self) -> Mapping[str, list[str]]:
        """The paths under which each digest is signed."""
        paths: dict[str, list[str]] = {}
        for path, file in self.files.items():
            paths.setdefault(file.sha256, []).append(path)
        return paths

    @cached_property
    def code_files(self) -> tuple[str, ...]:
        """The files that can run code, by their type or by what was found in them."""
        found = {flaw.path for flaw in self.flaws if flaw.is_code}
        return tuple(p for p, file in self.files.items() if runs_code(file.type) or p in found)

    @cached_property
    def flaws(self) -> tuple[Flaw, ...]:
        """The flaws that were signed and, if the signer did not look, those that the names show."""
        manifest = self.manifest
        return manifest.flaws if manifest.examined else (*manifest.flaws, *self.flaws_in_names())

    @cached_property
    def has_excluded_weights(self) -> bool:
        """Whether it has the flaw that weights which would load are left out."""
        return any(flaw.kind == "excluded" for flaw in self.flaws)

    def flaws_in_names(self, excluded: Container[str] = ()) -> Iterator[Flaw]:
        """What the names alone show to be wrong. `excluded` is known to have been left out."""
        shards = (path for path in self.files if "-of-" in path and self.role(path) == "weights")
        for part, absent in absent_shards(shards):
            if not is_fallback(part, self.files):
                detail = f"is one of a set without {some(absent)}"
                yield Flaw(kind="missing", path=part, detail=detail)
        unsigned = list(loaded_first(self.manifest, excluded)) if self.manifest.exclusions else []
        for path in unsigned:
            yield Flaw(kind="excluded", path=path, detail="is excluded, and a loader would take it")
        if not (unsigned or self.manifest.is_system or any(map(self.may_be_weights, self.files))):
            detail = f"holds no weights, only {some(list(self.files))}"
            yield Flaw(kind="no-weights", path="", detail=detail)

    def may_be_weights(self, path: str) -> bool:
        """Whether a signed file is weights, or is in a format that could be."""
        file, role = self.files[path], self.role(path)
        name = basename(path).lower()
        if role == "other" and (is_listed("never-weights", name) or is_listed("modelfile", name)):
            return False
        if litter_of(path) and file.type in ("data", "onnx"):
            return False
        # A model may be nothing but code, but one with a config.json needs weights too.
        could_be = role == "other" or (role == "code" and "config.json" not in self.files)
        return file.type == "native" or role == "weights" or (could_be and file.size > 0)

    def resolve(self, reported: str) -> str | None:
        """The one signed file that a report means by a path, from wherever its tool ran."""
        if reported in self.files:
            return reported
        tails = _tails(reported.replace("\\", "/").removeprefix("./"))
        signed = (tail for tail in tails if tail in self.files)
        return next(signed, None) or self._by_tail.get(tails[0])

    @cached_property
    def _by_tail(self) -> dict[str, str | None]:
        """For `b/c` and `c` of a path `a/b/c`, the one path that ends so, or None if several do."""
        found: dict[str, str | None] = {}
        for path in self.files:
            for tail in _tails(path)[1:]:
                found[tail] = None if tail in found else path
        return found

    def is_of_component(self, reported: str, digest: str) -> bool:
        """Whether a report means a file in a component's folder, and not another than is signed."""
        manifest = self.manifest
        tails = _tails(reported.replace("\\", "/")) if manifest.folders else ()
        if (path := next(filter(manifest.is_inside_component, tails), None)) is None:
            return False
        signed = manifest.inside.get(path)
        return not any(tail in self.files for tail in tails if len(tail) > len(path)) and (
            signed is None or signed.sha256 == digest
        )

    def may_be_left_out(self, reported: str, resolved: str) -> bool:
        """Whether a path that resolves to a signed file could as well mean an excluded one."""
        tails = _tails(reported.replace("\\", "/"))
        return any(len(tail) > len(resolved) and self.exclusions.excludes(tail) for tail in tails)

    def leaves_out(self, reported: str, root: str) -> bool:
        """Whether a path in a report, with the model at `root`, was left out of it on purpose."""
        path = reported.replace("\\", "/")
        name = path.removeprefix(root)
        return path.startswith(root) and name not in self.files and self.exclusions.leaves_out(name)


def _tails(path: str) -> list[str]:
    parts = path.split("/")[-2 * limits.MODEL_DEPTH :]
    return ["/".join(parts[start:]) for start in range(len(parts))]
