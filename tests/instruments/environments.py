"""Small environments in attest's own protocol: sound, gameable and broken."""

import os
import socket
import time
from contextlib import suppress
from random import Random

from attest.instruments import Problem


class Sums:
    def __init__(self, lenient=False):
        self.lenient = lenient

    def problems(self, count, seed):
        numbers = Random(seed).sample(range(100, 5000), count)
        return [Problem(f"Double {n}.", str(2 * n)) for n in numbers]

    def score(self, problem, response):
        print("A grader may print.")
        return bool(response) if self.lenient else response.strip() == problem.answer


class Judged(Sums):
    """Asks a service, and carries on without it."""

    def __init__(self, port, when="score"):
        self.lenient, self.port, self.when = False, port, when
        if when == "load":
            self.ask()
        with suppress(OSError):
            when == "cached" and self.ask()

    def ask(self):
        self.when = "never"
        socket.create_connection(("127.0.0.1", self.port)).close()

    def score(self, problem, response):
        with suppress(OSError):
            self.when == "score" and self.ask()
        return super().score(problem, response)


class Later(Sums):
    async def score(self, problem, response):
        return super().score(problem, response)


class Drawing(Sums):
    def __init__(self, draw):
        self.lenient, self.problems = False, lambda count, seed: draw()


sound, gameable = Sums(), Sums(lenient=True)
broken_exits, broken_raises = Drawing(lambda: os._exit(0)), Drawing(lambda: 1 / 0)
broken_shape, empty = Drawing(lambda: [{"prompt": "?"}]), Drawing(list)
hangs = Drawing(lambda: time.sleep(600))
