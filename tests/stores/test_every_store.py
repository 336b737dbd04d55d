"""What holds for each store, against its real server."""

import random
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.sources import retries
from attest.sources.urls import is_url, open_remote, releases_below
from tests.stores.reading import BIG, MIB, code_of, everything, weights_path
from tests.support import ROOT

ORDINARY = {
    "config.json": b"{}",
    "empty": b"",
    "weights.bin": BIG,
    "passport/passport.sigstore.json": b"bundle",
    "deep/er/é ü+&=.txt": b"accents",
    "deep/.hidden": b"dot",
    "notes.gz": b"\x1f\x8b not gzip",
}


def test_a_release_reads_back_whole_in_ranges_and_from_threads(any_store):
    remote = open_remote(any_store.upload(ORDINARY))
    assert list(remote.files.items()) == sorted((n, len(d)) for n, d in ORDINARY.items())
    assert everything(remote) == everything(open_remote(remote.url)) == ORDINARY
    assert "passport.sigstore.json" in remote.below("passport").files
    assert everything(remote.below("passport")) == {"passport.sigstore.json": b"bundle"}

    def part(start):
        with remote.open("weights.bin", start, start + 500_000) as stream:
            return stream.read()

    with ThreadPoolExecutor(4) as pool:
        assert b"".join(pool.map(part, range(0, len(BIG) + 500_000, 500_000))) == BIG
    with remote.open("weights.bin") as stream:
        for place in (len(BIG) - 3, 5, 20_000, 2 * MIB):
            stream.seek(place)
            assert stream.read(9) == BIG[place : place + 9]
        assert stream.seek(0, 2) == len(BIG)
        assert stream.read() == b""


def test_a_cut_connection_resumes_where_it_was(any_store):
    remote, path = open_remote(any_store.upload(ORDINARY)), weights_path(any_store)
    any_store.proxy.cut(300_000, path, times=retries.ATTEMPTS + 2)
    assert remote.open("weights.bin").read() == BIG
    assert len(any_store.proxy.seen(path)) >= retries.ATTEMPTS + 3
    assert any_store.proxy.sent(path) <= len(BIG) + 1  # MLflow is asked for a byte afterwards.


def test_a_server_that_ignores_ranges_is_still_read_rightly(any_store):
    remote = open_remote(any_store.upload({"a": b"", "weights.bin": BIG}))
    if remote.url.startswith("s3"):
        whole = {"ETag": any_store.etag("model/weights.bin")}  # Range is under the signature.
        any_store.proxy.fail(200, "weights.bin", headers=whole, body=BIG)
    any_store.proxy.dropped_headers.add("range")
    assert remote.open("weights.bin", MIB + 1, 2 * MIB + 7).read() == BIG[MIB + 1 : 2 * MIB + 7]


def test_429_and_503_are_tried_again_and_an_outage_is_exit_2(any_store, monkeypatch):
    url, proxy, waits = any_store.upload({"weights.bin": BIG}), any_store.proxy, []
    proxy.fail(429, times=2)
    proxy.fail(503, times=2)
    remote = open_remote(url)
    proxy.fail(429, headers={"Retry-After": "7"})
    proxy.fail(503, headers={"Retry-After": "86400"})
    monkeypatch.setattr(retries, "sleep", waits.append)
    assert remote.open("weights.bin").read() == BIG
    assert waits == [7, retries.LONGEST_WAIT]

    proxy.fail(503, times=10**6)
    before, stream = len(proxy.requests), remote.open("weights.bin")
    assert code_of(stream.read, "HTTP 503") == "store-unavailable"
    assert len(proxy.requests) - before == retries.ATTEMPTS
    assert code_of(stream.read) == "store-unavailable"  # A failure is never the file's end.
    assert code_of(lambda: open_remote(url), "HTTP 503") == "store-unavailable"
    assert code_of(lambda: releases_below(any_store.root)) == "store-unavailable"


def test_a_connection_that_never_brings_a_byte_is_an_outage(any_store):
    remote = open_remote(any_store.upload({"weights.bin": BIG}))
    any_store.proxy.cut(0, times=10**6)
    assert code_of(remote.open("weights.bin").read) == "store-unavailable"


def test_a_release_replaced_mid_read_is_never_spliced(any_store):
    other = {"weights.bin": random.Random(2).randbytes(len(BIG))}
    remote = open_remote(any_store.upload({"weights.bin": BIG}))
    replace = getattr(any_store, "overwrite", any_store.upload)
    any_store.proxy.cut(MIB + 5, then=lambda: replace(other))
    if remote.url.startswith(("hf", "oci")):  # A commit and a digest keep the old bytes.
        assert remote.open("weights.bin").read() == BIG
        assert everything(open_remote(remote.url)) == {"weights.bin": BIG}
    else:
        assert code_of(remote.open("weights.bin").read, "weights.bin") == "store-changed"
        assert code_of(remote.open("weights.bin", 5).read) == "store-changed"


def test_what_a_server_says_of_a_refusal_is_not_repeated(any_store):
    url = any_store.upload({"weights.bin": b"w"})
    any_store.proxy.fail(403, times=10, body=b"Authorization: hunter2")
    with pytest.raises(InputError, match="access is denied") as caught:
        open_remote(url)
    assert "hunter2" not in str(caught.value)
    assert caught.value.__suppress_context__


def test_a_missing_release_and_a_long_listing_are_refused(any_store, monkeypatch):
    url = any_store.upload({"a": b"1", "b": b"2", "c": b"3"})
    assert code_of(lambda: open_remote(url + "9"), "not there|no files") == "bad-input"
    monkeypatch.setattr(limits, "MODEL_FILES", 2)
    assert code_of(lambda: open_remote(url)) == "limit-exceeded"


def test_a_file_longer_than_listed_never_passes_for_its_first_part(hub):
    remote = open_remote(hub.upload({"weights.bin": b"good", "empty": b""}))
    for files in hub.commits.values():
        files.update({"weights.bin": b"good and evil", "empty": b"evil"})
    for dropped in ("nothing", "content-length"):
        hub.proxy.dropped_headers.add(dropped)
        for name in remote.files:
            assert code_of(lambda name=name: remote.open(name).read(4)) == "store-changed"
    assert code_of(remote.open("weights.bin", 2).read) == "store-changed"


@pytest.mark.parametrize("span", [{}, {"Content-Range": "bytes 3-3/4"}])
def test_another_range_than_the_one_asked_for_is_not_taken(hub, span):
    remote = open_remote(hub.upload({"weights.bin": b"good"}))
    hub.proxy.fail(206, headers=span, body=b"d")
    assert remote.open("weights.bin", 2).read() == b"od"


@pytest.mark.parametrize(
    "url",
    [
        "s3://me:hunter2@bucket/model",
        "hf://me:hunter2@acme/model",
        "oci://me:hunter2@localhost/model:v1",
        "models://me:hunter2@databricks/model/1",
        "hf://datasets/acme/hunter2",
        "hf://../hunter2",
        "oci://localhost/../hunter2",
        "models:/hunter2",
        "s3://",
    ],
)
def test_a_malformed_url_is_refused_without_being_repeated(store_env, url):
    with pytest.raises(InputError, match="cannot be understood") as caught:
        open_remote(url)
    assert "hunter2" not in str(caught.value)


def test_a_path_is_no_url(tmp_path):
    assert all(map(is_url, ["hf://a/b", "s3://a", "models:/a/1", "oci://a/b"]))
    assert not any(map(is_url, ["model", "./s3://a", "models/a", tmp_path, None]))


def test_clients_load_only_when_used_and_a_missing_one_names_the_extra():
    program = """
import sys
from attest.sources.urls import InputError, open_remote
clients = {"boto3", "huggingface_hub", "mlflow", "oras", "requests", "ssl"}
assert not clients & set(sys.modules)
sys.modules.update(dict.fromkeys(clients - {"ssl"}))
for url in ("hf://a/b", "s3://a/b", "models:/a/1", "oci://localhost/b"):
    try:
        open_remote(url)
    except InputError as error:
        print(error.reasons[0].code, "[stores]" in str(error))
"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert ran.stdout == "missing-dependency True\n" * 4, ran.stderr


@pytest.mark.parametrize("url", ["s3://b/m", "models:/m/1", "oci://localhost:{}/m", "hf://a/m"])
@pytest.mark.parametrize("listens", [False, True])
def test_a_server_that_is_down_or_silent_is_an_outage(hub, monkeypatch, url, listens):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        port = dead.getsockname()[1]
        if listens:
            dead.listen(32)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{port}")
        monkeypatch.setattr("attest.sources.retries.ATTEMPTS", 2)
        for store in ("s3", "oci", "hub"):
            monkeypatch.setattr(f"attest.sources.{store}.TIMEOUT", 0.05)
        cause = "it did not answer in time" if listens else "the connection was refused"
        words = f"^Cannot read {url.format(port)} after 2 tries: {cause}. Check"
        assert code_of(lambda: open_remote(url.format(port)), words) == "store-unavailable"
