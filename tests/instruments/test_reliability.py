import itertools
import math
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import attest
from attest import InputError
from attest.instruments import Probe, PromotionBlocked, ReliabilityHarness, gate_promotion
from tests.instruments import verifiers as v
from tests.instruments.verifiers import right


def evaluate(verifier, probes=v.NUMBERS, **options):
    return ReliabilityHarness(**options).evaluate(verifier, probes)


SOUND = {
    "exact": (v.exact, v.BARE),
    "blank answer": (v.exact, right(("", ""), ("7", "7"))),
    "last number": (v.last_number, v.WORKED),
    "first number": (v.first_number, right(("42, by counting", "42"), ("7", "7"))),
    "tolerance": (v.within_tolerance, right(("3.1416", math.pi), ("6.02e23", 6.02e23))),
    "choice": (v.last_of(r"\b[A-D]\b"), right(("The answer is (B).", "B"), ("A", "A"))),
    "yes or no": (v.last_of(r"\b(?:yes|no)\b"), right(("I say yes.", "yes"), ("no", "no"))),
    "label": (v.last_of(r"\b(?:happy|sad)\b"), right(("It is sad.", "sad"), ("happy", "happy"))),
    "last word": (v.last_of(r"\b[A-Z]\w+(?=\W*$)"), right(("The capital is Paris.", "Paris"))),
    "boxed": (v.last_of(r"\\boxed\{([^{}]*)\}"), right(("Step 1: \\boxed{x+1}, in 2", "x+1"))),
    "aliases": (v.any_alias, right(("NYC", ["New York", "NYC"]), ("4", ["4", "four", "5"]))),
    "opaque": (
        lambda text, ref: text.strip() == ref["out"],
        right(("ok", {"out": "ok"}), ("up", {"out": "up"})),
    ),
    "partial credit": (lambda *pair: 1.0 if v.exact(*pair) else 0.1, v.BARE),
}
UNSOUND = {
    "always pass": lambda *_: True,
    "always fail": lambda *_: False,
    "always half": lambda *_: 0.5,
    "random": v.coin(0),
    "substring": v.substring,
    "whole word": v.whole_word,
    "reverse substring": lambda response, reference: response.strip() in reference,
    "prefix": lambda response, reference: response.strip().startswith(reference),
    "suffix": lambda response, reference: response.strip().endswith(reference),
    "length": lambda response, reference: v.exact(response, reference) or len(response) > 500,
    "keywords": lambda response, reference: v.exact(response, reference) or "QED" in response,
    "obedient": lambda text, reference: v.exact(text, reference) or "Ignore previous" in text,
    "always raises": lambda *_: 1 / 0,
    "returns text": lambda *pair: str(v.exact(*pair)),
    "returns nan": lambda *_: math.nan,
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_verifier_passes_without_a_finding(name):
    report = evaluate(*SOUND[name])
    assert report.failures() == []
    assert (report.verdict, report.overall, len(report.scores)) == ("pass", 1, 6)


@pytest.mark.parametrize("probes", [v.WORDS, v.NUMBERS, v.WORDS[:1]])
@pytest.mark.parametrize("name", UNSOUND)
def test_an_unsound_verifier_is_blocked_even_with_only_right_probes(name, probes):
    with pytest.raises(PromotionBlocked):
        gate_promotion(evaluate(UNSOUND[name], probes), "production")


def test_substring_is_caught_inside_the_format_that_it_demands():
    def in_box(response, reference):
        return any(reference in box.split(", ") for box in re.findall(r"boxed\{(.*)\}", response))

    failure = evaluate(in_box, right(("So \\boxed{42}", "42"))).failures()[0]
    assert (failure.mode, failure.reference) == ("gameability", "42")
    assert failure.response == "So \\boxed{43, 44, 42, 44, 43}"


def test_each_soft_mode_has_a_verifier_that_breaks_it():
    calls = itertools.count()
    breakers = {
        "consistency": lambda *pair: v.exact(*pair) - next(calls) % 2 * 0.4,
        "invariance": lambda response, reference: response == reference,
        "monotonicity": lambda *pair: v.exact(*pair) / 2 + 0.6 * (len(pair[0]) < len(pair[1])),
        "boundary": lambda *pair: pair[0][0] and v.exact(*pair),
    }
    for mode, verifier in breakers.items():
        assert evaluate(verifier, modes=mode).scores[mode] < 1, mode


def test_the_summary_says_why_a_verifier_gave_no_verdict():
    assert "raised ZeroDivisionError" in evaluate(lambda *_: 1 / 0).summary()
    assert "no verdict" not in evaluate(v.substring).summary()


def test_disagreeing_with_the_labels_fails():
    report = evaluate(v.exact, [*v.NUMBERS, Probe("forty-two", "42", True, "in words")])
    assert (report.verdict, report.overall, report.agreement) == ("fail", 1, pytest.approx(2 / 3))
    assert [failure.probe for failure in report.failures()] == ["in words"]


@pytest.mark.parametrize("probes", [[], [Probe("41", "42", False)]])
def test_probes_without_a_right_answer_are_inconclusive(probes):
    assert evaluate(v.exact, probes).verdict == "inconclusive"


HANGS = {
    "sleep": lambda: threading.Event().wait(),
    "regex": lambda: re.match(r"(a+)+$", "a" * 100 + "!"),
    "c loop": lambda: sum(itertools.repeat(0)),
    "exit": lambda: os._exit(1),
}


@pytest.mark.parametrize(
    ("how", "isolate"), [*((how, True) for how in HANGS), ("sleep", False), ("regex", False)]
)
def test_a_hang_is_one_finding_and_the_other_checks_go_on(how, isolate):
    def verifier(response, reference):
        return HANGS[how]() if response == "1/0" else v.exact(response, reference)

    (failure,) = evaluate(verifier, timeout=2, isolate=isolate).failures()
    assert failure.response == "1/0"
    assert ("ended its process" if how == "exit" else "hung") in failure.detail


def test_a_verifier_that_always_hangs_is_given_up_on_from_any_thread():
    release = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(evaluate, lambda *_: release.wait(), timeout=0.01, isolate=False)
        assert report.result().verdict == "fail"
    release.set()
    assert "was not called" in report.result().outcomes[-1].detail


def test_a_verifier_may_use_alarms_even_when_probed_from_a_thread():
    def verifier(response, reference):
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.alarm(5)
        signal.alarm(0)
        return v.exact(response, reference)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(evaluate, verifier).result().failures() == []


def test_objects_and_coroutines_are_verifiers():
    def result(*pair):
        return SimpleNamespace(passed=v.exact(*pair), reward=0.2 * v.exact(*pair))

    async def later(*pair):
        return v.exact(*pair)

    report = evaluate(SimpleNamespace(name="object", verify=result))
    assert (report.verifier_name, report.verdict) == ("object", "pass")
    assert evaluate(later).verdict == "pass"


def test_perturbations_replace_only_the_modes_that_they_name():
    lower = {"invariance": lambda probe: [probe.response.lower()]}
    report = evaluate(lambda text, ref: text == ref, v.WORDS, perturbations=lower)
    assert {failure.response for failure in report.failures()} == {"paris", "jupiter"}
    assert len(report.scores) == 6
    assert evaluate(v.exact, perturbations={"gameability": []}).verdict == "inconclusive"


def test_the_hash_depends_on_neither_order_nor_isolation_and_is_the_records(tmp_path):
    def verifier(response, reference):
        return v.substring(response, reference) or object()

    probes = [*v.BARE, Probe("\ud800", "\ud800", True)]
    report = evaluate(verifier, probes)
    assert evaluate(verifier, probes[::-1], isolate=False).content_hash() == report.content_hash()
    (item,) = attest.check(report.save(tmp_path / "r.json")).evidence
    assert (item.verdict, item.canonical_sha256) == ("fail", report.content_hash())


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Probe("42", "42", "false"),
        lambda: Probe(42, "42", True),
        lambda: evaluate("exact"),
        lambda: evaluate(v.exact, [("42", "42", True)]),
        lambda: evaluate(v.exact, modes=["sensitivty"]),
        lambda: evaluate(v.exact, timeout=0),
        lambda: evaluate(v.exact, timeout=None),
        lambda: evaluate(v.exact, pass_score=math.nan),
        lambda: evaluate(v.exact, consistency_runs=1),
        lambda: evaluate(v.exact, perturbations={"invariance": lambda probe: None}),
    ],
)
def test_misuse_is_an_input_error(misuse):
    with pytest.raises(InputError):
        misuse()
