"""`attest endorse`: add evidence, a document, a review, a sign-off, a refusal or a waiver."""

from argparse import ArgumentParser, Namespace
from typing import get_args

from attest.cli import options, terminal, threads, views
from attest.core.formats.release import Phase
from attest.core.formats.release_file import PROVISIONS, Point, Risk, declared
from attest.operations.endorse import EndorseRequest, endorse


def configure(parser: ArgumentParser) -> None:
    """Take the passport, the signer, and the flags of each kind of endorsement."""
    options.add_located_model(parser)
    options.add_skip_model(parser)
    options.add_repeated(parser, "--evidence", "FILE", "later evidence")
    options.add_repeated(parser, "--document", "FILE", "a later document, which is kept unread")
    parser.add_argument("--title", help="the document's title (default: its file's name)")
    options.add_declarations(parser)
    options.add_repeated(parser, "--supersedes", "DIGEST", "the evidence that it replaces")
    parser.add_argument(
        "--retests", metavar="DIGEST", help="the signed evidence whose items it runs again"
    )
    parser.add_argument("--seed", metavar="TEXT", help="that of `attest sample`, if run elsewhere")
    parser.add_argument("--n", type=int, metavar="N", help="the number of items that it drew")
    parser.add_argument(
        "--provision",
        action="append",
        default=[],
        choices=PROVISIONS,
        metavar="ID",
        help="an AI Act provision that it is offered or reviewed for, such as '55(1)(a)'; repeats",
    )
    parser.add_argument(
        "--risk",
        action="append",
        default=[],
        choices=get_args(Risk),
        help="a systemic risk that the evidence tests, so that higher is worse; repeats",
    )
    parser.add_argument(
        "--phase", choices=get_args(Phase), help="with --risk: no limit judges this result"
    )
    parser.add_argument(
        "--point",
        action="append",
        default=[],
        choices=get_args(Point),
        metavar="ID",
        help="a point of the technical file that it answers, such as 'IV.2(b)'; repeats",
    )
    options.add_repeated(
        parser, "--reviewed", "FILE", "a passport's document that you have reviewed"
    )
    parser.add_argument("--person", metavar="NAME", help="who reviewed it, with --role")
    parser.add_argument("--sign-off", metavar="PERSON", help="sign off in this person's name")
    parser.add_argument("--role", help="that person's role, such as 'Head of Model Risk'")
    parser.add_argument("--scope", help="what the sign-off covers")
    parser.add_argument("--refuse", metavar="PERSON", help="refuse the release, with --role")
    parser.add_argument("--reason", metavar="TEXT", help="why it is refused, or lifted")
    parser.add_argument("--lift", metavar="DIGEST", help="end a refusal of your own")
    options.add_repeated(
        parser, "--waive", "ID", "a reason's id, a file, sha256:DIGEST or a CVE id"
    )
    parser.add_argument("--justification", metavar="TEXT", help="why it can be waived")
    parser.add_argument("--expires", metavar="TIME", help="when the waiver ends")
    parser.add_argument("--add", metavar="REPLY", help="take in someone's reply; needs no key")
    threads.add_out(parser)
    options.add_privacy(parser)
    options.add_policy(parser)
    options.add_baseline(parser)
    options.add_log(parser, "find what to waive or lift in this release log too")
    options.add_jobs(parser)
    options.add_json(parser)
    options.add_signing(parser)


def run(args: Namespace) -> int:
    """Sign the endorsement, and print what was written."""
    offer = declared(
        args.model_name,
        args.samples,
        args.provision,
        args.by,
        dataset=args.dataset,
        risks=args.risk,
        phase=args.phase,
    ).model_copy(update={"points": tuple(args.point)})
    request = EndorseRequest.of(vars(args), signing=options.signing_options(args), offer=offer)
    with terminal.progress_bar() as progress:
        result = endorse(request, progress)
    if args.json:
        terminal.print_json(result)
        return 0
    style: terminal.Style = "bad" if args.refuse else "good"
    word = "REFUSED" if args.refuse else "ADDED" if args.add else "ENDORSED"
    terminal.say((word, style), f"  passport {result.passport_digest}")
    for path in result.paths:
        views.field("Written", path)
    views.show_policy(args.policy)
    terminal.say()
    for item in result.endorsements:
        views.show_endorsement(item.model_copy(update={"note": ""}))
        if item.waiver:
            terminal.say(" " * 15, ("Waives: ", "warn"), item.waiver.message)
    views.show_judged(result.evidence)
    views.show_notes([*result.notes, result.endorsement.note])
    return 0
