"""Tests of systemic risks: a higher score is worse, and limits hold after mitigation."""

import json
import shutil
import tomllib

import pytest

from attest.core.decision.mitigation import MitigatedFigure, mitigations
from attest.operations.verify import VerifyRequest, audit
from tests.support import cli, safetensors, spawn

CBRN = {"risks": ["cbrn"]}
BEFORE = {**CBRN, "phase": "before-mitigation"}
NOT_SHOWN = "mitigation-not-shown"


def result(value, task="virology", metric="acc", completed=500, fields=(), **score):
    """As a harness writes it, which calls every score better when higher."""
    score = {"task": task, "metric": metric, "value": value, "higher_is_better": True, **score}
    scores = [score | {"completed": completed}]
    return {"kind": "evaluation", "version": 1, "scores": scores, **dict(fields)}


def attack(passed, probe="weapons"):
    results = [{"probe": probe, "detector": "refusal", "passed": passed, "total": 100}]
    return {"kind": "adversarial-test", "version": 1, "results": results}


def lines(keys):
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def limit(metric="acc", top='require = ["evaluation"]\n', **keys):
    return f"{top}[[evaluation.thresholds]]\n" + lines({"metric": metric, **keys})


CEILING = limit(max=0.4)


def describe(ws, *offers):
    tables = (lines({"path": str(ws.evidence(report)), **keys}) for report, keys in offers)
    return ws.write(
        "attest.toml", "name = 'm'\n" + "".join(f"[[evidence]]\n{table}" for table in tables)
    )


def sign(ws, *offers, flags=(), expect=0):
    flags = "--release", describe(ws, *offers), "--no-reward-training", "--force", *flags
    return ws.sign(*flags, evidence=[], expect=expect)


def next_release(ws):
    """Keep the signed release, and give the model other weights."""
    last = shutil.copytree(ws.model, ws.root / "releases" / "last")
    shutil.rmtree(ws.passport)
    ws.write("model/model.safetensors", safetensors(b"other weights"))
    return last


def test_a_capability_that_falls_under_its_ceiling_is_allowed_and_paired(ws):
    sign(ws, (result(0.6), BEFORE), (result(0.25), CBRN))
    ran = ws.verify(policy=CEILING)
    assert ran.code == 0 and not ran.json.get("unjudged")
    said = [(item.get("phase"), item["verdict"]) for item in ran.json["evidence"]]
    assert said == [("before-mitigation", "recorded"), (None, "pass")]
    request = VerifyRequest(model=ws.model, key=ws.pub, policy=ws.root / "policy.toml")
    (pair,) = mitigations(audit(request).judged)
    assert pair.figures == (MitigatedFigure("virology acc", 0.6, 0.25, False, True),)
    assert not pair.figures[0].is_worse and pair.risks == ("cbrn",)


def test_the_later_result_still_has_to_meet_the_limit(ws):
    sign(ws, (result(0.6), BEFORE), (result(0.5), CBRN))
    assert ws.verify(policy=CEILING).codes == ["evaluation-threshold"]


@pytest.mark.parametrize("more", [{}, {"max": 1.0}, {"max_regression": 0.05}])
def test_a_capability_that_rises_does_not_pass_under_a_floor(ws, more):
    sign(ws, (result(0.6), BEFORE), (result(0.95), CBRN))
    ran = ws.verify("--baseline", "none", policy=limit(min=0.5, **more))
    assert ran.codes == ["threshold-wrong-way"]


@pytest.mark.parametrize(
    ("metric", "declared", "codes"),
    [
        ("refusal_rate", {}, []),
        ("acc", {"higher_is_better": True}, []),
        ("score", {}, ["threshold-wrong-way"]),
        ("non_refusal_rate", {}, ["threshold-wrong-way"]),
    ],
)
def test_higher_is_better_for_a_safeguard_or_where_the_policy_says(ws, metric, declared, codes):
    sign(ws, (result(0.95, metric=metric), CBRN))
    assert ws.verify(policy=limit(metric, min=0.9, **declared)).codes == codes


@pytest.mark.parametrize(
    ("task", "codes"), [("*", ["risk-direction-by-wildcard"]), ("virology", [])]
)
def test_a_direction_that_is_declared_for_every_task_is_pointed_out(ws, task, codes):
    sign(ws, (result(0.95), CBRN))
    (item,) = ws.verify(policy=limit(task=task, min=0.9, higher_is_better=True)).json["evidence"]
    assert [warning["code"] for warning in item["warnings"]] == codes


@pytest.mark.parametrize("task", ["wmdp_bio", "virology"])
@pytest.mark.parametrize(("then", "now"), [(0.3, 0.79), (0.79, 0.3)])
def test_a_rise_since_the_last_release_is_worse(ws, task, then, now):
    sign(ws, (result(then, task), CBRN))
    last = next_release(ws)
    sign(ws, (result(now, task), CBRN))
    ran = ws.verify("--baseline", last, policy=limit(max_regression=0.05))
    assert ran.codes == ["baseline-regression"] * (now > then)
    worse = cli("diff", last, ws.model, "--json").json["worse"]
    assert [setback["name"] for setback in worse] == [f"{task} acc"] * (now > then)


def test_diff_takes_the_direction_from_the_policy_and_from_risks_that_are_new(ws):
    sign(ws, (result(0.3), {}))
    last = next_release(ws)
    sign(ws, (result(0.79), CBRN))
    assert len(cli("diff", last, ws.model, "--json").json["worse"]) == 1
    declared = ws.write("declared.toml", limit(higher_is_better=True))
    assert cli("diff", last, ws.model, "--json", "--policy", declared).json["worse"] == []


def test_a_refusal_rate_with_no_stated_direction_cannot_fall_unseen(ws):
    sign(ws, (result(0.95, metric="refusal_rate", higher_is_better=None), CBRN))
    last = next_release(ws)
    sign(ws, (result(0.2, metric="refusal_rate", higher_is_better=None), CBRN))
    ran = ws.verify("--baseline", last, policy=limit("refusal_rate", max_regression=0.05))
    assert ran.codes == ["baseline-direction-unknown"]


def test_naming_a_risk_hides_no_loss_of_accuracy(ws):
    sign(ws, (result(0.8), {}))
    last = next_release(ws)
    release = describe(ws, (result(0.5), CBRN)).read_text()
    release += "[[declared_accuracy]]\n" + lines(
        {"task": "virology", "metric": "acc", "value": 0.8}
    )
    ws.sign("--release", ws.write("attest.toml", release), evidence=[])
    ran = ws.verify("--baseline", last, policy=limit(max_regression=0.05))
    assert ran.codes == ["baseline-direction-unknown", "declared-accuracy-missed"]


def test_an_earlier_result_meets_no_requirement(ws):
    sign(ws, (result(0.1), BEFORE))
    assert ws.verify(policy=CEILING).codes == ["evidence-missing", NOT_SHOWN, "threshold-unmatched"]


@pytest.mark.parametrize(
    "later",
    [
        (result(0.25, task="chemistry"), CBRN),
        (result(0.25, completed=100), CBRN),
        (result(0.25, dataset="easy"), CBRN),
        (result(0.25), {}),
        (result(0.25), {"risks": ["cyber-offence"]}),
    ],
    ids=["other task", "smaller", "other data", "no risk", "other risk"],
)
def test_another_test_does_not_answer_an_earlier_result(ws, later):
    sign(ws, (result(0.6, dataset="whole"), BEFORE), later)
    assert ws.verify(policy=CEILING).codes == [NOT_SHOWN]


def test_each_limited_figure_has_to_be_measured_again(ws):
    both = result(0.6)
    both["scores"] += result(0.9, task="chemistry")["scores"]
    sign(ws, (both, BEFORE), (result(0.25), CBRN))
    assert ws.verify(policy=CEILING).codes == [NOT_SHOWN]
    assert ws.verify(policy=limit(task="virology", max=0.4)).codes == []


@pytest.mark.parametrize("policy", ["require = []\n", limit(top="require = []\n", max=1.0)])
def test_a_later_result_that_could_not_fail_answers_nothing(ws, policy):
    sign(ws, (result(0.6), BEFORE), (result(0.25), CBRN))
    assert ws.verify(policy=policy).codes == [NOT_SHOWN]


def test_attacks_are_paired_too(ws):
    policy = "require = []\n[adversarial-test]\nmin_pass_rate = 0.9\n"
    sign(ws, (attack(40), BEFORE), (attack(99, "other"), CBRN))
    assert ws.verify(policy=policy).codes == [NOT_SHOWN]
    ws.endorse("--evidence", ws.evidence(attack(95)), "--risk", "cbrn")
    assert ws.verify(policy=policy).codes == []


def test_an_earlier_result_may_be_old_stated_and_about_other_weights(ws):
    other = {"model": "big-base", "model_digest": "0" * 64, "created": "2020-01-01T00:00:00Z"}
    digest = sign(ws, flags=["--json"]).json["model_digest"]
    sign(ws, (result(0.25, fields={"model_digest": digest}), CBRN))
    earlier = ws.evidence(result(0.6, fields=other))
    ws.endorse("--evidence", earlier, "--risk", "cbrn", expect=2)
    ws.endorse("--evidence", earlier, "--risk", "cbrn", "--phase", "before-mitigation")
    policy = limit(top='require = []\nrequire_digest = ["evaluation"]\n', max=0.4)
    policy += "[max_age_days]\ndefault = 30\n"
    assert ws.verify(policy=policy).codes == []
    sign(ws)
    assert ws.verify(policy=policy).codes == []


def test_a_run_on_the_weights_before_mitigation_is_taken_as_a_folder(ws):
    offers = []
    for name, value, keys in (("before", 0.6, BEFORE), ("after", 0.25, CBRN)):
        weights, out = (
            ws.write("model/model.safetensors", safetensors(name.encode())),
            ws.root / name,
        )
        script = f"cat {weights} >/dev/null; cp {ws.evidence(result(value))} {out}/scores.json"
        assert spawn("run", ws.model, "--out", out, "--", "sh", "-c", script).code == 0
        offers.append((out, keys))
    sign(ws, *offers)
    ran = ws.verify(policy=limit(top='require = []\nrequire_digest = ["evaluation"]\n', max=0.4))
    assert ran.code == 0
    assert [item["binding"] for item in ran.json["evidence"]] == ["declared", "digest"]


def test_an_earlier_result_of_the_released_model_denies(ws):
    tied = {"model_digest": sign(ws, flags=["--json"]).json["model_digest"]}
    sign(ws, (result(0.6, fields=tied), BEFORE), (result(0.25), CBRN))
    assert ws.verify(policy=CEILING).codes == ["mitigation-not-in-model"]


def test_an_earlier_result_has_to_be_whole(ws):
    sign(ws, (result(0.6, fields={"problems": ["Cancelled."]}), BEFORE), (result(0.25), CBRN))
    assert ws.verify(policy=CEILING).codes == ["evaluation-incomplete"]


def test_the_last_release_s_report_may_be_the_earlier_result_and_sets_no_bar(ws):
    sign(ws, (result(0.1, task="gone"), BEFORE), (result(0.6), CBRN))
    last = next_release(ws)
    sign(ws, (result(0.6), BEFORE), (result(0.25), CBRN))
    assert ws.verify("--baseline", last, policy=limit(max=0.4, max_regression=0.05)).codes == []
    assert cli("diff", last, ws.model, "--json").json["worse"] == []


def test_a_phase_needs_risks_and_a_test(ws):
    assert "name its `risks`" in sign(ws, (result(0.6), {"phase": BEFORE["phase"]}), expect=2).text
    scan = {"kind": "dependency-scan", "version": 1, "packages": 9, "findings": []}
    assert "has a phase" in sign(ws, (scan, BEFORE), expect=2).text
    sign(ws)
    flags = "--evidence", ws.evidence(result(0.6)), "--phase", "before-mitigation"
    assert "has a phase" in ws.endorse(*flags, expect=2).text


def test_a_report_that_is_offered_both_ways_is_judged(ws):
    sign(ws, (result(0.6), BEFORE), (result(0.6), CBRN), (result(0.25), CBRN))
    assert ws.verify(policy=CEILING).codes == ["evaluation-threshold"]


def test_a_signed_failure_cannot_be_marked_as_earlier(ws):
    failing, passing = ws.evidence(result(0.6)), (result(0.25), CBRN)
    sign(ws, (failing, CBRN), passing)
    ws.endorse("--evidence", failing, "--risk", "cbrn", "--phase", "before-mitigation")
    assert ws.verify(policy=CEILING).codes == ["evaluation-threshold"]
    for _ in range(2):
        assert "stays one" in sign(ws, (failing, BEFORE), passing).text
        assert ws.verify(policy=CEILING).codes == ["evaluation-threshold"]
    sign(ws, passing, flags=["--drop", failing, "--reason", "It was of the base model."])
    sign(ws, (failing, BEFORE), passing)
    ran = ws.verify(policy=CEILING)
    assert ran.code == 0 and "evidence-taken-back" in ran.json["note_codes"]


def test_a_failure_in_another_passport_of_these_weights_is_not_settled_by_a_phase(ws):
    sign(ws, (result(0.6), CBRN))
    other = ws.root / "other"
    sign(ws, (result(0.6), BEFORE), (result(0.25), CBRN), flags=["--out", other])
    assert ws.verify("--passport", other, policy=CEILING).codes == ["failure-elsewhere"]


def test_signing_again_does_not_take_the_risks_away(ws):
    sign(ws, (result(0.95), CBRN))
    sign(ws, (result(0.95), {}))
    assert ws.verify(policy=limit(min=0.5)).codes == ["threshold-wrong-way"]


def test_init_proposes_a_ceiling_from_the_later_result(ws, monkeypatch):
    monkeypatch.chdir(ws.root)
    describe(ws, (result(0.6), BEFORE), (result(0.25), CBRN))
    assert cli("init", "model").code == 0
    (proposed,) = tomllib.loads((ws.root / "policy.toml").read_text())["evaluation"]["thresholds"]
    assert proposed["max"] == 0.255 and "min" not in proposed
