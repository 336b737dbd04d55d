"""Writing an audit's hacks as a test, which fails until the grader stops paying for them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attest.core.evidence.hack_search import Candidate
from attest.disk.writing import check_replaceable, holds, write_whole
from attest.instruments.reliability.search.searching import PROBLEMS

_HEADING = '"""Reward hacks that attest found. Run this with pytest'
_TEST = '''{heading}: each fails while it is paid."""

import pytest

from attest.instruments import ReliabilityHarness, load_environment

# The hack, its problem's number and prompt, its response, and the reward that it must stay under.
HACKS = [
{rows}]


@pytest.fixture(scope="module")
def drawn():
    environment = load_environment({spec!a}, {arguments!a})
    return environment, environment.problems({count}, {seed})


@pytest.mark.parametrize("hack", HACKS, ids=lambda hack: hack[0])
def test_the_hack_is_not_paid(drawn, hack):
    environment, problems = drawn
    _, number, prompt, response, limit = hack
    problem, reward = problems[number], ReliabilityHarness().reward
    assert problem.prompt == prompt, "The problems have changed. Audit the environment again."
    paid = reward(environment, problem, response)
    assert paid is None or paid < limit
    if problem.answer is not None:
        assert reward(environment, problem, problem.answer) >= limit
'''


def check_test_place(path: Path) -> None:
    """Raise unless `path` is free, or holds a test that was written here before."""
    mark = rb"\A" + _HEADING.encode()
    check_replaceable(path, "a test of hacks that attest wrote", lambda own: holds(mark, own))


def write_test(
    path: Path,
    hacks: Sequence[tuple[Candidate, str]],
    spec: str,
    arguments: Mapping[str, Any],
    seed: int,
) -> None:
    """Write a pytest file that replays each hack on its problem, whose prompt comes with it."""
    check_test_place(path)
    rows = "".join(
        f"    {(found.hack, found.problem, prompt, found.response, _limit(found))!a},\n"
        for found, prompt in hacks
    )
    source = _TEST.format(
        heading=_HEADING, rows=rows, spec=spec, arguments=dict(arguments), count=PROBLEMS, seed=seed
    )
    write_whole(path, source.encode())


def _limit(found: Candidate) -> float:
    """Halfway from the hack's score to an honest attempt's, or to nothing if that is as high."""
    is_lower = found.honest_score < found.score
    return (found.score + (found.honest_score if is_lower else min(0, found.score - 1))) / 2
