"""What a policy demands of a passport beyond each piece of evidence, and what is missing."""

from collections.abc import Iterator, Sequence

from attest.core.common.codes import Code, Note, Reason
from attest.core.common.text import plural
from attest.core.decision.judging import Judged, Standings, vouched
from attest.core.decision.passport import Passport
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Record, record_type
from attest.core.evidence.registry import REWARD_TESTS
from attest.core.formats import exclusions

MISSING = Code(
    "evidence-missing",
    "deny",
    "A kind that the policy requires or limits has no passing evidence.",
    "Sign again with that evidence, or add it with `attest endorse --evidence FILE`.",
)
HIDDEN_CODE = Code(
    "exclusion-hides-code",
    "deny",
    "A signed exclusion hides a file that can run code, or a place that could not be searched.",
    "Remove the file, sign without the exclusion, or list it in the policy's allow_exclusions.",
    waivable=False,
)
WRONG_NAME = Code(
    "model-name-mismatch",
    "deny",
    "The passport is for another model than the policy's model_name.",
    "Deploy the model that the policy names.",
    waivable=False,
)
UNAPPROVED = Code(
    "approvals-missing",
    "deny",
    "Fewer distinct approvers have signed off than the policy requires.",
    "Have more approvers run `attest endorse --sign-off`.",
    waivable=False,
)
REFUSED = Code(
    "release-refused",
    "deny",
    "An approver whom the policy trusts has refused this release.",
    "Answer the refusal and sign a new release. To withdraw it, its signer removes its folder "
    "from the passport's endorsements/.",
    waivable=False,
)
UNPROVEN_TIME = Code(
    "time-not-proven",
    "deny",
    "The policy requires a proven signing time, and there is only a claimed one.",
    "Sign with --tsa URL, and verify with --tsa-root FILE.",
    waivable=False,
)
PARENT_REVOKED = Code(
    "parent-revoked",
    "deny",
    "The model descends from a passport that the policy revokes.",
    "Build on a base model that is not revoked.",
    waivable=False,
)


def missing(kind: str, judged: Sequence[Judged], policy: Policy, limit: str = "") -> Reason:
    """`limit` names the setting that calls for a kind which is not required."""
    present = [one for one in judged if one.item.kind == kind]
    counted = [one for one in present if one.item.standing in ("counted", "waived")]
    message = f"There is no passing {kind} evidence."
    remedy = (record_type(kind) or Record).remedy or MISSING.remedy
    if limit:
        message = f"The policy sets {limit}, and there is no {kind} evidence that meets it."
        remedy += " If this model needs none, take that setting out of the policy."
    if lack := next((one.lacks for one in counted if one.lacks), None):
        message, remedy = f"{message} {lack.message}", lack.remedy
    elif counted:
        message += " What is there is only recorded."
        remedy = f"Set a threshold for {kind} in the policy, and one that can be missed."
    elif present:
        message += " What is there comes from a signer who may not vouch for it."
        remedy = "Have a signer whom the policy trusts for this kind endorse it."
    elif kind in REWARD_TESTS and not limit and policy.require is None:
        message += " If the model was not trained on a reward, sign with --no-reward-training."
    elif kind in REWARD_TESTS and not limit:
        message += " The policy requires it, with or without --no-reward-training."
    return MISSING(message, kind, remedy)


def unmet_limits(passport: Passport, judged: Sequence[Judged], policy: Policy) -> Iterator[Reason]:
    """A limit on a kind calls for that kind, or leaving out bad evidence would meet it."""
    trained = passport.predicate.release.reward_trained
    tables = {kind: keys for kind, rules in policy.tables().items() if (keys := rules.limits())}
    limits = {kind: f"max_age_days.{kind}" for kind in policy.max_age_days if kind != "default"}
    limits |= {kind: f"{keys[0]} under [{kind}]" for kind, keys in tables.items()}
    if not trained:  # One policy can then serve models with and without a reward.
        limits = {kind: key for kind, key in limits.items() if kind not in REWARD_TESTS}
    limits = dict.fromkeys(policy.require_digest, "require_digest") | limits
    for kind in sorted(limits.keys() - policy.required_kinds(trained)):
        own = [one for one in judged if one.item.kind == kind]
        # Age and binding are limits that a report with no threshold can meet.
        there = any(one.item.standing in ("counted", "waived") and not one.lacks for one in own)
        if not (vouched(kind, own) or (there and kind not in tables)):
            yield missing(kind, own, policy, limits[kind])


def idle_settings(passport: Passport, judged: Sequence[Judged], policy: Policy) -> Iterator[Note]:
    """Settings that call for no evidence, and had none to apply to."""
    named = {kind for kind, rules in policy.tables().items() if rules.model_fields_set}
    absent = {*named, *policy.suppliers} - {one.item.kind for one in judged}
    if not passport.predicate.release.reward_trained:
        absent -= set(REWARD_TESTS)  # The declaration has a note of its own.
    if absent:
        yield Note(
            "settings-unused",
            f"The policy's settings for {', '.join(sorted(absent))} checked nothing: there is no "
            "such evidence. List a kind in `require` to demand it.",
        )


def against_passport(passport: Passport, standings: Standings, policy: Policy) -> Iterator[Reason]:
    allowed = {exclusions.normalise(pattern) for pattern in policy.allow_exclusions}
    for whose, found in (("The", passport.hidden), ("The base's", passport.parent_hidden)):
        for one in found:
            if exclusions.normalise(one.pattern) not in allowed:
                text = f"{whose} exclusion {one.pattern!r} hides {one.path}, which may run code."
                yield HIDDEN_CODE(text, one.pattern)
    name = passport.predicate.release.name
    if policy.model_name not in (None, name):
        yield WRONG_NAME(f"The passport is for {name!r}; the policy expects {policy.model_name!r}.")
    for item in standings.endorsements:
        if item.counts and (said := item.refusal):
            text = f"{said.person}, {said.role}, refused this release: {said.reason}"
            yield REFUSED(text, item.digest)
    people = standings.approvers
    if len(people) < policy.approvals.required:
        yield UNAPPROVED(
            f"{len(people)} of the {plural(policy.approvals.required, 'distinct approver')} "
            "that the policy requires signed off."
        )
    if policy.require_timestamp and passport.time.proven is None:
        yield UNPROVEN_TIME("The signing time is only claimed.")
    yield from map(PARENT_REVOKED, passport.revoked_ancestors)
