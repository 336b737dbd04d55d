"""The Word and Excel files: what they hold, that LibreOffice opens them, and that edits stay."""

import json
import re
import shutil
import subprocess
import zipfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import docx
import pytest
from docx.table import Table
from python_calamine import CalamineWorkbook

from attest import InputError
from attest.operations import report as operation
from attest.reporting.formats import workbook
from attest.reporting.formats.word import BLANK_STYLE
from tests.log.builders import withdraw
from tests.report import releases
from tests.report.releases import AT, evaluation, offer, run, sign, written
from tests.support import Workspace, reserve_port, spawn, tool
from tests.systems import builders as systems
from tests.systems.conftest import guard, rag  # noqa: F401 (fixtures)

ENDINGS = ("docx", "xlsx")
PROVIDER = '[ai_act]\nrole = "provider"\nclassification = ["{}"]\n'
FORMULAS = ("=1+1", "+1+1", "-1+1", "@SUM(1)", "{=1+1}", "https://localhost/", "<r><t>a</r>", "007")


@dataclass
class Made:
    docx: Path
    xlsx: Path
    report: dict


def classifier(ws):
    release = 'name = "credit"\nintended_purpose = """Scores loans.\nNot mortgages."""\n'
    release += PROVIDER.format("high-risk-annex-iii") + releases.declared(0.7, "credit")
    ws.write("test.csv", "id,label\n1,0\n2,1\n")
    release += '[[datasets]]\npath = "test.csv"\nrole = "test"\nname = "applicants"\n'
    sign(ws, release, "--no-reward-training", evidence=[releases.by_region([0.9, 0.5])])
    return releases.THRESHOLD + 'group = "*"\n'


def formulas(ws):
    sign(ws, 'name = "sums"', evidence=[releases.scored(**dict.fromkeys(FORMULAS, 0.5))])


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    found = {}
    for build in (classifier, releases.troubled, releases.hostile, formulas):
        ws = Workspace(tmp_path_factory.mktemp(build.__name__))
        policy = build(ws)
        files = (written(ws, ending, policy=policy) for ending in ENDINGS)
        found[build.__name__] = Made(*files, releases.content(ws, policy=policy))
    return found


def by_heading(path):
    """The text under each heading, by the heading's first word. A blank is marked."""
    found, lines = {}, []
    for block in docx.Document(path).iter_inner_content():
        if isinstance(block, Table):
            lines += [" | ".join(cell.text for cell in row.cells) for row in block.rows]
        elif block.style.name.startswith(("Title", "Heading")):
            lines = found.setdefault(block.text.split()[0], [])
        else:
            lines.append("BLANK" if block.style.name == BLANK_STYLE else block.text)
    return {heading: "\n".join(lines) for heading, lines in found.items()}


def sheet(path, name):
    header, *rows = CalamineWorkbook.from_path(path).get_sheet_by_name(name).to_python()
    return [dict(zip(header, row, strict=True)) for row in rows]


def parts(path, prefix):
    with zipfile.ZipFile(path) as package:
        return [package.read(name).decode() for name in package.namelist() if prefix in name]


def libreoffice(folder, form, *paths):
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = [tool("soffice"), profile, "--headless", "--convert-to", form, "--outdir", folder]
    subprocess.run([*command, *paths], check=True, capture_output=True, timeout=300)


def test_each_point_of_each_annex_is_a_heading_with_a_blank(made):
    for name, annexes in (("classifier", {"IV"}), ("troubled", {"IV", "XI", "XII"})):
        report, found = made[name].report, by_heading(made[name].docx)
        points = [one["id"] for annex in report["ai_act"]["annexes"] for one in annex["points"]]
        assert [heading for heading in found if "." in heading] == points
        assert {point.partition(".")[0] for point in points} == annexes
        assert all(found[point].endswith("BLANK") for point in points)


def test_declarations_figures_and_digests_stand_under_their_points(made):
    found, result = by_heading(made["classifier"].docx), made["classifier"].report["verification"]
    assert "as declared: Scores loans.\nNot mortgages." in found["IV.1(a)"]
    assert result["release"]["datasets"][0]["sha256"] in found["IV.2(d)"]
    assert result["evidence"][0]["sha256"] in found["IV.2(g)"]
    assert ".json, fail." in found["IV.2(g)"] and "credit accuracy | 0.7 |" in found["IV.2(g)"]
    assert re.search(r"region=1 \| 0.5 \| .* \| 200 \| Missed: at least 0.7", found["IV.3"])
    assert result["model_digest"] in found["The"] and "denied" in found["The"]


def test_a_mitigation_is_paired_and_no_limit_judges_the_earlier_result(ws):
    earlier = offer(ws, evaluation(0.6, "wmdp_bio"), risks=["cbrn"], phase="before-mitigation")
    later = offer(ws, evaluation(0.25, "wmdp_bio"), risks=["cbrn"])
    sign(ws, PROVIDER.format("gpai-systemic-risk") + earlier + later, evidence=[])
    policy = '[[evaluation.thresholds]]\nmetric = "accuracy"\nmax = 0.4\n'
    found = by_heading(written(ws, "docx", policy=policy))["XI.2.1"]
    assert "| 60% | 25% | at most 40% |" in found and "Missed" not in found
    out = written(ws, "xlsx", policy=policy)
    limits = {row["Value"]: (row["Limit"], row["Limit missed"]) for row in sheet(out, "Scores")}
    assert limits == {0.6: ("none: measured before mitigation", ""), 0.25: ("at most 0.4", "")}
    assert len(sheet(out, "Systemic risks")) == 4


def test_a_reviewed_point_names_its_reviewer(ws):
    key, policy = releases.signer(ws, "risk", "approver")
    sign(ws, releases.HIGH_RISK + offer(ws, "Our risks.", points=["IV.5"]))
    assert "Not reviewed" in by_heading(written(ws, "docx", policy=policy))["IV.5"]
    releases.review(ws, "Our risks.", key)
    assert "Reviewed by Test Approver" in by_heading(written(ws, "docx", policy=policy))["IV.5"]


def test_a_systems_parts_are_listed(rag, guard):  # noqa: F811
    systems.sign(rag, toml=releases.HIGH_RISK + systems.HOSTED)
    withdraw(guard)
    found = by_heading(written(rag, "docx"))
    assert re.search(r"guard 1.*\nModel digest \w{64} \| withdrawn", found["IV.2(a)"])
    assert "| hosted model |" in found["IV.2(a)"] and "withdr" in found["What"]


def test_a_result_that_no_point_cites_is_still_set_out(ws):
    sign(ws, PROVIDER.format("gpai"), evidence=[evaluation(0.8125)])
    found = by_heading(written(ws, "docx"))
    assert "XII.1(a)" in found and "XI.2.1" not in found and "0.8125" in found["Results"]


@pytest.mark.parametrize(
    ("release", "why"),
    [('name = "m"', "has not declared"), (PROVIDER.format("none"), "No annex applies")],
)
def test_where_no_annex_applies_the_file_and_the_command_say_so(ws, release, why):
    sign(ws, release, evidence=[evaluation(0.8125)])
    ran, out = run(ws, "docx")
    found = by_heading(out)
    assert ran.code == 0 and why in " ".join(ran.out.split()) and why in found["Technical"]
    assert "0.8125" in found["Results"] and "BLANK" not in "".join(found.values())


def test_both_say_whose_account_they_are_and_that_they_are_not_signed(made):
    one = made["troubled"]
    about = "\n".join(row["Record"] for row in sheet(one.xlsx, "About"))
    for text in (by_heading(one.docx)["Technical"], about):
        assert all(said in text for said in (one.report["disclaimer"], one.report["account"]))
        assert "This file is not signed" in text


def test_the_sheets_hold_every_provision_piece_of_evidence_and_open_point(made):
    path, report = made["troubled"].xlsx, made["troubled"].report
    provisions = [one for article in report["ai_act"]["articles"] for one in article["provisions"]]
    grades = [(p["citation"], p["grade"].replace("-", " ").capitalize()) for p in provisions]
    assert [(row["Provision"], row["Grade"]) for row in sheet(path, "Provisions")] == grades
    evidence = sheet(path, "Evidence")
    items = report["verification"]["evidence"]
    assert [row["SHA-256"] for row in evidence] == [item["sha256"] for item in items]
    assert any(row["Made at (UTC)"] == date(2026, 1, 1) for row in evidence)
    points = [(row["Open point"], row["Next step"]) for row in sheet(path, "Open points")]
    assert points == [(point["text"], point["step"]) for point in report["open_points"]]
    assert all('state="frozen"' in xml and "<autoFilter" in xml for xml in parts(path, "/sheet"))


def test_scores_are_numbers_and_the_worst_is_first(made):
    worst = sheet(made["classifier"].xlsx, "Scores")[0]
    shown = [worst[name] for name in ("Group", "Value", "Samples", "Limit missed")]
    assert shown == ["region=1", 0.5, 200, "yes"] and worst["95% from"] < 0.5 < worst["95% to"]


def test_no_cell_is_a_formula_or_a_link(made):
    tasks = {row["Task or probe"] for row in sheet(made["formulas"].xlsx, "Scores")}
    assert tasks == set(FORMULAS)
    for name in ("formulas", "hostile"):
        assert not re.search(r"<f[ >]|<hyperlink", "".join(parts(made[name].xlsx, "/sheet")))
        assert "External" not in "".join(parts(made[name].docx, ".rels"))


def test_control_characters_are_spelt_out_and_long_text_is_cut(ws):
    text = "a\x00b\x0b\uffff\u202e" + "\x01😀" * 20_000
    release = f"name = {json.dumps(text[:300], ensure_ascii=False)}\n"
    release += f"provider = {json.dumps(text, ensure_ascii=False)}\n"
    sign(ws, release + PROVIDER.format("high-risk-annex-iii"), evidence=[])
    about = {row["Subject"]: row["Record"] for row in sheet(written(ws, "xlsx"), "About")}
    for shown in (about["Provider"], by_heading(written(ws, "docx"))["IV.1(a)"]):
        assert r"a\x00b\x0b\uffff\u202e\x01😀" in shown and "…" in shown and len(shown) < 11_000


def test_a_sheet_that_is_cut_says_so(ws, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_ROWS", 10)
    ws.sign()
    last = sheet(written(ws, "xlsx"), "Provisions")[-1]
    assert last["Provision"].startswith("Rows left out: 9.")


def test_libreoffice_opens_both_and_works_nothing_out(made, tmp_path):
    names = [(name, ending) for name in made for ending in ENDINGS]
    copies = [shutil.copy(getattr(made[n], e), tmp_path / f"{n}-{e}.{e}") for n, e in names]
    libreoffice(tmp_path, "pdf", *copies)
    text = {pair: releases.text_of(tmp_path / f"{'-'.join(pair)}.pdf") for pair in names}
    for (name, _), shown in text.items():
        assert f"report {made[name].report['report_id']}. Not signed." in shown
    assert "[Provider's text for XII.2(c)" in text["troubled", "docx"]
    assert all(formula in text["formulas", "xlsx"] for formula in FORMULAS)


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_unedited_file_is_replaced_by_the_same_bytes(ws, ending):
    classifier(ws)
    first = (out := written(ws, ending)).read_bytes()
    assert {entry.date_time[0] for entry in zipfile.ZipFile(out).infolist()} == {1980}
    assert written(ws, ending, "--at", "2031-01-01").read_bytes() != first
    command = ("report", ws.model, "--key", ws.pub, "--out", out, "--at", AT)
    assert spawn(*command, env={"TZ": "Asia/Tokyo", "PYTHONHASHSEED": "7"}).code == 0
    assert out.read_bytes() == first


def refuses(ws, ending):
    before = (ws.root / f"report.{ending}").read_bytes()
    ran, out = run(ws, ending)
    said = " ".join(ran.err.split())
    return ran.code == 2 and "not an unedited report" in said and out.read_bytes() == before


def type_into(path):
    document = docx.Document(path)
    document.add_paragraph("A week of the officer's work.")
    document.save(path)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_file_that_libreoffice_saved_is_never_replaced(ws, tmp_path_factory, ending):
    ws.sign()
    out, folder = written(ws, ending), tmp_path_factory.mktemp("saved")
    libreoffice(folder, ending, out)
    shutil.copy(folder / out.name, out)
    assert refuses(ws, ending)


def test_an_edit_that_keeps_the_mark_is_seen_too(ws):
    ws.sign()
    mark = zipfile.ZipFile(out := written(ws, "docx")).comment
    type_into(out)
    with zipfile.ZipFile(out, "a") as package:
        package.comment = mark
    assert refuses(ws, "docx")


def test_an_edit_that_is_saved_while_the_model_is_read_is_kept(ws, monkeypatch):
    ws.sign()
    out, verified = written(ws, "docx"), operation.verified
    monkeypatch.setattr(operation, "verified", lambda *args: type_into(out) or verified(*args))
    assert run(ws, "docx")[0].code == 2
    assert docx.Document(out).paragraphs[-1].text == "A week of the officer's work."


def test_a_users_file_is_kept_when_the_model_is_at_a_url(tmp_path):
    (out := tmp_path / "notes.md").write_text("Mine.")
    with pytest.raises(InputError, match="never replaced"):
        operation.report(f"https://127.0.0.1:{reserve_port()}/model", out=out)
