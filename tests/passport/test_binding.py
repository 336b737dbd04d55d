import pytest

from attest.core.base import sha256
from tests.support import safetensors, scan

WEIGHTS = sha256(safetensors())
CONFIG = sha256(b'{\n  "layers": 1\n}\n')
OTHER = "0" * 64


@pytest.mark.parametrize(
    ("fields", "binding"),
    [
        ({}, "declared"),
        ({"file_digests": {"model.safetensors": WEIGHTS}}, "digest"),
        ({"file_digests": {"/srv/m/model.safetensors": WEIGHTS}}, "digest"),
        ({"file_digests": {"C:\\m\\model.safetensors": WEIGHTS}}, "digest"),
        ({"file_digests": {"blobs/abc": WEIGHTS}}, "digest"),
        ({"file_digests": {"/m/model.safetensors": WEIGHTS, "/m/.git/HEAD": OTHER}}, "digest"),
        ({"file_digests": {"config.json": CONFIG}}, "declared"),
        ({"file_digests": {"model.safetensors": OTHER}}, "mismatch"),
        ({"file_digests": {"model.safetensors": CONFIG}}, "mismatch"),
        ({"file_digests": {"/srv/passport/model.safetensors": OTHER}}, "mismatch"),
        ({"file_digests": {"/srv/passport/other.safetensors": OTHER}}, "mismatch"),
        ({"file_digests": {"config.json": CONFIG, "other.safetensors": OTHER}}, "mismatch"),
        ({"file_digests": {"model.safetensors": WEIGHTS}, "whole_model": True}, "mismatch"),
        ({"whole_model": True}, "mismatch"),
        ({"model_digest": OTHER}, "mismatch"),
    ],
)
def test_digests_bind_evidence_to_these_weights_or_fail_it(ws, fields, binding):
    ws.sign("--no-reward-training", evidence=[scan(**fields)])
    ran = ws.verify()
    assert ran.json["evidence"][0]["binding"] == binding
    assert ran.codes == (["evidence-for-other-model"] if binding == "mismatch" else [])
    demanded = ws.verify(policy='require_digest = ["model-scan"]')
    assert demanded.code == (binding != "digest")


def test_the_model_digest_binds_evidence_of_any_kind(ws):
    digest = ws.sign("--json").json["model_digest"]
    ws.sign("--no-reward-training", "--force", evidence=[scan(model_digest=digest)])
    assert ws.verify().json["evidence"][0]["binding"] == "digest"


def test_a_scan_of_more_than_was_signed_binds_if_the_rest_is_excluded(ws):
    report = scan(file_digests={"model.safetensors": WEIGHTS, "onnx/model.onnx": OTHER})
    ws.sign("--no-reward-training", "--exclude", "onnx", evidence=[report])
    assert ws.verify().code == 0


def test_a_broad_exclusion_does_not_excuse_other_bytes_under_a_signed_name(ws):
    report = scan(file_digests={"/srv/runs/model.safetensors": OTHER})
    ws.sign("--no-reward-training", "--exclude", "runs", evidence=[report])
    assert ws.verify().codes == ["evidence-for-other-model"]
