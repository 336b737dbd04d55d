"""Later documents, reviews of documents, and the policy that a sign-off names."""

import hashlib
import zipfile

import pytest

from tests.support import cli, finding, scan
from tests.trust.builders import key, sign_off, signed_with, signer

APPROVER = signer("risk", "approver")
BY = ("--person", "Reviewer", "--role", "Model risk")


@pytest.fixture
def document(ws):
    signed_with(ws, scan())
    key(ws, "risk")
    path = ws.write("risks.md", "# Risks\n\nIt errs more for young applicants.\n")
    ws.endorse("--document", path, "--provision", "15(1)", "--point", "IV.5", "--title", "Risks")
    return path


def reviews(ran):
    return [item for item in ran.json["endorsements"] if item["type"] == "review"]


def review(ws, path, *flags, **options):
    return ws.endorse("--reviewed", path, *flags, key=key(ws, "risk"), **options)


def test_a_later_document_keeps_the_sign_offs_and_says_what_it_is_for(ws):
    signed_with(ws, scan())
    sign_off(ws, "risk")
    with zipfile.ZipFile(path := ws.root / "incident.docx", "w") as archive:
        archive.writestr("word/document.xml", "<document>What happened</document>")
    ws.endorse("--evidence", path, "--provision", "55(1)(c)", "--title", "Incident report")
    ran = ws.verify(policy=APPROVER + "[approvals]\nrequired = 1\n")
    item = ran.json["evidence"][-1]
    assert (ran.code, item["kind"], item["provisions"]) == (0, "document", ["55(1)(c)"])
    assert "Incident report" in item["summary"]


@pytest.mark.parametrize("name", ["notes.txt", "notes.md", "notes.pdf"])
def test_prose_given_as_evidence_is_a_document(ws, name):
    signed_with(ws, scan())
    path = ws.write(name, "Dear all, hello,\nas agreed, the notes.\n")
    assert ws.endorse("--evidence", path, "--json").json["evidence"][0]["kind"] == "document"


@pytest.mark.parametrize("text", ["Name Version ID Fix Versions\n", '{"results": [', ""])
def test_a_tool_s_output_that_cannot_be_read_does_not_become_a_document(ws, text):
    signed_with(ws, scan())
    ws.endorse("--evidence", ws.write("audit.txt", text), expect=2)


@pytest.mark.parametrize("flag", ["--evidence", "--document"])
def test_a_failing_report_is_judged_however_it_is_offered(ws, flag):
    signed_with(ws, scan())
    ws.endorse(flag, ws.write("notes.txt", scan(findings=[finding(path="model.safetensors")])))
    assert ws.verify().code == 1


def test_a_review_is_for_what_the_document_is_offered_for(ws, document):
    review(ws, document, *BY)
    (item,) = reviews(ws.verify(policy=APPROVER))
    assert item["counts"] and item["review"] == {
        "person": "Reviewer",
        "role": "Model risk",
        "document": hashlib.sha256(document.read_bytes()).hexdigest(),
        "name": "risks.md",
        "provisions": ["15(1)"],
        "points": ["IV.5"],
    }


def test_a_review_for_one_point_is_for_nothing_else(ws, document):
    said = review(ws, document, *BY, "--point", "IV.5", "--json").json["endorsement"]["review"]
    assert said["points"] == ["IV.5"] and "provisions" not in said


def test_a_review_needs_the_approver_s_role(ws, document):
    review(ws, document, *BY)
    (item,) = reviews(ws.verify(policy=signer("risk", "evidence", "release")))
    assert not item["counts"] and "approver" in item["note"]


def test_a_review_approves_nothing_unless_it_comes_with_a_sign_off(ws, document):
    policy = APPROVER + "[approvals]\nrequired = 1\n"
    review(ws, document, *BY)
    assert ws.verify(policy=policy).codes == ["approvals-missing"]
    review(ws, document, "--sign-off", "Head", "--role", "Model risk", "--scope", "All of it")
    ran = ws.verify(policy=policy)
    assert ran.code == 0
    assert {item["review"]["person"] for item in reviews(ran)} == {"Reviewer", "Head"}


def test_only_the_very_bytes_of_a_document_can_be_reviewed(ws, document):
    report = next((ws.root / "reports").iterdir())
    edited, empty = ws.write("new/risks.md", "# Risks\n\nNone.\n"), ws.write("empty.docx", "")
    for path, cause in ((report, "not one of"), (edited, "changed since"), (empty, "is empty")):
        assert cause in review(ws, path, *BY, expect=2).text


def test_a_review_needs_a_person_and_a_purpose(ws, document):
    assert "--person" in review(ws, document, "--role", "Model risk", expect=2).text
    ws.endorse("--document", idle := ws.write("idle.md", "For nothing in particular."))
    assert "--provision or --point" in review(ws, idle, *BY, expect=2).text


def test_signing_again_leaves_reviews_behind_and_says_so(ws, document):
    review(ws, document, *BY)
    assert "1 review" in ws.sign("--no-reward-training", "--force", evidence=[scan()]).text
    assert not reviews(ws.verify(policy=APPROVER))


def test_a_sign_off_names_its_policy_and_verify_says_if_that_is_another(ws, document):
    flags = ("--sign-off", "Head", "--role", "Model risk", "--scope", "All of it")
    ws.endorse(*flags, key=key(ws, "risk"), policy=APPROVER)
    same, other = ws.verify(policy=APPROVER), ws.verify(policy="min_samples = 1\n" + APPROVER)
    (given_under,) = (e["sign_off"]["policy"] for e in same.json["endorsements"] if e["sign_off"])
    assert given_under == same.json["policy_digest"] != other.json["policy_digest"]
    assert "sign-off-other-policy" not in same.json["note_codes"]
    assert "sign-off-other-policy" in other.json["note_codes"]
    assert f"under the policy {given_under[:12]}" in cli("show", ws.model).out


def test_a_sign_off_under_the_built_in_policy_names_that(ws, document):
    sign_off(ws, "risk")
    ran = ws.verify()
    (said,) = (item["sign_off"] for item in ran.json["endorsements"] if item["sign_off"])
    assert said["policy"] == ran.json["policy_digest"]
