"""`attest verify`: check a model against its passport and the verifier's policy."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, summary, terminal
from attest.operations.gate import decide
from attest.operations.receipt import Receipt
from attest.operations.verify import VerifyRequest
from attest.signing.choosing import from_command_line


def configure(parser: ArgumentParser) -> None:
    """Take the model, whom to trust, what to demand, and where to write a receipt."""
    options.add_verifying(parser)
    parser.add_argument(
        "--receipt",
        metavar="FILE",
        help="write a signed receipt of the decision here, as a SLSA verification summary",
    )
    parser.add_argument(
        "--receipt-key", metavar="KEY", help="the private key that signs the receipt"
    )
    parser.add_argument(
        "--deployment", metavar="NAME", help="where the model will run, which the receipt records"
    )
    options.add_repeated(
        parser, "--sealed-by", "KEY.pub", "accept only a PDF report that this key sealed"
    )
    options.add_verbose(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Print the decision, and write a receipt if one is asked for. Exit 1 if it is denied."""
    request = VerifyRequest.of(vars(args))
    key = from_command_line(args.receipt_key)
    receipt = Receipt.prepare(request, args.receipt, key, args.deployment, terminal.ask_password)
    with terminal.progress_bar() as progress:
        result = decide(request, receipt, progress)
    if args.json:
        terminal.print_json(result)
    else:
        summary.show(result, args.policy, verbose=args.verbose)
    return 0 if result.decision == "allowed" else 1
