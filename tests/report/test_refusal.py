"""Any trusted signer can say no."""

import pytest

from attest.core.formats.endorsement import says_no
from tests.report.releases import content, signer, text_of, written
from tests.support import cli, reward, scan

REFUSE = ("--refuse", "Test Approver", "--role", "Risk", "--reason", "Recall is too low.")
SIGN_OFF = ("--sign-off", "Test Approver", "--role", "Risk", "--scope")
ONE = "[approvals]\nrequired = 1\n"


@pytest.fixture
def risk(ws):
    ws.sign()
    return signer(ws, "risk", "approver", "waiver")


def test_a_trusted_refusal_denies_until_it_is_lifted(ws, risk):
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
    ws.endorse("--lift", item["digest"][:12], "--reason", "Recall was mismeasured.", key=key)
    assert ws.verify(policy=policy).code == 0
    page = text_of(written(ws, "html", policy=policy))
    assert "Recall is too low." in page and "Recall was mismeasured." in page


def test_a_refusal_counts_from_any_trusted_signer_and_from_no_stranger(ws, risk):
    lab, named = signer(ws, "lab", "evidence")
    for other in (ws.key, lab, ws.keypair("stranger")[0]):
        ws.endorse(*REFUSE, key=other)
    ran = ws.verify(policy=named)
    assert [reason["code"] for reason in ran.json["reasons"]] == ["release-refused"] * 2
    assert ws.verify().codes == ["release-refused"]


def test_a_refusal_is_no_approval_and_voids_its_signers_sign_off(ws, risk):
    key, policy = risk
    ws.endorse(*REFUSE, key=key)
    ws.endorse(*SIGN_OFF, "All of it", key=key)
    assert ws.verify(policy=policy + ONE).codes == ["approvals-missing", "release-refused"]


def test_a_refusal_needs_no_timestamp(ws, risk):
    ws.endorse(*REFUSE, key=risk[0])
    assert "release-refused" in ws.verify(policy="require_timestamp = true\n" + risk[1]).codes


def test_a_refusal_in_another_passport_denies_and_the_report_names_no_path(ws, risk):
    ws.sign("--out", ws.root / "second")
    ws.endorse(*REFUSE, key=risk[0])
    flags = ("--passport", ws.root / "second")
    assert ws.verify(*flags).code == 0
    assert ws.verify(*flags, policy=risk[1]).codes == ["refusal-elsewhere"]
    (reason,) = content(ws, *flags, policy=risk[1])["verification"]["reasons"]
    assert "Recall is too low." in reason["message"] and str(ws.root) not in reason["message"]


def test_a_report_that_was_taken_back_is_on_page_one(ws):
    ws.sign(evidence=[ws.write("first.json", reward(real=0)), scan()])
    ws.sign("--force", "--drop", "first.json", "--reason", "Wrong checkpoint")
    page = written(ws, "html").read_text().partition("</section>")[0]
    assert "took back first.json" in page.partition("The release decision")[0]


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
    assert all(map(says_no, ["Not approved for production", "Denied pending review", "No."]))
    limited = [
        "EU only; I do not approve US use",
        "Rejected loans model",
        "Notebook use",
        "No limits",
    ]
    assert not any(map(says_no, limited))
