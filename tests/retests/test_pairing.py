"""What was newly broken and newly fixed since a baseline with the same items."""

import json
import shutil

import pytest

from attest.core.measure.estimate import Estimate
from tests.retests.conftest import POLICY, truth, without
from tests.support import CORPUS, cli, safetensors

OLD = truth()
# Twelve right answers become wrong, and two wrong ones right.
BROKEN = [row["id"] for row in OLD if row["label"] == row["prediction"]][:12]
NEW = [{**row, "prediction": (row["label"] + 1) % 3} if row["id"] in BROKEN else row for row in OLD]
NEW = [{**row, "prediction": row["label"]} if row["id"] in ("c0", "c5") else row for row in NEW]
SAID = "12 newly broken and 2 newly fixed, of 200 items"


def test_the_interval_is_that_of_r_contingencytables():
    # Its tests give these ends for Tango's interval on the data of Cavo and others, 2012.
    assert Estimate.of_pairs(6, 16, 161).interval == pytest.approx((-0.1240, -0.0054), abs=5e-5)
    low, high = Estimate.of_pairs(0, 0, 50).interval
    assert -low == high == pytest.approx(1.959964**2 / (50 + 1.959964**2))
    assert Estimate.of_pairs(5, 0, 5).high == 1


def test_check_pairs_items_in_any_order_and_max_regression_decides(audit):
    old, new = audit.table("v1.csv", OLD), audit.table("v2.csv", NEW[::-1])
    ran = cli("check", new, "--baseline", old, "--json")
    (change,) = ran.json["evidence"][0]["paired"]
    assert ran.code == 0 and change["change"] == -0.05 and change["interval"][1] < 0
    assert (change["broken_ids"], change["fixed_ids"]) == (BROKEN[::-1], ["c5", "c0"])
    policy = audit.ws.write("policy.toml", POLICY + "max_regression = 0.01")
    ran = cli("check", audit.table("new/v1.csv", NEW), "--baseline", old, "--policy", policy)
    assert ran.code == 1 and SAID in ran.text and "baseline-regression" in ran.text


@pytest.mark.parametrize(
    "old,new", [(OLD, truth(seed=1)), (without(OLD, "id"), without(NEW[:-1], "id"))]
)
def test_other_items_are_not_paired(audit, old, new):
    ran = cli("check", audit.table("v2.csv", new), "--baseline", audit.table("v1.csv", old))
    assert ran.code == 0 and "do not have the same items" in ran.text and "newly" not in ran.text


def test_logs_are_paired():
    low, high = (CORPUS / "inspect-ai" / name for name in ("low.json", "high.eval"))
    (change,) = cli("check", low, "--baseline", high, "--json").json["evidence"][0]["paired"]
    assert change["broken"] > change["fixed"]


@pytest.fixture
def last(audit):
    """The last release, with new weights in the model's place."""
    audit.sign(OLD)
    ws = audit.ws
    for name in ("model", "model.private"):
        (ws.root / name).rename(ws.root / name.replace("model", "last"))
    ws.write("model/model.safetensors", safetensors(bytes(64)))
    return ws.root / "last"


def report(ws, last, name):
    cli("report", ws.model, "--key", ws.pub, "--baseline", last, "--out", ws.root / name)
    return (ws.root / name).read_text()


def test_signed_counts_are_shown_without_the_rows_and_only_against_that_baseline(audit, last):
    ws = audit.ws
    audit.sign(NEW, "--baseline", last)
    for folder in ("model.private", "last.private"):
        shutil.rmtree(ws.root / folder)
    (change,) = ws.verify("--baseline", last).json["evidence"][0]["paired"]
    assert (change["broken"], change["fixed"]) == (12, 2) and "broken_ids" not in change
    assert SAID in cli("diff", last, ws.model).text and SAID in report(ws, last, "report.html")
    assert "paired" not in ws.verify("--baseline", ws.model).json["evidence"][0]


def test_originals_at_hand_are_compared_though_no_counts_were_signed(audit, last):
    ws = audit.ws
    audit.sign(NEW)
    assert SAID in cli("check", audit.rows, "--baseline", last).text
    assert cli("diff", last, ws.model, "--json").json["paired"][0]["broken_ids"] == BROKEN
    assert SAID in report(ws, last, "report.md")
    (change,) = json.loads(report(ws, last, "report.json"))["verification"]["evidence"][0]["paired"]
    assert "broken_ids" not in change


def test_signing_goes_on_without_the_baselines_rows(audit, last):
    shutil.rmtree(audit.ws.root / "last.private")
    assert "baseline-not-paired" in audit.sign(NEW, "--baseline", last).json["note_codes"]
