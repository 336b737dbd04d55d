from argparse import ArgumentParser, Namespace
from collections import Counter

from attest.cli import options, terminal, views
from attest.core.decision.results import Check
from attest.operations.check import check


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="reports, or folders of them")
    options.add_policy(parser)
    options.add_roots(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    return show_check(
        check(
            args.files, policy=args.policy, trusted_root=args.trusted_root, tsa_root=args.tsa_root
        ),
        args.json,
        args.policy,
    )


def show_check(result: Check, as_json: bool, policy: str | None = None) -> int:
    if as_json:
        terminal.print_json(result)
    else:
        counts = Counter(item.verdict for item in result.evidence)
        terminal.say(
            ("OK", "good") if result.passed else ("DOES NOT HOLD", "bad"),
            "  " + ", ".join(f"{count} {verdict}" for verdict, count in counts.items()),
        )
        views.show_policy(policy)
        views.show_judged(result.evidence)
        views.show_notes(result.notes)
    return 0 if result.passed else 1
