"""Passports frozen when their format was released give the same result for good."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import ROOT, cli

CASES = [
    pytest.param(index.parent / name, case, id=f"{index.parent.name}/{name}")
    for index in sorted(ROOT.glob("tests/vectors/*/index.json"))
    for name, case in json.loads(index.read_text()).items()
]


def admitting(setting, arguments):
    policy, given = Path("policy.toml"), "--policy" in arguments
    policy.write_text(f"{setting}\n" + (policy.read_text() if given else ""))
    return arguments if given else [*arguments, "--policy", policy]


def test_every_frozen_passport_is_listed():
    folders = {path for path in ROOT.glob("tests/vectors/*/*") if path.is_dir()}
    assert folders and folders == {case.values[0] for case in CASES}


@pytest.mark.parametrize(("folder", "case"), CASES)
def test_a_frozen_passport_gives_its_recorded_result(folder, case, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "case"))
    arguments = case["arguments"]
    if folder.parent.name == "v1":
        if case["exit"] == 0:
            assert "stand-in-backend" in cli("verify", *arguments, "--json").codes
        arguments = admitting('accept_backends = ["sample"]', arguments)
    if folder.name == "every-kind":  # Its plan has round figures and no count.
        assert "sample-size-too-small" in cli("verify", *arguments, "--json").codes
        arguments = admitting("min_samples = 1", arguments)
    ran = cli("verify", *arguments, "--json")
    assert (ran.code, ran.codes) == (case["exit"], case["codes"])
    if ran.code < 2:
        assert ran.json["model_digest"] == case["model_digest"]
        assert ran.json["passport_digest"] == case["passport_digest"]
        line = "{kind} {verdict} {standing} {canonical_sha256}"
        assert [line.format(**item) for item in ran.json["evidence"]] == case["evidence"]


def test_a_stored_run_and_a_stored_scan_can_be_signed_again_with_the_same_digests(ws, monkeypatch):
    folder = ROOT / "tests/vectors/v1-7ec5300"
    monkeypatch.chdir(shutil.copytree(folder / "run", ws.root / "case"))
    ws.model = Path("model")
    ws.sign("--no-reward-training", "--force", evidence=["evals", "scan.json"])
    ran = ws.verify("--policy", "policy.toml")
    line = "{kind} {verdict} {standing} {canonical_sha256}"
    recorded = json.loads((folder / "index.json").read_text())["run"]["evidence"]
    assert (ran.code, [line.format(**item) for item in ran.json["evidence"]]) == (0, recorded)
