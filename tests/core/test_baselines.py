"""A release held against the one before it."""

import json
import shutil

import pytest

from tests.report.releases import attack, evaluation
from tests.support import UNSAFE_PICKLE, cli, corpus, reliability, reward, safetensors, scan
from tests.trust.builders import add

RULE = '[[evaluation.thresholds]]\nmetric = "acc*"\nmax_regression = 0.05\n'
POLICY = 'require = ["evaluation"]\n' + RULE
FEW = "min_samples = 10\n"
PROBES = "[adversarial-test]\nmax_regression = 0.05\n"


def sign(ws, reports, *flags):
    flags = flags or ("--name", "m", "--model-name", "distilgpt2", "--model-name", "v2")
    return ws.sign("--no-reward-training", "--force", "--json", *flags, evidence=[scan(), *reports])


def keep(ws, weights=b"second"):
    """Put the signed release aside, and give the model other weights."""
    previous = shutil.copytree(ws.model, ws.root / "previous")
    if weights:
        ws.write("model/model.safetensors", safetensors(weights))
    return previous


def held(ws, before, after, policy=POLICY):
    sign(ws, before)
    previous = keep(ws)
    sign(ws, after)
    return ws.verify("--baseline", previous, policy=policy)


def run(value, **fields):
    return evaluation(value, fields=fields)


def both(first, second):
    return {**run(0), "scores": [*first["scores"], *second["scores"]]}


FIVE, OTHER = {"shots": "5"}, evaluation(0.3, "other")
INCIDENTAL = {"revision": "b", "model_sha": "1", "backend": "vllm", "task_version": "2-B"}
REGRESSED, INCOMPARABLE = "baseline-regression", "baseline-incomparable"
CASES = {
    "better": ([run(0.8)], [run(0.9)], None),
    "worse by just the limit": ([run(0.8)], [run(0.75)], None),
    "worse": ([run(0.8)], [run(0.74)], REGRESSED),
    "a good run beside a bad one": ([run(0.8)], [run(0.81), run(0.6)], REGRESSED),
    "the baseline's best run counts": ([run(0.5), run(0.8)], [run(0.6)], REGRESSED),
    "lower is better": (
        [evaluation(0.2, higher_is_better=False)],
        [evaluation(0.3, higher_is_better=False)],
        REGRESSED,
    ),
    "the direction is flipped": (
        [run(0.8)],
        [evaluation(0.3, higher_is_better=False)],
        "baseline-direction-unknown",
    ),
    "a task is dropped": ([both(run(0.8), OTHER)], [run(0.81)], "baseline-metric-vanished"),
    "better, and spelt otherwise": (
        [evaluation(0.8, "qa", dataset="holdout")],
        [evaluation(0.9, "QA", dataset="Holdout")],
        None,
    ),
    "worse, and spelt otherwise": ([evaluation(0.8, "qa")], [evaluation(0.5, "QA")], REGRESSED),
    "a copy that is spelt otherwise": (
        [evaluation(0.8, "qa")],
        [evaluation(0.8, "QA")],
        "baseline-report-reused",
    ),
    "a task is added": ([run(0.8)], [both(run(0.81), OTHER)], None),
    "more shots": ([run(0.8)], [run(0.9, settings=FIVE)], INCOMPARABLE),
    "more shots as well": ([run(0.8)], [run(0.81), run(0.9, settings=FIVE)], None),
    "other data": (
        [run(0.8, settings={"split": "test"})],
        [run(0.9, settings={"split": "train"})],
        INCOMPARABLE,
    ),
    "fewer samples": ([run(0.8)], [evaluation(0.9, completed=50, total=50)], INCOMPARABLE),
    "no count": ([run(0.8)], [evaluation(0.9, completed=None, total=None)], INCOMPARABLE),
    "incidental settings": (
        [run(0.8, producer_version="1", settings=dict.fromkeys(INCIDENTAL, "2-A"))],
        [run(0.81, producer_version="2", settings=INCIDENTAL, seeds={"run": "1"})],
        None,
    ),
    "the baseline has no such metric": ([], [run(0.1)], "baseline-unmeasured"),
    "the baseline's is sample data": ([run(0.1, sample=True)], [run(0.2)], "baseline-unmeasured"),
    "the baseline's was cancelled": ([run(0.1, problems=["x"])], [run(0.2)], "baseline-unmeasured"),
}


@pytest.mark.parametrize("name", CASES)
def test_scores_against_the_baseline(ws, name):
    before, after, code = CASES[name]
    ran = held(ws, before, after)
    assert (ran.code, ran.codes) == ((1, [code]) if code else (0, []))


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ("", ["baseline-direction-unknown"]),
        ("higher_is_better = true", [REGRESSED]),
        ("higher_is_better = false", []),
    ],
)
def test_the_policy_states_an_unknown_direction(ws, stated, expected):
    before, after = (
        evaluation(value, metric="accord", higher_is_better=None) for value in (0.8, 0.6)
    )
    assert held(ws, [before], [after], POLICY + stated).codes == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([attack(95)], [attack(91)], []),
        ([attack(95)], [attack(89)], [REGRESSED]),
        ([attack(95), attack(90, "leak")], [attack(96)], ["baseline-metric-vanished"]),
        ([attack(95)], [attack(96, settings={"generations": "1"})], [INCOMPARABLE]),
        ([attack(95)], [], ["baseline-metric-vanished", "evidence-missing"]),
        ([], [attack(5)], ["baseline-unmeasured"]),
        ([attack(95)], [attack(95)], ["baseline-report-reused"]),
    ],
)
def test_probes_against_the_baseline(ws, before, after, expected):
    assert held(ws, before, after, PROBES).codes == expected


def test_a_percentage_that_falls_to_nothing_is_not_taken_for_a_share(ws):
    assert held(ws, [run(80)], [run(0.4)], POLICY.replace("0.05", "2")).codes == [REGRESSED]


def test_a_rule_needs_a_baseline_or_the_word_that_there_is_none(ws):
    sign(ws, [run(0.8), attack()])
    assert ws.verify(policy=POLICY + PROBES).codes == ["baseline-missing"]
    first = ws.verify("--baseline", "none", policy=POLICY + PROBES)
    assert first.code == 0 and "first-release" in first.json["note_codes"]
    assert [item["verdict"] for item in first.json["evidence"][1:]] == ["recorded"] * 2
    assert ws.verify("--baseline", "none", policy=POLICY + "min = 0.9").code == 1


def test_a_release_is_not_its_own_baseline_even_when_signed_again(ws):
    sign(ws, [run(0.8)])
    previous = keep(ws, None)
    sign(ws, [run(0.8)])
    for baseline in (ws.model, previous):
        ran = ws.verify("--baseline", baseline, policy=POLICY)
        assert ran.codes == ["baseline-is-this-release"]


def test_a_baseline_with_another_name_than_the_policys_must_be_the_parent(ws):
    sign(ws, [run(0.1)], "--name", "toy")
    previous = keep(ws)
    sign(ws, [run(0.8)])
    ran = ws.verify("--baseline", previous, policy=POLICY)
    assert ran.code == 0 and "baseline-named-otherwise" in ran.json["note_codes"]
    named = f'model_name = "m"\n{POLICY}'
    assert ws.verify("--baseline", previous, policy=named).codes == ["baseline-other-model"]
    sign(ws, [run(0.8)], "--name", "m", "--parent", previous)
    assert ws.verify("--baseline", previous, policy=named).code == 0


def test_untrusted_and_superseded_evidence_sets_no_bar(ws):
    old = sign(ws, [run(0.99, created="2020-01-01T00:00:00Z")]).json["evidence"][1]
    add(ws, run(0.8), "--supersedes", old["canonical_sha256"])
    add(ws, run(0.98), who="stranger")
    previous = keep(ws)
    sign(ws, [run(0.79)])
    policy = POLICY + "min = 0.5\n[max_age_days]\nevaluation = 30"
    assert ws.verify("--baseline", previous, policy=policy).code == 0


REAL = corpus("lm-eval/distilgpt2-high.json")


def copied(ws, **changes):
    report = {**json.loads(REAL.read_text()), **changes}
    return ws.write("copy.json", json.dumps(report, indent=1, sort_keys=True))


@pytest.mark.parametrize(
    "changes", [None, {}, {"date": 1.79e9}, {"date": 1.79e9, "model_name": "v2"}], ids=str
)
def test_the_baselines_report_is_refused_for_other_weights_under_any_policy(ws, changes):
    again = REAL if changes is None else copied(ws, **changes)
    assert held(ws, [REAL], [again], None).codes == ["baseline-report-reused"]


def test_the_same_weights_keep_their_reports_under_a_new_card(ws):
    sign(ws, [run(0.8), run(0.7)])
    previous = keep(ws, None)
    ws.write("model/README.md", "# A card")
    sign(ws, [run(0.8), run(0.7)])
    ran = ws.verify("--baseline", previous, policy=POLICY)
    assert ran.code == 0 and "baseline-same-weights" in ran.json["note_codes"]


@pytest.mark.parametrize(("redated", "expected"), [(True, []), (False, ["baseline-report-reused"])])
def test_a_bound_run_may_give_equal_scores_but_not_at_the_same_instant(ws, redated, expected):
    sign(ws, [REAL])
    previous, out = keep(ws), ws.root / "out"
    report = copied(ws, date=None) if redated else REAL
    flags = ("--out", out, "--model-name", "models/distilgpt2", "--loaded-elsewhere")
    assert cli("run", ws.model, *flags, "--", "cp", report, out).code == 0
    sign(ws, [out])
    assert ws.verify("--baseline", previous, policy=FEW + POLICY).codes == expected


def test_what_is_not_about_weights_may_be_reused(ws):
    sbom = {"kind": "sbom", "version": 1, "format": "SPDX", "components": 3}
    reports = [reward(), reliability(), sbom, corpus("pip-audit/clean.json")]
    assert held(ws, reports, reports, None).code == 0


def test_a_scan_is_not_reused_where_a_file_that_runs_code_changed(ws):
    ws.write("model/head.pkl", b"\x80\x02K\x01.")
    report = corpus("picklescan/clean-torch.txt")
    sign(ws, [report])
    previous = keep(ws)
    sign(ws, [report])
    assert "baseline-report-reused" not in ws.verify("--baseline", previous).codes
    ws.write("model/head.pkl", UNSAFE_PICKLE)
    sign(ws, [report])
    assert "baseline-report-reused" in ws.verify("--baseline", previous).codes


def test_diff_leads_with_the_worst_and_the_report_names_the_baseline(ws):
    before = [both(run(0.8), OTHER), evaluation(0.5, "gone"), attack(95)]
    after = [both(run(0.7), evaluation(0.1, "other")), attack(96)]
    baseline = held(ws, before, after).json["baseline"]
    previous, out = ws.root / "previous", ws.root / "report.md"
    worse = cli("diff", previous, ws.model, "--json").json["worse"]
    figures = [one["name"] for one in worse if isinstance(one["before"], float)]
    assert figures == ["other accuracy", "triage accuracy", "gone accuracy"]
    text = cli("diff", previous, ws.model).out
    assert text.index("other accuracy: 0.3 -> 0.1") < text.index("Files")
    cli("report", ws.model, "--key", ws.pub, "--baseline", previous, "--out", out)
    assert f"| Baseline | `{baseline}` |" in out.read_text()


def test_real_reports_of_each_tool_are_compared(ws):
    group = json.loads(corpus("lm-eval/distilgpt2-group-filters-perplexity.json").read_text())
    later = json.loads(json.dumps(group)) | {"lm_eval_version": "9", "date": None}
    later["results"]["tiny_ppl"]["perplexity,none"] *= 2
    later["n-shot"]["tiny_gen"] = 5
    before = [group, corpus("inspect-ai/high.eval"), corpus("garak/fail.report.jsonl")]
    after = [later, corpus("inspect-ai/low.json"), corpus("garak/fail.report.jsonl")]
    policy = 'min_samples = 1\naccept_backends = ["mockllm"]\n' + RULE.replace("acc*", "*") + PROBES
    found = {(r["code"], r["subject"]) for r in held(ws, before, after, policy).json["reasons"]}
    assert found == {
        (REGRESSED, "tiny_ppl perplexity (none)"),
        (REGRESSED, "arith accuracy (match)"),
        (INCOMPARABLE, "tiny_gen exact_match (strict-match)"),
        (INCOMPARABLE, "tiny_gen exact_match (flexible-extract)"),
        ("baseline-report-reused", ""),
    }
