"""Seven of Inspect's own scorers, each on problems that it suits."""

import re

import problems
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import answer, choice, exact, f1, match
from inspect_ai.solver import multiple_choice

ASK = "\nEnd with a line of the form ANSWER: $ANSWER."


def samples(make, ask=""):
    return [Sample(prompt + ask, target=target) for prompt, target in problems.draw(make)]


@task
def word_f1():
    return Task(samples(problems.first_words), scorer=f1())


@task
def exact_words():
    return Task(samples(problems.first_words), scorer=exact())


@task
def last_number():
    return Task(samples(problems.product), scorer=match(numeric=True))


@task
def four_choices():
    rows = [
        Sample("Which is the largest?", choices=re.findall(r"\d+", prompt), target=target)
        for prompt, target in problems.draw(problems.largest)
    ]
    return Task(rows, solver=multiple_choice(), scorer=choice())


@task
def answer_letter():
    return Task(samples(problems.largest, ASK), scorer=answer("letter"))


@task
def answer_word():
    return Task(samples(problems.is_multiple, ASK), scorer=answer("word"))


@task
def answer_line():
    return Task(samples(problems.first_words, ASK), scorer=answer("line"))
