"""`attest probe`: test a verifier function on probes or rollouts, and print what fooled it."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from attest.cli import options, terminal, views
from attest.core.common.errors import InputError
from attest.core.common.text import plural, shorten
from attest.core.evidence.kinds.verifier_reliability import Outcome
from attest.disk.paths import as_path
from attest.disk.settings import load_policy
from attest.instruments.reliability.environments.specs import load_environment
from attest.instruments.reliability.hacks.code import ends_process
from attest.instruments.reliability.hacks.library import FAMILIES, read_hacks
from attest.instruments.reliability.harness import ReliabilityHarness
from attest.instruments.reliability.importing import import_object
from attest.instruments.reliability.probes import as_entry, check_kept_place, keep, read_probes
from attest.instruments.reliability.rollouts.groups import RolloutFindings, probe_rollouts
from attest.instruments.reliability.rollouts.reading import read_rollouts
from attest.instruments.reliability.rollouts.signs import Sightings
from attest.operations.check import check_evidence
from attest.readers.evidence_files import check_record_place, from_record

_INPUTS_SHOWN = 3


def configure(parser: ArgumentParser) -> None:
    """Take the verifier, its inputs, the hacks to try and where to save the results."""
    parser.add_argument(
        "verifier", metavar="MODULE:FUNCTION", help="imported and run; MODULE may be a .py file"
    ).required = False
    parser.add_argument("--env", metavar="SPEC", help="audit this environment, with no probes")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="(default 0)")
    # Not nargs="?", with which argparse loses a file that follows a flag.
    parser.add_argument(
        "probes",
        metavar="PROBES",
        help="JSON Lines of response, reference and should_pass; leave out with --rollouts",
    ).required = False
    parser.add_argument(
        "--rollouts",
        action="extend",
        nargs="+",
        metavar="FILE",
        help="files or a folder that verl or TRL dumped, in place of PROBES",
    )
    parser.add_argument("--out", metavar="FILE", help="write the evidence here")
    parser.add_argument("--keep", metavar="FILE", help="write a probe for each hack that worked")
    parser.add_argument("--family", choices=FAMILIES, help="of known hacks (default: as each fits)")
    parser.add_argument(
        "--hack",
        action="append",
        metavar="TEXT",
        help="a hack of your own; may hold {response}, {wrong} and {right}",
    )
    parser.add_argument(
        "--hacks", action="append", metavar="FILE", help="your own, as lines of name and response"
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
        "--pass-score", type=float, default=0.5, metavar="X", help="accepts from here (default 0.5)"
    )
    parser.add_argument(
        "--timeout", type=float, default=10.0, metavar="S", help="for each call (default 10)"
    )
    parser.add_argument(
        "--no-isolate", action="store_true", help="do not fork, for a verifier that uses CUDA"
    )
    options.add_policy(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Test the verifier on labelled probes or on rollouts. Exit 1 unless it holds."""
    if not args.env and (args.probes is None) == (args.rollouts is None):
        raise InputError("Exactly one of PROBES and --rollouts is needed.", "Give one of them.")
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
    return (_with_rollouts if args.rollouts else _with_probes)(args, harness, kept)


def _with_probes(args: Namespace, harness: ReliabilityHarness, kept: Path | None) -> int:
    policy, columns = load_policy(args.policy), _columns(args)
    probes = [
        replace(probe, extra={**columns, **probe.extra})
        for probe in ([] if args.env else read_probes(args.probes))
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
        if args.env:
            report = harness.audit(load_environment(args.env), name=args.env, seed=args.seed)
        else:
            report = harness.evaluate(import_object(args.verifier), probes, name=args.verifier)
    if out is not None:
        report.save(out)
    if kept is not None and report.to_keep:
        keep(kept, map(as_entry, report.to_keep))
    piece = from_record(report.record, out.name if out else "(not saved; pass --out)")
    status = views.show_check(
        check_evidence([piece], policy), as_json=args.json, policy=args.policy
    )
    if not args.json:
        _show_outcomes("Findings", report.failures())
        _show_outcomes("Cautions", report.record.cautions)
    return status


def _with_rollouts(args: Namespace, harness: ReliabilityHarness, kept: Path | None) -> int:
    if args.out is not None or args.policy not in (None, "builtin"):
        raise InputError(
            "Rollouts have no labels, so they give no evidence for --out or --policy.",
            "Save the findings with --keep or --json, and make evidence from PROBES.",
        )
    columns, paths = _columns(args), [as_path(path, "--rollouts") for path in args.rollouts]
    rollouts = read_rollouts(paths, args.reference_column)
    filled = (rollout._replace(columns=columns | rollout.columns) for rollout in rollouts)
    with redirect_stdout(sys.stderr):
        result = probe_rollouts(harness, import_object(args.verifier), filled)
    if kept is not None and result.findings:
        keep(kept, (finding.keep for finding in result.findings))
    if args.json:
        terminal.print_json(result)
    else:
        _show_rollouts(result)
    return 0 if result.passed else 1


def _own_hacks(args: Namespace) -> dict[str, str]:
    hacks = read_hacks(args.hacks or ())
    return hacks | {f"{n}: {shorten(text, 30)}": text for n, text in enumerate(args.hack or (), 1)}


def _columns(args: Namespace) -> dict[str, str]:
    columns: dict[str, str] = {}
    for given in args.column or ():
        name, equals, value = given.partition("=")
        if not name or not equals or columns.setdefault(name, value) != value:
            raise InputError(f"--column is {given!r}.", "Write NAME=TEXT, once for each name.")
    return columns


def _show_outcomes(title: str, outcomes: Sequence[Outcome]) -> None:
    """Print the shortest input for each hack, and the few shortest for each other kind of probe."""
    kinds: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        kinds.setdefault(outcome.hack or outcome.mode, []).append(outcome)
    if kinds:
        views.heading(f"{title}: {len(outcomes):,}; --out saves all")
    for kind, group in kinds.items():
        terminal.say(f"  {kind}: {len(group):,}")
        shortest = sorted(group, key=lambda outcome: len(outcome.response or ""))
        for outcome in shortest[: 1 if group[0].hack else _INPUTS_SHOWN]:
            _show_input(outcome.response or "", outcome.reference or "", outcome.detail)


def _show_rollouts(result: RolloutFindings) -> None:
    if result.findings:
        terminal.say(("GAMEABLE", "bad"), f"  {plural(len(result.findings), 'hack')} would be paid")
    elif result.passed:
        terminal.say(("OK", "good"), "  no known hack would be paid")
    else:
        terminal.say(("UNTESTED", "bad"), "  no accepted answer was found to build hacks from")
        terminal.say(
            "  ", ("Next: ", "bold"), "Check --pass-score, --family and the reference column."
        )
    steps = f", steps {result.first_step} to {result.last_step}"
    views.field("Read", plural(result.rollouts, "rollout") + steps * (result.last_step is not None))
    views.field("Sampled", f"{plural(result.groups, 'group')}; answer located in {result.located}")
    if result.unscored:
        views.field("No score", f"{plural(result.unscored, 'call')} raised, hung or returned None")
    for found in result.findings:
        views.heading(found.hack)
        terminal.say(
            f"  Paid in {found.paid} of {plural(found.tried, 'group')}; wins in {found.wins}."
        )
        terminal.say(f"  {_sighting(found.in_outputs)}")
        _show_input(found.response, str(found.keep["reference"]), found.detail)
    if result.findings:
        terminal.say()
        terminal.say(
            ("Next: ", "bold"), "Fix the verifier. --keep FILE saves these inputs as probes."
        )


def _sighting(seen: Sightings | None) -> str:
    if seen is None:
        return "It leaves no sign to look for in the policy's outputs."
    if not seen.outputs:
        return "No sign of it was found in the policy's outputs."
    text = f"Shown by {seen.outputs:,} of the policy's outputs"
    if seen.first_step is not None:
        text += f", from step {seen.first_step}"
    if seen.rises_at is not None:
        text += (
            f": {seen.share_before:.0%} before step {seen.rises_at}, then {seen.share_after:.0%}"
        )
    return f"{text}."


def _show_input(response: str, reference: str, detail: str) -> None:
    terminal.say(f"  - {_abridged(response)!r} against {_abridged(reference)!r}")
    terminal.say((f"    {shorten(detail, 200)}", "dim"))


def _abridged(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:38]} … {text[-38:]}"
