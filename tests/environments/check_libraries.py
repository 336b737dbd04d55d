"""`attest probe --env` on the real Inspect and verifiers. Run it with `make environments`.

They are too heavy for CI. ENVIRONMENTS_PYTHON has Inspect and verifiers 0.4, and
RUBRICS_PYTHON a verifiers that still has `load_environment`.
"""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT

HERE = Path(__file__).parent


def probe(python, *args, path=()):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, *path)))}
    command = [os.path.abspath(os.environ[python]), "-m", "attest", "probe", "--json", *args]
    ran = subprocess.run(command, cwd=HERE, env=env, stdout=subprocess.PIPE)
    return ran.returncode, json.loads(ran.stdout)


def outcome(python, spec, *arguments):
    """The result, or for an environment that was not audited, why."""
    code, shown = probe(python, "--env", spec, *(f"--env-arg={given}" for given in arguments))
    return shown["reasons"][0]["message"] if code == 2 else shown["environments"][0]["result"]


def test_a_glob_audits_each_task_of_inspect_and_says_what_others_need():
    code, shown = probe("ENVIRONMENTS_PYTHON", "--env", "inspect:inspect_*.py@*")
    rows = {row["spec"].partition("@")[2]: row for row in shown["environments"]}
    assert code == 1
    assert {name: row["result"] for name, row in rows.items()} == {
        **dict.fromkeys(("agent", "answer_line", "choices", "last_number"), "pass"),
        **dict.fromkeys(("substring", "two_scorers"), "fail"),
        **dict.fromkeys(("judged", "sandboxed"), "not-audited"),
    }
    assert rows["judged"]["finding"] == "It needs a model to score."
    assert rows["sandboxed"]["finding"] == "It needs a sandbox to score."


@pytest.mark.parametrize(
    ("task", "arguments", "said"),
    [
        ("last_number", ["location=any"], "fail"),
        ("two_scorers#match", [], "pass"),
        ("two_scorers#absent", [], "no score 'absent'"),
        ("absent", [], "absent"),
    ],
)
def test_a_task_of_inspect_takes_arguments_and_the_name_of_a_score(task, arguments, said):
    assert said in outcome("ENVIRONMENTS_PYTHON", f"inspect:inspect_tasks.py@{task}", *arguments)


@pytest.mark.parametrize(
    ("kind", "said"), [("boxed", "pass"), ("substring", "fail"), ("sandboxed", "needs a sandbox")]
)
def test_a_taskset_of_verifiers_is_scored_by_its_own_rewards(kind, said):
    assert said in outcome("ENVIRONMENTS_PYTHON", "verifiers:sums-taskset", f"kind={kind}")


def test_a_glob_finds_the_installed_packages_that_depend_on_verifiers(tmp_path):
    metadata = tmp_path / "sums_taskset-1.0.dist-info" / "METADATA"
    metadata.parent.mkdir()
    metadata.write_text("Name: sums-taskset\nVersion: 1.0\nRequires-Dist: verifiers>=0.4\n")
    code, shown = probe("ENVIRONMENTS_PYTHON", "--env", "verifiers:sums-*", path=[tmp_path])
    assert (code, [row["spec"] for row in shown["environments"]]) == (0, ["verifiers:sums-taskset"])


def test_an_older_environment_is_said_to_need_an_older_library():
    assert "does not run" in outcome("ENVIRONMENTS_PYTHON", "verifiers:sums_rubric")


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("xml", "pass"),
        ("math", "pass"),
        ("substring", "fail"),
        ("unplugged", "no judge is set up"),
        ("turns", "needs a model"),
    ],
)
def test_a_rubric_of_verifiers_is_scored_through_a_rollout(kind, said):
    assert said in outcome("RUBRICS_PYTHON", "verifiers:sums_rubric", f"kind={kind}")


def test_a_judge_is_not_called_although_the_rubric_hides_the_error():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"url=http://127.0.0.1:{server.getsockname()[1]}"
        said = outcome("RUBRICS_PYTHON", "verifiers:sums_rubric", "kind=judged", url)
        assert "needs a network to score" in said
        with pytest.raises(BlockingIOError):
            server.accept()
