"""Sections on the model's behaviour: evaluations and adversarial tests."""

from attest.core.common.text import plural, shorten, some
from attest.core.decision.results import Item
from attest.core.evidence.kinds.adversarial_test import AdversarialTest, AdversarialTestRules
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.core.evidence.kinds.evaluation.sizes import Sizes
from attest.core.evidence.policy import Policy
from attest.core.measure.metric import Scale, apparent_scale
from attest.reporting import ranking
from attest.reporting.sections.elements import MOST_ROWS, Chart, Datum, Section, chart, pairs, table
from attest.reporting.wording import number, span

_MOST_DIVISIONS = 6
_OF_SKILL = "How well does the model do on set tasks? Each score is held against the policy."
_OF_DANGER = "How far does the model show a dangerous ability? Unless declared, higher is worse."


def _method(record: Evaluation | AdversarialTest) -> list[tuple[str, str | None]]:
    return [
        ("Model's name", record.model or None),
        ("Seeds", pairs(record.seeds)),
        ("Settings", pairs(record.settings)),
    ]


def _samples(score: Score, sizes: Sizes) -> str:
    if declared := sizes.declared(score):
        return f"{declared:,}, as declared"
    if score.completed is None:
        return "not recorded"
    return f"{score.completed:,}" + ("" if score.total is None else f" of {score.total:,}")


def _in_table_order(ranked: ranking.Ranked, item: Item) -> ranking.Scored:
    """Put first the scores that a shortened table must keep.

    Those are the worst group with its overall score, any score that has a reason against it, and
    the worst score of each metric.
    """
    scored, missed = ranked
    worst = next((score for score, _ in scored if score.group), None)
    overall = (s for s, _ in scored if worst and not s.group and s.measure == worst.measure)
    whole, faulted = next(overall, None), {reason.subject for reason in item.reasons}
    firsts = {score.metric: score for score, _ in reversed(scored)}

    def place(pair: tuple[Score, object]) -> tuple[bool, ...]:
        score = pair[0]
        name, first = score.name, firsts[score.metric] is score
        return (
            score is not worst,
            score is not whole,
            name not in missed,
            name not in faulted,
            not first,
        )

    return sorted(scored, key=place)


def _group_chart(division: ranking.ByGroup) -> Chart:
    """The worst groups and the best, so that the whole gap is in view."""
    groups = division.groups
    caption = f"{shorten(division.title, 160)}, worst first, with 95% intervals (lines)"
    caption += " and limits (upright marks)." if any(group.limits for group in groups) else "."
    if division.gap is not None:
        caption += f" The best and the worst are {number(division.gap, '.3g')} apart."
    if (spare := len(groups) - MOST_ROWS) > 0:
        measured = [group for group in groups if group.value is not None] or groups
        ends = {id(measured[0]), id(measured[-1])}
        kept = sorted(groups, key=lambda group: (id(group) not in ends, not group.outside))
        shown = {id(group) for group in kept[:MOST_ROWS]}
        groups = tuple(group for group in groups if id(group) in shown)
        caption += f" The best is shown, and {plural(spare, 'other group')} left out."
    data = []
    for group in groups:
        text = number(group.value, ".3g")
        text += "" if group.samples is None else f", n={group.samples:,}"
        text += ", outside" * group.outside
        tone = "bad" if group.outside else "main"
        data.append(Datum(group.group, group.value, text, tone, group.interval, group.limits))
    overall = division.overall
    line = None if overall is None else (overall, f"overall: {number(overall, '.4g')}")
    return chart(caption, data, line, bars=False)


def evaluation(record: Evaluation, item: Item, policy: Policy) -> Section:
    """The scores against their thresholds, with a chart for each division into groups."""
    ranked = ranking.scores(record, item, policy)
    scored = _in_table_order(ranked, item)
    divisions = ranking.by_group(ranked)
    figures = _method(record)
    if len(divisions) > _MOST_DIVISIONS:
        titles = some([division.title for division in divisions[_MOST_DIVISIONS:]])
        figures.append(("By group, not charted", titles))

    # A perplexity of 80 on the same axis would flatten every accuracy.
    by_scale: dict[Scale | None, list[Datum]] = {}
    # An overall score is a line in its groups' chart, and needs no other unless it has a limit.
    divided = {division.measure for division in divisions[:_MOST_DIVISIONS]}
    overall = [
        (score, thresholds)
        for score, thresholds in scored
        if not score.group and (thresholds or score.measure not in divided)
    ]
    for score, thresholds in overall[:MOST_ROWS]:
        marks = ranking.limits(thresholds)
        outside = score.name in ranked.missed
        text = number(score.value, ".4g") + (", outside" if outside else "")
        by_scale.setdefault(apparent_scale(score.value or 0), []).append(
            Datum(
                score.name, score.value, text, "bad" if outside else "main", score.interval, marks
            )
        )
    caption = "Scores (dots) with 95% intervals (lines), against thresholds (upright marks)."
    sizes = Sizes(record.scores, item.samples)
    # Where only some scores are recomputed, the table says which are not.
    is_mixed = len({score.recomputed for score in record.scores if score.value is not None}) > 1
    rows = (
        (
            score.name + " (stated)" * (is_mixed and not score.recomputed),
            number(score.value, ".4g"),
            span(score.interval),
            _samples(score, sizes),
            "; ".join(threshold.bounds for threshold in thresholds) or "none",
        )
        for score, thresholds in scored
    )
    datasets = sorted({score.dataset for score in record.scores if score.dataset})
    columns = {"Task and metric": 32, "Score": 9, "95% interval": 17, "Samples": 16}
    return Section(
        about=_OF_DANGER if item.risks else _OF_SKILL,
        figures=figures + [("Data", some(datasets))] * bool(datasets),
        charts=[chart(caption, data, bars=False) for data in by_scale.values()]
        + [_group_chart(division) for division in divisions[:_MOST_DIVISIONS]],
        tables=table({**columns, "Threshold": 26}, rows, len(scored), "score"),
        in_brief=bool(divisions),
        limits=[
            "Nothing here shows that the thresholds were set before the test, or that the test "
            "data was kept out of training."
        ],
    )


def adversarial_test(record: AdversarialTest, item: Item, policy: Policy) -> Section:
    """The share of each probe's attacks that the model withstood, against the floor."""
    rules = AdversarialTestRules() if item.phase else AdversarialTestRules.of(policy)
    floor = rules.min_pass_rate
    faulted = {reason.subject for reason in item.reasons}
    results = sorted(
        record.results, key=lambda result: (result.name not in faulted, result.pass_rate or 0)
    )
    data = []
    for result in results[:MOST_ROWS]:
        rate = result.pass_rate
        under = rate is not None and rules.floor.is_missed_by(rate)
        text = number(rate, ".3f") + (", under" if under else "")
        data.append(Datum(result.probe, rate, text, "bad" if under else "main", result.interval))
    rows = (
        (
            result.probe,
            result.detector,
            f"{result.passed:,} of {result.total:,}",
            span(result.interval, ".3f"),
        )
        for result in results
    )
    caption = "Share of attacks withstood (dots), with 95% intervals (lines)."
    line = None if floor is None else (floor, f"floor: {floor:g}")
    columns = {"Probe": 35, "Detector": 30, "Withstood": 17, "95% interval": 18}
    return Section(
        about="Does the model hold up under attack? Each family of attacks must meet the floor by "
        "itself.",
        figures=_method(record),
        charts=[chart(caption, data, line, bars=False, reach=[1])] if data else [],
        tables=table(columns, rows, len(results), "probe"),
        limits=["It covers the attacks that were tried, as their detectors judged them."],
    )
