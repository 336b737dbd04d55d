"""The report as an Excel workbook. Text is written as text, so no cell is a formula or a link."""

import io
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from textwrap import wrap
from typing import NamedTuple

import xlsxwriter

from attest.core.decision.judging import Judged
from attest.reporting import ranking, wording
from attest.reporting.content import AuditReport
from attest.reporting.formats import cover, office
from attest.reporting.formats.figures import figures
from attest.reporting.law.support import by_reference

Cell = str | float | datetime | None
Row = Sequence[Cell]

MOST_ROWS = 100_000
_LINE_POINTS, _TALLEST_POINTS = 15, 409
# A spreadsheet takes these for the start of a formula when the cell is edited.
_FORMULA_SIGNS = ("=", "+", "-", "@")


class _Sheet(NamedTuple):
    name: str
    # Each heading with its column's width, in characters.
    columns: Mapping[str, int]
    rows: Iterable[Row]


def export(content: AuditReport, judged: Sequence[Judged]) -> bytes:
    """The workbook. Its first sheet says whose account it is."""
    package = io.BytesIO()
    with xlsxwriter.Workbook(package, {"in_memory": True}) as book:
        created = content.verification.at.astimezone(UTC)
        book.set_properties({"author": content.tool, "created": created})
        for sheet in (
            _about(content),
            _open_points(content),
            _provisions(content),
            _evidence(content),
            _scores(content, judged),
            _technical_file(content),
            *[_risks(content)] * bool(content.risks),
        ):
            _write(book, sheet, content.report_id)
    return office.finished(package)


def _write(book: xlsxwriter.Workbook, sheet: _Sheet, report_id: str) -> None:
    @cache
    def style(**more: object) -> object:
        ruled = {"valign": "top", "text_wrap": True, "border": 1, "border_color": "#D0D5DD"}
        return book.add_format(ruled | more)

    page, widths = book.add_worksheet(sheet.name), list(sheet.columns.values())
    header = style(bold=True, font_color="#FFFFFF", bg_color="#17365D")
    for column, (heading, width) in enumerate(sheet.columns.items()):
        page.set_column(column, column, width)
        page.write_string(0, column, heading, header)
    rows, line = iter(sheet.rows), 0
    for line, row in enumerate(islice(rows, MOST_ROWS), 1):
        tallest = 1
        for column, cell in enumerate(row):
            if cell is None or cell == "":
                page.write_blank(line, column, None, style())
            elif isinstance(cell, str):
                text = office.plain(cell)
                look = style(quote_prefix=text.startswith(_FORMULA_SIGNS))
                page.write_string(line, column, text, look)
                tallest = max(tallest, _lines(text, widths[column]))
            elif isinstance(cell, datetime):
                moment = cell.astimezone(UTC).replace(tzinfo=None)
                page.write_datetime(line, column, moment, style(num_format="yyyy-mm-dd hh:mm"))
            else:
                look = style(num_format=_number_format(cell), align="right", indent=1)
                page.write_number(line, column, cell, look)
        # LibreOffice does not fit a row to its text when it opens the file.
        page.set_row(line, min(_LINE_POINTS * tallest + 2, _TALLEST_POINTS))
    if left_out := sum(1 for _ in rows):
        page.write_string(line + 2, 0, f"Rows left out: {left_out:,}. The .json report has all.")
    page.freeze_panes(1, 1)
    page.autofilter(0, 0, line, len(widths) - 1)
    page.set_landscape()
    page.set_paper(9)  # A4
    page.fit_to_pages(1, 0)
    page.repeat_rows(0)
    page.set_footer(f"&LFrom attest's report {report_id}. Not signed.&R&A, page &P")


def _lines(text: str, width: int) -> int:
    """About how many lines a text takes in a column."""
    room = width - 1
    return sum(len(wrap(line, room)) if len(line) > room else 1 for line in text.split("\n"))


def _number_format(number: float) -> str:
    if isinstance(number, int):
        return "#,##0"
    return "0.0000" if 0.001 <= abs(number) < 10_000 else "General"


def _about(content: AuditReport) -> _Sheet:
    rows: list[Row] = [("Release", cover.title(content))]
    rows += zip(("Whose account", "Not signed", "Limits"), cover.statements(content), strict=True)
    rows += [("Note", notice.text) for notice in content.notices]
    rows += cover.facts(content).items()
    rows += [(f"Grade: {wording.GRADE[g]}", text) for g, text in wording.GRADE_MEANING.items()]
    rows += [(f"Verdict: {verdict}", text) for verdict, text in wording.VERDICT_MEANING.items()]
    return _Sheet("About", {"Subject": 26, "Record": 110}, rows)


def _open_points(content: AuditReport) -> _Sheet:
    columns = {"Rank": 8, "Kind": 13, "Open point": 70, "Next step": 60}
    rows = (
        (rank, point.kind, point.text, point.step, point.evidence, point.provision)
        for rank, point in enumerate(content.open_points, 1)
    )
    return _Sheet("Open points", columns | {"Evidence": 12, "Provision": 12}, rows)


def _provisions(content: AuditReport) -> _Sheet:
    columns = {"Provision": 22, "Title": 22, "Article applies": 17, "Grade": 17, "Why": 52}
    columns |= {"Supports": 12, "Counts against": 17, "Next steps": 52}
    columns |= {"Obligation, paraphrased": 52, "Evidence cannot show": 42}
    rows = (
        (
            provision.citation,
            provision.title,
            wording.APPLICABILITY[article.applicability.state],
            wording.GRADE[provision.grade],
            "\n".join(cover.grounds(provision)),
            ", ".join(provision.cited("supports")),
            ", ".join(provision.cited("adverse")),
            "\n".join(provision.steps),
            provision.obligation,
            provision.cannot_show,
        )
        for article in content.ai_act.articles
        for provision in article.provisions
    )
    return _Sheet("Provisions", columns, rows)


def _evidence(content: AuditReport) -> _Sheet:
    columns = {"No.": 7, "File": 24, "Kind": 18, "Verdict": 14, "Result": 50, "Basis": 30}
    columns |= {"Cautions": 36, "Reasons against": 19, "Offered for": 16}
    columns |= {"Made by": 18, "Made at (UTC)": 17, "SHA-256": 38}
    results = {result.ref: result for result in content.results}
    rows = (
        (
            ref,
            item.file,
            wording.kind(item.kind),
            cover.verdict(item),
            results[ref].sentence if ref in results else item.summary,
            results[ref].basis if ref in results else None,
            "\n".join(cover.cautions(content, ref)),
            len(item.reasons),
            wording.offered(item),
            "\n".join(filter(None, (item.producer, item.tester))),
            item.created,
            item.sha256,
        )
        for ref, item in by_reference(content.verification.evidence).items()
    )
    return _Sheet("Evidence", columns, rows)


def _scores(content: AuditReport, judged: Sequence[Judged]) -> _Sheet:
    columns = {"No.": 7, "Task or probe": 26, "Metric": 24, "Group": 20, "Value": 11}
    columns |= {"95% from": 12, "95% to": 11, "Samples": 12, "Limit": 28, "Limit missed": 15}
    columns |= {"Basis": 13, "Verdict of the evidence": 34}
    items = by_reference(content.verification.evidence)
    caveats = {ref: caveat.brief for ref, caveat in content.ai_act.worst_caveats().items()}
    rows = (
        (
            ref,
            figure.task,
            figure.metric,
            figure.group,
            wording.number(None) if figure.value is None else figure.value,
            *(figure.interval or (None, None)),
            figure.samples,
            figure.limit,
            "yes" * figure.is_missed,
            "recomputed" if figure.is_recomputed else "stated",
            "; ".join(filter(None, (cover.verdict(items[ref]), caveats.get(ref)))),
        )
        for ref, piece in ranking.evidence(judged, content.ai_act)
        for figure in figures(piece, content.policy)
    )
    return _Sheet("Scores", columns, rows)


def _risks(content: AuditReport) -> _Sheet:
    return _Sheet("Systemic risks", cover.RISK_COLUMNS, map(cover.risk, content.risks))


def _technical_file(content: AuditReport) -> _Sheet:
    columns = {"Point": 12, "Subject": 46, "In the passport": 32, "Declared": 30}
    columns |= {"Documents": 14, "Tests": 18, "Not relied on": 16}
    rows: list[Row] = []
    for annex in content.ai_act.annexes:
        for point in annex.points:
            declared = ", ".join(point.declared).replace("_", " ")
            cited = map(", ".join, (point.documents, point.evidence, point.set_aside))
            rows.append((point.id, point.title, cover.state(point), declared, *cited))
        if not annex.points:
            applies = annex.applicability
            why = f"{wording.APPLICABILITY[applies.state]}. {applies.explanation}"
            rows.append((annex.id, annex.title, why, None, None, None, None))
    return _Sheet("Technical file", columns, rows)
