"""What `endorse --waive` selects, what `--supersedes` says, and flags that are given twice."""

import pytest

from tests.support import cli, finding, safetensors, scan
from tests.trust.builders import add, key, signed_with, signer

WHY = ("--justification", "Read", "--expires", "2999-01-01")
RISK = signer("risk", "waiver")


def waive(ws, *selectors, more=(), **options):
    flags = [word for one in selectors for word in ("--waive", one)]
    return ws.endorse(*flags, *WHY, *more, key=key(ws, "risk"), **options)


def flawed(ws):
    flaws = [
        {"id": "GHSA-a", "aliases": ["PYSEC-1"], "package": "one", "severity": "critical"},
        {"id": "PYSEC-1", "aliases": ["CVE-2026-1"], "package": "one"},
        {"id": "CVE-2026-11", "package": "two"},
    ]
    ws.write("model/sub/config.json", "{}")
    found = [finding(rule=rule, path="config.json") for rule in "ab"]
    found.append(finding(path="sub/config.json", detail="config.json"))
    signed_with(
        ws, scan(findings=found), {"kind": "dependency-scan", "version": 1, "findings": flaws}
    )


def test_each_selector_waives_its_own_and_is_echoed(ws):
    flawed(ws)
    said = waive(ws, "cve-2026-1", "config.json", "GHSA-a").out
    assert said.count("Waives:") == 3 and "GHSA-a in one" in said
    left = ws.verify(policy=RISK).json["reasons"]
    assert len(left) == 2 and "sub/config.json" in left[0]["message"]
    done = waive(ws, *(one["waiver_id"] for one in left), more=["--json"]).json
    assert len(done["paths"]) == 2 and done["endorsement"] == done["endorsements"][0]
    assert ws.verify(policy=RISK).code == 0


@pytest.mark.parametrize("bad", ["CVE-2026", "scan-finding", "model-scan-1.json", "", "one"])
def test_one_bad_selector_waives_nothing(ws, bad):
    flawed(ws)
    waive(ws, "CVE-2026-11", bad, expect=2)
    assert not (ws.passport / "endorsements").exists()


def scored(value, task="t", **fields):
    score = {"task": task, "metric": "acc", "value": value, "higher_is_better": True}
    return {"kind": "evaluation", "version": 1, "scores": [score | {"completed": 500}], **fields}


def test_a_regression_can_be_waived(ws):
    policy = RISK + '[[evaluation.thresholds]]\nmetric = "acc"\nmax_regression = 0.01\n'
    key(ws, "risk")
    signed_with(ws, scan(), scored(0.9))
    against = ("--baseline", ws.passport.rename(ws.root / "last"))
    ws.write("model/model.safetensors", safetensors(b"newer"))
    signed_with(ws, scan(), scored(0.5))
    (reason,) = ws.verify(*against, policy=policy).json["reasons"]
    assert "--baseline" in waive(ws, reason["waiver_id"], policy=policy, expect=2).err
    waive(ws, reason["waiver_id"], more=against, policy=policy)
    assert ws.verify(*against, policy=policy).code == 0


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (scored(0.9, problems=["Cut."]), scored(0.8), None),
        (scored(0.9, problems=["Cut."]), scored(0.8, "other"), "is not retired"),
        (scored(0.9, problems=["Cut."]), scored(0.1), "is no pass"),
        (scored(0.1), scored(0.8), "until it is waived"),
        (scored(0.9), scored(0.8), "Nothing stands against it"),
    ],
)
def test_superseding_says_at_once_if_it_retires_nothing(ws, old, new, said):
    policy = '[[evaluation.thresholds]]\nmetric = "acc"\nmin = 0.5\n'
    _, digest = signed_with(ws, scan(), old)
    out = add(ws, new, "--supersedes", digest, policy=policy).out
    assert said in out if said else "not retired" not in out


@pytest.mark.parametrize(
    "words",
    [
        "sign m --key a --key b",
        "verify m --at a --at=b",
        "endorse m --expires a --expires b",
        "plan init --out a --out b",
        "run m --out a --out b -- true",
    ],
)
def test_no_flag_drops_a_repeat(words):
    ran = cli(*words.split())
    assert ran.code == 2 and "given twice" in ran.err


def test_the_same_value_twice_is_no_conflict_and_a_tool_s_flags_are_not_ours(ws):
    ws.sign("--name", "a", "--name", "a")
    ran = cli("run", ws.root / "absent", "--out", ws.root / "o", "--", "true", "--json")
    assert (ran.code, ran.out) == (2, "")
