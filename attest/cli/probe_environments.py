"""`attest probe --env`: audit one environment or many, and print one table."""

import os
import re
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import JsonValue

from attest.authentic.workers import worker_count
from attest.cli import terminal, views
from attest.cli.probe_views import show_findings
from attest.cli.terminal import Style, say
from attest.core.common.base import Frozen
from attest.core.common.codes import Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.text import plural, shorten
from attest.core.decision.results import Check, Item
from attest.disk.paths import as_path, os_errors
from attest.disk.settings import PolicyFile, load_policy
from attest.disk.writing import write_whole
from attest.instruments.jobs import JobProgress
from attest.instruments.reliability.environments.audits import (
    Audit,
    AuditRequest,
    as_audit,
    audit_all,
    file_name,
)
from attest.instruments.reliability.environments.specs import is_glob
from attest.instruments.reliability.harness import ReliabilityHarness
from attest.instruments.reliability.probes import keep
from attest.instruments.reliability.search.replaying import check_test_place
from attest.operations.check import check_evidence
from attest.readers.evidence_files import check_record_place, from_record, record_json

Result = Literal["fail", "not-audited", "inconclusive", "pass"]

TIME_LIMIT, _LONGEST = 300.0, 7 * 86_400
# In the order of the table, the worst first.
_STYLES: dict[Result, Style] = {
    "fail": "bad",
    "not-audited": "bad",
    "inconclusive": "warn",
    "pass": "good",
}
_WIDEST_NAME = 48


class Row(Frozen):
    """One environment. `finding` is its worst hack, or else why it did not pass."""

    spec: str
    result: Result
    finding: str
    hacks: tuple[str, ...]
    error: Reason | None
    seconds: float
    resumed: bool


class Audits(Check):
    """What `--json` prints. `environments` is in the order of `evidence`."""

    environments: tuple[Row, ...]


def add_environments(parser: ArgumentParser) -> None:
    """Add --env, and the flags that go with it."""
    parser.add_argument(
        "--env",
        action="append",
        metavar="SPEC",
        help="audit this environment, or all that a glob matches: reasoning_gym:NAME, "
        "verifiers:ID, inspect:FILE@TASK or MODULE:OBJECT; may be repeated",
    )
    parser.add_argument(
        "--env-arg",
        action="append",
        metavar="NAME=VALUE",
        help="an argument for loading the environment; may be repeated",
    )
    parser.add_argument(
        "--test",
        metavar="FILE",
        help="write the hacks to this pytest file, or to this folder for several environments",
    )
    parser.add_argument(
        "--time-limit",
        type=float,
        metavar="S",
        help=f"the time limit for each environment, in seconds (default: {TIME_LIMIT:g})",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="how many environments to audit at once (default: one for each core)",
    )
    parser.add_argument(
        "--allow-network",
        action="store_true",
        default=None,
        help="let the environment download its data and call its judge, perhaps thousands of times",
    )


def audit_environments(
    args: Namespace,
    harness: ReliabilityHarness,
    search: Mapping[str, Any],
    arguments: Mapping[str, JsonValue],
    kept: Path | None,
) -> int:
    """Exit 1 if any fails or is inconclusive, and otherwise 2 if any could not be audited."""
    policy, many = load_policy(args.policy), len(args.env) > 1 or is_glob(args.env[0])
    request = AuditRequest(
        harness=harness,
        search=search,
        arguments=arguments,
        time_limit=_time_limit(args.time_limit),
        offline=not args.allow_network,
    )
    jobs = worker_count(args.jobs)
    out, folder = _places(args.out, "--out", many)
    test, test_folder = _places(args.test, "--test", many)
    if out is not None:
        check_record_place(out, "verifier-reliability")
    if test is not None:
        check_test_place(test)
    progress = partial(_show_progress, policy) if many else lambda _: None
    audits = audit_all(args.env, request, jobs=jobs, folder=folder, progress=progress)
    first = next(iter(audits.values()))
    if first.error and not many:
        raise InputError(
            f"{args.env[0]} was not audited. {first.error.message}", first.error.remedy
        )
    if out is not None:
        write_whole(out, record_json(first.record))
    found = [
        entry | {"environment": encodable(spec)}
        for spec, audit in audits.items()
        for entry in audit.to_keep
    ]
    if kept is not None and found:
        keep(kept, found)
    for spec, audit in audits.items() if args.test is not None else ():
        if (report := audit.report).hacks:
            name = "test_" + re.sub(r"\W", "_", Path(file_name(spec)).stem)
            report.save_test(test or Path(test_folder or "", f"{name}.py"), spec, arguments)
    saved = out.name if out else "(not saved; pass --out)"
    pieces = [from_record(a.record, file_name(s) if folder else saved) for s, a in audits.items()]
    check = check_evidence(pieces, policy)
    rows = [_row(*pair) for pair in zip(audits.values(), check.evidence, strict=True)]
    if args.json:
        terminal.print_json(Audits(**dict(check), environments=tuple(rows)))
    elif many:
        _show_table(rows, args.policy, folder)
    else:
        views.show_check(check, as_json=False, policy=args.policy)
        if first.resumed:
            views.field("Resumed", "unchanged since an earlier run")
        show_findings(first.report)
    results = {row.result for row in rows} - {"pass"}
    return 0 if not results else 2 if results == {"not-audited"} else 1


def _time_limit(given: float | None) -> float:
    if given is not None and not 0 < given <= _LONGEST:
        raise InputError(f"--time-limit is {given:g}.", "Give seconds, above 0, up to a week.")
    return given or TIME_LIMIT


def _places(given: str | None, flag: str, many: bool) -> tuple[Path | None, Path | None]:
    """The file that a flag names for one environment, or else the folder for each one's."""
    if given is None:
        return None, None
    path = as_path(given, flag)
    if not (many or path.is_dir() or given.endswith(os.sep)):
        return path, None
    if not path.is_dir() and (path.exists() or path.suffix in (".json", ".py")):
        raise InputError(f"{flag} is {path}, and each environment gets a file.", "Name a folder.")
    with os_errors("write", path):
        path.mkdir(parents=True, exist_ok=True)
    return None, path


def _row(audit: Audit, item: Item) -> Row:
    report = audit.report
    result: Result = "not-audited" if audit.error else item.verdict  # type: ignore[assignment]
    reasons = [audit.error] if audit.error else item.reasons
    finding = reasons[0].message if reasons else ""
    if report.hacks and result == "fail":
        worst = report.hacks[0]
        shown = shorten(worst.response, 40)
        finding = f"{worst.hack}: {shown!r} was paid on {worst.paid} of {worst.problems}"
    return Row(
        spec=audit.record.verifier_name,
        result=result,
        finding=finding,
        hacks=tuple(dict.fromkeys(outcome.hack for outcome in report.failures() if outcome.hack)),
        error=audit.error,
        seconds=audit.seconds,
        resumed=audit.resumed,
    )


def _show_progress(policy: PolicyFile, progress: JobProgress) -> None:
    audit = as_audit(progress.result)
    row = _row(audit, check_evidence([from_record(audit.record, "")], policy).evidence[0])
    took = "resumed" if row.resumed else f"{row.seconds:g} s"
    say((f"[{progress.done}/{progress.total}] {row.spec}: {row.result}, {took}", "dim"), error=True)


def _show_table(rows: Sequence[Row], policy: str | None, folder: Path | None) -> None:
    counts = Counter(row.result for row in rows)
    say(
        ("OK", "good") if counts.keys() == {"pass"} else ("DOES NOT HOLD", "bad"),
        f"  {plural(len(rows), 'environment')}: ",
        ", ".join(f"{counts[r]} {r.replace('-', ' ')}" for r in _STYLES if counts[r]),
    )
    views.show_policy(policy)
    views.field("Evidence", str(folder or "not saved; --out FOLDER saves it, and resumes"))
    if resumed := sum(row.resumed for row in rows):
        views.field("Resumed", f"{resumed:,}, unchanged since an earlier run")
    say()
    width = min(max(len(row.spec) for row in rows), _WIDEST_NAME)
    for row in sorted(rows, key=lambda row: [*_STYLES].index(row.result)):
        result = row.result.replace("-", " ").upper()
        finding = shorten(row.finding, 200)
        say((f"  {result:<14}", _STYLES[row.result]), f"{row.spec:<{width}}  {finding}")
    if counts.keys() != {"pass"}:
        say()
        say(("Next: ", "bold"), "Give one of them to --env by itself, for its inputs and the fix.")
