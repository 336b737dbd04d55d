"""The DSSE cases of sigstore-conformance, which the public services and others' tools made."""

import json

from tests.support import cli, shared

IDENTITY = (
    "https://github.com/sigstore-conformance/extremely-dangerous-public-oidc-beacon"
    "/.github/workflows/extremely-dangerous-oidc-beacon.yml@refs/heads/main"
)
ISSUER = "https://token.actions.githubusercontent.com"


def verify(case, identity=IDENTITY, issuer=ISSUER):
    root = case / "trusted_root.json"
    flags = ["--trusted-root", root] if root.exists() else []
    flags += ["--identity", identity, "--issuer", issuer, "--json"]
    return cli("verify", "--skip-model", "--passport", case / "bundle.sigstore.json", *flags)


def test_each_case_ends_as_recorded():
    folder = shared("vectors/sigstore-dsse")
    results = json.loads((folder / "results.json").read_text())
    assert len(results) >= 14
    for name, recorded in results.items():
        ran, outcome = verify(folder / name), recorded["sigstore_python_4.6.0"]
        assert ran.code == 3, name
        if outcome == "accept":
            assert recorded["expected"] == "accept"
            assert "signed, but not a passport" in ran.text, name
        else:
            assert ran.codes == ["keyless-invalid"], name
            assert outcome.partition(": ")[2][:40] in ran.text, name


def test_a_valid_case_is_refused_for_another_identity_or_issuer():
    case = shared("vectors/sigstore-dsse/happy-path-intoto-in-dsse-v3")
    assert verify(case, identity=IDENTITY + "2").codes == ["signer-untrusted"]
    assert verify(case, issuer="https://login.example.com").codes == ["signer-untrusted"]
