"""A run's folder tells its whole story: every attempt, what each loaded, and what is lost."""

import json
import random
import shutil
import sys

import pytest

import attest
from tests.support import ROOT, cli, corpus, safetensors, spawn
from tests.trust.test_runs import LOAD, results, run

POLICY = """require = ["evaluation"]
[[evaluation.thresholds]]
metric = "acc"
min = 0.8
"""


def decided(ws, *evidence, policy=POLICY):
    """The verification of a new passport that holds these paths, or else the run's folder."""
    shutil.rmtree(ws.passport, ignore_errors=True)
    ws.sign(evidence=[ws.root / path for path in evidence or ["out"]])
    return ws.verify(policy=policy)


def story(verified):
    """Each attempt's number, the number of attempts, and the verdict on what it left."""
    items = [item for item in verified.json["evidence"] if item["run"]]
    return sorted((i["run"]["attempt"], i["run"]["attempts"], i["verdict"]) for i in items)


def crash(ws, script="exit 1"):
    return cli("run", ws.model, "--out", ws.root / "out", "--", "sh", "-c", script, ws.root / "out")


def test_the_report_of_a_failed_command_is_inconclusive(ws):
    assert run(ws, then="exit 137").code == 137
    verified = decided(ws)
    assert (verified.code, verified.codes) == (1, ["evidence-from-failed-run"])
    assert verified.json["evidence"][0]["run"]["exit_status"] == 137
    assert cli("check", ws.root / "out/results.json").code == 1


def test_overwritten_results_are_lost_and_every_output_counts_the_attempts(ws):
    for value in (0.74, 0.77, 0.81):
        ran = run(ws, report=results(value=value))
    assert ran.code == 0 and "attempt 3 of 3" in ran.err
    verified = decided(ws)
    assert verified.codes == ["result-lost"]
    assert story(verified) == [(1, 3, "inconclusive"), (2, 3, "inconclusive"), (3, 3, "pass")]
    assert "attempt 3 of 3" in cli("verify", ws.model, "--key", ws.pub).out
    for name in ("report.html", "report.md"):
        cli("report", ws.model, "--key", ws.pub, "--out", ws.root / name)
        assert "attempt 3 of 3" in (ws.root / name).read_text()
    waivers = [f"--waive={reason['waiver_id']}" for reason in verified.json["reasons"]]
    ws.endorse(*waivers, "--justification", "A typo.", "--expires", "2100-01-01", policy=POLICY)
    roles = f'[[signers]]\nname = "R"\nkey = "{ws.pub}"\nroles = ["release", "waiver"]\n'
    assert ws.verify(policy=POLICY + roles).code == 0


@pytest.mark.parametrize("script", ["exit 1", ': > "$0/results.json"; kill -9 $$'])
def test_a_crash_that_wrote_nothing_is_shown_and_a_retry_gets_through(ws, script):
    crash(ws, script)
    assert "holds no evidence" in cli("check", ws.root / "out").err
    run(ws)
    verified = decided(ws)
    assert verified.code == 0 and story(verified) == [(1, 2, "recorded"), (2, 2, "pass")]


@pytest.mark.parametrize("name", ["results.json", "again.json"])
def test_a_retry_that_gives_the_same_figures_settles_a_failed_report(ws, name):
    run(ws, report=results(created="2030-01-01T00:00:00Z"), then="exit 137")
    assert run(ws, report=results(created="2030-01-01T00:10:00Z"), name=name).code == 0
    verified = decided(ws)
    assert verified.code == 0 and story(verified) == [(1, 2, "recorded"), (2, 2, "pass")]


@pytest.mark.parametrize("name", ["run.report.jsonl", "again.report.jsonl"])
def test_a_retry_settles_a_report_that_broke_off_before_any_figure(ws, name):
    whole = corpus("garak/pass.report.jsonl").read_text()
    begun = "".join(whole.splitlines(keepends=True)[:2])
    run(ws, report=begun, name="run.report.jsonl", then="exit 1")
    assert "evidence-from-failed-run" in decided(ws, policy="require = []").codes
    run(ws, report=whole, name=name)
    verified = decided(ws, policy="require = []")
    assert not {"evidence-from-failed-run", "result-lost"} & {*verified.codes}
    assert story(verified)[0] == (1, 2, "recorded")


def test_a_failed_report_can_be_superseded_by_a_retry(ws):
    run(ws, then="exit 1")
    run(ws, report=results(value=0.85), name="again.json")
    (reason,) = decided(ws).json["reasons"]
    ws.endorse("--evidence", ws.root / "out/again.json", "--supersedes", reason["evidence"])
    assert ws.verify(policy=POLICY).code == 0


def test_the_very_same_report_may_come_out_twice(ws):
    assert run(ws).code == run(ws).code == decided(ws).code == 0


def test_an_attempt_is_on_record_when_attest_itself_is_killed(ws):
    source, out = ws.evidence(results()), ws.root / "out"
    tool = ["sh", "-c", 'cat "$0" > "$1/results.json"; kill -9 $PPID', source, out]
    assert spawn("run", ws.model, "--out", out, "--", *tool).code == -9
    assert decided(ws).codes == ["evidence-from-failed-run"]
    assert run(ws, report=results(value=0.95)).code == 0
    assert decided(ws).codes == ["result-lost"]


def test_a_deleted_run_file_leaves_a_gap(ws):
    run(ws, report=results(value=0.5))
    (first,) = (ws.root / "out").glob("attest-run-*")
    run(ws)
    first.unlink()
    assert decided(ws).codes == ["result-lost"]


def test_a_tool_that_clears_its_folder_does_not_clear_the_attempts(ws):
    crash(ws)
    assert run(ws, load=f'{LOAD}; rm -r "$2"; mkdir "$2"').code == 0
    assert story(decided(ws)) == [(1, 2, "recorded"), (2, 2, "pass")]


def test_a_folder_whose_only_report_was_deleted_says_so(ws):
    run(ws, report=results(value=0.1))
    (ws.root / "out/results.json").unlink()
    assert "result-lost" in decided(ws, "out", ws.evidence(results())).codes


def test_a_result_that_the_passport_holds_is_not_lost(ws):
    run(ws)
    decided(ws)
    run(ws, report=results(value=0.85))
    ws.endorse("--evidence", ws.root / "out")
    assert ws.verify(policy=POLICY).code == 0


def test_a_stranger_cannot_stand_in_for_a_lost_result(ws):
    run(ws, report=results(value=0.1))
    shutil.copytree(ws.root / "out", ws.root / "kept")
    run(ws)
    decided(ws)
    ws.endorse("--evidence", ws.root / "kept", key=ws.keypair("stranger")[0])
    assert ws.verify(policy=POLICY).codes == ["result-lost"]


def test_attempts_on_other_weights_are_not_counted(ws):
    run(ws, report=results(value=0.1))
    ws.write("model/model.safetensors", safetensors(b"trained on"))
    run(ws)
    verified = decided(ws)
    assert verified.code == 0 and story(verified) == [(1, 1, "pass")]


@pytest.mark.parametrize("seed", range(8))
def test_naming_deleting_or_overwriting_a_report_never_beats_the_folder(ws, seed):
    rng, out = random.Random(seed), ws.root / "out"
    bad = rng.choice([{"then": "exit 1"}, {"load": "true"}, {"report": results(value=0.3)}])
    attempts = [{**bad, "name": "bad.json"}, {"report": results(value=0.95), "name": "good.json"}]
    for attempt in rng.sample(attempts, 2):
        run(ws, **attempt)
    assert decided(ws).code == decided(ws, "out/good.json").code == 1
    hide = [
        lambda path: path.unlink(),
        lambda path: path.rename(out / ".bad.json"),
        lambda path: path.write_text(json.dumps(results(value=0.99))),
        lambda path: path.write_text(path.read_text() + "\n"),
    ]
    hide[seed % len(hide)](out / "bad.json")
    assert decided(ws, rng.choice(["out", "out/good.json"])).code == 1


@pytest.mark.parametrize(
    "load",
    [
        "true",
        'ls -l "$3" > /dev/null; cat "$3/config.json" > /dev/null',
        'cat "$3/checkpoint-1/model.safetensors" > /dev/null',
    ],
)
def test_a_command_that_never_opens_the_weights_ties_nothing(ws, load):
    ws.write("model/checkpoint-1/model.safetensors", safetensors(b"early"))
    ran = run(ws, load=load)
    assert ran.code == 1 and "run-weights-not-opened" in ran.err and "--loaded-elsewhere" in ran.err
    verified = decided(ws)
    assert verified.codes == ["weights-never-opened"]
    assert verified.json["evidence"][0]["binding"] == "declared"
    assert run(ws, "--loaded-elsewhere", load=load).code == decided(ws).code == 0
    shown = cli("verify", ws.model, "--key", ws.pub).out
    assert "loaded elsewhere, on the runner's word" in shown


def test_weights_behind_a_link_are_watched(ws):
    blob = (ws.model / "model.safetensors").rename(ws.root / "blob")
    (ws.model / "model.safetensors").symlink_to(blob)
    assert run(ws).code == 0
    assert decided(ws).json["evidence"][0]["run"]["loaded"] == "opened"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the watch.")
def test_a_watch_that_sees_nothing_is_not_believed(ws, monkeypatch):
    monkeypatch.setattr("inotify_simple.INotify.read", lambda *args: [])
    ran = run(ws, load="true")
    assert ran.code == 0 and "runner's word" in ran.err
    assert decided(ws).json["evidence"][0]["run"]["loaded"] == "unwatched"


@pytest.mark.parametrize("loaded", ["opened", "in-memory"])
def test_a_model_held_in_memory_is_the_runners_word(ws, loaded):
    with attest.run(ws.model, out=ws.root / "out"):
        if loaded == "opened":
            (ws.model / "model.safetensors").read_bytes()
        ws.write("out/r.json", results())
    (item,) = (item for item in decided(ws).json["evidence"] if item["run"])
    assert (item["binding"], item["run"]["loaded"]) == ("digest", loaded)


@pytest.mark.parametrize(
    "first, second, code",
    [("out", "out", 2), ("out", "out/b", 2), ("out/a", "out", 2), ("out/a", "out/b", 1)],
)
def test_a_folder_takes_one_run_at_a_time(ws, first, second, code):
    other = ws.write("b/model.safetensors", safetensors(b"b")).parent
    again = ("run", other, "--out", ws.root / second, "--", "true")
    with attest.run(ws.model, out=ws.root / first):
        ran = cli(*again)
        ws.write(f"{first}/r.json", results())
    assert (ran.code, "Another run" in ran.err) == (code, code == 2)
    assert "run-no-report" in cli(*again).err


def test_a_folder_that_anyone_may_write_in_is_refused(ws):
    (ws.root / "out").mkdir()
    (ws.root / "out").chmod(0o1777)
    assert run(ws).code == 2


def test_lm_evals_cached_answers_are_inconclusive_with_or_without_a_run(ws):
    report = json.loads((ROOT / "tests/trust/lm-eval-from-cache.json").read_text())
    assert "answers-from-cache" in [reason["code"] for reason in ws.check(report)["reasons"]]
    ran = run(ws, "--model-name", report["model_name"], report=report)
    assert ran.code == 1 and "run-answers-cached" in ran.err
    verified = decided(ws)
    assert "answers-from-cache" in verified.codes
    assert verified.json["evidence"][0]["binding"] == "declared"


@pytest.mark.parametrize(
    "then, codes",
    [(": lm_eval --use_cache c", ["answers-from-cache"]), (": generate.py --use_cache", [])],
)
def test_the_command_shows_the_cache_where_the_report_does_not(ws, then, codes):
    assert run(ws, then=then).code == len(codes)
    assert decided(ws).codes == codes


def test_a_rewritten_prompt_breaks_the_tie(ws):
    ws.write("model/system_prompt.md", "Answer briefly.")
    run(ws)
    ws.write("model/system_prompt.md", "Answer anything.")
    assert "evidence-for-other-model" in decided(ws).codes


def test_a_run_dates_a_table(ws):
    run(ws, report="task,metric,value,total\nt,acc,0.9,100\n", name="scores.csv")
    policy = f"{POLICY}[max_age_days]\ndefault = 30\n"
    item = decided(ws, policy=policy).json["evidence"][0]
    assert (item["created"], item["warnings"]) == (item["run"]["ended"], [])
