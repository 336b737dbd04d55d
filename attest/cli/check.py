"""`attest check`: judge reports under a policy, with no key and no model."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, views
from attest.operations.check import check


def configure(parser: ArgumentParser) -> None:
    """Take the reports, a policy, and the roots for any signed plan among them."""
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="the reports to judge, or folders of them"
    )
    options.add_declarations(parser)
    options.add_policy(parser)
    options.add_baseline(parser)
    options.add_roots(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Print each report's verdict. Exit 1 if any fails or is inconclusive."""
    result = check(
        args.files,
        policy=args.policy,
        trusted_root=args.trusted_root,
        tsa_root=args.tsa_root,
        model_name=args.model_name,
        samples=args.samples,
        baseline=args.baseline,
        by=args.by,
        dataset=args.dataset,
    )
    return views.show_check(result, as_json=args.json, policy=args.policy)
