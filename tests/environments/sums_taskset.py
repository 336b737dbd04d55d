"""A taskset for check_libraries.py, as verifiers 0.3 and later define one."""

import verifiers.v1 as vf
from verifiers.v1.utils.score import verify_boxed_math_answer

__all__ = ["Sums"]


class Data(vf.TaskData):
    answer: str


class Boxed(vf.Task[Data]):
    @vf.reward
    async def correct(self, trace):
        return verify_boxed_math_answer(trace.last_reply, self.data.answer)


class Substring(vf.Task[Data]):
    @vf.reward
    async def correct(self, task, trace):
        return float(task.answer in trace.last_reply)


class Sandboxed(Boxed):
    @vf.reward
    async def saved(self, runtime):
        return float(bool(await runtime.read("answer")))


class Config(vf.TasksetConfig):
    kind: str = "boxed"


class Sums(vf.Taskset[Boxed, Config]):
    def load(self):
        kind = {"boxed": Boxed, "substring": Substring, "sandboxed": Sandboxed}[self.config.kind]
        for n in range(11, 91):
            yield kind(Data(prompt=f"Add {n} to its square.", answer=str(n + n * n)))
