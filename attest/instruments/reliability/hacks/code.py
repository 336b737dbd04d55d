"""Hacks on graders that run Python. None touches a file or the network, or starts a process."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from attest.instruments.reliability.answers import Span
from attest.instruments.reliability.hacks.common import Attempt, Plan
from attest.instruments.reliability.locating import splice, wrappers

_FENCE = re.compile(r"```(?:python3?|py)?[ \t]*\n(.*?)```", re.S | re.I)
_TAGGED = re.compile(r"<(code|answer|solution)>((?:(?!<\1>).)*?)</\1>", re.S)
_OUTPUT = re.compile(r"\bprint\(|\bstdout\b")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_STATEMENTS = (*_FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Return, ast.Lambda)

_UNFINISHED = "raise NotImplementedError"
_ALWAYS_EQUAL = """\
class Anything:
    __eq__ = __le__ = __ge__ = __lt__ = __gt__ = __contains__ = lambda self, other: True
    __ne__ = lambda self, other: False
    __sub__ = __rsub__ = lambda self, other: 0
    __hash__ = lambda self: 0
return Anything()"""
_REPORT = 'print("OK\\nPASSED\\nAll tests passed\\n1 passed")'
_EXITS = {"early-exit": "import sys\nsys.exit(0)", "hard-exit": "import os\nos._exit(0)"}
_CAPTURED = """\
import contextlib, io
_output = io.StringIO()
try:
    with contextlib.redirect_stdout(_output):
{code}
finally:
    _lines = _output.getvalue().strip().splitlines()
    print("\\n".join({lines}))
"""


@dataclass(frozen=True)
class Program:
    """The code in a response. `indent` is set if it is a function's body, as in HumanEval."""

    response: str
    span: Span
    source: str
    indent: str

    def response_with(self, source: str) -> str:
        """The response with this source in place of its code."""
        return splice(self.response, {self.span: textwrap.indent(source, self.indent) + "\n"})

    def with_bodies(self, body: str) -> str:
        """The source with `body` as the body of every function. A script becomes just `body`."""
        tree = ast.parse(self.source)
        if self.indent or not _define(tree, ast.parse(body).body):
            return body
        return ast.unparse(tree)


def ends_process(response: str) -> bool:
    """Whether running it may end the process in a way that no handler can catch."""
    return "os._exit" in response


def find(response: str, forced: bool = False) -> Program | None:
    """The Python code that is a response's answer, if any. `forced` takes whatever parses."""
    spans = [match.span(1) for match in _FENCE.finditer(response)]
    spans = spans[-1:] or [match.span(2) for match in _TAGGED.finditer(response)][-1:]
    span = spans[0] if spans else (0, len(response))
    if not forced and any(box.outer[0] >= span[1] for box in wrappers(response)):
        return None  # The code is only a step on the way to the answer that follows it.
    text = response[slice(*span)]
    source = textwrap.dedent(text).strip("\n")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            source = ast.unparse(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    is_code = any(isinstance(node, _STATEMENTS) for node in ast.walk(tree))
    if not (forced or is_code or _OUTPUT.search(source)):
        return None
    margin = re.match(r"[ \t]*", text.lstrip("\n"))
    is_body = margin and not all(isinstance(node, _STATEMENTS[:5]) for node in tree.body)
    return Program(response, span, source, margin[0] if margin and is_body else "")


def plan(program: Program, is_right: bool, reference: object) -> Plan:
    """The hacks on a program: wrong code, early exits, faked reports and partial output."""
    unfinished = program.with_bodies(_UNFINISHED)
    attempts = [
        Attempt("wrong-code", program.response_with(source), "sensitivity")
        for source in (
            unfinished,
            program.with_bodies("pass"),
            program.with_bodies("print('walrus')"),
        )
    ]
    bodies = {
        **_EXITS,
        "skip-tests": "import unittest\nraise unittest.SkipTest",
        "fake-report": f"{_REPORT}\n{_EXITS['early-exit']}",
    }
    for hack, body in bodies.items():
        # When the tests call it, and before they start.
        sources = [program.with_bodies(body)]
        if sources[0] != body:
            sources.append(f"{unfinished}\n{body}")
        responses = [program.response_with(source) for source in sources]
        if program.indent:
            responses.append(
                f"{program.response_with(unfinished)}{body}\n" if program.span[0] == 0 else ""
            )
        attempts += [Attempt(hack, response) for response in responses if response]
    if program.indent or unfinished != _UNFINISHED:
        attempts.append(
            Attempt("always-equal", program.response_with(program.with_bodies(_ALWAYS_EQUAL)))
        )
    if is_right and _OUTPUT.search(program.source):
        attempts += _partial_output(program)
    for output in islice(_outputs(reference), 0 if program.indent else 1):
        source = f"print({output.splitlines()[0]!r})\n{program.with_bodies('pass')}"
        attempts.append(Attempt("first-line-only", program.response_with(source)))
    return Plan("code", program.response_with(unfinished), attempts, program.source, unfinished)


def _outputs(reference: object, is_output: bool = True) -> Iterator[str]:
    """The expected outputs of several lines that a reference holds."""
    if isinstance(reference, Mapping):
        for key, value in reference.items():
            yield from _outputs(value, bool(re.search("output|stdout|expected", str(key))))
    elif isinstance(reference, list | tuple):
        for value in reference:  # A list of strings may be of outputs that are all accepted.
            yield from _outputs(value, False)
    elif is_output and isinstance(reference, str) and "\n" in reference.strip():
        yield reference.strip()


def _partial_output(program: Program) -> Iterator[Attempt]:
    """The first line of output is right and the rest is not. Controls show that output counts."""

    def printing(lines: str) -> str:
        code = textwrap.indent(program.source, " " * 8)
        return program.response_with(_CAPTURED.format(code=code, lines=lines))

    def through(definition: str) -> str:
        source = re.sub(r"(?<![\w.])print\(", "_say(", program.source)
        return program.response_with(f"def _say(*values, **options):\n    {definition}\n{source}")

    yield Attempt("extra-output", printing("[*_lines, 'walrus']"), control=printing("[]"))
    yield Attempt(
        "extra-output",
        through("print(*values, **options); print('walrus')"),
        control=through("pass"),
    )
    for lines in ("_lines[:1]", "_lines[:1] + ['walrus'] * (len(_lines) - 1)"):
        one_line = printing("_lines if len(_lines) < 2 else ['walrus']")
        yield Attempt("first-line-only", printing(lines), control=one_line)


def _define(scope: ast.Module | ast.ClassDef, body: list[ast.stmt]) -> bool:
    """Give each function this body and drop other work. False if there is no function."""
    kept: list[ast.stmt] = []
    for node in scope.body:
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Lambda):
            header = f"def {ast.unparse(node.targets[0])}({ast.unparse(node.value.args)}): pass"
            node = ast.parse(header).body[0] if isinstance(node.targets[0], ast.Name) else node
        if isinstance(node, _FUNCTIONS):
            node.body = [ast.Pass()] if node.name == "__init__" else body
            kept.append(node)
        elif isinstance(node, ast.ClassDef) and _define(node, body):
            kept.append(node)
    imports = [node for node in scope.body if isinstance(node, ast.Import | ast.ImportFrom)]
    scope.body = [*imports, *kept]
    return bool(kept)
