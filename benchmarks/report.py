"""`attest report` to PDF, as a whole command: a usual release, and two crowded ones.

An earlier commit signs each release. It and the working tree then take turns to report on it.
"""

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pypdf

ROOT = Path(__file__).resolve().parent.parent
SAMPLE = ROOT / "tests" / "sample_release"
SOURCE = ("attest", "report_templates")
SEVERITIES = ("critical", "high", "medium", "low", "info")


@dataclass(frozen=True)
class Case:
    """The sample release, with this many scan findings and model files."""

    name: str
    findings: int
    files: int


CASES = (
    Case("Usual", 0, 10),
    Case("5,000 findings", 5_000, 10),
    Case("100,000 files", 0, 100_000),
)


def checkout(commit: str, folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", commit, *SOURCE], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    # The released attest needs one package that today's does not.
    install = ["pip", "install", "--quiet", "--no-deps", "--target", folder, "lazy-loader"]
    subprocess.run([sys.executable, "-m", *install], check=True)
    return folder


def snapshot(folder: Path) -> Path:
    """The working tree, so that an edit during the run changes nothing."""
    for name in SOURCE:
        shutil.copytree(ROOT / name, folder / name)
    return folder


def run(source: Path, folder: Path, *args: str | Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak resident megabytes of the attest in `source`."""
    command = [sys.executable, "-m", "attest", *map(str, args)]
    environment = {**os.environ, "PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"attest {args[0]} exited with {process.returncode}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def release(case: Case, source: Path, folder: Path) -> None:
    for number in range(case.files):
        path = folder / "model" / f"part-{number // 1000}" / f"shard-{number}.gguf"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"GGUF" + number.to_bytes(8))
    findings = [
        {
            "rule": f"sample-rule-{number % 40}",
            "severity": SEVERITIES[number % len(SEVERITIES)],
            "path": f"part-0/shard-{number % case.files}.gguf",
            "detail": f"A sample finding at offset {number * 4096}, with a line of explanation.",
        }
        for number in range(case.findings)
    ]
    scan = {"kind": "model-scan", "version": 1, "sample": True, "files_scanned": case.files}
    (folder / "scan.json").write_text(json.dumps({**scan, "findings": findings}))
    (folder / "policy.toml").write_bytes((SAMPLE / "policy.toml").read_bytes())
    for name in ("release", "approver"):
        run(source, folder, "keygen", "--out", name)
    described = ("--release", SAMPLE / "attest.toml", "--evidence=scan.json")
    run(source, folder, "sign", "model", "--key=release.key", *described)
    sign_off = ("--sign-off=Sample Approver", "--role=Head of Model Risk", "--scope=All")
    run(source, folder, "endorse", "model", "--key=approver.key", *sign_off)


def measure(case: Case, sources: dict[str, Path], folder: Path, runs: int) -> Iterator[str]:
    release(case, next(iter(sources.values())), folder)
    samples: dict[str, list[tuple[float, float, float]]] = {name: [] for name in sources}
    for turn in range(runs + 1):
        for name, source in list(sources.items())[:: -1 if turn % 2 else 1]:
            out = folder / f"{source.name}.pdf"
            out.unlink(missing_ok=True)
            command = ("report", "model", "--policy=policy.toml", "--out", out)
            samples[name].append(run(source, folder, *command))
    for name, source in sources.items():
        walls, cpus, peaks = zip(*samples[name][1:], strict=True)  # The first warms the caches.
        pages = len(pypdf.PdfReader(folder / f"{source.name}.pdf").pages)
        times = [f"{statistics.median(seconds):.2f} s" for seconds in (walls, cpus)]
        yield f"| {' | '.join([case.name, name, str(pages), *times])} | {max(peaks):.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    parser.add_argument("--against", default="7ec5300", help="the earlier commit")
    args = parser.parse_args()
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Release | attest | Pages | Wall | CPU | Peak memory |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
        sources = {args.against: checkout(args.against, Path(old)), "now": snapshot(Path(new))}
        for case in CASES:
            if args.only in case.name:
                with tempfile.TemporaryDirectory() as scratch:
                    print(*measure(case, sources, Path(scratch), args.runs), sep="\n", flush=True)


if __name__ == "__main__":
    main()
