"""The rules on a release as a whole. Every one of `RULES` runs on every release, in order.

A rule takes a `Review` and yields reasons. One whose code is a note changes no decision.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from attest.core.common.codes import CODES, Code, Reason
from attest.core.common.text import fold, plural, some, utc
from attest.core.decision import history, mitigation, systems
from attest.core.decision.case import Case
from attest.core.decision.datasets import OVERLAP, overlap_reasons
from attest.core.decision.endorsements import Standings
from attest.core.decision.findings import finding_reasons
from attest.core.decision.incidents import incident_reasons
from attest.core.decision.judging import Judged, vouched
from attest.core.evidence.kinds.model_scan.flaws import reason_for
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context, Record, record_type
from attest.core.evidence.registry import REWARD_TESTS, SCAN
from attest.core.formats import exclusions
from attest.core.formats.passport import Passport

MISSING = Code(
    "evidence-missing",
    "deny",
    "A kind that the policy requires or limits has no passing evidence.",
    "Sign again with that evidence, or add it with `attest endorse --evidence FILE`.",
)
_MEASURE_AGAIN = (
    "What was carried over is from before a prompt or another file changed. Measure it again, "
    "under `attest run`, and give that as evidence."
)
HIDDEN_CODE = Code(
    "exclusion-hides-code",
    "deny",
    "A signed exclusion hides a file that can run code or would load, or an unsearchable place.",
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
    "A signer whom you trust has refused this release.",
    "Answer the refusal. Only its signer can end it, with `attest endorse --lift DIGEST`.",
    waivable=False,
)
TAKEN_BACK = Code(
    "evidence-taken-back",
    "note",
    "The signer took back a report with `--drop`, and gave a reason.",
    "Read why a report was taken back (section 1), and decide whether you agree.",
    in_report="adverse",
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
SETTINGS_UNUSED = Code(
    "settings-unused",
    "note",
    "A policy table that only restates defaults, or `[suppliers]`, had no evidence to apply to.",
    in_report="doubt",
    brief="policy settings that checked nothing",
    rank=4,
)


NO_BASELINE = Code(
    "baseline-missing",
    "deny",
    "The policy sets max_regression, and no baseline was given.",
    "Pass --baseline with the last release, or `--baseline none` if this is the first.",
    waivable=False,
)
_FOR_A_BASELINE: dict[str | None, str] = {
    "signed": "Have it signed with `baseline` in attest.toml: the last release, or `none` if this "
    "is the first.",
    "log": "Consult a log that holds a trusted, earlier release of this name. If this is the "
    "first, have it signed with `--baseline none`.",
}
_TO_USE_THE_SIGNERS = (
    "Pass --baseline with the last release, or `none` if this is the first. Or accept the signer's "
    'choice, with baseline = "signed" at the top of the policy.'
)
_FIRST_BY: dict[str | None, str] = {
    "signer": "The signer declared a first release",
    "log": "Taken for a first release",
}
SIGNERS_BASELINE = Code(
    "baseline-signers-choice", "note", "The signer chose the baseline, and the verifier did not."
)
BASELINE_OVERRULED = Code(
    "baseline-overruled",
    "note",
    "The signer's baseline, or claim of a first release, passes over an earlier release. That one "
    "is the baseline.",
    in_report="doubt",
    brief="a release that the signer passed over",
    rank=5,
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
BASELINE_NAMED_OTHERWISE = Code(
    "baseline-named-otherwise",
    "note",
    "The baseline has another name, and is not the parent.",
    in_report="doubt",
    brief="a baseline of another name",
    rank=6,
)
FIRST_RELEASE = Code(
    "first-release", "note", "It is taken for a first release, and was compared with nothing."
)
BASELINE_SAME_WEIGHTS = Code(
    "baseline-same-weights",
    "note",
    "The baseline has the same weights as this release.",
    in_report="doubt",
    brief="a baseline with these weights",
    rank=7,
)
JUDGED_EARLIER = Code(
    "judged-earlier",
    "note",
    "`--at` is over an hour before the latest signature, and all that is in the passport still "
    "counts.",
    in_report="doubt",
    brief="judged as of an earlier time",
    rank=2,
)
NO_REWARD_TRAINING = Code(
    "no-reward-training",
    "note",
    "The signer declared that no reward trained the model, which nothing checks.",
    in_report="restated",
)
CODE_UNSCANNED = Code(
    "code-unscanned",
    "note",
    "Some files can run code, there is no scan, and the policy requires none.",
    in_report="doubt",
    brief="unscanned code",
    rank=1,
)
WITHHELD = Code(
    "withheld",
    "note",
    "Some originals are absent, and were judged from their signed records.",
    in_report="restated",
)
TIMESTAMP_UNCHECKED = Code(
    "timestamp-unchecked",
    "note",
    "The passport has a timestamp, and no `--tsa-root` was given to check it.",
)


@dataclass(frozen=True)
class Review:
    """All that a rule may look at: the case, the policy, the time and the judged evidence."""

    case: Case
    context: Context
    standings: Standings
    at: datetime

    @property
    def passport(self) -> Passport:
        """What was signed."""
        return self.case.passport

    @property
    def policy(self) -> Policy:
        """What the verifier demands."""
        return self.context.policy

    @property
    def judged(self) -> list[Judged]:
        """Each piece of evidence with its result."""
        return [judged for judged, _ in self.standings.evidence]

    @property
    def required(self) -> tuple[str, ...]:
        """The kinds of evidence that the policy requires of this release."""
        return systems.required_kinds(self.case, self.policy)

    @property
    def may_have_reward(self) -> bool:
        """Whether the policy's demands on a reward apply to this release."""
        return systems.may_have_reward(self.case, self.policy)


def release_stands(review: Review) -> Iterator[Reason]:
    """It is not withdrawn, and it is in the log if one is named or consulted."""
    yield from history.withdrawn(review.standings.endorsements)
    yield from history.in_the_log(review.case, review.policy)


def required_kinds_pass(review: Review) -> Iterator[Reason]:
    """Each required kind needs passing evidence."""
    for kind in review.required:
        if not vouched(kind, review.judged):
            yield _missing(kind, review.judged, review)


def each_kind_holds_together(review: Review) -> Iterator[Reason]:
    """Apply each kind's rules over all its evidence, such as that scans cover every file."""
    judged, tables = review.judged, review.policy.tables()
    kinds = {
        *review.required,
        *(piece.item.kind for piece in judged if piece.item.standing != "untrusted"),
    }
    # A kind is also checked if the policy changes any default in its table.
    kinds.update(kind for kind, rules in tables.items() if rules != type(rules)())
    counted = [piece for piece in judged if piece.item.counts and not piece.item.phase]
    groups = [[piece.record for piece in counted if piece.item.binding != "mismatch"]]
    if others := [piece.record for piece in counted if piece.for_other_variant]:
        # Judge the whole release too, so that fetching only a part of it removes no reason.
        groups.append(groups[0] + others)
    outdated = {type(piece.record) for piece in judged if piece.item.standing == "outdated"}
    for model in filter(None, map(record_type, sorted(kinds))):
        for records in groups:
            own = [record for record in records if isinstance(record, model)]
            for reason in _together(model, own, review.context):
                is_stale = CODES[reason.code].absence and model in outdated
                yield reason.model_copy(update={"remedy": _MEASURE_AGAIN}) if is_stale else reason


def _together(model: type[Record], records: Sequence[Record], context: Context) -> list[Reason]:
    """A kind's rules. Of a component, only its own table can ask for a result that is absent."""
    reasons = model.judge_together(records, context)
    if (asked := context.policy.calls_for) is context.policy:
        return reasons
    owed = model.judge_together(records, replace(context, policy=asked))
    return [r for r in reasons if not CODES[r.code].absence] + [
        reason for reason in owed if CODES[reason.code].absence
    ]


def model_is_whole(review: Review) -> Iterator[Reason]:
    """The model and its base need all their parts. Flaws in code are for the rules on scans."""
    yield from (reason_for(flaw) for flaw in review.case.inventory.flaws if not flaw.is_code)
    for base in review.case.bases:
        flaws = (flaw for flaw in base.extent.inventory.flaws if not flaw.is_code)
        yield from (reason_for(flaw).about("The base", base.place) for flaw in flaws)


def limited_kinds_are_present(review: Review) -> Iterator[Reason]:
    """A limit on a kind calls for that kind, or leaving out bad evidence would meet the limit."""
    policy = review.policy.calls_for
    tables = {kind: keys for kind, rules in policy.tables().items() if (keys := rules.limits())}
    limits = {kind: f"max_age_days.{kind}" for kind in policy.max_age_days if kind != "default"}
    limits |= {kind: f"{keys[0]} under [{kind}]" for kind, keys in tables.items()}
    # One policy can serve models with and without a reward.
    if not review.may_have_reward:
        limits = {kind: key for kind, key in limits.items() if kind not in REWARD_TESTS}
    limits = dict.fromkeys(policy.require_digest, "require_digest") | limits
    limits = dict.fromkeys(policy.recomputed_kinds, "require_recomputed") | limits
    for kind in sorted(limits.keys() - review.required):
        own = [piece for piece in review.judged if piece.item.kind == kind]
        # A report that no threshold judges can still meet a limit on its age or its binding.
        there = any(piece.item.counts and not piece.void for piece in own)
        if not (vouched(kind, own) or (there and kind not in tables)):
            yield _missing(kind, own, review, limits[kind])


def mitigations_were_judged(review: Review) -> Iterator[Reason]:
    """A result from before mitigation escapes the limits only if a later one is held to them."""
    yield from mitigation.unpaired(review.judged)


def exclusions_hide_no_code(review: Review) -> Iterator[Reason]:
    """Code under an exclusion denies, unless the policy allows that exclusion."""
    allowed = {exclusions.normalise(pattern) for pattern in review.policy.allow_exclusions}
    of_base = [hidden for base in review.case.bases for hidden in base.extent.hidden]
    for whose, found in (("The", review.case.hidden), ("The base's", of_base)):
        for hidden in found:
            if exclusions.normalise(hidden.pattern) not in allowed:
                risk = f"{hidden.loader} would pick up" if hidden.loader else "may run code"
                text = f"exclusion {hidden.pattern!r} hides {hidden.path}, which {risk}."
                yield HIDDEN_CODE(f"{whose} {text}", hidden.pattern)


def name_is_expected(review: Review) -> Iterator[Reason]:
    """The release must have the policy's `model_name`, if it sets one."""
    name, expected = review.passport.predicate.release.name, review.policy.model_name
    if expected not in (None, name):
        yield WRONG_NAME(f"The passport is for {name!r}; the policy expects {expected!r}.")


def approvers_agree(review: Review) -> Iterator[Reason]:
    """No trusted signer has refused, and enough approvers have signed off."""
    for item in review.standings.endorsements:
        if item.counts and (said := item.refusal):
            text = f"{said.person}, {said.role}, refused this release: {said.reason}"
            yield REFUSED(text, item.digest, REFUSED.remedy.replace("DIGEST", item.digest[:12]))
    count, required = len(review.standings.approvers), review.policy.approvals.required
    if count < required:
        wanted = plural(required, "distinct approver")
        yield UNAPPROVED(f"{count} of the {wanted} that the policy requires signed off.")


def incidents_and_findings_are_settled(review: Review) -> Iterator[Reason]:
    """No serious incident is unresolved or unreported, and no finding is still to be closed."""
    yield from incident_reasons(review.standings.incidents)
    yield from finding_reasons(review.standings.findings)


def what_others_made_is_accepted(review: Review) -> Iterator[Reason]:
    """The policy admits each hosted model, and the release has each component that it names."""
    yield from systems.what_others_made(review.case, review.policy)


def bad_news_stays(review: Review) -> Iterator[Reason]:
    """What another passport holds against these weights denies. What was taken back is shown."""
    yield from review.case.elsewhere
    for dropped in review.passport.predicate.dropped:
        yield TAKEN_BACK(
            f"The signer took back {dropped.file} ({dropped.summary}), saying: {dropped.reason}"
        )


def judged_after_signing(review: Review) -> Iterator[Reason]:
    """Note it if the time judged for is earlier than the passport's latest signature."""
    passport = review.passport
    latest = max([passport.time.claimed, *(later.time.claimed for later in passport.endorsements)])
    if latest - review.at > timedelta(hours=1):
        yield JUDGED_EARLIER(
            f"Ages and expiries are judged as of {utc(review.at)}, but this counts all that is in "
            f"the passport, the latest of it signed {utc(latest)}."
        )


def unchecked_claims_are_noted(review: Review) -> Iterator[Reason]:
    """Note what the decision takes on the signer's word."""
    if review.case.training == "no-reward":
        yield NO_REWARD_TRAINING(
            "The signer declared that the model was not trained on a reward. Nothing checks that."
        )
    items = [judged.item for judged in review.judged]
    scanned = any(item.kind == SCAN and item.standing != "untrusted" for item in items)
    if not scanned and SCAN not in review.required and (code := review.case.inventory.code_files):
        # What signing saw to be dangerous denies, whether or not anyone asked for a scan.
        yield from (
            reason_for(flaw) for flaw in review.case.inventory.flaws if flaw.kind == "danger"
        )
        yield CODE_UNSCANNED(
            f"The policy requires no scan, and these files can run code: {some(code)}."
        )
    if withheld := [item.file for item in items if item.withheld and not item.private]:
        yield WITHHELD(f"Originals withheld, judged from their signed records: {some(withheld)}.")


def overlap_was_examined(review: Review) -> Iterator[Reason]:
    """Someone should have looked for each declared test set in the training data."""
    evidence = [(piece.item, piece.record) for piece in review.judged if piece.item.counts]
    required = OVERLAP in review.required
    yield from overlap_reasons(review.passport.predicate.release, evidence, required)


def time_is_proven(review: Review) -> Iterator[Reason]:
    """The signing time must be proven, if the policy asks for that."""
    if review.policy.require_timestamp and review.passport.time.proven is None:
        yield UNPROVEN_TIME("The signing time is only claimed.")
    if review.passport.has_unchecked_timestamp:
        yield TIMESTAMP_UNCHECKED(
            "The passport has a timestamp. Pass --tsa-root to check it and prove the time."
        )


def no_ancestor_is_revoked(review: Review) -> Iterator[Reason]:
    """A model that descends from something revoked is denied."""
    for digest in review.case.revoked_ancestors:
        yield PARENT_REVOKED(
            f"The parent passport {digest} is revoked."
            if digest in review.passport.predicate.parents
            else f"It descends from a model, a passport or a key that is revoked: {digest}."
        )


def baseline_is_suitable(review: Review) -> Iterator[Reason]:
    """A policy that compares releases needs a baseline, and one that is an earlier release."""
    passport, policy, given = review.passport, review.policy, review.case.baseline
    compared, source = policy.calls_for.compared_kinds, review.case.baseline_from
    if review.case.baseline_fault:
        yield review.case.baseline_fault
    elif given is None and compared:
        text = f"max_regression is set for {', '.join(compared)}, with no baseline."
        is_offered = passport.predicate.baseline and not policy.baseline
        fix = _TO_USE_THE_SIGNERS if is_offered else _FOR_A_BASELINE.get(policy.baseline)
        yield NO_BASELINE(text, remedy=fix)
    if given == "none" and policy.calls_for is policy:  # An unchanged component has none either.
        how = _FIRST_BY.get(source, "Declared a first release (--baseline none)")
        yield FIRST_RELEASE(f"{how}, so it was compared with nothing.")
    if not isinstance(given, Case):
        return
    if source == "signer":
        yield SIGNERS_BASELINE(f"The baseline, {given.title}, is the signer's choice.")
    elif source and policy.baseline == "signed":
        yield BASELINE_OVERRULED(
            f"The baseline is {given.title} (passport {given.passport.digest[:12]}), an earlier "
            "release that the signer's choice passes over."
        )
    previous = given.passport
    old, new = previous.predicate.release, passport.predicate.release
    if (previous.model_digest, old.version) == (passport.model_digest, new.version):
        yield ITSELF("The baseline has the same files and the same version as this release.")
    is_parent = previous.digest in passport.predicate.parents
    if fold(old.name or "") != fold(new.name or "") and not is_parent:
        yield BASELINE_NAMED_OTHERWISE(f"The baseline has another name, {old.name!r}.")
        # A name is by default only the folder's, so it denies only if the policy goes by names.
        if compared and policy.model_name:
            message = f"The baseline is a release of {old.name!r}, and this is one of {new.name!r}."
            yield OTHER_NAME(message, previous.digest)
    if review.context.baseline and not review.context.baseline.changed:
        yield BASELINE_SAME_WEIGHTS()


def settings_are_used(review: Review) -> Iterator[Reason]:
    """Note the policy's settings that call for no evidence, and had none to apply to."""
    policy = review.policy.calls_for
    named = {kind for kind, rules in policy.tables().items() if rules.model_fields_set}
    absent = {*named, *policy.suppliers} - {judged.item.kind for judged in review.judged}
    if not review.may_have_reward:
        absent -= set(REWARD_TESTS)  # The declaration has a note of its own.
    if absent:
        yield SETTINGS_UNUSED(
            f"The policy's settings for {', '.join(sorted(absent))} checked nothing: there is no "
            "such evidence. List a kind in `require` to demand it."
        )


RULES: Sequence[Callable[[Review], Iterator[Reason]]] = (
    release_stands,
    required_kinds_pass,
    each_kind_holds_together,
    model_is_whole,
    limited_kinds_are_present,
    mitigations_were_judged,
    exclusions_hide_no_code,
    name_is_expected,
    approvers_agree,
    incidents_and_findings_are_settled,
    what_others_made_is_accepted,
    bad_news_stays,
    judged_after_signing,
    unchecked_claims_are_noted,
    overlap_was_examined,
    time_is_proven,
    no_ancestor_is_revoked,
    baseline_is_suitable,
    settings_are_used,
)


def _missing(kind: str, judged: Sequence[Judged], review: Review, limit: str = "") -> Reason:
    """Why a kind is missing. `limit` is the setting that calls for it, if it is not required."""
    present = [piece for piece in judged if piece.item.kind == kind]
    counted = [piece for piece in present if piece.item.counts]
    message = f"There is no passing {kind} evidence."
    remedy = (record_type(kind) or Record).remedy or MISSING.remedy
    if limit:
        message = f"The policy sets {limit}, and there is no {kind} evidence that meets it."
        remedy += " If this model needs none, take that setting out of the policy."
    if void := next((piece.void for piece in counted if piece.void), None):
        message, remedy = f"{message} {void.message}", void.remedy
    elif counted:
        message += " What is there is only recorded."
        remedy = f"Set a threshold for {kind} in the policy, and one that can be missed."
    elif any(piece.item.standing == "outdated" for piece in present):
        message += " What is there was carried over, and no digest ties it to the model as it is."
    elif present:
        message += " What is there comes from a signer who may not vouch for it."
        remedy = "Have a signer whom the policy trusts for this kind endorse it."
    elif kind in REWARD_TESTS and review.case.training == "not-known":
        message += " The model is a third party's, and how it was trained is not known."
        remedy = "To take it without that evidence, set accept_upstream in the policy."
    elif kind in REWARD_TESTS and not limit and review.policy.require is None:
        message += " If the model was not trained on a reward, sign with --no-reward-training."
        message += " If a third party made it, sign with --upstream."
    elif kind in REWARD_TESTS and not limit:
        message += " The policy requires it, with or without --no-reward-training."
    elif holders := [name for name, _, part in review.case.descendants() if _has(part, kind)]:
        message += f" That of {some(holders)} speaks only for the component."
    return MISSING(message, kind, remedy)


def _has(case: Case, kind: str) -> bool:
    return any(piece.entry.kind == kind for piece in case.passport.all_evidence())
