"""`attest diff`: what changed between two releases, as their unverified passports say."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from attest.cli import options, terminal, views
from attest.core.common.text import plural, release_title, shorten
from attest.fleet.difference import Change, Difference, Setback
from attest.operations.pairing import diff_with_items
from attest.operations.show import UNVERIFIED

_ROWS_SHOWN = 20


def configure(parser: ArgumentParser) -> None:
    """Take the two releases, and the policy under which both are judged."""
    parser.add_argument(
        "a", metavar="A", help="the earlier release: a model, a passport, a PDF report or a URL"
    )
    parser.add_argument("b", metavar="B", help="the later release, in any of those forms")
    options.add_policy(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Print the differences. They never change the exit code."""
    result = diff_with_items(args.a, args.b, args.policy)
    if args.json:
        terminal.print_json(result)
    else:
        _show(result)
    return 0


def _show(result: Difference) -> None:
    terminal.say(("UNVERIFIED", "warn"), "  two releases, as their passports describe them")
    for label, side in (("A", result.a), ("B", result.b)):
        name = release_title(side.name, side.version)
        views.field(label, f"{name}, passport {side.passport_digest[:12]}")
    if result.b_descends_from_a:
        views.field("Lineage", "B names A as its parent")

    if result.worse:
        views.heading("Worse in B, worst first")
        _rows([_setback(setback) for setback in result.worse], 2)
    if result.paired:
        views.heading("Item by item")
        views.show_paired(result.paired, "  ")
    files = result.files
    views.heading("Files")
    for label in ("changed", "added", "removed"):
        _rows([f"{label:<8} {name}" for name in getattr(files, label)], 2)
    terminal.say(f"  {plural(files.unchanged, 'file')} unchanged")
    if result.release:
        views.heading("Release description")
        _rows([_change(change) for change in result.release], 2)
    if result.components:
        views.heading("Components")
        _show_components(result, 2)
    views.heading("Evidence")
    _show_evidence(result, 2)
    if not result.evidence:
        terminal.say("  The same in both.")
    views.show_notes([UNVERIFIED.meaning])


def _show_components(result: Difference, indent: int) -> None:
    for part in result.components:
        terminal.say(" " * indent, (part.name, "bold"), f"  {part.summary}")
        if inner := part.difference:
            _rows([f"worse: {_setback(setback)}" for setback in inner.worse], indent + 4)
            _show_evidence(inner, indent + 4)
            _show_components(inner, indent + 4)


def _show_evidence(result: Difference, indent: int) -> None:
    for piece in result.evidence:
        verdicts = f"{piece.before or 'absent'} -> {piece.after or 'absent'}"
        basis = " -> ".join(dict.fromkeys(filter(None, (piece.basis_before, piece.basis_after))))
        said = f"  {piece.file}: {verdicts}; basis: {basis}"
        terminal.say(" " * indent, (piece.kind, "bold"), said)
        _rows([_change(change) for change in piece.metrics], indent + 4)


def _setback(setback: Setback) -> str:
    before, after = ("absent" if side is None else side for side in (setback.before, setback.after))
    row = _change(Change(name=f"{setback.kind}  {setback.name}", before=before, after=after))
    return f"{row} ({'; '.join(setback.unlike)})" if setback.unlike else row


def _change(change: Change) -> str:
    def shown(value: object) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(shown, value))}]"
        text = f"{value:.6g}" if isinstance(value, float) else shorten(str(value), 64)
        return "none" if value is None else text

    return f"{change.name}: {shown(change.before)} -> {shown(change.after)}"


def _rows(rows: Sequence[str], indent: int) -> None:
    for row in rows[:_ROWS_SHOWN]:
        terminal.say(" " * indent, row)
    if len(rows) > _ROWS_SHOWN:
        terminal.say(" " * indent, f"And {len(rows) - _ROWS_SHOWN:,} more; --json lists all.")
