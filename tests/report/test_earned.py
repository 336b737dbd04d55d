"""Green is earned by structure: by recomputed and tied tests, another party or a reviewer."""

import os
import sys
import zipfile
from datetime import UTC, datetime, timedelta
from typing import get_args

import pytest

from attest.core.formats.release_file import PROVISIONS, Point
from tests.report.releases import (
    BOTH,
    FLOOR,
    HIGH_RISK,
    THRESHOLD,
    attack,
    content,
    declared,
    dependencies,
    evaluation,
    measured,
    offer,
    pages,
    predictions,
    provisions,
    review,
    sign,
    signer,
    text_of,
    written,
)
from tests.support import cli, scan

GREEN, RATIONALE = "evidence-present", "Why the limits are what they are."


def lazy(ws):
    """Sixteen random bytes, typed scores and an empty Word file, offered for everything."""
    (ws.model / "model.safetensors").unlink()
    ws.write("model/model.bin", os.urandom(16))
    with zipfile.ZipFile(ws.root / "file.docx", "w") as word:
        word.writestr("word/document.xml", f"<document>{' ' * 9_000}</document>")
    release = HIGH_RISK + declared(0.8) + offer(ws, ws.root / "file.docx", table="documents",
        provisions=PROVISIONS, points=get_args(Point))  # fmt: skip
    ws.sign("--out", ws.root / "draft", evidence=[])
    digest = cli("show", ws.root / "draft", "--json").json["model_digest"]
    for report in (evaluation(fields={"model_digest": digest}), attack(model_digest=digest)):
        release += offer(ws, report, provisions=PROVISIONS)
    sign(ws, release, "--no-reward-training", evidence=[scan(), dependencies()])
    return THRESHOLD + FLOOR


def test_the_lazy_release_has_no_green_provision_and_page_one_says_why(ws):
    policy = lazy(ws)
    assert GREEN not in {one["grade"] for one in provisions(ws, policy=policy).values()}
    first = pages(written(ws, "pdf", policy=policy))[0]
    for said in (
        "The evidence is present for none of",
        "23 not reviewed, 0 reviewed",
        "The provider's own figures, which nobody could check",
        "Documents that no responsible person has reviewed",
    ):
        assert said in first
    assert "Evidence present" not in first and "nothing open" not in first


def lasting_performance(ws, policy):
    found = provisions(ws, policy=THRESHOLD + policy)["15(1)"]
    links = [link for part in found["parts"] for link in part["links"]]
    return found["grade"], [name for link in links for name in link.get("caveats", [])]


@pytest.fixture
def reviewer(ws):
    return signer(ws, "risk", "approver")


def release(ws, *evidence):
    sign(ws, HIGH_RISK + offer(ws, RATIONALE, provisions=["15(1)"]), evidence=evidence)


def test_a_recomputed_and_tied_test_with_a_reviewed_document_is_green(ws, reviewer):
    key, policy = reviewer
    release(ws, measured(ws))
    assert lasting_performance(ws, policy) == ("partial", ["not-reviewed"])
    review(ws, RATIONALE, key)
    assert lasting_performance(ws, policy) == (GREEN, [])


@pytest.mark.parametrize(
    ("report", "caveats"),
    [(predictions, ["not-tied"]), (lambda ws: evaluation(), ["own-figures", "not-tied"])],
    ids=["predictions that no run ties", "typed scores"],
)
def test_the_providers_word_is_not_green(ws, reviewer, report, caveats):
    release(ws, report(ws))
    review(ws, RATIONALE, reviewer[0])
    assert lasting_performance(ws, reviewer[1]) == ("partial", caveats)


@pytest.mark.parametrize(
    ("roles", "grade"),
    [(["evidence"], GREEN), (["evidence", "release"], "partial"), (None, "partial")],
    ids=["a named lab", "another release key", "a key that the policy does not name"],
)
def test_stated_figures_are_green_only_from_another_party(ws, reviewer, roles, grade):
    lab, named = signer(ws, "lab", *roles or ())
    release(ws)
    review(ws, RATIONALE, reviewer[0])
    ws.endorse("--evidence", ws.evidence(evaluation()), key=lab)
    flags = () if roles else ("--key", ws.root / "lab.pub")
    policy = THRESHOLD + reviewer[1] + named * bool(roles)
    assert provisions(ws, *flags, policy=policy)["15(1)"]["grade"] == grade
    (result,) = content(ws, *flags, policy=policy)["results"]
    assert ("supplied by lab" in result["basis"]) == (grade == GREEN)


@pytest.mark.parametrize("who", ["the release key", "no approver", "a stranger", "elsewhere"])
def test_a_review_counts_only_from_a_named_approver_and_for_its_provision(ws, reviewer, who):
    key, policy = reviewer
    lab, named = signer(ws, "lab", "evidence")
    release(ws, measured(ws))
    keys = {"the release key": ws.key, "no approver": lab, "a stranger": ws.keypair("other")[0]}
    review(ws, RATIONALE, keys.get(who, key), *["--provision", "15(3)"] * (who == "elsewhere"))
    assert lasting_performance(ws, policy + named) == ("partial", ["not-reviewed"])


def test_a_provision_that_only_asks_for_a_document_is_green_once_that_is_reviewed(ws, reviewer):
    key, policy = reviewer
    sign(ws, BOTH + offer(ws, RATIONALE, provisions=["53(1)(c)", "53(1)(b)"]), evidence=[])
    assert provisions(ws, policy=policy)["53(1)(c)"]["grade"] == "document-only"
    review(ws, RATIONALE, key)
    found = provisions(ws, policy=policy)
    assert (found["53(1)(c)"]["grade"], found["53(1)(b)"]["grade"]) == (GREEN, "document-only")
    points = [point for point in get_args(Point) if point.startswith("XII.")]
    review(ws, RATIONALE, key, *(flag for point in points for flag in ("--point", point)))
    assert provisions(ws, policy=policy)["53(1)(b)"]["grade"] == GREEN
    assert "Reviewed by Test Approver" in text_of(written(ws, "html", policy=policy))


def test_the_report_shows_a_runs_command_and_samples_only_of_originals_that_it_holds(ws):
    folder = measured(ws)
    ws.sign(evidence=[folder])
    page = text_of(written(ws, "html"))
    assert f"Command {sys.executable}" in page and "measure.py data/train.csv" in page
    assert "made without its original" in page and "samples" not in content(ws)
    ws.sign("--force", "--publish-originals", evidence=[folder])
    (drawn,) = content(ws)["samples"].values()
    page = text_of(written(ws, "html"))
    assert len(drawn) == 5 and all(sample["input"] in page for sample in drawn)
    assert "<script>" in page and "<script>" not in (ws.root / "report.html").read_text()
    assert "<script>" not in text_of(written(ws, "html", "--withhold-originals"))


def test_page_one_says_when_the_releaser_reviewed_their_own_document(ws):
    release(ws, measured(ws))
    review(ws, RATIONALE, ws.key)
    both = f'[[signers]]\nname = "me"\nkey = "{ws.pub}"\nroles = ["release", "approver"]\n'
    assert lasting_performance(ws, both) == (GREEN, [])
    assert "self-reviewed" in [one["code"] for one in content(ws, policy=both)["notices"]]


def test_a_test_alone_does_not_show_redundancy(ws):
    sign(ws, HIGH_RISK + offer(ws, measured(ws), "15(4)-2"), evidence=[])
    assert provisions(ws, policy=THRESHOLD)["15(4)-2"]["grade"] == "partial"


def test_nothing_is_green_while_another_passport_holds_a_failure(ws, reviewer):
    key, policy = reviewer
    release(ws, evaluation(0.4))
    ws.passport.rename(ws.root / "model" / ".passport-replaced-1")
    release(ws, measured(ws))
    review(ws, RATIONALE, key)
    found = provisions(ws, policy=THRESHOLD + policy)["15(1)"]
    assert (found["grade"], found["reason"]) == (
        "partial",
        "bad news on these weights was left out",
    )


def record(ws, title, category):
    today = datetime.now(UTC).date()
    flags = ("--title", title, "--category", category, "--aware", today)
    assert cli("incident", "record", ws.model, "--key", ws.key, *flags).code == 0
    return today


def test_the_gravest_incident_leads_and_its_deadline_is_the_date_to_check_again(ws):
    sign(ws, HIGH_RISK)
    for number in range(5):
        record(ws, f"A dent {number}", "property")
    today = record(ws, "A patient died", "death")
    found = content(ws, "--at", datetime.now(UTC).isoformat())
    assert found["open_points"][0]["text"].startswith("Serious incident (one of 6): A patient died")
    assert found["runs_out"]["text"].startswith(
        f"On {today + timedelta(10)}, a report on a serious"
    )


def test_a_missed_deadline_counts_against_the_duty_to_report_incidents(ws):
    sign(ws, BOTH)
    record(ws, "A dent", "property")
    assert provisions(ws)["55(1)(c)"]["grade"] == "adverse"
    assert "with a report overdue" in content(ws)["open_points"][0]["text"]


def test_a_finding_keeps_its_provision_from_green_until_it_is_closed(ws, reviewer):
    key, policy = reviewer
    release(ws, measured(ws))
    review(ws, RATIONALE, key)
    said = (ws.model, "--key", key, "--person", "Test Auditor", "--text", "No children.", "--json")
    raised = cli("finding", "raise", *said, "--provision", "15(1)").json["finding"]["id"]
    assert lasting_performance(ws, policy)[0] == "partial"
    assert "Test Auditor raised a point" in text_of(written(ws, "html", policy=policy))
    assert cli("finding", "close", *said, "--id", raised).code == 0
    assert lasting_performance(ws, policy)[0] == GREEN
