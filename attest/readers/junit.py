"""JUnit XML. Its test cases are counted, since producers' totals often disagree with them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element

from attest.core.common.text import plural, shorten, some
from attest.core.evidence.kinds.evaluation import Evaluation, Score, Tests
from attest.readers.credentials import hide
from attest.readers.report_file import ReportFile
from attest.readers.shapes import moment
from attest.readers.xml import closed_elements, local_name, root_name

_Outcome = Literal["passed", "failed", "errored", "skipped"]
# A child element or a status, worst first. Surefire's flaky tests passed on a retry.
_MARKS: dict[_Outcome, set[str]] = {
    "failed": {"failure", "rerunfailure", "fail", "failed"},
    "errored": {"error", "rerunerror", "errored", "aborted", "timeout"},
    "skipped": {"skipped", "skip", "notrun", "disabled", "ignored", "pending", "untested"},
}
# Results that GoogleTest and Bazel give to a test that someone chose to leave out.
_LEFT_OUT = ("suppressed", "skipped", "filtered")
_CUT_OFF = ("cancelled", "interrupted")
_SUITES = ("testsuites", "testsuite")
_MOST_NAMED = 100
_NO_TEST = "No test ran."


@dataclass
class _Cases:
    """The test cases of one suite, as far as they show that a test was tried again."""

    count: int = 0
    latest: dict[str, _Outcome] = field(default_factory=dict)
    # The cases that show no failure, and that a later one of the same name follows.
    repeated: Counter[str] = field(default_factory=Counter)
    # pytest writes a case with no name for a test that began and did not end. It is the last one if
    # the run was stopped. If a worker died, the run goes on, and tries that test again.
    ends_unnamed: bool = False

    def add(self, name: str, outcome: _Outcome) -> None:
        if self.latest.get(name) == "passed":
            self.repeated[name] += 1
        self.count, self.latest[name], self.ends_unnamed = self.count + 1, outcome, False


@dataclass
class _Tally:
    outcomes: Counter[_Outcome] = field(default_factory=Counter)
    failures: set[str] = field(default_factory=set)
    unstarted: set[str] = field(default_factory=set)
    times: list[datetime] = field(default_factory=list)
    open_suites: dict[Element, _Cases] = field(default_factory=lambda: defaultdict(_Cases))
    flaky: int = 0
    interrupted: bool = False
    # The most failures and errors that any total claims.
    claimed: int = 0

    def add(self, outcome: _Outcome, name: str) -> None:
        self.outcomes[outcome] += 1
        if outcome in ("failed", "errored"):
            self.failures.add(shorten(name, 200))

    def add_case(self, case: Element, suite: Element) -> None:
        marks = {local_name(child).lower() for child in case}
        marks |= {case.get(key, "").lower() for key in ("status", "result")}
        outcome = next((outcome for outcome, own in _MARKS.items() if marks & own), None)
        if outcome is None and "name" not in case.attrib:
            self.open_suites[suite].ends_unnamed = True
            return
        parts = dict.fromkeys(case.get(key, "").strip() for key in ("classname", "name"))
        name = ".".join(filter(None, parts)) or "an unnamed test"
        if outcome in (None, "skipped") and _was_prevented(case):
            self.unstarted.add(shorten(name, 200))
            outcome = "skipped"
        self.flaky += outcome is None and not marks.isdisjoint(("flakyfailure", "flakyerror"))
        self.open_suites[suite].add(name, outcome or "passed")
        self.add(outcome or "passed", name)

    def add_suite(self, suite: Element) -> None:
        self.claimed = max(self.claimed, _number(suite, "failures") + _number(suite, "errors"))
        with suppress(ValueError):  # The format has no standard, and some write a local form.
            self.times += filter(None, [moment(suite.get("timestamp"))])
        # pytest writes a failed attempt as a pass, and leaves it out of its total. Where the total
        # counts every case, they are different tests that share a name.
        cases = self.open_suites.pop(suite, _Cases())
        surplus = cases.count - (_number(suite, "tests") or cases.count)
        if surplus > 0:
            self.outcomes["passed"] -= min(surplus, cases.repeated.total())
            self.flaky += sum(cases.latest[name] == "passed" for name in cases.repeated)
        self.interrupted |= cases.ends_unnamed


def _was_prevented(case: Element) -> bool:
    """Whether a test was meant to run and could not, which CTest writes as a skip."""
    result = case.get("result", "").lower()
    if case.get("status", "").lower() != "notrun":
        return result in _CUT_OFF
    return not (
        result in _LEFT_OUT
        or any("DISABLED_" in case.get(key, "") for key in ("classname", "name"))
        or any(child.get("message", "").startswith("SKIP_") for child in case)
    )


def _number(suite: Element, key: str) -> int:
    text = suite.get(key, "").strip()
    return int(text) if text.isdecimal() and len(text) < 16 else 0


def claims(source: ReportFile) -> bool:
    """Whether it is XML with `<testsuites>` or `<testsuite>` at its root."""
    return root_name(source) in _SUITES


def read(source: ReportFile) -> Evaluation:
    """The count of each outcome, and the share of the tests that ran which passed."""
    tally = _Tally()
    for element, around in closed_elements(source):
        tag = local_name(element)
        if tag == "testcase":
            tally.add_case(element, around[-1])
        elif tag in _SUITES:
            tally.add_suite(element)
            if element.get("name") == "jest tests" and "tests" in element.attrib:
                # Jest writes a test.todo as if it had passed. Only its total leaves it out.
                todo = tally.outcomes.total() - _number(element, "tests")
                todo = max(0, min(todo, tally.outcomes["passed"]))
                tally.outcomes.update({"passed": -todo, "skipped": todo})
        elif tag in ("error", "failure") and local_name(around[-1]) in _SUITES:
            tally.add("errored", around[-1].get("name") or "an unnamed suite")
        if tag != "skipped":  # Its test case has yet to read its message.
            element.clear()
    count = tally.outcomes
    ran = count.total() - count["skipped"]
    rate = count["passed"] / ran if ran else None
    source.tally.recomputed = True
    score = Score(
        task="tests",
        metric="pass_rate",
        value=rate,
        higher_is_better=True,
        completed=ran,
        total=ran,
    )
    return Evaluation(
        producer="junit",
        created=min(tally.times, default=None),
        scores=(score,) if ran else (),
        tests=Tests(
            passed=count["passed"],
            failed=count["failed"],
            errored=count["errored"],
            skipped=count["skipped"],
            failures=tuple(map(hide, sorted(tally.failures)[:_MOST_NAMED])),
        ),
        problems=tuple(_problems(tally, ran)),
        settings={"run passed only on a retry": str(tally.flaky)} if tally.flaky else {},
    )


def surefire_extras(paths: Collection[Path]) -> set[Path]:
    """Those of Surefire's files that add nothing to its other reports among `paths`.

    It writes each class's results again as text, and an empty report for a class whose tests are
    all in nested classes. Its dumps are not among them, since one may be all that shows a crash.
    """
    given, extras = set(paths), set()
    for report in (path for path in given if path.name.startswith("TEST-")):
        name = report.name.removeprefix("TEST-").removesuffix(".xml")
        extras |= given & {report.with_name(name + end) for end in (".txt", "-output.txt")}
        outer = report.with_name(f"TEST-{name.rpartition('$')[0]}.xml")
        if "$" in name and outer in given and outer not in extras and _is_empty(ReportFile(outer)):
            extras.add(outer)
    return extras


def _is_empty(source: ReportFile) -> bool:
    return claims(source) and read(source).problems == (_NO_TEST,)


def _problems(tally: _Tally, ran: int) -> Iterator[str]:
    if not ran:
        skipped = tally.outcomes["skipped"]
        yield f"No test ran, and {skipped:,} skipped." if skipped else _NO_TEST
    if tally.unstarted:
        names = hide(some(sorted(tally.unstarted), 3))
        yield f"{plural(len(tally.unstarted), 'test')} could not be run: {names}."
    # A case may also lie in an element that is no suite.
    if tally.interrupted or any(cases.ends_unnamed for cases in tally.open_suites.values()):
        yield "The run was interrupted: a test began and has no result."
    if tally.claimed and not tally.failures:
        yield f"Its totals claim {plural(tally.claimed, 'failure')}, and no test case shows one."
