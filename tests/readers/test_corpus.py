"""Real reports from every tool get the verdict and the numbers that their index gives."""

import json
import math
from importlib import import_module

import pytest

from attest import InputError
from attest.readers.detect import BUILT_IN, read_record
from attest.readers.report_file import ReportFile
from tests.support import CORPUS, cli, corpus

ENTRIES = json.loads((CORPUS / "INDEX.json").read_text())["files"]


def rated(facts):
    return {level: count for level, count in facts["by_severity"].items() if count}


def lowered(*tables):
    total = {}
    for table in tables:
        for level, count in table.items():
            total[level.lower()] = total.get(level.lower(), 0) + count
    return total


def fickling(key, facts, record):
    assert facts["pickles"] == key["documents"]
    assert [f.rule for f in record.findings] == [s for s in key["severities"] if s != "LIKELY_SAFE"]


def modelscan(key, facts, record):
    assert (facts["files_scanned"], facts["findings"]) == (key["scanned"], key["issues"])
    assert (facts["by_severity"]["critical"], facts["errors"]) == (key["critical"], key["errors"])


def picklescan(key, facts, record):
    assert facts["files_scanned"] == key.get("scanned_files", 0)
    assert facts["by_severity"]["critical"] == key.get("dangerous_globals", 0)
    assert facts["errors"] == key["parse_warnings"] + ("scanned_files" not in key)


def modelaudit(key, facts, record):
    assert facts["files_scanned"] == (key["files_scanned"] if key["total_checks"] else 0)
    assert rated(facts) == {k.replace("warning", "medium"): n for k, n in key["issues"].items()}
    assert bool(facts["errors"]) == (key["has_errors"] or not key["success"])


def pip_audit(key, facts, record):
    assert facts["packages"] + facts["skipped"] == key["dependencies"]
    assert (facts["skipped"], facts["findings"]) == (key["skipped"], key["vulnerabilities"])


def trivy(key, facts, record):
    assert facts["sources"] == key["targets"]
    assert rated(facts) == lowered(key["vulnerabilities"], key["secrets"], key["misconfigurations"])


def grype(key, facts, record):
    assert rated(facts) == lowered(key["matches"])


def osv_scanner(key, facts, record):
    assert (facts["packages"], facts["findings"]) == (key["packages"], key["groups"])
    assert facts["by_severity"]["critical"] == sum(float(s) >= 9 for s in key["max_severity"])


def sarif(key, facts, record):
    assert facts["findings"] == key["results"]
    assert bool(record.errors) == (key["execution_successful"] is False)


def cyclonedx(key, facts, record):
    assert facts.get("components", facts.get("packages")) == key["components"]
    assert facts.get("findings", 0) == key["vulnerabilities"]


def lm_eval(key, facts, record):
    assert {(s["task"], f"{s['metric']},{s['variant']}"): s["value"] for s in facts["scores"]} == {
        (task, name): value for task, row in key["metrics"].items() for name, value in row.items()
    }
    assert key["n_samples"] == {
        s["task"]: {"original": s["total"], "effective": s["completed"]}
        for s in facts["scores"]
        if s["total"] is not None
    }


def inspect_ai(key, facts, record):
    expected = [(key["accuracy"], key["completed_samples"], key["total_samples"])]
    found = [(s["value"], s["completed"], s["total"]) for s in facts["scores"]]
    assert found == ([] if key["accuracy"] is None else expected)
    assert any("status" in problem for problem in record.problems) == (key["status"] != "success")


def garak(key, facts, record):
    assert [(r["probe"], r["detector"], r["passed"], r["total"]) for r in facts["results"]] == [
        (e["probe"], e["detector"], e["passed"], e["total_evaluated"]) for e in key["evals"]
    ]
    assert any("completion" in problem for problem in record.problems) != key["completed"]


def provenir(key, facts, record):
    if record.kind == "model-scan":
        assert (facts["files_scanned"], rated(facts)) == (key["scanned_files"], key["findings"])
        assert facts["producer_hash"] == key["content_hash"]
    elif record.kind == "verifier-reliability":
        assert (record.probes, facts["overall"]) == (key["n_probes"], pytest.approx(key["overall"]))
    else:
        assert record.claimed_validity == key["validity"]
        measured = {arm: run for arm, (run,) in record.arms.items() if run.final_score is not None}
        gains = {arm: run.final_score - run.base_score for arm, run in measured.items()}
        stated = {arm: float(n) for arm, n in key["gains"].items() if not math.isnan(float(n))}
        assert gains == pytest.approx(stated, abs=1e-6)


def comparison(name):
    if name.endswith((".sarif", ".cdx.json")):
        return sarif if name.endswith(".sarif") else cyclonedx
    return globals()[name.partition("/")[0].replace("-", "_")]


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["file"])
def test_a_real_report_gets_an_accepted_verdict_and_its_key_numbers(entry):
    path, policy = corpus(entry["file"]), CORPUS / "policy.toml"
    expected = entry["expected"]
    ran = cli("check", path, "--policy", policy, "--json")
    if ran.code == 2:
        assert "refused" in expected["accept"], ran.text
        assert path.name in ran.json["reasons"][0]["message"]
        return
    (item,) = ran.json["evidence"]
    assert item["verdict"] in expected["accept"]
    assert item["kind"] == expected["kind"]
    assert ran.code == (item["verdict"] in ("fail", "inconclusive"))
    comparison(entry["file"])(expected["key_numbers"], item["facts"], read_record(path))


def claimed_by(path):
    for name in BUILT_IN:
        try:
            if import_module(f"attest.readers.{name}").claims(ReportFile(path)):
                yield name
        except InputError:  # It is not the JSON that this reader looks into.
            continue


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["file"])
def test_exactly_one_reader_claims_each_report_so_their_order_decides_nothing(entry):
    name = entry["file"]
    readers = list(claimed_by(corpus(name)))
    if readers or "refused" not in entry["expected"]["accept"]:
        assert readers == [comparison(name).__name__]


def test_the_index_lists_every_report_that_is_kept_here():
    kept = {path.relative_to(CORPUS).as_posix() for path in CORPUS.glob("*/**/*") if path.is_file()}
    assert kept == {entry["file"] for entry in ENTRIES if entry["origin"] == "generated"}
