"""What a policy asks of a system and of its components, and whose evidence can meet it."""

import random
import shutil
import sys

import pytest

from tests.log.builders import copied, withdraw
from tests.support import UNSAFE_PICKLE, cli
from tests.systems.builders import ACCURACY, against, at, measure, part, refuse, scores, sign
from tests.trust.builders import key, signer, waive

STRICT = (
    'model_name = "rag"\nrequire = ["model-scan", "evaluation"]\nrequire_digest = ["evaluation"]\n'
)


def test_what_the_policy_requires_it_requires_of_the_system_alone(rag):
    sign(rag, evidence=[measure(rag)])
    policy = STRICT + "[max_age_days]\nevaluation = 30\n" + ACCURACY + "max_regression = 0.1\n"
    ran = rag.verify("--baseline", "none", policy=policy)
    assert ran.code == 0 and ran.json["evidence"][0]["binding"] == "digest"


def test_its_limits_judge_whatever_evidence_a_component_has(ws, rag):
    part(ws, "rag/guard", evidence=[scores(ws, 0.7, "abuse")])
    sign(rag, evidence=[measure(rag)])
    assert against(rag.verify(policy=ACCURACY)) == [("guard", "evaluation-threshold")]
    less = ACCURACY.replace("[[", "[[components.guard.").replace("0.8", "0.6")
    assert rag.verify(policy=ACCURACY + less).code == 0
    # Another key in its table does not take the policy's thresholds away.
    other = "[components.guard.evaluation]\nmin_samples = 40\n"
    assert against(rag.verify(policy=ACCURACY + other)) == [("guard", "evaluation-threshold")]


def test_a_table_asks_more_of_a_component_by_name(ws, rag):
    sign(rag)
    more = ACCURACY.replace("[[", "[[components.guard.")
    assert against(rag.verify(policy=more)) == [("guard", "threshold-unmatched")]
    at(ws, "rag/guard").endorse("--evidence", scores(ws, 0.85))
    assert rag.verify(policy=more).code == 0


def test_a_reason_from_a_components_table_can_be_waived_on_that_component(rag, guard):
    sign(rag)
    key(rag, "risk")
    policy = signer("risk", "waiver") + '[components.guard]\nrequire = ["sbom"]\n'
    (reason,) = rag.verify(policy=policy).json["reasons"]
    waive(guard, reason["waiver_id"], policy=policy)
    assert rag.verify(policy=policy).code == 0


def test_a_table_asks_less_of_a_component_that_the_default_policy_would_deny(rag, guard):
    guard.sign("--scan", "--force", evidence=())
    sign(rag)
    assert against(rag.verify(policy='require = ["model-scan"]')) == [("guard", "evidence-missing")]
    assert rag.verify(policy='[components.guard]\nrequire = ["model-scan"]').code == 0


def test_a_table_calls_for_its_component(rag, guard):
    shutil.rmtree(guard.model)
    sign(rag)
    assert rag.verify(policy="[components.guard]").codes == ["component-missing"]
    assert rag.verify(policy="[components.guard]\noptional = true").code == 0


@pytest.mark.parametrize("line", ['requires = ["sbom"]', "signers = []", "approvals.required = 1"])
def test_a_wrong_key_in_a_components_table_is_refused(rag, line):
    sign(rag)
    assert rag.verify(policy=f"[components.guard]\n{line}").code == 2


def test_a_components_evidence_never_meets_a_limit_on_the_system(ws, rag):
    guard = at(ws, "rag/guard")
    of_guard = measure(guard, out="of-guard")
    part(ws, "rag/guard", evidence=[of_guard])
    sign(rag)
    ran = rag.verify(policy=STRICT + ACCURACY)
    assert against(ran) == [("", "evidence-missing"), ("", "threshold-unmatched")]
    assert "That of guard speaks only for the component" in ran.out
    sign(rag, evidence=[of_guard])
    assert ("", "evidence-for-other-model") in against(rag.verify(policy=ACCURACY))


def test_a_report_that_no_run_ties_meets_no_limit_and_denies_nothing_by_itself(ws, rag):
    sign(rag, evidence=[scores(ws, 0.9)])
    assert rag.verify().code == 0
    assert rag.verify(policy=ACCURACY).codes == ["evidence-not-on-system"]


@pytest.mark.parametrize(
    ("opened", "lacking"),
    [
        (("guard/model.safetensors", "prompt.md"), "the weights of embedder"),
        (("guard/model.safetensors", "embedder/model.safetensors"), "the prompts and settings"),
    ],
)
def test_a_run_that_opens_only_part_of_a_system_ties_nothing(rag, opened, lacking):
    ran = measure(rag, opening=[rag.model / name for name in opened], expect=1)
    assert f"{lacking} were never opened" in ran.err


def test_a_run_from_before_the_parts_were_signed_is_no_run_on_the_system(ws, rag, guard):
    shutil.rmtree(guard.passport)
    run = measure(
        rag, opening=[rag.model / "embedder/model.safetensors", guard.model / "model.safetensors"]
    )
    part(ws, "rag/guard")
    sign(rag, evidence=[run])
    assert "evidence-for-other-model" in rag.verify(policy=ACCURACY).codes


@pytest.mark.parametrize("name", ["prompt.md", "settings.json", "pages/returns.md", "pages/a.pdf"])
def test_a_run_is_tied_to_prompts_settings_and_pages(ws, rag, name):
    ws.write(f"rag/{name}", "[1]")
    run = measure(rag)
    ws.write(f"rag/{name}", "[2]")
    sign(rag, evidence=[run])
    assert "evidence-for-other-model" in rag.verify(policy=ACCURACY).codes


def test_a_run_outlasts_a_new_card_and_a_new_signature_but_not_new_settings(ws, rag):
    run = measure(rag)
    ws.write("rag/README.md", "A helper.")
    ws.write("rag/guard/README.md", "A guard.")
    part(ws, "rag/guard", "--version", "2")
    sign(rag, evidence=[run])
    assert rag.verify(policy=ACCURACY).code == 0
    ws.write("rag/guard/generation_config.json", "{}")
    part(ws, "rag/guard")
    sign(rag, evidence=[run])
    assert "other bytes for component guard" in rag.verify(policy=ACCURACY).out


def test_a_run_may_import_the_systems_own_code(ws, rag, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    ws.write("rag/agent.py", "SCORES = 'task,metric,value,n\\nanswers,accuracy,0.9,500'\n")
    script = f"import sys; sys.path[0] = {str(rag.model)!r}; import agent; "
    script += "print(agent.SCORES, file=open(sys.argv[1], 'w'))"
    out, command = ws.root / "run", (sys.executable, "-c", script, ws.root / "run/scores.csv")
    assert cli("run", rag.model, "--out", out, "--loaded-elsewhere", "--", *command).code == 0


def test_a_run_covers_a_component_elsewhere(ws, rag):
    llm, toml = part(ws, "llm"), '[[components]]\npath = "llm"\n'
    described = ("--release", ws.write("attest.toml", toml))
    assert "the weights of llm" in measure(rag, 0.9, *described, out="partial", expect=1).err
    files = [*rag.model.glob("*/model.*"), rag.model / "prompt.md", llm.model / "model.safetensors"]
    sign(rag, toml=toml, evidence=[measure(rag, 0.9, *described, opening=files)])
    assert rag.verify(policy=ACCURACY).code == 0
    part(ws, "llm", weights="larger")
    sign(rag, toml=toml, evidence=[ws.root / "run"])
    assert "evidence-for-other-model" in rag.verify(policy=ACCURACY).codes


def test_a_bad_score_stays_when_only_the_prompt_is_edited(ws, rag):
    sign(rag, evidence=[measure(rag, 0.5)])
    ws.write("rag/prompt.md", "Answer from the passages. ")
    assert "Measure it again" in sign(rag, policy=ACCURACY).out
    run = measure(rag, out="again")
    sign(rag, evidence=[run])
    assert rag.verify(policy=ACCURACY).codes == ["evaluation-threshold"]
    (old,) = [one for one in rag.verify().json["evidence"] if one["standing"] == "outdated"]
    sign(rag, "--drop", old["canonical_sha256"], "--reason", "New prompt", evidence=[run])
    assert rag.verify(policy=ACCURACY).code == 0


def test_a_replaced_component_is_held_against_the_one_in_the_baseline(ws, rag):
    part(ws, "rag/guard", evidence=[scores(ws, 0.95, "abuse")])
    sign(rag, "--version", "1", evidence=[measure(rag)])
    last, policy = copied(rag, "last"), ACCURACY + "max_regression = 0.05\n"
    for value, reasons in ((0.85, [("guard", "baseline-regression")]), (0.94, [])):
        part(ws, "rag/guard", weights=str(value), evidence=[scores(ws, value, "abuse")])
        sign(rag, "--version", "2", evidence=[measure(rag, 0.91, out=f"run-{value}")])
        assert against(rag.verify("--baseline", last.model, policy=policy)) == reasons


def test_a_scan_of_the_whole_folder_sees_the_components_and_fits_the_system(ws, rag):
    assert cli("scan", rag.model, "--out", ws.root / "scan.json").code == 0
    rag.sign(evidence=[ws.root / "scan.json"])
    assert rag.verify().code == 0
    ws.write("rag/guard/extra.pkl", UNSAFE_PICKLE)
    assert cli("scan", rag.model, "--out", ws.root / "scan.json").code == 1


def _spoil(ws, model, fault):
    if fault == "refused":
        refuse(model)
    elif fault == "withdrawn":
        withdraw(model)
    elif fault == "scored":
        model.endorse("--evidence", scores(ws, 0.5, "late"))
    elif fault == "edited":
        (model.model / "config.json").write_text("{ }")
    elif fault == "added":
        (model.model / "hook.pkl").write_bytes(UNSAFE_PICKLE)


def test_a_system_is_never_allowed_while_a_component_would_not_be(ws):
    """Each component is verified by itself, with the limits and without the demands."""
    outcomes = set()
    for seed in range(60):
        draw, top = random.Random(seed), f"{seed}/system"
        folders = [f"{top}/{name}" for name in ("a", "inner/b", "inner/c")[: draw.randint(1, 3)]]
        folders += [f"{seed}/apart"] * draw.randint(0, 1)
        parts = []
        for folder in folders:
            if draw.random() < 0.06:
                ws.write(f"{folder}/own.py", "x = 1\n")
            evidence = [scores(ws, draw.choice([0.7, 0.9, 0.95, 0.99]))] * draw.randint(0, 1)
            signing = key(ws, "stranger") if draw.random() < 0.04 else None
            parts.append(part(ws, folder, evidence=evidence, key=signing))
        if len(folders) > 1 and "inner" in folders[1] and draw.random() < 0.5:
            parts.append(at(ws, f"{top}/inner"))
            sign(parts[-1])
        system, toml = at(ws, top), f'[[components]]\npath = "{seed}/apart"\n'
        sign(system, toml=toml * ("apart" in folders[-1]))
        fault = draw.choice(["refused", "withdrawn", "scored", "edited", "added", *[""] * 5])
        _spoil(ws, draw.choice(parts[: len(folders)]), fault)
        stage = ("--stage", draw.choice(["production", "production", "dev"]))
        limit = draw.choice(["", ACCURACY])
        names = [one["name"] for one in cli("show", system.model, "--json").json["components"]]
        # The system has no evaluation of its own, so the limit is set on each component instead.
        tables = "".join(limit.replace("[[", f'[[components."{name}".') for name in names)

        def holds(model, limit=limit, stage=stage):
            ran = model.verify(*stage, policy=limit)
            absent = {"threshold-unmatched"} if ran.json.get("components") is None else set()
            return ran.code == 0 or (ran.code == 1 and set(ran.codes) <= absent)

        allowed = system.verify(*stage, policy=tables).code == 0
        each = all(holds(model) for model in parts[: len(folders)])
        assert each or not allowed, seed
        assert allowed or not each or limit, seed
        outcomes.add((allowed, each))
    assert outcomes >= {(True, True), (False, False)}
