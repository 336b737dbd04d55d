"""Findings, and replies from someone who has only a report."""

import shutil

import pytest

import attest
from tests.log.builders import ReleaseLog, copied, release
from tests.support import cli, package, scan
from tests.trust.builders import key, sign_off, signed_with, signer, waive

AUDITOR = signer("auditor", "evidence")


@pytest.fixture(autouse=True)
def signed(ws):
    signed_with(ws, scan())
    key(ws, "auditor")


@pytest.fixture
def archive(ws):
    return ws.root / shutil.make_archive(ws.root / "sent", "zip", ws.model, "passport")


def step(ws, name, *flags, who="auditor", on=None, expect=0):
    said = ("--person", who.title(), "--text", f"Words to {name} it")
    ran = cli("finding", name, on or ws.model, "--key", key(ws, who), *said, "--json", *flags)
    assert ran.code == expect, ran.text
    return ran


def raised(ws, *flags, **options):
    return "--id", step(ws, "raise", *flags, **options).json["finding"]["id"][:12]


def standing(ran):
    return ran.codes, [finding["state"] for finding in ran.json["findings"]]


def add(ws, reply, expect=0):
    ran = cli("endorse", ws.model, "--add", reply)
    assert ran.code == expect, ran.text
    return ran


def test_a_finding_denies_until_its_raiser_closes_it(ws):
    finding = raised(ws, "--provision", "15(1)", "--evidence", "model-scan-1.json")
    ran = ws.verify(policy=AUDITOR)
    assert standing(ran) == (["finding-open"], ["open"])
    assert ran.json["findings"][0]["evidence"] == ran.json["evidence"][0]["canonical_sha256"]
    step(ws, "answer", *finding, who="release")
    assert standing(ws.verify(policy=AUDITOR)) == (["finding-open"], ["answered"])
    assert "only its signer" in step(ws, "close", *finding, who="release", expect=2).text
    step(ws, "close", *finding)
    assert standing(ws.verify(policy=AUDITOR)) == ([], ["closed"])
    assert "Words to answer it" in cli("finding", "show", ws.model).out


def test_a_closing_by_another_counts_for_nothing_even_when_carried_over(ws, monkeypatch):
    finding = raised(ws)
    monkeypatch.setattr("attest.operations.endorsing.Endorser.is_by", lambda *_: True)
    step(ws, "close", *finding, who="release")
    assert standing(ws.verify(policy=AUDITOR)) == (["finding-open"], ["open"])
    signed_with(ws, scan(producer="another"))
    assert standing(ws.verify(policy=AUDITOR)) == (["finding-open"], ["open"])
    step(ws, "close", *finding)
    signed_with(ws, scan(producer="a third"))
    assert standing(ws.verify(policy=AUDITOR)) == ([], ["closed"])


def test_only_the_provider_answers(ws):
    step(ws, "answer", *raised(ws), who="lab")
    assert standing(ws.verify(policy=AUDITOR + signer("lab", "evidence")))[1] == ["open"]


def test_a_waiver_admits_one_finding(ws):
    policy = AUDITOR + signer("risk", "waiver")
    raised(ws)
    waive(ws, "finding-open")
    assert ws.verify(policy=policy).code == 0
    raised(ws)
    assert ws.verify(policy=policy).codes == ["finding-open"]


def test_a_stranger_s_finding_is_shown_and_denies_nothing(ws):
    raised(ws)
    ran = ws.verify()
    assert standing(ran) == ([], ["open"]) and not ran.json["findings"][0]["verified"]
    assert "[unverified]" in cli("show", ws.model).out
    assert "unverified" in cli("status", ws.model, "--key", ws.pub).out


def test_a_retired_auditor_s_finding_still_denies(ws):
    raised(ws)
    assert ws.verify(policy=AUDITOR + 'retired = "2020-01-01"\n').codes == ["finding-open"]


def test_an_auditor_replies_to_a_sealed_pdf_without_changing_it(ws):
    package("weasyprint")
    pdf, reply = ws.root / "report.pdf", ws.root / "report.reply.zip"
    sign_off(ws, "risk")
    assert cli("report", ws.model, "--key", ws.pub, "--out", pdf, "--seal", ws.key).code == 0
    sealed = pdf.read_bytes()
    finding = raised(ws, on=pdf)
    letter = ws.write("letter.md", "The test set is too small.")
    assert (
        cli("endorse", "--passport", pdf, "--key", key(ws, "auditor"), "--document", letter).code
        == 0
    )
    assert len(cli("show", reply, "--json").json["endorsements"]) == 3

    add(ws, reply)
    ran = ws.verify(policy=AUDITOR)
    assert standing(ran) == (["finding-open"], ["open"])
    assert ran.json["evidence"][-1]["file"] == "letter.md"
    step(ws, "answer", *finding, who="release")
    step(ws, "close", *finding, on=pdf)
    add(ws, reply)
    assert standing(ws.verify(policy=AUDITOR)) == ([], ["closed"])
    assert "already" in add(ws, reply, expect=2).text

    assert cli("withdraw", pdf, "--key", ws.key, "--reason", "Unsafe").code == 0
    add(ws, reply)
    assert ws.verify().codes == ["release-withdrawn"]
    assert pdf.read_bytes() == sealed


def test_a_reply_reaches_every_copy_through_the_log(ws, archive):
    log = ReleaseLog(ws)
    log.publish()
    finding = raised(ws, on=archive)
    assert "reply" not in cli("status", ws.root, "--key", ws.pub).out.replace(str(ws.root), "")
    assert len(log.publish(ws.root / "sent.reply.zip")["added"]) == 1
    assert standing(log.verify(policy=AUDITOR)) == (["finding-open"], ["open"])
    assert "--log" in step(ws, "answer", *finding, who="release", expect=2).text
    step(ws, "answer", *finding, *log.flags, who="release")
    log.publish()
    shown = cli("finding", "show", archive, *log.flags, "--json")
    assert shown.json["findings"][0]["state"] == "answered"
    assert "Auditor raises a point" in str(log.show())


def test_a_finding_on_an_earlier_passport_follows_the_weights_until_it_is_closed(ws, archive):
    log, reply = ReleaseLog(ws), ws.root / "sent.reply.zip"
    signed_with(ws, scan(producer="another"))
    log.publish()
    finding = raised(ws, on=archive)
    assert "signed again" in add(ws, reply, expect=2).text
    log.publish(reply)
    assert log.verify(policy=AUDITOR).codes == ["unsettled-elsewhere"]
    step(ws, "close", *finding, on=reply)
    log.publish(reply)
    assert log.verify(policy=AUDITOR).code == 0


def test_deleting_a_finding_changes_nothing_where_a_log_is_used(ws):
    log, other = ReleaseLog(ws), copied(ws, "other")
    raised(ws, on=other.model)
    log.publish(other)
    assert log.verify(policy=AUDITOR).codes == ["finding-open"]


def test_a_reply_replaces_no_other_file(ws, archive):
    other = release(ws, "other")
    elsewhere = shutil.make_archive(ws.root / "elsewhere", "zip", other.model, "passport")
    for out in (archive, ws.root / elsewhere, ws.write("notes.txt", "Mine")):
        before = out.read_bytes()
        assert "never replaced" in step(ws, "raise", "--out", out, on=archive, expect=2).text
        assert out.read_bytes() == before
    inside = ("--passport", archive, "--out", ws.model / "reply.zip")
    assert "lies in the model" in step(ws, "raise", *inside, expect=2).text


def test_what_is_no_whole_reply_adds_nothing(ws, archive):
    raised(ws, on=archive)
    whole = (ws.root / "sent.reply.zip").read_bytes()
    for path in (ws.root / "absent.zip", ws.write("empty.zip", ""), ws.root / "reports"):
        assert "is no reply" in add(ws, path, expect=2).text
    add(ws, ws.write("cut.zip", whole[: len(whole) // 2]), expect=3)
    assert not ws.verify().json["endorsements"]


def test_python_raises_a_finding(ws):
    said = {"person": "Auditor", "text": "Too small", "key": key(ws, "auditor")}
    finding = attest.finding("raise", ws.model, provision="15(1)", **said).finding
    assert finding.summary == "Auditor raised a point on 15(1) (not answered): Too small"
    assert attest.finding("close", ws.model, id=finding.id, **said).finding.state == "closed"
    with pytest.raises(attest.InputError, match="--provision"):
        attest.finding("raise", ws.model, provision="99", **said)
