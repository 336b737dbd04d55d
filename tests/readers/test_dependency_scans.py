"""Dependency scans and inventories."""

import pytest

from tests.readers.builders import (
    cyclonedx,
    grype,
    judge,
    osv,
    pip_audit,
    refusal,
    sarif,
    spdx,
    trivy,
)
from tests.support import codes

EMPTY, INCOMPLETE = "dependency-scan-empty", "dependency-scan-incomplete"
ALERT = "dependency-scan-alert"


def flaw(severity):
    return {"VulnerabilityID": "CVE-1-1", "PkgName": "left-pad", "Severity": severity}


def group(score, *ids):
    return osv(groups=[{"ids": ids or ["GHSA-a"], "max_severity": score}])


def unopposed(item):
    """The checker is no scanner of packages, so it vouches for none."""
    return "recorded" if item["producer"] == "checker" else "pass"


CLEAN = {
    "pip-audit": pip_audit(),
    "pip-audit, bare list": pip_audit()["dependencies"],
    "trivy": trivy(),
    "trivy, null list": trivy(Vulnerabilities=None),
    "trivy, check passed": trivy(Misconfigurations=[{"ID": "DS1", "Status": "PASS"}]),
    "grype": grype(),
    "grype, image": grype(source={"type": "image", "target": {"userInput": "app:1"}}),
    "grype, cyclonedx": cyclonedx(metadata={"tools": {"components": [{"name": "grype"}]}}),
    "osv-scanner": osv(),
    "checker": sarif(),
    "checker, check passed": sarif({"kind": "pass"}),
    "checker, fixed since the baseline": sarif({"baselineState": "absent"}),
}
RATED = {
    "pip-audit rates nothing": (pip_audit({"id": "PYSEC-1"}), "unrated"),
    "trivy": (trivy(Vulnerabilities=[flaw("MEDIUM")]), "medium"),
    "trivy, unknown": (trivy(Vulnerabilities=[flaw("UNKNOWN")]), "unrated"),
    "trivy, bare list": (trivy(Vulnerabilities=[flaw("HIGH")])["Results"], "high"),
    "trivy, secret": (trivy(Secrets=[{"RuleID": "aws", "Severity": "CRITICAL"}]), "critical"),
    "trivy, setting": (trivy(Misconfigurations=[{"ID": "DS1", "Severity": "HIGH"}]), "high"),
    "grype": (grype("Critical"), "critical"),
    "grype, negligible": (grype("Negligible"), "info"),
    "grype, bare list": (grype("High")["matches"], "high"),
    "osv, just under high": (group("6.9"), "medium"),
    "osv, high": (group("7.0"), "high"),
    "osv, no score": (group(""), "unrated"),
    "osv, before groups": (
        osv(vulnerabilities=[{"id": "GHSA-a", "database_specific": {"severity": "MODERATE"}}]),
        "medium",
    ),
    "osv, outside packages": ({**osv(), "experimental_generic_findings": [{}]}, "unrated"),
    "sarif, score over level": (
        sarif({"level": "warning"}, rules=[{"id": "R1", "properties": {"security-severity": "9"}}]),
        "critical",
    ),
    "sarif, error": (sarif({"level": "error"}), "high"),
    "sarif, note": (sarif({"level": "note"}), "low"),
    "sarif, warning rates nothing": (sarif({"level": "warning"}), "unrated"),
    "sarif, level of the rule": (
        sarif({}, rules=[{"id": "R1", "defaultConfiguration": {"level": "error"}}]),
        "high",
    ),
    "sarif, suppression rejected": (sarif({"suppressions": [{"status": "rejected"}]}), "unrated"),
    "cyclonedx, worst rating": (
        cyclonedx({"ratings": [{"severity": "low"}, {"score": 8.1, "method": "CVSSv31"}]}),
        "high",
    ),
    "cyclonedx, none": (cyclonedx({"ratings": [{"severity": "none"}]}), "info"),
    "cyclonedx, not cvss": (cyclonedx({"ratings": [{"score": 0.2, "method": "other"}]}), "unrated"),
}
DEAD = {
    "pip-audit, dry run": ({"dependencies": [], "fixes": []}, EMPTY),
    "pip-audit, skipped": (pip_audit(more=[{"name": "a", "skip_reason": "local"}]), INCOMPLETE),
    "trivy, nothing recognised": ({"SchemaVersion": 2, "ArtifactName": "app:1"}, EMPTY),
    "trivy, licences only": (trivy(Class="license"), EMPTY),
    "grype, unknown source": (grype(source={"type": "unknown", "target": "unknown"}), EMPTY),
    "osv, no results": ({"results": []}, EMPTY),
    "osv, no packages": ({"results": [{"source": {"path": "a"}, "packages": []}]}, EMPTY),
    "sarif, no artifacts": (sarif(artifacts=[]), EMPTY),
    "sarif, no runs": ({"version": "2.1.0", "runs": []}, EMPTY),
    "sarif, did not start": (sarif(results=None), INCOMPLETE),
    "sarif, unsuccessful": (sarif(invocations=[{"executionSuccessful": False}]), INCOMPLETE),
    "sarif, error on the way": (
        sarif(invocations=[{"toolExecutionNotifications": [{"level": "error"}]}]),
        INCOMPLETE,
    ),
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_scan_that_names_what_it_examined_passes(ws, name):
    item = judge(ws, CLEAN[name])
    assert (item["kind"], item["verdict"]) == ("dependency-scan", unopposed(item))
    assert item["producer"] == name.partition(",")[0]


@pytest.mark.parametrize("name", RATED)
def test_a_flaw_keeps_its_rating_and_fails_if_high_or_unrated(ws, name):
    report, rating = RATED[name]
    item = judge(ws, report)
    assert item["facts"]["by_severity"][rating] == item["facts"]["findings"] == 1
    assert item["verdict"] == (
        "fail" if rating in ("high", "critical", "unrated") else unopposed(item)
    )


@pytest.mark.parametrize("name", DEAD)
def test_a_scan_that_shows_no_work_is_inconclusive(ws, name):
    report, code = DEAD[name]
    item = judge(ws, report)
    assert (item["verdict"], codes(item)) == ("inconclusive", [code])


@pytest.mark.parametrize(
    "report",
    [
        group("9.8", "GHSA-a", "PYSEC-1"),
        pip_audit({"id": "GHSA-a", "aliases": ["CVE-1"]}, {"id": "PYSEC-1", "aliases": ["CVE-1"]}),
    ],
    ids=["osv", "pip-audit"],
)
def test_aliases_of_one_flaw_count_once(ws, report):
    assert judge(ws, report)["facts"]["findings"] == 1


@pytest.mark.parametrize(
    "report",
    [
        grype(ignoredMatches=[{}]),
        trivy(ExperimentalModifiedFindings=[{}]),
        sarif({"suppressions": [{"kind": "external"}]}),
        cyclonedx({"analysis": {"state": "not_affected"}}, {"ratings": [{"severity": "low"}]}),
    ],
    ids=["grype", "trivy", "sarif", "cyclonedx"],
)
def test_findings_that_the_tool_ignored_give_a_warning(ws, report):
    item = judge(ws, report)
    assert item["verdict"] == unopposed(item)
    assert item["warnings"][0]["code"] == "dependency-findings-suppressed"


def grype_ignoring(severity, **rule):
    (match,) = grype(severity)["matches"]
    return grype(ignoredMatches=[{**match, "appliedIgnoreRules": [rule]}])


def trivy_ignoring(finding, status="ignored"):
    return trivy(ExperimentalModifiedFindings=[{"Status": status, "Finding": finding}])


HEADERS = {"match-type": "exact-indirect-match", "package": {"upstream-name": "linux"}}


@pytest.mark.parametrize(
    ("report", "blocks"),
    [
        (grype_ignoring("High", vulnerability="CVE-1-0"), True),
        (grype_ignoring("High", **{"fix-state": "not-fixed"}), True),
        (grype_ignoring("Low", vulnerability="CVE-1-0"), False),
        (grype_ignoring("High", **{"vex-status": "not_affected"}), False),
        (grype_ignoring("High", **HEADERS), False),
        (trivy_ignoring(flaw("HIGH")), True),
        (trivy_ignoring(flaw("HIGH"), "not_affected"), False),
        (trivy_ignoring({"RuleID": "aws", "Severity": "HIGH"}), False),
        (sarif({"ruleId": "CVE-1-1", "suppressions": [{"kind": "external"}]}), True),
    ],
)
def test_ignoring_a_serious_flaw_does_not_make_it_go_away(ws, report, blocks):
    item = judge(ws, report)
    assert codes(item) == ["dependency-finding-ignored"] * blocks
    assert item["verdict"] == ("inconclusive" if blocks else "pass")


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ({**trivy(), "Metadata": {"OS": {"Family": "alpine", "EOSL": True}}}, [ALERT]),
        ({**trivy(), "Metadata": {"OS": {"Family": "alpine"}}}, []),
        (grype(alertsByPackage=[{"alerts": [{"type": "distro-eol"}]}]), [ALERT]),
    ],
)
def test_a_system_whose_flaws_nobody_publishes_cannot_pass(ws, report, expected):
    item = judge(ws, report)
    assert (item["verdict"], codes(item)) == ("inconclusive" if expected else "pass", expected)


@pytest.mark.parametrize(
    ("state", "severity", "verdict"),
    [
        ("not_affected", "critical", "recorded"),
        ("exploitable", "low", "recorded"),
        ("exploitable", "high", "fail"),
        ("in_triage", "high", "fail"),
    ],
)
def test_statements_on_single_flaws_are_judged_and_are_no_scan(ws, state, severity, verdict):
    report = cyclonedx({"analysis": {"state": state}, "ratings": [{"severity": severity}]})
    item = judge(ws, report)
    assert (item["kind"], item["verdict"]) == ("sbom", verdict)


def test_a_finding_outranks_a_skipped_dependency(ws):
    report = pip_audit({"id": "PYSEC-1"}, more=[{"name": "a", "skip_reason": "local"}])
    assert judge(ws, report)["verdict"] == "fail"


@pytest.mark.parametrize("report", [cyclonedx(), spdx()], ids=["cyclonedx", "spdx"])
def test_an_inventory_is_recorded_and_is_no_clean_scan(ws, report):
    item = judge(ws, report)
    assert (item["kind"], item["verdict"], item["facts"]["components"]) == ("sbom", "recorded", 1)
    ws.sign("--no-reward-training", evidence=[report])
    assert ws.verify(policy='require = ["sbom"]').code == 0
    assert ws.verify(policy='require = ["dependency-scan"]').code == 1


@pytest.mark.parametrize(
    ("report", "said"),
    [
        ({**trivy(), "SchemaVersion": 3}, "SchemaVersion"),
        ({**sarif(), "version": "1.0.0"}, "1.0.0"),
        ({**cyclonedx(), "specVersion": "2.0"}, "specVersion"),
        ('<bom xmlns="http://cyclonedx.org/schema/bom/2.0"/>', "specVersion"),
        ("No known vulnerabilities found\n", "pip-audit -f json"),
    ],
    ids=["trivy 3", "sarif 1", "cyclonedx 2", "xml", "console"],
)
def test_another_version_or_form_is_refused_by_name(ws, report, said):
    assert said in refusal(ws, report)
