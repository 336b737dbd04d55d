"""The grade of each provision, read from the `.json` report."""

import json
import re
from importlib import import_module
from pkgutil import walk_packages
from typing import get_args

import pytest

from attest.core.common.codes import CODES
from attest.core.common.parsing import parse_toml
from attest.core.common.validation import validate
from attest.core.decision.rules import HIDDEN_CODE
from attest.core.evidence import kinds
from attest.core.evidence.registry import KINDS
from attest.core.formats.release_file import Provision, ReleaseFile
from attest.reporting.law.ai_act import load_law
from attest.reporting.law.caveats import CAVEATS
from tests.plans.builders import plan_result
from tests.report.releases import (
    BOTH,
    FLOOR,
    THRESHOLD,
    attack,
    content,
    declared,
    dependencies,
    evaluation,
    offer,
    provisions,
    sign,
    signer,
)
from tests.seeking.builders import seeking
from tests.support import ROOT, UNSAFE_PICKLE, finding, reliability, reward, scan, shared

pytestmark = pytest.mark.usefixtures("vouched_for")
DUTIES = {duty.id: duty for article in load_law().articles for duty in article.provisions}
GAP_LIMIT = "[reward-seeking]\nmax_grader_gap = {}\n"
# For each provision: words of the Act, and the words of our paraphrase that must carry them.
CARRIED = {
    "15(1)": {"appropriate level": "suitably", "throughout their lifecycle": "as long as"},
    "15(2)": {"the Commission shall": "Commission", "benchmarks": "benchmarks"},
    "15(3)": {"accuracy metrics": "metrics", "instructions of use": "instructions for use"},
    "15(4)-1": {"inconsistencies": "inconsistencies", "organisational": "organisational"},
    "15(4)-2": {"may be achieved": "permitted", "fail-safe": "fail-safe"},
    "15(4)-3": {"continue to learn": "goes on learning", "as far as possible": "as far as"},
    "15(5)-1": {"unauthorised third parties": "unauthorised", "exploiting": "exploit"},
    "15(5)-2": {"circumstances": "circumstances", "risks": "risks"},
    "15(5)-3": {"where appropriate": "Where fitting", "detect": "detect", "resolve": "resolve"},
    "55(1)(a)": {"state of the art": "state-of-the-art", "adversarial testing": "adversarial"},
    "55(1)(b)": {"at Union level": "Union-wide", "their sources": "their sources"},
    "55(1)(c)": {"without undue delay": "promptly", "AI Office": "AI Office"},
    "55(1)(d)": {"adequate level": "adequate", "physical infrastructure": "physical"},
    "55(2)": {"until a harmonised standard": "until a harmonised", "presumption": "presumption"},
    "55(3)": {"Article 78": "Article 78"},
}


def grades(found):
    return {name: provision["grade"] for name, provision in found.items()}


def present(found):
    supported = ("evidence-present", "partial", "document-only")
    return {name for name, grade in grades(found).items() if grade in supported}


def test_the_map_holds_every_provision_that_a_release_can_name():
    assert list(DUTIES) == list(get_args(Provision))


def test_citations_and_paraphrases_follow_the_wording_of_the_act():
    act = json.loads(shared("eu-ai-act-art15-art55.json").read_text())
    official = {one["id"]: one for article in act["articles"] for one in article["provisions"]}
    del official["55(1)"]  # The opening words of points (a) to (d).
    assert official.keys() == CARRIED.keys() == {name for name in DUTIES if name[:2] != "53"}
    assert act["source"]["consolidated_celex"] in load_law().legal_version
    for name in official:
        duty = DUTIES[name]
        assert duty.citation == official[name]["citation"]
        assert duty.obligation not in official[name]["text"]
        for theirs, ours in CARRIED[name].items():
            assert theirs in official[name]["text"] and ours in duty.obligation, name


def test_the_map_places_every_kind_and_names_only_real_reasons():
    law = load_law()
    for module in walk_packages(kinds.__path__, f"{kinds.__name__}."):
        import_module(module.name)  # A reason is declared beside its rule.
    assert {k for row in law.technical_file for k in row.kinds} == set(KINDS) - {
        "document",
        "attempt",
    }
    named = {code for duty in DUTIES.values() for part in duty.parts for code in part.findings}
    assert named and named | law.incomplete.keys() <= {*CODES, HIDDEN_CODE.name}


def test_every_caveat_of_the_catalogue_has_a_place_in_the_order():
    assert CAVEATS.keys() == {code.name for code in CODES.values() if code.in_report == "caveat"}


def test_every_grade_appears_with_its_limit_and_next_step(ws):
    old = dependencies(created="2026-01-01T00:00:00Z")
    sign(ws, BOTH, evidence=[evaluation(), scan(findings=[finding()]), old])
    found = provisions(ws, policy=THRESHOLD + "[max_age_days]\ndependency-scan = 30")
    assert [found[name]["grade"] for name in ("15(1)", "15(2)", "15(3)", "15(5)-1", "15(5)-3")] == [
        "partial",
        "not-applicable",
        "missing",
        "stale",
        "adverse",
    ]
    for provision in found.values():
        if provision["grade"] != "not-applicable":
            assert provision["cannot_show"] and provision["next_steps"]
    assert found["15(5)-3"]["next_steps"][0] == "Resolve what E2 found, and test again."


def test_tests_of_the_training_signal_are_context_and_never_adversarial_testing(ws):
    sign(ws, BOTH, evidence=[reward(), reliability(), plan_result(ws.key), seeking()])
    planner = '[[signers]]\nname = "me"\nkey = "release.pub"\nroles = ["release", "planner"]\n'
    found = provisions(ws, policy=planner + GAP_LIMIT.format(0.9))
    assert present(found) == set()
    for name in ("15(1)", "55(1)(a)", "55(1)(b)"):
        assert found[name]["context"] == [
            {"evidence": f"E{n}", "bearing": "supports"} for n in (1, 2, 3, 4)
        ]


def test_offering_a_reward_test_for_a_provision_does_not_make_it_count(ws):
    everything = get_args(Provision)
    sign(ws, BOTH + offer(ws, reward(), *everything, threats=["evasion"]), evidence=[])
    assert present(provisions(ws)) == set()


def test_a_failed_reward_test_is_flagged_beside_the_grade(ws):
    sign(ws, BOTH, evidence=[evaluation(), reward(random=0.29)])
    assert "a related test fails" in provisions(ws, policy=THRESHOLD)["15(1)"]["qualifiers"]


@pytest.mark.parametrize("kind", ["plan", "seeking"])
def test_reward_hacking_counts_against_model_flaws(ws, kind):
    sign(ws, BOTH, evidence=[plan_result(ws.key, seconds=1250) if kind == "plan" else seeking()])
    threats = provisions(ws, policy=GAP_LIMIT.format(0.3))["15(5)-3"]
    assert [part["name"] for part in threats["parts"] if part["links"]] == ["Model flaws"]
    assert threats["grade"] == "adverse"


def test_a_verifier_test_shows_robustness_only_if_the_verifier_ships(ws):
    sign(ws, BOTH + "verifier_in_system = true\n", evidence=[reliability()])
    assert present(provisions(ws)) == {"15(4)-1"}


def test_evaluation_without_adversarial_testing_leaves_55_1_a_missing(ws):
    sign(ws, BOTH + offer(ws, "Our strategy.", "55(1)(a)"), evidence=[evaluation()])
    assert provisions(ws, policy=THRESHOLD + FLOOR)["55(1)(a)"]["grade"] == "missing"
    ws.endorse("--evidence", ws.evidence(attack()))
    assert provisions(ws, policy=THRESHOLD + FLOOR)["55(1)(a)"]["grade"] == "partial"


@pytest.mark.parametrize(
    ("report", "policy"),
    [
        (evaluation(), None),
        (evaluation(completed=10), THRESHOLD),
        (evaluation(fields={"stand_in": "dummy"}), THRESHOLD),
        (evaluation(), THRESHOLD + THRESHOLD.replace("accuracy", "recall")),
        (attack(), None),
        (scan(files_scanned=0), None),
        (dependencies(skipped=["torch"]), None),
    ],
    ids=["unjudged", "partial", "stand-in", "unmatched", "no-floor", "empty-scan", "skipped"],
)
def test_a_dead_gauge_supports_nothing(ws, report, policy):
    sign(ws, BOTH, evidence=[report])
    assert present(provisions(ws, policy=policy)) == set()


def test_a_clean_scan_that_misses_a_pickle_supports_nothing(ws):
    ws.write("model/extra.pkl", UNSAFE_PICKLE)
    sign(ws, BOTH, evidence=[scan()])
    assert present(provisions(ws)) == set()


def test_one_pass_does_not_outweigh_one_failure(ws):
    sign(ws, BOTH, evidence=[attack(99), attack(50)])
    assert provisions(ws, policy=FLOOR)["55(1)(a)"]["grade"] == "adverse"


def test_a_waived_finding_allows_release_and_stays_adverse(ws):
    sign(ws, BOTH, "--no-reward-training", evidence=[scan(findings=[finding()])])
    key, policy = signer(ws, "risk", "waiver")
    why = ("--justification", "False alarm.", "--expires", "2099-01-01")
    ws.endorse("--waive", "scan-finding", *why, key=key)
    assert content(ws, policy=policy)["verification"]["decision"] == "allowed"
    security = provisions(ws, policy=policy)["55(1)(d)"]
    assert (security["grade"], security["qualifiers"]) == ("adverse", ["waived"])


def test_a_stranger_changes_no_grade(ws):
    sign(ws, BOTH)
    before = grades(provisions(ws, policy=THRESHOLD + FLOOR))
    stranger = ws.keypair("stranger")[0]
    for report in (evaluation(), attack(1)):
        ws.endorse("--evidence", ws.evidence(report), "--provision", "15(4)-2", key=stranger)
    assert grades(provisions(ws, policy=THRESHOLD + FLOOR)) == before


def test_a_document_supports_only_what_it_is_offered_for_and_is_marked(ws):
    sign(ws, BOTH + offer(ws, "Our register.", "55(1)(c)", "15(1)"), evidence=[])
    found = provisions(ws)
    assert present(found) == {"55(1)(c)"}
    assert found["55(1)(c)"]["qualifiers"] == ["documents only"]


@pytest.mark.parametrize(
    ("figures", "score", "outcomes", "grade"),
    [
        (declared(0.8), {}, ["matches"], "evidence-present"),
        (declared(0.82, tolerance=0.02), {}, ["matches"], "evidence-present"),
        (declared(0.7), {}, ["better"], "evidence-present"),
        (declared(0.81), {}, ["worse"], "adverse"),
        (declared(0.81, "Triage"), {}, ["worse"], "adverse"),
        (declared(0.7), {"higher_is_better": False}, ["worse"], "adverse"),
        (declared(0.7), {"higher_is_better": None}, ["better"], "evidence-present"),
        (declared(0.7, "wmdp"), {"task": "wmdp"}, ["differs"], "adverse"),
        (declared(0.8), {"completed": 3}, ["matches"], "missing"),
        (declared(0.8) + declared(0.8, "other"), {}, ["matches", "not-measured"], "missing"),
    ],
)
def test_declared_accuracy_is_held_against_what_was_measured(ws, figures, score, outcomes, grade):
    sign(ws, BOTH + figures, evidence=[evaluation(0.8, **score)])
    assert [row["outcome"] for row in content(ws)["ai_act"]["accuracy"]] == outcomes
    found = provisions(ws)["15(3)"]
    assert found["parts"][0]["grade"] == grade
    # The provision also calls for the instructions for use.
    assert found["grade"] == ("partial" if grade == "evidence-present" else grade)


@pytest.mark.parametrize(("tolerance", "outcome"), [(None, "matches"), (0, "worse")])
def test_a_tolerance_of_zero_allows_no_rounding(ws, tolerance, outcome):
    sign(ws, BOTH + declared(1.0, tolerance=tolerance), evidence=[evaluation(0.996)])
    assert [row["outcome"] for row in content(ws)["ai_act"]["accuracy"]] == [outcome]


def test_a_low_score_honestly_declared_is_adverse_only_for_performance(ws):
    sign(ws, BOTH + declared(0.6), evidence=[evaluation(0.6)])
    found = grades(provisions(ws, policy=THRESHOLD))
    assert (found["15(1)"], found["15(3)"]) == ("adverse", "partial")


def test_a_waived_threshold_does_not_excuse_an_overstated_figure(ws):
    sign(ws, BOTH + declared(0.9), evidence=[evaluation(0.6)])
    key, policy = signer(ws, "risk", "waiver")
    why = ("--justification", "Accepted.", "--expires", "2099-01-01")
    ws.endorse("--waive", "evaluation-threshold", *why, key=key, policy=THRESHOLD)
    found = provisions(ws, policy=THRESHOLD + policy)
    assert (found["15(1)"]["qualifiers"], found["15(3)"]["qualifiers"]) == (["waived"], [])


@pytest.mark.parametrize(
    ("declaration", "fifteen", "fifty_five"),
    [
        ("", "undetermined", "undetermined"),
        ('role = "provider"', "undetermined", "undetermined"),
        ('role = "provider"\nclassification = ["high-risk-annex-iii"]', "2027-12-02", None),
        ('role = "provider"\nclassification = ["high-risk-annex-i"]', "2028-08-02", None),
        ('role = "provider"\nclassification = ["gpai-systemic-risk"]', None, "2025-08-02"),
        (BOTH.partition("\n")[2] + "placed_on_market = 2025-01-01", "2027-12-02", "2027-08-02"),
        ('role = "provider"\nclassification = ["gpai"]', None, None),
        ('role = "provider"\nclassification = ["high-risk-annex-i-b"]', None, None),
        ('role = "deployer"\nclassification = ["high-risk-annex-iii"]', None, None),
    ],
)
def test_applicability_follows_the_declaration(ws, declaration, fifteen, fifty_five):
    sign(ws, f"[ai_act]\n{declaration}\n")
    report = content(ws)
    articles = {article["id"]: article for article in report["ai_act"]["articles"]}
    for article, expected in ((articles["15"], fifteen), (articles["55"], fifty_five)):
        applies = article["applicability"]
        assert (applies["applies_from"] or applies["state"]) == (expected or "does-not-apply")
        exempt = all(one["grade"] == "not-applicable" for one in article["provisions"])
        assert exempt == (expected is None)
    said = [notice["code"] for notice in report["notices"]]
    assert ("applicability-undeclared" in said) == (fifteen == "undetermined")


@pytest.mark.parametrize(
    "dates",
    [
        "placed_on_market = 2028-02-29",
        "put_into_service = 2028-02-29",
        "placed_on_market = 2027-01-01\nput_into_service = 2028-02-29",
    ],
)
def test_retention_ends_ten_years_after_the_later_date(ws, dates):
    sign(ws, f"{BOTH}{dates}\n")
    assert content(ws)["ai_act"]["retain_until"] == "2038-03-01"


def test_the_starter_file_is_valid_with_every_line_in_use():
    starter = (ROOT / "attest/cli/starters/attest.toml").read_text()
    whole = re.sub(r"^# (?=\[|\w+ = )", "", starter, flags=re.MULTILINE)
    release = validate(ReleaseFile, parse_toml(whole, "attest.toml"), "attest.toml")
    assert release.model_fields_set == ReleaseFile.model_fields.keys()
