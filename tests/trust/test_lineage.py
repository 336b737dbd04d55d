import shutil

import pytest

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
    assert ws.verify().json["lineage"] == {"parent": parent, "checked": False}
    assert ws.verify("--parent", base).json["lineage"] == {"parent": parent, "checked": True}
    assert ws.verify(policy=f'[revoked]\npassports = ["{parent}"]').codes == ["parent-revoked"]


def test_another_parent_or_none_is_refused(ws, base):
    ws.sign("--force")
    assert ws.verify("--parent", base).codes == ["parent-mismatch"]
    ws.sign("--force", "--parent", base)
    assert ws.verify("--parent", ws.passport, "--stage", "dev").codes == ["parent-mismatch"]


def test_diff_shows_files_metrics_and_verdicts(ws, base):
    sbom = {"kind": "sbom", "version": 1, "format": "x", "components": 1}
    evidence = [reward(random=0.25), reliability(), sbom]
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
    policy = ws.write("p.toml", '[[evaluation.thresholds]]\nmetric = "acc"\nmin = 0.7')
    (change,) = cli("diff", ws.root / "a", ws.model, "--json", "--policy", policy).json["evidence"]
    assert (change["before"], change["after"]) == ("pass", "fail")
    assert change["metrics"] == [{"name": "scores[y acc].value", "before": 0.8, "after": 0.6}]
