"""Listing what a pickle imports. Unsafe ones hold an inert reference, and none is ever loaded."""

import collections
import io
import os
import pickle
import pickletools

import numpy
import pytest

from attest.core.evidence.kinds.model_scan.imports import is_dangerous
from attest.scanning.formats import allowance, unpickling
from tests.scan.examining import EXAMINERS, faults, look, objections
from tests.support import package

SYSTEM = f"{os.system.__module__}:system"
PLAIN = pickle.dumps({"weights": [1.0, 2.0]})
PROTOCOLS = range(6)


def text(value):
    return b"\x8c" + bytes([len(value)]) + value.encode()


def saved(save, thing, **options):
    save(thing, file := io.BytesIO(), **options)
    return file.getvalue()


def arrays():
    records = numpy.zeros(3, [("a", "i4"), ("b", "U3", (2,))])
    kinds = [numpy.arange(70_000.0), records, numpy.array(["c", "os"]), numpy.zeros((0, 2))]
    kinds += [numpy.array([{"a": 1}, None]), numpy.zeros(2, "M8[ns]"), numpy.zeros(1, "i4,O")]
    return [*kinds, numpy.array(1, ">i2"), numpy.frombuffer(b"cos\nsystem\n.", "u1")]


@pytest.mark.parametrize("examiner", EXAMINERS)
def test_every_canary_is_caught(examiner):
    assert all(
        look(data, name).imports >= {"os:system"} for name, data in examiner.canaries().items()
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("name", ["model.pkl", "notes.txt"])
def test_every_protocol_is_read_under_any_name(protocol, name):
    ordinary = [
        arrays(),
        {1},
        "é" * 300,
        2**80,
        -1.5,
        bytearray(b"a"),
        collections.OrderedDict(a=1),
    ]
    ordinary.append((ordinary,))
    seen = look(pickle.dumps(ordinary, protocol), name)
    assert "collections:OrderedDict" in seen.imports and not objections(seen)
    assert objections(look(pickle.dumps([ordinary, os.system], protocol), name)) == [SYSTEM]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (b"c__builtin__\neval\n.", "builtins:eval"),
        (b"\x80\x03c__builtin__\nset\n.", "__builtin__:set"),
        (b"(ios\nsystem\n.", "os:system"),
        (b"S'o\\x73'\nV\\u0073ystem\n\x93.", "os:system"),
        (b"\x80\x04" + text("sklearn") + text("os.getcwd") + b"\x93.", "sklearn:os.getcwd"),
        (b"Vos\np7\n0Vsystem\n\x940g7\0x\ng1\n\x93.", "os:system"),
        (b"Vos\n(Vcollections\n1Vsystem\n2(00\x93.", "os:system"),
        (b"cos\nsystem\n\xff", "os:system"),
        (PLAIN + b"cos\nsystem\n.", "os:system"),
        (b"c\x1b[0m\nx\n.", "\\x1b[0m:x"),
    ],
)
def test_a_name_is_listed_however_it_is_spelled(data, name):
    assert look(data).imports == {name}


def test_a_memo_may_be_fresh_for_each_pickle_or_carried_on():
    def remembered(module, name):
        return b"\x80\x04" + text(module) + b"\x94" + text(name) + b"\x94"

    fetch = b"h\x00h\x01\x93."
    innocent, unsafe = remembered("collections", "deque"), remembered("os", "system")
    assert "os:system" in look(innocent + b"." + unsafe + fetch).imports
    assert "os:system" in look(unsafe + b"." + innocent + fetch).imports
    assert not objections(look(b"".join(map(pickle.dumps, [{"a": "b"}, *arrays()]))))


@pytest.mark.parametrize(
    ("data", "kind", "words"),
    [
        (b"cbuiltins\nstr\n(Vos\ntRVsystem\n\x93.", "dangers", "computes"),
        (b"\x80\x02\x82\x01.", "unread", "extension code"),
        (b"\x80\x04\x95\x02" + bytes(7) + text("abc") + b".", "unread", "frame"),
        (b"\x80\x04\x95\x04" + bytes(7) + b"N.N.", "unread", "frame"),
        (b"\x80\x06N.", "unread", "protocol 6"),
        (b"\x0a\x00\x12", "unread", "not a whole pickle"),
        (b"c" + b"a" * 300 + b"\nb\n.", "unread", "could not be followed"),
        (PLAIN + b"\xff\xfe", "unread", "after its last"),
        (PLAIN[:-9], "broken", "cut short"),
        (b"\x80\x04\x8e" + b"\xff" * 600, "broken", "cut short"),
        (b"\x80\x02R.", "broken", "cannot be parsed"),
        (b"", "mislabelled", "empty"),
        (b"\n<!DOCTYPE html>", "mislabelled", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "mislabelled", "LFS"),
        (b"Not Found", "mislabelled", "not a whole pickle"),
        (b"cargparse\nNamespace\nN}Va\nNs\x86b.", "code", "alters"),
        (b"cfunctools\npartial\n(cbuiltins\nint\ntR)R.", "code", "calls an object"),
        (b"cxgboost.core\nBooster\n(NNVpath\ntR.", "code", "other than to restore"),
        (b"cfunctools\npartial\n(cxgboost.core\nBooster\ntR.", "code", "other than to restore"),
        (b"ctorch._tensor\n_rebuild_from_type_v2\n(cbuiltins\nint\n2)NtR.", "code", "other than"),
        (b"\x80\x02cxgboost.core\nBooster\n2)\x81.", "code", "other than to restore"),
        (b"\x80\x02cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81}b.", "unread", "joblib array"),
        (b"\x80\x02cjoblib.numpy_pickle\nNumpyArrayWrapper\n)R}b.", "code", "other than"),
    ],
)
def test_what_cannot_be_vouched_for_is_said(data, kind, words):
    assert words in str(getattr(look(data), kind))


def test_a_scorer_may_only_predict():
    scorer = b"\x80\x02csklearn.metrics._scorer\n_Scorer\n)\x81}V_response_method\nV%b\nsb."
    assert not objections(look(scorer % b"predict"))
    assert "scorer" in look(scorer % b"save_model").code[0]
    listed = scorer.replace(b"V%b\n", b"]q\x00Vpredict\na")
    assert not objections(look(listed))
    assert "scorer" in look(listed[:-1] + b"h\x00Vsave_model\na.").code[0]


@pytest.mark.parametrize("content", [b"cat\ndog\ncow\n", b"(a list)\n", b"Inf\n", b"x^2 + y^2\n"])
def test_text_is_no_pickle(content):
    assert not objections(look(content, "labels.txt"))


def test_a_line_end_may_follow():
    assert not objections(look(PLAIN + b"\r\n"))


@pytest.mark.parametrize("compress", [0, "zlib", "gzip", "bz2", "lzma", "xz", "lz4"])
def test_joblib_is_read_past_its_arrays(compress):
    dump = package("joblib").dump
    if compress == "lz4":
        package("lz4")
    options = {"compress": compress and (compress, 1)}
    ordinary = saved(dump, {"labels": arrays()}, **options)
    assert not objections(look(ordinary, "model.joblib"))
    assert look(ordinary[: len(ordinary) // 2], "model.joblib").broken
    for unsafe in ([*arrays(), os.system], numpy.array([os.system])):
        assert objections(look(saved(dump, unsafe, **options), "weights.dat")) == [SYSTEM]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_joblib_is_read_in_every_protocol(protocol):
    data = saved(package("joblib").dump, [*arrays()[::-1], os.system], protocol=protocol)
    assert objections(look(data)) == [SYSTEM]


def test_what_joblib_takes_for_an_array_pickle_takes_for_opcodes():
    canary = EXAMINERS[0].canaries()["canary.joblib"]
    start = canary[: canary.index(b"ub\xff") + 2].replace(b"K\x01\x85", b"K\x0c\x85")
    assert objections(look(start + b"cos\nsystem\n." + b".")) == ["os:system"]


def test_the_numbers_of_an_older_joblib_file_are_not_taken_for_imports():
    # Before joblib 1.2 no padding came first, so an array may begin like any opcode.
    canary = EXAMINERS[0].canaries()["canary.joblib"]
    start = canary[: canary.index(b"ub\xff") + 2].replace(b"K\x01\x85", b"M\x00\x04\x85")
    for first in range(256):
        numbers = numpy.array([first, *range(255)], "<i4").tobytes()
        assert not objections(look(start + numbers + b".")), first


def test_numpy_files_are_read_array_by_array():
    row = b"".join(saved(lambda a, file: numpy.save(file, a), array) for array in arrays())
    assert not objections(look(row, "a.npy"))
    unsafe = saved(lambda a, file: numpy.save(file, a), numpy.array([os.system]))
    assert objections(look(row + unsafe, "a.dat")) == [SYSTEM]
    assert look(row[:-1], "a.npy").broken and look(row + PLAIN, "a.npy").unread
    assert look(unsafe.replace(b"'|O'", b"'O' "), "a.npy").unread


def test_a_long_pickle_is_followed_with_a_short_memory(monkeypatch):
    monkeypatch.setattr(unpickling, "_RECENT", 64)
    words = [f"word{number}" for number in range(1000)]
    data = saved(
        package("joblib").dump, [arrays(), words, tuple(words), arrays(), collections.deque()]
    )
    assert not objections(look(data))
    filler = b"".join(text(word) + b"\x940" for word in words)
    assert look(b"\x80\x04" + text("os") + b"\x940" + filler + b"h\x00Vsystem\n\x93.").unread


def test_limits_leave_a_file_unread(monkeypatch):
    many = b"".join(b"ca\nb%d\n" % number for number in range(unpickling.MOST_IMPORTS + 1))
    assert "5,000 names" in look(many + b".").unread[0]
    monkeypatch.setattr(allowance, "MOST_OPCODES", 100)
    assert "100 pickle opcodes" in look(PLAIN * 20).unread[0]


@pytest.mark.parametrize("protocol", [4, 5])
def test_large_arrays_are_stepped_over(protocol):
    class Counting(io.BytesIO):
        taken = 0

        def read(self, size=-1):
            self.taken += len(data := super().read(size))
            return data

    large = [numpy.zeros(2**19), os.system]
    for save in (pickle.dump, package("joblib").dump):
        stream = Counting(saved(save, large, protocol=protocol))
        assert SYSTEM in look(stream).imports and stream.taken < 20_000


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_picklescan_lists_the_same_names(protocol):
    scanner = package("picklescan.scanner")
    things = [
        *arrays(),
        os.system,
        eval,
        collections.Counter("a"),
        [os.getcwd, os.getpid],
        range(2),
    ]
    for thing in (*things, things):
        data = pickle.dumps(thing, protocol, fix_imports=False)
        for form in (data, pickletools.optimize(data)):
            theirs = scanner.scan_pickle_bytes(io.BytesIO(form), "a.pkl").globals
            seen = look(form)
            assert seen.imports == {f"{one.module}:{one.name}" for one in theirs}
            assert not faults(seen)
            dangerous = {f"{g.module}:{g.name}" for g in theirs if g.safety.value == "dangerous"}
            assert all(map(is_dangerous, dangerous))
