"""A report is judged however it is offered, and an ordinary document is only kept."""

import shutil

import pytest

from tests.readers.test_summaries_and_items import CONTRADICTION, two_of_ten
from tests.support import ROOT, corpus

FLOOR = "require = []\n[adversarial-test]\nmin_pass_rate = 0.9\n"


def sign(ws, path, *flags):
    release = ws.write("attest.toml", f"[[documents]]\npath = '{path}'\nprovisions = ['15(5)-1']\n")
    return ws.sign("--release", release, "--no-reward-training", "--json", *flags, evidence=[]).json


@pytest.mark.parametrize("name", ["garak.report.jsonl", "red-team.md", "red-team.docx"])
def test_a_failing_garak_log_that_is_filed_as_a_document_denies(ws, name):
    signed = sign(ws, shutil.copy(corpus("garak/fail.report.jsonl"), ws.root / name))
    (item,) = signed["evidence"]
    assert (item["kind"], item["provisions"]) == ("adversarial-test", ["15(5)-1"])
    assert "document-is-a-report" in signed["note_codes"]
    assert "adversarial-pass-rate" in ws.verify(policy=FLOOR).codes


def test_an_edited_inspect_summary_fails_as_a_document_too(ws):
    (item,) = sign(ws, ws.write("log.json", two_of_ten(0.9)))["evidence"]
    assert item["verdict"] == "fail" and item["reasons"][0]["code"] == CONTRADICTION
    assert [score["value"] for score in item["facts"]["scores"]] == [0.2]


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("t.csv", "task,metric,value,n,remark\ntriage,accuracy,0.2,500,Too low\n"),
        ("metrics.json", {"triage": {"accuracy": 0.2, "n": 500}}),
    ],
)
def test_scores_are_judged_as_a_document_too(ws, name, scores):
    sign(ws, ws.write(name, scores))
    policy = "require = []\n[[evaluation.thresholds]]\nmetric = 'accuracy'\nmin = 0.7\n"
    assert ws.verify(policy=policy).codes == ["evaluation-threshold"]


def test_signing_again_judges_a_report_that_was_signed_as_a_document(ws, monkeypatch):
    log = corpus("garak/fail.report.jsonl")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("attest.readers.offers.is_report", lambda *_: False)
        assert [item["kind"] for item in sign(ws, log)["evidence"]] == ["document"]
    assert ws.verify(policy="require = []").code == 0
    assert [item["kind"] for item in sign(ws, log, "--force")["evidence"]] == ["adversarial-test"]


DOCUMENTS = {
    "data-sheet.csv": lambda: "field,value\nrows,768\nsource,survey\naccuracy of labels,0.98\n",
    "monitoring.csv": lambda: "task,metric,value\ntriage,accuracy,to be agreed\n",
    "risks.csv": lambda: (
        "risk,likelihood,impact,score,metric,task,owner\nDrift,2,4,8,PSI,Watch,Ops\n"
    ),
    "card.md": (ROOT / "tests/zoo/ordinary/peft-lora-adapter/README.md").read_bytes,
    "config.json": lambda: {"name": "triage", "metric_for_best_model": "accuracy", "epochs": 3},
    "review.md": lambda: "# Review\n\n----------- SCAN SUMMARY -----------\nScanned files: 1\n",
    "notes.txt": lambda: "{draft} It is not JSON.",
    "diagram.png": lambda: b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_an_ordinary_document_is_kept(ws, name):
    (item,) = sign(ws, ws.write(name, DOCUMENTS[name]()))["evidence"]
    assert (item["kind"], item["verdict"]) == ("document", "recorded")
