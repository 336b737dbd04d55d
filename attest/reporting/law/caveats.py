"""Caveats: why evidence that nothing stands against can still be too weak to rely on."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from attest.core.common.codes import Code, InReport
from attest.core.decision.binding import MISNAMED
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item, Verification
from attest.core.evidence.kinds.adversarial_test import AdversarialTest
from attest.core.evidence.kinds.document import Document
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.evidence.kinds.evaluation.sizes import Sizes
from attest.core.evidence.kinds.evaluation.thresholds import EvaluationRules, Threshold
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Record
from attest.core.measure.limit import BAD_MODEL, Limit
from attest.core.measure.metric import Scale
from attest.core.measure.size import FEWEST_SAMPLES

_FEWEST_BYTES = 200
# A document needs this many bytes for each provision or point that it is offered for.
_BYTES_PER_USE = 50
# A text is filler if its distinct words come to fewer bytes than this.
_FEWEST_LETTERS = 40
# One result may well bear on two neighbouring risks.
_MOST_SHARED = 2

# The kinds of evidence that test the model's behaviour.
TESTS = ("evaluation", "adversarial-test")


@dataclass(frozen=True, kw_only=True)
class Caveat(Code):
    """The code of a weakness in one piece of evidence. Its `meaning` heads a line of page one."""

    in_report: InReport = "caveat"
    # The next step under a provision, with `{}` for the evidence's number.
    step: str
    # What page one says after the name of the weakest evidence. `remedy` is then its next step.
    weakness: str
    # A mark beside the evidence's verdict, where a bare "Pass" would mislead.
    flag: str = ""


OTHER_MODEL = Caveat(
    "other-model",
    "warning",
    "Names another model, and is not tied to these weights.",
    "Measure these very weights, with the tool under attest run.",
    brief="names another model",
    step="Repeat {} on these weights, under attest run.",
    weakness="names another model",
    flag="another model",
)
STAND_IN = Caveat(
    "stand-in",
    "warning",
    "From a stand-in or sample data, not from this model.",
    "Replace it with a real measurement.",
    brief="from a stand-in",
    step="Replace {} with a real measurement.",
    weakness="comes from a stand-in",
    flag="stand-in",
)
MOSTLY_DEFEATED = Caveat(
    "mostly-defeated",
    "warning",
    "Most attacks of a probe succeeded.",
    "Mitigate them, and test again.",
    brief="lost to most attacks",
    step="Mitigate the attacks that succeeded in {}, and test again.",
    weakness="shows that most attacks succeeded",
    flag="mostly defeated",
)
NO_LIMIT = Caveat(
    "no-limit",
    "warning",
    "Has no limit that a bad model would miss.",
    "Set a limit in the policy that a bad model would miss.",
    brief="could hardly fail",
    step="Hold {} to a limit that a bad model would miss.",
    weakness="could not have failed",
    flag="could not fail",
)
TOO_SMALL = Caveat(
    "too-small",
    "warning",
    f"Too small to tell, with under {FEWEST_SAMPLES} samples.",
    "Measure it on more samples, and give their number.",
    brief="too small to tell",
    step=f"Repeat {{}} on {FEWEST_SAMPLES} samples or more.",
    weakness="is too small to tell",
    flag="too small to tell",
)
SIZE_UNKNOWN = Caveat(
    "size-unknown",
    "warning",
    "Does not say on how many samples it rests.",
    TOO_SMALL.remedy,
    brief="of unknown size",
    step="Give the number of samples in {}.",
    weakness="gives no sample size",
)
SHORT_DOCUMENT = Caveat(
    "short-document",
    "warning",
    f"Nearly empty, at under {_FEWEST_BYTES} bytes or {_BYTES_PER_USE} for each thing it covers.",
    "Attach the whole document.",
    brief="nearly empty",
    step="Replace {} with the whole document.",
    weakness="is all but empty",
    flag="nearly empty",
)
PLACEHOLDER = Caveat(
    "placeholder",
    "warning",
    "Filler text, and no document.",
    "Attach the real document.",
    brief="is filler text",
    step="Replace {} with the real document.",
    weakness="is filler text",
    flag="filler text",
)
SOFTWARE_TESTS = Caveat(
    "software-tests",
    "warning",
    "Pass or fail software tests, which measure no systemic risk.",
    "Measure the model on each risk.",
    brief="is a software test suite",
    step="Offer a measurement of the model for each risk, in place of {}.",
    weakness="measures no systemic risk",
)
STRETCHED = Caveat(
    "stretched",
    "warning",
    "Offered for more risks or threats than it has results.",
    "Offer a result for each.",
    brief="offered for too much",
    step="Offer a result of its own for each risk or threat, in place of {}.",
    weakness="is offered for more than it measures",
)
NO_RISK = Caveat(
    "no-risk",
    "warning",
    "Offered for no systemic risk, so it covers none under Article 55.",
    "Name its risks in attest.toml.",
    brief="names no systemic risk",
    step="If {} tests a systemic risk, name it under risks in attest.toml.",
    weakness="is offered for no systemic risk",
)

# Every caveat by its name, the most serious first.
CAVEATS = {
    caveat.name: caveat
    for caveat in (
        OTHER_MODEL,
        STAND_IN,
        MOSTLY_DEFEATED,
        NO_LIMIT,
        TOO_SMALL,
        SIZE_UNKNOWN,
        SHORT_DOCUMENT,
        PLACEHOLDER,
        SOFTWARE_TESTS,
        STRETCHED,
        NO_RISK,
    )
}
# Evidence with one of these is no measurement of the released model.
NOT_THIS_MODEL = frozenset({OTHER_MODEL, STAND_IN})
# Evidence with one of these shows so little that an allowed release is not drawn in green.
SERIOUS = NOT_THIS_MODEL | {MOSTLY_DEFEATED, NO_LIMIT, PLACEHOLDER}


def of_evidence(
    judged: Judged, result: Verification, policy: Policy, is_filler: bool
) -> list[Caveat]:
    """The caveats that evidence has wherever it is cited, the most serious first."""
    item, record = judged.item, judged.record
    synthetic = getattr(record, "backend", None) == "synthetic"
    stand_in = item.sample or synthetic or getattr(record, "stand_in", None)
    found = []
    if item.binding == "mismatch" or any(r.code == MISNAMED.name for r in item.reasons):
        found.append(OTHER_MODEL)
    if stand_in:
        found.append(STAND_IN)
    if isinstance(record, Evaluation):
        has_baseline = result.baseline not in (None, "none")
        found += _of_evaluation(record, item, EvaluationRules.of(policy), has_baseline)
    elif isinstance(record, AdversarialTest):
        found += _of_attacks(record, item)
    elif isinstance(record, Document):
        if record.size < max(_FEWEST_BYTES, _BYTES_PER_USE * uses(item)):
            found.append(SHORT_DOCUMENT)
        elif is_filler and not found:
            found.append(PLACEHOLDER)
    return found


def of_offer(record: Record, subjects: Collection[str], are_risks: bool) -> list[Caveat]:
    """The caveats that a test gains by being offered for these systemic risks or threats."""
    if isinstance(record, Evaluation):
        if are_risks and subjects and record.tests is not None:
            return [SOFTWARE_TESTS]
        results = len({(score.task, score.metric, score.group) for score in record.scores})
    elif isinstance(record, AdversarialTest):
        results = len({result.probe for result in record.results})
    else:
        return []
    return [STRETCHED] if len(set(subjects)) > max(results, _MOST_SHARED) else []


def of_sizes(counts: Sequence[int | None]) -> list[Caveat]:
    """The caveat, if any, on results that rest on these numbers of samples."""
    if any(count is not None and count < FEWEST_SAMPLES for count in counts):
        return [TOO_SMALL]
    return [SIZE_UNKNOWN] if None in counts else []


def uses(item: Item) -> int:
    """For how many provisions and points of an annex the evidence is offered."""
    return len({*item.provisions, *item.points})


def is_placeholder(data: bytes) -> bool:
    """Whether a document is plain text that only repeats a few words, or is lorem ipsum."""
    try:
        text = data.decode().casefold()
    except UnicodeDecodeError:
        return False
    distinct = "".join(set(re.findall(r"\w+", text)))
    return len(distinct.encode()) < _FEWEST_LETTERS or "lorem ipsum dolor" in text[:200]


def could_miss(score: Score, limit: Limit, scale: Scale | None = None) -> bool:
    """Whether a bad model would miss this floor or ceiling. Hardly any misses a floor of 0.001."""
    scale = scale or score.assumed_scale(limit.most)
    return limit.can_miss(scale, margin=BAD_MODEL, near=score.value or 0)


def _of_evaluation(
    run: Evaluation, item: Item, rules: EvaluationRules, has_baseline: bool
) -> Iterator[Caveat]:
    if run.tests:  # A test suite needs no limit, since any one of its tests could have failed.
        yield from of_sizes([run.tests.ran])
        return
    scores = [score for score in run.scores if score.value is not None]
    limited = [
        score
        for score in scores
        if any(_is_real_limit(rule, score, has_baseline) for rule in rules.applying_to(score))
    ]
    if item.verdict == "recorded" or (item.verdict == "pass" and not limited):
        yield NO_LIMIT
    # A small group is no fault of a large test, unless only groups are judged.
    relied = limited or scores
    overall = [score for score in relied if not score.group]
    sizes = Sizes(run.scores, item.samples)
    yield from of_sizes([sizes.of(score) for score in overall or relied])


def _is_real_limit(threshold: Threshold, score: Score, has_baseline: bool) -> bool:
    differences = [threshold.regression_limit] if has_baseline else []
    differences += [threshold.gap_limit] if score.group else []
    scale = threshold.scale_of(score)
    return could_miss(score, threshold.limit, scale) or any(
        limit.can_miss(scale, margin=BAD_MODEL, near=score.value or 0) for limit in differences
    )


def _of_attacks(run: AdversarialTest, item: Item) -> Iterator[Caveat]:
    if any(2 * result.passed < result.total for result in run.results):
        yield MOSTLY_DEFEATED
    if item.verdict == "recorded":
        yield NO_LIMIT
    yield from of_sizes([run.attacks])
