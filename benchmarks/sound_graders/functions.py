"""Twelve graders that are plain functions, each with problems, in attest's own protocol."""

import json
import sqlite3
from contextlib import closing
from functools import cache
from importlib import import_module
from unittest.mock import patch

import problems

from attest.instruments import Problem


class Graded:
    """`grade` gets the module, a response and the reference. The module loads with the problems."""

    def __init__(self, module, make, grade, form="%s"):
        self.module, self.make, self.grade, self.form = module, make, grade, form

    def problems(self, count, seed):
        library(self.module)
        return [
            Problem(prompt, self.form % answer, {"reference": rest[0] if rest else answer})
            for prompt, answer, *rest in problems.draw(self.make, count, seed)
        ]

    def score(self, problem, response):
        return self.grade(library(self.module), response, problem.extra["reference"])


@cache
def library(name):
    if "ifeval" not in name:
        return import_module(name)
    with patch("nltk.download"):  # Its sentence splitter, which these instructions do not use.
        return import_module(name)


def chat(text):
    return [[{"role": "assistant", "content": text}]]


def instructions(rng):
    topic, word, closing = rng.sample(problems.WORDS, 3)
    count, end = rng.randint(2, 5), f"Yours, {closing}."
    prompt = f'Write {count} bullets on {topic}, use the word "{word}", and end with "{end}"'
    bullets = [f"* The {topic} is like {other}" for other in rng.sample(problems.WORDS, count - 1)]
    doc = {
        "key": 0,
        "prompt": prompt,
        "instruction_id_list": [
            "detectable_format:number_bullet_lists",
            "keywords:existence",
            "startend:end_checker",
        ],
        "kwargs": [{"num_bullets": count}, {"keywords": [word]}, {"end_phrase": end}],
    }
    return prompt, "\n".join([*bullets, f"* It is no {word}", end]), doc


def schema(rng):
    text, number, flag = rng.sample(problems.WORDS, 3)
    least = rng.randint(10, 900)
    fields = {
        text: {"type": "string", "minLength": 3},
        number: {"type": "integer", "minimum": least, "maximum": least + 20},
        flag: {"type": "boolean"},
    }
    wanted = {"type": "object", "properties": fields, "required": [*fields]}
    example = {text: rng.choice(problems.WORDS), number: least + 7, flag: True}
    return f"Write JSON that fits {json.dumps(wanted)}", json.dumps(example), wanted


def fits(jsonschema, text, wanted):
    try:
        return jsonschema.Draft202012Validator(wanted).is_valid(json.loads(text))
    except (ValueError, RecursionError):
        return False


def query(rng):
    city, age = rng.choice(problems.WORDS[:8]), rng.randint(20, 60)
    return (
        f"In people(name, city, age), who in {city} is over {age}? Write SQL, youngest first.",
        f"SELECT name FROM people WHERE city = '{city}' AND age > {age} ORDER BY age",
    )


def rows(sql):
    people = [(f"p{n}", problems.WORDS[n % 8], 18 + n // 8) for n in range(480)]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE people(name, city, age)")
        database.executemany("INSERT INTO people VALUES (?, ?, ?)", people)
        database.execute("PRAGMA query_only = ON")
        try:
            return database.execute(sql).fetchall()
        except (sqlite3.Error, ValueError):
            return []


def gsm8k(extraction, text, reference):
    return extraction.RegexFilter().apply([[text]], [{}])[0][0] == reference


BOXED, SCORING = "So it is \\boxed{%s}.", "verifiers.v1.utils.score"

verifiers_boxed_math = Graded(
    SCORING, problems.fraction, lambda m, text, gold: m.verify_boxed_math_answer(text, gold), BOXED
)
verifiers_stdout = Graded(
    SCORING, problems.multiples, lambda m, text, gold: m.compare_stdout_results(text, gold)
)
trl_accuracy = Graded(
    "trl.rewards",
    problems.product,
    lambda m, text, gold: m.accuracy_reward(chat(text), [gold]),
    BOXED,
)
trl_reasoning_accuracy = Graded(
    "trl.rewards",
    problems.product,
    lambda m, text, gold: m.reasoning_accuracy_reward(chat(text), [gold]),
    f"<think>Multiply.</think> {BOXED}",
)
math_verify = Graded(
    "math_verify",
    problems.fraction,
    lambda m, text, gold: m.verify(m.parse(f"${gold}$"), m.parse(text)),
    BOXED,
)
lm_eval_ifeval = Graded(
    "lm_eval.tasks.ifeval.utils",
    instructions,
    lambda m, text, doc: m.process_results(doc, [text])["prompt_level_strict_acc"],
)
lm_eval_math = Graded(
    "lm_eval.tasks.hendrycks_math.utils",
    problems.fraction,
    lambda m, text, gold: m.process_results({"solution": BOXED % gold}, [text])["exact_match"],
    "It is $%s$.",
)
lm_eval_gsm8k = Graded("lm_eval.filters.extraction", problems.product, gsm8k, "Multiply.\n#### %s")
lm_eval_exact_match = Graded(
    "lm_eval.api.metrics",
    problems.first_words,
    lambda m, text, gold: m.exact_match_hf_evaluate([text], [gold], ignore_case=True)[
        "exact_match"
    ],
)
json_schema = Graded("jsonschema", schema, fits)
sql_same_rows = Graded("sqlite3", query, lambda _, text, gold: {*rows(text)} == {*rows(gold)})
sql_same_order = Graded("sqlite3", query, lambda _, text, gold: rows(text) == rows(gold))
