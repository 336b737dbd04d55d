"""`attest scan`: examine a model's files for code, and write the result as evidence."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.operations.scan import scan
from attest.scanning.model import TIMEOUT


def configure(parser: ArgumentParser) -> None:
    """Take the model, the file to write, and a policy to judge the scan under."""
    parser.add_argument("model", metavar="MODEL", help="the model's folder or file")
    parser.add_argument(
        "--out",
        metavar="FILE",
        required=True,
        help="write the evidence to this file, which must lie outside the model",
    )
    options.add_exclude(parser)
    parser.add_argument(
        "--timeout",
        type=float,
        default=TIMEOUT,
        metavar="SECONDS",
        help=f"the time limit for examining the files (default: {TIMEOUT:g})",
    )
    options.add_policy(parser)
    options.add_jobs(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Write the evidence whatever it says. Exit 1 if it fails or is inconclusive."""
    with terminal.progress_bar() as progress:
        result = scan(
            args.model,
            out=args.out,
            exclude=args.exclude,
            policy=args.policy,
            jobs=args.jobs,
            timeout=args.timeout,
            progress=progress,
        )
    return views.show_check(result, as_json=args.json, policy=args.policy)
