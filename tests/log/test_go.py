"""Go's sumdb/note and sumdb/tlog, which share no code with us, read our log."""

import os
import shutil
import subprocess
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_public_key

from tests.support import tool


def build(folder):
    """Go's own sources hold both packages, so nothing is fetched."""
    go = tool("go")
    env = {
        **os.environ,
        "GOCACHE": str(folder / "cache"),
        "GOPATH": str(folder),
        "CGO_ENABLED": "0",
    }
    env |= {"GO111MODULE": "off", "GOTELEMETRY": "off", "XDG_CONFIG_HOME": str(folder)}
    subprocess.run([go, "telemetry", "off"], env=env, check=True)
    root = subprocess.check_output([go, "env", "GOROOT"], env=env, text=True).strip()
    for package in ("note", "tlog"):
        name = f"golang.org/x/mod/sumdb/{package}"
        shutil.copytree(f"{root}/src/cmd/vendor/{name}", folder / "src" / name)
    source = Path(__file__).with_name("check_log.go")
    subprocess.run([go, "build", "-o", folder / "check", source], env=env, check=True)
    return folder / "check"


def test_go_accepts_the_log_at_every_shape_of_tree_and_refuses_an_edit(ws, log, tmp_path):
    checker, earlier = build(tmp_path / "go"), []
    key = load_pem_public_key(log.pub.read_bytes()).public_bytes_raw().hex()

    def check():
        return subprocess.run([checker, log.place, key, *earlier], capture_output=True, text=True)

    ws.sign()
    size = log.publish()["size"]
    for wanted in (3, 255, 256, 257, 700, 65_535, 65_536, 65_800):
        size = log.beat(wanted - size).size
        ran = check()
        assert ran.stdout == f"{wanted}\n", ran.stderr
        earlier.append(shutil.copy(log.place / "checkpoint", tmp_path / f"checkpoint-{size}"))
    assert log.verify().code == 0

    bundle = log.place / "tile/entries/003"
    bundle.write_bytes(bundle.read_bytes().replace(b"heartbeat", b"heartbeet", 1))
    assert "entry 768 is not in the tree" in check().stderr
