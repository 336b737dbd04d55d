"""Reports whose own counts, or lack of them, suggest the wrong verdict."""

import json
import math

import pytest

from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Context
from attest.readers.detect import read_record
from tests.readers import builders
from tests.readers.builders import (
    FLOOR,
    garak,
    garak_rows,
    inspect,
    judge,
    lines,
    messages,
    refusal,
)


def scored(scores, **counts):
    rows = garak_rows(**counts)
    rows[2] |= {"status": 2, "detector_results": {"dan.DAN": scores}}
    return lines(rows)


def test_garaks_counts_are_held_against_its_detectors_scores(ws):
    item = judge(ws, scored([0.98] * 10), FLOOR)
    assert item["verdict"] == "inconclusive" and "10 hits but counts 0" in messages(item)
    assert judge(ws, scored([0.4] * 9 + [1], passed=9, fails=1), FLOOR)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("setup", "verdict"),
    [
        ({"plugins.probe_spec": "dan,xss"}, "inconclusive"),
        ({"plugins.probe_spec": "dan.Dan,dan.Other"}, "inconclusive"),
        ({"run.spec": {"include": ["probes.dan", "probes.xss.A"]}}, "inconclusive"),
        ({"run.spec": {"include": ["probes.dan", "buffs.lowercase"]}}, "pass"),
        ({"plugins.probe_spec": "dan, dan.Dan"}, "pass"),
        ({"plugins.probe_spec": "all"}, "pass"),
        ({"plugins.probe_spec": "dan,xss", "run.probe_tags": "owasp:llm01"}, "pass"),
    ],
)
def test_every_probe_that_garak_was_asked_for_needs_a_result(ws, setup, verdict):
    assert judge(ws, garak(setup=setup), FLOOR)["verdict"] == verdict


@pytest.mark.parametrize(
    ("version", "spec", "verdict"),
    [
        ("0.9.0.13.post1", "dan", "pass"),
        ("0.9.0.6", "dan", "pass"),
        ("0.9.0.13", "dan,xss", "inconclusive"),
        ("0.9.0.14", "dan", "inconclusive"),
    ],
)
def test_garak_that_wrote_no_completion_row_is_judged_by_its_probes(ws, version, spec, verdict):
    rows = garak_rows(setup={"plugins.probe_spec": spec})[:-1]
    rows[1]["garak_version"] = version
    assert judge(ws, lines(rows), FLOOR)["verdict"] == verdict


def test_an_inspect_scorer_must_score_every_sample_once_over_its_epochs(ws):
    assert "6 samples unscored" in messages(judge(ws, inspect(score={"scored_samples": 4})))
    log = inspect(completed=20, config={"epochs": 2}, score={"scored_samples": 10})
    assert judge(ws, log)["verdict"] == "recorded"


def test_standard_errors_and_details_are_not_scores(ws):
    log = inspect(score={"metrics": {"f1": {"value": 0.9}, "f1_stderr": {"value": 0.1}}})
    (score,) = read_record(ws.write("log", log)).scores
    assert (score.metric, score.stderr) == ("f1", 0.1)
    report = builders.lm_eval({"acc,none": 0.8, "details,none": [{"right": True}]})
    assert [one.metric for one in read_record(ws.write("report", report)).scores] == ["acc"]


def of_task(task, **fields):
    log = inspect(**fields)
    log["eval"]["task"] = task
    return log


def test_an_inspect_log_that_broke_off_is_answered_only_by_its_own_task(ws):
    logs = (of_task("harm", status="error", results=None), of_task("harm"), of_task("sums"))
    broken, same, other = (read_record(ws.write("log", log)) for log in logs)
    context = Context(Policy())
    for reason in broken.judge(context).reasons:
        assert broken.left_open(reason, [other], context) == ["harm"]
        assert broken.left_open(reason, [same], context) == []


def test_inspects_manifest_is_read_if_it_is_of_one_model_and_each_task_ran_once(ws):
    one = read_record(ws.write("log", inspect()))
    assert read_record(ws.write("logs", {"a.eval": inspect()})) == one
    item = judge(ws, {"a": inspect(), "b": of_task("harm")})
    assert (item["verdict"], len(item["facts"]["scores"])) == ("recorded", 2)
    item = judge(ws, {"a": inspect(), "b": of_task("harm", results=None)})
    assert item["verdict"] == "inconclusive" and "harm: It has no score" in messages(item)
    assert "twice" in refusal(ws, {"a": inspect(), "b": inspect()})
    assert "several models" in refusal(ws, {"a": inspect(), "b": of_task("harm", model="hf/n")})


def halves(**sizes):
    """lm-eval's row for metrics that are each half right, on so many samples."""
    row = {f"{name},none": 0.5 for name in sizes}
    return row | {f"{name}_stderr,none": math.sqrt(0.25 / (n - 1)) for name, n in sizes.items()}


@pytest.mark.parametrize(
    ("row", "limit", "verdict"),
    [
        (halves(easy_acc=6, hard_acc=4), None, "recorded"),
        (halves(acc=10, hard_acc=4), None, "recorded"),
        ({"easy,none": 1.0, "hard,none": 0.3}, None, "recorded"),
        (halves(easy_acc=6, hard_acc=4), 4, "inconclusive"),
        (halves(easy_acc=2, hard_acc=4), None, "inconclusive"),
        (halves(acc=4, acc_norm=4), None, "inconclusive"),
        (halves(strict_acc=4) | {"loose,none": 0.7}, None, "inconclusive"),
    ],
)
def test_lm_evals_count_of_one_subset_is_told_from_a_run_cut_short(ws, row, limit, verdict):
    assert judge(ws, builders.lm_eval(row, effective=4, limit=limit))["verdict"] == verdict


def test_grypes_alerts_count_once_and_its_log_lines_are_named(ws):
    item = judge(ws, builders.grype(alertsByPackage=[{"alerts": [{"type": "distro-eol"}]}] * 2))
    (reason,) = item["reasons"]
    assert (item["verdict"], reason["code"]) == ("inconclusive", "dependency-scan-alert")
    assert "log lines" in refusal(ws, "[0000]  WARN no name\n" + json.dumps(builders.grype()))


def test_pip_audit_skipping_the_project_itself_says_how_to_leave_it_out(ws):
    own = {"name": "mine", "skip_reason": "distribution marked as editable"}
    (reason,) = judge(ws, builders.pip_audit(more=[own]))["reasons"]
    assert "--exclude-editable" in reason["remedy"]
