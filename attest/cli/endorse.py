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
    options.add_repeated(parser, "--evidence", "FILE", "add this report as later evidence")
    options.add_repeated(
        parser, "--document", "FILE", "add this document, which attest stores and does not read"
    )
    parser.add_argument("--title", help="the document's title (default: its file's name)")
    options.add_declarations(parser)
    options.add_repeated(
        parser, "--supersedes", "DIGEST", "the earlier evidence that the new report replaces"
    )
    parser.add_argument(
        "--retests",
        metavar="DIGEST",
        help="the signed evidence whose items the new report runs again",
    )
    parser.add_argument(
        "--seed", metavar="TEXT", help="the seed that `attest sample` used, if it ran elsewhere"
    )
    parser.add_argument("--n", type=int, metavar="N", help="how many items `attest sample` drew")
    parser.add_argument(
        "--provision",
        action="append",
        default=[],
        choices=PROVISIONS,
        metavar="ID",
        help="an AI Act provision that it is offered or reviewed for, such as '55(1)(a)'; "
        "may be repeated",
    )
    parser.add_argument(
        "--risk",
        action="append",
        default=[],
        choices=get_args(Risk),
        help="a systemic risk that the evidence tests, so that higher is worse; may be repeated",
    )
    parser.add_argument(
        "--phase",
        choices=get_args(Phase),
        help="with --risk, mark the result as measured before mitigation, so that no limit "
        "judges it",
    )
    parser.add_argument(
        "--point",
        action="append",
        default=[],
        choices=get_args(Point),
        metavar="ID",
        help="a point of the technical file that it answers, such as 'IV.2(b)'; may be repeated",
    )
    options.add_repeated(
        parser, "--reviewed", "FILE", "record that you have reviewed this document of the passport"
    )
    parser.add_argument(
        "--person", metavar="NAME", help="who reviewed the document; give --role too"
    )
    parser.add_argument("--sign-off", metavar="PERSON", help="sign off in this person's name")
    parser.add_argument("--role", help="that person's role, such as 'Head of Model Risk'")
    parser.add_argument("--scope", help="what the sign-off covers")
    parser.add_argument("--refuse", metavar="PERSON", help="refuse the release, with --role")
    parser.add_argument(
        "--reason", metavar="TEXT", help="why the release is refused, or the refusal is lifted"
    )
    parser.add_argument("--lift", metavar="DIGEST", help="end a refusal that you signed")
    options.add_repeated(
        parser,
        "--waive",
        "ID",
        "waive the reasons that have this id, or concern this file, sha256:DIGEST or CVE id",
    )
    parser.add_argument("--justification", metavar="TEXT", help="why the reason can be waived")
    parser.add_argument("--expires", metavar="TIME", help="when the waiver ends")
    parser.add_argument(
        "--add",
        metavar="REPLY",
        help="add a reply that someone sent you to the passport, which needs no key",
    )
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
