"""Real loaders open no unsigned file that `verify` tolerates.

`make loaders` runs this. It needs Linux, the Hub and two more environments, so pytest does not
collect it by itself. The decoys' names come from the libraries' own source, not from our tables.
"""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
from inotify_simple import INotify, flags

from tests.passport.test_copies import APPLE, THUMBS

# Optimum needs an older Transformers than the others do.
PYTHONS = {"optimum": os.environ["OPTIMUM_PYTHON"], "": os.environ["LOADERS_PYTHON"]}
QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "1"}
MODELS = [
    *("transformers", "vocabulary_only", "sentence_transformers", "optimum", "diffusers"),
    *("mlflow_sklearn", "mlflow_transformers"),
]
LIBRARIES = ("transformers", "sentence_transformers", "optimum", "diffusers", "mlflow", "peft")
SUFFIXES = "json|jinja|safetensors|bin|onnx|xml|model|txt|yaml|md|gguf|pt|pkl"
CONSTANT = re.compile(rf'^\s*\w*(?:[A-Z]|_name)(?:: str)? = "([\w.-]+\.(?:{SUFFIXES}))"', re.M)
COMMON = [
    *("model.onnx", "model.safetensors", "config.json", "adapter_config.json", "tokenizer.json"),
    *("tokenizer.model", "tekken.json", "x.jinja", "x.onnx", "x.safetensors", "MLmodel"),
]
ADDED_FOLDERS = ["onnx", "openvino", "additional_chat_templates", "logs", "checkpoint-5"]
LEFT_OUT = [".git", ".git/refs/heads", ".git/hooks", ".cache/huggingface", "__MACOSX", "passport"]
POLICY = 'require = []\nallow_changes = ["*"]'


def library(action, name, folder):
    python, script = PYTHONS.get(name, PYTHONS[""]), Path(__file__).with_name("libraries.py")
    env = os.environ | QUIET | ({"HF_HUB_OFFLINE": "1"} if action == "load" else {})
    done = subprocess.run([python, script, action, name, folder], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return done.stdout.splitlines()[-1:]


def load(name, model):
    """The model's output, and each file that was opened, by native code too."""
    with INotify() as events:
        folders = [model, *(path for path in model.rglob("*") if path.is_dir())]
        watched = {events.add_watch(folder, flags.OPEN): folder for folder in folders}
        output = library("load", name, model)
        seen = events.read(timeout=0)
    assert not any(event.mask & flags.Q_OVERFLOW for event in seen)
    paths = (watched[event.wd] / event.name for event in seen if not event.mask & flags.ISDIR)
    return output, {path.relative_to(model).as_posix() for path in paths}


@cache
def names_in_libraries():
    names = set(COMMON)
    for python in PYTHONS.values():
        where = [python, "-c", "import sys; print(*sys.path[1:], sep='\\n')"]
        for folder in subprocess.check_output(where, text=True).splitlines():
            for file in (file for name in LIBRARIES for file in Path(folder, name).rglob("*.py")):
                names.update(CONSTANT.findall(file.read_text()))
    return sorted(names)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def decoys_for(signed):
    """Decoys that need no exclusion, by path with their bytes, and the paths of those that do."""
    own = sorted({os.path.dirname(path) for path in signed} | {""})
    own = [folder for folder in own if not folder.startswith(".cache")]
    everywhere = {os.path.join(f, name) for f in own for name in names_in_libraries()}
    folders = [os.path.join(folder, added) for folder in own for added in ADDED_FOLDERS]
    everywhere |= {f"{folder}/{name}" for folder in folders for name in COMMON}
    loose = {f"{folder}/{name}": b"{}" for folder in LEFT_OUT for name in COMMON}
    for path in {*everywhere, *loose, *signed}:
        folder, name = os.path.split(path)
        loose[os.path.join(folder, f"._{name}")] = APPLE
        loose[os.path.join(folder, ".DS_Store")] = b"\0\0\0\1Bud1"
        loose[os.path.join(folder, "Thumbs.db")] = THUMBS
        if name in COMMON:
            loose[f"{path}.md"] = b"A document."
            loose[f".cache/huggingface/download/{path}.metadata"] = b"Text."
    loose |= dict.fromkeys([".gitattributes", "model.sig", ".git/HEAD", ".git/config"], b"{}")
    loose["registered_model_meta"] = b"model_name: m\nmodel_version: '3'\n"
    # Sentence Transformers reads a card's text to keep it, and the output shows no effect of that.
    excluded = {path for path in everywhere - signed if not path.endswith("README.md")}
    return {path: data for path, data in loose.items() if path not in signed}, excluded


def sign(ws, excluded):
    """Sign with one exclusion for each decoy, less those that signing objects to."""
    while True:
        flags = [f"--exclude={path}" for path in sorted(excluded)]
        ran = ws.sign("--force", "--scan", "--no-reward-training", "--json", *flags, evidence=[])
        refused = {reason["subject"] for reason in ran.json["reasons"]} & excluded
        if not refused:
            return excluded
        excluded = excluded - refused


@pytest.mark.parametrize("name", MODELS)
def test_no_tolerated_decoy_is_opened(ws, name):
    shutil.rmtree(ws.model)
    library("save", name, ws.model)
    signed = files_in(ws.model)
    expected, needed = load(name, ws.model)
    assert len(needed) > 1

    decoys, excluded = decoys_for(signed)
    decoys |= dict.fromkeys(sign(ws, excluded) - decoys.keys(), b"{}")
    tried = len(decoys)
    for path, data in decoys.items():
        ws.write(f"model/{path}", data)
    while (ran := ws.verify(policy=POLICY)).code:
        subjects = {reason.get("subject") for reason in ran.json["reasons"]} - {None}
        refused = {path for s in subjects for path in (s, f"passport/{s}")} & decoys.keys()
        assert refused, ran.text
        for path in refused:
            (ws.model / path).unlink()
            del decoys[path]

    output, opened = load(name, ws.model)
    print(f"{name}: {len(decoys):,} of {tried:,} decoys tolerated; opened {sorted(opened)}")
    assert len(decoys) > 100
    assert opened == needed and opened.isdisjoint(decoys)
    assert output == expected


def test_a_decoy_that_verify_refuses_is_seen_to_be_opened(ws):
    shutil.rmtree(ws.model)
    library("save", "optimum", ws.model)
    sign(ws, set())
    decoy = ".cache/huggingface/model.onnx"
    shutil.copy(ws.model / "onnx/model_O1.onnx", ws.model / decoy)
    assert decoy in load("optimum", ws.model)[1]
    assert ws.verify(policy=POLICY).codes == ["file-added"]
