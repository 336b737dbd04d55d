"""No rule passes for want of evidence, of a limit, or of a replacement on the same subject."""

import pytest

from tests.plans.builders import plan_result
from tests.readers.builders import pip_audit, sarif, trivy
from tests.report.releases import (
    FLOOR,
    THRESHOLD,
    attack,
    declared,
    dependencies,
    evaluation,
    run,
    sign,
)
from tests.seeking.builders import contrast, seeking
from tests.support import corpus, reliability, reward, scan
from tests.trust.builders import add, signed_with, standings

GAP = "[reward-seeking]\nmax_grader_gap = 0.9\n"
NO_LIMIT = "limit-cannot-be-missed"


def warnings(item):
    return [warning["code"] for warning in item["warnings"]]


@pytest.mark.parametrize(
    ("policy", "report"),
    [
        (FLOOR, attack()),
        (GAP, seeking()),
        ('[dependency-scan]\nfail_at = "low"', dependencies()),
        ("[max_age_days]\nevaluation = 30", evaluation()),
    ],
)
def test_a_limit_calls_for_its_kind(ws, policy, report):
    signed_with(ws, scan())
    assert ws.verify(policy=policy).codes == ["evidence-missing"]
    add(ws, report)
    assert ws.verify(policy=policy).code == 0


def test_require_digest_calls_for_its_kind(ws):
    digest = ws.sign().code or ws.verify().json["model_digest"]
    policy = 'require_digest = ["evaluation"]'
    assert ws.verify(policy=policy).codes == ["evidence-missing"]
    add(ws, evaluation(fields={"model_digest": digest}))
    assert ws.verify(policy=policy).code == 0


def test_a_restated_default_and_a_limit_on_an_absent_reward_call_for_nothing(ws):
    signed_with(ws, scan())
    ran = ws.verify(policy='dependency-scan.fail_at = "high"\nreward-validity.min_validity = 0.9')
    assert ran.code == 0 and "settings-unused" in ran.json["note_codes"]


def threshold(metric, bounds):
    return f'[[evaluation.thresholds]]\nmetric = "{metric}"\n{bounds}\n'


@pytest.mark.parametrize(
    ("report", "policy"),
    [
        (evaluation(0.02), threshold("accuracy", "min = 0")),
        (evaluation(0.02), threshold("accuracy", "min = -1\nmax = 1")),
        (evaluation(0.02), threshold("accuracy", "max_regression = 1")),
        (evaluation(55, metric="exact_match"), threshold("exact_match", "max = 100")),
        (evaluation(9e3, metric="word_perplexity"), threshold("*", "min = 1")),
        (attack(0), "[adversarial-test]\nmin_pass_rate = 0"),
        (attack(0), "[adversarial-test]\nmax_regression = 1"),
        (seeking(), "[reward-seeking]\nmax_grader_gap = 1"),
    ],
)
def test_a_limit_that_cannot_be_missed_is_none(ws, report, policy):
    signed_with(ws, report)
    ran = ws.verify("--baseline", "none", policy=f'require = ["{report["kind"]}"]\n{policy}')
    (item,) = ran.json["evidence"]
    assert (ran.codes, item["verdict"]) == (["evidence-missing"], "recorded")
    assert NO_LIMIT in warnings(item)


@pytest.mark.parametrize(
    ("report", "policy", "warned"),
    [
        (evaluation(0.3, metric="mcc"), threshold("mcc", "min = 0"), False),
        (evaluation(0.0, metric="toxicity"), threshold("toxicity", "max = 0"), False),
        (evaluation(0.3, metric="reward"), threshold("reward", "min = 0\nscale = [-1, 1]"), False),
        (evaluation(0.03, metric="error_rate"), threshold("error_rate", "max = 5"), False),
        (reward(), "[reward-validity]\nmin_validity = 0", True),
        (reliability(), "[verifier-reliability]\nmin_overall = 0", True),
        (pip_audit({"id": "PYSEC-1"}), '[dependency-scan]\nfail_at = "critical"', True),
    ],
)
def test_what_could_still_have_failed_passes(ws, report, policy, warned):
    item = ws.check(report, policy)
    assert (item["verdict"], NO_LIMIT in warnings(item)) == ("pass", warned)


@pytest.mark.parametrize(
    ("tolerance", "measured", "outcome"),
    [(1, 0.85, "worse"), (0.3, 0.7, "worse"), (0.15, 0.85, "matches")],
)
def test_a_declared_tolerance_that_cannot_be_missed_is_set_aside(ws, tolerance, measured, outcome):
    sign(ws, declared(0.99, tolerance=tolerance), evidence=[evaluation(measured)])
    assert f'"outcome":"{outcome}"' in run(ws, "json")[1].read_text().replace(" ", "")
    assert ("cannot be missed" in run(ws, "md")[1].read_text()) == (tolerance == 1)


def test_sample_data_is_a_stand_in(ws):
    signed_with(ws, scan(sample=True))
    assert ws.verify().codes == ["stand-in-backend"]
    assert ws.verify(policy='accept_backends = ["sample"]').code == 0


def dockerfile(*findings):
    result = {"Target": "Dockerfile", "Class": "config", "Misconfigurations": findings}
    return {"SchemaVersion": 2, "Results": [result]}


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (sarif(), ["evidence-missing"]),
        (sarif({"level": "note"}), ["evidence-missing"]),
        (sarif({"level": "error"}), ["dependency-finding"]),
        (sarif({"level": "note", "ruleId": "CVE-2020-1"}), []),
        (sarif(tool="osv-scanner"), []),
        (dockerfile({"ID": "DS1", "Severity": "LOW"}), ["evidence-missing"]),
        (dependencies(packages=0, sources=["uv.lock"]), ["evidence-missing"]),
        ({**trivy(), "Results": [*trivy()["Results"], *dockerfile()["Results"]]}, []),
    ],
)
def test_only_a_scan_of_packages_vouches_for_dependencies(ws, report, expected):
    signed_with(ws, report)
    assert ws.verify(policy='require = ["dependency-scan"]').codes == expected


SKIPPED = pip_audit(more=[{"name": "a", "skip_reason": "local"}])
OLD = {"created": "2020-01-01T00:00:00Z"}
# What is superseded, a pass on something else, and a pass on the same thing.
SUBJECTS = {
    "unscored task": (evaluation(None, "safety"), evaluation(0.9), evaluation(0.9, "safety")),
    "short task": (evaluation(0.9, "a", completed=5), evaluation(0.9), evaluation(0.9, "a")),
    "old metric": (
        evaluation(0.9, fields=OLD),
        {
            **evaluation(),
            "scores": [*evaluation(metric="f1")["scores"], *evaluation(1, "b")["scores"]],
        },
        evaluation(0.8),
    ),
    "no scores": (
        {**evaluation(), "scores": [], "settings": {"task": "safety"}},
        evaluation(0.9),
        evaluation(0.9, "safety"),
    ),
    "no task": (
        {**evaluation(), "scores": [], "producer": "mine"},
        evaluation(0.9),
        evaluation(0.8, fields={"producer": "mine"}),
    ),
    "probe": (attack(problems=["Cancelled."]), attack(probe="easy"), attack()),
    "no probe": (attack(results=[], producer="garak"), attack(), attack(producer="garak")),
    "reward": (reward(random=None), reward(reward_name="other"), reward()),
    "verifier": (reliability(probes=0), reliability(verifier_name="other"), reliability()),
    "tool": (SKIPPED, {**trivy(), "CreatedAt": None}, pip_audit()),
    "fewer packages": (dependencies(skipped=["a"]), dependencies(packages=1), dependencies()),
    "lock file": (
        dependencies(sources=["/a/uv.lock"], errors=["x"]),
        dependencies(sources=["Cargo.lock"]),
        dependencies(sources=["/b/uv.lock"]),
    ),
    "feature": (seeking(**OLD), seeking(contrast(80, 9, feature="other")), seeking()),
}
LIMITS = {"evaluation": THRESHOLD, "adversarial-test": FLOOR, "reward-seeking": GAP}


@pytest.mark.parametrize("name", SUBJECTS)
def test_only_a_pass_on_the_same_subject_supersedes(ws, name):
    first, unrelated, related = SUBJECTS[name]
    policy = "require = []\nmax_age_days.default = 30\n" + LIMITS.get(first.get("kind"), "")
    (digest,) = signed_with(ws, first)
    add(ws, unrelated, "--supersedes", digest)
    ran = ws.verify(policy=policy)
    assert ran.code == 1 and "does not cover" in ran.json["reasons"][0]["message"]
    add(ws, related, "--supersedes", digest)
    ran = ws.verify(policy=policy)
    assert (ran.code, standings(ran)[0]) == (0, "superseded")


def test_a_plans_result_is_superseded_only_on_its_own_metrics(ws):
    elsewhere = {"target": {"metric": "speed"}}
    (digest,) = signed_with(ws, plan_result(ws.key, **elsewhere))
    add(ws, plan_result(ws.key), "--supersedes", digest)
    assert "does not cover speed" in ws.verify(policy="require = []").out


def test_a_real_run_that_broke_off_is_superseded_by_its_rerun(ws):
    (digest,) = signed_with(ws, corpus("inspect-ai/error.eval"))
    add(ws, corpus("inspect-ai/high.eval"), "--supersedes", digest)
    assert (
        ws.verify(
            policy=f'require = []\naccept_backends = ["mockllm"]\n{THRESHOLD}min_samples = 10'
        ).code
        == 0
    )
