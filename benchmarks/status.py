"""`attest status` on many passports, timed beside a shell loop of `attest verify --skip-model`.

Each release has weights of its own, the built-in scan and the same real reports of three tools.
"""

import argparse
import compileall
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attest

ROOT = Path(__file__).resolve().parent.parent
ATTEST = str(Path(sys.executable).parent / "attest")
REPORTS = (
    "corpus/pip-audit/clean.json",
    "corpus/lm-eval/distilgpt2-high.json",
    "readers/fixtures/cyclonedx/requirements.cdx.json",
)
STATUS = [ATTEST, "status", "releases", "--key=k.pub", "--json"]
LOOP = 'for one in releases/*; do "$0" verify "$one" --key=k.pub --skip-model --json; done'


def make_releases(folder: Path, count: int) -> None:
    subprocess.run([ATTEST, "keygen", "--out=k"], cwd=folder, check=True, capture_output=True)
    tensor = {"dtype": "U8", "shape": [64], "data_offsets": [0, 64]}
    header = json.dumps({"weight": tensor}).encode().ljust(120)
    for number in range(count):
        model = folder / "releases" / f"model-{number}"
        model.mkdir(parents=True)
        weights = len(header).to_bytes(8, "little") + header + os.urandom(64)
        (model / "model.safetensors").write_bytes(weights)
        attest.sign(
            model,
            key=folder / "k.key",
            evidence=[ROOT / "tests" / name for name in REPORTS],
            model_name="distilbert/distilgpt2",
            no_reward_training=True,
            private=folder / "private",
        )


def timed(command: list[str], folder: Path, count: int, mark: bytes) -> float:
    """Wall seconds. `mark` is printed once for each release that was allowed."""
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    seconds = time.perf_counter() - start
    if done.stdout.count(mark) != count:
        raise SystemExit(f"{command} allowed {done.stdout.count(mark)} of {count} releases")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000, help="how many passports")
    count = parser.parse_args().count
    compileall.compile_dir(ROOT / "attest", quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_releases(folder, count)

        def status(*flags: str) -> list[float]:
            command = [*STATUS, *flags]
            return [timed(command, folder, count, b'"outcome": "allowed"') for _ in range(3)]

        # Before and after the loop, so that drift hits both alike.
        before = status()
        loop = timed(["sh", "-c", LOOP, ATTEST], folder, count, b'"decision": "allowed"')
        rows = {"status": before + status(), "status --package": status("--package=six")}
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print(f"| {count:,} passports | Wall | Share of the loop |\n|---|---|---|")
    print(f"| Shell loop of verify | {loop:.2f} s | |")
    for name, samples in rows.items():
        seconds = statistics.median(samples)
        print(f"| {name} | {seconds:.2f} s | {seconds / loop:.3f} |")


if __name__ == "__main__":
    main()
