"""Model folders as they really come."""

import errno
import os
import shutil
import socket
import subprocess
import unicodedata

import pytest

from attest.authentic import hashing
from tests.support import ROOT, UNSAFE_PICKLE, cli, safetensors, tool

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5\n"


def digest(ws, *flags):
    return ws.sign("--json", "--force", *flags).json["model_digest"]


def as_snapshot(ws):
    """Turn the model into what a Hugging Face cache holds: links to blobs."""
    snapshot = ws.root / "hub/models--org--tiny/snapshots/r"
    for number, file in enumerate(path for path in ws.model.rglob("*") if path.is_file()):
        link = snapshot / file.relative_to(ws.model)
        link.parent.mkdir(parents=True, exist_ok=True)
        blob = ws.write(f"hub/models--org--tiny/blobs/{number}", file.read_bytes())
        link.symlink_to(os.path.relpath(blob, link.parent))
    return snapshot


def test_a_snapshot_and_a_plain_copy_share_a_digest_and_a_passport(ws):
    plain, ws.model = ws.model, as_snapshot(ws)
    signed = ws.sign("--json", "--out", ws.root / "out").json
    assert signed["release"]["name"] == "org/tiny"
    ws.model = plain
    assert ws.verify("--passport", ws.root / "out").code == 0
    assert digest(ws) == signed["model_digest"]


def test_a_passport_downloaded_as_links_verifies(ws):
    ws.sign()
    ws.model = as_snapshot(ws)
    assert ws.verify().code == 0


def test_a_linked_folder_is_hashed(ws):
    vocabulary = ws.write("tok/vocab.txt", "a")
    (ws.model / "tokenizer").symlink_to("../tok")
    ws.sign()
    assert ws.verify().code == 0
    vocabulary.write_text("b")
    ran = ws.verify()
    assert ran.code == 3 and "tokenizer/vocab.txt" in ran.out


def test_a_folder_link_added_after_signing_is_caught(ws):
    ws.sign()
    ws.write("elsewhere/code.py", "pass")
    (ws.model / "extra").symlink_to("../elsewhere")
    assert ws.verify().codes == ["file-added"]


def make_socket(path):
    with socket.socket(socket.AF_UNIX) as server:
        os.chdir(path.parent)
        server.bind(path.name)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda path: path.symlink_to("nowhere"), "dangling"),
        (lambda path: path.symlink_to(path.name), "loop"),
        (lambda path: path.symlink_to("."), "loop"),
        (lambda path: path.symlink_to(".."), "loop"),
        (lambda path: path.symlink_to("/dev/zero"), "not a regular file"),
        (os.mkfifo, "not a regular file"),
        (make_socket, "not a regular file"),
    ],
)
def test_what_cannot_be_hashed_is_refused_by_name(ws, make, said, monkeypatch):
    monkeypatch.chdir(ws.root)
    ws.sign()
    make(ws.model / "odd")
    for ran, code in ((ws.sign("--force", expect=2), 2), (ws.verify("--stage", "dev"), 3)):
        assert ran.code == code and "odd" in ran.text and said in ran.text


def test_a_loop_through_two_folders_is_refused(ws):
    ws.write("a/x", "x"), ws.write("b/x", "x")
    (ws.root / "a/next").symlink_to("../b"), (ws.root / "b/next").symlink_to("../a")
    (ws.model / "start").symlink_to("../a")
    assert "loop" in ws.sign(expect=2).err


def test_an_unreadable_folder_is_refused_by_name(ws, monkeypatch):
    ws.write("model/secret/file", "x")
    scandir = os.scandir

    def denied(path):  # File modes do not bind root, who may be running the tests.
        if str(path).endswith("secret"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", denied)
        ran = ws.sign(expect=2)
    assert "secret" in ran.err and "permissions" in ran.err


@pytest.mark.parametrize(
    "name",
    [
        ".git/HEAD",
        ".git",
        ".gitattributes",
        ".cache/huggingface/download/x.metadata",
        "model.sig",
        ".DS_Store",
        "sub/.DS_Store",
        "passport/.DS_Store",
    ],
)
def test_clutter_that_appears_after_signing_does_no_harm(ws, name):
    ws.sign()
    ws.write(f"model/{name}", "x")
    assert ws.verify().code == 0


@pytest.mark.parametrize(
    "name",
    [
        "adapter_config.json",
        ".hidden",
        ".gitignore",
        ".cache/other",
        "sub/.git/HEAD",
        "sub/.gitattributes",
        "sub/model.sig",
        "sub/passport/SHA256SUMS",
        "model.sig/code.py",
        ".gitattributes/code.py",
        ".DS_Store/code.py",
        "x.DS_Store",
        ".passport-unfinished-0/code.py",
        ".passport-x",
        "records/SHA256SUMS",
    ],
)
def test_any_other_added_file_is_named(ws, name):
    ws.sign()
    ws.write(f"model/{name}", "x")
    ran = ws.verify("--stage", "dev")
    assert (ran.code, ran.codes) == (3, ["file-added"]) and name in ran.out


@pytest.mark.parametrize("name", ["passport/code.py", "passport/records/code.py", "passport/a/b"])
def test_a_folder_called_passport_hides_nothing_when_the_passport_is_elsewhere(ws, name):
    out = ws.root / "out"
    ws.sign("--out", out)
    shutil.copytree(out, ws.passport)
    assert ws.verify("--passport", out).code == 0
    ws.write(f"model/{name}", "x")
    assert name in ws.verify("--passport", out).out


def test_a_models_own_passport_folder_is_signed_and_never_replaced(ws):
    photo = ws.write("model/passport/photo.jpg", "x")
    assert "not a passport" in ws.sign("--force", expect=2).err
    assert photo.exists()
    assert ws.sign("--json", "--out", ws.root / "out").json["model"]["files"] == 3


def test_a_passport_can_lie_anywhere_in_the_model(ws):
    out = ws.model / "meta/signature"
    ws.sign("--out", out), ws.sign("--out", out, "--force")
    assert ws.verify("--passport", out).code == 0


@pytest.mark.parametrize("out", ["model", "."])
def test_a_passport_folder_cannot_hold_the_model(ws, out):
    assert "model itself" in ws.sign("--force", "--out", ws.root / out, expect=2).err


def test_the_path_to_a_model_does_not_matter(ws, monkeypatch):
    monkeypatch.chdir(ws.model)
    original, ws.model = ws.model, "."
    signed = ws.sign("--json").json
    copy = shutil.copytree(original, ws.root / "copy")
    (ws.root / "link").symlink_to(copy)
    for path in [copy, *copy.rglob("*")]:
        path.chmod(0o555)
    for ws.model in (f"{copy}/", "../link", "../copy/../copy"):
        assert ws.verify().json["model_digest"] == signed["model_digest"]
    assert signed["release"]["name"] == "model"


def test_line_ends_changed_by_git_get_a_hint(ws):
    ws.sign()
    config = ws.model / "config.json"
    config.write_bytes(config.read_bytes().replace(b"\n", b"\r\n"))
    ran = ws.verify()
    assert ran.code == 3 and "line ends" in ran.out


def test_a_name_listed_decomposed_gets_a_hint(ws):
    composed = ws.write("model/café.txt", "x")
    ws.sign()
    composed.rename(ws.model / unicodedata.normalize("NFD", "café.txt"))
    ran = ws.verify()
    assert ran.code == 3 and "Unicode normalisation" in ran.out


def test_awkward_names_round_trip_and_sha256sum_agrees(ws):
    names = [
        "a b",
        " lead",
        "*star",
        "é",
        "日本/語",
        "back\\slash",
        "new\nline",
        "cr\r",
        "\\n",
        "a-b",
    ]
    for name in [*names, "a/b", "\u2028", "😀", "\uff5e"]:
        ws.write(f"model/{name}", name)
    ws.sign()
    assert ws.verify().code == 0
    program = tool("sha256sum")
    subprocess.run([program, "-c", "--strict", "passport/SHA256SUMS"], cwd=ws.model, check=True)
    files = [path.relative_to(ws.model) for path in ws.model.rglob("*") if path.is_file()]
    listed = sorted(os.fsencode(path) for path in files if path.parts[0] != "passport")
    theirs = subprocess.run([program, "--", *listed], cwd=ws.model, capture_output=True).stdout
    assert (ws.passport / "SHA256SUMS").read_bytes() == theirs


def test_an_undecodable_name_is_refused_by_name(ws):
    ws.sign()
    ws.write(os.fsdecode(b"model/bad\xff"), "x")
    assert "bad\\xff" in ws.sign("--force", expect=2).err
    assert ws.verify().code == 3


def test_a_git_lfs_pointer_is_refused_with_the_fix(ws):
    ws.sign()
    ws.write("model/model.safetensors", LFS_POINTER)
    assert "git lfs pull" in ws.sign("--force", expect=2).err
    ran = ws.verify()
    assert ran.code == 3 and "git lfs pull" in ran.out


def test_an_empty_folder_is_refused(ws):
    assert "empty" in ws.sign("--exclude", "*", expect=2).err
    ws.model = ws.write("bare/.git/HEAD", "x").parent.parent
    assert "empty" in ws.sign(expect=2).err


def test_two_files_that_swap_names_are_another_model(ws):
    first, second = ws.write("model/a", "1"), ws.write("model/b", "2")
    before = digest(ws)
    first.write_text("2"), second.write_text("1")
    assert [reason["subject"] for reason in ws.verify().json["reasons"]] == ["a", "b"]
    assert digest(ws) != before


def test_a_one_file_model_may_be_renamed_keeping_its_extension(ws):
    ws.model = ws.write(
        "q4.gguf", (ROOT / "tests/zoo/ordinary/gguf-chat-template/model.gguf").read_bytes()
    )
    ws.sign()
    passport = ws.root / "q4.gguf.passport"
    assert ws.verify().code == 0
    ws.model = ws.model.rename(ws.root / "served.gguf")
    renamed = ws.verify("--passport", passport)
    assert renamed.code == 0 and "signed as q4.gguf" in renamed.json["notes"][0]
    ws.model.write_bytes(b"GGUF" + bytes(98))
    assert ws.verify("--passport", passport).codes == ["file-changed"]
    ws.model = ws.write("served.pkl", b"GGUF" + bytes(99))
    assert ws.verify("--passport", passport).codes == ["model-shape"]


def test_a_file_in_a_folder_may_not_be_renamed_or_stand_for_the_folder(ws):
    (ws.model / "config.json").unlink()
    ws.sign()
    file = (ws.model / "model.safetensors").rename(ws.model / "other.safetensors")
    assert ws.verify().codes == ["file-added", "file-missing"]
    assert cli("verify", file, "--passport", ws.passport, "--key", ws.pub).code == 3


@pytest.mark.parametrize("change", ["overwrite", "truncate", "grow", "add", "touch-another"])
def test_a_model_that_changes_while_it_is_hashed_gets_no_passport(ws, monkeypatch, change):
    big = ws.write("model/big.safetensors", safetensors(bytes(1_000_000)))
    os.utime(big, (0, 0))
    feed = hashing.feed

    def meddling(*args):
        if change == "truncate":
            os.truncate(big, 10)
        feed(*args)
        if change in ("overwrite", "grow"):
            with big.open("r+b" if change == "overwrite" else "ab") as stream:
                stream.write(b"x")
        elif change != "truncate":
            ws.write("model/new" if change == "add" else "model/config.json", "{}")

    monkeypatch.setattr(hashing, "feed", meddling)
    assert "changed while" in ws.sign("--jobs", 1, expect=2).err
    assert not ws.passport.exists()


def test_an_excluded_folder_with_links_is_not_hashed(ws):
    ws.write("model/.venv/pyvenv.cfg", "home = /usr")
    (ws.model / ".venv/gone").symlink_to("nowhere")
    (ws.model / ".venv/loop").symlink_to(".")
    os.mkfifo(ws.model / ".venv/pipe")
    assert ".venv/" in ws.sign("--exclude", ".venv/").out
    ran = cli("verify", ws.model, "--key", ws.pub, "--verbose")
    assert ran.code == 0 and ".venv/" in ran.out


@pytest.mark.parametrize("pattern", ["logs", "logs/", "./logs", "logs/*", "logs/**", "**/logs"])
def test_an_exclusion_that_hides_code_denies_unless_the_policy_lists_it(ws, pattern):
    ws.write("model/logs/run/train.log", "loss 0.1")
    ws.sign("--exclude", pattern)
    assert ws.verify().code == 0
    ws.write("model/logs/run/weights.dat", UNSAFE_PICKLE)
    ran = ws.verify()
    assert ran.codes == ["exclusion-hides-code"] and "logs/run/weights.dat" in ran.out
    assert ws.verify(policy='allow_exclusions = ["other"]').code == 1
    assert ws.verify(policy=f'allow_exclusions = ["{pattern}"]').code == 0


def test_code_is_found_behind_a_link_and_behind_a_harmless_match(ws):
    ws.write("model/a.tmp", "text")
    ws.sign("--exclude", "*.tmp")
    ws.write("outside/code.py", "pass")
    (ws.model / "b.tmp").symlink_to("../outside")
    assert ws.verify().codes == ["exclusion-hides-code"]


def test_an_excluded_place_that_cannot_be_searched_denies(ws, monkeypatch):
    ws.write("model/logs/a", "x"), ws.write("model/logs/b", "x")
    ws.sign("--exclude", "logs")
    with monkeypatch.context() as patch:
        patch.setattr("attest.sources.local._SEARCHED_ENTRIES", 2)
        assert "too many" in ws.verify().json["reasons"][0]["message"]

    def denied(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    listdir = os.listdir
    monkeypatch.setattr(os, "listdir", lambda p: (denied if "logs" in str(p) else listdir)(p))
    assert "unreadable" in ws.verify().json["reasons"][0]["message"]


def test_without_the_model_the_code_hidden_at_signing_counts(ws):
    optimizer = ws.write("model/optimizer.pt", UNSAFE_PICKLE)
    ws.sign("--exclude", "optimizer.pt")
    optimizer.unlink()
    assert ws.verify().code == 0
    assert ws.verify("--skip-model").codes == ["exclusion-hides-code"]


def test_a_folder_exclusion_does_not_take_a_file_of_that_name(ws):
    ws.sign("--exclude", "logs/")
    ws.write("model/logs", "x")
    assert ws.verify().code == 3


@pytest.mark.parametrize("pattern", ["", "/abs", "../up", "./"])
def test_an_exclusion_outside_the_model_is_refused(ws, pattern):
    assert "exclusion" in ws.sign("--exclude", pattern, expect=2).err
