"""`attest sample`: draw items from signed evidence, for an auditor to run again."""

import shlex
from argparse import ArgumentParser, Namespace

from attest.cli import options, terminal, views
from attest.core.common.text import plural
from attest.operations.sample import SampleRequest, sample


def configure(parser: ArgumentParser) -> None:
    """Take the passport, the signed file, the seed, the number of items and the file to write."""
    options.add_located_model(parser, urls=True)
    parser.add_argument(
        "--evidence",
        required=True,
        metavar="ROWS",
        help="the signed file of predictions, or the tool's log, to draw from",
    )
    parser.add_argument(
        "--seed",
        metavar="TEXT",
        help="a seed of your own for the draw, chosen after the signing (default: a random one)",
    )
    parser.add_argument(
        "--n", type=int, default=300, metavar="N", help="how many items to draw (default: 300)"
    )
    parser.add_argument(
        "--out",
        required=True,
        metavar="FILE",
        help="write the drawn items to this .csv or .jsonl file",
    )
    options.add_json(parser)


def run(args: Namespace) -> int:
    """Write the sample, and say how to endorse its retest."""
    result = sample(SampleRequest.of(vars(args)))
    if args.json:
        terminal.print_json(result)
        return 0
    terminal.say(("DRAWN", "good"), f"  {result.drawn:,} of {plural(result.total, 'item')}")
    views.field("From", f"{args.evidence}, which has the signed digest {result.sha256}")
    views.field("Seed", result.seed)
    views.field("Written", result.path)
    command = ["attest", "endorse", args.model or "MODEL", "--key", "YOUR.key"]
    command += ["--evidence", "YOUR_ROWS", "--retests", result.canonical_sha256[:12]]
    command += [f"--seed={result.seed}", "--n", str(result.drawn)]
    numbered = (
        "The signed file has no ids, so each id is the number of a row there, counted from 1. "
        "That is not a data frame's index."
    )
    views.show_notes(
        [
            "Run these items. Keep each id, and add its prediction and its label from the test "
            "data, or whether it is correct. Add its score too, if the signed rows have one.",
            *[numbered] * result.numbered,
            f"Then: {shlex.join(command)}",
            "The signature and the weights were not checked. `attest verify` does that.",
        ]
    )
    return 0
