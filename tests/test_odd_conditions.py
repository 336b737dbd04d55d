"""Commands that are killed as they write, or meet names and outputs with unusual characters."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from attest.core.common.errors import InputError
from attest.disk.writing import write_new
from attest.instruments.reliability.rollouts import signs
from tests.support import cli, scan

ODD = "a\x9bb\u202ec"
# With no room for a byte, the first write to any file brings a signal that ends the process.
KILLED = """
import resource, signal, sys
import attest.cli.init
from attest.cli.main import main
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
main(sys.argv[1:])
"""


def test_init_that_is_killed_at_its_first_write_leaves_no_file_to_be_kept(tmp_path):
    killed = subprocess.run([sys.executable, "-B", "-c", KILLED, "init", tmp_path], check=False)
    assert killed.returncode < 0 and not list(tmp_path.glob("*.toml"))
    assert "Kept" not in cli("init", tmp_path).out and (tmp_path / "attest.toml").read_text()


@pytest.mark.parametrize("has_links", [True, False])
def test_a_new_file_never_replaces_another(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    write_new(tmp_path / "a", b"first", 0o600)
    with pytest.raises(InputError, match="exists"):
        write_new(tmp_path / "a", b"second")
    (only,) = tmp_path.iterdir()
    assert only.read_bytes() == b"first" and only.stat().st_mode & 0o777 == 0o600


def test_a_line_break_in_a_folders_name_changes_nothing_for_status(ws):
    ws.sign()
    ws.endorse("--evidence", ws.evidence(scan(producer="later")))
    shutil.copytree(ws.model, ws.root / "fleet/a\nb/model")
    ran = cli("status", ws.root / "fleet", "--key", ws.pub, "--json")
    assert ran.code == 0 and len(ran.json["releases"]) == 1, ran.text


def test_init_escapes_a_name_and_keeps_its_value(ws):
    model = ws.model.rename(ws.root / ODD)
    report = ws.write(f"{ODD}.json", json.dumps(scan()))
    assert cli("init", model, "--out", ws.root / "out", "--evidence", report).code == 0
    for file, key in (("attest.toml", "name"), ("policy.toml", "model_name")):
        text = (ws.root / "out" / file).read_text()
        assert not {*text} & {"\x9b", "\u202e"} and tomllib.loads(text)[key] == ODD


def test_a_probe_report_escapes_a_name_and_keeps_its_value(ws, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    probe = {"response": f"{ODD} é", "reference": "42", "should_pass": True, "label": ODD}
    probes, out = ws.write("p.json", json.dumps([probe])), ws.root / "r.json"
    ran = cli("probe", "tests.instruments.verifiers:exact", probes, "--out", out)
    text = out.read_text()
    assert not {*text, *ran.text} & {"\x9b", "\u202e"}
    assert "é" in text and repr(ODD) in repr(json.loads(text))


def test_an_exit_is_found_after_any_number_of_line_breaks():
    # A search that is quadratic in them would not end.
    pattern, gap = signs._PATTERNS["early-exit"], "\n" * 1_000_000
    assert pattern.search(f"{gap}  exit(0)") and not pattern.search(f"{gap}  leave(0)")
