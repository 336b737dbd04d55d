"""A file counts as read only if all of it was, and it held still. No folder is skipped lightly."""

import hashlib
import os
import random
from pathlib import Path

import pytest

from attest.authentic import hashing
from attest.authentic.bundle import parse_bundle
from attest.core.common.base import sha256
from attest.core.common.errors import NotAuthentic
from attest.core.formats.manifest import ModelFile
from attest.signing.bundles import write_bundle
from attest.sources.local import Local
from tests.support import UNSAFE_PICKLE, cli

LARGE = random.Random(0).randbytes(2 * hashing.CHUNK_BYTES + 5)


def is_as_signed(path, signed, tick=lambda count: None):
    span = hashing.Span.whole("a", ModelFile(sha256(signed), len(signed), "data"))
    return hashing.check_span(Local(path.parent, "the model"), span._replace(name=path.name), tick)


def test_a_file_of_several_chunks_and_a_part_has_its_plain_digest(ws):
    assert is_as_signed(ws.write("a", LARGE), LARGE)
    assert not is_as_signed(ws.write("a", LARGE[:-1] + b"?"), LARGE)


@pytest.mark.parametrize("mode", ["ab", "r+b", "wb"], ids=["grown", "rewritten", "cut"])
def test_a_write_during_the_read_is_an_error(ws, mode):
    path = ws.write("a", LARGE)
    os.utime(path, (0, 0))

    def meddle(count):
        with path.open(mode) as stream:
            stream.write(b"x")

    with pytest.raises(hashing.Changed):
        is_as_signed(path, LARGE, meddle)


def test_a_file_that_holds_more_than_its_stated_size_is_not_as_signed():
    if not os.path.exists("/proc/version"):
        pytest.skip("needs a file whose size is given as 0")
    assert not is_as_signed(Path("/proc/version"), b"")


def test_a_device_in_a_files_place_is_an_error(ws):
    ws.write("model/empty", "")
    ws.sign()
    (ws.model / "empty").unlink()
    (ws.model / "empty").symlink_to(os.devnull)
    assert ws.verify().codes == ["file-added"]


def test_a_short_read_is_not_taken_for_the_end_of_a_file(ws, monkeypatch):
    path, read = ws.write("a", b"signed, and more"), os.read
    monkeypatch.setattr(os, "read", lambda descriptor, size: read(descriptor, min(size, 6)))
    assert not is_as_signed(path, b"signed")


def test_a_part_of_a_file_is_hashed_to_the_byte(ws):
    digest, size = hashlib.sha256(), hashing.CHUNK_BYTES + 3
    with ws.write("a", LARGE).open("rb") as stream:
        hashing.feed(digest, stream, size, "a", lambda count: None)
    assert digest.hexdigest() == sha256(LARGE[:size])


def test_one_file_of_a_signed_folder_is_not_the_model(ws):
    (ws.model / "config.json").unlink()
    ws.sign()
    alone = ws.model / "model.safetensors"
    ran = cli("verify", alone, "--passport", ws.passport, "--key", ws.pub, "--json")
    assert ran.codes == ["model-shape"]


@pytest.mark.parametrize(
    "name", ["sub/.passport-replaced-0/SHA256SUMS", "sub/passport/SHA256SUMS", "other/SHA256SUMS"]
)
def test_a_passport_shaped_folder_is_left_out_only_in_its_own_place(ws, name):
    ws.sign()
    ws.write(f"model/{name}", "added")
    assert ws.verify().codes == ["file-added"]


@pytest.mark.parametrize("patterns", [["logs", "other"], ["other", "logs"]])
def test_allowing_one_exclusion_does_not_allow_another(ws, patterns):
    ws.write("model/logs/a.pkl", UNSAFE_PICKLE)
    ws.write("model/other/deep/a.pkl", UNSAFE_PICKLE)
    ws.sign(*(f"--exclude={pattern}" for pattern in patterns))
    assert ws.verify(policy='allow_exclusions = ["logs"]').codes == ["exclusion-hides-code"]


def test_another_spelling_of_the_same_base64_is_a_change():
    bundle = write_bundle(b"a", b"signature", "hint")
    assert parse_bundle(bundle, "bundle").payload == b"a"
    with pytest.raises(NotAuthentic, match="not base64"):
        parse_bundle(bundle.replace(b"YQ==", b"YR=="), "bundle")
