"""A model or a passport gets one answer, be it in a folder, an archive or a store."""

import zipfile

import pytest

from attest import NotAuthentic
from attest.models.copies import Leeway
from attest.models.systems import check_model
from attest.passports.locating import as_passport, passport_of
from attest.passports.opening import open_unverified
from attest.sources.local import Local
from tests.passport.forge import stored
from tests.support import UNSAFE_PICKLE, cli


def files_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture(params=["folder", "store"])
def source(request):
    if request.param == "store":
        return lambda folder: stored(files_of(folder))
    return lambda folder: Local(folder, "the model")


def extent(model, leeway):
    passport = passport_of(model, None)
    return check_model(model, open_unverified(passport), passport, leeway, None, None)


def test_a_model_is_as_signed_until_a_byte_changes(ws, source):
    ws.sign()
    assert not extent(source(ws.model), Leeway()).inventory.absent
    ws.write("model/config.json", '{\n  "layers": 2\n}\n')
    with pytest.raises(NotAuthentic, match=r"config\.json differs"):
        extent(source(ws.model), Leeway())


def test_allowing_one_exclusion_does_not_allow_the_folder_that_another_hides(ws, source):
    ws.write("model/logs/state.pkl", UNSAFE_PICKLE)
    ws.sign("--exclude", "logs/", "--exclude", "*.pkl")
    hidden = extent(source(ws.model), Leeway(allow_exclusions=("*.pkl",))).hidden
    assert [(one.pattern, one.path) for one in hidden] == [("logs/", "logs/state.pkl")]
    assert not extent(source(ws.model), Leeway(allow_exclusions=("logs/",))).hidden


def test_a_passport_set_aside_in_a_passport_may_hold_nothing_else(ws, source):
    ws.sign()
    aside = "model/passport/.passport-replaced-1"
    ws.write(f"{aside}/passport.sigstore.json", "{}")
    assert open_unverified(as_passport(source(ws.passport))).passport.evidence
    ws.write(f"{aside}/model.py", "print()")
    with pytest.raises(NotAuthentic, match="no statement names it"):
        open_unverified(as_passport(source(ws.passport)))


def test_an_archive_with_endless_folders_is_not_authentic(ws):
    ws.sign()
    with zipfile.ZipFile(ws.root / "passport.zip", "w") as archive:
        for name, data in {**files_of(ws.passport), "a/" * 20_000 + "b": b""}.items():
            archive.writestr(name, data)
    assert ws.verify("--passport", ws.root / "passport.zip").codes == ["passport-changed"]


def test_status_takes_an_unknown_scheme_for_a_url_as_verify_does(ws):
    for command in ("status", "verify"):
        assert "not a store's URL" in cli(command, "gs://bucket/m", "--key", ws.pub).text


@pytest.mark.parametrize(
    ("name", "content", "is_code"),
    [("run.sh", ":", True), ("run", "#!/bin/sh\n:\n", True), ("run.log", "# step 1", False)],
)
def test_a_script_under_an_exclusion_is_code_as_it_is_when_signed(
    ws, source, name, content, is_code
):
    ws.sign("--exclude", "logs/")
    ws.write(f"model/logs/{name}", content)
    assert bool(extent(source(ws.model), Leeway()).hidden) == is_code
    assert ws.verify().codes == ["exclusion-hides-code"] * is_code
    assert ws.verify(policy='allow_exclusions = ["logs/"]').code == 0


def test_a_passport_that_has_lost_its_bundle_is_not_authentic(ws, source):
    ws.sign()
    (ws.passport / "passport.sigstore.json").unlink()
    with pytest.raises(NotAuthentic, match="has no passport"):
        extent(source(ws.model), Leeway())
