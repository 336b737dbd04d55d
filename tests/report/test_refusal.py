"""An approver can say no."""

import shutil

import pytest

from attest.core.formats.endorsement import says_no
from tests.report.releases import content, signer, text_of, written
from tests.support import cli, finding, scan

REFUSE = ("--refuse", "Test Approver", "--role", "Risk", "--reason", "Recall is too low.")
SIGN_OFF = ("--sign-off", "Test Approver", "--role", "Risk", "--scope")
ONE = "[approvals]\nrequired = 1\n"


@pytest.fixture
def risk(ws):
    ws.sign()
    return signer(ws, "risk", "approver", "waiver")


def test_a_trusted_refusal_denies_until_it_is_withdrawn(ws, risk):
    key, policy = risk
    assert "REFUSED" in ws.endorse(*REFUSE, key=key).out
    ran = ws.verify(policy=policy)
    assert (ran.code, ran.codes) == (1, ["release-refused"]) and "Recall is too low." in ran.text
    (item,) = ran.json["endorsements"]
    assert (item["type"], item["counts"], item["sign_off"]) == ("refusal", True, None)
    page = text_of(written(ws, "html", policy=policy))
    assert "DENIED" in page and "Test Approver Risk Recall is too low." in page
    waive = ("--waive", "release-refused", "--justification", "x", "--expires", "2099-01-01")
    assert "never be waived" in ws.endorse(*waive, key=key, policy=policy, expect=2).text
    shutil.rmtree(ws.passport / "endorsements" / item["digest"])
    assert ws.verify(policy=policy).code == 0


def test_a_refusal_by_anyone_else_counts_for_nothing(ws, risk):
    key, policy = risk
    lab, named = signer(ws, "lab", "evidence")
    ws.endorse(*SIGN_OFF, "All of it", key=key)
    for other in (ws.key, lab, ws.keypair("stranger")[0]):
        ws.endorse(*REFUSE, key=other)
    ran = ws.verify(policy=policy + named + ONE)
    counted = [one["type"] for one in ran.json["endorsements"] if one["counts"]]
    assert (ran.code, counted, len(ran.json["endorsements"])) == (0, ["sign-off"], 4)


def test_a_refusal_is_no_approval_and_voids_its_signers_sign_off(ws, risk):
    key, policy = risk
    ws.endorse(*REFUSE, key=key)
    ws.endorse(*SIGN_OFF, "All of it", key=key)
    assert ws.verify(policy=policy + ONE).codes == ["approvals-missing", "release-refused"]


def test_a_refusal_needs_no_timestamp(ws, risk):
    ws.endorse(*REFUSE, key=risk[0])
    assert "release-refused" in ws.verify(policy="require_timestamp = true\n" + risk[1]).codes


def test_signing_again_does_not_bury_a_refusal(ws, risk):
    ws.endorse(*REFUSE, key=risk[0])
    assert "Dropping 1 refusal" in ws.sign("--force").out
    assert "refusal-elsewhere" in ws.verify(policy=risk[1]).json["note_codes"]
    assert "refusal-elsewhere" not in ws.verify().json["note_codes"]
    page = written(ws, "html", policy=risk[1]).read_text().partition("</section>")[0]
    assert 'class="decision qualified"' in page and "Settle the refusal" in page
    assert "In another passport" in page and "refused these weights" in page
    assert "In another passport" not in written(ws, "html").read_text()


def test_the_notice_of_a_refusal_elsewhere_leaves_the_path_to_the_note(ws, risk):
    ws.model = ws.model.rename(ws.root / "This or That model")
    ws.endorse(*REFUSE, key=risk[0])
    ws.sign("--force")
    report = content(ws, policy=risk[1])
    notice, verification = report["notices"][0], report["verification"]
    assert notice["code"] == "refusal-elsewhere"
    assert notice["text"].endswith("refused these weights: Recall is too low.")
    assert "That model" in verification["notes"][verification["note_codes"].index(notice["code"])]


def test_signing_again_does_not_bury_a_failure(ws):
    ws.sign()
    ws.endorse("--evidence", ws.write("later.json", scan(findings=[finding()])))
    assert "In another passport" not in written(ws, "html").read_text()
    ws.sign("--force")
    page = written(ws, "html").read_text().partition("</section>")[0]
    assert 'class="decision qualified"' in page and "Resolve the failure" in page
    assert "In another passport" in page and "later.json" in page


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (REFUSE[:4], "needs a value for --reason"),
        ((*REFUSE[:2], *REFUSE[4:]), "needs a value for --role"),
        ((*REFUSE, "--scope", "x"), "--scope goes with --sign-off"),
        ((*SIGN_OFF, "x", "--reason", "x"), "--reason goes with --refuse"),
        ((*REFUSE, *SIGN_OFF, "x"), "exactly one"),
        ((*SIGN_OFF, "I do not approve"), "Use --refuse"),
    ],
)
def test_a_muddled_refusal_is_not_written(ws, risk, flags, said):
    assert said in " ".join(ws.endorse(*flags, expect=2).text.split())
    assert not (ws.passport / "endorsements").exists()


def test_an_earlier_sign_off_that_says_no_is_no_approval(ws, risk, monkeypatch):
    monkeypatch.setattr("attest.operations.endorse.says_no", lambda scope: False)
    ws.endorse(*SIGN_OFF, "I do not approve", key=risk[0])
    assert ws.verify(policy=risk[1] + ONE).codes == ["approvals-missing"]
    assert "I do not approve" in cli("show", ws.model).out


def test_a_scope_with_limits_still_approves():
    assert all(map(says_no, ["We don't approve this.", "REJECTED: too slow", " not approved"]))
    assert all(map(says_no, ["Do not release", "Denied", "No-go", "Approval withheld: bias"]))
    assert not says_no("Do not deploy in the US")
    limited = ["EU only; I do not approve US use", "Rejected loans model", "Not approved for ICUs"]
    assert not any(map(says_no, limited))
