"""Groups of flags that several commands share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from attest.cli import terminal
from attest.core.common.errors import InputError
from attest.disk.settings import BUILT_IN, may_be_policy
from attest.signing.choosing import SigningOptions, from_command_line, open_key
from attest.signing.signing_key import SigningKey
from attest.sources.urls import SCHEME_LIST

_KEYLESS_NOTICE = (
    "Keyless signing puts your identity (an e-mail address, or a workflow with its repository and "
    "commit), the time and the statement's digest in a transparency log, for good. The log is "
    "public unless --trust-config names a private one. A Rekor v1 log is also sent the statement: "
    "the release description, digests, names of evidence files, the text of a sign-off, waiver or "
    "plan, and with --oms every file's name. Weights and reports are never sent."
)
_KEY_HELP = (
    "sign with this private key: a file, or a URI that starts with env://, hashivault://, "
    "awskms:// or pkcs11:, or with gcpkms:// or azurekms://, which are untested against the real "
    "services"
)


def add_json(parser: ArgumentParser) -> None:
    """Add --json, for a command that can print its result as JSON."""
    parser.add_argument("--json", action="store_true", help="print the result as one JSON document")


def add_verbose(parser: ArgumentParser) -> None:
    """Add --verbose, for a command that sums up an allowed release."""
    parser.add_argument(
        "--verbose", action="store_true", help="print each result, endorsement and note in full"
    )


def add_policy(parser: ArgumentParser) -> None:
    """Add --policy. Without it the built-in policy applies."""
    parser.add_argument(
        "--policy",
        metavar="FILE",
        help=f"judge by this policy.toml, or by `{BUILT_IN}`, which is the default",
    )


def has_unread_policy(args: Namespace) -> bool:
    """Whether a command that takes --policy was given none, though policy.toml is here."""
    is_named = getattr(args, "policy", "") is not None or getattr(args, "as_reported", False)
    return not is_named and may_be_policy(Path("policy.toml"))


def check_unread_policy(args: Namespace) -> None:
    """Stop a decision that would pass over a policy here. That may have come with the model, so
    it is never read unasked."""
    # Without a stage, `sign` decides nothing, and says so where it names its policy.
    if not has_unread_policy(args) or (args.command == "sign" and args.stage is None):
        return
    cause = "policy.toml is here, and no --policy is given."
    fix = f"Pass --policy policy.toml to use it, or --policy {BUILT_IN} for the default."
    undeciding = ("diff", "endorse", "finding", "incident", "log")
    if not (args.command in undeciding or getattr(args, "rollouts", None)):
        raise InputError(cause, fix)
    terminal.say(("Warning: ", "warn"), f"{cause} {fix}", error=True)


def add_baseline(parser: ArgumentParser) -> None:
    """Add --baseline, which names the release to compare with."""
    parser.add_argument(
        "--baseline",
        metavar="PREVIOUS",
        help="compare with this earlier release, as a model or its passport; or `none` for a"
        " first release",
    )


def add_log(parser: ArgumentParser, summary: str = "consult this release log") -> None:
    """Add --log and --log-key, which take the place of the policy's."""
    parser.add_argument(
        "--log",
        metavar="LOG",
        help=f"{summary}, at a folder or an s3:// or https:// URL; or `none` to use no log",
    )
    parser.add_argument("--log-key", metavar="KEY.pub", help="the log's public key")


def add_private_key(parser: ArgumentParser, whose: str, required: bool = True) -> None:
    """Add --key, for a command that signs with a key and never keyless."""
    summary = f"{whose} private key: a file or a URI, as for `attest sign`"
    parser.add_argument("--key", required=required, metavar="KEY", help=summary)


def private_key(given: str) -> SigningKey:
    """The key that a flag names."""
    return open_key(from_command_line(given) or "", terminal.ask_password)


def add_jobs(parser: ArgumentParser) -> None:
    """Add --jobs, for a command that hashes a model."""
    parser.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="how many threads hash the files (default: one for each core)",
    )


def add_exclude(parser: ArgumentParser) -> None:
    """Add --exclude, for a command that decides which files make up a model."""
    add_repeated(parser, "--exclude", "GLOB", "leave the files that match out of the model")


def add_declarations(parser: ArgumentParser) -> None:
    """Add the flags that declare what a report leaves unsaid."""
    add_repeated(
        parser, "--model-name", "NAME", "another name by which a report calls these weights"
    )
    parser.add_argument(
        "--samples", type=int, metavar="N", help="the number of samples, if a report gives none"
    )
    add_repeated(parser, "--by", "COLUMN", "also score predictions by this column's groups")
    parser.add_argument(
        "--dataset", metavar="NAME", help="the declared data set that the reports were measured on"
    )


def add_privacy(parser: ArgumentParser) -> None:
    """Add the flags that say what becomes of originals that may hold private text."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--private", metavar="DIR", help="where to keep private originals (default: MODEL.private)"
    )
    group.add_argument(
        "--publish-originals",
        action="store_true",
        help="ship every original, with any prompts, replies, rows, hosts and home paths",
    )


def add_repeated(parser: ArgumentParser, flag: str, metavar: str, summary: str) -> None:
    """Add a flag that may be given several times, and whose values make a list."""
    parser.add_argument(
        flag, action="append", default=[], metavar=metavar, help=f"{summary}; may be repeated"
    )


def add_located_model(parser: ArgumentParser, urls: bool = False) -> None:
    """Add MODEL and --passport, either of which can locate a passport."""
    places = f"folder, file or URL ({SCHEME_LIST})" if urls else "folder or file"
    parser.add_argument("model", nargs="?", metavar="MODEL", help=f"the model's {places}")
    add_passport(parser)


def add_passport(parser: ArgumentParser) -> None:
    """Add --passport, for a passport that does not lie with its model."""
    parser.add_argument(
        "--passport",
        metavar="PATH",
        help="the passport's folder, a ZIP of it, or a PDF report that carries it (default: the "
        "one that lies with the model)",
    )


def add_skip_model(parser: ArgumentParser) -> None:
    """Add --skip-model, for a command that can work on a passport alone."""
    parser.add_argument(
        "--skip-model",
        action="store_true",
        help="work on the passport alone, and do not check the weights",
    )


def add_signing(parser: ArgumentParser) -> None:
    """Add the flags that choose a signer, which `signing_options` reads."""
    parser.add_argument("--key", metavar="KEY", help=_KEY_HELP)
    parser.add_argument(
        "--sigstore",
        action="store_true",
        help="sign through Sigstore with your identity, in place of a key",
    )
    parser.add_argument(
        "--identity-token",
        metavar="JWT",
        help="the OIDC token for --sigstore (default: SIGSTORE_ID_TOKEN, the CI's own "
        "credentials, then a browser)",
    )
    parser.add_argument(
        "--trust-config", metavar="FILE", help="the trust configuration of a private Sigstore"
    )
    parser.add_argument(
        "--tsa", metavar="URL", help="get an RFC 3161 timestamp from this authority"
    )


def signing_options(args: Namespace) -> SigningOptions:
    """Who signs, by the flags. Keyless signing first prints what it will make public."""
    if args.sigstore and args.key is None:
        terminal.say(_KEYLESS_NOTICE, error=True)
    return SigningOptions(
        key=from_command_line(args.key),
        password=terminal.ask_password,
        sigstore=args.sigstore,
        identity_token=args.identity_token,
        trust_config=args.trust_config,
        tsa=args.tsa,
    )


def add_roots(parser: ArgumentParser) -> None:
    """Add the roots against which keyless signatures and timestamps are checked."""
    parser.add_argument(
        "--trusted-root",
        metavar="FILE",
        help="check keyless signatures against this Sigstore trusted root (default: the "
        "public one)",
    )
    add_repeated(parser, "--tsa-root", "FILE", "check timestamps against this certificate")


def add_verifying(parser: ArgumentParser) -> None:
    """Add all that `verify` and `report` share: the model, whom to trust and what to demand."""
    add_located_model(parser, urls=True)
    add_skip_model(parser)
    add_deciding(parser)
    parser.add_argument(
        "--as-reported",
        action="store_true",
        help="repeat the decision of the PDF in --passport, with its own policy, log and time",
    )
    add_repeated(
        parser,
        "--confirm",
        "SHA256",
        "with --as-reported, also trust the report's key that has this fingerprint",
    )


def add_trust(parser: ArgumentParser) -> None:
    """Add the flags that say which signers and roots to trust."""
    add_repeated(parser, "--key", "KEY.pub", "trust what is signed with this public key")
    add_repeated(parser, "--identity", "NAME", "trust this keyless identity, with --issuer")
    add_repeated(parser, "--issuer", "URL", "the OIDC issuer of that identity")
    add_roots(parser)


def add_deciding(parser: ArgumentParser) -> None:
    """Add the flags that say whom to trust and what to demand of a release."""
    add_trust(parser)
    parser.add_argument(
        "--stage",
        default="production",
        help="the stage to decide for, such as production (the default) or dev",
    )
    add_policy(parser)
    parser.add_argument("--at", metavar="TIME", help="judge ages and expiries as of this time")
    parser.add_argument(
        "--allow-withheld",
        action="store_true",
        help="accept a passport that lacks the original reports",
    )
    parser.add_argument(
        "--allow-missing",
        action="store_true",
        help="accept part of a release: one whole set of weights with its configuration",
    )
    parser.add_argument(
        "--expect-digest",
        metavar="SHA256",
        help="accept only the model or the passport that has this digest",
    )
    add_repeated(
        parser,
        "--component",
        "NAME=PLACE",
        "where a system's component lies, if it is outside the system's folder",
    )
    add_repeated(
        parser,
        "--parent",
        "BASE",
        "a base model whose files to check, or its passport to check only the link to it",
    )
    parser.add_argument(
        "--parent-model",
        metavar="PATH",
        help="the base model's files, if --parent names its passport",
    )
    add_baseline(parser)
    add_log(parser)
    add_jobs(parser)
