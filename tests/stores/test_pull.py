"""A pulled folder is the signed model, or it is not there."""

import os
import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import attest
from attest.disk.staging import staging
from attest.operations.pull import fetch
from attest.operations.verify import VerifyRequest
from tests.passport.forge import statement, swap_part
from tests.pipelines.runner import run_action
from tests.stores.fixtures import contents
from tests.stores.test_verify_urls import CARDS, MIB, WEIGHTS, flip, signed
from tests.support import (
    ROOT,
    UNSAFE_PICKLE,
    cli,
    command,
    finding,
    package,
    reliability,
    reward,
    safetensors,
    scan,
)


def pull(ws, url, *flags, policy=None):
    flags += ("--policy", ws.write("policy.toml", policy)) if policy else ()
    return cli("pull", url, ws.root / "pulled", "--key", ws.pub, "--json", *flags)


def verify_pulled(ws, *flags):
    return cli("verify", ws.root / "pulled", "--key", ws.pub, "--json", *flags)


def traces(ws):
    return sorted(path.name for path in ws.root.glob("*pulled*"))


def kept(ws):
    return ws.root / ".pulled.attest-pull/files"


def test_what_is_pulled_is_what_was_signed_and_verifies_on_disk(ws, any_store):
    ws.write("model/deep/é +&.txt", "words")
    ws.write("model/empty", "")
    signed(ws)
    ws.endorse("--evidence", ws.evidence(scan(producer="later")))
    path = attest.pull(any_store.upload(ws.model), ws.root / "pulled", key=ws.pub)
    assert path == ws.root / "pulled" and traces(ws) == ["pulled"]
    assert contents(path) == contents(ws.model) and verify_pulled(ws).code == 0
    assert path.stat().st_mode == ws.model.stat().st_mode


@pytest.mark.parametrize(
    ("mishap", "code"),
    [("denied", 1), ("another key", 3), ("rolled back", 3), ("added", 3), ("unsigned", 2)],
)
def test_a_refusal_costs_no_weight_bytes(ws, s3, mishap, code):
    findings = [finding()] * (mishap == "denied")
    signed(ws, evidence=[reward(), reliability(), scan(findings=findings)])
    if mishap == "another key":
        ws.pub = ws.keypair("other")[1]
    elif mishap == "added":
        ws.write("model/extra.py", "pass")
    elif mishap == "unsigned":
        shutil.rmtree(ws.passport)
    ran = pull(ws, s3.upload(ws.model), *["--expect-digest", "0" * 64] * (mishap == "rolled back"))
    assert ran.code == code and not ran.json.get("weights_checked"), ran.text
    assert not s3.proxy.seen("model.safetensors") and not traces(ws)


def test_python_raises_a_denial_and_the_terminal_says_where_a_model_went(ws, hub):
    signed(ws, evidence=[])
    url = hub.upload(ws.model)
    with pytest.raises(attest.Denied) as denied:
        attest.pull(url, ws.root / "pulled", key=ws.pub)
    assert denied.value.result.source.startswith(f"{url}@")
    assert "Not pulled" in cli("pull", url, ws.root / "pulled", "--key", ws.pub).out
    ran = cli("pull", url, ws.root / "pulled", "--key", ws.pub, "--stage", "dev")
    assert ran.code == 0 and f"The model is at {ws.root / 'pulled'}" in ran.out


@pytest.mark.parametrize("segment", [MIB, 256 * MIB])
def test_changed_weights_leave_nothing_behind(ws, s3, monkeypatch, segment):
    monkeypatch.setattr("attest.models.hashed.SEGMENT_BYTES", segment)
    signed(ws)
    flip(ws)
    ran = pull(ws, s3.upload(ws.model))
    assert (ran.code, ran.codes, traces(ws)) == (3, ["file-changed"], [])
    assert s3.proxy.sent("model.safetensors") == len(WEIGHTS)


def test_wrong_saved_states_do_not_refuse_a_good_file(ws, hub, monkeypatch):
    monkeypatch.setattr("attest.models.hashed.SEGMENT_BYTES", MIB)
    signed(ws)
    digest = statement(ws.passport)["predicate"]["attachments"]["hash_states"]
    swap_part(ws, "attachments", digest, lambda s: next(iter(s["states"].values())).reverse())
    assert pull(ws, hub.upload(ws.model)).code == verify_pulled(ws).code == 0


def test_a_cut_connection_goes_on_and_progress_adds_up(ws, s3):
    signed(ws)
    request, ticks = VerifyRequest(model=s3.upload(ws.model), key=ws.pub), []
    s3.proxy.cut(700_000, "model.safetensors", times=3)
    result, path = fetch(request, ws.root / "pulled", (), lambda *tick: ticks.append(tick))
    assert contents(path) == contents(ws.model)
    assert s3.proxy.sent("model.safetensors") == len(WEIGHTS)
    assert {total for _, total in ticks} == {sum(n for n, _ in ticks)} == {result.model.bytes}


def test_an_object_replaced_mid_read_is_exit_2_and_the_next_pull_is_of_the_new_release(ws, s3):
    signed(ws)
    url = s3.upload(ws.model)
    ws.write("model/model.safetensors", safetensors(random.Random(1).randbytes(3 * MIB)))
    ws.sign("--force")
    s3.proxy.cut(2 * MIB + 9, "model.safetensors", then=lambda: s3.upload(ws.model))
    ran = pull(ws, url)
    assert (ran.code, ran.codes) == (2, ["store-changed"]) and not (ws.root / "pulled").exists()
    assert (kept(ws) / "model.safetensors").read_bytes()[:MIB] == WEIGHTS[:MIB]
    assert pull(ws, url).code == 0 and contents(ws.root / "pulled") == contents(ws.model)


def test_a_killed_pull_leaves_no_folder_and_is_resumed(ws, s3):
    data = safetensors(random.Random(0).randbytes(24 * MIB))
    ws.write("model/model.safetensors", data)
    ws.sign()
    url, stalled, killed = s3.upload(ws.model), threading.Event(), threading.Event()
    s3.proxy.cut(20 * MIB, "model.safetensors", then=lambda: stalled.set() or killed.wait(300))
    argv = command("pull", url, ws.root / "pulled", "--key", ws.pub)
    with subprocess.Popen(argv, cwd=ROOT) as process:
        try:
            assert stalled.wait(300)
        finally:
            process.kill()
            killed.set()
    assert traces(ws) == [".pulled.attest-pull"]
    there = (kept(ws) / "model.safetensors").stat().st_size
    assert 0 < there < len(data)
    s3.proxy.requests.clear()
    assert pull(ws, url).code == 0 and traces(ws) == ["pulled"]
    assert s3.proxy.sent("model.safetensors") == len(data) - there
    assert contents(ws.root / "pulled") == contents(ws.model)


def test_each_segment_goes_on_from_where_it_was(ws, hub, monkeypatch):
    monkeypatch.setattr("attest.models.hashed.SEGMENT_BYTES", 2 * MIB)
    signed(ws)
    ws.write(kept(ws) / "model.safetensors", WEIGHTS[:MIB] + bytes(MIB) + WEIGHTS[2 * MIB : -5])
    assert pull(ws, hub.upload(ws.model)).code == verify_pulled(ws).code == 0
    assert hub.proxy.sent("model.safetensors") == MIB + 5


@pytest.mark.parametrize("segment", [MIB, 256 * MIB])
@pytest.mark.parametrize(
    "left", ["wrong start", "wrong whole", "too long", "link", "hard link", "folder"]
)
def test_nothing_that_an_earlier_pull_left_is_trusted(ws, hub, monkeypatch, left, segment):
    monkeypatch.setattr("attest.models.hashed.SEGMENT_BYTES", segment)
    signed(ws)
    ws.write(kept(ws) / "sub/stranger.py", "pass")
    ws.write(kept(ws) / "passport/SHA256SUMS", "other")
    weights, outside = kept(ws) / "model.safetensors", ws.write("outside", "mine")
    {
        "wrong start": lambda: weights.write_bytes(b"X" + WEIGHTS[1 : 2 * MIB]),
        "wrong whole": lambda: weights.write_bytes(WEIGHTS[:-1] + bytes([WEIGHTS[-1] ^ 1])),
        "too long": lambda: weights.write_bytes(WEIGHTS + UNSAFE_PICKLE),
        "link": lambda: weights.symlink_to(outside),
        "hard link": lambda: weights.hardlink_to(outside),
        "folder": lambda: ws.write(weights / "inner", "x"),
    }[left]()
    assert pull(ws, hub.upload(ws.model)).code == 0
    assert contents(ws.root / "pulled") == contents(ws.model) and outside.read_text() == "mine"


def test_only_takes_the_weights_that_the_configuration_names(ws, hub):
    (ws.model / "model.safetensors").rename(ws.model / "model.fp16.safetensors")
    ws.write("model/config.json", {"transformers_weights": "model.fp16.safetensors"})
    signed(ws, evidence=[reward(), reliability(), scan(files_scanned=5)])
    ran = pull(ws, hub.upload(ws.model), "--only", "config.json")
    assert (ran.code, ran.json["missing"]) == (0, ["model.safetensors"]), ran.text


def test_only_takes_the_chosen_weights_and_all_that_they_need(ws, hub):
    (ws.model / "model.safetensors").rename(ws.model / "model.fp16.safetensors")
    ws.write("model/tokenizer.json", "{}")
    ws.write("model/README.md", "A card.")
    signed(ws, evidence=[reward(), reliability(), scan(files_scanned=5)])
    url = hub.upload(ws.model)
    nothing = pull(ws, url, "--only", "*.gguf")
    assert nothing.code == 2 and "model.fp16.safetensors" in nothing.text
    for glob in ("config.json", "README.md"):
        short = pull(ws, url, "--only", glob)
        assert short.code == 2 and "model.fp16.safetensors" in short.text and not traces(ws)
        assert "--allow-missing" not in short.text
    ran = pull(ws, url, "--only", "*.fp16.*")
    assert (ran.code, ran.json["missing"]) == (0, ["README.md", "model.safetensors"]), ran.text
    assert not hub.proxy.seen("model.safetensors")
    assert (verify_pulled(ws).code, verify_pulled(ws, "--allow-missing").code) == (3, 0)
    assert pull(ws, url, "--only", "*.fp16.*").code == 0 and pull(ws, url).code == 2

    shutil.rmtree(ws.root / "pulled")
    (ws.model / "tokenizer.json").unlink()
    assert pull(ws, hub.upload(ws.model), "--only", "*.fp16.*").codes == ["file-missing"]


@pytest.mark.parametrize(
    ("card", "code"), [("B card.", 0), ("A longer card.", 0), (UNSAFE_PICKLE, 3)]
)
def test_an_edited_card_comes_along_and_unsigned_files_stay_behind(ws, hub, card, code):
    ws.write("model/README.md", "A card.")
    signed(ws, "--exclude", "logs")
    ws.write("model/README.md", card)
    wanted = contents(ws.model)
    litter = {".gitattributes": b"* -text", "._config.json": b"\0\5\x16\7\0\2\0\0"}
    url = hub.upload(wanted | litter | {"logs/state.pkl": UNSAFE_PICKLE})
    assert pull(ws, url).code == 3
    assert pull(ws, url, policy=CARDS).code == code
    assert not traces(ws) if code else contents(ws.root / "pulled") == wanted


def test_a_one_file_model_lands_in_the_folder_with_its_passport(ws, s3):
    ws.model = ws.write("top/tiny.safetensors", WEIGHTS)
    ws.sign(evidence=[reward(), reliability(), scan(files_scanned=1)])
    url = s3.upload(ws.root / "top") + "/tiny.safetensors"
    for _ in range(2):
        path = attest.pull(url, ws.root / "pulled", key=ws.pub)
        assert path == ws.root / "pulled/tiny.safetensors"
    assert contents(path.parent) == contents(ws.root / "top")


def test_pulls_at_once_and_later_download_once_and_hash_every_time(ws, hub):
    signed(ws)
    url = hub.upload(ws.model)
    (ws.root / "pulled").mkdir()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: attest.pull(url, ws.root / "pulled", key=ws.pub), range(3)))
    assert pull(ws, url).json["weights_checked"] and traces(ws) == ["pulled"]
    assert hub.proxy.sent("model.safetensors") == len(WEIGHTS)

    ws.write("pulled/config.json", "edited")
    before, ran = contents(ws.root / "pulled"), pull(ws, url)
    assert ran.code == 2 and "config.json differs" in ran.text
    assert contents(ws.root / "pulled") == before


def test_only_one_pull_at_a_time_holds_the_hidden_folder(tmp_path):
    def take_turn(_):
        with staging(tmp_path / "pulled") as staged:
            staged.mkdir()  # It would fail if another were in there.
            assert os.listdir(staged.parent) == ["files"]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(take_turn, range(400)))
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("whose", ["a link", "another user's"])
def test_a_hidden_folder_that_is_not_ours_is_not_used(ws, hub, monkeypatch, whose):
    signed(ws)
    before = contents(ws.root / "reports")
    if whose == "a link":
        kept(ws).parent.symlink_to(ws.root / "reports")
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert pull(ws, hub.upload(ws.model)).code == 2 and contents(ws.root / "reports") == before


def test_a_folder_from_an_earlier_pull_is_judged_by_what_the_store_holds_now(ws, hub):
    signed(ws)
    ws.endorse("--evidence", ws.evidence(scan(producer="first")))
    assert pull(ws, hub.upload(ws.model)).code == 0
    ws.endorse("--evidence", ws.evidence(scan(producer="second")))
    assert len(pull(ws, hub.upload(ws.model)).json["endorsements"]) == 2
    ws.endorse("--evidence", ws.evidence(scan(findings=[finding()])))
    assert pull(ws, hub.upload(ws.model)).code == 1
    shutil.rmtree(ws.passport / "endorsements")
    assert "an endorsement that the store lacks" in pull(ws, hub.upload(ws.model)).text


def test_a_models_own_folder_named_passport_is_not_written_over(ws, hub):
    ws.write("model/passport/photo.txt", "a face")
    signed(ws, "--out", ws.root / "papers")
    ran = pull(ws, hub.upload(ws.model), "--passport", ws.root / "papers")
    assert ran.code == 2 and "files of its own" in ran.text and not traces(ws)


def test_places_that_cannot_be_used_are_refused_before_any_weights(ws, hub):
    signed(ws)
    url = hub.upload(ws.model)
    for source, folder, cause in [
        (ws.model, "new", "not a store's URL"),
        (url, url, "not to a URL"),
        (url, ws.root / "reports", "never replaced"),
        (url, ws.pub, "never replaced"),
        (url, ws.pub / "below", "Cannot"),
    ]:
        ran = cli("pull", source, folder, "--key", ws.pub)
        assert ran.code == 2 and cause in ran.text, ran.text
    assert not hub.proxy.seen("model.safetensors")


def test_the_action_pulls(ws, hub):
    signed(ws)
    env = {name: os.environ[name] for name in ("HF_ENDPOINT", "NO_PROXY", "DO_NOT_TRACK")}
    inputs = {"model": hub.upload(ws.model), "folder": "pulled", "public_key": ws.pub}
    job = run_action(ws.root, env, command="pull", **inputs)
    assert (job.code, job.outputs["decision"]) == (0, "allowed"), job.log
    assert "hf://acme/model@" in job.summary and verify_pulled(ws).code == 0


def test_transformers_loads_what_was_pulled(ws, s3):
    torch, transformers = package("torch"), package("transformers")
    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, n_positions=8, vocab_size=16)
    made = transformers.GPT2LMHeadModel(config).eval()
    shutil.rmtree(ws.model)
    made.save_pretrained(ws.model)
    ws.sign("--scan", "--no-reward-training", evidence=[])
    path = attest.pull(s3.upload(ws.model), ws.root / "pulled", key=ws.pub)
    loaded, words = transformers.AutoModelForCausalLM.from_pretrained(path), torch.tensor([[1, 2]])
    assert torch.equal(loaded(words).logits, made(words).logits)


def test_a_compressed_layer_of_many_files_is_downloaded_twice(ws, oci, monkeypatch):
    monkeypatch.setattr("attest.sources.oci_layers.KEPT_FILE_BYTES", 100_000)
    monkeypatch.setattr("attest.sources.oci_layers.KEPT_BYTES", 200_000)
    draw = random.Random(0)
    for number in range(40):
        ws.write(f"model/part{number}.dat", b"\0" + draw.randbytes(draw.randrange(200_000)))
    signed(ws)
    url = oci.upload(ws.model, layers=["."])
    assert pull(ws, url).code == 0 and contents(ws.root / "pulled") == contents(ws.model)
    assert len(oci.proxy.seen("blobs")) == 2
    assert cli("verify", url, "--key", ws.pub).code == 0 and len(oci.proxy.seen("blobs")) == 4
