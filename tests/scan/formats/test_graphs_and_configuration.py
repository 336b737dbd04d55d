"""Code that is not a pickle. Files in saved/ are real libraries' output, and none is loaded."""

import gzip
import io
import json
import sys
from importlib import import_module
from pathlib import Path

import h5py
import pytest

from attest.models.graph_types import is_onnx, is_tensorflow_graph
from attest.scanning.examiner import HEAD_BYTES, Seen
from attest.scanning.formats.protobuf import field

NAMES = (
    "gguf",
    "onnx",
    "keras",
    "tensorflow",
    "templates",
    "configuration",
    "yaml_tags",
    "scripts",
)
EXAMINERS = [import_module(f"attest.scanning.formats.{name}") for name in NAMES]


def saved(name):
    return gzip.decompress((Path(__file__).parent / "saved" / f"{name}.gz").read_bytes())


def look(name, content):
    content = content.encode() if isinstance(content, str) else content
    seen = Seen(lambda *_: None)
    for examiner in EXAMINERS:
        if examiner.claims(name, content[:HEAD_BYTES]):
            examiner.examine(name, io.BytesIO(content), seen)
    return seen


def said(name, content):
    return {
        key for key, value in vars(look(name, content)).items() if value and not callable(value)
    } - {"needs"}


def onnx(operator, domain=b"", more=b""):
    node = field(1, field(2, b"y"), field(4, operator), field(7, domain))
    return b"\x08\x08" + field(7, node) + field(8, b"\x10\x11") + more


def layer(name, module=None, **config):
    return json.dumps({"module": module, "class_name": name, "config": config})


@pytest.mark.parametrize("examiner", EXAMINERS, ids=NAMES)
def test_each_canary_is_caught(examiner):
    assert all(
        said(*canary) & {"dangers", "code", "imports"} for canary in examiner.canaries().items()
    )


@pytest.mark.parametrize(
    "name",
    [
        "k3-fn.json",
        "k2-fn.json",
        "dense.h5",
        "dense.keras",
        "keras_metadata.pb",
        "saved_model.pb",
        "frozen.pb",
        "graph.pbtxt",
        "variables.index",
        "chat.gguf",
        "external.onnx",
    ],
)
def test_what_real_libraries_save_passes(name):
    assert not said(name, saved(name))


@pytest.mark.parametrize(
    "name",
    ["dense.h5", "dense.keras", "saved_model.pb", "variables.index", "chat.gguf", "external.onnx"],
)
def test_a_file_cut_short_or_replaced_by_a_web_page_is_seen(name):
    content = saved(name)
    for size in range(0, len(content) - 32, len(content) // 20):
        assert said(name, content[:size]) & {"broken", "mislabelled"}, size
    assert said(name, "<!DOCTYPE html><html></html>") & {"broken", "mislabelled"}


def test_files_that_are_needed_are_named_with_their_sizes():
    assert look("m.onnx", saved("external.onnx")).needs == {"model.onnx.data": 2048}
    assert set(look("a/m-00001-of-00002.gguf", saved("part.gguf")).needs) == {
        "m-00002-of-00002.gguf"
    }
    assert said("renamed.gguf", saved("part.gguf")) == {"mislabelled"}
    assert set(look("saved_model.pb", saved("saved_model.pb")).needs) == {
        "variables/variables.index"
    }
    assert (
        look("variables.index", saved("variables.index")).needs["variables.data-00000-of-00001"]
        > 12
    )
    assert look("config.json", '{"auto_map": {"AutoModel": "net.Net"}}').needs == {"net.py": 0}


def test_graphs_are_found_under_any_name():
    assert said("weights.dat", saved("read_file.pb")) == {"dangers"}
    assert said("weights.dat", saved("subgraph.onnx")) == {"code"}
    assert is_tensorflow_graph("x", saved("saved_model.pb")[:HEAD_BYTES])
    assert not is_onnx("x", saved("saved_model.pb")[:HEAD_BYTES])
    assert not is_tensorflow_graph("x", saved("external.onnx"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.onnx", onnx(b"FusedMatMul", b"com.microsoft")),
        ("m.onnx", onnx(b"F", b"own", b"\xca\x01\x08" + field(1, b"F") + field(10, b"own"))),
        ("labels.json", '[{"class_name": "cat"}]'),
        ("tokenizer.json", '{"vocab": {"auto_map": 1, "chat_template": 2, "_target_": 3}}'),
        ("config.json", '{"_attn_implementation": "sdpa", "x": NaN}'),
        ("modules.json", '[{"type": "sentence_transformers.models.Pooling"}]'),
        ("model_index.json", '{"vae": ["diffusers", "AutoencoderKL"], "x": [null, null]}'),
        ("hparams.yaml", "size: !!python/tuple [1, 2]\nopt: {_target_: torch.optim.AdamW}"),
        (
            "requirements.txt",
            "torch[a]==2.6+cpu ; os_name != 'nt' \\\n --hash=sha256:00  # https://x\n",
        ),
        ("conda.yaml", "channels: [conda-forge]\ndependencies: [python=3.11, {pip: [mlflow]}]"),
        ("README.md", "# Title\n"),
        ("model.pth", b"PK\x03\x04\nimport x"),
    ],
)
def test_ordinary_files_pass(name, content):
    assert not said(name, content)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("m.onnx", onnx(b"Plugin"), "code"),
        ("m.onnx", onnx(b"EPContext", b"com.microsoft"), "code"),
        ("g.txt", 'node { name: "a" op: "Write" \'F\\151le\' }', "dangers"),
        ("g.txt", 'node { name: "a" op: "SaveV2" }', "dangers"),
        ("g.txt", 'node { name: "a" op: "Mine" }', "code"),
        ("model.json", saved("custom.json"), "code"),
        ("config.json", layer("Dense", "elsewhere"), "code"),
        ("config.json", layer("get_file", "keras.utils"), "code"),
        ("config.json", layer("TFSMLayer", "keras.layers"), "code"),
        ("config.json", layer("StringLookup", vocabulary="words.txt"), "code"),
        ("config.json", layer("TFOpLambda", function="io.read_file"), "code"),
        ("config.json", '\ufeff{"auto\\u005fmap": {"A": "a/b--m.M"}, "auto_map": {}}', "code"),
        ("config.json", '{"auto_map": {"A": [null, "a/b--m.M"]}}'.encode("utf-16"), "code"),
        ("config.json", '{"custom_pipelines": {"p": {"impl": "a/b--m.M"}}}', "code"),
        ("config.json", '{"attn_implementation": {"text": "a/kernel"}}', "code"),
        ("config.json", '{"auto_map": {"A": ', "unread"),
        ("config.json", '{"hidden_size": 7', "unread"),
        ("modules.json", '[{"type": "other.Module"}]', "imports"),
        ("model_index.json", '{"vae": ["other", "Net"]}', "imports"),
        ("tokenizer_config.json", '{"chat_template": [{"template": "{{ a.__b__ }}"}]}', "dangers"),
        ("chat_template.jinja", "{% if %}", "unread"),
        ("MLmodel", "flavors: {python_function: {loader_module: mine}}", "code"),
        ("conda.yaml", "dependencies: [{pip: ['git+https://example.invalid/a']}]", "code"),
        ("conda.yaml", "channels: [other]", "code"),
        ("requirements.txt", "# a \\\n--extra-index-url https://example.invalid", "code"),
        ("requirements.txt", "a.whl", "code"),
        ("requirements.txt", "-r more.txt", "unread"),
        ("a.yaml", "a: !!python/module:os", "code"),
        ("run", "#!/usr/bin/env bash\r\n", "code"),
        ("RUN.BAT", "echo", "code"),
        ("..sh", "echo", "code"),
    ],
)
def test_code_is_seen(name, content, kind):
    assert said(name, content) == {kind}


@pytest.mark.parametrize(
    "text",
    [
        "a: !!python/object/apply:os.system []",
        "a: !<tag:yaml.org,2002:python/name:os.system> ''",
        "%TAG ! tag:yaml.org,2002:python/\n---\na: !name:os.system",
        "a: 1\n---\na: !!%70ython/name:os.system",
        'a: &x os.system\nb: {"\\x5ftarget_": *x}',
        "a: !apply:os.system []",
    ],
)
def test_yaml_imports_in_any_spelling(text):
    assert look("a.yml", text).imports == {"os:system"}


@pytest.mark.parametrize(
    "template",
    [
        "{{ a['__class__'] }}",
        "{{ a['_' ~ '_class_' + '_'] }}",
        "{% set k = '__class__' %}{{ a[k] }}",
        "{% set n = namespace(k='x__class__') %}{{ a[n.k[1:]] }}",
        "{% macro m(k) %}{{ a[k] }}{% endmacro %}{{ m('__ssalc__' | reverse) }}",
        "{{ a['%c%cdoc%c%c' % (95, 95, 95, 95)] }}",
        "{% set u = bos_token[7] %}{{ a[u ~ u ~ 'class' ~ u ~ u] }}",
        "{{ a[b ~ c][b ~ d] }}",
        "{{ lipsum[messages[0].content] }}",
        "{{ a | attr(b) }}",
        "{{ a | map(attribute='b.__class__') }}",
        "{{ a | map('attr', '_b') }}",
        "{{ '{0.__class__}'.format(a) }}",
        "{{ ('{0.' ~ b ~ '}').format(a) }}",
        "{{ (a | select).gi_frame }}",
        "{% include 'other' %}",
    ],
)
def test_a_template_that_reaches_internals_is_dangerous(template):
    assert said("additional_chat_templates/a.jinja", template) == {"dangers"}


@pytest.mark.parametrize(
    "template",
    [
        "{% for m in messages %}{% generation %}{{ messages[loop.index0 - 1]['tool_calls'] }}"
        "{% endgeneration %}{% break %}{% endfor %}",
        "{% for key in tool %}{{ tool[key] ~ '__' }}{% endfor %}",
        "{{ languages[code | replace('_', '-')] }}",
        "{{ blocks | sort(attribute='_order') }}",
    ],
)
def test_what_real_templates_do_passes(template):
    assert not said("chat_template.jinja", template)


def test_hdf5_that_takes_data_from_another_file_is_dangerous():
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file["layers/dense"] = h5py.ExternalLink("other.h5", "/")
    assert said("m.weights.h5", content.getvalue()) == {"dangers"}


def test_hdf5_without_h5py_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "[scan]" in look("m.h5", saved("dense.h5")).unread[0]


def test_only_the_saver_and_assets_may_touch_files():
    assert not said("saved_model.pb", saved("vocabulary.pb"))
    assert "assets/vocab.txt" in look("saved_model.pb", saved("vocabulary.pb")).needs
    assert said("saved_model.pb", saved("stray_save.pb")) == {"dangers"}
    assert said("saved_model.pb", saved("print_to_file.pb")) == {"dangers"}


def test_tflite_is_judged_by_the_tensorflow_operators_that_it_borrows():
    assert not said("m.tflite", saved("plain.tflite"))
    assert said("m.tflite", saved("flex.tflite")) == {"dangers"}
    assert said("m.tflite", saved("flex.tflite").replace(b"FlexRead", b"MineRead")) == {"code"}
