import base64
import io
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from attest import NotAuthentic
from attest.authentic import keyless
from attest.authentic.bundle import parse_bundle
from attest.core.formats.identity import Signer
from attest.signing.choosing import SigningOptions, open_signer
from tests.signing.bundles import b64, bundle_path, editing, read, sign_as, timestamp_list
from tests.signing.standins import DER, new_key
from tests.signing.standins_sigstore import IDENTITY, ISSUER, Sigstore, token
from tests.support import cli

both_logs = pytest.mark.parametrize("sigstore", [1, 2], indirect=True, ids=["rekor1", "rekor2"])
WORKFLOW = "https://github.com/example/models/.github/workflows/release.yml@refs/heads/main"
GITHUB = "https://token.actions.githubusercontent.com"


def verify(ws, *flags):
    return cli("verify", ws.model, "--json", *flags)


def without_token(sigstore):
    return ["--sigstore", "--trust-config", sigstore.config]


@pytest.fixture
def github(sigstore, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", sigstore.issuer.url + "/runner")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "runner")
    return sigstore.issuer.tokens


@both_logs
def test_a_keyless_passport_verifies_with_the_services_gone(ws, sigstore):
    before = datetime.now(UTC).replace(microsecond=0)
    signed = sign_as(ws, *sigstore.signing(), "--json")
    assert signed.json["signer"]["identity"] == IDENTITY
    assert "transparency log" in signed.err
    sigstore.close()
    policy = ws.write("policy.toml", "require_timestamp = true")
    ran = verify(ws, *sigstore.trusting(), "--policy", policy)
    assert ran.code == 0, ran.text
    assert (ran.json["signer"]["identity"], ran.json["signer"]["issuer"]) == (IDENTITY, ISSUER)
    assert before <= datetime.fromisoformat(ran.json["time"]["proven"]) <= datetime.now(UTC)


def test_a_retired_identity_signs_nothing_new(ws, sigstore):
    sign_as(ws, *sigstore.signing())
    entry = f'name = "CI"\nidentity = "{IDENTITY}"\nissuer = "{ISSUER}"\nroles = ["release"]\n'
    for year, codes in ((2020, ["key-retired"]), (2999, [])):
        policy = ws.write("policy.toml", f"[[signers]]\n{entry}retired = {year}-01-01")
        assert verify(ws, *sigstore.trusting(), "--policy", policy).codes == codes


@both_logs
def test_only_the_first_log_version_is_sent_the_statement(ws, sigstore):
    sign_as(ws, *sigstore.signing())
    (call,) = sigstore.rekor.calls
    payload = read(bundle_path(ws))["dsseEnvelope"]["payload"].encode()
    assert (payload in call.body) == call.path.startswith("/api/v1/")


@pytest.mark.parametrize(
    ("identity", "issuer"),
    [
        ("other@example.com", ISSUER),
        (IDENTITY, "https://other.example.com"),
        (IDENTITY.upper(), ISSUER),
        (IDENTITY[:-1], ISSUER),
        (".*", ISSUER),
        ("*", "*"),
        (IDENTITY, ISSUER + "/"),
    ],
)
def test_identity_and_issuer_must_both_match_exactly(ws, sigstore, identity, issuer):
    sign_as(ws, *sigstore.signing())
    ran = verify(ws, *sigstore.trusting(identity, issuer))
    assert (ran.code, ran.codes) == (3, ["signer-untrusted"])
    bundle = parse_bundle(bundle_path(ws).read_bytes(), "bundle")
    with pytest.raises(NotAuthentic, match="its certificate names"):
        keyless.verify(bundle, Signer(identity=identity, issuer=issuer), sigstore.root)


def test_identities_are_not_mixed_with_each_others_issuers(ws, sigstore):
    sign_as(ws, *sigstore.signing())
    flags = [*sigstore.trusting(issuer=GITHUB), "--identity", WORKFLOW, "--issuer", ISSUER]
    assert verify(ws, *flags).codes == ["signer-untrusted"]


@pytest.mark.parametrize(
    "flags",
    [[], ["--identity", IDENTITY], ["--issuer", ISSUER], ["--identity", "", "--issuer", ISSUER]],
)
def test_any_identity_is_never_accepted(ws, sigstore, flags):
    sign_as(ws, *sigstore.signing())
    assert verify(ws, "--trusted-root", sigstore.root, *flags).code == 2


def test_the_same_identity_from_another_sigstore_is_refused(ws, sigstore):
    with Sigstore(ws.root / "other") as other:
        sign_as(ws, *other.signing())
    for flags in (sigstore.trusting(), ["--identity", IDENTITY, "--issuer", ISSUER]):
        ran = verify(ws, *flags)
        assert (ran.code, ran.codes) == (3, ["keyless-invalid"])
        assert "no authority in the trusted root" in ran.text


@both_logs
@pytest.mark.parametrize("part", ["payload", "certificate", "entry", "no-entry", "proof"])
def test_an_edited_keyless_bundle_is_refused(ws, sigstore, part):
    sign_as(ws, *sigstore.signing(), "--version", "other")
    other = read(bundle_path(ws))
    sign_as(ws, *sigstore.signing(), "--force")
    with editing(bundle_path(ws)) as bundle:
        material = bundle["verificationMaterial"]
        if part == "payload":
            bundle["dsseEnvelope"]["payload"] = other["dsseEnvelope"]["payload"]
        elif part == "certificate":
            material["certificate"] = other["verificationMaterial"]["certificate"]
        elif part == "proof":
            material["tlogEntries"][0]["inclusionProof"]["hashes"] = [b64(bytes(32))]
        else:
            material["tlogEntries"] = other["verificationMaterial"]["tlogEntries"] * (
                part == "entry"
            )
    ran = verify(ws, *sigstore.trusting())
    assert (ran.code, ran.codes) == (3, ["keyless-invalid"])


@both_logs
def test_a_backdated_log_time_is_never_reported_as_proven(ws, sigstore):
    sign_as(ws, *sigstore.signing())
    proven = verify(ws, *sigstore.trusting()).json["time"]["proven"]
    with editing(bundle_path(ws)) as bundle:
        entry = bundle["verificationMaterial"]["tlogEntries"][0]
        entry["integratedTime"] = str(int(datetime.now(UTC).timestamp()) - 300)
    ran = verify(ws, *sigstore.trusting())
    if "inclusionPromise" in entry:
        assert ran.codes == ["keyless-invalid"]
    else:
        assert ran.json["time"]["proven"] == proven


@pytest.mark.parametrize("kind", ["not-der", "no-identity", "two-identities"])
def test_a_malformed_certificate_is_not_authentic(ws, sigstore, kind):
    sign_as(ws, *sigstore.signing())
    also = [x509.RFC822Name("other@example.com")]
    two = sigstore.fulcio.certify(new_key().public_key(), IDENTITY, ISSUER, also)
    certificates = {
        "not-der": b"text",
        "no-identity": sigstore.fulcio.authority.certificate.public_bytes(DER),
        "two-identities": two.public_bytes(DER),
    }
    with editing(bundle_path(ws)) as bundle:
        bundle["verificationMaterial"]["certificate"]["rawBytes"] = b64(certificates[kind])
    ran = verify(ws, *sigstore.trusting())
    assert (ran.code, ran.codes) == (3, ["signature-invalid"])


def test_a_trust_config_serves_as_a_root_and_other_files_do_not(ws, sigstore):
    sign_as(ws, *sigstore.signing())
    who = ["--identity", IDENTITY, "--issuer", ISSUER]
    assert verify(ws, *who, "--trusted-root", sigstore.config).code == 0
    for content in ("{}", "[]", "not json", {**read(sigstore.root), "certificateAuthorities": []}):
        ran = verify(ws, *who, "--trusted-root", ws.write("root.json", content))
        assert ran.code == 2 and "root.json" in ran.text


def test_a_file_that_is_no_trust_config_is_named(ws, sigstore):
    flags = ["--sigstore", "--identity-token", token(), "--trust-config", sigstore.root]
    assert "trusted_root.json is not a usable trust config" in sign_as(ws, *flags, expect=2).err


def test_keyless_sign_offs_count_for_identities_that_the_policy_names(ws, sigstore):
    def named(name, identity, role):
        credential = f'identity = "{identity}"\nissuer = "{ISSUER}"'
        return f'[[signers]]\nname = "{name}"\n{credential}\nroles = ["{role}"]\n'

    text = named("CI", WORKFLOW, "release") + named("QA", "qa@example.com", "approver")
    policy = ws.write("policy.toml", text + "[approvals]\nrequired = 1\n")
    flags = ["--policy", policy, "--trusted-root", sigstore.root]

    def sign_off(*who):
        words = ["--sign-off", "QA", "--role", "quality", "--scope", "all"]
        ran = cli("endorse", ws.model, *who, *words)
        assert ran.code == 0, ran.text

    sign_as(ws, *sigstore.signing(WORKFLOW))
    sign_off(*sigstore.signing("other@example.com"))
    sign_off(*sigstore.signing("qa@example.com", GITHUB))
    assert verify(ws, *flags).code == 1
    sign_off(*sigstore.signing("qa@example.com"))
    ran = verify(ws, *flags)
    assert (ran.code, ran.json["signer"]["name"]) == (0, "CI")
    assert sorted(one["counts"] for one in ran.json["endorsements"]) == [False, False, True]

    with Sigstore(ws.root / "other") as other:
        sign_off(*other.signing("qa@example.com"))
    assert verify(ws, *flags).code == 3


@both_logs
@pytest.mark.parametrize("fault", ["drop", 400, 503, "garbage"])
@pytest.mark.parametrize(
    ("service", "named"), [("fulcio", "Fulcio"), ("tsa", "timestamp"), ("rekor", "Rekor")]
)
def test_a_failing_service_is_named_and_nothing_is_written(ws, sigstore, service, named, fault):
    getattr(sigstore, service).fault = fault
    flags = sigstore.signing()
    ran = sign_as(ws, *flags, "--json", expect=2)
    assert ran.codes == ["service-failed"] and named in ran.json["reasons"][0]["message"]
    assert not ws.passport.exists() and flags[-1] not in ran.text
    assert service == "rekor" or not sigstore.rekor.calls


@both_logs
def test_a_bundle_that_would_not_verify_is_not_written(ws, sigstore):
    sigstore.rekor.fault = "other-key"
    assert "new bundle does not verify" in sign_as(ws, *sigstore.signing(), expect=2).err
    assert not ws.passport.exists()


def test_another_timestamp_authority_is_asked_too_and_must_answer(ws, sigstore, tsa):
    tsa.fault = 503
    assert tsa.url in sign_as(ws, *sigstore.signing(), "--tsa", tsa.url, expect=2).err
    assert not sigstore.rekor.calls
    tsa.fault = None
    sign_as(ws, *sigstore.signing(), "--tsa", tsa.url)
    assert len(timestamp_list(read(bundle_path(ws)))) == 2
    assert verify(ws, *sigstore.trusting()).code == 0


@pytest.mark.parametrize("version", [1, 2])
def test_without_a_configured_authority_only_the_first_log_proves_time(ws, loopback_only, version):
    with Sigstore(ws.root / "sigstore", version, timestamps=False) as sigstore:
        if version == 2:
            assert "--tsa" in sign_as(ws, *sigstore.signing(), expect=2).err
            assert not sigstore.rekor.calls
        sign_as(ws, *sigstore.signing(), *(["--tsa", sigstore.tsa.url] if version == 2 else []))
    assert verify(ws, *sigstore.trusting()).json["time"]["proven"]


def test_a_timestamp_that_the_root_could_never_accept_is_refused_first(ws, sigstore):
    with editing(sigstore.config) as config:
        config["trustedRoot"]["timestampAuthorities"] = []
    assert "no timestamp authority" in sign_as(ws, *sigstore.signing(), expect=2).err
    assert not sigstore.fulcio.calls


def test_the_token_comes_from_the_option_then_the_variable_then_ci(
    ws, sigstore, github, monkeypatch
):
    def signer(*flags):
        return sign_as(ws, *flags, "--force", "--json").json["signer"]["identity"]

    github.append(token(WORKFLOW, GITHUB))
    monkeypatch.setenv("SIGSTORE_ID_TOKEN", token("variable@example.com") + "\n")
    assert signer(*sigstore.signing()) == IDENTITY
    assert signer(*without_token(sigstore)) == "variable@example.com"
    monkeypatch.setenv("SIGSTORE_ID_TOKEN", "")
    assert signer(*without_token(sigstore)) == WORKFLOW
    assert verify(ws, *sigstore.trusting(WORKFLOW, GITHUB)).code == 0


def test_a_github_job_without_the_permission_is_told_which(ws, sigstore, github, monkeypatch):
    monkeypatch.delenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
    assert "id-token: write" in sign_as(ws, *without_token(sigstore), expect=2).err


def test_no_browser_is_opened_where_nobody_could_use_it(ws, sigstore):
    assert "no terminal" in sign_as(ws, *without_token(sigstore), expect=2).err
    assert not sigstore.issuer.calls


@pytest.mark.parametrize(("code", "status"), [("right-code", 0), ("wrong-code", 2)])
def test_a_person_can_log_in(ws, sigstore, monkeypatch, code, status):
    monkeypatch.setattr("attest.signing.keyless.person_is_present", lambda: True)
    monkeypatch.setattr("sys.stdin", io.StringIO(code + "\n"))
    sigstore.issuer.tokens.append(token())
    ran = sign_as(ws, *without_token(sigstore), "--json", expect=status)
    assert ran.codes == (["service-failed"] if status else [])
    assert sigstore.issuer.url in ran.err


@pytest.mark.parametrize(
    ("claims", "cause"), [({"seconds": -30}, "expired"), ({"aud": "other"}, "Audience")]
)
def test_an_unusable_token_is_explained_and_not_shown(ws, sigstore, claims, cause):
    jwt = token(**claims)
    ran = sign_as(ws, *without_token(sigstore), "--identity-token", jwt, expect=2)
    assert cause in ran.err and jwt.split(".")[1] not in ran.text


def test_an_empty_token_does_not_fall_back_to_another_identity(ws, sigstore, monkeypatch):
    monkeypatch.setenv("SIGSTORE_ID_TOKEN", token())
    ran = sign_as(ws, *without_token(sigstore), "--identity-token", "", expect=2)
    assert "--identity-token" in ran.err


def test_a_certificate_about_to_expire_is_renewed(ws, sigstore):
    sigstore.fulcio.lifetimes = [30]
    sign_as(ws, *sigstore.signing())
    assert len(sigstore.fulcio.calls) == 2
    assert verify(ws, *sigstore.trusting()).code == 0


@pytest.fixture
def long_hash(sigstore, monkeypatch):
    """By the time of signing, the first certificate and any ten-minute token have expired."""

    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(minutes=20 if sigstore.fulcio.calls else 0)

    monkeypatch.setattr("attest.signing.keyless.datetime", Later)
    monkeypatch.setattr("sigstore.oidc.datetime", Later)


def test_ci_is_asked_again_when_its_token_expired_too(ws, sigstore, github, long_hash):
    github += [token(), token(seconds=3600)]
    sign_as(ws, *without_token(sigstore))
    assert not github and verify(ws, *sigstore.trusting()).code == 0


def test_the_identity_cannot_change_half_way(ws, sigstore, github, long_hash):
    github += [token(), token("other@example.com", seconds=3600)]
    assert "Signing began as" in sign_as(ws, *without_token(sigstore), expect=2).err
    assert not sigstore.rekor.calls


def test_a_given_token_that_expired_during_the_hash_is_explained(ws, sigstore, long_hash):
    assert "outlasts the hashing" in sign_as(ws, *sigstore.signing(), expect=2).err
    assert not ws.passport.exists()


def test_the_bundle_holds_the_very_bytes_that_were_given(sigstore):
    options = SigningOptions(sigstore=True, identity_token=token(), trust_config=sigstore.config)
    subject = [{"name": "é", "digest": {"sha256": "0" * 64}}]
    statement = {"_type": "https://in-toto.io/Statement/v1", "subject": subject}
    payload = json.dumps({**statement, "predicateType": "urn:x"}, indent=3).encode()
    bundle = json.loads(open_signer(options).sign(payload))
    assert base64.b64decode(bundle["dsseEnvelope"]["payload"]) == payload


def test_keys_and_keyless_flags_do_not_mix(ws, sigstore):
    assert "only one" in sign_as(ws, "--key", ws.key, *sigstore.signing(), expect=2).err
    assert "only one" in sign_as(ws, expect=2).err
    assert "belong to keyless" in ws.sign("--trust-config", sigstore.config, expect=2).err
