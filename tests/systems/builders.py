"""A system in a workspace: signed parts in a folder, a prompt, and runs on the whole."""

import sys
from copy import copy

from tests.support import cli, safetensors

ACCURACY = '[[evaluation.thresholds]]\nmetric = "accuracy"\nmin = 0.8\n'
HOSTED = '[[hosted]]\nprovider = "acme"\nname = "chat"\nversion = "2026-08-06"\n'
# Opens the files that its arguments name, and writes a score into the first.
_TOOL = (
    "import sys; out, score, *files = sys.argv[1:]; [open(name).close() for name in files]; "
    "open(out, 'w').write(f'task,metric,value,n\\nanswers,accuracy,{score},500\\n')"
)


def at(ws, folder):
    """The workspace, for the model in another folder."""
    other = copy(ws)
    other.model, other.passport = ws.root / folder, ws.root / folder / "passport"
    return other


def scores(ws, value, task="answers", metric="accuracy"):
    name = f"reports/{task}-{metric}-{value}.csv"
    return ws.write(name, f"task,metric,value,n\n{task},{metric},{value},500\n")


def part(ws, folder, *flags, weights=None, evidence=(), key=None):
    """Write and sign a model that needs nothing but its scan."""
    other = at(ws, folder)
    other.key = key or ws.key
    ws.write(f"{folder}/model.safetensors", safetensors((weights or other.model.name).encode()))
    ws.write(f"{folder}/config.json", "{}")
    other.sign("--scan", "--no-reward-training", "--force", *flags, evidence=evidence)
    return other


def sign(system, *flags, toml=None, evidence=(), **options):
    described = ["--release", system.write("attest.toml", toml)] if toml else []
    return system.sign("--scan", "--force", *described, *flags, evidence=evidence, **options)


def measure(system, score=0.9, *flags, opening=None, out="run", expect=0):
    """Score the system under `attest run`, opening all its files unless some are named."""
    files = opening or [path for path in system.model.rglob("*") if path.is_file()]
    out = system.root / out
    command = [sys.executable, "-c", _TOOL, out / "scores.csv", score, *files]
    ran = cli("run", system.model, "--out", out, *flags, "--", *command)
    assert ran.code == expect, ran.text
    return out if expect == 0 else ran


def against(ran):
    """Each reason's code, with the component that it is against."""
    return sorted({(reason.get("component", ""), reason["code"]) for reason in ran.json["reasons"]})


def refuse(model, key=None):
    model.endorse("--refuse", "Ann", "--role", "Safety", "--reason", "It lets abuse in", key=key)
