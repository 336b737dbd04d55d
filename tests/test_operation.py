"""Streams, places and signals as pipelines really provide them."""

import os
import shlex
import signal
import stat
import subprocess
import sys

import pytest

import attest
from attest.cli.main import COMMANDS, _examples, _parser
from attest.instruments import Probe, ReliabilityHarness
from attest.signing import publishing
from tests.passport.test_faults import SIGN_OFF, after_each_kill
from tests.support import ROOT, cli, command, scan, spawn

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full or mounts")
ENV = {**os.environ, "PYTHONPATH": str(ROOT)}


def line(*args):
    return shlex.join(command(*args))


def shell(script, *prefix):
    done = subprocess.run([*prefix, "sh", "-ec", script], capture_output=True, text=True, env=ENV)
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr, done.stderr
    return done


@linux
@pytest.mark.parametrize("flags", [(), ("--json",), ("--help",)])
@pytest.mark.parametrize("redirect", [">/dev/full", ">&-"])
def test_lost_output_is_one_line_and_no_denial(ws, redirect, flags):
    ws.sign()
    done = shell(f"{line('verify', ws.model, '--key', ws.pub, *flags)} {redirect}")
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1 and "standard output" in done.stderr


@linux
def test_a_refusal_keeps_its_code_when_its_output_is_lost(ws):
    ws.sign()
    ws.write("model/config.json", "{}")
    assert shell(f"{line('verify', ws.model, '--key', ws.pub)} >/dev/full").returncode == 3


@linux
@pytest.mark.parametrize("redirect", ["2>&-", "2>/dev/full", "<&- 2>&-"])
def test_without_standard_error_the_code_is_the_true_one(ws, redirect):
    ws.sign()
    done = shell(f"{line('verify', ws.model, '--key', ws.pub)} {redirect}")
    assert done.returncode == 0 and "ALLOWED" in done.stdout
    assert (
        shell(f"{line('verify', ws.root / 'absent', '--key', ws.pub)} {redirect}").returncode == 2
    )


def sign_endorse_and_sign_again(ws, out):
    sign = ["sign", ws.model, "--key", ws.key, "--no-reward-training", "--scan", "--out", out]
    verify = line("verify", ws.model, "--key", ws.pub, "--passport", out)
    endorse = line("endorse", ws.model, "--key", ws.key, "--passport", out, *SIGN_OFF)
    return "\n".join([line(*sign), endorse, verify, line(*sign, "--force"), verify])


def assert_earlier_one_is_kept_inside(ws, place):
    kept = [ws.verify("--passport", aside).json for aside in place.glob(".passport-*")]
    assert sum(len(earlier["endorsements"]) for earlier in kept) == 1
    assert ws.verify("--passport", place).json["endorsements"] == []


def test_a_passport_is_written_into_the_shells_own_folder(ws):
    place = ws.root / "here"
    place.mkdir()
    before = place.stat().st_ino
    done = shell(f"cd {place}\n{sign_endorse_and_sign_again(ws, '.')}")
    assert done.returncode == 0, done.stderr
    assert place.stat().st_ino == before
    assert_earlier_one_is_kept_inside(ws, place)
    ws.sign("--out", place, "--force")
    assert_earlier_one_is_kept_inside(ws, place)


@linux
@pytest.mark.parametrize("parent", ["rw", "ro"])
def test_a_passport_and_a_report_are_written_to_mount_points(ws, parent):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this system gives no mount namespace")
    volume, file, top = ws.root / "volume", ws.write("page.md", ""), ws.root / "top"
    (volume / "lost+found").mkdir(parents=True)
    (top / "out").mkdir(parents=True)
    ws.write("top/report.md", "")
    place = ["--passport", top / "out", "--out", top / "report.md"]
    script = f"""
        mount --bind {top} {top}; mount -o remount,bind,{parent} {top}
        mount --bind {volume} {top}/out; mount --bind {file} {top}/report.md
        {sign_endorse_and_sign_again(ws, top / "out")}
        {line("report", ws.model, "--key", ws.pub, *place)}
    """
    done = shell(script, "unshare", "-rm")
    assert done.returncode == 0, done.stderr
    assert_earlier_one_is_kept_inside(ws, volume)
    assert "ALLOWED" in file.read_text()


def test_a_folder_that_stays_in_place_loses_no_file_of_the_users(ws, monkeypatch):
    ws.sign("--out", ws.root / "here")
    notes = ws.write("here/notes.txt", "mine")
    monkeypatch.chdir(notes.parent)
    assert "notes.txt" in ws.sign("--out", ".", "--force", expect=2).err
    assert notes.read_text() == "mine"


def test_a_side_folder_in_a_passport_hides_no_other_file(ws):
    ws.sign()
    for name in (".passport-replaced-0/modeling.py", "lost+found/modeling.py"):
        hidden = ws.write(f"model/passport/{name}", "")
        assert ws.verify().code == 3
        hidden.unlink()
    assert ws.verify().code == 0


def test_an_unfinished_refill_names_the_earlier_passport(ws):
    ws.sign()
    ws.passport.rename(ws.root / "whole")
    ws.passport.mkdir()
    (ws.root / "whole").rename(ws.passport / ".passport-replaced-0")
    ran = ws.verify()
    assert ran.code == 2 and ".passport-replaced-0" in ran.out


def test_killed_while_writing_model_sig_it_leaves_no_file_to_sign(ws):
    ws.sign("--oms")
    args = ["--key", ws.key, "--force", "--oms", "--no-reward-training", "--evidence"]
    for _ in after_each_kill(ws, signal.SIGKILL, "sign", ws.model, *args, ws.evidence(scan())):
        assert ws.sign("--force", "--json").json["model"]["files"] == 2


def test_killed_between_two_renames_the_hint_names_the_earlier_passport(ws, monkeypatch):
    ws.sign("--version", "oldest"), ws.endorse(*SIGN_OFF)
    ws.sign("--version", "old", "--force"), ws.endorse(*SIGN_OFF)
    rename, seen = os.rename, []

    def watched(source, target):
        rename(source, target)
        if not ws.passport.exists():
            hint = ws.verify().json["reasons"][0]["remedy"].rpartition(" at ")[2].rstrip(".")
            seen.append(ws.verify("--passport", hint).json["release"]["version"])

    monkeypatch.setattr(publishing, "_exchange", lambda first, second: False)
    monkeypatch.setattr(os, "rename", watched)
    ws.sign("--version", "new", "--force")
    assert seen == ["old"]


def writers(ws):
    ws.sign()
    probes = ws.write("probes.jsonl", '{"response": "1", "reference": "1", "should_pass": true}')
    report = ["report", ws.model, "--key", ws.pub]
    yield "scan.json", ["scan", ws.model]
    yield "probe.json", ["probe", "operator:eq", probes, "--no-isolate"]
    for name in ("a.md", "a.html", "a.json", "a.cdx.json", "a.pdf"):
        yield name, report
    ws.write("templates/report.md.j2", "{{ report.report_id }}")
    yield "own.md", [*report, "--templates", ws.root / "templates"]


def test_output_replaces_only_its_own_kind_and_keeps_the_mode(ws):
    for name, args in writers(ws):
        out = ws.write(name, ws.key.read_bytes())
        ran = cli(*args, "--out", out)
        assert ran.code == 2 and "never replaced" in ran.err, name
        assert out.read_bytes() == ws.key.read_bytes()
        out.write_bytes(b"")
        out.chmod(0o600)
        for _ in range(2):
            assert cli(*args, "--out", out).code in (0, 1), name
        assert out.stat().st_size and stat.S_IMODE(out.stat().st_mode) == 0o600
    assert cli("scan", ws.model, "--out", ws.root / "probe.json").code == 2
    assert cli("scan", ws.model, "--out", ws.root / "a.json").code == 2


def test_a_harness_does_not_save_over_a_key(ws):
    probes = [Probe("1", "1", True)]
    report = ReliabilityHarness(isolate=False).evaluate(lambda a, b: a == b, probes)
    with pytest.raises(attest.InputError, match="never replaced"):
        report.save(ws.key)


@pytest.mark.parametrize(
    ("place", "cause"), [("loop/out.json", "symbolic links"), ("x" * 300 + ".json", "too long")]
)
def test_a_path_that_cannot_be_reached_gives_the_cause(ws, place, cause):
    ws.sign()
    (ws.root / "loop").symlink_to("loop")
    for args in (
        ["sign", ws.model, "--key", ws.key, "--out"],
        ["scan", ws.model, "--out"],
        ["report", ws.model, "--key", ws.pub, "--out"],
        ["keygen", "--out"],
        ["verify", ws.model, "--key", ws.pub, "--passport"],
        ["check"],
    ):
        ran = cli(*args, ws.root / place)
        assert ran.code == 2 and cause in ran.err, args


@linux
def test_a_deleted_working_folder_is_named_as_the_cause(ws):
    done = shell(f"cd {ws.model}; rm -r {ws.model}; {line('sign', '.', '--key', ws.key)}")
    assert done.returncode == 2 and "current folder is deleted" in done.stderr


@pytest.mark.parametrize(
    ("error", "words"), [(MemoryError(), "out of memory"), (OSError(24, "Too many"), "Too many")]
)
def test_what_the_system_refuses_is_not_called_unexpected(ws, monkeypatch, error, words):
    def refuse(args):
        raise error

    monkeypatch.setattr("attest.cli.show.run", refuse)
    ran = cli("show", ws.model)
    assert ran.code == 2 and words in ran.err


HANG_UP = """
import os, signal, sys
from attest.cli import process, show
def run(args):
    try:
        os.kill(os.getpid(), signal.SIGHUP)
    finally:
        print("unwound")
    return 0
show.run, sys.argv[1:] = run, ["show", "model"]
process.run()
"""


@linux
@pytest.mark.parametrize(("inherited", "code"), [(signal.SIG_DFL, 129), (signal.SIG_IGN, 0)])
def test_a_hang_up_unwinds_as_a_termination_does_except_under_nohup(inherited, code):
    done = subprocess.run(
        [sys.executable, "-c", HANG_UP],
        capture_output=True,
        env=ENV,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, inherited),
    )
    assert (done.returncode, done.stdout) == (code, b"unwound\n")


def test_a_report_offered_twice_keeps_both_lists_of_threats(ws):
    path = ws.evidence(scan())
    offers = "".join(
        f'[[evidence]]\npath = "{path}"\nthreats = ["{threat}"]\n'
        for threat in ("evasion", "model-poisoning")
    )
    signed = ws.sign("--release", ws.write("attest.toml", offers), "--json", evidence=[])
    assert signed.json["evidence"][0]["threats"] == ["evasion", "model-poisoning"]


def test_a_report_offered_twice_is_independent_only_if_no_offer_denies_it(ws):
    path = ws.evidence(scan())
    offers = "".join(
        f'[[evidence]]\npath = "{path}"\ntester = "{tester}"\nindependent = {said}\n'
        for tester, said in (("A", "true"), ("B", "false"))
    )
    signed = ws.sign("--release", ws.write("attest.toml", offers), "--json", evidence=[])
    (item,) = signed.json["evidence"]
    assert (item["tester"], item["independent"]) == ("A; B", False)


def test_keys_are_not_written_beside_a_folder_that_was_meant_to_hold_them(ws):
    ran = cli("keygen", "--out", f"{ws.root}/keys/")
    assert ran.code == 2 and "keys/release" in ran.err and not list(ws.root.glob("keys*"))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_examples_that_parse(name):
    examples = _examples(name).splitlines()
    assert examples and examples[0] in spawn(name, "--help").out
    for example in examples:
        assert _parser(name).parse_args(shlex.split(example)[1:]).command == name
