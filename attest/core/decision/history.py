"""What has become of a release since it was signed: withdrawn, logged, or replaced by a later."""

from collections.abc import Iterable, Iterator

from attest.core.common.codes import Code, Reason
from attest.core.common.text import utc
from attest.core.decision.case import Case
from attest.core.decision.results import EndorsementItem
from attest.core.evidence.policy import Policy

WITHDRAWN = Code(
    "release-withdrawn",
    "deny",
    "A signer whom you trust has withdrawn this release. That holds at every stage.",
    "Stop using it, and deploy a release that is not withdrawn.",
    waivable=False,
    withdraws=True,
)
WEIGHTS_WITHDRAWN = Code(
    "weights-withdrawn",
    "deny",
    "Another passport of these weights was withdrawn. That holds at every stage.",
    "Use other weights. If the fault lay elsewhere and is mended here, have this reason waived.",
    withdraws=True,
)
PARENT_WITHDRAWN = Code(
    "parent-withdrawn",
    "deny",
    "The model descends from a release that was withdrawn. That holds at every stage.",
    "Build on a base model that is not withdrawn.",
    waivable=False,
    withdraws=True,
)
NOT_LOGGED = Code(
    "not-in-log",
    "deny",
    "The passport is not in the release log, or not in the part that its cosigners have seen.",
    "Have it added with `attest publish MODEL --log LOG --key KEY`.",
    waivable=False,
)
NOT_CONSULTED = Code(
    "log-not-consulted",
    "deny",
    "The passport names a release log, or the policy needs one, and that log was not consulted.",
    "Pass --log LOG --log-key KEY.pub, or set them under [log] in the policy. To decide without "
    "any later news, pass --log none.",
    waivable=False,
)
LOG_PASSED_OVER = Code(
    "log-passed-over",
    "note",
    "`--log none` was given, so a withdrawal or refusal that only the log holds is not seen.",
    in_report="doubt",
    brief="a log that was not consulted",
    rank=1,
)
UNPUBLISHED = Code(
    "not-yet-published",
    "note",
    "What was just signed is only in this copy of the passport.",
    "Run `attest publish MODEL --log LOG --key KEY`.",
)
REPLACED = Code(
    "release-replaced",
    "note",
    "The log holds a later release of this name.",
    in_report="doubt",
    brief="a later release",
    rank=3,
)
NOT_LATEST = Code(
    "not-latest",
    "deny",
    "The policy sets require_latest, and the log holds a later release of this name.",
    "Deploy the later release or, to roll back, withdraw that one.",
    waivable=False,
)
RUN_LEFT_OUT = Code(
    "announced-run-missing",
    "inconclusive",
    "A run on these weights was announced in the log, and the passport leaves it out.",
    "Add that run's folder with `attest endorse --evidence DIR`, whatever came out. If it is lost, "
    "say why with `attest endorse --waive ID`.",
)


def withdrawals(items: Iterable[EndorsementItem]) -> Iterator[tuple[EndorsementItem, str]]:
    """The withdrawals that count, each with the words for who, when and why."""
    for item in items:
        if item.counts and item.withdrawal:
            yield item, f"by {item.signer.label} on {item.time.label}: {item.withdrawal.reason}"


def withdrawn(items: Iterable[EndorsementItem]) -> Iterator[Reason]:
    """A reason for each withdrawal that a passport holds."""
    for item, how in withdrawals(items):
        if item.carried:
            yield WEIGHTS_WITHDRAWN(f"These weights were withdrawn {how}", item.digest)
        else:
            yield WITHDRAWN(f"It was withdrawn {how}", item.digest)


def in_the_log(case: Case, policy: Policy) -> Iterator[Reason]:
    """The reasons and notes on where a release stands in the log."""
    log, named = case.log, case.passport.predicate.log
    if log is None or log == "none":
        if policy.require_latest:
            fix = "Pass --log LOG --log-key KEY.pub, or set them under [log] in the policy."
            yield NOT_CONSULTED("The policy sets require_latest, which needs a log.", remedy=fix)
        elif named and log is None:
            yield NOT_CONSULTED(f"The passport names the log {named}, and none was consulted.")
        elif log and (named or policy.log):
            yield LOG_PASSED_OVER()
        return
    if named not in (None, log.origin):
        yield NOT_CONSULTED(f"The passport names the log {named}, and this one is {log.origin}.")
    if log.position is None:
        yield NOT_LOGGED(f"The passport is not in the log {log.origin}.")
    elif log.cosigned is not None and log.position >= log.cosigned:
        text = "The passport entered the log after the last cosignature."
        yield NOT_LOGGED(text, remedy="Wait for the cosigner's next `attest log cosign`.")
    if later := log.replaced_by:
        what = " ".join(filter(None, (later.version, f"(passport {later.passport_digest[:12]})")))
        code = NOT_LATEST if policy.require_latest else REPLACED
        yield code(f"A later release, {what}, replaced it on {utc(later.logged_at)}.")
