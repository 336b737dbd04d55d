"""Keys, pages and permissions. Odd keys are on moto, since SeaweedFS tidies them."""

import pytest

from attest.sources.urls import open_remote, releases_below
from tests.stores.reading import BIG, code_of, everything

BUNDLE = "passport.sigstore.json"


@pytest.mark.parametrize("server", ["s3", "moto_s3"])
def test_every_page_is_listed_and_no_neighbour(request, server, monkeypatch):
    store = request.getfixturevalue(server)
    monkeypatch.setattr("attest.sources.s3.PAGE", 3)
    files = {f"d{i % 3}/f {i}": b"%d" % i for i in range(10)}
    url = store.upload(files)
    store.upload({"x": b"x"}, "model-2")
    store.proxy.fail(503, "continuation-token")
    assert everything(open_remote(url)) == everything(open_remote(url + "/")) == files
    assert len(store.proxy.seen("continuation-token")) >= 7
    monkeypatch.setattr("attest.sources.s3.PAGES", 2)
    assert code_of(lambda: open_remote(url), "2 pages") == "limit-exceeded"


def test_odd_names_are_kept_and_the_markers_of_folders_are_not_files(moto_s3):
    files = dict.fromkeys(["a%2Fb", "a+b c", "what?#", "a\tb", "..a", "e\u0301", "é"], b"x")
    moto_s3.client.put_object(Bucket=moto_s3.bucket, Key=f"{moto_s3.prefix}/model")
    assert everything(open_remote(moto_s3.upload({**files, "": b"", "sub/": b""}))) == files


@pytest.mark.parametrize("name", ["../up", "a//b", "/top", "./a", "a\\b", "C:x", "sub/", "ok/in"])
def test_a_name_that_no_folder_could_hold_stops_the_listing(moto_s3, name):
    url = moto_s3.upload({"ok": b"1", name: b"2"})
    assert code_of(lambda: open_remote(url), " lists ") == "bad-input"


def test_one_object_is_a_file_unless_a_folder_has_its_name(moto_s3):
    url = moto_s3.upload({"m.gguf": b"GGUF", f"m.gguf.passport/{BUNDLE}": b"b"}) + "/m.gguf"
    remote = open_remote(url)
    assert (remote.shape, everything(remote)) == ("file", {"m.gguf": b"GGUF"})
    assert "passport.sigstore.json" in open_remote(remote.url + ".passport").files
    assert releases_below(url) == [url]
    moto_s3.upload({"m.gguf/m.gguf": b"other"})
    code_of(lambda: open_remote(url), "both an object and a folder")
    assert everything(open_remote(url + "/")) == {"m.gguf": b"other"}


def test_a_grant_of_one_prefix_or_one_object_is_enough(moto_s3):
    url = moto_s3.upload({"a": b"1"})
    moto_s3.proxy.fail(403, f"models/{moto_s3.prefix}/model")
    assert everything(open_remote(url)) == {"a": b"1"}
    moto_s3.proxy.fail(403, "list-type")
    assert everything(open_remote(url + "/a")) == {"a": b"1"}


def test_an_object_replaced_since_the_listing_is_noticed_though_if_match_is_ignored(moto_s3):
    remote = open_remote(moto_s3.upload({"weights.bin": BIG}))
    moto_s3.upload({"weights.bin": BIG[::-1]})
    moto_s3.proxy.dropped_headers.add("if-match")
    assert code_of(remote.open("weights.bin").read) == "store-changed"


def test_passport_folders_are_found_at_any_depth(moto_s3, monkeypatch):
    folders = ["a/passport/", "b/v 1/passport/", "c.gguf.passport/"]
    files = {folder + BUNDLE: b"b" for folder in folders}
    url = moto_s3.upload({**files, "a//odd": b"x", "d/not-" + BUNDLE: b"x"})
    assert releases_below(url) == [f"{url}/{folder}" for folder in folders]
    assert releases_below(url + "/d") == []
    monkeypatch.setattr("attest.sources.s3.RELEASES", 2)
    assert code_of(lambda: releases_below(url)) == "limit-exceeded"


def test_wrong_credentials_are_denied_and_none_are_anonymous(s3, monkeypatch):
    url = s3.upload({"a": b"1"})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    code_of(lambda: open_remote(url), "access is denied")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    code_of(lambda: open_remote(url), "access is denied")
    assert "Authorization" not in s3.proxy.requests[-1].headers
    monkeypatch.setenv("AWS_PROFILE", "absent")
    code_of(lambda: open_remote(url), "ProfileNotFound")
