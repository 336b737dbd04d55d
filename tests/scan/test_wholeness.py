"""A model is whole: what its files need is signed, with or without a scan."""

import gzip

import pytest

from tests.released.first_release import old  # noqa: F401
from tests.scan.builders import PLAIN, scan, waive_all, zipped
from tests.support import ROOT, UNSAFE_PICKLE, cli, codes, safetensors
from tests.support import scan as report

WEIGHTS, TORCH = safetensors(), zipped({"a/data.pkl": PLAIN})
SHARDS = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
BINS = [f"pytorch_model-0000{n}-of-00002.bin" for n in (1, 2)]
INDEX, ONE = "model.safetensors.index.json", "model.safetensors"
PIPELINE = {"_class_name": "P", "unet": ["diffusers", "UNet"], "safety_checker": [None, None]}
UNET = "unet/diffusion_pytorch_model.safetensors"
DIFFUSERS = {"model_index.json": PIPELINE, "unet/config.json": {}, "vae/model.safetensors": WEIGHTS}
BERT = {"model_type": "bert"}
MODULES = [
    {"path": "", "type": "sentence_transformers.models.Transformer"},
    {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
    {"path": "2_Normalize", "type": "sentence_transformers.models.Normalize"},
]


def index(*shards):
    return {"weight_map": {f"w{number}": shard for number, shard in enumerate(shards)}}


def mlmodel(**settings):
    return {"flavors": {"transformers": {"source_model_name": "acme/bert", **settings}}}


def build(ws, files):
    """The workspace's config.json, and these. A name that starts with `!` is an exclusion."""
    (ws.model / ONE).unlink()
    for name, content in files.items():
        if not name.startswith("!"):
            ws.write(f"model/{name}", content)
    return [f"--exclude={name[1:]}" for name in files if name.startswith("!")]


SHARDED = {INDEX: index(*SHARDS), **dict.fromkeys(SHARDS, WEIGHTS)}
FLAWED = {
    "only a tokenizer": ({"tokenizer.json": {}, "README.md": "# A"}, "no-weights"),
    "only training state": ({"optimizer.pt": TORCH, "empty.dat": ""}, "no-weights"),
    "excluded": ({ONE: WEIGHTS, "!*.safetensors": 0}, "weights-excluded"),
    "excluded, beside a helper": ({ONE: WEIGHTS, "a.pkl": PLAIN, f"!{ONE}": 0}, "weights-excluded"),
    "excluded, to be added": ({"pytorch_model.bin": TORCH, f"!{ONE}": 0}, "weights-excluded"),
    "excluded, oddly named": ({"w.safetensors": WEIGHTS, "!w.*": 0}, "weights-excluded"),
    "excluded, beside notes": ({"q4.gguf": "x", "a.txt": "x", "!*.gguf": 0}, "weights-excluded"),
    "excluded folder": ({"onnx/model.onnx": "x", "a.txt": "x", "!onnx": 0}, "weights-excluded"),
    "excluded shards": ({**SHARDED, "!*.safetensors": 0}, "weights-excluded"),
    "one excluded shard": ({**SHARDED, "!*-00002-of*": 0}, "weights-excluded"),
    "excluded part": ({**DIFFUSERS, UNET: WEIGHTS, "!unet": 0}, "weights-excluded"),
    "excluded, though configured": (
        {ONE: WEIGHTS, "config.json": {"transformers_weights": "b.safetensors"}, "!b.*": 0},
        "weights-excluded",
    ),
    "part with no weights": (DIFFUSERS, "part-missing"),
    "only a card and a sample": ({"MODEL_CARD": "A", "samples/a.mp3": "x"}, "no-weights"),
    "only litter": ({f"._{ONE}": b"\0\5\x16\7\0\2\0\0Mac OS X"}, "no-weights"),
    "a network and notes": ({"config.json": BERT, "notes.txt": "x", "TODO": "x"}, "part-missing"),
    "only a later layer": (
        {"config.json": BERT, "2_Dense/config.json": {}, f"2_Dense/{ONE}": WEIGHTS},
        "part-missing",
    ),
    "a second model": ({ONE: WEIGHTS, "b/config.json": BERT}, "part-missing"),
    "a second of its kind": ({ONE: WEIGHTS, "b/config.json": {"layers": 2}}, "part-missing"),
    "a second adapter": (
        {ONE: WEIGHTS, "b/adapter_config.json": {"peft_type": "LORA"}},
        "part-missing",
    ),
    "a voice": ({"amy.onnx.json": {"audio": {}}, "ALIASES": "amy"}, "part-missing"),
    "an OpenVINO graph": ({ONE: WEIGHTS, "openvino_model.xml": "<net/>"}, "part-missing"),
    "a Modelfile's file": ({"Modelfile": "FROM ./m.gguf\r\n"}, "part-missing"),
    "a Modelfile's name": ({"q4.Modelfile": "# A\nfrom llama3:8b"}, "refers-outside"),
    "MLflow's weights": ({"MLmodel": mlmodel(model_binary="model"), "a.yaml": ""}, "part-missing"),
    "MLflow's source": ({"MLmodel": mlmodel(), "model_card_data.yaml": "a: b"}, "refers-outside"),
    "MLflow's source, beside weights": (
        {"MLmodel": mlmodel(model_binary="m", source_model_revision="a"), f"m/{ONE}": WEIGHTS},
        "refers-outside",
    ),
    "a pipeline's prior": (
        {**DIFFUSERS, UNET: WEIGHTS, "README.md": "---\nprior:\n- acme/prior\n---\n"},
        "refers-outside",
    ),
    "missing module": ({ONE: WEIGHTS, "modules.json": MODULES}, "part-missing"),
    "missing shard": ({INDEX: index(*SHARDS), SHARDS[0]: WEIGHTS}, "part-missing"),
    "no shard at all": ({INDEX: index(*SHARDS)}, "part-missing"),
    "missing shard, no index": ({SHARDS[1]: WEIGHTS}, "part-missing"),
    "left-out shard": (
        {ONE: WEIGHTS, INDEX: index("model.sig"), "model.sig": "{}"},
        "part-missing",
    ),
    "parent folder": ({ONE: WEIGHTS, INDEX: index("../w.safetensors")}, "refers-outside"),
    "absolute path": ({ONE: WEIGHTS, INDEX: index(ONE, "C:\\w.safetensors")}, "refers-outside"),
    "cut shard": ({**SHARDED, SHARDS[1]: WEIGHTS[:-1]}, "file-damaged"),
    "bytes left over": ({ONE: WEIGHTS + b"\0"}, "file-damaged"),
    "cut index": ({**SHARDED, INDEX: '{"weight_map": {'}, "file-damaged"),
    "empty safetensors": ({ONE: b""}, "file-mislabelled"),
    "empty gguf": ({"model.gguf": b""}, "file-mislabelled"),
    "web page": ({"model.gguf": "<!DOCTYPE html><html>Sign in</html>"}, "file-mislabelled"),
}
ORDINARY = {
    "unfamiliar": {"booster.xyz": "tree"},
    "numbers with a gap": {INDEX: index(SHARDS[0]), SHARDS[0]: WEIGHTS},
    "stale index": {ONE: WEIGHTS, INDEX: index(*SHARDS)},
    "other format not fetched": {**SHARDED, "pytorch_model.bin.index.json": index(*BINS)},
    "other format half fetched": {
        ONE: WEIGHTS,
        "pytorch_model.bin.index.json": index(*BINS),
        BINS[0]: TORCH,
    },
    "other format excluded": {ONE: WEIGHTS, "flax_model.msgpack": "x", "!*.msgpack": 0},
    "copy excluded": {**SHARDED, "merged.safetensors": WEIGHTS, "!merged*": 0},
    "export only": {"config.json": BERT, "onnx/config.json": BERT, "onnx/w.rknn": b"\0\1"},
    "export not fetched": {"config.json": BERT, ONE: WEIGHTS, "onnx/config.json": BERT},
    "two models": {f"{m}/{n}": c for m in "ab" for n, c in [("config.json", BERT), (ONE, WEIGHTS)]},
    "settings apart": {ONE: WEIGHTS, "tokenizer/config.json": BERT, "job/config.json": {"lr": 1}},
    "a Modelfile": {ONE: WEIGHTS, "Modelfile": 'FROM .\nSYSTEM """Answer\nfrom memory."""'},
    "an adapter's Modelfile": {ONE: WEIGHTS, "Modelfile": f"FROM llama3\nADAPTER ./{ONE}"},
    "MLflow": {"MLmodel": mlmodel(model_binary="model"), f"model/{ONE}": WEIGHTS},
    "checkpoints excluded": {ONE: WEIGHTS, f"checkpoint-5/{ONE}": WEIGHTS, "!checkpoint-*": 0},
    "diffusers": {**DIFFUSERS, UNET: WEIGHTS},
    "sentence-transformers": {ONE: WEIGHTS, "modules.json": MODULES, "1_Pooling/config.json": {}},
    "copied on a Mac": {ONE: WEIGHTS, f"._{ONE}": b"\0\5\x16\7\0\2\0\0Mac OS X"},
}


@pytest.mark.parametrize(("files", "code"), FLAWED.values(), ids=FLAWED)
def test_each_flaw_is_denied_once_whatever_scans_it(ws, files, code):
    flags = [*build(ws, files), "--no-reward-training", "--force"]
    assert codes(scan(ws, *flags[:-2])) == [f"model-{code}"]
    for extra, evidence in (
        (["--scan"], []),
        ([], [report(examined=dict.fromkeys([*files, "config.json"], "x"))]),
    ):
        ws.sign(*flags, *extra, evidence=evidence)
        assert [reason["code"] for reason in ws.verify().json["reasons"]] == [f"model-{code}"]


@pytest.mark.parametrize("files", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_oddities_pass(ws, files):
    ws.sign(*build(ws, files), "--scan", "--no-reward-training", evidence=[])
    assert ws.verify().codes == []


def test_a_flaw_outlasts_any_policy_and_any_later_scan_but_not_a_waiver(ws):
    build(ws, FLAWED["cut shard"][0])
    signed = ws.sign("--scan", "--no-reward-training", "--json", evidence=[]).json
    later = ws.evidence(report(examined={"config.json": "x"}))
    ws.endorse("--evidence", later, "--supersedes", signed["evidence"][0]["canonical_sha256"])
    assert ws.verify(policy="require = []").codes == ["model-file-damaged"]
    assert waive_all(ws) == 1


@pytest.mark.parametrize("case", ["only a tokenizer", "missing shard", "excluded, to be added"])
def test_a_passport_of_the_last_release_is_denied_for_what_names_tell(ws, old, case):  # noqa: F811
    files, code = FLAWED[case]
    old("sign", ws.model, "--key", ws.key, *build(ws, files), cwd=ws.root)
    assert ws.verify(policy="require = []").codes == [f"model-{code}"]


@pytest.mark.parametrize(("base", "said"), [("acme/base-7b", "acme/base-7b"), (None, "not name")])
def test_an_adapters_base_is_named_at_every_step(ws, base, said):
    config = {"base_model_name_or_path": base}
    build(ws, {"adapter_model.safetensors": WEIGHTS, "adapter_config.json": config})
    scanned = cli("scan", ws.model, "--out", ws.root / "scan.json")
    signed = ws.sign("--scan", "--no-reward-training", evidence=[])
    assert all(ran.code == 0 and said in ran.text for ran in (scanned, signed, ws.verify()))


@pytest.mark.parametrize("folder", ["xgboost-json", "lightgbm-txt"])
def test_a_booster_that_is_cut_short_is_damaged(ws, folder):
    path = max((ROOT / "tests/zoo/ordinary" / folder).iterdir(), key=lambda p: p.stat().st_size)
    ws.write(f"model/{path.name}", path.read_bytes())
    assert codes(scan(ws)) == []
    ws.write(f"model/{path.name}", path.read_bytes()[: path.stat().st_size // 4])
    assert codes(scan(ws)) == ["model-file-damaged"]


def test_keras_shards_are_needed(ws):
    ws.write("model/m.weights.json", {"weight_map": {"/layers/dense/vars": ["m_00000.weights.h5"]}})
    assert codes(scan(ws)) == ["model-part-missing"]


def test_a_file_compressed_twice_is_read(ws):
    ws.write("model/x.gz", gzip.compress(gzip.compress(UNSAFE_PICKLE)))
    assert codes(scan(ws)) == ["scan-finding"]


def test_a_checkpoint_does_not_stand_in_for_the_final_weights(ws):
    for folder in ("model", "model/checkpoint-2"):
        ws.write(f"{folder}/config.json", {"model_type": "bert"})
        ws.write(f"{folder}/model.safetensors", safetensors())
    ws.sign()
    assert ws.verify().code == 0
    (ws.model / "model.safetensors").unlink()
    ws.sign("--force")
    assert ws.verify().codes == ["model-part-missing"]
