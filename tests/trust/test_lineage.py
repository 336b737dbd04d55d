import shutil

import pytest

import attest
from tests.passport.forge import statement
from tests.support import cli, finding, reliability, reward, scan


@pytest.fixture
def base(ws):
    """A signed base model, with the workspace's model changed into its child."""
    ws.write("model/old.txt", "x")
    ws.sign("--version", "1")
    base = shutil.copytree(ws.model, ws.root / "base")
    (ws.model / "old.txt").rename(ws.model / "new.txt")
    ws.write("model/config.json", "{}")
    return base


def test_the_link_to_a_parent_is_recorded_and_can_be_checked(ws, base):
    ws.key, ws.pub = ws.keypair("child")
    ws.sign("--force", "--parent", base / "passport")
    parent = cli("show", base, "--json").json["passport_digest"]

    def link(*flags):
        lineage = ws.verify(*flags).json["lineage"]
        return lineage["parent"], lineage["checked"], "files_checked" in lineage

    assert link() == (parent, False, False)
    assert link("--parent", base / "passport") == (parent, True, False)
    assert link("--parent", base) == (parent, True, True)
    assert ws.verify(policy=f'[revoked]\npassports = ["{parent}"]').codes == ["parent-revoked"]


def test_signing_again_keeps_the_parent(ws, base):
    first = ws.sign("--force", "--parent", base, "--json").json["lineage"]
    assert ws.sign("--force", "--json").json["lineage"] == first


def test_diff_shows_files_metrics_and_verdicts(ws, base):
    sbom = {"kind": "sbom", "version": 1, "format": "x", "components": 1}
    evidence = [reward(random=0.25), reliability(), sbom]
    shutil.rmtree(ws.passport)
    ws.sign("--force", "--version", "2", "--parent", base, evidence=evidence)
    found = cli("diff", base, ws.passport, "--json").json
    assert found["files"] == {
        "added": ["new.txt"],
        "removed": ["old.txt"],
        "changed": ["config.json"],
        "unchanged": 1,
    }
    assert found["b_descends_from_a"] and found["verified"] is False
    assert found["release"] == [{"name": "version", "before": "1", "after": "2"}]
    assert [(e["kind"], e["before"], e["after"]) for e in found["evidence"]] == [
        ("reward-validity", "pass", "fail"),
        ("model-scan", "pass", None),
        ("sbom", None, "recorded"),
    ]
    shown = cli("diff", base, ws.model).out
    assert "validity: 0.966667 -> 0.166667" in shown and "UNVERIFIED" in shown


def test_diff_pairs_scores_by_name_and_judges_both_sides_under_one_policy(ws):
    def evaluation(**values):
        scores = [{"task": task, "metric": "acc", "value": v} for task, v in values.items()]
        return {"kind": "evaluation", "version": 1, "scores": scores}

    ws.sign("--out", ws.root / "a", evidence=[evaluation(x=0.9, y=0.8), scan(findings=[finding()])])
    ws.sign(evidence=[evaluation(y=0.6, x=0.9), scan(findings=[finding()])])
    policy = ws.write(
        "p.toml", '[[evaluation.thresholds]]\nmetric = "acc"\nmin = 0.7\nmin_samples = 1'
    )
    (change,) = cli("diff", ws.root / "a", ws.model, "--json", "--policy", policy).json["evidence"]
    assert (change["before"], change["after"]) == ("pass", "fail")
    assert change["metrics"] == [{"name": "scores[y acc].value", "before": 0.8, "after": 0.6}]


@pytest.mark.parametrize("by", ["model_digest", "passport_digest", "key"])
def test_a_revoked_ancestor_denies_every_descendant(ws, base, by):
    shown = cli("show", base, "--json").json
    revoked = f'keys = ["{ws.pub}"]' if by == "key" else f'passports = ["{shown.get(by)}"]'
    for generation in ("child", "grandchild"):
        ws.key, ws.pub = ws.keypair(generation)
        ws.write("model/config.json", {"generation": generation})
        ws.sign("--force", "--parent", base)
        assert ws.verify(policy=f"[revoked]\n{revoked}").codes == ["parent-revoked"]
        assert ws.verify(policy=f'[revoked]\npassports = ["{"0" * 64}"]').code == 0
        base = shutil.copytree(ws.model, ws.root / generation)


def test_a_passport_that_lists_no_ancestors_is_checked_through_its_parent(ws, base, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("attest.core.decision.case.Case.lineage", lambda case: ())
        ws.sign("--force", "--parent", base)
    policy = f'[revoked]\npassports = ["{cli("show", base, "--json").json["model_digest"]}"]'
    assert "parent-unchecked" in ws.verify(policy=policy).json["note_codes"]
    assert ws.verify("--parent", base, policy=policy).codes == ["parent-revoked"]


def test_a_baseline_needs_the_same_trust_and_no_weights(ws, base):
    ws.sign("--force", evidence=[reward(real=0.31), reliability(), scan()])
    (base / "model.safetensors").unlink()
    digest = cli("show", base, "--json").json["passport_digest"]
    for given in (base, base / "passport"):
        assert ws.verify("--baseline", given).json["baseline"] == digest
    assert ws.verify("--baseline", base, policy=f'[revoked]\npassports = ["{digest}"]').code == 3
    ws.key, ws.pub = ws.keypair("other")
    ws.sign("--force", "--stage", "production", "--baseline", base, expect=3)
    ws.sign("--force")
    ran = ws.verify("--baseline", base)
    assert ran.code == 3 and "The baseline" in ran.json["reasons"][0]["message"]


def test_a_first_release_is_declared_and_a_missing_baseline_is_an_error(ws):
    ws.sign()
    assert "first release" in cli("verify", ws.model, "--key", ws.pub, "--baseline", "none").out
    (ws.root / "empty").mkdir()
    for given in ("", ws.root / "gone", ws.root / "empty"):
        assert ws.verify("--baseline", given).code == 2


def test_ancestors_are_a_field_and_the_tool_is_only_the_tool(ws, base):
    ws.sign("--force", "--parent", base)
    predicate = statement(ws.passport)["predicate"]
    assert predicate["tool"] == f"attest {attest.__version__}"
    assert cli("show", base, "--json").json["model_digest"] in predicate["ancestors"]
