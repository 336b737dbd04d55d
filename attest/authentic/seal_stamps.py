"""Visible signatures added after a seal. One can draw anything, so it may not cover any text."""

import io
from typing import Any

import pypdf

Box = tuple[float, float, float, float]
# With NoZoom or NoRotate, a viewer draws outside the box that was declared.
_FLOATING = 8 | 16
# A glyph's usual width and height, in ems. That is near enough to tell if text is covered.
_WIDE, _TALL = 0.6, 0.75


def stamped_pages(pdf: bytes, sealed_length: int) -> list[int]:
    """The pages with a visible signature. Raises `ValueError` if one lies over text."""
    found = []
    sealed, now = (pypdf.PdfReader(io.BytesIO(data)).pages for data in (pdf[:sealed_length], pdf))
    for number, (before, page) in enumerate(zip(sealed, now, strict=True), 1):
        # Skip only the links that were sealed. An added annotation is checked whatever its subtype.
        own = {ref.idnum for ref in before.annotations or () if ref["/Subtype"] == "/Link"}
        widgets = [ref.get_object() for ref in page.annotations or () if ref.idnum not in own]
        boxes = [_box(*(float(n.get_object()) for n in widget["/Rect"])) for widget in widgets]
        drawn = [(w, b) for w, b in zip(widgets, boxes, strict=True) if b[0] < b[2] or b[1] < b[3]]
        if not drawn:
            continue
        text = _text_boxes(page)
        for widget, box in drawn:
            floats = "/F" in widget and widget["/F"] & _FLOATING
            if floats or any(_overlap(box, text_box) for text_box in text):
                raise ValueError(f"a signature that was added covers text on page {number}")
        found.append(number)
    return found


def _text_boxes(page: Any) -> list[Box]:
    """Roughly where the text of a page lies.

    WeasyPrint places each run of text with a matrix of its own, and gives a glyph two bytes.
    """
    boxes, size = [], 0.0

    def visit(operator: bytes, operands: Any, outer: Any, inner: Any) -> None:
        nonlocal size
        if operator == b"Tf":
            size = float(operands[1])
        elif operator == b"TJ":
            runs = [run.original_bytes for run in operands[0] if hasattr(run, "original_bytes")]
            width = sum(map(len, runs)) / 2 * size * _WIDE
            place = pypdf.Transformation(inner).transform(pypdf.Transformation(outer))
            boxes.append(_box(*place.apply_on((0, 0)), *place.apply_on((width, size * _TALL))))

    page.extract_text(visitor_operand_before=visit)
    return boxes


def _box(left: float, bottom: float, right: float, top: float) -> Box:
    return min(left, right), min(bottom, top), max(left, right), max(bottom, top)


def _overlap(box: Box, other: Box) -> bool:
    return box[0] < other[2] and other[0] < box[2] and box[1] < other[3] and other[1] < box[3]
