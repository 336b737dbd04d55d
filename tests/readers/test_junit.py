import pytest

from attest.readers import xml
from tests.readers.trackers import FIXTURES, said, scores
from tests.support import cli, codes

JUNIT = FIXTURES / "junit"
PASSED = '<testcase classname="A" name="fine"/>'
REQUIRED = 'require = ["evaluation"]\n'


@pytest.mark.parametrize(
    ("name", "verdict", "summary"),
    [
        ("pytest-passed", "pass", "3 tests: 2 passed, 0 failed, 0 errors, 1 skipped"),
        ("pytest-failed", "fail", "8 tests: 2 passed, 2 failed, 2 errors, 2 skipped"),
        ("pytest-none", "inconclusive", "0 tests"),
        ("pytest-skipped", "inconclusive", "1 test: 0 passed"),
        ("pytest-interrupted", "inconclusive", "1 test: 1 passed"),
        ("pytest-reruns", "fail", "2 tests: 1 passed, 1 failed"),
        ("pytest-flaky", "pass", "2 tests: 2 passed"),
        ("pytest-worker-died", "pass", "2 tests: 2 passed"),
        ("ctest-skipped", "pass", "4 tests: 1 passed, 0 failed, 0 errors, 3 skipped"),
        ("ctest-not-run", "inconclusive", "6 tests: 1 passed"),
        ("jest", "fail", "4 tests: 1 passed, 1 failed, 0 errors, 2 skipped"),
    ],
)
def test_real_runs(ws, name, verdict, summary):
    item = ws.check(JUNIT / f"{name}.xml")
    assert item["verdict"] == verdict
    assert summary in item["summary"]


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        (f'<testsuite tests="0"/><testsuite tests="1">{PASSED}</testsuite>', "pass"),
        ('<testsuite tests="418" failures="0"/>', "inconclusive"),
        (f'<testsuite errors="1">{PASSED}</testsuite>', "inconclusive"),
        (f"<testsuite>{PASSED}<error>cannot start</error></testsuite>", "fail"),
        (
            f'<testsuite failures="0">{PASSED}<testsuite><testcase name="b"><error/></testcase>'
            "</testsuite></testsuite>",
            "fail",
        ),
        ('<testcase name="a"><flakyFailure/><flakyError/></testcase>', "pass"),
        ('<testcase name="a"><failure/><rerunFailure/></testcase>', "fail"),
        ('<testcase name="a"><skipped/><error/></testcase>', "fail"),
        ('<testcase name="a" status="notrun"/>', "inconclusive"),
        (f'{PASSED}<testcase name="a" status="notrun"/>', "inconclusive"),
        (f'{PASSED}<testcase name="a" status="run" result="cancelled"/>', "inconclusive"),
        (f'{PASSED}<testcase name="a" status="notrun" result="suppressed"/>', "pass"),
        (f'{PASSED}<testcase name="DISABLED_a" status="notrun"/>', "pass"),
        (
            f'<testsuite tests="1"><testcase name="a"><error/></testcase>{PASSED * 2}</testsuite>',
            "fail",
        ),
        (f'{PASSED}<testcase name="a" status="fail"/>', "fail"),
        ('<testcase xmlns="urn:x" name="a"><failure/></testcase>', "fail"),
    ],
)
def test_cases_are_counted_whatever_the_totals_claim(ws, body, verdict):
    assert ws.check(ws.write("r.xml", f"<testsuites>{body}</testsuites>"))["verdict"] == verdict


def test_the_tests_that_could_not_start_are_named(ws):
    assert "2 tests could not be run: no_data" in said(ws.check(JUNIT / "ctest-not-run.xml"))


def test_tests_that_share_a_name_all_count_if_the_total_counts_them(ws):
    report = ws.write("r.xml", f'<testsuite tests="3">{PASSED * 3}</testsuite>')
    assert "3 passed" in ws.check(report)["summary"]


def test_a_long_attribute_is_read_up_to_a_limit(ws, monkeypatch):
    monkeypatch.setattr(xml, "MOST_STRETCH", 2 * 2**20)
    long = f'<testcase name="a" note="{"x" * 2**20}"/>'
    assert ws.check(ws.write("r.xml", f"<testsuite>{long * 4}</testsuite>"))["verdict"] == "pass"
    ran = cli("check", ws.write("r.xml", f'<testsuite name="{"x" * 2**22}"/>'), "--json")
    assert (ran.code, ran.codes) == (2, ["limit-exceeded"])


def test_a_failure_is_named_and_scored(ws):
    item = ws.check(JUNIT / "pytest-failed.xml")
    assert codes(item) == ["evaluation-tests-failed"]
    assert "test_credit.test_gap" in said(item)
    assert scores(item) == {("tests", "pass_rate"): pytest.approx(2 / 6)}


@pytest.mark.parametrize(("name", "code"), [("passed", 0), ("failed", 1), ("none", 1)])
def test_only_a_passing_run_is_a_required_evaluation(ws, name, code):
    ws.sign(evidence=[JUNIT / f"pytest-{name}.xml"])
    assert ws.verify(policy=REQUIRED).code == code


def surefire(ws, outer="<testsuite/>", inner=f"<testsuite>{PASSED}</testsuite>"):
    for name in ("a.B.txt", "a.B$C.txt", "a.B$C-output.txt"):
        ws.write(f"surefire/{name}", "Test set: a.B")
    ws.write("surefire/TEST-a.B$C.xml", inner)
    return ws.write("surefire/TEST-a.B.xml", outer).parent


def test_surefire_s_folder_passes_without_its_text_and_its_empty_outer_class(ws):
    folder = surefire(ws)
    for given in ([folder], sorted(folder.glob("*.xml"))):
        ran = cli("check", *given, "--json")
        assert (ran.code, [one["file"] for one in ran.json["evidence"]]) == (0, ["TEST-a.B$C.xml"])
        assert "TEST-a.B.xml" in ran.json["notes"][0]
    assert cli("check", folder / "TEST-a.B.xml").code == 1
    ws.write("surefire/jvmRun1.dump", "The forked VM terminated")
    assert cli("check", folder).code == 2


@pytest.mark.parametrize(
    "reports",
    [
        {"outer": '<testsuite errors="1"/>'},
        {"outer": "<testsuite><error/></testsuite>"},
        {"outer": '<testsuite><testcase name="a"><skipped/></testcase></testsuite>'},
        {"inner": "<testsuite/>"},
    ],
)
def test_a_nested_class_excuses_only_an_empty_outer_one(ws, reports):
    assert cli("check", surefire(ws, **reports)).code == 1


def test_a_shell_that_reencodes_the_file_changes_nothing(ws):
    path = JUNIT / "pytest-failed.xml"
    saved = ws.write("r.xml", path.read_text().encode("utf-16"))
    assert ws.check(saved)["canonical_sha256"] == ws.check(path)["canonical_sha256"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE testsuite [<!ENTITY a "b">]><testsuite name="&a;"/>', "document type"),
        ('<!DOCTYPE testsuite SYSTEM "beside.dtd"><testsuite/>', "document type"),
        (f"<testsuite>{PASSED}", "not valid XML"),
        (f"<testsuite>{PASSED}</testsuite><testsuite/>", "not valid XML"),
        (b"<testsuite name='\xe9'/>", "Save it as UTF-8"),
        ("<testsuite>" * (xml.MOST_DEPTH + 1), "nested XML elements"),
    ],
)
def test_unsafe_or_broken_xml_is_refused(ws, text, cause):
    ran = cli("check", ws.write("r.xml", text))
    assert ran.code == 2
    assert cause in ran.text


def test_a_secret_among_the_properties_is_not_signed(ws):
    secret = '<properties><property name="db.password" value="tr0ub4dor"/></properties>'
    report = ws.write("r.xml", f"<testsuite>{secret}{PASSED}</testsuite>")
    assert "db.password" in ws.sign(evidence=[report], expect=2).text
