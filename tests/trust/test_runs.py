"""`attest run` ties a tool's reports to the weights that lay there while it ran."""

import json
import shutil
import signal
import subprocess

import pytest

import attest
from tests.support import ROOT, cli, command, corpus, safetensors, spawn

POLICY = """require = ["evaluation"]
require_digest = ["evaluation"]
[[evaluation.thresholds]]
metric = "acc"
min = 0.5
"""
LOAD = 'cat "$3/model.safetensors" > /dev/null'


def results(model=None, value=0.9, **fields):
    score = {"task": "t", "metric": "acc", "value": value, "completed": 100, "total": 100}
    return {"kind": "evaluation", "version": 1, "model": model, "scores": [score], **fields}


def run(ws, *flags, report=None, then="true", model=None, name="results.json", load=LOAD):
    """A tool that loads the weights, writes a report and a log, and then does one more thing."""
    source, out = ws.write("source.json", report or results()), ws.root / "out"
    script = f'{load}; cat "$1" > "$2/{name}"; echo "[INFO] done" > "$2/tool.log"; {then}'
    tool = ["sh", "-c", script, "sh", source, out, ws.model]
    return cli("run", model or ws.model, "--out", out, *flags, "--", *tool)


def judged(ws, *flags, evidence="out"):
    shutil.rmtree(ws.passport, ignore_errors=True)
    signed = ws.sign("--json", *flags, evidence=[ws.root / evidence]).json
    verified = ws.verify(policy=POLICY)
    return verified.json["evidence"][0]["binding"], verified.codes, signed["note_codes"]


def test_a_tied_report_meets_require_digest_on_another_machine(ws):
    assert run(ws, report=results(str(ws.model))).code == 0
    (ws.root / "out").rename(ws.root / "copied")
    ws.model = ws.model.rename(ws.root / "elsewhere")
    assert judged(ws, evidence="copied")[:2] == ("digest", [])
    (item,) = ws.verify().json["evidence"]
    assert item["run"]["exit_status"] == 0 and item["run"]["command"][:2] == ["sh", "-c"]
    assert item["canonical_sha256"] == ws.check(ws.root / "source.json")["canonical_sha256"]
    shown = cli("verify", ws.model, "--key", ws.pub).out
    assert f"bound by digest through attest run; names the model {ws.root}/model" in shown


def garak(ws, **files):
    """Run a tool that leaves these of garak's files, as run.KEY.jsonl."""
    copies = [
        f'cp "{corpus(f"garak/{name}.jsonl")}" "$0/run.{key}.jsonl"' for key, name in files.items()
    ]
    out, tool = ws.root / "out", ["sh", "-c", "; ".join(copies)]
    return cli("run", ws.model, "--out", out, "--loaded-elsewhere", "--", *tool, out)


def test_a_garak_run_with_hits_is_tied_and_its_folder_can_be_signed(ws):
    assert garak(ws, report="fail.report", hitlog="fail.hitlog").code == 0
    (item,) = ws.sign("--json", evidence=[ws.root / "out"]).json["evidence"]
    assert (item["file"], item["binding"]) == ("run.report.jsonl", "digest")


def test_a_hit_log_without_its_report_is_refused(ws):
    ran = garak(ws, hitlog="fail.hitlog")
    assert ran.code == 1 and "run-report-unreadable" in ran.text
    assert "hit log" in ws.sign(evidence=[ws.root / "out"], expect=2).text


def test_a_report_named_as_a_hit_log_still_counts(ws):
    garak(ws, report="pass.report", hitlog="fail.report")
    assert len(ws.sign("--json", evidence=[ws.root / "out"]).json["evidence"]) == 2


def test_one_report_in_the_folder_finds_its_run(ws):
    run(ws, then='mkdir "$2/sub"; mv "$2/results.json" "$2/sub"')
    assert judged(ws, evidence="out/sub/results.json")[:2] == ("digest", [])
    assert ws.check(ws.root / "out")["binding"] == "unchecked"


@pytest.mark.parametrize("name", ["README.md", "LICENSE", "figure.png", "optimizer.pt"])
def test_a_document_or_training_state_added_later_keeps_the_tie(ws, name):
    run(ws)
    ws.write(f"model/{name}", "Added later.")
    assert judged(ws)[0] == "digest"


@pytest.mark.parametrize(
    "name, content",
    [
        ("model.safetensors", safetensors(b"other")),
        ("config.json", "{}"),
        ("generation_config.json", "{}"),
        ("chat_template.jinja", "{{ messages }}"),
        ("config.json", None),
        ("system_prompt.md", "Answer in French."),
    ],
)
def test_other_weights_or_configuration_break_it(ws, name, content):
    run(ws)
    ws.write(f"model/{name}", content) if content else (ws.model / name).unlink()
    assert judged(ws)[:2] == ("mismatch", ["evidence-for-other-model", "threshold-unmatched"])
    assert name in ws.verify().json["evidence"][0]["reasons"][0]["message"]


def test_an_excluded_checkpoint_keeps_it_and_an_excluded_config_does_not(ws):
    ws.write("model/checkpoint-1/model.safetensors", safetensors(b"early"))
    run(ws)
    assert judged(ws, "--exclude", "checkpoint-*")[0] == "digest"
    assert judged(ws, "--exclude", "config.json")[0] == "mismatch"


def test_a_one_file_model_may_be_renamed(ws):
    run(ws, model=ws.model / "model.safetensors")
    ws.model = (ws.model / "model.safetensors").rename(ws.root / "final.safetensors")
    assert judged(ws)[:2] == ("digest", [])


def test_an_edited_report_is_not_tied(ws):
    run(ws)
    ws.write("out/results.json", results(value=0.99))
    binding, codes, notes = judged(ws)
    assert (binding, codes) == ("declared", ["evidence-not-bound", "result-lost"])
    assert "report-untied" in notes


@pytest.mark.parametrize(
    "then, status, code",
    [
        ("exit 7", 7, "run-failed"),
        ("kill -9 $$", 137, "run-failed"),
        ('echo >> "$3/config.json"', 1, "run-model-changed"),
        (
            'cp "$3/config.json" "$2/.c"; echo > "$3/config.json"; mv "$2/.c" "$3/config.json"',
            1,
            "run-model-changed",
        ),
        ('touch -d 2001-01-01 "$2/results.json"', 1, "run-report-not-new"),
    ],
)
def test_a_spoilt_run_ties_nothing(ws, then, status, code):
    ran = run(ws, then=then)
    assert ran.code == status and code in ran.err
    spoilt = ["evidence-from-failed-run"] * (code != "run-report-not-new")
    assert judged(ws)[:2] == ("declared", [*spoilt, "evidence-not-bound"])


@pytest.mark.parametrize("name", ["results.json", "copy.json"])
def test_a_report_that_was_there_is_not_tied_by_writing_it_again(ws, name):
    ws.write("out/results.json", json.dumps(results(), indent=4))
    ran = run(ws, name=name)
    assert ran.code == 1 and "run-report-not-new" in ran.err
    assert judged(ws)[0] == "declared"


def test_a_command_that_does_nothing_ties_nothing(ws):
    ws.write("out/results.json", results())
    ran = cli("run", ws.model, "--out", ws.root / "out", "--", "true")
    assert ran.code == 1 and "run-no-report" in ran.err
    assert judged(ws)[0] == "declared"


def test_two_runs_share_a_folder(ws):
    assert run(ws).code == run(ws, report=results(value=0.81), name="second.json").code == 0
    assert judged(ws)[1] == []
    (ws.root / "out/second.json").unlink()
    assert judged(ws)[1] == ["result-lost"]


@pytest.mark.parametrize(
    "named, producer, tied",
    [
        ("{model}", "lm-eval", True),
        ("hf/{model}", "inspect-ai", True),
        ("huggingface {model}", "garak", True),
        ("{model}/model.safetensors", "x", True),
        ("/mounted/model/", "lm-eval", True),
        ("our best one", "x", True),
        ("gpt2", "lm-eval", False),
        ("acme/llama-70b", "x", False),
        ("openai/gpt-4", "inspect-ai", False),
        ("{root}/old/model", "x", False),
        ("{model}/checkpoint-1", "x", False),
    ],
)
def test_a_report_that_names_another_model_is_not_tied(ws, named, producer, tied):
    ws.write("old/model/model.safetensors", safetensors(b"old"))
    ws.write("model/checkpoint-1/model.safetensors", safetensors(b"early"))
    report = results(named.format(model=ws.model, root=ws.root), producer=producer)
    ran = run(ws, report=report)
    assert (ran.code, "run-other-model" in ran.err) == (int(not tied), not tied)


def test_lm_evals_subfolder_is_another_model(ws):
    ws.write("model/checkpoint-1/model.safetensors", safetensors(b"early"))
    report = json.loads(corpus("lm-eval/distilgpt2-high.json").read_text())
    report["model_name"] = str(ws.model)
    assert run(ws, report=report).code == 0
    report["config"]["model_args"]["subfolder"] = "checkpoint-1"
    assert "run-other-model" in run(ws, report=report, name="second.json").err


@pytest.mark.parametrize(
    "change",
    [{"system_instruction_sha": "1" * 64}, {"chat_template_sha": "2" * 64}, {"gen_kwargs": "n=1"}],
)
def test_lm_evals_prompting_must_match_the_baselines(ws, change):
    report = json.loads(corpus("lm-eval/distilgpt2-high.json").read_text())
    report["model_name"] = "model"
    ws.sign("--out", ws.root / "before", "--version", "1", evidence=[report])
    (report["config"] if "gen_kwargs" in change else report).update(change)
    ws.sign("--version", "2", evidence=[report])
    policy = 'require = []\n[[evaluation.thresholds]]\nmetric = "acc"\nmax_regression = 0.1'
    ran = ws.verify("--baseline", ws.root / "before", policy=f"min_samples = 10\n{policy}")
    assert ran.codes == ["baseline-incomparable"]


@pytest.mark.parametrize("count, codes", [(100, ["evaluation-incomplete"]), (1000, [])])
def test_only_a_run_as_large_supersedes_one_that_broke_off(ws, count, codes):
    def sized(completed, total):
        report = results()
        report["scores"][0].update(completed=completed, total=total)
        return ws.evidence(report)

    (old,) = ws.sign("--json", evidence=[sized(200, 1000)]).json["evidence"]
    ws.endorse("--evidence", sized(count, count), "--supersedes", old["canonical_sha256"])
    assert ws.verify(policy=POLICY.replace('require_digest = ["evaluation"]', "")).codes == codes


def test_a_served_name_can_be_declared(ws):
    assert run(ws, "--model-name", "prod", report=results("openai/prod")).code == 0
    judged(ws)
    assert ws.verify().json["evidence"][0]["run"]["model_name"] == "prod"


def test_a_report_dated_before_its_run_is_flagged(ws):
    run(ws, report=results(created="2020-01-01T00:00:00Z"))
    judged(ws)
    warnings = ws.verify().json["evidence"][0]["warnings"]
    assert "report-predates-run" in [one["code"] for one in warnings]


def test_logs_samples_and_links_are_passed_over_only_in_a_runs_folder(ws):
    clutter = 'cd "$2"; echo \'{"doc_id": 0, "filtered_resps": []}\' > samples.jsonl; : > empty; '
    assert run(ws, then=clutter + "ln -s gone latest; mkfifo pipe").code == 0
    assert "not-reports" in judged(ws)[2]
    next((ws.root / "out").glob("attest-run-*")).unlink()
    ws.sign("--force", evidence=[ws.root / "out"], expect=2)


def test_an_endorsement_carries_its_run(ws):
    ws.sign(evidence=[])
    run(ws)
    ws.endorse("--evidence", ws.root / "out")
    assert ws.verify(policy=POLICY).code == 0
    (attachment,) = ws.passport.glob("endorsements/*/attachments/*")
    attachment.write_bytes(attachment.read_bytes().replace(b"sh", b"zz"))
    assert ws.verify().code == 3


def test_a_damaged_or_newer_run_file_is_named(ws):
    run(ws)
    (path,) = (ws.root / "out").glob("attest-run-*")
    fields = json.loads(path.read_text())
    path.write_text(json.dumps(fields, indent=1), encoding="utf-16")
    assert judged(ws)[0] == "digest"
    for change, code in (({"later": 1}, "passport-too-new"), ({"files": {}}, "bad-input")):
        path.write_text(json.dumps(fields | change))
        ran = cli("check", ws.root / "out", "--json")
        assert ran.codes == [code] and path.name in ran.out


def test_the_folder_and_the_model_must_lie_apart(ws):
    for out in (ws.model / "out", ws.root):
        assert cli("run", ws.model, "--out", out, "--", "true").code == 2
    assert cli("run", ws.model, "--out", ws.root / "out", "--", "no-such-tool").code == 2


def test_output_and_environment_pass_through_and_secrets_are_not_kept(ws):
    script = 'cat "$1" > "$2/r.json"; echo "$HIDDEN"; cat'
    tool = ["sh", "-c", script, "sh", ws.evidence(results()), ws.root / "out", "--json"]
    ran = spawn(
        *("run", ws.model, "--out", ws.root / "out", "--loaded-elsewhere"),
        *("--", *tool, "--wandb-key", "swordfish99"),
        env={"HIDDEN": "in-environment"},
        input="piped",
    )
    assert (ran.code, ran.out) == (0, "in-environment\npiped")
    kept = next((ws.root / "out").glob("attest-run-*")).read_text()
    assert "--wandb-key" in kept and "swordfish99" not in kept and "in-environment" not in kept


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 143), (signal.SIGUSR1, 0)])
def test_signals_reach_the_command_and_a_stopped_one_ties_nothing(ws, number, status):
    script = 'trap \'cat "$1" > "$2/r.json"; exit 0\' TERM USR1; echo; '
    script += "for n in $(seq 400); do sleep 0.05; done"
    tool = ["sh", "-c", script, "sh", ws.evidence(results()), ws.root / "out"]
    argv = command("run", ws.model, "--out", ws.root / "out", "--loaded-elsewhere", "--", *tool)
    with subprocess.Popen(argv, cwd=ROOT, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(number)
        assert process.wait(30) == status
    assert judged(ws)[0] == ("declared" if status else "digest")


def test_the_context_manager_ties_what_its_block_writes(ws):
    with attest.run(ws.model, out=ws.root / "out") as ran:
        (ran.out / "r.json").write_text(json.dumps(results()))
    assert [path.name for path in ran.reports] == ["r.json"]
    assert judged(ws)[:2] == ("digest", [])


def test_a_block_that_raises_or_trains_on_ties_nothing(ws):
    with pytest.raises(ZeroDivisionError), attest.run(ws.model, out=ws.root / "out"):
        ws.write("out/a.json", results(value=0.6))
        raise ZeroDivisionError
    with pytest.raises(attest.Denied, match="changed"), attest.run(ws.model, out=ws.root / "out"):
        ws.write("out/b.json", results())
        ws.write("model/model.safetensors", safetensors(b"trained"))
    checked = attest.check(ws.root / "out").evidence
    assert [(item.binding, item.verdict) for item in checked] == [("declared", "inconclusive")] * 2
