"""Whether a release has a baseline that it can be held against, and what in that counts."""

from collections.abc import Iterator, Sequence

from attest.core.common.codes import Code, Note, Reason
from attest.core.common.text import fold
from attest.core.decision.ages import STALE
from attest.core.decision.judging import UNBOUND, Standings
from attest.core.decision.passport import Passport, Previous
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import CONTRADICTION, Baseline
from attest.core.formats.manifest import Manifest
from attest.core.formats.roles import role_of

NO_BASELINE = Code(
    "baseline-missing",
    "deny",
    "The policy sets max_regression, and no baseline was given.",
    "Pass --baseline with the last release, or `--baseline none` if this is the first.",
    waivable=False,
)
ITSELF = Code(
    "baseline-is-this-release",
    "deny",
    "The baseline is this very release, so nothing could have got worse.",
    "Pass the release before it, or `--baseline none` if this is the first. A new release of the "
    "same files needs its own --version.",
    waivable=False,
)
OTHER_NAME = Code(
    "baseline-other-model",
    "deny",
    "The policy sets model_name and max_regression, and the baseline has another name and is not "
    "the parent.",
    "Pass this model's last release. If it was renamed, sign with that release as --parent, or "
    "with its --name.",
)


def as_baseline(previous: Passport, standings: Standings, model: Manifest) -> Baseline:
    """`standings` is the evidence of `previous` under today's policy."""
    own = [pair for pair in standings.evidence if pair[0].item.binding != "mismatch"]
    return Baseline(
        counted=[
            one.record
            for one, reasons in own
            if one.item.standing in ("counted", "waived") and _sets_a_bar(reasons)
        ],
        offered=[(one.item.sha256, one.record) for one, _ in own],
        changed=_changed(previous.manifest, model),
    )


def _sets_a_bar(reasons: Sequence[Reason]) -> bool:
    """An old or unbound result does, and so does a poor one. A partial or made-up one does not."""
    return all(
        reason.waived
        or reason.code in (STALE.name, UNBOUND.name)
        or (reason.effect == "fail" and reason.code != CONTRADICTION.name)
        for reason in reasons
    )


def _changed(old: Manifest, new: Manifest) -> list[str]:
    """By content, so that a renamed file is no change."""
    return sorted(
        {
            path
            for one, other in ((old, new), (new, old))
            for path, file in one.files.items()
            if file.sha256 not in other.by_digest
            and role_of(path, file.type) not in ("document", "training-state")
        }
    )


def unsuitable(passport: Passport, previous: Previous | None, policy: Policy) -> Iterator[Reason]:
    compared = [kind for kind, rules in policy.tables().items() if rules.needs_baseline()]
    if previous is None and compared:
        yield NO_BASELINE(f"max_regression is set for {', '.join(compared)}, with no baseline.")
    if not isinstance(previous, Passport):
        return
    old, new = previous.predicate.release, passport.predicate.release
    if (previous.model_digest, old.version) == (passport.model_digest, new.version):
        yield ITSELF("The baseline has the same files and the same version as this release.")
    # A name is by default only the folder's, so it settles nothing unless the policy goes by it.
    if compared and policy.model_name and _unrelated(passport, previous):
        message = f"The baseline is a release of {old.name!r}, and this is one of {new.name!r}."
        yield OTHER_NAME(message, previous.digest)


def _unrelated(passport: Passport, previous: Passport) -> bool:
    old, new = (fold(one.predicate.release.name or "") for one in (previous, passport))
    return old != new and passport.predicate.parent != previous.digest


def baseline_notes(
    passport: Passport, previous: Previous | None, baseline: Baseline | None
) -> Iterator[Note]:
    if isinstance(previous, Passport) and _unrelated(passport, previous):
        name = previous.predicate.release.name
        yield Note("baseline-named-otherwise", f"The baseline has another name, {name!r}.")
    if previous == "none":
        yield Note(
            "first-release",
            "Declared a first release (--baseline none), so it was compared with nothing.",
        )
    elif baseline and not baseline.changed:
        yield Note("baseline-same-weights", "The baseline has the same weights as this release.")
