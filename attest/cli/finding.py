"""`attest finding`: raise a point about a release, answer it, and close it."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, threads
from attest.operations.finding import FindingRequest, sign_finding

_STEPS = {
    "raise": "raise a point about a release",
    "answer": "answer it, as the provider",
    "close": "close a finding of your own",
    "show": "print each finding with its replies",
}


def configure(parser: ArgumentParser) -> None:
    """Add each step, with flags of its own."""
    steps = threads.add_steps(parser, _STEPS, "finding")
    for name in ("raise", "answer", "close"):
        steps[name].add_argument(
            "--person", required=True, metavar="NAME", help="the name of the person who says it"
        )
        steps[name].add_argument("--text", required=True, help="what they say, which is public")
    first = steps["raise"]
    first.add_argument("--provision", metavar="ID", help="the provision that it is about")
    first.add_argument("--evidence", metavar="NAME", help="the evidence, by file name or digest")
    threads.add_common(steps)


def run(args: Namespace) -> int:
    """Sign the step, or print the findings."""
    if args.step == "show":
        return threads.show_all(args)
    request = FindingRequest.of(vars(args), signing=options.signing_options(args))
    return threads.show_signed(sign_finding(request), args)
