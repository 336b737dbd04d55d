"""The docs name what exists, and leave out nothing that a program can rely on."""

import inspect
import re

import pytest
from markdown_it import MarkdownIt
from pydantic import BaseModel

import attest
import attest.instruments
from tests.support import ROOT, cli

DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *DOCS, *sorted((ROOT / "examples").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def text(name):
    return (ROOT / name).read_text("utf-8")


def tokens(page):
    return MarkdownIt().enable("table").parse(text(page))


def inline(page, kind):
    return [one for token in tokens(page) for one in token.children or () if one.type == kind]


def anchors(page):
    found = tokens(page)
    titles = (found[at + 1] for at, token in enumerate(found) if token.type == "heading_open")
    words = ("".join(part.content for part in title.children) for title in titles)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in words}


@each_page
def test_every_link_within_the_repository_leads_somewhere(page):
    for link in (token.attrs["href"] for token in inline(page, "link_open")):
        if not link.startswith(("http:", "https:")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS if f"(docs/{page.name})" not in text("README.md")] == []


def test_every_file_that_the_map_of_the_code_names_exists():
    spans = [token.content for token in inline("docs/development.md", "code_inline")]
    paths = [span for span in spans if re.fullmatch(r"[a-z_][a-z_/]*(/|\.\w+)", span)]
    paths = [path for path in paths if path != "attest.verify"]
    assert len(paths) > 50
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "attest" / p).exists())] == []


@pytest.mark.parametrize("module", [attest, attest.instruments], ids=lambda one: one.__name__)
def test_the_python_reference_has_every_public_name_with_its_arguments_or_fields(module):
    spans = [token.content for token in inline("docs/python.md", "code_inline")]
    entries = {span.partition("(")[0] for span in spans}
    words = set(re.findall(r"\w+", " ".join(spans)))
    for name in module.__all__:
        assert name in entries
        value = getattr(module, name)
        if inspect.isclass(value) and issubclass(value, BaseModel):
            assert value.model_fields.keys() <= words, name
        elif inspect.isfunction(value) or any(span.startswith(f"{name}(") for span in spans):
            assert inspect.signature(value).parameters.keys() <= words, name


def test_the_python_reference_opens_with_an_example_that_runs(ws, monkeypatch, capsys):
    monkeypatch.chdir(ws.root)
    exec(next(one.content for one in tokens("docs/python.md") if one.type == "fence"), {})
    assert capsys.readouterr().out.strip() == cli("show", "model", "--json").json["model_digest"]


def test_the_changelog_has_this_version():
    assert f"\n## {attest.__version__}\n" in text("CHANGELOG.md")
