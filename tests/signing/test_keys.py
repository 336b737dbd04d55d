import base64
import hashlib
import json
import stat

import pytest

from attest.authentic import public_keys
from attest.authentic.bundle import pre_authentication_encoding
from attest.signing import key_file
from tests.signing.bundles import b64, bundle_path, editing, read, run, sign_as
from tests.support import cli

GENERATE = {
    "p256": ["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256"],
    "p384": ["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-384"],
    "p521": ["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-521"],
    "k256": ["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:secp256k1"],
    "ed25519": ["-algorithm", "ED25519"],
    "ed448": ["-algorithm", "ED448"],
    "x25519": ["-algorithm", "X25519"],
    "rsa": ["-algorithm", "RSA"],
}
PASSWORD = "pass wörd"


def openssl(ws, *args):
    ran = run("openssl", *args, home=ws.root)
    assert ran.code == 0, ran.text


def openssl_key(ws, kind, sec1=False, encrypted=False):
    plain, key, public = (ws.root / f"{kind}.{end}" for end in ("plain", "key", "pub"))
    openssl(ws, "genpkey", *GENERATE[kind], "-out", plain)
    openssl(ws, "pkey", "-in", plain, "-pubout", "-out", public)
    cipher = ["-aes256", "-passout", f"pass:{PASSWORD}"] if encrypted else []
    openssl(ws, "ec" if sec1 else "pkey", "-in", plain, "-out", key, *cipher)
    return key, public


def verify(ws, *public_keys):
    flags = [flag for key in public_keys for flag in ("--key", key)]
    return cli("verify", ws.model, "--json", *flags)


@pytest.mark.parametrize("encrypted", [False, True])
@pytest.mark.parametrize(
    ("kind", "sec1"),
    [("p256", False), ("p256", True), ("p384", False), ("p384", True), ("ed25519", False)],
)
def test_keys_load_as_openssl_writes_them(ws, monkeypatch, kind, sec1, encrypted):
    monkeypatch.setenv("ATTEST_KEY_PASSWORD", PASSWORD)
    key, public = openssl_key(ws, kind, sec1, encrypted)
    assert ("BEGIN EC PRIVATE" in key.read_text()) == sec1
    sign_as(ws, "--key", key)
    ran = verify(ws, public)
    assert ran.code == 0
    assert ran.json["signer"]["key"] == hashlib.sha256(public.read_bytes()).hexdigest()


def test_a_key_with_its_parameters_block_and_a_compressed_public_key_load(ws):
    key, public = ws.root / "k.pem", ws.root / "k.pub"
    openssl(ws, "ecparam", "-genkey", "-name", "prime256v1", "-out", key)
    openssl(ws, "ec", "-in", key, "-pubout", "-conv_form", "compressed", "-out", public)
    sign_as(ws, "--key", key)
    assert verify(ws, public).code == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_keys_saved_on_windows_load(ws, encoding):
    for path in (ws.key, ws.pub):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    ws.sign()
    assert ws.verify().code == 0


@pytest.mark.parametrize("kind", ["rsa", "p521", "k256", "ed448", "x25519"])
def test_another_key_type_is_refused_with_the_types_that_work(ws, kind):
    key, public = openssl_key(ws, kind)
    for ran in (sign_as(ws, "--key", key, expect=2), cli("verify", ws.model, "--key", public)):
        assert ran.code == 2
        assert "unsupported type" in ran.err and "P-256, P-384 or Ed25519" in ran.err


def test_the_wrong_half_of_a_pair_is_explained(ws):
    assert "is a public key" in sign_as(ws, "--key", ws.pub, expect=2).err
    ran = cli("verify", ws.model, "--key", ws.key)
    assert ran.code == 2 and "is a private key" in ran.err


@pytest.mark.parametrize("sec1", [False, True])
def test_a_missing_or_wrong_password_is_explained(ws, monkeypatch, sec1):
    key, _ = openssl_key(ws, "p256", sec1, encrypted=True)
    ran = sign_as(ws, "--key", key, expect=2)
    assert "needs a password" in ran.err and "ATTEST_KEY_PASSWORD" in ran.err
    for wrong in ("hunter2", ""):
        monkeypatch.setenv("ATTEST_KEY_PASSWORD", wrong)
        ran = sign_as(ws, "--key", key, expect=2)
        assert "is wrong" in ran.err and "hunter2" not in ran.text


def test_a_password_is_asked_for_only_when_the_key_needs_one(ws):
    key, public = openssl_key(ws, "p256", encrypted=True)
    assert key_file.load_private_key(
        key, lambda: PASSWORD
    ).public_key() == public_keys.parse_public_key(*public_keys.read_pem(public))
    key_file.load_private_key(ws.key, lambda: pytest.fail("asked"))


@pytest.mark.parametrize("content", [b"", b"\x30\x82\xff\xfe", b"text", "truncated"])
def test_a_file_that_is_no_key_is_named(ws, content):
    path = ws.write("bad.key", ws.key.read_text()[:90] if content == "truncated" else content)
    assert "bad.key" in sign_as(ws, "--key", path, expect=2).err
    ran = verify(ws, path)
    assert ran.code == 2 and "bad.key" in ran.text


def test_any_one_of_several_keys_may_match(ws):
    ws.sign()
    others = [openssl_key(ws, kind)[1] for kind in ("ed25519", "p256")]
    assert verify(ws, others[0], ws.pub, others[1]).code == 0
    ran = verify(ws, *others)
    assert (ran.code, ran.codes) == (3, ["signer-untrusted"])


def test_keygen_writes_a_private_pkcs8_file_and_never_overwrites(ws):
    key, public = ws.root / "new/my.team.key", ws.root / "new/my.team.pub"
    ran = cli("keygen", "--out", ws.root / "new/my.team")
    assert ran.code == 0 and hashlib.sha256(public.read_bytes()).hexdigest() in ran.out
    assert stat.S_IMODE(key.stat().st_mode) == 0o600 and "BEGIN PRIVATE KEY" in key.read_text()
    assert run("openssl", "pkey", "-in", key, "-pubout", home=ws.root).out == public.read_text()
    before = public.read_bytes()
    key.unlink()
    assert cli("keygen", "--out", ws.root / "new/my.team").code == 2
    assert public.read_bytes() == before and not key.exists()


def test_keygen_encrypts_only_when_asked_and_with_a_password(ws, monkeypatch):
    assert cli("keygen", "--out", ws.root / "a", "--encrypt").code == 2
    monkeypatch.setenv("ATTEST_KEY_PASSWORD", "")
    assert cli("keygen", "--out", ws.root / "a", "--encrypt").code == 2
    monkeypatch.setenv("ATTEST_KEY_PASSWORD", PASSWORD)
    assert cli("keygen", "--out", ws.root / "a", "--encrypt").code == 0
    assert cli("keygen", "--out", ws.root / "b").code == 0
    assert "BEGIN ENCRYPTED PRIVATE KEY" in (ws.root / "a.key").read_text()
    assert "BEGIN PRIVATE KEY" in (ws.root / "b.key").read_text()
    openssl(ws, "pkey", "-in", ws.root / "a.key", "-passin", f"pass:{PASSWORD}", "-noout")


def cosign_key(ws, password):
    prefix = ["--output-key-prefix", ws.root / "cosign"]
    ran = run("cosign", "generate-key-pair", *prefix, home=ws.root, COSIGN_PASSWORD=password)
    assert ran.code == 0, ran.text
    return ws.root / "cosign.key", ws.root / "cosign.pub"


def test_a_key_from_cosign_signs(ws, monkeypatch):
    key, public = cosign_key(ws, PASSWORD)
    assert "needs a password" in sign_as(ws, "--key", key, expect=2).err
    monkeypatch.setenv("ATTEST_KEY_PASSWORD", "hunter2")
    assert "is wrong" in sign_as(ws, "--key", key, expect=2).err
    monkeypatch.setenv("ATTEST_KEY_PASSWORD", PASSWORD)
    sign_as(ws, "--key", key)
    assert verify(ws, public).code == 0


def test_a_cosign_key_with_an_empty_password_needs_none(ws):
    key, public = cosign_key(ws, "")
    sign_as(ws, "--key", key)
    assert verify(ws, public).code == 0


@pytest.mark.parametrize(
    ("params", "code"),
    [
        ({"N": 2**30}, "limit-exceeded"),
        ({"p": 10**6}, "limit-exceeded"),
        ({"N": 1000}, "bad-input"),
        ({"N": "8"}, "bad-input"),
        ({"r": -1}, "bad-input"),
    ],
)
def test_a_cosign_key_cannot_ask_for_unbounded_work(ws, params, code):
    kdf = {"name": "scrypt", "params": {"N": 65536, "r": 8, "p": 1, **params}, "salt": b64(b"s")}
    cipher = {"name": "nacl/secretbox", "nonce": b64(bytes(24))}
    body = b64(json.dumps({"kdf": kdf, "cipher": cipher, "ciphertext": b64(bytes(64))}).encode())
    label = "ENCRYPTED SIGSTORE PRIVATE KEY"
    key = ws.write("c.key", f"-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
    assert sign_as(ws, "--key", key, "--json", expect=2).codes == [code]


EDITS = {
    "payload": lambda bundle, envelope: envelope.update(payload=b64(b"{}")),
    "signature": lambda bundle, envelope: envelope.update(signatures=[{"sig": b64(b"x")}]),
    "no-signature": lambda bundle, envelope: envelope.update(signatures=[]),
    "two-signatures": lambda bundle, envelope: envelope["signatures"].extend(
        envelope["signatures"]
    ),
    "type": lambda bundle, envelope: envelope.update(payloadType="text/plain"),
    "surrogate": lambda bundle, envelope: envelope.update(payloadType="\ud800"),
    "not-base64": lambda bundle, envelope: envelope.update(payload=envelope["payload"] + "!"),
    "media-type": lambda bundle, envelope: bundle.update(mediaType=[]),
    "extra-field": lambda bundle, envelope: bundle.update(dsse_envelope=envelope),
    "hint": lambda bundle, envelope: bundle["verificationMaterial"]["publicKey"].update(hint="0"),
    "no-key": lambda bundle, envelope: bundle.update(verificationMaterial={}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_bundle_is_not_authentic(ws, edit):
    sign_as(ws, "--key", ws.key)
    with editing(bundle_path(ws)) as bundle:
        EDITS[edit](bundle, bundle["dsseEnvelope"])
    ran = ws.verify()
    assert (ran.code, ran.codes) == (3, ["signature-invalid"])


def test_a_passport_signed_as_another_payload_type_is_no_passport(ws):
    sign_as(ws, "--key", ws.key)
    payload = base64.b64decode(read(bundle_path(ws))["dsseEnvelope"]["payload"])
    message = pre_authentication_encoding(payload, "text/plain")
    signatures = [{"sig": b64(key_file.open_key(ws.key, None).sign_message(message))}]
    with editing(bundle_path(ws)) as bundle:
        bundle["dsseEnvelope"].update(payloadType="text/plain", signatures=signatures)
    assert ws.verify().codes == ["not-a-passport"]
