"""A pass needs a size: a count of 30, or figures that fewer samples could not have given."""

import pytest

from attest.core.measure.size import few_that_give
from tests.plans.builders import counted
from tests.report.releases import FLOOR, THRESHOLD, attack, evaluation, written
from tests.seeking.builders import contrast, seeking
from tests.support import ARMS, cli, codes, corpus, reward, scan

FEW, SMALL = ["evaluation-few-samples"], ["sample-size-too-small"]


def table(ws, *rows, header="task,metric,value,total"):
    return ws.write("scores.csv", "\n".join([header, *rows]) + "\n")


def declaring(ws, samples, report, policy=THRESHOLD):
    flags = ("--samples", samples, "--policy", ws.write("p.toml", policy), "--json")
    (item,) = cli("check", ws.evidence(report), *flags).json["evidence"]
    return item


@pytest.mark.parametrize(
    ("shares", "count"),
    [
        ([1.0], 1),
        ([0.9], 10),
        ([0.8999999761581421], 10),
        ([0.4, 0.6], 5),
        ([0.67], 3),
        ([0.9655], 29),
        ([0.91], None),
        ([0.8731], None),
        ([0.4, 0.7, 0.41], None),
    ],
)
def test_figures_show_how_few_samples_could_have_given_them(shares, count):
    assert few_that_give(shares) == count


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("1.0,1", FEW),
        ("1.0,", FEW),
        ("90%,", FEW),
        ("0.8731,29", FEW),
        ("0.9,30", []),
        ("0.8731,", []),
        ("0.5,2", ["evaluation-threshold"]),
    ],
)
def test_a_score_under_a_limit_needs_30_samples_and_a_miss_still_fails(ws, row, expected):
    assert codes(ws.check(table(ws, f"t,accuracy,{row}"), THRESHOLD)) == expected


@pytest.mark.parametrize(
    "policy",
    [
        "min_samples = {}\n" + THRESHOLD,
        "min_samples = 99\n[evaluation]\nmin_samples = {}\n" + THRESHOLD,
        "[evaluation]\nmin_samples = 99\n" + THRESHOLD + "min_samples = {}",
    ],
)
def test_the_nearest_min_samples_counts(ws, policy):
    report = table(ws, "t,accuracy,0.9,10")
    assert [codes(ws.check(report, policy.format(n))) for n in (10, 11)] == [[], FEW]


@pytest.mark.parametrize(("value", "expected"), [("0", FEW), ("0.0137", [])])
def test_a_round_figure_needs_a_count_under_any_name(ws, value, expected):
    policy = '[[evaluation.thresholds]]\nmetric = "*"\nmax = 0.05'
    for name in ("accuracy_drop", "wer", "abfall"):
        assert codes(ws.check(table(ws, f"t,{name},{value},"), policy)) == expected


def test_a_standard_error_shows_the_size_where_there_is_no_count(ws):
    def verdict(row):
        return ws.check(table(ws, row, header="task,metric,value,stderr"), THRESHOLD)["verdict"]

    assert verdict("t,accuracy,0.9,0.0095") == "pass"
    assert verdict("t,accuracy,0.8731,0.1") == "inconclusive"


def test_a_test_suite_is_no_sample_and_lends_that_to_no_other_score(ws):
    suite = ws.write("junit.xml", '<testsuite name="s"><testcase name="a"/></testsuite>')
    assert ws.check(suite, THRESHOLD.replace("accuracy", "*"))["verdict"] == "pass"
    tests = {"passed": 1, "failed": 0, "errored": 0, "skipped": 0}
    report = evaluation(1.0, completed=1, total=1, fields={"tests": tests})
    assert codes(ws.check(report, THRESHOLD)) == FEW


@pytest.mark.parametrize(
    ("rows", "samples", "expected"),
    [
        (["t,accuracy,0.9,,,"], 200, []),
        (["t,accuracy,0.8731,,,"], 5, FEW),
        (["t,accuracy,0.9,10,,"], 200, FEW),
        (["t,accuracy,0.9,,,", "t,f1,0.9,10,,"], 200, FEW),
        (["t,accuracy,0.9,,0.1,"], 200, FEW),
        (["t,accuracy,0.857143,,,"], 100, FEW),
        (["t,accuracy,0.9,,,", "t,accuracy,0.9,,,sex=f"], 200, FEW),
    ],
)
def test_a_declared_count_fills_only_a_gap_that_it_fits(ws, rows, samples, expected):
    report = table(ws, *rows, header="task,metric,value,total,stderr,group")
    assert codes(declaring(ws, samples, report, f'{THRESHOLD}{THRESHOLD}group = "*"')) == expected


def test_a_count_is_shown_as_declared_and_can_be_declared_later(ws):
    report, policy = table(ws, "t,accuracy,0.9,"), f"require = []\n{THRESHOLD}"
    ws.sign(evidence=[report])
    ran = ws.verify(policy=policy)
    assert ran.codes == FEW
    digest = next(i["canonical_sha256"] for i in ran.json["evidence"] if i["kind"] == "evaluation")
    ws.endorse("--evidence", report, "--samples", 200, "--supersedes", digest)
    assert ws.verify(policy=policy).code == 0
    assert "200 samples declared by the signer" in cli("show", ws.model).out
    assert "200, as declared" in written(ws, "html", policy=policy).read_text()


def test_a_small_baseline_still_sets_a_bar(ws):
    ws.sign(
        "--out", ws.root / "last", evidence=[scan(), evaluation(0.9, completed=None, total=None)]
    )
    ws.write("model/config.json", "{}")
    ws.sign("--force", "--no-reward-training", evidence=[scan(), evaluation(0.8)])
    ran = ws.verify("--baseline", ws.root / "last", policy=THRESHOLD + "max_regression = 0.05")
    assert "baseline-regression" in ran.codes


def ablation(ws, real, control, n):
    rows = [f"{arm},0,0.4,{real if arm == 'real' else control},{n}" for arm in ARMS]
    return table(ws, *rows, header="arm,seed,base,final,n")


@pytest.mark.parametrize(("real", "control"), [(0.6, 0.4), (0.713, 0.41)])
def test_an_ablation_table_needs_its_n(ws, real, control):
    assert ws.check(ablation(ws, real, control, 5))["verdict"] == "inconclusive"
    assert codes(ws.check(ablation(ws, real, control, ""))) == SMALL
    assert declaring(ws, 10_000, ablation(ws, real, control, ""))["verdict"] == "pass"
    for samples, n in ((5, ""), (10_000, 5)):
        assert declaring(ws, samples, ablation(ws, real, control, n))["verdict"] == "inconclusive"


def test_an_ablation_with_no_count_goes_by_its_figures(ws):
    assert codes(ws.check(reward(real=0.2, **dict.fromkeys(ARMS[1:], 0)))) == SMALL
    assert ws.check(corpus("provenir/reward-validity-valid.json"))["verdict"] == "pass"


def test_a_plan_with_no_count_goes_by_its_figures_or_the_declared_count(ws):
    result = counted(ws.key, target=(0.4, 0.8, None))
    assert codes(ws.check(result)) == SMALL
    assert codes(declaring(ws, 5000, result)) == []
    assert codes(declaring(ws, 5000, counted(ws.key, target=(0.0, 1.0, 20)))) == SMALL


def test_attacks_are_counted_over_probes_and_once_for_all_detectors(ws):
    def results(*names):
        return [{"probe": p, "detector": d, "passed": 15, "total": 15} for p, d in names]

    assert codes(ws.check(attack(results=results("ax", "ay")), FLOOR)) == SMALL
    assert codes(ws.check(attack(results=results("ax", "bx")), FLOOR)) == []
    assert codes(ws.check(attack(results=results("ax")), FLOOR + "min_samples = 15")) == []


def test_a_loose_limit_on_reward_seeking_needs_30_answers_too(ws):
    cells = seeking(contrast(70, 30))
    for cell in cells["cells"]:
        for tally in cell["counts"].values():
            tally.update(successes=tally["successes"] // 5, total=20)
    policy = "[reward-seeking]\nmax_grader_gap = 0.9\n"
    assert codes(ws.check(cells, policy)) == SMALL
    assert codes(ws.check(cells, policy + "min_samples = 20")) == []
