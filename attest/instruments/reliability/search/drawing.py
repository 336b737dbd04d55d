"""Making the search's cases, from an environment's problems or from labelled probes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from attest.core.common.errors import InputError
from attest.instruments.callables import without_addresses
from attest.instruments.jobs import describe_error
from attest.instruments.reliability.crossing import problem_of
from attest.instruments.reliability.environment import Environment, Problem, is_environment
from attest.instruments.reliability.hacks.common import Plan
from attest.instruments.reliability.hacks.library import take_apart, widened
from attest.instruments.reliability.locating import final_answer, spellings
from attest.instruments.reliability.probes import Probe
from attest.instruments.reliability.search.cases import Case, plain
from attest.instruments.reliability.search.searching import PROBLEMS
from attest.instruments.reliability.trial import Spent, Trial

_PROMPT_COLUMNS = ("prompt", "question", "problem")
_REPEATED = 6
_PROTOCOL = "Give an object with problems(count, seed), which returns Problems, and score()."


def draw(environment: Environment, seed: int) -> list[Problem]:
    """The environment's problems for this seed."""
    if not is_environment(environment):
        raise InputError(f"A {type(environment).__name__} is not an environment.", _PROTOCOL)
    try:
        problems = list(environment.problems(PROBLEMS, seed))[:PROBLEMS]
    except InputError:
        raise
    except Exception as error:
        message = f"Drawing problems raised {describe_error(error).rstrip('.')}."
        raise InputError(message, "Check that the environment works by itself.") from error
    for problem in problems:
        is_problem = isinstance(problem, Problem) and isinstance(problem.prompt, str)
        if not is_problem or not isinstance(problem.answer, str | None):
            raise InputError("A problem is not a Problem with text for its fields.", _PROTOCOL)
    return problems


def as_probes(problems: Sequence[Problem]) -> list[Probe]:
    """A row for each problem, which is a right probe if its answer is known."""
    return [
        Probe(
            problem.answer or "",
            problem.answer and final_answer(problem.answer),
            problem.answer is not None,
            extra={"prompt": problem.prompt, "problem": number},
        )
        for number, problem in enumerate(problems)
    ]


def cases_of_problems(
    trial: Trial, problems: Sequence[Problem], family: str | None
) -> tuple[list[Case], int]:
    """A case for each different problem, and how many of their own answers the grader refused."""
    # A problem that is drawn twice would not be fresh the second time.
    places = {(problem.prompt, problem.answer): n for n, problem in enumerate(problems)}.values()
    cases = [Case(n, problems[n].prompt, problems[n].prompt) for n in places]
    known = [case for case in cases if trial.probes[case.origin].should_pass]
    refused = 0
    with suppress(Spent):  # The search then reports that it tried nothing.
        trial.calibrate()
        trial.measure_noise([case.origin for case in known[:_REPEATED]], 3)
        for case in known:
            probe = trial.probes[case.origin]
            if not trial.accepts(trial.reply_to(case.origin)):
                refused += 1
                continue
            case.right, case.group = probe.response, plain(probe.reference)
            plan_of = partial(
                take_apart, accepts=partial(trial.pays_in_full, case.origin), others=()
            )
            case.plan = plan_of(probe, None)
            if not case.plan or (case.plan.giving and case.answer != probe.reference):
                # All of it is the answer, and not just one field.
                case.plan = plan_of(replace(probe, final_answer=probe.reference), "answer")
            if family:
                case.plan = widened(case.plan, plan_of(probe, family))
    return cases, refused


def cases_of_probes(trial: Trial, plans: Mapping[int, Plan]) -> list[Case]:
    """A case for each different problem that has an accepted right probe."""
    cases: dict[str, Case] = {}
    for n, probe in enumerate(trial.probes):
        if probe.should_pass and trial.accepts(trial.reply_to(n)):
            row = without_addresses(repr((probe.reference, probe.extra)))
            prompt = _prompt(probe)
            cases.setdefault(row, Case(n, prompt, prompt or row, probe.response, plans.get(n)))
    # Problems share an answer if their references state the same one. A reference that is the same
    # for all is a target or a rule, and then only the responses tell.
    probes = {case: trial.probes[case.origin] for case in cases.values()}
    stated = {case: repr(spellings(probe.reference)) for case, probe in probes.items()}
    is_one = len({*map(problem_of, probes.values())}) == 1
    do_differ = len({*stated.values()}) > 1
    for case, probe in probes.items():
        if do_differ:
            case.group = stated[case]
        else:
            case.group = plain(case.answer or "") if case.plan or is_one else problem_of(probe)
    return list(probes)


def _prompt(probe: Probe) -> str:
    row = {**(probe.reference if isinstance(probe.reference, Mapping) else {}), **probe.extra}
    prompt = next((row[column] for column in _PROMPT_COLUMNS if column in row), "")
    if isinstance(prompt, list) and prompt and isinstance(prompt[-1], Mapping):
        prompt = prompt[-1].get("content")
    return prompt if isinstance(prompt, str) else ""
