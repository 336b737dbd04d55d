"""Looking at passports without asking who signed them. Nothing here can allow a model."""

from attest.authentic.trusted import Trust, TrustOptions, unchecked
from attest.core.common.codes import Code
from attest.core.common.errors import NotAuthentic
from attest.core.common.text import some
from attest.core.decision.assessing import Assessment, assess, describe
from attest.core.decision.case import Case
from attest.core.decision.results import Shown
from attest.disk.paths import StrPath
from attest.disk.settings import PolicyFile, load_policy
from attest.fleet.difference import Difference, compare
from attest.operations.clock import now
from attest.passports.components import AS_SIGNED, locate_components, with_own_passports
from attest.passports.locating import passport_at, passport_of
from attest.passports.opening import open_unverified, read_at, with_embedded
from attest.sources.urls import open_source

UNVERIFIED = Code(
    "unverified", "note", "Unverified: neither the signature nor the weights were checked."
)

CODE_EXCLUDED = Code("code-excluded", "note", "At signing, exclusions hid code or files that load.")


def show(model: StrPath | None = None, *, passport: StrPath | None = None) -> Shown:
    """What a passport says of itself, under the default policy."""
    if passport is None and model is not None:
        source = passport_at(open_source(model, "the model"))
    else:
        named = None if passport is None else open_source(passport, "the passport")
        source = passport_of(None, named)
    opened = open_unverified(source)
    notes = [UNVERIFIED()]
    try:
        place = locate_components(opened, None, source)
        opened = with_own_passports(opened, place, unchecked, unchecked, may_withhold=True)
    except NotAuthentic as error:  # What the system was signed with is still worth seeing.
        notes.append(AS_SIGNED(f"{error.reasons[0].message} The signed copies are shown."))
    if paths := [hidden.path for hidden in opened.hidden]:
        notes.append(CODE_EXCLUDED(f"Exclusions hid code or files that load: {some(paths)}."))
    return Shown(**describe(opened, _assess(opened, load_policy(None)), notes), source=source.url)


def diff(a: StrPath, b: StrPath, policy: StrPath | None = None) -> Difference:
    """Compare two models' passports, both judged under one policy."""
    policy_file = load_policy(policy)
    old, new = read_at(a, "A"), read_at(b, "B")
    return compare(old, _assess(old, policy_file), new, _assess(new, policy_file))


def _assess(case: Case, policy: PolicyFile) -> Assessment:
    return assess(with_embedded(case, Trust(TrustOptions(), policy.signers)), policy.policy, now())
