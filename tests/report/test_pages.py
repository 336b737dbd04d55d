"""What a reader finds in the PDF, the HTML and the Markdown."""

import re

import pypdf
import pytest

from attest.reporting import page as layout
from tests.plans.builders import plan_result
from tests.report.releases import (
    BOTH,
    FORMATS,
    Html,
    evaluation,
    pages,
    poppler,
    sign,
    signer,
    text_of,
    written,
)
from tests.seeking.builders import contrast, seeking
from tests.signing.standins import TimestampAuthority
from tests.support import CORPUS, cli, finding, reward, scan

PROSE = ("pdf", "html", "md")
EVERY = ("allowed", "denied", "crowded", "hostile")


def outside_the_margins(pdf):
    boxes = poppler("pdftotext", "-bbox", pdf, "-")
    words = re.findall(
        r'xMin="([\d.-]+)" yMin="\S+ xMax="([\d.-]+)" yMax="([\d.-]+)">(.*?)<', boxes
    )
    assert len(words) > 2_000
    return [w for w in words if float(w[0]) < 47 or float(w[1]) > 549 or float(w[2]) > 825]


def test_page_one_gives_the_decision_the_model_the_signer_and_every_duty(allowed):
    first = pages(allowed.files["pdf"])[0]
    result = allowed.ws.verify().json
    for said in (
        "ALLOWED for production",
        result["model_digest"],
        f"key {result['signer']['key'][:16]}",
        "No named person",
        "No role or classification is declared under the AI Act, so every article is shown",
        "The evidence is present for none of 16 provisions",
        "Lasting performance Missing",
        "Only the provider says which model it was measured on: E4",
        "not legal advice",
    ):
        assert said in first


def test_a_denial_is_on_page_one_with_its_reasons(denied):
    first = pages(denied.files["pdf"])[0]
    assert "DENIED for production" in first and "ALLOWED" not in first
    assert "The reward is spurious" in first and "Waived: 1 reason" in first


@pytest.mark.parametrize("release", EVERY)
def test_the_summary_is_one_page_and_every_page_has_its_number_and_the_digest(request, release):
    reports = request.getfixturevalue(release)
    found, digest = pages(reports.files["pdf"]), reports.ws.verify().json["model_digest"]
    assert "not legal advice" in found[0] and "Contents" in found[1]
    for number, page in enumerate(found, 1):
        assert f"Page {number} of {len(found)}" in page and digest in page
        assert len(page) > 450, f"page {number} is all but empty"


@pytest.mark.parametrize("release", EVERY)
def test_no_word_leaves_the_margins(request, release):
    assert outside_the_margins(request.getfixturevalue(release).files["pdf"]) == []


def test_the_contents_and_the_bookmarks_lead_to_their_sections(denied):
    pdf = denied.files["pdf"]
    found, reader = pages(pdf), pypdf.PdfReader(pdf)
    marks = [mark for mark in reader.outline if not isinstance(mark, list)]
    assert [mark.title for mark in marks[:3]] == ["Summary", "Contents", "1. Scope and method"]
    assert len(marks) == 11
    contents = " ".join(poppler("pdftotext", "-layout", "-f", 2, "-l", 2, pdf, "-").split())
    for mark in marks[2:]:
        number = reader.get_destination_page_number(mark) + 1
        assert mark.title in found[number - 1]
        assert re.search(rf"{re.escape(mark.title)} {number}\b", contents)


def test_every_link_in_the_html_has_a_target(denied):
    tags = [attrs for _, attrs in Html(denied.files["html"].read_text()).tags]
    links = {attrs["href"] for attrs in tags if "href" in attrs}
    assert len(links) > 20 and links <= {f"#{attrs.get('id')}" for attrs in tags}


def test_charts_are_vectors_and_print_their_values(denied):
    assert len(poppler("pdfimages", "-list", denied.files["pdf"]).splitlines()) == 2  # Headings.
    text = denied.text("pdf")
    for said in (
        "Random reward +21.4, too close",
        "real gain less tolerance: +19.1",
        "Rejects wrong answers 1 of 2, failing",
        "High 1, failing",
        "triage accuracy 0.65, outside",
        "early +16.0",
        "late, largest +78.0, over",
    ):
        assert said in text


def test_reward_results_stand_under_their_three_provisions_with_gains_score_and_hash(denied):
    record = denied.ws.verify().json["evidence"][1]["canonical_sha256"]
    text = denied.text("html")
    for heading in ("15(1): Lasting", "55(1), point (a):", "55(1), point (b):"):
        card = text.partition(f"Article {heading}")[2].partition("Cannot show")[0]
        for said in ("validity 0.2646", "real +29.1, random +21.4", record[:16], "overall 0.8750"):
            assert said in card


@pytest.mark.parametrize("ending", PROSE)
def test_a_plan_and_reward_seeking_come_with_their_tables_and_limits(denied, ending):
    text = denied.text(ending).replace(" |", "")
    for said in (
        "not above 600 1250 Broken",
        "Target: accuracy at least 0.7 0.8 Kept",
        "is a person's argument, and no proof",
        "It does not prevent it",
        "grader 87 of 100; user 9 of 100 +78.0",
        "A capable model may notice the intervention",
    ):
        assert said in text


@pytest.mark.parametrize("ending", [*PROSE, "cdx.json"])
def test_sign_offs_waivers_superseded_evidence_and_lineage_are_shown(denied, ending):
    text = denied.text(ending)
    parent = denied.ws.verify().json["lineage"]["parent"]
    for said in ("Test Approver", "It is the stock template.", "2099-01-01", "superseded", parent):
        assert said in text
    assert "link not checked" in text.lower()
    assert re.search("Test Stranger.{0,260}Does not count", text)


def test_only_a_sign_off_that_counts_is_on_page_one(denied):
    first = pages(denied.files["pdf"])[0]
    assert "Test Approver, Head of Model Risk" in first and "Stranger" not in first


def test_a_gap_has_its_owner_and_says_when_it_is_overdue(denied):
    assert "Incident response, due 2029-03-31 [overdue]" in denied.text("html")


def test_names_in_other_scripts_are_drawn(denied):
    first = pages(denied.files["pdf"])[0]
    assert all(name in first for name in ("分類モデル", "Модель", "Παράδειγμα"))
    assert set("نموذج") <= set(first) and "U+" not in first


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize("release", ["allowed", "denied"])
def test_nothing_is_called_compliant(request, release, ending):
    text = request.getfixturevalue(release).text(ending)
    assert not re.search(r"complian|complies|certified|conformance", text, re.IGNORECASE)


@pytest.mark.parametrize("ending", PROSE)
def test_thousands_of_findings_are_summarised_worst_first(crowded, ending):
    text = crowded.text(ending)
    assert "5,000 findings" in text and "1,246 more like these left out" in text
    assert text.index("the-worst") < text.index("rule-")
    assert ending == "md" or "4,980 more findings left out" in text
    assert len(text) < 40_000


def test_many_files_are_summarised_with_code_first(ws):
    for number in range(300):
        ws.write(f"model/data/{number}.txt", "a line of text")
    ws.write("model/z.py", "1")
    ws.sign()
    text = text_of(written(ws, "html"))
    assert "291 more files left out" in text and "SHA-256 z.py python" in text


def test_a_failure_is_shown_however_many_passes_come_first(ws):
    ws.sign(evidence=[*(reward(seed=n) for n in range(160)), scan(findings=[finding()])])
    text = text_of(written(ws, "html"))
    assert "E161 Fail Search of the model's files" in text.partition("Contents")[0]
    assert "137 more results left out" in text and "11 more items left out" in text


def test_many_checkpoints_keep_the_first_the_last_and_the_widest(ws):
    steps = [contrast(95 if n == 17 else 30, 20, checkpoint=f"step-{n}") for n in range(30)]
    ws.sign(evidence=[seeking(*steps)])
    chart = text_of(written(ws, "html")).partition("Gap toward")[2].partition("Each gap")[0]
    assert "20 checkpoints with smaller gaps left out" in chart
    assert all(said in chart for said in ("step-0 +10.0", "step-17 +75.0", "step-29 +10.0"))


@pytest.mark.parametrize("value", [None, 0, 1, -3.5, 1e-300, 1e150])
def test_any_score_can_be_charted(ws, value):
    ws.sign(evidence=[evaluation(value, stderr=None), reward(real=None)])
    page = Html(written(ws, "html").read_text())
    assert all(215 <= float(dot["cx"]) <= 535 for tag, dot in page.tags if tag == "circle")
    assert "Real reward not measured" in page.text


@pytest.mark.parametrize("ending", ["html", "md", "cdx.json"])
def test_a_proven_time_is_told_from_a_claimed_one(ws, ending):
    with TimestampAuthority(ws.root / "tsa") as tsa:
        ws.sign("--tsa", tsa.url)
    assert "UTC (proven)" not in text_of(written(ws, ending))
    assert "UTC (proven)" in text_of(written(ws, ending, "--tsa-root", tsa.root))


def test_a_checked_parent_is_said_to_be_checked(ws):
    ws.sign("--out", ws.root / "parent")
    ws.sign("--parent", ws.root / "parent")
    assert "Link checked" in text_of(written(ws, "html", "--parent", ws.root / "parent"))


def test_an_open_stage_does_not_hide_what_production_would_deny(ws):
    ws.sign(evidence=[reward(random=0.29)])
    text = text_of(written(ws, "html", "--stage", "staging")).partition("Contents")[0]
    assert "ALLOWED for staging, an open stage" in text
    assert "A protected stage would deny it" in text and "spurious" in text


def test_page_one_holds_every_notice_at_once(ws):
    key, policy = signer(ws, "risk", "waiver")
    reports = [reward(seed=n, random=0.29, sample=True, reward_name="W" * 300) for n in range(12)]
    long = f'name = "{"W" * 300}"\nintended_purpose = "{"W" * 3_000}\U0010fffd"\n'
    sign(ws, long, "--no-reward-training", evidence=[*reports, scan(findings=[finding("high")])])
    why = ("--justification", "No.", "--expires", "2099-01-01")
    ws.endorse("--waive", "scan-finding", *why, key=key)
    ws.endorse("--evidence", ws.evidence(scan()), key=ws.keypair("stranger")[0])
    flags = ("--skip-model", "--stage", "dev", "--withhold-originals")
    pdf = written(ws, "pdf", *flags, policy=policy + "[max_age_days]\ndefault = 1")
    found = pages(pdf)
    for said in ("were not checked", "is open", "Sample", "Waived", "Stale", "withheld", "nothing"):
        assert said in found[0]
    assert "not legal advice" in found[0] and "Contents" in found[1]
    assert outside_the_margins(pdf) == []


def test_an_article_that_does_not_apply_leaves_no_gaps(ws):
    sign(ws, BOTH.replace("provider", "importer"), "--no-reward-training", evidence=[])
    text = text_of(written(ws, "html"))
    assert "No article applies" in text and "No provision that applies has an open part" in text


def test_a_plan_or_a_measurement_with_holes_is_shown_with_them(ws):
    one_way = contrast(87, 9)[:1]
    control = contrast(90, 10, checkpoint="planted")
    planted = [{"name": "planted", "planted": "grader"}]
    reports = [
        plan_result(ws.key, approval=None),
        plan_result(ws.key, perturbed=1, target=None, started=None),
        seeking(one_way, control, checkpoints=planted),
    ]
    ws.sign(evidence=reports)
    text = text_of(written(ws, "html"))
    for said in (
        "Nobody: the result has no approved plan",
        "at least 0.7 not measured Not measured",
        "300 Unproven Never seen to cross its line",
        "late not measured",
        "planted (control)",
    ):
        assert said in text


def test_every_real_report_that_attest_reads_can_be_shown(ws, monkeypatch):
    monkeypatch.setattr(layout, "_MOST_SECTIONS", 1_000)
    files = [path for path in sorted(CORPUS.glob("*/**/*")) if path.is_file()]
    readable = [path for path in files if cli("check", path).code in (0, 1)]
    ws.sign(evidence=readable)
    kinds = [item["kind"] for item in ws.verify().json["evidence"] if item["kind"] != "sbom"]
    assert written(ws, "html").read_text().count('class="exhibit"') == len(kinds) > 20
    for ending in ("md", "cdx.json"):
        written(ws, ending)


def test_the_pdf_is_tagged_and_its_charts_have_text(denied):
    assert re.search(r"Tagged: +yes", poppler("pdfinfo", denied.files["pdf"]))
    tree = poppler("pdfinfo", "-struct", denied.files["pdf"])
    assert all(tag in tree for tag in ("H1", "H2", "TH", "Link", "Figure"))
    root = pypdf.PdfReader(denied.files["pdf"]).root_object["/StructTreeRoot"]
    texts = list(_alternatives(root))
    assert len(texts) > 5 and any("Random reward: +21.4, too close" in text for text in texts)


def _alternatives(element):
    if element.get("/S") == "/Figure":
        yield element["/Alt"]
    for child in element.get("/K", []):
        if isinstance(child := child.get_object(), dict) and child.get("/S") != "/Table":
            yield from _alternatives(child)
