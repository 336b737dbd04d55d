"""Revisions, pages and tokens, against the stand-in."""

import pytest

from attest.sources import documents, retries
from attest.sources.urls import open_remote, releases_below
from tests.stores.reading import code_of, everything


def test_each_spelling_of_a_revision_is_pinned_to_its_commit(hub):
    main = hub.commit("acme/m", {"a": b"main"})
    draft = hub.commit("acme/m", {"a": b"draft"}, "refs/pr/7")
    for url, commit in {
        "hf://acme/m": main,
        "hf://models/acme/m/": main,
        "hf://acme/m@refs/pr/7": draft,
        "hf://acme/m@refs%2Fpr%2F7": draft,
        f"hf://acme/m@{draft}": draft,
    }.items():
        remote = open_remote(url)
        assert remote.url == f"hf://acme/m@{commit}"
        assert everything(remote) == hub.commits["acme/m", commit]


def test_a_branch_named_like_a_commit_does_not_stand_in_for_it(hub):
    hub.commit("acme/m", {"a": b"other"}, "a" * 40)
    code_of(lambda: open_remote("hf://acme/m@" + "a" * 40), "with the commit")


def test_a_path_names_a_folder_or_a_file(hub):
    url = hub.upload({"q4/m?#%.gguf": b"GGUF", "q4/m?#%.gguf.passport/p": b"p", "q40/x": b"x"})
    assert list(open_remote(url + "/q4/").files) == ["m?#%.gguf", "m?#%.gguf.passport/p"]
    remote = open_remote(url + "@main/q4/m?#%.gguf")
    assert (remote.shape, everything(remote)) == ("file", {"m?#%.gguf": b"GGUF"})
    assert everything(open_remote(remote.url + ".passport")) == {"p": b"p"}
    code_of(lambda: open_remote(url + "/q"), "no files")


def test_files_and_models_come_in_pages(hub):
    hub.page, files = 2, {f"d/{i}": b"x" for i in range(5)}
    urls = [hub.upload(files, f"m{i}") for i in range(5)]
    hub.proxy.cut(10, "cursor=2")
    assert everything(open_remote(urls[0])) == files
    assert releases_below(hub.root) == urls
    assert releases_below(urls[0]) == urls[:1]


def test_pages_stay_on_the_hub_and_come_to_an_end(hub, monkeypatch):
    url = hub.upload({"a": b"1"})
    again = {"Link": f'<http://127.0.0.1:{hub.proxy.upstream}/other?cursor=0>; rel="next"'}
    hub.proxy.fail(200, "/tree/", times=4, headers=again, body=b"[]")
    monkeypatch.setattr(documents, "PAGES", 3)
    assert code_of(lambda: open_remote(url), "3 pages") == "limit-exceeded"
    assert list(open_remote(url).files) == ["a"]
    monkeypatch.setattr(documents, "ANSWER_BYTES", 10)
    assert code_of(lambda: open_remote(url)) == "limit-exceeded"


def test_the_token_opens_a_private_model_and_does_not_follow_a_redirect(hub, monkeypatch):
    url, hub.token = hub.upload({"a": b"1"}), "hunter2"
    code_of(lambda: open_remote(url), "HF_TOKEN")
    monkeypatch.setenv("HF_TOKEN", "hunter2")
    remote, hub.token = open_remote(url), None
    elsewhere = f"http://localhost:{hub.proxy.port}/acme/model/resolve/main/a"
    hub.proxy.fail(302, headers={"Location": elsewhere})
    assert everything(remote) == {"a": b"1"}
    assert ["hunter2" in str(one.headers) for one in hub.proxy.seen("resolve")] == [True, False]


def test_the_hubs_rate_limit_window_is_waited_out(hub, monkeypatch):
    waits = []
    monkeypatch.setattr(retries, "sleep", waits.append)
    hub.proxy.fail(429, headers={"RateLimit": '"api";r=0;t=55'})
    assert open_remote(hub.upload({"a": b"1"})).files == {"a": 1}
    assert waits == [55]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"<html>Sign in to the network</html>", "not what this kind of store sends"),
        (b'[{"type": "file", "path": "a"}]', "has no size"),
        (b'[{"type": "file", "path": "../\\u001b[2J", "size": 1}]', r"'\.\./\\x1b\[2J'"),
    ],
)
def test_a_listing_that_makes_no_sense_is_refused(hub, body, words):
    hub.proxy.fail(200, "/tree/", body=body)
    code_of(lambda: open_remote(hub.upload({"a": b"1"})), words)


def test_offline_mode_is_named(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    code_of(lambda: open_remote("hf://acme/model"), "HF_HUB_OFFLINE")
    assert not hub.proxy.requests


def test_a_file_too_large_for_one_answer_is_read_in_ranges(hub, monkeypatch):
    monkeypatch.setattr("attest.sources.hub.RANGE_BYTES", 4)
    files = {"large": b"0123456789", "small": b"0123", "empty": b""}
    assert everything(open_remote(hub.upload(files))) == files
    asked = [request.headers.get("Range") for request in hub.proxy.seen("large")]
    assert asked == ["bytes=0-3", "bytes=4-7", "bytes=8-9"]
