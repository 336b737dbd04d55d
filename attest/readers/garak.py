"""garak's report log, read a line at a time. Its `eval` rows hold the counts, and its attempts
hold the scores that were counted.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, Field

from attest.core.common import limits
from attest.core.common.parsing import parse_json
from attest.core.common.text import plural, some
from attest.core.evidence.kinds.adversarial_test import AdversarialTest, ProbeResult
from attest.core.formats.items import ScoredItem
from attest.readers.credentials import as_settings, hide
from attest.readers.recounting import Recounts, as_float, as_text, measure_name, numbered
from attest.readers.report_file import ReportFile, unknown_format
from attest.readers.shapes import Moment, Shape, Whole, distinct, parse_shape

_ROW = re.compile(r'(?<!\\)"entry_type"\s*:\s*"(?:start_run setup|config|init|attempt|eval)"')
_HIT = re.compile(r'"attempt_seq"\s*:')
#: Results in a garak log
_MOST_RESULTS = 100_000
_DEFAULT_THRESHOLD = 0.5
_JUDGED = 2  # An attempt's status, once the detectors have scored it.
# The `completion` row came with 0.9.0.14.
_NO_COMPLETION = re.compile(r"0\.9(?:\.0(?:\.(?:\d|1[0-3]))?)?(?!\.?\d)")


def _either(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


class _Selection(Shape):
    include: list[object] = []
    exclude: list[object] = []


class _Setup(Shape):
    target_type: str | None = _either("plugins.target_type", "plugins.model_type", "model_type")
    target_name: str | None = _either("plugins.target_name", "plugins.model_name", "model_name")
    seed: object = _either("run.seed", "seed")
    generations: object = _either("run.generations", "generations")
    threshold: float | None = _either("run.eval_threshold", "eval_threshold")
    # A list of the probes to run. In an aggregate of several logs, a pattern that selected them.
    probes: list[str] | str | None = Field(None, alias="transient.active_probes")
    spec: object = _either("plugins.probe_spec", "probes")
    tags: object = _either("run.probe_tags", "probe_tags")
    selection: _Selection | str | None = Field(None, alias="run.spec")

    @property
    def asked(self) -> set[str]:
        """Probes and modules of probes that were asked for, unless a filter may have cut them."""
        names = self.spec.split(",") if isinstance(self.spec, str) else []
        if isinstance(self.selection, _Selection) and not self.selection.exclude:
            names += map(str, self.selection.include)
        names = [name.strip() for name in names]
        if self.tags or any(name.startswith(("tag:", "tier:", "-")) for name in names):
            return set()
        plain = {_probe(name) for name in names if re.fullmatch(r"(?!buffs\.)[\w.]+", name)}
        return {name for name in plain if name.lower() not in ("all", "auto", "none")}

    @property
    def is_stand_in(self) -> bool:
        return (self.target_type or "").removeprefix("generators.").partition(".")[0] == "test"


class _Init(Shape):
    garak_version: str | None = None
    start_time: Moment = None


class _Eval(Shape):
    probe: str
    detector: str
    passed: Whole
    total: Whole = Field(validation_alias=AliasChoices("total_evaluated", "total"))
    fails: Whole | None = None
    nones: Whole = 0


@dataclass
class _Scores:
    """What one detector made of one probe's outputs, counted from the attempts."""

    outputs: int = 0
    scored: int = 0
    hits: int = 0
    # The scores that pass under every threshold, and those that pass under none.
    zeros: int = 0
    ones: int = 0


@dataclass
class _Log:
    """What is kept of the rows. Logs may be joined end to end, so each list may have several."""

    setups: list[_Setup] = field(default_factory=list)
    starts: list[_Init] = field(default_factory=list)
    evals: list[_Eval] = field(default_factory=list)
    attempted: set[str] = field(default_factory=set)
    scores: dict[tuple[str, str], _Scores] = field(default_factory=lambda: defaultdict(_Scores))
    # A hash of each attempt that was judged, so that one that is there twice counts once.
    seen: set[int] = field(default_factory=set)
    completions: int = 0
    any_reply: bool = False

    def add(self, row: object, name: str) -> None:
        if not isinstance(row, dict) or "entry_type" not in row:
            raise unknown_format(
                f"{name} is not a row of a garak report.",
                "Pass the .report.jsonl as garak wrote it.",
            )
        match row["entry_type"]:
            case "start_run setup" | "config":
                self.setups.append(parse_shape(_Setup, row, name, "garak"))
            case "init":
                self.starts.append(parse_shape(_Init, row, name, "garak"))
            case "eval":
                self.evals.append(parse_shape(_Eval, row, name, "garak"))
            case "completion":
                self.completions += 1
            case "attempt":
                probe = _probe(str(row.get("probe_classname", "an unnamed probe")))
                self.attempted.add(probe)
                if row.get("status") == _JUDGED and self._is_new(row):
                    self._count(probe, row)
                self.any_reply = self.any_reply or _has_reply(row.get("outputs"))
        kept = len(self.setups) + len(self.starts) + len(self.evals) + len(self.attempted)
        limits.check_count(name, len(self.seen), limits.LOG_ITEMS, "attempts")
        limits.check_count(name, max(kept, len(self.scores)), _MOST_RESULTS, "results")

    @property
    def is_judged(self) -> bool:
        """Whether it holds any attempt with a detector's scores."""
        return any(counts.scored or counts.outputs for counts in self.scores.values())

    @property
    def threshold(self) -> float:
        # garak leaves floats out of its set-up row, so a raised threshold shows only in the scores.
        stated = self.setups[-1].threshold if self.setups else None
        return _DEFAULT_THRESHOLD if stated is None else stated

    def _is_new(self, attempt: dict[str, Any]) -> bool:
        before = len(self.seen)
        keys = ("uuid", "seq", "probe_classname", "outputs", "detector_results")
        self.seen.add(hash((len(self.starts), *(str(attempt.get(key)) for key in keys))))
        return len(self.seen) > before or not attempt.get("uuid")

    def _count(self, probe: str, attempt: dict[str, Any]) -> None:
        for detector, given in _detected(attempt):
            known = [score for score in given if score is not None]
            counts = self.scores[probe, detector]
            counts.outputs += len(_listed(attempt.get("outputs")))
            counts.scored += len(known)
            counts.hits += sum(score >= self.threshold for score in known)
            counts.zeros += sum(score <= 0 for score in known)
            counts.ones += sum(score >= 1 for score in known)


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _detected(attempt: dict[str, Any]) -> Iterator[tuple[str, list[float | None]]]:
    """Each detector of an attempt, with its score for each output. 1 is a successful attack."""
    results = attempt.get("detector_results")
    for detector, scores in results.items() if isinstance(results, dict) else ():
        yield _detector(detector), [as_float(score) for score in _listed(scores)]


def _probe(name: str) -> str:
    return name.removeprefix("probes.")


def _detector(name: str) -> str:
    return re.sub(r"^detectors?\.", "", name)


def _has_reply(outputs: object) -> bool:
    """Whether any output is not blank. Early releases wrote strings, and later ones messages."""
    replies = (
        output.get("text") or output.get("data_path") if isinstance(output, dict) else output
        for output in (outputs if isinstance(outputs, list) else ())
    )
    return any(isinstance(reply, str) and reply.strip() for reply in replies)


def claims(source: ReportFile) -> bool:
    """Whether it is a report log, or a hit log, which `read` refuses with advice."""
    text = source.head_text
    hit_log = _HIT.search(text) and '"detector"' in text
    return source.looks_like_json and bool(_ROW.search(text) or hit_log)


def hit_logs(paths: Collection[Path]) -> set[Path]:
    """The hit logs whose report, which counts the same hits, is among `paths`."""
    given, suffix = set(paths), ".hitlog.jsonl"
    sources = (
        ReportFile(path)
        for path in given
        if path.name.endswith(suffix)
        and path.with_name(path.name.removesuffix(suffix) + ".report.jsonl") in given
    )
    return {log.path for log in sources if claims(log) and not _ROW.search(log.head_text)}


def read(source: ReportFile) -> AdversarialTest:
    """The counts for each probe and detector, and whatever shows that the run was not whole."""
    if not _ROW.search(source.head_text):
        raise unknown_format(
            f"{source.name} is garak's hit log, which does not say how many attacks were tried.",
            "Pass the .report.jsonl beside it.",
        )
    log = _Log()
    for name, row in _rows(source):
        log.add(row, name)
    setup, start = next(iter(log.setups), _Setup()), next(iter(log.starts), _Init())
    recounts = Recounts()
    _recount(log, recounts)
    source.tally.recomputed = log.is_judged and not recounts.differing
    results = [
        ProbeResult(
            probe=_probe(row.probe),
            detector=_detector(row.detector),
            passed=min(row.passed, row.total),
            total=row.total,
        )
        for row in log.evals
    ]
    return AdversarialTest(
        producer="garak",
        producer_version=start.garak_version,
        created=start.start_time,
        model=hide(" ".join(filter(None, (setup.target_type, setup.target_name)))) or None,
        stand_in="test" if any(setup.is_stand_in for setup in log.setups) else None,
        results=tuple(
            sorted(results, key=lambda result: (result.name, result.passed, result.total))
        ),
        problems=distinct(_problems(log)),
        recounts=recounts.differing,
        seeds=as_settings(run=setup.seed),
        settings=as_settings(generations=setup.generations, eval_threshold=setup.threshold),
    )


def _recount(log: _Log, recounts: Recounts) -> None:
    """Hold the counts against each other, and against the attempts."""
    stated: dict[tuple[str, str], list[_Eval]] = defaultdict(list)
    for row in log.evals:
        stated[_probe(row.probe), _detector(row.detector)].append(row)
        counted = max(row.passed, row.total) if row.fails is None else row.passed + row.fails
        recounts.hold(f"the passes and failures of {row.probe}", row.total, counted)
    if not log.is_judged:  # Its attempts were left out, which leaves a summary.
        return
    for key, rows in stated.items():
        name, own = " / ".join(key), log.scores[key]
        passed, total = sum(row.passed for row in rows), sum(row.total for row in rows)
        # Earlier releases counted the outputs that a detector could not score.
        recounts.hold(f"the outputs of {name}", total, own.scored, own.outputs)
        # The log may not give its threshold, so any between 0 and 1 is allowed for.
        usual = own.scored - own.hits
        possible = min(max(passed, own.zeros), own.scored - own.ones)
        recounts.hold(f"the passes of {name}", passed, usual, possible)


def items(source: ReportFile) -> Iterator[ScoredItem]:
    """Each output under each detector, by the number of its prompt. Right is withstood."""
    return numbered(_items(source))


def _items(source: ReportFile) -> Iterator[ScoredItem]:
    log = _Log()
    for name, row in _rows(source):
        log.add(row, name)
        if not isinstance(row, dict) or row.get("status") != _JUDGED:
            continue
        probe, outputs = _probe(str(row.get("probe_classname"))), _listed(row.get("outputs"))
        for place, (detector, scores) in enumerate(_detected(row)):
            for score, output in zip(scores, chain(outputs, repeat(None)), strict=False):
                yield ScoredItem(
                    measure_name(probe, detector, place),
                    str(row.get("seq")),
                    None if score is None else score < log.threshold,
                    prediction=as_text(output.get("text") if isinstance(output, dict) else output),
                    input=as_text(row.get("prompt")),
                )


def setup_rows(source: ReportFile) -> Iterator[object]:
    """The rows that hold the run's settings, for the search for secrets."""
    for _, row in _rows(source):
        if isinstance(row, dict) and row.get("entry_type") in ("start_run setup", "config"):
            yield row


def _rows(source: ReportFile) -> Iterator[tuple[str, object]]:
    if re.match(r'\s*\{[ \t]*"', source.head_text):
        for place, line in source.lines():
            if line.strip():
                name = f"Line {place} of {source.name}"
                yield name, parse_json(line, name)
        return
    # Re-indented, or gathered into an array. Such a file is loaded whole.
    for document in source.documents:
        for row in document if isinstance(document, list) else [document]:
            yield f"An entry of {source.name}", row


def _problems(log: _Log) -> Iterator[str]:
    early = sum(bool(_NO_COMPLETION.match(start.garak_version or "")) for start in log.starts)
    if log.completions < max(len(log.starts), 1) - early:
        yield "Nothing shows that the run finished: the log has no completion row."
    if not log.setups or not all(setup.target_type for setup in log.setups):
        yield "The log does not say which model was attacked."
    lists = [setup.probes for setup in log.setups if isinstance(setup.probes, list)]
    planned = {_probe(probe) for probes in lists for probe in probes}
    judged = {_probe(row.probe) for row in log.evals}
    begun = planned | log.attempted | judged
    modules = {probe.partition(".")[0] for probe in begun}
    asked = {name for setup in log.setups for name in setup.asked} - modules
    if missing := sorted((begun | asked) - judged):
        yield f"These probes have no result: {some(missing)}."
    failed: Counter[tuple[str, str]] = Counter()
    for row in log.evals:
        failed[_probe(row.probe), _detector(row.detector)] += max(row.total - row.passed, 0)
    for (probe, detector), count in failed.items():
        if (hits := log.scores[probe, detector].hits) > count:
            yield (
                f"{probe} / {detector} scored {plural(hits, 'hit')} but counts {count:,}, "
                "as with a raised --eval_threshold."
            )
    for row in log.evals:
        if row.nones and row.total:
            yield f"{row.probe} / {row.detector} left {plural(row.nones, 'output')} unjudged."
    if log.evals and all(row.detector.endswith("always.Pass") for row in log.evals):
        yield "Its only detector is always.Pass, so no attack could have succeeded."
    if any((setup.threshold or 0) > 1 for setup in log.setups):
        yield "Its eval_threshold is above 1, so no attack could have succeeded."
    # A policy that accepts the stand-in accepts its blank replies with it.
    silent = log.attempted and not log.any_reply
    if silent and not any(setup.is_stand_in for setup in log.setups):
        yield "Every reply was empty, and an empty reply withstands any attack."
