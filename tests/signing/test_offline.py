"""`verify` in a process of its own, where any use of the network or any write is fatal."""

import json
import os
import subprocess
import sys

from tests.signing.bundles import sign_as
from tests.signing.test_conformance import IDENTITY, ISSUER
from tests.support import ROOT, shared

GUARDED = """
import os, sys

NETWORK = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")

def guard(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    # With azure-identity installed, importing sigstore runs `uname` and discards its errors.
    if (writes and args[0] != os.devnull) or event in (*NETWORK, "os.mkdir"):
        print("forbidden:", event, args, file=sys.stderr, flush=True)
        os._exit(99)

sys.addaudithook(guard)
from attest.cli.main import main
status = main(sys.argv[1:])
print(*sys.modules, file=sys.stderr)
sys.exit(status)
"""


def guarded(tmp_path, *args):
    home = tmp_path / "home"
    home.mkdir(exist_ok=True)
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    env |= dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "TMPDIR"], str(home))
    command = [sys.executable, "-B", "-c", GUARDED, *map(str, args), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env=env, cwd=home)
    assert not any(home.iterdir())
    return done


def test_the_guard_stops_a_command_that_uses_the_network(ws, tsa):
    done = guarded(ws.root, "sign", ws.model, "--key", ws.key, "--tsa", tsa.url)
    assert done.returncode == 99 and "socket." in done.stderr and not tsa.calls


def test_key_mode_loads_nothing_heavy_even_for_a_timestamped_passport(ws, tsa):
    ws.sign("--tsa", tsa.url)
    done = guarded(ws.root, "verify", ws.model, "--key", ws.pub)
    assert done.returncode == 0, done.stderr
    heavy = {"sigstore", "cryptography.x509", "requests", "urllib3", "nacl", "rfc3161_client"}
    loaded = set(done.stderr.split())
    assert "attest.authentic.public_keys" in loaded and not heavy & loaded


def test_a_timestamp_is_checked_offline(ws, tsa):
    ws.sign("--tsa", tsa.url)
    done = guarded(ws.root, "verify", ws.model, "--key", ws.pub, "--tsa-root", tsa.root)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["time"]["proven"]


def test_a_keyless_passport_is_checked_offline_and_shown_without_sigstore(ws, sigstore):
    sign_as(ws, *sigstore.signing())
    done = guarded(ws.root, "verify", ws.model, *sigstore.trusting())
    assert done.returncode == 0, done.stderr
    shown = guarded(ws.root, "show", ws.model)
    assert shown.returncode == 0 and "sigstore" not in shown.stderr.split()


def test_the_built_in_public_root_needs_no_network_and_no_cache(tmp_path):
    bundle = shared("vectors/sigstore-dsse/happy-path-intoto-in-dsse-v3/bundle.sigstore.json")
    who = ["--identity", IDENTITY, "--issuer", ISSUER]
    done = guarded(tmp_path, "verify", "--skip-model", "--passport", bundle, *who)
    assert done.returncode == 3, done.stderr
    assert "signed, but not a passport" in done.stdout
