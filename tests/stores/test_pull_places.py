"""Pulling into a folder that cannot be replaced, such as the volume that a model server mounts."""

import errno
import os
from pathlib import Path

import pytest

import attest
from tests.stores.fixtures import contents
from tests.stores.test_pull import pull, traces, verify_pulled
from tests.stores.test_verify_urls import signed
from tests.support import finding, reliability, reward, scan


@pytest.fixture
def volume(ws, monkeypatch):
    """A folder whose edge no rename may cross, as with any mount."""
    folder, rename = ws.root / "pulled", os.rename
    folder.mkdir()

    def within_a_mount(old, new):
        if (folder in Path(old).parents) != (folder in Path(new).parents) or Path(new) == folder:
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        rename(old, new)

    monkeypatch.setattr(os, "rename", within_a_mount)
    return folder


def test_an_empty_volume_is_filled_once(ws, hub, volume):
    signed(ws)
    (volume / "lost+found").mkdir()
    url = hub.upload(ws.model)
    assert pull(ws, url).code == 0 and traces(ws) == ["pulled"]
    assert contents(volume) == contents(ws.model) and verify_pulled(ws).code == 0
    assert not list(volume.glob(".*"))
    assert pull(ws, url).code == 0 and len(hub.proxy.seen("model.safetensors")) == 1


def test_the_current_folder_is_filled(ws, hub, monkeypatch):
    signed(ws)
    (ws.root / "here").mkdir()
    monkeypatch.chdir(ws.root / "here")
    attest.pull(hub.upload(ws.model), ".", key=ws.pub)
    assert contents(Path()) == contents(ws.model)


def test_a_volume_stays_empty_unless_the_model_is_allowed_and_authentic(ws, hub, volume):
    signed(ws, evidence=[reward(), reliability(), scan(findings=[finding()])])
    assert pull(ws, hub.upload(ws.model)).code == 1
    signed(ws, "--force")
    weights = ws.model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"?")
    assert pull(ws, hub.upload(ws.model), "--stage", "development").code == 3
    assert not os.listdir(volume)


@pytest.mark.parametrize("name", ["notes.txt", "lost+found/#12"])
def test_a_volume_that_holds_anything_is_left_alone(ws, hub, volume, name):
    signed(ws)
    ws.write(f"pulled/{name}", "mine")
    assert "never replaced" in pull(ws, hub.upload(ws.model)).text
    assert contents(volume) == {name: b"mine"}


def test_a_pull_that_stops_while_it_fills_a_volume_is_taken_up_again(ws, hub, volume, monkeypatch):
    signed(ws)
    url, rename = hub.upload(ws.model), os.rename

    def stop_at_the_passport(old, new):
        if Path(new) == volume / "passport":
            raise KeyboardInterrupt
        rename(old, new)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "rename", stop_at_the_passport)
        attest.pull(url, volume, key=ws.pub)
    assert (volume / "model.safetensors").exists() and not (volume / "passport").exists()
    assert pull(ws, url).code == 0 and contents(volume) == contents(ws.model)
    assert len(hub.proxy.seen("model.safetensors")) == 1


def test_a_read_only_disk_is_named_with_a_fix_that_pull_has(ws, hub, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    signed(ws)
    url = hub.upload(ws.model)
    monkeypatch.setattr(os, "mkdir", refuse)
    ran = pull(ws, url)
    assert ran.code == 2 and "pulled: Read-only file system" in ran.text and "--out" not in ran.text
