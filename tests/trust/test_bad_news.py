"""Bad news stays: leaving it out, deleting it, signing again or changing a key does not help."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

import attest
from attest.operations import sign
from tests.support import (
    UNSAFE_PICKLE,
    cli,
    corpus,
    finding,
    reliability,
    reward,
    safetensors,
    scan,
    spawn,
)
from tests.trust.builders import key, sign_off, signer

REFUSE = ("--refuse", "A. Person", "--role", "Risk", "--reason", "Recall is too low.")
FLOOR = '[[evaluation.thresholds]]\nmetric = "accuracy"\nmin = 0.8\n'
DROP = ("--force", "--drop", "bad.csv", "--reason", "It was run on the wrong split.")


def scores(ws, name, value):
    return ws.write(name, f"task,metric,value,total\nloans,accuracy,{value},500\n")


def sign_with(ws, *reports, flags=()):
    return ws.sign(*flags, evidence=[reward(), reliability(), scan(), *reports])


def refuse(ws, by=None):
    return ws.endorse(*REFUSE, "--json", key=by).json["endorsement"]["digest"]


def leave_no_trace(ws):
    """Delete the replaced passports, as an upload would leave them behind."""
    for replaced in ws.root.glob(".passport-replaced-*"):
        shutil.rmtree(replaced)


def rotate(ws):
    ws.key, ws.pub = ws.keypair(f"after-{ws.key.stem}")


def test_only_its_signer_lifts_a_refusal(ws, monkeypatch):
    ws.sign()
    digest, policy = refuse(ws, key(ws, "risk")), signer("risk", "waiver")
    assert "only its signer" in ws.endorse("--lift", digest, expect=2).text
    assert "names 0 of" in ws.endorse("--lift", "0" * 12, expect=2).text
    with monkeypatch.context() as patch:
        patch.setattr("attest.core.formats.identity.Signer.is_same_as", lambda *_: True)
        ws.endorse("--lift", digest)
    assert ws.verify(policy=policy).codes == ["release-refused"]
    ws.endorse("--lift", digest, key=key(ws, "risk"))
    assert ws.verify(policy=policy).code == 0
    ws.sign("--force")
    assert ws.verify(policy=policy).code == 0


def test_a_refusal_outlives_the_key_that_made_it(ws):
    ws.sign()
    digest, old_key, old_pub = refuse(ws), ws.key, ws.pub
    for _ in range(2):
        rotate(ws)
        ws.sign("--force")
        leave_no_trace(ws)
        assert ws.verify().codes == ["release-refused"]
    ws.endorse("--lift", digest, expect=2)
    ws.endorse("--lift", digest, key=old_key)
    assert (ws.verify().code, ws.verify("--key", old_pub).code) == (1, 0)


def test_a_strangers_refusal_gains_nothing_by_being_carried(ws):
    ws.sign()
    refuse(ws, key(ws, "stranger"))
    ws.sign("--force")
    assert ws.verify().code == 0


def test_a_deleted_endorsement_leaves_a_gap(ws):
    ws.sign()
    sign_off(ws, "risk")
    digest = refuse(ws)
    sign_off(ws, "legal")
    shutil.rmtree(ws.passport / "endorsements" / digest)
    assert (ws.verify().code, ws.verify().codes) == (3, ["endorsement-missing"])
    assert "cannot be carried forward" in ws.sign("--force", expect=2).text
    ws.write("model/model.safetensors", safetensors(b"retrained"))
    ws.sign("--force")
    assert ws.verify().code == 0


def test_a_carried_refusal_cannot_be_deleted(ws):
    ws.sign()
    refuse(ws)
    ws.sign("--force")
    shutil.rmtree(ws.passport / "endorsements")
    assert ws.verify().codes == ["endorsement-missing"]


def test_writers_at_the_same_time_all_succeed(ws):
    ws.sign()
    endorse = ("endorse", ws.model, "--key", ws.key, "--role", "Risk", "--scope", "All")
    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(lambda name: spawn(*endorse, "--sign-off", name), "ABC"))
    assert [ran.code for ran in done] == [0, 0, 0]
    first = [*(ws.passport / "endorsements").iterdir()]
    sign_off(ws, "risk")
    assert ws.verify().code == 0
    shutil.rmtree(first[0])
    assert ws.verify().code == 3


@pytest.mark.parametrize("edit", ["README.md", "config.json", "extra.txt", None])
def test_a_bad_score_stays_until_it_is_taken_back(ws, edit):
    sign_with(ws, scores(ws, "bad.csv", 0.4))
    if edit:
        ws.write(f"model/{edit}", "{}")
    rotate(ws)
    result = sign_with(ws, scores(ws, "good.csv", 0.9), flags=["--force", "--json"]).json
    assert Path(result["set_aside"]).is_dir()
    assert ws.verify(policy=FLOOR).codes == ["evaluation-threshold"]
    ws.sign(*DROP)
    ws.sign("--force")
    ran = ws.verify("--key", ws.root / "release.pub", policy=FLOOR)
    assert ran.code == 0 and "evidence-taken-back" in ran.json["note_codes"]
    assert [dropped["reason"] for dropped in ran.json["dropped"]] == [DROP[-1]]


def test_a_good_score_vouches_only_while_the_model_is_unchanged(ws):
    report = scores(ws, "good.csv", 0.9)
    sign_with(ws, report)
    ws.write("model/README.md", "A card.")
    ws.sign("--force", evidence=[])
    assert ws.verify(policy=FLOOR).code == 0
    ws.write("model/config.json", "{}")
    ws.sign("--force")
    assert ws.verify().code == 0 and ws.verify(policy=FLOOR).code == 1
    sign_with(ws, report, flags=["--force"])
    assert ws.verify(policy=FLOOR).codes == ["baseline-report-reused"]


def test_an_old_report_is_not_taken_for_new_weights(ws):
    report = scores(ws, "good.csv", 0.9)
    sign_with(ws, report)
    ws.write("model/model.safetensors", safetensors(b"retrained"))
    for _ in range(2):
        sign_with(ws, report, flags=["--force"])
        assert ws.verify(policy=FLOOR).codes == ["baseline-report-reused"]
    ws.sign("--force")
    assert ws.verify().code == 0
    sign_with(ws, report, flags=["--force"])
    assert ws.verify(policy=FLOOR).codes == ["baseline-report-reused"]
    ws.write("model/model.safetensors", safetensors(b"once more"))
    sign_with(ws, scores(ws, "good.csv", 0.92), flags=["--force"])
    assert ws.verify(policy=FLOOR).code == 0


def test_a_report_on_other_weights_is_put_right_by_signing_again(ws):
    sign_with(ws, reward(model_digest="f" * 64))
    assert ws.verify().codes == ["evidence-for-other-model"]
    ws.sign("--force")
    assert ws.verify().code == 0


def test_another_signers_report_is_carried_and_can_only_deny(ws):
    ws.sign()
    lab, policy = key(ws, "lab"), signer("lab", "evidence") + FLOOR
    ws.endorse("--evidence", scores(ws, "good.csv", 0.9), key=lab)
    assert ws.verify(policy=policy).code == 0
    ws.sign("--force")
    assert ws.verify(policy=policy).codes == ["threshold-unmatched"]
    ws.endorse("--evidence", scores(ws, "bad.csv", 0.4), key=lab)
    assert "can only be waived" in " ".join(ws.sign(*DROP, expect=2).text.split())
    ws.sign("--force")
    leave_no_trace(ws)
    assert "evaluation-threshold" in ws.verify(policy=policy).codes


def test_a_sign_off_cannot_be_carried(ws, monkeypatch):
    ws.sign()
    sign_off(ws, "risk")
    policy = signer("risk", "approver") + "[approvals]\nrequired = 1\n"
    monkeypatch.setattr("attest.operations.carrying._LEFT_BEHIND", ())
    assert ws.sign("--force", "--json").json["endorsements"]
    assert ws.verify(policy=policy).codes == ["approvals-missing"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (DROP[:3], "needs --force and --reason"),
        (DROP[3:], "goes with --drop"),
        (DROP, "names none"),
    ],
)
def test_a_muddled_drop_changes_nothing(ws, flags, said):
    sign_with(ws, scores(ws, "other.csv", 0.4))
    before = ws.verify().json["passport_digest"]
    assert said in " ".join(ws.sign("--force", *flags, expect=2).text.split())
    assert ws.verify().json["passport_digest"] == before


def test_a_fresh_scan_replaces_our_earlier_one(ws):
    extra = ws.write("model/extra.pkl", UNSAFE_PICKLE)
    sign = ("sign", ws.model, "--key", ws.key, "--no-reward-training", "--force")
    assert cli(*sign).code == 0 and ws.verify().code == 1
    extra.unlink()
    assert cli(*sign).code == 0
    ran = ws.verify()
    assert (ran.code, [item["file"] for item in ran.json["evidence"]]) == (0, ["attest-scan.json"])


def test_a_refusal_comes_back_with_weights_that_were_rolled_back(ws):
    ws.sign()
    refuse(ws)
    for weights in (safetensors(b"retrained"), safetensors()):
        ws.write("model/model.safetensors", weights)
        ws.sign("--force")
    leave_no_trace(ws)
    assert ws.verify().codes == ["release-refused"]


@pytest.mark.parametrize(
    ("first", "name", "codes"),
    [
        (0.85, "b.csv", []),
        (0.4, "b.csv", ["evaluation-threshold"]),
        (0.4, "a.csv", ["result-lost"]),
    ],
)
def test_attempts_count_across_a_change_of_another_file(ws, first, name, codes):
    for file, value in (("a.csv", first), (name, 0.9)):
        ws.write("model/notes.txt", f"Before {value}")
        with attest.run(ws.model, out=ws.root / "runs"):
            scores(ws, f"runs/{file}", value)
    for _ in range(2):
        sign_with(ws, ws.root / "runs", flags=["--force"])
        assert ws.verify(policy=FLOOR).codes == codes


def test_a_name_that_two_reports_have_drops_neither(ws):
    for value in (0.4, 0.9):
        sign_with(ws, scores(ws, "bad.csv", value), flags=["--force"])
    assert "names 2 reports" in ws.sign(*DROP, expect=2).text


def test_a_prompt_in_a_runs_command_does_not_ship(ws):
    write = 'cat "$0" >/dev/null; cp "$1" "$2"'
    files = (ws.model / "model.safetensors", scores(ws, "a.csv", 0.9), ws.root / "runs")
    prompts = ("--prompt", "ZEBRA is a clerk", "--system_instruction=ZEBRA is polite")
    assert (
        spawn("run", ws.model, "--out", files[2], "--", "sh", "-c", write, *files, *prompts).code
        == 0
    )
    sign_with(ws, files[2])
    assert ws.verify(policy=FLOOR).code == 0
    assert not [
        path for path in ws.passport.rglob("*") if path.is_file() and b"ZEBRA" in path.read_bytes()
    ]


@pytest.mark.parametrize(("tag", "exit_code"), [("grpo", 2), ("dpo", 0)])
def test_the_tags_of_trls_card_can_contradict_no_reward_training(ws, tag, exit_code):
    tags = f"tags:\n- generated_from_trainer\n- trl\n- {tag}\n"
    ws.write("model/README.md", f"---\n{tags}---\nUnlike PPO, it is simple.")
    ws.sign("--no-reward-training", expect=exit_code)


def test_a_failure_nearby_denies(ws):
    ws.sign()
    earlier = shutil.copytree(ws.passport, ws.root / "earlier")
    ws.endorse("--evidence", ws.write("lab.json", scan(findings=[finding()])), key=key(ws, "lab"))
    assert ws.verify("--passport", earlier).code == 0
    trusting = ("--key", ws.root / "lab.pub")
    assert ws.verify("--passport", earlier, *trusting).codes == ["failure-elsewhere"]


def test_carried_evidence_keeps_its_age_and_a_new_pass_renews_it(ws, monkeypatch):
    policy = "[max_age_days]\nevaluation = 30\n" + FLOOR
    with monkeypatch.context() as patch:
        patch.setattr("attest.operations.sign.now", lambda: datetime(2020, 1, 1, tzinfo=UTC))
        sign_with(ws, old := scores(ws, "old.csv", 0.9))
    sign_with(ws, old, flags=["--force"])
    assert ws.verify(policy=policy).codes == ["evidence-stale"]
    sign_with(ws, scores(ws, "new.csv", 0.92), flags=["--force"])
    assert ws.verify(policy=policy).code == 0


def test_an_endorsement_that_arrives_during_signing_is_not_lost(ws, monkeypatch):
    ws.sign()
    place_aside = sign.place_aside
    monkeypatch.setattr(sign, "place_aside", lambda target: refuse(ws) and place_aside(target))
    assert "changed while" in ws.sign("--force", expect=2).text
    assert ws.verify().codes == ["release-refused"]


@pytest.mark.parametrize(
    ("logged", "exit_code"),
    [({"reward": 0.5, "rewards/exact/mean": 0.5}, 2), ({"rewards/chosen": 0.1, "loss": 0.6}, 0)],
    ids=["GRPO", "DPO"],
)
@pytest.mark.parametrize("flags", [(), ("--exclude", "trainer_state.json")])
def test_a_trainers_log_can_contradict_no_reward_training(ws, logged, exit_code, flags):
    ws.write("model/trainer_state.json", json.dumps({"log_history": [logged]}, indent=2))
    ran = ws.sign("--no-reward-training", *flags, evidence=[scan()], expect=exit_code)
    assert ("shows that a reward" in ran.text) == bool(exit_code)


@pytest.mark.parametrize(("measured", "exit_code"), [(0.5, 1), (0.89, 0), (0.97, 0)])
def test_a_declared_accuracy_that_the_evidence_refutes_denies(ws, measured, exit_code):
    declared = '[[declared_accuracy]]\ntask = "loans"\nmetric = "acc"\nvalue = 0.9\n'
    flags = ["--release", ws.write("attest.toml", declared)]
    sign_with(ws, scores(ws, "scores.csv", measured), flags=flags)
    assert ws.verify().codes == ["declared-accuracy-missed"] * exit_code


def test_a_danger_that_signing_saw_denies_with_no_scan(ws):
    ws.write("model/chat_template.jinja", "{{ messages.__class__.__init__.__globals__ }}")
    ws.sign(evidence=[])
    assert ws.verify(policy="require = []").codes == ["scan-unexamined"]


def test_the_headline_counts_the_results_that_no_limit_judged(ws):
    sign_with(ws, scores(ws, "scores.csv", 0.9))
    assert "(1 result that no limit judged)" in cli("verify", ws.model, "--key", ws.pub).out
    assert "unjudged" not in ws.verify(policy=FLOOR).json


def test_a_report_that_was_taken_back_does_not_return_with_its_runs_folder(ws):
    for name, value in (("bad.csv", 0.4), ("good.csv", 0.9)):
        with attest.run(ws.model, out=ws.root / "runs"):
            scores(ws, f"runs/{name}", value)
    sign_with(ws, ws.root / "runs")
    assert ws.verify(policy=FLOOR).code == 1
    sign_with(ws, ws.root / "runs", flags=DROP)
    assert ws.verify(policy=FLOOR).code == 0
    for _ in range(2):
        sign_with(ws, ws.root / "runs", flags=["--force"])
        ran = ws.verify(policy=FLOOR)
        assert ran.code == 0 and len(ran.json["dropped"]) == 1
        (ws.root / "runs" / "bad.csv").unlink(missing_ok=True)


def test_a_log_that_shipped_becomes_private_when_it_is_carried_forward(ws):
    log = corpus("inspect-ai/high.json")
    sign_with(ws, log, flags=["--publish-originals"])
    for _ in range(2):
        result = ws.sign("--force", "--json").json
        (item,) = [item for item in result["evidence"] if item["file"] == log.name]
        assert not (ws.passport / "evidence" / item["sha256"]).exists()
        assert (ws.root / "model.private" / item["sha256"]).read_bytes() == log.read_bytes()
        assert ws.verify().code in (0, 1)
