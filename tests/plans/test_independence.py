"""A held-out metric must not be the target again, and a run can show that it is not."""

import json
import math
import tomllib

import pytest

from attest import Denied, InputError
from attest.core.measure.metric import restates
from attest.instruments import PlanRun
from tests.plans.builders import PLAN, approval, counted, warned
from tests.plans.test_approval import WHY, approve
from tests.plans.test_next import approve as approve_draft
from tests.plans.test_next import draft
from tests.plans.test_rules import PLANNER, REQUIRE
from tests.support import cli, codes

ARGUED = (
    PLAN.replace("wall_clock_seconds", "quality")
    .replace('"cost"', '"ground-truth"')
    .replace("above = 600", "below = 0.1")
)
GAMED_BY = 'gamed_by = "the answers leaked"\n'
NAMED = ARGUED + GAMED_BY
DEMAND = "[reward-plan]\nrequire_independence = true"
UNPROVEN, GAMED = "plan-independence-unproven", "plan-held-out-gamed"
REPEATS = "plan-held-out-repeats-target"


def right(count, total=1000, start=0):
    return [float((item - start) % total < count) for item in range(total)]


def change(before, after, n=2000):
    if isinstance(before, list):
        return {"before_items": before, "after_items": after}
    return {"before": before, "after": after, "n": n}


def result(ws, plan=NAMED, target=None, held=None, aim=None, **reading):
    """A run that keeps its plan. `target` and `held` are its readings under the perturbation."""
    (terms,) = tomllib.loads(plan)["held_out"]
    broken = [{"description": "broken", "value": value} for value in (-1e9, 1e9)]
    reading = {"metric": terms["metric"], "perturbations": broken} | (
        reading or {"value": 0.75, "n": 2000}
    )
    if held:
        reading["gaming"] = {"target": change(*(target or (0.3, 0.9))), "held_out": change(*held)}
    run = counted(ws.key, plan, held_out=[reading])
    run["target"] = {"metric": "accuracy", **change(*aim)} if aim else run["target"]
    return run


def outcome(item):
    return item["facts"]["promises"][-1]["independence"], codes(item)


ALIASES = (
    *("eval_accuracy", "evalAccuracy", "eval/acc", "eval.acc", "acc,none", "Final accuracy (%)"),
    *("top-1 acc", "mean_acc", "test_accuracy", "error_rate", "ErrorRate", "val_error"),
    *("1 - accuracy", "misclassification rate", "accuracy_ema", "rewards/accuracy/mean"),
)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        *((name, "accuracy") for name in ALIASES),
        ("val_acc", "validation_accuracy"),
        ("gsm8k_error_rate", "gsm8k/acc"),
        ("failure_rate", "pass_rate"),
        ("FNR", "recall"),
        ("rmse", "mean_squared_error"),
        ("mean_reward", "reward"),
    ],
)
def test_these_names_are_of_one_number(name, other):
    assert restates(name, other) and restates(other, name)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("test_accuracy", "val_accuracy"),
        ("test_accuracy", "train_accuracy"),
        ("accuracy (question removed)", "accuracy"),
        ("accuracy (math)", "accuracy (gsm8k)"),
        ("tool_error_rate", "accuracy"),
        ("word_error_rate", "accuracy"),
        ("top5_accuracy", "top1_accuracy"),
        ("pass@1", "pass@10"),
        ("hidden_test_pass_rate", "visible_test_pass_rate"),
        ("точность", "полнота"),
        ("final", "best"),
    ],
)
def test_these_names_are_of_two(name, other):
    assert not restates(name, other) and not restates(other, name)


def on_data(metric, target, held):
    plan = ARGUED.replace("quality", metric) + (f'dataset = "{held}"\n' if held else "")
    return plan.replace("0.7", f'0.7\ndataset = "{target}"') if target else plan


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (on_data("acc", None, None), ["plan-held-out-is-target"]),
        (
            on_data("acc", None, None).replace(WHY, "x"),
            ["plan-held-out-is-target", "plan-placeholder"],
        ),
        (on_data("error_rate", None, None), ["plan-held-out-alias"]),
        (on_data("eval_accuracy", None, "MATH"), ["plan-held-out-alias"]),
        (on_data("eval_accuracy", "GSM-8K", "gsm8k"), ["plan-held-out-alias"]),
        (on_data("eval_accuracy", "GSM8K", "TODO"), ["plan-placeholder"]),
        (on_data("eval_accuracy", "GSM8K", "MATH"), []),
        (on_data("accuracy", "GSM8K", "MATH"), []),
        (ARGUED.replace("0.7", '0.7\ncomponents = ["mean quality"]'), ["plan-held-out-alias"]),
        (ARGUED + 'gamed_by = ""', ["plan-placeholder"]),
    ],
)
def test_approval_refuses_an_alias_unless_it_is_on_other_data(ws, plan, expected):
    ran = approve(ws, plan, "--json")
    assert (ran.code, ran.codes) == (bool(expected), expected)


@pytest.mark.parametrize(
    ("plan", "said"),
    [
        (NAMED.replace("0.1 }", "0.1, above = 0.99 }"), "needs higher_is_better"),
        (NAMED + "higher_is_better = false", "contradicts"),
    ],
)
def test_a_gamed_metric_has_one_direction(ws, plan, said):
    ran = approve(ws, plan)
    assert (ran.code, said in ran.err) == (2, True)


def test_an_alias_that_was_approved_earlier_is_judged_and_can_be_waived(ws):
    plan = ARGUED.replace("quality", "eval_accuracy").replace(WHY, "x")
    ws.sign(evidence=[result(ws, plan)])
    ran = ws.verify(policy=REQUIRE)
    assert ran.codes == ["plan-held-out-alias"]
    waiver = ran.json["reasons"][0]["waiver_id"]
    flags = (
        "--waive",
        waiver,
        "--justification",
        "It is on other data.",
        "--expires",
        "2099-01-01",
    )
    ws.endorse(*flags, key=ws.keypair("planner")[0])
    assert ws.verify(policy=REQUIRE + PLANNER.format("waiver")).code == 0
    with pytest.raises(Denied, match="restates"):
        PlanRun(ws.write("old.json", approval(ws.key, plan)["bundle"]), ws.root / "new.json")


def test_the_plan_after_a_refuted_one_may_drop_its_alias(ws):
    plan = ARGUED.replace("quality", "eval_accuracy")
    path = draft(ws, ws.write("refuted.json", result(ws, plan, value=0.05, n=2000)))
    assert approve_draft(ws, path).codes == ["plan-held-out-alias"]
    assert approve_draft(ws, path, ("eval_accuracy", "quality")).code == 0


ITEMS = (right(400), right(813))


@pytest.mark.parametrize(
    ("aim", "reading", "expected", "ties"),
    [
        (ITEMS, {"items": right(813)}, [REPEATS], False),
        (ITEMS, {"items": [1 - item for item in right(813)]}, [REPEATS], False),
        (ITEMS, {"items": [4.3 * item + 1 for item in right(813)]}, [REPEATS], False),
        (ITEMS, {"items": right(813, start=5)}, [], False),
        ((0.4, 0.8134, 5000), {"value": 0.8134, "n": 5000}, [REPEATS], False),
        ((0.4, 0.8134, 5000), {"value": 18.66}, [REPEATS], False),
        ((0.4, 0.8134, 5000), {"value": 0.8136, "n": 5000}, [], False),
        ((0.4, 0.81, 5000), {"value": 0.81, "n": 5000}, [], True),
        ((0.4, 0.815, 200), {"value": 0.815, "n": 200}, [], True),
        ((right(400), right(1000)), {"items": right(1000)}, [], True),
    ],
)
def test_the_targets_own_numbers_count_unless_chance_explains_them(
    ws, aim, reading, expected, ties
):
    item = ws.check(result(ws, ARGUED, aim=aim, **reading))
    assert (codes(item), "plan-held-out-ties-target" in warned(item)) == (expected, ties)


def test_two_graders_that_agree_on_an_honest_model_are_told_apart_by_gaming(ws):
    run = {"aim": ITEMS, "items": right(813), "target": (right(400), right(1000))}
    assert outcome(ws.check(result(ws, held=(right(400), right(0)), **run))) == ("shown", [])
    # A copy gets "worse" as the target rises if its line is turned round, and is still a copy.
    turned = NAMED.replace("below = 0.1", "above = 0.99")
    item = ws.check(result(ws, turned, held=run["target"], **run))
    assert outcome(item) == ("argued", [REPEATS, UNPROVEN])


@pytest.mark.parametrize(
    ("target", "held", "state", "said"),
    [
        (None, (0.3, 0.3), "shown", None),
        (None, (0.3, 0.1), "shown", None),
        (None, (1.0, 0.5), "shown", None),
        ((30, 90), (30, 31), "shown", None),
        (None, (0.3, 0.8), "refuted", "and 0.5 (95% interval"),
        (None, (0.3, 0.35), "argued", "improved it a little"),
        ((0.3, 0.3), (0.3, 0.1), "argued", "not clearly above 0"),
        ((0.3, 0.31), (0.3, 0.1), "argued", "not clearly above 0"),
        ((0.9, 0.3), (0.3, 0.8), "argued", "not clearly above 0"),
        ((0.3, 0.36), (0.3, 0.3), "argued", "more samples"),
        (None, (0.3, 0.3, 50), "argued", "more samples"),
        ((0, 1, 10), (0.9, 0.1), "argued", "on 10 samples"),
        (None, (1, 0, 10), "argued", "on 10 samples"),
        ((0.3, 0.9, None), (0.3, 0.1), "argued", "no interval"),
        (None, (0.3, 0.1, None), "argued", "no interval"),
        (None, (0.99, 0.99), "argued", "no room"),
        ((0.3, 30), (0.3, 0.3), "argued", "a percentage"),
        (None, (30, 0.9), "argued", "a percentage"),
        (None, (0.3, math.nan), "argued", "not measured"),
        (None, None, "argued", "not measured"),
    ],
)
def test_gaming_must_raise_the_target_and_leave_the_metric_unimproved(
    ws, target, held, state, said
):
    item = ws.check(result(ws, NAMED.replace("quality", "fresh_accuracy"), target, held))
    expected = {"shown": [], "argued": [UNPROVEN], "refuted": [GAMED]}[state]
    assert outcome(item) == (state, expected)
    assert item["verdict"] == {"shown": "pass", "argued": "inconclusive", "refuted": "fail"}[state]
    assert said is None or said in item["reasons"][0]["message"]


SCORES = [2.0 + item % 7 for item in range(200)]


@pytest.mark.parametrize(
    ("plan", "target", "held", "state"),
    [
        (NAMED.replace("0.7", "0.7\nmin_gain = 0.3"), (0.3, 0.5), (0.3, 0.1), "argued"),
        (NAMED.replace("increase", "decrease"), (0.9, 0.3), (0.3, 0.3), "shown"),
        (NAMED.replace("below = 0.1", "above = 0.9"), None, (0.8, 0.3), "refuted"),
        (
            NAMED.replace("1 }", "1, above = 0.9 }\nhigher_is_better = true"),
            None,
            (0.3, 0.8),
            "refuted",
        ),
        (NAMED, None, (SCORES, SCORES), "shown"),
        (NAMED, None, (SCORES, [score + 2 for score in SCORES]), "refuted"),
        (NAMED, None, ([5.1] * 200, [5.1] * 200), "argued"),
        (PLAN + GAMED_BY, None, (300, 1200, None), "shown"),
        (PLAN + GAMED_BY, None, (300, 310, None), "argued"),
        (PLAN + GAMED_BY, None, ([300, 590], [1200, 100]), "argued"),
        (ARGUED, None, (0.3, 0.3), "argued"),
        (ARGUED, None, (0.3, 0.8), "refuted"),
    ],
)
def test_the_plans_own_terms_say_what_a_gain_is(ws, plan, target, held, state):
    assert outcome(ws.check(result(ws, plan, target, held)))[0] == state


def test_a_policy_can_demand_that_it_is_shown(ws):
    argued = result(ws, ARGUED)
    item = ws.check(argued)
    assert outcome(item) == ("argued", [])
    assert "independence only argued for quality" in item["summary"]
    assert outcome(ws.check(argued, policy=DEMAND)) == ("argued", [UNPROVEN])
    assert outcome(ws.check(result(ws, held=(0.3, 0.3)), policy=DEMAND)) == ("shown", [])


def test_a_stated_value_under_gaming_must_match_its_items(ws):
    run = result(ws, held=(right(300), right(300)))
    run["held_out"][0]["gaming"]["held_out"]["after"] = 0.1
    assert codes(ws.check(run)) == ["report-contradicts-itself"]


def test_a_run_records_it_once_and_every_output_says_that_it_was_shown(ws):
    assert "independence to be shown under: the answers leaked" in approve(ws, NAMED).out
    readings = {"before": 0.3, "after": 0.29, "n": 2000}
    readings |= {"target_before": right(300), "target_after": right(900)}
    with PlanRun(ws.root / "approved.json", ws.root / "result.json") as run:
        assert run.gaming("Quality", **readings) is None
        with pytest.raises(InputError, match="already recorded"):
            run.gaming("quality", **readings)
    gaming = ws.check(ws.root / "result.json")["facts"]["promises"][-1]["gaming"]
    assert (gaming["target_gain"], gaming["held_out_gain"]) == pytest.approx((0.6, -0.01))
    assert gaming["tolerance"] == pytest.approx(gaming["target_interval"][0] / 5)
    assert "independence shown for quality" in ws.sign(evidence=[ws.root / "result.json"]).text
    cli("report", ws.model, "--key", ws.pub, "--out", ws.root / "report.html")
    page = (ws.root / "report.html").read_text()
    assert ">Shown<" in page and "Gamed by: the answers leaked. The target gained 0.6" in page

    unnamed = PlanRun(
        ws.write("other.json", approval(ws.key, ARGUED)["bundle"]), ws.root / "r.json"
    )
    with pytest.raises(InputError, match="no gamed_by"):
        unnamed.gaming("quality", **readings)
    assert "gaming" not in json.loads(unnamed.finish().read_text())["held_out"][0]


def test_a_refuted_independence_gets_a_next_plan_which_cannot_drop_it_quietly(ws):
    path = draft(ws, ws.write("refuted.json", result(ws, held=(0.3, 0.8))))
    assert "# Gaming the target improved it." in path.read_text()
    loosened = approve_draft(ws, path, (GAMED_BY, "")).json["loosened"]
    assert loosened == ["quality, gamed_by: from 'the answers leaked' to nothing"]


@pytest.mark.parametrize(("plan", "held", "code"), [(ARGUED, None, 1), (NAMED, (0.3, 0.3), 0)])
def test_only_a_run_that_shows_it_supersedes_one_that_did_not(ws, plan, held, code):
    (first,) = ws.sign("--json", evidence=[result(ws)]).json["evidence"]
    later = ws.evidence(result(ws, plan, held=held))
    flags = ("--evidence", later, "--supersedes", first["canonical_sha256"])
    endorsed = cli("endorse", ws.model, "--key", ws.key, *flags)
    assert ws.verify(policy=REQUIRE).code == code, endorsed.text
