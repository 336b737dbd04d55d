"""`hashivault://` against a real Vault on loopback."""

import base64
import json
import os
import re
import subprocess
import time

import pytest

from attest import InputError
from attest.signing.choosing import open_key
from tests.signing.bundles import run, sign_as
from tests.signing.standins import Service
from tests.signing.test_cosign import by_key, cosign
from tests.support import ROOT, cli, package, reserve_port, tool

TOKEN = "dummy-root-token"
TYPES = ("ecdsa-p256", "ecdsa-p384", "ed25519")


def free_address():
    """Vault also takes the next port."""
    while True:
        port = reserve_port()
        if reserve_port(port + 1) == port + 1:
            return f"127.0.0.1:{port}"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    hvac, home = package("hvac"), tmp_path_factory.mktemp("vault")
    address = free_address()
    argv = [tool("vault"), "server", "-dev", "-dev-no-store-token"]
    argv += [f"-dev-root-token-id={TOKEN}", f"-dev-listen-address={address}"]
    env, log = {"HOME": str(home), "PATH": os.environ["PATH"]}, home / "log"
    with log.open("w") as out, subprocess.Popen(argv, env=env, stdout=out, stderr=out) as process:
        try:
            deadline = time.monotonic() + 120
            while "Root Token" not in log.read_text():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.1)
            client = hvac.Client(f"http://{address}", TOKEN)
            client.sys.enable_secrets_engine("transit")
            for kind in (*TYPES, "ecdsa-p521", "aes256-gcm96"):
                client.secrets.transit.create_key(kind, key_type=kind)
            yield client
        finally:
            process.kill()


@pytest.fixture
def vault(server, monkeypatch, tmp_path):
    for name in ("VAULT_NAMESPACE", "TRANSIT_SECRET_ENGINE_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("VAULT_ADDR", server.url)
    monkeypatch.setenv("VAULT_TOKEN", TOKEN)
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *args: None)
    return server


def public_file(ws, uri):
    ran = cli("pubkey", uri)
    assert ran.code == 0, ran.text
    return ws.write("vault.pub", ran.out)


@pytest.mark.parametrize("kind", TYPES)
def test_attest_and_cosign_accept_a_vault_signed_passport(ws, vault, kind):
    uri = f"hashivault://{kind}"
    sign_as(ws, "--key", uri)
    public = public_file(ws, uri)
    assert run("cosign", "public-key", "--key", uri, home=ws.root).out == public.read_text()
    assert cli("verify", ws.model, "--key", public).code == 0
    digest = ["--signature-digest-algorithm", "sha384"] if kind == "ecdsa-p384" else []
    ran = cosign(ws, *by_key(ws, public), *digest)
    assert ran.code == 0, ran.text
    assert ws.verify().codes == ["signer-untrusted"]


def test_every_command_that_signs_takes_the_uri_with_the_documented_rights(ws, vault, monkeypatch):
    uri = "hashivault://release"
    vault.secrets.transit.create_key("release", key_type="ecdsa-p256")
    (rights,) = re.findall(
        "```hcl\n(.*?)```", (ROOT / "docs/reference/services.md").read_text(), re.S
    )
    vault.sys.create_or_update_policy("signer", rights)
    token = vault.auth.token.create(policies=["signer"])["auth"]["client_token"]
    monkeypatch.delenv("VAULT_TOKEN")
    ws.write(".vault-token", token + "\n")
    ws.pub = public_file(ws, uri)
    sign_as(ws, "--key", uri, "--oms")
    ws.endorse("--sign-off", "Risk", "--role", "Risk", "--scope", "All", key=uri)
    receipt, plan = ws.root / "receipt.json", ws.root / "plan.toml"
    ran = ws.verify("--receipt", receipt, "--receipt-key", uri)
    assert ran.code == 0 and receipt.exists()
    assert ran.json["endorsements"][0]["signer"] == ran.json["signer"]
    assert cli("plan", "init", "--class", "answer-checked-rl", "--out", plan).code == 0
    approved = cli("plan", "approve", plan, "--key", uri, "--out", ws.root / "approved.json")
    assert approved.code == 0 and ran.json["signer"]["key"][:16] in approved.out
    assert "permission denied" in cli("pubkey", "hashivault://ed25519").err


@pytest.mark.parametrize("kind", TYPES)
def test_the_manuals_policy_and_a_denials_fix_grant_what_signing_needs(vault, monkeypatch, kind):
    def sign_under(rules):
        vault.sys.create_or_update_policy("least", rules)
        token = vault.auth.token.create(policies=["least"])["auth"]["client_token"]
        monkeypatch.setenv("VAULT_TOKEN", token)
        return open_key(f"hashivault://{kind}").sign_message(b"a statement")

    manual = (
        (ROOT / "docs/reference/services.md").read_text().partition("```hcl")[2].partition("```")[0]
    )
    assert sign_under(manual.replace("release", kind))
    rules = 'path "nothing" { capabilities = ["read"] }'
    for _ in ("read", "update"):
        with pytest.raises(InputError) as denied:
            sign_under(rules)
        right, path = re.search(r"may (\w+) (\S+)\.", denied.value.reasons[0].remedy).groups()
        rules += f'\npath "{path}" {{ capabilities = ["{right}"] }}'
    assert sign_under(rules)


def test_a_rotation_while_hashing_changes_nothing_and_a_retired_version_stops(vault, monkeypatch):
    vault.sys.enable_secrets_engine("transit", path="teams/ml")
    transit, at = vault.secrets.transit, {"mount_point": "teams/ml"}
    transit.create_key("turning", key_type="ecdsa-p256", **at)
    monkeypatch.setenv("TRANSIT_SECRET_ENGINE_PATH", "/teams/ml/")
    key = open_key("hashivault://turning")
    transit.rotate_key("turning", **at)
    assert key.sign_message(bytes(2_000_000))  # Vault would refuse that much, were it sent.
    assert open_key("hashivault://turning").public_key != key.public_key
    transit.update_key_configuration("turning", min_encryption_version=2, **at)
    with pytest.raises(InputError, match="Vault did not sign"):
        key.sign_message(b"a statement")


@pytest.mark.parametrize(
    ("name", "env", "cause"),
    [
        ("absent", {}, "has no key absent"),
        ("ecdsa-p521", {}, "unsupported type"),
        ("aes256-gcm96", {}, "unsupported type"),
        ("ed25519", {"TRANSIT_SECRET_ENGINE_PATH": "other"}, "under other/"),
        ("ed25519", {"VAULT_TOKEN": "hunter2"}, "permission denied"),
        ("ed25519", {"VAULT_TOKEN": "hunter2\nmore"}, "not one line"),
        ("ed25519", {"VAULT_ADDR": ""}, "needs VAULT_ADDR"),
        ("ed25519", {"VAULT_ADDR": "no address"}, "Check VAULT_ADDR"),
    ],
)
def test_a_refusal_is_explained(ws, vault, monkeypatch, name, env, cause):
    for variable, value in env.items():
        monkeypatch.setenv(variable, value)
    ran = sign_as(ws, "--key", f"hashivault://{name}", expect=2)
    assert cause in ran.err and "hunter2" not in ran.text and TOKEN not in ran.text
    assert not ws.passport.exists()


class Relay(Service):
    """Stands between attest and Vault, to see what is sent and to be busy."""

    def __init__(self, vault):
        self.vault = vault
        super().__init__()

    def answer(self, call):
        path = call.path.removeprefix("/v1/")
        if call.body:
            return 200, self.vault.write_data(path, data=json.loads(call.body))
        return 200, self.vault.read(path)


def test_only_a_digest_is_sent_and_a_busy_vault_is_asked_again(ws, vault, monkeypatch):
    with Relay(vault) as relay:
        monkeypatch.setenv("VAULT_ADDR", relay.url)
        monkeypatch.setenv("VAULT_NAMESPACE", "ml")
        key = open_key("hashivault://ecdsa-p256")
        relay.refusals = [(429, None), (503, None)]
        key.sign_message(b"a statement")
        assert len(base64.b64decode(json.loads(relay.calls[-1].body)["input"])) == 32
        assert relay.calls[-1].headers["X-Vault-Namespace"] == "ml"
        for relay.fault in (503, "drop", "garbage"):
            ran = sign_as(ws, "--key", "hashivault://ecdsa-p256", "--json", expect=2)
            assert ran.codes == ["service-failed"]
