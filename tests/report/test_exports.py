"""The reports that programs read: JSON and CycloneDX."""

import hashlib
import json

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from pydantic import create_model

from attest.core.evidence.policy import policy_type
from attest.reporting.content import AuditReport
from tests.report.releases import evaluation, written


def problem(text):
    return JsonStrictValidator(SchemaVersion.V1_6).validate_str(text)


@pytest.mark.parametrize("release", ["allowed", "denied", "crowded", "hostile"])
def test_the_official_schema_accepts_the_cyclonedx_export(request, release):
    assert problem(request.getfixturevalue(release).text("cdx.json")) is None


def test_the_schema_check_can_fail(allowed):
    assert problem(allowed.text("cdx.json").replace('"predicate"', '"verdict"')) is not None


def test_a_passport_without_evidence_exports_too(ws):
    ws.sign(evidence=[])
    assert problem(written(ws, "cdx.json").read_text()) is None


def test_declarations_link_requirement_claim_evidence_and_counter_evidence(denied):
    bom = json.loads(denied.text("cdx.json"))
    declarations = bom["declarations"]
    requirements = [one["bom-ref"] for one in bom["definitions"]["standards"][0]["requirements"]]
    claims = {one["bom-ref"]: one for one in declarations["claims"]}
    evidence = {one["bom-ref"]: one for one in declarations["evidence"]}
    mapped = {one["requirement"]: one for one in declarations["attestations"][0]["map"]}
    assert list(mapped) == requirements and len(requirements) == 19
    for claim in claims.values():
        assert claim["target"] == bom["metadata"]["component"]["bom-ref"]
        assert {*claim.get("evidence", ()), *claim.get("counterEvidence", ())} <= evidence.keys()

    (name,) = mapped["requirement:55(1)(a)"]["counterClaims"]
    cited = [claims[name]["evidence"], claims[name]["counterEvidence"]]
    kinds = [[evidence[ref]["propertyName"] for ref in refs] for refs in cited]
    assert kinds == [["attest:adversarial-test"], ["attest:evaluation"]]
    for one in evidence.values():
        assert all((denied.ws.passport / d["contents"]["url"]).is_file() for d in one["data"])


def test_nothing_is_claimed_without_evidence_and_every_hash_is_a_files(ws):
    ws.sign(evidence=[])
    bom = json.loads(written(ws, "cdx.json").read_text())
    assert bom["declarations"]["claims"] == []
    assert all(
        list(one) == ["requirement"] for one in bom["declarations"]["attestations"][0]["map"]
    )
    model = bom["metadata"]["component"]
    assert "hashes" not in model and model["components"]
    for file in model["components"]:
        digest = hashlib.sha256((ws.model / file["name"]).read_bytes()).hexdigest()
        assert file["hashes"] == [{"alg": "SHA-256", "content": digest}]


def test_the_model_card_holds_only_whole_real_measurements(ws):
    sample, partial = evaluation(0.9, fields={"sample": True}), evaluation(0.7, completed=5)
    other = evaluation(0.6, fields={"model": "distilgpt2"})
    ws.sign(evidence=[evaluation(0.8), sample, partial, other])
    card = json.loads(written(ws, "cdx.json").read_text())["metadata"]["component"]["modelCard"]
    assert [one["value"] for one in card["quantitativeAnalysis"]["performanceMetrics"]] == ["0.8"]


def test_the_json_report_reads_back_and_leaves_nothing_out(crowded):
    published = create_model("Report", __base__=AuditReport, policy=policy_type())
    report = published.model_validate_json(crowded.text("json"))
    assert len(report.verification.reasons) == len(crowded.ws.verify().json["reasons"]) == 1_251
    assert report.report_id in crowded.text("pdf")
