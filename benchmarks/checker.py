"""The browser's page on a model of one large file: its memory, and its speed beside sha256sum.

Memory is the largest sum, sampled ten times a second, of the proportional set sizes (PSS) of all of
Chromium's processes. That counts the idle browser too, and not the kernel's file cache. Times are
from a warm cache, and the page's runs from pressing Check to the verdict. Needs Linux, and disk for
the file.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.checker.browser import Reader, build, chromium
from tests.support import Workspace

MOST_MB = 500
MIB = 2**20


def browser_megabytes() -> float:
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "chrom" in process.name():
                total += process.memory_full_info().pss
    return total / 1e6


def watch(done: Event) -> float:
    peak = browser_megabytes()
    while not done.wait(0.1):
        peak = max(peak, browser_megabytes())
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=4096)
    size = parser.parse_args().mebibytes
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        ws = Workspace(Path(folder))
        with (weights := ws.model / "weights.bin").open("wb") as file:
            file.writelines(os.urandom(MIB) for _ in range(size))
        ws.sign()
        start = time.perf_counter()
        subprocess.run(["sha256sum", weights], check=True, capture_output=True)
        plain = time.perf_counter() - start

        reader = Reader(browser, build(ws.root / "attest-check.html"))
        reader.tab.set_default_timeout(0)
        given = {"signer": Path(ws.pub), "model": ws.model}
        reader.fill(**given)
        idle, done = browser_megabytes(), Event()
        with ThreadPoolExecutor() as pool:
            watching = pool.submit(watch, done)
            try:
                verdicts = [reader.submit().verdict]
            finally:
                done.set()
        # Sampling takes a core's time, so the run that is timed is another.
        reader.fill(**given)
        start = time.perf_counter()
        verdicts.append(reader.submit().verdict)
        page, peak = time.perf_counter() - start, watching.result()
        print(f"Chromium {browser.version}, {os.cpu_count()} cores, one file of {size:,} MiB\n")
    print("| Checked by | Time | Speed | Memory when idle | At its peak |\n|---|---|---|---|---|")
    print(f"| `sha256sum` | {plain:.1f} s | {size / plain:.0f} MiB/s | | |")
    print(f"| The page | {page:.1f} s | {size / page:.0f} MiB/s | {idle:.0f} MB | {peak:.0f} MB |")
    if verdicts != ["authentic"] * 2 or peak >= MOST_MB:
        sys.exit(f"The page must find it authentic in under {MOST_MB} MB. It said {verdicts}.")


if __name__ == "__main__":
    main()
