"""What `attest incident` and `attest finding` share: their flags, and how a thread is printed."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from attest.cli import options, terminal, views
from attest.cli.terminal import say
from attest.core.common.text import utc
from attest.core.decision.results import Endorsed, FindingItem, IncidentItem
from attest.operations.threads import Threads, show_threads
from attest.operations.verify import VerifyRequest

_INDENT = " " * 15


def add_steps(
    parser: ArgumentParser, summaries: Mapping[str, str], what: str
) -> dict[str, ArgumentParser]:
    """Add each step that signs, the first of which opens a thread, and then `show`."""
    actions = parser.add_subparsers(dest="step", metavar="ACTION", required=True)
    steps: dict[str, ArgumentParser] = {}
    for name, summary in summaries.items():
        step = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        step.add_argument("model", nargs="?", metavar="MODEL", help="the model, or its PDF report")
        if steps and name != "show":
            step.add_argument("--id", required=True, help=f"the start of the {what}'s id")
        steps[name] = step
    return steps


def add_common(steps: Mapping[str, ArgumentParser]) -> None:
    """Add the flags that follow each step's own."""
    for name, step in steps.items():
        options.add_passport(step)
        options.add_policy(step)
        options.add_log(step, "also look in this release log")
        options.add_json(step)
        if name == "show":
            options.add_trust(step)
            step.add_argument("--at", metavar="TIME", help="judge deadlines as of this time")
        else:
            add_out(step)
            options.add_signing(step)


def add_out(parser: ArgumentParser) -> None:
    """Add --out, for a command that may be given a PDF as its passport."""
    summary = "for a PDF or a ZIP, the reply to write or add to (default: NAME.reply.zip beside it)"
    parser.add_argument("--out", metavar="FILE", help=summary)


def show_signed(result: Endorsed, args: Namespace) -> int:
    """Print a step that was just signed, and where its thread now stands."""
    if args.json:
        terminal.print_json(result)
        return 0
    say(("RECORDED", "good"), f"  passport {result.passport_digest}")
    views.field("Written", result.path)
    say()
    if result.incident:
        _show_incident(result.incident, {})
    if result.finding:
        _show_finding(result.finding)
    views.show_notes([*result.notes, result.endorsement.note])
    return 0


def show_all(args: Namespace) -> int:
    """Print a release's incidents, or its findings."""
    result = show_threads(VerifyRequest.of(vars(args)), getattr(args, "private", None))
    if args.json:
        terminal.print_json(result)
    else:
        _show_threads(result, args.command)
    return 0


def _show_threads(result: Threads, what: str) -> None:
    say((f"{what.upper()}S", "bold"), f"  {result.title}, as of {utc(result.at)}")
    found = result.incidents if what == "incident" else result.findings
    for thread in found:
        say()
        if isinstance(thread, IncidentItem):
            _show_incident(thread, result.details.get(thread.id, {}))
        else:
            _show_finding(thread)
        if not thread.verified:
            say(_INDENT, ("Unverified: ", "warn"), "no --key or --policy trusts its signer.")
    if not found:
        say("  None is recorded in this passport.")
    for text in result.elsewhere:
        say()
        say("  ", ("Also: ", "warn"), text)
    notes = ["No log was consulted, so this is only what this copy holds."] * (not result.logged)
    views.show_notes([*notes, *["attest notifies no authority."] * (what == "incident")])


def _show_incident(incident: IncidentItem, details: Mapping[str, str]) -> None:
    state: terminal.Style = "bad" if incident.state == "open" else "bold"
    say(
        (f"  {incident.state.upper():<13}", state),
        (incident.title, "bold"),
        f"  id {incident.id[:12]}",
    )
    resolved = f"; resolved on {incident.resolved}" * bool(incident.resolved)
    say(_INDENT, f"{', '.join(incident.categories)}; known since {incident.aware}{resolved}")
    for deadline in incident.deadlines:
        word = "OVERDUE: " if deadline.overdue else "Late: " if deadline.missed else ""
        say(_INDENT, (word, "bad"), deadline.summary)
    if incident.blank:
        say(_INDENT, ("Still blank: ", "warn"), ", ".join(f"--{name}" for name in incident.blank))
    for name, text in details.items():
        say(_INDENT, (f"{name}: ", "dim"), text)
    for item in incident.statements:
        void = f" Does not count. {item.note}" * (incident.verified and not item.counts)
        step = item.incident.step if item.incident else ""
        say(_INDENT, (f"{step}: {item.signer.label}, {item.time.label}", "dim"), (void, "warn"))


def _show_finding(finding: FindingItem) -> None:
    state: terminal.Style = "bold" if finding.state == "closed" else "bad"
    about = [finding.provision, finding.evidence and f"record {finding.evidence[:12]}"]
    say((f"  {finding.state.upper():<13}", state), f"{finding.person}: {finding.text}")
    said = (f"id {finding.id[:12]}", *about, finding.signer.label, finding.time.label)
    say(_INDENT, ("; ".join(filter(None, said)), "dim"))
    for reply in finding.replies:
        say(_INDENT, reply.summary)
        void = f" Does not count. {reply.note}" * (finding.verified and not reply.counts)
        say(_INDENT, (f"{reply.signer.label}, {reply.time.label}", "dim"), (void, "warn"))
