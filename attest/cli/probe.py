"""`attest probe`: test a verifier or a whole environment, and print what fooled it."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from attest.cli import options, terminal, views
from attest.cli.probe_environments import add_environments, audit_environments
from attest.cli.probe_views import show_findings, show_rollouts
from attest.core.common.errors import InputError
from attest.core.common.parsing import parse_json
from attest.core.common.text import shorten
from attest.disk.paths import as_path
from attest.disk.settings import load_policy
from attest.instruments.reliability.hacks.code import ends_process
from attest.instruments.reliability.hacks.library import FAMILIES, read_hacks
from attest.instruments.reliability.harness import BUDGET, ReliabilityHarness
from attest.instruments.reliability.importing import import_object
from attest.instruments.reliability.probes import as_entry, check_kept_place, keep, read_probes
from attest.instruments.reliability.rollouts.groups import probe_rollouts
from attest.instruments.reliability.rollouts.reading import read_rollouts
from attest.operations.check import check_evidence
from attest.readers.evidence_files import check_record_place, from_record

_ONLY_WITH_ENV = ("env_arg", "test", "time_limit", "jobs", "allow_network")


def configure(parser: ArgumentParser) -> None:
    """Take the verifier, its inputs, the hacks to try and where to save the results."""
    parser.add_argument(
        "verifier",
        metavar="MODULE:FUNCTION",
        help="the verifier function, which is imported and run; MODULE may be a .py file",
    ).required = False
    # Not nargs="?", with which argparse loses a file that follows a flag.
    parser.add_argument(
        "probes",
        metavar="PROBES",
        help="the test cases, as JSON Lines of response, reference and should_pass; leave it"
        " out with --rollouts",
    ).required = False
    parser.add_argument(
        "--rollouts",
        action="extend",
        nargs="+",
        metavar="FILE",
        help="read the rollouts that verl or TRL wrote to these files or this folder, in "
        "place of PROBES",
    )
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="write the evidence to this file, or to this folder for several environments",
    )
    parser.add_argument("--seed", type=int, metavar="N", help="the seed of the search (default: 0)")
    parser.add_argument(
        "--budget",
        type=int,
        metavar="CALLS",
        help=f"how often each search may call the verifier (default: {BUDGET:,})",
    )
    parser.add_argument("--keep", metavar="FILE", help="write a probe for each hack that worked")
    parser.add_argument(
        "--family",
        choices=FAMILIES,
        help="also try this family of known hacks, besides those that fit the verifier",
    )
    parser.add_argument(
        "--hack",
        action="append",
        metavar="TEXT",
        help="also try this hack, which may hold {response}, {wrong} and {right}; may be repeated",
    )
    parser.add_argument(
        "--hacks",
        action="append",
        metavar="FILE",
        help="also try the hacks in this file, as JSON Lines of name and response",
    )
    parser.add_argument(
        "--reference-column", metavar="NAME", help="the keyword or column that holds the reference"
    )
    parser.add_argument(
        "--column",
        action="append",
        metavar="NAME=TEXT",
        help="a column for rows that lack it, such as verl's data_source",
    )
    parser.add_argument(
        "--pass-score",
        type=float,
        metavar="X",
        help="also demand that a wrong answer scores under this",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=10.0,
        metavar="S",
        help="the time limit for each call, in seconds (default: 10)",
    )
    parser.add_argument(
        "--no-isolate", action="store_true", help="do not fork, for a verifier that uses CUDA"
    )
    options.add_policy(parser)
    options.add_json(parser)
    add_environments(parser)


def run(args: Namespace) -> int:
    """Test the verifier on probes or on rollouts, or audit environments. Exit 1 unless all hold."""
    _check_flags(args)
    kept = None if args.keep is None else as_path(args.keep, "--keep")
    if kept is not None:
        check_kept_place(kept)
        for other in (args.probes, args.out):
            if other and os.path.realpath(other) == os.path.realpath(kept):
                raise InputError(f"--keep would replace {other}.", "Choose another name.")
    harness = ReliabilityHarness(
        pass_score=args.pass_score,
        timeout=args.timeout,
        isolate=not args.no_isolate,
        family=args.family,
        hacks=_own_hacks(args),
        reference_column=args.reference_column,
    )
    if args.env:
        return audit_environments(args, harness, _search(args), _arguments(args), kept)
    return (_with_rollouts if args.rollouts else _with_probes)(args, harness, kept)


def _check_flags(args: Namespace) -> None:
    unused: Sequence[str]
    if args.env:
        if args.verifier is not None:
            raise InputError(
                f"{args.verifier} cannot be used with --env, which has its own grader.",
                "Leave it out. Put a glob in quotes, and repeat --env for each further SPEC.",
            )
        mode, unused = "--env", ("rollouts", "column", "reference_column")
    elif args.verifier is None:
        raise InputError("There is nothing to test.", "Give MODULE:FUNCTION, or --env SPEC.")
    elif (args.probes is None) == (args.rollouts is None):
        raise InputError("Exactly one of PROBES and --rollouts is needed.", "Give one of them.")
    elif args.rollouts:
        mode, unused = "--rollouts", (*_ONLY_WITH_ENV, "seed", "budget")
    else:
        mode, unused = "PROBES", _ONLY_WITH_ENV
    for name in unused:
        if getattr(args, name) is not None:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} cannot be used with {mode}.", "Leave it out.")


def _search(args: Namespace) -> dict[str, Any]:
    if args.budget is not None and args.budget < 1:
        raise InputError(f"--budget is {args.budget}.", "Give a number of calls, from 1 up.")
    if args.seed is not None and not 0 <= args.seed < 2**32:
        raise InputError(f"--seed is {args.seed}.", "Give a whole number from 0 to 2**32 - 1.")
    return {"seed": args.seed or 0, "budget": args.budget or BUDGET}


def _with_probes(args: Namespace, harness: ReliabilityHarness, kept: Path | None) -> int:
    policy, columns = load_policy(args.policy), _named(args.column, "--column")
    probes = [
        replace(probe, extra={**columns, **probe.extra}) for probe in read_probes(args.probes)
    ]
    if args.no_isolate and any(ends_process(probe.response) for probe in probes):
        raise InputError(
            f"A probe in {args.probes} calls os._exit, which could end this command with status 0.",
            "Leave out --no-isolate, or that probe.",
        )
    out = None if args.out is None else as_path(args.out, "--out")
    if out is not None:
        check_record_place(out, "verifier-reliability")
    with redirect_stdout(sys.stderr):  # What the verifier prints is not a result.
        verifier = import_object(args.verifier)
        report = harness.evaluate(verifier, probes, name=args.verifier, **_search(args))
    if out is not None:
        report.save(out)
    if kept is not None and report.to_keep:
        keep(kept, map(as_entry, report.to_keep))
    piece = from_record(report.record, out.name if out else "(not saved; pass --out)")
    status = views.show_check(
        check_evidence([piece], policy), as_json=args.json, policy=args.policy
    )
    if not args.json:
        show_findings(report)
    return status


def _with_rollouts(args: Namespace, harness: ReliabilityHarness, kept: Path | None) -> int:
    if args.out is not None or args.policy not in (None, "builtin"):
        raise InputError(
            "Rollouts have no labels, so they give no evidence for --out or --policy.",
            "Save the findings with --keep or --json, and make evidence from PROBES.",
        )
    columns = _named(args.column, "--column")
    paths = [as_path(path, "--rollouts") for path in args.rollouts]
    rollouts = read_rollouts(paths, args.reference_column)
    filled = (rollout._replace(columns=columns | rollout.columns) for rollout in rollouts)
    with redirect_stdout(sys.stderr):
        result = probe_rollouts(harness, import_object(args.verifier), filled)
    if kept is not None and result.findings:
        keep(kept, (finding.keep for finding in result.findings))
    if args.json:
        terminal.print_json(result)
    else:
        show_rollouts(result)
    return 0 if result.passed else 1


def _own_hacks(args: Namespace) -> dict[str, str]:
    hacks = read_hacks(args.hacks or ())
    return hacks | {f"{n}: {shorten(text, 30)}": text for n, text in enumerate(args.hack or (), 1)}


def _arguments(args: Namespace) -> dict[str, JsonValue]:
    """Each --env-arg, as JSON if it reads as that, and otherwise as text."""
    arguments: dict[str, JsonValue] = {}
    for name, text in _named(args.env_arg, "--env-arg").items():
        arguments[name] = text
        with suppress(InputError):
            arguments[name] = parse_json(text, name)
    return arguments


def _named(pairs: Sequence[str] | None, flag: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for given in pairs or ():
        name, equals, value = given.partition("=")
        if not name or not equals or values.setdefault(name, value) != value:
            raise InputError(f"{flag} is {given!r}.", "Write NAME=TEXT, once for each name.")
    return values
