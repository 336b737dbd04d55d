"""What page one tells a reader who goes no further."""

import json
import re

import pytest

from attest.reporting.law.ai_act import load_law
from attest.reporting.law.caveats import CAVEATS
from tests.report.releases import (
    BOTH,
    HIGH_RISK,
    THRESHOLD,
    attack,
    by_region,
    content,
    evaluation,
    measured,
    offer,
    pages,
    sign,
    signer,
    text_of,
    written,
)
from tests.support import cli, finding, reliability, reward, scan

SIGN_OFF = ("--sign-off", "Test Approver", "--role", "Risk", "--scope", "Tests only")
NO_REWARD = "--no-reward-training"
OUTSIDE_THE_ACT = 'name = "llama-70b"\n[ai_act]\nrole = "provider"\nclassification = ["none"]\n'


def first(ws, policy=None):
    return text_of(written(ws, "html", policy=policy)).partition("Contents")[0]


@pytest.mark.parametrize(
    ("report", "policy", "code", "flag", "step"),
    [
        (evaluation(fields={"stand_in": "dummy"}), 'accept_backends = ["dummy"]\n' + THRESHOLD,
         "stand-in", "stand-in", "a real measurement"),
        (evaluation(1, stderr=0, completed=10, total=10), THRESHOLD + "min_samples = 10",
         "too-small", "too small to tell", "30 samples"),
        (evaluation(), THRESHOLD.replace("0.7", "0"), "no-limit", "could not fail", "to a limit"),
    ],
)  # fmt: skip
def test_an_allowed_release_names_what_is_weak_in_every_format(
    ws, report, policy, code, flag, step
):
    sign(ws, OUTSIDE_THE_ACT, NO_REWARD, evidence=[scan(), report])
    found = content(ws, policy=policy)
    (notice,) = [one["text"] for one in found["notices"] if one["code"] == code]
    assert found["verification"]["decision"] == "allowed" and "E2" in notice
    assert found["weakest"]["evidence"] == "E2" and step in found["next_step"]
    page, brief = first(ws, policy), text_of(written(ws, "md", policy=policy))
    for said in (notice, found["weakest"]["text"], found["next_step"], flag):
        assert said in page and said in brief.replace("\\", "")


def test_a_sound_release_has_nothing_open_once_it_is_signed_off(ws):
    key, policy = signer(ws, "risk", "approver")
    policy += THRESHOLD
    sign(ws, OUTSIDE_THE_ACT, NO_REWARD, "--scan", evidence=[measured(ws)])
    assert "sign it off" in content(ws, policy=policy)["next_step"]
    ws.endorse(*SIGN_OFF, key=key, policy=policy)
    page = first(ws, policy)
    for said in (
        "attest found nothing open",
        "Test Approver, Risk, under the rules of this report. Scope: Tests only",
        "Accuracy (triage) is 80% on 100 cases; at least 70% is required.",
        "Worked out by attest; tied to this model.",
        "No article applies",
    ):
        assert said in page
    assert "reward" not in page and "15(1)" not in page


def test_a_sign_off_names_the_policy_that_it_was_given_under(ws):
    key, loose = signer(ws, "risk", "approver")
    ws.sign(evidence=[evaluation()])
    ws.endorse(*SIGN_OFF, key=key, policy=loose + THRESHOLD)
    assert "under the rules of this report" in first(ws, loose + THRESHOLD)
    assert "under OTHER rules" in first(ws, loose + THRESHOLD.replace("0.7", "0.75"))


def test_whose_account_it_is_comes_before_what_is_open_and_then_the_decision(allowed):
    page = pages(allowed.files["pdf"])[0]
    order = (
        "provider's own account",
        "Technical file.",
        "What is open",
        "not legal approval",
        "ALLOWED",
    )
    assert sorted(order, key=page.index) == list(order)


@pytest.mark.parametrize(
    ("name", "roles", "said"),
    [
        ("release", (), "This is the provider's own account"),
        ("second", ("release",), "This is the provider's own account"),
        ("Audit Ltd", ("approver",), "Audit Ltd, not the provider, made and sealed this report."),
        ("stranger", (), "may not be independent"),
    ],
)
def test_only_a_different_signers_seal_changes_whose_account_it_is(ws, name, roles, said):
    ws.sign()
    key, named = (ws.key, "") if name == "release" else signer(ws, name, *roles)
    assert said in pages(written(ws, "pdf", "--seal", key, policy=named if roles else None))[0]


def test_bad_news_from_an_unknown_signer_is_on_page_one_as_unverified(ws):
    ws.sign(
        evidence=[reward(), reliability(), scan(), *(evaluation(task=f"t{n}") for n in range(30))]
    )
    stranger = ws.keypair("stranger")[0]
    ws.endorse("--evidence", ws.evidence(evaluation(0.2, "again")), key=stranger)
    ws.endorse("--refuse", "Test Auditor", "--role", "Audit", "--reason", "Too low.", key=stranger)
    page = pages(written(ws, "pdf", policy=THRESHOLD))[0]
    assert (
        "ALLOWED" in page and "unknown signer: Test Auditor refused this release. Too low." in page
    )
    assert "unknown signer: E34 Evaluation fails" in page
    assert content(ws, policy=THRESHOLD)["results"][0]["ref"] == "E34"


def test_the_same_refusal_many_times_over_does_not_fill_page_one(ws):
    ws.sign()
    stranger = ws.keypair("stranger")[0]
    for _ in range(20):
        ws.endorse("--refuse", "Test Auditor", "--role", "Audit", "--reason", "No.", key=stranger)
    assert first(ws).count("refused this release") == 6


def test_a_scan_alone_does_not_measure_how_well_it_works(ws):
    sign(ws, OUTSIDE_THE_ACT, NO_REWARD, "--scan", evidence=[])
    assert "1. Nothing measures how well it works." in first(ws)


@pytest.mark.parametrize(
    ("declared", "is_noted"), [(HIGH_RISK, False), (OUTSIDE_THE_ACT, False), (BOTH, True)]
)
def test_only_a_general_purpose_model_has_a_notice_about_rewards(ws, declared, is_noted):
    sign(ws, declared, NO_REWARD, evidence=[scan()])
    assert ("no-reward-training" in [one["code"] for one in content(ws)["notices"]]) == is_noted


@pytest.mark.parametrize(
    ("value", "said"), [(0.69996, "69.996%"), (0.70004, "70%"), (0.99996, "99.996%")]
)
def test_rounding_never_takes_a_figure_across_its_limit(ws, value, said):
    ws.sign(evidence=[evaluation(value)])
    assert f" is {said} on 500 cases;" in content(ws, policy=THRESHOLD)["results"][0]["sentence"]


def test_the_first_waiver_or_evidence_to_run_out_is_dated(ws):
    key, policy = signer(ws, "risk", "waiver")
    ws.sign(evidence=[scan(findings=[finding()], created="2026-01-01T00:00:00Z")])
    assert content(ws, policy=policy)["runs_out"] is None
    why = ("--justification", "No.", "--expires", "2033-01-01")
    ws.endorse("--waive", "scan-finding", *why, key=key)
    assert "On 2033-01-01, a waiver ends." in first(ws, policy)
    assert "On 2030-12-31, evidence E1 grows too old." in first(
        ws, policy + "[max_age_days]\ndefault = 1825"
    )


def test_no_next_step_uses_a_word_of_the_configuration(denied):
    steps = [
        part.step for one in load_law().articles for duty in one.provisions for part in duty.parts
    ]
    steps += [caveat.step for caveat in CAVEATS.values()]
    steps += [point["step"] for point in json.loads(denied.text("json"))["open_points"]]
    jargon = re.compile(r"attest|toml|policy\b(?<!copyright policy)|--|\w_\w|threshold|endorse|`")
    assert len(steps) > 60 and list(filter(jargon.search, steps)) == []


@pytest.mark.parametrize(
    ("report", "flags", "said"),
    [
        (evaluation(0.8), ("--baseline", "last"), "triage accuracy went from 0.9 to 0.8"),
        (evaluation(0.71), (), "crosses its limit of 0.7"),
        (by_region([0.95, 0.85]), (), "one group: credit accuracy for region 1 is 0.85"),
    ],
)
def test_among_passes_the_nearest_to_failing_is_named(
    ws, vouched_for, monkeypatch, report, flags, said
):
    monkeypatch.chdir(ws.root)
    ws.sign("--out", "last", evidence=[evaluation(0.9)])
    tied = {"model_digest": ws.verify("--passport", "last").json["model_digest"]}
    sign(ws, 'version = "2"\n', NO_REWARD, evidence=[scan(**tied), {**report, **tied}])
    assert said in content(ws, *flags, policy=THRESHOLD)["weakest"]["text"]


def test_unreviewed_documents_are_never_green(ws):
    release = BOTH + offer(ws, "A statement of the route. " * 20, "55(2)")
    sign(ws, release, NO_REWARD, evidence=[])
    page = first(ws)
    assert "no responsible person has reviewed" in page and "Evidence present" not in page
    assert "Nothing measures how well it works" in page


def test_page_one_has_room_for_every_kind_of_bad_news_at_once(ws):
    wide = "W" * 120
    key, policy = signer(ws, "risk", "approver")
    ws.sign("--out", ws.root / "last")
    ws.write("model/config.json", "{}")
    reports = [
        *(evaluation(0.1, task=f"{wide}{n}", fields={"model": wide}) for n in range(3)),
        evaluation(1, stderr=0, completed=10, total=10, fields={"stand_in": "dummy"}),
        evaluation(stderr=None, completed=None, total=None, fields={"sample": True}),
        attack(0, probe=wide),
    ]
    sign(ws, BOTH + offer(ws, "No", "55(2)"), NO_REWARD, evidence=reports)
    ws.endorse("--refuse", wide, "--role", wide, "--reason", wide, key=key)
    for name in ("one", "two", "three"):
        other, lines = signer(ws, name, "approver")
        policy += lines
        ws.endorse("--sign-off", name + wide, "--role", "Risk", "--scope", wide, key=other)
    ws.endorse("--refuse", wide, "--role", wide, "--reason", wide, key=ws.keypair("stranger")[0])
    for command in (
        ("incident", "record", "--title", wide, "--category", "death", "--aware", "2026-01-01"),
        ("finding", "raise", "--person", wide, "--text", wide),
        ("withdraw", "--reason", wide),
    ):
        step = command[: 1 + (command[0] != "withdraw")]
        assert cli(*step, ws.model, "--key", ws.key, *command[len(step) :]).code == 0
    flags = (
        "--seal",
        ws.keypair("sealer")[0],
        "--skip-model",
        "--stage",
        "dev",
        "--withhold-originals",
        "--baseline",
        ws.root / "last",
    )
    found = pages(written(ws, "pdf", *flags, policy=policy + THRESHOLD))
    for said in (
        "withdrawn",
        "Serious incident",
        "refused",
        "Unverified",
        "Ask the provider to answer it",
        "of 3)",
        "Scope: WW",
        "Since the last",
        "Next step",
        "not legal advice",
    ):
        assert said in found[0]
    assert "Contents" in found[1]
    assert "**Refusal:** WWW" in text_of(written(ws, "md", policy=policy))
