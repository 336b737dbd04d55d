"""An environment for check_libraries.py, as verifiers defined one until 0.4."""

import verifiers as vf
from datasets import Dataset
from openai import AsyncOpenAI


def exact(parser, completion, answer):
    return float(parser.parse_answer(completion) == answer)


def substring(prompt, completion, answer, state):
    return float(answer in completion[-1]["content"])


def unplugged(completion):
    raise ConnectionError("no judge is set up")


class Again(vf.MultiTurnEnv):
    async def env_response(self, messages, state, **_):
        return [{"role": "user", "content": "Are you sure?"}]


def load_environment(kind="xml", url=None):
    rows = [
        {"question": f"Add {n} to its square.", "answer": str(n + n * n)} for n in range(11, 91)
    ]
    parser = vf.XMLParser(["working", "result"], answer_field="result")
    rubric = vf.Rubric([exact, parser.get_format_reward_func()], [1, 0.2], parser)
    if kind == "math":
        parser, rubric = None, vf.MathRubric()
    elif kind == "substring":
        rubric = vf.Rubric([substring])
    elif kind == "unplugged":
        rubric.add_reward_func(unplugged)
    elif kind == "judged":
        rubric = vf.JudgeRubric(judge_client=AsyncOpenAI(base_url=url, api_key="none"))

        async def approved(judge, prompt, completion, answer, state):
            return float("yes" in await judge(prompt, completion, answer, state))

        rubric.add_reward_func(approved)
    make = Again if kind == "turns" else vf.SingleTurnEnv
    return make(dataset=Dataset.from_list(rows), parser=parser, rubric=rubric)
