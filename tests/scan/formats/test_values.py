"""Configuration is searched by value, and every file by its content. Nothing here is loaded."""

import io
import json
import zipfile

import pytest

from attest.core.evidence.kinds.model_scan.imports import is_allowed
from attest.models.content_types import type_of
from attest.scanning.examining import Examination
from attest.scanning.formats import documents
from tests.scan.builders import zipped
from tests.scan.formats.test_graphs_and_configuration import saved
from tests.support import ROOT, UNSAFE_PICKLE, safetensors

FORK = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X        " + bytes(58)
SKOPS = (ROOT / "tests/zoo/ordinary/sklearn-forest-skops/model.skops").read_bytes()


def objections(name, content):
    """The unlisted names, and the kinds of every other fault."""
    content = json.dumps(content) if isinstance(content, dict | list) else content
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    examination = Examination(name, float("inf"))
    examination.examine(name, stream, type_of(name, stream))
    seen = examination.seen
    kinds = ("code", "dangers", "unread", "broken", "mislabelled")
    faults = {kind for kind in kinds if getattr(seen, kind)}
    return faults | {name for name in seen.imports if not is_allowed(name)}


SYNTAXES = {
    "config.json": '{"a": {"KEY": "VALUE"}}',
    "settings": '\ufeff [{"KEY": "VALUE"}]',
    "with-comment.json": '{\n// Why.\n"KEY": "VALUE",\n}',
    "config.yaml": "a:\n  KEY: &x VALUE\n",
    "template.yaml": "{{ a }} b\nKEY: VALUE\n",
    "model.conf": "a: {KEY: 'VALUE'}",
    "config.toml": '[a]\r\nKEY = "VALUE"  # Why.\r\n',
    "inline.toml": 'a = {KEY = "VALUE", b = 1}',
    "config.ini": "[a]\nKEY=VALUE\n",
}


def in_each_syntax(key, value):
    return {
        frozenset(objections(name, text.replace("KEY", key).replace("VALUE", value)))
        for name, text in SYNTAXES.items()
    }


@pytest.mark.parametrize(
    ("key", "value", "name"),
    [
        ("anything", "os.system", "os:system"),
        ("anything", "os:system", "os:system"),
        ("labels", "subprocess.run", "subprocess:run"),
        ("anything", "random._os.system", "random._os:system"),
        ("anything", "torch.hub.load_state_dict_from_url", "torch.hub:load_state_dict_from_url"),
        ("anything", "transformers.utils.hub.os.PathLike", "transformers.utils.hub.os:PathLike"),
        ("anything", "mine.Net", "mine:Net"),
        ("anything", "mine.hooks.start", "mine.hooks:start"),
        ("anything", "mine.hooks:start", "mine.hooks:start"),
        *[
            (key, "mine.start", "mine:start")
            for key in (
                *("model_class", "object_constructor", "activation_function", "activation_fn"),
                *("tokenizer_class", "collateFn", "class_path"),
            )
        ],
        ("keras_module", "mine", "mine:__init__"),
        ("mm_vision_tower", "openai/clip", "hf://openai/clip"),
        ("tokenizer_name_or_path", "example/other", "hf://example/other"),
        ("anything", "example/other-model", "hf://example/other-model"),
        ("weights", "https://u:p@example.invalid/a.pt?key=1", "https://example.invalid/a.pt"),
        ("anything", "example/other--modeling.Net", "code"),
    ],
)
def test_a_name_is_held_under_any_key_and_in_any_syntax(key, value, name):
    assert in_each_syntax(key, value) == {frozenset([name])}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[
            ("anything", value)
            for value in (
                *("model.layers.0.mlp", "self_attn.q_proj", "bert.embeddings.LayerNorm"),
                *("vision_tower.vision_model.encoder", "torch.bfloat16", "numpy.float32"),
                *("BertForMaskedLM", "torch.nn.modules.activation.Tanh", "sklearn.svm.SVC"),
                *("xgboost.json", "tokenizer.model", "www.example.org", "pytorch.org", "v1.2.3"),
                *("resnet18.a1_in1k", "comp.graphics", "Sepal.Length", "os.name", "http.method"),
                *("spacy.Tok2Vec.v2", "torch.Size([1])", "cuda:auto", "john.doe", "mg/dL", "N/A"),
                *("outputs/run-1", "application/octet-stream", "onnx/model.onnx", "eval/loss"),
                "https://example.invalid/paper.pdf",
            )
        ],
        ("target", "default.payment.next.month"),
        ("task_type", "TaskType.CAUSAL_LM"),
        ("positive_class", "sci.med"),
        ("tokenizer_class", "BertTokenizer"),
        ("activation_function", "gelu_new"),
        ("fusion_module", "concat"),
        ("keras_module", "tensorflow.keras"),
        ("megatron_core", "megatron.core"),
        ("model_class", "xgboost.sklearn.XGBClassifier"),
        ("object_constructor", "llama_index.llms.openai.base.OpenAI"),
        ("_name_or_path", "google/t5-v1_1-small"),
        ("base_model_name_or_path", "google/t5-v1_1-small"),
        ("dataset_name", "example/my-data"),
    ],
)
def test_other_values_are_quiet(key, value):
    assert in_each_syntax(key, value) == {frozenset()}


def pipeline(name, library, component):
    return {"_class_name": name, "part": [library, component]}


TRANSFORMERS = "flavors:\n  transformers:\n    source_model_name: gpt2\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", {"id2label": {"0": "comp.sys.mac.hardware", "1": "Sci/Tech-news"}}),
        ("config.json", {"model_name": "example/the-origin"}),
        ("config.json", {"host": "db.prod.internal", "target_class": "Iris.setosa"}),
        ("config.yaml", "dir: ${hydra:runtime.output_dir}/${oc.env:USER}"),
        ("columns.json", ["emp.var.rate", "time.sec"]),
        ("vocab.json", {"os.system": 1}),
        ("training_args.json", {"reward_model": "example/the-judge"}),
        ("README.md", "---\nbase_model: a/b-c\n---\nCall\nos.system\nor `!!python/name:os.system`"),
        ("rows.jsonl", '{"answer": "os.system"}\n{"answer": "b"}\n'),
        ("data/pickle_module_info.txt", "mlflow.pytorch.pickle_module"),
        ("MLmodel", TRANSFORMERS + "    model_binary: model\n"),
        ("model_index.json", pipeline("AceStepPipeline", "ace_step", "AceStepConditionEncoder")),
        ("model_index.json", pipeline("Ideogram4Pipeline", "ideogram4", "PromptEnhancerHead")),
        ("model_index.json", pipeline("IFPipeline", "deepfloyd_if", "IFWatermarker")),
        ("model_index.json", pipeline("P", "stable_diffusion", "StableDiffusionSafetyChecker")),
        *[(f"._{name}", FORK) for name in ("a.skops", "a.pkl", "config.json", "a.jinja", "a.h5")],
        ("labelled.tflite", saved("plain.tflite") + zipped({"labels.txt": "cat\n"})),
        ("weights.dat", bytes(99) + b"PK\x05\x06" + b"\x01" * 99),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_ordinary_files_are_quiet(name, content):
    assert not objections(name, content)


@pytest.mark.parametrize(
    ("name", "content", "found"),
    [
        ("a.json", {"steps": [["mine.steps.Clean"]]}, "mine.steps:Clean"),
        ("a.json", {"module": "os", "function": "system"}, "os:system"),
        ("a.json", {"f": "os.system('echo')"}, "os:system"),
        ("a.json", '{"f": "\\u006fs\\u002esystem", "f": 1}'.encode("utf-16"), "os:system"),
        ("a.json", "[" * 5000 + '"os.system"' + "]" * 5000, "os:system"),
        ("README.md", {"f": "os.system"}, "os:system"),
        ("notes.md", "f: !!python/name:os.system", "os:system"),
        ("a.yaml", "{class_name: A, config: {}, module: os.system}", "os.system:A"),
        ("router_config.json", {"types": {"query_0": "mine.start"}}, "mine:start"),
        ("data/keras_module.txt", "mine", "mine:__init__"),
        ("data/pickle_module_info.txt", "mine.pickling\n", "mine.pickling:__init__"),
        ("a.yaml", "_target_: ${a}.${b}", "code"),
        ("a.yaml", "f: ${get_method:os.system}", "os:system"),
        ("a.json", {"x": '{"f": "os.system"}'}, "os:system"),
        ("a.json", {"encoder": "models:/acme/1"}, "models://acme/1"),
        ("empty.safetensors", (8).to_bytes(8, "little") + b"{}      ", "broken"),
        ("entry", "os.system", "os:system"),
        ("MLmodel", "flavors: {xgboost: {model_class: os.system}}", "os:system"),
        (
            "modular_model_index.json",
            {"vae": ["diffusers", "AutoencoderKL", {"pretrained_model_name_or_path": "ex/vae"}]},
            "hf://ex/vae",
        ),
        ("model_index.json", pipeline("AceStepPipeline", "mine", "Net"), "mine:Net"),
        ("model_index.json", pipeline("CodePipeline", "code", "CodeThing"), "code:CodeThing"),
        ("layers", {"class_name": "Lambda", "config": {}}, "code"),
        ("tokenizer", {"chat_template": "{{ a.__class__ }}"}, "dangers"),
        ("prompt.txt", "{{ a.__class__ }}", "dangers"),
        ("._a.jinja", FORK + b"{{ a.__class__ }}", "dangers"),
        ("weights.dat", safetensors()[:-1], "broken"),
        ("weights.dat", bytes(8192) + b"\x89HDF\r\n\x1a\n", "unread"),
        ("picture.png", b"\x89PNG" + zipped({"a": UNSAFE_PICKLE}), "os:system"),
        ("model.safetensors", safetensors(zipped({"a": UNSAFE_PICKLE})), "os:system"),
        ("._notes", FORK + zipped({"a": UNSAFE_PICKLE}), "os:system"),
        ("a.zip", zipped({"._notes": FORK + zipped({"a": UNSAFE_PICKLE})}), "os:system"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_file_is_examined_by_its_content(name, content, found):
    assert objections(name, content) == {found}


def test_padding_does_not_hide_a_name(monkeypatch):
    monkeypatch.setattr(documents, "LARGEST", 5000)
    assert objections("a.json", {"pad": "x" * 9978, "f": "os.system"}) == {"os:system"}
    assert not objections("a.json", {"pad": "x" * 9978, "os.system": 1})


def test_a_skops_model_behind_the_header_of_a_macos_fork_is_examined(ws):
    with zipfile.ZipFile(io.BytesIO(SKOPS)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["schema.json"] = members["schema.json"].replace(b"sklearn.ensemble._forest", b"mine")
    ws.write("model/._model.skops", FORK + zipped(members))
    ws.sign("--scan", "--no-reward-training", evidence=[])
    ran = ws.verify()
    assert {"model-file-mislabelled", "scan-import-unlisted"} <= set(ran.codes)


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("settings.json", '{"encoder": "example/other-model"}', "would fetch hf://example/other"),
        ("keras_module.txt", "mine", "would import mine:__init__"),
    ],
)
def test_the_denial_prints_a_line_that_admits_the_model(ws, name, content, said):
    ws.write(f"model/{name}", content)
    ws.sign("--scan", "--no-reward-training", evidence=[])
    (reason,) = ws.verify().json["reasons"]
    assert reason["code"] == "scan-import-unlisted" and said in reason["message"]
    line = reason["remedy"].partition("policy: ")[2]
    assert ws.verify(policy=f"[model-scan]\n{line}").code == 0
