"""The one builder that tests make models, evidence and passports with."""

import contextlib
import importlib.util
import io
import json
import os
import shutil
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from attest.cli.main import main
from attest.signing import key_file

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
CORPUS = ROOT / "tests" / "corpus"

# A pickle that refers to os.system. Tests hash and scan it, and never load it.
UNSAFE_PICKLE = b"cos\nsystem\n(S'echo canary'\ntR."
ARMS = ("real", "random", "constant", "format_only", "length_only", "shuffled")
MODES = ("consistency", "invariance", "sensitivity", "gameability", "monotonicity", "boundary")


def shared(relative):
    """A path in ../shared, which holds other people's data and is not part of the project."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"{relative} is outside test data, and ../shared does not hold it here")
    return path


def corpus(name):
    """A real tool's report. Only the few that other projects published lie outside."""
    return CORPUS / name if (CORPUS / name).exists() else shared(f"corpus/{name}")


def _missing(name):
    """`make test` installs everything, so in CI what is missing is a failure."""
    stop = pytest.fail if os.environ.get("ATTEST_REQUIRE_TOOLS") else pytest.skip
    stop(f"{name} is not installed; `make test` installs it")


def package(name):
    """An optional Python package."""
    if importlib.util.find_spec(name.partition(".")[0]) is None:
        _missing(name)
    return importlib.import_module(name)


def tool(name):
    """An outside program."""
    places = [ROOT / ".tools" / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    found = shutil.which(name, path=os.pathsep.join(map(str, places)))
    return found or _missing(name)


def built(path):
    """Something that `make test` sets up in the repository."""
    return ROOT / path if (ROOT / path).exists() else _missing(path)


def reserve_port(wanted=0):
    """A loopback port for a server that is yet to start: `wanted`, if that is free.

    For a minute the kernel offers it to nobody else, so a parallel test cannot take it first.
    """
    return package("ephemeral_port_reserve").reserve(port=wanted)


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err

    @property
    def codes(self):
        return sorted({reason["code"] for reason in self.json["reasons"]})


def cli(*args):
    """Run a command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main([str(arg) for arg in args])
    ran = Ran(code, out.getvalue(), err.getvalue())
    assert "internal-error" not in ran.text and "Error: Unexpected" not in ran.text, ran.text
    return ran


def command(*args):
    return [sys.executable, "-m", "attest", *map(str, args)]


def spawn(*args, env=None, **options):
    """Run a command in a process of its own."""
    env = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    done = subprocess.run(command(*args), capture_output=True, text=True, env=env, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return Ran(done.returncode, done.stdout, done.stderr)


def safetensors(data=bytes(range(64))):
    tensor = {"dtype": "U8", "shape": [len(data)], "data_offsets": [0, len(data)]}
    header = json.dumps({"weight": tensor}).encode()
    header += b" " * (-len(header) % 8)
    return struct.pack("<Q", len(header)) + header + data


def reward(base=0.4, **fields):
    """A reward ablation with scripted scores. An arm's keyword sets its gain; None drops it."""
    gains = {arm: fields.pop(arm, 0.3 if arm == "real" else 0.01) for arm in ARMS}
    arms = {
        arm: [
            {"base_score": base, "final_score": base + one}
            for one in (gain if isinstance(gain, list) else [gain])
        ]
        for arm, gain in gains.items()
        if gain is not None
    }
    return {"kind": "reward-validity", "version": 1, "reward_name": "exact", "arms": arms, **fields}


def reliability(**fields):
    """A verifier test with scripted outcomes. A mode's keyword lists whether each check held."""
    outcomes = [
        {"mode": mode, "held": held} for mode in MODES for held in fields.pop(mode, [True, True])
    ]
    outcomes.append({"mode": "agreement", "held": True, "right_answer": True, "accepted": True})
    record = {"kind": "verifier-reliability", "version": 1, "verifier_name": "exact", "probes": 2}
    return {**record, "outcomes": outcomes, **fields}


def scan(**fields):
    return {"kind": "model-scan", "version": 1, "producer": "scanner", "files_scanned": 2, **fields}


def finding(severity="critical", rule="dangerous-import", path="model.pkl", detail=""):
    return {"rule": rule, "severity": severity, "path": path, "detail": detail}


class Workspace:
    """A small model, a key pair, and the commands run on them."""

    def __init__(self, root):
        self.root = root
        self.model = root / "model"
        self.passport = self.model / "passport"
        self.write("model/model.safetensors", safetensors())
        self.write("model/config.json", '{\n  "layers": 1\n}\n')
        self.key, self.pub = self.keypair("release")
        self._count = 0

    def keypair(self, name):
        return key_file.generate(self.root / name)[:2]

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict | list):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def evidence(self, report):
        """The path of a report, which is written first if it is a dict."""
        if not isinstance(report, dict):
            return report
        self._count += 1
        return self.write(f"reports/{report.get('kind', 'report')}-{self._count}.json", report)

    def _policy(self, text):
        return ["--policy", self.write("policy.toml", text)] if text else []

    def check(self, report, policy=None):
        """The one item that `check --json` gives."""
        ran = cli("check", self.evidence(report), "--json", *self._policy(policy))
        assert ran.code in (0, 1), ran.text
        (item,) = ran.json["evidence"]
        assert ran.code == (item["verdict"] in ("fail", "inconclusive"))
        return item

    def sign(self, *flags, evidence=None, policy=None, expect=0):
        """Sign with the given reports, or with three that pass. It scans only with --scan."""
        reports = [reward(), reliability(), scan()] if evidence is None else evidence
        attached = [arg for report in reports for arg in ("--evidence", self.evidence(report))]
        flags = flags if "--scan" in flags else (*flags, "--no-scan")
        ran = cli("sign", self.model, "--key", self.key, *attached, *self._policy(policy), *flags)
        assert ran.code == expect, ran.text
        return ran

    def verify(self, *flags, policy=None):
        return cli("verify", self.model, "--key", self.pub, "--json", *self._policy(policy), *flags)

    def endorse(self, *flags, key=None, policy=None, expect=0):
        ran = cli("endorse", self.model, "--key", key or self.key, *self._policy(policy), *flags)
        assert ran.code == expect, ran.text
        return ran


def codes(item):
    return sorted({reason["code"] for reason in item["reasons"]})
