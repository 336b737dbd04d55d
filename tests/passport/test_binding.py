import pytest

from attest.core.common.base import sha256
from attest.core.formats.manifest import Manifest, ModelFile
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.names import type_from_name
from tests.support import UNSAFE_PICKLE, reward, safetensors, scan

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


@pytest.mark.parametrize(
    ("named", "binding"),
    [
        (["model.safetensors", "shard-2.safetensors"], "digest"),
        (["model.safetensors"], "declared"),
        (["shard-2.safetensors"], "declared"),
        (["training_args.bin"], "declared"),
        (["tokenizer.json"], "declared"),
        (["vad.onnx"], "declared"),
    ],
)
def test_a_result_about_the_model_is_bound_only_by_a_whole_set_of_weights(ws, named, binding):
    ws.write("model/shard-2.safetensors", safetensors(bytes(500)))
    ws.write("model/tokenizer.json", "{}" + " " * 9000)
    ws.write("model/vad.onnx", b"\x08\x07")
    ws.write("model/training_args.bin", b"\x80\x02N.")
    digests = {name: sha256((ws.model / name).read_bytes()) for name in named}
    ws.sign(evidence=[reward(file_digests=digests)])
    assert ws.verify().json["evidence"][0]["binding"] == binding


@pytest.mark.parametrize(("examined", "code"), [("m/m.pkl", 0), ("m/checkpoint-5/m.pkl", 1)])
def test_a_scan_of_an_excluded_file_does_not_cover_its_namesake(ws, examined, code):
    ws.write("model/m.pkl", UNSAFE_PICKLE)
    ws.write("model/checkpoint-5/m.pkl", b"\x80\x02N.")
    report = scan(examined={examined: "scanner"})
    ws.sign("--no-reward-training", "--exclude", "checkpoint-*", evidence=[report])
    assert ws.verify(policy='allow_exclusions = ["checkpoint-*"]').code == code


@pytest.mark.parametrize(
    ("beside", "sets"),
    [
        ("optimizer.pt training_args.bin", ["model.safetensors", "pytorch_model.bin"]),
        ("checkpoint-5/model.safetensors", ["model.safetensors"]),
        ("2_Dense/pytorch_model.bin", ["model.safetensors"]),
        ("scaler.pkl", ["consolidated.safetensors", "model.safetensors"]),
        ("", ["unet/a_model.safetensors vae/a_model.safetensors"]),
        ("mmproj.gguf", ["a-00001-of-00002.gguf a-00002-of-00002.gguf", "q4.gguf"]),
        ("tokenizer.json", ["model.onnx model.onnx.data tensor0"]),
        ("README.md notes.txt", ["model.json"]),
        ("README.md", ["booster.txt"]),
        ("LICENSE", ["forest.joblib scaler.pkl"]),
    ],
)
def test_weight_sets_are_told_by_role_and_never_by_size(beside, sets):
    sizes = {**dict.fromkeys(" ".join(sets).split(), 1), **dict.fromkeys(beside.split(), 10**9)}
    files = {name: ModelFile(OTHER, size, type_from_name(name)) for name, size in sizes.items()}
    assert (
        sorted(" ".join(sorted(paths)) for paths in Inventory(Manifest(files)).weight_sets) == sets
    )
