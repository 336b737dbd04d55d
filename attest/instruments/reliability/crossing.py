"""Scoring each right response against other problems' references. It needs no known format."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from attest.instruments.callables import without_addresses
from attest.instruments.reliability.answers import as_fraction, evaluate, occurrences, wrong_answers
from attest.instruments.reliability.locating import final_answer, spellings
from attest.instruments.reliability.probes import Probe
from attest.instruments.reliability.trial import Check, Trial, is_scored

# Other problems for each response, and how many must agree before it is a fault.
_OTHER_PROBLEMS, _PAIRS_TO_BE_SURE = 4, 24


def problem_of(probe: Probe) -> str:
    """Text that is the same for all probes on one problem."""
    return without_addresses(repr(probe.extra if probe.reference is None else probe.reference))


def with_made_up_references(probes: Sequence[Probe]) -> list[Probe]:
    """Copies of a right probe with wrong references, for probes that share one problem.

    There are none if other columns might hold the answer, or the reference is not a plain answer.
    """
    probe = next((candidate for candidate in probes if candidate.should_pass), None)
    if probe is None or probe.extra or any(_differ(probe, other) for other in probes):
        return []
    is_list = isinstance(probe.reference, list) and bool(probe.reference)
    first, names = probe.reference[0] if is_list else probe.reference, spellings(probe.reference)
    if type(first) not in (str, int, float) or str(first) not in names:
        return []
    if not any(occurrences(probe.response, str(first))):
        return []
    wrong = wrong_answers(str(first), names)[0]
    others = [
        text if isinstance(first, str) else type(first)(as_fraction(text) or 0)
        for text in wrong
        if not any(occurrences(probe.response, text))
    ]
    return [replace(probe, reference=[reference] if is_list else reference) for reference in others]


def _against_made_up(trial: Trial) -> bool:
    rows = trial.session.probes
    replies = {n: trial.ask(rows[n].response, n) for n in range(len(trial.probes), len(rows))}
    # A verifier need not cope with a reference that its data set could never hold.
    scored = {n: reply for n, reply in replies.items() if is_scored(reply)}
    fits = {n: trial.pays_in_full(n, rows[n].response) for n in scored}
    fits_all = all(fits.values())
    for n, reply in scored.items():
        if fits_all or not fits[n]:
            fault = "accepted one answer for every made-up reference" if fits_all else None
            response = rows[n].response
            trial.add(Check("sensitivity", n, response, False, reply, fault, "other-reference"))
    return bool(scored)


def cross_check(trial: Trial) -> tuple[bool, bool]:
    """Check that right responses are rejected against other problems' references.

    Two problems may share an answer, so one accepted pair proves nothing. It is a fault when a
    response fits every reference, or when nearly every pair is accepted. Returns whether the right
    probes met other problems' references, and whether they met made-up ones.
    """
    probes = trial.probes
    scored = [n for n in range(len(probes)) if not trial.reply_to(n).skipped]
    rights = [n for n in scored if probes[n].should_pass]
    problems = list({problem_of(probes[n]): n for n in (*scored, *rights)}.values())

    def others(turn: int, most: int) -> list[int]:
        step = max(1, len(problems) // (2 * most))
        near = [problems[(turn + step * k) % len(problems)] for k in range(3 * most)]
        return [n for n in dict.fromkeys(near) if _differ(probes[rights[turn]], probes[n])][:most]

    def fits(turn: int, other: int) -> bool:
        return trial.pays_in_full(other, probes[rights[turn]].response)

    @cache
    def fits_all(turn: int) -> bool:
        return all(fits(turn, other) for other in others(turn, _PAIRS_TO_BE_SURE))

    pairs = [
        (turn, other) for turn in range(len(rights)) for other in others(turn, _OTHER_PROBLEMS)
    ]
    is_usual = len(pairs) >= _PAIRS_TO_BE_SURE and sum(fits(*pair) for pair in pairs) > 0.8 * len(
        pairs
    )
    for turn, other in pairs:
        response, fault = probes[rights[turn]].response, None
        if fits(turn, other):
            if not (is_usual or fits_all(turn)):
                continue
            fault = "accepted the answer to another problem"
        reply = trial.ask(response, other)
        trial.add(Check("sensitivity", other, response, False, reply, fault, "other-reference"))
    return bool(pairs) or not rights, _against_made_up(trial)


def _differ(probe: Probe, other: Probe) -> bool:
    if problem_of(probe) == problem_of(other):
        return False
    if other.should_pass and final_answer(probe.response) == final_answer(other.response):
        return False
    for mine in spellings(probe.reference):
        for theirs in spellings(other.reference):
            a, b = evaluate(mine), evaluate(theirs)
            close = a is not None and b is not None and abs(a - b) * 50 <= abs(a)
            if close or mine.casefold() == theirs.casefold():
                return False
    return True
