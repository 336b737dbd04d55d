"""The rules on what a release takes from others: components, hosted models, an upstream model."""

from collections.abc import Iterable, Iterator

from attest.core.common.codes import CODES, Code, Reason
from attest.core.common.text import some
from attest.core.decision.case import Case
from attest.core.evidence.policy import Policy, admits
from attest.core.evidence.registry import REWARD_TESTS

COMPONENT_MISSING = Code(
    "component-missing",
    "deny",
    "The policy has a table for a component that the release does not have.",
    "Sign that part by itself, and then the system. If a release may lack it, set `optional = "
    "true` in its table.",
    waivable=False,
)
HOSTED_NOT_ACCEPTED = Code(
    "hosted-not-accepted",
    "deny",
    "The release calls a hosted model, and the policy's accept_hosted does not admit it.",
    "To rely on the provider's word for those weights, set accept_hosted in the policy: true, or "
    'a list such as ["PROVIDER/NAME"].',
    waivable=False,
)
HOSTED_UNCHECKED = Code(
    "hosted-unchecked",
    "note",
    "The weights of a hosted model cannot be checked.",
    "Evaluate the system again from time to time, since the provider can change that model.",
    in_report="adverse",
    rank=5,
)
TRAINING_UNKNOWN = Code(
    "training-not-known",
    "note",
    "The model is a third party's, and how it was trained is not known.",
    in_report="doubt",
    brief="a third party's model",
    rank=2,
)


def excuses_reward(case: Case, policy: Policy) -> bool:
    """Whether accept_upstream admits this model in place of evidence on its reward."""
    upstream = case.passport.predicate.release.upstream
    return upstream is not None and admits(policy.accept_upstream, upstream.source, upstream.label)


def may_have_reward(case: Case, policy: Policy) -> bool:
    """Whether the policy's demands on a reward apply to this release."""
    return case.training in ("reward", "not-known") and not excuses_reward(case, policy)


def required_kinds(case: Case, policy: Policy) -> tuple[str, ...]:
    """The kinds of evidence that the policy requires of this release."""
    excused = REWARD_TESTS if excuses_reward(case, policy) else ()
    kinds = policy.required_kinds(may_have_reward(case, policy))
    return tuple(kind for kind in kinds if kind not in excused)


def what_others_made(case: Case, policy: Policy) -> Iterator[Reason]:
    """The reasons and notes on hosted and upstream models, and on components that are not there."""
    release = case.passport.predicate.release
    for model in release.hosted:
        yield HOSTED_UNCHECKED(f"The weights of the hosted model {model.label} cannot be checked.")
        if not admits(policy.accept_hosted, model.label, f"{model.provider}/{model.name}"):
            text = f"It calls the hosted model {model.label}, whose weights cannot be checked."
            yield HOSTED_NOT_ACCEPTED(text, model.label)
    if release.upstream:
        source = release.upstream.label
        yield TRAINING_UNKNOWN(f"How it was trained is not known: it was taken from {source}.")
    names = [entry.name for entry in case.passport.predicate.components]
    for key, table in policy.components.items():
        is_there = any(f"{key}/".startswith(f"{name}/") for name in names)
        if not (is_there or table.optional):
            has = f"only {some(names)}" if names else "none"
            text = f"The policy names the component {key}, and this release has {has}."
            yield COMPONENT_MISSING(text, key)


def against_system(name: str, reasons: Iterable[Reason]) -> Iterator[Reason]:
    """A component's reasons as reasons against its system. Each keeps its code."""
    for reason in reasons:
        update = {
            "component": "/".join(filter(None, (name, reason.component))),
            "evidence": None,
            "remedy": reason.remedy if reason.component else f"On the component: {reason.remedy}",
        }
        yield reason.about(f"Component {name}").model_copy(update=update)


def notes_on_system(name: str, notes: Iterable[Reason]) -> Iterator[Reason]:
    """Those of a component's notes that a reader of the system's decision needs."""
    for note in notes:
        if CODES[note.code].in_report != "restated":
            yield note.about(f"Component {name}")
