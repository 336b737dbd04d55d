"""lm-evaluation-harness and Inspect."""

import struct

import pytest
import zstandard

from attest.readers.detect import read_record
from tests.readers.builders import (
    THRESHOLD,
    archive,
    inspect,
    judge,
    lm_eval,
    member,
    messages,
    refusal,
)
from tests.support import codes

OLD_LM_EVAL = {
    "results": {"sums": {"acc": 0.8, "acc_stderr": 0.1}},
    "versions": {"sums": 0},
    "config": {"model": "gpt2", "limit": None},
}
OLD_INSPECT = {
    "version": 1,
    "status": "success",
    "eval": {"task": "sums", "model": "hf/m"},
    "results": {"scorer": {"name": "match"}, "metrics": {"accuracy": {"value": 0.8}}},
}
DEAD = {
    "lm-eval, limited": (lm_eval(effective=3, limit=3), "3 of 10"),
    "lm-eval, limited before it counted": (
        {**OLD_LM_EVAL, "config": {"model": "gpt2", "limit": 5}},
        "--limit 5",
    ),
    "lm-eval, dummy": (lm_eval(model="dummy"), "stand-in"),
    "lm-eval, dummy from Python": (lm_eval(model="DummyLM"), "stand-in"),
    "lm-eval, predictions only": (lm_eval({"bypass,none": 999}), "placeholder"),
    "lm-eval, NaN": (lm_eval({"acc,none": float("nan")}), "not measured"),
    "lm-eval, N/A": (lm_eval({"acc,none": "N/A", "f1,none": 1.0}), "not measured"),
    "lm-eval, no metric": (lm_eval({}), "no score"),
    "lm-eval, no config": ({**lm_eval(), "config": None}, "which model"),
    "inspect, cancelled": (inspect(status="cancelled"), "cancelled"),
    "inspect, errored": (inspect(status="error", results=None), "error"),
    "inspect, errors tolerated": (inspect(completed=3), "3 of 10"),
    "inspect, no results": (inspect(results=None), "no score"),
    "inspect, unscored": (inspect(score={"unscored_samples": 2}), "2 samples unscored"),
    "inspect, an epoch short": (inspect(config={"epochs": 2}), "10 of 20"),
    "inspect, limited before it counted": (
        {**OLD_INSPECT, "eval": {"task": "sums", "model": "hf/m", "config": {"limit": 5}}},
        "limited",
    ),
    "inspect, invalidated": (inspect(invalidated=True), "invalidated"),
    "inspect, mock": (inspect(model="mockllm/model"), "stand-in"),
    "inspect, still running": (
        archive(member("_journal/start.json", {"version": 2, "eval": inspect()["eval"]})),
        "started",
    ),
}


@pytest.mark.parametrize(
    "report",
    [lm_eval(), OLD_LM_EVAL, inspect(0.8), OLD_INSPECT],
    ids=["lm-eval", "lm-eval 0.3", "inspect", "inspect's first format"],
)
def test_a_score_is_judged_only_by_a_threshold(ws, report):
    assert judge(ws, report)["verdict"] == "recorded"
    item = judge(ws, report, THRESHOLD)
    assert item["verdict"] == "pass"
    assert [score["value"] for score in item["facts"]["scores"]] == [0.8]
    assert codes(judge(ws, report, THRESHOLD.replace("0.7", "0.81"))) == ["evaluation-threshold"]
    assert codes(judge(ws, report, THRESHOLD.replace("min =", "max ="))) == ["evaluation-threshold"]


@pytest.mark.parametrize("name", DEAD)
def test_a_run_that_is_not_whole_or_not_real_is_inconclusive(ws, name):
    report, said = DEAD[name]
    item = judge(ws, report, THRESHOLD)
    assert item["verdict"] == "inconclusive" and said in messages(item)


def test_a_limit_counts_against_the_whole_data_set(ws):
    report = inspect(completed=4, config={"limit": 4})
    report["results"]["total_samples"] = 4
    assert "4 of 10" in messages(judge(ws, report))


def test_a_policy_can_accept_a_stand_in(ws):
    policy = 'accept_backends = ["dummy"]\n' + THRESHOLD
    assert judge(ws, lm_eval(model="dummy"), policy)["verdict"] == "pass"
    assert judge(ws, inspect(model="mockllm/model"), policy)["verdict"] == "inconclusive"


def test_every_filter_must_meet_a_threshold_unless_it_names_one(ws):
    report = lm_eval({"acc,strict": 0.0, "acc,flexible": 0.9, "note": "a label"})
    item = judge(ws, report, THRESHOLD)
    assert item["verdict"] == "fail" and len(item["facts"]["scores"]) == 2
    assert judge(ws, report, THRESHOLD.replace("acc*", "acc,flexible"))["verdict"] == "pass"


def test_a_threshold_that_matches_nothing_denies(ws):
    ws.sign("--no-reward-training", "--model-name", "org/m", evidence=[lm_eval()])
    policy = "require = []\n" + THRESHOLD
    assert ws.verify(policy=policy).code == 0
    assert ws.verify(policy=policy.replace("acc*", "bleu")).codes == ["threshold-unmatched"]


def test_the_record_keeps_how_a_score_was_made_and_no_api_key(ws):
    record = read_record(ws.write("r.json", lm_eval(model_args="model=org/m,api_key=hunter2")))
    (score,) = record.scores
    assert (score.higher_is_better, score.completed, score.total) == (True, 10, 10)
    assert score.interval == pytest.approx((0.490, 0.943), abs=1e-3)
    assert (record.model, record.producer_version) == ("org/m", "0.4.13")
    assert record.seeds == {"random": "3"}
    assert "hunter2" not in record.model_dump_json()


@pytest.mark.parametrize("method", [93, 8], ids=["zstandard", "deflate"])
def test_an_eval_file_with_a_sample_too_large_to_read_gives_the_record_of_its_header(ws, method):
    unreadable = member("samples/1.json", b"", method, packed=b"not compressed", size=2**31)
    packed = archive(unreadable, member("header.json", inspect(), method))
    assert judge(ws, packed)["canonical_sha256"] == judge(ws, inspect())["canonical_sha256"]


def test_the_last_header_of_an_edited_log_counts(ws):
    edited = archive(member("header.json", inspect()), member("header.json", inspect(0.1)))
    assert judge(ws, edited, THRESHOLD)["verdict"] == "fail"


def test_a_header_is_not_expanded_beyond_the_limit(ws):
    assert "over the limit" in refusal(ws, archive(member("header.json", b"{}", size=2**31)))
    huge = zstandard.compress(b" " * 65 * 2**20)
    assert "damaged" in refusal(ws, archive(member("header.json", b"{}", packed=huge)))
    assert "damaged" in refusal(ws, archive(member("header.json", b" " * 2**20, 8, size=10)))
    assert "method 12" in refusal(ws, archive(member("header.json", b"{}", 12)))


def test_a_list_of_members_is_not_read_beyond_the_limit(ws):
    size = 65 * 2**20
    end = b"PK\5\6" + struct.pack("<4x2H2I2x", 1, 1, size, 4)
    assert "list of members" in refusal(ws, b"PK\3\4" + bytes(size) + end)


def test_a_cut_or_damaged_eval_file_is_refused(ws):
    whole = archive(member("_journal/start.json", {}), member("header.json", inspect()))
    assert "truncated" in refusal(ws, whole[:-30])
    wrong = member("header.json", inspect(), packed=zstandard.compress(b"{}"))
    assert "CRC" in refusal(ws, archive(wrong))


def test_another_zip_file_is_not_taken_for_a_log(ws):
    assert "unknown format" in refusal(ws, archive(member("word/document.xml", b"<a/>", 8)))
