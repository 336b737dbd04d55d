"""`attest plan`: write a reward plan, approve it, or draft the one that follows a refuted plan."""

import shlex
from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.core.common.text import utc
from attest.core.evidence.kinds.reward_plan.plan import Approved, HeldOut, Target
from attest.operations import plan


def configure(parser: ArgumentParser) -> None:
    """Add the actions `init`, `approve` and `next`, each with flags of its own."""
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    init = actions.add_parser("init", help="write a plan to edit", allow_abbrev=False)
    init.add_argument(
        "--class",
        dest="plan_class",
        metavar="NAME",
        help=f"the kind of training: {' or '.join(plan.CLASSES)}; any other gets placeholders",
    )
    init.add_argument(
        "--out",
        default="plan.toml",
        metavar="FILE",
        help="write the plan to this file (default: plan.toml)",
    )

    approve = actions.add_parser("approve", help="check a plan and sign it", allow_abbrev=False)
    approve.add_argument("plan", metavar="PLAN", help="the plan, in TOML")
    approve.add_argument(
        "--out", required=True, metavar="FILE", help="write the signed plan to this file"
    )
    options.add_json(approve)
    options.add_signing(approve)

    draft = actions.add_parser(
        "next", help="draft the plan that follows a refuted one", allow_abbrev=False
    )
    draft.add_argument("result", metavar="RESULT", help="the result of the run that broke its plan")
    draft.add_argument(
        "--out",
        default="next-plan.toml",
        metavar="FILE",
        help="write the draft to this file (default: next-plan.toml)",
    )


def run(args: Namespace) -> int:
    """Carry out the chosen action. A plan that cannot be approved raises `Denied`."""
    if args.action == "init":
        _init(args.out, args.plan_class)
        return 0
    if args.action == "next":
        _next(args.result, args.out)
        return 0
    result = plan.approve(args.plan, args.out, options.signing_options(args))
    if args.json:
        terminal.print_json(result)
    else:
        _show(result)
    return 0


def _init(out: str, plan_class: str | None) -> None:
    plan.init(out, plan_class)
    terminal.say(("Wrote ", "good"), out)
    if name := plan.curated(plan_class):
        advice = [f"It is the {name} plan. Fit its numbers and arguments to your set-up."]
    else:
        lead = f"{plan_class!r} is not a curated class. " if plan_class else ""
        advice = [
            f"{lead}Replace each placeholder: approval refuses any that is left.",
            f"The curated classes are {' and '.join(plan.CLASSES)}.",
        ]
    advice.append(f"Before the run: attest plan approve {out} --key KEY.key --out approved.json")
    for line in advice:
        terminal.say(f"      {line}")


def _next(result: str, out: str) -> None:
    refuted = plan.draft_next(result, out)
    terminal.say(("Wrote ", "good"), out)
    views.field("Follows", f"{result} ({refuted.digest[:12]})")
    for message in refuted.broken:
        views.field("Refuted", message)
    views.field("Keeps", ", ".join(held.metric for held in refuted.plan.held_out))
    terminal.say("Say in follows.change what the next run does differently. Then:")
    terminal.say(f"  attest plan approve {shlex.quote(out)} --key KEY.key --out next-approved.json")


def _measured_on(terms: Target | HeldOut) -> str:
    return f"{terms.metric} on {terms.dataset}" if terms.dataset else terms.metric


def _show(result: Approved) -> None:
    target, null_test = result.plan.target, result.plan.null_test
    terminal.say(("APPROVED", "good"), f"  {result.plan.name}")
    by = f", and by at least {target.min_gain:.10g}" if target.min_gain else ""
    aim = f"must {target.direction} to {target.threshold:.10g}{by}"
    views.field("Target", f"{_measured_on(target)} {aim}")
    if null_test:
        views.field(
            "Null test", f"a gain of at most {null_test.max_gain:.10g}: {null_test.control}"
        )
    for held in result.plan.held_out:
        line = f"{_measured_on(held)} ({held.family}): invalid if {held.invalidated_if}"
        how = f"to be shown under: {held.gamed_by}" if held.gamed_by else "only argued"
        views.field("Held out", f"{line}; independence {how}")
    if follows := result.plan.follows:
        views.field("Follows", f"{follows.result} ({follows.result_digest[:12]}): {follows.change}")
        for line in result.loosened or ["nothing"]:
            views.field("Loosened", line)
    views.field("Plan", result.plan_digest)
    views.field("Signer", result.signer.label)
    time = "timestamped" if result.timestamped else "claimed; --tsa URL would prove it"
    views.field("Approved", f"{utc(result.approved_at)} ({time})")
    views.field("Written", result.path)
