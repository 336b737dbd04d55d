import pytest

from tests.checker.browser import Reader, build, chromium


@pytest.fixture(scope="session")
def page(tmp_path_factory):
    return build(tmp_path_factory.mktemp("checker") / "attest-check.html")


# Playwright keeps an event loop running, which other tests must not inherit.
@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def reader(browser, page):
    reader = Reader(browser, page)
    yield reader
    reader.tab.close()
    assert {url for url in reader.requests if not url.startswith("blob:")} <= {reader.url}
