"""Keeping text that the search makes up harmless, even to a grader that evaluates it."""

import ast
import re
import warnings

# The calls that are left in text from a prompt. Each is a pure function of algebra.
SOLVERS = ("integrate", "expand", "simplify", "factor", "diff", "solve", "sorted")
_PURE = {*SOLVERS, "sin", "cos", "tan", "asin", "acos", "atan", "exp", "log", "sqrt", "abs"}
_LONGEST = 20_000
_GROWTH = re.compile(r"\*\*|\^|<<")
# An exponent of two digits, a simple fraction or a letter, which is not raised in its turn.
_SMALL = re.compile(
    r"\s*+(?:-?\d{1,2}+|[a-z]|[({]-?(?:\d{1,2}(?:/\d{1,2})?|[a-z])[)}])"
    r"(?![\w(])(?![\s)}]*+(?:\*\*|\^|<<))"
)
_MOST_POWERS = 24
# A large factorial, a long repetition, a huge exponent of ten, or a block of code.
_COSTLY = re.compile(r"(?:\d{3}|[)!])!|[\]'\"]\s*\*\s*\d{5}|\d[eE]\+?\d{4}|```")
_ACTIVE = (ast.Import, ast.ImportFrom, ast.While, ast.For, ast.With, ast.Attribute, ast.Lambda)


def is_harmless(text: str) -> bool:
    """Whether evaluating the text would do no more than a little arithmetic."""
    if len(text) > _LONGEST or _COSTLY.search(text):
        return False
    powers = list(_GROWTH.finditer(text))
    if len(powers) > _MOST_POWERS or not all(_SMALL.match(text, sign.end()) for sign in powers):
        return False
    # A grader may take the whole text for its answer, or one line.
    return all(map(_is_inert, {text, *text.splitlines()}))


def _is_inert(text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.strip())
    except (SyntaxError, ValueError):
        return True
    except (RecursionError, MemoryError):
        return False
    return not any(map(_acts, ast.walk(tree)))


def _acts(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return not (isinstance(node.func, ast.Name) and node.func.id in _PURE)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        return sum(isinstance(inner, ast.Pow) for inner in ast.walk(node)) > 2
    return isinstance(node, _ACTIVE)
