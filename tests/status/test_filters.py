"""A filter leaves out only the releases whose evidence says no."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from attest.core.common.packages import Package
from attest.core.evidence.registry import KINDS
from attest.readers.inventory import read_inventory
from attest.readers.report_file import ReportFile
from tests.readers import builders
from tests.status.releases import CLEAN, VULNERABLE, tamper
from tests.support import ROOT, corpus

FIXTURES = ROOT / "tests/readers/fixtures/cyclonedx"
SBOM = FIXTURES / "requirements.cdx.json"  # numpy 2.1.0 and requests 2.32.3
WAIVERS = '[[signers]]\nname = "risk"\nroles = ["waiver"]\nkey = "release.pub"\n'


def in_days(days):
    return (datetime.now(UTC) + timedelta(days=days)).strftime("%Y-%m-%d")


def native(**fields):
    return {"kind": "dependency-scan", "version": 1, "sources": ["uv.lock"], **fields}


def sbom(*components):
    listed = [{"type": "library", **one} for one in components]
    return {"bomFormat": "CycloneDX", "specVersion": "1.5", "components": listed}


def test_a_package_is_found_in_scans_and_in_bills_of_materials(fleet):
    fleet.add("clean", CLEAN)
    fleet.add("vulnerable", VULNERABLE)
    fleet.add("json", SBOM)
    fleet.add("xml", FIXTURES / "requirements.cdx.xml")

    def having(*packages):
        found = fleet.column("match", *(f"--package={one}" for one in packages))
        assert set(found.values()) <= {"yes"}
        return sorted(found)

    assert having("six") == having("SIX==1.16") == ["clean", "vulnerable"]
    assert having("PyYAML==5.3.0") == ["vulnerable"]
    assert having("numpy", "safetensors") == ["clean", "json", "xml"]
    assert having("six==1.1") == having("yaml") == []


@pytest.mark.parametrize(
    ("listed", "wanted", "match"),
    [
        ({"name": "torch", "version": "2.1.0+cu121"}, "torch==2.1.0", "yes"),
        ({"name": "torch", "version": "2.1.0+cu121"}, "torch==2.1.0+cpu", None),
        ({"name": "torch", "version": "2.10.0"}, "torch==2.1", None),
        ({"name": "torch", "version": "2.1.1"}, "torch==2.1", None),
        ({"name": " torch ", "version": " 2.1 "}, "torch==2.1", "yes"),
        ({"name": "torch"}, "torch==2.1", "unknown"),
        *(
            ({"name": "torch", "version": vague}, "torch==2.1", "unknown")
            for vague in ("NOASSERTION", ">=2", "^2.0", "2.x", "2.*", "1 - 3")
        ),
        ({"name": "torch", "version": "== 2.1"}, "(torch==2.1).", "yes"),
        ({"name": "torch", "version": "2.1"}, "pkg:pypi/torch", "yes"),
        ({"name": "torch", "version": "2.1"}, "pkg:pypi/torch@2.2", None),
        ({"name": "@a/b", "version": "1+c"}, "pkg:npm/%40a/b@1%2Bc?x=y#z", "yes"),
        ({"name": "curl", "version": "7-1"}, "pkg:deb/debian/curl@7", "yes"),
        ({"name": "log4j-core", "version": "2"}, "pkg:maven/org.apache/log4j-core", "unknown"),
        ({"name": "PyTorch", "purl": "pkg:pypi/torch@2.1"}, "torch==2.1", "yes"),
        ({"name": "a", "purl": "pkg:deb/debian/a@5-1?upstream=pyyaml"}, "pyyaml==5", "yes"),
        ({"name": "a", "purl": "PKG:deb/debian/a@5?arch&upstream=pyyaml%405&"}, "pyyaml", "yes"),
        ({"name": "torch", "version": "2.1", "purl": "pkg:pypi/"}, "torch==2.1", "yes"),
        ({"name": "ruamel_yaml", "version": "1"}, "Ruamel.YAML", "yes"),
        ({"name": "zlib1g", "version": "1:1.2.13-1"}, "zlib1g==1.2.13", "yes"),
        ({"name": "golang.org/x/net", "version": "v0.7.0"}, "golang.org/x/net==0.7", "yes"),
        ({"group": "@babel", "name": "core", "version": "7"}, "@babel/core", "yes"),
        ({"name": "org.apache:log4j-core", "version": "2.14"}, "log4j-core", "yes"),
    ],
)
def test_names_and_versions_are_compared_as_people_write_them(fleet, listed, wanted, match):
    fleet.add("a", sbom(listed, {"name": "six", "version": "1"}))
    assert fleet.column("match", "--package", wanted).get("a") == match


@pytest.mark.parametrize(
    ("report", "listed"),
    [
        ("trivy/poetry.json", Package("click", "8.1.3")),
        ("osv-scanner/clean.json", Package("mine1", "1.2.3")),
        ("pip-audit/vulnerable.cdx.json", Package("six", "1.16.0")),
        ("grype/vulnerable.json", None),
        ("trivy/alpine.sarif", None),
        ("trivy/misconfiguration.json", None),
        ("osv-scanner/max-severity.json", None),
        ("modelaudit/minilm.sbom.cdx.json", None),
    ],
)
def test_only_a_whole_list_of_packages_is_an_inventory(report, listed):
    found = read_inventory(ReportFile(corpus(report)))
    assert listed in found if listed else not found


def test_spdx_lists_software_and_not_models(ws):
    two = {"spdxVersion": "SPDX-2.3", "packages": [{"name": "six", "versionInfo": "1"}]}
    graph = [
        {"type": kind, "name": name, "software_packageVersion": "1"}
        for kind, name in (("software_Package", "six"), ("ai_AIPackage", "model"))
    ]
    three = {"@context": "https://spdx.org/rdf/3.0.1/spdx-context.jsonld", "@graph": graph}
    for report in (two, three):
        assert read_inventory(ReportFile(ws.evidence(report))) == (Package("six", "1"),)


@pytest.mark.parametrize("flags", [["--package", "torch"], ["--finding", "CVE-2020-1747"]])
def test_a_release_that_cannot_answer_is_listed(fleet, flags):
    fleet.add("answers", CLEAN)
    fleet.add("nothing")
    fleet.add("empty", corpus("pip-audit/no-dependencies.json"))
    fleet.add("empty-sbom", corpus("pip-audit/no-dependencies.cdx.json"))
    fleet.add("skipped", corpus("pip-audit/skipped.json"))
    fleet.add("only-code", native(packages=0))
    fleet.add("sample", native(packages=3, sample=True))
    fleet.add("only-a-model", sbom({"name": "m", "version": "1", "type": "machine-learning-model"}))
    tamper(fleet.add("changed", CLEAN))
    found = fleet.column("match", *flags)
    is_package = flags[0] == "--package"
    assert ("answers" not in found, set(found.values())) == (is_package, {"unknown"})
    text = fleet.text(*flags)
    rest = "1 no" if is_package else "1 not seen, 0 no"
    assert text.code == 3 and f"0 yes, 8 unknown, {rest} (left out)" in text.out
    assert text.out.count("UNKNOWN: ") == 7


def test_a_scan_without_a_list_needs_a_bill_of_materials_beside_it(fleet):
    fleet.add("two-scans", CLEAN, builders.grype("Low"))
    fleet.add("with-sbom", SBOM, builders.grype("Low"))
    assert fleet.column("match", "--package", "openssl") == {"two-scans": "unknown"}


def test_withheld_originals_can_say_yes_of_a_package_but_never_no(fleet):
    for name, report in {"scan": VULNERABLE, "sbom": SBOM}.items():
        shutil.rmtree(fleet.add(name, report) / "evidence")
    assert set(fleet.column("outcome").values()) == {"not-authentic"}
    for package, expected in {
        "pyyaml": {"sbom": "unknown", "scan": "yes"},
        "numpy==2.1": {"sbom": "yes", "scan": "unknown"},
    }.items():
        assert fleet.column("match", "--allow-withheld", "--package", package) == expected
    assert "its original is withheld" in fleet.text("--allow-withheld", "--package=six").out


def test_an_original_that_changes_after_it_was_verified_is_not_believed(fleet, monkeypatch):
    from attest.operations import status

    passport, row = fleet.add("a", VULNERABLE), status._row

    def swap(*args):
        for original in (passport / "evidence").iterdir():
            original.write_bytes(CLEAN.read_bytes())
        return row(*args)

    monkeypatch.setattr(status, "_row", swap)
    assert fleet.column("outcome", "--package", "six==9") == {"a": "not-authentic"}


def test_later_evidence_answers_only_if_its_signer_is_trusted(fleet, ws):
    fleet.add("trusted")
    fleet.add("stranger")
    fleet.endorse("trusted", "--evidence", CLEAN)
    fleet.endorse("stranger", "--evidence", CLEAN, key=ws.keypair("stranger")[0])
    assert fleet.column("match", "--package=six") == {"stranger": "unknown", "trusted": "yes"}
    assert fleet.column("match", "--package=torch") == {"stranger": "unknown"}


@pytest.mark.parametrize("flag", ["--package=pyyaml", "--finding=CVE-2020-1747"])
def test_a_strangers_finding_is_a_doubt(fleet, ws, flag):
    fleet.add("a", CLEAN)
    fleet.endorse("a", "--evidence", VULNERABLE, key=ws.keypair("stranger")[0])
    assert fleet.column("match", flag) == {"a": "unknown"}


def test_a_record_that_is_too_new_cannot_say_no(fleet, monkeypatch):
    fleet.add("a", CLEAN, SBOM)
    monkeypatch.delitem(KINDS, "sbom")
    assert fleet.column("match", "--finding=CVE-2020-1747") == {"a": "unknown"}


def test_a_bill_of_materials_in_our_own_format_can_say_yes(fleet):
    fleet.add("a", {"kind": "sbom", "version": 1, "format": "x", "components": 1, "names": ["z 1"]})
    assert fleet.column("match", "--package=z==1") == {"a": "yes"}


@pytest.mark.parametrize("name", ["PYSEC-2020-96", "cve-2020-1747", "GHSA-6757-jp84-gxfx"])
def test_a_finding_is_found_by_an_alias_that_only_another_release_knows(fleet, name):
    fleet.add("clean", CLEAN)
    fleet.add("pip-audit", VULNERABLE)
    fleet.add("no-aliases", native(findings=[{"id": "GHSA-6757-jp84-gxfx", "severity": "low"}]))
    assert fleet.column("match", "--finding", name) == {"no-aliases": "yes", "pip-audit": "yes"}


def test_a_scan_that_could_not_have_named_a_finding_does_not_clear_it(fleet):
    fleet.add("found", VULNERABLE)
    fleet.add("ignored", corpus("pip-audit/all-ignored.json"))
    fleet.add("old", native(created="2019-06-01T00:00:00Z"))
    fleet.add("rescanned", native(created="2019-06-01T00:00:00Z"), native())
    fleet.add("suppressed", native(suppressed=1))
    fleet.add("end-of-life", native(alerts=["distro-eol"]))
    fleet.add("other-names", native(findings=[{"id": "DSA-1-1"}]))
    fleet.add("other-flaw", native(findings=[{"id": "CVE-2020-1"}]))
    fleet.add("not-scanned", SBOM)
    unknown = ["ignored", "old", "suppressed", "end-of-life", "other-names", "not-scanned"]
    found = fleet.column("match", "--finding", "CVE\u20112020\u20111747")
    assert found == {"found": "yes", **dict.fromkeys(unknown, "unknown")}


def test_a_flaw_that_no_scan_has_heard_of_is_not_seen(fleet):
    fleet.add("a", native(created="2026-03-04T00:00:00Z"), CLEAN)
    (row,) = fleet.status("--finding=CVE-2026-1").json["releases"]
    (answer,) = row["answers"]
    assert (row["match"], answer["not_seen"], len(answer["details"])) == ("unknown", True, 2)
    text = fleet.text("--finding=CVE-2026-1").out
    assert all(words in text for words in ("Finding not seen: ", "of 2026-03-04", "--package"))


def test_a_scan_from_before_a_flaw_was_first_seen_clears_it_only_by_its_list(fleet):
    flaw = {"id": "CVE-2026-1", "package": "zlib", "installed_version": "1"}
    fleet.add("found", native(created="2026-06-01T00:00:00Z", findings=[flaw]))
    fleet.add("before", native(created="2026-03-04T00:00:00Z"))
    fleet.add("after", native(created="2026-06-02T00:00:00Z"))
    fleet.add("lacks-it", builders.trivy(Packages=[{"Name": "six", "Version": "1"}]))
    assert fleet.column("match", "--finding=CVE-2026-1") == {"found": "yes", "before": "unknown"}


def test_a_flaw_that_was_ignored_or_only_declared_is_found(fleet):
    (match,) = builders.grype("Low")["matches"]
    match["vulnerability"]["id"] = name = "CVE-2020-1"
    fleet.add("ignored", builders.grype(ignoredMatches=[match]))
    fleet.add("declared", builders.cyclonedx({"id": name, "analysis": {"state": "exploitable"}}))
    assert fleet.column("match", "--finding", name) == {"ignored": "yes", "declared": "yes"}


def test_a_bill_of_materials_counts_its_subject_and_is_believed_about_its_gaps(fleet, ws):
    six, subject = {"name": "six", "version": "1"}, {"type": "library", "name": "a", "version": "1"}
    fleet.add("subject", sbom(six) | {"metadata": {"component": subject}})
    other = {"metadata": {"component": subject | {"name": "b"}}}
    fleet.add("no-list", sbom({"name": "m", "type": "data"}) | other)
    xml = (FIXTURES / "requirements.cdx.xml").read_text()
    for said in ("complete", "incomplete_third_party_only", "unknown"):
        fleet.add(said, sbom(six) | {"compositions": [{"aggregate": said}]})
    part = "<compositions><composition><aggregate>incomplete</aggregate></composition>"
    fleet.add("xml", ws.write("a.cdx.xml", xml.replace("</bom>", f"{part}</compositions></bom>")))
    unknown = ["no-list", "incomplete_third_party_only", "unknown", "xml"]
    found = fleet.column("match", "--package=a")
    assert found == {"subject": "yes", **dict.fromkeys(unknown, "unknown")}


def test_a_package_that_has_the_flaw_elsewhere_must_have_been_examined(fleet):
    fixed = {"dependencies": [{"name": "pyyaml", "version": "6.0", "vulns": []}], "fixes": []}
    fleet.add("found", VULNERABLE)
    fleet.add("without", SBOM, CLEAN)
    fleet.add("examined", sbom({"name": "PyYAML", "version": "6.0.0"}), fixed)
    fleet.add("another-version", sbom({"name": "PyYAML", "version": "5.2"}), fixed)
    fleet.add("unscanned", sbom({"name": "PyYAML", "version": "5.2"}), CLEAN)
    fleet.add("no-version", sbom({"name": "PyYAML"}), CLEAN)
    unknown = dict.fromkeys(["another-version", "unscanned", "no-version"], "unknown")
    assert fleet.column("match", "--finding=CVE-2020-1747.") == {"found": "yes", **unknown}


def test_filters_narrow_together_and_leave_the_exit_code_alone(fleet):
    fleet.add("clean", CLEAN)
    fleet.add("vulnerable", VULNERABLE)
    both = fleet.column("match", "--package=six", "--finding=CVE-2020-1747")
    assert both == {"vulnerable": "yes"}
    ran = fleet.text("--package=safetensors")
    assert ran.code == 1 and "DENIED" not in ran.out and "1 allowed, 1 denied" in ran.out


def test_a_waiver_expires_unless_it_was_renewed(fleet):
    policy = fleet.policy(WAIVERS)
    fleet.add("clean", CLEAN)
    for name, ends in {"soon": [10], "later": [90], "renewed": [10, 90]}.items():
        fleet.add(name, native(findings=[{"id": "CVE-2020-1"}]))
        for days in ends:
            flags = ["--waive=CVE-2020-1", "--justification=Unused", "--expires", in_days(days)]
            fleet.endorse(name, *flags, *policy)
    ran = fleet.status("--expiring=30", *policy)
    ((answer,),) = (row["answers"] for row in ran.json["releases"])
    assert ran.code == 0 and answer["when"].startswith(in_days(10))
    assert "CVE-2020-1" in answer["details"][0]
    assert fleet.column("match", "--expiring=5", *policy) == {}
    assert fleet.column("match", "--finding=CVE-2020-1", *policy)["soon"] == "yes"
    # Without the policy no waiver counts, which must not read as none expiring.
    assert fleet.column("match", "--expiring=30")["soon"] == "unknown"

    then = [*policy, "--at", in_days(20)]
    assert fleet.column("exit_code", *then) == {"clean": 0, "later": 0, "renewed": 0, "soon": 1}
    assert fleet.text("--expiring=0", *then).out.count("Expired: ") == 1


def test_evidence_expires_at_the_policys_age(fleet):
    fleet.add("old", native(created="2020-01-01T00:00:00Z"))
    fleet.add("new", native())
    flags = [*fleet.policy("[max_age_days]\ndependency-scan = 30"), "--at", "2020-01-25"]
    assert fleet.column("match", "--expiring=5", *flags) == {}
    ran = fleet.text("--expiring=7", *flags)
    assert ran.code == 0 and "Expires 2020-01-31 00:00:01 UTC" in ran.out
    assert "no-age-limits" in fleet.status("--expiring=7").json["note_codes"]


@pytest.mark.parametrize(
    "flag",
    [
        *(f"--package={one}" for one in ("", "torch>=2", "torch=2", "torch==2.*", "a,b", "a@1")),
        *("--package=torch 2.1", "--finding=", "--finding=CVE-1,CVE-2"),
        *("--package=pkg:pypi", "--finding=2020-1747", "--finding=CVE-2020-1747's"),
        *("--finding=CVE-2020", "--finding=https://example.com/CVE-2020-1747"),
        *("--expiring=-1", "--expiring=999999999999", "--stage=prodd", "--at=soon"),
    ],
)
def test_a_question_that_could_match_nothing_is_refused(fleet, flag):
    ran = fleet.status(flag)
    assert ran.code == 2 and "releases" not in json.loads(ran.out)
