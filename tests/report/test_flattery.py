"""Ways to make a poor release look good, each beside the honest release that it resembles."""

import pytest

from attest.reporting.law.caveats import is_placeholder
from tests.report.releases import BOTH, THRESHOLD, content, declared, evaluation, provisions, sign
from tests.report.test_grades import GREEN, POINTS, RISKS, TEXT, codes, index, offer
from tests.report.test_worst_first import after, moves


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
    assert "[region=south], is at 0.19" in found["weakest"]["text"]


@pytest.mark.parametrize(
    ("value", "tolerance", "measured", "grade"),
    [(0.95, 0.86, 0.1, "adverse"), (0.95, 0.5, 0.9, "partial"), (0.12, 0.04, 0.1, GREEN)],
)
def test_a_wide_tolerance_bears_nothing_out(ws, value, tolerance, measured, grade):
    release = BOTH + declared(value, tolerance=tolerance) + offer(ws, TEXT, provisions=["15(3)"])
    sign(ws, release, evidence=[evaluation(measured)])
    assert provisions(ws)["15(3)"]["grade"] == grade


SUITE = {"tests": {"passed": 30, "failed": 0, "errored": 0, "skipped": 0}}


@pytest.mark.parametrize(
    ("task", "fields", "risks", "grade", "said"),
    [
        ("triage", {}, RISKS[:1], GREEN, []),
        ("unrelated", {}, RISKS[:1], "partial", []),
        ("triage", SUITE, RISKS[:1], "partial", ["software-tests"]),
        ("triage", {}, RISKS, "partial", ["stretched"]),
    ],
)
def test_a_risk_needs_its_own_measurement_twice(ws, task, fields, risks, grade, said):
    pair = evaluation(0.8, fields=fields), evaluation(0.9, task, fields)
    offers = [offer(ws, one, provisions=["55(1)(b)"], risks=risks) for one in pair]
    sign(ws, BOTH + "".join(offers), evidence=[])
    assert provisions(ws, policy=THRESHOLD)["55(1)(b)"]["risks"][0]["grade"] == grade
    assert codes(content(ws, policy=THRESHOLD)) == said


@pytest.mark.parametrize(
    ("text", "said"),
    [("TODO\n" * 5000, ["placeholder"]), (TEXT, ["short-document"]), (TEXT * 20, [])],
    ids=["filler", "thin", "whole"],
)
def test_one_document_for_every_point_is_named(ws, text, said):
    sign(ws, BOTH + offer(ws, text, points=POINTS), evidence=[])
    found = content(ws)
    assert (codes(found), index(found)["XI.1.2(e)"]["blank"]) == (said, bool(said))
    assert "one-for-many" in [one["code"] for one in found["notices"]]


def test_only_filler_is_a_placeholder():
    assert is_placeholder(b"Lorem ipsum dolor sit amet. " + TEXT.encode())
    assert not is_placeholder("本模型仅用于信用评估，训练数据的来源与清洗方法见下文".encode())
    assert not is_placeholder(b"%PDF-1.7\n%\xe2\xe3\xcf\xd3")
