"""`attest show`: print what a passport says of itself, without verifying it."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.operations.show import show


def configure(parser: ArgumentParser) -> None:
    """Take a model or a passport. No key is needed."""
    options.add_located_model(parser, urls=True)
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Print the passport, marked as unverified."""
    result = show(args.model, passport=args.passport)
    if args.json:
        terminal.print_json(result)
        return 0
    terminal.say(("UNVERIFIED", "warn"), f"  {views.title(result)}, as its passport describes it")
    release = result.release
    for label, value in (
        ("Provider", release.provider),
        ("Purpose", release.intended_purpose),
        ("Base", release.base_model),
    ):
        if value:
            views.field(label, value)
    views.show_passport(result, "NOT CHECKED")
    views.show_notes([*result.notes, "Verdicts are under the default policy."])
    return 0
