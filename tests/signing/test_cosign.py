"""Real cosign and sha256sum check a passport, with the commands that the manual gives."""

import subprocess

import pytest

from tests.signing.bundles import bundle_path, run, sign_as
from tests.signing.standins_sigstore import IDENTITY, ISSUER, chain_entry
from tests.signing.test_keys import openssl_key
from tests.support import tool

EMPTY_ROOT = {"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}


def cosign(ws, *flags, bundle=None, kind="urn:attest:passport:v1"):
    return run(
        "cosign",
        *["verify-blob-attestation", "--new-bundle-format", "--type", kind],
        *["--bundle", bundle or bundle_path(ws), *flags, ws.passport / "SHA256SUMS"],
        home=ws.root,
    )


def by_key(ws, public, root=EMPTY_ROOT):
    return [
        "--key",
        public,
        "--trusted-root",
        ws.write("root.json", root),
        "--insecure-ignore-tlog",
    ]


@pytest.mark.parametrize("kind", ["p256", "p384", "ed25519"])
def test_cosign_verifies_a_key_signed_passport(ws, kind):
    key, public = openssl_key(ws, kind)
    sign_as(ws, "--key", key)
    digest = ["--signature-digest-algorithm", "sha384"] if kind == "p384" else []
    ran = cosign(ws, *by_key(ws, public), *digest)
    assert ran.code == 0, ran.text
    assert cosign(ws, *by_key(ws, ws.pub)).code != 0


def test_cosign_and_sha256sum_together_notice_changed_weights(ws):
    def sha256sum(*args):
        return subprocess.run([tool("sha256sum"), *args], cwd=ws.model, capture_output=True)

    ws.sign()
    assert sha256sum("-c", "passport/SHA256SUMS").returncode == 0
    ws.write("model/model.safetensors", "other weights")
    assert sha256sum("-c", "passport/SHA256SUMS").returncode == 1
    ws.write("model/passport/SHA256SUMS", sha256sum("config.json", "model.safetensors").stdout)
    assert cosign(ws, *by_key(ws, ws.pub)).code != 0


def test_cosign_verifies_our_timestamp(ws, tsa):
    root = {**EMPTY_ROOT, "timestampAuthorities": [chain_entry(tsa.chain)]}
    flags = [*by_key(ws, ws.pub, root), "--use-signed-timestamps"]
    ws.sign("--tsa", tsa.url)
    ran = cosign(ws, *flags)
    assert ran.code == 0, ran.text
    ws.sign("--force")
    assert cosign(ws, *flags).code != 0


@pytest.mark.parametrize("sigstore", [1, 2], indirect=True, ids=["rekor1", "rekor2"])
def test_cosign_verifies_a_keyless_passport(ws, sigstore):
    sign_as(ws, *sigstore.signing())
    flags = ["--trusted-root", sigstore.root, "--use-signed-timestamps"]
    flags += ["--certificate-oidc-issuer", ISSUER, "--certificate-identity"]
    ran = cosign(ws, *flags, IDENTITY)
    assert ran.code == 0, ran.text
    assert cosign(ws, *flags, "other@example.com").code != 0
