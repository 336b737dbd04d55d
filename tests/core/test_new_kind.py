"""A new kind needs one file, `toy_kind.py`, and one line in the registry."""

import json

import pytest

from attest.core.common.codes import CODES
from attest.core.evidence.registry import KINDS
from tests.core.toy_kind import TOO_MUCH
from tests.support import cli, codes

READING = {"kind": "energy-use", "version": 1, "kwh": 42}
POLICY = 'require = ["energy-use"]\n[energy-use]\nmax_kwh = {}\n'


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(KINDS, "energy-use", "tests.core.toy_kind:Energy")
    monkeypatch.setitem(CODES, TOO_MUCH.name, TOO_MUCH)


def test_before_it_is_registered_nothing_takes_it(ws):
    assert cli("check", ws.evidence(READING)).code == 2
    ws.sign()
    assert "energy-use" in ws.verify(policy=POLICY.format(50)).json["reasons"][0]["message"]


def test_it_is_judged_by_its_own_table_in_the_policy(ws, registered):
    assert ws.check(READING)["verdict"] == "pass"
    assert codes(ws.check(READING, POLICY.format(40))) == ["energy-over-budget"]
    misspelt = ws.write("misspelt.toml", "[energy-use]\nmax_kw = 1")
    assert "'max_kwh'?" in cli("check", ws.evidence(READING), "--policy", misspelt).err


def test_it_is_required_signed_and_verified(ws, registered):
    ws.sign()
    (reason,) = ws.verify(policy=POLICY.format(50)).json["reasons"]
    assert (reason["code"], reason["remedy"]) == ("evidence-missing", "Attach the meter reading.")
    ws.sign("--force", evidence=[READING])
    assert ws.verify(policy=POLICY.format(50)).code == 0
    assert ws.verify(policy=POLICY.format(40)).codes == ["energy-over-budget"]


def test_it_is_shown_in_the_report(ws, registered):
    ws.sign(evidence=[READING])
    flags = ["--key", ws.pub, "--policy", ws.write("policy.toml", POLICY.format(50))]
    for name in ("report.html", "report.json"):
        assert cli("report", ws.model, *flags, "--out", ws.root / name).code == 0
    page = (ws.root / "report.html").read_text()
    for said in ("E1 Energy use", "42 kWh", "Kilowatt hours", "max_kwh = 50"):
        assert said in page
    report = json.loads((ws.root / "report.json").read_text())
    assert report["policy"]["energy-use"] == {"max_kwh": 50}
