import pytest

from attest.core.evidence.policy import Policy, in_full
from attest.disk.settings import load_policy
from tests.support import cli, finding, reliability, reward, scan

EVERY_KEY = """
require = ["model-scan"]
allow_exclusions = [".venv"]
accept_backends = ["mockllm"]
[stages]
protected = ["live"]
open = ["lab"]
[reward-validity]
min_validity = 1
tolerance = 0.05
[verifier-reliability]
min_overall = 0.95
[model-scan]
fail_at = "Medium"
[dependency-scan]
fail_at = "low"
[[evaluation.thresholds]]
task = "*"
metric = "acc*"
min = 0.7
[adversarial-test]
min_pass_rate = 0.9
"""


def test_every_key_of_the_contract_is_read(ws):
    policy = load_policy(ws.write("p.toml", EVERY_KEY)).policy
    assert policy.reward_validity.min_validity == 1 and policy.model_scan.fail_at == "medium"
    assert policy.evaluation.thresholds[0].min == 0.7 and policy.stages.open == ("lab",)


def test_init_writes_the_defaults_and_never_overwrites(ws):
    assert cli("init", ws.root / "new").code == 0
    assert in_full(load_policy(ws.root / "new/policy.toml").policy) == in_full(Policy())
    ws.sign("--release", ws.root / "new/attest.toml")
    ws.write("new/policy.toml", "# mine")
    assert cli("init", ws.root / "new").code == 2
    (ws.root / "new/attest.toml").unlink()
    assert cli("init", ws.root / "new").code == 0
    assert (ws.root / "new/policy.toml").read_text() == "# mine"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[reward-validity]\nmin_validty = 0.9", "'min_validity'"),
        ("[reward_validity]\nmin_validity = 0.9", "'reward-validity'"),
        ("requires = []", "'require'"),
        ("[stages]\nrequire = []", "at the top"),
        ("tolerance = 0.2", "under [reward-validity]"),
        ('[[evaluation.thresholds]]\nmetric = "a"\nmin = 1\nmaxx = 2', "'max'"),
        ('[[evaluation.thresholds]]\nmetric = "a"', "min or max"),
        ('[[evaluation.thresholds]]\nmetric = "a"\nmin = nan', "finite"),
        ('[[evaluation.thresholds]]\nmetric = "a"\nmin = 2\nmax = 1', "nothing could pass"),
        ("[reward-validity]\nmin_validity = 80", "less than or equal to 1"),
        ("[reward-validity]\nmin_validity = nan", "min_validity"),
        ("[reward-validity]\ntolerance = -1", "tolerance"),
        ("[reward-validity]\nmin_validity = true", "number"),
        ('[model-scan]\nfail_at = "severe"', "critical"),
        ('require = ["modelscan"]', "model-scan"),
        ('require = "model-scan"', "require"),
        ('[stages]\nopen = ["Prod"]', "both protected and open"),
        ("require = [\u201cmodel-scan\u201d]", "curly quotes"),
        ("require = []\nrequire = []", "line 2"),
        ('[[signers]]\nname = "A"\nroles = ["release"]\nidentity = "a@example.org"', "issuer"),
        ('[[signers]]\nname = "A"\nroles = ["boss"]\nkey = "a.pub"', "approver"),
        ('[suppliers]\nevaluation = ["Lab"]', "not in [[signers]]"),
        ("[approvals]\nrequired = 1", "role approver"),
        ('[revoked]\npassports = ["abc"]', "64"),
    ],
)
def test_a_wrong_policy_is_refused_with_the_fix(ws, text, said):
    ran = cli("check", ws.evidence(reward()), "--policy", ws.write("p.toml", text))
    assert ran.code == 2 and "p.toml" in ran.err and said in ran.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_settings_read_the_same_however_they_were_saved(ws, encoding):
    def saved(name, text):
        return ws.write(name, text.replace("\n", "\r\n").encode(encoding))

    clean = load_policy(ws.write("clean.toml", EVERY_KEY)).policy
    assert load_policy(saved("POLICY.TOML", EVERY_KEY)).policy == clean
    ws.write("reports/scan.json", scan())
    release = saved("attest.toml", "name = 'Modèle'\n[[evidence]]\npath = 'reports\\scan.json'\n")
    signed = ws.sign("--release", release, "--json", evidence=[]).json
    assert (signed["release"]["name"], len(signed["evidence"])) == ("Modèle", 1)


@pytest.mark.parametrize(
    ("stage", "code"),
    [("production", 1), ("PROD", 1), ("Release", 1), ("Staging", 0), ("prod-eu", 2), ("", 2)],
)
def test_stages_ignore_case_and_an_unknown_one_cannot_slip_through(ws, stage, code):
    ws.sign(evidence=[])
    assert ws.verify("--stage", stage).code == code


def test_a_stage_that_is_open_by_default_can_be_protected(ws):
    ws.sign(evidence=[])
    assert ws.verify("--stage", "staging", policy='[stages]\nprotected = ["staging"]').code == 1


def test_all_missing_kinds_are_listed_and_the_flag_is_mentioned(ws):
    ws.sign(evidence=[])
    reasons = ws.verify().json["reasons"]
    assert [r["subject"] for r in reasons] == [
        "model-scan",
        "reward-validity",
        "verifier-reliability",
    ]
    assert "--no-reward-training" in reasons[1]["message"]


def test_the_signers_declaration_is_shown_and_an_explicit_require_overrides_it(ws):
    ws.sign("--no-reward-training", evidence=[scan()])
    ran = cli("verify", ws.model, "--key", ws.pub)
    assert ran.code == 0 and "signer declared" in ran.out
    assert ws.verify(policy='require = ["reward-validity"]').codes == ["evidence-missing"]


def test_evidence_that_nobody_required_still_denies(ws):
    ws.sign("--no-reward-training", evidence=[scan(), reward(real=0)])
    assert ws.verify(policy="require = []").codes == ["reward-no-gain"]


def test_one_pass_does_not_outweigh_a_failure_of_the_same_kind(ws):
    ws.sign(evidence=[reward(), reliability(), scan(), scan(findings=[finding()])])
    assert ws.verify().codes == ["scan-finding"]


def test_a_score_with_no_threshold_satisfies_nothing_but_an_inventory_does(ws):
    score = {"task": "sums", "metric": "acc", "value": 0.9, "completed": 200}
    evaluation = {"kind": "evaluation", "version": 1, "scores": [score]}
    ws.sign(evidence=[evaluation, {"kind": "sbom", "version": 1, "format": "x", "components": 1}])
    assert ws.verify(policy='require = ["sbom"]').code == 0
    assert ws.verify(policy='require = ["evaluation"]').codes == ["evidence-missing"]
    threshold = '\n[[evaluation.thresholds]]\nmetric = "acc"\nmin = 0.8'
    assert ws.verify(policy='require = ["evaluation"]' + threshold).code == 0


def test_a_threshold_denies_a_passport_with_no_evaluation_at_all(ws):
    ws.sign()
    policy = '[[evaluation.thresholds]]\nmetric = "acc"\nmin = 0.8'
    assert ws.verify(policy=policy).codes == ["threshold-unmatched"]


def test_a_policy_or_key_in_the_model_or_the_working_folder_is_never_used(ws, monkeypatch):
    ws.write("model/policy.toml", "require = []")
    ws.write("model/release.pub", ws.pub.read_bytes())
    ws.sign(evidence=[])
    monkeypatch.chdir(ws.model)
    assert (ws.verify().code, ws.verify("--policy", "builtin").code) == (2, 1)
    assert cli("verify", ".", "--policy", "builtin").code == 2


@pytest.mark.parametrize("flag", ["--policy", "--release"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "is empty"), ("\ufeff\r\n", "is empty"), ("name =\u00a0'x'", "no-break spaces")],
)
def test_an_empty_or_pasted_settings_file_is_refused_with_its_cause(ws, flag, text, cause):
    ran = ws.sign(flag, ws.write("settings.toml", text), expect=2)
    assert "settings.toml" in ran.err and cause in ran.err and not ws.passport.exists()


def test_a_policy_of_comments_alone_gives_the_defaults(ws):
    ws.sign()
    assert ws.verify(policy="# The defaults will do.\n").code == 0
