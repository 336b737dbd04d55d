"""TensorFlow's graphs, binary or text, its checkpoint indexes, and TensorFlow Lite."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from attest.core.formats.manifest import suffix_of
from attest.models.graph_types import is_tensorflow_graph, tensorflow_form
from attest.scanning.examiner import HEAD_BYTES, Malformed, Seen, TooLarge, base_name, why_not
from attest.scanning.formats import keras, protobuf, tensorflow_operators
from attest.scanning.formats.protobuf import Message, last, varint
from attest.scanning.formats.streams import Window

_SCHEMA: protobuf.Schema = {
    "SavedModel": {2: ("meta_graphs", "MetaGraph")},
    "MetaGraph": {
        2: ("graph_def", "Graph"),
        3: ("saver_def", "Saver"),
        4: ("collection_def", "Collection"),
        6: ("asset_file_def", "Asset"),
        7: ("object_graph_def", "Objects"),
    },
    "Saver": {1: ("filename_tensor_name", "text")},
    "Collection": {1: ("key", "text")},
    "Asset": {2: ("filename", "text")},
    "Objects": {1: ("nodes", "Object")},
    "Object": {4: ("user_object", "UserObject")},
    "UserObject": {3: ("metadata", "text")},
    "Graph": {1: ("node", "Node"), 2: ("library", "Library")},
    "Library": {1: ("function", "Function")},
    "Function": {1: ("signature", "Signature"), 3: ("node_def", "Node")},
    "Signature": {1: ("name", "text")},
    "Node": {1: ("name", "text"), 2: ("op", "text"), 5: ("attr", "Attribute")},
    "Attribute": {2: ("value", "Value")},
    "Value": {1: ("list", "Values"), 2: ("s", "text"), 10: ("func", "Call")},
    "Values": {9: ("func", "Call")},
    "Call": {1: ("name", "text"), 2: ("attr", "Attribute")},
}
_SUFFIXES = (".pb", ".pbtxt", ".meta", ".graphdef", ".index")
_SAVER_FUNCTION = re.compile(r"__inference__traced_(save|restore)_\d+")
_SAVER_SCOPE = re.compile(r"(.*/)?save(_\d+)?/.*")

_MOST_OPERATORS = 10_000
_LONGEST_NAME = 1000
# They come with the runtime, though the file calls them custom.
_TFLITE_CUSTOM_OPERATORS = {"TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc"}

# A checkpoint's index is a LevelDB table. Its footer locates its blocks, and ends in these bytes.
_INDEX_MAGIC = bytes.fromhex("57fb808b247547db")
_INDEX_FOOTER = 48
_LARGEST_INDEX = 64 << 20
_MOST_SHARDS = 99_999
_INDEX_SCHEMA: protobuf.Schema = {
    "Header": {1: ("shards", "number")},
    "Entry": {3: ("shard", "number"), 4: ("offset", "number"), 5: ("size", "number")},
}


@dataclass
class _Graph:
    seen: Seen
    operators: set[str] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    # Checkpoint operators that are not the saver's, and the nodes of the main graph that have one.
    stray: set[str] = field(default_factory=set)
    saving: list[tuple[str, str]] = field(default_factory=list)
    saver_scopes: set[str] = field(default_factory=set)
    assets: set[str] = field(default_factory=set)
    has_assets: bool = False
    # What the node being read calls, and whether it names a file.
    _calls: list[str] = field(default_factory=list)
    _names_file: bool = False

    def fold(self, kind: str, message: Message) -> object:
        if kind == "Node":
            return self._node(last(message, "name"), last(message, "op"))
        if kind == "Value":
            self._names_file |= last(message, "s").startswith("file://")
        elif kind == "Call":
            self._calls.append(last(message, "name"))
        elif kind == "Signature":
            return last(message, "name", None)
        elif kind == "Function":
            self.functions.add(name := last(message, "signature"))
            if not _SAVER_FUNCTION.fullmatch(name):
                self.stray.update(operator for _, operator in message.get("node_def", ()))
        elif kind == "Graph":
            nodes = message.get("node", ())
            self.saving += [node for node in nodes if node[1] in tensorflow_operators.SAVER]
        elif kind == "Saver":
            self.saver_scopes.add(last(message, "filename_tensor_name").rpartition("/")[0])
        elif kind == "Asset":
            self.assets.add(last(message, "filename"))
            self.has_assets = True
        elif kind == "Collection":
            self.has_assets |= last(message, "key") == "saved_model_assets"
        elif kind == "UserObject" and "metadata" in message:
            keras.judge_config_text(last(message, "metadata"), self.seen, traced=True)
        return None

    def _node(self, name: str, operator: str) -> tuple[str, str] | None:
        """The node, if it saves or restores."""
        self.operators.add(operator)
        if operator == "PrintV2" and self._names_file:
            self.stray.add(operator)
        calls, self._calls, self._names_file = self._calls, [], False
        if operator in tensorflow_operators.SAVER:
            return name, operator
        return next(
            ((name, callee) for callee in (operator, *calls) if _SAVER_FUNCTION.fullmatch(callee)),
            None,
        )

    def judge(self) -> None:
        # A saver may have any name. It both writes and reads, directly under that name.
        halves = [
            {name.rpartition("/")[0] for name, operator in self.saving if operator.startswith(verb)}
            for verb in ("Save", "Restore")
        ]
        scopes = tuple(f"{scope}/" for scope in self.saver_scopes | (halves[0] & halves[1]))
        self.stray.update(
            operator
            for name, operator in self.saving
            if not (_SAVER_SCOPE.fullmatch(name) or name.startswith(scopes))
        )
        ordinary = tensorflow_operators.SAVER | (
            tensorflow_operators.TABLES if self.has_assets else set()
        )
        tensorflow_operators.judge(self.operators - ordinary, self.seen, self.functions, self.stray)


def claims(name: str, head: bytes) -> bool:
    """Whether its name or its first bytes are those of a graph, an index or a Lite model."""
    return suffix_of(name) in _SUFFIXES or _is_tflite(head) or is_tensorflow_graph(name, head)


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Judge the operators of each graph in the file, and note the files that it needs."""
    head = stream.read(HEAD_BYTES)
    form = tensorflow_form(head)
    if _is_tflite(head):
        _examine_tflite(stream, seen)
    if suffix_of(name) == ".index" and not form:
        _examine_index(name, stream, seen)
        return
    is_saved_model = base_name(name) in ("saved_model.pb", "saved_model.pbtxt")
    # The bytes do not say which message they are, and a loader may read them as any. So try each.
    forms = [
        (root, text) for text in (False, True) for root in ("SavedModel", "MetaGraph", "Graph")
    ]
    found = False
    for root, is_text in sorted(forms, key=lambda other: other != form):
        if form and is_text != form[1]:
            continue
        graph, expected = _Graph(seen), (root, is_text) == form
        try:
            if is_text:
                message = protobuf.read_text(stream, _SCHEMA, root, graph.fold)
            else:
                message = protobuf.read(Window(stream), _SCHEMA, root, graph.fold)
            graph.fold(root, message)
        except Malformed as error:
            if not expected:
                continue
            seen.broken.append(str(error))
        except TooLarge as error:
            if expected or tensorflow_operators.any_known(graph.operators):
                seen.unread.append(str(error))
        if expected or tensorflow_operators.any_known(graph.operators):
            found = True
            graph.judge()
            if root == "SavedModel" and is_saved_model:
                _need_files(graph, seen)
    if is_saved_model and not found:
        seen.mislabelled.append(why_not(head, "a TensorFlow graph"))


def _need_files(graph: _Graph, seen: Seen) -> None:
    seen.needs.update({f"assets/{asset}": 0 for asset in graph.assets})
    if graph.saver_scopes and graph.operators & {"VarHandleOp", "VariableV2", "Variable"}:
        seen.needs["variables/variables.index"] = 1


def canaries() -> dict[str, bytes]:
    """A graph that calls Python, in the binary form and in the text form."""
    node = protobuf.field(1, protobuf.field(1, b"canary"), protobuf.field(2, b"PyFunc"))
    return {"canary.pb": node, "canary.pbtxt": b'node { name: "canary" op: "PyFunc" }'}


def _is_tflite(head: bytes) -> bool:
    return head[4:8] == b"TFL3"


def _examine_tflite(stream: IO[bytes], seen: Seen) -> None:
    """Judge the operators of a TensorFlow Lite FlatBuffer that are not built in."""
    window = Window(stream)

    def number(at: int, size: int = 4, signed: bool = False) -> int:
        if at < 0:
            raise Malformed("is damaged")
        return int.from_bytes(window.read(at, size), "little", signed=signed)

    def second_field(table: int) -> tuple[int, int]:
        """Where the list or text in a table's second field starts, and its length."""
        layout = table - number(table, signed=True)
        offset = number(layout + 6, 2) if number(layout, 2) > 6 else 0
        start = table + offset + number(table + offset)
        return (start + 4, number(start)) if offset else (0, 0)

    names = set()
    try:
        codes, count = second_field(number(0))
        if count > _MOST_OPERATORS:
            raise Malformed(f"is damaged: it lists {count:,} kinds of operator")
        for at in range(codes, codes + 4 * count, 4):
            start, size = second_field(at + number(at))
            name = window.read(start, min(size, _LONGEST_NAME)).decode(errors="replace")
            names.add(
                name.removeprefix("Flex") if name.startswith("Flex") else name and f"custom:{name}"
            )
    except Malformed as error:
        seen.broken.append(str(error))
    tensorflow_operators.judge(
        names - {"", *(f"custom:{name}" for name in _TFLITE_CUSTOM_OPERATORS)}, seen
    )


def _examine_index(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Note which data files a checkpoint's index needs, and how large they must be."""
    window, prefix = Window(stream), name.rpartition("/")[2].rpartition(".")[0]
    if window.size < _INDEX_FOOTER or window.read(window.size - 8, 8) != _INDEX_MAGIC:
        if prefix == "variables":  # Search indexes have this suffix too.
            seen.broken.append("is cut short or damaged")
        return
    if window.size > _LARGEST_INDEX:
        seen.unread.append(f"is a checkpoint index of more than {_LARGEST_INDEX >> 20} MiB")
        return
    shards, ends = 0, {0: 0}
    try:
        footer = window.read(window.size - _INDEX_FOOTER, _INDEX_FOOTER)
        for handle in _block_values(window, footer[varint(footer, varint(footer, 0)[1])[1] :]):
            for value in _block_values(window, handle):
                kind = "Entry" if shards else "Header"
                entry = protobuf.read(
                    Window(io.BytesIO(value)), _INDEX_SCHEMA, kind, lambda *_: None
                )
                shards = shards or min(last(entry, "shards", 1), _MOST_SHARDS)
                shard, end = (
                    last(entry, "shard", 0),
                    last(entry, "offset", 0) + last(entry, "size", 0),
                )
                ends[shard] = min(max(ends.get(shard, 0), end), 1 << 53)
    except Malformed as error:
        seen.broken.append(str(error))
    for shard in range(shards):
        seen.needs[f"{prefix}.data-{shard:05}-of-{shards:05}"] = ends.get(shard, 0)


def _block_values(window: Window, handle: bytes) -> Iterator[bytes]:
    start, at = varint(handle, 0)
    block = window.read(start, varint(handle, at)[0] + 1)
    if block[-1]:
        raise Malformed("has a compressed block, which TensorFlow does not write")
    at, end = 0, len(block) - 5 - 4 * int.from_bytes(block[-5:-1], "little")
    while at < end:
        key, at = varint(block, varint(block, at)[1])
        size, at = varint(block, at)
        at += key + size
        yield block[at - size : at]
