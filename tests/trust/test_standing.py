"""Where two rules of trust meet, the stricter one holds."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from attest.core.common.base import sha256
from attest.core.formats.endorsement import ENDORSEMENT_TYPE
from attest.core.formats.statement import write_statement
from attest.signing.choosing import SigningOptions, open_signer
from tests.passport.forge import resign, statement
from tests.signing.standins import TimestampAuthority
from tests.support import finding, scan
from tests.trust.builders import add, key, sign_off, signed_with, signer, standings, waive

RISK = signer("risk", "waiver")


def test_a_waiver_does_not_let_a_supplier_vouch_who_may_not(ws):
    signed_with(ws, scan(findings=[finding()]))
    waive(ws, "scan-finding")
    ran = ws.verify(policy=RISK + '[suppliers]\nmodel-scan = ["risk"]')
    assert (ran.codes, standings(ran)) == (["evidence-missing"], ["not-permitted"])


def test_evidence_with_one_of_two_reasons_waived_is_not_shown_as_waived(ws):
    signed_with(ws, scan(findings=[finding()], errors=["It crashed"]))
    waive(ws, "scan-finding")
    ran = ws.verify(policy=RISK)
    assert (ran.codes, standings(ran)) == (["scan-error"], ["counted"])
    assert [reason["code"] for reason in ran.json["waived"]] == ["scan-finding"]


def test_newer_evidence_that_does_not_pass_retires_nothing(ws):
    (old,) = signed_with(ws, scan(errors=["old"]))
    add(ws, scan(errors=["new"]), "--supersedes", old)
    assert standings(ws.verify()) == ["counted", "counted"]


def test_a_scan_that_nobody_required_must_still_cover_the_code(ws):
    ws.write("model/a.pkl", b"\x80\x02N.")
    signed_with(ws, scan())
    assert ws.verify(policy="require = []").codes == ["scan-coverage"]


def test_a_chain_of_shared_keys_and_names_is_one_approver(ws):
    ws.sign()
    for who, person in (("a", "Ann"), ("b", "Bo"), ("a", "Bo"), ("c", "Ann"), ("b", "Cy")):
        sign_off(ws, who, person)
    policy = "".join(signer(name, "approver") for name in "abc") + "[approvals]\nrequired = 2"
    assert ws.verify(policy=policy).codes == ["approvals-missing"]


def test_a_signing_time_in_the_future_does_not_keep_evidence_young(ws):
    with TimestampAuthority(ws.root / "tsa") as tsa:
        signed_with(ws, scan())
        changed = statement(ws.passport)
        changed["predicate"]["signed_at"] = "2999-01-01T00:00:00Z"
        bundle = open_signer(SigningOptions(ws.key, tsa=tsa.url)).sign(json.dumps(changed).encode())
    (ws.passport / "passport.sigstore.json").write_bytes(bundle)
    later = (datetime.now(UTC) + timedelta(days=40)).isoformat()
    ran = ws.verify("--tsa-root", tsa.root, "--at", later, policy="max_age_days.default = 30")
    assert ran.codes == ["evidence-stale"]


@pytest.mark.parametrize(
    ("later", "codes"), [({}, "evidence-missing"), ({"errors": ["x"]}, "scan-error")]
)
def test_evidence_with_no_timestamp_can_deny_but_not_vouch_where_one_is_required(ws, later, codes):
    with TimestampAuthority(ws.root / "tsa") as tsa:
        ws.sign("--no-reward-training", "--tsa", tsa.url, evidence=[])
        add(ws, scan(**later))
        ran = ws.verify("--tsa-root", tsa.root, policy="require_timestamp = true")
        assert ran.code == 1 and codes in ran.codes
        add(ws, scan(producer="stamped"), "--tsa", tsa.url)
    assert ws.verify("--tsa-root", tsa.root, policy="require_timestamp = true").code == bool(later)


def test_an_endorsement_that_carries_two_things_is_refused(ws):
    digest = ws.sign("--json").json["passport_digest"]
    waiver = {"code": "x", "subject": "", "evidence": None, "message": "", "justification": "y"}
    predicate = {
        "signed_at": "2026-01-01T00:00:00Z",
        "tool": "test",
        "nonce": "0",
        "sign_off": {"person": "Ann", "role": "Risk", "scope": "All"},
        "waiver": {**waiver, "expires": "2999-01-01T00:00:00Z"},
    }
    payload = write_statement(ENDORSEMENT_TYPE, "passport", digest, predicate)
    bundle = open_signer(SigningOptions(key(ws, "risk"))).sign(payload)
    ws.write(f"model/passport/endorsements/{sha256(payload)}/passport.sigstore.json", bundle)
    assert ws.verify(policy=RISK).codes == ["not-a-passport"]


def test_a_copy_of_an_endorsement_under_another_name_is_refused(ws):
    ws.sign()
    sign_off(ws, "a")
    (folder,) = (ws.passport / "endorsements").iterdir()
    shutil.copytree(folder, folder.with_name("0" * 64))
    assert ws.verify().codes == ["passport-changed"]


def test_a_one_file_passport_cannot_name_a_path(ws):
    ws.model = ws.write("q4.gguf", b"GGUF")
    ws.passport = ws.root / "q4.gguf.passport"
    signed_with(ws, scan())
    sums = (ws.passport / "SHA256SUMS").read_bytes().replace(b"q4", b"a/q4")
    (ws.passport / "SHA256SUMS").write_bytes(sums)
    changed = statement(ws.passport)
    changed["subject"][0]["digest"]["sha256"] = sha256(sums)
    resign(ws, changed)
    assert ws.verify().codes == ["passport-changed"]


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        (signer("release", "evidence") + "[approvals]\nrequired = 1", "0 with the role approver"),
        ('[[signers]]\nname = "a"\nroles = ["release"]', "either a key"),
        (signer("release", "release") + 'identity = "a"\nissuer = "b"', "either a key"),
    ],
)
def test_a_policy_that_names_its_people_wrongly_is_refused(ws, policy, said):
    ws.sign()
    ran = ws.verify(policy=policy)
    assert ran.code == 2 and said in ran.out


def test_a_waiver_does_not_turn_a_recorded_score_into_a_pass(ws):
    scores = [{"task": "t", "metric": "m", "value": 0.5}]
    signed_with(ws, {"kind": "evaluation", "version": 1, "scores": scores, "problems": ["Cut."]})
    waive(ws, "evaluation-incomplete")
    assert ws.verify(policy='require = ["evaluation"]\n' + RISK).codes == ["evidence-missing"]


def test_judging_as_of_an_earlier_time_says_that_later_signatures_count(ws):
    ws.sign()
    assert "the latest of it signed" in ws.verify("--at", "2020-01-01").json["notes"][0]
    assert ws.verify().json["notes"] == []
