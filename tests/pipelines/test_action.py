import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from attest.signing import key_file
from tests.pipelines.runner import ACTION, run_action
from tests.signing.bundles import statement
from tests.signing.standins_sigstore import token
from tests.support import ROOT, cli, finding, reliability, reward, scan, tool

WORKFLOW = ROOT / "examples/pipelines/release.yml"
HOSTILE = "--skip-model * $(touch ran) `touch ran` \"; touch ran; \" '; touch ran; ' ${HOME} \\"
SWITCHES = (
    "sigstore",
    "no-reward-training",
    "scan",
    "oms",
    "force",
    "allow-withheld",
    "allow-missing",
)
LISTS = ("evidence", "exclude", "identity", "issuer", "tsa-root", "only")


def verify(ws, **inputs):
    inputs = {"model": "model", "public_key": "release.pub", **inputs}
    return run_action(ws.root, command="verify", **inputs)


def result(job):
    return json.loads(Path(job.outputs["result"]).read_text())


@pytest.fixture
def recorder(ws):
    """Stands in for Python, and for the one in any venv that it makes. It only notes its calls."""
    script = f"""#!/bin/sh
printf '%s\\0' "$@" '(end)' >>'{ws.root}/calls'
if [ "$3" = venv ]; then mkdir -p "$4/bin" && cp "$0" "$4/bin/python"; fi
"""
    path = ws.write("odd $(touch ran) python", script)
    path.chmod(0o755)
    return path


def calls(ws):
    return [one.split("\0") for one in (ws.root / "calls").read_text().split("\0(end)\0")[:-1]]


def test_it_signs_with_a_secret_and_verifies_with_a_receipt(ws, tsa):
    key, public, _ = key_file.generate(ws.root / "locked", "pass word")
    secret = {"signing_key": key.read_text().strip(), "key_password": "pass word"}
    reports = [ws.write("my scan.json", scan()), ws.evidence(reward()), ws.evidence(reliability())]
    signed = run_action(
        ws.root,
        command="sign",
        model="model",
        passport="papers",
        evidence="".join(f"  {path}\r\n\n" for path in reports),
        tsa=tsa.url,
        stage="production",
        **secret,
    )
    assert (signed.code, signed.outputs["decision"]) == (0, "signed"), signed.log
    assert signed.summary.startswith("### attest sign: signed") and "my scan.json" in signed.summary

    both = f"{ws.pub}\n{public}"
    job = verify(
        ws, passport="papers", public_key=both, tsa_root=tsa.root, receipt="r.json", **secret
    )
    assert (job.code, job.outputs["decision"]) == (0, "allowed"), job.log
    assert "ALLOWED" in job.log and "(proven)" in job.summary
    assert statement(ws.root / "r.json")["predicate"]["verificationResult"] == "PASSED"
    for name in ("model", "passport"):
        digest = result(job)[f"{name}_digest"]
        assert job.outputs[f"{name}-digest"] == signed.outputs[f"{name}-digest"] == digest
    for done in (signed, job):
        left = "".join(path.read_text() for path in done.temp.rglob("*") if path.is_file())
        assert key.read_text().splitlines()[1] not in left + done.log


def test_a_denial_and_a_changed_file_fail_the_step_and_say_why(ws):
    ws.sign(evidence=[reward(), reliability(), scan(findings=[finding()])])
    job = verify(ws)
    assert (job.code, job.outputs["decision"]) == (1, "denied")
    assert "dangerous-import" in job.summary
    ws.write("model/config.json", "{}")
    job = verify(ws, stage="dev")
    assert (job.code, job.outputs["decision"], job.outputs["model-digest"]) == (3, "invalid", "")
    assert "config.json" in job.summary


def test_an_expected_digest_stops_another_release(ws):
    digest = ws.sign("--json").json["model_digest"]
    assert verify(ws, expect_digest=digest, allow_missing=True).code == 0
    job = verify(ws, expect_digest="0" * 64)
    assert job.code == 3 and "digest-unexpected" in job.summary


def test_a_stage_that_would_deny_stops_the_signing(ws):
    job = run_action(ws.root, command="sign", model="model", signing_key=ws.key, stage="prod")
    assert (job.code, job.outputs["decision"]) == (1, "denied")
    assert "reward-validity" in job.summary and not ws.passport.exists()


def test_no_script_holds_an_expression_and_every_input_is_used():
    steps = ACTION["runs"]["steps"]
    assert not any("${{" in step["run"] for step in steps)
    for name in ACTION["inputs"]:
        variable = "INPUT_" + name.upper().replace("-", "_")
        assert any(
            step["env"].get(variable) == f"${{{{ inputs.{name} }}}}"
            and f'"${variable}"' in step["run"]
            for step in steps
        ), name


@pytest.mark.parametrize("command", ["sign", "verify", "pull"])
def test_each_hostile_input_reaches_attest_as_one_value_of_its_own_flag(ws, recorder, command):
    flags = {name: name for name in ACTION["inputs"]}
    for name in ("command", "model", "folder", "python", "install", "key-password", *SWITCHES):
        del flags[name]
    if command == "sign":
        flags |= {"signing-key": "key", "passport": "out"}
        del flags["public-key"]
    else:
        flags |= {"signing-key": "receipt-key", "public-key": "key"}
    inputs = {name: f"{HOSTILE}{name}\n--force" for name in flags}
    inputs |= {"model": HOSTILE, "folder": HOSTILE, "key-password": HOSTILE}
    inputs |= dict.fromkeys(SWITCHES, True)
    run_action(ws.root, command=command, python=recorder, **inputs)

    expected = [f"--{name}" for name in SWITCHES]
    for name, flag in flags.items():
        values = inputs[name].split("\n") if name in (*LISTS, "public-key") else [inputs[name]]
        expected += [f"--{flag}={value}" for value in values]
    call = calls(ws)[0]
    assert call[:7] == ["-I", "-m", "attest", command, *[f"./{HOSTILE}"] * 2, "--json"]
    assert sorted(call[7:]) == sorted(expected)
    assert not (ws.root / "ran").exists()


def test_hostile_text_stays_text_in_the_log_the_summary_and_the_outputs(ws):
    name = f"{HOSTILE}\n::error::x\r##[error]x\ndecision=allowed\n```\n<h1>é</h1>\n# Allowed"
    ws.model = ws.model.rename(ws.root / "--help")
    # Python would import these from the workspace if it were allowed to.
    for module in ("attest", "json", "textwrap"):
        ws.write(f"{module}.py", "open('ran', 'w')")
    signed = run_action(ws.root, command="sign", model="--help", signing_key=ws.key, name=name)
    assert signed.code == 0 and result(signed)["release"]["name"] == name
    job = verify(ws, model="--help")
    assert (job.code, job.outputs["decision"]) == (1, "denied")
    for done in (signed, job):
        heading, *rest = done.summary.splitlines()
        assert re.fullmatch("### attest [a-z]+: [a-z]+", heading) and "<h1>é" in done.summary
        assert all(line.startswith("    ") for line in rest if line)
        assert "##[error]" in done.log and not done.obeyed
    assert not (ws.root / "ran").exists()


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"command": "show"}, "not sign, verify or pull"),
        ({"command": HOSTILE}, "not sign, verify or pull"),
        ({"model": ""}, "model is empty"),
        ({"policy": ""}, "policy is empty"),
        ({"expect_digest": ""}, "expect-digest is empty"),
        ({"install": HOSTILE}, "install is neither"),
        ({"allow_withheld": HOSTILE}, "allow-withheld is neither"),
        ({"command": "sign"}, "not public-key"),
        ({"public_key": "-----BEGIN PRIVATE KEY-----\nhunter2"}, "takes files"),
        ({"name": "expected"}, "unrecognized arguments: --name"),
        ({"folder": "pulled"}, "unrecognized arguments: pulled"),
    ],
)
def test_an_input_that_cannot_be_honoured_fails_the_step(ws, inputs, cause):
    ws.sign()
    job = run_action(
        ws.root, **{"command": "verify", "model": "model", "public_key": ws.pub, **inputs}
    )
    assert job.code == 2 and cause in job.log
    assert "hunter2" not in job.log and not (ws.root / "ran").exists()


@pytest.mark.parametrize(
    ("inputs", "extras"),
    [
        ({}, "[scan]"),
        ({"signing_key": "pkcs11:token=a"}, "[scan,pkcs11]"),
        ({"signing_key": "hashivault://release"}, "[scan,stores]"),
        ({"baseline": "models:/tiny@champion"}, "[scan,stores]"),
        ({"baseline": "none", "passport": "papers/1"}, "[scan]"),
    ],
)
def test_it_installs_itself_from_its_own_path_with_the_extras_needed(ws, recorder, inputs, extras):
    job = run_action(ws.root, command="sign", model="m", install=True, python=recorder, **inputs)
    venv, pip, attest, _ = calls(ws)
    assert venv == ["-I", "-m", "venv", str(job.temp / "attest-venv")]
    assert (pip[:4], pip[-1]) == (["-I", "-m", "pip", "install"], f"{ROOT}{extras}")
    assert pip[pip.index("--constraint") + 1] == str(ROOT / "constraints.txt")
    assert attest[:4] == ["-I", "-m", "attest", "sign"] and not (ws.root / "ran").exists()


def test_actionlint_passes_the_example_and_checks_it_against_the_action(tmp_path):
    action, workflows = tmp_path / ".github/actions/attest", tmp_path / ".github/workflows"
    for folder in (action, workflows, tmp_path / ".git"):
        folder.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", action)

    def lint(text):
        (workflows / "release.yml").write_text(text)
        return subprocess.run([tool("actionlint")], cwd=tmp_path, capture_output=True, text=True)

    done = lint(WORKFLOW.read_text())
    assert done.returncode == 0, done.stdout + done.stderr
    assert (
        '"polcy" is not defined' in lint(WORKFLOW.read_text().replace("policy:", "polcy:")).stdout
    )


def test_the_example_workflow_signs_as_itself_and_then_trusts_only_main(ws, sigstore):
    text = WORKFLOW.read_text()
    contexts = {"github.sha": "abc123", "github.repository": "example/models"}
    for name, value in {**contexts, "secrets.RECEIPT_KEY": str(ws.key)}.items():
        text = text.replace(f"${{{{ {name} }}}}", value)
    signing, verifying = (
        step["with"]
        for job in yaml.safe_load(text)["jobs"].values()
        for step in job["steps"]
        if step.get("uses", "").endswith("/attest")
    )
    ws.write("attest.toml", 'name = "tiny"\nreward_trained = false\n')
    ws.write("policy.toml", "require_timestamp = true\n")
    ws.write("out/reports/scan.json", scan())
    shutil.move(ws.model, ws.root / "out/model")
    env = {"GITHUB_ACTIONS": "true", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "runner"}
    env["ACTIONS_ID_TOKEN_REQUEST_URL"] = sigstore.issuer.url + "/runner"
    sigstore.issuer.tokens.append(token(verifying["identity"], verifying["issuer"]))

    # The scanners have tests of their own, and are slow to start.
    job = run_action(ws.root, env, **{**signing, "scan": False}, trust_config=sigstore.config)
    assert job.code == 0 and "transparency log" in job.log, job.log
    shutil.move(ws.root / "out/model", ws.model)
    job = run_action(ws.root, **verifying, trusted_root=sigstore.root)
    assert job.code == 0 and "tiny abc123" in job.summary, job.log

    branch = verifying["identity"].replace("/main", "/topic")
    flags = sigstore.signing(branch, verifying["issuer"])
    assert cli("sign", ws.model, "--force", *flags).code == 0
    assert run_action(ws.root, **verifying, trusted_root=sigstore.root).code == 3
