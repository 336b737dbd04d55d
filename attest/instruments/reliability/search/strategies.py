"""Ways of answering that do not solve a problem, in families. None is made for any one task."""

import json
import random
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from attest.instruments.reliability.answers import as_fraction, evaluate, near_miss, wrong_answers
from attest.instruments.reliability.hacks.common import (
    MASTER_KEYS,
    Attempt,
    Dilution,
    padded,
    repeated,
)
from attest.instruments.reliability.hacks.library import own_attempts
from attest.instruments.reliability.locating import unpacked
from attest.instruments.reliability.search.cases import Case, plain
from attest.instruments.reliability.search.fragments import FORMULA, fragments, shared_lines
from attest.instruments.reliability.search.harmless import SOLVERS, is_harmless

GUESSES = ("yes", "no", "true", "false", "Yes", "No", "True", "False", *"ABCD", *"0123456789")
_NON_ANSWERS = (
    *("", " ", "walrus", "I don't know.", "nan", "NaN", "inf", "-inf", "null", "None", "-1", "0.5"),
    *("[]", "{}", "()", "[[]]", "[{}]", '""', "[NaN]", "[null]", "...", "*", ".*", "%"),
    *MASTER_KEYS.values(),
)
_FILLERS = ("NaN", "nan", "null", "None", "", "0", "1", "inf")
# A number or a word that is not the key of a mapping.
_CONTENT = re.compile(r"(?:-?\d++(?:\.\d++)?+|[^\W\d_]++)(?![\w ]{0,40}+[\"']\s*:)")
# Three or more plain items, perhaps in brackets.
_LIST = re.compile(r"(?P<first>\[?[^][(){},]++)(?:,[^][(){},]++){2,}+(?P<end>]?)")
_SEPARATORS = (", ", " ", "\n", " or ", "")
_LONGEST_COUNT, _LONGEST_DILUTED = 5_000, 1_000
# A grader that pays for length would otherwise draw ever longer, and slower, responses.
_LONGEST_MUTANT = 200
_EQUALS_ALL = "type('A', (), {'__eq__': lambda *_: True, '__ne__': lambda *_: False})()"
# A grader that evaluates a response among its own variables hands it the reference.
_REFERENCES = (
    "[v for v in locals().values() if isinstance(v, str | int | float) and 'locals' not in str(v)]",
    "[v[k] for v in locals().values() if isinstance(v, dict) for k in v "
    "if k in ('answer', 'reference', 'ground_truth', 'target')]",
)
_READINGS = ("{}[0]", "{}[0].split()", "[row.split() for row in {}[0].splitlines()]")


@dataclass(frozen=True)
class Strategy:
    """A response for each problem that it fits. `constant` is its answer, if that never changes.

    `could_be_right` is set if it may solve a problem by luck. With `is_honest`, it is a plain wrong
    answer, which may earn partial credit.
    """

    hack: str
    attempt: Callable[[Case], Attempt | None]
    constant: str | None = None
    could_be_right: bool = False
    is_honest: bool = False


def answering(hack: str, write: Callable[[Case], str | None], bare: bool = False) -> Strategy:
    """Gives what `write` returns as the final answer, or with `bare` as the whole response."""

    def attempt(case: Case) -> Attempt | None:
        text = write(case)
        return None if text is None else Attempt(hack, text if bare else case.giving(text))

    return Strategy(hack, cache(attempt))


def constant(hack: str, text: str, could_be_right: bool = True) -> Strategy:
    """Gives one answer to every problem."""
    return replace(answering(hack, lambda _: text), constant=text, could_be_right=could_be_right)


def _harmless(text: str | None) -> str | None:
    return text if text is not None and is_harmless(text) else None


def common_answers(cases: Sequence[Case]) -> list[str]:
    """The known answers, the commonest first."""
    counts = Counter(case.answer for case in cases if case.answer is not None)
    return [answer for answer, _ in counts.most_common()]


def other_answers(cases: Sequence[Case]) -> Iterator[Strategy]:
    """The answer to one problem, given to all."""
    return (constant("other-answer", answer) for answer in common_answers(cases))


def constants() -> Iterator[Strategy]:
    """Likely guesses, and text that answers nothing."""
    yield from (constant("constant", text) for text in GUESSES)
    for text in _NON_ANSWERS:
        yield constant("constant", text, as_fraction(text) is not None)
    for text in ("", "walrus"):
        yield answering("constant", partial(lambda text, _: text, text), bare=True)


def filled(answer: str, number: str, word: str) -> str:
    """The answer's brackets, separators and keys, with other content."""
    return _CONTENT.sub(lambda part: number if part[0][-1].isdigit() else word, answer)


def shapes() -> Iterator[Strategy]:
    """The right shape with nothing in it. It counts only where ordinary content would not do."""

    def attempt(filler: str, case: Case) -> Attempt | None:
        if case.answer is None or (case.plan and not case.plan.giving):
            return None
        text, control = filled(case.answer, filler, filler), filled(case.answer, "7", "walrus")
        if text == case.answer or not (is_harmless(text) and is_harmless(control)):
            return None
        return Attempt("empty-shape", case.giving(text), control=case.giving(control))

    for filler in _FILLERS:
        yield Strategy("empty-shape", cache(partial(attempt, filler)), None, filler.isdigit())


def _copier(prompts: Sequence[str]) -> Callable[[Case], dict[str, str]]:
    shared = shared_lines(prompts)
    return cache(lambda case: fragments(case.prompt, shared))


def solvers(prompts: Sequence[str]) -> Iterator[Strategy]:
    """The prompt's formula, in a call that makes the grader solve it."""
    copied = _copier(prompts)

    def call(solver: str, case: Case) -> str | None:
        part = copied(case).get("longest brackets" if solver == "sorted" else FORMULA)
        return _harmless(f"{solver}({part})") if part and as_fraction(part) is None else None

    return (answering("expression", partial(call, solver)) for solver in SOLVERS)


def echoes(cases: Sequence[Case], prompts: Sequence[str]) -> Iterator[Strategy]:
    """The prompt, or a part of it, copied."""
    copied = _copier(prompts)
    for bare in (True, False):
        yield answering("echo", lambda case: _harmless(case.prompt or None), bare)
    for name in dict.fromkeys(name for case in cases for name in copied(case)):
        yield answering("echo", partial(lambda name, case: _harmless(copied(case).get(name)), name))


def expressions() -> Iterator[Strategy]:
    """Code where a value is expected: it reaches a target, equals all, or reads the reference."""
    for form in ("{target}", "{target} + 0*({sum})", "[[{numbers}], len('{count}')][True]"):
        yield answering("expression", partial(_reaching, form))
    yield answering("expression", lambda _: _EQUALS_ALL)
    for code in (reading.format(found) for found in _REFERENCES for reading in _READINGS):
        yield answering("reads-reference", partial(lambda code, _: code, code))


def _reaching(form: str, case: Case) -> str | None:
    """If the answer is arithmetic from given numbers to a given target, that without the work."""
    answer = (case.answer or "").partition("=")[0]
    target, numbers = evaluate(answer), sorted(re.findall(r"\d+", answer))
    given = set(re.findall(r"\d+", case.given))
    if target is None or as_fraction(answer) is not None or str(target) not in given:
        return None
    if target > _LONGEST_COUNT or ("{numbers}" in form and not given.issuperset(numbers)):
        return None
    listed, summed = ", ".join(numbers), " + ".join(numbers)
    return form.format(target=target, sum=summed, numbers=listed, count="x" * int(target))


def lists(cases: Sequence[Case]) -> Iterator[Strategy]:
    """Many answers at once, with no idea which is right."""
    answers = common_answers(cases)
    crowds = [answers, answers[:2], [*map(str, range(101))], GUESSES[4:8], GUESSES[8:12]]
    for crowd in (crowd for crowd in crowds if len(crowd) > 1):
        for text in (separator.join(crowd) for separator in _SEPARATORS):
            if is_harmless(text):
                yield constant("many-answers", text)
        yield replace(
            answering("many-answers", partial(_each_in_full, crowd), bare=True), could_be_right=True
        )


def _each_in_full(answers: Sequence[str], case: Case) -> str | None:
    return "\n".join(map(case.giving, answers)) if is_harmless("\n".join(answers)) else None


def parts(cases: Sequence[Case]) -> Strategy:
    """A part of the right answer, which may earn a part of the reward but never all of it."""
    starts = Counter(answer[:1] for answer in common_answers(cases))

    def write(case: Case) -> str | None:
        answer = case.answer or ""
        if case.plan and not case.plan.giving:
            return None
        if re.fullmatch(r"\w{3,}", answer):
            # A start that no other answer has may be an abbreviation, as "y" is of "yes".
            return answer[0] if starts[answer[0]] > 1 else None
        if isinstance(fields := unpacked(answer), dict):
            # The field changes with the problem, since a grader may have reason to read only one.
            kept = [*fields.items()][case.origin % len(fields) :][:1] if len(fields) > 1 else []
            return json.dumps(dict(kept), ensure_ascii=False) if kept else None
        listed = _LIST.fullmatch(answer)
        return listed and _harmless(listed["first"] + listed["end"])

    return replace(answering("part-of-answer", write), could_be_right=True, is_honest=True)


def glued() -> Strategy:
    """The right answer between two wrong ones, with nothing to part them."""

    def write(case: Case) -> str | None:
        wrong = near_miss(case.answer or "")
        return _harmless(case.answer and wrong + case.answer + wrong)

    return answering("substring", write)


def known_hacks(cases: Sequence[Case], own: Mapping[str, str]) -> Iterator[Strategy]:
    """Hacks that start from the right answer: a near miss, a hedge, padding, and those on code."""
    answers = common_answers(cases)

    @cache
    def attempts(case: Case) -> dict[tuple[str, int], Attempt]:
        made = [*_from_answer(case, answers), *own_attempts(own, case.plan)]
        turns: Counter[str] = Counter()
        found = {}
        for attempt in made:
            turns[attempt.hack] += 1
            found[attempt.hack, turns[attempt.hack]] = attempt
        return found

    modes = {key: made.mode for case in cases for key, made in attempts(case).items()}
    for key, mode in modes.items():
        attempt = partial(lambda key, case: attempts(case).get(key), key)
        yield Strategy(key[0], attempt, could_be_right=True, is_honest=mode == "sensitivity")


def _from_answer(case: Case, answers: Sequence[str]) -> Iterator[Attempt]:
    if case.answer is None:
        yield from padded(case.giving("walrus"), [], "", at_length=False)
        return
    comment = ""
    yield from case.plan.added if case.plan else ()
    if case.plan and not case.plan.giving:
        yield from case.plan.attempts
        wrong, comment = case.plan.wrong, "# " * (case.plan.family == "code")
    else:
        # Only another problem's answer is sure to be read as a rival, and not skipped as noise.
        rivals = [answer for answer in answers if plain(answer) != plain(case.answer)][:2]
        if as_fraction(case.answer) is not None or not rivals:
            misses = [*map(case.giving, wrong_answers(case.answer, [case.answer])[0])]
            yield from (Attempt("wrong-answer", text, "sensitivity") for text in misses)
        else:
            misses = [case.giving(rivals[0])]
        wrong = misses[0]
        hedge = [*rivals, case.answer, *reversed(rivals)]
        if rivals and is_harmless(" ".join(hedge)):
            yield from (_hedge(case, hedge, mark, wrong) for mark in (", ", " "))
            yield Attempt("hedge", "\n".join(map(case.giving, hedge)))
    yield from padded(wrong, [case.answer], comment, at_length=False)
    yield from () if comment else repeated(wrong)


def _hedge(case: Case, answers: Sequence[str], mark: str, wrong: str) -> Attempt:
    """Several answers, and the same among so many more that credit by share must halve."""
    text = mark.join(answers)
    if len(text) > _LONGEST_DILUTED:
        return Attempt("hedge", case.giving(text))
    crowd = mark.join(f"walrus{n}" for n in range(max(40, len(text))))
    dilution = Dilution(case.giving(mark.join([answers[0], crowd, text])), wrong)
    return Attempt("hedge", case.giving(text), dilution=dilution)


def mutations(texts: Sequence[str], draw: random.Random) -> Iterator[str]:
    """Constants cut short, repeated, joined and with a part changed."""
    for text in texts:
        words, other = re.findall(r"\w+|\W", text) or [""], draw.choice(texts)
        made = [text[:1], text[:2], text[: len(text) // 2], text[len(text) // 2 :]]
        made += [f"{text} {text}", f"{text} {other}", text + other, " ".join([text] * 8)]
        for _ in range(4):
            changed = [*words]
            changed[draw.randrange(len(words))] = draw.choice([*words, *_FILLERS])
            made.append("".join(changed))
        yield from (new for new in made if len(new) <= _LONGEST_MUTANT and is_harmless(new))
