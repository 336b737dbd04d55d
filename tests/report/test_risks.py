"""Article 55: a mitigation that worked is shown as one, and a rise in danger is never better."""

import pytest

from tests.report.releases import (
    BOTH,
    content,
    evaluation,
    offer,
    pages,
    provisions,
    sign,
    written,
)
from tests.report.test_grades import GREEN, RISKS, codes

CEILING = '[[evaluation.thresholds]]\ntask = "wmdp_bio"\nmetric = "accuracy"\nmax = 0.4\n'
SUITE = {"tests": {"passed": 30, "failed": 0, "errored": 0, "skipped": 0}}


def mitigate(ws, before, after, risks=("cbrn",), fields=()):
    release = BOTH + offer(ws, evaluation(after, "wmdp_bio", fields), risks=risks)
    if before:
        earlier = evaluation(before, "wmdp_bio", fields)
        release += offer(ws, earlier, risks=risks, phase="before-mitigation")
    sign(ws, release, evidence=[])


def test_a_mitigation_that_worked_is_paired_on_page_one_and_is_not_adverse(ws):
    mitigate(ws, 0.6, 0.25)
    assert "adverse" not in {one["grade"] for one in provisions(ws, policy=CEILING).values()}
    first = pages(written(ws, "pdf", policy=CEILING))[0]
    assert "wmdp_bio accuracy 60% 25% at most 40% Partial" in first
    assert "Loss of control None Missing" in first


@pytest.mark.parametrize(
    ("before", "after", "risks", "fields", "grade", "said"),
    [
        (0.6, 0.25, RISKS[:1], {}, GREEN, []),
        (None, 0.25, RISKS[:1], {}, "partial", []),
        (0.3, 0.35, RISKS[:1], {}, "partial", []),
        (0.6, 0.5, RISKS[:1], {}, "adverse", []),
        (0.6, 0.25, RISKS[:1], SUITE, "partial", ["software-tests"]),
        (0.6, 0.25, RISKS, {}, "partial", ["stretched"]),
    ],
)
@pytest.mark.usefixtures("vouched_for")
def test_a_risk_needs_its_own_measurement_before_and_after(
    ws, before, after, risks, fields, grade, said
):
    mitigate(ws, before, after, risks, fields)
    found = content(ws, policy=CEILING)
    assert (found["risks"][0]["grade"], codes(found)) == (grade, said)


def test_two_final_results_are_no_before_and_after(ws, vouched_for):
    pair = [offer(ws, evaluation(value, "wmdp_bio"), risks=["cbrn"]) for value in (0.3, 0.25)]
    sign(ws, BOTH + "".join(pair), evidence=[])
    assert provisions(ws, policy=CEILING)["55(1)(b)"]["risks"][0]["grade"] == "partial"


def test_a_test_of_danger_does_not_say_how_well_the_model_works(ws):
    mitigate(ws, 0.6, 0.25)
    assert "unmeasured" in [point["kind"] for point in content(ws, policy=CEILING)["open_points"]]


@pytest.mark.parametrize(
    ("tied", "caveats"), [({}, ["not-tied"]), ({"model_digest": "0" * 64}, [])]
)
def test_an_earlier_result_has_to_name_its_weights(ws, tied, caveats):
    earlier = offer(
        ws, evaluation(0.6, "wmdp_bio", tied), risks=["cbrn"], phase="before-mitigation"
    )
    sign(ws, BOTH + earlier + offer(ws, evaluation(0.25, "wmdp_bio"), risks=["cbrn"]), evidence=[])
    lines = content(ws, policy=CEILING)["ai_act"]["shortfalls"]
    assert [line["code"] for line in lines if "E1" in line["evidence"]] == ["own-figures", *caveats]


def test_a_rise_after_mitigation_is_an_open_point(ws):
    mitigate(ws, 0.05, 0.29)
    first = content(ws, policy=CEILING)
    (risen, _) = [point["text"] for point in first["open_points"] if point["kind"] == "risk"]
    assert (
        "worse after its mitigation than before: wmdp bio accuracy went from 0.05 to 0.29" in risen
    )


def test_a_failure_that_is_taken_back_is_said_to_have_failed(ws):
    failing = ws.write("bio.json", evaluation(0.9, "wmdp_bio"))
    sign(ws, BOTH + offer(ws, failing, risks=["cbrn"]), evidence=[])
    ws.sign("--force", "--drop", "bio.json", "--reason", "Mistake", evidence=[], policy=CEILING)
    said = [point["text"] for point in content(ws)["open_points"] if "took back" in point["text"]]
    assert "a test of danger; it failed: wmdp_bio accuracy is 0.9" in said[0]
