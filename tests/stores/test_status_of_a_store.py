"""`attest status` on URLs."""

import pytest

from tests.status.releases import CLEAN, VULNERABLE, Releases, tamper, zipped


@pytest.fixture
def fleet(ws):
    return Releases(ws)


def outcomes(ran, top):
    return {row["location"].removeprefix(top): row["outcome"] for row in ran.json["releases"]}


def test_every_release_in_a_store_is_a_row(fleet, any_store):
    fleet.add("a", CLEAN)
    fleet.add("b", VULNERABLE)
    tamper(fleet.add("c"))
    for name in "abc":
        any_store.upload(fleet.root / name, name)
    unsigned = any_store.upload({"model.safetensors": b"weights"}, "d")
    ran = fleet.status("--package=six", places=[any_store.root])
    rows = [(row["outcome"], row["match"]) for row in ran.json["releases"]]
    assert sorted(rows) == [("allowed", "yes"), ("denied", "yes"), ("not-authentic", "unknown")]
    assert ran.code == 3
    assert ("no-passport" in ran.json["note_codes"]) != any_store.root.startswith("s3://")
    assert fleet.status(places=[unsigned]).code == 2


def test_a_bucket_shows_archives_and_damage_and_each_release_once(fleet, ws, moto_s3):
    passport = fleet.add("a")
    fleet.endorse("a", "--evidence", CLEAN)
    zipped(passport, fleet.root / "v1.zip")
    zipped(ws.model, fleet.root / "weights.zip")
    (fleet.add("a-unsigned") / "passport.sigstore.json").unlink()
    fleet.sign(ws.write("fleet/one.safetensors", (ws.model / "model.safetensors").read_bytes()))
    top = moto_s3.upload(fleet.root) + "/"
    expected = dict.fromkeys(["a/passport", "v1.zip", "one.safetensors.passport"], "allowed")
    ran = fleet.status("--package=six", places=[top, f"{top}a"])
    assert outcomes(ran, top) == {**expected, "a-unsigned/passport": "not-authentic"}
    named = [f"{top}{name}" for name in ("a/passport", "v1.zip", "one.safetensors")]
    assert outcomes(fleet.status(places=named), top) == expected


def test_an_odd_key_hides_no_release(fleet, moto_s3):
    fleet.add("a")
    fleet.endorse("a", "--evidence", CLEAN)
    top = moto_s3.upload(fleet.root)
    moto_s3.upload({"logs//run": b"1"})
    ran = fleet.status(places=[top])
    assert outcomes(ran, top) == {"": "error", "/a/passport": "allowed"}
    assert "no-passport" not in ran.json["note_codes"]


def test_a_store_that_fails_hides_no_other_place(fleet, moto_s3):
    fleet.add("a")
    ran = fleet.status(places=["s3://no-such-bucket/x", moto_s3.root, fleet.root])
    assert ran.code == 2
    assert [row["outcome"] for row in ran.json["releases"]] == ["allowed", "error", "error"]
