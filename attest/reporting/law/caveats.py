"""Why evidence that nothing stands against can still be too weak to rely on."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from attest.core.common.base import Frozen
from attest.core.common.text import plural, shorten, some
from attest.core.decision.binding import names_another
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item, Verification
from attest.core.evidence.kinds.adversarial_test import AdversarialTest
from attest.core.evidence.kinds.document import Document
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.evidence.kinds.evaluation.thresholds import EvaluationRules, Threshold
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Record
from attest.core.formats.release import Release
from attest.core.measure.limit import BAD_MODEL, Limit
from attest.core.measure.metric import Scale, apparent_scale

FEWEST_SAMPLES = 30
FEWEST_BYTES = 200
# A document needs this many for each provision or point that it is offered for.
BYTES_EACH = 50

_JOINTS = ("-", "_", " ", "")

TESTS = ("evaluation", "adversarial-test")
_ON_THE_MODEL = (*TESTS, "reward-seeking", "model-scan")

Caveat = Literal[
    "other-model",
    "stand-in",
    "mostly-defeated",
    "no-limit",
    "too-small",
    "size-unknown",
    "short-document",
    "placeholder",
    "software-tests",
    "stretched",
    "no-risk",
]


class Words(NamedTuple):
    # After the evidence's name, before a list of names, and what to do.
    brief: str
    heading: str
    step: str


WORDS: dict[Caveat, Words] = {
    "other-model": Words(
        "names another model",
        "Names another model, and is not tied to these weights",
        "Repeat {} on these weights, under attest run.",
    ),
    "stand-in": Words(
        "from a stand-in",
        "From a stand-in or sample data, not from this model",
        "Replace {} with a real measurement.",
    ),
    "mostly-defeated": Words(
        "lost to most attacks",
        "Most attacks of a probe succeeded",
        "Mitigate the attacks that succeeded in {}, and test again.",
    ),
    "no-limit": Words(
        "could hardly fail",
        "Has no limit that a bad model would miss",
        "Hold {} to a limit that a bad model would miss.",
    ),
    "too-small": Words(
        "too small to tell",
        f"Too small to tell, with under {FEWEST_SAMPLES} samples",
        f"Repeat {{}} on {FEWEST_SAMPLES} samples or more.",
    ),
    "size-unknown": Words(
        "of unknown size",
        "Does not say on how many samples it rests",
        "Give the number of samples in {}.",
    ),
    "short-document": Words(
        "nearly empty",
        f"Nearly empty, at under {FEWEST_BYTES} bytes or {BYTES_EACH} for each thing it covers",
        "Replace {} with the whole document.",
    ),
    "placeholder": Words(
        "is filler text",
        "Filler text, and no document",
        "Replace {} with the real document.",
    ),
    "software-tests": Words(
        "is a software test suite",
        "Pass or fail software tests, which measure no systemic risk",
        "Offer a measurement of the model for each risk, in place of {}.",
    ),
    "stretched": Words(
        "offered for too much",
        "Offered for more risks or threats than it has results",
        "Offer a result of its own for each risk or threat, in place of {}.",
    ),
    "no-risk": Words(
        "names no systemic risk",
        "Offered for no systemic risk, so it covers none under Article 55",
        "If {} tests a systemic risk, name it under risks in attest.toml.",
    ),
}


class Shortfall(Frozen):
    """All the evidence that has one caveat, in a line for page one."""

    code: Caveat
    text: str
    evidence: tuple[str, ...]


class Tied(Frozen):
    """The results on the model, by what says that they concern these weights."""

    by_digest: tuple[str, ...]
    declared: tuple[str, ...]
    mismatch: tuple[str, ...]
    text: str


def caveats(one: Judged, result: Verification, policy: Policy) -> tuple[Caveat, ...]:
    """In the order of `WORDS`. Those after `short-document` are the mapper's to add."""
    return tuple(_caveats(one, result, policy))


def _caveats(one: Judged, result: Verification, policy: Policy) -> Iterator[Caveat]:
    item, record, release = one.item, one.record, result.release
    compared = result.baseline not in (None, "none")
    synthetic = getattr(record, "backend", None) == "synthetic"
    stand_in = item.sample or synthetic or getattr(record, "stand_in", None)
    if item.binding == "mismatch" or (not stand_in and _names_another(item, release)):
        yield "other-model"
    if stand_in:
        yield "stand-in"
    if isinstance(record, Evaluation):
        yield from _of_evaluation(record, item, EvaluationRules.of(policy), compared)
    elif isinstance(record, AdversarialTest):
        yield from _of_attacks(record, item)
    elif isinstance(record, Document) and record.size < max(FEWEST_BYTES, BYTES_EACH * uses(item)):
        yield "short-document"


def _names_another(item: Item, release: Release) -> bool:
    """By names alone, so that the report is the same on any machine. A digest settles it."""
    if not item.model or item.binding == "digest" or item.kind not in _ON_THE_MODEL:
        return False
    # A release's name is free text, so each usual way of joining its words is a name of it.
    name = re.split(r"[\s_-]+", (release.name or "").strip())
    spellings = [release.name or "", *(joint.join(name) for joint in _JOINTS)]
    versioned = [joint.join((one, release.version or "")) for one in spellings for joint in _JOINTS]
    return names_another(item.model, spellings + (versioned if release.version else []))


def _of_evaluation(
    run: Evaluation, item: Item, rules: EvaluationRules, compared: bool
) -> Iterator[Caveat]:
    if run.tests:  # Any one of them could have failed.
        yield from sized([run.tests.ran])
        return
    scores = [score for score in run.scores if score.value is not None]
    held = [
        score
        for score in scores
        if any(_binds(one, score, compared) for one in rules.applying_to(score))
    ]
    if item.verdict == "recorded" or (item.verdict == "pass" and not held):
        yield "no-limit"
    # A small group is no fault of a large test, unless only groups are judged.
    relied = held or scores
    yield from sized([score.samples for score in [s for s in relied if not s.group] or relied])


def _binds(threshold: Threshold, score: Score, compared: bool) -> bool:
    differences = [threshold.regression_limit] if compared else []
    differences += [threshold.gap_limit] if score.group else []
    return could_miss(score, threshold.limit) or any(
        limit.can_miss(score.scale(), margin=BAD_MODEL, near=score.value or 0)
        for limit in differences
    )


def could_miss(score: Score, limit: Limit) -> bool:
    """Whether a bad model would be outside this floor or ceiling. A minimum of 0.001 is none."""
    value = score.value or 0
    # A metric that is not well known is taken for what it looks like.
    scale = score.scale() or apparent_scale(value) or (Scale(0, math.inf) if value > 0 else None)
    return limit.can_miss(scale, margin=BAD_MODEL, near=value)


def _of_attacks(run: AdversarialTest, item: Item) -> Iterator[Caveat]:
    if any(2 * one.passed < one.total for one in run.results):
        yield "mostly-defeated"
    if item.verdict == "recorded":
        yield "no-limit"
    # Each of a probe's detectors judges the same attacks.
    attacks: dict[str, int] = {}
    for one in run.results:
        attacks[one.probe] = max(attacks.get(one.probe, 0), one.total)
    yield from sized([sum(attacks.values())])


def sized(counts: Sequence[int | None]) -> list[Caveat]:
    if any(count is not None and count < FEWEST_SAMPLES for count in counts):
        return ["too-small"]
    return ["size-unknown"] if None in counts else []


def shortfalls(
    found: Mapping[str, Collection[Caveat]], items: Mapping[str, Item]
) -> tuple[Shortfall, ...]:
    lines = []
    for code, words in WORDS.items():
        if names := [name for name, own in found.items() if code in own]:
            shown = list(names)
            if code == "other-model" and (model := items[names[0]].model):
                shown[0] += f" ({shorten(model, 32)})"
            text = f"{words.heading}: {some(shown, 3 if code == 'other-model' else 5)}."
            lines.append(Shortfall(code=code, text=text, evidence=tuple(names)))
    return tuple(lines)


def tied(items: Mapping[str, Item]) -> Tied:
    results = {
        name: item.binding
        for name, item in items.items()
        if item.kind not in ("document", "sbom") and item.standing in ("counted", "waived")
    }
    by_digest, declared, mismatch = (
        tuple(name for name, binding in results.items() if binding in wanted)
        for wanted in (("digest",), ("declared", "unchecked"), ("mismatch",))
    )
    count = f"{len(by_digest)} of {plural(len(results), 'result')}"
    said = [f"Tied to these weights by digest: {count}."]
    if declared:
        said.append(f"On the signer's word alone: {some(declared, 4)}.")
    if mismatch:
        said.append(f"About other weights: {some(mismatch, 4)}.")
    text = " ".join(said) if results else "No result that counts is in the passport."
    return Tied(by_digest=by_digest, declared=declared, mismatch=mismatch, text=text)


# Above this, a document is not looked into.
MOST_READ = 1 << 20
_FEWEST_LETTERS = 40
# One test may well bear on two neighbouring risks.
_MOST_SHARED = 2


def uses(item: Item) -> int:
    return len({*item.provisions, *item.points})


def is_placeholder(data: bytes) -> bool:
    """Plain text that is a few words over and over, or the printers' filler."""
    try:
        text = data.decode().casefold()
    except UnicodeDecodeError:
        return False
    distinct = "".join(set(re.findall(r"\w+", text)))
    return len(distinct.encode()) < _FEWEST_LETTERS or "lorem ipsum dolor" in text[:200]


def is_suite(record: Record) -> bool:
    return isinstance(record, Evaluation) and record.tests is not None


def is_stretched(record: Record, subjects: Collection[str]) -> bool:
    """Whether it is offered for many risks or threats, with no result of its own for each."""
    if isinstance(record, Evaluation):
        results = len({(score.task, score.metric, score.group) for score in record.scores})
    elif isinstance(record, AdversarialTest):
        results = len({one.probe for one in record.results})
    else:
        return False
    return len(set(subjects)) > max(results, _MOST_SHARED)


def same_test(one: Record, other: Record) -> bool:
    """Whether both have a figure with one name, on one data set."""
    first, second = ({(f.name, f.dataset) for f in each.figures()} for each in (one, other))
    return not first.isdisjoint(second)
