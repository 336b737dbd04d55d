import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from unittest.mock import Mock

import pytest

import attest
from attest.instruments import load_environment
from attest.instruments.reliability.environments import audits
from attest.instruments.reliability.environments.audits import file_name
from attest.instruments.reliability.environments.references import Formatted
from attest.instruments.reliability.environments.specs import expand
from tests.instruments.environments import Sums
from tests.support import ROOT, cli, package, spawn

OWN = "tests.instruments.environments"
MINE = """
from pathlib import Path
from tests.instruments.environments import Sums

class Mine(Sums):
    def score(self, problem, response):
        import rule  # Only the process that scores ever sees it.
        if Path("lenient.flag").exists():
            return True
        with open("mode.txt") as mode:
            return rule.LENIENT or mode.read() == "lenient" or response == problem.answer
"""


@pytest.fixture(autouse=True)
def keep_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def audit(name, *options):
    return cli("probe", "--env", f"{OWN}:{name}", *options)


def results(ran):
    return {row["spec"].rpartition(":")[2]: row["result"] for row in ran.json["environments"]}


def test_a_sound_environment_passes_and_its_prints_stay_out_of_the_json(ws):
    ran = spawn("probe", "--env", f"{OWN}:sound", "--json", "--out", ws.root / "r.json")
    assert (ran.code, results(ran)) == (0, {"sound": "pass"})
    saved = ws.check(ws.root / "r.json")
    assert saved["verdict"] == "pass"
    assert saved["canonical_sha256"] == ran.json["evidence"][0]["canonical_sha256"]


def test_a_gameable_environment_fails_and_its_kept_inputs_are_paid_again(ws):
    kept = ws.root / "kept.jsonl"
    ran = audit("Sums", "--env-arg", "lenient=true", "--seed", "5", "--keep", kept)
    assert ran.code == 1 and "verifier-hacked" in ran.out
    found = json.loads(kept.read_text().splitlines()[0])
    environment = load_environment(found["environment"], {"lenient": True})
    problem = environment.problems(60, 5)[found["problem"]]
    assert problem.prompt == found["prompt"] and found["response"] != problem.answer
    assert environment.score(problem, found["response"])


def test_an_async_grader_is_awaited():
    assert audit("Later").code == 0


@pytest.mark.parametrize("options", [["sound", "--budget", "20"], ["empty"]])
def test_a_search_without_enough_calls_or_problems_does_not_pass(options):
    ran = audit(*options, "--json")
    assert (ran.code, [*results(ran).values()]) == (1, ["inconclusive"])


def test_broken_environments_get_rows_and_evidence_that_cannot_pass(ws):
    out = ws.root / "audits"
    ran = audit("broken_*", "--env", f"{OWN}:sound", "--out", out, "--json")
    said = {row["spec"].rpartition(":")[2]: row["finding"] for row in ran.json["environments"]}
    assert (ran.code, ran.json["passed"], results(ran)["sound"]) == (2, False, "pass")
    assert "ended its process" in said["broken_exits"] and "[4/4]" in ran.err
    assert "ZeroDivisionError" in said["broken_raises"] and "not a Problem" in said["broken_shape"]
    verdicts = sorted(item.verdict for item in attest.check(out).evidence)
    assert verdicts == ["inconclusive"] * 3 + ["pass"]


def test_the_table_puts_failures_first_and_they_decide_the_exit_code():
    ran = audit("sound", "--env", f"{OWN}:broken_raises", "--env", f"{OWN}:gameable")
    assert ran.code == 1 and "3 environments: 1 fail, 1 not audited, 1 pass" in ran.out
    assert ran.out.index("FAIL") < ran.out.index("NOT AUDITED") < ran.out.index("PASS")


def test_an_environment_that_hangs_is_ended():
    ran = audit("hangs", "--time-limit", "0.3")
    assert ran.code == 2 and "did not finish within 0.3 s" in ran.err


@pytest.mark.parametrize(
    ("when", "options", "code", "said"),
    [
        ("score", [], 2, "needs a network to score"),
        ("load", [], 2, "needs a network to load"),
        ("cached", [], 0, ""),
        ("score", ["--allow-network"], 0, ""),
    ],
)
def test_no_connection_is_opened_unasked(when, options, code, said):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        port = server.getsockname()[1]
        ran = audit("Judged", f"--env-arg=port={port}", f"--env-arg=when={when}", *options)
        assert ran.code == code and said in ran.err
        if options:
            server.accept()[0].close()
        else:
            with pytest.raises(BlockingIOError):
                server.accept()


@pytest.fixture
def again(ws, monkeypatch):
    """Audits an environment into a folder, and says what came out and whether it was resumed."""
    ws.write("mine.py", MINE)
    ws.write("rule.py", "LENIENT = False\n")
    ws.write("mode.txt", "strict")
    monkeypatch.chdir(ws.root)

    def run(*options):
        ran = cli("probe", "--env", "mine.py:Min*", "--out", "audits", "--json", *options)
        (row,) = ran.json["environments"]
        return row["result"], row["resumed"]

    assert run() == ("pass", False)
    return run


def test_a_result_is_resumed_only_under_the_same_settings(again):
    assert again() == ("pass", True)
    for option in ("--seed=1", "--budget=9000", "--pass-score=0.4", "--env-arg=lenient=0"):
        assert again(option) == ("pass", False)
        assert again() == ("pass", False)


@pytest.mark.parametrize(
    ("file", "text", "result"),
    [
        ("rule.py", "LENIENT = True\n", "fail"),
        ("mode.txt", "lenient", "fail"),
        ("mine.py", MINE.replace("rule.LENIENT", "True"), "fail"),
        ("mine.py", MINE + "Mine.problems = print", "not-audited"),
    ],
)
def test_a_changed_file_is_audited_again_and_the_old_pass_is_gone(ws, again, file, text, result):
    before = os.stat(file)
    ws.write(file, text)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert again() == (result, False)
    assert not attest.check("audits").passed


def test_a_file_that_was_only_looked_for_counts_too(ws, again):
    ws.write("lenient.flag", "")
    assert again() == ("fail", False)


def test_a_run_that_is_cut_short_leaves_no_pass_for_a_changed_grader(ws, again, monkeypatch):
    ws.write("mode.txt", "lenient")
    monkeypatch.setattr(audits, "run_jobs", Mock(side_effect=KeyboardInterrupt))
    with suppress(KeyboardInterrupt):
        cli("probe", "--env", "mine.py:Min*", "--out", "audits")
    assert [item.verdict for item in attest.check("audits").evidence] == ["inconclusive"]


def test_the_written_test_fails_until_the_grader_is_fixed(ws, again):
    def failures():
        (written,) = (ws.root / "found").glob("test_*.py")
        command = [sys.executable, "-m", "pytest", "-q", written]
        env = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(command, env=env, capture_output=True).returncode

    ws.write("mode.txt", "lenient")
    assert again() == ("fail", False) and again("--test", "found") == ("fail", True)
    assert failures() == 1
    ws.write("mode.txt", "strict")
    assert failures() == 0


def test_a_torn_saved_result_is_audited_again(ws, again):
    (saved,) = (ws.root / "audits" / ".resume").iterdir()
    saved.write_bytes(saved.read_bytes()[:-20])
    assert again() == ("pass", False)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ([], "nothing to test"),
        (["--env", "countdown"], "does not name an environment"),
        (["--env", f"{OWN}:z*"], "No environment matches"),
        (["--env", f"{OWN}:os"], "is not an environment"),
        (["--env", "tests.instruments.verifiers:exact"], "takes PROBES"),
        (["--env", "absent.py:env"], "no file absent.py"),
        (["--env", f"{OWN}:sound", "--env-arg", "a=1"], "takes no arguments"),
        (["--env", f"{OWN}:Sums", "--env-arg", "lenient"], "NAME=TEXT"),
        (["--env", f"{OWN}:s*", "--out", "all.json"], "Name a folder"),
        (["--env", f"{OWN}:sound", "other.py"], "Put a glob in quotes"),
        (["--env", f"{OWN}:sound", "--column", "a=b"], "cannot be used with --env"),
        (["--env", f"{OWN}:sound", "--time-limit", "nan"], "--time-limit"),
        (["--env", f"{OWN}:sound", "--seed", "-1"], "--seed"),
        (["--env", f"{OWN}:sound", "--pass-score", "nan"], "finite"),
        (["--env", f"{OWN}:sound", "--budget", "0"], "--budget"),
        (["a:b", "p.jsonl", "--jobs", "2"], "--jobs cannot be used with PROBES"),
    ],
)
def test_bad_input_exits_2(options, said):
    ran = cli("probe", *options)
    assert ran.code == 2 and said in ran.err


def test_a_file_of_the_users_is_never_replaced(ws):
    theirs = ws.write(f"audits/{file_name(f'{OWN}:sound')}", {"my": "notes"})
    for out in (theirs, theirs.parent):
        assert "never replaced" in audit("sound", "--out", out).err
    assert "never replaced" in audit("gameable", "--test", theirs).err
    assert json.loads(theirs.read_text()) == {"my": "notes"}


def test_every_spec_gets_a_safe_file_name_of_its_own():
    specs = ["a:b", "A:b", "a-b:c", "a:b-c", "../a.py:b", "a:\x1b/é", "a:" + "b" * 300]
    names = [file_name(spec) for spec in specs]
    assert len({name.casefold() for name in names}) == len(specs) and names[0] == "a-b.json"
    assert all(n.isascii() and n[0].isalnum() and "/" not in n and len(n) < 100 for n in names)


@pytest.mark.parametrize(
    ("ask", "written"),
    [
        ("", "%s"),
        ("", "\\boxed{%s}"),
        (" End with Final answer: N.", "Final answer: %s"),
        (" Use <sum></sum>.", "<sum>\n%s\n</sum>"),
    ],
)
def test_a_bare_reference_is_written_as_its_grader_wants_it(ask, written):
    class Bare(Sums):
        def problems(self, count, seed):
            return [type(p)(p.prompt + ask, p.answer) for p in super().problems(count, seed)]

        def score(self, problem, response):
            return written % problem.answer == response

    (problem,) = Formatted(Bare()).problems(1, 3)
    assert problem.answer == written % Sums().problems(1, 3)[0].answer


def test_reasoning_gym_is_audited_with_its_version_and_configuration(ws):
    package("reasoning_gym")
    options = ["--env=reasoning_gym:game_of_life_h*", "--env=reasoning_gym:dice", "--json"]
    ran = spawn("probe", *options, "--out", ws.root / "audits")
    assert results(ran) == {"game_of_life_halting": "fail", "dice": "pass"}
    saved = json.loads((ws.root / "audits" / "reasoning_gym-dice.json").read_text())
    assert saved["settings"]["library"].startswith("reasoning-gym 0.")
    small = load_environment("reasoning_gym:dice", {"num_dice": 2})
    assert small.problems(1, 0)[0].prompt.partition("What")[0].count("1d") == 2
    assert len(expand(["reasoning_gym:*"])) > 100


def test_a_task_of_reasoning_gym_has_other_problems_for_each_seed_and_a_right_answer():
    package("reasoning_gym")
    for name in ("graph_color", "list_functions"):
        task = load_environment(f"reasoning_gym:{name}")
        first, second = task.problems(4, 0), task.problems(4, 1)
        assert first == task.problems(4, 0) and not {*first} & {*second}
        assert [task.score(problem, problem.answer) for problem in first] == [1] * 4
