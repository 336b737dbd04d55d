"""Caveats: why evidence that nothing stands against can still be too weak to rely on."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from attest.core.common.codes import Code, InReport
from attest.core.decision.binding import MISNAMED
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item, Verification
from attest.core.decision.runs import OF_BEHAVIOUR
from attest.core.evidence.kinds.adversarial_test import AdversarialTest
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.evidence.kinds.evaluation.sizes import Sizes
from attest.core.evidence.kinds.evaluation.thresholds import EvaluationRules, Threshold
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Record
from attest.core.measure.limit import BAD_MODEL, Limit
from attest.core.measure.metric import Scale
from attest.core.measure.size import FEWEST_SAMPLES
from attest.reporting.law.vouching import other_party

# One result may well bear on two neighbouring risks.
_MOST_SHARED = 2

# The kinds of evidence that test the model's behaviour.
TESTS = ("evaluation", "adversarial-test")
# The kinds that say something of the weights, and so must be tied to them.
OF_WEIGHTS = (*OF_BEHAVIOUR, "model-scan")


@dataclass(frozen=True, kw_only=True)
class Caveat(Code):
    """The code of a weakness in one piece of evidence. Its `meaning` heads a line of page one."""

    in_report: InReport = "caveat"
    # The next step in a lay reader's words, with `{}` for the evidence's number. `remedy` says the
    # same to an engineer.
    step: str
    # What page one says after the name of the weakest evidence.
    weakness: str
    # A mark beside the evidence's verdict, where a bare "Pass" would mislead.
    flag: str = ""


OTHER_MODEL = Caveat(
    "other-model",
    "warning",
    "Names another model, and is not tied to these weights.",
    "Measure these very weights, with the tool under attest run.",
    brief="names another model",
    step="Repeat {} on this very model.",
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
OWN_FIGURES = Caveat(
    "own-figures",
    "warning",
    "The provider's own figures, which nobody could check.",
    "Give the single items, such as a file of predictions, or have a party that the policy names "
    "add the report with `attest endorse --evidence`.",
    brief="on the provider's word",
    step="Supply the single test cases behind {}, or have someone else run the test.",
    weakness="rests on the provider's own figures",
)
NOT_TIED = Caveat(
    "not-tied",
    "warning",
    "Only the provider says which model it was measured on.",
    "Run the test under `attest run`.",
    brief="not tied to a model",
    step="Repeat {} in a way that records which model was tested.",
    weakness="is tied to this model by the provider's word alone",
)
NOT_REVIEWED = Caveat(
    "not-reviewed",
    "warning",
    "Documents that no responsible person has reviewed.",
    "Have an approver whom the policy names read it, and run `attest endorse --reviewed FILE`.",
    brief="not reviewed",
    step="Have a responsible person review {} and sign for it.",
    weakness="has not been reviewed",
)
SOFTWARE_TESTS = Caveat(
    "software-tests",
    "warning",
    "Pass or fail software tests, which measure no systemic risk.",
    "Measure the model on each risk.",
    brief="is a software test suite",
    step="Measure the model on each risk, in place of {}.",
    weakness="measures no systemic risk",
)
STRETCHED = Caveat(
    "stretched",
    "warning",
    "Offered for more risks or threats than it has results.",
    "Offer a result for each.",
    brief="offered for too much",
    step="Supply a result of its own for each risk or threat, in place of {}.",
    weakness="is offered for more than it measures",
)
NO_RISK = Caveat(
    "no-risk",
    "warning",
    "Offered for no systemic risk, so it covers none under Article 55.",
    "Name its risks in attest.toml.",
    brief="names no systemic risk",
    step="Say which systemic risk {} tests, if any.",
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
        OWN_FIGURES,
        NOT_TIED,
        NOT_REVIEWED,
        SOFTWARE_TESTS,
        STRETCHED,
        NO_RISK,
    )
}
# Evidence with one of these is no measurement of the released model.
NOT_THIS_MODEL = frozenset({OTHER_MODEL, STAND_IN})
# These say where its figures come from, and so hold for any use of them.
OF_ORIGIN = NOT_THIS_MODEL | {OWN_FIGURES, NOT_TIED}
# Evidence with one of these shows so little that it is the weakest, whatever else has worsened.
SERIOUS = NOT_THIS_MODEL | {MOSTLY_DEFEATED, NO_LIMIT}


def of_evidence(judged: Judged, result: Verification, policy: Policy) -> list[Caveat]:
    """The caveats that evidence has wherever it is cited, the most serious first."""
    item, record = judged.item, judged.record
    synthetic = getattr(record, "backend", None) == "synthetic"
    stand_in = item.sample or synthetic or getattr(record, "stand_in", None)
    found = []
    # A result from before a mitigation is meant to be poor, and may be about other weights.
    is_final = item.phase is None
    if is_final and (item.binding == "mismatch" or MISNAMED.name in {r.code for r in item.reasons}):
        found.append(OTHER_MODEL)
    if stand_in:
        found.append(STAND_IN)
    if isinstance(record, Evaluation):
        has_baseline = result.baseline not in (None, "none")
        found += _of_evaluation(record, item, EvaluationRules.of(policy), has_baseline)
    elif isinstance(record, AdversarialTest):
        found += _of_attacks(record, item)
    if record.measures and not other_party(item, result):
        found += [OWN_FIGURES] * (item.basis == "stated")
        names_weights = item.run or record.model_digest or record.file_digests
        is_tied = item.binding == "digest" if is_final else names_weights
        found += [NOT_TIED] * (item.kind in OF_WEIGHTS and not is_tied)
    return [caveat for caveat in found if is_final or caveat not in (MOSTLY_DEFEATED, NO_LIMIT)]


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
