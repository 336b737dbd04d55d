"""Filling the templates, so that whatever users wrote stays text."""

import base64
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import jinja2
from jinja2.sandbox import SandboxedEnvironment
from markupsafe import Markup

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.core.common.text import byte_size, plural, printable, shorten, some, utc
from attest.disk.reading import read_bytes
from attest.reporting import wording

_LONGEST = 2_000
_ASSET_BYTES = 16 * limits.MIB
_MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".svg": "image/svg+xml",
    ".ttf": "font/ttf",
    ".otf": "font/otf",
    ".woff": "font/woff",
    ".woff2": "font/woff2",
}
# What Markdown, or a site that renders it, could take for markup, a link or a mention.
_MARKDOWN = re.compile(
    r"[\\`*\[\]<>|&~#$@{}]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE
)
# A citation of evidence, and not part of a name such as multilingual-E5-large.
_REFERENCE = re.compile(r"(?<![\w/.-])E\d+(?![\w/-])")


def built_in() -> Path:
    """A wheel has the templates inside the package. A checkout has them beside it."""
    package = Path(__file__).resolve().parents[2]
    shipped = package / "report_templates"
    return shipped if shipped.is_dir() else package.parent / "report_templates"


class Templates:
    """The built-in templates, under any that a folder overrides by name."""

    def __init__(self, override: Path | None = None) -> None:
        self._override = override
        self._folders = [built_in()]
        if override is not None:
            names = sorted(path.name for path in built_in().iterdir())
            if not any((override / name).is_file() for name in names):
                raise InputError(
                    f"{override} is not a folder that holds a template.",
                    f"Give --templates a folder with one or more of {', '.join(names)}.",
                )
            self._folders.insert(0, override)
            environment = self._environment(str, escape=True)
            with self._mistakes():
                for name in names:
                    environment.get_template(name)

    def html(self, context: Mapping[str, object], undrawable: Collection[int] = ()) -> str:
        """The HTML report. The code points in `undrawable`, which no font has, are spelt out."""
        spelt = {point: f"[U+{point:04X}]" for point in undrawable}

        def as_text(value: object) -> object:
            return value if isinstance(value, Markup) else _text(value).translate(spelt)

        def fit(text: str, ems: float) -> str:
            return wording.fit(text.translate(spelt), ems)

        anchors = cast(Collection[str], context["anchors"])

        def link(found: re.Match[str]) -> str:
            ref = found[0]
            return f'<a class="ref" href="#{ref}">{ref}</a>' if ref in anchors else ref

        def linked(text: object) -> Markup:
            return Markup(_REFERENCE.sub(link, str(Markup.escape(as_text(text)))))

        context = {**context, "spelt_out": bool(spelt), "fit": fit}
        return self._render("report.html.j2", context, as_text, True, linked)

    def markdown(self, context: Mapping[str, object]) -> str:
        """The Markdown report, with every value escaped."""
        return self._render("report.md.j2", context, as_markdown, False)

    def _render(
        self,
        name: str,
        context: Mapping[str, object],
        as_text: Callable[[object], object],
        escape: bool,
        linked: Callable[[object], str] = str,
    ) -> str:
        environment = self._environment(as_text, escape)
        environment.filters["linked"] = linked
        with self._mistakes():
            return environment.get_template(name).render(context)

    def _environment(self, as_text: Callable[[object], object], escape: bool) -> jinja2.Environment:
        environment = SandboxedEnvironment(
            loader=jinja2.ChoiceLoader(
                [
                    jinja2.FileSystemLoader(self._folders, encoding="utf-8-sig"),
                    jinja2.PrefixLoader({"default": jinja2.FileSystemLoader(built_in())}),
                ]
            ),
            optimized=False,  # A template runs only once, so optimising it gains nothing.
            autoescape=escape,
            finalize=as_text,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.globals.update(asset=self._asset, words=wording)
        environment.filters.update(
            clip=shorten,
            linked=str,
            gist=wording.gist,
            ems=wording.width,
            prose=lambda text: " ".join(text.split()),
            plural=plural,
            some=some,
            byte_size=byte_size,
            utc=utc,
            number=wording.number,
            when=lambda time: time.label,
        )
        return environment

    def _asset(self, name: str) -> Markup:
        """A picture or font from the templates' folder, as a `data:` URL."""
        media_type = _MEDIA_TYPES.get(Path(name).suffix.lower())
        for folder in self._folders:
            path = folder / name
            if media_type and path.resolve().is_relative_to(folder.resolve()) and path.is_file():
                encoded = base64.b64encode(read_bytes(path, _ASSET_BYTES)).decode()
                return Markup(f"data:{media_type};base64,{encoded}")
        raise InputError(
            f"A template asks for the asset {name!r}, which is not in {self._folders[0]}.",
            f"Put it in that folder. Its name must end in one of {', '.join(_MEDIA_TYPES)}.",
        )

    @contextmanager
    def _mistakes(self) -> Iterator[None]:
        """Turn an error in the user's templates into an `InputError`."""
        try:
            yield
        except Exception as error:  # An expression in a template can raise anything.
            if self._override is None or isinstance(error, InputError):
                raise
            place = f"A template in {self._override}"
            if isinstance(error, jinja2.TemplateSyntaxError):
                place = f"{error.filename}, line {error.lineno},"
            raise InputError(
                f"{place} cannot be used: {type(error).__name__}: {error}.",
                "Correct the template, or leave out --templates.",
            ) from None


def as_markdown(value: object) -> str:
    """A value with all escaped that Markdown could take for markup inside a line."""
    return _MARKDOWN.sub(r"\\\g<0>", _text(value))


def _text(value: object) -> str:
    return "" if value is None else printable(shorten(str(value), _LONGEST))
