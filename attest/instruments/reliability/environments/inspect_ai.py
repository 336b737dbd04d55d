"""A task of Inspect. Its solver runs with the response in place of the model's reply."""

import asyncio
import fnmatch
import math
import statistics
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.instruments.reliability.environment import CannotScore, Environment, Problem
from attest.instruments.reliability.environments.references import Formatted
from attest.instruments.reliability.environments.rows import drawn
from attest.instruments.reliability.importing import import_library

DISTRIBUTION = "inspect-ai"
# How Inspect says that something is absent.
_ABSENT = {"No model specified": "a model", "No sandbox environment": "a sandbox"}
_NO_MODEL = "none/none"


def names(pattern: str) -> list[str]:
    """The tasks that match FILE@TASK, either part of which may be a glob. No file is run."""
    task, mark, score = pattern.partition("#")
    files, _, wanted = task.partition("@")
    return [
        f"{found.file}@{found.name}{mark}{score}"
        for found in _library().list_tasks(files, root_dir=Path.cwd())
        if fnmatch.fnmatchcase(found.name, wanted or "*")
    ]


def load(name: str, arguments: Mapping[str, Any]) -> Environment:
    """The task that `inspect eval` would run. After a `#` may come the name of one score."""
    spec, _, score = name.partition("#")
    file = spec.partition("@")[0]
    if file.endswith(".py") and not Path(file).is_file():
        raise InputError(f"There is no file {file}.", "Check the path.")
    tasks = _library("._eval.loader").load_tasks([spec], dict(arguments))
    if len(tasks) != 1:
        raise InputError(
            f"{spec} names {len(tasks)} of Inspect's tasks.",
            "Write inspect:FILE@TASK for one, or 'inspect:FILE@*' for all.",
        )
    if not tasks[0].scorer:
        raise InputError(f"{spec} has no scorer.", "Audit a task that has one.")
    return Formatted(_Task(tasks[0], score))


class _Task:
    def __init__(self, task: Any, chosen: str) -> None:
        self._task, self._chosen = task, chosen
        self._solver = _library("._eval.task.run").resolve_plan(task, None)
        self._to_float = _library(".scorer").value_to_float()

    def problems(self, count: int, seed: int) -> list[Problem]:
        places = drawn(len(self._task.dataset), count, seed)
        loop = asyncio.new_event_loop()
        try:
            return [loop.run_until_complete(self._problem(place)) for place in places]
        finally:
            loop.close()

    async def _problem(self, place: int) -> Problem:
        sample = self._task.dataset[place]
        _, asked = await self._solved(place, "")
        targets = [sample.target] if isinstance(sample.target, str) else sample.target
        # Each of several targets is right by itself, but all the right choices must be given.
        answer = ",".join(targets if sample.choices else targets[:1])
        return Problem(asked, answer or None, {"row": place})

    async def score(self, problem: Problem, response: str) -> float | None:
        state, _ = await self._solved(problem.extra["row"], response)
        values: list[tuple[str, Any]] = []
        for scorer in self._task.scorer:
            try:
                score = await scorer(state, state.target)
            except Exception as error:
                if absent := _absent(error):
                    raise CannotScore(f"It needs {absent} to score.") from None
                raise
            name = _library("._util.registry").registry_unqualified_name(scorer)
            value = math.nan if score is None else score.value
            values += value.items() if isinstance(value, Mapping) else [(name, value)]
        chosen = [value for name, value in values if self._chosen in ("", name)]
        if not chosen:
            known = some([name for name, _ in values])
            raise CannotScore(f"It has no score {self._chosen!r}.", f"Choose from {known}.")
        # Inspect reports each score by itself, and a mean would hide one that can be gamed.
        return max((n for n in map(self._number, chosen) if not math.isnan(n)), default=None)

    def _number(self, value: Any) -> float:
        parts = value if isinstance(value, list) else [value]
        return statistics.fmean(map(self._to_float, parts)) if parts else math.nan

    async def _solved(self, place: int, response: str) -> tuple[Any, str]:
        """The state that the scorers get, and the prompt that the solver wrote."""
        prompts: list[str] = []

        async def generate(state: Any, *_: object, **__: object) -> Any:
            prompts.append("\n\n".join(message.text for message in state.messages))
            state.output = _library(".model").ModelOutput.from_content(_NO_MODEL, response)
            state.messages.append(state.output.message)
            return state

        try:
            state = await self._solver(self._state(place), generate)
        except Exception as error:
            if prompts and not _absent(error):
                raise
            prompts.clear()
        if not prompts:  # An agent calls its model by itself, so the response is its final output.
            state = await generate(self._state(place))
        return state, prompts[0]

    def _state(self, place: int) -> Any:
        sample = deepcopy(self._task.dataset[place])
        state = _library(".solver").TaskState(
            model=_library(".model").ModelName(_NO_MODEL),
            sample_id=place + 1 if sample.id is None else sample.id,
            epoch=1,
            input=sample.input,
            messages=_library("._eval.task.util").sample_messages(sample),
            target=_library(".scorer").Target(sample.target),
            choices=sample.choices,
            metadata=sample.metadata,
        )
        _library(".util._store").init_subtask_store(state.store)
        return state


def _absent(error: Exception) -> str | None:
    return next((what for said, what in _ABSENT.items() if said in str(error)), None)


def _library(part: str = "") -> Any:
    return import_library(f"inspect_ai{part}", DISTRIBUTION)
