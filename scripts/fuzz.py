"""Fuzz our parsers with atheris: `make fuzz ARGS="readers --seconds 600"`.

An input that crashes a target is saved under tests/fuzzing/cases/, where the tests replay it.
Shrink it to a few lines of your own before you commit it: it may grow from other people's data.
"""

import argparse
import base64
import gzip
import json
import pickle
import pkgutil
import random
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import atheris

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

with atheris.instrument_imports(include=["attest"]):
    for package in ("attest.readers", "attest.core.evidence.kinds", "attest.scanning"):
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            import_module(module.name)
    from tests.fuzzing import logs, targets

LONGEST = 48_000
ODD: list[Any] = [None, True, 0, -1, 1.5, 1e308, 2**64, float("nan"), "", "x", "\ud800", [], {}]
ODD += [[None], [[]], [{}], {"": None}, "9999-12-31T23:59:59-23:59", "1" * 5000, 1e-320, "N/A"]


def seeds(target: str) -> Iterator[bytes]:
    vectors, shared = ROOT / "tests/vectors", ROOT.parent / "shared"
    bundles = [*vectors.rglob("passport.sigstore.json"), *shared.rglob("*.sigstore.json")]
    files = {
        "bundle": bundles,
        "sums": [*vectors.rglob("SHA256SUMS")],
        "settings": [p for top in ("attest", "examples") for p in (ROOT / top).rglob("*.toml")],
        "readers": [
            *vectors.rglob("records/*"),
            *(ROOT / "examples").rglob("*.csv"),
            *(ROOT / "tests").glob("corpus/*/**/*"),
            *shared.glob("corpus/*/**/*"),
        ],
    }
    yield from (path.read_bytes() for path in files.get(target, ()) if path.is_file())
    if target == "statement":
        for path in vectors.rglob("passport.sigstore.json"):
            yield base64.b64decode(json.loads(path.read_text())["dsseEnvelope"]["payload"])
    yield from logs.files_as_seeds() if target == "log_files" else ()
    yield from logs.entries_as_seeds() if target == "log_entries" else ()
    if target == "log_objects":
        yield from map(logs.packed, vectors.glob("v1/*/model/passport"))
    if target == "examiners":
        for path in filter(Path.is_file, (ROOT / "tests/zoo").rglob("*")):
            for number, name in enumerate(targets.MODEL_FILES):
                if path.name == name:
                    yield bytes([number]) + path.read_bytes()
    if target == "pickles":
        examiners = import_module("tests.scan.examining").EXAMINERS
        yield from (data for examiner in examiners for data in examiner.canaries().values())
        with tarfile.open(ROOT / "tests/scan/ordinary_models.tar.xz") as archive:
            files = (archive.extractfile(member) for member in archive if member.size < 2000)
            yield from (file.read() for file in files if file)
    if target in ("file_types", "pickles"):
        pickles = [pickle.dumps({"a": [1.5, range(3)]}, protocol) for protocol in range(6)]
        yield from (*pickles, *map(gzip.compress, pickles))
        yield from (path.read_bytes() for path in (ROOT / "tests/corpus").rglob("*.eval"))


def mutate(data: bytes, most: int, seed: int) -> bytes:
    """Mostly swap or drop one value in JSON, since random bytes seldom get past its parser."""
    chance = random.Random(seed)
    try:
        lines = data.splitlines() if data.count(b"}\n{") else [data]
        documents = [json.loads(line) for line in lines]
    except (ValueError, RecursionError):
        documents = []
    if not documents or chance.random() < 0.2:
        return bytes(atheris.Mutate(data, most))
    places, pending = [], [documents]
    while pending:
        node: Any = pending.pop()
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            pending += [node[key]] if isinstance(node[key], dict | list) else []
    (node, key), (other, other_key) = chance.choices(places, k=2)
    if chance.random() < 0.2:
        del node[key]
    else:
        value = chance.choice(ODD) if chance.random() < 0.8 else other[other_key]
        node[key] = json.loads(json.dumps(value))
    return "\n".join(map(json.dumps, documents)).encode()[:most]


def fuzz(target: str, seconds: int) -> None:
    scratch = ROOT / "build/fuzz" / target
    (scratch / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(target)):
        if len(seed) <= LONGEST:
            (scratch / "corpus" / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", f"-max_len={LONGEST}", "-len_control=0", "-timeout=20"]
    flags += ["-verbosity=0", "-print_final_stats=1"]
    cases = ROOT / "tests/fuzzing/cases"
    cases.mkdir(exist_ok=True)
    flags += [f"-artifact_prefix={cases}/{target}-", str(scratch / "corpus")]
    work = Path(tempfile.mkdtemp(dir=scratch))
    atheris.Setup(
        [sys.argv[0], *flags], lambda data: targets.run(target, data, work), custom_mutator=mutate
    )
    atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", nargs="?", choices=targets.TARGETS, help="default: each in turn")
    parser.add_argument("--seconds", type=int, default=60)
    args = parser.parse_args()
    if args.target:
        fuzz(args.target, args.seconds)
        return
    for target in targets.TARGETS:  # atheris ends the process, so each gets its own.
        print(target, flush=True)
        subprocess.run([sys.executable, __file__, target, f"--seconds={args.seconds}"], check=True)


if __name__ == "__main__":
    main()
