"""`attest keygen`: make a key pair in two files."""

import os
from argparse import ArgumentParser, Namespace

from attest.cli import terminal, views
from attest.core.common.errors import InputError
from attest.disk.paths import as_path
from attest.signing import key_file

_TYPES = {"p256": "a P-256", "ed25519": "an Ed25519"}


def configure(parser: ArgumentParser) -> None:
    """Take the prefix of the two files, and whether to encrypt the private one."""
    parser.add_argument(
        "--out",
        required=True,
        metavar="PREFIX",
        help="write the private key to PREFIX.key, and the public one to PREFIX.pub",
    )
    parser.add_argument(
        "--type",
        choices=_TYPES,
        default="p256",
        help="the kind of key: p256 (the default), or ed25519, which other tools need to "
        "check a log",
    )
    parser.add_argument(
        "--encrypt",
        action="store_true",
        help=f"encrypt the private key with {key_file.PASSWORD_VARIABLE}, or ask for a password",
    )


def _ask_twice() -> str | None:
    password = terminal.ask_password("New key password: ")
    if password is not None and password != terminal.ask_password("Again: "):
        raise InputError("The two passwords differ.", "Run the command again.")
    return password


def run(args: Namespace) -> int:
    """Write the key pair, and print its paths and its fingerprint."""
    if args.out and os.path.basename(args.out) in ("", ".", ".."):
        example = os.path.join(args.out, "release")
        raise InputError(f"--out {args.out} names a folder.", f"Add a name, as in {example}.")
    password = key_file.resolve_password(_ask_twice, "--encrypt") if args.encrypt else None
    private, public, fingerprint = key_file.generate(
        as_path(args.out, "--out"), password, args.type
    )
    terminal.say((f"Made {_TYPES[args.type]} key pair.", "good"))
    views.field("Private", f"{private}  (keep it secret, and outside the model's folder)")
    views.field("Public", f"{public}  (give it to whoever verifies)")
    views.field("Key id", fingerprint)
    return 0
