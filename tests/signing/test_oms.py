"""model_signing's own command line judges our model.sig."""

import os
import shutil

import pytest

from attest.models.hashed import hash_model
from attest.signing import oms
from attest.signing.choosing import SigningOptions, open_signer
from tests.signing.bundles import run, sign_as, statement
from tests.signing.standins_sigstore import IDENTITY, ISSUER
from tests.signing.test_keys import openssl_key
from tests.support import cli, package, safetensors, scan


def model_signing(*args):
    """In this process, since starting it costs a second each time."""
    from click.testing import CliRunner

    return CliRunner().invoke(package("model_signing._cli").main, list(map(str, args)))


def arguments(ws, model):
    signature = (model if model.is_dir() else model.parent) / "model.sig"
    return ["verify", "key", model, "--signature", signature, "--public_key", ws.pub]


def accepted(ws, *flags, model=None):
    ran = model_signing(*arguments(ws, model or ws.model), *flags)
    assert ran.exit_code == 0 or "Verification failed" in ran.output, ran.output
    return ran.exit_code == 0


def test_the_installed_program_accepts_it_until_the_weights_change(ws):
    assert ws.sign("--oms", "--json").json["oms_signature"] == str(ws.model / "model.sig")
    ran = run("model_signing", *arguments(ws, ws.model), home=ws.root, OTEL_SDK_DISABLED="true")
    assert ran.code == 0, ran.text
    assert ws.verify().code == 0
    ws.write("model/model.safetensors", safetensors(b"other"))
    assert not accepted(ws)


def test_it_states_what_model_signing_itself_would(ws):
    for name in ("a/b", "a-b", "a.b", "A", "café x", "back\\slash", "line\nbreak", "deep/er/empty"):
        ws.write(f"model/{name}", "" if "empty" in name else name)
    theirs = ws.root / "theirs.sig"
    flags = ["--signature", theirs, "--private_key", ws.key]
    assert model_signing("sign", "key", ws.model, *flags).exit_code == 0
    ws.sign("--oms")
    ours, theirs = statement(ws.model / "model.sig"), statement(theirs)
    assert ours["subject"] == theirs["subject"]
    assert ours["predicate"]["resources"] == theirs["predicate"]["resources"]
    assert accepted(ws)


def test_it_survives_an_endorsement_a_download_and_a_copy_but_no_added_file(ws):
    ws.sign("--oms")
    ws.endorse("--evidence", ws.evidence(scan(producer="later")))
    ws.write("model/.cache/huggingface/download/config.json.metadata", "x")
    assert accepted(ws, model=shutil.copytree(ws.model, ws.root / "copy"))
    ws.write("model/adapter_config.json", "{}")
    assert not accepted(ws)


def test_it_is_replaced_only_with_force(ws):
    ws.write("model/model.sig", "theirs")
    assert "model.sig exists" in ws.sign("--oms", expect=2).err
    ws.sign("--oms", "--force")
    ws.write("model/config.json", "{}")
    ws.sign("--oms", "--force")
    assert accepted(ws)


def test_passports_that_were_set_aside_earlier_are_left_out(ws):
    ws.sign()
    ws.endorse("--evidence", ws.evidence(scan(producer="later")))
    assert ws.sign("--force", "--json").json["set_aside"]
    ws.sign("--force", "--oms")
    assert accepted(ws)


def test_it_holds_when_the_same_command_sets_a_passport_aside(ws):
    ws.sign()
    ws.endorse("--evidence", ws.evidence(scan(producer="later")))
    assert ws.sign("--force", "--oms", "--json").json["set_aside"]
    assert accepted(ws)


def test_a_passport_about_to_be_set_aside_is_left_out(ws):
    ws.sign()
    aside = ws.model / ".passport-replaced-0123"
    signer = open_signer(SigningOptions(ws.key))
    signature = oms.sign(hash_model(ws.model, (), ws.passport), ws.passport, signer, aside)
    ws.write("model/model.sig", signature)
    shutil.copytree(ws.passport, aside)
    assert accepted(ws)


@pytest.mark.parametrize("out", ["model/meta/papers", "elsewhere"])
def test_a_passport_in_another_place_does_not_hide_a_folder_called_passport(ws, out):
    ws.write("model/passport/photos.csv", "a")
    ws.sign("--oms", "--out", ws.root / out)
    assert accepted(ws)
    ws.write("model/passport/photos.csv", "b")
    assert not accepted(ws)


@pytest.mark.parametrize("git", ["--ignore-git-paths", "--no-ignore-git-paths"])
def test_exclusions_and_the_files_of_git_and_hubs_are_left_out(ws, git):
    left_out = [".gitignore", ".github/workflows/ci.yml", ".git/HEAD", ".gitattributes"]
    left_out += [".cache/huggingface/.gitignore", "sub/.DS_Store", "logs/run.txt", "sub/a.tmp"]
    for name in [*left_out, "sub/.gitignore", ".cache/kept"]:
        ws.write(f"model/{name}", "text")
    ws.sign("--oms", "--exclude", "logs/", "--exclude", "*.tmp")
    assert accepted(ws, git)
    names = {one["name"] for one in statement(ws.model / "model.sig")["predicate"]["resources"]}
    assert names == {"config.json", "model.safetensors", "sub/.gitignore", ".cache/kept"}


def test_linked_files_verify_with_their_flag_and_as_a_plain_copy(ws):
    (ws.model / "vocab.txt").symlink_to(ws.write("blobs/a", "words"))
    ws.sign("--oms")
    assert accepted(ws, "--allow_symlinks")
    assert accepted(ws, model=shutil.copytree(ws.model, ws.root / "copy"))


def test_a_one_file_model_has_it_alongside(ws):
    ws.model = ws.write("weights/q4.safetensors", safetensors())
    ws.sign("--oms", evidence=[])
    assert accepted(ws)
    ws.model.write_bytes(safetensors(b"other"))
    assert not accepted(ws)


def test_a_model_signed_as_the_current_folder_keeps_its_name(ws, monkeypatch):
    monkeypatch.chdir(ws.model)
    assert cli("sign", ".", "--key", ws.key, "--oms").code == 0
    assert statement(ws.model / "model.sig")["subject"][0]["name"] == "model"
    assert accepted(ws)


def test_p384_and_a_timestamp_are_accepted(ws, tsa):
    ws.key, ws.pub = openssl_key(ws, "p384")
    ws.sign("--oms", "--tsa", tsa.url)
    assert accepted(ws)


@pytest.mark.parametrize("sigstore", [1, 2], indirect=True, ids=["rekor1", "rekor2"])
def test_a_keyless_one_is_accepted(ws, sigstore):
    sign_as(ws, *sigstore.signing(), "--oms")
    flags = ["--signature", ws.model / "model.sig", "--trust_config", sigstore.config]
    flags += ["--identity", IDENTITY, "--identity_provider", ISSUER]
    ran = model_signing("verify", "sigstore", ws.model, *flags)
    assert ran.exit_code == 0, ran.output


@pytest.mark.parametrize(
    "cause", ["Ed25519", "link to a folder", "is a folder", "itself called", "git's own", "UTF-8"]
)
def test_what_the_format_cannot_hold_is_refused_and_nothing_is_written(ws, cause):
    if cause == "Ed25519":
        ws.key, _ = openssl_key(ws, "ed25519")
    elif cause == "link to a folder":
        (ws.model / "tokenizer").symlink_to(ws.write("tok/deep/vocab.txt", "a").parent.parent)
    elif cause == "is a folder":
        ws.write("model/model.sig/inner", "a")
    elif cause == "itself called":
        ws.model = ws.write("model.sig", "weights")
    elif cause == "git's own":
        ws.model = ws.write("bare/.gitignore", "a").parent
    else:
        ws.write(os.fsdecode(b"model/\xff.tmp"), "a")
    ran = ws.sign("--oms", "--force", "--exclude", "*.tmp", evidence=[], expect=2)
    assert cause in ran.err and "leave out --oms" in ran.err
    assert not list(ws.root.rglob("passport.sigstore.json"))
