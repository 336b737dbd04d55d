"""An installed environment of verifiers: a taskset, or the older `load_environment`."""

import fnmatch
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import distributions
from importlib.util import find_spec
from itertools import islice
from typing import Any, NoReturn

from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.instruments.reliability.calling import REFERENCE_NAMES
from attest.instruments.reliability.environment import CannotScore, Environment, Problem
from attest.instruments.reliability.environments.references import Formatted
from attest.instruments.reliability.environments.rows import drawn
from attest.instruments.reliability.importing import import_library, import_own
from attest.instruments.reliability.messages import prompt_text

DISTRIBUTION = "verifiers"
# A taskset is a stream, and may be endless. Problems are drawn from this many of its first.
MOST_TASKS, MOST_GENERATED = 100_000, 2_000
_SANDBOX = "It needs a sandbox to score."
_TURNS = "It takes more than one turn, so it needs a model to play it."


def names(pattern: str) -> list[str]:
    """The installed packages that match, among those that depend on verifiers."""
    found = {
        package.name
        for package in distributions()
        for need in package.requires or ()
        if re.match(r"verifiers(?![\w.-])", need) and "extra ==" not in need
    }
    return [name for name in found if fnmatch.fnmatch(_module(name), pattern.replace("-", "_"))]


def load(name: str, arguments: Mapping[str, Any]) -> Environment:
    """The environment with that id. It may also be a module in the current folder."""
    library = _library()
    sys.path.insert(0, os.getcwd())
    module = _module(name)
    is_older = hasattr(library, "load_environment")
    try:
        # The library's own tasksets are no modules at the top.
        loaded = import_own(module) if is_older or find_spec(module) else None
    except InputError as error:
        if is_older or "module 'verifiers'" not in str(error):
            raise
        raise _too_new(name) from None
    if not hasattr(loaded, "load_environment"):
        return Formatted(_Taskset(name, arguments))
    if not is_older:
        raise _too_new(name)
    rubric = _Rubric(partial(library.load_environment, module, **arguments))
    return Formatted(rubric, rubric.tags)


class _Taskset:
    """Tasks that score a trace, as in `verifiers.v1`."""

    def __init__(self, name: str, arguments: Mapping[str, Any]) -> None:
        loaders = _library(".v1.utils.loaders")
        config = loaders.taskset_config_type(name).model_validate({**arguments, "id": name})
        if loaders.environment_class(name) is not loaders.SingleAgentEnv:
            raise CannotScore("It runs agents of its own, so it needs a model.")
        taskset = loaders.load_taskset(config)
        self._tasks = list(islice(taskset, MOST_GENERATED if taskset.INFINITE else MOST_TASKS))
        if any(task.NEEDS_CONTAINER for task in self._tasks):
            raise CannotScore(_SANDBOX)
        self._agent = _library(".v1").AgentConfig()

    def problems(self, count: int, seed: int) -> list[Problem]:
        problems = []
        for place in drawn(len(self._tasks), count, seed):
            data = self._tasks[place].data
            prompt = "\n\n".join(filter(None, (data.system_prompt, data.prompt_text)))
            problems.append(Problem(prompt, _reference(dict(data)), {"row": place}))
        return problems

    async def score(self, problem: Problem, response: str) -> Any:
        v1, traces = _library(".v1"), _library(".v1.trace")
        task, runtime = self._tasks[problem.extra["row"]], _NoSandbox()
        prompt, system = task.data.prompt or [], task.data.system_prompt
        messages = [v1.SystemMessage(content=system)] if system else []
        messages += [v1.UserMessage(content=prompt)] if isinstance(prompt, str) else prompt
        node = _library(".v1.graph").MessageNode
        trace = traces.Trace(
            task=traces.TraceTask(type=type(task).__name__, data=task.data),
            state=_library(".v1.state").state_cls(type(task))(),
            agent=traces.AgentInfo(config=self._agent),
        )
        try:
            await task.setup(trace, runtime)
            for n, message in enumerate([*messages, v1.AssistantMessage(content=response)]):
                parent, is_reply = n - 1 if n else None, n == len(messages)
                trace.nodes.append(node(parent=parent, message=message, sampled=is_reply))
            trace.is_completed = trace.ok = True
            await task.finalize(trace, runtime)
            await task.score(trace, runtime)
        finally:
            if runtime.was_used:  # Even if a reward caught the error.
                raise CannotScore(_SANDBOX)
        return trace.reward


class _NoSandbox:
    """Stands for the runtime. Given none, the library would skip the rewards that need one."""

    was_used = False

    def __getattr__(self, name: str) -> NoReturn:
        self.was_used = True
        raise CannotScore(_SANDBOX)


class _Rubric(logging.Handler):
    """An environment with a data set and a rubric. It hears the errors that the rubric logs."""

    def __init__(self, load: Callable[[], Any]) -> None:
        super().__init__(logging.ERROR)
        self._load, self._errors = load, list[str]()
        self._process, self._env = os.getpid(), load()
        if any("Sandbox" in kind.__name__ for kind in type(self._env).__mro__):
            raise CannotScore(_SANDBOX)
        try:
            self._rows = self._env.get_dataset()
        except ValueError:
            self._rows = self._env.get_eval_dataset()
        self.tags: list[str] = getattr(self._env.parser, "get_fields", list)()
        # The rollout wants a client, and never calls it.
        self._client = _library(".clients").resolve_client(_library().ClientConfig())

    def emit(self, record: logging.LogRecord) -> None:
        self._errors.append(record.getMessage())

    def problems(self, count: int, seed: int) -> list[Problem]:
        problems = []
        for place in drawn(len(self._rows), count, seed):
            row = self._rows[place]
            problems.append(Problem(prompt_text(row["prompt"]), _reference(row), {"row": place}))
        return problems

    async def score(self, problem: Problem, response: str) -> Any:
        if self._process != os.getpid():
            # A pool of processes, such as MathRubric's, cannot be shared with an earlier child.
            self._process, self._env = os.getpid(), self._load()
        types, turns = _library(".types"), []

        async def reply(*_: object, **__: object) -> Any:
            turns.append(response)
            if len(turns) > 1:
                raise CannotScore(_TURNS)
            message = types.ResponseMessage(
                content=response, finish_reason="stop", is_truncated=False
            )
            return types.Response(id="", created=0, model="", message=message)

        self._env.get_model_response = reply
        self._errors.clear()
        logging.getLogger("verifiers").addHandler(self)
        state = await self._env.rollout(self._rows[problem.extra["row"]], self._client, "", {})
        await self._env.rubric.score_group([state])
        # The library gives 0 for a reward that raises, which would hide one that never works.
        if self._errors and response == problem.answer:
            raise CannotScore(
                f"Scoring its own answer logged: {shorten(self._errors[0]).rstrip('.')}.",
                "Give that reward what it needs, or audit the others.",
            )
        return state["reward"]


def _too_new(name: str) -> InputError:
    return InputError(
        f"verifiers {_library().__version__} does not run {name}, which is for an earlier version.",
        "Install the version that it was written for, such as 0.3.",
    )


def _reference(row: Mapping[str, Any]) -> str | None:
    values = (row.get(name) for name in ("answer", *REFERENCE_NAMES))
    return next((str(v) for v in values if isinstance(v, str | int | float) and v != ""), None)


def _module(name: str) -> str:
    """The module of an id such as `owner/name@version`."""
    return name.rpartition("/")[2].partition("@")[0].replace("-", "_")


def _library(part: str = "") -> Any:
    return import_library(f"verifiers{part}", DISTRIBUTION)
