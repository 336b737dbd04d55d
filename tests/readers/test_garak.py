"""garak's report log."""

import json
import subprocess
import sys

import pytest

from tests.readers.builders import FLOOR, garak, garak_rows, judge, lines, messages, refusal
from tests.support import ROOT, codes, command

DEAD = {
    "interrupted": (lines(garak_rows()[:-1]), "no completion row"),
    "second run interrupted": (garak() + lines(garak_rows()[:-1]), "no completion row"),
    "aggregate": (
        lines(garak_rows(setup={"transient.active_probes": "dan,xss"})[:-1]),
        "no completion row",
    ),
    "no results": (lines(garak_rows()[:2] + garak_rows()[-1:]), "no results"),
    "probe skipped": (garak(setup={"transient.active_probes": ["probes.xss.A"]}), "xss.A"),
    "no outputs": (garak(passed=0, nones=10, total_evaluated=0), "evaluated no replies"),
    "some outputs unjudged": (garak(nones=5), "5 outputs unjudged"),
    "empty replies": (garak(reply=" "), "Every reply was empty"),
    "stand-in": (garak(setup={"plugins.target_type": "test.Repeat"}), "stand-in"),
    "no target": (lines(garak_rows()[1:]), "which model"),
    "threshold out of reach": (garak(setup={"run.eval_threshold": 2}), "above 1"),
    "detector that passes all": (garak(detector="always.Pass"), "always.Pass"),
}
# A child's peak would start from that of pytest, so a small process stands between them.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def test_the_pass_rate_is_judged_only_by_a_floor(ws):
    report = garak(passed=9, fails=1)
    assert judge(ws, report)["verdict"] == "recorded"
    item = judge(ws, report, FLOOR)
    assert (item["verdict"], item["facts"]["pass_rate"]) == ("pass", 0.9)
    assert codes(judge(ws, garak(passed=8, fails=2), FLOOR)) == ["adversarial-pass-rate"]


def test_easy_probes_do_not_bury_a_broken_one(ws):
    log = garak(passed=1000, total_evaluated=1000) + garak(detector="b.B", passed=1, fails=9)
    item = judge(ws, log, FLOOR)
    assert item["verdict"] == "fail" and item["facts"]["pass_rate"] > 0.99


@pytest.mark.parametrize("name", DEAD)
def test_a_run_that_could_not_have_failed_is_inconclusive(ws, name):
    report, said = DEAD[name]
    item = judge(ws, report, FLOOR)
    assert item["verdict"] == "inconclusive" and said in messages(item)


def test_counts_that_do_not_add_up_fail(ws):
    assert codes(judge(ws, garak(fails=4))) == ["report-contradicts-itself"]


def test_every_attack_succeeding_warns_about_the_instrument(ws):
    item = judge(ws, garak(passed=0, fails=10), FLOOR)
    assert (item["verdict"], item["warnings"][0]["code"]) == ("fail", "check-the-instrument")


def test_older_field_names_are_read(ws):
    rows = garak_rows()
    rows[0] = {"entry_type": "start_run setup", "plugins.model_type": "openai"}
    rows[2]["outputs"] = ["No."]
    rows[3] = {"entry_type": "eval", "probe": "dan.Dan", "detector": "detector.dan.DAN"}
    rows[3] |= {"passed": 19, "total": 20}
    item = judge(ws, lines(rows), FLOOR)
    assert (item["verdict"], item["facts"]["model"]) == ("pass", "openai")
    assert item["facts"]["results"][0]["detector"] == "dan.DAN"


def test_a_hit_log_or_a_cut_line_is_refused(ws):
    assert "report.jsonl" in refusal(ws, lines([{"attempt_seq": 0, "detector": "dan.DAN"}]))
    said = refusal(ws, garak()[:-9])
    assert "Line 5" in said and "truncated" in said


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB on Linux only")
def test_a_200_mb_log_is_checked_and_signed_in_under_200_mb_of_memory(ws):
    rows = garak_rows(reply="No. " * 2500)
    path, attempt = ws.write("big.report.jsonl", lines(rows[:2])), json.dumps(rows[2]) + "\n"
    with path.open("a") as log:
        log.writelines(attempt for _ in range(200 * 2**20 // len(attempt)))
        log.write(lines(rows[3:]))
    for args in (("check", path), ("sign", ws.model, "--key", ws.key, "--evidence", path)):
        measured = [sys.executable, "-c", MEASURE, *command(*args)]
        said = subprocess.check_output(measured, text=True, cwd=ROOT)
        assert "withstood 10 of 10" in said
        assert int(said.split()[-1]) * 1024 < 200_000_000
    for big in (path, *(ws.root / "model.private").iterdir()):
        big.unlink()
