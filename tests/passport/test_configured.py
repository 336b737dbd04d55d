"""A copy needs what its own configuration says to load."""

import re
from importlib.metadata import distribution

import pytest

from attest import NotAuthentic
from attest.core.common.base import sha256
from attest.core.formats.manifest import Manifest, ModelFile
from attest.core.inventory.names import is_listed
from attest.models.copies import Copy, Leeway
from tests.passport.forge import stored
from tests.passport.test_copies import BOUND, binding, remove, sign, tie
from tests.support import safetensors

INDEX = "model.fp16.safetensors.index.json"
SHARD = "model.fp16-00001-of-00001.safetensors"


def lacking(ws, *names, policy=None):
    kept = {name: (ws.model / name).read_bytes() for name in names}
    remove(ws, *names)
    ran = ws.verify("--allow-missing", policy=policy)
    for name, data in kept.items():
        ws.write(f"model/{name}", data)
    return ran


@pytest.mark.parametrize(
    ("config", "files"),
    [
        ({"transformers_weights": "model.fp16.safetensors"}, ["model.fp16.safetensors"]),
        ({"transformers_weights": "./Tuned/b.safetensors"}, ["Tuned/b.safetensors"]),
        ({"transformers_weights": INDEX}, [SHARD, INDEX]),
        ({"configuration_files": ["config.4.0.0.json"]}, ["model.bf16.safetensors"]),
    ],
)
def test_weights_that_the_configuration_names_are_needed_and_are_the_default(ws, config, files):
    ws.write("model/config.json", config)
    ws.write("model/config.4.0.0.json", {"transformers_weights": "model.bf16.safetensors"})
    for name in files:
        index = {"weight_map": {"w": SHARD}}
        ws.write(f"model/{name}", index if name == INDEX else safetensors(b"named"))
    tie(ws, "m")
    ran = lacking(ws, *files, policy=BOUND)
    assert (ran.code, ran.codes) == (3, ["file-missing"]) and files[0] in ran.text
    ran = lacking(ws, "model.safetensors", policy=BOUND)
    assert (ran.code, binding(ran)) == (0, "digest")


@pytest.mark.parametrize(
    ("tokenizer", "config", "code"),
    [
        ({"tokenizer_class": "BertJapaneseTokenizer"}, {}, 3),
        ({"tokenizer_class": "BertTokenizerLegacy"}, {}, 3),
        ({}, {"tokenizer_class": "BertJapaneseTokenizer"}, 3),
        ({}, {"model_type": "esm"}, 3),
        ({"tokenizer_class": "BertTokenizer"}, {"model_type": "esm"}, 0),
        ({}, {"model_type": "bert", "transformers_weights": 7}, 0),
        ("not JSON", [], 0),
    ],
)
def test_a_vocabulary_is_needed_by_a_tokenizer_that_reads_it(ws, tokenizer, config, code):
    files = {"tokenizer_config.json": tokenizer, "config.json": config, "tokenizer.json": {}}
    for name, content in {**files, "vocab.txt": "a"}.items():
        ws.write(f"model/{name}", content)
    sign(ws)
    assert lacking(ws, "vocab.txt").code == code


def test_the_tokenizers_that_read_a_vocabulary_are_those_of_transformers():
    models = distribution("transformers").locate_file("transformers/models")
    own = {}
    for path in models.glob("*/tokenization_*.py"):
        for name, base in re.findall(r"^class (\w+)\((\w+)\):", path.read_text(), re.M):
            if "Tokenizer" in name:
                own[name] = base in ("PreTrainedTokenizer", "PythonBackend", "SentencePieceBackend")
    assert len(own) > 80
    assert own == {name: is_listed("tokenizer-with-own-vocabulary", name) for name in own}
    auto = (models / "auto/tokenization_auto.py").read_text()
    types = {kind: own[n] for kind, n in re.findall(r'\("([\w-]+)", "(\w+)"', auto) if n in own}
    assert len(types) > 100
    assert [
        k for k, is_own in types.items() if is_own != is_listed("model-with-own-vocabulary", k)
    ] == []


def test_a_pipeline_needs_the_folders_that_its_index_names(ws):
    remove(ws, "model.safetensors", "config.json")
    index = {"unet": ["diffusers", "U"], "vae": ["diffusers", "V"], "safety_checker": [None, None]}
    ws.write("model/model_index.json", index)
    parts = {
        folder: [f"{folder}/config.json", f"{folder}/diffusion_pytorch_model.safetensors"]
        for folder in ("unet", "vae", "vae_1_0")
    }
    for config, weights in parts.values():
        ws.write(f"model/{config}", {})
        ws.write(f"model/{weights}", safetensors(weights.encode()))
    tie(ws, "m")
    ran = lacking(ws, *parts["vae_1_0"], policy=BOUND)
    assert (ran.code, binding(ran)) == (0, "digest")
    assert lacking(ws, *parts["vae"]).codes == ["file-missing"]


def test_a_selection_follows_configuration_only_if_it_is_as_signed():
    config = b'{"transformers_weights": "model.fp16.safetensors"}'
    weights = ModelFile("0" * 64, 1, "safetensors")
    files = {"config.json": ModelFile(sha256(config), len(config), "data")}
    manifest = Manifest(files | {"model.fp16.safetensors": weights, "model.safetensors": weights})

    def chosen(served):
        store = stored({**dict.fromkeys(manifest.files, b"x"), "config.json": served})
        return list(Copy(store, manifest, None, Leeway(), ["config.json"]).files)

    assert chosen(config) == ["config.json", "model.fp16.safetensors"]
    with pytest.raises(NotAuthentic, match="differs"):
        chosen(b"{}")
