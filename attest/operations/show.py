"""Looking at passports without asking who signed them. Nothing here can allow a model."""

from dataclasses import replace

from attest.authentic.embedded import check_embedded
from attest.authentic.trusted import Trust, TrustOptions
from attest.core.common.codes import Note
from attest.core.common.text import some
from attest.core.decision.assessing import Assessment, assess, describe
from attest.core.decision.passport import Passport
from attest.core.decision.results import Shown
from attest.disk.paths import StrPath
from attest.disk.settings import PolicyFile, load_policy
from attest.fleet.difference import Difference, difference
from attest.operations.clock import now
from attest.passports.places import passport_at, passport_of, read_at, unverified

UNVERIFIED = Note("unverified", "Unverified: neither the signature nor the weights were checked.")


def show(model: StrPath | None = None, *, passport: StrPath | None = None) -> Shown:
    """What a passport says of itself, under the default policy."""
    if passport is None and model is not None:
        store = passport_at(model, "the model")
    else:
        store = passport_of(model, passport)
    opened = unverified(store)
    notes = [UNVERIFIED]
    if opened.hidden:
        notes.append(
            Note(
                "code-excluded",
                f"Exclusions hid code at signing: {some([h.path for h in opened.hidden])}.",
            )
        )
    return Shown(**describe(opened, _assess(opened, load_policy(None)), notes), source=store.url)


def diff(a: StrPath, b: StrPath, policy: StrPath | None = None) -> Difference:
    """Compare two models' passports, both judged under one policy."""
    policy_file = load_policy(policy)
    old, new = read_at(a, "A"), read_at(b, "B")
    old_items, new_items = (
        [judged.item for judged in _assess(passport, policy_file).judged] for passport in (old, new)
    )
    return difference(old, old_items, new, new_items)


def _assess(passport: Passport, policy: PolicyFile) -> Assessment:
    records = [piece.record for piece in passport.all_evidence()]
    embedded = check_embedded(Trust(TrustOptions(), policy), records)
    return assess(replace(passport, embedded=embedded), policy.policy, now())
