"""Several writers at once, and writers that are killed."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from attest.core.formats.log_entries import Announcement
from attest.disk import writing
from attest.log import storage
from attest.log.reading import Log, LogTrust
from attest.log.tree import tile_name
from tests.log.builders import ReleaseLog, copied, forget, in_store, release, withdraw
from tests.support import cli, spawn


def announced(log):
    tree = Log(storage.open_storage(log.place), LogTrust(key=log.writer().key.public_key)).tree
    entries = (entry for _, entry in tree.entries(range(tree.size)))
    return [int(entry.run) for entry in entries if isinstance(entry, Announcement)]


def append_numbers(log, numbers):
    writer = log.writer()
    for run in map("{:064}".format, numbers):
        writer.append(
            lambda _, time, run=run: [Announcement(time=time, run=run, weights=(), files=run)]
        )


def test_tile_names_are_the_specifications():
    assert tile_name(0, 1234067) == "tile/0/x001/x234/067"
    assert tile_name("entries", 1000, 7) == "tile/entries/x001/000.p/7"


@pytest.mark.parametrize("store", [None, "s3"])
def test_eight_writers_lose_nothing_across_the_end_of_a_tile(ws, store, request):
    log = ReleaseLog(ws, store and in_store(request.getfixturevalue(store)))
    log.beat(245)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda first: append_numbers(log, (first, first + 8)), range(8)))
    assert sorted(announced(log)) == list(range(16))


def test_eight_processes_that_publish_one_passport_append_it_once(ws, log):
    ws.sign()
    withdraw(ws)
    command = ("publish", ws.model, "--log", log.place, "--key", log.key, "--json")
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(lambda _: spawn(*command), range(8)))
    assert sorted(len(ran.json["added"]) for ran in runs) == [0] * 7 + [2]
    assert [event["type"] for event in log.show()["events"]] == ["start", "passport", "withdrawal"]


class Killed(BaseException):
    pass


def killed_at(step, monkeypatch, *command):
    """Run a command that dies before this step, and leaves what it was writing where it lies."""
    steps = count()

    def dying(real):
        def call(*args, **options):
            if next(steps) >= step:
                raise Killed
            return real(*args, **options)

        return call

    with monkeypatch.context() as patch:
        for name in ("mkdir", "open", "replace"):
            patch.setattr(writing.Path, name, dying(getattr(writing.Path, name)))
        patch.setattr(writing.os, "fsync", dying(lambda _: None))
        patch.setattr(storage.Folder, "discard", dying(storage.Folder.discard))
        patch.setattr(writing.Path, "unlink", lambda *_: None)
        try:
            assert cli(*command).code == 0
        except Killed:
            return True
    return False


def each_kill(log, monkeypatch, *command):
    saved = shutil.copytree(log.place, log.place.with_name("saved"))
    for step in count():
        shutil.rmtree(log.place)
        shutil.copytree(saved, log.place)
        forget()
        if not killed_at(step, monkeypatch, *command):
            assert step > 15
            return
        yield


def test_a_publisher_that_is_killed_at_any_step_leaves_all_or_nothing(ws, log, monkeypatch):
    old = release(ws, "1.0")
    log.publish(old)
    log.beat(253)
    ws.sign()
    pulled, seen = copied(ws, "pulled"), set()
    withdraw(ws)
    for _ in each_kill(log, monkeypatch, "publish", ws.model, "--log", log.place, "--key", log.key):
        seen.add(tuple(log.verify(pulled).codes))
        assert log.publish()["size"] == 257
        assert log.verify(pulled).codes == ["release-withdrawn"]
    assert seen == {("not-in-log",), ("release-withdrawn",)}
    assert log.verify(old).code == 0


def test_the_next_writer_completes_a_killed_ones_claim(ws, log, monkeypatch):
    ws.sign()
    monkeypatch.setattr(
        "attest.log.writing.Writer._finish", lambda *_: (_ for _ in ()).throw(Killed)
    )
    with pytest.raises(Killed):
        log.publish()
    monkeypatch.undo()
    monkeypatch.setenv("XDG_STATE_HOME", str(ws.root / "state"))
    assert log.verify().codes == ["not-in-log"]
    log.run("refresh")
    assert log.verify().code == 0


def test_a_rotation_that_is_killed_at_any_step_can_be_run_again(ws, log, monkeypatch):
    ws.sign()
    log.publish()
    new, _ = ws.keypair("new")
    command = ("log", "rotate", log.place, "--key", log.key, "--new-key", new)
    for _ in each_kill(log, monkeypatch, *command):
        assert log.verify().code == 0
        assert cli(*command).code in (0, 3)
        log.run("refresh", key=new)
        assert log.verify().code == 0


def test_an_init_that_is_killed_at_any_step_can_be_run_again(ws, log, monkeypatch):
    for step in count():
        command = ("log", "init", ws.root / f"log-{step}", "--key", log.key)
        if not killed_at(step, monkeypatch, *command):
            break
        assert cli(*command).code == 0 or "holds a log already" in cli(*command).err
        assert cli("log", "show", command[2], "--log-key", log.pub, "--json").json["size"] == 1
    assert step > 15


def test_a_claim_that_the_key_did_not_write_is_never_signed(ws, log):
    other = ReleaseLog(ws, name="other")
    other.beat(1)
    shutil.copy(other.place / "claims/1", log.place / "claims/1")
    assert "claims/1 was not written with this key" in log.run("refresh", expect=3).out
    assert log.show()["size"] == 1


def test_a_writer_mends_a_checkpoint_that_was_put_back_and_signs_no_fork(ws, log):
    first = (log.place / "checkpoint").read_bytes()
    log.beat(3)
    (log.place / "checkpoint").write_bytes(first)
    assert log.beat(1).size == 5
    (log.place / "checkpoint").write_bytes(first)
    (log.place / "claims/1").unlink()
    assert "fewer than the 5" in log.run("refresh", expect=3).out


def test_another_key_writes_nothing(ws, log):
    ws.sign()
    ran = cli("publish", ws.model, "--log", log.place, "--key", ws.key, "--json")
    assert (ran.code, ran.codes) == (3, ["log-key-mismatch"])
    assert not (log.place / "objects").exists()


def test_a_store_without_conditional_writes_is_refused(ws, monkeypatch):
    monkeypatch.setattr(storage.Folder, "swap", lambda s, name, data, _: not s.write(name, data))
    ran = cli("log", "init", ws.root / "log", "--key", ws.key)
    assert ran.code == 2 and "ignores If-None-Match" in ran.err


def test_partial_tiles_go_once_the_full_one_is_there_and_an_old_checkpoint_still_reads(ws, log):
    log.beat(100)
    old = (log.place / "checkpoint").read_bytes()
    log.beat(200)
    assert not list(log.place.glob("tile/*/000.p/101"))
    (log.place / "checkpoint").write_bytes(old)
    assert log.show()["size"] == 101
