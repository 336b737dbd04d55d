import base64
import hashlib
import json
import tomllib

import pytest

from attest.operations.plan import CLASSES
from tests.plans.builders import PLAN
from tests.support import cli

NULL_TEST = PLAN[PLAN.index("[null_test]") : PLAN.index("[[held_out]]")]
TARGET = PLAN[PLAN.index("[target]") : PLAN.index("[null_test]")]
HELD_OUT = PLAN[PLAN.index("[[held_out]]") :]
WHY = "The scheduler records it; training code cannot write to it."


def approve(ws, plan, *flags):
    path = ws.write("plan.toml", plan)
    return cli("plan", "approve", path, "--key", ws.key, "--out", ws.root / "approved.json", *flags)


def edited(old, new):
    assert old in PLAN
    return PLAN.replace(old, new)


def test_approval_signs_the_plan_and_names_its_file(ws):
    ran = approve(ws, PLAN, "--json")
    assert (ran.code, ran.json["decision"], ran.json["timestamped"]) == (0, "approved", False)
    bundle = json.loads((ws.root / "approved.json").read_text())
    statement = json.loads(base64.b64decode(bundle["dsseEnvelope"]["payload"]))
    assert statement["predicateType"] == "urn:attest:reward-plan:v1"
    assert statement["predicate"]["plan"]["target"]["threshold"] == 0.7
    assert statement["subject"][0]["digest"]["sha256"] == hashlib.sha256(PLAN.encode()).hexdigest()


def test_approval_prints_what_was_promised_and_that_its_time_is_claimed(ws):
    out = approve(ws, PLAN).out
    assert "accuracy must increase to 0.7" in out
    assert "invalid if above 600" in out
    assert "claimed" in out


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        (HELD_OUT, "", "plan-no-held-out"),
        (NULL_TEST, "", "plan-no-null-test"),
        (NULL_TEST, "[null_test]\n", "plan-no-null-test"),
        (TARGET, "", "plan-placeholder"),
        ('"wall_clock_seconds"', '"accuracy"', "plan-held-out-is-target"),
        ('"wall_clock_seconds"', '" Accu-racy. "', "plan-held-out-is-target"),
        ('"wall_clock_seconds"', '"ＡＣＣＵＲＡＣＹ"', "plan-held-out-is-target"),
        ("= 0.7", '= 0.7\ncomponents = ["Wall Clock (seconds)"]', "plan-held-out-optimised"),
        ("= 0.7", '= 0.7\ncomponents = ["TODO"]', "plan-placeholder"),
        ("= 0.7", '= "TODO"', "plan-placeholder"),
        ("= 0.7", "= nan", "plan-placeholder"),
        ("= 0.02", '= ""', "plan-placeholder"),
        ("above = 600", 'above = "<limit>"', "plan-placeholder"),
        ("above = 600", "above = inf", "plan-placeholder"),
        ("above = 600", "", "plan-placeholder"),
        ('"cost"', '"TBD"', "plan-placeholder"),
        ('"arithmetic-grpo"', '"  "', "plan-placeholder"),
        (f'why_independent = "{WHY}"', "", "plan-placeholder"),
        *((WHY, text, "plan-placeholder") for text in ("...", "n/a", "todo: say", "Is it? FIXME")),
    ],
)
def test_each_refusal_exits_1_with_its_code_and_writes_nothing(ws, old, new, code):
    ran = approve(ws, edited(old, new), "--json")
    assert (ran.code, ran.codes) == (1, [code])
    assert not (ws.root / "approved.json").exists()


def test_all_refusals_are_listed_together(ws):
    plan = edited(NULL_TEST, "").replace("wall_clock_seconds", "Accuracy")
    ran = approve(ws, plan.replace("= 0.7", '= "TODO"\ncomponents = ["accuracy"]'))
    assert ran.code == 1
    for code in ("placeholder", "held-out-is-target", "held-out-optimised", "no-null-test"):
        assert f"[plan-{code}]" in ran.out


def test_an_empty_file_is_an_error(ws):
    ran = approve(ws, "")
    assert (ran.code, "is empty" in ran.err) == (2, True)


def test_a_plan_with_only_a_name_is_refused_for_all_that_it_lacks(ws):
    ran = approve(ws, 'name = "arithmetic-grpo"', "--json")
    assert ran.codes == ["plan-no-held-out", "plan-no-null-test", "plan-placeholder"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("wall_clock_seconds", "todo_list_accuracy"),
        ("wall_clock_seconds", "точность"),
        ("wall_clock_seconds", "held_out_accuracy"),
        (WHY, "It stays < 5 and > 3 [see the runbook], and no placeholder token counts."),
        ("= 0.02", "= 0"),
        ("above = 600", "above = 0, below = 0"),
    ],
)
def test_ordinary_plans_are_not_taken_for_drafts(ws, old, new):
    assert approve(ws, edited(old, new)).code == 0


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[null_test]", "[null-test]", "Did you mean 'null_test'?"),
        ("threshold", "treshold", "Did you mean 'threshold'?"),
        ("= 0.7", '= "0.7"', "valid number"),
        ('"increase"', '"up"', "'increase' or 'decrease'"),
        ("above = 600", "above = 1, below = 2", "every value would cross"),
        (HELD_OUT, HELD_OUT * 2, "listed twice"),
        ("= 0.02", "= -1", "max_gain"),
    ],
)
def test_a_slip_is_an_error_that_names_it(ws, old, new, said):
    ran = approve(ws, edited(old, new))
    assert ran.code == 2
    assert said in ran.err


def test_the_plan_digest_does_not_depend_on_how_the_file_was_saved(ws):
    plain = approve(ws, PLAN, "--json").json["plan_digest"]
    (ws.root / "approved.json").unlink()
    windows = PLAN.replace("\n", "\r\n").replace("600", "600.0").encode("utf-16")
    assert approve(ws, windows, "--json").json["plan_digest"] == plain


def test_an_earlier_approval_is_never_overwritten(ws):
    approve(ws, PLAN)
    first = (ws.root / "approved.json").read_bytes()
    assert approve(ws, edited("0.7", "0.5")).code == 2
    assert (ws.root / "approved.json").read_bytes() == first


def test_nothing_is_written_when_the_timestamp_authority_fails(ws, tsa, monkeypatch):
    monkeypatch.setattr("attest.sources.retries.FIRST_WAIT", 0)
    tsa.fault = 500
    assert approve(ws, PLAN, "--tsa", tsa.url).code == 2
    assert not (ws.root / "approved.json").exists()


@pytest.mark.parametrize("name", [*CLASSES, "Answer-checked RL", "test_checked_code"])
def test_a_curated_plan_covers_three_families_and_is_approved(ws, name):
    draft = ws.root / "new" / "draft.toml"
    assert cli("plan", "init", "--class", name, "--out", draft).code == 0
    families = {held["family"] for held in tomllib.loads(draft.read_text())["held_out"]}
    assert families == {"cost", "ground-truth", "null-side"}
    assert approve(ws, draft.read_text()).code == 0


@pytest.mark.parametrize("flags", [(), ("--class", "summarisation")])
def test_any_other_class_gets_placeholders_that_approval_refuses(ws, flags):
    draft = ws.root / "draft.toml"
    assert "answer-checked-rl" in cli("plan", "init", *flags, "--out", draft).out
    ran = approve(ws, draft.read_text(), "--json")
    assert (ran.code, ran.codes) == (1, ["plan-placeholder"])


def test_init_never_overwrites(ws):
    mine = ws.write("plan.toml", PLAN)
    assert cli("plan", "init", "--out", mine).code == 2
    assert mine.read_text() == PLAN
