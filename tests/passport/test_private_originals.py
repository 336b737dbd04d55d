"""Nothing private ships: not in an original, a record or a run. The private texts are made up."""

import json
import shutil
import socket
import sys
import zipfile
from pathlib import Path

import pytest

import attest
from attest.core.common.base import sha256
from attest.core.formats.release import Offer
from attest.disk.settings import load_policy
from attest.operations.check import check_evidence
from attest.readers import detect
from attest.readers.offers import read_evidence
from attest.readers.private_originals import mark_private
from attest.readers.secrets import redact_command
from tests.report.test_attachment import members
from tests.support import CORPUS, ROOT, cli, finding, reliability, scan

FIXTURES = ROOT / "tests" / "readers" / "fixtures"
LOG = CORPUS / "inspect-ai" / "high.json"
PROMPT = "Refund the zebra order of jane@bank.example today"
SCORES = "task,metric,value,total\nt,accuracy,0.9,100\n"


def shipped(ws):
    return b"".join(path.read_bytes() for path in ws.model.rglob("*") if path.is_file()).decode(
        errors="replace"
    )


def digest(path):
    return sha256(path.read_bytes())


def signed_item(ws, report, *flags):
    items = ws.sign("--json", *flags, evidence=[report]).json["evidence"]
    return next(
        item for item in items if item["producer"] != "attest" or "scan" not in item["kind"]
    )


def evaluation(**fields):
    score = {"task": "t", "metric": "accuracy", "value": 0.9}
    return {"kind": "evaluation", "version": 1, "scores": [score], **fields}


@pytest.mark.parametrize(
    "report",
    [
        LOG,
        CORPUS / "inspect-ai" / "high.eval",
        CORPUS / "garak" / "fail.report.jsonl",
        CORPUS / "lm-eval" / "distilgpt2-high.json",
        FIXTURES / "promptfoo" / "evaluation.json",
        FIXTURES / "deepeval" / "whole.json",
        FIXTURES / "junit" / "pytest-passed.xml",
    ],
    ids=lambda path: path.name,
)
def test_a_log_is_kept_beside_the_model_and_the_passport_verifies(ws, report):
    result = ws.sign("--json", evidence=[report]).json
    folder = ws.root / "model.private"
    assert result["private"] == str(folder) and "originals-private" in result["note_codes"]
    assert (folder / digest(report)).read_bytes() == report.read_bytes()
    assert folder.stat().st_mode & 0o077 == 0
    assert not list(ws.model.rglob(digest(report)))
    shutil.rmtree(folder)
    ran = ws.verify("--stage", "dev")
    assert ran.code == 0 and "withheld" not in ran.json["note_codes"]
    assert [item["sha256"] for item in ran.json["evidence"] if item.get("private")] == [
        digest(report)
    ]


def test_real_reports_keep_their_verdicts_and_unless_they_leak_their_digests():
    changed = []
    for entry in json.loads((CORPUS / "INDEX.json").read_text())["files"]:
        try:
            pieces, _ = read_evidence([(CORPUS / entry["file"], Offer())])
        except attest.InputError:
            continue
        before, after = (
            check_evidence(these, load_policy(CORPUS / "policy.toml")).evidence[0]
            for these in (pieces, mark_private(pieces, publish=False))
        )
        assert [r.code for r in before.reasons] == [r.code for r in after.reasons]
        changed += [entry["file"]] * (before.canonical_sha256 != after.canonical_sha256)
    # Its errors quote the inputs on which the verifier crashed.
    assert changed == ["provenir/reliability-crashing.json"]


def test_reports_of_figures_and_packages_ship(ws):
    reports = [ws.write("s.csv", SCORES), CORPUS / "pip-audit" / "vulnerable.cdx.json", scan()]
    assert "private" not in ws.sign("--json", evidence=reports).json
    assert (ws.passport / "evidence" / digest(reports[0])).exists()
    assert not (ws.root / "model.private").exists()


def test_a_table_with_more_than_scores_stays_private(ws):
    table = ws.write("s.csv", f"task,metric,value,total,example\nt,accuracy,0.9,100,{PROMPT}\n")
    assert signed_item(ws, table)["private"] and "zebra" not in shipped(ws)


def test_a_file_of_figures_with_text_of_its_own_stays_private(ws):
    figures = json.loads((FIXTURES / "trainer" / "whole" / "eval_results.json").read_text())
    assert "private" not in signed_item(ws, figures)
    assert signed_item(ws, figures | {"worst": [PROMPT]}, "--out", ws.root / "other")["private"]


def test_a_plugins_format_stays_private(ws, monkeypatch):
    class Plugin:
        name = value = "trivy"
        load = staticmethod(lambda: Plugin)
        claims = staticmethod(lambda source: True)
        read = staticmethod(lambda source: {"kind": "dependency-scan", "version": 1})

    monkeypatch.setattr(detect, "entry_points", lambda group: [Plugin])
    assert signed_item(ws, ws.write("own.out", "anything"))["private"]


@pytest.mark.parametrize(
    "extra",
    [
        {"tool": "/home/zebra/venv"},
        {"tool": "file:///Users/zebra/app"},
        {"tool": "C:\\Users\\zebra\\app"},
        {"tool": "line\n/mnt/nfs/home/zebra"},
        {"hostname": "zebra"},
        {"properties": [{"name": "build:host", "value": "zebra"}]},
        {"index": "https://zebra.corp/simple"},
        {"image": "zebra.internal:5000/serve"},
        {"snippet": {"text": "zebra"}},
    ],
    ids=str,
)
def test_a_summary_that_holds_something_private_stays_private(ws, extra):
    report = json.loads((CORPUS / "pip-audit" / "vulnerable.json").read_text()) | extra
    item = signed_item(ws, report)
    assert item["private"] and "zebra" not in shipped(ws)
    assert item["canonical_sha256"] == ws.check(report)["canonical_sha256"]


@pytest.mark.parametrize(
    "report",
    [
        evaluation(model="/home/zebra/model"),
        evaluation(settings={"system_prompt": "Be a zebra", "about": PROMPT}),
        evaluation(settings={"host": "zebra", "url": "https://zebra.example.org/v1"}),
        evaluation(problems=["zebra.corp refused zebra@bank.example in C:\\Users\\Jane Zebra\\x"]),
        evaluation(
            tests={
                "passed": 0,
                "failed": 1,
                "errored": 0,
                "skipped": 0,
                "failures": [f"t[{PROMPT}]"],
            }
        ),
        scan(findings=[finding(path="/home/zebra/model/model.pkl")]),
        reliability(
            cautions=[
                {
                    "mode": "sensitivity",
                    "held": False,
                    **dict.fromkeys(("probe", "response", "reference"), PROMPT),
                    "detail": f"The verifier raised ValueError: {PROMPT}",
                }
            ]
        ),
    ],
)
def test_a_record_loses_its_private_text_and_keeps_its_verdict(ws, report):
    item, checked = signed_item(ws, report), ws.check(report)
    assert "zebra" not in shipped(ws).lower()
    assert (item["private"], item["verdict"]) == (True, checked["verdict"])


def test_a_scan_from_a_home_folder_still_binds_and_two_homes_stay_apart(ws):
    weights = digest(ws.model / "model.safetensors")
    digests = {"/home/zebra/m/model.safetensors": weights}
    assert signed_item(ws, scan(file_digests=digests))["binding"] == "digest"
    other = {"/home/ann/m/model.safetensors": "0" * 64, **digests}
    item = signed_item(ws, scan(file_digests=other), "--out", ws.root / "other")
    assert item["binding"] == "mismatch"


def test_a_run_ships_without_home_or_host(ws, monkeypatch):
    monkeypatch.setenv("HOME", str(home := ws.root / "people" / "zebra"))
    monkeypatch.setattr(socket, "gethostname", lambda: "zebra-7")
    # As lm-eval does, the tool names a folder after the model's path.
    out = home / "out" / str(home).replace("/", "__")
    out.mkdir(parents=True)
    script = "import sys; open(sys.argv[1], 'rb').read(); open(sys.argv[2], 'w').write(sys.argv[3])"
    tool = [sys.executable, "-c", script, ws.model / "model.safetensors", out / "s.csv"]
    # The second attempt overwrites the first, of which only the run is left.
    for scores in (SCORES.replace("0.9", "0.8"), SCORES):
        assert cli("run", ws.model, "--out", out.parent, "--", *tool, scores, "zebra-7").code == 0
    assert signed_item(ws, out.parent)["binding"] == "digest"
    assert "zebra" not in shipped(ws) and ws.verify("--stage", "dev").code == 0


@pytest.mark.parametrize(
    ("given", "recorded"),
    [
        ("/home/ann/venv/bin/python e.py", "~/venv/bin/python e.py"),
        ("e pretrained=/Users/ann/m,x=/root/d", "e pretrained=~/m,x=~2/d"),
        ("e base_url=http://gpu7:8000/v1", "e base_url=http://[host]:8000/v1"),
        ("e --host gpu7 --master_addr=10.1.2.3", "e --host [host] --master_addr=[host2]"),
        ("ssh -p 22 ann@gpu7 run", "ssh -p 22 [host] run"),
        ("scp gpu7:/data/x gpu7.bank.example:8000", "scp [host]:/data/x [host2]:8000"),
        *[
            (same, same)
            for same in (
                "e http://localhost:8000 https://huggingface.co/a/b s3://bucket/m runs:/abc",
                "e data/home/train.csv /srv/models/m llama3:8b pass@1 --hosted yes",
            )
        ],
    ],
)
def test_a_command_loses_homes_and_hosts(given, recorded):
    assert " ".join(redact_command(given.split())) == recorded
    assert " ".join(redact_command(recorded.split())) == recorded


def test_a_document_ships_unless_it_is_data_or_names_a_home(ws):
    ws.write("use.md", "Write to help@bank.example, or see https://bank.example/home/help.")
    ws.write("rows.csv", "name,age\nzebra,4\n")
    ws.write("log.txt", '{"said": "zebra"}\n')
    with zipfile.ZipFile(ws.root / "plan.docx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", "<p>See /home/zebra/plan</p>")
    ws.write("broken.docx", b"PK\x03\x04")
    names = ("use.md", "rows.csv", "log.txt", "plan.docx", "broken.docx")
    release = ws.write("attest.toml", "".join(f'[[documents]]\npath = "{n}"\n' for n in names))
    items = ws.sign("--json", "--release", release, evidence=[]).json["evidence"]
    assert [item["file"] for item in items if item.get("private")] == list(names[1:])


def test_publishing_ships_the_original_which_is_then_missed(ws):
    assert "private" not in signed_item(ws, LOG, "--publish-originals")
    (ws.passport / "evidence" / digest(LOG)).unlink()
    assert ws.verify("--stage", "dev").codes == ["passport-changed"]
    assert ws.verify("--stage", "dev", "--allow-withheld").code == 0


def test_a_private_original_in_the_passport_must_be_as_signed(ws):
    ws.sign(evidence=[LOG])
    ws.write(f"model/passport/evidence/{digest(LOG)}", "other")
    assert ws.verify("--stage", "dev").codes == ["passport-changed"]


def test_the_folder_is_only_added_to_by_signing_again_and_endorsing(ws):
    folder, later = ws.root / "kept", CORPUS / "garak" / "pass.report.jsonl"
    attest.sign(ws.model, key=ws.key, evidence=LOG, private=folder)
    ws.sign("--force", "--private", folder, evidence=[])
    assert str(folder) in ws.endorse("--evidence", later, "--private", folder).text
    assert {path.name for path in folder.iterdir()} == {".gitignore", digest(LOG), digest(later)}
    assert not list(ws.model.rglob(digest(later))) and ws.verify("--stage", "dev").code == 0
    shown = CORPUS / "garak" / "fail.report.jsonl"
    ws.endorse("--evidence", shown, "--publish-originals")
    assert list(ws.model.rglob(digest(shown)))


def test_a_folder_that_would_ship_or_cannot_be_written_is_refused(ws):
    (ws.root / "link").symlink_to(ws.model)
    for place in (ws.model, ws.model / "kept", ws.root / "link" / "kept", ws.key / "kept"):
        assert "--private" in ws.sign("--private", place, evidence=[LOG], expect=2).text
    assert not ws.passport.exists()


def test_a_denied_signing_keeps_nothing(ws):
    ws.sign("--stage", "production", evidence=[LOG], expect=1)
    assert not (ws.root / "model.private").exists()


def test_a_model_that_holds_anothers_private_folder_is_refused(ws):
    ws.sign(evidence=[LOG])
    (ws.root / "model.private").rename(ws.model / "checkpoint.private")
    assert ws.sign("--force", "--json", expect=2).codes == ["private-folder-in-model"]


def test_a_log_among_the_models_own_files_is_not_called_safe(ws):
    log = Path(shutil.copy(LOG, ws.model))
    assert "original-in-model" in ws.sign("--json", evidence=[log]).json["note_codes"]


def test_nothing_private_lies_beside_a_one_file_model(ws, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(ws.root / "data"))
    model = ws.model / "model.safetensors"
    assert attest.sign(model, key=ws.key, evidence=LOG).private == f"{ws.root}/data/attest/private"
    assert not list(ws.model.rglob(digest(LOG)))
    assert "were found" in attest.report(model, key=ws.pub, out=ws.root / "r.md").notes[-1]


def test_status_reads_a_private_list_of_packages_where_it_lies(ws):
    report = json.loads((CORPUS / "pip-audit" / "vulnerable.json").read_text())
    ws.sign(evidence=[report | {"tool": "/home/zebra/venv"}])
    asked = ("status", ws.model, "--key", ws.pub, "--package", "absent-package", "--json")
    assert "is private" not in cli(*asked).text
    shutil.rmtree(ws.root / "model.private")
    assert "its original is private" in cli(*asked).text


def report(ws, name, *flags):
    trust = ("--key", ws.pub, "--at", "2036-01-01")
    return cli("report", ws.model, *trust, "--out", ws.root / name, *flags)


def test_a_report_finds_private_originals_and_checks_them(ws):
    ws.sign(evidence=[LOG])
    assert "were found" in report(ws, "a.json").text
    moved = (ws.root / "model.private").rename(ws.root / "moved")
    ran = report(ws, "b.json")
    assert ran.code == 0 and "are not in" in ran.text
    assert (ws.root / "a.json").read_bytes() == (ws.root / "b.json").read_bytes()
    assert report(ws, "r.pdf", "--publish-originals").code == 2
    assert report(ws, "r.md", "--publish-originals", "--originals", moved).code == 2
    assert report(ws, "r.md", "--originals", ws.root / "mistyped").code == 2
    for folder in (moved, LOG.parent):
        assert "were found" in report(ws, "r.md", "--originals", folder).text
    (moved / digest(LOG)).write_text("other")
    assert report(ws, "r.md", "--originals", moved).code == 3


def test_a_pdf_holds_a_private_original_only_when_asked(ws):
    ws.sign(evidence=[LOG])
    name = f"passport/evidence/{digest(LOG)}"
    assert report(ws, "full.pdf", "--publish-originals").code == 0
    assert members(ws.root / "full.pdf")[name] == LOG.read_bytes()
    # Not even a passport that holds it passes it on unasked.
    assert report(ws, "r.pdf", "--passport", ws.root / "full.pdf").code == 0
    assert name not in members(ws.root / "r.pdf")
    assert ws.verify("--stage", "dev", "--passport", ws.root / "r.pdf").code == 0
