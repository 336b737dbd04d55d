"""Accounting for every attempt in a run's folder: its number, and what it wrote that is gone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from attest.core.common import limits
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import encodable
from attest.core.evidence.kinds.attempt import Attempt
from attest.core.evidence.record import Evidence, Record
from attest.core.formats.run import Objection, Position, Run, Written

# The files of a model, as a run lists them.
Weights = frozenset[tuple[str, str]]
# The model on which a report was made, if that is known, and a digest of what it says.
Result = tuple[Weights | None, str]


class Accounted(NamedTuple):
    """One attempt, by the name of its run's file."""

    name: str
    run: Run
    position: Position
    record: Attempt
    # Whether the reports at hand say all that there is to say about it.
    is_told: bool


def result_digest(record: Record, objection: Objection | None) -> str:
    """What a report shares with one that differs only in its date."""
    is_test = record.kind in ("evaluation", "adversarial-test")
    if objection == "failed" and is_test and not record.figures():
        return _stub_digest(record)
    return sha256(canonical(record.model_copy(update={"created": None})))


def _stub_digest(record: Record) -> str:
    """The result of a tool that crashed after it began its report, and before any figure."""
    return sha256(canonical({"stub": record.producer}))


def result_key(evidence: Evidence) -> Result:
    """The weights on which a report was made, if a run says, and its result."""
    objection = evidence.run.objection(evidence.entry.original) if evidence.run else None
    return _weights_of(evidence), result_digest(evidence.record, objection)


def results_in(evidence: Evidence) -> list[Result]:
    """The results that a report stands for. One that is tied also says all that a stub did."""
    weights = _weights_of(evidence)
    stub = [(weights, _stub_digest(evidence.record))] if evidence.tied_by else []
    return [result_key(evidence), (weights, evidence.entry.original), *stub]


def numbers(runs: Iterable[Run]) -> list[int]:
    """The number of each run on one model, in order. They skip where a run's file is gone."""
    found = [0]
    for run in runs:
        found.append(max(run.attempt or 0, found[-1] + 1))
    limits.check_count("A run's folder", found[-1], limits.EVIDENCE_FILES, "attempts")
    return found[1:]


def by_model(runs: Mapping[str, Run]) -> dict[Weights, dict[str, Run]]:
    """A folder's runs for each model, in the order of their attempts."""
    found: dict[Weights, dict[str, Run]] = defaultdict(dict)
    # Clocks differ between machines, so the number that a run was given comes first.
    for name, run in sorted(runs.items(), key=lambda pair: pair[1].attempt or 0):
        found[_weights(run)][name] = run
    return found


def attempts_of(
    folders: Iterable[Mapping[str, Run]], evidence: Sequence[Evidence]
) -> list[Accounted]:
    """Every attempt in these folders, held against the evidence that was read."""
    series = [pair for runs in folders for pair in by_model(runs).items()]
    if not series:
        return []
    at_hand = {result for piece in evidence for result in results_in(piece)}
    told = {piece.entry.run for piece in evidence}
    return [one for weights, runs in series for one in _account(weights, runs, at_hand, told)]


def _account(
    weights: Weights,
    runs: Mapping[str, Run],
    at_hand: set[Result],
    told: set[str | None],
) -> Iterator[Accounted]:
    def is_lost(report: Written) -> bool:
        # A copy that no run wrote keeps a result, but not what its run had against it.
        holders = [weights] if report.objection else [weights, None]
        digests = (report.original, report.result)
        return at_hand.isdisjoint((holder, one) for holder in holders for one in digests)

    counted = numbers(runs.values())
    for (name, run), number, last in zip(runs.items(), counted, [0, *counted], strict=False):
        record = Attempt(
            producer="attest run",
            created=run.ended,
            run=sha256(canonical(run)),
            exit_status=run.exit_status,
            lost={report.original: report.name for report in run.results if is_lost(report)},
            missing_before=number - last - 1,
        )
        is_told = record.run in told and not (record.lost or record.missing_before)
        position = Position(number=number, of=counted[-1])
        yield Accounted(encodable(name), run, position, record, is_told)


def _weights_of(evidence: Evidence) -> Weights | None:
    return _weights(evidence.run) if evidence.run else None


def _weights(run: Run) -> Weights:
    return frozenset(run.files.items())
