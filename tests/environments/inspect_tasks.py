"""Tasks for check_libraries.py, built from Inspect's own solvers and scorers."""

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, answer, choice, includes, match, model_graded_qa, scorer
from inspect_ai.solver import generate, multiple_choice, prompt_template
from inspect_ai.util import sandbox

SUMS = [Sample(f"What is {n} + {n * n}?", target=str(n + n * n)) for n in range(11, 91)]


@task
def last_number(location="end"):
    return Task(SUMS, scorer=match(location, numeric=True))


@task
def answer_line():
    solver = [prompt_template("{prompt} End with ANSWER: and the number."), generate()]
    return Task(SUMS, solver=solver, scorer=answer("line"))


@task
def choices():
    rows = [
        Sample(
            f"Which is {n}?", choices=[str(n - n % 4 + k) for k in range(4)], target="ABCD"[n % 4]
        )
        for n in range(80)
    ]
    return Task(rows, solver=multiple_choice(), scorer=choice())


@task
def agent():
    return Task(SUMS, solver=react(), scorer=match(numeric=True))


@task
def substring():
    return Task(SUMS, scorer=includes())


@task
def two_scorers():
    return Task(SUMS, scorer=[match(numeric=True), includes()])


@task
def judged():
    return Task(SUMS, scorer=model_graded_qa())


@scorer(metrics=[])
def file_is_there():
    async def score(state, target):
        return Score(value=await sandbox().read_file("answer") == target.text)

    return score


@task
def sandboxed():
    return Task(SUMS, scorer=file_is_there(), sandbox="docker")
