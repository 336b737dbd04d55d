"""What a long release log adds to `verify`, and what an append costs as the log grows.

Its entries are a tenth passports, a fifth endorsements, a fifth heartbeats and half receipts.
"""

import argparse
import compileall
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import attest
from attest.core.formats import log_entries as entries
from attest.operations.clock import now
from attest.operations.log_keeping import open_writer
from attest.signing.choosing import open_key

ROOT = Path(__file__).resolve().parent.parent
ATTEST = str(Path(sys.executable).parent / "attest")
RUNS = 7
# A child's peak memory starts at its parent's, so a small process starts each command.
MEASURE = """import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
sys.exit(status and 1 or print(usage.ru_maxrss))"""


def digest() -> str:
    return os.urandom(32).hex()


def made_up(number: int) -> entries.Entry:
    about = {"time": now(), "passport": digest(), "object": digest()}
    if number % 10 == 0:
        weights = entries.short_digests(digest() for _ in range(4))
        named = {"name": f"model-{number % 5000}", "version": str(number), "model": digest()}
        return entries.LoggedPassport(**about, **named, weights=weights, signatures=(digest(),))
    if number % 10 < 3:
        return entries.LoggedEndorsement(**about, endorsement=digest(), signatures=(digest(),))
    if number % 10 < 5:
        return entries.Heartbeat(time=now())
    where = {"deployment": f"site-{number % 300}", "stage": "production", "allowed": True}
    return entries.LoggedReceipt(**about, **where, issued=now())


def grow(size: int) -> None:
    writer = open_writer("log", open_key("k.key"))
    with patch("os.fsync"):
        while (left := size - writer.head().tree.size) > 0:
            writer.append(lambda *_, left=left: list(map(made_up, range(min(left, 10_000)))))


def new_model() -> None:
    shutil.rmtree("model", ignore_errors=True)
    os.mkdir("model")
    header = json.dumps({"w": {"dtype": "U8", "shape": [64], "data_offsets": [0, 64]}}).ljust(120)
    weights = len(header).to_bytes(8, "little") + header.encode() + os.urandom(64)
    Path("model/model.safetensors").write_bytes(weights)
    attest.sign("model", key="k.key", no_reward_training=True)


def forget() -> None:
    shutil.rmtree("state", ignore_errors=True)


def row(name: str, command: str, *before: Callable[[], object]) -> None:
    seconds, peaks = [], []
    for _ in range(RUNS):
        for step in before:
            step()
        start = time.perf_counter()
        peak = subprocess.check_output([sys.executable, "-c", MEASURE, ATTEST, *command.split()])
        seconds.append(time.perf_counter() - start)
        peaks.append(int(peak) / 1024)
    print(f"| {name} | {statistics.median(seconds):.2f} s | {max(peaks):.0f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000, help="how many entries")
    count = parser.parse_args().count
    compileall.compile_dir(ROOT / "attest", quiet=1)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Command | Wall | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["XDG_STATE_HOME"] = os.path.abspath("state")
        for command in ("keygen --out=k --type=ed25519", "log init log --key=k.key"):
            subprocess.run([ATTEST, *command.split()], check=True, capture_output=True)
        for size in (1000, count):
            grow(size)
            row(f"`publish` at {size:,}", "publish model --log=log --key=k.key", new_model, forget)
        plain = "verify model --key=k.pub"
        logged = f"{plain} --log=log --log-key=k.pub"
        row("`verify`, with no log", plain)
        row("`verify`, the first time", logged, forget)
        row("`verify`, later", logged)
        size = iter(range(count + 100, 2 * count, 100))
        row("`verify`, after 100 more entries", logged, lambda: grow(next(size)))


if __name__ == "__main__":
    main()
