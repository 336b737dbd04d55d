"""What every command promises: exit codes, JSON, and text that stays text."""

import json
import os
import pickle
import pty
import subprocess
import sys

import jsonschema
import pytest

import attest
from attest.cli.main import COMMANDS, main
from scripts.generate import generated
from tests.support import ROOT, cli, command, finding, reliability, reward, scan, spawn

HOSTILE = "\x1b[2J[bold red]<b>{{7*7}}\u202e\nALLOWED"


def on_a_terminal(*args, **env):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
    process = subprocess.Popen(command(*args), cwd=ROOT, env=env, stdout=theirs, stderr=theirs)
    os.close(theirs)
    output = b""
    try:
        while chunk := os.read(ours, 65536):
            output += chunk
    except OSError:  # How Linux says that the other end closed.
        pass
    os.close(ours)
    process.wait()
    return output.decode()


def test_generated_files_have_not_drifted():
    expected = generated()
    stale = [name for name, text in expected.items() if (ROOT / name).read_text("utf-8") != text]
    assert not stale, "run `make generate`"
    assert {f"schemas/{path.name}" for path in (ROOT / "schemas").iterdir()} <= expected.keys()


def matches_schema(document, name):
    jsonschema.validate(document, json.loads((ROOT / f"schemas/{name}.schema.json").read_text()))
    return True


def test_json_output_fits_its_schema_on_success_and_on_failure(ws):
    report = ws.evidence(scan(findings=[finding()]))
    runs = [
        ("verify", ws.verify(), 2),
        ("sign", ws.sign("--json", "--stage", "prod", evidence=[report], expect=1), 1),
        ("sign", ws.sign("--json"), 0),
        ("sign", ws.sign("--json", expect=2), 2),
        ("verify", ws.verify(), 0),
        ("endorse", ws.endorse("--json", "--evidence", report), 0),
        ("verify", ws.verify(), 1),
        ("verify", ws.verify("--no-such-flag"), 2),
        ("show", cli("show", ws.model, "--json"), 0),
        ("diff", cli("diff", ws.model, ws.model, "--json"), 0),
        ("check", cli("check", report, "--json"), 1),
        ("check", cli("check", "--json"), 2),
    ]
    ws.write("model/added", "x")
    for name, ran, code in [*runs, ("verify", ws.verify(), 3)]:
        assert ran.code == code and matches_schema(ran.json, f"{name}-output")
        if name == "verify":
            promised = {
                "decision",
                "stage",
                "model_digest",
                "weights_checked",
                "reasons",
                "evidence",
            }
            assert promised <= ran.json.keys()
            assert ran.json["decision"] == {0: "allowed", 1: "denied"}.get(code, "invalid")


@pytest.mark.parametrize("report", [reward(), reliability(), scan()], ids=lambda r: r["kind"])
def test_reports_and_their_records_fit_the_published_schema(ws, report):
    ws.sign(evidence=[report])
    (record,) = (ws.passport / "records").iterdir()
    assert matches_schema(report, report["kind"])
    assert matches_schema(json.loads(record.read_text()), report["kind"])
    assert ws.check(record)["canonical_sha256"] == record.name


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit) as stop:
        main([name, "--help"])
    assert stop.value.code == 0 and f"attest {name}" in capsys.readouterr().out


@pytest.mark.parametrize("args", [[], ["nonsense"], ["verify", "--stag", "dev"], ["verify", ""]])
def test_wrong_usage_is_exit_2(args):
    ran = cli(*args)
    assert ran.code == 2 and ran.err and not ran.out


def test_an_unexpected_error_allows_nothing_and_shows_no_traceback(ws, monkeypatch, capsys):
    ws.sign()
    monkeypatch.setattr("attest.core.decision.assessing.assess", lambda *args: 1 / 0)
    assert main(["verify", str(ws.model), "--key", str(ws.pub), "--json"]) == 2
    assert json.loads(capsys.readouterr().out)["reasons"][0]["code"] == "internal-error"


def test_sign_records_failing_evidence_but_not_under_a_stage_that_would_deny(ws):
    failing = [reward(real=0), reliability(), scan()]
    assert "reward-no-gain" in ws.sign("--stage", "production", evidence=failing, expect=1).out
    ws.sign("--stage", "prod-eu", expect=2)
    assert not ws.passport.exists()
    assert "FAIL" in ws.sign("--stage", "staging", evidence=failing).out
    assert "--force" in ws.sign(expect=2).err
    ws.sign("--force", "--stage", "production", expect=1)
    assert ws.verify().codes == ["reward-no-gain"]


def test_sign_offs_still_to_come_do_not_stop_signing(ws):
    policy = '[[signers]]\nname = "A"\nkey = "release.pub"\nroles = ["approver"]\n'
    ran = ws.sign("--stage", "prod", policy=policy + "[approvals]\nrequired = 1")
    assert "requires sign-offs" in ran.out


def test_flags_override_the_release_description_and_its_paths_are_its_own(ws):
    ws.write("release/reports/scan.json", scan())
    ws.write("release/reports/.DS_Store", "x")
    ws.write("release/reports/risks.txt", "Risks")
    release = ws.write(
        "release/attest.toml",
        'name = "a"\nversion = "1"\nreward_trained = false\n'
        '[[evidence]]\npath = "reports"\nprovisions = ["15(5)-3"]\n'
        '[[documents]]\npath = "reports/risks.txt"\ntitle = "Risk assessment"\n',
    )
    ws.sign("--release", release, "--version", "2", evidence=[])
    found = ws.verify(policy='require = ["model-scan", "document"]').json
    assert (found["decision"], found["release"]["name"], found["release"]["version"]) == (
        "allowed",
        "a",
        "2",
    )
    assert [(item["kind"], item["provisions"]) for item in found["evidence"]] == [
        ("model-scan", ["15(5)-3"]),
        ("document", []),
    ]
    assert cli("check", ws.root / "release/reports").code == 2


def test_without_the_model_every_output_says_so(ws):
    ws.sign()
    args = ["verify", "--passport", ws.passport, "--key", ws.pub]
    assert "--skip-model" in cli(*args).err
    assert "weights not checked" in cli(*args, "--skip-model").out.splitlines()[0]
    assert cli(*args, "--skip-model", "--json").json["weights_checked"] is False
    assert ws.verify("--skip-model").json["weights_checked"] is False
    assert ws.verify("--skip-model").json["note_codes"] == ["weights-not-checked"]
    assert ws.verify().json["weights_checked"] is True


def test_show_needs_no_key_and_says_unverified(ws):
    ws.sign("--name", "tiny")
    assert cli("show", ws.model).out.startswith("UNVERIFIED  tiny")
    assert cli("show", "--passport", ws.passport, "--json").json["verified"] is False


def test_users_text_stays_text(ws):
    ws.write(f"model/{HOSTILE}.pkl", "x")
    signed = ws.sign("--name", HOSTILE, evidence=[scan(findings=[finding(detail=HOSTILE)])])
    ws.endorse("--sign-off", HOSTILE, "--role", HOSTILE, "--scope", HOSTILE)
    runs = [signed, cli("show", ws.model), cli("verify", ws.model, "--key", ws.pub)]
    ws.write(f"model/{HOSTILE}", "x")
    for ran in (*runs, cli("verify", ws.model, "--key", ws.pub), cli("check", HOSTILE)):
        assert "\\x1b[2J[bold red]<b>{{7*7}}\\u202e\\nALLOWED" in ran.text
        assert "\x1b" not in ran.text and "\nALLOWED" not in ran.text


def test_thousands_of_findings_are_summarised_worst_first(ws):
    findings = [finding("high", detail=str(n)) for n in range(4999)] + [finding("critical")]
    out = cli("check", ws.evidence(scan(findings=findings))).out
    assert len(out.splitlines()) < 25 and "4,992 more" in out
    assert out.index("Critical finding") < out.index("High finding")


def test_colour_and_progress_are_for_terminals_only(ws):
    os.truncate(ws.write("model/big.dat", b"data"), 64 * 2**20)
    ws.sign()
    args = ["verify", ws.model, "--key", ws.pub]
    shown = on_a_terminal(*args)
    assert "Hashing" in shown and "\x1b[1;32mALLOWED" in shown
    assert "\x1b[1;32m" not in on_a_terminal(*args, NO_COLOR="1")
    piped = spawn(*args)
    assert piped.err == "" and "\x1b" not in piped.out


def test_a_closed_pipe_or_a_plain_ascii_terminal_does_not_change_the_exit_code(ws):
    ws.sign("--name", "模型", evidence=[])
    args = ["verify", ws.model, "--key", ws.pub]
    assert spawn(*args, env={"PYTHONIOENCODING": "ascii"}).code == 1
    process = subprocess.Popen(command(*args), cwd=ROOT, stdout=subprocess.PIPE)
    process.stdout.close()
    assert process.wait() == 1


def test_key_mode_verify_loads_nothing_heavy_opens_no_socket_and_writes_nothing(ws):
    ws.sign()
    script = """
import os, sys
def hook(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event.startswith(("socket.", "os.mkdir", "subprocess.")):
        os._exit(77)
sys.addaudithook(hook)
from attest.cli.main import main
status = main(sys.argv[1:])
print(*sys.modules, file=sys.stderr)
sys.exit(status)
"""
    argv = [sys.executable, "-B", "-c", script, "verify", ws.model, "--key", ws.pub]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0
    heavy = ("sigstore", "weasyprint", "jinja2", "rich", "attest.readers", "cryptography.x509")
    assert [name for name in done.stderr.split() if name.startswith(heavy)] == []


def test_the_python_api_returns_only_when_allowed(ws):
    assert attest.check(ws.evidence(reward(real=0))).passed is False
    signed = attest.sign(ws.model, key=ws.key, evidence=ws.evidence(scan()))
    with pytest.raises(attest.Denied, match="--no-reward-training") as denied:
        attest.verify(ws.model, key=ws.pub)
    assert pickle.loads(pickle.dumps(denied.value)).result.model_digest == signed.model_digest
    assert attest.verify(str(ws.model), key=[ws.pub], stage="staging").decision == "allowed"
    with pytest.raises(attest.Denied):
        attest.sign(ws.model, key=ws.key, force=True, stage="production")
    with pytest.raises(attest.InputError):
        attest.verify(ws.model)
    ws.write("model/config.json", "{}")
    with pytest.raises(attest.NotAuthentic, match=r"config\.json"):
        attest.verify(ws.model, key=ws.pub, stage="staging")


def test_the_public_names_load_and_every_error_has_one_root():
    assert all(callable(getattr(attest, name)) for name in attest.__all__)
    errors = (attest.Denied, attest.NotAuthentic, attest.InputError)
    assert all(issubclass(error, attest.AttestError) for error in errors)
