"""`attest overlap`: search training data for a test set's items, and write the evidence."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.core.evidence.kinds.data_overlap import NGRAM
from attest.operations.overlap import overlap


def configure(parser: ArgumentParser) -> None:
    """Take both sets, the file to write, and a policy to judge the result under."""
    parser.add_argument(
        "--train",
        action="extend",
        nargs="+",
        required=True,
        metavar="PATH",
        help="files or folders of training data",
    )
    parser.add_argument("--test", required=True, metavar="PATH", help="the test file or folder")
    parser.add_argument(
        "--out", required=True, metavar="FILE", help="write the evidence to this file"
    )
    parser.add_argument(
        "--ngram",
        type=int,
        default=NGRAM,
        metavar="N",
        help=f"how many words in a row must match (default: {NGRAM})",
    )
    parser.add_argument(
        "--id",
        action="append",
        metavar="COLUMN",
        help="a column whose values the sets must not share, or `none`; may be repeated "
        "(default: a table's columns that are named like patient_id)",
    )
    parser.add_argument(
        "--matches", metavar="FILE", help="write here where each test item was found"
    )
    options.add_policy(parser)
    parser.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="how many processes search (default: one for each core)",
    )
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Write the evidence whatever it says. Exit 1 if it fails or is inconclusive."""
    with terminal.progress_bar("Searching") as progress:
        result = overlap(
            args.train,
            args.test,
            out=args.out,
            policy=args.policy,
            ngram=args.ngram,
            id=args.id,
            matches=args.matches,
            jobs=args.jobs,
            progress=progress,
        )
    return views.show_check(result, as_json=args.json, policy=args.policy)
