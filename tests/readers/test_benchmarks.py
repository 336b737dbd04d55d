"""lighteval, MTEB, SWE-bench and DeepEval, and inventories in SPDX 3 and CycloneDX XML."""

import json
from pathlib import Path

import pytest

from attest.readers.detect import read_record
from tests.readers.builders import judge, messages, refusal
from tests.readers.test_corpus import claimed_by
from tests.support import codes

FIXTURES = Path(__file__).parent / "fixtures"
# The reader, the verdict with no policy, and the first score's value and counts.
REAL = {
    "lighteval/whole.json": ("lighteval", "recorded", None),
    "lighteval/max-samples.json": ("lighteval", "inconclusive", None),
    "lighteval/dummy.json": ("lighteval", "inconclusive", None),
    "mteb/two-languages.json": ("mteb", "recorded", (0.194325, None, None)),
    "swe-bench/whole.json": ("swe_bench", "recorded", (0.6, 10, 10)),
    "swe-bench/one-submitted.json": ("swe_bench", "inconclusive", (0.1, 1, 10)),
    "swe-bench/errors.json": ("swe_bench", "inconclusive", (0.6, 8, 10)),
    "deepeval/whole.json": ("deepeval", "recorded", (0.75, 4, 4)),
    "deepeval/errors.json": ("deepeval", "inconclusive", (1, 2, 4)),
    "cyclonedx/requirements.cdx.xml": ("cyclonedx_xml", "recorded", None),
    "cyclonedx/flaws.cdx.xml": ("cyclonedx_xml", "fail", None),
}


def real(name, **changes):
    return {**json.loads((FIXTURES / name).read_text()), **changes}


def limit(metric, **keys):
    rest = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return f'[[evaluation.thresholds]]\nmetric = "{metric}"\n{rest}'


def record(ws, report):
    return read_record(ws.write("report", report))


@pytest.mark.parametrize("name", REAL)
def test_real_output_has_one_reader_and_the_same_record_wherever_it_lies(ws, name):
    reader, verdict, numbers = REAL[name]
    path = FIXTURES / name
    assert list(claimed_by(path)) == [reader]
    assert ws.check(path)["verdict"] == verdict
    assert record(ws, path.read_text()) == read_record(path)
    if numbers:
        first = read_record(path).scores[0]
        assert (first.value, first.completed, first.total) == pytest.approx(numbers)


@pytest.mark.parametrize(
    ("name", "metric", "met", "missed"),
    [
        ("mteb/two-languages.json", "main_score", 0.19, 0.2),
        ("swe-bench/whole.json", "resolved_rate", 0.6, 0.61),
        ("deepeval/whole.json", "pass_rate,Exact", 0.75, 0.76),
        ("deepeval/whole.json", "Exact", 0.75, 0.76),
    ],
)
def test_a_threshold_passes_and_fails(ws, name, metric, met, missed):
    assert judge(ws, real(name), limit(metric, min=met, min_samples=1))["verdict"] == "pass"
    assert judge(ws, real(name), limit(metric, min=missed))["verdict"] == "fail"


def lighteval(max_samples=None, used=100):
    task = {"hf_repo": "org/sums", "hf_subset": "a", "original_num_docs": 100}
    task |= {
        "effective_num_docs": used,
        "metric": [{"metric_name": "acc", "higher_is_better": True}],
    }
    row = {"acc": 0.8, "acc_stderr": 0.04}
    return {
        "config_general": {"model_name": "org/m", "max_samples": max_samples},
        "results": dict.fromkeys(("s|sums:a|5", "s|sums:b|5", "s|sums:_average|5", "all"), row),
        "config_tasks": {"s|sums:a": task, "s|sums:b": task},
        "versions": {},
    }


def test_lighteval_with_counts_is_whole_unless_its_limit_left_samples_out(ws):
    found = record(ws, lighteval())
    assert (found.producer, found.model) == ("lighteval", "org/m")
    totals = {"s|sums:a": 100, "s|sums:b": 100, "s|sums:_average": 200, "all": 200}
    assert {score.task: score.total for score in found.scores} == totals
    first = found.scores[0]
    assert (first.variant, first.dataset, first.higher_is_better) == ("5-shot", "org/sums a", True)
    assert judge(ws, lighteval(500), limit("acc", min=0.7))["verdict"] == "pass"
    assert judge(ws, lighteval(), limit("acc", min=0.9))["verdict"] == "fail"
    for cut in (lighteval(10), lighteval(used=10)):
        assert "10 of 100" in messages(judge(ws, cut))


def test_lighteval_names_what_is_missing(ws):
    assert "--max-samples 2" in messages(judge(ws, real("lighteval/max-samples.json")))
    assert codes(judge(ws, real("lighteval/dummy.json"))) == ["stand-in-backend"]
    report = {**lighteval(), "config_general": {}}
    del report["results"]["s|sums:b|5"]
    said = messages(judge(ws, report))
    assert "which model" in said and "s|sums:b was to be run" in said


def test_mtebs_languages_are_groups(ws):
    report = real("mteb/two-languages.json")
    item = judge(ws, report, limit("main_score", max_group_gap=0.1))
    assert codes(item) == ["evaluation-group-gap"] and "subset=de" in messages(item)
    item = judge(ws, report, limit("main_score", max_group_gap=0.6))
    assert (item["verdict"], item["warnings"]) == ("pass", [])
    before = record(ws, report).scores[0].dataset
    report["scores"]["test"].pop()
    assert record(ws, report).scores[0].dataset != before


@pytest.mark.parametrize(
    "rows",
    [[], [{}], [{"main_score": None, "f1": 1}], [{"main_score": 0.1}, {"main_score": 0.9}]],
    ids=["no subset", "no score", "no main score", "a subset twice"],
)
def test_an_mteb_split_that_is_not_whole_is_inconclusive(ws, rows):
    report = real("mteb/two-languages.json")
    report["scores"]["dev"] = rows
    assert judge(ws, report)["verdict"] == "inconclusive"


def test_early_mteb_gets_todays_names(ws):
    row = {"cos_sim": {"f1": 0.8, "f1_threshold": 0.4}, "evaluation_time": 3}
    report = {"mteb_dataset_name": "Pairs", "test": row, "dev": {"fr": row, "evaluation_time": 3}}
    assert [score.name for score in record(ws, report).scores] == [
        "Pairs cosine_f1 (dev)",
        "Pairs cosine_f1 (dev) [subset=fr]",
        "Pairs cosine_f1 (test)",
    ]
    assert "task's name" in refusal(ws, {"mteb_version": "0.0.2", "dataset_version": None})


@pytest.mark.parametrize(
    "change", [{"resolved_instances": 9, "unresolved_instances": 0}, {"infra_failure_instances": 1}]
)
def test_swe_bench_that_is_edited_or_blames_its_environment_is_inconclusive(ws, change):
    assert judge(ws, real("swe-bench/whole.json", **change))["verdict"] == "inconclusive"


def test_swe_benchs_data_set_is_its_instances_however_they_fared(ws):
    (dataset,) = {record(ws, real(name)).scores[0].dataset for name in REAL if "swe" in name}
    assert dataset.startswith("10 instances, ")


def test_deepeval_is_counted_from_its_cases(ws):
    run = real("deepeval/whole.json")["testRunData"]
    found = record(ws, {**run, "testPassed": 4, "metricsScores": []})
    assert (found.model, found.scores[0].value) == ("example/adder", 0.75)
    assert "finished" in messages(judge(ws, {**run, "testPassed": None}))
    assert "no score" in messages(judge(ws, {**run, "testCases": []}))
    unjudged = [*run["testCases"], {"success": True}]
    assert "No metric judged 1" in messages(judge(ws, {**run, "testCases": unjudged}))
    assert "only a link" in refusal(ws, {"testRunLink": "https://example.org/run"})


@pytest.mark.parametrize("typed", ["exact", " Exact ", "Exact.", "\uff25xact"])
def test_a_deepeval_metric_that_is_typed_two_ways_is_one(ws, typed):
    report = real("deepeval/whole.json")
    (failed,) = [case for case in report["testRunData"]["testCases"] if not case["success"]]
    failed["metricsData"][0]["name"] = typed
    report["testRunData"]["metricsScores"] = []
    assert record(ws, report) == read_record(FIXTURES / "deepeval/whole.json")
    assert judge(ws, report, limit("Exact", min=0.9))["verdict"] == "fail"


def test_a_deepeval_case_is_one_sample_however_often_a_metric_judged_it(ws):
    report = real("deepeval/whole.json")
    for case in report["testRunData"]["testCases"]:
        case["metricsData"] *= 2
    report["testRunData"]["metricsScores"] = []
    assert record(ws, report) == read_record(FIXTURES / "deepeval/whole.json")


def test_a_deepeval_case_passes_a_metric_only_if_it_passes_each_time(ws):
    report = real("deepeval/whole.json")
    for case in report["testRunData"]["testCases"]:
        case["metricsData"].append({**case["metricsData"][0], "score": 1, "success": True})
    (rate,) = [one for one in record(ws, report).scores if one.variant == "Exact"]
    assert (rate.value, rate.total) == (0.75, 4)


@pytest.mark.parametrize("score", [0, 1])
def test_deepeval_cases_that_could_not_fail_hide_none_that_did(ws, score):
    report = real("deepeval/whole.json")
    cases = report["testRunData"]["testCases"]
    idle = {"name": "Exact", "score": score, "threshold": 0, "success": True}
    cases += [{"success": True, "metricsData": [idle]}] * 40
    rates = [one for one in record(ws, report).scores if one.variant in (None, "Exact")]
    assert [(one.value, one.total) for one in rates if one.metric == "pass_rate"] == [(0.75, 4)] * 2


@pytest.mark.parametrize("saved", [True, False], ids=["with its labels", "verdicts alone"])
def test_deepeval_counts_the_cases_that_a_classifier_decided(ws, saved):
    def case(success):
        labels = [{"name": "Refusal", "success": success}] if saved else None
        tone = {"name": "Tone", "score": 0.7}
        return {"success": success, "metricsData": [tone], "classifications": labels}

    judged = {"success": True, "metricsData": [{"name": "Exact", "score": 1, "success": True}]}
    cases = [judged, case(True), case(False), case(False)]
    found = record(ws, {"testRunData": {"testCases": cases, "testPassed": 2}}).scores
    assert (found[0].name, found[0].value, found[0].total) == ("deepeval pass_rate", 0.5, 4)
    assert [score.value for score in found if score.variant == "Refusal"] == [1 / 3] * saved


def test_deepeval_counts_spans_and_no_metric_that_passes_everything(ws):
    def run(threshold, success):
        result = {"name": "Tool", "score": 0.1, "threshold": threshold, "success": success}
        case = {"success": True, "trace": {"toolSpans": [{"metricsData": [result]}]}}
        return {"testRunData": {"testCases": [case], "testPassed": 1}}

    assert record(ws, run(0.5, False)).scores[0].value == 0
    assert [score.metric for score in record(ws, run(0, True)).scores] == ["Tool"]


@pytest.mark.parametrize("name", ["requirements", "flaws"])
def test_cyclonedx_gives_the_same_record_as_xml_and_as_json(name):
    xml, other = (read_record(FIXTURES / f"cyclonedx/{name}.cdx.{end}") for end in ("xml", "json"))
    assert xml == other


def test_cyclonedx_xml_with_entities_or_cut_short_is_refused(ws):
    bom = '<bom xmlns="http://cyclonedx.org/schema/bom/1.6">'
    assert "document type" in refusal(ws, f'<!DOCTYPE bom [<!ENTITY a "b">]>{bom}&a;</bom>')
    assert "not valid XML" in refusal(ws, bom)


def test_spdx_3_counts_software_models_and_data_once_each(ws):
    model = {"type": "ai_AIPackage", "spdxId": "urn:m", "name": "m", "software_packageVersion": "2"}
    graph = [
        {"type": "CreationInfo", "specVersion": "3.0.1", "created": "2026-03-04T05:06:07Z"},
        {"type": "Tool", "name": "lister"},
        {"type": "software_Sbom", "element": [model, "urn:d"]},
        {"type": "dataset_DatasetPackage", "spdxId": "urn:d", "name": "d"},
        {"type": "Person", "name": "Nobody"},
        model,
    ]
    report = {"@context": "https://spdx.org/rdf/3.0.1/spdx-context.jsonld", "@graph": graph}
    found = record(ws, report)
    assert (found.format, found.producer, found.created.year) == ("SPDX 3.0.1", "lister", 2026)
    assert (found.components, found.names) == (2, ("d", "m 2"))
    assert list(claimed_by(ws.write("report", report))) == ["spdx3"]
    (warning,) = judge(ws, {**report, "@graph": graph[:2]})["warnings"]
    assert warning["code"] == "evidence-vouches-for-nothing"


@pytest.mark.parametrize(
    ("states", "verdict"),
    [(["Affected"], "fail"), (["NotAffected"], "recorded"), (["Affected", "Fixed"], "recorded")],
)
def test_a_flaw_that_spdx_3_declares_is_judged(ws, states, verdict):
    ends = {"from": "urn:v", "to": ["urn:p"]}
    graph = [
        {"type": "software_Package", "spdxId": "urn:p", "name": "p"},
        {"type": "security_Vulnerability", "spdxId": "urn:v", "name": "CVE-1-1"},
        {"type": "security_CvssV3VulnAssessmentRelationship", "security_severity": "high", **ends},
        *({"type": f"security_Vex{state}VulnAssessmentRelationship", **ends} for state in states),
    ]
    item = judge(
        ws, {"@context": "https://spdx.org/rdf/3.0.1/spdx-context.jsonld", "@graph": graph}
    )
    assert (item["kind"], item["verdict"]) == ("sbom", verdict)
    assert ("High vulnerability CVE-1-1 in p" in messages(item)) == (verdict == "fail")
