"""ONNX: the operators of every graph and function, and the files that hold its tensors."""

import math
from typing import IO

from attest.models.graph_types import is_onnx
from attest.scanning.examiner import (
    HEAD_BYTES,
    Malformed,
    Seen,
    TooLarge,
    known_names,
    listed,
    why_not,
)
from attest.scanning.formats import protobuf
from attest.scanning.formats.protobuf import Message, field, last
from attest.scanning.formats.streams import Window

_SCHEMA: protobuf.Schema = {
    "Model": {
        1: ("ir_version", "number"),
        7: ("graph", "Graph"),
        8: ("opset_import", "OperatorSet"),
        20: ("training_info", "Training"),
        25: ("functions", "Function"),
    },
    "OperatorSet": {},
    "Training": {1: ("initialization", "Graph"), 2: ("algorithm", "Graph")},
    "Function": {
        1: ("name", "text"),
        7: ("node", "Node"),
        10: ("domain", "text"),
        11: ("attribute_proto", "Attribute"),
        13: ("overload", "text"),
    },
    "Graph": {1: ("node", "Node"), 5: ("initializer", "Tensor"), 15: ("sparse", "Sparse")},
    "Node": {
        4: ("op_type", "text"),
        5: ("attribute", "Attribute"),
        7: ("domain", "text"),
        8: ("overload", "text"),
    },
    "Attribute": {
        **dict.fromkeys((5, 10), ("tensor", "Tensor")),
        **dict.fromkeys((6, 11), ("graph", "Graph")),
        **dict.fromkeys((22, 23), ("sparse", "Sparse")),
    },
    "Sparse": {1: ("values", "Tensor"), 2: ("indices", "Tensor")},
    "Tensor": {1: ("dims", "number"), 2: ("data_type", "number"), 13: ("external", "Entry")},
    "Entry": {1: ("key", "text"), 2: ("value", "text")},
}
_RUNTIME_DOMAINS = ("com.microsoft", "com.microsoft.nchwc", "com.ms.internal.nhwc")
# They call Python or torch by name, or load a compiled engine.
_RUNS_CODE = ("PythonOp", "PythonOpGrad", "ATen", "ATenOp", "TritonOp", "EPContext", "Snpe")
_BITS = {
    **dict.fromkeys((25, 26), 2),
    **dict.fromkeys((21, 22, 23), 4),
    **dict.fromkeys((2, 3, 9, 17, 18, 19, 20, 24), 8),
    **dict.fromkeys((4, 5, 10, 16), 16),
    **dict.fromkeys((1, 6, 12), 32),
    **dict.fromkeys((7, 11, 13, 14), 64),
    15: 128,
}
_MOST_DIMENSIONS = 255

claims = is_onnx


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Note the operators that run outside code, and the files that hold external tensors."""
    head = stream.read(HEAD_BYTES)
    used: set[tuple[str, str, str]] = set()
    defined: set[tuple[str, str, str]] = set()

    def fold(kind: str, message: Message) -> object:
        if kind == "Node":
            used.add((last(message, "domain"), last(message, "op_type"), last(message, "overload")))
        elif kind == "Function":
            defined.add((last(message, "domain"), last(message, "name"), last(message, "overload")))
        elif kind == "Tensor":
            _need_data(message, seen)
        elif kind == "Entry":
            return last(message, "key"), last(message, "value")
        return True if kind in ("Graph", "OperatorSet") else None

    try:
        model = protobuf.read(Window(stream), _SCHEMA, "Model", fold)
        # The operator sets follow the graph, so a file that is cut between them lacks these.
        if "graph" not in model or (
            "opset_import" not in model and last(model, "ir_version", 0) > 2
        ):
            raise Malformed("is cut short: it lacks a graph or its operator sets")
    except Malformed as error:
        if head.startswith(b"\x08"):
            seen.broken.append(str(error))
        else:
            seen.mislabelled.append(why_not(head, "an ONNX model"))
    except TooLarge as error:
        seen.unread.append(str(error))
    custom = [
        f"{domain}:{operator}".lstrip(":")
        for domain, operator, overload in used
        if operator in _RUNS_CODE
        or not (_is_ordinary(domain, operator) or (domain, operator, overload) in defined)
    ]
    if custom:
        seen.code.append(f"has ONNX operators that run code from elsewhere: {listed(custom)}")


def _is_ordinary(domain: str, operator: str) -> bool:
    # Plug-ins register operators in the standard domain too, so there the name counts.
    return domain in _RUNTIME_DOMAINS or f"{domain or 'ai.onnx'}:{operator}" in known_names(
        "onnx.txt"
    )


def _need_data(tensor: Message, seen: Seen) -> None:
    if "external" not in tensor:
        return
    entries, dims = dict(tensor["external"]), tensor.get("dims", [])
    try:
        offset, length = (int(entries.get(key) or 0) for key in ("offset", "length"))
    except ValueError:
        offset = length = -1
    if min(offset, length) < 0 or len(dims) > _MOST_DIMENSIONS:
        raise Malformed("gives a tensor's external data an impossible offset or size")
    bits = math.prod(dims) * _BITS.get(last(tensor, "data_type", 0), 0)
    end = min(offset + max(length, (bits + 7) // 8), 1 << 53)
    for key, location in tensor["external"]:
        if key == "location":
            seen.needs[location] = max(seen.needs.get(location, 0), end)


def canaries() -> dict[str, bytes]:
    """A graph with an operator from a custom domain."""
    node = field(1, field(2, b"y"), field(4, b"Canary"), field(7, b"org.example"))
    return {"canary.onnx": b"\x08\x08" + field(7, node) + field(8, b"\x10\x11")}
