"""`verify` on a system, beside the same bytes signed as one model. Needs 5 GiB of free disk."""

import argparse
import compileall
import os
import shutil
import statistics
import tempfile
from pathlib import Path

from speed import BIN, MIB, Shape, make_model, timed

# How many components there are, and the files of each.
SYSTEMS = (
    (4, Shape("one file of 1 GiB", 1, 1024 * MIB)),
    (4, Shape("one file of 200 MiB", 1, 200 * MIB)),
    (4, Shape("one file of 1 MiB", 1, MIB)),
    (20, Shape("one file of 100 MiB", 1, 100 * MIB)),
)


def measure(count: int, shape: Shape, folder: Path, runs: int) -> str:
    sign: list[str | Path] = [BIN / "attest", "sign", "--key=k.key", "--no-reward-training"]
    for number in range(count):
        make_model(folder / f"system/model-{number}", shape)
    (folder / "system/prompt.txt").write_text("Answer from the passages.")
    shutil.copytree(folder / "system", folder / "one", copy_function=os.link)
    for model in ("one", *(f"system/model-{number}" for number in range(count)), "system"):
        timed([*sign, model], folder)
    seconds: dict[str, list[float]] = {"system": [], "one": []}
    # Interleaved, so that drift hits both alike. The first round only warms the cache.
    for _ in range(runs + 1):
        for model, samples in seconds.items():
            samples.append(timed([BIN / "attest", "verify", model, "--key=k.pub"], folder)[0])
    for model in seconds:
        shutil.rmtree(folder / model)
    system, one = (statistics.median(samples[1:]) for samples in seconds.values())
    return f"| {count}, each {shape.name} | {system:.2f} s | {one:.2f} s | {system / one:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    runs = parser.parse_args().runs
    compileall.compile_dir(Path(__file__).resolve().parent.parent / "attest", quiet=1)
    print("| Components | As a system | As one model | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        timed([BIN / "attest", "keygen", "--out=k"], Path(scratch))
        for count, shape in SYSTEMS:
            print(measure(count, shape, Path(scratch), runs), flush=True)


if __name__ == "__main__":
    main()
