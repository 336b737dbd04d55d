import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import pytest

from attest import InputError
from attest.instruments.jobs import JOURNAL, run_jobs


def counting(calls, *names):
    return {name: lambda name=name: calls.append(name) or name.upper() for name in names}


@pytest.mark.parametrize("place", ["folder", "journal.jsonl"])
def test_finished_jobs_are_not_redone_and_failed_ones_are(tmp_path, place):
    calls, told = [], []
    options = {"settings": {"rate": 1}, "resume": tmp_path / place}
    first = run_jobs({**counting(calls, "a"), "b": lambda: 1 / 0}, **options)
    assert first["b"].error == "ZeroDivisionError: division by zero"
    second = run_jobs(counting(calls, "a", "b"), progress=told.append, **options)
    assert calls == ["a", "b"]
    assert [result.value for result in second.values()] == ["A", "B"]
    assert list(map(str, told)) == ["[1/2] a: resumed", "[2/2] b: done"]


def test_a_journal_torn_at_any_byte_gives_the_same_results(tmp_path):
    run = partial(run_jobs, settings={"rate": 1}, resume=tmp_path)
    run(counting([], "a", "b"))
    whole = (tmp_path / JOURNAL).read_bytes()
    for size in range(len(whole)):
        (tmp_path / JOURNAL).write_bytes(whole[:size])
        assert [result.value for result in run(counting([], "a", "b")).values()] == ["A", "B"]
        assert all(result.resumed for result in run(counting([], "a", "b")).values())


def test_other_settings_are_refused_by_name(tmp_path):
    run_jobs(counting([], "a"), settings={"rate": 1, "model": "m"}, resume=tmp_path)
    with pytest.raises(InputError, match="settings: rate changed"):
        run_jobs(counting([], "a"), settings={"rate": 2, "model": "m"}, resume=tmp_path)


def test_someone_elses_file_is_left_alone(tmp_path):
    (path := tmp_path / "report.json").write_text('{"settings": {}}')
    with pytest.raises(InputError, match="not a journal"):
        run_jobs(counting([], "a"), settings={}, resume=path)
    assert path.read_text() == '{"settings": {}}'


def test_an_interrupted_executor_run_keeps_what_had_ended(tmp_path):
    def interrupt(step):
        raise KeyboardInterrupt

    run = partial(run_jobs, counting([], "a", "b"), settings={}, resume=tmp_path)
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        run(executor=pool, progress=interrupt)
    assert run()["a"].resumed


def test_a_dead_worker_and_a_closed_pool_are_errors_of_their_jobs():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        results = run_jobs({"dies": partial(os._exit, 1)}, settings={}, executor=pool)
    assert "BrokenProcessPool" in results["dies"].error
    assert run_jobs({"late": int}, settings={}, executor=pool)["late"].error
