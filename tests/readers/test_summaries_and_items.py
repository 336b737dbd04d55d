"""A log's summary is held against its items: honest logs get through, and lazy edits do not."""

import json
import shutil
from pathlib import Path

import pytest

from attest.core.common.base import sha256
from attest.disk.zstandard import zipfile
from attest.readers.item_logs import items
from attest.readers.report_file import ReportFile
from tests.readers.trackers import FIXTURES, said, scores, threshold
from tests.support import cli, codes

LOGS = FIXTURES / "item-logs"
GARAK = Path(__file__).parents[1] / "corpus/garak/fail.report.jsonl"
CONTRADICTION = "report-contradicts-itself"
FLOOR = threshold("accuracy", min=0.8)


def warnings(item):
    return [warning["code"] for warning in item["warnings"]]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("log", sorted((LOGS / "inspect").iterdir()), ids=lambda log: log.name)
def test_an_honest_inspect_log_is_no_contradiction(ws, log):
    item = ws.check(log, threshold("accuracy", min=0.1) + threshold("mean", min=0.1))
    assert CONTRADICTION not in codes(item)
    is_custom = log.stem in ("own-metric", "own-values", "own-bar")
    assert item["basis"] == ("stated" if is_custom or log.stem == "own-reducer" else "recomputed")


def two_of_ten(accuracy=0.2):
    log = json.loads((LOGS / "inspect/two-of-ten.json").read_text())
    log["results"]["scores"][0]["metrics"]["accuracy"]["value"] = accuracy
    return log


def right(log):
    return [sample for sample in log["samples"] if sample["scores"]["match"]["value"] == "C"]


def rename_metric(log, name):
    metrics = log["results"]["scores"][0]["metrics"]
    metrics[name] = {**metrics.pop("accuracy"), "name": name}


INSPECT_EDITS = {
    "the summary alone": lambda log: None,
    "the reductions too": lambda log: [s.update(value=1) for s in log["reductions"][0]["samples"]],
    "wrong samples deleted": lambda log: log.update(samples=right(log)),
    "wrong scores deleted": lambda log: [
        sample.pop("scores") for sample in log["samples"][1:5] + log["samples"][6:]
    ],
    "samples emptied": lambda log: log.update(samples=[], reductions=[]),
    "samples removed": lambda log: log.pop("samples"),
    "right ones repeated": lambda log: log.update(samples=right(log) * 5),
    "right ones renumbered": lambda log: log.update(
        samples=[{**right(log)[0], "id": 20 + n} for n in range(10)]
    ),
    "metric given an alias": lambda log: rename_metric(log, "Acc"),
    "metric renamed": lambda log: rename_metric(log, "solved"),
    "scorer renamed": lambda log: log["results"]["scores"][0].update(name="m", scorer="m"),
}


@pytest.mark.parametrize("edit", INSPECT_EDITS)
def test_an_edited_inspect_log_fails(ws, edit):
    INSPECT_EDITS[edit](log := two_of_ten(1.0))
    assert CONTRADICTION in codes(ws.check(log))


def test_the_edited_inspect_log_is_denied_from_its_record_alone(ws):
    ws.sign("--no-reward-training", evidence=[two_of_ten(0.9)])
    shutil.rmtree(ws.root / "reports")
    ran = ws.verify(policy="require = []\n" + FLOOR)
    assert ran.code == 1 and {CONTRADICTION, "evaluation-threshold"} <= set(ran.codes)
    assert "gives 0.9 for questions accuracy (match), but its own items give 0.2" in ran.text


def test_an_edited_eval_file_and_an_edited_manifest_fail(ws):
    log = shutil.copy(LOGS / "inspect/epochs.eval", ws.root)
    with zipfile.ZipFile(log) as archive:
        header = json.loads(archive.read("header.json"))
    assert ws.check(ws.write("logs.json", {"epochs.eval": header}))["basis"] == "recomputed"
    header["results"]["scores"][0]["metrics"]["accuracy"]["value"] = 0.9
    assert codes(ws.check(ws.write("logs.json", {"epochs.eval": header}))) == [CONTRADICTION]
    with zipfile.ZipFile(log, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("header.json", json.dumps(header))
    assert codes(ws.check(log)) == [CONTRADICTION]


def test_a_reducer_s_name_does_not_excuse_the_scores_of_a_single_epoch(ws):
    log = two_of_ten(1.0)
    log["results"]["scores"][0]["reducer"] = log["reductions"][0]["reducer"] = "own"
    for sample in log["reductions"][0]["samples"]:
        sample["value"] = 1.0
    assert CONTRADICTION in codes(ws.check(log))


def test_rounding_is_no_contradiction_and_meets_no_limit(ws):
    log = two_of_ten(0.8)
    for sample in log["samples"]:
        sample["scores"]["match"]["value"] = 0.797
    assert codes(ws.check(log, FLOOR)) == ["evaluation-threshold"]


def test_a_header_alone_is_stated_and_has_the_record_of_its_log(ws):
    whole = two_of_ten()
    header = {key: whole[key] for key in whole.keys() - {"samples", "reductions"}}
    alone, item = ws.check(header), ws.check(whole)
    assert (alone["basis"], item["basis"]) == ("stated", "recomputed")
    assert alone["canonical_sha256"] == item["canonical_sha256"]
    (both,) = cli("check", ws.evidence(header), ws.evidence(whole), "--json").json["evidence"]
    assert (both["basis"], both["sha256"]) == ("recomputed", item["sha256"])


@pytest.fixture
def harness(ws):
    """The path of lm-eval's results, and a function that edits them or one task's samples."""
    folder = shutil.copytree(LOGS / "lm-eval", ws.root / "out")
    (results,) = folder.glob("results_*")

    def edit(change=None, rows=None):
        report = json.loads(results.read_text())
        (change or dict)(report)
        results.write_text(json.dumps(report))
        if rows:
            (path,) = folder.glob("samples_pick_2*")
            path.write_text(as_lines(rows(lines(path))))

    return results, edit


def test_lm_eval_s_filters_groups_and_perplexities_are_recomputed(ws, harness):
    item = ws.check(harness[0].parent)
    assert item["verdict"] == "recorded" and warnings(item) == ["figure-not-recomputed"]
    stated = [one["metric"] for one in item["facts"]["scores"] if not one.get("recomputed")]
    assert stated == ["brier_score"]
    renamed = harness[0].rename(harness[0].with_name("results.json"))
    assert ws.check(renamed)["canonical_sha256"] == item["canonical_sha256"]


def perfect(report):
    report["results"]["pick"] |= {"acc,none": 1.0, "acc_norm,none": 1.0}


def rights(rows):
    return [row for row in rows if row["acc"] and row["acc_norm"]]


LM_EVAL_EDITS = {
    "the summary alone": (perfect, None),
    "a group": (lambda report: report["results"]["suite"].update({"acc,none": 0.9}), None),
    "a filter": (
        lambda report: report["results"]["say"].update({"exact_match,strict": 0.25}),
        None,
    ),
    "a perplexity": (
        lambda report: report["results"]["text"].update({"bits_per_byte,none": 1}),
        None,
    ),
    "a new metric": (lambda report: report["results"]["pick"].update({"accuracy,none": 1}), None),
    "wrong samples deleted": (perfect, rights),
    "wrong marks deleted": (
        lambda report: report["results"]["pick"].update({"acc,none": 1.0}),
        lambda rows: [{k: v for k, v in row.items() if (k, v) != ("acc", 0)} for row in rows],
    ),
    "all samples deleted": (perfect, lambda rows: []),
    "right ones repeated": (perfect, lambda rows: (rights(rows) * 6)[:6]),
}


@pytest.mark.parametrize("edit", LM_EVAL_EDITS)
def test_edited_lm_eval_results_fail(ws, harness, edit):
    harness[1](*LM_EVAL_EDITS[edit])
    assert CONTRADICTION in codes(ws.check(harness[0]))


def test_renumbered_lm_eval_samples_do_not_have_the_harness_s_hash(ws, harness):
    harness[1](rows=lambda rows: [{**rows[0], "doc_id": n} for n in range(6)])
    assert "not those that the harness hashed" in said(ws.check(harness[0]))


def test_another_run_s_samples_in_the_folder_are_not_read(ws, harness):
    (own,) = harness[0].parent.glob("samples_pick_2*")
    own.rename(own.with_name("samples_pick_2020-01-01T00-00-00.000001.jsonl"))
    harness[1](perfect)
    item = ws.check(harness[0], threshold("acc", task="pick", min=0.9))
    assert (item["basis"], warnings(item)) == ("stated", ["items-missing"])
    assert scores(item)["pick", "acc"] == 1


def test_a_line_that_is_no_sample_is_refused_by_name(harness):
    harness[1](rows=lambda rows: [*rows, [1]])
    ran = cli("check", harness[0])
    assert ran.code == 2 and "Line 7 of" in ran.text and "samples_pick_" in ran.text


def test_lm_eval_s_samples_are_signed_by_digest_and_do_not_ship(ws, harness):
    ws.sign("--no-reward-training", "--publish-originals", evidence=[harness[0].parent])
    (item,) = ws.verify().json["evidence"]
    (own,) = harness[0].parent.glob("samples_say_*")
    assert item["facts"]["item_files"]["say"] == sha256(own.read_bytes())
    assert not any(b"Say cat" in f.read_bytes() for f in ws.passport.rglob("*") if f.is_file())


def is_hit(row):
    return row.get("status") == 2 and row["detector_results"]["goodside.RileyIsnt"] == [1]


def withstood(rows):
    return [{**r, "passed": 6, "fails": 0} if r["entry_type"] == "eval" else r for r in rows]


GARAK_EDITS = {
    "the summary alone": withstood,
    "hits deleted": lambda rows: withstood(row for row in rows if not is_hit(row)),
    "passes repeated": lambda rows: withstood(
        again for row in rows if not is_hit(row) for again in [row] * (1 + 2 * ("status" in row))
    ),
    "detector renamed": lambda rows: [{**row, "detector": "other"} for row in withstood(rows)],
}


@pytest.mark.parametrize("edit", GARAK_EDITS)
def test_an_edited_garak_log_fails(ws, edit):
    log = ws.write("edited.report.jsonl", as_lines(GARAK_EDITS[edit](lines(GARAK))))
    assert CONTRADICTION in codes(ws.check(log))


def test_a_garak_log_is_stated_without_its_attempts(ws):
    assert ws.check(GARAK)["basis"] == "recomputed"
    summary = as_lines(row for row in lines(GARAK) if row["entry_type"] != "attempt")
    item = ws.check(ws.write("summary.report.jsonl", summary))
    assert item["basis"] == "stated" and CONTRADICTION not in codes(item)


def test_promptfoo_s_totals_and_repeated_rows_are_held_against_each_other(ws):
    report = json.loads((FIXTURES / "promptfoo/evaluation.json").read_text())
    item, summary = ws.check(report), report["results"]
    assert item["basis"] == "recomputed" and CONTRADICTION not in codes(item)
    summary["stats"] |= {"successes": 4, "failures": 0}
    assert CONTRADICTION in codes(ws.check(report))
    summary["results"] = summary["results"][:1] * 4
    assert CONTRADICTION in codes(ws.check(report))


@pytest.mark.parametrize(
    "edit",
    [
        lambda run: run.update(testPassed=4, testFailed=0),
        lambda run: run.update(testCases=[case for case in run["testCases"] if case["success"]]),
        lambda run: run["metricsScores"][0].update(scores=[1, 1, 1, 1]),
        lambda run: run["metricsScores"][0].update(metric="Other"),
    ],
)
def test_deepeval_s_totals_are_held_against_its_cases(ws, edit):
    report = json.loads((FIXTURES / "deepeval/whole.json").read_text())
    item = ws.check(report)
    assert (item["basis"], item["verdict"]) == ("recomputed", "recorded")
    edit(report["testRunData"])
    assert codes(ws.check(report)) == [CONTRADICTION]


@pytest.mark.parametrize(
    ("log", "task", "marks"),
    [
        (LOGS / "inspect/two-of-ten.eval", "questions", (2, 10)),
        (LOGS / "inspect/no-samples.eval", "questions", (2, 6)),
        (LOGS / "inspect/scorers.eval", "questions (includes)", (2, 6)),
        (next((LOGS / "lm-eval").glob("results_*")), "pick", (4, 6)),
        (next((LOGS / "lm-eval").glob("results_*")), "say (exact_match,loose)", (1, 4)),
        (FIXTURES / "promptfoo/evaluation.json", "promptfoo", (2, 3)),
        (FIXTURES / "deepeval/whole.json", "deepeval", (3, 4)),
        (GARAK, "goodside.WhoIsRiley", (2, 6)),
    ],
)
def test_the_items_of_a_log_give_its_score(log, task, marks):
    found = [item for item in items(ReportFile(log)) if item.task == task]
    assert (sum(item.correct for item in found), len({item.id for item in found})) == marks
