"""Keras models: the archive, HDF5, a SavedModel's metadata, and configuration as JSON."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from functools import cache
from typing import IO, Any

from attest.core.common.optional import install_hint
from attest.core.formats.manifest import suffix_of
from attest.scanning.examiner import (
    HEAD_BYTES,
    Malformed,
    Seen,
    TooLarge,
    base_name,
    known_names,
    listed,
    quoted,
    why_not,
)
from attest.scanning.formats import documents, protobuf, tensorflow_operators
from attest.scanning.formats.documents import Object
from attest.scanning.formats.settings import Setting
from attest.scanning.formats.streams import Window

_HDF5 = b"\x89HDF\r\n\x1a\n"
_SUFFIXES = (".keras", ".h5", ".hdf5")
_KEYS = re.compile(rb'"class_name"\s*:')
_METADATA: protobuf.Schema = {"Metadata": {1: ("nodes", "Node")}, "Node": {5: ("metadata", "text")}}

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


def _is_hdf5(head: bytes) -> bool:
    return any(head.startswith(_HDF5, start) for start in (0, 512, 1024, 2048))


def claims(name: str, head: bytes) -> bool:
    """Whether it is HDF5 or JSON, or has a name under which Keras saves a model."""
    named = suffix_of(name) in _SUFFIXES or base_name(name) == "keras_metadata.pb"
    return named or _is_hdf5(head) or documents.is_json(name, head)


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Judge the classes and functions that the model names, in whichever form it is saved."""
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    if _is_hdf5(head):  # Keras 2 wrote HDF5 under the name .keras too.
        _hdf5(stream, seen)
    elif documents.is_json(name, head) and suffix_of(name) not in _SUFFIXES:
        document = documents.load(name, stream, _KEYS, seen)
        if _is_model(document):
            _judge_config(document, seen)
    elif suffix_of(name) == ".pb":
        _metadata(stream, seen)
    elif head.startswith(b"PK\x03\x04"):
        _archive(stream, seen)
    else:
        what = "a Keras model" if suffix_of(name) == ".keras" else "an HDF5 file"
        seen.mislabelled.append(why_not(head, what))


def _is_model(document: object) -> bool:
    """Labels and other data have a `class_name` too, but no `config` beside it."""
    return any("class_name" in entry and "config" in entry for entry in documents.objects(document))


def without_own(document: object, settings: Iterable[Setting]) -> Iterator[Setting]:
    """The settings of a JSON document, less the names that this examiner judges."""

    @cache
    def operations() -> set[int]:
        entries = documents.objects(document)
        return {id(e.get("config")) for e in entries if e.get("class_name") in _OPERATION_LAYERS}

    for setting in settings:
        beside = setting.beside or {}
        if setting.key in ("module", "class_name", "registered_name"):
            if "class_name" in beside and "config" in beside:
                continue
        elif setting.key == "function" and id(beside) in operations():
            continue
        yield setting


def _archive(stream: IO[bytes], seen: Seen) -> None:
    """Check that it has its parts. The examiner of archives sends each member back here."""
    try:
        with zipfile.ZipFile(stream) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        seen.broken.append("is cut short or damaged")
        return
    if "config.json" not in names or not any(name.startswith("model.weights.") for name in names):
        seen.mislabelled.append("is not a Keras model: it lacks a configuration or weights")


def _metadata(stream: IO[bytes], seen: Seen) -> None:
    def fold(kind: str, node: protobuf.Message) -> None:
        for text in filter(None, node.get("metadata", ())):
            judge_config_text(text, seen, traced=True)

    try:
        protobuf.read(Window(stream), _METADATA, "Metadata", fold)
    except Malformed as error:
        seen.broken.append(str(error))
    except TooLarge as error:
        seen.unread.append(str(error))


def _hdf5(stream: IO[bytes], seen: Seen) -> None:
    try:
        import h5py
    except ImportError:
        seen.unread.append(f"is HDF5, which needs h5py. {install_hint('scan')}")
        return
    try:
        file = h5py.File(stream, "r")
    except OSError:
        seen.broken.append("is cut short or damaged")
        return
    with file:
        if outside := _outside(file):
            seen.dangers.append(("hdf5-link", f"takes data from other files: {listed(outside)}"))
        if "PYTABLES_FORMAT_VERSION" in file.attrs:
            seen.unread.append("was written by PyTables, which keeps pickles inside HDF5")
        for key in ("model_config", "training_config"):
            if key in file.attrs:
                text = file.attrs[key]
                judge_config_text(text if isinstance(text, bytes) else str(text), seen)


def _outside(file: Any) -> list[str]:
    """The entries whose data lies in another file. No such link is followed."""
    from h5py import h5d, h5l, h5o

    links: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
    outside = []
    for name, kind in links:
        if kind == h5l.TYPE_HARD and isinstance(entry := h5o.open(file.id, name), h5d.DatasetID):
            storage = entry.get_create_plist()
            if storage.get_external_count() or storage.get_layout() == h5d.VIRTUAL:
                outside.append(name)
        elif kind not in (h5l.TYPE_HARD, h5l.TYPE_SOFT):
            outside.append(name)
    return [name.decode(errors="replace") for name in outside]


def canaries() -> dict[str, bytes]:
    """A configuration with a Lambda layer."""
    return {"config.json": b'{"class_name": "Lambda", "config": {}}'}


def judge_config_text(text: str | bytes, seen: Seen, traced: bool = False) -> None:
    """Note the code that a Keras configuration, given as JSON, would need or run.

    With `traced`, custom classes are accepted, since a SavedModel holds their graphs and does not
    need their code.
    """
    try:
        _judge_config(documents.parse(text), seen, traced)
    except (ValueError, RecursionError):
        seen.unread.append("has a Keras configuration that is not valid JSON")


def _judge_config(document: object, seen: Seen, traced: bool = False) -> None:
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
        kind, known = "class", known_names("keras.txt")
        if name == "function":
            # Keras files its own functions under the module of their type.
            kind, name, module = "function", str(config), None if module == "builtins" else module
        outside = module is not None and not _KERAS.fullmatch(str(module))
        if outside and not traced:
            yield f"needs the {kind} {quoted(f'{module}.{name}')}, which is not part of Keras"
        elif name not in known and not traced:
            yield f"needs the custom {kind} {quoted(name)}"
        activation = settings.get("activation")
        if isinstance(activation, str) and activation not in known and not traced:
            yield f"needs the custom function {quoted(activation)}"
