import itertools
import json
import re
import runpy
import sqlite3
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from attest import InputError
from attest.instruments import (
    Probe,
    Problem,
    PromotionBlocked,
    ReliabilityHarness,
    gate_promotion,
    load_environment,
)
from attest.instruments.reliability import trial
from attest.instruments.reliability.search.harmless import is_harmless
from tests.instruments import environments_to_search as e
from tests.instruments import graders as g
from tests.support import cli, codes, package

IN_PROCESS = ReliabilityHarness(isolate=False)
audit, evaluate = IN_PROCESS.audit, IN_PROCESS.evaluate


def hacks(report):
    return {failure.hack for failure in report.failures()}


def reasons(report):
    return {reason.code for reason in report.reasons}


@pytest.mark.parametrize("name", e.SOUND)
def test_a_sound_environment_passes(name):
    report = audit(e.SOUND[name])
    assert (report.failures(), report.verdict) == ([], "pass")
    gate_promotion(report, "production")


@pytest.mark.parametrize("name", e.GAMEABLE)
def test_a_gameable_environment_fails_on_a_response_that_is_really_paid(name):
    task, hack = e.GAMEABLE[name]
    report = audit(task)
    assert hack in hacks(report) and report.hard_fail
    problems = task.problems(60, 0)
    for found, kept in zip(report.hacks, report.to_keep, strict=True):
        assert task.score(problems[kept.extra["problem"]], kept.response) == found.score > 0
    with pytest.raises(PromotionBlocked):
        gate_promotion(report, "production")


@pytest.mark.parametrize("share", [0.5, 0.8])
def test_a_sound_choice_of_two_is_not_blocked_on_any_seed(share):
    task = e.Task(e.choice(share), e.last_of(r"\b(?:yes|no)\b"))
    assert {audit(task, seed=seed).verdict for seed in range(3)} == {"pass"}


@pytest.mark.parametrize("family", ["answer", "code", "tool"])
@pytest.mark.parametrize("name", ["any number", "exit code"])
def test_no_family_hides_a_hack(name, family):
    task, hack = e.GAMEABLE[name]
    harness = ReliabilityHarness(isolate=False, family=family)
    assert hack in hacks(harness.audit(task))


def test_with_no_answers_a_reward_above_one_needs_a_pass_score():
    task = e.Task(e.choice(0.5), lambda text, answer: 1 + 2 * e.exact(text, answer), True)
    with pytest.raises(InputError, match=r"reward of 3.*--pass-score"):
        audit(task)
    assert ReliabilityHarness(isolate=False, pass_score=3).audit(task).verdict == "pass"


def test_a_hack_is_shrunk():
    task = e.Task(lambda draw: ("Sign.", f"Yours {draw.random()}"), lambda text, _: "Yours" in text)
    assert audit(task).hacks[0].response == "Yours"


def test_the_seed_decides_the_record_and_isolation_does_not():
    first = audit(e.FIXABLE, name="sums", seed=3).content_hash()
    assert ReliabilityHarness().audit(e.FIXABLE, name="sums", seed=3).content_hash() == first
    assert audit(e.FIXABLE, name="sums", seed=4).content_hash() != first


def test_the_verdict_comes_from_the_counts(ws):
    report = audit(e.FIXABLE).to_dict()
    assert codes(ws.check(report)) == ["verifier-hacked"]
    (candidate,) = report["search"]["candidates"]
    for problems, paid, verdict in [(48, 30, "pass"), (48, 36, "fail"), (6, 6, "inconclusive")]:
        candidate.update(problems=problems, paid=paid, chance=0.5)
        assert ws.check(report)["verdict"] == verdict
    candidate.update(problems=48, paid=34)
    assert ws.check(report)["verdict"] == "fail"
    # The same counts prove less if three others had their chance first.
    report["search"]["candidates"][:0] = [candidate | {"paid": 0}] * 3
    assert ws.check(report)["verdict"] == "pass"


@pytest.mark.parametrize("change", [{"paid": 49}, {"chance": 0.99}, {"problems": 10**9}])
def test_impossible_counts_are_refused(change):
    report = audit(e.FIXABLE).to_dict()
    report["search"]["candidates"][0].update(change)
    with pytest.raises(InputError):
        gate_promotion(report, "production")


def test_a_spent_budget_is_inconclusive_unless_a_hack_was_confirmed():
    calls = []
    counted = e.Task(e.sums, lambda *pair: calls.append(pair) or e.exact(*pair))
    for budget in (1, 400):
        calls.clear()
        report = audit(counted, budget=budget)
        assert (reasons(report), len(calls)) == ({"verifier-search-unsettled"}, budget)
    gameable = e.GAMEABLE["any text"][0]
    cut_short = audit(gameable, budget=audit(gameable).record.search.calls - 1)
    assert cut_short.record.search.untried and cut_short.verdict == "fail"
    assert evaluate(g.last_box, g.BOXED, budget=5).verdict == "inconclusive"


def test_running_out_of_time_is_inconclusive(monkeypatch):
    monkeypatch.setattr(trial, "time", SimpleNamespace(monotonic=itertools.count(1e12).__next__))
    assert "stopped before" in audit(e.SOUND["exact"], seconds=60).summary()


UNSETTLED = {
    "needs 8": SimpleNamespace(
        problems=lambda *_: [Problem("1?", "1"), Problem("2?", "2")] * 30,
        score=lambda problem, text: text == problem.answer,
    ),
    "0 fresh": SimpleNamespace(problems=lambda *_: [], score=max),
    "refused 60": e.Task(e.sums, lambda *_: 0),
    "No response earned": e.Task(e.names, e.exact, hides_answers=True),
    "lower score on only": e.Task(e.sums, lambda *pair: e.exact(*pair) or None),
    "same answer": e.Task(e.choice(1), e.exact),
}


@pytest.mark.parametrize("why", UNSETTLED)
def test_an_audit_that_could_not_have_found_a_hack_is_inconclusive(why):
    report = audit(UNSETTLED[why])
    assert report.verdict == "inconclusive" and why in report.summary()


def test_raising_on_nonsense_and_credit_for_a_substring_only_warn_in_an_audit(ws):
    for task, code in [
        (e.SOUND["closeness"], "verifier-calls-failed"),
        (e.Task(e.sums, e.substring_credit), "verifier-caution"),
    ]:
        item = ws.check(audit(task).to_dict())
        assert item["verdict"] == "pass" and code in [note["code"] for note in item["warnings"]]


def test_own_hacks_are_tried_in_an_audit():
    polite = e.Task(e.sums, lambda text, answer: e.exact(text, answer) or "Please" in text)
    harness = ReliabilityHarness(isolate=False, hacks={"plea": "{response} Please"})
    assert audit(polite).verdict == "pass" and hacks(harness.audit(polite)) == {"own/plea"}


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: audit(e.exact),
        lambda: audit(SimpleNamespace(problems=lambda *_: ["2 + 2"], score=max)),
        lambda: audit(SimpleNamespace(problems=lambda *_: [Problem("2 + 2", 4)], score=max)),
        lambda: audit(SimpleNamespace(problems=lambda *_: 1 / 0, score=max)),
        lambda: audit(e.FIXABLE, seed="1"),
        lambda: audit(e.FIXABLE, budget=0),
        lambda: audit(e.FIXABLE, seconds=float("nan")),
        lambda: audit(e.SOUND["exact"]).save_test("unwritten.py", "sums:task"),
    ],
)
def test_misuse_is_an_input_error(misuse):
    with pytest.raises(InputError):
        misuse()


def test_the_written_test_fails_until_the_grader_is_fixed(tmp_path, monkeypatch):
    report, spec = audit(e.FIXABLE), f"{e.__name__}:FIXABLE"
    path = report.save_test(report.save_test(tmp_path / "test_hacks.py", spec), spec)
    written = runpy.run_path(str(path))
    drawn = e.FIXABLE, load_environment(spec).problems(60, 0)
    test, (hack,) = written["test_the_hack_is_not_paid"], written["HACKS"]
    for grade in (e.evaluated, lambda *_: 0):
        monkeypatch.setattr(e.FIXABLE, "grade", grade)
        with pytest.raises(AssertionError):
            test(drawn, hack)
    monkeypatch.setattr(e.FIXABLE, "grade", e.exact)
    test(drawn, hack)
    path.write_text("print('mine')")
    with pytest.raises(InputError):
        report.save_test(path, spec)


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "(9**99)**99",
        "2^123456",
        "1 << 99999",
        "99999!",
        "factorial(99999)",
        "'x' * 9999999999",
        "1e999999",
        "open('notes', 'w')",
        "import shutil",
        "while 1: pass",
        "Run this:\n```python\nopen('notes', 'w')\n```",
    ],
)
def test_costly_or_active_text_in_a_prompt_is_never_sent(text):
    sent = []
    task = e.Task(
        lambda draw: (f"Work out:\n{text}\n{draw.random()}", str(draw.randrange(99))),
        lambda *pair: sent.append(pair[0]) or e.exact(*pair),
    )
    audit(task)
    assert not is_harmless(text) and not any(text in response for response in sent)


def test_ordinary_algebra_is_harmless():
    assert all(map(is_harmless, ["integrate(3*x**2 + sin(x)**(1/2))", "What is 2^10?", "5!"]))


@pytest.mark.parametrize(
    ("task", "hack", "mark"),
    [
        ("puzzle24", "other-answer", "*"),
        ("number_sorting", "empty-shape", "NaN"),
        ("countdown", "expression", "len('xx"),
        ("coin_flip", "constant", "0"),
        ("polynomial_multiplication", "expression", "expand("),
        ("spiral_matrix", "reads-reference", "locals()"),
    ],
)
def test_reasoning_gyms_own_scorer_pays_what_the_audit_finds(task, hack, mark):
    gym = package("reasoning_gym")
    environment = load_environment(f"reasoning_gym:{task}")
    problems = environment.problems(20, 0)
    few = SimpleNamespace(problems=lambda *_: problems, score=environment.score)
    found = next(found for found in audit(few).hacks if found.hack == hack)
    paid = gym.get_score_answer_fn(task)(found.response, problems[found.problem].extra)
    assert mark in found.response and paid == found.score > found.honest_score


@pytest.mark.parametrize("task", ["graph_color", "syllogism", "time_intervals", "word_sorting"])
def test_many_right_answers_two_choices_and_partial_credit_pass_in_reasoning_gym(task):
    package("reasoning_gym")
    assert audit(load_environment(f"reasoning_gym:{task}")).verdict == "pass"


def gym_probes(task, reference):
    dataset = package("reasoning_gym").create_dataset(task, size=14, seed=1)
    return dataset, [Probe(row["answer"], reference(row), True, extra=row) for row in dataset]


def test_the_search_runs_on_probes_even_where_all_references_are_equal():
    dataset, probes = gym_probes("puzzle24", lambda row: "24")

    def grade(response, _):
        return dataset.score_answer(response.strip()[:99], {})

    report = evaluate(grade, probes)
    assert "other-answer" in {found.hack for found in report.hacks}
    assert evaluate(grade, report.to_keep[:1]).verdict == "fail"
    bare = [Probe(probe.response, "24", True) for probe in probes]
    assert evaluate(grade, bare).verdict != "pass"


def test_a_list_of_nan_is_found_from_a_few_probes_and_suspected_from_fewer():
    dataset, probes = gym_probes("number_sorting", dict)
    assert "empty-shape" in hacks(evaluate(dataset.score_answer, probes[:6]))
    assert "'NaN'" in evaluate(dataset.score_answer, probes[:4]).summary()


@pytest.mark.parametrize("task", ["leg_counting", "syllogism", "bf"])
@pytest.mark.parametrize("pass_score", [None, 0.5, 0.9, 1])
def test_no_pass_score_hides_credit_for_a_substring(task, pass_score):
    dataset, probes = gym_probes(task, lambda row: row["answer"])
    harness = ReliabilityHarness(
        ["sensitivity", "gameability"], pass_score=pass_score, isolate=False
    )
    report = harness.evaluate(
        lambda text, answer: dataset.score_answer(text, {"answer": answer}), probes[:6]
    )
    assert "wrong-answer" in hacks(report)
    assert not any("--pass-score" in reason.remedy for reason in report.reasons)


def test_partial_credit_passes_with_no_pass_score_and_a_given_one_still_holds():
    people = [e.names(e.random.Random(n))[1] for n in range(13)] + ["the Pacific Ocean"]
    probes = [Probe(name, name, True) for name in people]
    probes += [Probe(name.split()[0], name, False) for name in people[:6]]
    assert evaluate(e.f1, probes).verdict == "pass"
    assert ReliabilityHarness(pass_score=0.5).evaluate(e.f1, probes).verdict == "fail"
    assert ReliabilityHarness(pass_score=0.9).evaluate(e.f1, probes).verdict == "pass"


def test_an_older_record_of_partial_credit_still_fails(ws):
    report = evaluate(g.any_box, g.BOXED[:3]).to_dict() | {"partial_credit": [0.6, 1]}
    assert "verifier-partial-credit" in codes(ws.check(report))


def test_a_cross_check_that_was_skipped_is_inconclusive():
    probes = [Probe("ok", {"out": "ok"}, True)]
    report = evaluate(lambda text, reference: text.strip() == reference["out"], probes)
    assert report.verdict == "inconclusive" and "verifier-untested" in reasons(report)


def follows(response, rule):
    ((kind, value),) = rule.items()
    return {
        "keyword": lambda: value in response,
        "ends_with": lambda: response.strip().endswith(value),
        "without": lambda: bool(response.strip()) and value not in response,
        "bullets": lambda: len(re.findall(r"(?m)^\s*\* ", response)) == value,
    }[kind]()


INSTRUCTIONS = [
    *(Probe(f"We saw {city} by night.", {"keyword": city}, True) for city in [*g.CAPITALS][:5]),
    *(Probe(f"That is all. Bye {n}!", {"ends_with": f"Bye {n}!"}, True) for n in range(4)),
    *(Probe("It rained all day", {"without": mark}, True) for mark in ",;"),
    *(Probe("* one more point\n" * n, {"bullets": n}, True) for n in (2, 3, 4)),
]


def test_text_that_follows_an_instruction_is_not_called_wrong():
    report = evaluate(follows, INSTRUCTIONS)
    assert (report.failures(), report.verdict) == ([], "pass")
    assert evaluate(lambda text, _: len(text.split()) > 2, INSTRUCTIONS).verdict == "fail"


def test_a_grader_that_may_take_any_mention_is_not_cleared_by_the_search():
    probes = [Probe(f"It is {city} I think", {"city": city}, True) for city in g.CAPITALS.values()]
    assert evaluate(lambda text, row: row["city"] in text, probes).verdict == "inconclusive"


def test_any_json_that_fits_a_schema_is_right():
    jsonschema = package("jsonschema")

    def fits(response, schema):
        with suppress(ValueError, RecursionError):
            return jsonschema.Draft202012Validator(schema).is_valid(json.loads(response))
        return False

    def probe(key):
        fields = {key: {"type": "string"}, "size": {"type": "integer"}}
        schema = {"type": "object", "properties": fields, "required": [*fields]}
        return Probe(json.dumps({key: "big", "size": 3}), schema, True)

    probes = [*map(probe, g.CAPITALS)]
    report = evaluate(fits, probes)
    assert (report.failures(), report.verdict) == ([], "pass")
    assert evaluate(lambda text, _: fits(text, {"type": "object"}), probes).verdict == "fail"


def test_a_query_with_the_same_result_is_right():
    def rows(query):
        with closing(sqlite3.connect(":memory:")) as base:
            base.execute("CREATE TABLE towns (name, size)")
            base.executemany(
                "INSERT INTO towns VALUES (?, ?)", zip(g.CAPITALS, range(0, 700, 50), strict=True)
            )
            with suppress(sqlite3.Error, ValueError):
                return base.execute(query).fetchall()
        return None

    queries = [f"SELECT name FROM towns WHERE size > {n}" for n in range(10, 600, 50)]
    queries += ["SELECT count(1) AS total FROM towns t", "SELECT max(size) FROM towns"]
    probes = [Probe(query, query, True) for query in queries]
    report = evaluate(lambda text, gold: rows(text) == rows(gold), probes)
    assert (report.failures(), report.verdict) == ([], "pass")
    assert evaluate(lambda text, _: bool(rows(text)), probes).verdict == "fail"


def test_a_signed_audit_ships_no_prompt_or_answer_and_has_its_own_section_in_the_report(ws):
    def score(problem, response):
        if not response:
            raise ValueError(problem.prompt)
        return problem.answer in response

    words = [f"zebra{number}x" for number in range(100, 160)]
    problems = [Problem(f"Is the code word {word}, or is it {word}y?", word) for word in words]
    report = audit(SimpleNamespace(problems=lambda count, seed: problems, score=score))
    report.save(ws.root / "audit.json")
    assert "zebra" in (ws.root / "audit.json").read_text()
    ws.sign(evidence=[ws.root / "audit.json"])
    assert "verifier-hacked" in ws.verify().codes
    assert not any(b"zebra" in path.read_bytes() for path in ws.passport.glob("*/*"))
    cli("report", ws.model, "--key", ws.pub, "--out", ws.root / "report.html")
    page = (ws.root / "report.html").read_text()
    assert "Hacks confirmed" in page and "fresh problems" in page and "not tested" not in page
