"""Choosing a command, and turning whatever it raises into a message and an exit code."""

import argparse
import os
import sys
import textwrap
from collections.abc import Sequence
from importlib import import_module
from itertools import takewhile
from typing import Any, NoReturn

from attest.cli import layout, options, terminal
from attest.cli.views import show_failure
from attest.core.common.codes import Code
from attest.core.common.errors import LIMIT_EXCEEDED, AttestError, InputError
from attest.core.common.optional import is_verifier_only, needs
from attest.core.common.version import TOOL
from attest.disk.paths import os_error

# Each command is a module here with `configure(parser)` and `run(args) -> int`. Only the chosen one
# loads.
JOBS = {
    "try it": {
        "demo": "train, scan, sign, verify and report on a tiny model, offline",
    },
    "release a model": {
        "keygen": "make a key pair to sign with",
        "run": "run any tool on a model, and tie its reports to the weights",
        "init": "write an attest.toml and a strict policy.toml that fit a model",
        "sign": "sign a model and its evidence into a passport",
    },
    "gate a deployment": {
        "verify": "check a model against its passport and your policy",
        "pull": "download a model from a store, if it is authentic and allowed",
        "status": "list the releases below a folder or URL, with their decisions",
    },
    "audit a release": {
        "report": "verify a model, and write its audit report",
        "show": "print a passport or a receipt without verifying it",
        "diff": "show what changed between two releases",
        "sample": "draw items from signed evidence, to run them again",
        "finding": "raise a point about a release, answer it or close it",
    },
    "gather evidence": {
        "check": "judge reports under a policy, with no model and no key",
        "scan": "scan a model's files, with proof that the scanner works",
        "overlap": "search training data for the items of a test set",
    },
    "train with rewards": {
        "probe": "search a verifier or an RL environment for reward hacks",
        "plan": "write and sign a reward plan before training, or draft the next",
    },
    "after a release": {
        "endorse": "add later evidence, a document, a review, a sign-off, a refusal or a "
        "waiver to a passport",
        "incident": "record a serious incident, and show which reports are due",
        "withdraw": "end a release for good, with a signed reason",
    },
    "keys and the release log": {
        "pubkey": "print the public half of a key, wherever it is kept",
        "publish": "add a passport, its endorsements or a receipt to the release log",
        "log": "start, refresh, cosign or read a release log, or rotate its key",
    },
}
COMMANDS = {name: summary for commands in JOBS.values() for name, summary in commands.items()}

UNEXPECTED = Code(
    "internal-error",
    "error",
    "attest met something that it did not expect. Nothing is allowed when that happens.",
    "Run it again with ATTEST_DEBUG=1, and report what that prints.",
)

INTERRUPTED = 130
_EPILOG = "Exit codes: 0 done or allowed, 1 denied, 2 could not run, 3 not authentic."


class _Once(argparse.Action):
    """Stores a flag's one value, and refuses a second that differs."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        args: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        if hasattr(self, "first") and self.first != value:
            parser.error(f"{flag} is given twice, and takes one value")
        self.first: object = value
        setattr(args, self.dest, value)


class _Parser(argparse.ArgumentParser):
    """A parser that prints through `terminal`, and raises `InputError` for bad arguments."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for action in (None, "store"):
            self.register("action", action, _Once)

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        super().exit(terminal.finish(status), message)

    def _print_message(self, message: str, file: object = None) -> None:
        terminal.write(sys.stdout, [message])

    def error(self, message: str) -> NoReturn:
        if "-----BEGIN" in message or "KEY-----" in message:  # It may be a private key.
            message = "the text of a key was given where a file's path belongs"
        raise InputError(f"{self.prog}: {message}.", f"See `{self.prog} --help`.")


def _examples(command: str) -> str:
    with open(os.path.join(os.path.dirname(__file__), "examples.txt"), encoding="utf-8") as lines:
        return "\n".join(f"  {line.strip()}" for line in lines if line.split()[1] == command)


def _command(name: str) -> Any:
    with needs(f"`attest {name}`"):
        return import_module(f"attest.cli.{name}")


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    opening = "Signed passports for AI models. Each command's --help has examples."
    if is_verifier_only():
        opening = "Signed model passports. This is the verifier: it has verify, show and status."
    parser = _Parser(
        prog="attest",
        usage="%(prog)s COMMAND [options]",
        description=f"{opening}\n{layout.listing(JOBS)}",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=TOOL)
    commands = parser.add_subparsers(
        prog="attest", dest="command", metavar="COMMAND", required=True, help=argparse.SUPPRESS
    )
    for name, summary in COMMANDS.items():
        if name == chosen or chosen not in COMMANDS:
            command = commands.add_parser(
                name,
                description=textwrap.fill(summary[0].upper() + summary[1:] + ".", 80),
                epilog=f"examples:\n{_examples(name)}\n\n{_EPILOG}" if name == chosen else None,
                formatter_class=argparse.RawDescriptionHelpFormatter,
                allow_abbrev=False,
            )
            if name == chosen:
                _command(name).configure(command)
                layout.arrange(command, name)
    return parser


def main(argv: Sequence[str]) -> int:
    """Run one command, and return its exit code."""
    return terminal.finish(_run(argv))


def _run(argv: Sequence[str]) -> int:
    args = argparse.Namespace()
    try:
        if not argv:
            terminal.write(sys.stderr, [_parser(None).format_help()])
            return 2
        _parser(argv[0]).parse_args(argv, args)
        options.check_unread_policy(args)
        status: int = _command(args.command).run(args)
        return status
    except KeyboardInterrupt:
        terminal.say("Interrupted.", error=True)
        return INTERRUPTED
    except AttestError as error:
        failure = error
    except Exception as error:
        if os.environ.get("ATTEST_DEBUG"):
            raise
        failure = _explained(error)
    ours = takewhile("--".__ne__, argv)  # What follows is the command that `attest run` runs.
    show_failure(failure, as_json="--json" in ours, stage=getattr(args, "stage", None))
    return failure.exit_code


def _explained(error: Exception) -> AttestError:
    if isinstance(error, MemoryError):
        fix = "Give it more memory, or split the input."
        return InputError("attest ran out of memory.", fix, LIMIT_EXCEEDED)
    if isinstance(error, OSError) and error.errno:
        return os_error("use", str(error.filename or "the system"), error)
    return AttestError(UNEXPECTED(f"Unexpected {type(error).__name__}: {error}."))
