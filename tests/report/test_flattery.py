"""Ways to make a poor release look good, each beside the honest release that it resembles."""

import pytest

from tests.report.releases import BOTH, THRESHOLD, content, declared, evaluation, provisions, sign
from tests.report.test_grades import GREEN, POINTS, TEXT, offer
from tests.report.test_worst_first import after, moves

pytestmark = pytest.mark.usefixtures("vouched_for")


def test_one_more_sample_does_not_hide_a_collapse(ws):
    then = [evaluation(0.88), evaluation(0.9, "slips")]
    after(ws, then, [evaluation(0.2, completed=501, total=501), evaluation(0.89, "slips")])
    assert moves(ws)[:2] == [("triage accuracy", "not-comparable"), ("slips accuracy", "worse")]


def test_an_overall_threshold_does_not_hide_the_worst_group(ws):
    report = evaluation(0.91)
    for group, value in (("region=north", 0.99), ("region=south", 0.19)):
        report["scores"] += evaluation(value, group=group)["scores"]
    sign(ws, BOTH, evidence=[report])
    found = content(ws, policy=THRESHOLD)
    summary = found["verification"]["evidence"][0]["summary"]
    assert summary.startswith("3 scores; worst group triage accuracy [region=south] 0.19; ")
    assert "for region south is 0.19" in found["weakest"]["text"]


@pytest.mark.parametrize(
    ("value", "tolerance", "measured", "grade"),
    [(0.95, 0.86, 0.1, "adverse"), (0.95, 0.5, 0.9, "partial"), (0.12, 0.04, 0.1, GREEN)],
)
def test_a_wide_tolerance_bears_nothing_out(ws, value, tolerance, measured, grade):
    release = BOTH + declared(value, tolerance=tolerance) + offer(ws, TEXT, provisions=["15(3)"])
    sign(ws, release, evidence=[evaluation(measured)])
    assert provisions(ws)["15(3)"]["grade"] == grade


def test_one_document_for_every_point_is_named(ws):
    sign(ws, BOTH + offer(ws, TEXT, points=POINTS), evidence=[])
    assert "one-for-many" in [one["code"] for one in content(ws)["notices"]]
