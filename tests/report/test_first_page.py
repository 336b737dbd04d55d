"""What page one tells a reader who goes no further."""

import pytest

from tests.report.releases import (
    BOTH,
    THRESHOLD,
    attack,
    by_region,
    content,
    evaluation,
    offer,
    pages,
    sign,
    signer,
    text_of,
    written,
)
from tests.support import scan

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
         "too-small", "too small to tell", "more samples"),
        (evaluation(), THRESHOLD.replace("0.7", "0"), "no-limit", "could not fail", "Set a limit"),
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


def test_a_sound_release_is_green_and_is_not_asked_twice_for_a_sign_off(ws):
    key, policy = signer(ws, "risk", "approver")
    ws.sign("--out", ws.root / "draft")
    digest = ws.verify("--passport", ws.root / "draft").json["model_digest"]
    reports = [scan(model_digest=digest), evaluation(fields={"model_digest": digest})]
    sign(ws, OUTSIDE_THE_ACT, NO_REWARD, evidence=reports)
    assert "sign it off" in content(ws, policy=policy + THRESHOLD)["next_step"]
    ws.endorse("--sign-off", "Test Approver", "--role", "Risk", "--scope", "Tests only", key=key)
    page = first(ws, policy + THRESHOLD)
    assert "None stands out" in page and "Nothing is open" in page and "2 of 2" in page
    assert "Test Approver, Risk. Scope: Tests only" in page
    assert 'class="decision "' in (ws.root / "report.html").read_text()
    assert page.count("Does not apply") == 3 and "15(1)" not in page


@pytest.mark.parametrize(
    ("report", "flags", "said"),
    [
        (evaluation(0.8), ("--baseline", "last"), "triage accuracy went from 0.9 to 0.8"),
        (evaluation(0.71), (), "crosses its limit of 0.7"),
        (by_region([0.95, 0.85]), (), "its worst group, credit accuracy [region=1], is at 0.85"),
    ],
)
def test_among_passes_the_nearest_to_failing_is_named(ws, monkeypatch, report, flags, said):
    monkeypatch.chdir(ws.root)
    ws.sign("--out", "last", evidence=[evaluation(0.9)])
    tied = {"model_digest": ws.verify("--passport", "last").json["model_digest"]}
    sign(ws, 'version = "2"\n', NO_REWARD, evidence=[scan(**tied), {**report, **tied}])
    assert said in content(ws, *flags, policy=THRESHOLD)["weakest"]["text"]


def test_documents_alone_are_never_green(ws):
    release = BOTH + offer(ws, "A statement of the route. " * 20, "55(2)")
    sign(ws, release, NO_REWARD, evidence=[])
    page = first(ws)
    assert "Chosen route Document only" in page and "Evidence present" not in page
    assert "Weakest evidence: Nothing was measured" in page


def test_page_one_holds_every_shortfall_a_refusal_and_a_baseline(ws):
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
    flags = (
        "--skip-model",
        "--stage",
        "dev",
        "--withhold-originals",
        "--baseline",
        ws.root / "last",
    )
    found = pages(written(ws, "pdf", *flags, policy=policy + THRESHOLD))
    for said in (
        "Refused by",
        "of 3)",
        "Scope: WW",
        "Since the last",
        "Next step",
        "not legal advice",
    ):
        assert said in found[0]
    assert "Contents" in found[1]
    assert "**Refusal:** WWW" in text_of(written(ws, "md", policy=policy))
