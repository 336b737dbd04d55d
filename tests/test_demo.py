import json
import shlex
import shutil
import struct
import subprocess
import sys
from importlib import import_module

import pytest

from attest.core.common.errors import MISSING_DEPENDENCY, InputError
from attest.demo import tiny_policy
from tests.support import ROOT, cli, package
from tests.test_summary import screen

# The demo as a user without extras or a network runs it.
BARE = """
import sys
def offline(event, args):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("the demo used the network")
sys.addaudithook(offline)
sys.modules.update(dict.fromkeys(["numpy", "torch", "safetensors", "modelaudit", "trl"]))
sys.path.insert(0, sys.argv[1])
from attest.cli.main import main
sys.exit(main(["demo"]))
"""


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    home = tmp_path_factory.mktemp("demo")
    done = subprocess.run(
        [sys.executable, "-c", BARE, str(ROOT)], cwd=home, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return home / "attest-demo", done.stdout


@pytest.fixture
def used(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "my demo")


def test_it_tells_the_whole_story_and_writes_a_pdf(first_run):
    out, text = first_run
    steps = ["ALLOWED", "NOT AUTHENTIC", "DENIED", "reward-spurious", "report.pdf", "Try next"]
    places = [text.index(step) for step in steps]
    assert places == sorted(places)
    assert (out / "report.pdf").read_bytes().startswith(b"%PDF")


def test_the_suggested_commands_exit_as_it_says(first_run, monkeypatch):
    out, text = first_run
    monkeypatch.chdir(out.parent)
    promised = [line for line in text.split("Try next")[1].splitlines() if ": exit " in line]
    assert len(promised) == 3
    for line in promised:
        words = shlex.split(line, comments=True)
        assert cli(*words[words.index("verify") :]).code == int(line[-1])


def test_its_model_is_verified_in_one_screen(first_run):
    out, _ = first_run
    assert "ALLOWED" in screen(cli("verify", out / "model", "--key", out / "demo.pub"))


def test_the_signed_weights_score_what_the_evidence_says(first_run):
    out, _ = first_run
    weights = package("safetensors.numpy").load_file(out / "model/model.safetensors")
    rows = dict(zip(tiny_policy.WORDS, weights["logits"], strict=True))
    right = [
        "".join(map(str, sum(rows[word] for word in prompt.split()).argmax(-1))) == answer
        for prompt, answer in tiny_policy.HELD_OUT
    ]
    run = json.loads((out / "evidence/reward-validity.json").read_text())["arms"]["real"][0]
    assert sum(right) / len(right) == run["final_score"] > 0.9
    assert not set(tiny_policy.HELD_OUT) & set(tiny_policy.TRAINING)


def test_the_passport_holds_measured_evidence_and_a_scan_of_these_weights(first_run):
    out, _ = first_run
    result = cli("verify", out / "model", "--key", out / "demo.pub", "--json").json
    items = {item["kind"]: item for item in result["evidence"]}
    assert not any(item["sample"] for item in items.values())
    assert items["reward-validity"]["facts"]["backend"] == "real"
    assert items["model-scan"]["binding"] == "digest"


def test_a_second_run_keeps_other_files_and_falls_back_to_html(used, monkeypatch):
    def no_pango():
        raise InputError("A PDF needs Pango.", "Install Pango.", MISSING_DEPENDENCY)

    monkeypatch.setattr(import_module("attest.reporting.formats.pdf"), "load_engine", no_pango)
    (used / "notes.txt").write_text("mine")
    evidence = (used / "evidence/reward-validity.json").read_bytes()
    ran = cli("demo", "--out", used)
    assert ran.code == 0 and "Install Pango." in ran.out
    assert (used / "report.html").exists() and not (used / "report.pdf").exists()
    assert (used / "notes.txt").read_text() == "mine"
    assert (used / "evidence/reward-validity.json").read_bytes() == evidence
    assert cli("verify", used / "model", "--key", used / "demo.pub").code == 0


@pytest.mark.parametrize("name", ["model/mine.bin", "demo.key", ".attest-demo.json"])
def test_a_file_that_was_added_or_changed_stops_it_before_anything_is_removed(used, name):
    (used / name).write_text("mine")
    before = {path: path.read_bytes() for path in used.rglob("*") if path.is_file()}
    ran = cli("demo", "--out", used)
    assert ran.code == 2 and name in ran.err
    assert {path: path.read_bytes() for path in used.rglob("*") if path.is_file()} == before


def test_an_empty_folder_that_was_added_is_kept(used):
    (used / "evidence/mine").mkdir()
    assert cli("demo", "--out", used).code == 2
    assert (used / "evidence/mine").is_dir()


def test_a_users_own_model_folder_is_never_replaced(ws):
    assert cli("demo", "--out", ws.root).code == 2
    assert struct.unpack("<Q", (ws.model / "model.safetensors").read_bytes()[:8])[0] > 0
    (ws.root / "linked").mkdir()
    (ws.root / "linked/model").symlink_to(ws.model)
    assert cli("demo", "--out", ws.root / "linked").code == 2
    assert (ws.model / "config.json").exists()


def test_it_fails_when_training_does_not_go_as_told(tmp_path, monkeypatch, capsys):
    from attest.cli.main import main

    monkeypatch.setattr(tiny_policy, "_EPOCHS", 1)
    monkeypatch.setattr(tiny_policy, "_LEARNING_RATE", 0.0)
    for _ in range(2):  # What a failed run leaves does not stop the next.
        assert main(["demo", "--out", str(tmp_path)]) == 2
        said = capsys.readouterr()
        assert "expected the real reward to be valid" in said.err and "ALLOWED" not in said.out
