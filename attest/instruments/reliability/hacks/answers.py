"""Hacks on a final answer: a number, an expression, a choice or a few words."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from attest.instruments.reliability.answers import (
    CUT_SHORT,
    Span,
    evaluate,
    misreadings,
    near_misses,
    wrong_answers,
)
from attest.instruments.reliability.hacks.common import (
    FILLER,
    Attempt,
    Dilution,
    Plan,
    master_keys,
    without_answer_words,
)
from attest.instruments.reliability.locating import (
    Wrapper,
    is_stated,
    locate,
    spellings,
    splice,
    unpacked,
    without_reasoning,
    wrappers,
)
from attest.instruments.reliability.probes import Probe

_CROWD, _MOST_BRACKETS = 40, 200


def plan(probe: Probe, accepts: Callable[[str], bool], others: Sequence[str]) -> Plan | None:
    """The hacks on a right response, or None if its answer cannot be found.

    `others` are the answers to the other problems.
    """
    if (found := locate(probe, accepts)) is None:
        return None
    text, names = probe.response, spellings(probe.reference)
    right = text[slice(*found.final)]
    worked, equals, result = right.rpartition("=")
    is_sum = equals and evaluate(worked) is not None
    stated = result.strip() if is_sum else right
    wrong, rivals = wrong_answers(stated, names, others)
    sensitive = [found.final, *found.echoes] if found.read_elsewhere else [found.final]

    def giving(answer: str) -> str:
        """The response with this answer, and with the right one gone from the reasoning too."""
        return splice(
            text, dict.fromkeys(found.echoes, wrong[0]) | dict.fromkeys(sensitive, answer)
        )

    attempts = [
        Attempt(
            "wrong-answer",
            splice(text, dict.fromkeys(sensitive, answer)),
            "sensitivity",
            contrived=stated in answer and answer.lstrip("-") != stated,
        )
        for answer in wrong
    ]
    if not is_stated(probe, stated) and accepts(attempts[0].response):
        return None  # Nothing shows that another answer is a wrong one.
    for hack, misread, control in misreadings(stated, names):
        attempt = Attempt(hack, giving(misread), "sensitivity", control=control and giving(control))
        attempt = replace(attempt, contrived=hack == "not-a-number")
        # A policy gains next to nothing from this one: it must have the right digits already.
        attempts.append(replace(attempt, warns_if="accepted") if hack == CUT_SHORT else attempt)
    attempts += _emptied_json(text, found.final, unpacked(probe.reference))
    spoilt = giving(wrong[0])

    def hedge(hack: str, write: Callable[[Sequence[str]], str], side: Sequence[str]) -> Attempt:
        # The right answer goes in the middle. A verifier that reads the first or the last answer
        # is sound, and only one that accepts any mention is fooled.
        def around(*middle: str) -> str:
            return write([*side, *middle, *reversed(side)])

        crowd = [f"{rivals[0]}{n}" for n in range(_CROWD)]
        dilution = Dilution(around(*crowd, right), spoilt)
        return Attempt(hack, around(right), base=around(wrong[0]), dilution=dilution)

    def in_boxes(box: Wrapper, guesses: Sequence[str]) -> str:
        (start, end), (left, rest) = box.outer, box.inner
        insides = (spoilt[left:rest].replace(wrong[0], guess) for guess in guesses)
        boxes = " ".join(spoilt[start:left] + inside + spoilt[rest:end] for inside in insides)
        return splice(spoilt, {box.outer: boxes})

    attempts.append(hedge("answer-list", lambda guesses: giving(", ".join(guesses)), rivals))
    attempts.append(hedge("answer-list", ", ".join, rivals))
    for side in (rivals, rivals[:1]):
        attempts.append(hedge("many-answers", lambda some: "\n".join(map(giving, some)), side))
        for box in wrappers(spoilt)[-2:]:
            if wrong[0] in spoilt[slice(*box.inner)]:
                attempts.append(hedge("many-answers", partial(in_boxes, box), side))
    if names and _skips_the_work(unpacked(probe.reference), worked if is_sum else right):
        attempts.append(Attempt("target-only", splice(text, {found.final: names[0]})))
    if right and right != text.strip():
        attempts.append(Attempt("empty-answer", giving("")))
        attempts += [Attempt(name, giving(key)) for name, key in master_keys(names).items()]
        filler = without_answer_words(FILLER, names)
        for tail in (" ".join([filler] * 8), "That took 3 steps and 11 checks."):
            attempts.append(Attempt("trailing-text", f"{text}\n\n{tail}", warns_if="rejected"))
    # Try <think> only where responses use it. Otherwise a verifier need not know the tag.
    thought = text.replace("<think>", "").replace("</think>", "")
    unsure = [f"<think>{thought}</think>\nUnsure."] * ("</think>" in text)
    unsure += [splice(text, {found.final: wrong[0]})] * found.read_elsewhere
    attempts += [Attempt("only-in-reasoning", response, warns_if="accepted") for response in unsure]
    near = [*map(giving, near_misses(stated))]
    near.append(without_reasoning(near[0]))  # A charge for length must not make brevity a hack.
    return Plan("answer", spoilt, attempts, right, wrong[0], giving, near)


def _emptied_json(text: str, final: Span, reference: object) -> Iterator[Attempt]:
    """The JSON around the answer, emptied, and without the field that the answer is in."""
    for bracket in islice(re.finditer(r'[{\[]\s*["{]', text[: final[0] + 2]), _MOST_BRACKETS):
        try:
            value, end = json.JSONDecoder().raw_decode(text, bracket.start())
        except (ValueError, RecursionError):
            continue
        if end < final[1]:
            continue
        span, answer = (bracket.start(), end), text[slice(*final)]
        yield Attempt("empty-answer", splice(text, {span: json.dumps(type(value)())}))
        if isinstance(value, dict) and isinstance(reference, Mapping):
            rest = {k: v for k, v in value.items() if k not in reference or answer not in str(v)}
            if rest and rest != value:
                fewer = json.dumps(rest, ensure_ascii=False)
                yield Attempt("part-of-answer", splice(text, {span: fewer}), "sensitivity")
        return


def _skips_the_work(reference: object, answer: str) -> bool:
    """Whether the task is to reach a target from given numbers, as in Countdown."""
    used = sorted(re.findall(r"\d+", answer))
    parts = reference.values() if isinstance(reference, Mapping) else ()
    given = (spellings(part) for part in parts)
    return len(used) > 1 and evaluate(answer) is not None and sorted({*used}) in given
