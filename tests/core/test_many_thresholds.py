"""Thousands of thresholds and scores are matched without trying every pair."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attest.core.evidence.kinds.evaluation import EvaluationRules, Score, Threshold
from tests.support import cli

NAMES = st.text("abA.\xdf\u0301[]!-,^$ \n", min_size=1, max_size=8)
GLOBS = st.text("abA.[]!-,^$ *?", min_size=1, max_size=8).filter(str.strip)


@st.composite
def globs_near(draw, name):
    """Mostly the name itself, so that many of them match."""
    parts = [
        draw(st.sampled_from([c, c, c, c.swapcase(), "?", "*", f"[{c}b]", "[!b]", "[]a]"]))
        for c in name
    ]
    return draw(GLOBS | st.just("".join(parts)).filter(str.strip))


@given(NAMES, NAMES, st.none() | NAMES, st.data())
def test_the_index_finds_what_trying_every_threshold_finds(task, metric, variant, data):
    score = Score(task=task, metric=metric, variant=variant, value=1.0)
    thresholds = tuple(
        Threshold(task=data.draw(globs_near(task)), metric=data.draw(globs_near(name)), min=0.5)
        for name in score.metric_names * 9
    )
    found = EvaluationRules(thresholds=thresholds).applying_to(score)
    assert found == [one for one in thresholds if one.on(score)]


def test_the_index_finds_a_task_in_another_spelling_with_a_metric_as_written():
    # Respelt, the metric's A and its accent are one letter, which leaves nothing for the `?`.
    score = Score(task="qa", metric="A\u0301", value=0.1)
    one = Threshold(task="*QA", metric="A?", min=0.5)
    assert EvaluationRules(thresholds=(one,) * 9).applying_to(score) == [one] * 9


@pytest.mark.parametrize(
    ("task", "metric"),
    [("task_{}_en", "m{}"), ("*", "m{}"), ("task_{}_*", "*"), ("*_{}_*", "m*"), ("*_{}_en", "?*")],
)
def test_each_score_is_tried_against_few_thresholds(ws, monkeypatch, task, metric):
    count, tried, names = 1000, [], Threshold.names
    monkeypatch.setattr(Threshold, "names", lambda *pair: tried.append(1) or names(*pair))
    scores = [{"task": f"task_{n}_en", "metric": f"m{n}", "value": n} for n in range(count)]
    scores[777]["value"] = 0
    policy = "".join(
        f'[[evaluation.thresholds]]\ntask = "{task.format(n)}"\nmetric = "{metric.format(n)}"\n'
        f"min = {n}\nscale = [-1, inf]\nmin_samples = 1\n"
        for n in range(count)
    )
    report = ws.evidence({"kind": "evaluation", "version": 1, "scores": scores})
    ran = cli("check", report, "--policy", ws.write("p.toml", policy), "--json")
    (item,) = ran.json["evidence"]
    assert [reason["subject"] for reason in item["reasons"]] == ["task_777_en m777"]
    assert item["facts"]["judged"] == count and count <= len(tried) < 20 * count
