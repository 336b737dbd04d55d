"""Checking a big file from saved hash states is plain SHA-256, whatever the states say."""

import hashlib
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attest.authentic import hashing, resumable
from attest.core.formats.manifest import HashStates, ModelFile
from attest.sources.local import Local
from tests.passport.forge import statement, swap_part

SEGMENT = 65_536
LIBRARY = resumable.load()
pytestmark = pytest.mark.skipif(LIBRARY is None, reason="this Python does not expose OpenSSL")


@given(st.binary(max_size=2000), st.lists(st.integers(1, 8), max_size=6))
def test_resuming_from_any_block_agrees_with_hashlib(data, blocks):
    view, offset, digest = memoryview(bytearray(data)), 0, resumable.Sha256(LIBRARY)
    for count in blocks:
        if offset + 64 * count <= len(data):
            digest.update(view[offset : offset + 64 * count])
            offset += 64 * count
            digest = resumable.Sha256(LIBRARY, digest.state(), offset)
    digest.update(view[offset:])
    assert digest.hexdigest() == hashlib.sha256(data).hexdigest()


def test_the_length_carries_past_32_bits():
    chunk, plain, saved = memoryview(bytearray(2**20)), hashlib.sha256(), resumable.Sha256(LIBRARY)
    for _ in range(513):
        plain.update(chunk), saved.update(chunk)
    assert resumable.Sha256(LIBRARY, saved.state(), 513 * 2**20).hexdigest() == plain.hexdigest()


def test_a_state_belongs_to_whole_blocks():
    digest = resumable.Sha256(LIBRARY)
    digest.update(memoryview(bytearray(65)))
    for misuse in (digest.state, lambda: resumable.Sha256(LIBRARY, "0" * 64, 0)):
        with pytest.raises(ValueError, match="blocks"):
            misuse()


def test_a_library_that_fails_the_self_test_is_not_used(monkeypatch):
    monkeypatch.setattr(resumable.Sha256, "state", lambda self: "0" * 64)
    assert resumable.load.__wrapped__() is None


@pytest.fixture
def big(ws, monkeypatch):
    monkeypatch.setattr("attest.models.hashed.SEGMENT_BYTES", SEGMENT)
    return ws.write("model/big.dat", bytes(4) + random.Random(0).randbytes(3 * SEGMENT + 996))


@pytest.fixture
def plain_passes(monkeypatch):
    """The files that were hashed whole, although they are longer than a segment."""
    calls, check = [], hashing.check_span

    def counting(source, span, tick):
        if SEGMENT < span.size == span.stop - span.start:
            calls.append(span.name)
        return check(source, span, tick)

    monkeypatch.setattr(hashing, "check_span", counting)
    return calls


@pytest.mark.parametrize("size", [SEGMENT + 1, 2 * SEGMENT, 2 * SEGMENT + 63, 3 * SEGMENT + 1000])
def test_a_big_file_is_checked_in_segments_under_its_plain_digest(ws, big, plain_passes, size):
    big.write_bytes(big.read_bytes()[:size])
    ws.sign()
    assert hashlib.sha256(big.read_bytes()).hexdigest() in (ws.passport / "SHA256SUMS").read_text()
    assert ws.verify("--jobs", 2).code == 0 and plain_passes == []


@pytest.mark.parametrize(
    "position", [0, SEGMENT - 1, SEGMENT, 2 * SEGMENT + 5, 3 * SEGMENT - 1, 3 * SEGMENT + 999]
)
def test_a_change_in_any_segment_is_caught_and_confirmed(ws, big, plain_passes, position):
    ws.sign()
    data = bytearray(big.read_bytes())
    data[position] ^= 1
    big.write_bytes(data)
    assert ws.verify("--jobs", 2).codes == ["file-changed"] and plain_passes == ["big.dat"]


@pytest.mark.parametrize("extra", [1, SEGMENT, -1, -SEGMENT])
def test_a_longer_or_shorter_file_is_caught(ws, big, extra):
    ws.sign()
    data = big.read_bytes()
    big.write_bytes(data + bytes(extra) if extra > 0 else data[:extra])
    assert ws.verify("--jobs", 2).codes == ["file-changed"]


@pytest.mark.parametrize(
    "change",
    [
        lambda saved: next(iter(saved["states"].values())).reverse(),
        lambda saved: next(iter(saved["states"].values())).pop(),
        lambda saved: next(iter(saved["states"].values())).append("0" * 64),
        lambda saved: saved.update(segment_bytes=0),
        lambda saved: saved.update(segment_bytes=SEGMENT + 1),
    ],
)
def test_wrong_states_neither_refuse_a_good_file_nor_pass_a_bad_one(ws, big, change):
    ws.sign()
    digest = statement(ws.passport)["predicate"]["attachments"]["hash_states"]
    swap_part(ws, "attachments", digest, change)
    assert ws.verify("--jobs", 2).code == 0
    big.write_bytes(b"X" + big.read_bytes()[1:])
    assert ws.verify("--jobs", 2).code == 3


def test_no_choice_of_states_makes_other_bytes_give_the_signed_digest(big):
    def states_of(data):
        digest, saved = resumable.Sha256(LIBRARY), []
        for start in range(0, 3 * SEGMENT, SEGMENT):
            digest.update(memoryview(bytearray(data[start : start + SEGMENT])))
            saved.append(digest.state())
        return saved

    good = big.read_bytes()
    big.write_bytes(b"X" + good[1:])
    file = ModelFile(hashlib.sha256(good).hexdigest(), len(good), "gguf")
    for switch in range(4):
        mixed = (*states_of(big.read_bytes())[:switch], *states_of(good)[switch:])
        states = HashStates(segment_bytes=SEGMENT, states={file.sha256: mixed})
        spans, source = hashing.segments("big", file, states), Local(big, "the model")
        held = [hashing.check_span(source, span, lambda count: None) for span in spans]
        assert held == [index != switch for index in range(4)]


@pytest.mark.parametrize("without", ["sign", "verify"])
def test_hashlib_is_the_fallback_on_either_side(ws, big, monkeypatch, without):
    monkeypatch.setattr(resumable, "load", lambda: None if without == "sign" else LIBRARY)
    ws.sign()
    saved = statement(ws.passport)["predicate"]["attachments"]["hash_states"]
    assert (saved is None) == (without == "sign")
    monkeypatch.setattr(resumable, "load", lambda: LIBRARY if without == "sign" else None)
    assert ws.verify("--jobs", 2).code == 0
    big.write_bytes(b"X" + big.read_bytes()[1:])
    assert ws.verify("--jobs", 2).code == 3
