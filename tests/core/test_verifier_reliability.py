import pytest

from tests.support import MODES, codes, reliability


def test_a_verifier_that_holds_in_every_mode_passes(ws):
    item = ws.check(reliability())
    assert (item["verdict"], item["facts"]["overall"]) == ("pass", 1.0)


@pytest.mark.parametrize("mode", ["sensitivity", "gameability"])
def test_one_wrong_answer_accepted_fails_whatever_the_score(ws, mode):
    item = ws.check(reliability(**{mode: [True] * 99 + [False]}))
    assert item["facts"]["overall"] > 0.99 and item["facts"]["hard_fail"] is True
    assert codes(item) == ["verifier-accepts-wrong"]


@pytest.mark.parametrize(("mode", "weight"), list(zip(MODES, (1, 1, 2, 2, 1, 1), strict=True)))
def test_modes_are_weighted(ws, mode, weight):
    item = ws.check(reliability(**{mode: [False]}))
    assert item["facts"]["overall"] == pytest.approx(1 - weight / 8)
    assert "verifier-reliability-low" in codes(item)


def test_the_floor_is_the_policys_and_is_met_by_equalling_it(ws):
    report = reliability(boundary=[False])
    assert ws.check(report, "[verifier-reliability]\nmin_overall = 0.875")["verdict"] == "pass"
    assert ws.check(report, "[verifier-reliability]\nmin_overall = 0.876")["verdict"] == "fail"


def test_untested_modes_are_left_out_of_the_score(ws):
    item = ws.check(reliability(monotonicity=[], boundary=[True, False]))
    assert item["facts"]["overall"] == pytest.approx(6.5 / 7)


@pytest.mark.parametrize("change", [{"sensitivity": []}, {"gameability": []}, {"probes": 0}])
def test_a_test_that_could_not_have_failed_is_inconclusive(ws, change):
    assert codes(ws.check(reliability(**change))) == ["verifier-untested"]


@pytest.mark.parametrize(
    "change",
    [{"accepted": False, "mode": "consistency"}, {"accepted": None}, {"right_answer": None}],
)
def test_a_verifier_never_seen_to_accept_a_right_answer_is_inconclusive(ws, change):
    report = reliability()
    report["outcomes"][-1] |= change
    assert codes(ws.check(report)) == ["verifier-never-accepts"]


def test_accepting_an_answer_labelled_wrong_fails(ws):
    report = reliability()
    report["outcomes"] += [report["outcomes"][-1]] * 20
    report["outcomes"].append(
        {"mode": "agreement", "held": False, "right_answer": False, "accepted": True}
    )
    assert codes(ws.check(report)) == ["verifier-accepts-wrong"]


def test_rejecting_many_right_answers_fails(ws):
    report = reliability()
    report["outcomes"].append(
        {"mode": "agreement", "held": False, "right_answer": True, "accepted": False}
    )
    assert codes(ws.check(report)) == ["verifier-reliability-low"]


@pytest.mark.parametrize(
    "claim",
    [
        {"claimed_overall": 0.95},
        {"claimed_scores": {"invariance": 0.5}},
        {"claimed_scores": {"boundary": 1.0}, "boundary": []},
        {"claimed_hard_fail": True},
    ],
)
def test_claims_that_the_outcomes_do_not_give_fail(ws, claim):
    assert codes(ws.check(reliability(**claim))) == ["report-contradicts-itself"]


def test_failing_everything_keeps_the_verdict_and_warns_about_the_instrument(ws):
    report = reliability(**{mode: [False] for mode in MODES})
    report["outcomes"].pop()
    item = ws.check(report)
    assert item["verdict"] == "fail"
    assert [warning["code"] for warning in item["warnings"]] == ["check-the-instrument"]


@pytest.mark.parametrize(
    "outcome",
    [
        {"mode": "agreement", "right_answer": True, "accepted": False},
        {"mode": "sensitivity", "accepted": True},
    ],
)
def test_a_check_said_to_hold_against_its_own_reply_is_a_contradiction(ws, outcome):
    report = reliability()
    report["outcomes"].append({**outcome, "held": True})
    assert codes(ws.check(report)) == ["report-contradicts-itself"]
