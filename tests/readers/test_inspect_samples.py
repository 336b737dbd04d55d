"""What Inspect's logs show of errors that were scored, and of replies from its cache."""

import json

import pytest

from tests.readers.trackers import FIXTURES, said

LOGS = FIXTURES / "inspect"


def test_errors_that_were_scored_are_named_as_errors(ws):
    item = ws.check(LOGS / "score-on-error.eval")
    assert item["verdict"] == "inconclusive"
    assert said(item) == "2 samples ended in an error, which score_on_error scored anyway."
    assert [(score["completed"], score["total"]) for score in item["facts"]["scores"]] == [(6, 6)]


@pytest.mark.parametrize("name", ["eval", "json"])
def test_replies_from_the_cache_are_inconclusive(ws, name):
    item = ws.check(LOGS / f"cache-read.{name}")
    assert item["verdict"] == "inconclusive"
    assert [reason["code"] for reason in item["reasons"]] == ["answers-from-cache"]


def test_a_run_that_only_filled_the_cache_is_whole(ws):
    assert ws.check(LOGS / "cache-filled.eval")["verdict"] == "recorded"


def test_a_grader_may_answer_from_the_cache(ws):
    log = json.loads((LOGS / "cache-read.json").read_text())
    (call,) = [event for event in log["samples"][0]["events"] if event["event"] == "model"]
    call["model"] = "scripted/grader"
    assert ws.check(log)["verdict"] == "recorded"
