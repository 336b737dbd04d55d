"""The docs name what exists, and leave out nothing that a program can rely on."""

import re
from functools import cache

import pytest
from markdown_it import MarkdownIt

import attest
from tests.support import ROOT

DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *DOCS, *sorted((ROOT / "examples").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def text(name):
    return (ROOT / name).read_text("utf-8")


@cache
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
    assert [page for page in DOCS if f"({page.relative_to(ROOT)})" not in text("README.md")] == []


def test_every_file_that_the_map_of_the_code_names_exists():
    spans = [token.content for token in inline("docs/reference/development.md", "code_inline")]
    paths = [span for span in spans if re.fullmatch(r"[a-z_][a-z_/]*(/|\.\w+)", span)]
    paths = [path for path in paths if path != "attest.verify"]
    assert len(paths) > 50
    assert [p for p in paths if not ((ROOT / p).exists() or (ROOT / "attest" / p).exists())] == []


@pytest.mark.parametrize("name", ["commands", "settings"])
def test_every_flag_and_key_has_its_meaning_in_the_reference(name):
    assert re.findall(r"^.*\|  \|$", text(f"docs/reference/{name}.md"), re.MULTILINE) == []


def test_the_python_example_for_deploying_returns_only_for_an_allowed_model(ws, monkeypatch):
    example = next(one.content for one in tokens("docs/deploying.md") if one.info == "python")
    ws.sign()
    ws.model.rename(ws.root / "my-model")
    monkeypatch.chdir(ws.root)
    ws.write("policy.toml", "require = []")
    exec(example, {})
    ws.write("policy.toml", 'require = ["evaluation"]')
    with pytest.raises(attest.Denied):
        exec(example, {})


def test_the_changelog_has_this_version():
    assert f"\n## {attest.__version__}\n" in text("CHANGELOG.md")
