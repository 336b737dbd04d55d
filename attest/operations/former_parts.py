"""What `sign --force` owes to the parts of the system that it replaces, so that bad news stays."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from attest.authentic.trusted import TrustOptions
from attest.core.common.codes import Code, Reason
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.core.decision.case import Case
from attest.core.evidence.policy import Policy
from attest.core.formats.identity import PolicySigners
from attest.core.formats.manifest import Manifest
from attest.core.inventory.inventory import Inventory
from attest.operations.carrying import Legacy
from attest.operations.endorse_waivers import AnyonesWord, trusting
from attest.operations.nearby import adverse_elsewhere
from attest.passports.opening import with_components
from attest.sources.local import Local

PARTS_DROPPED = Code(
    "parts-dropped", "note", "The replaced passport had components or hosted models that are gone."
)


class FormerParts:
    """The components and hosted models of the passport in `folder`, which is to be replaced."""

    def __init__(self, old: Case, folder: Path, signers: PolicySigners) -> None:
        # Whom a verifier trusts is not known here, so anyone's bad news is kept.
        self._anyone, self._source = AnyonesWord(TrustOptions(), signers), Local(folder, "it")
        self._old = with_components(old, self._source, self._anyone.check)

    def dropped(self, new: Manifest, is_described: bool) -> Iterator[Reason]:
        """A note on the parts that are gone. Raises if a forgotten --release is why."""
        old, kept = self._old.passport.manifest, {one.name for one in new.components}
        hosted = {(model.provider, model.name) for model in new.hosted}
        gone = [one for one in old.components if one.name not in kept]
        models = [one.label for one in old.hosted if (one.provider, one.name) not in hosted]
        if not is_described and (declared := [*(c.name for c in gone if not c.path), *models]):
            raise InputError(
                f"The old passport declares {some(declared)}, and no --release is given.",
                "Pass --release attest.toml. Take a part out of that file to leave it out.",
            )
        if names := [*(one.name for one in gone), *models]:
            yield PARTS_DROPPED(f"No longer a part of this release: {some(names)}.")

    def with_ancestors(self, legacy: Legacy, model: Inventory) -> Legacy:
        """A release descends from a component whose weights are now among its own files."""
        former = (part for _, _, part in self._old.descendants())
        absorbed = [part for part in former if model.shares_weights(part.inventory)]
        digests = (one for part in absorbed for one in (part.passport.digest, *part.lineage()))
        return replace(legacy, ancestors=tuple(dict.fromkeys((*legacy.ancestors, *digests))))

    def refuse_lost_news(self, new: Case, policy: Policy, at: datetime) -> None:
        """Raise if weights that stay have lost a refusal, a withdrawal or a failing report."""
        for name, entry, former in self._old.descendants():
            rules = policy.for_component(name)
            for own in new.tree():
                if not own.inventory.shares_weights(former.inventory):
                    continue
                held, copy = trusting(own, "evidence"), [(self._source, former)]
                for lost in adverse_elsewhere(held, copy, self._anyone, rules, at):
                    archive = self._source.path / "attachments" / entry.attachment
                    is_own = entry in self._old.passport.predicate.components
                    raise InputError(
                        f"{name} has lost what the system's passport holds against it. "
                        f"{lost.without_place().message}",
                        "Put its passport back as it was, and then lift, waive or drop that."
                        + f" The ZIP archive {archive} has a copy." * is_own,
                    )
