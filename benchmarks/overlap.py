"""`attest overlap` on made-up corpora of two sizes, as a whole command."""

import argparse
import gzip
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

TEST_ITEMS, PLANTED = 2_000, 50
LETTERS = "etaoinshrdlucmfwypvbgk"


def prose(rng: random.Random, words: int) -> Iterator[str]:
    """Texts of words that follow Zipf's law and are as long as English ones."""
    sizes = (min(2 + rank.bit_length() // 2, 9) for rank in range(50_000))
    vocabulary = ["".join(rng.choices(LETTERS, k=size)) for size in sizes]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, 50_001)))
    while True:
        yield " ".join(rng.choices(vocabulary, cum_weights=weights, k=words)).capitalize() + "."


def documents(rng: random.Random) -> Iterator[str]:
    return (json.dumps({"text": text}) for text in prose(rng, 150))


def chats(rng: random.Random) -> Iterator[str]:
    texts = prose(rng, 50)
    while True:
        turns = {"system": "You are a careful assistant, and you answer in plain English."}
        turns |= {"user": next(texts), "assistant": next(texts)}
        yield json.dumps({"messages": [{"role": r, "content": c} for r, c in turns.items()]})


def chinese(rng: random.Random) -> Iterator[str]:
    letters = [chr(0x4E00 + n) for n in range(3000)]
    while True:
        yield "".join(rng.choices(letters, k=100))


def rows(rng: random.Random) -> Iterator[str]:
    while True:
        numbers = (f"{rng.gauss(50, 20):.3f}" for _ in range(10))
        yield ",".join([*numbers, rng.choice(["north", "south"]), str(rng.randrange(2))])


CASES = {
    "Plain text": ("txt", lambda rng: prose(rng, 60)),
    "Documents in JSON Lines": ("jsonl", documents),
    "The same with gzip": ("jsonl.gz", documents),
    "Chats in JSON Lines": ("jsonl", chats),
    "Chinese text": ("txt", chinese),
    "CSV of 12 columns": ("csv", rows),
}


def write(path: Path, lines: Iterator[str], megabytes: float) -> None:
    size = 0
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as stream:
        for line in itertools.takewhile(lambda _: size < megabytes * 1e6, lines):  # noqa: B023
            size += stream.write(f"{line}\n".encode())


def search(folder: Path, suffix: str, jobs: int) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds of all processes, and the peak resident megabytes of one."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "attest", "overlap", f"--train=train.{suffix}"]
    command += [f"--test=test.{suffix}", "--out=overlap.json", f"--jobs={jobs}"]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode or json.loads((folder / "overlap.json").read_text())["seen"] != PLANTED:
        raise SystemExit(f"attest overlap did not find exactly the {PLANTED} planted items")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    print(
        "| Training data | Wall | CPU | MB a CPU second | Peak memory | With a fifth of the data |"
    )
    print("|---" * 6 + "|")
    for name, (suffix, make) in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder, lines, peaks = Path(scratch), make(random.Random(0)), []
            test = list(itertools.islice(lines, TEST_ITEMS))
            write(folder / f"test.{suffix}", iter(test), 1e3)
            for size in (args.megabytes / 5, args.megabytes):
                write(folder / f"train.{suffix}", itertools.chain(test[:PLANTED], lines), size)
                wall, cpu, peak = search(folder, suffix, args.jobs)
                peaks.append(peak)
        figures = f"{wall:.1f} s | {cpu:.1f} s | {args.megabytes / cpu:.1f}"
        print(f"| {name} | {figures} | {peaks[1]:.0f} MB | {peaks[0]:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
