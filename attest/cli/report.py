"""`attest report`: verify a model, and write its audit report."""

from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.operations.report import open_sealer, write_report
from attest.operations.verify import VerifyRequest
from attest.signing.choosing import from_command_line


def configure(parser: ArgumentParser) -> None:
    """Take the flags that decide as in `verify`, the file to write, and a key to seal it."""
    options.add_verifying(parser)
    parser.add_argument(
        "--out",
        required=True,
        metavar="FILE",
        help="write the report here, in the format that its name ends in: .pdf, .html, .md, .docx, "
        ".xlsx, .json, .cdx.json or .oscal.json",
    )
    parser.add_argument(
        "--templates",
        metavar="DIR",
        help="a folder of templates that take the place of the built-in ones",
    )
    parser.add_argument(
        "--originals",
        metavar="DIR",
        help="the folder that holds the private originals (default: where `attest sign` put them)",
    )
    parser.add_argument(
        "--publish-originals", action="store_true", help="attach private originals to the PDF too"
    )
    parser.add_argument(
        "--withhold-originals",
        action="store_true",
        help="attach the passport to the PDF without the original reports and documents",
    )
    parser.add_argument(
        "--seal", metavar="KEY", help="seal the PDF with this private key, as a file or a URI"
    )
    parser.add_argument(
        "--seal-cert", metavar="CERT", help="that key's certificate chain (default: self-issued)"
    )
    parser.add_argument(
        "--tsa", metavar="URL", help="get an RFC 3161 timestamp for the seal from this authority"
    )


def run(args: Namespace) -> int:
    """Write the report. A denied model gets one too, so that is exit 0."""
    seal = from_command_line(args.seal)
    sealer = open_sealer(
        args.out, key=seal, certificate=args.seal_cert, tsa=args.tsa, password=terminal.ask_password
    )
    with terminal.progress_bar() as progress:
        written = write_report(
            VerifyRequest.of(vars(args)),
            args.out,
            templates=args.templates,
            withhold_originals=args.withhold_originals,
            originals=args.originals,
            publish_originals=args.publish_originals,
            progress=progress,
            sealer=sealer,
        )
    result = written.verification
    views.show_decision(result, args.policy)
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
