"""Keys in SoftHSM. The module reads its settings once, so all tests share one set of tokens."""

import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from attest.authentic import public_keys
from tests.signing.bundles import run, sign_as, statement
from tests.signing.test_keys import openssl_key
from tests.support import Workspace, cli, package, spawn, tool

PIN = "s3cr3t-pin"


class Tokens:
    def __init__(self, folder):
        prefix = Path(tool("softhsm2-util")).resolve().parent.parent
        self.module = next(prefix.glob("lib*/softhsm/libsofthsm2.so"))
        self.ws, self.public = Workspace(folder), {}
        (folder / "tokens").mkdir()
        self.conf = self.ws.write("softhsm2.conf", f"directories.tokendir = {folder}/tokens\n")
        for label in ("release keys", "spare"):
            self.util("--init-token", "--free", "--label", label, "--so-pin", "officer")
        for number, kind in enumerate(["p256", "p384", "ed25519", "p521", "rsa"], 1):
            key, self.public[kind] = openssl_key(self.ws, kind)
            self.add(key, kind, number)
        self.add(self.ws.key, "alone", 8, "--no-public-key")
        self.add(self.ws.key, "mismatched", 1, "--no-public-key", "--force")
        self.util("--import", self.ws.key, "--token", "spare", "--label", "only", "--id", "01")

    def util(self, *args):
        settings = {"home": self.ws.root, "SOFTHSM2_CONF": str(self.conf)}
        ran = run("softhsm2-util", *args, "--pin", PIN, **settings)
        assert ran.code == 0, ran.text

    def add(self, key, label, number, *flags):
        names = ["--token", "release keys", "--label", label, "--id", f"{number:02x}"]
        self.util("--import", key, *names, *flags)

    def uri(self, path="token=release%20keys;object=p256", query=f"&pin-value={PIN}"):
        return f"pkcs11:{path}?module-path={self.module}{query}"


@pytest.fixture(scope="module")
def hsm(tmp_path_factory):
    pkcs11 = package("pkcs11")
    tokens = Tokens(tmp_path_factory.mktemp("hsm"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOFTHSM2_CONF", str(tokens.conf))
        yield tokens
        pkcs11.unload(str(tokens.module))


def verifies(ws, public):
    return cli("verify", ws.model, "--key", public).code == 0


@pytest.mark.parametrize("kind", ["p256", "p384", "ed25519"])
def test_a_key_in_a_token_signs(ws, hsm, kind):
    ran = sign_as(ws, "--key", hsm.uri(f"token=release%20keys;object={kind};type=private"))
    assert verifies(ws, hsm.public[kind])
    assert PIN not in ran.text + str(statement(ws.passport / "passport.sigstore.json"))


def test_a_key_is_found_by_id_or_as_the_only_one(ws, hsm):
    sign_as(ws, "--key", hsm.uri("token=release%20keys;id=%02;model=SoftHSM%20v2"))
    assert verifies(ws, hsm.public["p384"])
    sign_as(ws, "--key", hsm.uri("token=spare"), "--force")
    assert verifies(ws, hsm.ws.pub)


def test_the_pin_may_come_from_a_file_or_the_environment(ws, hsm):
    assert "ATTEST_KEY_PASSWORD" in sign_as(ws, "--key", hsm.uri(query=""), expect=2).err
    source = ws.write("pin.txt", PIN + "\n")
    sign_as(ws, "--key", hsm.uri(query=f"&pin-source=file:{source}"))
    flags = ["--key", hsm.uri(query=""), "--force", "--oms"]
    ran = spawn("sign", ws.model, *flags, env={"ATTEST_KEY_PASSWORD": PIN})
    assert ran.code == 0 and (ws.model / "model.sig").exists()


def test_a_signature_that_the_public_key_does_not_verify_is_never_written(ws, hsm):
    ran = sign_as(ws, "--key", hsm.uri("token=release%20keys;object=mismatched"), expect=2)
    assert "does not verify" in ran.err and not ws.passport.exists()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("token=absent", "matches 0 tokens"),
        ("object=p256", "matches 2 tokens"),
        ("token=spare;serial=0", "matches 0 tokens"),
        ("token=release%20keys", "matches 7 private keys"),
        ("token=release%20keys;object=absent", "matches 0 private keys"),
        ("token=release%20keys;object=rsa", "unsupported type"),
        ("token=release%20keys;object=p521", "unsupported type"),
        ("token=release%20keys;object=alone", "no usable public key"),
        ("token=spare;type=public", "not name a private key"),
        ("token=spare;token=spare", "repeats"),
        ("tokn=spare", "RFC 7512"),
        ("token=%ff", "not UTF-8"),
    ],
)
def test_a_uri_that_does_not_name_one_usable_key_is_explained(ws, hsm, path, cause):
    ran = sign_as(ws, "--key", hsm.uri(path), expect=2)
    assert cause in ran.err and PIN not in ran.text


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        (f"&pin-value={PIN}-wrong", "refused the PIN"),
        (f";pin-value={PIN}", "runs into the next"),
        (f"&pin={PIN}", "RFC 7512"),
        (f"&pin-value=a&{PIN}", "RFC 7512"),
        (f"&pin-source={PIN}", "pin-source"),
        (f"&pin-source=x&pin-value={PIN}", "both"),
        (f".absent&pin-value={PIN}", "module failed"),
    ],
)
def test_no_mistake_shows_the_pin(ws, hsm, query, cause):
    ran = sign_as(ws, "--key", hsm.uri(query=query), "--json", expect=2)
    assert cause in ran.text and PIN not in ran.text


def test_a_uri_given_to_verify_or_without_a_module_is_not_shown(ws, hsm):
    for ran in (
        cli("verify", ws.model, "--key", hsm.uri()),
        cli("sign", ws.model, "--key", f"PKCS11:token=spare?pin-value={PIN}"),
    ):
        assert ran.code == 2 and "pkcs11: URI" in ran.err and PIN not in ran.text


def test_a_key_generated_in_the_token_that_wants_its_pin_for_each_use_signs(ws, hsm):
    import pkcs11
    from cryptography.hazmat.primitives.serialization import load_der_public_key
    from pkcs11.util.ec import encode_ec_public_key, encode_named_curve_parameters

    token = pkcs11.lib(str(hsm.module)).get_token(token_label="release keys")
    with token.open(rw=True, user_pin=PIN) as session:
        curve = {pkcs11.Attribute.EC_PARAMS: encode_named_curve_parameters("secp256r1")}
        pair = session.create_domain_parameters(
            pkcs11.KeyType.EC, curve, local=True
        ).generate_keypair(
            label="born here",
            store=True,
            private_template={pkcs11.Attribute.ALWAYS_AUTHENTICATE: True},
        )
        public = load_der_public_key(encode_ec_public_key(pair[0]))
    try:
        assert isinstance(public, ec.EllipticCurvePublicKey)
        sign_as(ws, "--key", hsm.uri("token=release%20keys;object=born%20here"))
        assert verifies(ws, ws.write("born.pub", public_keys.public_pem(public)))
    finally:
        with token.open(rw=True, user_pin=PIN) as session:
            for made in list(session.get_objects({pkcs11.Attribute.LABEL: "born here"})):
                made.destroy()


def test_without_the_extra_the_error_names_it(ws, monkeypatch):
    monkeypatch.setitem(sys.modules, "pkcs11", None)
    monkeypatch.delitem(sys.modules, "attest.signing.hsm", raising=False)
    monkeypatch.delattr("attest.signing.hsm", raising=False)
    ran = sign_as(ws, "--key", "pkcs11:token=a?module-path=/absent.so", "--json", expect=2)
    assert ran.codes == ["missing-dependency"] and "[pkcs11]" in ran.text
