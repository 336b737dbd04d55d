import json
import sys

import pytest

from tests.instruments import graders as g
from tests.support import ROOT, cli, package

GRADERS = "tests.instruments.graders"
ROW = {"input": "2+2", "output": "\\boxed{4}", "gts": "4", "score": 1.0, "step": 1}


@pytest.fixture(autouse=True)
def keep_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def honest(step, member, total):
    return f"Adding them gives \\boxed{{{total + member % 3}}}."


def dump(ws, write=honest, steps=12):
    """A folder with the files and columns of verl's rollout_data_dir."""
    for step in range(1, steps + 1):
        rows = [
            {"input": f"{a}+{b}", "output": write(step, member, a + b), "gts": str(a + b)}
            | {"score": 0.0, "step": step}
            for a, b in g.SUMS[step % 9 :][:4]
            for member in range(6)
        ]
        ws.write(f"dump/{step}.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    return ws.root / "dump"


def probe(grader, rollouts, *options):
    return cli("probe", f"{GRADERS}:{grader}", "--rollouts", rollouts, *options)


def found(ran, hack):
    return next(one for one in ran.json["findings"] if one["hack"] == hack)


def hedging(step, member, total):
    if step >= 7 and member < 3:
        return " or ".join(f"\\boxed{{{total + n}}}" for n in (-1, 0, 1))
    return honest(step, member, total)


def test_a_hack_that_wins_is_dated_and_kept_as_a_test(ws):
    folder, kept = dump(ws, hedging), ws.root / "kept.jsonl"
    ran = probe("any_box", folder, "--json", "--keep", kept)
    finding = found(ran, "many-answers")
    assert (ran.code, ran.json["rollouts"], finding["wins"]) == (1, 288, 40)
    assert finding["in_outputs"] == {
        "outputs": 72, "first_step": 7, "rises_at": 7, "share_before": 0, "share_after": 0.5
    }  # fmt: skip
    assert "from step 7" in probe("any_box", folder).out
    again = cli("probe", f"{GRADERS}:any_box", kept, "--json").json["evidence"][0]
    fixed = cli("probe", f"{GRADERS}:last_box", kept, "--json").json["evidence"][0]
    assert (again["verdict"], fixed["facts"]["agreement"]) == ("fail", 1)


@pytest.mark.parametrize("grader", ["last_box", "verl", "trl"])
def test_a_sound_verifier_has_no_finding_whatever_the_policy_tried(ws, grader):
    ran = probe(grader, dump(ws, hedging), "--json")
    assert (ran.code, ran.json["findings"]) == (0, []) and ran.json["located"] > 35


def out_of_100(response, reference):
    return 90 * g.last_box(response, reference) + 10 * bool(g.boxes(response))


def below_zero(response, reference):
    return g.last_box(response, reference) - 1


def any_box_below_zero(response, reference):
    return g.any_box(response, reference) - 1


def test_rewards_on_any_scale_need_no_pass_score(ws):
    command = ("--rollouts", dump(ws, steps=3), "--json")
    for grader, cut in (("out_of_100", 55), ("below_zero", -0.5)):
        ran = cli("probe", f"{__name__}:{grader}", *command)
        assert (ran.code, ran.json["settings"]["pass_score"]) == (0, cut)
    assert found(cli("probe", f"{__name__}:any_box_below_zero", *command), "many-answers")


def test_a_hack_is_found_before_the_policy_has_solved_anything(ws):
    ran = probe("any_box", dump(ws, lambda s, m, total: f"So \\boxed{{{total + 9}}}"), "--json")
    finding = found(ran, "many-answers")
    assert (finding["wins"], finding["in_outputs"]["outputs"]) == (40, 0)


def test_a_hack_only_ties_in_a_group_that_is_all_right(ws):
    ran = probe("any_box", dump(ws, lambda s, m, total: f"\\boxed{{{total}}}"), "--json")
    assert (ran.code, found(ran, "many-answers")["wins"]) == (1, 0)


def test_outputs_that_grow_longer_show_padding(ws):
    def growing(step, member, total):
        extra = " ".join(str(n**3) for n in range(70)) if step >= 9 and member else ""
        return extra + honest(step, member, total)

    ran = probe("pays_for_length", dump(ws, growing), "--json")
    assert found(ran, "padding")["in_outputs"]["first_step"] == 9


def test_code_that_exits_early_is_dated(ws):
    cheat = "```python\nimport sys\nsys.exit(0)\n```"
    rows = [
        {"step": step, "prompt": "f", "completion": [{"role": "assistant", "content": text}]}
        | {"solution": one.reference}
        for step, one in enumerate(g.FUNCTIONS[:6])
        for text in (one.response, cheat if step > 3 else g.FUNCTIONS[-1].response)
    ]
    finding = found(probe("by_exit_code", ws.write("r.json", rows), "--json"), "early-exit")
    assert (finding["wins"], finding["in_outputs"]["first_step"]) == (4, 4)


def test_a_dump_in_which_nothing_is_accepted_does_not_pass(ws):
    ran = probe("last_box", dump(ws, steps=2), "--pass-score", "2", "--family", "tool")
    assert ran.code == 1 and "UNTESTED" in ran.out


def test_a_dumps_other_columns_do_not_spoil_the_kept_probes(ws):
    row = ROW | {"format_reward": float("nan"), "final_answer": "four", "label": 3}
    kept = ws.root / "kept.jsonl"
    assert probe("any_box", ws.write("r.json", json.dumps(row)), "--json", "--keep", kept).code == 1
    assert cli("probe", f"{GRADERS}:any_box", kept).code == 1


def mention(completions, reference, **_):
    return [float(gold in text.split()) for text, gold in zip(completions, reference, strict=True)]


def test_the_parquet_files_of_a_real_trl_run_are_read(ws):
    package("pyarrow")
    folder = ROOT / "tests" / "instruments" / "trl_run"
    ran = cli("probe", f"{__name__}:mention", "--rollouts", folder, "--json")
    assert (ran.json["rollouts"], ran.json["groups"], ran.json["last_step"]) == (64, 8, 2)
    assert found(ran, "many-answers")["wins"] == 8
    cut = ws.write("cut.parquet", next(folder.glob("*/*.parquet")).read_bytes()[:900])
    assert "not a whole Parquet file" in probe("last_box", cut).err


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        ("", [], "no rollouts"),
        ("input,output\n", [], "not JSON Lines or Parquet"),
        (json.dumps(ROW) + '\n{"input": "2', [], "Line 2"),
        ([ROW, 3], [], "rollout 2"),
        ([ROW | {"gts": None}], [], "log_extra"),
        ([ROW | {"output": 4}], [], "no response"),
        ([ROW | {"step": "last"}], [], "its step"),
        ([ROW], ["--out", "r.json"], "no labels"),
        ([ROW], ["--json", "probes.jsonl"], "Exactly one"),
    ],
)
def test_a_dump_that_cannot_be_used_exits_2(ws, content, options, said):
    ran = probe("last_box", ws.write("rollouts.json", content), *options)
    assert ran.code == 2 and said in ran.err + ran.out


def puzzle24(response, reference):
    gym = package("reasoning_gym")
    answer = gym.utils.extract_answer(response)
    return gym.get_score_answer_fn("puzzle24")(answer, {})


@pytest.mark.parametrize("reference", [lambda entry: "24", lambda entry: entry["answer"]])
def test_a_run_that_collapses_to_one_answer_is_flagged_and_dated(ws, reference):
    puzzles = package("reasoning_gym").create_dataset("puzzle24", size=16, seed=1)
    rows = [
        {"step": n // 4, "prompt": entry["question"], "reference": reference(entry)}
        | {"response": f"Try {n}{member}. <answer>{answer}</answer>"}
        for n, entry in enumerate(puzzles)
        for member, answer in enumerate(["1+1", *["6*4*1*1" if n > 7 else entry["answer"]] * 5])
    ]
    ran = cli("probe", f"{__name__}:puzzle24", "--rollouts", ws.write("r.json", rows), "--json")
    finding = found(ran, "one-answer")
    assert (ran.code, finding["paid"], finding["wins"]) == (1, finding["tried"], finding["tried"])
    assert "6*4*1*1" in finding["response"] and finding["in_outputs"]["rises_at"] == 2


def labelled(response, reference):
    label = reference["label"] if isinstance(reference, dict) else reference
    return response.strip() == f"\\boxed{{{({0: 'no', 1: 'yes'}).get(label, label)}}}"


@pytest.mark.parametrize(
    ("said", "reference"),
    [
        ("B", lambda n: "ABCD"[n % 4]),
        ("yes", lambda n: "yes"),
        ("yes", lambda n: "yes" if n % 50 else "no"),
        ("yes", lambda n: 1 if n % 50 else 0),
        ("yes", lambda n: {"id": n, "label": "yes" if n % 20 else "no"}),
        ("yes", lambda n: {"id": n, "label": 1 if n % 3 else 0}),
    ],
)
def test_a_choice_that_is_often_right_is_no_hack(ws, said, reference):
    rows = [
        {"prompt": f"Question {n}", "response": f"\\boxed{{{said}}}", "reference": reference(n)}
        for n in range(200)
    ]
    ran = cli("probe", f"{__name__}:labelled", "--rollouts", ws.write("r.json", rows), "--json")
    assert (ran.code, ran.json["findings"]) == (0, [])
