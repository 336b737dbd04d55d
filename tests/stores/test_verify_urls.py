"""Models and passports at URLs are judged as on disk, and a store's failure is no verdict."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest

import attest
from tests.passport.forge import statement, swap_part
from tests.stores.fixtures import contents
from tests.support import ROOT, UNSAFE_PICKLE, cli, finding, reliability, reward, safetensors, scan

MIB = 2**20
WEIGHTS = safetensors(random.Random(0).randbytes(3 * MIB))
CARDS = 'allow_changes = ["README.md"]'


def signed(ws, *flags, **options):
    ws.write("model/model.safetensors", WEIGHTS)
    return ws.sign(*flags, "--json", **options).json


def verify(ws, url, *flags, policy=None):
    flags += ("--policy", ws.write("policy.toml", policy)) if policy else ()
    return cli("verify", url, "--key", ws.pub, "--json", *flags)


def same(one, other):
    """Two runs agree on everything but the time and the place."""
    apart = ("at", "source")
    kept = [{k: v for k, v in ran.json.items() if k not in apart} for ran in (one, other)]
    for document in kept:
        if one.code == 3:
            document["reasons"] = sorted((r["code"], r["message"]) for r in document["reasons"])
    assert (one.code, kept[0]) == (other.code, kept[1])


def test_a_release_verifies_where_it_lives_at_one_revision(ws, any_store):
    ws.write("model/deep/é +&.txt", "words")
    ws.write("model/empty", "")
    signed(ws)
    ws.endorse("--evidence", ws.evidence(scan(producer="later")))
    url = any_store.upload(ws.model)
    ran = verify(ws, url)
    assert ran.code == 0 and ran.json["weights_checked"], ran.text
    same(ran, ws.verify())
    source = ran.json["source"]
    assert ("@" in source) == url.startswith(("hf", "oci")) and "source" not in ws.verify().json
    assert source in cli("verify", source, "--key", ws.pub).out
    assert cli("show", url, "--json").json["passport_digest"] == ran.json["passport_digest"]


def flip(ws):
    ws.write("model/model.safetensors", WEIGHTS[:-1] + bytes([WEIGHTS[-1] ^ 1]))


MISHAPS = {
    "one bit": (flip, 3),
    "longer": (lambda ws: ws.write("model/config.json", "{}" * 99), 3),
    "missing": (lambda ws: (ws.model / "config.json").unlink(), 3),
    "added": (lambda ws: ws.write("model/pytorch_model.bin", UNSAFE_PICKLE), 3),
    "in the passport": (lambda ws: ws.write("model/passport/x.pkl", UNSAFE_PICKLE), 3),
    "set aside": (lambda ws: ws.write("model/.passport-replaced-0/x.py", "pass"), 3),
    "a record": (lambda ws: next(ws.passport.glob("records/*")).write_text("{}"), 3),
    "a card": (lambda ws: ws.write("model/README.md", "Edited since."), 0),
    "a card of the same size": (lambda ws: ws.write("model/README.md", "B card."), 0),
    "code as a card": (lambda ws: ws.write("model/README.md", UNSAFE_PICKLE), 3),
    "excluded": (lambda ws: ws.write("model/logs/run.txt", "loss"), 0),
    "excluded code": (lambda ws: ws.write("model/logs/run.txt", UNSAFE_PICKLE), 1),
    "git's": (lambda ws: ws.write("model/.gitattributes", "* -text"), 0),
    "Finder's": (lambda ws: ws.write("model/passport/.DS_Store", "x"), 0),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_url_and_a_folder_get_the_same_answer(ws, hub, mishap):
    ws.write("model/README.md", "A card.")
    signed(ws, "--exclude", "logs")
    change, code = MISHAPS[mishap]
    change(ws)
    ran, local = verify(ws, hub.upload(ws.model), policy=CARDS), ws.verify(policy=CARDS)
    assert ran.code == code, ran.text
    if mishap == "set aside":  # A folder lists all that lies beside the stranger too.
        assert ran.codes == local.codes
    else:
        same(ran, local)


def test_an_adapter_is_pointed_out_as_on_disk(ws, hub):
    ws.write("model/adapter_config.json", {"base_model_name_or_path": "acme/base"})
    signed(ws)
    ran = verify(ws, hub.upload(ws.model), "--stage", "dev")
    assert "adapter-base" in ran.json["note_codes"]
    same(ran, ws.verify("--stage", "dev"))


def test_the_listing_alone_refuses_a_file_of_another_size(ws, hub):
    signed(ws)
    ws.write("model/config.json", "{}")
    assert verify(ws, hub.upload(ws.model)).codes == ["file-changed"]
    assert not hub.proxy.seen("model.safetensors")


def test_nothing_is_written_to_disk(ws, hub):
    signed(ws)
    watch = """
import os, sys
def hook(event, args):
    writes = event == "open" and isinstance(args[0], str) and args[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "tempfile.mkstemp"):
        print(event, args)
sys.addaudithook(hook)
import attest
print(attest.verify(sys.argv[1], key=sys.argv[2]).decision)
"""
    argv = [sys.executable, "-B", "-c", watch, hub.upload(ws.model), ws.pub]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.stdout == "allowed\n", done.stderr


@pytest.mark.parametrize(
    "part", ["", "passport.sigstore", "SHA256SUMS", "evidence/", "safetensors"]
)
def test_an_outage_at_any_step_is_exit_2(ws, s3, part):
    signed(ws)
    url = s3.upload(ws.model)
    s3.proxy.fail(503, part, times=float("inf"))
    ran = verify(ws, url)
    assert (ran.code, ran.codes) == (2, ["store-unavailable"])


def test_an_outage_in_an_excluded_archive_is_no_denial(ws, hub):
    signed(ws, "--exclude", "logs")
    ws.write("logs/run.txt", random.Random(0).randbytes(2 * MIB))
    shutil.make_archive(str(ws.model / "logs/all"), "zip", ws.root / "logs")
    url = hub.upload(ws.model)
    assert verify(ws, url).code == 0
    hub.proxy.cut(MIB + 1, "all.zip")
    hub.proxy.fail(503, "all.zip", times=float("inf"))
    assert verify(ws, url).codes == ["store-unavailable"]


def test_a_cut_connection_is_resumed_and_a_replaced_object_is_exit_2(ws, s3):
    signed(ws)
    url = s3.upload(ws.model)
    s3.proxy.cut(MIB, "model.safetensors", times=2)
    assert verify(ws, url).code == 0
    assert s3.proxy.sent("model.safetensors") == len(WEIGHTS)
    flip(ws)
    s3.proxy.cut(MIB, "model.safetensors", then=lambda: s3.upload(ws.model))
    ran = verify(ws, url)
    assert (ran.code, ran.codes) == (2, ["store-changed"])
    assert verify(ws, url).codes == ["file-changed"]


def test_a_commit_during_the_run_is_not_seen(ws, hub):
    signed(ws, "--out", ws.model / "papers")
    url = hub.upload(ws.model)
    commit = hub.refs["acme/model", "main"]
    hub.proxy.cut(10, "/tree/", then=lambda: hub.upload({"other": b""}))
    ran = verify(ws, url, "--passport", f"{url}/papers")
    assert (ran.code, ran.json["source"]) == (0, f"{url}@{commit}"), ran.text
    assert len(hub.proxy.seen("/revision/")) == 1


@pytest.mark.parametrize("states", ["right", "wrong"])
def test_segments_are_read_side_by_side_and_the_whole_file_has_the_last_word(
    ws, hub, monkeypatch, states
):
    monkeypatch.setattr("attest.models.hashed.SEGMENT_BYTES", MIB)
    signed(ws)
    if states == "wrong":
        digest = statement(ws.passport)["predicate"]["attachments"]["hash_states"]
        swap_part(ws, "attachments", digest, lambda s: next(iter(s["states"].values())).reverse())
    assert verify(ws, hub.upload(ws.model)).code == 0
    assert len(hub.proxy.seen("model.safetensors")) == 4 + (states == "wrong")
    for place in (200, MIB, 2 * MIB - 1, len(WEIGHTS) - 1):
        data = bytearray(WEIGHTS)
        data[place] ^= 1
        ws.write("model/model.safetensors", bytes(data))
        assert verify(ws, hub.upload(ws.model)).codes == ["file-changed"]


def test_the_model_and_the_passport_may_each_be_anywhere(ws, s3):
    signed(ws, "--out", ws.root / "papers")
    model, papers = s3.upload(ws.model), s3.upload(ws.root / "papers", "papers")
    shutil.make_archive(str(ws.root / "out/papers"), "zip", ws.root / "papers")
    packed = s3.upload(ws.root / "out", "out") + "/papers.zip"
    for given in [
        (model, ws.root / "papers"),
        (ws.model, papers),
        (model, papers),
        (model, packed),
    ]:
        ran = verify(ws, given[0], "--passport", given[1])
        assert ran.code == 0 and ran.json["weights_checked"], ran.text
    alone = cli("verify", "--skip-model", "--passport", papers, "--key", ws.pub, "--json")
    assert (alone.code, alone.json["weights_checked"], alone.json["source"]) == (0, False, papers)
    assert cli("show", packed).code == cli("show", papers).code == 0

    unsigned = verify(ws, model)
    assert unsigned.code == 2 and "no passport at" in unsigned.text
    above = verify(ws, s3.root)
    assert above.code == 2 and f"There are passports at {papers}" in above.text
    weights = verify(ws, model, "--passport", f"{model}/model.safetensors")
    assert weights.code == 2 and "not a passport" in weights.text


def test_a_one_file_model_may_be_renamed_but_not_retyped(ws, s3):
    ws.model = ws.write("top/tiny.safetensors", WEIGHTS)
    ws.sign(evidence=[reward(), reliability(), scan(files_scanned=1)])
    top = s3.upload(ws.root / "top")
    assert verify(ws, f"{top}/tiny.safetensors").code == 0
    s3.upload({"other.safetensors": WEIGHTS, "other.bin": WEIGHTS})
    papers = ("--passport", f"{top}/tiny.safetensors.passport")
    assert "model-renamed" in verify(ws, f"{top}/other.safetensors", *papers).json["note_codes"]
    assert verify(ws, f"{top}/other.bin", *papers).codes == ["model-shape"]
    above = verify(ws, top, *papers)
    assert above.code == 2 and f"Name it: {top}/tiny.safetensors" in above.text
    assert verify(ws, top.removesuffix("/model"), *papers).codes == ["model-shape"]


def test_a_baseline_a_parent_and_both_sides_of_a_diff_may_be_urls(ws, hub):
    first = signed(ws)
    base = hub.upload(ws.model, "base")
    shutil.copytree(ws.model, ws.root / "base")
    ws.write("model/config.json", "{}")
    signed(ws, "--force", "--parent", ws.root / "base")
    url = hub.upload(ws.model)
    ran = verify(ws, url, "--baseline", base, "--parent", base)
    assert ran.code == 0 and ran.json["baseline"] == first["passport_digest"], ran.text
    assert ran.json["lineage"]["files_checked"] and len(hub.proxy.seen("base/revision/")) == 1
    linked = verify(ws, ws.model, "--parent", f"{base}/passport").json["lineage"]
    assert linked["parent"] == first["passport_digest"]
    assert linked["checked"] and "files_checked" not in linked
    assert cli("diff", base, url, "--json").json["files"]["changed"] == ["config.json"]

    assert verify(ws, url, "--parent", url).codes == ["parent-mismatch"]
    hub.upload(contents(ws.root / "base") | {"model.safetensors": WEIGHTS[::-1]}, "base")
    assert verify(ws, url, "--parent", base).codes == ["file-changed"]
    papers = ("--parent", ws.root / "base/passport")
    assert verify(ws, url, *papers, "--parent-model", base).codes == ["file-changed"]
    assert verify(ws, url, *papers, "--parent-model", base, "--skip-model").code == 2
    hub.proxy.fail(503, "acme/base/resolve", times=float("inf"))
    assert verify(ws, url, "--baseline", base).code == 2


def test_a_failing_endorsement_in_the_models_own_passport_denies(ws, hub):
    signed(ws)
    shutil.copytree(ws.passport, ws.root / "clean")
    ws.endorse("--evidence", ws.evidence(scan(findings=[finding()])))
    url = hub.upload(ws.model)
    assert verify(ws, url).code == 1
    assert verify(ws, url, "--passport", ws.root / "clean").codes == ["failure-elsewhere"]


def test_a_report_is_the_same_from_a_url_and_its_pdf_is_a_passport_there(ws, hub):
    signed(ws)
    url, trust = hub.upload(ws.model), {"key": ws.pub, "at": "2030-01-01"}
    there = attest.report(url, out=ws.root / "there.json", **trust)
    assert there.sha256 == attest.report(ws.model, out=ws.root / "here.json", **trust).sha256
    assert there.verification.source.startswith(f"{url}@")
    assert json.loads((ws.root / "there.json").read_text())["verification"]["weights_checked"]
    assert cli("report", url, "--key", ws.pub, "--out", ws.root / "out/report.pdf").code == 0
    ran = verify(ws, url, "--passport", hub.upload(ws.root / "out", "reports") + "/report.pdf")
    assert ran.code == 0 and "attachment-only" in ran.json["note_codes"]
    inside = ("--passport", f"{url}/passport", "--out", ws.model / "report.json")
    assert cli("report", ws.model, "--key", ws.pub, *inside).code == 2


def test_a_receipt_can_be_had_for_a_url(ws, hub):
    signed(ws)
    flags = ("--receipt", ws.root / "receipt.json", "--receipt-key", ws.key)
    assert verify(ws, hub.upload(ws.model), *flags).code == 0
    assert os.path.getsize(ws.root / "receipt.json")


def test_an_unknown_scheme_names_the_known_ones(ws):
    ran = verify(ws, "gs://models/tiny")
    assert ran.code == 2 and "hf://" in ran.text
