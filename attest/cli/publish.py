"""`attest publish`: append a passport with its endorsements, or a receipt, to the release log."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.core.common.text import some
from attest.log.notes import entries
from attest.operations.publish import publish


def configure(parser: ArgumentParser) -> None:
    """Take what to publish, the log and its key."""
    parser.add_argument("model", metavar="MODEL", help="the model, passport or receipt to publish")
    parser.add_argument(
        "--log", required=True, metavar="LOG", help="the release log: a folder or an s3:// URL"
    )
    options.add_private_key(parser, "the log's")
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Print what was appended, and what was there already."""
    result = publish(args.model, log=args.log, key=options.private_key(args.key))
    if args.json:
        terminal.print_json(result)
        return 0
    terminal.say(("PUBLISHED", "good"), f"  in {result.origin}, {entries(result.size)}")
    for label, names in (("Added", result.added), ("Already", result.already)):
        for name in names:
            views.field(label, name)
    if result.as_signed:
        text = f"Not found, and published as the system carries them: {some(result.as_signed)}."
        views.show_notes([f"{text} Publish each one itself for its later endorsements."])
    return 0
