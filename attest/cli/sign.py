"""`attest sign`: sign a model and its evidence into a passport."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from attest.cli import options, terminal, views
from attest.core.decision.results import Signed
from attest.operations.sign import SignRequest, WouldDeny, sign_request


def configure(parser: ArgumentParser) -> None:
    """Take the model, its evidence and description, the signer, and a stage to check first."""
    parser.add_argument("model", metavar="MODEL", help="the model's folder or file")
    options.add_repeated(
        parser, "--evidence", "FILE", "attach this report, or each report in this folder"
    )
    options.add_declarations(parser)
    parser.add_argument(
        "--scan",
        action=BooleanOptionalAction,
        default=True,
        help="scan the model and attach the result, which is done unless you pass --no-scan",
    )
    parser.add_argument(
        "--release",
        metavar="FILE",
        help="read the release's description and its list of evidence from this attest.toml",
    )
    parser.add_argument("--name", help="the model's name (default: its folder's)")
    parser.add_argument("--version", help="the model's version")
    parser.add_argument(
        "--no-reward-training",
        action="store_true",
        help="declare that the model was not trained with a reward",
    )
    options.add_exclude(parser)
    options.add_repeated(
        parser, "--parent", "PASSPORT", "the passport of a model that this one was made from"
    )
    parser.add_argument(
        "--upstream",
        metavar="SOURCE",
        help="declare that it is a third party's model from this source, such as hf://ORG/NAME",
    )
    parser.add_argument(
        "--out", metavar="DIR", help="write the passport to this folder (default: with the model)"
    )
    parser.add_argument(
        "--oms", action="store_true", help="also write model.sig, a signature in the OpenSSF format"
    )
    parser.add_argument("--force", action="store_true", help="replace an existing passport")
    options.add_repeated(parser, "--drop", "FILE", "with --force, take back an earlier report")
    parser.add_argument("--reason", metavar="TEXT", help="why --drop takes the report back")
    parser.add_argument("--stage", help="write nothing if this stage would deny the model")
    options.add_privacy(parser)
    options.add_policy(parser)
    options.add_baseline(parser)
    options.add_log(parser, "have every verifier consult this release log")
    options.add_repeated(
        parser, "--tsa-root", "FILE", "check a reward plan's timestamp against this certificate"
    )
    options.add_jobs(parser)
    options.add_json(parser)
    options.add_signing(parser)


def run(args: Namespace) -> int:
    """Write the passport and print it. Exit 1, with nothing written, if --stage would deny."""
    request = SignRequest.of(vars(args), signing=options.signing_options(args))
    try:
        with terminal.progress_bar() as progress:
            result = sign_request(request, progress)
    except WouldDeny as denial:
        if args.json:
            raise
        terminal.say(("NOT SIGNED", "bad"), f"  {args.stage} would deny it, so nothing was written")
        views.show_policy(args.policy)
        views.heading("Evidence")
        for item in denial.draft.evidence:
            views.show_item(item)
        views.heading("Why")
        views.show_reasons(denial.reasons)
        views.show_notes(denial.draft.notes)
        return 1
    if args.json:
        terminal.print_json(result)
    else:
        show_signed(result, args.policy, is_unread=options.has_unread_policy(args))
        if args.release is None and Path("attest.toml").is_file():
            terminal.say("attest.toml is here but was not read. Pass --release.", error=True)
    return 0


def show_signed(result: Signed, policy: str | None = None, *, is_unread: bool = False) -> None:
    """Print a new passport, and what a protected stage would hold against it.

    `is_unread` says that a policy.toml lies here, and was not the one applied.
    """
    terminal.say(("SIGNED", "good"), f"  {views.title(result)}")
    views.field("Written", ", ".join(filter(None, (result.passport, result.oms_signature))))
    hint = ". Add --policy policy.toml to judge by yours." * is_unread
    views.field("Policy", views.policy_name(policy) + hint)
    views.show_passport(result, "hashed")
    if result.reasons:
        whose = ", under the built-in policy" * is_unread
        views.heading(f"A protected stage would deny it{whose}")
        views.show_reasons(result.reasons, waiver_ids=True)
    notes = list(result.notes)
    if result.set_aside:
        notes.append(f"The earlier passport is set aside in {result.set_aside}")
    views.show_notes(notes)
