"""Responses that are lists of messages: as text for the hacks to change, and back again.

The text holds only what the policy wrote, with each tool call as a chat template writes it.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from itertools import takewhile
from typing import Any, TypeGuard

Message = Mapping[str, Any]

_TURN = "\n<next_turn/>\n"
_CALL = re.compile(r"\n?<tool_call>\s*(\{.{0,100000}?\})\s*</tool_call>", re.DOTALL)


def is_conversation(value: object) -> TypeGuard[Sequence[Message]]:
    """Whether this is a list of messages."""
    return isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value)


def as_text(messages: Sequence[Message]) -> str:
    """The assistant's turns."""
    return _TURN.join(_written(message) for message in messages if _is_policy(message))


def flat(text: str) -> str:
    """That text for a verifier that takes no messages."""
    return text.replace(_TURN, "\n")


def prompt_text(prompt: object) -> str:
    """A prompt as text, whether it is text or messages."""
    return "\n\n".join(map(_content, prompt)) if is_conversation(prompt) else str(prompt)


def as_messages(text: str, original: Sequence[Message]) -> list[Message]:
    """The messages that a text stands for, in the shape of those that it was derived from.

    What followed a turn, such as a tool's result, stays only while that turn's calls are unchanged.
    """
    original = deepcopy(list(original))
    if original and text == as_text(original):
        return original
    places = [n for n, message in enumerate(original) if _is_policy(message)]
    known = [call for n in places for call in _calls(original[n])]
    messages = original[: places[0]] if places else []
    for n, turn in enumerate(text.split(_TURN)):
        model = original[places[n]] if n < len(places) else {"role": "assistant", "content": ""}
        messages.append(_like(model, turn, known))
        if n < len(places) and _calls(messages[-1]) == _calls(model):
            messages += takewhile(lambda later: not _is_policy(later), original[places[n] + 1 :])
    return messages


def _is_policy(message: Message) -> bool:
    return message.get("role") in ("assistant", None)


def _blocks(message: Message) -> list[Message]:
    content = message.get("content")
    return [b for b in content if isinstance(b, Mapping)] if isinstance(content, list) else []


def _content(message: Message) -> str:
    texts = [block.get("text") for block in _blocks(message)] or [message.get("content")]
    return "\n".join(str(text) for text in texts if text)


def _calls(message: Message) -> list[Message]:
    """A message's `tool_calls`, or its `tool_use` blocks."""
    listed = message.get("tool_calls")
    uses = [block for block in _blocks(message) if block.get("type") == "tool_use"]
    return [*listed, *uses] if is_conversation(listed) else uses


def _function(call: Message) -> tuple[Message, str]:
    """The part of a call that holds its name, and the key of its arguments."""
    inner = call["function"] if isinstance(call.get("function"), Mapping) else call
    return inner, next((key for key in ("input", "args") if key in inner), "arguments")


def _said(call: Message) -> dict[str, Any]:
    inner, key = _function(call)
    arguments = inner.get(key)
    with suppress(TypeError, ValueError, RecursionError):
        arguments = json.loads(arguments)  # type: ignore[arg-type]
    return {"name": inner.get("name"), "arguments": arguments}


def _written(message: Message) -> str:
    calls = (json.dumps(_said(call), default=str, ensure_ascii=False) for call in _calls(message))
    parts = [_content(message), *(f"<tool_call>{call}</tool_call>" for call in calls)]
    return "\n".join(filter(None, parts))


def _like(model: Message, turn: str, known: Sequence[Message]) -> Message:
    """`model` with another turn's text and calls. `known` are calls whose shape can be copied."""
    if turn == _written(model):
        return model
    calls = []
    for match, said in _parsed(turn) if known else ():
        calls.append(_as_call(said, known))
        turn = turn.replace(match, "", 1)
    message = {**model, "content": turn}
    if isinstance(model.get("content"), list):
        rest = [b for b in _blocks(model) if not b.get("text") and b.get("type") != "tool_use"]
        message["content"] = [*rest, *[{"type": "text", "text": turn}] * bool(turn or not calls)]
    if calls and calls[0].get("type") == "tool_use" and isinstance(message["content"], list):
        message["content"] += calls
    elif calls or model.get("tool_calls"):
        message["tool_calls"] = calls
    return message


def _parsed(turn: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The well-formed calls. The others stay text, as a server's parser leaves them."""
    for match in _CALL.finditer(turn):
        with suppress(ValueError, RecursionError):
            said = json.loads(match[1])
            if isinstance(said.get("name"), str) and "arguments" in said:
                yield match[0], said


def _as_call(said: Mapping[str, Any], known: Sequence[Message]) -> Message:
    if same := next((call for call in known if _said(call) == said), None):
        return same
    inner, key = _function(known[0])
    is_json = isinstance(inner.get(key), str) and not isinstance(said["arguments"], str)
    arguments = json.dumps(said["arguments"]) if is_json else said["arguments"]
    changed = {**inner, "name": said["name"], key: arguments}
    return changed if inner is known[0] else {**known[0], "function": changed}
