"""What evidence rests on, where that is shown, and the policy that demands more than a summary."""

import shutil
import tomllib

import pytest

from tests.readers.trackers import FIXTURES, threshold
from tests.support import cli, codes, reliability, reward, scan

LOGS = FIXTURES / "item-logs/inspect"
DEMAND = 'require = []\nrequire_recomputed = ["evaluation"]\n'
ONLY_STATED = "evidence-not-recomputed"


def claiming():
    score = {"task": "t", "metric": "acc", "value": 0.9, "completed": 99, "recomputed": True}
    return {"kind": "evaluation", "version": 1, "producer": "inspect-ai", "scores": [score]}


def test_a_report_in_our_own_format_cannot_claim_a_basis(ws):
    item = ws.check(claiming(), DEMAND)
    assert (item["basis"], codes(item)) == ("stated", [ONLY_STATED])
    assert ws.check(scan(producer="attest"))["basis"] == "stated"


def test_what_attest_counted_or_measured_is_recomputed(ws):
    suite = ws.write("tests.xml", '<testsuite><testcase name="a"/></testsuite>')
    ws.sign("--scan", evidence=[reward(), reliability(), suite])
    assert {item["kind"]: item["basis"] for item in ws.verify().json["evidence"]} == {
        "reward-validity": "stated",
        "verifier-reliability": "recomputed",
        "evaluation": "recomputed",
        "model-scan": "recomputed",
    }


def test_one_recomputed_score_does_not_vouch_for_the_judged_one(ws):
    log = LOGS / "scorers.eval"
    assert ws.check(log, DEMAND + threshold("accuracy", min=0.3))["verdict"] == "pass"
    item = ws.check(log, DEMAND + threshold("accuracy", min=0.3) + threshold("std", max=3))
    assert (item["basis"], codes(item)) == ("stated", [ONLY_STATED])
    assert item["warnings"][-1]["message"] == "Not recomputed: questions std (grader)."


@pytest.mark.parametrize("demand", [DEMAND, "require = []\nrequire_recomputed = true\n"])
def test_the_demand_calls_for_evidence_that_meets_it(ws, demand):
    ws.sign("--no-reward-training", evidence=[scan()])
    assert ws.verify(policy=demand).codes == ["evidence-missing"]
    ws.endorse("--evidence", LOGS / "two-of-ten.eval")
    assert ws.verify(policy=demand).code == 0
    ws.endorse("--evidence", ws.evidence(claiming()))
    assert ws.verify(policy=demand).codes == [ONLY_STATED]


def test_true_takes_in_attacks_and_no_scan(ws):
    result = {"probe": "p", "detector": "d", "passed": 99, "total": 99}
    attacks = {"kind": "adversarial-test", "version": 1, "results": [result]}
    assert codes(ws.check(attacks, "require_recomputed = true")) == [ONLY_STATED]
    assert ws.check(scan(), "require_recomputed = true")["verdict"] == "pass"


def test_every_output_shows_the_basis(ws):
    log = LOGS / "two-of-ten.eval"
    ws.sign("--no-reward-training", evidence=[scan()])
    earlier = shutil.copytree(ws.model, ws.root / "earlier")
    printed = [
        cli("check", log),
        ws.sign("--no-reward-training", "--force", evidence=[scan(), log]),
        cli("verify", ws.model, "--key", ws.pub, "--verbose"),
        cli("show", ws.model),
        cli("diff", earlier, ws.model),
    ]
    assert all("basis: recomputed" in ran.out for ran in printed)
    for name, words in {
        "r.md": "| recomputed |",
        "r.html": "Recomputed: attest",
        "r.json": '"basis": "recomputed"',
        "r.cdx.json": "Recomputed: attest",
    }.items():
        cli("report", ws.model, "--key", ws.pub, "--out", ws.root / name)
        assert words in (ws.root / name).read_text(), name


@pytest.mark.parametrize(
    ("log", "proposed"), [("two-of-ten.eval", ["evaluation"]), ("own-metric.eval", None)]
)
def test_init_proposes_the_demand_only_where_it_is_met(ws, monkeypatch, log, proposed):
    monkeypatch.chdir(ws.root)
    shutil.copy(LOGS / log, ws.root)
    assert cli("init", "model", "--evidence", log).code == 0
    assert (
        tomllib.loads((ws.root / "policy.toml").read_text()).get("require_recomputed") == proposed
    )
