"""Sharing out page one, which is always one page. Heights are in points and follow report.css."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple

from attest.reporting import wording
from attest.reporting.account import OWN_ACCOUNT
from attest.reporting.content import AuditReport
from attest.reporting.law.findings import WORST_FIRST, ProvisionFinding
from attest.reporting.law.technical_file import PointIndex
from attest.reporting.open_points import BAD_NEWS, KINDS, OpenPoint

# What is left by the masthead, the panel, the decision, four headings and the disclaimer.
_FREE = 436.0
_HEADING, _LINE, _ROW, _GAP = 21, 11, 13.5, 3
# The ems in one line. summary.html.j2 has the same widths.
_ACCOUNT_EMS, _POINT_EMS, _RESULT_EMS, _BLANK_EMS = 40, 58, 51, 20
_MOST_POINTS, _MOST_PEOPLE = 6, 2
_PROVISION_COLUMNS, _BLANK_COLUMNS = 2, 3

_List = Literal["points", "notices", "results", "provisions", "blanks"]
_TURNS: tuple[tuple[_List, ...], ...] = (
    ("points",),
    ("results",),
    ("notices",),
    ("points", "provisions", "provisions", "provisions", "blanks", "blanks", "results"),
)


class Blank(NamedTuple):
    """One box of the checklist. Points of two annexes that have one subject share it."""

    text: str
    points: int
    columns: int


@dataclass(frozen=True)
class FirstPage:
    """What page one has room for, and how many of each there are in all."""

    points: Sequence[OpenPoint]
    notices: int
    results: int
    people: int
    provisions: Sequence[ProvisionFinding]
    all_provisions: int
    checklist: Sequence[Sequence[Blank]]
    blanks: int
    all_blanks: int


def first_page(report: AuditReport) -> FirstPage:
    """Give room to each kind of bad news, then to the notices, and then to the lists in turn."""
    findings = report.ai_act
    due = [p for p in findings.provisions if p.parts and p.grade != "not-applicable"]
    blanks = [point for annex in findings.annexes for point in annex.points if point.blank]
    checklist = _checklist(blanks)
    points, urgent = _by_urgency(report.open_points)
    heights: dict[_List, list[float]] = {
        "points": [_GAP + _LINE * (1 + _lines(p.text, _POINT_EMS)) for p in points],
        "notices": [_LINE] * len(report.notices),
        "results": [_GAP + _LINE * (1 + _lines(r.sentence, _RESULT_EMS)) for r in report.results],
        "provisions": [_ROW] * math.ceil(len(due) / _PROVISION_COLUMNS),
        "blanks": [_LINE] * len(checklist),
    }
    people = min(len(wording.approvals(report.verification)), _MOST_PEOPLE)
    free = _FREE - 15 * (_lines(report.account, _ACCOUNT_EMS) - 1)
    free -= _LINE * (max(2 * people - 1, 0) + bool(report.changes) + bool(report.runs_out))
    free -= _LINE * (report.account != OWN_ACCOUNT)
    free -= _HEADING * bool(blanks)
    free -= (_HEADING + _ROW * (1 + len(report.risks))) * bool(report.risks)

    shown = dict.fromkeys(heights, 0)
    for name in _turns(urgent, len(report.notices), len(report.results)):
        if shown[name] < len(heights[name]) and (height := heights[name][shown[name]]) <= free:
            shown[name] += 1
            free -= height
    worst = sorted(due, key=lambda provision: WORST_FIRST.index(provision.grade))
    kept = {provision.id for provision in worst[: shown["provisions"] * _PROVISION_COLUMNS]}
    return FirstPage(
        points=sorted(points[: shown["points"]], key=lambda point: KINDS.index(point.kind)),
        notices=shown["notices"],
        results=shown["results"],
        people=people,
        provisions=[provision for provision in due if provision.id in kept],
        all_provisions=len(due),
        checklist=checklist[: shown["blanks"]],
        blanks=sum(blank.points for row in checklist[: shown["blanks"]] for blank in row),
        all_blanks=len(blanks),
    )


def _by_urgency(points: Sequence[OpenPoint]) -> tuple[list[OpenPoint], int]:
    """The points that page one may show, and how many of the first it must.

    Each kind has a turn before any has a second, and bad news comes before the rest, of which
    one stands for all with the same next step. The checklist stands for the annexes, and the panel
    for sign-offs.
    """
    by_kind: dict[str, list[OpenPoint]] = {}
    for point in points:
        if point.kind not in ("annex", "sign-off"):
            by_kind.setdefault(point.kind, []).append(point)
    rounds = [point for turn in zip_longest(*by_kind.values()) for point in turn if point]
    bad = [point for point in rounds if point.kind in BAD_NEWS]
    rest: dict[str, OpenPoint] = {}
    for point in (point for point in rounds if point.kind not in BAD_NEWS):
        rest.setdefault(point.step, point)
    return [*bad, *rest.values()][:_MOST_POINTS], max(1, len({point.kind for point in bad}))


def _checklist(blanks: Sequence[PointIndex]) -> list[list[Blank]]:
    """The blank points in rows. Each goes into the first row that has room for it."""
    by_subject: dict[str, list[str]] = {}
    for point in blanks:
        by_subject.setdefault(point.title, []).append(point.id)
    rows: list[list[Blank]] = []
    for title, ids in by_subject.items():
        text = f"{', '.join(ids)} {title}"
        blank = Blank(text, len(ids), math.ceil(wording.width(text) / _BLANK_EMS))
        room = _BLANK_COLUMNS - blank.columns
        if row := next((row for row in rows if sum(b.columns for b in row) <= room), None):
            row.append(blank)
        else:
            rows.append([blank])
    return rows


def _turns(urgent: int, notices: int, results: int) -> Iterator[_List]:
    """The order in which the lists each take one more entry."""
    rounds = max(results, 2 * _MOST_POINTS)
    for names, times in zip(_TURNS, (urgent, 1, notices, rounds), strict=True):
        yield from names * times


def _lines(text: str, ems: float) -> int:
    return 1 if wording.width(text[:200]) <= ems else 2
