"""A flaw in a package is retired by a later scan that holds the package at another version."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.readers.builders import grype, trivy
from tests.support import corpus
from tests.trust.builders import add, signed_with, standings

POLICY = 'require = ["dependency-scan"]'


def audit(*packages):
    listed = [{"name": name, "version": version, "vulns": []} for name, version in packages]
    return {"dependencies": listed, "fixes": []}


def image(*versions, flaws=(), target="serve:2 (debian 12)", **fields):
    """Trivy's report on an image with zlib. A version and a revision are joined by a hyphen."""
    parts = (version.partition("-") for version in versions)
    listed = [{"Name": "zlib", "Version": number, "Release": own} for number, _, own in parts]
    found = [
        {"VulnerabilityID": name, "PkgName": "zlib", "InstalledVersion": versions[0], "Severity": s}
        for name, s in flaws
    ]
    return {**trivy(Target=target, Packages=listed, Vulnerabilities=found), **fields}


FLAWED = image("1.2-1", flaws=[("CVE-1-1", "HIGH")], target="serve:1 (debian 11)")


def after(ws, first, later):
    (digest,) = signed_with(ws, first)
    add(ws, later, "--supersedes", digest)
    return ws.verify(policy=POLICY)


def test_an_upgrade_is_allowed_and_both_scans_stay_listed(ws):
    upgraded = audit(("PyYAML", "6.0.2"), ("jinja2", "3.1.6"), ("six", "1.16.0"))
    ran = after(ws, corpus("pip-audit/vulnerable.json"), upgraded)
    assert (ran.code, standings(ran)) == (0, ["superseded", "counted"])
    assert [item["verdict"] for item in ran.json["evidence"]] == ["fail", "pass"]


@pytest.mark.parametrize("jinja", [(), (("jinja2", "2.10.0"),), (("jinja2", "2.10+mine"),)])
def test_a_package_that_is_left_out_or_unchanged_keeps_its_flaws(ws, jinja):
    ran = after(ws, corpus("pip-audit/vulnerable.json"), audit(("pyyaml", "6.0.2"), *jinja))
    assert ran.codes == ["dependency-finding"]
    assert all("jinja2" in reason["subject"] for reason in ran.json["reasons"])


@pytest.mark.parametrize(
    ("later", "code"),
    [
        pytest.param(image("1.3-1"), 0, id="new version"),
        pytest.param(image("1.2-1+deb12u1"), 0, id="new revision"),
        pytest.param(image("1.2-1"), 1, id="same version"),
        pytest.param(image("1.2"), 1, id="revision not given"),
        pytest.param(image("1.3-1", "1.2-1"), 1, id="both versions"),
        pytest.param(image("1.3-1", flaws=[("CVE-1-1", "LOW")]), 1, id="found again"),
        pytest.param(image("1.3-1", flaws=[("CVE-1-2", "HIGH")]), 1, id="no pass"),
        pytest.param(image("1.3-1", target="train:2 (debian 12)"), 1, id="another image"),
        pytest.param(image("1.1-1", CreatedAt="2025-01-01T00:00:00Z"), 1, id="an older scan"),
        pytest.param(grype(source={"target": "serve:2"}), 1, id="no list"),
    ],
)
def test_only_the_same_image_with_another_version_retires_a_flaw(ws, later, code):
    ran = after(ws, FLAWED, later)
    assert (ran.code, "CVE-1-1" in str(ran.json["reasons"])) == (code, bool(code))


def test_a_supported_system_supersedes_one_past_its_end_of_life(ws):
    ended = image("1.2-1", target="serve:1 (debian 9)", Metadata={"OS": {"EOSL": True}})
    assert after(ws, ended, image("1.3-1")).code == 0


@pytest.mark.parametrize(("version", "code"), [("1.2-1", 1), ("1.3-1", 0)])
def test_an_ignored_flaw_is_not_retired_by_a_scan_that_hides_it(ws, version, code):
    ignoring = image("1.2-1")
    (flaw,) = FLAWED["Results"][0]["Vulnerabilities"]
    ignoring["Results"][0]["ExperimentalModifiedFindings"] = [{"Finding": flaw}]
    assert after(ws, ignoring, image(version)).code == code


@pytest.mark.parametrize(
    ("report", "name"),
    [
        (image("1.2-1", Metadata={"OS": {"EOSL": True}}), "dependency-scan-alert"),
        (grype(ignoredMatches=grype("High")["matches"]), "dependency-finding-ignored"),
    ],
)
def test_a_waiver_admits_what_cannot_be_upgraded(ws, report, name):
    policy = POLICY + '\n[[signers]]\nname = "risk"\nroles = ["waiver"]\nkey = "release.pub"\n'
    ends = (datetime.now(UTC) + timedelta(days=9)).strftime("%Y-%m-%d")
    signed_with(ws, report)
    assert ws.verify(policy=POLICY).code == 1
    ws.endorse("--waive", name, "--justification=Not reachable", "--expires", ends, policy=policy)
    assert ws.verify(policy=policy).code == 0
