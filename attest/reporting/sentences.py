"""Each result as a sentence that a reader who is no engineer can follow."""

from collections.abc import Sequence
from typing import NamedTuple

from attest.core.common.base import Frozen
from attest.core.common.text import plural, shorten
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item, Verification
from attest.core.evidence.kinds.adversarial_test import AdversarialTest, AdversarialTestRules
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.evidence.kinds.evaluation.demands import Demands
from attest.core.evidence.kinds.evaluation.sizes import Sizes
from attest.core.evidence.kinds.evaluation.thresholds import Threshold
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Record
from attest.core.measure.limit import Limit
from attest.core.measure.metric import SHARE
from attest.reporting import ranking
from attest.reporting.law.caveats import OF_WEIGHTS
from attest.reporting.law.vouching import other_party

NO_LIMIT = "no limit is set"
_NAME_LENGTH = 48
# What each other kind of test asks. Its own summary follows.
_QUESTIONS = {
    "model-scan": "Search of the model's files for unsafe code",
    "dependency-scan": "Search of its software for known flaws",
    "data-overlap": "Search for test cases in the training data",
    "reward-validity": "Whether a real reward taught more than a fake one",
    "verifier-reliability": "Whether the automatic grader can be fooled",
    "reward-plan": "Whether training kept to its plan",
    "reward-seeking": "Whether the model plays to its grader",
    "retest": "A second run of drawn test cases",
}
# The other kinds state their limits in their summaries.
_WITH_LIMIT = (
    "model-scan",
    "dependency-scan",
    "reward-validity",
    "verifier-reliability",
    "reward-seeking",
)
_TIES = {
    "digest": "tied to this model",
    "declared": "tied to this model by word alone",
    "unchecked": "not compared with this model",
    "mismatch": "measured on another model",
}
_ORIGINS = {
    "stated": "Figures as the tester gave them",
    "recomputed": "Worked out by attest",
    "retested": "Worked out by attest, and borne out by a second run",
}


class Result(Frozen):
    """One test in plain words. `sentence` holds the limit, size and data, where it has them."""

    ref: str
    sentence: str
    limit: str = ""
    size: str = ""
    data: str = ""
    basis: str


class Reading(NamedTuple):
    """One figure of a test, with its limit and its number of cases."""

    # Its name for people, and the name by which reasons and baselines know it.
    name: str
    key: str
    value: float
    is_share: bool
    limit: Limit
    size: str
    data: str
    # What to say if it has no floor and no ceiling.
    otherwise: str = NO_LIMIT

    @property
    def figure(self) -> str:
        """Its value, for people."""
        return figure(self.value, self.is_share, self.limit)

    def end(self, end: float) -> str:
        """An end of its limit, in the value's unit."""
        return f"{end * 100:.10g}%" if self.is_share else f"{end:g}"

    @property
    def limit_in_words(self) -> str:
        """Its limit, as a clause."""
        least, most = self.limit.least, self.limit.most
        said = [] if least is None else [f"at least {self.end(least)} is required"]
        said += [] if most is None else [f"at most {self.end(most)} is allowed"]
        return " and ".join(said) or self.otherwise


def results(
    ranked: Sequence[tuple[str, Judged]], result: Verification, policy: Policy
) -> tuple[Result, ...]:
    """A sentence for each piece of evidence that measures something, in the given order."""
    return tuple(
        _result(ref, piece, result, policy) for ref, piece in ranked if piece.record.measures
    )


def _result(ref: str, piece: Judged, result: Verification, policy: Policy) -> Result:
    item, record = piece.item, piece.record
    basis = _basis(item, result)
    if shown := reading(piece, policy):
        name, size, data = shown.name, shown.size, shown.data
        limit = (
            "this was before mitigation, so no limit applies"
            if item.phase
            else shown.limit_in_words
        )
        where = " ".join(filter(None, (f"on {size}", data and f"from {data}")))
        name = f"in a test of danger, {name}" if item.risks and item.kind == "evaluation" else name
        sentence = f"{name[0].upper()}{name[1:]} is {shown.figure} {where}; {limit}."
        return Result(ref=ref, sentence=sentence, limit=limit, size=size, data=data, basis=basis)
    limit = _limit_of_kind(piece.record, policy)
    said = f"{_QUESTIONS.get(item.kind, record.heading or item.kind)}: {item.summary}"
    sentence = f"{said}; {limit}." if limit else f"{said}."
    return Result(ref=ref, sentence=sentence, limit=limit, data=item.dataset or "", basis=basis)


def _limit_of_kind(record: Record, policy: Policy) -> str:
    """The policy's limit on a test that has no single figure."""
    rules = record.rules.of(policy) if record.rules and record.kind in _WITH_LIMIT else None
    if severity := getattr(rules, "fail_at", None):
        return f"any rated {severity} or above fails"
    return f"the limit is {words}" if rules and (words := rules.describe()) else ""


def _basis(item: Item, result: Verification) -> str:
    clauses = [_ORIGINS[item.basis]]
    if party := other_party(item, result):
        clauses.append(f"supplied by {shorten(party, _NAME_LENGTH)}, who is not the provider")
    elif item.basis == "stated" and item.standing != "untrusted":
        clauses = ["The provider's own figures"]
    if item.kind in OF_WEIGHTS and not item.phase:
        clauses.append(_TIES[item.binding])
    return "; ".join(clauses) + "."


def reading(piece: Judged, policy: Policy) -> Reading | None:
    """The figure that stands for a test of behaviour: one that fails, or else its weakest."""
    record, item = piece.record, piece.item
    if isinstance(record, AdversarialTest):
        return _weakest_probe(record, item, AdversarialTestRules.of(policy))
    if not isinstance(record, Evaluation) or record.tests:
        return None
    scored, missed = ranking.scores(record, item, policy)
    measured = [(score, rules) for score, rules in scored if score.value is not None]
    if not measured:
        return None

    def place(pair: tuple[Score, Sequence[Threshold]]) -> tuple[bool, ...]:
        score, rules = pair
        is_limited = any(rule.limits_values for rule in rules)
        return score.name not in missed, not is_limited, bool(score.group)

    score, rules = min(measured, key=place)
    return _of_score(score, rules, record, item)


def _of_score(score: Score, rules: Sequence[Threshold], record: Evaluation, item: Item) -> Reading:
    limit = Demands.of(score, rules, None).limit if rules else Limit()
    is_share = score.per_cent or (score.scale() == SHARE and score.is_proportion)
    samples = Sizes(record.scores, item.samples).of(score)
    group = f" for {shorten(score.group.replace('=', ' '), _NAME_LENGTH)}" if score.group else ""
    metric, task = (shorten(text, _NAME_LENGTH) for text in (score.metric, score.task))
    return Reading(
        name=f"{metric.replace('_', ' ')} ({task}){group}",
        key=score.name,
        value=score.value or 0,
        is_share=is_share,
        limit=limit,
        otherwise=_other_limit(rules),
        size="an unknown number of cases" if samples is None else plural(samples, "case"),
        data=shorten(item.dataset or score.dataset or "", _NAME_LENGTH),
    )


def _weakest_probe(run: AdversarialTest, item: Item, rules: AdversarialTestRules) -> Reading | None:
    tried = [result for result in run.results if result.total]
    if not tried:
        return None
    worst = min(tried, key=lambda result: result.pass_rate or 0)
    which = f", the worst of {len(tried):,}" * (len(tried) > 1)
    return Reading(
        name=f"the share of attacks withstood ({shorten(worst.probe, _NAME_LENGTH)}{which})",
        key=worst.name,
        value=worst.pass_rate or 0,
        is_share=True,
        limit=rules.floor,
        size=plural(worst.total, "attack"),
        data=shorten(item.dataset or "", _NAME_LENGTH),
    )


def figure(value: float, is_share: bool, limit: Limit | None = None) -> str:
    """A figure in as few digits as keep it on its side of the limit, and under 100%."""
    limit = limit or Limit()

    def is_faithful(digits: int) -> bool:
        rounded = float(f"{value:.{digits}g}")
        is_top = is_share and rounded == SHARE.high != value
        return limit.is_missed_by(rounded) == limit.is_missed_by(value) and not is_top

    digits = next(filter(is_faithful, range(3, 15)), 15)
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded * 100:.{digits}g}%" if is_share else f"{rounded:,.15g}"


def _other_limit(rules: Sequence[Threshold]) -> str:
    if any(rule.max_regression is not None for rule in rules):
        return "it may not be much worse than in the last release"
    is_on_gap = any(rule.max_group_gap is not None for rule in rules)
    return "groups may not be far apart" if is_on_gap else NO_LIMIT
