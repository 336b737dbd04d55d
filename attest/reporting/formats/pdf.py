"""The PDF: tagged PDF/A-3a, with the passport attached, and the same bytes each time."""

import ctypes.util
import io
import os
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from datetime import datetime
from importlib import import_module
from typing import Any

from attest.core.common.errors import MISSING_DEPENDENCY, InputError
from attest.core.common.text import shorten, some
from attest.reporting.content import AuditReport
from attest.reporting.formats.attachments import Attached
from attest.reporting.formats.templating import Templates

# Gives relative URLs something to resolve against, so that they reach the fetcher and are refused.
_BASE = "file:///templates/"
_ENVIRONMENT = threading.Lock()
_INSTALL = (
    "On Debian or Ubuntu, install libpango-1.0-0, libpangoft2-1.0-0, libharfbuzz0b, "
    "libharfbuzz-subset0 and fonts-noto-core; on macOS, run `brew install pango`. "
    "Or write HTML, which needs none of them: --out report.html."
)


def load_engine() -> Any:
    """WeasyPrint, without the advice that it prints when a system library is missing."""
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(), _exact_library_names():
            warnings.simplefilter("ignore")
            return import_module("weasyprint")
    except (OSError, ImportError) as error:
        absent = "the weasyprint package" if isinstance(error, ImportError) else "Pango"
        raise InputError(
            f"A PDF needs {absent}, which could not be loaded.", _INSTALL, MISSING_DEPENDENCY
        ) from None


def render(
    templates: Templates,
    context: Mapping[str, object],
    files: Sequence[Attached],
    content: AuditReport,
) -> tuple[bytes, list[str]]:
    """The PDF, and notes for whoever made it about characters that no font could draw."""
    at = content.verification.at
    data, undrawable = _write(templates.html(context), files, at)
    if not undrawable:
        return data, []
    # An empty box would hide what the name was, and PDF/A forbids it.
    data, in_templates = _write(templates.html(context, undrawable), files, at)
    points = some([f"U+{point:04X}" for point in sorted(in_templates or undrawable)])
    if in_templates:
        raise InputError(
            f"No installed font has {points}, which the templates use.",
            _INSTALL,
            MISSING_DEPENDENCY,
        )
    return data, [
        f"No installed font has {points}, so the PDF spells out their code points. "
        "Install a font for them, such as fonts-noto-core or fonts-noto-cjk."
    ]


def _write(html: str, files: Sequence[Attached], at: datetime) -> tuple[bytes, set[int]]:
    """The PDF, and the code points in it that no font has."""
    engine = load_engine()
    refused: list[str] = []

    class Embedded(engine.URLFetcher):  # type: ignore[misc,name-defined]
        """Opens what a template embeds with `asset`, and no file or address."""

        def fetch(self, url: str, headers: object = None) -> object:
            if not url.startswith("data:"):
                refused.append(url.removeprefix(_BASE))
                raise ValueError("refused")
            return super().fetch(url, headers)

    attached = [_attached(engine, file, at) for file in files]
    options = {"pdf_variant": "pdf/a-3a", "attachments": attached, "output_intent": "srgb"}
    with _fixed_font_dates():
        source = engine.HTML(string=html, base_url=_BASE, url_fetcher=Embedded())
        document = source.render(**options)
        data: bytes = document.write_pdf(**options)
    if refused:
        raise InputError(
            f"A template refers to {shorten(refused[0], 100)}, and a report fetches nothing.",
            "Put the file in the templates' folder, and embed it with {{ asset('NAME') }}.",
        )
    return data, {point for font in document.fonts.values() for point in font.missing}


@contextmanager
def _exact_library_names() -> Iterator[None]:
    """Skip the slow search for WeasyPrint's libraries on Linux.

    WeasyPrint tries each library's Windows names first, and Python starts ldconfig, a compiler
    and a linker to look for each. Its later names, such as libpango-1.0.so.0, load as they are.
    """
    with _ENVIRONMENT:
        search = ctypes.util.find_library

        def find(name: str) -> str | None:
            ours = any(part in name for part in ("gobject", "pango", "harfbuzz", "fontconfig"))
            return None if ours and sys.platform == "linux" else search(name)

        ctypes.util.find_library = find
        try:
            yield
        finally:
            ctypes.util.find_library = search


def _attached(engine: Any, file: Attached, at: datetime) -> Any:
    name, description, data, relationship = file
    attached = engine.Attachment(
        string=data, name=name, description=description, created=at, modified=at
    )
    attached.relationship = relationship
    # Left to guess the type, WeasyPrint asks the machine's own list, and the bytes would vary.
    attached.source = nullcontext((io.BytesIO(data), None, None, file.media_type))
    return attached


@contextmanager
def _fixed_font_dates() -> Iterator[None]:
    """fontTools stamps each font that it rewrites with the time, unless this variable is set."""
    with _ENVIRONMENT:
        before = os.environ.get("SOURCE_DATE_EPOCH")
        os.environ["SOURCE_DATE_EPOCH"] = "0"
        try:
            yield
        finally:
            if before is None:
                del os.environ["SOURCE_DATE_EPOCH"]
            else:
                os.environ["SOURCE_DATE_EPOCH"] = before
