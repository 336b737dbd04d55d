"""`attest incident`: record a serious incident and its updates, and show what is due."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, threads
from attest.core.formats.replies import CATEGORIES, Detail
from attest.operations.incident import IncidentRequest, sign_incident

_STEPS = {
    "record": "record a serious incident; no authority is notified",
    "update": "add details, or say that you sent a report",
    "resolve": "say that it is resolved",
    "final": "say that you sent the final report",
    "show": "print each incident, with what is due and overdue",
}
_DETAILS: dict[Detail, str] = {
    "dates": "when it began and ended",
    "harm": "the harm, and who suffered it",
    "events": "the chain of events that led to it",
    "material": "what material shows the model's part in it",
    "response": "what you did, or will do",
    "recommendation": "what you recommend that the authorities do",
    "root-cause": "the analysis of its cause",
    "patterns": "related patterns and near misses",
}


def configure(parser: ArgumentParser) -> None:
    """Add each step, with flags of its own."""
    steps = threads.add_steps(parser, _STEPS, "incident")
    steps["record"].add_argument("--title", required=True, help="a short name, which is public")
    for name in ("record", "update"):
        steps[name].add_argument(
            "--category",
            required=name == "record",
            choices=CATEGORIES,
            metavar="HARM",
            help=f"the kind of harm: {', '.join(CATEGORIES)}",
        )
        steps[name].add_argument(
            "--aware", required=name == "record", metavar="DATE", help="the day you learnt of it"
        )
    steps["resolve"].add_argument(
        "--resolved", metavar="DATE", help="the day on which it was resolved (default: today)"
    )
    for name, step in steps.items():
        if name != "show":
            summary = "the day on which you sent a report to the authority"
            step.add_argument("--reported", required=name == "final", metavar="DATE", help=summary)
            for detail, summary in _DETAILS.items():
                step.add_argument(f"--{detail}", dest=detail, metavar="TEXT", help=summary)
        summary = "where the details are kept (default: MODEL.private)"
        step.add_argument("--private", metavar="DIR", help=summary)
    threads.add_common(steps)


def run(args: Namespace) -> int:
    """Sign the step, or print the incidents."""
    if args.step == "show":
        return threads.show_all(args)
    details = {name: text for name in _DETAILS if (text := getattr(args, name)) is not None}
    request = IncidentRequest.of(vars(args), signing=options.signing_options(args), details=details)
    return threads.show_signed(sign_incident(request), args)
