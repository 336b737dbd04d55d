"""Copies of a model as they reach people: in part, with an edited card, or with litter."""

import io
import os
import shutil
import struct
import zipfile

import pytest

import attest
from attest.core.common.base import sha256
from tests.support import ROOT, UNSAFE_PICKLE, cli, safetensors, scan
from tests.trust.builders import sign_off

ZOO = ROOT / "tests" / "zoo" / "ordinary"
GGUF = (ZOO / "gguf-chat-template" / "model.gguf").read_bytes()
CARD = 'allow_changes = ["README.md"]'
ANYTHING = 'allow_changes = ["*"]'
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 900\n"
# RFC 1740's header, with one entry of Finder information.
APPLE = struct.pack(">II16sHIII32x", 0x51607, 0x20000, b"Mac OS X".ljust(16), 1, 9, 38, 32)
THUMBS = bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504)
LIMIT = '[[evaluation.thresholds]]\nmetric = "acc"\nmin = 0.5\n'


def zipped(before=b""):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("a/data.pkl", UNSAFE_PICKLE)
    return before + stream.getvalue()


def remove(ws, *names):
    for name in names:
        (ws.model / name).unlink()


def results(value=0.91, **fields):
    score = {"task": "t", "metric": "acc", "value": value}
    return {"kind": "evaluation", "version": 1, "scores": [score], **fields}


def sign(ws, *evidence, flags=()):
    return ws.sign("--no-reward-training", "--force", "--scan", *flags, evidence=evidence)


@pytest.fixture
def quants(ws):
    remove(ws, "model.safetensors", "config.json")
    for padding, tag in enumerate(["Q4_K_M", "Q8_0", "F16"]):
        ws.write(f"model/m-{tag}.gguf", GGUF + bytes(32 * padding))
    return ws


def only_q4(ws, policy=None):
    remove(ws, "m-Q8_0.gguf", "m-F16.gguf")
    return ws.verify("--allow-missing", policy=policy)


def about(ws, name, **fields):
    return results(file_digests={name: sha256((ws.model / name).read_bytes())}, **fields)


def test_one_quant_of_three_verifies_and_every_output_says_so(quants):
    ws = quants
    sign(ws)
    assert "missing" not in ws.verify("--allow-missing").json
    ran = only_q4(ws)
    assert (ran.code, ran.json["missing"]) == (0, ["m-F16.gguf", "m-Q8_0.gguf"])
    assert ran.json["weights_checked"] and ws.verify().codes == ["file-missing"]
    flags = [ws.model, "--key", ws.pub, "--allow-missing"]
    shown = cli("verify", *flags).out
    assert "2 not here" in shown and "m-Q8_0.gguf" in shown and "all as signed" not in shown
    assert cli("report", *flags, "--out", ws.root / "r.md").code == 0
    assert "2 of 3 signed files were not there" in (ws.root / "r.md").read_text()
    assert len(attest.verify(ws.model, key=ws.pub, allow_missing=True).missing) == 2


def test_a_gguf_file_may_be_named_alone_and_no_other_kind(quants):
    ws = quants
    alone = [ws.write("model/model.safetensors", safetensors()), "--passport", ws.passport]
    sign(ws)
    assert "Name the folder" in cli("verify", *alone, "--key", ws.pub, "--allow-missing").text
    alone[0] = shutil.copy(ws.model / "m-Q8_0.gguf", ws.root)
    assert "pass --allow-missing" in cli("verify", *alone, "--key", ws.pub).text
    assert cli("verify", *alone, "--key", ws.pub, "--allow-missing").code == 0
    shutil.copy(ws.model / "m-F16.gguf", alone[0])
    assert cli("verify", *alone, "--key", ws.pub, "--allow-missing").code == 3


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [("m-Q4_K_M.gguf", GGUF + b"x", "file-changed"), ("m-Q2_K.gguf", GGUF, "file-added")],
    ids=["changed", "added"],
)
def test_what_is_there_must_still_be_as_signed(quants, name, content, code):
    sign(quants)
    quants.write(f"model/{name}", content)
    assert only_q4(quants).codes == [code]


@pytest.mark.parametrize("name", [one.name for one in sorted(ZOO.iterdir())])
def test_no_file_that_a_real_library_wrote_for_loading_may_be_absent(ws, name):
    shutil.rmtree(ws.model)
    shutil.copytree(ZOO / name, ws.model)
    files = [path for path in ws.model.rglob("*") if path.is_file()]
    ws.sign(evidence=[])
    spare = set()
    for path in files:
        path.rename(ws.root / "away")
        if ws.verify("--allow-missing", "--stage", "dev").code != 3:
            spare.add(path.name)
        (ws.root / "away").rename(path)
    training = {"optimizer.pt", "scheduler.pt", "rng_state.pth", "training_args.bin"}
    assert spare <= {"README.md", "trainer_state.json", *training}


@pytest.mark.parametrize(
    ("evidence", "vouches"),
    [
        (lambda ws: about(ws, "m-Q4_K_M.gguf"), True),
        (lambda ws: about(ws, "m-Q8_0.gguf"), False),
        (lambda ws: results(model="acme/m"), True),
        (lambda ws: results(model="/srv/m-Q4_K_M.gguf"), True),
        (lambda ws: results(model="/srv/m-Q8_0.gguf"), False),
        (lambda ws: results(model="hf.co/acme/m:q8_0"), False),
    ],
)
@pytest.mark.parametrize("policy", [LIMIT, f'require = ["evaluation"]\n{LIMIT}'])
def test_evidence_on_another_quant_does_not_vouch(quants, evidence, vouches, policy):
    sign(quants, evidence(quants))
    assert quants.verify(policy=policy).code == 0
    ran = only_q4(quants, policy)
    assert ran.code == (0 if vouches else 1)
    assert ("evidence-for-other-variant" in ran.out) != vouches


def test_leaving_out_a_quant_does_not_lift_its_failure(quants):
    sign(quants, about(quants, "m-Q4_K_M.gguf"), about(quants, "m-Q8_0.gguf", value=0.1))
    whole = quants.verify(policy=LIMIT).codes
    assert whole and only_q4(quants, LIMIT).codes == whole
    shown = cli("verify", quants.model, "--key", quants.pub, "--allow-missing", "--verbose").out
    assert "about weights that are not in this copy" in shown


def tie(ws, *arguments):
    source, out = ws.write("source.json", results()), ws.root / "out"
    tool = ["sh", "-c", 'cp "$1" "$2"', "sh", source, out / "r.json", *arguments]
    assert cli("run", ws.model, "--out", out, "--loaded-elsewhere", "--", *tool).code == 0
    sign(ws, out)


def binding(ran):
    (found,) = [one["binding"] for one in ran.json["evidence"] if one["kind"] == "evaluation"]
    assert ran.code == (found != "digest")
    return found


BOUND = f'require_digest = ["evaluation"]\n{LIMIT}'


@pytest.mark.parametrize(
    ("said", "expected"),
    [("--model=m/m-Q4_K_M.gguf", "digest"), ("m/m-F16.gguf", "mismatch"), ("m", "declared")],
)
def test_a_run_over_all_quants_is_bound_to_the_one_that_its_command_names(quants, said, expected):
    tie(quants, said)
    assert binding(only_q4(quants, BOUND)) == expected


@pytest.mark.parametrize(
    ("said", "gone", "expected"),
    [
        ("m", "model.fp16.safetensors", "digest"),
        ("m", "model.safetensors", "mismatch"),
        ("variant=fp16", "model.fp16.safetensors", "declared"),
    ],
)
def test_a_run_on_the_folder_is_bound_to_what_loads_by_default(ws, said, gone, expected):
    ws.write("model/model.fp16.safetensors", safetensors(b"half"))
    tie(ws, said)
    remove(ws, gone)
    assert binding(ws.verify("--allow-missing", policy=BOUND)) == expected


def test_a_card_may_be_edited_added_or_removed_if_the_policy_names_it(ws):
    ws.sign()
    card = ws.write("model/README.md", "# New")
    assert ws.verify().codes == ["file-added"]
    assert ws.verify(policy=CARD).json["changed"] == ["README.md"]
    ws.sign("--force")
    assert "changed" not in ws.verify(policy=CARD).json
    card.write_text("---\nlicense: mit\n---\n# Edited\n")
    assert "allow_changes" in ws.verify().out and ws.verify("--allow-missing").code == 3
    assert ws.verify(policy='allow_changes = ["LICENSE"]').code == 3
    ran = ws.verify(policy=CARD)
    assert (ran.code, ran.json["changed"]) == (0, ["README.md"])
    flags = ["--key", ws.pub, "--policy", ws.root / "policy.toml", "--out", ws.root / "r.md"]
    assert cli("report", ws.model, *flags).code == 0
    assert "Documents not as signed" in (ws.root / "r.md").read_text()
    card.unlink()
    assert ws.verify(policy=CARD).json["missing"] == ["README.md"]


@pytest.mark.parametrize(
    "name",
    [
        "model.safetensors",
        "config.json",
        "vocab.txt",
        "chat_template.jinja",
        "modeling.py",
        "requirements.txt",
        "labels.csv",
        "system_prompt.md",
        "prompts/a.md",
        "readme.py",
        "shard.md",
    ],
)
def test_no_pattern_covers_what_may_load(ws, name):
    policy = f'allow_changes = ["*", "{name}"]'
    path = ws.write(f"model/{name}", safetensors() if name == "shard.md" else "{}")
    ws.sign()
    path.write_text("{ }")
    ran = ws.verify("--stage", "dev", policy=policy)
    assert ran.codes == ["file-changed"] and "covers only documents" in ran.out
    path.unlink()
    assert ws.verify("--stage", "dev", policy=policy).codes == ["file-missing"]


@pytest.mark.parametrize("name", ["adapter_config.json", "x.safetensors", "__pycache__/a.md"])
def test_no_pattern_admits_a_new_file_that_may_load(ws, name):
    ws.sign()
    ws.write(f"model/{name}", "{}")
    assert ws.verify(policy=ANYTHING).codes == ["file-added"]


def test_a_card_cannot_become_something_that_runs(ws):
    card = ws.write("model/README.md", "# Card")
    ws.sign()
    for content in [
        UNSAFE_PICKLE,
        safetensors(),
        GGUF,
        zipped(b"# Hi"),
        b"#!/bin/sh",
        bytes(2**24 + 1),
    ]:
        card.write_bytes(content)
        assert ws.verify(policy=CARD).codes == ["file-changed"]


def test_beside_code_a_document_that_is_no_card_must_be_named_exactly(ws):
    for name in ("modeling.py", "rules.md", "README.md"):
        ws.write(f"model/{name}", "")
    ws.sign()
    ws.write("model/README.md", "new")
    assert ws.verify("--stage", "dev", policy=ANYTHING).code == 0
    ws.write("model/rules.md", "new")
    assert ws.verify("--stage", "dev", policy=ANYTHING).code == 3
    assert ws.verify("--stage", "dev", policy='allow_changes = ["*", "rules.md"]').code == 0


@pytest.mark.parametrize(
    ("name", "role"), [(b"more-details.md", "a document"), (b"optimizer_1.bin", "training state")]
)
def test_tensors_under_a_name_that_runs_are_not_tied_to_are_denied(ws, name, role):
    remove(ws, "model.safetensors")
    source = ZOO / "onnx-external-data"
    ws.write(
        "model/model.onnx", (source / "model.onnx").read_bytes().replace(b"model.onnx.data", name)
    )
    shutil.copy(source / "model.onnx.data", ws.model / name.decode())
    sign(ws)
    ran = ws.verify(policy=ANYTHING)
    assert ran.code == 1 and f"is named as {role}" in ran.out


def test_an_expected_digest_stops_a_rollback(ws):
    old = ws.sign("--json", "--version", "1").json
    new = ws.sign("--json", "--version", "2", "--force").json
    for digest in (new["passport_digest"], f"sha256:{new['model_digest'].upper()}"):
        assert ws.verify("--expect-digest", digest).code == 0
    ran = ws.verify("--expect-digest", old["passport_digest"], "--stage", "dev")
    assert (ran.code, ran.codes) == (3, ["digest-unexpected"])
    for digest in ("", new["model_digest"][:12]):
        assert ws.verify("--expect-digest", digest).code == 2


def upload(ws):
    """As `hf upload` and `aws s3 sync` do it: over what is there, deleting nothing."""
    return shutil.copytree(ws.model, ws.root / "bucket", dirs_exist_ok=True)


def test_what_an_earlier_upload_left_is_a_note_and_counts_for_nothing(ws):
    ws.sign()
    upload(ws)
    shutil.rmtree(ws.passport)
    ws.sign(evidence=[scan(files_scanned=5)])
    ws.model = upload(ws)
    ran = ws.verify()
    assert ran.codes == ["evidence-missing"] and len(ran.json["evidence"]) == 1
    assert "passport-leftovers" in ran.json["note_codes"]
    ws.write(f"bucket/passport/records/{'0' * 64}", UNSAFE_PICKLE)
    assert ws.verify().codes == ["passport-changed"]


def test_a_replaced_passport_is_not_uploaded_and_a_leftover_endorsement_is_explained(ws):
    ws.sign()
    sign_off(ws, "a")
    upload(ws)
    signed = ws.sign("--force", "--version", "2", "--json").json
    assert "upload-anew" in signed["note_codes"] and os.path.isdir(signed["set_aside"])
    assert sorted(os.listdir(ws.model)) == ["config.json", "model.safetensors", "passport"]
    ws.model = upload(ws)
    ran = ws.verify()
    assert ran.codes == ["endorsement-moved"] and "uploaded over its old copy" in ran.out


def test_a_replaced_passport_that_cannot_leave_the_model_is_kept_and_named(ws, monkeypatch):
    ws.sign()
    sign_off(ws, "a")
    monkeypatch.setattr("attest.signing.publishing.owner_mark", lambda model: "/no/folder")
    assert "could not be moved out" in ws.sign("--force").out
    assert len(list(ws.model.glob(".passport-replaced-*/endorsements/*"))) == 1


LITTER = {
    "._model.safetensors": APPLE,
    "._modeling.py": APPLE,
    "__MACOSX/passport/._SHA256SUMS": APPLE,
    "passport/._SHA256SUMS": APPLE,
    "passport/Thumbs.db": THUMBS,
    "Thumbs.db": THUMBS,
    "registered_model_meta": b"model_name: my model\nmodel_version: '3'\n",
}


@pytest.mark.parametrize("name", LITTER)
def test_litter_is_passed_over_only_if_it_is_what_its_name_says(ws, name):
    ws.sign()
    ws.write(f"model/{name}", LITTER[name])
    ran = ws.verify()
    assert ran.code == 0 and "litter" in ran.json["note_codes"] and "changed" not in ran.json
    hdf5 = LITTER[name].ljust(512) + b"\x89HDF\r\n\x1a\n"
    for content in (safetensors(), UNSAFE_PICKLE, zipped(LITTER[name]), hdf5, "import os"):
        ws.write(f"model/{name}", content)
        assert ws.verify("--stage", "dev", policy=ANYTHING).code == 3


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("__pycache__/modeling.cpython-312.pyc", "PYTHONDONTWRITEBYTECODE"),
        ("lost+found/#12", "fsck"),
        ("__MACOSX/model.safetensors", "macOS"),
        ("desktop.ini", "Windows"),
        ("..data/config.json", "Kubernetes"),
    ],
)
def test_other_litter_is_refused_with_its_writer_and_the_fix(ws, name, said):
    ws.sign()
    ws.write(f"model/{name}", "x")
    ran = ws.verify()
    assert ran.codes == ["file-added"] and said in ran.out


def test_litter_that_is_about_to_be_signed_is_named(ws):
    ws.write("model/._config.json", APPLE)
    assert "litter" in ws.sign("--json").json["note_codes"]


def test_a_lost_and_found_that_only_root_may_enter_is_passed_over(ws, monkeypatch):
    ws.sign()
    folder = ws.write("model/lost+found/#12", "x").parent
    monkeypatch.setattr(os, "access", lambda path, mode: path != str(folder))
    assert ws.verify().code == (0 if folder.stat().st_uid == 0 else 3)


def project(source, volume):
    """Lay files out as the kubelet does for a ConfigMap, a Secret or a projected volume."""
    dated = shutil.copytree(source, volume / "..2026_01_02_03_04_05.123456789")
    (volume / "..data").symlink_to(dated.name)
    for name in os.listdir(dated):
        (volume / name).symlink_to(f"..data/{name}")
    return volume


def test_a_kubernetes_volume_verifies_and_hides_nothing(ws):
    ws.sign()
    assert ws.verify("--passport", project(ws.passport, ws.root / "papers")).code == 0
    ws.model = project(ws.model, ws.root / "volume")
    assert ws.verify().code == 0
    ws.write("volume/..data/modeling.py", "")
    assert ws.verify().codes == ["file-added"]


def test_a_pointer_in_place_of_the_bundle_is_named(ws):
    ws.sign()
    ws.write("model/passport/passport.sigstore.json", POINTER)
    for flags in ([], ["--passport", ws.write("bundle.json", POINTER)]):
        ran = ws.verify(*flags)
        assert ran.code == 3 and "git lfs pull" in ran.out


def test_only_a_cache_may_lack_the_tokenizer_and_only_until_a_loader_has_missed_it(ws):
    ws.write("model/tokenizer.json", "{}")
    ws.sign()
    remove(ws, "tokenizer.json")
    assert ws.verify("--allow-missing").codes == ["file-missing"]
    ws.model = shutil.copytree(ws.model, ws.root / "models--a--b/snapshots/abc")
    ran = ws.verify("--allow-missing")
    assert ran.code == 0 and "settings-missing" in ran.json["note_codes"]
    ws.write("models--a--b/.no_exist/abc/tokenizer.json", "")
    assert ws.verify("--allow-missing").codes == ["file-missing"]


def test_a_cache_without_its_passport_says_how_to_fetch_it(ws):
    ws.model = shutil.copytree(ws.model, ws.root / "snapshots" / "abc")
    assert "--include 'passport/*'" in ws.verify().out


def adapter_of(ws, *flags):
    """Sign the model as a base, and put a signed adapter in its place."""
    ws.write("model/README.md", "# Base")
    sign(ws, flags=flags)
    base = ws.model.rename(ws.root / "base")
    shutil.copytree(ZOO / "peft-lora-adapter", ws.model)
    sign(ws, flags=["--parent", base])
    return base


def test_an_adapters_base_is_verified_in_the_same_call(ws):
    base = adapter_of(ws)
    papers = shutil.copytree(base / "passport", ws.root / "papers")
    ways = [["--parent", base], ["--parent", papers, "--parent-model", base]]
    for flags in ways:
        ran = ws.verify(*flags)
        assert ran.code == 0 and ran.json["lineage"]["files_checked"]
        assert "adapter-base" not in ran.json["note_codes"]
    remove(ws, "../base/README.md")
    assert "base-files-missing" in ws.verify(*ways[0], "--allow-missing").json["note_codes"]
    ws.write("base/model.safetensors", safetensors(b"swapped"))
    for flags in ways:
        ran = ws.verify(*flags, "--allow-missing")
        assert ran.codes == ["file-changed"] and f"The base {base}: model.safe" in ran.out
    link = ws.verify("--parent", papers).json
    assert "files_checked" not in link["lineage"] and "adapter-base" in link["note_codes"]
    assert ws.verify("--parent-model", base).code == 2
    emptied = shutil.copytree(papers, ws.root / "emptied" / "passport").parent
    assert ws.verify("--parent", emptied).json["lineage"] == link["lineage"]


def test_a_bases_exclusions_hide_neither_code_nor_its_weights(ws):
    base = adapter_of(ws, "--exclude", "logs")
    ws.write("base/logs/a.pkl", UNSAFE_PICKLE)
    assert ws.verify("--parent", base).codes == ["exclusion-hides-code"]
    assert ws.verify("--parent", base, policy='allow_exclusions = ["logs"]').code == 0
    shutil.rmtree(ws.model)
    base.rename(ws.model)
    shutil.rmtree(ws.model / "logs")
    base = adapter_of(ws, "--exclude", "*.safetensors")
    assert ws.verify("--parent", base).code == 1
