"""`attest withdraw`: end a release for good, with a signed reason."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, threads, views
from attest.disk.settings import BUILT_IN
from attest.operations.endorse import EndorseRequest, endorse


def configure(parser: ArgumentParser) -> None:
    """Take the passport, the reason and the signer."""
    options.add_located_model(parser)
    parser.add_argument("--reason", required=True, metavar="TEXT", help="why it is withdrawn")
    threads.add_out(parser)
    options.add_json(parser)
    options.add_signing(parser)


def run(args: Namespace) -> int:
    """Sign the withdrawal. The weights are not read, so it is quick and any copy will do."""
    request = EndorseRequest(
        model=args.model,
        passport=args.passport,
        signing=options.signing_options(args),
        out=args.out,
        policy=BUILT_IN,
        skip_model=True,
        withdraw=args.reason,
    )
    result = endorse(request)
    if args.json:
        terminal.print_json(result)
        return 0
    terminal.say(("WITHDRAWN", "bad"), f"  passport {result.passport_digest}")
    views.field("Written", result.path)
    views.field("Signer", result.endorsement.signer.label)
    views.field("Reason", args.reason)
    views.show_notes([*result.notes, "It counts for each verifier that trusts this signer."])
    return 0
