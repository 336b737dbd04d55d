"""Scores by group, their intervals and their scales, under a policy."""

import pytest

import attest
from attest.core.evidence.kinds.evaluation import Evaluation, Score, demands
from attest.core.evidence.policy import Policy
from attest.reporting.sections.scores import evaluation as section
from tests.core.test_baselines import held
from tests.support import cli, codes, scan

GAP, EACH = "max_group_gap = 0.1", 'group = "*"\nmin = 0.8'
WIDE, OUTSIDE = "evaluation-group-gap", "evaluation-threshold"
FEW, ALONE = "evaluation-few-samples", "evaluation-one-group"
UNMATCHED, SCALE = "threshold-unmatched", "score-scale-mismatch"
REGRESSION = "max_regression = 0.02\nhigher_is_better = true"


def row(group, value, size=200, **fields):
    named = {"task": "credit", "metric": "accuracy", "group": group, **fields}
    return {**named, "value": value, "completed": size, "total": size}


def run(*scores):
    return {"kind": "evaluation", "version": 1, "scores": list(scores)}


def policy(limits):
    return f'require = []\n[[evaluation.thresholds]]\nmetric = "accuracy"\n{limits}\n'


def warnings(item):
    return [one["code"] for one in item["warnings"]]


ALL, MEN, WOMEN = row(None, 0.85, 400), row("sex=m", 0.9), row("sex=f", 0.8)
BEHIND = row("sex=f", 0.65)
SEXES = 'group = "sex=*"\nmin = 0.8'
CASES = {
    "a gap of just the limit": ([[ALL, MEN, WOMEN]], f"min = 0.85\n{GAP}", []),
    "a group behind": ([[ALL, MEN, BEHIND]], f"min = 0.8\n{GAP}", [WIDE]),
    "min alone is for the overall score": ([[ALL, MEN, BEHIND]], "min = 0.8", []),
    "min for each group": ([[ALL, MEN, BEHIND]], EACH, [OUTSIDE]),
    "a glob picks groups in any case": ([[MEN, BEHIND]], 'group = "Sex=M"\nmin = 0.8', []),
    "a glob that matches none": ([[ALL, MEN]], 'group = "age=*"\nmin = 0.8', [UNMATCHED]),
    "groups are no overall score": ([[MEN, WOMEN]], f"min = 0.8\n{GAP}", [UNMATCHED]),
    "a gap needs no overall score": ([[MEN, WOMEN]], GAP, []),
    "no groups": ([[ALL]], f"min = 0.8\n{GAP}", [UNMATCHED]),
    "another task has no groups": ([[MEN, WOMEN, {**ALL, "task": "b"}]], GAP, [UNMATCHED]),
    "one group": ([[ALL, MEN]], GAP, [ALONE]),
    "one group twice": ([[MEN, MEN]], GAP, [ALONE]),
    "one group of each attribute": ([[MEN, row("age=60", 0.9)]], GAP, [ALONE]),
    "one group of each task": ([[MEN, {**WOMEN, "task": "b"}]], GAP, [ALONE]),
    "one group of each run": ([[MEN], [WOMEN]], GAP, [ALONE]),
    "attributes are kept apart": ([[MEN, WOMEN, row("age=1", 0.7), row("age=2", 0.7)]], GAP, []),
    "bands are one attribute": ([[row("age<=25", 0.6), row("age>=26", 0.9)]], GAP, [WIDE]),
    "good groups and poor ones in two reports": (
        [[row("a", 0.9), row("b", 0.9)], [row("c", 0.6), row("d", 0.6)]],
        GAP,
        [WIDE],
    ),
    "two reports that spell their names otherwise": (
        [[MEN, WOMEN], [row(f"Sex = {x}", 0.6, task="Credit", metric="Accuracy") for x in "xy"]],
        GAP,
        [WIDE],
    ),
    "an overall score that is spelt otherwise": (
        [[{**ALL, "metric": "Accuracy"}], [MEN, WOMEN]],
        GAP,
        [],
    ),
    "spaces around the sign": ([[MEN, row("sex = f", 0.5)]], SEXES, [OUTSIDE]),
    "a crossing in another order": ([[MEN, row("age=1, sex=f", 0.5)]], SEXES, [OUTSIDE]),
    "another attribute is left alone": ([[MEN, row("age=1, unisex=f", 0.5)]], SEXES, []),
    "a group is not its crossings": (
        [[MEN, row("age=1, sex=m", 0.5)]],
        'group = "sex=m"\nmin = 0.8',
        [],
    ),
    "one group spelt twice": ([[row("a=1, b=2", 0.9), row("B = 2,a=1", 0.9)]], GAP, [ALONE]),
    "the overall score in a report of its own": ([[ALL], [MEN, WOMEN]], f"min = 0.8\n{GAP}", []),
    "an unmeasured group": ([[MEN, WOMEN, row("sex=x", None)]], GAP, ["evaluation-incomplete"]),
    "an empty group with no threshold": ([[ALL, row("sex=x", None, 0)]], "min = 0.8", []),
    "a tiny group": ([[MEN, WOMEN, row("sex=x", 0.5, 4)]], f"{GAP}\nmin_samples = 200", [FEW]),
    "no count": ([[row(None, 0.9, None)]], "min = 0.8\nmin_samples = 30", [FEW]),
    "a percentage against a share": ([[row(None, 12)]], "min = 0.8", [SCALE]),
    "percentages throughout": ([[row(None, 85)]], "min = 80", []),
}


@pytest.mark.parametrize("name", CASES)
def test_groups_under_a_threshold(ws, name):
    reports, limits, expected = CASES[name]
    ws.sign("--no-reward-training", evidence=[run(*scores) for scores in reports])
    ran = ws.verify(policy=policy(limits))
    assert (ran.code, ran.codes) == (int(bool(expected)), expected)


@pytest.mark.parametrize(
    ("before", "after", "limits", "expected"),
    [
        ([MEN, WOMEN], [row("sex=m", 0.91), row("sex=f", 0.82)], GAP, []),
        ([MEN, WOMEN], [row("Sex=M", 0.91), row("sex = f", 0.82)], GAP, []),
        (
            [MEN, WOMEN, row("sex=x", 0.6)],
            [row("sex=m", 0.89), WOMEN],
            GAP,
            ["baseline-metric-vanished"],
        ),
        ([ALL, WOMEN], [ALL, BEHIND], f'group = "*"\n{REGRESSION}', ["baseline-regression"]),
        ([ALL], [row("sex=m", 0.9, 400)], REGRESSION, ["baseline-metric-vanished", UNMATCHED]),
        (
            [row(None, 0.8, dataset="2025")],
            [row(None, 0.9, dataset="easy")],
            REGRESSION,
            ["baseline-incomparable"],
        ),
        ([row(None, 0.8, dataset="2025")], [row(None, 0.9)], REGRESSION, ["baseline-incomparable"]),
        ([row(None, 0.8)], [row(None, 0.9, dataset="2025")], REGRESSION, []),
        ([row(None, 0.9)], [row(None, 50)], REGRESSION, [SCALE]),
    ],
)
def test_against_a_baseline(ws, before, after, limits, expected):
    assert held(ws, [run(*before)], [run(*after)], policy(limits)).codes == expected


def test_a_baseline_at_the_bottom_of_its_scale_is_no_limit(ws):
    ran = held(ws, [run(row(None, 0.01))], [run(row(None, 0))], policy(REGRESSION))
    item = ran.json["evidence"][-1]
    assert (ran.code, item["verdict"]) == (0, "recorded")
    assert warnings(item) == ["limit-cannot-be-missed"]


def test_a_gap_as_wide_as_the_scale_is_no_limit(ws):
    item = ws.check(run(MEN, BEHIND), policy("max_group_gap = 1"))
    assert (item["verdict"], warnings(item)) == ("recorded", ["limit-cannot-be-missed"])


@pytest.mark.parametrize("scores", [[ALL], [row(None, 0.85, 500), MEN, WOMEN]])
def test_samples_that_are_in_no_group_are_pointed_out(ws, scores):
    assert warnings(ws.check(run(*scores), policy(GAP))) == ["evaluation-groups-left-out"]


@pytest.mark.parametrize(
    ("later", "retired"),
    [
        ([row("sex=f", 0.85), MEN], True),
        ([row("sex=x", 0.85), MEN], False),
        ([row("sex=f", 0.85, 20), MEN], False),
        ([row(None, 0.85), row("sex=x", 0.85), MEN], False),
    ],
)
@pytest.mark.parametrize("limits", [GAP, EACH])
def test_only_the_same_groups_supersede_an_unmeasured_one(ws, later, retired, limits):
    earlier = run(MEN, row("sex=f", None))
    ws.sign("--no-reward-training", evidence=[scan(), earlier])
    (digest,) = (one["canonical_sha256"] for one in ws.verify().json["evidence"][1:])
    flags = ("--evidence", ws.evidence(run(*later)), "--supersedes", digest)
    ws.endorse(*flags)
    assert (ws.verify(policy=policy(limits)).code == 0) == retired


def test_output_leads_with_the_worst_group_and_the_report_keeps_it(ws):
    scores = [row(f"region={n}", 0.9 - n / 1000) for n in range(45)]
    scores += [row("region=last", 0.5), ALL]
    item = ws.check(run(*scores), policy('group = "*"\nmin = 0.89'))
    assert "worst group credit accuracy [region=last] 0.5" in item["summary"]
    assert item["reasons"][0]["subject"] == "credit accuracy [region=last]"

    (judged,) = attest.check(ws.evidence(run(*scores))).evidence
    record = Evaluation(scores=tuple(Score(**one) for one in scores))
    names = [cells[0] for cells in section(record, judged, Policy()).tables[0].rows]
    assert names[:3] == [f"credit accuracy{end}" for end in (" [region=last]", "", " [region=44]")]


def test_the_worst_error_rate_is_the_highest(ws):
    scores = [row("a", 0.1, metric="error_rate"), row("b", 0.3, metric="error_rate")]
    assert "worst group credit error_rate [b]" in ws.check(run(*scores))["summary"]


def test_misses_past_the_limit_share_a_reason_for_each_code(ws, monkeypatch):
    monkeypatch.setattr(demands, "_MOST_MISSES", 2)
    scores = [row(f"g{n}", None if n < 3 else 0.5) for n in range(9)]
    item = ws.check(run(*scores), policy(EACH))
    assert (item["verdict"], len(item["reasons"])) == ("fail", 4)
    assert codes(item) == ["evaluation-incomplete", OUTSIDE]


@pytest.mark.parametrize(
    ("metric", "value", "stderr", "size", "expected"),
    [
        ("acc", 0.9, 0.1, 10, (0.5958, 0.9821)),
        ("acc", 1.0, 0.0, 10, (0.7225, 1.0)),
        ("acc", 0.0, None, 10, (0.0, 0.2775)),
        ("accuracy", 90.0, None, 10, (59.585, 98.212)),
        ("acc", 0.9, 0.1, 1000, (0.5958, 0.9821)),  # Clustered samples.
        ("mean", 0.9, 0.1, 10, (0.5958, 0.9821)),
        ("f1", 0.95, 0.1, 10, (0.754, 1.0)),
        ("perplexity", 20.0, 50.0, 10, (1.0, 117.998)),
        ("f1", 1.0, 0.0, 10, None),
        ("recall", 0.9, None, 100, None),
        ("acc", 0.9, None, None, None),
    ],
)
def test_intervals_stay_inside_the_range(metric, value, stderr, size, expected):
    score = Score(task="t", metric=metric, value=value, stderr=stderr, completed=size)
    assert score.interval == (expected and pytest.approx(expected, abs=1e-3))


@pytest.mark.parametrize("fields", [{"successes": 100}, {"successes": 201}])
def test_a_value_must_agree_with_its_successes(ws, fields):
    ran = cli("check", ws.evidence(run(row(None, 0.9, **fields))))
    assert ran.code == 2 and "successes" in ran.err
