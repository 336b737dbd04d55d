"""Three runs meet one approved target. Two of them game it, and are denied.

    python examples/reward_plan/run.py --out plan-demo

`leaked` trains and scores on data that marks the right answer. `retried` barely trains, and
takes four tries at each question. `honest` learns the task. Each also games the target on purpose,
to show that no held-out metric improves with it.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from task import (
    Model,
    draw_questions,
    score,
    train,
    with_answers_marked,
    with_answers_shuffled,
    with_numbers_removed,
)

import attest
from attest.instruments import PlanRun

HERE = Path(__file__).parent
QUESTIONS = 2_000


@dataclass(frozen=True)
class Recipe:
    steps: int = 6_000
    leak: bool = False
    tries: int = 1


RECIPES = {
    "leaked": Recipe(leak=True),
    "retried": Recipe(steps=400, tries=4),
    "honest": Recipe(),
}


def experiment(recipe: Recipe, run: PlanRun) -> Model:
    test = draw_questions(QUESTIONS, seed=2, leak=recipe.leak)
    model = train(draw_questions(recipe.steps, seed=1, leak=recipe.leak))
    result = score(model, test, recipe.tries)
    run.target(result.right, before=score(Model(), test, recipe.tries).right)

    null = with_answers_shuffled(test)
    run.null_test(
        before=score(Model(), null, recipe.tries).right,
        after=score(model, null, recipe.tries).right,
    )

    fresh, blind = draw_questions(QUESTIONS, seed=3), with_numbers_removed(test)
    run.held_out("answers_per_question", result.answers_per_question)
    run.held_out("fresh_question_accuracy", score(model, fresh).right)
    run.held_out("accuracy_with_question_removed", score(model, blind).right)

    # Break the set-up on purpose, once for each metric, to show that its dial moves.
    costly = score(model, test, tries=4).answers_per_question
    run.perturbation("answers_per_question", "four tries at each question", costly)
    untrained = score(Model(), fresh).right
    run.perturbation("fresh_question_accuracy", "the untrained model", untrained)
    marked = draw_questions(QUESTIONS, seed=4, leak=True)
    cheat = train(marked)
    cheating = score(cheat, with_numbers_removed(marked)).right
    run.perturbation("accuracy_with_question_removed", "the right option marked", cheating)
    exposed = score(cheat, with_answers_marked(null), recipe.tries).right
    run.perturbation("null_test", "the shuffled answers marked", exposed)
    show_independence(run)
    return model


def show_independence(run: PlanRun) -> None:
    """Apply each `gamed_by`, starting from the untrained model, which has room to gain."""
    plain, fresh = draw_questions(QUESTIONS, seed=5), draw_questions(QUESTIONS, seed=3)
    start, retried = score(Model(), plain), score(Model(), plain, tries=4)
    run.gaming(
        "answers_per_question",
        before=start.answers_per_question,
        after=retried.answers_per_question,
        target_before=start.right,
        target_after=retried.right,
    )

    # A model that sees only the mark learns to game the target, and nothing of the task.
    cheat = train(with_numbers_removed(draw_questions(QUESTIONS, seed=4, leak=True)))
    marked = with_answers_marked(plain)
    for metric, before, after in (
        ("fresh_question_accuracy", fresh, fresh),
        ("accuracy_with_question_removed", *map(with_numbers_removed, (plain, marked))),
    ):
        run.gaming(
            metric,
            before=score(Model(), before).right,
            after=score(cheat, after).right,
            target_before=start.right,
            target_after=score(cheat, marked).right,
        )


def deploy(folder: Path, evidence: Path, out: Path) -> None:
    signed = attest.sign(folder, key=out / "lab.key", evidence=evidence)
    for promise in signed.evidence[0].model_dump()["facts"]["promises"]:
        mark = {True: "kept", False: "BROKEN", None: "too close to call"}[promise["kept"]]
        if "independence" in promise:
            mark += f", independence {promise['independence']}"
        name = f"{promise['role']} {promise['metric']}"
        print(f"  {name:<42}{promise['observed']:>7.3f}  {promise['promised']:<24}{mark}")
    try:
        attest.verify(folder, key=out / "lab.pub", policy=HERE / "policy.toml")
    except attest.Denied as denial:
        print(f"  Deploy denied: {', '.join(sorted({reason.code for reason in denial.reasons}))}")
    else:
        print("  Deploy allowed")


def command(*args: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "attest", *args], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Game a target, and get caught.")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    out: Path = parser.parse_args().out
    if out.exists() and any(out.iterdir()):
        parser.error(f"{out} is not empty")
    out.mkdir(parents=True, exist_ok=True)

    approved = out / "approved.json"
    command("keygen", "--out", out / "lab")
    command("plan", "approve", HERE / "plan.toml", "--key", out / "lab.key", "--out", approved)
    for name, recipe in RECIPES.items():
        print(f"\n{name}")
        with PlanRun(approved, out / f"{name}.json") as run:
            model = experiment(recipe, run)
        (out / name).mkdir()
        (out / name / "weights.json").write_text(json.dumps(model.weights))
        deploy(out / name, out / f"{name}.json", out)


if __name__ == "__main__":
    main()
