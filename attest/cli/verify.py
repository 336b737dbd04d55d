from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.core.decision.results import Verification
from attest.operations.receipt import Receipt
from attest.operations.verify import VerifyRequest, audit


def configure(parser: ArgumentParser) -> None:
    options.add_verifying(parser)
    parser.add_argument("--receipt", metavar="FILE", help="write a signed SLSA summary here")
    parser.add_argument("--receipt-key", metavar="KEY", help="the private key that signs it")
    options.add_repeated(parser, "--sealed-by", "KEY.pub", "demand a PDF that this key sealed")
    options.add_json(parser)


def run(args: Namespace) -> int:
    request = VerifyRequest.of(vars(args))
    receipt = None
    if args.receipt is not None or args.receipt_key is not None:
        receipt = Receipt.prepare(request, args.receipt, args.receipt_key, terminal.ask_password)
    with terminal.progress_bar() as progress:
        audited = audit(request, progress)
    if receipt:
        receipt.write(audited)
    if args.json:
        terminal.print_json(audited.result)
    else:
        show_verification(audited.result, args.policy)
    return 0 if audited.result.decision == "allowed" else 1


def show_decision(result: Verification, policy: str | None = None) -> None:
    terminal.say(
        ("ALLOWED", "good") if result.decision == "allowed" else ("DENIED", "bad"),
        f"  {views.title(result)} in {result.stage}",
        "" if result.protected else ", an open stage",
        ("" if result.weights_checked else "  (weights not checked)", "warn"),
        ("  (part of the release)" * bool(result.missing), "warn"),
    )
    views.show_policy(policy)
    if result.baseline:
        first = "none: declared a first release"
        views.field("Baseline", first if result.baseline == "none" else result.baseline)


def show_verification(result: Verification, policy: str | None = None) -> None:
    show_decision(result, policy)
    views.show_passport(result, "all as signed" if result.weights_checked else "NOT CHECKED")
    if result.reasons:
        views.heading("Why" if result.protected else "A protected stage would deny it")
        views.show_reasons(result.reasons, waiver_ids=True)
    if result.waived:
        views.heading("Waived")
        for reason in result.waived:
            terminal.say(f"  - {reason.message} ", (f"[{reason.waiver_id}]", "dim"))
    views.show_notes(result.notes)
