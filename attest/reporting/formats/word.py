"""The technical file as a Word document: each point of an annex, with a blank for the provider."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph

from attest.core.common.text import plural, shorten, some
from attest.core.decision.judging import Judged
from attest.core.decision.results import Verification
from attest.core.formats.release import Release
from attest.reporting import wording
from attest.reporting.content import AuditReport
from attest.reporting.formats import cover, office
from attest.reporting.formats.figures import Figure, figures
from attest.reporting.law.support import by_reference
from attest.reporting.law.technical_file import AnnexIndex, PointIndex
from attest.reporting.sections import section
from attest.reporting.sections.elements import Table

BLANK_STYLE = "Provider Text"
_CELL, _SMALL = "Table Text", "Small Print"
_TEXT_WIDTH = Mm(170)
_MOST_ROWS, _MOST_PER_POINT, _MOST_OPEN = 100, 25, 10

# The points under which outside parts, accuracy and risks belong.
_PARTS = ("IV.2(a)", "XI.2.3")
_BY_GROUP, _RISKS = "IV.3", "XI.2.1"
_ACCURACY = (_BY_GROUP, _RISKS)

_HOW_TO_USE = (
    "This is a draft for the provider to complete. attest has filled in what the passport holds, "
    "which does not mean that a point is answered in full. Each shaded box is a blank for the "
    "provider's own text. The headings are short labels, so read each point in the Act itself."
)


def export(content: AuditReport, judged: Sequence[Judged]) -> tuple[bytes, list[str]]:
    """The document, and a note for whoever made it if no annex applies."""
    page = _Page(content)
    writer = _Writer(page, content, by_reference(judged))
    annexes = [annex for annex in content.ai_act.annexes if annex.points]
    writer.opening(bool(annexes))
    for annex in annexes:
        writer.annex(annex)
    writer.other_results()
    writer.index()
    return page.saved(), [] if annexes else [_why_no_annex(content)]


def _why_no_annex(content: AuditReport) -> str:
    if content.ai_act.annexes[0].applicability.state == "undetermined":
        return (
            "No annex is laid out, since the signer has not declared both a role and a "
            "classification. Set them under [ai_act] in attest.toml, and sign again."
        )
    return "No annex applies on the signer's declarations, so there are no points to fill in."


class _Page:
    """An A4 document with our styles. All text enters through `paragraph` and `table`."""

    def __init__(self, content: AuditReport) -> None:
        self._document = docx.Document()
        about = self._document.core_properties
        about.title = shorten(office.plain(f"Technical file: {cover.title(content)}"), 255)
        about.author = about.last_modified_by = content.tool
        about.created = about.modified = content.verification.at
        about.comments, about.language = "", "en-GB"
        self._style()
        sheet = self._document.sections[0]
        sheet.page_width, sheet.page_height = Mm(210), Mm(297)
        sheet.left_margin = sheet.right_margin = sheet.top_margin = sheet.bottom_margin = Mm(20)
        footer = sheet.footer.paragraphs[0]
        footer.style = _SMALL
        footer.add_run(f"From attest's report {content.report_id}. Not signed. Page ")
        footer._p.append(_xml("fldSimple", 'w:instr="PAGE"', "<w:r><w:t>1</w:t></w:r>"))

    def _style(self) -> None:
        styles = self._document.styles
        body = styles["Normal"]
        body.font.name, body.font.size = "Calibri", Pt(10.5)
        body.paragraph_format.space_after, body.paragraph_format.line_spacing = Pt(6), 1.05
        for name, size, after in ((_CELL, 9, 2), (_SMALL, 9, 6), (BLANK_STYLE, 10.5, 10)):
            style = styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
            style.base_style, style.font.size = body, Pt(size)
            if name == BLANK_STYLE:  # The schema wants these before the spacing.
                edge = 'w:val="single" w:sz="4" w:space="4" w:color="B7791F"'
                edges = "".join(f"<w:{at} {edge}/>" for at in ("top", "left", "bottom", "right"))
                style.element.get_or_add_pPr().extend([_xml("pBdr", "", edges), _fill("FFF6DD")])
            style.paragraph_format.space_after = Pt(after)
        styles[BLANK_STYLE].paragraph_format.space_before = Pt(8)
        styles[_CELL].paragraph_format.space_before = Pt(2)
        styles[_SMALL].font.color.rgb = RGBColor(0x44, 0x44, 0x44)
        styles["Caption"].paragraph_format.space_before = Pt(8)
        styles["Caption"].paragraph_format.keep_with_next = True
        for name in ("Heading 1", "Heading 2", "Caption"):
            styles[name].font.color.rgb = RGBColor(0x17, 0x36, 0x5D)
            styles[name].paragraph_format.space_after = Pt(4)

    def paragraph(self, text: str, style: str | None = None, label: str = "") -> Paragraph:
        """Add a paragraph, which a label in bold may open."""
        paragraph = self._document.add_paragraph(style=style)
        if label:
            paragraph.add_run(f"{office.plain(label)} ", "Strong")
        paragraph.add_run(office.plain(text))
        return paragraph

    def table(self, table: Table) -> None:
        """Add a table if it has rows. Its header is repeated on each page."""
        if not table.rows:
            return
        if table.caption:
            self.paragraph(table.caption, "Caption")
        grid = self._document.add_table(0, len(table.columns), "Table Grid")
        grid.autofit = False
        for column, share in zip(grid.columns, table.columns.values(), strict=True):
            column.width = Mm(_TEXT_WIDTH.mm * share / sum(table.columns.values()))
        # python-docx searches every style each time that one is set by name.
        cell_style = self._document.styles[_CELL].style_id
        for number, texts in enumerate([list(table.columns), *table.rows]):
            row = grid.add_row()
            row._tr.get_or_add_trPr().append(_xml("cantSplit"))
            for cell, text in zip(row.cells, texts, strict=True):
                paragraph = cell.paragraphs[0]
                paragraph._p.style = cell_style
                run = paragraph.add_run(office.plain(shorten(text, 1_000)))
                if number == 0:
                    run.bold = paragraph.paragraph_format.keep_with_next = True
                    cell._tc.get_or_add_tcPr().append(_fill("E8ECF2"))
        grid.rows[0]._tr.get_or_add_trPr().append(_xml("tblHeader"))
        if table.left_out:
            more = plural(table.left_out, f"more {table.noun}")
            self.paragraph(f"Left out here: {more}. The .json report has all of them.", _SMALL)
        else:  # Word joins two tables that touch.
            self.paragraph("", _CELL).paragraph_format.line_spacing = Pt(2)

    def saved(self) -> bytes:
        """The finished file."""
        package = io.BytesIO()
        self._document.save(package)
        return office.finished(package)


def _xml(tag: str, attributes: str = "", inner: str = "") -> object:
    """An element for which python-docx has no call. No user's text goes through here."""
    return parse_xml(f"<w:{tag} {nsdecls('w')} {attributes}>{inner}</w:{tag}>")


def _fill(colour: str) -> object:
    return _xml("shd", f'w:val="clear" w:color="auto" w:fill="{colour}"')


class _Writer:
    """What goes where. Evidence is set out under the first point that cites it."""

    def __init__(self, page: _Page, content: AuditReport, judged: Mapping[str, Judged]) -> None:
        self._page, self._content, self._judged = page, content, judged
        self._items = by_reference(content.verification.evidence)
        self._results = {result.ref: result for result in content.results}
        self._set_out: dict[str, str] = {}

    def opening(self, has_annex: bool) -> None:
        """Whose account this is, what is open, and what was checked."""
        page, content = self._page, self._content
        page.paragraph(f"Technical file: {shorten(cover.title(content), 120)}", "Title")
        for statement in cover.statements(content):
            page.paragraph(statement)
        page.paragraph(_HOW_TO_USE if has_annex else _why_no_annex(content))
        points = content.open_points
        if points or content.notices:
            page.paragraph("What is open", "Heading 1")
        for point in points[:_MOST_OPEN]:
            page.paragraph(shorten(point.text, 1_000), "List Number")
        if len(points) > _MOST_OPEN:
            more = plural(len(points) - _MOST_OPEN, "more open point")
            page.paragraph(f"The .xlsx report lists these and {more}, with their steps.", _SMALL)
        for notice in content.notices:
            page.paragraph(notice.text, label="Note:")
        page.paragraph("The release", "Heading 1")
        page.table(Table({"Subject": 22, "Record": 78}, list(cover.facts(content).items())))
        for annex in content.ai_act.annexes:
            applies = annex.applicability
            label = f"Annex {annex.id}. {wording.APPLICABILITY[applies.state]}."
            page.paragraph(applies.explanation, label=label)

    def annex(self, annex: AnnexIndex) -> None:
        """A checklist of the points, and then each of them."""
        self._page.paragraph(f"Annex {annex.id}: {annex.title}", "Heading 1")
        rows = [(point.label, point.title, cover.state(point)) for point in annex.points]
        self._page.table(Table({"Point": 10, "Subject": 55, "In the passport": 35}, rows))
        for point in annex.points:
            self._point(point)

    def other_results(self) -> None:
        """The results that no point cites."""
        cited = self._cited()
        if others := [ref for ref in self._results if ref not in cited]:
            self._page.paragraph("Results under no point of an annex", "Heading 1")
            self._evidence(others, "this heading")

    def index(self) -> None:
        """Every piece of evidence with its digest."""
        rows = [
            (
                ref,
                f"{wording.kind(item.kind)}: {item.file}\n{item.sha256}",
                cover.verdict(item),
            )
            for ref, item in self._items.items()
        ]
        self._page.paragraph("Evidence in the passport", "Heading 1")
        if rows:
            columns = {"No.": 8, "File and SHA-256": 72, "Verdict": 20}
            self._page.table(Table(columns, rows))
        else:
            self._page.paragraph("The passport holds no evidence.")

    def _point(self, point: PointIndex) -> None:
        page, result = self._page, self._content.verification
        page.paragraph(f"{point.id} {point.title}", "Heading 2")
        status = page.paragraph(f"In the passport: {cover.state(point)}.", _SMALL)
        status.paragraph_format.keep_with_next = True
        for label, text in _declarations(point, result):
            page.paragraph(text, label=f"{label}, as declared:")
        for table in _tables(point, self._content):
            page.table(table)
        self._evidence([*point.documents, *point.evidence], point.id)
        if point.id == _BY_GROUP:
            for ref in point.evidence[:_MOST_PER_POINT]:
                page.table(_by_group(figures(self._judged[ref], self._content.policy), ref))
        if point.set_aside:
            files = [f"{ref} {self._items[ref].file}" for ref in point.set_aside]
            why = "These are incomplete, too old or not about this model."
            page.paragraph(f"{some(files, _MOST_PER_POINT)}. {why}", label="Not relied on:")
        page.paragraph(f"[Provider's text for {point.id}: {point.title}]", BLANK_STYLE)

    def _evidence(self, refs: Sequence[str], place: str) -> None:
        page = self._page
        # The results are in order, weakest first, so a cut never hides the worst.
        order = {ref: number for number, ref in enumerate(self._results)}
        refs = sorted(refs, key=lambda ref: order.get(ref, len(order)))
        for ref in refs[:_MOST_PER_POINT]:
            item, result = self._items[ref], self._results.get(ref)
            said = result.sentence if result else f"{wording.kind(item.kind)}: {item.summary}."
            lead = page.paragraph(said, label=f"{ref} {item.file}, {cover.verdict(item)}.")
            lead.paragraph_format.keep_with_next = True
            details = [result.basis] if result else []
            details += cover.cautions(self._content, ref)
            tables = self._own_tables(ref) if result else []
            if tables and ref in self._set_out:
                details.append(f"Its figures are under {self._set_out[ref]}.")
                tables = []
            page.paragraph(f"{' '.join(details)}\nSHA-256 {item.sha256}", _SMALL)
            for table in tables:
                self._set_out[ref] = place
                page.table(table)
        if rest := refs[_MOST_PER_POINT:]:
            page.paragraph(f"{some(rest, _MOST_ROWS)}. See the last table.", label="Also:")

    def _own_tables(self, ref: str) -> Sequence[Table]:
        piece, policy = self._judged[ref], self._content.policy
        if shown := figures(piece, policy):
            tables = [_figures([figure for figure in shown if not figure.group])]
            if ref not in self._cited(_BY_GROUP):
                tables.append(_by_group(shown, ref))
            return tables
        # A kind with no view of its own has only raw facts, which its sentence puts better.
        view = section(piece.record, piece.item, policy)
        return view.tables if view.about else []

    def _cited(self, point_id: str | None = None) -> set[str]:
        points = (point for annex in self._content.ai_act.annexes for point in annex.points)
        return {ref for one in points if point_id in (None, one.id) for ref in one.evidence}


def _declarations(point: PointIndex, result: Verification) -> Iterator[tuple[str, str]]:
    """The signer's own words on a point, each with its label."""
    release = result.release
    for name in point.declared:
        label = name.replace("_", " ").capitalize()
        yield from ((label, text) for text in _declared(name, release))
    if point.id in _PARTS and release.upstream:
        yield "Origin", " ".join(release.upstream.sentences)


def _declared(name: str, release: Release) -> Iterable[str]:
    match name:
        case "declared_accuracy" | "datasets":  # Each has a table.
            return []
        case "rationale":
            figures = [figure for figure in release.declared_accuracy if figure.rationale]
            return [f"{one.task} {one.metric}: {one.rationale}" for one in figures[:_MOST_ROWS]]
        case "placed_on_market":
            return [str(release.ai_act.placed_on_market)]
        case _:
            return [getattr(release, name)]


def _tables(point: PointIndex, content: AuditReport) -> Iterator[Table]:
    if "datasets" in point.declared:
        yield _datasets(content.verification.release)
    if point.id in _PARTS:
        yield _parts(content.verification)
    if point.id in _ACCURACY:
        yield _accuracy(content)
    if point.id == _RISKS:
        yield _risks(content)


def _datasets(release: Release) -> Table:
    rows = [
        (
            f"{data.name} ({data.role}): {data.extent}\n{data.sha256}",
            "; ".join(filter(None, (data.source, data.licence))) or "not declared",
        )
        for data in release.datasets
    ]
    columns = {"Data set and SHA-256": 72, "Source and licence": 28}
    return Table(columns, rows, caption="Data sets, as declared")


def _parts(result: Verification) -> Table:
    rows: list[Sequence[str]] = [
        (part.name, part.role, f"{part.origin}\nModel digest {part.model_digest}", part.verdict)
        for _, part in result.tree()
    ]
    rows += [
        (model.name, "hosted model", f"{model.version}, from {model.provider}", "not checked")
        for model in result.release.hosted
    ]
    columns = {"Component": 18, "Role": 15, "Release": 53, "Standing": 14}
    return Table(columns, rows, caption="Components")


def _accuracy(content: AuditReport) -> Table:
    rows = [
        (
            f"{row.declared.task} {row.declared.metric}",
            wording.number(row.declared.value),
            wording.number(row.measured, ".4g"),
            wording.span(row.interval),
            wording.OUTCOME[row.outcome],
            f"{row.evidence}, {wording.BEARING[row.bearing]}" if row.bearing else "none",
        )
        for row in content.ai_act.accuracy
    ]
    columns = {"Task and metric": 26, "Declared": 11, "Measured": 12, "95% interval": 18}
    columns |= {"Outcome": 16, "Evidence": 17}
    return Table(columns, rows, caption="Declared accuracy against what was measured")


def _risks(content: AuditReport) -> Table:
    rows = [cover.risk(row) for row in content.risks]
    return Table(cover.RISK_COLUMNS, rows, caption="The four systemic risks")


def _figures(shown: Sequence[Figure], caption: str = "") -> Table:
    rows = [
        (
            f"{figure.task} {figure.metric}" + (f", {figure.group}" if figure.group else ""),
            wording.number(figure.value, ".4g"),
            wording.span(figure.interval),
            "not recorded" if figure.samples is None else f"{figure.samples:,}",
            "Missed: " * figure.is_missed + figure.limit,
        )
        for figure in shown[:_MOST_ROWS]
    ]
    columns = {"Task and metric": 38, "Score": 9, "95% interval": 18, "Samples": 11, "Limit": 24}
    return Table(columns, rows, len(shown) - len(rows), "figure", caption)


def _by_group(shown: Sequence[Figure], ref: str) -> Table:
    """Groups that miss a limit come first. The others stand side by side for each metric."""
    groups = [figure for figure in shown if figure.group]
    groups.sort(key=lambda one: (not one.is_missed, one.task, one.metric, one.group))
    return _figures(groups, f"{ref} by group")
