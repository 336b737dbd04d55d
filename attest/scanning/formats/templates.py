"""Chat templates, in files of their own or in configuration. They are parsed, never rendered.

A template is dangerous if it can reach Python's internals, whose names start with an underscore. A
subscript falls back on attributes, and real templates compute subscripts. So `_Flow` follows where
each key comes from: a number or a part of the conversation is ordinary, and text that the template
builds is suspect.
"""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import IO

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser

from attest.core.common.text import as_text
from attest.core.formats.manifest import suffix_of
from attest.scanning.examiner import Seen, quoted
from attest.scanning.formats import documents

#: Characters in a chat template
LONGEST = 1_000_000
CANARY = "{{ messages.__class__ }}"
_SUFFIXES = (".jinja", ".jinja2", ".j2")
_KEYS = re.compile(rb'chat_template\w*"\s*:\s*["\[{]')

_HIDDEN = re.compile(r"(?:^|\.)_")
_HIDDEN_FIELD = re.compile(r"\{[\w.\[\]]*[.\[]_")
# The frames of a generator lead to globals with no underscore on the way.
_FRAMES = re.compile(
    r"(?:^|\.)(?:(?:gi|cr|ag|tb)_(?:frame|code)|f_(?:globals|builtins|locals|back))"
)
_GLOBALS = {"self", "lipsum", "cycler", "joiner", "namespace", "range", "dict", "raise_exception"}
_COUNTS = {"length", "count", "int", "float", "abs", "round", "index", "find", "rfind"}
_SELECTS = {
    *("items", "keys", "values", "get", "pop", "copy", "dictsort", "list", "sort", "unique"),
    *("first", "last", "default", "d", "min", "max"),
    *("select", "reject", "selectattr", "rejectattr"),
}
_CUTS = {"trim", "lower", "upper", "reverse", "split", "rsplit", "strip", "lstrip", "rstrip"}
_STORES = {"append", "extend", "insert", "update", "setdefault", "add"}
# Filters that look up an attribute, with the position of its name.
_LOOKUPS = {
    **dict.fromkeys(("attr", "selectattr", "rejectattr", "groupby", "sum"), 0),
    **dict.fromkeys(("join", "unique", "min", "max"), 1),
    "sort": 2,
}
# These only compare what they look up and never return it, so a key such as `_order` is harmless.
_ONLY_COMPARES = {"sort", "selectattr", "rejectattr", "unique", "min", "max"}
# These take their first argument out of a text.
_REMOVES = {"replace", "split", "strip", "lstrip", "rstrip", "startswith", "endswith"}
_PIECE = re.compile(
    r"\A\S*__\S*\Z|\A\w?_\w?\Z|%[^a-z\s]*c|:c\}|\A(class|globals|builtins|subclasses|mro|init)\Z"
)
_MOST_ROUNDS = 30
_ANY_FIELD = "."


def claims(name: str, head: bytes) -> bool:
    """Whether it is named as a Jinja or chat template, or is JSON, which may hold one."""
    return is_named(name) or documents.is_json(name, head)


def is_named(name: str) -> bool:
    """Whether its name says that it is a template."""
    suffix = suffix_of(name)
    return suffix in _SUFFIXES or (
        "chat_template" in name.lower() and suffix in ("", ".txt", ".tmpl")
    )


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Judge the file as a template or, if it is JSON, each chat template in it."""
    if not is_named(name):
        for entry in documents.objects(documents.load(name, stream, _KEYS, seen)):
            for key, value in entry.pairs:
                for text in documents.texts(value) if "chat_template" in key else ():
                    judge(text, seen)
    else:
        data = stream.read(4 * LONGEST + 4)
        # Loaders read UTF-8, even where the first bytes suggest another encoding.
        detected = as_text(io.BytesIO(data), data, "replace").read()
        as_loaded = as_text(io.BytesIO(data), b"", "replace").read().removeprefix("\ufeff")
        for text in dict.fromkeys((detected, as_loaded)):
            judge(text, seen)


def judge(text: str, seen: Seen) -> None:
    """Note it if a template is dangerous, or is too long to examine."""
    if len(text) > LONGEST:
        seen.unread.append(f"has a chat template of more than {LONGEST:,} characters")
    elif "{" in text:
        _judge_parsed(text, seen)


def canaries() -> dict[str, bytes]:
    """A template that reads `__class__`, in its own file and in a tokenizer's configuration."""
    return {
        "chat_template.jinja": CANARY.encode(),
        "tokenizer_config.json": b'{"chat_template": "%b"}' % CANARY.encode(),
    }


class _Holds(IntEnum):
    """The worst that a value, or anything inside it, can be."""

    NUMBER = 0
    DATA = 1  # From the caller, or written out with no underscore.
    WORD = 2  # Does not start with an underscore, though a piece of it may.
    BUILT = 3


class _Generation(Extension):
    """Transformers marks the assistant's turns with this tag."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


_JINJA = Environment(extensions=[_Generation, "jinja2.ext.loopcontrols", "jinja2.ext.do"])


def _judge_parsed(text: str, seen: Seen) -> None:
    """Note it if a template can reach Python's internals, or cannot be parsed."""
    try:
        tree = _JINJA.parse(text)
        found = next(_faults(tree, _Flow(tree)), None)
    except TemplateSyntaxError as error:
        seen.unread.append(
            f"has a chat template that is not valid Jinja (line {error.lineno}: {error.message})"
        )
    except RecursionError:
        seen.unread.append("has a chat template that is nested too deeply")
    else:
        if found:
            line, what = found
            seen.dangers.append(("chat-template", f"has a chat template that {what} (line {line})"))


def _text(node: nodes.Node | None) -> str | None:
    return node.value if isinstance(node, nodes.Const) and isinstance(node.value, str) else None


def _written(text: str) -> _Holds:
    return _Holds.BUILT if _HIDDEN.search(text) else _Holds.WORD if "_" in text else _Holds.DATA


def _called(node: nodes.Node | None) -> str | None:
    return (
        node.node.name
        if isinstance(node, nodes.Call) and isinstance(node.node, nodes.Name)
        else None
    )


def _cut(holds: _Holds) -> _Holds:
    return holds if holds <= _Holds.DATA else _Holds.BUILT


class _Flow:
    """What each variable can hold anywhere in the template, whatever the order of its lines."""

    def __init__(self, tree: nodes.Template) -> None:
        self._sources: dict[str, list[nodes.Node | _Holds]] = defaultdict(list)
        self._collect(tree)
        self._spaces = {
            name
            for name, sources in self._sources.items()
            if all(
                isinstance(source, nodes.Call)
                and _called(source) == "namespace"
                and not source.args
                and not source.dyn_args
                and not source.dyn_kwargs
                for source in sources
            )
        }
        self._held = dict.fromkeys(self._sources, _Holds.NUMBER)
        for _ in range(_MOST_ROUNDS):
            before = dict(self._held)
            for name, sources in self._sources.items():
                self._held[name] = max(self._held[name], self._worst(sources))
            if self._held == before:
                return
        self._held = dict.fromkeys(self._sources, _Holds.BUILT)

    def _assign(self, target: nodes.Node, source: nodes.Node | _Holds) -> None:
        for part in (target, *target.find_all((nodes.Name, nodes.NSRef))):
            if isinstance(part, nodes.Name):
                self._sources[part.name].append(source)
            elif isinstance(part, nodes.NSRef):
                self._set_field(part.attr, source)

    def _set_field(self, field: str, source: nodes.Node | _Holds) -> None:
        self._sources[f".{field}"].append(source)
        self._sources[_ANY_FIELD].append(source)

    def _collect(self, tree: nodes.Template) -> None:
        calls = list(tree.find_all(nodes.Call))
        by_name = defaultdict(list)
        for call in calls:
            by_name[_called(call)].append(call)
        callees = {id(call.node) for call in calls}
        passed = {name.name for name in tree.find_all(nodes.Name) if id(name) not in callees}
        self._sources |= {"varargs": [_Holds.BUILT], "kwargs": [_Holds.BUILT]}
        for node in tree.find_all(nodes.Stmt):
            if isinstance(node, nodes.Assign):
                self._assign(node.target, node.node)
            elif isinstance(node, nodes.AssignBlock):
                self._assign(node.target, _Holds.BUILT)
            elif isinstance(node, nodes.For):
                self._assign(node.target, _Holds.BUILT if node.recursive else node.iter)
                self._sources["loop"].append(node.iter)
            elif isinstance(node, nodes.With):
                for target, value in zip(node.targets, node.values, strict=True):
                    self._assign(target, value)
            elif isinstance(node, nodes.CallBlock):
                for parameter in node.args:
                    self._assign(parameter, _Holds.BUILT)
            elif isinstance(node, nodes.Macro):
                self._bind(node, by_name[node.name], node.name in passed)
        for call in calls:
            if _called(call) == "namespace":
                for keyword in call.kwargs:
                    self._set_field(keyword.key, keyword.value)
            elif isinstance(call.node, nodes.Getattr) and call.node.attr in _STORES:
                for argument in call.iter_child_nodes(exclude=("node",)):
                    self._assign(call.node, argument)

    def _bind(self, macro: nodes.Macro, calls: list[nodes.Call], has_alias: bool) -> None:
        # A macro knows its own name and those of its parameters.
        self._sources[macro.name].append(_Holds.BUILT)
        unknown = has_alias or any(call.dyn_args or call.dyn_kwargs for call in calls)
        for position, parameter in enumerate(macro.args):
            sources = self._sources[parameter.name]
            sources += (
                [_Holds.BUILT] if unknown else macro.defaults[position - len(macro.args) :][:1]
            )
            for call in calls:
                sources += call.args[position : position + 1]
                sources += [given.value for given in call.kwargs if given.key == parameter.name]

    def _worst(self, parts: Iterable[nodes.Node | _Holds]) -> _Holds:
        return max(
            (part if isinstance(part, _Holds) else self.holds(part) for part in parts),
            default=_Holds.NUMBER,
        )

    def holds(self, node: nodes.Node) -> _Holds:
        match node:
            case nodes.Const(value=value):
                return _written(value) if isinstance(value, str) else _Holds.NUMBER
            case nodes.Name(name=name):
                return self._held.get(name, _Holds.DATA)
            case nodes.Getattr(node=nodes.Name(name="loop"), attr=field) if (
                "index" in field or field == "length"
            ):
                return _Holds.NUMBER
            case nodes.Getattr(node=nodes.Name(name=name), attr=field) if name in self._spaces:
                return self._held.get(f".{field}", _Holds.NUMBER)
            case nodes.Getitem(node=whole, arg=nodes.Slice()):
                return _cut(self.holds(whole))
            case nodes.Getattr(node=whole) | nodes.Getitem(node=whole):
                return self.holds(whole)
            case nodes.Keyword(key=key, value=value):
                return max(_written(key), self.holds(value))
            case nodes.CondExpr():
                return self._worst(node.iter_child_nodes(exclude=("test",)))
            case (
                nodes.List()
                | nodes.Tuple()
                | nodes.Dict()
                | nodes.Pair()
                | nodes.And()
                | nodes.Or()
            ):
                return self._worst(node.iter_child_nodes())
            case nodes.Add() | nodes.Concat():
                return self._joined(node)
            case nodes.Mod(left=left):
                return _Holds.BUILT if self.holds(left) else _Holds.NUMBER
            case nodes.Mul():
                return _cut(self._worst(node.iter_child_nodes()))
            case (
                nodes.BinExpr() | nodes.UnaryExpr() | nodes.Compare() | nodes.Test() | nodes.Slice()
            ):
                return _Holds.NUMBER
            case nodes.Filter(name=name) | nodes.Call(node=nodes.Getattr(attr=name)):
                return self._result(name, node)
            case nodes.Call(node=nodes.Name(name=name)) if name not in self._held:
                given = self._worst(node.iter_child_nodes(exclude=("node",)))
                if name == "namespace":
                    return max(given, self._held.get(_ANY_FIELD, given))
                return {"range": _Holds.NUMBER, "dict": given}.get(name, _Holds.BUILT)
        return _Holds.BUILT

    def _joined(self, node: nodes.Add | nodes.Concat) -> _Holds:
        parts = list(node.iter_child_nodes())
        held = [self.holds(part) for part in parts]
        if isinstance(node, nodes.Add) and (
            _Holds.NUMBER in held or any(isinstance(part, nodes.List) for part in parts)
        ):
            # Text cannot be added to a number or a list, so this is arithmetic or a longer list.
            numbers = (
                part for part in parts if isinstance(part, nodes.Const) and _text(part) is None
            )
            return _Holds.NUMBER if any(numbers) else max(held)
        if _text(parts[0]) and max(held[1:]) is _Holds.NUMBER:
            return held[0]
        return _Holds.WORD if _text(parts[0]) and held[0] < _Holds.BUILT else _Holds.BUILT

    def _result(self, name: str, node: nodes.Filter | nodes.Call) -> _Holds:
        if name in _COUNTS and not (
            name in ("int", "float")
            and (node.args or node.kwargs or node.dyn_args or node.dyn_kwargs)
        ):
            return _Holds.NUMBER if isinstance(node, nodes.Filter) else _cut(self.holds(node.node))
        if name in _SELECTS or (name == "map" and not node.args and not node.dyn_args):
            return self._worst(node.iter_child_nodes())
        return _cut(self._worst(node.iter_child_nodes())) if name in _CUTS else _Holds.BUILT


def _spells_internals(tree: nodes.Template) -> bool:
    """Whether the template writes out something from which a hidden name can be made."""
    for node in tree.find_all(nodes.Node):
        parts = list(node.iter_child_nodes())
        method = getattr(node.node, "attr", "") if isinstance(node, nodes.Call) else ""
        if (
            isinstance(node, nodes.Filter | nodes.Call)
            and getattr(node, "name", method) in _REMOVES
        ):
            parts = [part for part in parts if not node.args or part is not node.args[0]]
        if isinstance(node, nodes.Compare | nodes.Operand):
            continue
        texts = [text for text in map(_text, parts) if text]
        if isinstance(node, nodes.Macro | nodes.Keyword):
            texts.append(node.name if isinstance(node, nodes.Macro) else node.key)
        if any(map(_PIECE.search, texts)):
            return True
    return False


def _faults(tree: nodes.Template, flow: _Flow) -> Iterator[tuple[int, str]]:
    # Real templates use built text as a key into their own tables. So it is a fault only if the
    # template also spells out pieces of a hidden name, or if the result is then called or is
    # itself indexed with built text.
    spells = _spells_internals(tree)
    used = {id(call.node) for call in tree.find_all(nodes.Call)} | {
        id(item.node)
        for item in tree.find_all(nodes.Getitem)
        if flow.holds(item.arg) is _Holds.BUILT
    }
    for node in tree.find_all(nodes.Node):
        most = _Holds.WORD if spells or id(node) in used else _Holds.BUILT
        for what in _faults_of(node, flow, most):
            yield node.lineno, what


def _faults_of(node: nodes.Node, flow: _Flow, most: _Holds) -> Iterator[str]:
    match node:
        case nodes.Include() | nodes.Import() | nodes.FromImport() | nodes.Extends():
            yield "loads another template"
        case nodes.Const(value=str(text)) if _HIDDEN_FIELD.search(text):
            yield f"reaches Python's internals with the format {quoted(text)}"
        case nodes.Getattr(node=owner, attr=name):
            yield from _lookup(owner, nodes.Const(name), flow, most)
        case nodes.Getitem(node=owner, arg=key):
            yield from _lookup(owner, key, flow, most)
        case nodes.Filter():
            name, arguments = node.name, node.args
            while name == "map" and arguments:  # It applies the filter that it is given by name.
                name, arguments = _text(arguments[0]) or "", arguments[1:]
            if not name or ((node.dyn_args or node.dyn_kwargs) and name in (*_LOOKUPS, "map")):
                yield "computes which filter or attribute to use"
            keys = [given.value for given in node.kwargs if given.key in ("attribute", "name")]
            for key in keys + (arguments[_LOOKUPS[name] :][:1] if name in _LOOKUPS else []):
                if name in _ONLY_COMPARES and re.fullmatch(r"_[a-z]+", _text(key) or ""):
                    continue
                # These names may be dotted paths, so a harmless start is not enough.
                yield from _lookup(
                    node.node, key, flow, _Holds.NUMBER if name == "attr" else _Holds.DATA
                )


def _lookup(owner: nodes.Node | None, key: nodes.Node, flow: _Flow, most: _Holds) -> Iterator[str]:
    name = _text(key)
    if name is None:
        is_python = isinstance(owner, nodes.Const) or getattr(owner, "name", "") in _GLOBALS
        if flow.holds(key) > (_Holds.NUMBER if is_python else most):
            yield "looks up a name that it builds, which can reach Python's internals"
    elif _HIDDEN.search(name) or _FRAMES.search(name):
        yield f"reaches Python's internals through {quoted(name)}"
    elif (
        name in ("format", "format_map")
        and most < _Holds.BUILT
        and _text(owner) is None
        and (owner is None or flow.holds(owner) > _Holds.DATA)
    ):
        yield "builds a format string, which can reach Python's internals"
