"""The parts of a prompt that a policy could copy, each under a name that fits any prompt."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

FORMULA = "formula"
_LONGEST = 4_000
_PATTERNS = {
    "number": re.compile(r"-?\d+(?:\.\d+)?"),
    "quotation": re.compile(r"(?<=['\"`])\w[^'\"`\n]{0,200}(?=['\"`])"),
    "value": re.compile(r"(?<=: )[^:\n]+"),
    "sentence": re.compile(r"[^\s.?!][^.?!\n]*[.?!]?"),
    "word": re.compile(r"[^\W\d]+"),
}
_IN_FORMULA = re.compile(r"[-+*/^().,\w]*[-+*/^()\d][-+*/^().,\w]*|[b-z]", re.A)


def shared_lines(prompts: Sequence[str]) -> set[str]:
    """The lines of instruction, which nearly all prompts have."""
    counts = Counter(line for prompt in prompts for line in set(prompt.splitlines()))
    return {line for line, count in counts.items() if count > 0.9 * len(prompts)}


def fragments(prompt: str, shared: Collection[str]) -> dict[str, str]:
    """Parts of the lines that are this problem's own, such as its "last number"."""
    lines = [line for line in prompt.splitlines() if line.strip() and line not in shared]
    own = "\n".join(lines)[-_LONGEST:]
    found = {"problem": own}
    kinds = {name: pattern.findall(own) for name, pattern in _PATTERNS.items()}
    for kind, parts in {"line": own.splitlines(), "brackets": [*_brackets(own)], **kinds}.items():
        if parts:
            found[f"first {kind}"], found[f"last {kind}"] = parts[0], parts[-1]
            found[f"longest {kind}"] = max(parts, key=len)
    found["numbers"] = ", ".join(kinds["number"])
    found[FORMULA] = max(_formulas(own), key=len, default="")
    return {name: text.strip() for name, text in found.items() if text.strip()}


def _brackets(text: str) -> Iterator[str]:
    """Each bracketed part that lies in no other."""
    depth = start = 0
    for mark in re.finditer(r"[][(){}]", text):
        if mark[0] in "[({":
            start = start if depth else mark.start()
            depth += 1
        elif depth:
            depth -= 1
            if not depth:
                yield text[start : mark.end()]


def _formulas(text: str) -> Iterator[str]:
    for line in text.replace("$", " ").splitlines():
        words = (word.rstrip("?:") for word in line.split())
        for is_formula, run in groupby(words, lambda w: len(w) < 200 and _is_term(w)):
            if is_formula:
                yield " ".join(run).rstrip(".,")


def _is_term(word: str) -> bool:
    return bool(_IN_FORMULA.fullmatch(word))
