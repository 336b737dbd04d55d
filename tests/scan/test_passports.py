"""Scan evidence in a passport, and the command's own arguments."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import attest
from attest.core.evidence.kinds.model_scan.report import RULES_VERSION
from attest.scanning import examining, model
from attest.scanning.formats import values
from tests.scan.builders import PLAIN, record, scan
from tests.support import UNSAFE_PICKLE, cli, safetensors


def test_sign_scan_attaches_evidence_that_is_bound_by_digest(ws):
    ws.write("model/head.pkl", PLAIN)
    ws.sign("--scan", "--no-reward-training", evidence=[])
    ran = ws.verify(policy='require_digest = ["model-scan"]')
    assert (ran.code, ran.json["evidence"][0]["binding"]) == (0, "digest")


def test_sign_scan_writes_nothing_for_a_stage_that_the_scan_fails(ws):
    ws.write("model/weights.dat", UNSAFE_PICKLE)
    flags = ("--scan", "--no-reward-training", "--stage", "production")
    assert "os.system" in ws.sign(*flags, evidence=[], expect=1).text
    assert not ws.passport.exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [("model.safetensors", safetensors(bytes(64))), ("later.safetensors", safetensors(b"1"))],
    ids=["changed", "added"],
)
def test_a_scan_fails_on_other_weights(ws, name, content):
    assert scan(ws)["verdict"] == "pass"
    ws.write(f"model/{name}", content)
    ws.sign("--no-reward-training", evidence=[ws.root / "scan.json"])
    ran = ws.verify()
    assert (ran.code, ran.codes) == (1, ["evidence-for-other-model"]) and name in ran.text


def test_a_signed_model_can_be_scanned_and_signed_again(ws):
    ws.sign()
    scan(ws)
    ws.sign("--no-reward-training", "--force", evidence=[ws.root / "scan.json"])
    assert ws.verify().code == 0


def test_a_model_that_is_one_file_is_scanned(ws):
    assert scan(ws, model=ws.write("head.pkl", PLAIN))["verdict"] == "pass"
    assert list(record(ws)["examined"]) == ["head.pkl"]


def test_python_source_needs_one_waiver_for_each_file(ws):
    ws.write("model/modeling.py", "import torch\n")
    ws.write("model/configuration.py", "import json\n")
    ws.sign("--scan", "--no-reward-training", evidence=[])
    key, pub = ws.keypair("risk")
    policy = f'[[signers]]\nname = "risk"\nkey = "{pub.name}"\nroles = ["waiver"]\n'
    reasons = ws.verify().json["reasons"]
    assert [reason["code"] for reason in reasons] == ["scan-unexamined"] * 2
    expires = (datetime.now(UTC) + timedelta(days=9)).isoformat()
    for reason in reasons:
        assert ws.verify(policy=policy).code == 1
        flags = ("--waive", reason["waiver_id"], "--justification", "Read", "--expires", expires)
        ws.endorse(*flags, key=key)
    assert ws.verify(policy=policy).code == 0


@pytest.mark.parametrize(
    ("out", "flags", "said"),
    [
        ("model/scan.json", (), "inside the model"),
        ("model/config.json", (), "inside the model"),
        ("model", (), "is a folder"),
        ("scan.json", ("--timeout", "0"), "--timeout"),
    ],
)
def test_bad_arguments_are_refused_and_the_model_is_left_alone(ws, out, flags, said):
    before = {path: path.read_bytes() for path in ws.model.iterdir()}
    ran = cli("scan", ws.model, "--out", ws.root / out, *flags)
    assert ran.code == 2 and said in " ".join(ran.text.split())
    assert {path: path.read_bytes() for path in ws.model.iterdir()} == before


def test_a_model_file_is_not_overwritten_with_its_own_scan(ws):
    path = ws.write("head.pkl", PLAIN)
    assert cli("scan", path, "--out", path).code == 2
    assert path.read_bytes() == PLAIN


def test_a_scan_gives_its_rules_version_in_a_field(ws):
    assert cli("scan", ws.model, "--out", ws.root / "scan.json").code == 0
    record = json.loads((ws.root / "scan.json").read_text())
    assert (record["producer_version"], record["rules_version"]) == (
        attest.__version__,
        RULES_VERSION,
    )


def test_scan_names_the_policy_that_it_judged_under(ws):
    policy = ws.write("strict.toml", '[model-scan]\nfail_at = "low"\n')
    assert (
        "strict.toml" in cli("scan", ws.model, "--out", ws.root / "s.json", "--policy", policy).out
    )


def test_a_scan_under_the_last_rules_keeps_its_verdict_until_a_new_one_finds_more(ws, monkeypatch):
    ws.write("model/settings.json", {"start": "mine.hooks.Start"})
    with monkeypatch.context() as earlier:
        earlier.setattr(model, "RULES_VERSION", RULES_VERSION - 1)
        earlier.setattr(values, "judge", lambda *_: None)
        earlier.setattr(examining, "catches_canaries", lambda _: True)
        ws.sign("--scan", "--no-reward-training", evidence=[])
    ran = ws.verify()
    (item,) = ran.json["evidence"]
    assert ran.code == 0 and [warning["code"] for warning in item["warnings"]] == ["scan-rules-old"]
    scan(ws)
    ws.endorse("--evidence", ws.root / "scan.json", "--supersedes", item["canonical_sha256"])
    assert ws.verify().codes == ["scan-import-unlisted"]
    ran = ws.verify(policy='[model-scan]\nallow_imports = ["mine.hooks:Start"]')
    assert ran.code == 0 and "scan-rules-old" not in ran.text
