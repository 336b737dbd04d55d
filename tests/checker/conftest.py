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


# A new window costs Chromium more than most tests do, so they share one.
@pytest.fixture(scope="module")
def window(browser, page):
    return Reader(browser, page)


@pytest.fixture
def reader(window):
    window.errors.clear()
    window.tab.goto(window.url)
    yield window
    assert {url for url in window.requests if not url.startswith("blob:")} <= {window.url}
