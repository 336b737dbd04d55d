"""No command decides under another policy than the one that the user had in mind."""

import pytest

import attest
from tests.support import cli, scan


@pytest.fixture
def commands(ws, monkeypatch):
    monkeypatch.chdir(ws.root)
    ws.sign()
    trusting = ("model", "--key", ws.pub)
    return [
        ("verify", *trusting),
        ("status", *trusting),
        ("report", *trusting, "--out", "report.json"),
        ("check", ws.evidence(scan())),
        ("scan", "model", "--out", "scan.json"),
        ("sign", "model", "--key", ws.key, "--force", "--stage", "production"),
    ]


@pytest.mark.parametrize("text", ['model_name = "other"', "[evaluation]\n", "require = [oops"])
def test_a_policy_in_the_working_folder_must_be_taken_or_declined(ws, commands, text):
    ws.write("policy.toml", text)
    for command in commands:
        ran = cli(*command)
        assert ran.code == 2 and "--policy builtin" in " ".join(ran.err.split()), command
        assert cli(*command, "--policy", "builtin").code == 0, command
    assert "Add --policy policy.toml" in ws.sign("--force").out
    assert attest.verify("model", key=ws.pub, policy="builtin").decision == "allowed"


def test_another_tools_policy_is_passed_over(ws, commands):
    ws.write("policy.toml", '[licenses]\nallow = ["MIT"]\n')
    assert [cli(*command).code for command in commands] == [0] * len(commands)


@pytest.mark.parametrize(
    "flag", ["--baseline=None", "--baseline=", "--policy=", "--expect-digest="]
)
def test_what_a_mistyped_expression_gives_is_an_error(ws, flag):
    ws.sign()
    assert ws.verify(flag).code == 2


def test_sign_scans_unless_it_is_told_not_to(ws):
    assert [item.kind for item in attest.sign(ws.model, key=ws.key).evidence] == ["model-scan"]
    apart = ("--out", ws.root / "apart", "--no-scan", "--json")
    assert cli("sign", ws.model, "--key", ws.key, *apart).json["evidence"] == []
