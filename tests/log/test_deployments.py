"""Receipts in the log: what ran where and when, and whether it still may."""

from datetime import timedelta

import pytest

import attest
from attest.operations.clock import now
from tests.log.builders import later, release, withdraw
from tests.support import cli


def deploy(log, ws, name, **options):
    receipt = ws.root / "receipt.json"
    options |= {"receipt": receipt, "receipt_key": log.key, "deployment": name}
    try:
        attest.verify(ws.model, key=ws.pub, log=log.place, log_key=log.pub, **options)
    finally:
        assert attest.publish(receipt, log=log.place, key=log.key).added == ("receipt",)
    return receipt


def test_show_reads_a_receipt(ws, log):
    log.publish(one := release(ws, "1.0"))
    receipt = deploy(log, one, "eu-west\x1b[2J")
    shown = cli("show", receipt, "--json").json
    assert (shown["result"], shown["version"], shown["verified"]) == ("PASSED", "1.0", False)
    text = cli("show", receipt).out
    assert "eu-west" in text and "\x1b" not in text
    assert log.publish(receipt)["already"] == ["receipt"]
    assert ws.verify("--deployment", "eu-west").code == 2


def test_the_log_tells_what_ran_when_and_status_rechecks_it(ws, log, monkeypatch):
    def status():
        ran = cli("status", "--key", ws.pub, *log.flags, "--json")
        rows = ran.json.get("releases", ())
        return ran.code, [(row["location"], row["version"], row["outcome"]) for row in rows]

    assert status() == (2, []) and cli("status", "--key", ws.pub).code == 2
    log.publish(old := release(ws, "1.0"))
    log.publish(new := release(ws, "1.1"))
    with monkeypatch.context() as patch:
        patch.setattr("attest.operations.receipt.now", lambda: now() - timedelta(days=3))
        deploy(log, old, "eu-west")
        deploy(log, old, "lab", stage="dev")
    deploy(log, new, "eu-west")
    assert status() == (0, [("eu-west", "1.1", "allowed"), ("lab", "1.0", "allowed")])

    withdraw(old)
    log.publish(old)
    with pytest.raises(attest.Denied):  # The gate said no, so what ran there runs on.
        deploy(log, old, "eu-west")
    assert status() == (1, [("eu-west", "1.1", "allowed"), ("lab", "1.0", "denied")])

    for at, version in ((later(days=-2), "1.0"), (later(minutes=1), "1.1")):
        (event,) = log.show("--deployment", "eu-west", "--at", at)["events"]
        assert event["text"].startswith(f"tiny {version} ")
    asked = ("log", "show", log.place, "--deployment", "eu-west", "--at", later(days=-4))
    assert cli(*asked).code == 2

    story = ["passport", "receipt", "receipt", "withdrawal", "receipt"]
    for named in (old.model, "tiny 1.0", log.show()["events"][1]["passport_digest"][:12]):
        assert [event["type"] for event in log.show(named)["events"]] == story
    text = cli("log", "show", log.place, "tiny").out
    assert text.startswith("UNVERIFIED") and "It repeats training data" in text
    assert "The log has: tiny" in cli("log", "show", log.place, "huge").err


def test_an_earlier_time_lends_no_receipt_to_a_stale_log(ws, log):
    log.publish(one := release(ws, "1.0"))
    log.beat(1, lambda: now() - timedelta(days=30))
    receipt = deploy(log, one, "eu-west", at=later(days=-29))
    assert cli("show", receipt, "--json").json["result"] == "FAILED"
