"""`attest run`: run a tool on a model, and tie the reports that it writes to the weights."""

import os
import shutil
import signal
import subprocess
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from attest.cli import options, terminal
from attest.core.common.errors import InputError
from attest.core.decision.runs import loading
from attest.disk.paths import os_errors
from attest.operations.run import Watch, log_for_run
from attest.signing.choosing import from_command_line

# A terminal sends these to every process in the foreground, so the tool gets them without our help.
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_STOPS = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP")
# Schedulers send these as warnings. They are passed on, and the tool decides what they mean.
_OTHERS = ("SIGUSR1", "SIGUSR2")


def configure(parser: ArgumentParser) -> None:
    """Take the model, the folder for reports, and the tool's own command line after `--`."""
    parser.usage = "%(prog)s MODEL --out DIR [options] -- COMMAND..."
    parser.add_argument("model", metavar="MODEL", help="the model's folder or file")
    parser.add_argument("tool", nargs="+", metavar="COMMAND", help="the tool and its arguments")
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="the folder where the tool writes its reports"
    )
    parser.add_argument(
        "--model-name", metavar="NAME", help="what the tool calls these weights, if not their path"
    )
    parser.add_argument(
        "--loaded-elsewhere",
        action="store_true",
        help="declare that a running server or a cluster job loads these weights, not the command",
    )
    parser.add_argument("--log", metavar="LOG", help="announce the run in this release log first")
    options.add_private_key(parser, "that log's", required=False)
    parser.add_argument(
        "--release",
        metavar="FILE",
        help="take the exclusions and a system's components from this attest.toml",
    )
    options.add_exclude(parser)
    options.add_jobs(parser)


def run(args: Namespace) -> int:
    """Exit with the tool's status, or with 1 if it succeeded and a report is not tied."""
    if shutil.which(args.tool[0]) is None:  # Refuse this before the weights are read.
        raise InputError(
            "The first word after -- is not a program that can be run.",
            "Check its name. Give each argument as its own word; for a pipe or a variable, "
            "write `-- sh -c '...'`.",
        )
    log = log_for_run(args.log, from_command_line(args.key), terminal.ask_password)
    with terminal.progress_bar() as progress:
        watch = Watch(
            args.model,
            args.out,
            args.tool,
            model_name=args.model_name,
            exclude=args.exclude,
            jobs=args.jobs,
            if_unopened="elsewhere" if args.loaded_elsewhere else "never",
            log=log,
            release=args.release,
            progress=progress,
        )
    with watch:
        status = _execute(args.tool, {"PYTHONDONTWRITEBYTECODE": "1"} if watch.has_python else {})
        with terminal.progress_bar() as progress:
            reports, reasons = watch.finish(status, progress)
    # These go to standard error, so that standard output holds only what the tool printed.
    for report in reports:
        name = os.path.join(args.out, report.relative_to(watch.out))
        terminal.say(("TIED", "good"), f"  {name} to {args.model}", error=True)
    for reason in reasons:
        terminal.say(("NOT TIED", "bad"), f"  {reason.message} [{reason.code}]", error=True)
        terminal.say(("  Next: ", "bold"), reason.remedy, error=True)
    number = watch.record.attempt
    told = f"  This is attempt {number} of {number} in {args.out}; {loading(watch.record.loaded)}."
    terminal.say((told, "dim"), error=True)
    return status or int(bool(reasons))


def _execute(command: Sequence[str], variables: dict[str, str]) -> int:
    """Run the tool, and return its status as a shell would. It is never 0 after a stop signal."""
    stopped, child, early = 0, None, []

    def forward(number: int, frame: object) -> None:
        nonlocal stopped
        name = signal.Signals(number).name
        stopped = 128 + number if name in _STOPS else stopped
        if child is None:
            early.append(number)
        elif name not in _FROM_KEYBOARD or not _in_foreground():
            child.send_signal(number)

    with ExitStack() as stack:
        for name in (*_STOPS, *_OTHERS):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, forward))
        with os_errors("run", command[0]):
            child = subprocess.Popen(command, close_fds=False, env=os.environ | variables)
        stack.callback(child.kill)
        for missed in early:  # These arrived while the tool was starting.
            child.send_signal(missed)
        status = child.wait()
    return 128 - status if status < 0 else status or stopped


def _in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as tty:
        return os.tcgetpgrp(tty.fileno()) == os.getpgrp()
    return os.name == "nt"
