"""`attest status`: a table of every release below some places, with no weights checked."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.cli.terminal import Style, say
from attest.core.common.codes import is_withdrawn
from attest.core.common.text import plural, printable, release_title, shorten, some, utc
from attest.core.decision.history import LOG_PASSED_OVER, REPLACED
from attest.fleet.results import Answer, Outcome, Row, Status
from attest.operations.status import Filters, status
from attest.operations.verify import VerifyRequest
from attest.passports.components import AS_SIGNED

_STYLES: dict[Outcome, Style] = {
    "allowed": "good",
    "denied": "bad",
    "error": "warn",
    "not-authentic": "bad",
}
_WORDS = {"error": "not checked", "not-authentic": "not authentic"}
_DETAILS_SHOWN, _LISTED = 3, 10


def configure(parser: ArgumentParser) -> None:
    """Take the places, whom to trust, and the filters for packages, findings and expiry."""
    parser.add_argument(
        "places",
        nargs="*",
        metavar="PATH_OR_URL",
        help="where to look (default: the deployments in the log)",
    )
    options.add_trust(parser)
    parser.add_argument(
        "--stage",
        default="production",
        help="the stage to decide for, such as production (the default) or dev",
    )
    options.add_policy(parser)
    parser.add_argument("--at", metavar="TIME", help="judge ages and expiries as of this time")
    parser.add_argument(
        "--allow-withheld",
        action="store_true",
        help="accept passports that lack the original reports",
    )
    options.add_baseline(parser)
    options.add_log(parser)
    options.add_repeated(
        parser, "--package", "NAME[==VERSION]", "list only the releases that depend on this package"
    )
    options.add_repeated(
        parser, "--finding", "ID", "list only the releases that have this flaw, by any of its names"
    )
    options.add_repeated(
        parser, "--uses", "DIGEST", "list only the releases that hold this model or descend from it"
    )
    parser.add_argument(
        "--expiring",
        type=int,
        metavar="DAYS",
        help="list only the releases with a waiver or evidence that runs out within this many days",
    )
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Print a row for each release, and exit with the highest code of any."""
    request = VerifyRequest.of(vars(args))
    filters = Filters(
        packages=args.package, findings=args.finding, expiring=args.expiring, uses=args.uses
    )
    result = status(args.places, request, filters)
    if args.json:
        terminal.print_json(result)
    else:
        _show(result, args.policy)
    return result.exit_code


def _show(result: Status, policy: str | None) -> None:
    table = [("RELEASE", "SIGNED", "PASSPORT"), *map(_cells, result.releases)]
    title, signed = (max(len(cells[column]) for cells in table) for column in (0, 1))
    lines = [f"{cells[0]:<{title}}  {cells[1]:<{signed}}  {cells[2]}" for cells in table]
    if result.releases:
        say((f"{'STATUS':<15}{lines[0]}", "dim"))
        for row, line in zip(result.releases, lines[1:], strict=True):
            _show_row(row, line)
        say()
    counts = [
        f"{n:,} {_WORDS.get(outcome, outcome)}" for outcome, n in result.outcomes.items() if n
    ]
    say((", ".join(counts) + ".", "bold"), ("  Weights were not checked.", "warn"))
    matches = [row.match for row in result.releases]
    if result.left_out or any(matches):
        unseen = sum(map(_is_only_unseen, result.releases))
        said = [f"{matches.count('yes'):,} yes", f"{matches.count('unknown') - unseen:,} unknown"]
        said += [f"{unseen:,} not seen"] * bool(unseen)
        views.field("Filter", f"{', '.join(said)}, {result.left_out:,} no (left out)")
    views.show_policy(policy)
    views.field("Judged", f"for {result.stage}, as of {utc(result.at)}")
    if result.gauges:
        views.heading("Gauges that may be stuck")
        for gauge in result.gauges[:_LISTED]:
            models = f"{gauge.models:,} of {plural(gauge.measured, 'model')}"
            say(f"  - {gauge.producer}, {shorten(gauge.name, 120)}: {gauge.reading} on {models}")
        _show_rest(len(result.gauges))
        say("    ", ("Next: ", "bold"), "Try the tool on a model that should read otherwise.")
    views.show_notes(result.notes[:_LISTED])
    _show_rest(len(result.notes))


def _is_only_unseen(row: Row) -> bool:
    return {answer.not_seen for answer in row.answers if answer.match == "unknown"} == {True}


def _show_rest(count: int, shown: int = _LISTED) -> None:
    if count > shown:
        say(f"  And {count - shown:,} more; --json lists all.")


def _cells(row: Row) -> tuple[str, str, str]:
    title = release_title(row.name, row.version) or "-"
    signed = f"{row.signed_at:%Y-%m-%d}" if row.signed_at else "-"
    return shorten(printable(title), 48), signed, row.location


def _show_row(row: Row, line: str) -> None:
    label = (
        "WITHDRAWN" if is_withdrawn(row.reasons) else _WORDS.get(row.outcome, row.outcome).upper()
    )
    remarks = [some(list(dict.fromkeys(reason.code for reason in row.reasons)), 3)]
    if row.outcome == "allowed" and row.reasons:
        remarks = [f"a protected stage would deny it: {remarks[0]}"]
    if REPLACED.name in row.note_codes:
        remarks.append("replaced by a later release")
    if LOG_PASSED_OVER.name in row.note_codes:
        remarks.append("the log was not consulted")
    if AS_SIGNED.name in row.note_codes:
        remarks.append("a component's own passport was not found")
    if row.waived:
        remarks.append(f"{len(row.waived):,} waived")
    remark = "; ".join(filter(None, remarks))
    say((f"{label:<15}", _STYLES[row.outcome]), line, (f"  [{remark}]" if remark else "", "dim"))
    if row.exit_code > 1:
        say(" " * 15, f"{row.reasons[0].message} {row.reasons[0].remedy}")
    for held in row.components:
        verdict = "weights cannot be checked" if held.verdict == "hosted" else held.verdict
        style: Style = "dim" if held.verdict == "holds" else "warn"
        say(" " * (15 + 2 * held.depth), f"- {held.name}: {held.release}  ", (verdict, style))
    for text in row.threads[:_DETAILS_SHOWN]:
        say(" " * 15, shorten(text))
    _show_rest(len(row.threads), _DETAILS_SHOWN)
    for answer in row.answers:
        say(" " * 15, (_lead(answer), "warn"), _details(answer))


def _lead(answer: Answer) -> str:
    if answer.not_seen:
        return "Finding not seen: "
    if answer.match == "unknown":
        return f"{answer.filter.capitalize()} UNKNOWN: "
    if answer.filter == "expiring":
        return f"Expires {utc(answer.when)}: " if answer.when else "Expired: "
    return f"{answer.filter.capitalize()}: "


def _details(answer: Answer) -> str:
    if answer.not_seen:
        return "; ".join(map(shorten, answer.details))
    left = len(answer.details) - _DETAILS_SHOWN
    shown = "; ".join(shorten(text).rstrip(".") for text in answer.details[:_DETAILS_SHOWN])
    return shown + (f"; and {left:,} more" if left > 0 else "")
