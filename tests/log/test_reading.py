"""A log that is edited, shortened, forked, stale or out of reach, and one that is in order."""

import gzip
import os
import shutil
from datetime import timedelta
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from attest.core.formats.log_entries import Heartbeat, Rotation
from attest.log.notes import Note, rotation_text
from attest.log.writing import Writer
from attest.operations.clock import now
from attest.signing import key_file
from tests.log.builders import ReleaseLog, copied, forget, later, withdraw
from tests.stores.proxy import serving
from tests.support import cli, reserve_port


@pytest.fixture
def published(ws, log):
    ws.sign()
    log.publish()
    return log


@pytest.fixture
def rolled_back(ws, published):
    """The log as it was before a withdrawal. Returns a copy of the model that lacks that."""
    log, pulled = published, copied(ws, "pulled")
    before = shutil.copytree(log.place, ws.root / "before")
    withdraw(ws)
    log.publish()
    log.run("cosign", "--log-key", log.pub, key=ws.keypair("auditor")[0])
    assert log.verify(pulled).code == 1
    shutil.copy(log.place / "checkpoint", ws.root / "pinned")
    shutil.copytree(log.place / "cosigned", before / "cosigned")
    shutil.rmtree(log.place)
    before.rename(log.place)
    for written in Path(os.environ["XDG_STATE_HOME"]).rglob("*.written"):
        written.unlink()
    return pulled


def outcome(ran):
    return ran.code, ran.codes


@pytest.mark.parametrize("kind", ["ed25519", "p256"])
def test_an_ordinary_release_gets_through(ws, kind):
    log = ReleaseLog(ws, None, "--origin", "example.com/models", kind=kind)
    assert "`attest log refresh` every 24 hours" in log.started.out
    ws.sign()
    assert log.verify().codes == ["not-in-log"]
    assert log.verify(None, "--stage", "dev").code == 0
    assert len(log.publish()["added"]) == 1 == len(log.publish()["already"])
    ran = log.verify()
    assert (ran.code, ran.json["log"]["position"], ran.json["log"]["size"]) == (0, 1, 2)
    shown = cli("verify", ws.model, "--key", ws.pub, *log.flags).out
    assert "entry 1 of example.com/models" in shown


def test_the_policy_can_name_the_log_from_its_own_folder(ws, published):
    policy = '[log]\nurl = "log"\nkey = "log.pub"\n'
    assert ws.verify(policy=policy).json["log"]["position"] == 1
    assert "log-passed-over" in ws.verify("--log", "none", policy=policy).json["note_codes"]
    for flags in (("--log", published.place), ("--log-key", published.pub)):
        assert ws.verify(*flags).code == 2
    assert ws.verify(policy="[log]\n").code == 2


@pytest.mark.parametrize("seen_before", [False, True])
def test_an_edit_to_any_file_that_is_read_is_exit_3(ws, published, seen_before):
    withdraw(ws)
    published.publish()
    names = ["checkpoint", "tile/0/000.p/3", "tile/entries/000.p/3"]
    names += [f"objects/{name}" for name in os.listdir(published.place / "objects")]
    pulled = copied(ws, "pulled")
    shutil.rmtree(pulled.passport / "endorsements")
    for name in names:
        if "objects" in name and b"endorsements" not in (published.place / name).read_bytes():
            continue
        good = (path := published.place / name).read_bytes()
        assert published.verify(pulled).code == 1
        flipped = [
            good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in (0, 30, len(good) - 9)
        ]
        for bad in (*flipped, good[:-1], good + b"\0", good + good, b"", None):
            path.unlink(missing_ok=True)
            if bad is not None:
                path.write_bytes(bad)
            if not seen_before:
                forget()
            expected = 2 if (name, bad) == ("checkpoint", None) else 3
            assert published.verify(pulled, "--stage", "dev").code == expected, (name, bad)
        path.write_bytes(good)


@pytest.mark.parametrize("name", ["tile/0/001", "tile/entries/001", "tile/1/000.p/2"])
def test_a_first_reader_checks_full_tiles_too(published, name):
    published.beat(600)
    data = (published.place / name).read_bytes()
    (published.place / name).write_bytes(data[:40] + bytes([data[40] ^ 1]) + data[41:])
    assert outcome(published.verify()) == (3, ["log-changed"])


@pytest.mark.parametrize("grown", [0, 1, 5])
@pytest.mark.parametrize("policy", [None, 'log.pin = "pinned"', 'log.cosigners = ["auditor.pub"]'])
def test_a_shortened_or_forked_log_is_caught_by_memory_a_pin_or_a_cosigner(
    log, rolled_back, grown, policy
):
    if grown:
        log.beat(grown)
    if policy:
        forget()
    assert outcome(log.verify(rolled_back, policy=policy)) == (3, ["log-forked"])


def test_a_first_reader_with_no_pin_and_no_cosigner_cannot_know(log, rolled_back):
    forget()
    assert log.verify(rolled_back).code == 0


def test_a_cosigner_refuses_a_fork_even_on_a_new_machine(ws, log, rolled_back):
    log.beat(3)
    forget()
    ran = log.run("cosign", "--log-key", log.pub, key=ws.root / "auditor.key", expect=3)
    assert "what this key last cosigned" in ran.out


def test_a_mirror_is_held_to_what_was_seen_elsewhere(ws, log, rolled_back):
    log.place = log.place.rename(ws.root / "mirror")
    assert outcome(log.verify(rolled_back)) == (3, ["log-forked"])


def test_a_log_that_is_started_anew_in_its_place_is_a_fork_until_it_is_forgotten(published):
    assert published.verify().code == 0
    shutil.rmtree(published.place)
    published.run("init")
    published.publish()
    (reason,) = published.verify().json["reasons"]
    assert reason["code"] == "log-forked"
    os.unlink(reason["remedy"].rpartition(" delete ")[2].removesuffix("."))
    assert published.verify().code == 0


def test_a_cosigner_must_have_seen_the_passport_lately(ws, log):
    auditor, policy = ws.keypair("auditor")[0], 'log.cosigners = ["auditor.pub"]'
    ws.sign()
    assert outcome(log.verify(policy=policy)) == (3, ["log-not-cosigned"])
    log.run("cosign", "--log-key", log.pub, key=auditor)
    log.publish()
    assert outcome(log.verify(policy=policy)) == (1, ["not-in-log"])
    log.run("cosign", "--log-key", log.pub, key=auditor)
    assert log.verify(policy=policy).code == 0

    # Bad news needs no cosignature.
    withdraw(elsewhere := copied(ws, "elsewhere"))
    log.publish(elsewhere)
    assert log.verify(policy=policy).codes == ["release-withdrawn"]

    (file,) = (log.place / "cosigned").iterdir()
    file.write_bytes(file.read_bytes().replace(b"\n2\n", b"\n3\n"))
    assert outcome(log.verify(policy=policy)) == (3, ["log-not-cosigned"])


def test_a_fresh_log_with_an_old_cosignature_is_stale(ws, published, monkeypatch):
    published.run("cosign", "--log-key", published.pub, key=ws.keypair("auditor")[0])
    monkeypatch.setattr("attest.operations.history.now", then := lambda: now() + timedelta(days=8))
    published.beat(1, then)
    flags = None, "--at", later(days=8)
    assert published.verify(*flags).code == 0
    ran = published.verify(*flags, policy='log.cosigners = ["auditor.pub"]')
    assert outcome(ran) == (2, ["log-stale"]) and "last cosigned" in ran.out


def test_the_logs_own_key_is_no_second_party(published):
    published.run("cosign", "--log-key", published.pub, expect=2)


def test_a_stale_log_is_exit_2_until_it_is_refreshed(ws, published):
    published.beat(1, lambda: now() - timedelta(days=8))
    assert outcome(published.verify(None, "--stage", "dev")) == (2, ["log-stale"])
    assert published.verify(policy="log.max_age_hours = 200").code == 0
    published.run("refresh")
    assert published.verify().code == 0
    assert published.verify(None, "--at", later(hours=3), policy="log.max_age_hours = 2").code == 2


def test_a_postdated_entry_does_not_keep_a_log_fresh(published):
    published.beat(1, lambda: now() + timedelta(days=900))
    assert outcome(published.verify()) == (2, ["log-stale"])
    published.run("refresh")
    assert published.verify().code == 0


def test_another_key_is_exit_3(ws, published):
    ran = ws.verify("--log", published.place, "--log-key", ws.pub)
    assert outcome(ran) == (3, ["log-key-mismatch"])


def test_rotation_is_followed_from_either_key_and_ends_the_old_one(ws, published):
    log, (new, new_pub) = published, ws.keypair("new")
    assert log.verify().code == 0
    log.run("rotate", "--new-key", new)
    log.run("refresh", expect=3)
    for log.pub in (ws.root / "log.pub", new_pub):
        assert log.verify().code == 0
        forget()
        assert log.verify().code == 0

    # Whoever has the old key goes on regardless.
    tree = Writer(log.writer().storage, key_file.open_key(new, None), now).head().tree
    after, files = tree.grown([Heartbeat(time=now()).model_dump_json().encode()])
    old = log.writer().key
    note = Note(after.text).signed(
        after.origin, old.public_key, old.sign_message(after.text.encode())
    )
    for name, data in {**files, "checkpoint": note.encode()}.items():
        tree.storage.write(name, data)
    for log.pub in (ws.root / "log.pub", new_pub):
        assert outcome(log.verify()) == (3, ["log-key-mismatch"])


def test_a_stranger_cannot_hand_their_log_to_our_key(ws, published):
    theirs = ReleaseLog(ws, name="theirs")
    theirs.publish()
    writer, ours = theirs.writer(), published.writer().key.public_key

    def rotation(tree, time):
        text, key = rotation_text(tree.checkpoint, ours), writer.key
        note = Note(text).signed(
            tree.checkpoint.origin, key.public_key, key.sign_message(text.encode())
        )
        keys = {"previous": theirs.pub.read_text(), "key": published.pub.read_text()}
        return [Rotation(time=time, note=note.encode().decode(), **keys)]

    writer.append(rotation)
    assert outcome(ws.verify("--log", theirs.place, "--log-key", published.pub)) == (
        3,
        ["log-changed"],
    )
    theirs.run("refresh", key=published.key, expect=3)


@pytest.mark.parametrize("entry", [{"type": "recall"}, {"type": "heartbeat", "until": 1}])
def test_an_entry_from_a_later_release_is_not_passed_over(published, entry):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("attest.log.writing.parse_entry", lambda *_: None)
        published.writer().append(lambda _, time: [{"time": time.isoformat(), **entry}])
    assert outcome(published.verify()) == (2, ["passport-too-new"])


def test_a_damaged_index_is_made_again_and_a_damaged_memory_is_named(ws, published):
    pulled = copied(ws, "pulled")
    withdraw(ws)
    published.publish()
    assert published.verify(pulled).code == 1
    state = Path(os.environ["XDG_STATE_HOME"])
    (index,) = state.rglob("*.index")
    for data in (b"", b"nonsense" * 999, index.read_bytes()[:5000]):
        index.write_bytes(data)
        assert published.verify(pulled).code == 1
    (seen := next(state.rglob("*.seen"))).write_text("")
    ran = published.verify(pulled)
    assert ran.code == 2 and seen.name in ran.out


def test_a_verifier_that_cannot_write_says_so(ws, published, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(ws.key / "not-a-folder"))
    ran = published.verify()
    assert ran.code == 0 and "log-not-remembered" in ran.json["note_codes"]
    published.run("cosign", "--log-key", published.pub, key=ws.key, expect=2)


class Static(BaseHTTPRequestHandler):
    """Serves a folder, with the habit that the path opens with."""

    def do_GET(self):
        habit, _, name = self.path[1:].partition("/")
        path = self.server.owner / name
        data = path.read_bytes() if path.is_file() else b"<html>Not found</html>"
        data = b"<html>Sign in</html>" if habit == "portal" else data
        self.send_response(403 if habit == "closed" else 200 if path.is_file() else 404)
        if habit == "gzip":
            self.send_header("Content-Encoding", "gzip")
            data = gzip.compress(data)
        self.send_header("Content-Length", str(len(data) + (habit == "cut")))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("habit", "code"), [("plain", 0), ("gzip", 0), ("portal", 2), ("closed", 2), ("cut", 2)]
)
def test_a_log_behind_a_web_server(published, store_env, habit, code):
    published.beat(300)
    with serving(Static, published.place) as port:
        published.place = f"http://127.0.0.1:{port}/{habit}/"
        assert published.verify().code == code
        published.run("refresh", expect=2)


def test_a_log_that_is_out_of_reach_is_exit_2(ws, published, store_env):
    places = ["nowhere", f"https://127.0.0.1:{reserve_port()}/log", "hf://acme/log", ""]
    for published.place in (*places, "https://me:hunter2@127.0.0.1/log"):
        ran = published.verify(None, "--stage", "dev")
        assert ran.code == 2 and "hunter2" not in ran.text
