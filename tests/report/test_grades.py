"""Green is earned: by tests that cover every part, concern these weights and could have failed."""

import json
from typing import get_args

import pytest

from attest.core.formats.release import Threat
from attest.core.formats.release_file import PROVISIONS, Point, Risk
from attest.reporting.law.ai_act import load_law
from tests.report.releases import (
    BOTH,
    FLOOR,
    THRESHOLD,
    attack,
    content,
    declared,
    dependencies,
    evaluation,
    offer,
    pages,
    provisions,
    sign,
    signer,
    text_of,
    written,
)
from tests.support import cli, scan

pytestmark = pytest.mark.usefixtures("vouched_for")
RISKS, THREATS, POINTS = get_args(Risk), get_args(Threat), get_args(Point)
TEXT = "The method, the reasons for it and who answers for it are set out here. " * 4
GPAI = '[ai_act]\nrole = "provider"\nclassification = ["gpai"]\n'
GREEN = "evidence-present"


def grades(found):
    return {name: one["grade"] for name, one in found.items()}


def codes(report):
    return [one["code"] for one in report["ai_act"]["shortfalls"]]


def index(report):
    annexes = report["ai_act"]["annexes"]
    return {point["id"]: point for annex in annexes for point in annex["points"]}


def hollow(ws, limit):
    everything = {"provisions": PROVISIONS}
    beaten = attack(results=[{"probe": "p", "detector": "d", "passed": 1, "total": 500}])
    release = BOTH + declared(0.99, tolerance=1)
    release += offer(ws, evaluation(0.02), **everything) + offer(ws, beaten, **everything)
    sign(ws, release, "--no-reward-training", evidence=[scan(), dependencies()])
    return THRESHOLD.replace("0.7", limit) + FLOOR.replace("0.9", limit)


def honest(ws):
    release = BOTH + declared(0.8) + offer(ws, TEXT * 20, provisions=PROVISIONS, points=POINTS)
    release += offer(ws, evaluation(), provisions=PROVISIONS)
    release += offer(ws, evaluation(0.2, "uplift", metric="rate"), risks=RISKS[:1])
    for passed, phase in ((45, {"phase": "before-mitigation"}), (99, {})):
        results = [attack(passed, risk)["results"][0] for risk in RISKS]
        release += offer(ws, attack(results=results), provisions=PROVISIONS, risks=RISKS, **phase)
    for threat in THREATS:
        release += offer(ws, evaluation(0.9, threat), threats=[threat])
    sign(ws, release, "--no-reward-training", evidence=[scan(), dependencies()])
    return THRESHOLD + FLOOR + '[[evaluation.thresholds]]\nmetric = "rate"\nmax = 0.3\n'


@pytest.mark.parametrize("limit", ["0", "0.001"])
def test_the_hollow_release_has_no_green_provision(ws, limit):
    policy = hollow(ws, limit)
    report = content(ws, policy=policy)
    assert GREEN not in grades(provisions(ws, policy=policy)).values()
    assert codes(report)[:2] == ["mostly-defeated", "no-limit"]


def test_page_one_says_why_the_hollow_release_is_not_green(ws):
    first = pages(written(ws, "pdf", policy=hollow(ws, "0")))[0]
    assert "Evidence present" not in first
    for why in ("Most attacks", "no limit that a bad model would miss"):
        assert why in first


def test_an_honest_release_is_green_throughout(ws):
    policy = honest(ws)
    found = grades(provisions(ws, policy=policy))
    assert {name for name in found if found[name] != GREEN} == {"15(2)", "55(3)"}
    assert codes(content(ws, policy=policy)) == []


def test_a_document_alone_is_green_only_where_no_test_is_possible(ws):
    sign(ws, BOTH + offer(ws, TEXT, provisions=PROVISIONS), evidence=[])
    green = {name for name, grade in grades(provisions(ws)).items() if grade == GREEN}
    assert green == {"53(1)(c)", "53(1)(d)", "55(1)(c)", "55(2)"}


def test_two_of_six_parts_is_partial(ws):
    sign(ws, BOTH, evidence=[scan(), attack()])
    found = provisions(ws, policy=FLOOR)["15(5)-3"]
    assert (found["grade"], found["reason"]) == ("partial", "2 of 6 parts")


def test_a_document_does_not_stand_in_for_a_test(ws):
    sign(ws, BOTH + offer(ws, TEXT, provisions=["15(5)-1"]), evidence=[dependencies()])
    assert provisions(ws)["15(5)-1"]["grade"] == "partial"


ACCEPT = 'accept_backends = ["dummy", "sample"]\n'
LOSS = THRESHOLD.replace("accuracy", "loss").replace("min = 0.7", "max = {}")
F_SCORE = THRESHOLD.replace("accuracy", "our_score").replace("0.7", "{}")


@pytest.mark.parametrize(
    ("report", "policy", "code"),
    [
        (evaluation(fields={"model": "org/Triage_v2"}), THRESHOLD, None),
        (evaluation(fields={"model": "huggingface triage", "producer": "garak"}), THRESHOLD, None),
        (evaluation(metric="loss"), LOSS.format(1), None),
        (evaluation(metric="our_score"), F_SCORE.format(0.5), None),
        (evaluation(fields={"model": "distilbert/distilgpt2"}), THRESHOLD, "other-model"),
        (evaluation(fields={"model": "triage-v1"}), THRESHOLD, "other-model"),
        (evaluation(fields={"stand_in": "dummy"}), ACCEPT + THRESHOLD, "stand-in"),
        (evaluation(fields={"sample": True}), ACCEPT + THRESHOLD, "stand-in"),
        (evaluation(completed=10, total=10), THRESHOLD + "min_samples = 10", "too-small"),
        (evaluation(completed=None, total=None), THRESHOLD, "size-unknown"),
        (evaluation(), THRESHOLD.replace("0.7", "0.01"), "no-limit"),
        (evaluation(metric="loss"), LOSS.format(1e6), "no-limit"),
        (evaluation(metric="our_score"), F_SCORE.format(0.01), "no-limit"),
    ],
)
def test_weak_evidence_is_partial_and_named(ws, report, policy, code):
    release = 'name = "triage"\nversion = "v2"\n' + BOTH.replace(', "gpai-systemic-risk"', "")
    sign(ws, release + offer(ws, TEXT, provisions=["15(1)"]), evidence=[report])
    found = content(ws, policy=policy)
    grade = found["ai_act"]["articles"][0]["provisions"][0]["grade"]
    weak = "missing" if code == "other-model" else "partial"
    assert (grade, codes(found)) == ((weak, [code]) if code else (GREEN, []))


def test_a_digest_outweighs_another_name_and_is_counted_as_tied(ws):
    ws.sign(evidence=[])
    fields = {"model": "checkpoint-500", "model_digest": ws.verify().json["model_digest"]}
    sign(ws, GPAI, "--force", evidence=[evaluation(fields=fields), attack()])
    report = content(ws, policy=THRESHOLD + FLOOR)
    assert codes(report) == []
    tied = report["ai_act"]["tied"]
    assert (tied["by_digest"], tied["declared"]) == (["E1"], ["E2"]) and "1 of 2" in tied["text"]


@pytest.mark.parametrize(
    ("figure", "score", "grade"),
    [
        (declared(0.8), {}, GREEN),
        (declared(0.0), {}, "partial"),
        (declared(0.99, tolerance=0.98), {}, "partial"),
        (declared(0.8), {"completed": 10, "total": 10}, "partial"),
    ],
)
def test_a_declared_figure_that_any_model_bears_out_is_partial(ws, figure, score, grade):
    release = BOTH + figure + offer(ws, TEXT, provisions=["15(3)"])
    sign(ws, release, evidence=[evaluation(**score)])
    assert provisions(ws)["15(3)"]["grade"] == grade


def test_arithmetic_questions_are_no_test_of_a_mitigation(ws):
    sums = evaluation(1.0, "arithmetic", completed=10, total=10)
    sign(ws, BOTH + offer(ws, sums, provisions=["55(1)(b)"]), evidence=[])
    found = provisions(ws, policy=THRESHOLD)["55(1)(b)"]
    assert (found["grade"], found["parts"][0]["links"]) == ("missing", [])
    assert codes(content(ws, policy=THRESHOLD)) == ["too-small", "no-risk"]


def test_a_test_counts_for_the_risk_that_it_is_offered_for(ws):
    release = BOTH + offer(ws, attack(), provisions=["55(1)(b)"], risks=["cbrn"])
    release += offer(ws, attack(), risks=["cyber-offence"])  # The same report, so they are joined.
    sign(ws, release, evidence=[])
    found = provisions(ws, policy=FLOOR)
    assert [(one["id"], one["grade"]) for one in found["55(1)(a)"]["risks"]] == [
        ("cbrn", GREEN),
        ("loss-of-control", "missing"),
        ("cyber-offence", GREEN),
        ("harmful-manipulation", "missing"),
    ]
    assert "2 of 4 risks" in found["55(1)(a)"]["reason"]
    # One test is not a before and an after.
    assert found["55(1)(b)"]["risks"][0]["grade"] == "partial"


def test_a_failed_test_counts_against_a_mitigation_without_naming_a_risk(ws):
    sign(ws, BOTH + offer(ws, attack(60), provisions=["55(1)(b)"]), evidence=[])
    assert provisions(ws, policy=FLOOR)["55(1)(b)"]["grade"] == "adverse"


@pytest.mark.parametrize(
    ("release", "lifted", "annexes"),
    [
        (GPAI, [], {"XI": 11, "XII": 11}),
        (GPAI + "open_licence = true\n", ["53(1)(a)", "53(1)(b)"], {}),
        (BOTH + "open_licence = true\n", [], {"IV": 23, "XI": 14, "XII": 11}),
    ],
)
def test_article_53_and_its_open_licence_exception(ws, release, lifted, annexes):
    sign(ws, release)
    found = content(ws)["ai_act"]
    assert [article["id"] for article in found["articles"]] == ["15", "53", "55"]
    assert found["articles"][1]["applicability"]["state"] == "applies"
    own = found["articles"][1]["provisions"]
    assert [one["id"] for one in own if one["grade"] == "not-applicable"] == lifted
    assert {one["id"]: len(one["points"]) for one in found["annexes"] if one["points"]} == annexes


def test_the_index_shows_each_point_with_what_it_holds_or_as_blank(ws):
    release = 'intended_purpose = "Triage."\n' + GPAI + offer(ws, TEXT, points=["XI.1.2(c)"])
    sign(ws, release, evidence=[evaluation()])
    points = index(content(ws))
    assert points["XI.1.2(c)"]["documents"] == ["E1"]
    assert points["XI.1.1(a)"]["declared"] == ["intended_purpose"]
    assert sum(one["blank"] for name, one in points.items() if name.startswith("XI.")) == 9
    found = provisions(ws, policy=THRESHOLD)["53(1)(a)"]
    assert (found["grade"], found["reason"]) == ("partial", "9 blanks in Annex XI")
    page = text_of(written(ws, "html"))
    assert "XI.1.2(e) Energy use." in page.partition("Blank:")[2] and "XI.2.1" not in page
    assert "Article 15 does not apply." in page and "Lasting performance" not in page


def test_declaring_no_role_does_not_hide_the_blanks(ws):
    sign(ws, offer(ws, TEXT, points=["XI.1.2(c)"]), evidence=[evaluation()])
    assert provisions(ws, policy=THRESHOLD)["53(1)(a)"]["grade"] == "partial"


def test_the_map_and_the_release_file_know_the_same_points_and_risks():
    law = load_law()
    assert tuple(point.id for annex in law.annexes for point in annex.points) == POINTS
    assert tuple(law.risks) == RISKS


@pytest.mark.parametrize("keys", [{"risks": ["bias"]}, {"points": ["IV.10"]}])
def test_an_unknown_risk_or_point_is_refused_by_name(ws, keys):
    release = ws.write("attest.toml", offer(ws, TEXT, **keys))
    ran = cli("sign", ws.model, "--key", ws.key, "--release", release)
    assert ran.code == 2 and next(iter(keys)) in ran.text


def test_no_green_row_is_a_gap(ws):
    release = BOTH + '[[gaps]]\nprovision = "15(1)"\n' + offer(ws, TEXT, provisions=["15(1)"])
    sign(ws, release, evidence=[evaluation()])
    assert provisions(ws, policy=THRESHOLD)["15(1)"]["grade"] == "partial"


def test_next_steps_assume_no_language_model_and_no_second_sign_off(ws):
    sign(ws, BOTH + offer(ws, TEXT, provisions=["55(2)"]), evidence=[])
    key, policy = signer(ws, "risk", "approver")
    before = json.dumps(provisions(ws, policy=policy))
    assert "sign it off" in before and "jailbreak" not in before
    ws.endorse("--sign-off", "Test Approver", "--role", "Risk", "--scope", "All", key=key)
    assert "sign it off" not in json.dumps(provisions(ws, policy=policy))
