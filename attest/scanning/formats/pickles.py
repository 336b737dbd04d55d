"""Files that are pickles with no archive around them: plain, joblib, NumPy and legacy torch."""

import ast
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from math import prod
from typing import IO

from attest.core.evidence.kinds.model_scan.imports import is_dangerous
from attest.core.inventory.names import type_from_name
from attest.models.pickles import could_start_pickle, is_pickle
from attest.scanning.examiner import HEAD_BYTES, Seen, Unreadable, note
from attest.scanning.formats.allowance import Allowance, allowance
from attest.scanning.formats.opcodes import CutShort, Invalid, Reader
from attest.scanning.formats.streams import is_packed
from attest.scanning.formats.unpickling import Name, Unpickler, Walk, add_import

UNSAFE = b"\x80\x02cos\nsystem\n."
_NUMPY = b"\x93NUMPY"
_LONGEST_NUMPY_HEADER = 2**17
# The first pickle of a legacy torch file, which is this number in any protocol from 2 on.
_TORCH = re.compile(rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19\.", re.DOTALL)
_STORAGE_BYTES = {
    **dict.fromkeys(["Half", "BFloat16", "Short"], 2),
    **dict.fromkeys(["Float", "Int", "QInt32"], 4),
    **dict.fromkeys(["Double", "Long", "ComplexFloat"], 8),
    "ComplexDouble": 16,
}


def _has_pickle_name(name: str) -> bool:
    return type_from_name(name) in ("pickle", "torch", "joblib", "numpy")


def claims(name: str, head: bytes) -> bool:
    """Whether its name or its first bytes suggest a pickle or a NumPy array."""
    return _has_pickle_name(name) or head.startswith(_NUMPY) or could_start_pickle(head)


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Follow every pickle in the file, and note what it would import and call."""
    with allowance(stream, seen) as left, _failures(seen):
        head = stream.read(HEAD_BYTES)
        stream.seek(0)
        if head.startswith(_NUMPY):
            _arrays(_walk(stream, seen, left, as_joblib=False))
        elif is_pickle(stream) or (_has_pickle_name(name) and re.match(rb"\x80[\x02-\x09]", head)):
            _pickles(stream, seen, left)
        elif _has_pickle_name(name) and not is_packed(head):
            _pickle_by_name_only(stream, head, seen, left)


def canaries() -> dict[str, bytes]:
    """An import of os.system: alone, after a joblib array, and in a NumPy array of objects."""
    header = b"{'descr': '|O', 'fortran_order': False, 'shape': (1,)}\n"
    array = (
        b"\x80\x02cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81}(U\x05shapeK\x01\x85U\x05dtype"
        b"cnumpy\ndtype\nU\x02u1\x89\x88\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tbub"
    )
    return {
        "canary.pkl": UNSAFE,
        "canary.joblib": array + b"\xff" + UNSAFE[2:],
        "canary.npy": _NUMPY + b"\x01\x00" + len(header).to_bytes(2, "little") + header + UNSAFE,
    }


@contextmanager
def _failures(seen: Seen) -> Iterator[None]:
    try:
        yield
    except CutShort:
        note(seen.broken, "is cut short")
    except Invalid:
        note(seen.broken, "has a pickle that cannot be parsed")


def _walk(
    stream: IO[bytes], seen: Seen, left: Allowance, *, as_joblib: bool = True, depth: int = 0
) -> Walk:
    def nested(start: bytes) -> bool:
        """A storage that was pickled by itself is a legacy torch file, whose pickles come first."""
        if depth > 2 or not _TORCH.match(start):
            return False
        with suppress(Invalid):
            _torch_pickles(_walk(io.BytesIO(start), seen, left, as_joblib=False, depth=depth + 1))
            return True
        return False

    stream.seek(0)
    return Walk(Reader(stream), seen, left, nested, as_joblib)


def _pickle_by_name_only(stream: IO[bytes], head: bytes, seen: Seen, left: Allowance) -> None:
    """Examine a file that only its name calls a pickle, as it may still be unpickled."""
    if head[4:8] == b"PTMF":
        seen.code.append("is a TorchScript program")
    elif not head.strip():
        seen.mislabelled.append("is empty")
    elif head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        seen.mislabelled.append("is a web page")
    elif head.startswith(b"version https://git-lfs"):
        seen.mislabelled.append("is a Git LFS pointer")
    else:
        try:
            _pickles(stream, seen, left)
        except Invalid:
            # Other frameworks use these suffixes for formats of their own.
            notes = seen.unread if b"\0" in head else seen.mislabelled
            notes.append("is not a whole pickle, array or archive")


def _pickles(stream: IO[bytes], seen: Seen, left: Allowance) -> None:
    walk, shares_memo = _walk(stream, seen, left), False
    try:
        if _TORCH.match(walk.reader.peek(32)):
            _torch_pickles(walk)
            walk.reader.skip(sum(8 + n * _item_bytes(kind) for kind, n in walk.storages.values()))
        else:
            Unpickler(walk).load()
        while _has_more(walk.reader):
            later = Unpickler(walk)
            try:
                later.load()
            except Invalid:
                raise Unreadable("has bytes after its last whole pickle") from None
            finally:
                shares_memo |= later.names_from_stack
    finally:
        if walk.forks or shares_memo:
            _as_one_plain_unpickler(stream, seen, left, again=shares_memo and not walk.forks)


def _as_one_plain_unpickler(stream: IO[bytes], seen: Seen, left: Allowance, *, again: bool) -> None:
    """Follow the file as a plain unpickler would, and add what only that would import.

    It reads joblib's arrays as opcodes, and keeps its memo from one pickle to the next.
    """
    other = Seen(seen.inner)
    unpickler = Unpickler(replace(_walk(stream, other, left, as_joblib=False), is_misreading=True))
    try:
        with suppress(Invalid):
            unpickler.load()
            while again:
                unpickler.load()
    finally:
        # In an ordinary file, this reading pairs a known name with the wrong module and then
        # fails. Such an import is ignored unless it is dangerous.
        known = {name.partition(":")[2] for name in seen.imports}
        for name in other.imports:
            if is_dangerous(name) or name.partition(":")[2] not in known:
                add_import(seen, name)
        seen.dangers += [danger for danger in other.dangers if danger not in seen.dangers]
        for text in other.unread:
            note(seen.unread, text)


def _has_more(reader: Reader) -> bool:
    """Whether anything follows but a line end or some zeros, on which no loader acts."""
    rest = reader.peek(1)
    if rest in b"\0\r\n":
        rest = reader.peek(HEAD_BYTES)
    return len(rest) == HEAD_BYTES or bool(rest.strip(b"\0\r\n"))


def _torch_pickles(walk: Walk) -> None:
    for _ in ("magic", "version", "system", "object", "keys"):
        Unpickler(walk).load()


def _item_bytes(storage: Name) -> int:
    return _STORAGE_BYTES.get(storage.text.partition(":")[2].removesuffix("Storage"), 1)


def examine_torch_tar_member(name: str, stream: IO[bytes], seen: Seen) -> None:
    """`storages` or `tensors` in torch's first format: a count, then pickles among numbers."""
    with allowance(stream, seen) as left, _failures(seen):
        walk = _walk(stream, seen, left, as_joblib=False)
        reader, count = walk.reader, Unpickler(walk).load()
        if not isinstance(count, int):
            raise Invalid
        for _ in range(count):
            match name, Unpickler(walk).load():
                case "storages", (_, _, Name() as kind) if kind.text.startswith("torch"):
                    reader.skip(reader.number(8) * _item_bytes(kind))
                case "tensors", _:
                    reader.skip(4 + 16 * reader.number(4) + 8)
                case _:
                    raise Invalid
        while _has_more(reader):
            Unpickler(walk).load()


def _arrays(walk: Walk) -> None:
    """Follow each array in the file. `numpy.save` may have been called on it several times."""
    reader = walk.reader
    while _has_more(reader):
        if reader.peek(len(_NUMPY)) != _NUMPY:
            raise Unreadable("has bytes after its last array")
        length = reader.number(2 if reader.take(8)[6] == 1 else 4)
        if length > _LONGEST_NUMPY_HEADER:
            raise Unreadable(f"has an array header of more than {_LONGEST_NUMPY_HEADER:,} bytes")
        walk.left.spend(opcodes=length)
        if (size := _array_bytes(reader.take(length))) is None:
            Unpickler(walk).load()
        else:
            reader.skip(size)


def _array_bytes(header: bytes) -> int | None:
    """None if the array holds Python objects, and is therefore a pickle."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # Python 2 wrote long numbers with an L.
            fields = ast.literal_eval(re.sub(r"(?<=\d)L(?=[,)])", "", header.decode("latin-1")))
        return _field_bytes(fields["descr"], fields["shape"])
    except (ValueError, TypeError, LookupError, SyntaxError, RecursionError, MemoryError):
        raise Unreadable("has an array header that is not understood") from None


def _field_bytes(kind: object, shape: tuple[int, ...] = ()) -> int | None:
    if not all(type(length) is int and 0 <= length < 2**63 for length in shape):
        raise ValueError(shape)
    if isinstance(kind, list):
        sizes = [_field_bytes(*field[1:]) for field in kind]
        return None if None in sizes else sum(filter(None, sizes)) * prod(shape)
    if re.fullmatch(r"\|O[48]?", str(kind)):
        return None
    if not (found := re.fullmatch(r"[<>|=]?([biufcmMSUV])([0-9]+)(\[\w+\])?", str(kind))):
        raise ValueError(kind)
    return int(found[2]) * (4 if found[1] == "U" else 1) * prod(shape)
