"""A private key in a model is refused, in any form and under any name. Keys are made afresh."""

import base64
import gzip
import io
import json
import random
import tarfile
import textwrap
import zipfile
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

from attest.models.private_keys import holds_private_key
from tests.support import cli, safetensors

KEYS = {
    "ec": ec.generate_private_key(ec.SECP256R1()),
    "rsa": rsa.generate_private_key(65537, 2048),
    "ed25519": ed25519.Ed25519PrivateKey.generate(),
}
PLAIN, LOCKED = serialization.NoEncryption(), serialization.BestAvailableEncryption(b"password")
PEM = KEYS["ec"].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, PLAIN)
BEGIN, *_, END = PEM.decode().splitlines()
_NAME, _DAY = x509.Name.from_rfc4514_string("CN=test"), datetime(2027, 1, 1, tzinfo=UTC)
CERTIFICATE = x509.CertificateBuilder(_NAME, _NAME, KEYS["ec"].public_key(), 1, _DAY, _DAY).sign(
    KEYS["ec"], hashes.SHA256()
)


def zipped(data):
    with zipfile.ZipFile(output := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", data)
    return output.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(output := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("a")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return output.getvalue()


@pytest.mark.parametrize("kind", KEYS)
def test_every_form_of_a_key_is_found(kind):
    key = KEYS[kind]
    forms = [
        (Encoding.PEM, PrivateFormat.OpenSSH, PLAIN),
        *(
            (e, PrivateFormat.PKCS8, s)
            for e in (Encoding.PEM, Encoding.DER)
            for s in (PLAIN, LOCKED)
        ),
    ]
    if kind != "ed25519":
        old = PrivateFormat.TraditionalOpenSSL
        forms += [
            (Encoding.PEM, old, PLAIN),
            (Encoding.PEM, old, LOCKED),
            (Encoding.DER, old, PLAIN),
        ]
    for form in forms:
        data = key.private_bytes(*form)
        assert holds_private_key(data), form
        assert holds_private_key(base64.b64encode(data)), form
        if form[0] == Encoding.PEM:
            assert holds_private_key(json.dumps({"private_key": data.decode()}).encode()), form
    for lock in (PLAIN, LOCKED):
        assert holds_private_key(pkcs12.serialize_key_and_certificates(b"k", key, None, None, lock))


HELD = {
    "crlf": PEM.replace(b"\n", b"\r\n"),
    "one line": b"KEY=" + PEM.replace(b"\n", b" "),
    "yaml": b"key: |\n" + textwrap.indent(PEM.decode(), "  ").encode(),
    "comment": textwrap.indent(PEM.decode(), "# ").encode(),
    "notebook": json.dumps({"source": PEM.decode().splitlines(True)}, indent=1).encode(),
    "json in json": json.dumps(json.dumps({"private_key": PEM.decode()})).encode(),
    "utf-16": PEM.decode().encode("utf-16"),
    "after a certificate": CERTIFICATE.public_bytes(Encoding.PEM) + PEM,
    "kubernetes": b"data:\n  tls.key: " + base64.b64encode(PEM) + b"\n  other: x\n",
    "jwk": json.dumps({"kty": "EC", "x": "A" * 43, "d": "B" * 43}).encode(),
    "zip": zipped(PEM),
    "tar": tarred(PEM),
    "gzip": gzip.compress(PEM),
}
HARMLESS = {
    "public key": KEYS["rsa"]
    .public_key()
    .public_bytes(Encoding.PEM, serialization.PublicFormat.PKCS1),
    "public der": KEYS["rsa"]
    .public_key()
    .public_bytes(Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo),
    "certificate": CERTIFICATE.public_bytes(Encoding.PEM),
    "der certificate": CERTIFICATE.public_bytes(Encoding.DER),
    "trust store": pkcs12.serialize_key_and_certificates(None, None, None, [CERTIFICATE], PLAIN),
    "vocabulary": json.dumps({BEGIN: 1, "MIIE": 2, "MIGH" * 20: 3, END: 4}).encode(),
    "word list": "\n".join([BEGIN, *["Monday", "word"] * 40, END]).encode(),
    "manual": f"Paste it:\n{BEGIN}\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC...\n{END}".encode(),
    "code": f'pem = "{BEGIN}" + body + "{END}"'.encode(),
    "public jwk": json.dumps({"kty": "EC", "x": "A" * 43}).encode(),
    "weights": safetensors(),
    "empty": b"",
    "broken archive": zipped(b"text")[:-9],
}


@pytest.mark.parametrize("name", HELD)
def test_a_key_is_found_however_it_is_wrapped(name):
    assert holds_private_key(HELD[name])


@pytest.mark.parametrize("name", HARMLESS)
def test_what_only_resembles_a_key_is_no_alarm(name):
    assert not holds_private_key(HARMLESS[name])


def test_random_bytes_are_no_alarm():
    source = random.Random(0)
    starts = (b"\x30", b"\x30\x82", b"\x94\x20\x04", b"\xc5\x20\x04")
    assert not any(holds_private_key(s + source.randbytes(90)) for s in starts for _ in range(300))


def test_a_key_made_in_the_model_is_refused_and_nothing_is_written(ws, monkeypatch):
    monkeypatch.chdir(ws.model)
    assert cli("keygen", "--out", "release").code == 0
    before = sorted(ws.root.rglob("*"))
    ran = cli("sign", ".", "--key", "release.key", "--json")
    assert (ran.code, ran.codes) == (2, ["private-key-in-model"])
    assert "release.key" in ran.text and "release.pub" not in ran.text
    assert sorted(ws.root.rglob("*")) == before
    moved = (ws.model / "release.key").rename(ws.root / "moved.key")
    assert cli("sign", ".", "--key", moved).code == 0


@pytest.mark.parametrize("name", ["sub/.hidden", "weights.bin", "train.log"])
def test_any_key_is_refused_under_any_name(ws, name):
    # In the log, it straddles two of the parts in which a large text is read.
    before = b"step\n" * 216_250 if name == "train.log" else b""
    ws.write(f"model/{name}", before + PEM + before)
    assert name in ws.sign(expect=2).text
    ws.sign("--exclude", name)
