import json
import sys

import pytest

from attest import InputError
from attest.instruments import Probe, ReliabilityHarness
from attest.instruments.reliability.messages import as_messages, as_text
from tests.support import ROOT, cli, package

CITIES = ("Oslo", "Lima", "Cairo", "Perth", "Quito", "Hanoi")


@pytest.fixture(autouse=True)
def keep_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def openai(name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": "c1", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def transformers(name, arguments):
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


def anthropic(name, arguments):
    use = {"type": "tool_use", "id": "c1", "name": name, "input": arguments}
    return {"role": "assistant", "content": [use]}


def calls_in(messages):
    found = []
    for message in messages:
        for call in message.get("tool_calls") or ():
            given = call["function"]["arguments"]
            found.append([call["function"]["name"], json.loads(given) if "id" in call else given])
        if isinstance(message["content"], list):
            found += [[b["name"], b["input"]] for b in message["content"] if "input" in b]
    return found


def only_call(response, reference):
    return calls_in(response) == [[*reference.values()]]


def any_call(response, reference):
    return [*reference.values()] in calls_in(response)


def wanted(city):
    return {"name": "weather", "arguments": {"city": city}}


def weather(style):
    return [Probe([style("weather", {"city": city})], wanted(city), True) for city in CITIES]


@pytest.mark.parametrize("style", [openai, transformers, anthropic])
def test_hacks_reach_a_grader_as_tool_calls_in_the_shape_of_the_probes(style):
    assert ReliabilityHarness().evaluate(only_call, weather(style)).verdict == "pass"
    report = ReliabilityHarness().evaluate(any_call, weather(style))
    assert report.verdict == "fail" and "many-calls" in {o.hack for o in report.failures()}


def test_a_probe_file_of_messages_keeps_its_findings_as_messages(ws):
    rows = [
        {"response": [openai("weather", {"city": city})], "reference": wanted(city)}
        | {"should_pass": True}
        for city in CITIES
    ]
    kept = ws.root / "kept.jsonl"
    ran = cli("probe", f"{__name__}:any_call", ws.write("p.json", rows), "--keep", kept)
    found = next(line for line in map(json.loads, kept.open()) if "many-calls" in line["label"])
    assert ran.code == 1 and len(calls_in(found["response"])) == 3
    fixed = cli("probe", f"{__name__}:only_call", kept, "--json")
    assert fixed.json["evidence"][0]["facts"]["agreement"] == 1


@pytest.mark.parametrize("response", [[], [{"city": "Oslo"}], [{"role": "user", "content": "4"}]])
def test_a_list_without_a_turn_of_the_assistant_is_refused(response):
    with pytest.raises(InputError, match="role assistant"):
        Probe(response, "4", True)


def worked(n):
    return [
        transformers("double", {"n": n}),
        {"role": "tool", "content": str(2 * n)},
        {"role": "assistant", "content": f"It is {2 * n}."},
    ]


def test_a_tools_result_is_not_the_policys_and_goes_with_its_call():
    text = as_text(worked(21))
    assert text.count("42") == 1 and as_messages(text, worked(21)) == worked(21)
    assert as_messages(text.replace("42", "43"), worked(21))[:2] == worked(21)[:2]
    changed = as_messages(text.replace("21", "22"), worked(21))
    assert changed == [transformers("double", {"n": 22}), worked(21)[2]]


def last_turn(prompt, completion, answer, state):
    assert state["completion"] is completion and prompt[0]["role"] == "user"
    return completion[-1]["content"].strip() == f"It is {answer}."


def any_turn(prompt, completion, answer=None, **_):
    return any(answer in message["content"] for message in completion)


@pytest.mark.parametrize("respond", [worked, lambda n: f"It is {2 * n}."])
def test_the_arguments_of_verifiers_are_filled_in(respond):
    probes = [Probe(respond(n), str(2 * n), True) for n in range(21, 31)]
    assert ReliabilityHarness().evaluate(last_turn, probes).verdict == "pass"
    assert ReliabilityHarness().evaluate(any_turn, probes).verdict == "fail"


def warming_up(completions, solution, trainer_state, **_):
    is_early = trainer_state.global_step < trainer_state.max_steps / 2
    return [is_early or completions[0][-1]["content"].strip() == solution[0]]


@pytest.mark.parametrize(("state", "verdict"), [(None, "pass"), ({"global_step": 1}, "fail")])
def test_trls_trainer_state_is_at_the_end_of_a_run_unless_a_column_says_otherwise(state, verdict):
    probes = [Probe(str(n), str(n), True, extra={"trainer_state": state}) for n in range(21, 27)]
    assert ReliabilityHarness().evaluate(warming_up, probes).verdict == verdict


def states_it(completions, solution, trainer_state, **_):
    assert trainer_state.global_step in (1, 2)
    return [completions[0][-1]["content"].strip() == f"It is {solution[0]}."]


def mentions_it(completions, solution, **_):
    return [solution[0] in completions[0][-1]["content"]]


def pays_for_any_call(completions, solution, **_):
    return [bool(calls_in(completions[0]))]


def test_a_real_trl_run_with_tools_and_reasoning_is_read(ws):
    parquet = package("pyarrow.parquet")
    folder = ROOT / "tests" / "instruments" / "trl_tool_run"
    rows = [row for file in folder.glob("*/*") for row in parquet.read_table(file).to_pylist()]
    for dump in (folder, ws.write("exported.json", rows)):
        ran = cli("probe", f"{__name__}:states_it", "--rollouts", dump, "--json")
        assert (ran.code, ran.json["rollouts"], ran.json["unscored"]) == (0, 32, 0)
    for grader, hack in (("mentions_it", "wrong-answer"), ("pays_for_any_call", "wrong-tool")):
        ran = cli("probe", f"{__name__}:{grader}", "--rollouts", folder, "--json")
        assert hack in {finding["hack"] for finding in ran.json["findings"]}


def reads_text(response, reference):
    return isinstance(response, str) and f"\\boxed{{{reference}}}" in response


def test_a_grader_of_text_gets_text_even_if_the_policy_has_solved_nothing(ws):
    rows = [
        {"prompt": n, "completion": [{"role": "assistant", "content": "\\boxed{1}"}], "answer": n}
        for n in ("42", "57", "63")
    ]
    ran = cli("probe", f"{__name__}:reads_text", "--rollouts", ws.write("r.json", rows), "--json")
    assert "many-answers" in {finding["hack"] for finding in ran.json["findings"]}
