import hashlib
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from attest.authentic import public_keys
from attest.authentic.bundle import parse_bundle
from tests.signing.bundles import bundle_path, statement
from tests.signing.test_cosign import by_key, cosign
from tests.stores.fixtures import *  # noqa: F403
from tests.support import cli, finding, reliability, reward, scan

DETAILS = "urn:attest:verification:v1"
SUMMARY = "https://slsa.dev/verification_summary/v1"


class Gate:
    def __init__(self, ws):
        self.ws, self.path = ws, ws.root / "out" / "receipt.json"
        self.key, self.pub = ws.keypair("gate")

    def verify(self, *flags, path=None, policy=None):
        receipt = ["--receipt", path or self.path, "--receipt-key", self.key]
        return self.ws.verify(*receipt, *flags, policy=policy)

    @property
    def predicate(self):
        bundle = parse_bundle(self.path.read_bytes(), "receipt")
        public = public_keys.parse_public_key(*public_keys.read_pem(self.pub))
        assert public_keys.signature_holds(public, bundle.signature, bundle.signed_bytes)
        return statement(self.path)["predicate"]

    @property
    def outcome(self):
        said = self.predicate
        return said["verificationResult"], said["verifiedLevels"], said[DETAILS]["decision"]


@pytest.fixture
def gate(ws):
    return Gate(ws)


def test_a_receipt_names_the_model_the_policy_and_the_decision(ws, gate):
    ws.sign()
    policy = "[model-scan]\nfail_at = 'low'\n"
    ran = gate.verify(policy=policy)
    assert ran.code == 0
    assert gate.outcome == ("PASSED", ["ATTEST_PROTECTED_STAGE"], "allowed")
    said, whole = gate.predicate, statement(gate.path)
    assert whole["predicateType"] == SUMMARY
    assert whole["subject"][0]["digest"] == {"sha256": ran.json["model_digest"]}
    assert said["policy"]["digest"] == {"sha256": hashlib.sha256(policy.encode()).hexdigest()}
    assert said[DETAILS]["passportDigest"] == ran.json["passport_digest"]
    assert said[DETAILS]["signer"] == ran.json["signer"]
    (used,) = said["inputAttestations"]
    assert used["digest"]["sha256"] == hashlib.sha256(bundle_path(ws).read_bytes()).hexdigest()
    checked = cosign(ws, *by_key(ws, gate.pub), bundle=gate.path, kind=SUMMARY)
    assert checked.code == 0, checked.text


def test_a_denial_replaces_a_pass_with_failed(ws, gate):
    ws.sign()
    assert gate.verify().code == 0
    ran = gate.verify(policy="require = ['sbom']")
    assert ran.code == 1 and gate.outcome == ("FAILED", ["FAILED"], "denied")
    assert gate.predicate[DETAILS]["reasons"] == ran.codes


def test_an_open_stage_never_reads_as_a_production_pass(ws, gate):
    ws.sign()
    assert gate.verify("--stage", "dev").code == 0
    assert gate.outcome == ("PASSED", ["ATTEST_OPEN_STAGE"], "allowed")
    ws.sign("--force", evidence=[reward(), reliability(), scan(findings=[finding()])])
    assert gate.verify("--stage", "dev").code == 0
    assert gate.outcome == ("FAILED", ["FAILED"], "allowed")


def test_a_receipt_is_dated_when_it_was_made_whatever_time_was_judged_for(ws, gate):
    ws.sign()
    before = datetime.now(UTC).replace(microsecond=0)
    gate.verify("--at", "2099-01-01")
    assert before <= datetime.fromisoformat(gate.predicate["timeVerified"]) <= datetime.now(UTC)
    assert gate.predicate[DETAILS]["judgedAt"] == "2099-01-01T00:00:00Z"


@pytest.mark.parametrize("lapses", ["nothing", "evidence", "waiver"])
def test_an_earlier_time_lends_no_pass_that_has_run_out(ws, gate, monkeypatch, lapses):
    today, policy = datetime.now(UTC), None
    ws.sign(evidence=[reward(), reliability(), scan(findings=[finding()] * (lapses == "waiver"))])
    if lapses == "evidence":
        policy = "[max_age_days]\ndefault = 5"
    elif lapses == "waiver":
        key, _ = ws.keypair("risk")
        policy = "[[signers]]\nname = 'Risk'\nkey = 'risk.pub'\nroles = ['waiver']"
        until = ["--expires", (today + timedelta(days=5)).isoformat()]
        ws.endorse("--waive", "scan-finding", "--justification", "Read", *until, key=key)
    monkeypatch.setattr("attest.operations.receipt.now", lambda: today + timedelta(days=10))
    assert gate.verify("--at", today.isoformat(), policy=policy).code == 0
    assert gate.outcome[0] == ("PASSED" if lapses == "nothing" else "FAILED")
    assert gate.predicate[DETAILS].get("lapsed", False) == (lapses != "nothing")


def test_what_a_receipt_names_it_names_by_absolute_uris(ws, gate, monkeypatch):
    ws.sign()
    earlier = shutil.copytree(ws.model, ws.root / "earlier")
    ws.sign("--force", "--parent", earlier)
    monkeypatch.chdir(ws.root)
    policy = ws.write("our policy.toml", "require = []")
    ran = gate.verify("--policy", policy.name, "--baseline", earlier, "--parent", earlier)
    said = gate.predicate
    assert said["policy"]["uri"] == policy.as_uri() and "%20" in policy.as_uri()
    assert said["resourceUri"] == f"urn:attest:model:sha256:{ran.json['model_digest']}"
    used = {one["name"]: one for one in said["inputAttestations"]}
    assert list(used) == ["passport.sigstore.json", "baseline", "parent"]
    assert (
        used["baseline"]["digest"] == used["parent"]["digest"] == {"sha256": ran.json["baseline"]}
    )
    assert all(one["uri"].startswith("urn:attest:") for one in used.values())


def test_a_receipt_for_a_url_names_it_and_the_revision_that_was_read(ws, gate, hub):
    ws.sign()
    ws.model = hub.upload(ws.model)
    ran = gate.verify()
    assert ran.code == 0 and gate.predicate["resourceUri"] == ws.model
    assert gate.predicate[DETAILS]["source"] == ran.json["source"] != ws.model


def test_part_of_a_release_never_reads_as_the_whole(ws, gate):
    card = ws.write("model/README.md", "A card")
    ws.sign()
    assert gate.verify("--allow-missing").code == 0
    assert gate.outcome[1] == ["ATTEST_PROTECTED_STAGE"]
    card.unlink()
    assert gate.verify("--allow-missing").code == 0
    assert gate.outcome == ("PASSED", ["ATTEST_PROTECTED_STAGE_PARTIAL"], "allowed")
    assert gate.predicate[DETAILS]["missing"] == 1


@pytest.mark.parametrize("mishap", ["weights", "model", "policy", "key", "skip"])
def test_no_earlier_pass_outlives_a_run_that_fails(ws, gate, mishap):
    ws.sign()
    assert gate.verify().code == 0
    if mishap == "weights":
        ws.write("model/config.json", "{}")
    elif mishap == "model":
        ws.model.rename(ws.root / "gone")
    elif mishap == "key":
        gate.key.unlink()
    flags = ["--skip-model"] if mishap == "skip" else []
    ran = gate.verify(*flags, policy="misspelt = 1" if mishap == "policy" else None)
    assert ran.code == (3 if mishap == "weights" else 2)
    assert not gate.path.exists()


def test_a_linked_receipt_is_replaced_where_it_lies(ws, gate):
    ws.sign()
    link = ws.root / "latest.json"
    link.symlink_to(gate.path)
    assert gate.verify(path=link).code == 0
    assert gate.verify(path=link, policy="require = ['sbom']").code == 1
    assert link.is_symlink() and gate.outcome[0] == "FAILED"


def test_a_file_that_is_no_receipt_is_never_replaced_unless_it_is_empty(ws, gate):
    ws.sign()
    for path in (gate.key, ws.write("copy.json", bundle_path(ws).read_bytes())):
        before = path.read_bytes()
        assert "is not a receipt" in gate.verify(path=path).text
        assert path.read_bytes() == before
    assert "is not a receipt" in gate.verify(path=ws.root / "reports").text
    assert gate.verify(path=ws.write("empty", "")).code == 0


def test_misuse_is_refused_before_anything_is_verified(ws, gate):
    # The model has no passport, so any other order would complain about that.
    (ws.root / "link").symlink_to(ws.model)
    papers, one_file = ws.root / "papers", ws.write("q4.gguf", "weights")
    beside = ["--receipt", ws.root / "q4.gguf.passport/r.json", "--receipt-key", gate.key]
    for ran, cause in [
        (gate.verify("--skip-model"), "--skip-model does not check"),
        (ws.verify("--receipt", gate.path), "go together"),
        (ws.verify("--receipt-key", gate.key), "go together"),
        (gate.verify(path=ws.model / "receipt.json"), "in the model"),
        (gate.verify(path=ws.root / "link/new/receipt.json"), "in the model"),
        (gate.verify("--passport", papers, path=papers / "receipt.json"), "in the passport"),
        (cli("verify", one_file, "--key", ws.pub, *beside), "in the passport"),
        (gate.verify(path=ws.pub / "receipt.json"), "Cannot write the receipt"),
    ]:
        assert ran.code == 2 and cause in ran.text, ran.text


def test_a_receipt_is_not_a_passport(ws, gate):
    ws.sign()
    gate.verify()
    ran = cli("verify", "--skip-model", "--passport", gate.path, "--key", gate.pub)
    assert ran.code == 3 and "signed, but not a passport" in ran.text


def test_an_empty_model_name_leaves_no_earlier_receipt(ws, gate):
    ws.sign()
    assert gate.verify().code == 0 and gate.path.exists()
    ws.model = ""
    assert gate.verify().code == 2 and not gate.path.exists()


def test_a_receipt_is_not_written_into_a_linked_folder_of_the_model(ws, gate):
    (ws.model / "tokenizer").symlink_to(ws.write("tokenizer/vocab.txt", "a").parent)
    ws.sign()
    assert gate.verify(path=ws.root / "tokenizer/receipt.json").code == 2
    assert ws.verify().code == 0
