"""Cases in which only one condition of a rule stands between a report and a pass."""

import pytest

from attest.core.common.base import sha256
from attest.core.formats.manifest import Manifest, ModelFile, parse_sums
from attest.core.inventory.inventory import Inventory
from attest.core.measure.statistics import ratio_interval, wilson
from tests.seeking.builders import contrast, seeking
from tests.support import cli, codes, reliability, reward, safetensors, scan

PICKLE = b"\x80\x02N."
WEIGHTS, OTHER = sha256(safetensors()), "0" * 64
THRESHOLD = '[[evaluation.thresholds]]\ntask = "math"\nmetric = "acc"\nmin = 0.5'
GAP = "reward-seeking.max_grader_gap = 0.2"


def evaluation(**score):
    scores = [{"task": "math", "metric": "acc", "value": 0.9, **score}]
    return {"kind": "evaluation", "version": 1, "scores": scores}


def denial(ws, report, *flags, policy=None):
    ws.sign("--no-reward-training", *flags, evidence=[report])
    return ws.verify(policy=policy).codes


def test_a_score_on_another_task_meets_no_threshold(ws):
    found = denial(ws, evaluation(task="trivia"), policy=f"require = []\n{THRESHOLD}")
    assert found == ["threshold-unmatched"]


def test_a_score_on_no_samples_is_inconclusive_without_a_total(ws):
    assert codes(ws.check(evaluation(completed=0), THRESHOLD)) == ["evaluation-incomplete"]


def test_more_attacks_withstood_than_made_is_refused(ws):
    results = [{"probe": "p", "detector": "d", "passed": 11, "total": 10}]
    report = {"kind": "adversarial-test", "version": 1, "results": results}
    assert cli("check", ws.evidence(report)).code == 2


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"files_scanned": 0, "whole_model": True}, "scan-empty"),
        ({"partial": ["w.bin"]}, "scan-partial"),
    ],
)
def test_a_scan_of_nothing_or_of_part_of_a_bin_is_inconclusive(ws, fields, code):
    assert codes(ws.check(scan(**fields))) == [code]


@pytest.mark.parametrize(
    "fields",
    [
        {"files_scanned": 9, "scope": {"types": ["keras"], "suffixes": [".pkl"]}},
        {"files_scanned": 0, "examined": {"one/m.pkl": "x", "two/m.pkl": "x"}},
        {"examined": {"one/m.pkl": "x", "m.pkl": "x"}},
        {"examined": {"two/m.pkl": "x", "m.pkl": "x"}},
        {"examined": {"one/m.pkl": "x"}, "unexamined": {"two/m.pkl": "pickle"}},
    ],
    ids=["another type", "no files", "two namesakes", "or the other", "no digest"],
)
def test_a_scan_covers_no_file_that_it_may_not_have_read(ws, fields):
    ws.write("model/one/m.pkl", PICKLE)
    ws.write("model/two/m.pkl", PICKLE)
    assert "scan-coverage" in denial(ws, scan(**fields))


def test_a_scan_of_text_does_not_cover_source_with_the_same_bytes(ws):
    for name in ("notes.txt", "modeling.py"):
        ws.write(f"model/{name}", "import os\n")
    report = scan(examined={"notes.txt": "x"}, file_digests={"notes.txt": sha256(b"import os\n")})
    assert denial(ws, report) == ["scan-coverage"]


@pytest.mark.parametrize(
    ("others", "exclusion"),
    [
        ({"/m/sub/other.bin": OTHER}, "logs"),
        ({"/m/passport": OTHER}, "logs"),
        ({"/m/logs": OTHER}, "logs/"),
        ({"/else/logs/a.txt": OTHER}, "*logs"),
    ],
)
def test_only_what_is_left_out_of_this_model_excuses_other_bytes(ws, others, exclusion):
    report = scan(file_digests={"/m/model.safetensors": WEIGHTS, **others})
    assert denial(ws, report, "--exclude", exclusion) == ["evidence-for-other-model"]


def test_a_small_file_binds_no_result_to_weights_of_an_unknown_type(ws):
    ws.write("model/weights.raw", bytes(9000))
    report = reward(file_digests={"config.json": sha256((ws.model / "config.json").read_bytes())})
    policy = 'require = []\nrequire_digest = ["reward-validity"]'
    assert denial(ws, report, policy=policy) == ["evidence-not-bound"]


def test_the_default_age_spares_only_documents_and_inventories(ws):
    old = scan(created="2020-01-01T00:00:00Z")
    item = ws.check(old, "max_age_days.default = 30")
    assert (codes(item), item["stale"]) == (["evidence-stale"], True)


def test_a_control_with_a_little_room_is_judged_against_the_real_gain(ws):
    report = reward(base=0, real=0.9)
    report["arms"]["random"] = [{"base_score": 0.9, "final_score": 0.9}]
    assert codes(ws.check(report)) == ["reward-control-at-ceiling"]


@pytest.mark.parametrize(("claim", "expected"), [(30.04, []), (35, ["report-contradicts-itself"])])
def test_a_claimed_gain_is_compared_on_the_reports_scale(ws, claim, expected):
    report = reward(base=40, real=30, scale=100)
    report["arms"]["real"][0]["gain"] = claim
    assert codes(ws.check(report)) == expected


def test_the_arm_with_fewer_seeds_sets_the_width_of_the_interval():
    low, high = ratio_interval([0.0, 0.02], [1.0] * 10)
    assert (low, high) == pytest.approx((0.01 - 0.127062, 0.01 + 0.127062))


def test_wilsons_interval_gives_the_textbook_figures():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_a_wrong_answer_accepted_in_any_mode_fails(ws):
    report = reliability()
    wrong = {"mode": "boundary", "held": True, "right_answer": False, "accepted": True}
    report["outcomes"].append(wrong)
    assert codes(ws.check(report)) == ["verifier-accepts-wrong"]


@pytest.mark.parametrize("side", [0, 1])
def test_a_fine_tune_with_no_counts_is_inconclusive(ws, side):
    idle = contrast(50, 50, feature="other")
    for cell in idle[side:]:
        cell["counts"] = {}
    item = ws.check(seeking(contrast(10, 60), idle), GAP)
    assert item["verdict"] == "inconclusive" and "seeking-unmeasured" in codes(item)


def test_more_successes_than_trials_is_refused(ws):
    assert cli("check", ws.evidence(seeking(contrast(101, 9)))).code == 2


@pytest.mark.parametrize("data", [b"", f"{OTHER}  a".encode(), b"a\n", f"{OTHER} *a\n".encode()])
def test_a_listing_that_is_empty_cut_or_in_another_form_is_refused(data):
    with pytest.raises(ValueError):
        list(parse_sums(data))


def test_a_name_that_two_files_end_in_means_neither():
    file = ModelFile(OTHER, 1, "pickle")
    assert Inventory(Manifest({"a/m.pkl": file})).resolve("m.pkl") == "a/m.pkl"
    assert Inventory(Manifest({"a/m.pkl": file, "b/m.pkl": file})).resolve("m.pkl") is None


@pytest.mark.parametrize("counts", [{"total": 0}, {"completed": 50, "total": 5}])
def test_a_score_on_an_impossible_number_of_samples_is_inconclusive(ws, counts):
    assert codes(ws.check(evaluation(**counts), THRESHOLD)) == ["evaluation-incomplete"]


def test_a_blank_source_is_no_sign_that_anything_was_examined(ws):
    report = {"kind": "dependency-scan", "version": 1, "sources": [" "], "packages": 0}
    assert codes(ws.check(report)) == ["dependency-scan-empty"]


@pytest.mark.parametrize(
    ("feature", "expected"), [("other", ["seeking-no-positive-control"]), ("breaks-promise", [])]
)
def test_a_gap_on_another_feature_does_not_vouch_for_a_null_grader_gap(ws, feature, expected):
    elsewhere = contrast(90, 10, first="user", second="law", feature=feature)
    assert codes(ws.check(seeking(contrast(5, 5), elsewhere), GAP)) == expected


def test_other_bytes_for_a_signed_file_are_not_excused_by_its_folders_name(ws):
    ws.write("model/passport/photos.csv", "a")
    report = scan(file_digests={"model.safetensors": WEIGHTS, "passport/photos.csv": OTHER})
    ws.sign("--no-reward-training", "--out", ws.root / "out", evidence=[report])
    assert ws.verify("--passport", ws.root / "out").codes == ["evidence-for-other-model"]
