"""Killed, out of space, or racing another writer: a whole passport always remains."""

import errno
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

from attest.signing import publishing
from tests.support import ROOT, cli, command, scan, spawn

SIGN_OFF = ("--sign-off", "Approver", "--role", "Risk", "--scope", "All")

# Runs a command once for each step that writes to the disk, in a forked child that is sent a
# signal just before that step, and keeps a copy of the model as each child left it.
KILLER = """
import os, shutil, sys
from attest.cli.main import main
import attest.cli.sign, attest.cli.endorse

number, model, *argv = sys.argv[1:]
WRITES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "fcntl.flock", "ctypes.dlsym")
shutil.copytree(model, model + ".start")
for step in range(1000):
    shutil.rmtree(model)
    shutil.copytree(model + ".start", model)
    if os.fork() == 0:
        left = step
        def hook(event, args):
            global left
            if event in WRITES or (event == "open" and ".passport-" in str(args[0])):
                left -= 1
                if left == -1:
                    os.kill(os.getpid(), int(number))
        sys.addaudithook(hook)
        status = main(argv)
        os._exit(status if left < 0 else 99 + status)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    shutil.copytree(model, f"{model}.after-{step}")
    for name in os.listdir(top := os.path.dirname(model)):
        if name.endswith("-of-model"):
            os.rename(f"{top}/{name}", f"{top}/{name}.after-{step}")
    assert status in (99, 130, -9), status
    if status == 99:
        break
"""


def after_each_kill(ws, number, *args):
    model = ws.model
    argv = [sys.executable, "-c", KILLER, int(number), model, *args]
    done = subprocess.run(list(map(str, argv)), cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    copies = list(ws.root.glob("model.after-*"))
    assert len(copies) > 8
    for ws.model in copies:
        ran = ws.verify()
        assert ran.code == 0, ran.out
        yield ran.json


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_sign_leaves_the_old_or_the_new_passport_and_loses_no_endorsement(ws, number):
    ws.sign("--version", "old")
    ws.endorse(*SIGN_OFF)
    args = ["--key", ws.key, "--force", "--version", "new", "--no-reward-training", "--evidence"]
    versions = set()
    for result in after_each_kill(ws, number, "sign", ws.model, *args, ws.evidence(scan())):
        versions.add(result["release"]["version"])
        if number == signal.SIGINT:
            assert not list(ws.model.glob(".passport-unfinished-*"))
        ws.sign("--force")
        kept = f".passport-replaced-*-of-{ws.model.name}/endorsements/*/passport.sigstore.json"
        assert len(list(ws.root.glob(kept))) == 1
        assert not list(ws.model.glob(".passport-*"))
    assert versions == {"old", "new"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_endorse_leaves_all_of_it_or_none(ws, number):
    ws.sign()
    args = ["endorse", ws.model, "--key", ws.key, "--evidence", ws.evidence(scan(files_scanned=9))]
    assert {len(result["evidence"]) for result in after_each_kill(ws, number, *args)} == {3, 4}


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("verb", ["sign", "endorse"])
def test_a_disk_that_fills_at_any_write_changes_nothing(ws, monkeypatch, verb):
    ws.sign()
    before, write = snapshot(ws.model), publishing._write
    args = [verb, ws.model, "--key", ws.key, "--evidence", ws.evidence(scan(files_scanned=9))]
    for room in itertools.count():
        writes = itertools.count()

        def filling(path, content, room=room, writes=writes):
            write(path, content)
            if next(writes) == room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(publishing, "_write", filling)
        ran = cli(*args, *["--force"] * (verb == "sign"))
        if ran.code == 0:
            break
        assert ran.code == 2 and "Free some space" in ran.err and snapshot(ws.model) == before
    assert room >= 3


def test_a_write_that_the_kernel_refuses_changes_nothing(ws):
    ws.sign()
    before = snapshot(ws.model)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    options = {"preexec_fn": limit, "env": {"PYTHONDONTWRITEBYTECODE": "1"}}
    assert spawn("sign", ws.model, "--key", ws.key, "--force", **options).code == 2
    assert snapshot(ws.model) == before


def test_without_an_atomic_exchange_a_passport_is_still_replaced_or_restored(ws, monkeypatch):
    monkeypatch.setattr(publishing, "_exchange", lambda first, second: False)
    ws.sign("--version", "1"), ws.sign("--force", "--version", "2")
    assert ws.verify().json["release"]["version"] == "2"
    assert not list(ws.model.glob(".passport-*"))
    ws.passport.rename(ws.model / ".passport-replaced-0")
    assert ".passport-replaced-0" in ws.verify().out


def test_writers_at_once_leave_one_whole_passport(ws):
    def together(*commands):
        running = [
            subprocess.Popen(
                command(*args), cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            )
            for args in commands
        ]
        for process in running:
            assert b"Unexpected" not in process.communicate()[1]
        return sorted(process.returncode for process in running)

    report = ws.evidence(scan())
    sign = ["sign", ws.model, "--key", ws.key, "--no-reward-training", "--evidence", report]
    endorse = ["endorse", ws.model, "--key", ws.key, *SIGN_OFF]
    assert together(sign, sign, sign) == [0, 2, 2]
    assert together(endorse, endorse, endorse) == [0, 0, 0]
    assert len(ws.verify().json["endorsements"]) == 3
    together(*([*sign, "--force", "--version", n] for n in range(3)), endorse)
    assert ws.verify().code == 0


def test_an_endorsement_is_not_added_to_a_passport_replaced_meanwhile(ws, monkeypatch):
    ws.sign()
    ws.sign("--out", ws.root / "newer", "--version", "2")
    locked = publishing.locked

    def replaced_first(folder):
        shutil.rmtree(ws.passport)
        (ws.root / "newer").rename(ws.passport)
        return locked(folder)

    monkeypatch.setattr(publishing, "locked", replaced_first)
    assert "was replaced" in ws.endorse(*SIGN_OFF, expect=2).err
    assert ws.verify().json["endorsements"] == []


def test_a_report_that_changes_after_it_was_read_is_not_signed(ws, monkeypatch):
    report, locked = ws.evidence(scan()), publishing.locked
    monkeypatch.setattr(publishing, "locked", lambda f: report.write_text("{}") and locked(f))
    assert "changed after" in ws.sign(evidence=[report], expect=2).err
    assert not ws.passport.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="watches /proc")
def test_ctrl_c_stops_hashing_a_file_that_would_take_an_hour(ws):
    huge = ws.write("model/huge.gguf", b"GGUF")
    os.truncate(huge, 4 * 2**40)
    process = subprocess.Popen(
        command("sign", ws.model, "--key", ws.key),
        cwd=ROOT,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        while process.poll() is None and len(os.listdir(f"/proc/{process.pid}/task")) < 2:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[1] == b"Interrupted.\n"
    finally:
        process.kill()
        huge.unlink()
    assert process.returncode == 130 and not ws.passport.exists()
