"""Whether a file is an ONNX model or a TensorFlow graph, from its name and first bytes."""

import re
from collections.abc import Iterator

_OPERATOR = re.compile(rb"[A-Z_][\w>]{1,80}")
_NODE_NAME = re.compile(rb"[\w.][\w./>-]*")
_COMMENTS = rb"(?:\s++|#[^\n]*+)*+"
_TEXT_START = re.compile(
    _COMMENTS + rb"(saved_model_schema_version|meta_graphs|meta_info_def|graph_def"
    rb"|node|library|versions)\s*[:{<]"
)
_TEXT_OPERATOR = re.compile(rb"""\bop\s*:\s*["']""")
_TEXT_ROOTS = {
    b"saved_model_schema_version": "SavedModel",
    b"meta_graphs": "SavedModel",
    b"meta_info_def": "MetaGraph",
    b"graph_def": "MetaGraph",
}


def _number(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    return 0, len(data)


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The first few protobuf fields that have a length. The last may be cut off."""
    at = 0
    for _ in range(16):
        tag, at = _number(data, at)
        if not 8 <= tag < 256 or tag & 7 not in (0, 2):
            return
        size, at = _number(data, at)
        if tag & 7:
            yield tag >> 3, data[at : at + size]
            at += size


def _inside(data: bytes, *path: int) -> Iterator[bytes]:
    for number, body in _fields(data):
        if number == path[0]:
            yield from _inside(body, *path[1:]) if path[1:] else (body,)


def _has_node(graph: bytes) -> bool:
    for node in (*_inside(graph, 1), *_inside(graph, 2, 1, 3)):
        parts = dict(_fields(node))
        if _NODE_NAME.fullmatch(parts.get(1, b"")) and _OPERATOR.fullmatch(parts.get(2, b"")):
            return True
    return False


def _is_meta_graph(data: bytes) -> bool:
    # It opens with the operators that it uses, each with a name and then an argument.
    return any(
        _OPERATOR.fullmatch(next(_inside(operator, 1), b"")) and any(_inside(operator, 3, 1))
        for operator in _inside(data, 1, 2, 1)
    ) or any(map(_has_node, _inside(data, 2)))


def tensorflow_form(head: bytes) -> tuple[str, bool] | None:
    """Which message the file starts as, and whether it is in text form."""
    if start := _TEXT_START.match(head):
        root = _TEXT_ROOTS.get(start[1], "Graph")
        if root != "Graph" or _TEXT_OPERATOR.search(head):
            return root, True
    if head[:1] not in (b"\x08", b"\x0a", b"\x12", b"\x18", b"\x22", b"\x2a"):
        return None
    if any(map(_is_meta_graph, _inside(head, 2))):
        return "SavedModel", False
    if _is_meta_graph(head):
        return "MetaGraph", False
    return ("Graph", False) if _has_node(head) else None


def is_tensorflow_graph(name: str, head: bytes) -> bool:
    """Whether a file with this name and beginning is a TensorFlow graph, binary or text."""
    named = name.rpartition("/")[2].lower() in ("saved_model.pb", "saved_model.pbtxt")
    return named or tensorflow_form(head) is not None


def starts_as_onnx(head: bytes) -> bool:
    """Whether it starts with a version and a graph whose first node has an output and an op."""
    if len(head) < 2 or head[0] != 8 or not 0 < head[1] < 64:
        return False
    for node in _inside(head, 7, 1):
        parts = dict(_fields(node))
        return 2 in parts and re.fullmatch(rb"[A-Za-z_][\w.:-]*", parts.get(4, b"")) is not None
    return False


def is_onnx(name: str, head: bytes) -> bool:
    """Whether a file with this name and beginning is an ONNX model."""
    return name.lower().endswith(".onnx") or starts_as_onnx(head)
