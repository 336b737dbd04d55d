"""`attest verify`: check a model against its passport and the verifier's policy."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.operations.receipt import Receipt
from attest.operations.verify import VerifyRequest, audit


def configure(parser: ArgumentParser) -> None:
    """Take the model, whom to trust, what to demand, and where to write a receipt."""
    options.add_verifying(parser)
    parser.add_argument("--receipt", metavar="FILE", help="write a signed SLSA summary here")
    parser.add_argument("--receipt-key", metavar="KEY", help="the private key that signs it")
    options.add_repeated(parser, "--sealed-by", "KEY.pub", "demand a PDF that this key sealed")
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Print the decision, and write a receipt if one is asked for. Exit 1 if it is denied."""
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
        views.show_verification(audited.result, args.policy)
    return 0 if audited.result.decision == "allowed" else 1
