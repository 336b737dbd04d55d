"""`attest pull`: download a model from a store, and keep it only if it is allowed."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, summary, terminal, views
from attest.operations.pull import fetch
from attest.operations.verify import VerifyRequest
from attest.sources.urls import SCHEME_LIST


def configure(parser: ArgumentParser) -> None:
    """Take the URL, the folder to make, and the flags that decide as in `verify`."""
    parser.add_argument("model", metavar="URL", help=f"the model's URL: {SCHEME_LIST}")
    parser.add_argument("folder", metavar="DIR", help="the folder to make for the model")
    options.add_repeated(
        parser, "--only", "GLOB", "download only the files that match, and all that they need"
    )
    options.add_passport(parser)
    options.add_deciding(parser)
    options.add_verbose(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Print the decision and where the model now is. Exit 1 if it is denied."""
    with terminal.progress_bar("Pulling") as progress:
        result, path = fetch(VerifyRequest.of(vars(args)), args.folder, args.only, progress)
    allowed = result.decision == "allowed"
    if args.json:
        terminal.print_json(result)
    else:
        summary.show(result, args.policy, verbose=args.verbose)
        views.heading("Pulled" if allowed else "Not pulled")
        denied = "A denied model is not kept. A copy from an earlier pull stays where it is."
        terminal.say(f"  The model is at {path}." if allowed else f"  {denied}")
    return 0 if allowed else 1
