"""An unsigned file is tolerated only if it is what it claims and no loader looks for it."""

import itertools
import os
import shutil
import subprocess
import zlib

import pytest
import yaml

from attest import NotAuthentic
from attest.core.common.base import sha256
from attest.core.inventory.cards import keys_of
from attest.core.inventory.names import tables
from attest.core.inventory.searches import Searches
from attest.models.copies import Leeway
from attest.sources.local import Local
from tests.passport.forge import stored
from tests.passport.test_copies import APPLE, CARD, ZOO
from tests.passport.test_every_source import extent, files_of
from tests.support import UNSAFE_PICKLE, cli, package, safetensors, tool

ONNX = (ZOO / "onnx-inline" / "model.onnx").read_bytes()
OBJECT = f".git/objects/ab/{'c' * 38}"
LFS = f".git/lfs/objects/ab/cd/{sha256(safetensors())}"
ANY_DOCUMENT = Leeway(allow_changes=("*",))


def refusals(ws, leeway=ANY_DOCUMENT):
    """What is refused, which must be the same in a folder and in a store."""
    found = []
    for source in (Local(ws.model, "the model"), stored(files_of(ws.model))):
        try:
            found.append({hidden.path for hidden in extent(source, leeway).hidden})
        except NotAuthentic as refusal:
            found.append({reason.subject for reason in refusal.reasons})
    assert found[0] == found[1]
    return found[0]


def plant(ws, files):
    for name, content in files.items():
        ws.write(f"model/{name}", content)


STRANGERS = {
    ".cache/huggingface/model.onnx": ONNX,
    ".cache/huggingface/download/config.json": "{}",
    ".cache/huggingface/download/a.metadata": ONNX,
    ".cache/huggingface/download/a.lock": UNSAFE_PICKLE,
    ".cache/huggingface/download/a.incomplete": safetensors(),
    ".cache/huggingface/._x.onnx": APPLE,
    ".git/modeling.py": "pass",
    ".git/modules/a/weights.safetensors": safetensors(),
    ".git/hooks/run.py": "pass",
    ".git/refs/heads/model.onnx": "a" * 40 + "\n",
    ".git/refs/heads/code.py": "pass",
    ".git/config": UNSAFE_PICKLE,
    ".git/index": safetensors(),
    ".git/objects/pack/pack-1.pack": ONNX,
    ".git/._HEAD": "not macOS's",
    OBJECT: zlib.compress(UNSAFE_PICKLE),
    OBJECT + "cc": "not compressed",
    LFS: safetensors(b"other"),
    ".gitattributes": safetensors(),
    "model.sig": UNSAFE_PICKLE,
    "sub/.DS_Store": ONNX,
    "passport/.DS_Store": UNSAFE_PICKLE,
    "additional_chat_templates/._x.jinja": APPLE,
    "__MACOSX/._model.onnx": APPLE,
    "._tokenizer.model": APPLE,
    "tekken.json.md": "Its name alone changes the vocabulary.",
}


def test_what_is_not_a_tools_own_or_would_be_picked_up_is_refused_by_name(ws):
    ws.sign()
    plant(ws, STRANGERS)
    assert refusals(ws) == STRANGERS.keys()
    assert ws.verify("--stage", "dev").codes == ["file-added"]


def test_the_files_of_git_lfs_macos_and_the_hubs_client_pass(ws):
    ws.write("model/tokenizer.json", "{}")
    ws.sign()
    local = package("huggingface_hub._local_folder")
    for name in ("config.json", "onnx/model.onnx"):
        local.write_download_metadata(ws.model, name, "c" * 40, "b" * 64)
    local.get_local_download_paths(ws.model, "a").incomplete_path("e" * 64).write_bytes(ONNX)
    local.LocalUploadFileMetadata(size=1).save(local.get_local_upload_paths(ws.model, "a"))
    plant(ws, {LFS: safetensors(), ".git/hooks/post-merge": '#!/bin/sh\ngit lfs post-merge "$@"'})
    plant(ws, {".git/objects/.DS_Store": b"\0\0\0\1Bud1\0", ".git/._HEAD": APPLE})
    plant(ws, dict.fromkeys(["._config.json", "._tokenizer.json", "._model.safetensors"], APPLE))
    assert refusals(ws, Leeway()) == set()


def test_a_repository_and_its_clone_pass(ws):
    def git(*words):
        who = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
        subprocess.run([tool("git"), *who, *words], cwd=ws.model, check=True, capture_output=True)

    git("init"), git("add", "."), git("commit", "-m", "config\nand\nweights")
    ws.sign()
    git("add", "."), git("commit", "-m", "Sign"), git("branch", "fix/train.py"), git("tag", "v1.0")
    git("worktree", "add", "../tree"), git("clone", "--no-local", ".", "../clone")
    assert refusals(ws) == set()
    git("gc")
    for name in ("model", "clone", "tree"):
        ws.model = ws.root / name
        assert refusals(ws) == set()


def test_signing_refuses_a_stranger_unless_it_is_excluded_and_then_it_is_held_to_that(ws):
    ws.write("model/.git/editor/state.json", "{}")
    assert ".git/editor/state.json" in ws.sign(expect=2).err
    ws.sign("--exclude", ".git/editor")
    assert ws.verify().code == 0
    ws.write("model/.git/editor/model.onnx", ONNX)
    assert ws.verify().codes == ["exclusion-hides-code"]


@pytest.mark.parametrize("name", [".git/model.onnx", "logs/model.onnx"])
def test_a_link_that_leads_nowhere_here_may_lead_somewhere_for_the_loader(ws, name):
    ws.sign("--exclude", "logs")
    (ws.model / name).parent.mkdir()
    (ws.model / name).with_name("other").symlink_to("nowhere")
    assert ws.verify().code == 0
    (ws.model / name).symlink_to("nowhere")
    assert ws.verify().code and name in ws.verify().out


def test_a_tools_folder_that_cannot_be_looked_through_is_refused(ws, monkeypatch):
    ws.sign()
    plant(ws, {".git/HEAD": "ref: a", ".git/config": ""})
    monkeypatch.setattr("attest.core.common.limits.TOOL_FILES", 2)
    assert ws.verify().codes == ["file-added"]


def test_an_empty_folder_whose_name_misleads_a_loader_is_refused(ws):
    ws.sign()
    (ws.model / "tokenizer").mkdir()
    assert ws.verify().code == 0
    (ws.model / "old-tokenizer.model").mkdir()
    assert ws.verify().codes == ["file-added"]


def test_litter_in_the_passport_may_not_be_named_as_weights(ws):
    ws.sign()
    ws.write("model/passport/._model.onnx", APPLE)
    assert ws.verify().codes == ["passport-changed"]


def test_an_excluded_file_that_a_loader_would_pick_up_denies(ws):
    loading = [
        *("consolidated.safetensors", "checkpoint-5/consolidated.safetensors", "extra.safetensors"),
        *("logs/deep/model.onnx", "adapter_config.json", "generation_config.json", "params.json"),
        *("chat_template.jinja", "additional_chat_templates/a.jinja", "tekken.json", "Vocab.TXT"),
    ]
    idle = ["checkpoint-9/model.safetensors", "checkpoint-9/config.json", "trainer_state.json"]
    idle += ["ds_config.json", "eval_results.json", "notes.txt"]
    ws.sign(*(f"--exclude={name}" for name in loading + idle))
    plant(ws, dict.fromkeys(idle, "{}"))
    assert ws.verify().code == 0
    plant(ws, dict.fromkeys(loading, "{}"))
    assert refusals(ws) == set(loading)
    assert ws.verify().codes == ["exclusion-hides-code"] and "vLLM would pick up" in ws.verify().out
    assert ws.verify(policy=f"allow_exclusions = {loading}").code == 0


def test_what_was_excluded_at_signing_counts_without_the_model(ws):
    copy = ws.write("model/consolidated.safetensors", safetensors())
    ws.sign("--exclude", "consolidated*")
    copy.unlink()
    assert ws.verify().code == 0
    assert ws.verify("--skip-model").codes == ["exclusion-hides-code"]


def test_a_search_applies_to_the_folder_of_its_files_and_as_far_as_the_copy_has_them():
    signed = ["a/config.json", "a/model.safetensors.index.json", "b/model.pkl"]
    assert not Searches(signed).loader_of("a/x.safetensors")
    assert Searches(signed, signed[1:]).loader_of("a/x.safetensors") == "vLLM"
    assert Searches(signed).loader_of("a/chat_template.jinja") == "Transformers"
    assert not Searches(signed).loader_of("b/chat_template.jinja")
    assert Searches(signed).loader_of("b/new\nline.onnx") == "Optimum"
    assert all(row["source"] for row in tables("loaders")["searches"])


@pytest.mark.parametrize("name", ["tekken.json", "tokenizer.model.v7", "tokenizer.model"])
def test_a_vocabulary_that_a_loader_prefers_may_not_be_absent(ws, name):
    plant(ws, {"tokenizer.json": "{}", name: "{}"})
    ws.sign()
    (ws.model / name).unlink()
    assert refusals(ws, Leeway(allow_missing=True)) == {name} - {"tokenizer.model"}


PRIORS = [
    "prior: [other]",
    "license: mit\r\nprior:\r\n- other",
    "license: mit\rprior : [other]",
    "license: mit\x85prior: [other]",
    "  license: mit\n  'prior': [other]",
    '"pr\\x69or": [other]',
    "license: mit\n? prior\n: [other]",
    "{license: mit,\n  prior: [other]}",
    "license: &a prior\n*a : [other]",
    "license: mit\n<<:\n  prior: [other]",
    "license: mit\n!!str prior: [other]",
    "---\n  prior: [other]",
    "# A comment\n--- \nprior: [other]",
]
EDITS = [
    "",
    "Text between two rules.",
    "# A comment\nlicense: other\nlicense_link: https://example.org/a\ntags:\n- prior\n- 'a: b'",
    "tags: [\n  a,\n]\nwidget:\n  - text: |\n      prior: art\nmodel-index:\n- name: m\n  prior: 1",
]


def test_a_cards_front_matter_may_not_name_a_model_however_it_is_spelt(ws):
    card = ws.write("model/README.md", "# Card")
    ws.sign()
    for front in PRIORS:
        assert yaml.safe_load(front)["prior"] == ["other"]
        card.write_bytes(f"\n---\n{front}\n---\n# Card".encode())
        assert refusals(ws) == {"README.md"}, front
    assert "front matter" in ws.verify(policy=CARD).out
    for front in [*EDITS[1:], "My Own Key: 1"]:
        card.write_text(f"---\n{front}\n---\nprior: art\n---\n")
        assert refusals(ws) == set(), front


def test_a_card_that_a_pipeline_parses_may_gain_only_descriptive_keys(ws):
    ws.write("model/model_index.json", {})
    ws.sign()
    for front in EDITS:
        ws.write("model/README.md", f"---\n{front}\n---\n")
        assert refusals(ws) == set()
    ws.write("model/README.md", "---\ndecoder: [other]\n---\n")
    assert refusals(ws) == {"README.md"}


def test_an_excluded_card_is_held_to_the_same(ws):
    ws.sign("--exclude", "*.md")
    ws.write("model/README.md", f"---\n{EDITS[-1]}\n---\n")
    assert refusals(ws) == set()
    ws.write("model/README.md", f"---\n{PRIORS[0]}\n---\n")
    assert refusals(ws) == {"README.md"}


def test_no_key_that_yaml_finds_is_missed():
    lines = [
        "a: 1",
        " b: 2",
        "c:",
        "- d: 3",
        "e: [",
        "]",
        'f: "',
        '#"',
        "? g",
        ": 4",
        "h: |",
        "---",
        "word",
        "\ti: 5",
    ]
    for chosen in itertools.product(lines, repeat=3):
        front = "\n".join(chosen)
        try:
            parsed = yaml.safe_load(front)
        except yaml.YAMLError:
            continue
        keys = keys_of(f"---\n{front}\n---\n".encode())
        assert keys is None or not isinstance(parsed, dict) or parsed.keys() <= set(keys), front


def test_a_folder_of_dangling_links_is_named_as_the_cause(ws):
    ws.sign()
    links = ws.root / "links"
    links.mkdir()
    for name in os.listdir(ws.model):
        (links / name).symlink_to(ws.model / name)
    (ws.root / "link").symlink_to(ws.model)
    shutil.rmtree(ws.model)
    for step in ("with its passport", "without"):
        for place in (links, ws.root / "link"):
            ran = cli("verify", place, "--key", ws.pub)
            assert ran.code == 2 and "dangling link" in ran.text, step
            assert "Sign the model" not in ran.text
        (links / "passport").unlink(missing_ok=True)
