import pytest

from tests.support import ARMS, cli, codes

HEADER = "arm,seed,base,final,n"
ROWS = [f"{arm},0,0.4,{0.7 if arm == 'real' else 0.41},4000" for arm in ARMS]


@pytest.fixture
def check(tmp_path):
    def run(*lines):
        (path := tmp_path / "runs.csv").write_text("\n".join(lines))
        return cli("check", path, "--json")

    return run


def only(ran):
    (item,) = ran.json["evidence"]
    return item


def test_the_five_columns_are_a_whole_ablation(check):
    item = only(check(HEADER, *ROWS))
    assert (item["kind"], item["verdict"], item["warnings"]) == ("reward-validity", "pass", [])
    assert item["facts"]["validity"] == pytest.approx(0.29 / 0.3)
    small = only(check(HEADER, *(row.replace("4000", "20") for row in ROWS)))
    assert codes(small) == ["interval-straddles-limit"]


def test_jobs_files_joined_in_any_order_or_saved_in_per_cent_keep_the_digest(check):
    joined = [line for row in reversed(ROWS) for line in (HEADER, row)]
    sheet = [f"{a.replace('_', ' ').title()};0;40,0;{70 if a == 'real' else 41};4000" for a in ARMS]
    forms = ([HEADER, *ROWS], joined, ["Arm;Seed;Base %;Final %;N", *sheet])
    assert len({only(check(*form))["canonical_sha256"] for form in forms}) == 1


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("mean_reward", "0", ["reward-control-dead", "reward-never-paid"]),
        ("non_finite", "99999", ["reward-non-finite"]),
        ("error", "preempted", ["reward-arm-unmeasured"]),
        ("backend", "Synthetic", ["stand-in-backend"]),
        ("base_model", "Qwen2.5-Math-7B", []),
    ],
)
def test_optional_columns_are_judged(check, column, value, expected):
    item = only(check(f"{HEADER},{column}", *(f"{row},{value}" for row in ROWS)))
    assert codes(item) == expected and item["facts"].get(column, value) in (value, value.lower())


def test_the_number_of_changed_items_narrows_the_interval(check):
    rows = [row.replace("4000", "400") for row in ROWS]
    assert only(check(HEADER, *rows))["verdict"] == "inconclusive"
    paired = [f"{row},{130 if row.startswith('real') else 12}" for row in rows]
    assert only(check(f"{HEADER},changed", *paired))["verdict"] == "pass"


@pytest.mark.parametrize("last", ["", "shuffled,0,0.4,,4000", "shuffled,0,0.4,nan,4000"])
def test_a_job_that_did_not_end_is_inconclusive(check, last):
    assert codes(only(check(HEADER, *ROWS[:-1], last))) == ["reward-arm-unmeasured"]


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ([HEADER], "no runs"),
        (["arm,seed,base,final", "real,0,0.4,0.7"], "no column n"),
        ([HEADER, ROWS[0], ROWS[0]], "repeats line 2"),
        ([HEADER, "placebo,0,0.4,0.7,9"], "arm is 'placebo'"),
        ([HEADER, "real,,0.4,0.7,9"], "seed is blank"),
        ([HEADER, "real,0,0.4,0.7,0"], "n is 0"),
        ([f"{HEADER},changed", f"{ROWS[0]},0"], "does not fit"),
        ([f"{HEADER},backend", f"{ROWS[0]},mock"], "real or synthetic"),
        ([f"{HEADER},base_model", f"{ROWS[0]},qwen", f"{ROWS[1]},llama"], "base_model differs"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(check, lines, said):
    ran = check(*lines)
    assert ran.code == 2 and "runs.csv" in ran.text and said in ran.text


@pytest.mark.parametrize("column", ["status", "State"])
def test_a_job_that_crashed_is_no_control(check, column):
    def verdict(status):
        rows = [f"{ROWS[0]},FINISHED", *(f"{row},{status}" for row in ROWS[1:])]
        return only(check(f"{HEADER},{column}", *rows))["verdict"]

    assert (verdict("Completed"), verdict("crashed")) == ("pass", "inconclusive")


@pytest.mark.parametrize("n", [4000, 100_000, 10_000_000])
@pytest.mark.parametrize(("second", "verdict"), [(0.76, "pass"), (0.41, "inconclusive")])
def test_a_second_seed_hurts_only_if_it_disagrees(check, n, second, verdict):
    rows = [row.replace("4000", str(n)) for row in ROWS]
    rows += [f"{arm},1,0.4,{second if arm == 'real' else 0.41},{n}" for arm in ARMS]
    assert only(check(HEADER, *rows))["verdict"] == verdict
