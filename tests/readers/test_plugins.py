"""Readers that other packages add through the entry point group `attest.readers`."""

import sys

import pytest

from tests.readers.builders import judge, refusal, trivy

CLAIMS = 'def claims(source):\n    return source.head_text.startswith("ACME")\n'
READS = """
def read(source):
    count = int(source.text.split()[1])
    return {"kind": "model-scan", "version": 1, "files_scanned": count}
"""


@pytest.fixture
def install(ws, monkeypatch):
    def install(code):
        ws.write("site/acme_reader.py", code)
        ws.write("site/acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
        ws.write("site/acme-1.dist-info/entry_points.txt", "[attest.readers]\nacme = acme_reader\n")
        monkeypatch.syspath_prepend(ws.root / "site")

    yield install
    sys.modules.pop("acme_reader", None)


def test_a_plugin_adds_a_format_that_our_rules_judge(ws, install):
    assert "unknown format" in refusal(ws, "ACME 3")
    install(CLAIMS + READS)
    item = judge(ws, "ACME 3")
    assert (item["producer"], item["verdict"]) == ("acme", "pass")
    assert judge(ws, "ACME 0")["verdict"] == "inconclusive"


def test_a_plugin_cannot_claim_that_a_score_was_recomputed(ws, install):
    score = {"task": "t", "metric": "acc", "value": 1.0, "recomputed": True}
    record = {"kind": "evaluation", "version": 1, "scores": [score]}
    install(f"{CLAIMS}def read(source):\n    return {record!r}\n")
    assert judge(ws, "ACME 3")["basis"] == "stated"


def test_the_passport_verifies_where_the_plugin_is_not_installed(ws, install, monkeypatch):
    install(CLAIMS + READS)
    ws.sign("--no-reward-training", evidence=[ws.write("scan.acme", "ACME 3")])
    monkeypatch.undo()
    assert "unknown format" in refusal(ws, "ACME 3")
    assert ws.verify().code == 0


def test_a_plugin_cannot_take_over_a_format_that_we_read(ws, install):
    install("def claims(source):\n    return True\n" + READS)
    assert judge(ws, trivy())["producer"] == "trivy"


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("raise KeyError('count')", "KeyError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("return None", "no record"),
        ("return dict(kind='model-scan', files_scanned=0, verdict='pass')", "key 'verdict'"),
    ],
    ids=["raises", "exits", "returns nothing", "states a verdict"],
)
def test_a_faulty_plugin_is_named_and_passes_nothing(ws, install, body, said):
    install(f"{CLAIMS}def read(source):\n    {body}\n")
    message = refusal(ws, "ACME 3")
    assert "'acme'" in message and said in message
