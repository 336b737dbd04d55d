"""`attest init`: write an `attest.toml` and a `policy.toml`, fitted to a model if one is named."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from attest.cli import options, terminal, views
from attest.core.common.errors import InputError
from attest.disk.paths import as_path, os_errors
from attest.disk.writing import write_new
from attest.operations.assembling import holds_components
from attest.operations.init import POLICY, RELEASE, advise, fit
from attest.operations.init_survey import is_model

_NEXT = {
    RELEASE: "describes the release: attest sign MODEL --key KEY.key --release attest.toml",
    POLICY: "says what must hold: attest verify MODEL --key KEY.pub --policy policy.toml",
}
# From this line on, a starter file holds only comments. Those are added to a fitted file too.
_OPTIONAL = {RELEASE: "# [ai_act]", POLICY: "# Roles:"}


def configure(parser: ArgumentParser) -> None:
    """Take one path, which is either a model or a folder for plain starter files."""
    parser.usage = "%(prog)s MODEL [options]\n       %(prog)s [DIR]"
    parser.add_argument(
        "folder",
        nargs="?",
        metavar="DIR",
        help="the model to fit the two files to; or a folder without weights, to get plain "
        "starter files there",
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        help="the folder for the two files, if a model is named (default: this one)",
    )
    options.add_repeated(
        parser, "--evidence", "PATH", "look for reports here, in place of searching near the model"
    )
    options.add_jobs(parser)


def run(args: Namespace) -> int:
    """Write whichever of the two files is missing. Neither is ever overwritten."""
    out = as_path("." if args.out is None else args.out, "--out")
    if args.folder is None:
        if args.evidence:
            raise InputError("--evidence goes with a model.", "Run `attest init MODEL`.")
        return _write_starters(out)
    named = as_path(args.folder, "DIR")
    if args.out is not None or args.evidence or is_model(named) or holds_components(named):
        return _write_fitted(named, out, args)
    _write_starters(named)
    terminal.say(f"No weights were found at the top of {named}, so these are plain starter files.")
    terminal.say("If it is a model, move them out of it and run `attest init MODEL --out DIR`.")
    return 0


def _missing_files(folder: Path, fix: str) -> list[str]:
    missing = [name for name in _NEXT if not os.path.lexists(folder / name)]
    if not missing:
        raise InputError(
            f"{folder} already has attest.toml and policy.toml, and they are never overwritten.",
            fix,
        )
    return missing


def _starter(name: str) -> str:
    return (files("attest.cli") / "starters" / name).read_text("utf-8")


def _say_written(folder: Path, name: str, missing: Sequence[str]) -> None:
    terminal.say(("Wrote " if name in missing else "Kept  ", "good"), f"{folder / name}")


def _write_starters(folder: Path) -> int:
    missing = _missing_files(folder, "Name another folder to get fresh ones.")
    with os_errors("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
    for name, purpose in _NEXT.items():
        if name in missing:
            write_new(folder / name, _starter(name).encode())
        _say_written(folder, name, missing)
        terminal.say(f"      It {purpose}")
    return 0


def _write_fitted(model: Path, out: Path, args: Namespace) -> int:
    missing = _missing_files(out, "Name another folder with --out to get fresh ones.")
    evidence = [as_path(path, "--evidence") for path in args.evidence]
    with terminal.progress_bar() as progress:
        survey, texts = fit(model, out, evidence, args.jobs, progress)
    for name, text in texts.items():
        if name in missing:
            optional = "".join(_starter(name).partition(_OPTIONAL[name])[1:])
            write_new(out / name, f"{text}\n{optional}".encode())
        _say_written(out, name, missing)
    advice = advise(survey, out, missing)
    views.heading(f"Reports for {survey.name}")
    for path, item in advice.evidence:
        views.show_item(item.model_copy(update={"file": str(path)}))
        views.show_reasons(item.reasons, indent=15)
    if not advice.evidence:
        terminal.say("  None. If they lie elsewhere, name the place with --evidence.")
    views.heading("Check")
    for remark in advice.remarks:
        terminal.say(f"  - {remark}")
    views.heading("Next")
    for command in advice.commands:
        terminal.say(f"  {command}")
    return 0
