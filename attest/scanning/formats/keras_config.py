"""The classes and functions that a Keras configuration names."""

import functools
import re
from collections.abc import Iterator

from attest.scanning.examiner import Seen
from attest.scanning.formats import documents, tensorflow_operators
from attest.scanning.formats.documents import Object
from attest.scanning.formats.messages import known_names, quoted

_KERAS = re.compile(r"(keras|tf_keras|tensorflow(\.python)?\.keras)(\.\w+)*")
_LOADERS = ("TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "KerasLayer")
_LOOKUPS = ("StringLookup", "IntegerLookup", "IndexLookup", "TextVectorization")
_DATA = {
    *("__tensor__", "__keras_tensor__", "__numpy__", "__bytes__", "__tuple__", "__slice__"),
    *("__ellipsis__", "__typespec__", "TensorShape", "TypeSpec"),
}
_OPERATION_LAYERS = ("TFOpLambda", "SlicingOpLambda")
# What arithmetic on a Keras 2 tensor records, as a name under `tf`.
_ARITHMETIC = re.compile(
    r"(compat\.v[12]\.)?((__operators__|math|nn|linalg|image|signal|strings|random|sparse|ragged"
    r"|dtypes|bitwise)\.)?(?!py_func|numpy_function|print|load_|import_|Print)\w+"
)
_known = functools.cache(lambda: known_names("keras.txt"))


def judge_text(text: str | bytes, seen: Seen, traced: bool = False) -> None:
    try:
        judge(documents.parse(text), seen, traced)
    except (ValueError, RecursionError):
        seen.unread.append("has a Keras configuration that is not valid JSON")


def judge(document: object, seen: Seen, traced: bool = False) -> None:
    """In a SavedModel a custom class is `traced`: its graph stands in for its code."""
    found = {what for entry in documents.objects(document) for what in _code(entry, seen, traced)}
    seen.code += sorted(found.difference(seen.code))[:20]


def _code(entry: Object, seen: Seen, traced: bool) -> Iterator[str]:
    if "class_name" not in entry:
        return
    name, module, config = str(entry["class_name"]), entry.get("module"), entry.get("config")
    settings = config if isinstance(config, Object) else Object([])
    if len(entry.pairs) > len(entry):
        yield "has a Keras object with a repeated key"
    if name in ("Lambda", "__lambda__"):
        yield "has a Lambda layer or function, which holds Python code"
    elif name in _LOADERS:
        yield f"has a {name}, which loads other code"
    elif name in _LOOKUPS and isinstance(settings.get("vocabulary"), str):
        yield f"has a {name} layer that reads a file by its path"
    elif name in _OPERATION_LAYERS and not _ARITHMETIC.fullmatch(str(settings.get("function"))):
        yield f"has a layer that calls TensorFlow's {quoted(settings.get('function'))}"
    elif name == "TensorFlowOpLayer":
        nodes = documents.objects(settings.get("node_def"))
        tensorflow_operators.judge({str(node["op"]) for node in nodes if "op" in node}, seen)
    elif name not in _DATA:
        kind = "class"
        if name == "function":
            # Keras files its own functions under the module of their type.
            kind, name, module = "function", str(config), None if module == "builtins" else module
        outside = module is not None and not _KERAS.fullmatch(str(module))
        if outside and not traced:
            yield f"needs the {kind} {quoted(f'{module}.{name}')}, which is not part of Keras"
        elif name not in _known() and not traced:
            yield f"needs the custom {kind} {quoted(name)}"
        activation = settings.get("activation")
        if isinstance(activation, str) and activation not in _known() and not traced:
            yield f"needs the custom function {quoted(activation)}"
