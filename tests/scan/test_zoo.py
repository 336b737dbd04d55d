"""Tiny models that real libraries saved. The unsafe ones are inert, and none is ever loaded."""

import json

import pytest

from tests.support import ROOT, scan

ZOO = ROOT / "tests" / "zoo"
MODELS = json.loads((ZOO / "INDEX.json").read_text())["models"]
WHY = {
    "gguf-cut-short": "model-file-damaged",
    "gguf-template-dunder": "scan-finding",
    "joblib-after-large-array": "scan-finding",
    "keras-h5-lambda": "scan-unexamined",
    "onnx-custom-op-in-subgraph": "scan-unexamined",
    "onnx-missing-external-data": "model-part-missing",
    "sklearn-function-transformer-pickle": "scan-finding",
    "torch-distributed-first-archive": "scan-finding",
}


def sign(ws, folder, *flags, evidence=()):
    ws.model = ZOO / folder
    ws.sign("--no-reward-training", "--out", ws.root / "passport", *flags, evidence=evidence)
    return ws.verify("--passport", ws.root / "passport")


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model["folder"])
def test_each_gets_its_decision_for_one_reason(ws, model):
    ran = sign(ws, model["folder"], "--scan")
    why = WHY.get(model["folder"].removeprefix("unsafe/"))
    found = [reason["code"] for reason in ran.json["reasons"]]
    assert (ran.json["decision"], found) == (model["expected"], [why] if why else [])


@pytest.mark.parametrize("name", [name for name in WHY if name.startswith(("gguf", "onnx", "k"))])
def test_a_weaker_scan_does_not_clear_what_belongs_to_the_file(ws, name):
    files = [path.name for path in (ZOO / "unsafe" / name).iterdir()]
    ran = sign(ws, f"unsafe/{name}", evidence=[scan(examined=dict.fromkeys(files, "other"))])
    assert ran.codes == [WHY[name].replace("finding", "unexamined")]


def test_one_onnx_file_without_its_external_data_is_denied(ws):
    ran = sign(ws, "ordinary/onnx-external-data/model.onnx", "--scan")
    assert ran.codes == ["model-part-missing"] and "sign the folder" in ran.text


@pytest.mark.parametrize(
    "file",
    [
        "gguf-split/model-00001-of-00002.gguf",
        "safetensors-sharded/model-00002-of-00004.safetensors",
    ],
)
def test_one_part_of_several_is_denied_once(ws, file):
    reasons = sign(ws, f"ordinary/{file}", "--scan").json["reasons"]
    assert [reason["code"] for reason in reasons] == ["model-part-missing"]


def test_external_data_that_is_cut_short_is_denied(ws):
    for path in (ZOO / "ordinary/onnx-external-data").iterdir():
        ws.write(f"model/{path.name}", path.read_bytes()[: -1 if path.suffix == ".data" else None])
    ws.sign()
    (reason,) = ws.verify().json["reasons"]
    assert (reason["code"], reason["subject"]) == ("model-file-damaged", "model.onnx.data")
