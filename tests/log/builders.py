"""A log beside a workspace, and the commands that are run on it."""

import os
import shutil
from copy import copy
from datetime import UTC, datetime, timedelta

from attest.core.formats.log_entries import Heartbeat
from attest.log.storage import open_storage
from attest.log.writing import Writer
from attest.operations.clock import now
from attest.signing import key_file
from tests.support import cli, safetensors, scan


def later(**span):
    return (datetime.now(UTC) + timedelta(**span)).isoformat()


def release(ws, folder, *flags, weights=None, evidence=(), name="tiny", **options):
    """Sign another model in the workspace. `folder` is its version too."""
    other = copy(ws)
    other.model, other.passport = ws.root / folder, ws.root / folder / "passport"
    other._count = 100 * len(os.listdir(ws.root))
    ws.write(f"{folder}/model.safetensors", safetensors((weights or folder).encode()))
    ws.write(f"{folder}/config.json", "{}")
    named = ("--no-reward-training", "--name", name, "--version", folder)
    other.sign(*named, *flags, evidence=[scan(producer=folder), *evidence], **options)
    return other


def copied(ws, folder):
    """The workspace with its model copied elsewhere, as a pull leaves it."""
    other = copy(ws)
    other.model = shutil.copytree(ws.model, ws.root / folder)
    other.passport = other.model / "passport"
    return other


def withdraw(ws, reason="It repeats training data", key=None):
    ran = cli("withdraw", ws.model, "--key", key or ws.key, "--reason", reason)
    assert ran.code == 0, ran.text
    return ran


def in_store(s3):
    """A place for a log. The store's proxy only reads, so this goes around it."""
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{s3.proxy.upstream}"
    return f"{s3.root}/log"


def forget():
    """Become a verifier that has seen no log."""
    shutil.rmtree(os.environ["XDG_STATE_HOME"], ignore_errors=True)


class ReleaseLog:
    def __init__(self, ws, place=None, *flags, kind="ed25519", name="log"):
        self.ws, self.place = ws, place or ws.root / name
        self.key, self.pub, _ = key_file.generate(ws.root / name, kind=kind)
        self.started = self.run("init", *flags)

    @property
    def flags(self):
        return "--log", self.place, "--log-key", self.pub

    def run(self, action, *flags, key=None, expect=0):
        ran = cli("log", action, self.place, "--key", key or self.key, *flags)
        assert ran.code == expect, ran.text
        return ran

    def publish(self, what=None, expect=0):
        what = getattr(what or self.ws, "model", what)
        ran = cli("publish", what, "--log", self.place, "--key", self.key, "--json")
        assert ran.code == expect, ran.text
        return ran.json

    def verify(self, ws=None, *flags, policy=None):
        return (ws or self.ws).verify(*self.flags, *flags, policy=policy)

    def show(self, *flags):
        ran = cli("log", "show", self.place, *flags, "--log-key", self.pub, "--json")
        assert ran.code == 0, ran.text
        return ran.json

    def writer(self, clock=now):
        return Writer(open_storage(self.place), key_file.open_key(self.key, None), clock)

    def beat(self, count, clock=now):
        return self.writer(clock).append(lambda _, time: [Heartbeat(time=time)] * count)
