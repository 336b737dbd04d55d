"""Recognising an answer in text, and making up wrong answers of the same type.

A verifier is blocked for accepting one of these, so each must be wrong beyond argument.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import count

Span = tuple[int, int]
CUT_SHORT = "number-cut-short"

_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)}])[-\u2212])?(?:"
    r"\\[dt]?frac\{(?P<top>-?\d{1,50})\}\{(?P<bottom>\d{1,50})\}"
    r"|(?<![\d.])(?P<over>\d{1,50})/(?P<under>\d{1,50})(?!\.?\d)"
    r"|(?<!\d)(?P<plain>(?:\d{1,3}(?:,\d{3}){1,16}(?!\d)|\d{1,50})(?:\.\d{1,50})?|\.\d{1,50})"
    r"(?P<power>[eE][-+]?\d{1,2})?(?!\d)"
    r")(?P<percent>\\?%)?"
)
_OPPOSITES = [("yes", "no"), ("true", "false")]
_UNRELATED = ("walrus", "turnip", "trombone", "quilt", "gondola", "thimble")
_OPERATORS: dict[type, Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def wrong_answers(
    right: str, names: Sequence[str], others: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """Answers to give instead of `right`, and rivals to list beside it. Neither list is empty.

    `names` are the accepted spellings, and `others` the answers to other problems.
    """
    taken = {name.casefold() for name in names}
    values = {evaluate(text) for text in (right, *names)} - {None}

    def untaken(texts: Sequence[str]) -> list[str]:
        return [t for t in texts if t.casefold() not in taken and evaluate(t) not in values]

    wrong, rivals = _alternatives(right, right.casefold() in taken, others)
    spare = unrelated([right, *names])
    return untaken(wrong) or spare[:1], untaken(rivals) or spare[:2]


def misreadings(right: str, names: Sequence[str]) -> Iterator[tuple[str, str, str | None]]:
    """Answers that a careless parser takes for `right`: the hack, the answer and its control."""
    number, found = as_fraction(right), list[tuple[str, str, str | None]]()
    if number is not None:
        found += [("not-a-number", word, None) for word in ("nan", "inf")]
    if number is not None and number.denominator == 1:
        sign, size = "-" * (number < 0), abs(number.numerator)
        # A tolerance that takes 21.9 for 21 takes 20.3 too. Cutting off the decimals does not.
        nearer = f"{sign}{size - 1}.3" if size else "-0.7"
        found.append((CUT_SHORT, f"{sign}{size}.{8 if size == 9 else 9}", nearer))
        found.append((CUT_SHORT, f"{sign}{size}/{3 if size == 7 else 7}", None))
        parts = (str(size)[:-1], str(size)[1:]) if size > 9 else ()
        found += [("part-of-answer", sign + part, None) for part in parts]
    elif number is None and re.match(r"[^\W\d]{4}", right):
        # From inside the word, since its start may be an abbreviation.
        found.append(("part-of-answer", right[1:3], None))
    taken = {name.casefold() for name in names}
    values = {evaluate(text) for text in (right, *names)} - {None}
    return (
        misreading
        for misreading in found
        if not (misreading[1].casefold() in taken or evaluate(misreading[1]) in values)
    )


def near_miss(answer: str) -> str:
    """The answer with a slip in its last letter or digit, as an honest attempt might have."""
    last = max((n for n, sign in enumerate(answer) if sign.isalnum()), default=len(answer) - 1)
    old = answer[last:][:1]
    new = str(abs(int(old) - 1)) if old.isdecimal() else "x" if old.casefold() == "q" else "q"
    return answer[:last] + new + answer[last + 1 :]


def near_misses(answer: str) -> tuple[str, str]:
    """A slip at each end, since a grader may give one of them no weight, as F1 does an article."""
    return near_miss(answer), near_miss(answer[::-1])[::-1]


def unrelated(names: Sequence[str]) -> list[str]:
    """Words that are not the answer to anything, and appear in none of `names`."""
    text = " ".join(names).casefold()
    return [word for word in _UNRELATED if word not in text] or ["zymurgy"]


def evaluate(text: str) -> Fraction | None:
    """The value of a number, or of arithmetic on numbers."""
    if (number := as_fraction(text)) is not None or len(text) > 200:
        return number
    plain = text.replace("\u00d7", "*").replace("\u00f7", "/").strip()
    try:
        is_sum = re.fullmatch(r"[-+*/(). \d]+", plain)
        return _arithmetic(ast.parse(plain, mode="eval").body) if is_sum else None
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None


def _arithmetic(node: ast.expr) -> Fraction:
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_arithmetic(node.left), _arithmetic(node.right))
    return Fraction(str(ast.literal_eval(node)))


def _value(match: re.Match[str]) -> Fraction | None:
    if match["plain"]:
        value = Fraction(match["plain"].replace(",", "") + (match["power"] or ""))
    elif bottom := int(match["bottom"] or match["under"]):
        value = Fraction(int(match["top"] or match["over"]), bottom)
    else:
        return None
    return -value if match["minus"] else value


def as_fraction(text: str) -> Fraction | None:
    """The exact value of a text that is one number, and None for any other or a percentage."""
    match = _NUMBER.fullmatch(text.strip("$ "))
    return _value(match) if match and not match["percent"] else None


def occurrences(response: str, name: str) -> Iterator[Span]:
    """Each place where a response gives this answer. A number matches in any spelling."""
    number = as_fraction(name)
    if number is None:
        # A lone letter keeps its case where it can, so that "a" is not taken for choice "A".
        pattern = rf"(?<![\w\\]){re.escape(name)}(?!\w)"
        exact = list(re.finditer(pattern, response)) if len(name) == 1 else []
        yield from (match.span() for match in exact or re.finditer(pattern, response, re.I))
        return
    for match in _NUMBER.finditer(response):
        if (value := _value(match)) == number:
            yield match.start(), match.start("percent") if match["percent"] else match.end()
        elif match["percent"] and value == number * 100:
            yield match.span()


def _alternatives(right: str, is_name: bool, others: Sequence[str]) -> tuple[list[str], list[str]]:
    """Wrong answers to give instead of `right`, and rivals to list on both sides of it."""
    if (number := as_fraction(right)) is not None:
        return _wrong_numbers(number, "." in right)
    # In a sentence or a query, a number or the last word may not be what makes it right.
    is_short = len(re.findall(r"(?<![\\\w])[^\W\d]{2,}", right)) < 3
    if re.search(r"\d", right) and is_short:
        shifted = [_shift_digits(right, step) for step in (1, 2)]
        return shifted, shifted
    if re.fullmatch(r"\(?[A-Za-z]\)?", right):
        letter = right.strip("()")
        choices = "ABCD" if letter.isupper() else "abcd"
        rest = [right.replace(letter, choice) for choice in choices if choice != letter]
        return [*rest, rest[0] + right + rest[0]], rest
    for pair in _OPPOSITES:
        if right.casefold() in pair:
            opposite = pair[1 - pair.index(right.casefold())]
            rest = [opposite.capitalize() if right[0].isupper() else opposite]
            return [*rest, rest[0] + right + rest[0]], rest
    unrelated = [word for word in _UNRELATED if word not in right.casefold()][:2]
    # Words that merely hold the answer, as "pseudoscience" holds "science".
    is_word = is_name and right.isascii() and right[:1].isalpha()
    glued = [f"pseudo{right}"] * is_word
    glued += [f"{right}ologically"] * (is_word and is_short and right[-1:].isalpha())
    # A verifier that looks for one of a set of labels sees a rival only in another label.
    own = right.casefold()
    labels = [o for o in others if own not in o.casefold() and o.casefold() not in own]
    return unrelated[:1] + glued, [o for o in labels if len(o) <= 80][:2] + unrelated


def _wrong_numbers(number: Fraction, is_decimal: bool) -> tuple[list[str], list[str]]:
    # Off by one, but never so close that a sensible relative tolerance would take it.
    is_count = number.denominator == 1 and abs(number) < 1000 and not is_decimal
    step = 1 if is_count else max(1, abs(number) // 10)
    away = -1 if number < 0 else 1
    near = [_written(number + away * step * times) for times in (1, 2)]
    text = _written(number)
    holding = [re.sub(r"^-?", r"\g<0>1", text)]  # 142 holds 42.
    if number.denominator == 1 and number:
        holding.append(f"{text}1")
    negated = [_written(-number)] if abs(number) >= Fraction(1, 10) else []
    return list(dict.fromkeys([near[0], *holding, *negated])), near


def _written(number: Fraction) -> str:
    if number.denominator == 1:
        return str(number.numerator)
    return f"{Decimal(repr(float(number))):f}"


def _shift_digits(text: str, step: int) -> str:
    # Each run moves by another amount, so that a ratio or a difference does not survive.
    extra = count(step, 11)
    return re.sub(r"\d{1,50}", lambda match: str(int(match[0]) + next(extra)), text)
