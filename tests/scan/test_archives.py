"""Pickles in archives: torch's formats, skops, and whatever else packs them. None is loaded."""

import gzip
import io
import itertools
import json
import os
import pickle
import struct
import tarfile
import tempfile
import warnings
import zipfile
import zlib
from functools import partial
from types import SimpleNamespace

import numpy
import pytest

from attest.disk.zstandard import zstd
from attest.models import expanding
from attest.models.content_types import type_of
from attest.scanning.examining import Examination, OutOfTime
from attest.scanning.formats import allowance, streams
from tests.scan.examining import look, objections
from tests.scan.test_pickles import PLAIN, SYSTEM, saved
from tests.support import package

UNSAFE = pickle.dumps(os.system)


def zipped(*members, method=zipfile.ZIP_STORED):
    packed = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(*members, **fields):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            for field, value in {"size": len(content), **fields}.items():
                setattr(member, field, value)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


WRAPPINGS = {
    "zip": lambda data: zipped(("a.txt", data)),
    "deflated": lambda data: zipped(("a.txt", data), method=zipfile.ZIP_DEFLATED),
    "bzip2 member": lambda data: zipped(("a.txt", data), method=zipfile.ZIP_BZIP2),
    "beside torch's": lambda data: zipped(("a/data.pkl", PLAIN), ("a/readme.txt", data)),
    "first of a name": lambda data: zipped(("a/data.pkl", data), ("a/data.pkl", PLAIN)),
    "first archive": lambda data: zipped(("a/data.pkl", data)) + zipped(("a/data.pkl", PLAIN)) * 2,
    "no checksum": lambda data: zipped(("a/data.pkl", data)).replace(
        struct.pack("<I", zlib.crc32(data)), bytes(4)
    ),
    "named as a folder": lambda data: zipped(("a/", data)),
    "tar": lambda data: tarred(("a.txt", PLAIN), ("b" * 200, data)),
    "zip in tar.gz": lambda data: gzip.compress(tarred(("a.dat", zipped(("b", data))))),
    "second gzip": lambda data: gzip.compress(data[:9]) + bytes(3) + gzip.compress(data[9:]),
    "zstd": zstd.compress,
    "oldest joblib": lambda data: b"ZF" + hex(len(data)).ljust(19).encode() + zlib.compress(data),
}


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_a_pickle_is_read_in_any_wrapping(wrap):
    assert objections(look(wrap(UNSAFE), "weights.dat")) == [SYSTEM]
    assert not objections(look(wrap(PLAIN), "weights.dat"))
    assert look(wrap(PLAIN)[:-1][:1540], "weights.dat").broken


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [2, 4])
def test_torch_files_are_read_and_their_numbers_are_not(is_zip, protocol):
    torch = package("torch")
    state = {"a": torch.tensor(list(UNSAFE), dtype=torch.uint8), "b": torch.ones(3).double()}
    state["b"].note = "a tensor with attributes is rebuilt in two steps"
    options = {"_use_new_zipfile_serialization": is_zip, "pickle_protocol": protocol}
    data = saved(torch.save, state, **options)
    assert not objections(look(data, "model.pt")) and look(data[:-5], "model.pt").broken
    assert objections(look(data + UNSAFE, "model.pt"))
    assert objections(look(saved(torch.save, [state, os.system], **options), "a.dat")) == [SYSTEM]


@pytest.mark.parametrize("protocol", range(6))
def test_a_tensor_that_is_pickled_by_itself_is_read_inside(protocol):
    torch = package("torch")
    assert not objections(look(pickle.dumps([torch.ones(2), -torch.ones(999)], protocol)))

    class Nested:
        def __init__(self, data):
            self.data = data

        def __reduce__(self):
            return torch.storage._load_from_bytes, (self.data,)

    legacy = saved(torch.save, os.system, _use_new_zipfile_serialization=False)
    assert objections(look(pickle.dumps(Nested(legacy), protocol))) == [SYSTEM]
    for other in (Nested(UNSAFE), torch.storage._load_from_bytes):
        assert objections(look(pickle.dumps(other, protocol))) == ["torch.storage:_load_from_bytes"]


def test_torchs_tar_format_is_read_between_its_numbers():
    def checkpoint(views):
        one, storage = pickle.dumps(1, 2), b"\x80\x02(K\x01Vcpu\nctorch\nFloatStorage\nt."
        storages = one + storage + struct.pack("<q2f", 2, 1, 2) + views
        tensors = (
            one + b"\x80\x02(K\x02K\x01ctorch\nFloatTensor\nt." + struct.pack("<4q", 1, 2, 1, 0)
        )
        return tarred(("pickle", PLAIN), ("tensors", tensors), ("storages", storages))

    assert not objections(look(checkpoint(PLAIN), "model.pth"))
    assert objections(look(checkpoint(UNSAFE), "model.pth")) == [SYSTEM]


@pytest.mark.parametrize("record", ["CONSTANTS.pkl", ".data/extern_modules", "archive_format"])
def test_a_torch_program_is_code_and_its_pickles_are_still_read(record):
    own = b"\x80\x02c__torch__.net\nNet\n."
    seen = look(zipped(("a/data.pkl", own), (f"a/{record}", PLAIN), ("a/b.pkl", UNSAFE)), "a.pt")
    assert len(seen.code) == 1 and seen.imports == {SYSTEM}


def test_a_directory_that_only_torch_would_find_leaves_the_file_unread():
    # Counted from the start of the file, the last archive's offset leads into a tensor.
    last = zipped(("a/data.pkl", PLAIN), ("a/data/0", bytes(200)))
    before = last.index(b"PK\x01\x02") - zipped(("a/data.pkl", PLAIN), ("a/data/0", b"?")).index(
        b"?P"
    )
    first = zipped(("a/data.pkl", PLAIN), ("a/data/0", bytes(before) + b"PK\x01\x02"))
    assert "different places" in look(first + last, "a.pt").unread[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"#!/bin/sh\n" + zipped(("a", b"")), "no member"),
        (zipped(("a", b"")) + b"more", "no member"),
        (zipped(("a", PLAIN), method=zipfile.ZIP_LZMA), "method 14"),
        (tarred(("a", b"")) + UNSAFE, "after the end"),
        (tarred(("a.pkl", b""), type=tarfile.SYMTYPE, linkname="b"), "link"),
        (tarred(("a", b""), pax_headers={"a": "b" * 2**20}), "tar header"),
        (b"7z\xbc\xaf\x27\x1c" + bytes(30), "7-Zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bytes_that_nothing_read_are_said(content, words):
    assert words in look(content, "a.dat").unread[0]


def blank_checksum(header):
    """The same tar header with no checksum, and a link name that makes its bytes add up to 0."""
    header = bytearray(header)
    header[148:156] = bytes(8)
    times, rest = divmod(256 + sum(header), 128)
    header[157 : 158 + times] = b"\x80" * times + bytes([-rest % 256])
    assert tarfile.TarInfo.frombuf(bytes(header), "utf-8", "surrogateescape").chksum == 0
    return bytes(header)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.gz", gzip.compress(pickle.dumps(bytes(600_000), 4), mtime=1_798_610_792)),
        ("mask.bin", numpy.array([-0.0, 0, -0.0, *[0] * 200, 1], "<f4").tobytes()),
    ],
    ids=["gzip", "numbers"],
)
def test_a_file_that_adds_up_to_a_tar_header_by_chance_passes(name, content):
    assert not objections(look(content, name))


def test_a_tar_with_a_blank_checksum_is_still_examined():
    for members in ([("a.pkl", UNSAFE)], [("a", b""), ("b.pkl", UNSAFE)]):
        packed = tarred(*members)
        assert objections(look(blank_checksum(packed[:512]) + packed[512:], "a.dat")) == [SYSTEM]


def test_members_share_one_allowance(monkeypatch):
    monkeypatch.setattr(allowance, "EXPANDED_BYTES", 2**20)
    monkeypatch.setattr(allowance, "EXPANSION", 0)
    member = ("a.gz", gzip.compress(pickle.dumps(bytes(600_000))))
    assert not look(zipped(member), "a.zip").unread
    assert "expands" in look(zipped(member, member), "a.zip").unread[0]


def test_object_arrays_in_an_npz_are_read():
    def packed(array):
        return saved(lambda a, file: numpy.savez_compressed(file, a=a, b=numpy.arange(3)), array)

    assert not objections(look(packed(numpy.array([{}])), "a.npz"))
    assert objections(look(packed(numpy.array([os.system])), "a.npz")) == [SYSTEM]


def node(loader, name, content=None):
    module, kind = name.split(":")
    return {"__loader__": loader, "__module__": module, "__class__": kind, "content": content}


@pytest.mark.parametrize(
    ("inner", "words"),
    [
        (node("FunctionNode", "shutil:rmtree"), "shutil:rmtree"),
        (
            node("FunctionNode", "numpy:log", {"module_path": "os", "function": "system"}),
            "os:system",
        ),
        (node("MethodNode", "numpy:ndarray", {"func": "tofile"}), "numpy:ndarray.tofile"),
        (node("OperatorFuncNode", "numpy:add"), "operator:add"),
        ({"bit_generator": node("JsonNode", "builtins:str", '"test"')}, "numpy.random:test"),
        (node("ConstructorFromReduceNode", "xgboost.core:Booster"), "other than to restore"),
        ({"_response_method": node("JsonNode", "builtins:str", '"save_model"')}, "scorer"),
        (node("NewNode", "builtins:list"), "not known"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_name_in_a_skops_schema_is_listed(inner, words, encoding):
    schema = json.dumps(node("ListNode", "builtins:list", [inner]), indent=2).encode(encoding)
    (found,) = objections(look(zipped(("schema.json", schema)), "model.dat"))
    assert words in found


def test_only_a_skops_file_must_be_one():
    assert not objections(look(b'{"type": "object", // another tool\'s\n}', "schema.json"))
    assert look(b"", "model.skops").mislabelled
    assert look(zipped(("schema.json", b'{"__loader__": ')), "model.skops").broken


@pytest.fixture
def short_memory(monkeypatch):
    monkeypatch.setattr(streams, "KEPT_BYTES", 2**16)
    monkeypatch.setattr(expanding, "KEPT_BYTES", 2**16)


class Counting(io.BytesIO):
    taken = 0

    def read(self, size=-1):
        self.taken += len(data := super().read(size))
        return data


def shards(last):
    numbers = saved(lambda a, file: numpy.savez(file, a, a), numpy.random.rand(25_000))
    return tarred(*((f"{number}.npz", numbers) for number in range(8)), ("last.pkl", last))


@pytest.mark.parametrize(
    "compress", [partial(gzip.compress, compresslevel=1), zstd.compress], ids=["gzip", "zstd"]
)
def test_a_compressed_archive_is_expanded_once(short_memory, monkeypatch, compress):
    archive = shards(UNSAFE)
    monkeypatch.setattr(allowance, "EXPANDED_BYTES", int(1.1 * len(archive)))
    monkeypatch.setattr(allowance, "EXPANSION", 0)
    stream = Counting(compress(archive))
    assert objections(look(stream, "a.tar.gz")) == [SYSTEM]
    assert stream.taken < 1.1 * len(stream.getvalue())


@pytest.mark.parametrize(("last", "expected"), [(b"words", "data"), (UNSAFE, "archive")])
def test_telling_a_compressed_archives_type_takes_one_pass(last, expected):
    member = zipped(("notes.txt", b"\0" + os.urandom(100_000)))
    members = [*((f"{number}.dat", member) for number in range(20)), ("last.dat", last)]
    stream = Counting(gzip.compress(tarred(*members), 1))
    assert type_of("a.tar.gz", stream) == expected
    assert stream.taken < 1.1 * len(stream.getvalue())


def test_a_type_that_would_take_many_passes_is_left_to_a_scan(short_memory):
    member = zipped(("notes.txt", b"\0" + os.urandom(300_000)))
    stream = Counting(gzip.compress(tarred(*((f"{n}.dat", member) for n in range(9))), 1))
    assert type_of("a.tar.gz", stream) == "archive"
    assert stream.taken < 3 * len(stream.getvalue())


def test_an_archive_is_unread_if_there_is_no_room_to_expand_it(short_memory, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert "TMPDIR" in look(gzip.compress(shards(PLAIN), 1), "a.tar.gz").unread[0]
    assert not objections(look(gzip.compress(pickle.dumps(bytes(2**20))), "a.pkl.gz"))


def test_the_time_limit_holds_while_nothing_is_read_from_the_disk(monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count().__next__)
    monkeypatch.setattr("attest.scanning.examining.time", clock)
    stream = io.BytesIO(zstd.compress(pickle.dumps(bytes(2**25))))
    with pytest.raises(OutOfTime):
        Examination("a.pkl.zst", deadline=50).examine("a.pkl.zst", stream, "joblib")
