"""A URL may name a path in a release, and every URL that attest prints can be given back to it."""

import shlex

import pytest

from attest.sources.urls import open_remote
from tests.status.releases import Releases, zipped
from tests.stores.fixtures import contents
from tests.stores.reading import code_of, everything
from tests.support import cli, safetensors

ONE = "my model.safetensors"


@pytest.fixture
def fleet(ws):
    return Releases(ws)


def run(ws, *args):
    return cli(*args, "--key", ws.pub, "--json")


def hinted(ran):
    assert ran.code == 2, ran.text
    (url,) = shlex.split(ran.json["reasons"][0]["remedy"].partition(": ")[2])
    return url


@pytest.mark.parametrize("name", [ONE, "m"])
def test_the_hint_and_the_row_of_status_lead_to_a_model_further_down(ws, fleet, any_store, name):
    if name == ONE:
        fleet.sign(ws.write(f"fleet/{ONE}", safetensors(b"1234")))
    else:
        fleet.add(name)
        fleet.endorse(name, "--sign-off", "Risk", "--role", "Risk", "--scope", "All")
    top = any_store.upload(fleet.root)
    (row,) = fleet.status(places=[top]).json["releases"]
    urls = [f"{top}/{name}", hinted(run(ws, "pull", top, ws.root / "no")), row["location"]]
    for number, url in enumerate(urls):
        ran, target = run(ws, "verify", url), ws.root / f"pulled{number}"
        assert ran.code == 0 and ran.json["weights_checked"], ran.text
        assert ran.json["passport_digest"] == row["passport_digest"]
        assert run(ws, "pull", url, target).code == 0
        assert contents(target) == contents(fleet.root if name == ONE else fleet.root / name)
    assert fleet.status(places=urls[:1]).json["releases"] == [row]
    assert "no files at" in run(ws, "verify", f"{top}/absent").text
    if name == ONE:
        assert hinted(run(ws, "verify", top, "--passport", row["location"])) == urls[1]


def test_a_passports_url_is_no_way_around_the_weights(ws, fleet, hub):
    fleet.add("m")
    fleet.sign(ws.write(f"fleet/{ONE}", safetensors(b"1234")))
    ws.write(f"fleet/{ONE}", safetensors(b"1235"))
    ws.write("fleet/m/model.safetensors", safetensors(b"1235"))
    rows = fleet.status(places=[hub.upload(fleet.root)]).json["releases"]
    assert [run(ws, "verify", row["location"]).codes for row in rows] == [["file-changed"]] * 2


def test_a_passport_that_lies_elsewhere_is_told_from_a_model(ws, fleet, hub):
    passport = fleet.add("m")
    zipped(passport, fleet.root / "v1.zip")
    passport.rename(fleet.root / "papers")
    top = hub.upload(fleet.root)
    for row in fleet.status(places=[top]).json["releases"]:
        ran = run(ws, "verify", row["location"])
        assert ran.code == 2 and "give it to --passport" in ran.text
        assert run(ws, "verify", f"{top}/m", "--passport", row["location"]).code == 0
    assert "name the folder" in run(ws, "verify", f"{top}/m/model.safetensors").text


def test_status_shows_each_tag(fleet, oci):
    fleet.add("m")
    urls = [oci.upload(fleet.root / "m", tag) for tag in ("latest", "v1")]
    rows = fleet.status(places=[oci.root]).json["releases"]
    assert [row["location"].partition("@sha256:")[0] for row in rows] == urls
    code_of(lambda: open_remote(f"{oci.root}/{ONE}"), "TAG")


def test_only_an_empty_object_can_mark_a_folder(moto_s3):
    files = {"a/b/c": b"1", "a-empty": b"", "full_$folder$": b"1"}
    markers = dict.fromkeys(["a", "a/b", "a_$folder$", "a/b_$folder$", "d", "d/"], b"")
    assert everything(open_remote(moto_s3.upload(files | markers))) == files


def test_markers_are_passed_over_unless_they_were_signed(ws, fleet, moto_s3):
    ws.write("model/logs_$folder$", "")
    fleet.sign(ws.model)
    markers = dict.fromkeys(["passport", "passport_$folder$", "passport/records_$folder$"], b"")
    url = moto_s3.upload(contents(ws.model) | markers)
    assert run(ws, "verify", url).code == run(ws, "pull", url, ws.root / "pulled").code == 0
    assert contents(ws.root / "pulled") == contents(ws.model)
