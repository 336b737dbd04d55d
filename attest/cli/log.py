"""`attest log`: start a release log, keep it fresh, rotate its key, cosign it or read it."""

from argparse import ArgumentParser, Namespace
from datetime import timedelta

from attest.cli import options, terminal, views
from attest.core.common.text import parse_time, plural, utc
from attest.log.notes import Checkpoint, entries
from attest.operations import log_keeping
from attest.operations.log_show import ShownLog, show_log

_ACTIONS = {
    "init": "start a log in a folder or at s3://",
    "refresh": "append a heartbeat, so that the log does not go stale",
    "rotate": "hand the log to a new key",
    "cosign": "as a second party, sign that the log has only grown",
}


def configure(parser: ArgumentParser) -> None:
    """Add each action, with flags of its own."""
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        action.add_argument("log", metavar="LOG", help="the release log: a folder or an s3:// URL")
        options.add_private_key(action, "the cosigner's" if name == "cosign" else "the log's")
    init, rotate, cosign = (actions.choices[name] for name in ("init", "rotate", "cosign"))
    init.add_argument("--origin", metavar="NAME", help="the log's unique name (default: random)")
    init.add_argument(
        "--max-age-hours",
        type=int,
        default=log_keeping.DEFAULT_HOURS,
        metavar="N",
        help="how long the log stays fresh after an entry (default: a week)",
    )
    rotate.add_argument("--new-key", required=True, metavar="KEY", help="the new private key")
    cosign.add_argument("--log-key", required=True, metavar="KEY.pub", help="the log's public key")

    summary = "print a release's history, or what a deployment ran"
    show = actions.add_parser("show", help=summary, description=summary, allow_abbrev=False)
    show.add_argument(
        "log",
        nargs="?",
        metavar="LOG",
        help="the release log: a folder, or an s3:// or https:// URL",
    )
    show.add_argument(
        "release",
        nargs="?",
        metavar="RELEASE",
        help="the release whose history to print: a model, a name or a digest",
    )
    show.add_argument("--log-key", metavar="KEY.pub", help="check the log against this key")
    show.add_argument("--deployment", metavar="NAME", help="print what this deployment ran")
    show.add_argument("--at", metavar="TIME", help="answer as of this time (default: now)")
    options.add_policy(show)
    options.add_json(show)


def run(args: Namespace) -> int:
    """Carry out the chosen action."""
    if args.action == "show":
        at = None if args.at is None else parse_time(args.at, "--at")
        shown = show_log(args.log, args.log_key, args.policy, args.release, args.deployment, at)
        if args.json:
            terminal.print_json(shown)
        else:
            _show(shown)
        return 0
    key = options.private_key(args.key)
    if args.action == "cosign":
        _done("COSIGNED", log_keeping.cosign(args.log, key, args.log_key))
        return 0
    writer = log_keeping.open_writer(args.log, key)
    if args.action == "init":
        checkpoint = log_keeping.start(writer, args.origin, args.max_age_hours)
        _done("STARTED", checkpoint, timedelta(hours=args.max_age_hours))
    elif args.action == "rotate":
        writer = log_keeping.rotate(writer, options.private_key(args.new_key))
        _done("ROTATED", *log_keeping.refresh(writer))
        terminal.say("  Verifiers that have the old key follow this. Give new ones the new key.")
    else:
        _done("REFRESHED", *log_keeping.refresh(writer))
    return 0


def _done(word: str, checkpoint: Checkpoint, max_age: timedelta | None = None) -> None:
    terminal.say((word, "good"), f"  {checkpoint.origin}, {entries(checkpoint.size)}")
    if max_age:
        hours = max_age // timedelta(hours=1)
        # This leaves time to notice a refresh that failed.
        often = plural(hours // 7, "hour") if hours >= 7 else plural(hours * 60 // 7, "minute")
        terminal.say(
            f"  Verifiers stop {plural(hours, 'hour')} after the last entry, "
            f"so run `attest log refresh` every {often}."
        )


def _show(log: ShownLog) -> None:
    terminal.say(
        ("VERIFIED", "good") if log.verified else ("UNVERIFIED", "warn"),
        f"  {log.origin}, {entries(log.size)}",
        "" if log.verified else "; pass --log-key to check it",
        ("  (stale: later news may be missing)" * log.stale, "warn"),
    )
    views.field("Key", log.key)
    views.field("Written", f"{utc(log.time)}, fresh until {utc(log.fresh_until)}")
    terminal.say()
    for event in log.events:
        place = f"  {event.position:>6}  {utc(event.time)}  "
        terminal.say((place, "dim"), (f"{event.type:<12}", "bold"), event.text)
