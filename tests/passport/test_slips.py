"""Easy mistakes must neither weaken a check in silence nor do harm."""

import shutil
from datetime import date

import pytest

import attest
from attest.authentic import public_keys
from tests.support import cli, finding, scan


@pytest.mark.parametrize("command", ["verify", "sign"])
def test_a_second_policy_or_stage_does_not_replace_the_first(ws, command):
    ws.sign()
    strict, lax = ws.write("a.toml", 'require = ["sbom"]'), ws.write("b.toml", "require = []")
    start = [
        command,
        ws.model,
        "--key",
        *([ws.pub] if command == "verify" else [ws.key, "--force"]),
    ]
    for flag, first, second in (("--policy", strict, lax), ("--stage", "prod", "dev")):
        ran = cli(*start, flag, first, flag, second)
        assert ran.code == 2 and f"{flag} is given twice" in ran.err
    assert cli(*start, "--stage", "dev", "--stage", "dev").code == 0


def test_revoking_by_the_model_digest_or_another_tools_fingerprint_works(ws):
    digest = ws.sign("--json").json["model_digest"]
    assert ws.verify(policy=f'revoked.passports = ["{digest}"]').codes == ["revoked"]
    fingerprint = public_keys.der_digest(
        public_keys.parse_public_key(*public_keys.read_pem(ws.pub))
    ).hex()
    assert ws.verify(policy=f'revoked.keys = ["{fingerprint}"]').codes == ["revoked"]


@pytest.mark.parametrize("command", ["sign", "verify"])
def test_a_key_given_as_text_is_not_echoed(ws, command):
    text = ws.key.read_text()
    for args in ([f"--key={text}"], ["--key", text], ["--key", *text.split()]):
        ran = cli(command, ws.model, *args)
        assert ran.code == 2 and text.splitlines()[1] not in ran.text


def test_a_strange_file_in_the_passport_stops_its_replacement(ws):
    ws.sign()
    notes = ws.write("model/passport/notes.txt", "mine")
    assert "notes.txt" in ws.sign("--force", expect=2).err
    notes.unlink()
    assert ws.verify().code == 0


def test_a_tarball_given_as_the_passport_is_named(ws):
    ran = ws.verify("--passport", ws.write("passport.tar.gz", b"\x1f\x8b\x08" + bytes(40)))
    assert ran.code == 2 and "passport.tar.gz is not a passport folder" in ran.out


def test_an_lfs_pointer_in_the_passport_gets_its_hint(ws):
    ws.sign()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    next((ws.passport / "evidence").iterdir()).write_text(pointer)
    ran = ws.verify()
    assert ran.code == 3 and "git lfs pull" in ran.out


def test_the_api_takes_a_date_for_a_time(ws):
    ws.sign()
    assert attest.verify(ws.model, key=ws.pub, at=date(2030, 1, 2)).at.day == 2


@pytest.mark.parametrize(("later", "code"), [(scan(findings=[finding()]), 1), (scan(), 0)])
def test_adverse_evidence_from_a_signer_with_another_role_denies(ws, later, code):
    ws.sign()
    ws.endorse("--evidence", ws.evidence({**later, "producer": "b"}), key=ws.keypair("risk")[0])
    ran = ws.verify(policy='signers = [{name = "Risk", key = "risk.pub", roles = ["approver"]}]')
    assert (ran.code, ran.json["evidence"][-1]["standing"]) == (code, "not-permitted")


def test_a_zipped_passport_verifies_with_the_clutter_that_the_folder_may_have(ws):
    ws.sign()
    ws.write("model/passport/.DS_Store", "finder")
    archive = shutil.make_archive(ws.root / "sent", "zip", ws.model, "passport")
    shutil.rmtree(ws.passport)
    assert ws.verify("--passport", archive).code == 0
