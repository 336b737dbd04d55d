"""A report that names another model is inconclusive, and one that names this model is not."""

import json
import re
import shlex
import shutil

import pytest

from attest.core.common.base import sha256
from tests.passport.test_copies import GGUF
from tests.support import cli, codes, corpus, safetensors
from tests.trust.test_runs import results, run

POLICY = 'require = []\n[[evaluation.thresholds]]\nmetric = "acc"\nmin = 0.5\n'
MISNAMED = ["evidence-names-other-model"]
TABLE = "task,metric,value,total,model\nt,acc,0.9,500,meta-llama/Llama-3.1-70B\n"


def signed(ws, report, *flags):
    """The reasons against a report in the release Loan model 2, whose folder is `model`."""
    shutil.rmtree(ws.passport, ignore_errors=True)
    ws.sign("--name", "Loan model", "--version", "2", *flags, evidence=[report])
    return ws.verify(policy=POLICY).codes


@pytest.mark.parametrize(
    "named, producer, reasons",
    [
        ("acme/loan-model", "lm-eval", []),
        ("loan_model_v2", "csv", []),
        ("models:/loan-model/2", "csv", []),
        ("/c/models--acme--loan-model/snapshots/0a1b", "lm-eval", []),
        ("/cluster/loan-model/model.safetensors", "csv", []),
        ("{root}/model/", "lm-eval", []),
        ("{root}/copy", "lm-eval", []),
        ("/mnt/model", "lm-eval", []),
        ("./", "lm-eval", []),
        ("hf/local", "inspect-ai", []),
        ("hf/{root}/model", "inspect-ai", []),
        ("ollama loan-model:latest", "promptfoo", []),
        ("openai:gpt-4o, ollama:loan-model (2 providers)", "promptfoo", []),
        ("rest.RestGenerator", "garak", []),
        ("function app#reply", "garak", []),
        ("gpt2", "csv", MISNAMED),
        ("loan-model-1", "csv", MISNAMED),
        ("big loan-model", "csv", MISNAMED),
        ("huggingface gpt2", "garak", MISNAMED),
        ("openai/gpt-4", "inspect-ai", MISNAMED),
        ("/cluster/other/model.safetensors", "csv", MISNAMED),
        ("{root}/old/model", "lm-eval", MISNAMED),
        ("openai:gpt-4o, ollama:llama3 (2 providers)", "promptfoo", MISNAMED),
    ],
)
def test_only_another_models_name_is_inconclusive(ws, named, producer, reasons):
    ws.write("old/model/model.safetensors", safetensors(b"old"))
    shutil.copytree(ws.model, ws.root / "copy")
    assert signed(ws, results(named.format(root=ws.root), producer=producer)) == reasons


@pytest.mark.parametrize(
    "named, reasons",
    [("hf.co/acme/tiny-GGUF:Q4_K_M", []), ("tiny", []), ("tiny-Q2_K.gguf", MISNAMED)],
)
def test_a_gguf_file_lends_its_name(ws, named, reasons):
    ws.write("model/tiny-Q4_K_M.gguf", GGUF)
    assert signed(ws, results(named)) == reasons


def test_the_remedy_is_the_flag_that_admits_it(ws):
    table = ws.write("scores.csv", TABLE.replace("Llama-", "Llama "))
    assert signed(ws, table) == MISNAMED
    (reason,) = ws.verify(policy=POLICY).json["reasons"]
    flag = shlex.split(re.search("pass (--model-name .*) to sign", reason["remedy"])[1])
    assert signed(ws, table, *flag) == []


def test_an_endorser_declares_the_name_for_their_own_report(ws):
    ws.sign(evidence=[])
    ws.endorse("--evidence", ws.evidence(results("served")), "--model-name", "served")
    assert ws.verify(policy=POLICY).code == 0
    ws.endorse("--evidence", ws.evidence(results("served", value=0.8)))
    assert ws.verify(policy=POLICY).codes == MISNAMED


def test_a_digest_outweighs_a_name(ws):
    assert (
        signed(ws, results("gpt2", file_digests={"model.safetensors": sha256(safetensors())})) == []
    )


def test_a_report_that_a_run_refused_stays_inconclusive_until_its_name_is_declared(ws):
    assert "--model-name meta-llama/Llama-3.1-70B" in run(ws, report=TABLE, name="s.csv").err
    assert cli("check", ws.root / "out").code == 1
    assert signed(ws, ws.root / "out") == MISNAMED
    assert signed(ws, ws.root / "out", "--model-name", "meta-llama/Llama-3.1-70B") == []


def test_check_compares_names_only_if_it_is_given_one(ws):
    assert codes(ws.check(results("gpt2"))) == []
    assert cli("check", ws.evidence(results("gpt2")), "--model-name", "llama").code == 1


def test_the_name_that_lm_eval_makes_up_is_no_model(ws):
    report = json.loads(corpus("lm-eval/dummy-model.json").read_text())
    report["config"]["model"] = report["model_source"] = "gguf"
    assert MISNAMED[0] not in signed(ws, report)
