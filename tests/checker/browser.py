"""Builds the page, and uses it from file:// in Chromium as a reader would."""

import contextlib
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support import ROOT, built, package, tool

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
AGAIN = '() => document.querySelector("#again")?.dispatchEvent(new Event("click"))'
READ = """async (submits) => {
    if (submits) document.querySelector("form").requestSubmit();
    do await new Promise((later) => setTimeout(later, 10));
    while (!document.querySelector("[data-verdict]"));
    const all = (query, read) => [...document.querySelectorAll(query)].map(read);
    return {
        verdict: document.querySelector("[data-verdict]").dataset.verdict,
        rows: all("[data-topic]", (row) => `${row.dataset.topic} ${row.dataset.state}`),
        alarms: all("[data-alarm] h2", (heading) => heading.textContent),
        files: Object.fromEntries(all("#files li", (row) => [row.lastChild.textContent, row.dataset.state])),
        green: document.querySelectorAll(".good").length,
        headline: document.querySelector("[data-verdict]").textContent,
        text: document.querySelector("#outcome").textContent,
    };
}"""  # noqa: E501


@dataclass
class Shown:
    verdict: str
    rows: list[str]
    alarms: list[str]
    files: dict[str, str]
    green: int
    headline: str
    text: str


def build(out, checker=ROOT / "checker"):
    built("checker/node_modules")
    subprocess.run([tool("node"), checker / "build.js", out], check=True, capture_output=True)
    return out


@contextlib.contextmanager
def chromium():
    with package("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=QUIET)


class Reader:
    """One tab. `requests` has every address that it asked for, and `errors` what went wrong."""

    def __init__(self, browser, page):
        self.url = Path(page).as_uri()
        self.tab = browser.new_page(viewport={"width": 320, "height": 400})
        self.tab.set_default_timeout(120_000)
        self.requests, self.errors = [], []
        self.tab.on("request", lambda request: self.requests.append(request.url))
        self.tab.on("pageerror", lambda error: self.errors.append(str(error)))

    def give(self, place, given):
        """A path is chosen as a file or a folder, text is pasted, and True ticks a box."""
        for one in given if isinstance(given, list) else [given]:
            if one is True:
                self.tab.check(f"#{place}")
            elif isinstance(one, str):
                self.tab.locator("#more").evaluate("more => more.open = true")
                self.tab.fill(f"#{place}-text", one)
            elif one:
                kind = "folder" if one.is_dir() else "file"
                self.tab.set_input_files(f'[id="{place}-{kind}"]', one)

    def drop(self, place, path):
        self.tab.locator(f"#{place}").scroll_into_view_if_needed()
        box = self.tab.locator(f"#{place}").bounding_box()
        dragged = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
        event = {"data": dragged, "x": box["x"] + 5, "y": box["y"] + 5}
        session = self.tab.context.new_cdp_session(self.tab)
        for step in ("dragEnter", *["dragOver"] * 3, "drop"):
            session.send("Input.dispatchDragEvent", {"type": step, **event})
        self.tab.wait_for_selector(f"#{place} li, #{place} [role=alert]")

    def fill(self, **given):
        if not self.tab.evaluate(AGAIN):
            self.tab.goto(self.url)
        for place, value in given.items():
            self.give(place, value)

    def shown(self, submits=False):
        shown = Shown(**self.tab.evaluate(READ, submits))
        assert not self.errors
        return shown

    def submit(self):
        return self.shown(submits=True)

    def check(self, parts=None, **given):
        """The page asks for a part that lives elsewhere only once it has read the passport."""
        self.fill(**given)
        shown = self.submit()
        asked = [name for name in parts or {} if f"“{name}” lies outside" in shown.text]
        for name in asked:
            self.give(f"part-{name}", parts[name])
        return self.submit() if asked else shown
