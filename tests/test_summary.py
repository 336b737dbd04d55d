"""An allowed release is summed up in one screen, which counts all that speaks against it."""

import pytest

from tests.support import cli, finding, scan
from tests.systems import builders as systems
from tests.trust.builders import add, key, sign_off, signed_with, signer, waive


@pytest.fixture(autouse=True)
def here(ws, monkeypatch):
    monkeypatch.chdir(ws.root)


def screen(ran):
    """The words of a passing `verify`, which must fit in 15 lines of 80 columns."""
    assert (ran.code, ran.err) == (0, ""), ran.text
    assert sum(-(-len(line) // 80) or 1 for line in ran.out.splitlines()) <= 15, ran.out
    return " ".join(ran.out.split())


def verify(ws, *flags, policy="require_timestamp = false"):
    ws.write("policy.toml", policy)
    return cli("verify", ws.model, "--key", ws.pub, "--policy", "policy.toml", *flags)


def test_sign_offs_are_counted_and_named(ws):
    signed_with(ws, scan())
    people = [f"approver-with-a-long-name-{number}" for number in range(6)]
    for person in people:
        sign_off(ws, person)
    policy = "".join(signer(person, "approver") for person in people)
    said = screen(verify(ws, policy=policy))
    assert "6 sign-offs: approver-with" in said and "Caution" not in said
    whole = verify(ws, "--verbose", policy=policy).out
    assert all(f"{person}, Model risk: Whole release" in whole for person in people)


def test_thirty_pieces_of_evidence_are_counted(ws):
    signed_with(ws, scan(), *(systems.scores(ws, 0.9, f"task{n}") for n in range(29)))
    said = screen(verify(ws, policy=systems.ACCURACY))
    assert "30 pass; 0 recomputed, 0 tied to the weights" in said
    assert "(29 results that no limit judged)" in screen(verify(ws))
    assert verify(ws, "--verbose").out.count("RECORDED") == 29


def test_bad_news_about_a_component_is_the_systems(ws):
    parts = [systems.part(ws, f"rag/part{number}") for number in range(12)]
    systems.refuse(parts[7], key(ws, "stranger"))
    ws.write("rag/prompt.md", "Answer from the passages.")
    systems.sign(rag := systems.at(ws, "rag"), toml=systems.HOSTED)
    said = screen(verify(rag, policy="accept_hosted = true"))
    assert "12 components: part0" in said and "1 refusal not counted" in said
    assert "hosted weights cannot be checked" in said


def test_all_sorts_of_bad_news_are_counted_at_once(ws):
    ws.write("model/logs/train.txt", "loss")
    reports = [scan(findings=[finding()])]
    ws.sign("--no-reward-training", "--exclude", "logs/", evidence=reports)
    waive(ws, ws.verify().json["reasons"][0]["waiver_id"])
    add(ws, scan(findings=[finding(rule="other")]), who="stranger")
    systems.refuse(ws, key(ws, "stranger"))
    sign_off(ws, "risk")
    raised = ("--person", "Bo", "--text", "The test set is too small")
    recorded = ("--title", "Wrong doses", "--category", "health", "--aware", "2026-01-05")
    for step in (("finding", "raise", *raised), ("incident", "record", *recorded)):
        assert cli(*step, ws.model, "--key", ws.key).code == 0
    policy = 'require = ["evaluation"]\n' + signer("risk", "waiver", "approver")
    flags = ("--stage", "dev", "--skip-model")
    ran = verify(ws, *flags, policy=policy)
    result = verify(ws, *flags, "--json", policy=policy).json
    said = screen(ran)
    for words in (
        "an open stage",
        "(weights not checked)",
        f"{len(result['reasons'])} reasons for which a protected stage would deny it",
        "1 serious incident",
        "1 finding not closed",
        "1 sign-off: risk",
        "1 reason waived",
        "1 refusal not counted",
        "1 untrusted result that did not pass",
        "1 exclusion of files",
        "1 fail",
    ):
        assert words in said
    for code, note in zip(result["note_codes"], result["notes"], strict=True):
        assert code in said or note in said


def test_warnings_are_counted(ws):
    ws.sign()
    (warning,) = (one for item in ws.verify().json["evidence"] for one in item["warnings"])
    assert "Caution 1 warning" in screen(verify(ws))
    assert warning["message"] in verify(ws, "--verbose").out


def test_a_denial_gives_each_reason_with_its_remedy(ws):
    signed_with(ws, scan(findings=[finding()]))
    policy = 'require = ["evaluation"]'
    ran, reasons = verify(ws, policy=policy), ws.verify(policy=policy).json["reasons"]
    assert ran.code == 1 and len(reasons) > 1
    assert all(reason["message"] in ran.out and reason["remedy"] in ran.out for reason in reasons)


def test_verbose_leaves_json_alone(ws):
    ws.sign()
    at = ("--at", ws.verify().json["at"])
    assert ws.verify(*at, "--verbose").out == ws.verify(*at).out
