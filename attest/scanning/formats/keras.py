"""Keras models: the archive, HDF5, a SavedModel's metadata, and configuration as JSON."""

import re
import zipfile
from typing import IO, Any

from attest.core.common.optional import install_hint
from attest.scanning.examiner import HEAD_BYTES, Seen
from attest.scanning.formats import documents, keras_config, protobuf
from attest.scanning.formats.messages import base_name, instead, listed, suffix
from attest.scanning.formats.window import Malformed, TooLarge, Window

_HDF5 = b"\x89HDF\r\n\x1a\n"
_KEYS = re.compile(rb'"class_name"\s*:')
_METADATA: protobuf.Schema = {"Metadata": {1: ("nodes", "Node")}, "Node": {5: ("metadata", "text")}}


def _is_hdf5(head: bytes) -> bool:
    return any(head.startswith(_HDF5, start) for start in (0, 512, 1024, 2048))


def claims(name: str, head: bytes) -> bool:
    named = suffix(name) in (".keras", ".h5", ".hdf5", ".json")
    return named or base_name(name) == "keras_metadata.pb" or _is_hdf5(head)


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    head = stream.read(HEAD_BYTES)
    stream.seek(0)
    if _is_hdf5(head):  # Keras 2 wrote HDF5 under the name .keras too.
        _hdf5(stream, seen)
    elif suffix(name) == ".json":
        document = documents.load(name, stream, _KEYS, seen)
        if _is_model(document):
            keras_config.judge(document, seen)
    elif suffix(name) == ".pb":
        _metadata(stream, seen)
    elif head.startswith(b"PK\x03\x04"):
        _archive(stream, seen)
    else:
        what = "a Keras model" if suffix(name) == ".keras" else "an HDF5 file"
        seen.mislabelled.append(instead(head, what))


def _is_model(document: object) -> bool:
    """Labels and other data have a `class_name` too, but no `config` beside it."""
    return any("class_name" in entry and "config" in entry for entry in documents.objects(document))


def _archive(stream: IO[bytes], seen: Seen) -> None:
    """Its members come back here one by one, from the examiner of archives."""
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
            keras_config.judge_text(text, seen, traced=True)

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
                keras_config.judge_text(text if isinstance(text, bytes) else str(text), seen)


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
    return {"config.json": b'{"class_name": "Lambda", "config": {}}'}
