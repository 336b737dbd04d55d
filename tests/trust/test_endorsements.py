import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import UNSAFE_PICKLE, cli, finding, reliability, reward, scan
from tests.trust.builders import SOON, add, key, sign_off, signed_with, signer, standings, waive


def test_later_evidence_completes_a_passport_and_leaves_its_signature_alone(ws):
    signed_with(ws)
    before = (ws.passport / "passport.sigstore.json").read_bytes()
    assert ws.verify().code == 1
    add(ws, scan())
    assert ws.verify().code == 0
    assert (ws.passport / "passport.sigstore.json").read_bytes() == before


def test_a_later_failure_denies(ws):
    ws.sign()
    add(ws, scan(findings=[finding()]))
    assert ws.verify().codes == ["scan-finding"]


def test_a_stranger_is_listed_and_counts_for_nothing_either_way(ws):
    signed_with(ws)
    add(ws, scan(), who="stranger")
    ran = ws.verify()
    assert ran.codes == ["evidence-missing"] and standings(ran) == ["untrusted"]
    assert [item["counts"] for item in ran.json["endorsements"]] == [False]
    signed_with(ws, scan())
    add(ws, scan(findings=[finding()]), who="stranger")
    assert ws.verify().code == 0


def test_a_strangers_scan_covers_nothing(ws):
    ws.write("model/a.pkl", UNSAFE_PICKLE)
    signed_with(ws, scan())
    add(ws, scan(examined={"a.pkl": "x"}), who="lab")
    assert ws.verify().codes == ["scan-coverage"]
    assert ws.verify(policy=signer("lab", "approver")).codes == ["scan-coverage"]
    assert ws.verify(policy=signer("lab", "evidence")).code == 0


def test_only_named_suppliers_can_vouch_but_anyone_trusted_can_deny(ws):
    key(ws, "lab")
    policy = signer("lab", "evidence") + '[suppliers]\nmodel-scan = ["LAB"]'
    ws.sign()
    ran = ws.verify(policy=policy)
    assert ran.codes == ["evidence-missing"]
    assert standings(ran) == ["counted", "counted", "not-permitted"]
    add(ws, scan(files_scanned=3), who="lab")
    assert ws.verify(policy=policy).code == 0
    add(ws, scan(findings=[finding()]))
    assert ws.verify(policy=policy).codes == ["scan-finding"]


def test_a_named_signer_who_is_not_the_supplier_cannot_vouch(ws):
    key(ws, "lab")
    ws.sign()
    policy = signer("lab", "evidence") + signer("release", "release")
    assert ws.verify(policy=policy + '[suppliers]\nmodel-scan = ["lab"]').code == 1


def test_a_trusted_pass_retires_inconclusive_evidence_and_both_stay_listed(ws):
    (empty,) = signed_with(ws, scan(files_scanned=0))
    add(ws, scan(files_scanned=5))
    assert ws.verify().codes == ["scan-empty"]
    add(ws, scan(), "--supersedes", empty[:12])
    ran = ws.verify()
    assert ran.code == 0 and sorted(standings(ran)) == ["counted", "counted", "superseded"]


@pytest.mark.parametrize(
    ("newer", "who"),
    [(scan(), "stranger"), (scan(errors=["crashed"]), "release"), (scan(), "barred")],
)
def test_only_a_trusted_pass_retires_anything(ws, newer, who):
    _, empty = signed_with(ws, scan(files_scanned=9), scan(files_scanned=0))
    add(ws, newer, "--supersedes", empty, who=who)
    key(ws, "barred")
    policy = signer("barred", "evidence") + signer("release", "release")
    assert "scan-empty" in ws.verify(policy=policy + '[suppliers]\nmodel-scan = ["release"]').codes


def test_a_pass_of_another_kind_retires_nothing(ws):
    (empty,) = signed_with(ws, scan(files_scanned=0))
    assert "another kind" in add(ws, reward(), "--supersedes", empty, expect=2).err
    add(ws, reward(), "--evidence", ws.evidence(scan(errors=["x"])), "--supersedes", empty)
    assert "scan-empty" in ws.verify().codes


def test_a_score_that_is_only_recorded_retires_nothing(ws):
    run = {"kind": "evaluation", "version": 1, "scores": [{"task": "t", "metric": "m", "value": 1}]}
    _, cancelled = signed_with(ws, scan(), run | {"problems": ["Cancelled."]})
    add(ws, run, "--supersedes", cancelled)
    assert ws.verify().codes == ["evaluation-incomplete"]


def test_a_failure_is_not_retired_and_needs_a_waiver(ws):
    (failed,) = signed_with(ws, scan(findings=[finding()], errors=["crashed"]))
    add(ws, scan(), "--supersedes", failed)
    ran = ws.verify()
    assert ran.codes == ["scan-finding"] and "superseded" not in standings(ran)
    waive(ws, "scan-finding")
    assert ws.verify(policy=signer("risk", "waiver")).code == 0


def test_a_scan_that_lacks_a_file_retires_nothing_about_it(ws):
    ws.write("model/a.pkl", UNSAFE_PICKLE)
    (broken,) = signed_with(ws, scan(examined={"a.pkl": "x"}, canary="missed"))
    add(ws, scan(), "--supersedes", broken)
    assert ws.verify().codes == ["scan-canary-missed"]


def test_stale_evidence_denies_until_a_chain_of_newer_passes_retires_it(ws):
    def aged(days):
        return scan(created=(datetime.now(UTC) - timedelta(days=days)).isoformat())

    policy = "[max_age_days]\ndefault = 30"
    (oldest,) = signed_with(ws, aged(90))
    assert ws.verify().code == 0
    ran = ws.verify(policy=policy)
    assert ran.codes == ["evidence-stale"] and ran.json["evidence"][0]["stale"]
    older = add(ws, aged(60), "--supersedes", oldest, "--json").json["evidence"][0]
    assert len(ws.verify(policy=policy).json["reasons"]) == 2
    add(ws, aged(29), "--supersedes", older["sha256"])
    assert ws.verify(policy=policy).code == 0
    assert ws.verify(policy=policy + "\nmodel-scan = 28").code == 1


@pytest.mark.parametrize("fields", [{}, {"created": "2999-01-01T00:00:00Z"}])
def test_evidence_is_never_younger_than_its_signature(ws, fields):
    signed_with(ws, scan(**fields))
    policy = "[max_age_days]\nmodel-scan = 20"
    assert ws.verify(policy=policy).code == 0
    assert ws.verify("--at", SOON.date(), policy=policy).codes == ["evidence-stale"]


def test_a_waiver_excuses_one_finding_and_stays_visible(ws):
    signed_with(ws, scan(findings=[finding(detail="first"), finding(detail="second")]))
    first, second = (reason["waiver_id"] for reason in ws.verify().json["reasons"])
    assert first in waive(ws, "scan-finding", expect=2).err
    policy = signer("risk", "waiver")
    waive(ws, first)
    assert [r["waiver_id"] for r in ws.verify(policy=policy).json["reasons"]] == [second]
    waive(ws, second)
    ran = ws.verify(policy=policy)
    assert (ran.code, standings(ran), len(ran.json["waived"])) == (0, ["waived"], 2)
    assert ran.json["evidence"][0]["verdict"] == "fail"
    shown = cli(
        "verify", ws.model, "--key", ws.pub, "--policy", ws.root / "policy.toml", "--verbose"
    ).out
    assert "Waived" in shown and "Stock template" in shown


def test_a_waiver_does_not_reach_the_same_finding_in_another_report(ws):
    signed_with(ws, scan(findings=[finding()]))
    waive(ws, "scan-finding")
    add(ws, scan(findings=[finding()], files_scanned=3))
    assert ws.verify(policy=signer("risk", "waiver")).codes == ["scan-finding"]


def test_a_waiver_does_not_reach_another_code_on_the_same_report(ws):
    ws.sign(evidence=[reward(random=0.25), reliability(), scan()])
    waive(ws, "reward-spurious")
    assert ws.verify(policy=signer("risk", "waiver")).codes == ["reward-validity-low"]


def test_an_expired_waiver_excuses_nothing(ws):
    signed_with(ws, scan(findings=[finding()]))
    waive(ws, "scan-finding")
    policy = signer("risk", "waiver")
    assert ws.verify("--at", (SOON - timedelta(seconds=1)).isoformat(), policy=policy).code == 0
    ran = ws.verify("--at", SOON.isoformat(), policy=policy)
    assert ran.code == 1 and "expired" in ran.json["endorsements"][0]["note"]


def test_a_waiver_needs_the_role_and_a_key_argument_does_not_give_it(ws):
    signed_with(ws, scan(findings=[finding()]))
    waive(ws, "scan-finding", who="release"), waive(ws, "scan-finding")
    assert ws.verify().code == 1
    ran = ws.verify(policy=signer("risk", "approver", "evidence", "release", "planner"))
    assert ran.code == 1 and "role waiver" in ran.json["endorsements"][0]["note"]


def test_a_waiver_never_excuses_a_changed_file(ws):
    signed_with(ws, scan(findings=[finding()]))
    waive(ws, "scan-finding")
    assert "never be waived" in waive(ws, "file-changed", expect=2).err
    ws.write("model/config.json", "{}")
    assert ws.verify(policy=signer("risk", "waiver")).code == 3
    assert "config.json" in waive(ws, "scan-finding", expect=3).out


def test_a_signed_waiver_of_what_cannot_be_waived_does_nothing(ws, monkeypatch):
    ws.sign()
    with monkeypatch.context() as patch:
        patch.setattr("attest.core.common.codes.Code.can_be_waived", True)
        waive(ws, "model-name-mismatch", policy='model_name = "other"')
    ran = ws.verify(policy='model_name = "other"\n' + signer("risk", "waiver"))
    assert ran.codes == ["model-name-mismatch"] and ran.json["endorsements"][0]["counts"]


def test_a_reason_about_the_whole_passport_can_be_waived(ws):
    ws.write("model/modeling.py", "pass")
    signed_with(ws, scan())
    waive(ws, "scan-coverage")
    assert ws.verify(policy=signer("risk", "waiver")).code == 0


def approvals(ws, required, *entries):
    return ws.verify(policy="".join(entries) + f"[approvals]\nrequired = {required}")


def test_k_of_n_distinct_approvers(ws):
    ws.sign()
    board = [signer(name, "approver") for name in "abc" if key(ws, name)]
    sign_off(ws, "a"), sign_off(ws, "release"), sign_off(ws, "stranger")
    assert approvals(ws, 2, *board).codes == ["approvals-missing"]
    sign_off(ws, "c")
    assert approvals(ws, 2, *board).code == 0
    assert approvals(ws, 3, *board).code == 1


def test_a_sign_off_needs_the_role_and_a_waiver_is_no_sign_off(ws):
    signed_with(ws, scan(findings=[finding()]))
    waive(ws, "scan-finding", who="a"), sign_off(ws, "b")
    ran = approvals(ws, 1, signer("a", "approver", "waiver"), signer("b", "waiver", "evidence"))
    assert ran.codes == ["approvals-missing"]


@pytest.mark.parametrize(
    "sign_offs",
    [
        [("a", "First name"), ("a", "Second name")],
        [("a", "First name"), ("a2", "Second name")],
        [("a", "Same Name"), ("b", " same  name")],
    ],
    ids=["one key twice", "two keys of one signer", "one person with two signers' keys"],
)
def test_one_person_never_counts_twice(ws, sign_offs):
    ws.sign()
    for name in ("a", "a2", "b"):
        key(ws, name)
    for who, person in sign_offs:
        sign_off(ws, who, person)
    board = signer("a", "approver"), signer("A", "approver", key="a2"), signer("b", "approver")
    assert approvals(ws, 1, *board).code == 0
    assert approvals(ws, 2, *board).codes == ["approvals-missing"]


def test_one_key_under_two_names_is_a_policy_error(ws):
    ws.sign(), key(ws, "a")
    ran = approvals(ws, 2, signer("a", "approver"), signer("b", "approver", key="a"))
    assert ran.code == 2 and "share" in ran.out


def test_an_endorsement_cannot_be_moved_to_another_passport(ws):
    ws.sign()
    sign_off(ws, "a")
    aside = ws.sign("--force", "--version", "2", "--json").json["set_aside"]
    assert ws.verify().json["endorsements"] == []
    shutil.copytree(f"{aside}/endorsements", ws.passport / "endorsements")
    assert ws.verify("--stage", "dev").codes == ["endorsement-moved"]


def test_force_says_where_the_endorsements_went_and_they_still_verify_there(ws):
    ws.sign()
    add(ws, scan(files_scanned=7))
    said = ws.sign("--force").out
    (aside,) = ws.root.glob(".passport-replaced-*")
    assert str(aside) in said
    assert len(ws.verify("--passport", aside).json["endorsements"]) == 1


@pytest.mark.parametrize("part", ["records", "evidence", "signature", "hint", "folder", "extra"])
def test_a_changed_endorsement_is_not_authentic(ws, part):
    ws.sign()
    add(ws, scan(findings=[finding()]))
    (folder,) = (ws.passport / "endorsements").iterdir()
    path = folder / "passport.sigstore.json"
    bundle = json.loads(path.read_text())
    if part == "signature":
        bundle["dsseEnvelope"]["signatures"][0]["sig"] = "AAAA"
    elif part == "hint":
        bundle["verificationMaterial"]["publicKey"]["hint"] = "0" * 64
    path.write_text(json.dumps(bundle))
    if part == "folder":
        shutil.copytree(folder, folder.with_name("0" * 64), ignore=shutil.ignore_patterns("[re]*"))
    elif part == "extra":
        (folder / "note").write_text("x")
    elif part in ("records", "evidence"):
        next((folder / part).iterdir()).write_text("{}")
    assert ws.verify("--stage", "dev").code == 3


def test_evidence_about_other_weights_is_not_let_in(ws):
    ws.sign()
    assert "other bytes" in add(ws, scan(file_digests={"config.json": "0" * 64}), expect=2).err
    assert ws.verify().code == 0


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--sign-off", "A", "--role", "R"],
        ["--sign-off", " ", "--role", "R", "--scope", "S"],
        ["--sign-off", "A", "--role", "R", "--scope", "S", "--waive", "x"],
        ["--sign-off", "A", "--role", "R", "--scope", "S", "--supersedes", "0" * 8],
        ["--sign-off", "A", "--role", "R", "--scope", "S", "--expires", "2999-01-01"],
        ["--waive", "scan-finding", "--expires", "2999-01-01"],
        ["--waive", "scan-finding", "--justification", "J", "--expires", "2001-01-01"],
        ["--waive", "scan-finding", "--justification", "J", "--expires", "next week"],
        ["--waive", "scan-empty", "--justification", "J", "--expires", "2999-01-01"],
    ],
)
def test_an_incomplete_endorsement_is_refused_and_nothing_is_written(ws, flags):
    signed_with(ws, scan(findings=[finding()]))
    ws.endorse(*flags, expect=2)
    assert not (ws.passport / "endorsements").exists()


def test_a_signer_in_the_policy_needs_the_release_role_to_release(ws):
    ws.sign(), key(ws, "other")

    def verify(policy):
        return cli("verify", ws.model, "--json", "--policy", ws.write("policy.toml", policy))

    assert verify(signer("release", "release")).json["signer"]["name"] == "release"
    lesser = signer("release", "evidence", "approver", "waiver", "planner")
    assert verify(lesser + signer("other", "release")).codes == ["signer-untrusted"]
    inline = f'[[signers]]\nname = "CI"\nroles = ["release"]\nkey = """\n{ws.pub.read_text()}"""'
    assert verify(inline).code == 0


def test_a_revoked_key_or_passport_is_refused_at_every_stage(ws):
    signed = ws.sign("--json").json
    for revoked in (
        'keys = ["release.pub"]',
        f'keys = ["SHA256:{signed["signer"]["key"].upper()}"]',
        f'passports = ["sha256:{signed["passport_digest"]}"]',
    ):
        ran = ws.verify("--stage", "dev", policy=f"[revoked]\n{revoked}")
        assert (ran.code, ran.codes) == (3, ["revoked"])
    assert ws.verify(policy='[revoked]\nkeys = ["mistyped.pub"]').code == 2
    policy = '[revoked]\nkeys = ["release.pub"]'
    assert "revokes" in ws.sign("--force", "--stage", "dev", policy=policy, expect=1).out


def test_a_revoked_keys_endorsements_count_for_nothing(ws):
    signed_with(ws, scan(findings=[finding()]))
    waive(ws, "scan-finding")
    assert ws.verify(policy=signer("risk", "waiver") + '[revoked]\nkeys = ["risk.pub"]').code == 1


def test_the_expected_model_name(ws):
    ws.sign("--name", "classifier")
    assert ws.verify(policy='model_name = "classifier"').code == 0
    assert ws.verify(policy='model_name = "ranker"').codes == ["model-name-mismatch"]


def test_a_policy_that_requires_a_proven_time_takes_no_claimed_one(ws):
    signed_with(ws)
    add(ws, scan()), add(ws, reward(real=0)), waive(ws, "reward-no-gain")
    ran = ws.verify(policy="require_timestamp = true\n" + signer("risk", "waiver"))
    assert ran.codes == ["evidence-missing", "reward-no-gain", "time-not-proven"]
