from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.cli.verify import show_decision
from attest.operations.report import open_sealer, write_report
from attest.operations.verify import VerifyRequest
from attest.signing.choosing import from_command_line


def configure(parser: ArgumentParser) -> None:
    options.add_verifying(parser)
    parser.add_argument(
        "--out", required=True, metavar="FILE", help="a .pdf, .html, .md, .json or .cdx.json file"
    )
    parser.add_argument("--templates", metavar="DIR", help="templates that override the built-in")
    parser.add_argument(
        "--withhold-originals",
        action="store_true",
        help="attach the passport to the PDF without the original reports and documents",
    )
    group = parser.add_argument_group("sealing a PDF")
    group.add_argument("--seal", metavar="KEY", help="seal it with this private key file or URI")
    group.add_argument(
        "--seal-cert", metavar="CERT", help="that key's certificate chain (default: self-issued)"
    )
    group.add_argument("--tsa", metavar="URL", help="get an RFC 3161 timestamp for the seal here")


def run(args: Namespace) -> int:
    seal = from_command_line(args.seal)
    sealer = open_sealer(args.out, seal, args.seal_cert, args.tsa, terminal.ask_password)
    with terminal.progress_bar() as progress:
        written = write_report(
            VerifyRequest.of(vars(args)),
            args.out,
            args.templates,
            args.withhold_originals,
            progress,
            sealer,
        )
    result = written.verification
    show_decision(result, args.policy)
    if result.source:
        views.field("Source", result.source)
    views.field("Report", written.path)
    views.field("SHA-256", written.sha256)
    same = "the same bytes under the seal" if sealer else "the same bytes"
    views.field("As of", f"{result.at.isoformat()} (pass this as --at for {same})")
    views.show_notes(
        [
            *(notice.text for notice in written.notices),
            *result.notes,
            *written.notes,
        ]
    )
    return 0
