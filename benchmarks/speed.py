"""Whole commands, timed beside model_signing and beside parallel `openssl dgst`.

Needs about 12 GiB of free disk and of free memory, so that every run finds a warm cache.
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
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

KIB, MIB, GIB = 2**10, 2**20, 2**30
HEADER = 120
BIN = Path(sys.executable).parent
ARMS = ("real", "random", "constant", "format_only", "length_only", "shuffled")
MODES = ("consistency", "invariance", "sensitivity", "gameability", "monotonicity", "boundary")


@dataclass(frozen=True)
class Shape:
    name: str
    files: int
    size: int
    # Whether the other tools run too. The other shapes show how our own time grows.
    compared: bool = False


SHAPES = (
    Shape("1 MiB", 1, MIB, compared=True),
    Shape("One 4 GiB file", 1, 4 * GIB, compared=True),
    Shape("8 files of 512 MiB", 8, 512 * MIB, compared=True),
    Shape("20,000 files of 4 KiB", 20_000, 4 * KIB, compared=True),
    Shape("200,000 files of 4 KiB", 200_000, 4 * KIB),
    Shape("8 files of 128 MiB", 8, 128 * MIB),
    Shape("80 files of 128 MiB", 80, 128 * MIB),
)


def make_model(folder: Path, shape: Shape) -> None:
    block = os.urandom(min(shape.size, MIB))
    for number in range(shape.files):
        path = folder / f"part-{number // 1000}" / f"shard-{number}.safetensors"
        path.parent.mkdir(parents=True, exist_ok=True)
        length = shape.size - 8 - HEADER
        tensor = {"dtype": "U8", "shape": [length], "data_offsets": [0, length]}
        header = json.dumps({f"w{number}": tensor}).encode().ljust(HEADER)
        with path.open("wb") as stream:
            stream.write(HEADER.to_bytes(8, "little") + header + block[8 + HEADER :])
            for _ in range(shape.size // len(block) - 1):
                stream.write(block)
    os.sync()


def make_evidence(folder: Path) -> None:
    """Three passing samples, so that verify does all of its usual work."""
    final = dict.fromkeys(ARMS, 0.4) | {"real": 0.7}
    arms = {a: [{"base_score": 0.4, "final_score": final[a], "samples": 500}] for a in ARMS}
    outcomes: list[dict[str, object]] = [{"mode": mode, "held": True} for mode in MODES] * 10
    outcomes.append({"mode": "agreement", "held": True, "right_answer": True, "accepted": True})
    reports: dict[str, dict[str, object]] = {
        "reward-validity": {"reward_name": "sample", "arms": arms},
        "verifier-reliability": {"verifier_name": "sample", "probes": 10, "outcomes": outcomes},
        "model-scan": {"files_scanned": 1},
    }
    folder.mkdir()
    for kind, fields in reports.items():
        report = {"kind": kind, "version": 1, **fields}
        (folder / f"{kind}.json").write_text(json.dumps(report))


def commands(shape: Shape) -> dict[str, Sequence[str | Path]]:
    attest, theirs = BIN / "attest", BIN / "model_signing"
    cores = len(os.sched_getaffinity(0))
    batch = max(1, min(2000, shape.files // cores))
    ours = {
        "sign": [attest, "sign", "model", "--key=k.key", "--out=p", "--no-scan", "--evidence=e"],
        "verify": [attest, "verify", "model", "--key=k.pub", "--passport=p"],
    }
    others = {
        "their sign": [theirs, "sign", "key", "model", "--private_key=k.key", "--signature=s"],
        "their verify": [theirs, "verify", "key", "model", "--public_key=k.pub", "--signature=s"],
        "openssl": ["sh", "-c", f"find model -type f | xargs -P{cores} -n{batch} openssl sha256"],
    }
    return {**ours, **(others if shape.compared else {})}


def timed(command: Sequence[str | Path], folder: Path) -> tuple[float, float]:
    """Wall seconds and peak resident megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return time.perf_counter() - start, usage.ru_maxrss * KIB / 1e6


def measure(shape: Shape, folder: Path, runs: int) -> str:
    make_model(folder / "model", shape)
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in commands(shape)}
    # Interleaved, so that drift hits all alike. The first round only warms the cache.
    for _ in range(runs + 1):
        shutil.rmtree(folder / "p", ignore_errors=True)
        for name, command in commands(shape).items():
            samples[name].append(timed(command, folder))
    shutil.rmtree(folder / "model")
    median = {name: statistics.median(s for s, _ in rows[1:]) for name, rows in samples.items()}
    peak = {name: max(megabytes for _, megabytes in rows) for name, rows in samples.items()}

    def seconds(name: str) -> str:
        return f"{median[name]:.2f} s" if name in median else ""

    share = f"{median['verify'] / median['their verify']:.2f}" if shape.compared else ""
    cells = [seconds("verify"), seconds("their verify"), share, seconds("openssl")]
    cells += [seconds("sign"), seconds("their sign"), f"{peak['verify']:.0f}, {peak['sign']:.0f}"]
    return f"| {shape.name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="run the shapes whose name holds this text")
    args = parser.parse_args()
    # pip compiled model_signing when it installed it, and does not do so for an editable install.
    compileall.compile_dir(Path(__file__).resolve().parent.parent / "attest", quiet=1)
    cores = len(os.sched_getaffinity(0))
    print(f"{platform.machine()}, {cores} cores, Python {platform.python_version()}\n")
    print(
        "| Model | verify | model_signing verify | Share | openssl "
        "| sign | model_signing sign | Peak MB: verify, sign |\n" + "|---" * 8 + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        timed([BIN / "attest", "keygen", "--out=k"], folder)
        make_evidence(folder / "e")
        for shape in SHAPES:
            if args.only in shape.name:
                print(measure(shape, folder, args.runs), flush=True)


if __name__ == "__main__":
    main()
