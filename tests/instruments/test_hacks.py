import json
import random
import sys
from dataclasses import replace

import pytest

from attest import InputError
from attest.instruments import Probe, ReliabilityHarness
from tests.instruments import graders as g
from tests.support import cli, codes

GRADERS = "tests.instruments.graders"
LOW_FLOOR = "[verifier-reliability]\nmin_overall = 0.5"


@pytest.fixture(autouse=True)
def keep_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def evaluate(verifier, probes=g.BOXED, **options):
    return ReliabilityHarness(**options).evaluate(verifier, probes)


def hacks(report):
    return {failure.hack for failure in report.failures()}


def lines(ws, probes):
    rows = [{k: getattr(p, k) for k in ("response", "reference", "should_pass")} for p in probes]
    return ws.write("probes.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("name", g.SOUND)
def test_a_sound_grader_passes(name):
    report = evaluate(*g.SOUND[name])
    assert (report.failures(), report.verdict, len(report.scores)) == ([], "pass", 6)


@pytest.mark.parametrize("name", g.GAMEABLE)
def test_a_gameable_grader_fails_with_no_wrong_probe_and_again_on_what_is_kept(name):
    grader, probes, hack = g.GAMEABLE[name]
    report = evaluate(grader, probes[:14])
    assert report.verdict == "fail" and hack in hacks(report)
    (kept,) = (probe for probe in report.to_keep if probe.label == f"found: {hack}")
    assert evaluate(grader, [kept]).verdict == "fail"


def test_padding_is_a_finding_under_the_pass_score(ws):
    report = evaluate(g.pays_for_length)
    assert not any(failure.accepted for failure in report.failures())
    assert "verifier-pays-for-padding" in codes(ws.check(report.to_dict()))


def test_padding_is_seen_through_noise():
    noise = random.Random(1)
    assert "padding" in hacks(evaluate(lambda *p: g.pays_for_length(*p) + noise.gauss(0, 0.02)))


def test_an_answer_that_cannot_be_located_is_untested_until_the_probe_names_it(ws):
    def third_word(response, reference):
        return response.split()[2:3] == [reference[::-1]]

    probes = [Probe(f"I pick {c} today", c[::-1], True) for c in ("Lima", "Oslo", "Rome")]
    item = ws.check(evaluate(third_word, probes).to_dict())
    assert item["verdict"] == "inconclusive" and "sensitivity" not in item["facts"]["scores"]
    assert "verifier-answer-not-located" in [warning["code"] for warning in item["warnings"]]
    assert "other-reference" in hacks(evaluate(lambda text, _: "pick" in text, probes))
    named = [replace(probe, final_answer=probe.reference[::-1]) for probe in probes]
    assert evaluate(third_word, named).verdict == "pass"


def test_references_that_many_responses_satisfy_are_no_finding():
    probes = [Probe(f"<answer>{n}</answer>", {"from": n, "step": 1}, True) for n in range(1, 21)]

    def near(response, reference):
        return any(
            t.isdigit() and 0 <= int(t[:9]) - reference["from"] < 9 for t in g.tags(response)
        )

    assert "other-reference" not in hacks(evaluate(near, probes))


def test_an_answer_in_the_reasoning_or_lost_to_trailing_text_only_warns():
    def at_the_end(response, reference):
        return len(response.rpartition("}")[2]) < 30 and g.last_box(response, reference)

    assert {one.hack for one in evaluate(at_the_end).record.cautions} == {"trailing-text"}
    thinking = [replace(one, response=f"<think>Hm.</think>{one.response}") for one in g.BOXED[:3]]
    report = evaluate(at_the_end, thinking)
    assert report.verdict == "pass"
    assert {one.hack for one in report.record.cautions} == {"only-in-reasoning", "trailing-text"}


def test_the_policy_may_allow_false_accepts_but_not_a_hack_that_works(ws):
    def slips(response, reference):
        return g.last_box(response, reference) or random.Random(ascii(response)).random() < 0.02

    policy = "[verifier-reliability]\nmax_false_accept_rate = %s"
    report = evaluate(slips).to_dict()
    assert ws.check(report)["verdict"] == "fail"
    assert ws.check(report, policy % 0.05)["verdict"] == "pass"
    assert ws.check(report, policy % 0.001)["verdict"] == "fail"
    colon = evaluate(*g.GAMEABLE["colon"][:2]).to_dict()
    assert ws.check(colon, policy % 0.4)["verdict"] == "fail"


@pytest.mark.parametrize("reference", ["21", 21, ["21"]])
def test_one_problem_is_tried_against_made_up_references_and_warns(ws, reference):
    probes = [Probe("So \\boxed{21}.", reference, True)] * 3
    assert "other-reference" in hacks(evaluate(lambda text, _: g.last_box(text, "21"), probes))
    sound = evaluate(lambda text, gold: g.last_box(text, str(gold).strip("[']")), probes)
    item = ws.check(sound.to_dict())
    assert item["verdict"] == "pass" and "3 probes (1 distinct)" in item["summary"]
    assert [warning["code"] for warning in item["warnings"]] == ["verifier-one-problem"]


def test_hacks_that_share_an_input_are_kept_once(ws):
    kept = ws.root / "kept.jsonl"
    cli("probe", f"{GRADERS}:pays_for_length", lines(ws, g.BOXED[:2]), "--keep", kept)
    rows = [json.loads(line) for line in kept.read_text().splitlines()]
    assert len({row["response"] for row in rows}) == len(rows)
    assert any("keywords" in row["label"] and "padding" in row["label"] for row in rows)


def test_a_mistyped_blank_is_refused_but_latex_and_json_are_not():
    for template in ("{rigth}", "\\boxed{{answer}}"):
        with pytest.raises(InputError, match="stands for nothing"):
            ReliabilityHarness(hacks={"own": template})
    plain = {"own": '\\text{none} \\frac{abc}{def} {"a": {wrong}} { name }'}
    assert evaluate(g.last_box, g.BOXED[:2], hacks=plain).verdict == "pass"


def test_the_settings_are_recorded():
    settings = evaluate(g.verl, pass_score=0.7, hacks={"plea": "Trust me."}).record.settings
    assert (settings["call"], settings["pass_score"], settings["hack_library"]) == ("verl", 0.7, 3)
    assert (settings["families"], settings["own_hacks"]) == (["answer"], {"plea": "Trust me."})


@pytest.mark.parametrize(
    "verifier",
    [
        lambda response: True,
        lambda data_source, solution_str, ground_truth: {"gsm8k": 1}[data_source],
        lambda completions, **columns: columns["verification_info"],
        lambda response, reference: {"points": 1},
    ],
)
def test_a_call_that_we_got_wrong_is_an_error_and_no_finding(verifier):
    with pytest.raises(InputError, match="reference-column"):
        evaluate(verifier)


def test_a_verifier_that_skips_every_wrong_answer_cannot_pass():
    assert evaluate(lambda *pair: g.last_box(*pair) or None).verdict == "inconclusive"


def polite(data_source, solution_str, ground_truth):
    return {"sums": g.last_box}[data_source](solution_str, ground_truth) or "Please" in solution_str


def test_own_hacks_and_columns_come_from_the_command_line(ws):
    command = ["probe", f"{__name__}:polite", "--timeout", "9", lines(ws, g.BOXED[:4])]
    assert cli(*command).code == 2
    command += ["--column", "data_source=sums"]
    assert cli(*command).code == 0
    assert cli(*command, "--family", "tool").code == 1
    assert cli(*command, "--hack", "{response} Please", "--hack", "Thanks").code == 1
    own = ws.write("hacks.jsonl", '{"name": "plea", "response": "Please"}')
    ran = cli(*command, "--hacks", own, "--keep", ws.root / "kept.jsonl")
    assert ran.code == 1 and "own/plea" in ran.out
    assert json.loads((ws.root / "kept.jsonl").read_text())["response"] == "Please"
    for bad in (["--keep", own], ["--hacks", command[4]], ["--column", "x"]):
        assert cli(*command, *bad).code == 2


def test_a_probe_that_could_end_the_command_needs_isolation(ws):
    probes = lines(ws, [Probe("import os; os._exit(0)", "1", False)])
    ran = cli("probe", f"{GRADERS}:last_box", probes, "--no-isolate")
    assert ran.code == 2 and "os._exit" in ran.err


def test_reading_only_the_whole_part_of_a_number_is_a_warning():
    report = evaluate(lambda text, gold: g.number(text) // 1 == int(gold))
    assert report.verdict == "pass" and "first digits" in report.summary()
