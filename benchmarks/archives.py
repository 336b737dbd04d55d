"""`attest scan` on a compressed archive, beside expanding it, at one and ten times the size.

A scan should take at most three times as long. Needs 3 GiB of disk.
"""

import argparse
import compileall
import io
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy
from scanning import BIN, median, timed

MOST = 3
# Megabytes at the smaller size. Much below this, a scan's time is mostly the program's start.
MEGABYTES = 100
EXPAND = "import gzip, sys\nwith gzip.open(sys.argv[1]) as f:\n    while f.read(2**20): pass"
KINDS = ("`.npz` files of 2 MB", "One `.npz` file", "`.csv` files of 2 MB")


def members(kind: str, megabytes: int) -> Iterator[tuple[str, bytes]]:
    numbers, content = numpy.random.default_rng(0).random(250_000), io.BytesIO()
    if kind == KINDS[1]:
        numpy.savez(content, *[numbers] * (megabytes // 2))
        yield "weights.npz", content.getvalue()
        return
    if kind == KINDS[0]:
        numpy.savez(content, numbers[::2], numbers[1::2])
    else:
        numpy.savetxt(content, numbers[:80_000].reshape(-1, 10), delimiter=",")
    suffix = "npz" if kind == KINDS[0] else "csv"
    yield from ((f"shard{n}.{suffix}", content.getvalue()) for n in range(megabytes // 2))


def measure(kind: str, megabytes: int, folder: Path, runs: int) -> float:
    path = folder / "model.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, content in members(kind, megabytes):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    scanning = [BIN / "attest", "scan", path, "--out=s.json"]
    commands = [[sys.executable, "-c", EXPAND, path], scanning]
    rounds = [[timed(command, folder, 600) for command in commands] for _ in range(runs)]
    expand, scan = (median(column) for column in zip(*rounds, strict=True))
    ratio = scan.cpu / expand.cpu
    print(f"| {kind} | {megabytes:,} MB | {expand.cpu:.2f} s | {scan.cpu:.2f} s | {ratio:.1f} |")
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--megabytes", type=int, default=MEGABYTES)
    args = parser.parse_args()
    compileall.compile_dir(Path(__file__).resolve().parent.parent / "attest", quiet=1)
    print("| In a `.tar.gz` | Expanded | Expanding | Scan | Ratio |\n" + "|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        sizes = (args.megabytes, 10 * args.megabytes)
        ratios = [measure(kind, size, Path(scratch), args.runs) for kind in KINDS for size in sizes]
    print(f"\n{sum(ratio <= MOST for ratio in ratios)} of {len(ratios)} are within {MOST} times.")


if __name__ == "__main__":
    main()
