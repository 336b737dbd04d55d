"""`attest pull`, timed beside a download with boto3 that `model_signing verify` then checks.

Both read one model from a SeaweedFS on loopback. Needs three times the model's size on disk.
"""

import argparse
import compileall
import os
import platform
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from speed import BIN, MIB, Shape, make_evidence, make_model, timed

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.stores import servers  # noqa: E402

# In processes of their own, since a child's peak memory starts at its parent's.
UPLOAD = """
import boto3, pathlib
s3 = boto3.client("s3")
s3.create_bucket(Bucket="models")
for path in filter(pathlib.Path.is_file, pathlib.Path("model").rglob("*")):
    s3.upload_file(str(path), "models", path.as_posix())
"""
# boto3's transfer manager is what `aws s3 sync` uses: ten ranges at a time, across all files.
DOWNLOAD = """
import boto3, pathlib
from boto3.s3.transfer import TransferConfig, create_transfer_manager
s3 = boto3.client("s3")
pages = s3.get_paginator("list_objects_v2").paginate(Bucket="models", Prefix="model/")
with create_transfer_manager(s3, TransferConfig()) as manager:
    for one in pages.search("Contents"):
        if not one["Key"].startswith("model/passport/"):
            path = pathlib.Path("got", one["Key"].removeprefix("model/"))
            path.parent.mkdir(parents=True, exist_ok=True)
            manager.download("models", one["Key"], str(path))
"""
URL = "s3://models/model"


def steps(theirs: Path) -> dict[str, list[str | Path]]:
    check = ["verify", "key", "got", "--public_key=k.pub", "--signature=s"]
    return {
        "pull": [BIN / "attest", "pull", URL, "got", "--key=k.pub"],
        "download": [sys.executable, "-c", DOWNLOAD],
        "model_signing verify": [theirs.absolute(), *check],
        "verify URL": [BIN / "attest", "verify", URL, "--key=k.pub"],
    }


def prepare(folder: Path, shape: Shape) -> None:
    make_model(folder / "model", shape)
    make_evidence(folder / "e")
    for command in (
        [BIN / "attest", "keygen", "--out=k"],
        [BIN / "model_signing", "sign", "key", "model", "--private_key=k.key", "--signature=s"],
        [BIN / "attest", "sign", "model", "--key=k.key", "--evidence=e", "--no-scan"],
        [sys.executable, "-c", UPLOAD],
    ):
        timed(command, folder)
    shutil.rmtree(folder / "model")


def one_round(folder: Path, theirs: Path) -> dict[str, tuple[float, float]]:
    found = {}
    for name, command in steps(theirs).items():
        if name != "model_signing verify":
            shutil.rmtree(folder / "got", ignore_errors=True)
            os.sync()  # No step pays for what the last one left unwritten.
        found[name] = timed(command, folder)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=2048, help="the model's size")
    parser.add_argument("--files", type=int, default=1)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--model-signing", type=Path, default=BIN / "model_signing")
    args = parser.parse_args()
    compileall.compile_dir(ROOT / "attest", quiet=1)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "server").mkdir()
        with servers.seaweedfs(folder / "server") as port:
            os.environ.update(servers.AWS, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
            prepare(folder, Shape("", args.files, args.mib * MIB // args.files))
            # The first round only warms the cache.
            rounds = [one_round(folder, args.model_signing) for _ in range(args.runs + 1)][1:]

    cores = len(os.sched_getaffinity(0))
    print(f"{platform.machine()}, {cores} cores, Python {platform.python_version()}")
    print(f"{args.mib:,} MiB in {args.files} file(s), median of {args.runs}\n")
    print("| Step | Seconds | Peak MB |\n|---|---|---|")
    for name in rounds[0]:
        seconds = statistics.median(one[name][0] for one in rounds)
        print(f"| {name} | {seconds:.2f} | {max(one[name][1] for one in rounds):.0f} |")
    shares = [r["pull"][0] / (r["download"][0] + r["model_signing verify"][0]) for r in rounds]
    spread = f"{min(shares):.2f} to {max(shares):.2f}"
    print(f"\npull takes {statistics.median(shares):.2f} of the other two steps ({spread}).")


if __name__ == "__main__":
    main()
