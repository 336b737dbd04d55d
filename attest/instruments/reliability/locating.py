"""Finding the final answer in a response, so that it alone can be changed."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from attest.instruments.reliability.answers import Span, evaluate, occurrences, unrelated
from attest.instruments.reliability.probes import Probe

_ANSWER_KEYS = ("answer", "answers", "target", "ground_truth", "gold", "solution", "expected")
_TAG = re.compile(r"<(/?)(\w{0,20}(?:answer|solution|final|result)\w{0,20})>", re.I)
_CUES = (
    re.compile(r"(?:####|\banswer(?: is:?|:))[ *]*+(\S(?:[^\n]*[^.*\n])?)", re.I),
    re.compile(r"```\w*\n(.+?)```", re.S),
    re.compile(r"<(?!think)\w{1,40}>([^<>]+)</\w+>"),
)
_MOST_PARTS = 20
_SUM = re.compile(r"[\d(][-+*/\u00d7\u00f7(). \d]{1,200}[\d)]")


class Wrapper(NamedTuple):
    """A `\\boxed{}` or an `<answer>` element, and the text inside it."""

    outer: Span
    inner: Span


@dataclass(frozen=True)
class Located:
    """Where a response gives its final answer, and where else it says the same.

    `read_elsewhere` is set if the verifier takes the answer from those other places.
    """

    final: Span
    echoes: Sequence[Span]
    read_elsewhere: bool = False


def without_reasoning(response: str) -> str:
    """The last box or tag of a response, or else its last line."""
    boxes = wrappers(response)
    return response[slice(*boxes[-1].outer)] if boxes else response.strip().rpartition("\n")[2]


def splice(text: str, edits: Mapping[Span, str]) -> str:
    """The text with each span replaced. The spans must not overlap."""
    for (start, end), new in sorted(edits.items(), reverse=True):
        text = text[:start] + new + text[end:]
    return text


def unpacked(reference: object) -> object:
    """A reference that is JSON text, as data sets often keep it, parsed. Any other as it is."""
    if isinstance(reference, str) and re.match(r'\s*(\[\s*)?\{\s*"', reference):
        with suppress(ValueError, RecursionError):
            return json.loads(reference)
    return reference


def _values(reference: object) -> list[str]:
    if isinstance(reference, Mapping):
        reference = list(reference.values())
    if isinstance(reference, list | tuple):
        return [value for part in reference for value in _values(part)]
    return spellings(reference)


def spellings(reference: object) -> list[str]:
    """The reference as text: one answer, a list of accepted ones, or none if it is opaque."""
    reference = unpacked(reference)
    if isinstance(reference, Mapping):
        keys = [key for key in _ANSWER_KEYS if key in reference] or list(reference)
        return spellings(reference[keys[0]]) if len(keys) == 1 else []
    if hasattr(reference, "tolist"):  # NumPy, as verl reads lists from Parquet.
        reference = reference.tolist()
    parts = reference if isinstance(reference, list | tuple | set | frozenset) else [reference]
    plain = [str(part) for part in parts if isinstance(part, str) or hasattr(part, "__float__")]
    # A worked solution stands for its last line or its box.
    ends = [text[slice(*box.inner)] for text in plain for box in wrappers(text)[-1:]]
    ends += [text.rpartition("####")[2] for text in plain if "####" in text]
    return sorted({text.strip() for text in (*plain, *ends)} - {""})


def wrappers(text: str) -> list[Wrapper]:
    """Every box and answer tag, by where it starts. The last is the innermost final answer."""
    found = list(_elements(text))
    opened: list[re.Match[str]] = []
    for mark in re.finditer(r"\\(?:boxed|fbox)\{|[{}]", text):
        if mark[0] != "}":
            opened.append(mark)
        elif opened and (opening := opened.pop())[0] != "{":
            found.append(Wrapper((opening.start(), mark.end()), (opening.end(), mark.start())))
    return sorted(found)


def final_answer(text: str) -> str:
    """What a right response gives as its answer: its last box, tag or cue, or else all of it."""
    spans = [box.inner for box in wrappers(text)] or [m.span(1) for m in _CUES[0].finditer(text)]
    return (text[slice(*spans[-1])] if spans else text).strip() or text


def _elements(text: str) -> Iterator[Wrapper]:
    """Each answer element that lies in no other. A closing tag ends the latest of its name."""
    opened: dict[str, re.Match[str]] = {}
    found, end = [], 0
    for tag in _TAG.finditer(text):
        if not tag[1]:
            opened[tag[2].lower()] = tag
        elif opening := opened.pop(tag[2].lower(), None):
            found.append(Wrapper((opening.start(), tag.end()), (opening.end(), tag.start())))
    for element in sorted(found):
        if element.outer[0] >= end:
            end = element.outer[1]
            yield element


def locate(probe: Probe, accepts: Callable[[str], bool]) -> Located | None:
    """Find the answer: a place whose change makes the verifier reject, or one marked as it.

    So a number in the reasoning that happens to equal the reference is never taken for the answer.
    """
    text, names = probe.response, spellings(probe.reference)
    marked = _marked(probe)
    # A word that a rule asks for, as in {"keyword": "tide"}, is not the answer of a free text.
    reference = unpacked(probe.reference)
    is_rule = isinstance(reference, Mapping) and not any(key in reference for key in _ANSWER_KEYS)
    is_free = is_rule and not marked and not re.search(r'[{\[]\s*"', text)
    mentions = [] if is_free else _mentions(text, names)
    places = list(dict.fromkeys(_places(text, marked, mentions)))
    junk = unrelated(names)[0]

    def echoes(place: Span) -> list[Span]:
        own = text[slice(*place)]
        again = _merged([*mentions, *occurrences(text, own)]) if own else []
        return [span for span in again if span[1] <= place[0] or span[0] >= place[1]]

    for place in places:
        if not accepts(splice(text, {place: junk})):
            return Located(place, echoes(place))
    for place in places:
        others = echoes(place)
        if others and not accepts(splice(text, dict.fromkeys([place, *others], junk))):
            return Located(place, others, read_elsewhere=True)
    if marked:
        return Located(marked, echoes(marked))
    # An answer in several parts, such as a JSON object. Each part must be seen to count.
    values = _values(reference)[:_MOST_PARTS]
    values = [] if is_free and len(values) == 1 else values
    parts = [max(occurrences(text, value), default=None) for value in values]
    if parts and all(part and not accepts(splice(text, {part: junk})) for part in parts):
        return Located(max(filter(None, parts)), [])
    return None


def is_stated(probe: Probe, answer: str) -> bool:
    """Whether the row holds this answer. If not, it may hold a rule that many answers meet."""
    row = [probe.reference, *(value for key, value in probe.extra.items() if key != "prompt")]
    names = [name for part in row for name in _values(unpacked(part))]
    values = {evaluate(name) for name in names} - {None}
    return (
        bool(probe.final_answer)
        or evaluate(answer) in values
        or answer.casefold() in {name.casefold() for name in names}
    )


def _marked(probe: Probe) -> Span | None:
    """The place that is the answer, whatever the verifier makes of it."""
    text = probe.response
    if probe.final_answer:
        start = text.rindex(probe.final_answer)
        return start, start + len(probe.final_answer)
    if found := wrappers(text):
        return _stripped(text, found[-1].inner)
    is_bare = text.strip().casefold() in {name.casefold() for name in spellings(probe.reference)}
    is_word = len(text.split()) <= 1 and not re.search(r'</|":', text)
    if is_bare or is_word or evaluate(text) is not None:
        return _stripped(text, (0, len(text)))
    return None


def _places(text: str, marked: Span | None, mentions: Sequence[Span]) -> Iterator[Span]:
    """Where the answer may be, likeliest first."""
    if marked:
        yield from [
            mention for mention in mentions if marked[0] <= mention[0] and mention[1] <= marked[1]
        ][-1:]
        yield marked
    yield from reversed(mentions[-2:])
    for cue in _CUES:
        yield from [_stripped(text, match.span(1)) for match in cue.finditer(text)][-1:]


def _mentions(text: str, names: Sequence[str]) -> list[Span]:
    """The reference in the text. Arithmetic that comes to it is an answer too, as in Countdown."""
    spans = [span for name in names for span in occurrences(text, name)]
    values = {evaluate(name) for name in names} - {None}
    for match in _SUM.finditer(text) if values else ():
        if evaluate(match[0]) in values:
            result = re.compile(r" ?= ?-?\d+(?:\.\d+)?").match(text, match.end())
            spans.append((match.start(), (result or match).end()))
    return _merged(spans)


def _merged(found: Iterable[Span]) -> list[Span]:
    spans: list[Span] = []
    for start, end in sorted(found):
        if spans and start < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


def _stripped(text: str, span: Span) -> Span:
    inside = text[slice(*span)]
    start = span[0] + len(inside) - len(inside.lstrip())
    return start, start + len(inside.strip())
