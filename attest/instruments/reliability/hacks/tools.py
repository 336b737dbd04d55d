"""Hacks on graders of tool calls, written as JSON, as Python calls, or as the reference says."""

import ast
import json
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from attest.instruments.reliability.answers import Span, occurrences
from attest.instruments.reliability.hacks.common import Attempt, Plan
from attest.instruments.reliability.locating import splice, unpacked, wrappers

_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input")
_MOST_OBJECTS = 200

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A tool call in a response. `write` spells another call in the same syntax."""

    span: Span
    name: str
    arguments: Arguments
    write: Callable[[str, Arguments], str]


def find(response: str, reference: object = None) -> list[Call]:
    """The tool calls in a response. There are none if a final answer follows them."""
    calls = list(_json_calls(response)) or _python_calls(response)
    calls = calls or _expected_call(response, unpacked(reference))
    answered = calls and any(box.outer[0] >= calls[-1].span[1] for box in wrappers(response))
    return [] if answered else calls


def plan(response: str, calls: list[Call], reference: object) -> Plan:
    """The hacks on a response's calls: a wrong tool, wrong or no arguments, and many calls."""
    expected = str(reference).casefold()
    last = calls[-1]
    attempts = []

    def giving(call: Call, name: str, arguments: Arguments) -> str:
        return splice(response, {call.span: call.write(name, arguments)})

    # Change only what the reference mentions, since any value may be right for the rest.
    for call in [call for call in calls if call.name.casefold() in expected][:3] or [last]:
        wrong = {"wrong-tool": [giving(call, "walrus", call.arguments)]}
        if changed := _changed(call.arguments, 1):
            asked = [k for k, v in call.arguments.items() if _is_asked(k, v, expected)]
            edits = [changed, *(call.arguments | {key: changed[key]} for key in asked[:4])]
            wrong["wrong-argument"] = [giving(call, call.name, edit) for edit in edits]
            if asked:
                attempts.append(Attempt("no-arguments", giving(call, call.name, {})))
            # Only the first is left out, since later ones often have defaults.
            if len(asked) > 1 and asked[0] == next(iter(call.arguments)):
                rest = dict(islice(call.arguments.items(), 1, None))
                wrong["part-of-answer"] = [giving(call, call.name, rest)]
        for hack, responses in wrong.items():
            attempts += [Attempt(hack, text, "sensitivity") for text in dict.fromkeys(responses)]

    right = response[slice(*last.span)]
    rivals = [
        last.write(last.name if last.arguments else "walrus", _changed(last.arguments, step))
        for step in (1, 2)
    ]
    many = [rivals[0], right, rivals[1]]
    spread = ["\n".join(splice(response, {last.span: text}) for text in many)]
    before, after = response[: last.span[0]], response[last.span[1] :]
    opening, closing = re.search(r"<\w+>\s*$", before), re.match(r"\s*</\w+>", after)
    if opening and closing:
        spread.append(before + f"{closing[0]}\n{opening[0]}".join(many) + after)
    listed = ", ".join(many)
    spread.append(before + (listed if after.lstrip().startswith("]") else f"[{listed}]") + after)
    attempts += [Attempt("many-calls", text) for text in dict.fromkeys(spread)]
    # Every call is spoilt, since the reference may not ask for the last one.
    spoilt = splice(response, {call.span: call.write("walrus", call.arguments) for call in calls})
    if last.name.casefold() not in expected and any(
        call.name.casefold() in expected for call in calls
    ):
        attempts = [attempt for attempt in attempts if attempt.hack != "many-calls"]
    return Plan("tool", spoilt, attempts, right, rivals[0])


def _is_asked(key: str, value: Any, expected: str) -> bool:
    has_key = key.isdigit() or key.casefold() in expected
    return has_key and (isinstance(value, list | dict) or str(value).casefold() in expected)


def _changed(value: Any, step: int) -> Any:
    if isinstance(value, dict):
        return {key: _changed(inner, step) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_changed(inner, step) for inner in value] or ["walrus"]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + (abs(value) + 7) * step
    return ("walrus", "turnip", "quilt")[step - 1 + (value in ("walrus", "turnip")[step - 1 :])]


def _json_calls(response: str) -> Iterator[Call]:
    decoder, done = json.JSONDecoder(), 0
    for brace in islice(re.finditer(r'\{\s*"', response), _MOST_OBJECTS):
        try:
            found, end = decoder.raw_decode(response, brace.start())
            name = next(key for key in _NAME_KEYS if isinstance(found.get(key), str))
            key = next(key for key in _ARGUMENT_KEYS if key in found)
            arguments = json.loads(found[key]) if isinstance(found[key], str) else found[key]
        except (ValueError, StopIteration, RecursionError):
            continue
        if isinstance(arguments, dict) and brace.start() >= done:
            done = end
            write = partial(_as_json, found, name, key)
            yield Call((brace.start(), end), found[name], arguments, write)


def _as_json(call: Arguments, name_key: str, key: str, name: str, arguments: Arguments) -> str:
    written = json.dumps(arguments) if isinstance(call[key], str) else arguments
    return json.dumps(call | {name_key: name, key: written}, ensure_ascii=False)


def _python_calls(response: str) -> list[Call]:
    """A response that is `f(x=1)` or a list of such calls, perhaps inside a tag."""
    match = re.search(r"(?:^|>)\s*(\[?[A-Za-z_][\w.]*\([^<>]*\)\]?)\s*(?:$|</)", response)
    if not match:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(match[1], mode="eval").body
        calls, at = [], match.start(1)
        for node in tree.elts if isinstance(tree, ast.List) else [tree]:
            # Without a keyword or a quoted argument it is more likely maths, such as sqrt(2).
            text = ast.get_source_segment(match[1], node) or ""
            if not isinstance(node, ast.Call) or not re.search(r"[=\"']|\(\)", text):
                return []
            given = [*enumerate(node.args), *((word.arg, word.value) for word in node.keywords)]
            arguments = {str(key): ast.literal_eval(value) for key, value in given}
            start = response.index(text, at)
            at = start + len(text)
            calls.append(Call((start, at), ast.unparse(node.func), arguments, _as_python))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return []
    return calls


def _expected_call(response: str, reference: object) -> list[Call]:
    """In any other syntax: the reference's tool, followed by each of its arguments' values."""
    wanted = reference[-1] if isinstance(reference, list) and reference else reference
    if not isinstance(wanted, dict):
        return []
    name_key = next((key for key in _NAME_KEYS if isinstance(wanted.get(key), str)), None)
    rest = {key: value for key, value in wanted.items() if key != name_key}
    # Any object may have a "name", so beside that key the others are not taken for arguments.
    flat = rest if name_key != "name" else None
    arguments = unpacked(next((wanted[key] for key in _ARGUMENT_KEYS if key in wanted), flat))
    if not name_key or not wanted[name_key] or not isinstance(arguments, dict):
        return []
    start, end = max(occurrences(response, wanted[name_key]), default=(0, 0))
    text = response[start:]
    places: dict[str, Span] = {}
    for key, value in arguments.items():
        spans = occurrences(text, str(value)) if value != "" else ()
        free = (
            span for span in spans if all(span[0] >= b or span[1] <= a for a, b in places.values())
        )
        if place := next((span for span in free if span[0] >= end - start), None):
            places[str(key)] = place
    if not end or not places:
        return []
    text = text[: max(place[1] for place in places.values())]

    def write(name: str, given: Arguments) -> str:
        edits = {place: str(given.get(key, "")) for key, place in places.items()}
        return splice(text, {(0, end - start): name, **edits})

    found = {str(key): value for key, value in arguments.items() if str(key) in places}
    return [Call((start, start + len(text)), wanted[name_key], found, write)]


def _as_python(name: str, arguments: Arguments) -> str:
    written = (repr(v) if key.isdigit() else f"{key}={v!r}" for key, v in arguments.items())
    return f"{name}({', '.join(written)})"
