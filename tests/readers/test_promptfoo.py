import json

import pytest

from attest.core.decision.model_names import names_another
from attest.readers.detect import read_record
from tests.readers.trackers import FIXTURES, said, scores, threshold
from tests.support import codes

PROMPTFOO = FIXTURES / "promptfoo"
ECHO = 'accept_backends = ["echo"]\n'


def report(name, provider=None):
    found = json.loads((PROMPTFOO / f"{name}.json").read_text())
    for row in found["results"]["results"] if provider else ():
        row["provider"]["id"] = provider
    return found


def test_echo_is_a_stand_in(ws):
    assert codes(ws.check(report("evaluation"))) == ["stand-in-backend"]
    assert ws.check(report("evaluation"), ECHO)["verdict"] == "recorded"


def test_only_tests_with_assertions_are_scored(ws):
    real = report("evaluation", "ollama:chat:llama3:8b")
    item = ws.check(real, threshold("pass_rate", min=0.7))
    assert (item["verdict"], item["facts"]["model"]) == ("fail", "ollama llama3:8b")
    assert scores(item) == {
        ("promptfoo", "pass_rate"): 2 / 3,
        ("promptfoo metrics", "geography"): 1,
    }
    assert ws.check(real, threshold("pass_rate", min=0.6))["verdict"] == "pass"


def test_a_named_score_that_is_typed_two_ways_is_one(ws):
    real = report("evaluation", "ollama:chat:llama3:8b")
    policy = threshold("geography", min=0.9)
    assert ws.check(real, policy)["verdict"] == "pass"
    (failed,) = [row for row in real["results"]["results"] if not row["success"]]
    failed["namedScores"] = {"Geography": 0}
    item = ws.check(real, policy)
    assert item["verdict"] == "fail"
    assert [metric for _, metric in scores(item)] == ["pass_rate", "geography"]


@pytest.mark.parametrize(("name", "value"), [("named", 2 / 5), ("named-0.118", 2 / 3)])
def test_a_named_score_is_the_share_that_promptfoo_shows(ws, name, value):
    totals = report(name)["results"]["prompts"][0]["metrics"]
    whole = totals.get("namedScoreWeights", totals["namedScoresCount"])
    assert totals["namedScores"]["geography"] / whole["geography"] == value
    item = ws.check(report(name), ECHO + threshold("geography", min=0.8))
    assert (item["verdict"], scores(item)["promptfoo metrics", "geography"]) == ("fail", value)
    assert ws.check(report(name), ECHO + threshold("geography", min=0.3))["verdict"] == "pass"


def test_two_spellings_in_one_test_are_one_sample(ws):
    split = report("named")
    (row,) = [row for row in split["results"]["results"] if not row["success"]]
    row["namedScores"] = {"geography": 1, "Geography": 0}
    row["gradingResult"]["namedScoreWeights"] = {"geography": 1, "Geography": 3}
    assert read_record(ws.evidence(split)) == read_record(PROMPTFOO / "named.json")
    item = ws.check(split, ECHO + threshold("geography", min_samples=3))
    assert codes(item) == ["evaluation-few-samples"]


def test_a_provider_without_a_named_score_does_not_meet_its_threshold(ws):
    def verdict(metric):
        return ws.check(report("uneven"), ECHO + threshold(metric, min=0.8))["verdict"]

    assert verdict("geography") == "inconclusive"
    assert (verdict("geography,a"), verdict("pass_rate")) == ("pass", "pass")


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("errors", "2 of 2 tests ended in an error"),
        ("unasserted", "none could have failed"),
        ("first", "Only 1 of its 4 tests ran"),
    ],
)
def test_a_run_that_broke_or_checked_nothing_is_inconclusive(ws, name, why):
    item = ws.check(report(name), ECHO + threshold("pass_rate", min=0.5))
    assert item["verdict"] == "inconclusive"
    assert why in said(item)


def test_a_failure_that_was_cut_out_shows_in_the_totals(ws):
    edited = report("evaluation")
    edited["results"]["results"] = [row for row in edited["results"]["results"] if row["success"]]
    assert "gives 4 for the tests run, but its own items give 3" in said(ws.check(edited, ECHO))


def test_a_good_provider_does_not_carry_a_bad_one(ws):
    item = ws.check(report("providers"), ECHO + threshold("pass_rate", min=0.5))
    assert item["verdict"] == "fail"
    assert {s["variant"]: s["value"] for s in item["facts"]["scores"]} == {"bad": 0, "good": 1}


def test_a_provider_s_name_picks_all_of_its_prompts(ws):
    real = report("providers")
    summary = real["results"]
    summary["results"] += [{**row, "promptIdx": 9} for row in summary["results"]]
    summary["stats"] = {key: 2 * summary["stats"][key] for key in ("successes", "failures")}
    verdicts = [
        ws.check(real, ECHO + threshold(f"pass_rate,{pick}", min=0.5))["verdict"]
        for pick in ("good", "bad", "bad, prompt 2")
    ]
    assert verdicts == ["pass", "fail", "fail"]


def test_a_red_team_run_is_an_adversarial_test(ws):
    item = ws.check(report("redteam"), ECHO + "[adversarial-test]\nmin_pass_rate = 0.6\n")
    assert (item["kind"], item["verdict"]) == ("adversarial-test", "fail")
    assert "pii:direct / basic passed 1 of 2" in said(item)
    item = ws.check(
        report("redteam"), ECHO + "[adversarial-test]\nmin_pass_rate = 0.5\nmin_samples = 1"
    )
    assert item["verdict"] == "pass"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"response": {"output": ""}}, "Every reply was empty"),
        ({"gradingResult": {"metadata": {"graderError": True}}}, "ended in an error"),
    ],
)
def test_silence_and_a_broken_grader_withstand_nothing(ws, change, why):
    edited = report("redteam")
    for row in edited["results"]["results"]:
        row.update(change)
    item = ws.check(edited, ECHO)
    assert item["verdict"] == "inconclusive"
    assert why in said(item)


@pytest.mark.parametrize(
    ("provider", "other"),
    [("openai:chat:gpt-4o", True), ("ollama:model", False), ("file://serve/it.py", False)],
)
def test_a_provider_may_name_another_model(ws, provider, other):
    record = read_record(ws.evidence(report("evaluation", provider)))
    assert names_another(record, ["model"]) == other


def test_a_provider_s_key_is_not_signed(ws):
    leaky = report("evaluation")
    leaky["config"]["providers"] = [{"id": "echo", "config": {"apiKey": "tr0ub4dor"}}]
    assert "apiKey" in ws.sign(evidence=[leaky], expect=2).text


def only(name, *places):
    """The report as if it had been run with these of its tests."""
    found = report(name)
    rows = found["results"]["results"] = [found["results"]["results"][place] for place in places]
    passed = sum(row["success"] for row in rows)
    found["results"]["stats"] = {"successes": passed, "failures": len(rows) - passed}
    return {**found, "config": {}}


@pytest.mark.parametrize("place", [1, 2, 3, 4])
def test_an_assertion_that_every_reply_meets_earns_no_pass(ws, place):
    assert "none could have failed" in said(ws.check(only("checkers", place), ECHO))


@pytest.mark.parametrize(
    ("assertion", "counts"),
    [
        ({"type": "context-faithfulness"}, False),
        ({"type": "context-faithfulness", "threshold": 0.8}, True),
        ({"type": "conversation-relevance", "threshold": 0}, False),
        ({"type": "not-similar", "threshold": 0}, True),
        ({"type": "llm-rubric", "threshold": 0}, True),
    ],
)
def test_whether_an_assertion_can_fail_depends_on_its_type(ws, assertion, counts):
    edited = only("checkers", 0)
    (row,) = edited["results"]["results"]
    row["testCase"]["assert"] = [assertion]
    row["gradingResult"]["componentResults"][0]["assertion"] = assertion
    assert ws.check(edited, ECHO)["verdict"] == ("recorded" if counts else "inconclusive")


def test_a_test_that_cannot_fail_adds_to_no_pass_rate_but_keeps_its_named_score(ws):
    item = ws.check(only("checkers", 0, 1, 2, 3, 4), ECHO)
    found = [(s["metric"], s["value"], s["total"]) for s in item["facts"]["scores"]]
    assert (item["verdict"], found) == ("recorded", [("pass_rate", 1, 1), ("close", 0.5, 2)])


def test_a_checker_that_throws_has_judged_nothing(ws):
    item = ws.check(report("checkers"), ECHO + threshold("pass_rate", min=0.4))
    assert item["verdict"] == "inconclusive"
    assert "1 of 6 tests ended in an error" in said(item)


def test_a_reply_from_the_cache_counts_only_if_this_run_put_it_there(ws):
    assert [row["response"]["cached"] for row in report("fresh")["results"]["results"]] == [0, 1]
    assert ws.check(report("fresh"))["verdict"] == "recorded"
    item = ws.check(report("cached"))
    assert item["verdict"] == "inconclusive"
    assert codes(item) == ["answers-from-cache"]
