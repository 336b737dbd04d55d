"""`attest pubkey`: print the public half of a key, wherever that key is kept."""

import sys
from argparse import ArgumentParser, Namespace

from attest.authentic import public_keys
from attest.cli import terminal
from attest.signing import choosing, key_file


def configure(parser: ArgumentParser) -> None:
    """Take one key, which may be private or public."""
    parser.add_argument(
        "key", metavar="KEY", help="a key file, or a key's URI as for `attest sign --key`"
    )


def _public_half(key: str) -> public_keys.PublicKey:
    if public_keys.scheme_of(key) not in (None, "env"):
        return choosing.open_key(key, terminal.ask_password).public_key
    text, name = public_keys.read_pem(key)
    if "PRIVATE KEY-----" in text:
        return key_file.parse_private_key(text, name, terminal.ask_password).public_key()
    return public_keys.parse_public_key(text, name)


def run(args: Namespace) -> int:
    """Print the PEM alone on standard output, so that it can be redirected to a file."""
    choosing.from_command_line(args.key)
    key = _public_half(args.key)
    terminal.write(sys.stdout, [public_keys.public_pem(key).decode()])
    terminal.say((f"Key id {public_keys.fingerprint(key)}", "dim"), error=True)
    return 0
