"""`attest show`: print what a passport says of itself, without verifying it."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from attest.cli import options, terminal, views
from attest.core.common.text import release_title, utc
from attest.operations.show import show
from attest.passports.receipts import ShownReceipt, receipt_at


def configure(parser: ArgumentParser) -> None:
    """Take a model, a passport or a receipt. No key is needed."""
    options.add_located_model(parser, urls=True)
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Print the passport, marked as unverified."""
    if args.model and not args.passport and (found := receipt_at(Path(args.model))):
        (terminal.print_json if args.json else _show_receipt)(found[1])
        return 0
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


def _show_receipt(receipt: ShownReceipt) -> None:
    title = release_title(receipt.name, receipt.version)
    terminal.say(("UNVERIFIED", "warn"), f"  a receipt for {title}, as it describes itself")
    views.field("Result", f"{receipt.result}: {receipt.decision} in {receipt.stage}")
    for label, value in (
        ("Deployed", receipt.deployment),
        ("Reasons", ", ".join(receipt.reasons)),
        ("Hosted", ", ".join(f"{one} (weights cannot be checked)" for one in receipt.hosted)),
        ("Issued", utc(receipt.issued)),
        ("Model", receipt.model_digest),
        ("Passport", receipt.passport_digest),
        ("Policy", receipt.policy_digest),
        ("Signer", receipt.signer.label),
    ):
        if value:
            views.field(label, value)
