"""Keys that are not in a file of their own: variables, pipes, text, and a caller's own signer."""

import base64
import hashlib
import os
from contextlib import contextmanager

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils

import attest
from attest.authentic import public_keys
from attest.authentic.trusted import Trust, TrustOptions
from attest.disk.settings import load_policy
from attest.signing.choosing import open_key
from tests.signing.bundles import sign_as
from tests.signing.standins import new_key
from tests.signing.test_keys import PASSWORD, openssl, openssl_key
from tests.support import cli, scan


@contextmanager
def pipe(data):
    """What a shell's `<(…)` gives."""
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    yield f"/dev/fd/{reading}"
    os.close(reading)


def sign(ws, key, **more):
    evidence = ws.evidence(scan())
    return attest.sign(ws.model, key=key, evidence=evidence, no_reward_training=True, **more)


def test_keys_come_from_the_environment(ws, monkeypatch):
    monkeypatch.setenv("PRIVATE", ws.key.read_text().replace("\n", "\r\n  ").strip())
    monkeypatch.setenv("PUBLIC", ws.pub.read_text())
    sign_as(ws, "--key", "env://PRIVATE")
    assert cli("verify", ws.model, "--key", "env://PUBLIC").code == 0
    assert cli("pubkey", "env://PRIVATE").out == ws.pub.read_text()


def test_verify_takes_a_public_key_object_and_no_other_object(ws):
    private, other = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    sign(ws, private)
    for key in (private.public_key(), [ws.pub, private.public_key()]):
        assert attest.verify(ws.model, key=key).decision == "allowed"
    with pytest.raises(attest.NotAuthentic):
        attest.verify(ws.model, key=other.public_key())
    for key in (private, 7):
        with pytest.raises(attest.InputError, match="not a public key"):
            attest.verify(ws.model, key=key)


def test_a_key_that_was_mangled_on_its_way_is_refused_with_the_cause(ws, monkeypatch):
    for path, use in (
        (ws.key, lambda key: sign(ws, key)),
        (ws.pub, lambda key: attest.verify(ws.model, key=key)),
    ):
        pem = path.read_text()
        for cause, text in {
            "in base64": base64.b64encode(pem.encode()).decode(),
            "in place of each line break": pem.replace("\n", "\\n"),
            "BEGIN and END": "".join(pem.splitlines()[1:-1]),
        }.items():
            monkeypatch.setenv("KEY", text)
            with pytest.raises(attest.InputError, match=cause) as refusal:
                use("env://KEY")
            assert text[40:60] not in str(refusal.value)
        with pipe(b"") as empty, pytest.raises(attest.InputError, match="is empty"):
            use(empty)


def test_keys_come_from_pipes_which_are_read_once(ws):
    with pipe(ws.key.read_bytes()) as private, pipe(ws.pub.read_bytes()) as public:
        sign_as(ws, "--key", private)
        assert cli("verify", ws.model, "--key", public).code == 0
    with pipe(ws.pub.read_bytes()) as public:
        options = TrustOptions(keys=[public])
        assert all(Trust(options, load_policy(None).signers).has_role("release") for _ in range(2))


def test_an_empty_or_endless_source_is_refused(ws):
    with pipe(b"") as nothing:
        assert "is empty" in sign_as(ws, "--key", nothing, expect=2).err
    assert sign_as(ws, "--key", "/dev/zero", "--json", expect=2).codes == ["limit-exceeded"]


@pytest.mark.parametrize("form", [str, str.encode])
def test_python_takes_pem_and_passwords_as_text_or_bytes(ws, form):
    key, public = openssl_key(ws, "p384", encrypted=True)
    sign(ws, form(key.read_text()), password=form(PASSWORD))
    assert attest.verify(ws.model, key=[form(public.read_text())]).decision == "allowed"
    with pytest.raises(attest.NotAuthentic):
        attest.verify(ws.model, key=ws.pub.read_text())


@pytest.mark.parametrize("given", [None, "", "wrong"])
@pytest.mark.parametrize("scheme", [[], ["-scrypt"]])
def test_a_key_encrypted_with_an_empty_password_signs(ws, monkeypatch, given, scheme):
    key = ws.root / "empty.key"
    openssl(ws, "pkcs8", "-topk8", *scheme, "-in", ws.key, "-out", key, "-passout", "pass:")
    assert "ENCRYPTED" in key.read_text()
    if given is not None:
        monkeypatch.setenv("ATTEST_KEY_PASSWORD", given)
    sign_as(ws, "--key", key, expect=2 if given else 0)
    assert given or ws.verify().code == 0


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("env://UNSET_IN_TESTS", "env://UNSET_IN_TESTS is empty or not set"),
        ("env://{pem}", "variable's name"),
        ("env://{secret}==", "variable's name"),
        ("env://FLAT", "env://FLAT is damaged"),
        ("{pem}", "env://NAME"),
        ("k8s://{secret}", "awskms, azurekms, env, gcpkms, hashivault, pkcs11"),
        ("hashivault://me:{secret}@vault/key", "hashivault://KEY"),
        ("awskms://me:{secret}@kms/key", "three slashes"),
        ("gcpkms://{secret}", "keyRings"),
        ("azurekms://me:{secret}@vault/key", "vault.azure.net"),
    ],
)
def test_a_key_that_cannot_be_used_is_explained_and_never_shown(ws, monkeypatch, key, cause):
    pem = ws.key.read_text()
    secret = pem.splitlines()[2]
    monkeypatch.setenv("FLAT", pem[:-40])
    key = key.format(pem=pem, secret=secret)
    receipt = ["--receipt", ws.root / "receipt.json", "--receipt-key", key]
    for ran in (sign_as(ws, "--key", key, expect=2), cli("pubkey", key), ws.verify(*receipt)):
        assert ran.code == 2 and cause in ran.text and secret not in ran.text, ran.text


def test_verifying_asks_no_key_service(ws):
    ran = cli("verify", ws.model, "--key", "hashivault://release")
    assert ran.code == 2 and "attest pubkey" in ran.err


@pytest.mark.parametrize("kind", ["p256", "p384", "ed25519"])
def test_pubkey_prints_what_openssl_does(ws, monkeypatch, kind):
    monkeypatch.setenv("ATTEST_KEY_PASSWORD", PASSWORD)
    key, public = openssl_key(ws, kind, encrypted=True)
    ran = cli("pubkey", key)
    assert ran.out == cli("pubkey", public).out == public.read_text()
    assert hashlib.sha256(public.read_bytes()).hexdigest() in ran.err


def prehashed(key):
    return lambda digest: key.sign(digest, ec.ECDSA(utils.Prehashed(hashes.SHA256())))


@pytest.mark.parametrize("form", ["der", "r-and-s", "ed25519", "object"])
def test_a_caller_signs_with_its_own_signer(ws, form):
    key = ed25519.Ed25519PrivateKey.generate() if form == "ed25519" else new_key()
    pem = public_keys.public_pem(key.public_key())

    def halves(digest):
        return b"".join(n.to_bytes(32) for n in utils.decode_dss_signature(prehashed(key)(digest)))

    signs = {"der": prehashed(key), "r-and-s": halves, "ed25519": key.sign}
    signed = sign(ws, attest.SigningKey(pem, signs[form]) if form in signs else key)
    assert attest.verify(ws.model, key=pem).passport_digest == signed.passport_digest


@pytest.mark.parametrize("fault", ["other-key", "hashes-again", "nothing", "text", "zeros"])
def test_a_signature_that_does_not_hold_is_never_written(ws, fault):
    key = new_key()
    signs = {
        "other-key": prehashed(new_key()),
        "hashes-again": lambda digest: key.sign(digest, ec.ECDSA(hashes.SHA256())),
        "nothing": lambda digest: None,
        "text": lambda digest: prehashed(key)(digest).hex(),
        "zeros": lambda digest: bytes(64),
    }
    with pytest.raises(attest.InputError, match="does not verify"):
        sign(ws, attest.SigningKey(key.public_key(), signs[fault]))
    assert not ws.passport.exists()


def test_what_cannot_sign_is_refused(ws):
    for key in (object(), new_key().public_key(), ec.generate_private_key(ec.SECP521R1())):
        with pytest.raises(attest.InputError, match="P-256, P-384 or Ed25519"):
            sign(ws, key)


def test_a_key_signs_the_digest_of_anything(ws):
    key = open_key(ws.key)
    signature = key.sign_digest(hashlib.sha256(b"a document").digest())
    key.public_key.verify(signature, b"a document", ec.ECDSA(hashes.SHA256()))
    with pytest.raises(attest.InputError, match="Hash with SHA-256"):
        key.sign_digest(bytes(48))
    with pytest.raises(attest.InputError, match="cannot sign a digest"):
        open_key(ed25519.Ed25519PrivateKey.generate()).sign_digest(bytes(32))
